"""Averaging hidden states over spans on the model's device, and copying the results to the host."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from bertprobe.models.alignment import Encoded
from bertprobe.models.batching import copy_to_device


class Batch(NamedTuple):
    """`vectors` (word, layer, dim) holds `sizes[i]` words of input sentence `indices[i]`, for each i in turn."""

    indices: list[int]
    sizes: list[int]
    vectors: Tensor


class SpanTable:
    """The spans of a list of sentences, as flat arrays."""

    def __init__(self, encoded: Sequence[Encoded]) -> None:
        self._counts = np.array([len(sentence.spans) for sentence in encoded], np.int64)
        self._first_indices = self._counts.cumsum() - self._counts
        bounds = chain.from_iterable(chain.from_iterable(sentence.spans for sentence in encoded))
        self._bounds = np.fromiter(bounds, np.int64, 2 * self._counts.sum()).reshape(-1, 2)

    def compute_means(self, states: Sequence[Tensor], members: Sequence[tuple[int, int]]) -> Batch:
        """Average `states`, (row, position, dim) by layer, for each `(row, sentence index)` in `members`."""
        rows, indices = np.fromiter(chain.from_iterable(members), np.int64).reshape(-1, 2).T
        counts, (_, length, hidden_size), device = self._counts[indices], states[0].shape, states[0].device
        starts, ends = self._bounds[_concatenate_ranges(self._first_indices[indices], counts)].T
        lengths = ends - starts
        positions = copy_to_device(_concatenate_ranges(rows.repeat(counts) * length + starts, lengths), device)
        offsets = copy_to_device(lengths.cumsum() - lengths, device)
        means = torch.empty(len(lengths), len(states), hidden_size, device=device)
        for index, layer in enumerate(states):
            means[:, index] = nn.functional.embedding_bag(positions, layer.flatten(0, 1).float(), offsets, mode="mean")
        return Batch(indices.tolist(), counts.tolist(), means)


def scatter_to_host(
    batches: Iterable[Batch], destination: np.ndarray, first_rows: np.ndarray, layer_strides: np.ndarray
) -> None:
    """Write span `j` of sentence `i` at layer `k` to row `first_rows[i] + k * layer_strides[i] + j` of `destination`.

    A GPU's batch is copied to pinned memory asynchronously, and is written while the next batch runs.
    """

    def write_rows(batch: Batch, vectors: Tensor, copied: torch.cuda.Event | None) -> None:
        sizes = np.array(batch.sizes)
        offsets = layer_strides[batch.indices].repeat(sizes)[:, None] * np.arange(vectors.shape[1])
        rows = _concatenate_ranges(first_rows[batch.indices], sizes)[:, None] + offsets
        if copied:
            copied.synchronize()
        torch.from_numpy(destination).index_put_((torch.from_numpy(rows),), vectors)

    pending = None
    for batch in batches:
        vectors = batch.vectors.to("cpu", non_blocking=True)
        copied = torch.cuda.current_stream(batch.vectors.device).record_event() if batch.vectors.is_cuda else None
        if pending:
            write_rows(*pending)
        pending = (batch, vectors, copied)
    if pending:
        write_rows(*pending)


def _concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return `range(start, start + length)` for each pair in turn, as one array."""
    return (starts - (lengths.cumsum() - lengths)).repeat(lengths) + np.arange(lengths.sum())
