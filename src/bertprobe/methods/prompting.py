"""Using a left-to-right model as it is. A task is a table with a `context` and the right `completion`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from bertprobe.errors import InputError
from bertprobe.models.continuing import Ending, endings, score_endings
from bertprobe.models.filling import score_gaps
from bertprobe.models.transformer import Model


def complete(model: Model, table: pd.DataFrame) -> pd.DataFrame:
    """For each row, the completion's `log_probability`, and whether the model gets it right by three rules.

    `piece`: its last piece is the likeliest, given the earlier ones. `word`: every piece is. `exact`: every piece is,
    and the model would then go on with no further letter or digit.
    """
    # One token more is scored than is asked for, only to see what the model would say next.
    texts = [Ending((*tokens, 0), size + 1) for tokens, size in endings(model, table["context"], table["completion"])]
    rows = []
    for (tokens, _), (log_probabilities, is_best, best) in zip(texts, score_endings(model, texts), strict=True):
        # Decoded alone, a token can lose the space before it.
        last, longer = model.plain_tokenizer.decode_batch([[tokens[-2]], [tokens[-2], int(best[-1])]])
        stops = not longer[len(last) :][:1].isalnum()
        rows.append((log_probabilities[:-1].sum(), is_best[-2], is_best[:-1].all(), is_best[:-1].all() and stops))
    return pd.DataFrame(rows, table.index, ["log_probability", "piece", "word", "exact"])


def choose(model: Model, table: pd.DataFrame, options: Sequence[str]) -> pd.DataFrame:
    """For each row, the `log_probability` of its completion among the `options`, and whether that is the likeliest."""
    prompts = [f"{context} [MASK]" for context in table["context"]]
    scores = torch.cat([part for _, part in score_gaps(model, prompts, options)]).log_softmax(1).numpy()
    right = np.array([list(options).index(word.strip()) for word in table["completion"]])
    return pd.DataFrame(
        {"log_probability": scores[range(len(right)), right], "exact": scores.argmax(1) == right}, table.index
    )


def with_demonstrations(queries: pd.DataFrame, solved: pd.DataFrame, shuffle: int | None = None) -> pd.DataFrame:
    """The queries, each after the same `solved` examples. A `shuffle` seed mixes up the answers of those."""
    if not set(queries["context"]).isdisjoint(solved["context"]):
        raise InputError("A query is among the solved examples, which would give its answer away.")
    answers = (
        solved["completion"] if shuffle is None else np.random.default_rng(shuffle).permutation(solved["completion"])
    )
    prefix = "".join(context + answer for context, answer in zip(solved["context"], answers, strict=True))
    return queries.assign(context=(prefix + queries["context"]).str.lstrip("\n"))
