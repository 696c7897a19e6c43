"""The one way to batch: like lengths together, so that little work goes on padding."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor

# (tokens in a batch, padding worth one batch fewer), at BERT-base's hidden size. A CPU batch is sized to stay in the
# processor's cache.
_CPU_LIMITS = (512, 24)
_GPU_LIMITS = (16_384, 2_048)
_BASE_HIDDEN_SIZE = 768
_BATCHES_IN_A_POOL = 50


def like_length_batches(
    lengths: Sequence[int],
    device: torch.device,
    limit: float = np.inf,
    *,
    hidden_size: int = _BASE_HIDDEN_SIZE,
    allow_padding: bool = True,
) -> list[list[int]]:
    """Indices into `lengths`, in batches, longest first. `limit` can lower the tokens in a batch.

    A smaller `hidden_size` gives larger batches on the CPU. Without `allow_padding`, a batch holds one length only.
    """
    scale = max(1, _BASE_HIDDEN_SIZE // hidden_size)
    limits = np.minimum(np.multiply(_CPU_LIMITS, scale), _GPU_LIMITS) if device.type == "cpu" else _GPU_LIMITS
    max_tokens, max_padding = min(limits[0], limit), limits[1] * allow_padding
    order = np.argsort(-np.asarray(lengths), kind="stable")
    sorted_lengths, batches, start = np.asarray(lengths)[order], [], 0
    while start < len(order):
        width = sorted_lengths[start]
        padding = np.cumsum(width - sorted_lengths[start : start + max(1, int(max_tokens // max(1, width)))])
        end = start + int(np.searchsorted(padding, max_padding, side="right"))
        batches.append(order[start:end].tolist())
        start = end
    return batches


def shuffled_batches(lengths: Sequence[int], size: int, generator: np.random.Generator) -> list[list[int]]:
    """One epoch for training, in random order. Sorting within random pools gives each epoch different batches."""
    order, pool = generator.permutation(len(lengths)).tolist(), size * _BATCHES_IN_A_POOL
    pools = (sorted(order[start : start + pool], key=lengths.__getitem__) for start in range(0, len(order), pool))
    batches = [indices[start : start + size] for indices in pools for start in range(0, len(indices), size)]
    return [batches[index] for index in generator.permutation(len(batches))]


def padded(
    rows: Sequence[Sequence[int]], pad_id: int, device: torch.device, second_segment_starts: Sequence[int | None] = ()
) -> dict[str, Tensor]:
    """Inputs for Transformers. Padding goes on the right, as GPT-2's positions ignore the mask.

    There are segment ids only if `second_segment_starts` gives a position for some row.
    """
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.full(mask.shape, pad_id, np.int64)
    ids[mask] = np.fromiter(chain.from_iterable(rows), np.int64, lengths.sum())
    arrays = {"input_ids": ids, "attention_mask": mask}
    if any(second_segment_starts):
        width = mask.shape[1]
        starts = np.array([start or width for start in second_segment_starts])
        arrays["token_type_ids"] = np.arange(width) >= starts[:, None]
    return {name: copy_to_device(array.astype(np.int64, copy=False), device) for name, array in arrays.items()}


def copy_to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy `array` without waiting for the work that is queued on `device`."""
    return torch.from_numpy(array).to(device, non_blocking=True)


def reversal(lengths: Sequence[int]) -> tuple[Tensor, Tensor]:
    """An index into a padded batch that reverses each row within its own length, so that padding still comes last."""
    order = (torch.tensor(lengths)[:, None] - 1 - torch.arange(max(lengths))) % max(lengths)
    return torch.arange(len(lengths))[:, None], order
