"""Short forward passes that show how a network behaves, so that no list of architectures is needed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from bertprobe.errors import InputError
from bertprobe.models.tokenization import Ids

#: Maps rows and a padding id to the hidden states (layer, row, position, dim).
ComputeStates = Callable[[Sequence[Ids], int], Tensor]

# Relative errors that float32 rounding does not reach: between passes of one shape, and of different shapes.
_SAME_SHAPE_TOLERANCE = 1e-6
_TOLERANCE = 1e-4


class Behaviour(NamedTuple):
    #: Whether padding on the right leaves the hidden states unchanged.
    allows_padding: bool
    #: Whether a position is independent of the tokens after it.
    is_causal: bool


def measure_behaviour(name: str, compute_states: ComputeStates, token_ids: Ids, pad_id: int) -> Behaviour:
    """Run the trials on sequences of the distinct `token_ids`. Refuse a network whose rows depend on each other."""
    short_row, long_row = token_ids[:3], token_ids
    altered_row = (*long_row[:2], *long_row[:1:-1])
    alone = compute_states([short_row], pad_id)[:, 0]
    first, second = (
        compute_states([short_row, long_row], pad_id),
        compute_states([short_row, altered_row], long_row[-1]),
    )
    with_padding, with_other_padding = first[:, 0, : len(short_row)], second[:, 0, : len(short_row)]
    allows_padding = (
        _compute_relative_error(with_padding, alone) < _TOLERANCE
        and _compute_relative_error(with_padding, with_other_padding) < _SAME_SHAPE_TOLERANCE
    )
    if not allows_padding:
        # Both passes have one shape, so that reduced precision, such as TF32, rounds them alike.
        other_rows = (short_row[::-1], long_row[-len(short_row) :])
        error = _compute_relative_error(*(compute_states([short_row, row], pad_id)[:, 0] for row in other_rows))
        if not error < 10 * _TOLERANCE:
            raise InputError(
                f"The hidden states of {name} are random or depend on the rest of the batch (relative error "
                f"{error:.2g}). Choose another model."
            )
    return Behaviour(allows_padding, _compute_relative_error(first[:, 1, :2], second[:, 1, :2]) < _TOLERANCE)


def _compute_relative_error(actual: Tensor, expected: Tensor) -> float:
    norms = torch.linalg.vector_norm(expected, dim=-1).clamp(min=torch.finfo().tiny)
    return float((torch.linalg.vector_norm(actual - expected, dim=-1) / norms).max())
