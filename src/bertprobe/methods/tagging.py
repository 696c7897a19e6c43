"""A tag for each word, and F1 over the spans that the tags mark."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import Literal

import numpy as np
import pandas as pd
from nltk import Tree
from nltk.chunk import conlltags2tree
from tokenizers import Tokenizer

from bertprobe.errors import InputError, excerpt
from bertprobe.models.alignment import Encoded, aligned
from bertprobe.report import intervals
from bertprobe.report.intervals import Estimate
from bertprobe.training.examples import Example, Row


def tagging_examples(
    tokenizer: Tokenizer, table: pd.DataFrame, names: Sequence[str], length: int, piece: Literal["first", "last"]
) -> list[Example]:
    """Examples that read one `piece` of each of the table's `words`, in order, with `tags` as indices into `names`.

    If there is a `document` column, its neighbouring sentences share a row of up to `length` tokens, as context.
    """
    index_of = {name: index for index, name in enumerate(names)}
    tags = (index_of.get(tag, -100) for tag in chain(*table["tags"]))  # the loss ignores -100
    sentences, examples = aligned(tokenizer, table["words"], "spaced"), []
    for window in _windows(sentences, table.get("document", range(len(table))), length):
        first, last = window[0], window[-1]
        tokens, reads = list(first.tokens[: first.spans[0][0]]), []
        for sentence in window:
            start, stop = sentence.spans[0][0], sentence.spans[-1][1]
            reads += [len(tokens) + at - start for at, _ in sentence.pooled(piece).spans]
            tokens += sentence.tokens[start:stop]
        row = Row((*tokens, *last.tokens[last.spans[-1][1] :]))
        examples.append(Example((row,), tuple(reads), tuple(next(tags) for _ in reads)))
    return examples


def _windows(sentences: Iterator[Encoded], documents: Sequence[object], length: int) -> list[list[Encoded]]:
    windows: list[list[Encoded]] = []
    size, previous = 0, None
    for sentence, document in zip(sentences, documents, strict=True):
        if len(sentence.tokens) > length:
            text = excerpt(" ".join(sentence.words))
            raise InputError(f"The sentence {text} has {len(sentence.tokens)} tokens, and the limit is {length}.")
        size += sentence.spans[-1][1] - sentence.spans[0][0]
        if not windows or document != previous or size > length:
            windows.append([])
            size, previous = len(sentence.tokens), document
        windows[-1].append(sentence)
    return windows


def best_tags(scores: Sequence[np.ndarray], table: pd.DataFrame, names: Sequence[str]) -> list[list[str]]:
    """The likeliest tag of each word, by sentence. No CRF: each word is tagged on its own."""
    tags = np.array(names)[np.concatenate(scores).argmax(1)]
    return [part.tolist() for part in np.split(tags, list(accumulate(map(len, table["words"])))[:-1])]


def tagged_spans(tags: Sequence[str]) -> set[tuple[str, int, int]]:
    """The (type, start, stop) of each span. As in CoNLL's scorer, a stray `I-` starts a span."""
    tree = conlltags2tree([(at, "", tag) for at, tag in enumerate(tags)])
    return {(part.label(), part[0][0], part[-1][0] + 1) for part in tree if isinstance(part, Tree)}


def ends_marked(tags: Sequence[str]) -> list[str]:
    """The same spans, with `E-` on each one's last word in place of `B-` on its first."""
    return _written(tagged_spans(tags), len(tags), "E")


def starts_marked(tags: Sequence[str]) -> list[str]:
    """The inverse of `ends_marked`, with the mirror image of the rule for stray tags."""
    mirrored = tagged_spans([f"B{tag[1:]}" if tag[0] == "E" else tag for tag in reversed(tags)])
    return _written({(kind, len(tags) - stop, len(tags) - start) for kind, start, stop in mirrored}, len(tags), "B")


def _written(spans: set[tuple[str, int, int]], length: int, mark: Literal["B", "E"]) -> list[str]:
    tags = ["O"] * length
    for kind, start, stop in spans:
        tags[start:stop] = [f"I-{kind}"] * (stop - start)
        tags[start if mark == "B" else stop - 1] = f"{mark}-{kind}"
    return tags


def span_counts(predicted: Sequence[Sequence[str]], table: pd.DataFrame) -> np.ndarray:
    """For each document, or else each sentence: how many spans were right, predicted and in the gold `tags`."""
    spans = zip(map(tagged_spans, predicted), map(tagged_spans, table["tags"]), strict=True)
    counts = pd.DataFrame([(len(ours & gold), len(ours), len(gold)) for ours, gold in spans])
    return counts.groupby(np.asarray(table.get("document", range(len(table))))).sum().to_numpy()


def span_f1(counts: np.ndarray) -> Estimate:
    """Micro F1 in percent, from `span_counts`. Axes between the first and the last are kept."""
    return intervals.mean(counts).apply(lambda rates: 200 * rates[..., 0] / (rates[..., 1] + rates[..., 2]))
