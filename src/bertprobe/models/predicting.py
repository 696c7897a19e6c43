"""A language model's predictions at chosen positions, with no work spent on the others."""

import copy
import os
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn
from transformers.cache_utils import Cache, DynamicLayer, DynamicSlidingWindowLayer

from bertprobe.models.anatomy import only_at
from bertprobe.models.backbone import Backbone
from bertprobe.models.batching import copy_to_device
from bertprobe.models.tokenization import Ids

_SCORES_AT_ONCE = 100_000_000
_SHORTEST_PREFIX = 24
_KEY_VALUE_LAYERS = (DynamicLayer, DynamicSlidingWindowLayer)
_PREFIX_TOKENS_AT_ONCE = 4_096  # each row of a batch needs its own copy of the prefix's keys and values


class Query(NamedTuple):
    """Tokens to run, the positions whose predictions are read, and the position at which segment id 1 starts."""

    tokens: Ids
    reads: Sequence[int]
    second_segment_start: int | None = None


def predictions(model: Backbone, queries: Sequence[Query]) -> Iterator[tuple[int, Tensor]]:
    """Each query's index and log-probabilities (read, token). A decoder runs a prefix that all share only once."""
    model.check_head()
    shared, past = _shared_prefix(model, queries)

    def forward(rows: list[Any], members: list[tuple[int, int]]) -> list[Tensor]:
        step = max(1, _PREFIX_TOKENS_AT_ONCE // shared) if shared else len(rows)
        segment_starts = {row: queries[index].second_segment_start for row, index in members}
        parts = []
        for start in range(0, len(rows), step):
            chosen = [(row - start, queries[index].reads) for row, index in members if start <= row < start + step]
            places = [(row, at - shared) for row, reads in chosen for at in reads]
            inputs = model.inputs(rows[start : start + step], list(segment_starts.values())[start : start + step])
            logits = _logits(model, inputs, places, past, shared)
            parts += logits.float().log_softmax(-1).split([len(reads) for _, reads in chosen])
        return parts

    read_share = sum(len(query.reads) for query in queries) / max(
        1, sum(len(query.tokens) - shared for query in queries)
    )
    most_tokens = _SCORES_AT_ONCE / model.n_tokens / max(read_share, 1e-3)
    for members, parts in model.run([query.tokens[shared:] for query in queries], forward, most_tokens):
        for (_, index), log_probabilities in zip(members, parts, strict=True):
            yield index, log_probabilities


def _shared_prefix(model: Backbone, queries: Sequence[Query]) -> tuple[int, dict[str, Any]]:
    """How many first tokens all the queries share, and their keys and values as an argument for the network."""
    if not model.is_decoder or len(queries) < 2:
        return 0, {}
    prefix = os.path.commonprefix([query.tokens[: min(query.reads)] for query in queries])
    if len(prefix) < _SHORTEST_PREFIX:
        return 0, {}
    ((_, output),) = model.run(
        [tuple(prefix)], lambda rows, _: model.network.base_model(**model.inputs(rows), use_cache=True)
    )
    # The name depends on the version of Transformers. GPT-1 has no cache, and a recurrent state cannot be repeated.
    past = {
        name: cache
        for name, cache in output.items()
        if isinstance(cache, Cache) and all(type(layer) in _KEY_VALUE_LAYERS for layer in cache.layers)
    }
    return len(prefix) if past else 0, past


def _logits(
    model: Backbone, inputs: dict[str, Any], places: Sequence[tuple[int, int]], past: Any, shared: int
) -> Tensor:
    by_row, by_position = copy_to_device(np.array(places), model.device).T
    read, shape = (by_row, by_position), tuple(inputs["input_ids"].shape)
    if shared:
        for name, states in copy.deepcopy(past).items():
            states.batch_repeat_interleave(shape[0])
            inputs[name] = states
        inputs["attention_mask"] = nn.functional.pad(inputs["attention_mask"], (shared, 0), value=1)
    is_sparse = model.blocks and 2 * len(places) < shape[0] * shape[1]
    with (
        only_at(model.blocks[-1], read, shape) if is_sparse else nullcontext(),
        model.network.get_output_embeddings().register_forward_pre_hook(lambda _, args: args[0][read][:, None]),
    ):
        logits = model.network(**inputs).logits
    # A few heads use the projection's weight without calling it, and so still give every position.
    return logits[:, 0] if logits.shape[:2] == (len(places), 1) else logits[read]
