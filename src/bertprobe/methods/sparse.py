"""Sparse attention: patterns (query, key) of who may look at whom, and a model that has to follow one."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch

from bertprobe.errors import InputError, check_choice
from bertprobe.models.continuing import Ending, score_endings
from bertprobe.models.locking import get_network_lock
from bertprobe.models.transformer import Model

Pattern = Literal["dense", "local", "strided", "fixed"]


def pattern(kind: Pattern, length: int, width: int) -> np.ndarray:
    """A token may always look at itself, and never ahead."""
    check_choice("kind", kind, Pattern)
    i, j = np.ogrid[:length, :length]
    allowed = {
        "dense": True,
        "local": i - j < width,
        "strided": (i - j) % width == 0,
        "fixed": (i // width == j // width) | (j % width == width - 1),
    }
    return allowed[kind] & (j <= i)


def scattered(allowed: np.ndarray, seed: int = 0) -> np.ndarray:
    """The control: each token looks at itself, and at as many earlier ones as before, chosen at random."""
    generator, result = np.random.default_rng(seed), allowed.copy()
    for at, row in enumerate(result):
        generator.shuffle(row[:at])
    return result


def with_first(allowed: np.ndarray) -> np.ndarray:
    return allowed | (np.arange(len(allowed)) == 0)


def losses_under(model: Model, texts: Sequence[Ending], allowed: np.ndarray) -> np.ndarray:
    """Each text's mean loss when all the heads follow the pattern. The texts must be its length, plus 1."""
    if {len(text.tokens) - 1 for text in texts} != {len(allowed)}:
        raise InputError(f"This pattern is for texts of {len(allowed) + 1} tokens.")
    bias = torch.where(torch.tensor(allowed, device=model.device), 0.0, -1e4)

    def restrict(_: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return args, kwargs | {"attention_mask": bias.expand(1, 1, -1, -1)}

    with get_network_lock(model.network), model.network.register_forward_pre_hook(restrict, with_kwargs=True):
        # One at a time, so that no prefix is shared, and computed without the pattern.
        return np.array([-score_endings(model, [text])[0].log_probabilities.mean() for text in texts])


def accepts_patterns(model: Model) -> bool:
    """Whether the dense pattern gives the model's usual loss. Some models read their mask in another way."""
    text = Ending(tuple(range(5, 14)), 8)
    usual = -score_endings(model, [text])[0].log_probabilities.mean()
    try:
        return bool(np.isclose(losses_under(model, [text], pattern("dense", 8, 1))[0], usual, atol=0.01))
    except (RuntimeError, ValueError, IndexError):
        return False
