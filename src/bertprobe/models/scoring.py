"""The log-probability of every token of a sentence: by the chain rule, or by masking each token in turn."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal

import numpy as np
import pandas as pd
import torch

from bertprobe.errors import InputError, check_choice, excerpt
from bertprobe.models.alignment import Encoded, Sentence, as_list, text_and_words
from bertprobe.models.backbone import Backbone
from bertprobe.models.batching import copy_to_device
from bertprobe.models.predicting import Query, predictions
from bertprobe.models.tokenization import Ids, find_special_tokens

Method = Literal["within_word", "original"]
Reduction = Literal["sum", "mean"]

# An encoder's queries are quadratic in a sentence's length, so they are built for about this many tokens at a time.
_QUERY_TOKENS_AT_ONCE = 2_000_000


def score_sentences(
    model: Backbone, sentences: str | Iterable[Sentence], reduction: Reduction, method: Method
) -> np.ndarray:
    check_choice("reduction", reduction, Reduction)
    token_scores = _score_tokens(model, model.encode(sentences, "sentence"), method)
    return np.array([getattr(scores, reduction)() for scores in token_scores], np.float64)


def compute_surprisal(model: Backbone, sentences: str | Iterable[Sentence], method: Method) -> pd.DataFrame:
    inputs = [list(item) if isinstance(item, Iterator) else item for item in as_list(sentences)]  # each is read twice
    opening_length = len(find_special_tokens(model.plain_tokenizer)[0])
    encoded = model.encode(inputs)
    whole_sentences = [
        sentence._replace(words=(text_and_words(item, "sentence")[0],))
        for sentence, item in zip(encoded, inputs, strict=True)
    ]
    token_scores, rows = _score_tokens(model, whole_sentences, method), []
    for sentence_index, (sentence, scores) in enumerate(zip(encoded, token_scores, strict=True)):
        boundaries = [end - opening_length for _, end in sentence.spans[:-1]]
        for word, word_scores in zip(sentence.words, np.split(scores, boundaries), strict=True):
            rows.append((sentence_index, word, -word_scores.sum() / math.log(2), len(word_scores)))
    return pd.DataFrame(rows, columns=["sentence_index", "word", "surprisal", "token_count"])


def _score_tokens(model: Backbone, encoded: Sequence[Encoded], method: Method) -> list[np.ndarray]:
    """Return, for each sentence, the natural-log probability of each token that is not a special one."""
    check_choice("method", method, Method)
    model.check_head()
    opening, closing = find_special_tokens(model.plain_tokenizer)
    targets = [sentence.tokens[len(opening) : len(sentence.tokens) - len(closing)] for sentence in encoded]
    model.check_token_id(max(map(max, targets), default=0))
    if model.is_decoder:
        prefix = opening or _get_start_tokens(model)
        queries_by_sentence: Iterable[list[Query]] = (
            [Query(prefix + ids[:-1], range(len(prefix) - 1, len(prefix) + len(ids) - 1))] for ids in targets
        )
    else:
        queries_by_sentence = (_build_masked_queries(model, sentence, len(opening), method) for sentence in encoded)
    target_ids = copy_to_device(np.array([token_id for ids in targets for token_id in ids], np.int64), model.device)
    scores, offset = torch.empty(len(target_ids), 1, device=model.device), 0
    for queries in _group_queries(queries_by_sentence):
        bounds = np.cumsum([offset, *(len(query.reads) for query in queries)]).tolist()
        for index, log_probabilities in predictions(model, queries):
            rows = slice(bounds[index], bounds[index + 1])
            torch.gather(log_probabilities, 1, target_ids[rows, None], out=scores[rows])
        offset = bounds[-1]
    return np.split(scores[:, 0].double().cpu().numpy(), np.cumsum(list(map(len, targets)), dtype=int))[:-1]


def _get_start_tokens(model: Backbone) -> Ids:
    """A decoder with no beginning-of-sequence token saw the end-of-sequence token before each training document."""
    for token_id in (model.tokenizer.bos_token_id, model.tokenizer.eos_token_id):
        if token_id is not None:
            return (token_id,)
    raise InputError(f"{model.name} has no beginning- or end-of-sequence token, so it cannot score a first token.")


def _build_masked_queries(model: Backbone, sentence: Encoded, position: int, method: Method) -> list[Query]:
    """One query for each token from `position` on. Words are the tokenizer's own, as in Kauf and Ivanova (2023)."""
    tokens, mask, queries = sentence.tokens, (model.tokenizer.mask_token_id,), []
    encoding = model.plain_tokenizer.encode(" ".join(sentence.words))
    if tuple(encoding.ids) != tokens:
        raise InputError(f"The words {excerpt(sentence.words)} do not match their token ids. Pass the sentence's text.")
    word_ids = [word_id for word_id in encoding.word_ids if word_id is not None]
    for _, word in groupby(range(len(word_ids)) if method == "original" else word_ids):
        end = position + len(list(word))
        for index in range(position, end):
            queries.append(Query(tokens[:index] + mask * (end - index) + tokens[end:], (index,)))
        position = end
    return queries


def _group_queries(queries_by_sentence: Iterable[list[Query]]) -> Iterator[list[Query]]:
    group: list[Query] = []
    token_count = 0
    for queries in queries_by_sentence:
        group += queries
        token_count += len(queries) * len(queries[0].tokens)
        if token_count >= _QUERY_TOKENS_AT_ONCE:
            yield group
            group, token_count = [], 0
    if group:
        yield group
