"""Training many small models at once, as slices of the same tensors."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from bertprobe.models.kernels import has_onednn
from bertprobe.progress import progress

BATCH = 256


def product_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where a CPU has it. On standardised features its rounding is far below the noise of a minibatch."""
    return torch.bfloat16 if device.type == "cpu" and has_onednn("bfloat16") else torch.float32


def train_stacked(
    optimiser: torch.optim.Optimizer,
    backward: Callable[[Tensor], None],
    dev_score: Callable[[], Tensor],
    n_items: int,
    updates: int,
    generator: torch.Generator,
    checks: int = 10,
    batch_size: int = BATCH,
) -> None:
    """Run `updates` steps with a falling rate, then return each model to the check at which it scored best on dev.

    `backward(batch)` sets the gradients. `dev_score()` has one value per model, and its shape leads every parameter's.
    """
    parameters: Sequence[Tensor] = [tensor for group in optimiser.param_groups for tensor in group["params"]]
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.05, updates)
    kept, best = [tensor.detach().clone() for tensor in parameters], torch.tensor(-torch.inf)
    batches = _batches(n_items, batch_size, generator)
    for step, batch in zip(progress("training", range(1, updates + 1)), batches, strict=False):
        optimiser.zero_grad()
        with torch.enable_grad():
            backward(batch)
        optimiser.step()
        schedule.step()
        if (updates - step) % max(1, updates // checks) == 0:
            with torch.no_grad():
                score = dev_score()
                for saved, tensor in zip(kept, parameters, strict=True):
                    saved[score > best] = tensor[score > best]
                best = torch.fmax(score, best.to(score))
    for saved, tensor in zip(kept, parameters, strict=True):
        tensor.data = saved


def _batches(n_items: int, batch_size: int, generator: torch.Generator) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(n_items, generator=generator).tensor_split(-(-n_items // batch_size))
