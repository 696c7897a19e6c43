"""kNN-LM: a language model that also looks up what came next in like contexts of a stored text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from bertprobe.errors import InputError
from bertprobe.methods.neighbours import nearest
from bertprobe.models.anatomy import feed_forward
from bertprobe.models.continuing import Ending
from bertprobe.models.transformer import Model


class Store(NamedTuple):
    """A key (entry, dim) for each context, and the token that came next."""

    keys: Tensor
    tokens: Tensor

    def first(self, size: int) -> "Store":
        return Store(self.keys[:size], self.tokens[:size])


def store_of(model: Model, texts: Sequence[Ending]) -> Store:
    """An entry for each scored token. Its key is what goes into the last feed-forward layer, just before that token."""
    if not (model.is_decoder and model.blocks and feed_forward(model.blocks[-1])):
        raise InputError(f"{model.name} is not a decoder with feed-forward layers. Choose one like GPT-2.")

    def forward(rows: list[Any], _: object) -> Tensor:
        seen: list[Tensor] = []
        with feed_forward(model.blocks[-1])[0].register_forward_pre_hook(lambda _, args: seen.append(args[0])):
            model.network.base_model(**model.inputs(rows))
        return seen[0]

    ends = np.cumsum([text.size for text in texts])
    keys = torch.empty(ends[-1], model.width, device=model.device)
    for members, states in model.run([text.tokens[:-1] for text in texts], forward):
        for row, index in members:
            tokens, size = texts[index]
            keys[ends[index] - size : ends[index]] = states[row, len(tokens) - 1 - size : len(tokens) - 1]
    return Store(keys, torch.tensor([token for tokens, size in texts for token in tokens[-size:]], device=model.device))


class Neighbours(NamedTuple):
    """For each query (query, k): the squared distances to its nearest entries, their tokens, and their indices."""

    distances: Tensor
    tokens: Tensor
    entries: Tensor

    def votes(self, temperature: float) -> Tensor:
        """Each neighbour's share of the probability."""
        return (-self.distances / temperature).softmax(1)

    def probability(self, tokens: Tensor, temperature: float) -> np.ndarray:
        """For each query, the votes that go to its one token."""
        return (self.votes(temperature) * (self.tokens == tokens[:, None])).sum(1).cpu().numpy()

    def distribution(self, n_tokens: int, temperature: float) -> Tensor:
        """(query, token)."""
        return self.distances.new_zeros(len(self.tokens), n_tokens).scatter_add(1, self.tokens, self.votes(temperature))


def look_up(store: Store, keys: Tensor, k: int = 1_024) -> Neighbours:
    distances, entries = nearest(keys, store.keys, min(k, len(store.keys)))
    return Neighbours(distances, store.tokens[entries], entries)


def mixed(from_store: Any, from_model: Any, share: float) -> Any:
    """The kNN-LM's probability. `share` is the paper's λ."""
    return share * from_store + (1 - share) * from_model
