"""What a network learns from. Every task is token sequences, the positions to read, and the right answers."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from bertprobe.models.batching import copy_to_device, padded


class Row(NamedTuple):
    """One input sequence. In a pair, segment B starts at position `second`."""

    tokens: tuple[int, ...]
    second: int | None = None


class Example(NamedTuple):
    """The output layer scores the positions `reads` of each row. Multiple choice has a row for each choice."""

    rows: tuple[Row, ...]
    reads: tuple[int, ...]
    targets: tuple[float, ...] = ()

    @property
    def length(self) -> int:
        return max(len(row.tokens) for row in self.rows)

    @property
    def n_reads(self) -> int:
        return len(self.rows) * len(self.reads)


def rows_of(batch: Sequence[Example]) -> list[Row]:
    return [row for example in batch for row in example.rows]


def inputs_of(rows: Sequence[Row], pad_id: int, device: torch.device) -> dict[str, Tensor]:
    """A padded batch for Transformers. It has segment ids only if some row has a second segment."""
    return padded([row.tokens for row in rows], pad_id, device, [row.second for row in rows])


def group_by_length(rows: Sequence[Row]) -> dict[int, list[int]]:
    """Return the indices of `rows` by their number of tokens."""
    indices_by_length = defaultdict(list)
    for index, row in enumerate(rows):
        indices_by_length[len(row.tokens)].append(index)
    return indices_by_length


def call_without_padding(function: Callable[[list[int]], Tensor], rows: Sequence[Row]) -> Tensor:
    """Call `function` on the indices of the rows of each length. Return its outputs in row order, padded with zeros."""
    outputs: dict[int, Tensor] = {}
    for indices in group_by_length(rows).values():
        outputs.update(zip(indices, function(indices), strict=True))
    return nn.utils.rnn.pad_sequence([outputs[index] for index in range(len(rows))], batch_first=True)


def read(states: Tensor, batch: Sequence[Example]) -> Tensor:
    """(read, dim) from (row, position, dim)."""
    reads_by_row = [example.reads for example in batch for _ in example.rows]
    places = [index * states.shape[1] + at for index, reads in enumerate(reads_by_row) for at in reads]
    return states.flatten(0, 1).index_select(0, copy_to_device(np.array(places, np.int64), states.device))


def targets_of(batch: Sequence[Example], device: torch.device) -> Tensor:
    targets = torch.tensor([target for example in batch for target in example.targets])  # int64 or float32
    return copy_to_device(targets.numpy(), device)
