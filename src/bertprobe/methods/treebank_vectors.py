"""Validate a treebank table, and extract a vector for each of its words."""

import warnings
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bertprobe.errors import InputError, check_choice, excerpt
from bertprobe.methods.splitting import per_item
from bertprobe.models.alignment import Pool, Unusable, attach_ranges
from bertprobe.models.encoder import Encoder, Layers
from bertprobe.models.pooling import scatter_to_host

SPLIT_COLUMN = "splits"

_RANGE_COLUMNS = ["text", "start", "end"]


class TreebankVectors(NamedTuple):
    """`vectors` (layer, word, dim) for the rows of `words`, and a row for each sentence that was `skipped`."""

    words: pd.DataFrame
    vectors: np.ndarray
    layers: list[int]
    skipped: pd.DataFrame


def index_words(
    treebank: pd.DataFrame, required_columns: list[str], splits: str | ArrayLike | None = None
) -> pd.DataFrame:
    """Return `treebank` in sentence order, with `id`, `text`, `start` and `end`, indexed by (`sentence`, `row`).

    `row` is the position in `treebank`. `sentence` is unique even where concatenated files repeat a `sentence_index`.
    `splits`, a column's name or a value for each row, becomes `SPLIT_COLUMN`.
    """
    if not isinstance(treebank, pd.DataFrame) or treebank.empty:
        raise InputError(f"treebank={excerpt(treebank)} must be a non-empty table, as read_conllu returns.")
    words, has_text = treebank.reset_index(drop=True), "text" in treebank
    split_columns = [splits] if isinstance(splits, str) else []
    for column in ["sentence_index", "word", *(_RANGE_COLUMNS if has_text else []), *required_columns, *split_columns]:
        if column not in words:
            raise InputError(f"treebank has no column {column!r}. Its columns are {excerpt(list(words), 200)}.")
        if (is_missing := words[column].isna()).any():
            raise InputError(f"treebank has no {column!r} in {describe_row(words, is_missing.argmax())}.")
    if splits is None:
        words = words.drop(columns=SPLIT_COLUMN, errors="ignore")
    else:
        words[SPLIT_COLUMN] = words[splits] if split_columns else per_item("splits", splits, len(words))
    keys = ["sentence_index", "text"] if has_text else ["sentence_index"]
    if "id" not in words:
        words["id"] = words.groupby(keys).cumcount() + 1
    copy_numbers = words.groupby([*keys, "id"]).cumcount()
    sentences = words.groupby([*keys, copy_numbers], sort=False).ngroup()
    words.index = pd.MultiIndex.from_arrays([sentences, words.index], names=["sentence", "row"])
    words = words.iloc[np.lexsort([words["id"], sentences])]
    if splits is not None:
        is_straddling = words[SPLIT_COLUMN] != words[SPLIT_COLUMN].groupby(level="sentence").transform("first")
        if is_straddling.any():
            row = describe_row(words, is_straddling.argmax())
            raise InputError(f"splits must have one value for each sentence, but changes within one at {row}.")
    if has_text:
        is_valid = (words["start"] >= 0) & (words["start"] < words["end"]) & (words["end"] <= words["text"].str.len())
        if not is_valid.all():
            start, end = words[["start", "end"]].iloc[is_valid.argmin()]
            row = describe_row(words, is_valid.argmin())
            raise InputError(f"treebank has start={start} and end={end} in {row}, which is no range of its text.")
        return words
    forms = words["word"].astype(str)
    ends = (forms.str.len() + 1).groupby(level="sentence").cumsum() - 1
    return words.assign(
        text=forms.groupby(level="sentence").transform(" ".join), start=ends - forms.str.len(), end=ends
    )


def describe_row(words: pd.DataFrame, position: int) -> str:
    """Identify the word at `position` of `words`, for an error message."""
    word, row = words.iloc[position], words.index.get_level_values(-1)[position]
    return f"row {row} (sentence_index={word['sentence_index']}, word={excerpt(word.get('word'))})"


def describe_skipped(skipped: pd.DataFrame) -> str:
    """Return a sentence to append to a result's note, or an empty string if nothing was `skipped`."""
    return f" Sentences skipped: {len(skipped):,}." if len(skipped) else ""


def list_sentence_slices(words: pd.DataFrame) -> list[slice]:
    """Return the positions of each sentence in `words`, which is a result of `index_words` or a selection from one."""
    starts = np.unique(words.index.get_level_values("sentence"), return_index=True)[1].tolist()
    return list(map(slice, starts, [*starts[1:], len(words)]))


def extract_treebank_vectors(
    model: Encoder, words: pd.DataFrame, layers: Layers, pool: Pool, is_selected: np.ndarray | None = None
) -> TreebankVectors:
    """Pool the hidden states over the ranges of the selected `words`, as `extract_span_vectors` does, into one array.

    A sentence that `model` cannot run is skipped with a warning.
    """
    check_choice("pool", pool, Pool)
    if not isinstance(model, Encoder):
        raise InputError(f"model={excerpt(model)} must be a loaded model, as load returns.")
    layer_indices = model.resolve_layers(layers)
    is_selected = np.ones(len(words), bool) if is_selected is None else is_selected.copy()
    slices = [rows for rows in list_sentence_slices(words) if is_selected[rows].any()]
    sentence_indices, texts = words["sentence_index"].tolist(), words["text"].tolist()
    ranges = words[["start", "end"]].to_numpy().tolist()
    inputs = [attach_ranges(sentence_indices[rows.start], texts[rows.start], ranges[rows]) for rows in slices]
    encoded, skipped_rows = [], []
    for rows, outcome in zip(slices, model.try_encode(inputs), strict=True):
        if isinstance(outcome, Unusable):
            is_selected[rows] = False
            skipped_rows.append((sentence_indices[rows.start], texts[rows.start], outcome.reason))
        else:
            encoded.append(outcome._replace(spans=tuple(compress(outcome.spans, is_selected[rows]))).pooled(pool))
    skipped = pd.DataFrame(skipped_rows, columns=["sentence_index", "text", "reason"])
    if skipped_rows:
        by_reason = skipped.groupby("reason")["sentence_index"].agg(pd.Series.tolist)
        reasons = "; ".join(f"{reason}: sentence_index {excerpt(indices)}" for reason, indices in by_reason.items())
        summary = f"{model.name} cannot run {len(skipped):,} of {len(slices):,} sentences ({reasons})."
        if not encoded:
            raise InputError(summary)
        warnings.warn(f"{summary} They are left out, and listed in the result's .skipped.", stacklevel=3)
    encoded = model.encode(encoded)  # warns of unknown tokens
    word_counts = np.array([len(sentence.spans) for sentence in encoded])
    vectors = np.empty((len(layer_indices), word_counts.sum(), model.width), np.float32)
    first_rows, layer_strides = word_counts.cumsum() - word_counts, np.full(len(encoded), word_counts.sum())
    scatter_to_host(model.stream(encoded, layer_indices), vectors.reshape(-1, model.width), first_rows, layer_strides)
    return TreebankVectors(words[is_selected], vectors, layer_indices, skipped)
