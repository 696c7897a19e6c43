"""A masked language model's own head, run only at the positions that an example reads."""

import copy
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput

from bertprobe.errors import InputError
from bertprobe.models.locking import get_network_lock
from bertprobe.models.transformer import Model
from bertprobe.training.bodies import Pretrained
from bertprobe.training.examples import Example, read, rows_of
from bertprobe.training.heads import which_class


class _PassThrough(nn.Module):
    """Stands where the body stood, so that the model's own forward pass runs its head alone."""

    def forward(self, *_: Any, inputs_embeds: Tensor, **__: Any) -> BaseModelOutput:
        return BaseModelOutput(last_hidden_state=inputs_embeds)


class WordHead(nn.Module):
    """A copy of the layers that turn a top vector into a score for every token."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        if model.is_decoder or not model.has_head:
            raise InputError(f"{model.name} has no masked-word head. Choose a pre-trained encoder.")
        with get_network_lock(model.network):
            self.network = copy.deepcopy(model.network, {id(model.network.base_model): _PassThrough()})

    def forward(self, states: Tensor) -> Tensor:
        return self.network(inputs_embeds=states[None]).logits[0]


class MaskedWords(nn.Module):
    """A copy of a masked language model, to score or to fine-tune. `frozen` is as in `Pretrained`."""

    def __init__(self, model: Model, frozen: int = 0) -> None:
        super().__init__()
        self.head, self.body = WordHead(model), Pretrained(model, frozen)
        if model.network.get_output_embeddings().weight is model.network.get_input_embeddings().weight:
            self.head.network.get_output_embeddings().weight = self.body.network.get_input_embeddings().weight
        self.body.network.get_input_embeddings().requires_grad_(not frozen)

    def forward(self, batch: Sequence[Example]) -> Tensor:
        return self.head(read(self.body(rows_of(batch)), batch))

    def loss(self, batch: Sequence[Example]) -> Tensor:
        return which_class(self(batch).float(), batch)
