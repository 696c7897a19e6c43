"""How a left-to-right model scores the tokens that end a text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from bertprobe.errors import InputError, excerpt
from bertprobe.models.predicting import Query, predictions
from bertprobe.models.tokenization import Ids, normalize_text
from bertprobe.models.transformer import Model


class Ending(NamedTuple):
    """A text's `tokens`, of which the last `size` are scored."""

    tokens: Ids
    size: int


class Scored(NamedTuple):
    """For each token of an ending: its log-probability, whether it was the likeliest, and which token was."""

    log_probabilities: np.ndarray
    is_best: np.ndarray
    best: np.ndarray


def token_ids(model: Model, texts: Sequence[str]) -> list[Ids]:
    """Each text's own tokens, with no special ones."""
    encodings = model.plain_tokenizer.encode_batch_fast(list(map(normalize_text, texts)), add_special_tokens=False)
    return [tuple(encoding.ids) for encoding in encodings]


def endings(model: Model, contexts: Sequence[str], completions: Sequence[str]) -> list[Ending]:
    """Each context with its completion, which carries its own leading space."""
    pairs = zip(token_ids(model, contexts), token_ids(model, completions), strict=True)
    return [Ending(context + completion, len(completion)) for context, completion in pairs]


def windows(tokens: Sequence[int], length: int) -> list[Ending]:
    """A long text as disjoint windows. All but the first token of each are scored."""
    parts = (tuple(tokens[start : start + length]) for start in range(0, len(tokens) - 1, length))
    return [Ending(part, len(part) - 1) for part in parts]


def score_endings(model: Model, texts: Sequence[Ending]) -> list[Scored]:
    """One pass for each text gives the scores of all its ending's tokens, each with the true ones before it."""
    if not model.is_decoder:
        raise InputError(f"{model.name} does not read left to right. Choose a decoder, such as GPT-2.")
    for tokens, size in texts:
        if not 0 < size < len(tokens) or len(tokens) - 1 > model.max_tokens:
            cause = model.too_long(tokens).detail if 0 < size < len(tokens) else "needs both a context and an ending"
            raise InputError(f"The text {excerpt(model.plain_tokenizer.decode(list(tokens)))} {cause}.")
    queries = [Query(tokens[:-1], range(len(tokens) - 1 - size, len(tokens) - 1)) for tokens, size in texts]
    found = {}
    for index, scores in predictions(model, queries):
        true = torch.tensor(texts[index].tokens[-len(scores) :], device=scores.device)
        best = scores.cpu().numpy().argmax(1)  # several times as fast as PyTorch's
        found[index] = Scored(scores.gather(1, true[:, None])[:, 0].cpu().numpy(), best == true.cpu().numpy(), best)
    return [found[index] for index in range(len(texts))]
