"""Switching attention heads off, for the length of a `with` block."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from bertprobe.errors import InputError
from bertprobe.models.anatomy import attention_output, blocks_of
from bertprobe.models.locking import get_network_lock

_active_gates: ContextVar[tuple[Tensor, ...]] = ContextVar("active_gates", default=())


def head_grid(model: Any) -> tuple[int, int]:
    """How many layers and heads a loaded or a `Ready` model has."""
    return model.network.config.num_hidden_layers, model.network.config.num_attention_heads


def switched_off(model: Any, heads: Iterable[tuple[int, int]]) -> AbstractContextManager[None]:
    """In the block, each `(layer, head)` adds nothing. Both count from 0, as in `model.attention`."""
    gates = torch.ones(head_grid(model))
    for layer, head in heads:
        if not (0 <= layer < gates.shape[0] and 0 <= head < gates.shape[1]):
            known = f"layers 0 to {gates.shape[0] - 1}, and heads 0 to {gates.shape[1] - 1}"
            raise InputError(f"There is no head ({layer}, {head}): {model.name} has {known}.")
        gates[layer, head] = 0
    return gated(model, gates.to(model.device))


@contextmanager
def gated(model: Any, gates: Tensor) -> Iterator[None]:
    """In the block, each head's output is multiplied by its gate: (layer, head), or (row, layer, head).

    Like `torch.no_grad`, this applies to the current thread only.
    """
    with ExitStack() as hooks:
        hooks.callback(_active_gates.reset, _active_gates.set((*_active_gates.get(), gates)))
        with get_network_lock(model.network):
            for layer, output in enumerate(_attention_outputs(model)):
                hooks.enter_context(output.register_forward_pre_hook(partial(_scale, gates, layer)))
        yield


def _scale(gates: Tensor, layer: int, _: nn.Module, args: tuple[Tensor, ...]) -> Tensor | None:
    if not any(gates is active for active in _active_gates.get()):
        return None
    by_head = args[0].unflatten(-1, (gates.shape[-1], -1))
    return (by_head * gates[..., layer, None, :, None].to(by_head.dtype)).flatten(-2)


def _attention_outputs(model: Any) -> list[Any]:
    outputs = list(map(attention_output, blocks_of(model.network)))
    if len(outputs) != head_grid(model)[0]:
        raise InputError(f"{model.name} is not one plain stack of attention layers, so its heads cannot be switched.")
    return outputs
