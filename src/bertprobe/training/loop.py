"""The one training loop, and the one way to run a trained network over examples."""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import sdpa_kernel

from bertprobe.errors import BertprobeError, InputError, check_choice
from bertprobe.models.batching import like_length_batches, shuffled_batches
from bertprobe.models.kernels import Kernels, Precision, mixed_precision
from bertprobe.progress import progress
from bertprobe.training.checkpoints import Checkpoint
from bertprobe.training.examples import Example
from bertprobe.training.kernels import ATTENTION_BACKENDS, CpuTraining
from bertprobe.training.memory import keeping_freed_memory

# A batch with more tokens goes through in parts, whose gradients add up. This bounds the memory.
_TOKENS_IN_A_PASS = {"cpu": 2_304, "cuda": 8_192}
# Reading a loss makes the host wait for the GPU, so the losses are read only at this interval.
_SECONDS_BETWEEN_READS = 1.0


@dataclass(frozen=True)
class Recipe:
    """AdamW, with a rate that rises for the first `warmup` share of the steps and then falls linearly to zero."""

    rate: float = 3e-5
    epochs: float = 3
    batch_size: int = 16
    warmup: float = 0.1
    weight_decay: float = 0.01
    #: That of the matrix products. None leaves it to `select_precision`. Weights are always float32.
    precision: Precision | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.precision is not None:
            check_choice("precision", self.precision, Precision)
        if not (self.rate > 0 and self.epochs > 0 and self.batch_size >= 1 and 0 <= self.warmup < 1):
            raise InputError(f"{self}: rate, epochs and batch_size must be positive, and warmup from 0 to below 1.")

    def rate_at(self, step: int, n_steps: int) -> float:
        rising = math.ceil(self.warmup * n_steps)
        return self.rate * min((step + 1) / (rising + 1), (n_steps - step) / max(1, n_steps - rising))


@dataclass
class History:
    """The loss at each step, the tokens seen, and copies of the network by the step after which they were made."""

    losses: list[float] = field(default_factory=list)
    tokens: int = 0
    snapshots: dict[int, Any] = field(default_factory=dict, repr=False)


def train(
    network: Any,
    examples: Sequence[Example] | Callable[[int], Sequence[Example]],
    recipe: Recipe,
    snapshots: Sequence[float] = (),
    label: str = "Training",
) -> History:
    """Train, in place, a module whose `loss(batch)` gives the mean loss on a list of examples.

    `examples` may be a function of the epoch's number, which must give the same examples whenever it is asked.
    `snapshots` are shares of the run at which to keep a copy. Called again after a kill, it resumes.
    """
    draw = examples if callable(examples) else lambda _: examples
    if not (first_epoch := draw(0)):
        raise InputError("There are no examples to train on.")
    n_steps = math.ceil(recipe.epochs * math.ceil(len(first_epoch) / recipe.batch_size))
    kept_steps = {math.ceil(share * n_steps) for share in snapshots}
    device = next(network.parameters()).device
    precision = recipe.precision or select_precision(network, device)
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    checkpoint = Checkpoint(network, [train, examples, recipe, sorted(kept_steps), precision])
    optimizer, scaler = _adamw(weights, recipe), torch.amp.GradScaler(device.type, enabled=precision == "float16")
    parts = [network, optimizer, scaler]

    def compute_gradients(batch: Sequence[Example], step: int) -> Tensor:
        _seed(device, recipe.seed, step)  # so that a resumed run draws the same dropout
        optimizer.zero_grad()
        loss = torch.zeros((), device=device)
        for part, share in _passes(batch, device):
            with _autocast(device, precision), _select_kernels(device, precision):
                weighted = share * network.loss(part)
            scaler.scale(weighted).backward()
            loss += weighted.detach()
        return loss

    with (
        seeded(recipe.seed),
        torch.enable_grad(),
        keeping_freed_memory() as tidy,
    ):
        history = checkpoint.resume(parts) or History()
        first_step, read_time = len(history.losses), time.monotonic()
        unread_losses: list[Tensor] = []
        network.train()
        with progress(label, total=n_steps, initial=first_step, unit=" steps") as bar:
            for step, batch in islice(enumerate(_batches(draw, first_epoch, recipe)), first_step, n_steps):
                unread_losses.append(compute_gradients(batch, step))
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(weights, 1.0)
                for group in optimizer.param_groups:
                    group["lr"] = recipe.rate_at(step, n_steps)
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
                tidy()

                history.tokens += sum(len(row.tokens) for example in batch for row in example.rows)
                if step + 1 in kept_steps:
                    history.snapshots[step + 1] = copy.deepcopy(network).eval()
                is_save_due = checkpoint.is_due()
                if is_save_due or time.monotonic() - read_time >= _SECONDS_BETWEEN_READS:
                    _append_losses(history, unread_losses)
                    unread_losses, read_time = [], time.monotonic()
                    bar.set_postfix(loss=f"{np.mean(history.losses[-50:]):.3f}", refresh=False)
                if is_save_due:
                    checkpoint.save(parts, history)
                bar.update()
        _append_losses(history, unread_losses)
    checkpoint.discard()
    network.eval()
    return history


def predict(network: nn.Module, examples: Sequence[Example], precision: Precision | None = None) -> list[np.ndarray]:
    """For each example, its rows of `network(batch)`: one, or one for each read. `precision` is as in a `Recipe`."""
    device, sizes = next(network.parameters()).device, [example.length * len(example.rows) for example in examples]
    kernels = Kernels(device, precision or select_precision(network, device), sum(sizes))
    scores: dict[int, np.ndarray] = {}
    network.eval()
    with keeping_freed_memory() as tidy:
        for indices in progress("Predicting", like_length_batches(sizes, device), unit=" batches"):
            batch = [examples[index] for index in indices]
            with kernels.active():
                output = network(batch).float().cpu()
            parts = output.split(1 if len(output) == len(batch) else [example.n_reads for example in batch])
            scores.update(zip(indices, (part.numpy() for part in parts), strict=True))
            tidy()
    return [scores[index] for index in range(len(examples))]


def select_precision(network: nn.Module, device: torch.device) -> Precision:
    """Return the device's mixed precision, but float32 in place of float16 for the T5 family, which overflows in it."""
    model_types = (getattr(getattr(module, "config", None), "model_type", "") for module in network.modules())
    precision = mixed_precision(device)
    return "float32" if precision == "float16" and any("t5" in name for name in model_types) else precision


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Random draws in the block follow from `seed`, and those after it go on as if it had not run."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


def _seed(device: torch.device, seed: int, step: int) -> None:
    step_seed = int(np.random.SeedSequence([seed, step]).generate_state(1)[0])
    torch.default_generator.manual_seed(step_seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(step_seed)


def _autocast(device: torch.device, precision: Precision) -> AbstractContextManager[Any]:
    """Autocast without its cache, in which a weight first cast under `no_grad` has no gradient for the whole pass."""
    if precision == "float32":
        return nullcontext()
    return torch.autocast(device.type, getattr(torch, precision), cache_enabled=False)


def _select_kernels(device: torch.device, precision: Precision) -> AbstractContextManager[Any]:
    return CpuTraining(precision == "float32") if device.type == "cpu" else sdpa_kernel(ATTENTION_BACKENDS)


def _append_losses(history: History, losses: Sequence[Tensor]) -> None:
    for loss in torch.stack(list(losses)).tolist() if losses else ():
        if not math.isfinite(loss):
            raise BertprobeError(f"The loss became {loss} at step {len(history.losses) + 1}. Try a lower rate.")
        history.losses.append(loss)


def _adamw(weights: Sequence[nn.Parameter], recipe: Recipe) -> torch.optim.Optimizer:
    matrices, vectors = ([weight for weight in weights if (weight.ndim > 1) == wanted] for wanted in (True, False))
    groups: list[dict[str, Any]] = [{"params": matrices}, {"params": vectors, "weight_decay": 0.0}]
    return torch.optim.AdamW(groups, eps=1e-6, weight_decay=recipe.weight_decay, fused=True)


def _batches(
    draw: Callable[[int], Sequence[Example]], examples: Sequence[Example], recipe: Recipe
) -> Iterator[list[Example]]:
    generator, epoch = np.random.default_rng(recipe.seed), 0
    while examples:
        for indices in shuffled_batches([example.length for example in examples], recipe.batch_size, generator):
            yield [examples[index] for index in indices]
        examples = draw(epoch := epoch + 1)


def _passes(batch: Sequence[Example], device: torch.device) -> Iterator[tuple[Sequence[Example], float]]:
    """The parts of a batch, each with its share of the targets."""
    tokens = max(example.length for example in batch) * sum(len(example.rows) for example in batch)
    size = math.ceil(len(batch) / math.ceil(tokens / _TOKENS_IN_A_PASS.get(device.type, _TOKENS_IN_A_PASS["cpu"])))
    n_targets = sum(len(example.targets) for example in batch)
    for start in range(0, len(batch), size):
        part = batch[start : start + size]
        yield part, sum(len(example.targets) for example in part) / n_targets
