"""Minimal pairs: does a model score a grammatical sentence above its ungrammatical counterpart?"""

from collections.abc import Iterable
from dataclasses import dataclass

import pandas as pd
from numpy.typing import ArrayLike

from bertprobe.errors import InputError
from bertprobe.methods.splitting import per_item
from bertprobe.models.alignment import as_list
from bertprobe.models.scoring import Method, Reduction
from bertprobe.models.transformer import Model
from bertprobe.report.intervals import Estimate, percentage


@dataclass(repr=False)
class MinimalPairs:
    """The result of `evaluate_minimal_pairs`."""

    #: A row per pair: `grammatical`, `ungrammatical`, `grammatical_score`, `ungrammatical_score` and `is_correct`.
    table: pd.DataFrame
    #: The percentage of pairs in which the grammatical sentence scores higher, with its 95% interval.
    accuracy: Estimate

    def __repr__(self) -> str:
        tie_count = (self.table["grammatical_score"] == self.table["ungrammatical_score"]).sum()
        ties = f" {tie_count:,} tied, and count as incorrect." if tie_count else ""
        return (
            f"Accuracy {self.accuracy.value:.1f}% (95% interval {self.accuracy.low:.1f} to {self.accuracy.high:.1f}) "
            f"on {len(self.table):,} pairs ({self.accuracy.n:,} independent).{ties}"
        )


def evaluate_minimal_pairs(
    model: Model,
    grammatical: str | Iterable[str],
    ungrammatical: str | Iterable[str],
    *,
    reduction: Reduction = "sum",
    method: Method = "within_word",
    groups: ArrayLike | None = None,
    seed: int = 0,
) -> MinimalPairs:
    """Compare the scores of each pair of sentences, as BLiMP does (Warstadt et al. 2020).

    Args:
        model: An encoder or a decoder with its language-model head.
        grammatical: The sentences that should score higher.
        ungrammatical: Their counterparts, in the same order.
        reduction: As in `score_sentences`.
        method: As in `score_sentences`.
        groups: A value for each pair, such as its template. The interval resamples whole groups. By default it
            resamples distinct pairs.
        seed: Seeds the interval. Two models' accuracies on the same pairs can be subtracted for a paired interval.

    Returns:
        The accuracy, and a row for each pair. A tie counts as incorrect.

    Raises:
        InputError: The lists are empty or differ in length, or a sentence cannot be scored.
    """
    columns = {"grammatical": as_list(grammatical), "ungrammatical": as_list(ungrammatical)}
    pair_count, ungrammatical_count = map(len, columns.values())
    if not pair_count or pair_count != ungrammatical_count:
        raise InputError(
            f"grammatical has {pair_count} sentences and ungrammatical has {ungrammatical_count}. "
            "They must have the same number, at least 1."
        )
    encoded = []
    for name, sentences in columns.items():
        try:
            encoded += model.encode(sentences, "sentence")
        except InputError as error:
            raise InputError(f"In {name}: {error}") from None
    pairs = [(first.tokens, second.tokens) for first, second in zip(encoded, encoded[pair_count:], strict=False)]
    units = pd.factorize(pd.Series(pairs) if groups is None else per_item("groups", groups, pair_count))[0]
    first_scores, second_scores = model.score_sentences(encoded, reduction, method).reshape(2, -1)
    table = pd.DataFrame(columns).assign(
        grammatical_score=first_scores, ungrammatical_score=second_scores, is_correct=first_scores > second_scores
    )
    by_unit = table["is_correct"].groupby(units)
    return MinimalPairs(table, percentage(by_unit.mean(), by_unit.size(), seed))
