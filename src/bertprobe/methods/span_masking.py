"""Baidu's ERNIE: hiding whole phrases and names, and two controls that hide just as many tokens."""

from collections.abc import Sequence

import numpy as np

from bertprobe.models.alignment import Encoded, Span


def token_ranges(sentence: Encoded, word_ranges: Sequence[Span]) -> list[Span]:
    return [(sentence.spans[start][0], sentence.spans[stop - 1][1]) for start, stop in word_ranges]


def some_spans(sentence: Encoded, spans: Sequence[Span], generator: np.random.Generator) -> list[Span]:
    """Spans in random order, none overlapping another, until 15% of the sentence's tokens are covered."""
    chosen: list[Span] = []
    for start, stop in (spans[index] for index in generator.permutation(len(spans))):
        if len(covered(chosen)) >= 0.15 * (sentence.spans[-1][1] - sentence.spans[0][0]):
            break
        if all(stop <= other or end <= start for other, end in chosen):
            chosen.append((start, stop))
    return chosen


def placed_at_random(sentence: Encoded, lengths: Sequence[int], generator: np.random.Generator) -> list[Span]:
    """Spans of these lengths, anywhere in the sentence, with every arrangement equally likely."""
    first, end = sentence.spans[0][0], sentence.spans[-1][1]
    # Shuffle the spans among the tokens that stay visible, each of which is a span of length 0 here.
    spans, at = [], first
    for length in generator.permutation([*lengths, *[0] * (end - first - sum(lengths))]).tolist():
        if length:
            spans.append((at, at + length))
        at += length or 1
    return spans


def covered(spans: Sequence[Span]) -> list[int]:
    return [at for span in spans for at in range(*span)]
