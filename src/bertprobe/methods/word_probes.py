"""Probe a treebank's word-level annotation, with a split by sentence and a control task."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bertprobe.errors import InputError, check_choice, excerpt
from bertprobe.methods.classifiers import Kind
from bertprobe.methods.probe_result import Probe
from bertprobe.methods.probing import ProbeTask, fit_probes
from bertprobe.methods.regression import RegressionProbe, parse_targets
from bertprobe.methods.splitting import Split
from bertprobe.methods.treebank_vectors import SPLIT_COLUMN, describe_skipped, extract_treebank_vectors, index_words
from bertprobe.models.alignment import Pool
from bertprobe.models.encoder import Encoder, Layers
from bertprobe.text_ids import compute_text_ids


@dataclass(repr=False, kw_only=True)
class WordCoverage:
    """What a result of `probe_words` has in addition to one of `probe`."""

    #: The treebank's rows that were probed. `split` holds positions in this table.
    words: pd.DataFrame
    #: For each test word, whether its type (its exact form) occurs in training.
    is_seen: np.ndarray
    #: The number of distinct forms among the test words.
    test_type_count: int
    #: How many of those occur in training.
    seen_type_count: int
    #: How many words were left out because they have no value for `target`.
    unlabelled_count: int
    #: A row per sentence that the model cannot run: `sentence_index`, `text` and `reason`.
    skipped: pd.DataFrame

    def _describe_coverage(self) -> str:
        unlabelled = f" Left out for having no target: {self.unlabelled_count:,} words." * bool(self.unlabelled_count)
        return (
            f" Seen in training: {self.seen_type_count:,} of {self.test_type_count:,} test word types "
            f"({self.is_seen.mean():.0%} of test words).{unlabelled}{describe_skipped(self.skipped)}"
        )


@dataclass(repr=False)
class WordProbe(WordCoverage, Probe):
    """A `Probe` of words. Its table also has `unseen_accuracy` and `type_baseline`."""

    @property
    def note(self) -> str:
        return super().note + self._describe_coverage()


@dataclass(repr=False)
class WordRegressionProbe(WordCoverage, RegressionProbe):
    """A `RegressionProbe` of words."""

    @property
    def note(self) -> str:
        return super().note + self._describe_coverage()


def probe_words(
    model: Encoder,
    treebank: pd.DataFrame,
    target: str = "upos",
    *,
    task: ProbeTask = "classification",
    kind: Kind = "linear",
    penalties: Sequence[float] | None = None,
    layers: Layers = None,
    pool: Pool = "mean",
    splits: str | ArrayLike | None = None,
    control: bool = True,
    description_length: bool = False,
    seed: int = 0,
) -> WordProbe | WordRegressionProbe:
    """Probe every layer for a label of each word, such as its part of speech.

    The model reads each sentence's real text, and a word's vector is pooled over its character range. A sentence and
    its repeats stay in one split, and intervals resample sentences.

    Args:
        model: Any loaded model.
        treebank: A table from `read_conllu`, or rows of one.
        target: A column, or a morphological feature in `feats`, such as `"Number"`. Words without a value are left
            out and counted.
        task: `"classification"`, or `"regression"` for a numeric column.
        kind: As in `probe`.
        penalties: As in `probe`.
        layers: The layers to probe. By default all, with 0 for the embeddings.
        pool: The `"mean"` of a word's subword tokens, or the `"first"` or the `"last"` of them.
        splits: A column's name, or a value for each row: `"train"`, `"dev"` or `"test"`. By default sentences are split
            65/15/20 at random, or cross-validated if there are fewer than 30.
        control: In classification, also fit a random label for each word type (Hewitt and Liang 2019).
        description_length: As in `probe`.
        seed: For the split, the control task and the intervals.

    Returns:
        What `probe` returns, with the fields of `WordCoverage`. A classifier's table adds `unseen_accuracy`, on the
        test words whose type is not in training, and `type_baseline`, the accuracy of each type's most frequent
        training label. A sentence that the model cannot run is listed in `skipped`, with a warning.

    Raises:
        InputError: `target` is neither a column nor a feature, a value is invalid, or sentences are too few.
    """
    check_choice("task", task, ProbeTask)
    check_choice("kind", kind, Kind)
    all_words = index_words(treebank, [], splits)
    all_labels = _get_labels(all_words, target)
    if task == "regression":
        parse_targets(f"target={target!r}", all_labels.dropna())  # validates before the model runs
    is_labelled = all_labels.notna().to_numpy()
    words, vectors, layer_numbers, skipped = extract_treebank_vectors(model, all_words, layers, pool, is_labelled)
    labels, types = (column.reset_index(drop=True) for column in (all_labels[words.index], words["word"].astype(str)))
    text_indices, texts = pd.factorize(words["text"])
    sentence_ids = compute_text_ids(texts)[text_indices]
    result = fit_probes(
        vectors,
        labels,
        # Equal vectors are not repeats here: a decoder gives them to the first words of different sentences.
        repeats=sentence_ids,
        layer_numbers=np.array(layer_numbers),
        task=task,
        kind=kind,
        penalties=penalties,
        splits=words.get(SPLIT_COLUMN),
        groups=sentence_ids if splits is None else None,
        types=types if control and task == "classification" else None,
        description_length=description_length,
        seed=seed,
    )
    is_seen = pd.concat([types[fold.test].isin(types[fold.train]) for fold in result.folds]).sort_index()
    is_type_seen = is_seen.groupby(types).all()
    coverage = WordCoverage(
        words=treebank.iloc[words.index.get_level_values("row")],
        is_seen=is_seen.to_numpy(),
        test_type_count=len(is_type_seen),
        seen_type_count=int(is_type_seen.sum()),
        unlabelled_count=int((~is_labelled).sum()),
        skipped=skipped,
    )
    if isinstance(result, RegressionProbe):
        return WordRegressionProbe(**vars(result), **vars(coverage))
    is_correct = pd.DataFrame((result.predictions == labels[result.split.test].to_numpy()).T)
    result.table["unseen_accuracy"] = 100 * is_correct[~coverage.is_seen].mean()
    result.table["type_baseline"] = (
        100 * np.hstack([_score_lookup(types, labels, fold) for fold in result.folds]).mean()
    )
    return WordProbe(**vars(result), **vars(coverage))


def _get_labels(words: pd.DataFrame, target: str) -> pd.Series:
    """Return the column or the morphological feature `target`, which is missing for the words that lack it."""
    if not isinstance(target, str):
        raise InputError(f"target={excerpt(target)} must be a name. Add the labels to treebank as a column.")
    if target in words:
        labels = words[target]
    else:
        feats = words.get("feats", pd.Series(index=words.index)).astype(object).fillna("")
        features = {value: dict(pair.partition("=")[::2] for pair in value.split("|")) for value in feats.unique()}
        names = sorted({name for values in features.values() for name in values} - {"", "_"})
        if target not in names:
            raise InputError(
                f"target={target!r} is neither a column of treebank, {excerpt(list(words), 300)}, nor a feature in its "
                f"feats, {excerpt(names, 400)}."
            )
        labels = feats.map(lambda value: features[value].get(target))
    if labels.nunique() < 2:
        raise InputError(f"target={target!r} needs two distinct values, but has {labels.dropna().unique().tolist()}.")
    return labels


def _score_lookup(types: pd.Series, labels: pd.Series, fold: Split) -> np.ndarray:
    """Return whether each test word has its type's most frequent training label, or if unseen the majority class."""
    train = pd.DataFrame({"type": types, "label": labels.astype(object)}).iloc[np.sort(fold.train)]
    counts = train.groupby(["type", "label"], sort=False).size().sort_values(kind="stable")
    label_by_type, majority_label = dict(counts.index), train["label"].value_counts().idxmax()
    return labels[fold.test].to_numpy(object) == [label_by_type.get(word, majority_label) for word in types[fold.test]]
