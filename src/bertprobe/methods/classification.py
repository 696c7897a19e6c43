"""One answer for a text or a pair of texts: a class, a score, or a choice among several."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import spearmanr
from sklearn.metrics import f1_score, matthews_corrcoef
from tokenizers import Encoding, Tokenizer

from bertprobe.errors import InputError, check_choice
from bertprobe.report.intervals import Estimate, bootstrap, percentage
from bertprobe.training.examples import Example, Row

Metric = Literal["accuracy", "F1", "Matthews", "Spearman"]


class Prepared(NamedTuple):
    """Examples, and how many of their rows lost tokens to the length limit."""

    examples: list[Example]
    n_cut: int


def as_row(encoding: Encoding) -> Row:
    return Row(tuple(encoding.ids), encoding.type_ids.index(1) if 1 in encoding.type_ids else None)


def text_examples(tokenizer: Tokenizer, table: pd.DataFrame, length: int) -> Prepared:
    """From the columns `first`, `second` (for a pair) and `label` (if known). The output layer reads `[CLS]`."""
    texts = zip(table["first"], table["second"], strict=True) if "second" in table else table["first"]
    rows, n_cut = _rows(tokenizer, texts, length)
    targets = [(label,) for label in table["label"].tolist()] if "label" in table else [()] * len(rows)
    return Prepared([Example((row,), (0,), target) for row, target in zip(rows, targets, strict=True)], n_cut)


def choice_examples(tokenizer: Tokenizer, table: pd.DataFrame, length: int) -> Prepared:
    """From the columns `context`, `choices` and `label`: a row for each choice, after the context."""
    pairs = table.explode("choices")
    rows, n_cut = _rows(tokenizer, zip(pairs["context"], pairs["choices"], strict=True), length)
    each, answers = iter(rows), zip(table["choices"], table["label"].tolist(), strict=True)
    return Prepared([Example(tuple(next(each) for _ in choices), (0,), (label,)) for choices, label in answers], n_cut)


def _rows(tokenizer: Tokenizer, texts: Iterable[str | tuple[str, str]], length: int) -> tuple[list[Row], int]:
    if not tokenizer.encode("a").special_tokens_mask[0]:
        raise InputError("This tokenizer puts no [CLS] first, for the output layer to read. Choose an encoder.")
    cutting = Tokenizer.from_str(tokenizer.to_str())
    cutting.encode_special_tokens = True
    cutting.enable_truncation(length)  # from the end of the longer text
    given = list(texts)
    n_cut = sum(len(encoding) > length for encoding in tokenizer.encode_batch(given))
    return [as_row(encoding) for encoding in cutting.encode_batch(given)], n_cut


def decisions(scores: Sequence[np.ndarray]) -> np.ndarray:
    """For each example, the index of its best class or choice, or its value if it has only one score."""
    table = np.stack(scores).reshape(len(scores), -1)
    return table[:, 0] if table.shape[1] == 1 else table.argmax(1)


def score(metric: Metric, labels: ArrayLike, predicted: ArrayLike) -> Estimate:
    """A GLUE metric times 100, with its interval over the items. F1 is that of class 1."""
    check_choice("metric", metric, Metric)
    gold, ours = np.asarray(labels), np.asarray(predicted)
    if metric == "accuracy":
        return percentage(gold == ours)
    measure = {"F1": f1_score, "Matthews": matthews_corrcoef, "Spearman": lambda *pair: spearmanr(*pair)[0]}[metric]
    with warnings.catch_warnings(action="ignore"):  # a resample of a few items can hold only one class
        estimate = bootstrap(len(gold), lambda counts: measure(*np.repeat([gold, ours], counts.astype(int), axis=1)))
    return estimate.apply(lambda value: 100 * np.clip(value, 0 if metric == "F1" else -1, 1))
