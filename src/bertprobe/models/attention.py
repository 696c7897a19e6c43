"""Attention weights, between tokens and between words."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from bertprobe.errors import InputError
from bertprobe.models.alignment import Encoded, Sentence
from bertprobe.models.backbone import Backbone

_MAX_WEIGHTS_PER_HEAD = 2**20
_ROW_SUM_TOLERANCE = 0.05  # wide enough for bfloat16


def token_attention(model: Backbone, encoded: Sequence[Encoded]) -> Iterator[tuple[int, Tensor]]:
    """Each sentence's index and its weights (layer, head, from token, to token), in order of length."""
    tokens = [sentence.tokens for sentence in encoded]
    max_tokens = _MAX_WEIGHTS_PER_HEAD / max(map(len, tokens), default=1)
    for members, weights in model.run(tokens, lambda rows, _: _compute_weights(model, rows), max_tokens):
        weights = weights.float().cpu()
        for row, index in members:
            length = len(tokens[index])
            yield index, weights[row, ..., :length, :length]


def _compute_weights(model: Backbone, rows: Sequence[tuple[int, ...]]) -> Tensor:
    """Return (row, layer, head, from token, to token), or refuse a model that has no such weights."""
    network, inputs = model.network, model.inputs(rows)
    implementation = network.config._attn_implementation
    network.set_attn_implementation("eager")  # the fused kernel never forms the weights
    try:
        layers = getattr(network.base_model(**inputs, output_attentions=True), "attentions", None) or ()
    finally:
        network.set_attn_implementation(implementation)
    row_count, length = inputs["input_ids"].shape
    shapes = {getattr(layer, "shape", ()) for layer in layers}
    if len(layers) == model.n_layers and [(*shape[:1], *shape[2:]) for shape in shapes] == [
        (row_count, length, length)
    ]:
        weights = torch.stack(list(layers), dim=1)
        if (weights[:, :, :, 0].float().sum(-1) - 1).abs().max() < _ROW_SUM_TOLERANCE:
            return weights
    raise InputError(
        f"{model.name} ({network.config.model_type}) does not return attention weights between all pairs of tokens "
        "for each layer and head. Choose a model with standard attention, such as BERT or GPT-2."
    )


def word_attention(model: Backbone, sentences: str | Iterable[Sentence]) -> Iterator[tuple[int, np.ndarray]]:
    """As `token_attention`, between words: summed over the pieces attended to, averaged over those attending.

    A row adds up to less than 1, by what the word gives to special tokens.
    """
    encoded = model.encode(sentences)
    for index, weights in token_attention(model, encoded):
        starts, ends = torch.tensor(encoded[index].spans).T[..., None]
        positions = torch.arange(weights.shape[-1])
        pieces = ((starts <= positions) & (positions < ends)).float()
        yield index, (pieces / (ends - starts) @ weights @ pieces.T).numpy()
