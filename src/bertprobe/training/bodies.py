"""Bodies: modules that give each token of some rows a vector, (row, position, dim), for an output layer to read."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import sdpa_kernel

from bertprobe.errors import InputError
from bertprobe.folders import ScratchFile
from bertprobe.models.batching import copy_to_device, reversal
from bertprobe.models.cache_keys import added_hooks, digest
from bertprobe.models.kernels import Kernels
from bertprobe.models.locking import get_network_lock
from bertprobe.models.transformer import Model
from bertprobe.training.examples import Row, call_without_padding, group_by_length, inputs_of
from bertprobe.training.kernels import ATTENTION_BACKENDS

_TOKENS_IN_A_BATCH = {"cpu": 128, "cuda": 1_024}


class StoredLayers:
    """Some consecutive layers of a frozen model. Each row is run once, without dropout, and kept in a scratch file.

    A row's values depend on the model alone: not on the caller's precision, nor on the other rows that were read.
    """

    def __init__(self, model: Model, layers: range) -> None:
        self.model, self.layers = model, layers
        self._file = ScratchFile()
        #: By the digest of the model's hooks, as masking a head changes the layers above it.
        self._offsets: dict[str, dict[Row, int]] = defaultdict(dict)

    def cache_key(self) -> list[Any]:
        return [self.model, self.layers]

    def __deepcopy__(self, _: Any) -> "StoredLayers":
        return self  # it never changes what it gives

    def __reduce__(self) -> Any:
        _drop_recorders(self.model.network)
        return StoredLayers, (self.model, self.layers)

    def read(self, rows: Sequence[Row], layers: range) -> Tensor:
        """(row, layer, position, dim) in half precision, with zeros for padding."""
        shape = (len(rows), len(layers), max(len(row.tokens) for row in rows), self.model.width)
        states = np.zeros(shape, np.float16)
        with get_network_lock(self.model.network):  # it also guards the file's position
            offsets = self._offsets[digest(added_hooks(self.model.network))]
            if new_rows := [row for row in dict.fromkeys(rows) if row not in offsets]:
                offsets.update(self._store_rows(new_rows))
            for row, by_layer in zip(rows, states, strict=True):
                unpadded = by_layer[:, : len(row.tokens)]
                self._file.seek(offsets[row] + self.layers.index(layers[0]) * unpadded[0].nbytes)
                for layer in unpadded:
                    self._file.readinto(layer)
        return copy_to_device(states, self.model.device)

    def _store_rows(self, rows: Sequence[Row]) -> dict[Row, int]:
        """Append each row's layers to the file, and return the offsets."""
        model, offsets = self.model, {}
        with _suspend_caller_kernels(model.device), Kernels(model.device, model.precision, 0).active():
            for batch in _make_fixed_shape_batches(rows, model.device):
                states = model.states(inputs_of(batch, model.pad_id, model.device), self.layers[-1])
                halves = torch.stack([states[layer].half() for layer in self.layers], 1).cpu().numpy()
                for row, layers in dict(zip(batch, halves, strict=True)).items():
                    offsets[row] = self._file.seek(0, 2)
                    self._file.write(layers.tobytes())
        return offsets


def _make_fixed_shape_batches(rows: Sequence[Row], device: torch.device) -> Iterator[list[Row]]:
    """Yield unpadded batches whose row count depends only on the length, as a kernel's rounding depends on shape."""
    for length, indices in group_by_length(rows).items():
        row_count = math.ceil(_TOKENS_IN_A_BATCH.get(device.type, _TOKENS_IN_A_BATCH["cpu"]) / length)
        for start in range(0, len(indices), row_count):
            batch = [rows[index] for index in indices[start : start + row_count]]
            yield batch + batch[-1:] * (row_count - len(batch))


@contextmanager
def _suspend_caller_kernels(device: torch.device) -> Iterator[None]:
    """Leave the caller's autocast, function modes and attention backends for the length of the block."""
    with ExitStack() as stack:
        for _ in torch.overrides._get_current_function_mode_stack():
            stack.enter_context(torch.overrides._pop_mode_temporarily())
        with torch.autocast(device.type, enabled=False), sdpa_kernel(ATTENTION_BACKENDS):
            yield


class Pretrained(nn.Module):
    """A copy of a loaded model, to fine-tune. The lowest `frozen` layers do not learn, and run once for each row."""

    def __init__(self, model: Model, frozen: int = 0) -> None:
        super().__init__()
        if frozen and not 0 < frozen < len(model.blocks):
            raise InputError(f"frozen={frozen}: {model.name} can freeze 0 to {max(0, len(model.blocks) - 1)} layers.")
        self.width, self.pad_id = model.width, model.pad_id
        self.allows_padding = model.allows_padding
        with get_network_lock(model.network):  # another thread's temporary hooks must not be copied
            self.network, blocks = copy.deepcopy((model.network.base_model, model.blocks if frozen else None))
        _drop_recorders(self.network)
        self.lower = StoredLayers(model, range(frozen, frozen + 1)) if frozen else None
        if blocks:
            del blocks[:frozen]
            self._blocks = [blocks]  # in a list, so that it is not registered a second time

    def forward(self, rows: Sequence[Row]) -> Tensor:
        if self.allows_padding:
            return self._encode(**self._make_inputs(rows))
        return call_without_padding(lambda group: self._encode(**self._make_inputs([rows[i] for i in group])), rows)

    def _make_inputs(self, rows: Sequence[Row]) -> dict[str, Tensor]:
        inputs = inputs_of(rows, self.pad_id, self.network.device)
        if self.lower is not None:
            inputs["lower_states"] = self.lower.read(rows, self.lower.layers)[:, 0].float()
        return inputs

    def _encode(self, lower_states: Tensor | None = None, **inputs: Tensor) -> Tensor:
        if lower_states is None:
            return self.network(**inputs).last_hidden_state
        with (
            get_network_lock(self.network),
            self._blocks[0][0].register_forward_pre_hook(lambda _, args: (lower_states, *args[1:])),
        ):
            return self.network(**inputs).last_hidden_state


def _drop_recorders(network: nn.Module) -> None:
    """The hooks with which Transformers records hidden states cannot be pickled. It adds them again on demand."""
    for module in network.modules():
        vars(module).pop("_output_capturing_hooks_installed", None)
        for key, hook in list(module._forward_hooks.items()):
            if getattr(hook, "__module__", "") == "transformers.utils.output_capturing":
                del module._forward_hooks[key]


class Features(nn.Module):
    """Frozen layers as features: side by side or, if `weighted`, summed with learned weights, as ELMo's are."""

    def __init__(self, stored: StoredLayers, layers: range, weighted: bool = False) -> None:
        super().__init__()
        self.stored, self.layers = stored, layers
        self.width = stored.model.width * (1 if weighted else len(layers))
        self.mix = nn.Parameter(torch.zeros(len(layers), device=stored.model.device)) if weighted else None

    def forward(self, rows: Sequence[Row]) -> Tensor:
        states = self.stored.read(rows, self.layers)
        if self.mix is None:
            return states.transpose(1, 2).flatten(2).float()
        return (self.mix.softmax(0)[:, None, None] * states).sum(1)


class WithBiLstm(nn.Module):
    """A fresh bidirectional LSTM on top of a body. Its two directions are `width` wide together."""

    def __init__(self, body: Any, width: int, layers: int = 1, dropout: float = 0.1) -> None:
        super().__init__()
        self.body, self.width, self.dropout = body, width, nn.Dropout(dropout)
        sizes = [body.width, *[width] * (layers - 1)]
        self.lstms: Any = nn.ModuleList(
            nn.ModuleList(nn.LSTM(size, width // 2, batch_first=True) for _ in range(2)) for size in sizes
        )

    def forward(self, rows: Sequence[Row]) -> Tensor:
        states = self.body(rows)
        # Each row is reversed within its own length, as packed sequences lose the CPU's fast LSTM kernel.
        reverse = reversal([len(row.tokens) for row in rows])
        for rightwards, leftwards in self.lstms:
            states = self.dropout(states)
            states = torch.cat([rightwards(states)[0], leftwards(states[reverse])[0][reverse]], dim=-1)
        return states
