"""What can a simple classifier read from each layer?"""

import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from bertprobe.errors import InputError, check_choice, excerpt
from bertprobe.methods import classifiers
from bertprobe.methods.classifiers import Kind, Task
from bertprobe.methods.probe_fitting import Prober, online_code, order_test_items
from bertprobe.methods.probe_intervals import ProbeEstimator
from bertprobe.methods.probe_result import Probe
from bertprobe.methods.regression import RIDGE_PENALTIES, RegressionProbe, fit_regression, parse_targets
from bertprobe.methods.repeats import find_repeats
from bertprobe.methods.splitting import (
    MIN_UNITS_PER_CLASS,
    Split,
    get_test_units,
    make_folds,
    per_item,
    pool_folds,
)
from bertprobe.report.intervals import Estimate, percentage
from bertprobe.text_ids import compute_text_ids, get_text_ids

ProbeTask = Literal["classification", "regression"]


def probe(
    vectors: ArrayLike,
    labels: ArrayLike,
    *,
    task: ProbeTask = "classification",
    kind: Kind = "linear",
    penalties: Sequence[float] | None = None,
    splits: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    texts: ArrayLike | None = None,
    control: ArrayLike | None = None,
    description_length: bool = False,
    layers: Sequence[int] | None = None,
    seed: int = 0,
) -> Probe | RegressionProbe:
    """Train a probe on each layer, and test it on held-out items. Features are z-scored on the training items.

    Args:
        vectors: An array (layer, item, dim).
        labels: Each item's class or, in regression, its numeric target.
        task: `"classification"`, or `"regression"` for ridge regression.
        kind: The classifier: `"linear"` or `"mlp"`.
        penalties: The L2 penalties from which each layer's is chosen on dev.
        splits: Each item's `"train"`, `"dev"` or `"test"`. By default items are split 65/15/20 within each class.
        groups: Items that share a value stay in one split. Fewer than 30 groups are cross-validated.
        texts: Each item's text. Repeats stay in one split: items with equal vectors, or whose texts differ only in
            case or final punctuation.
        control: Each item's type, such as its word. The classifier is then also trained on a random label for each
            type, and its selectivity is the difference in accuracy.
        description_length: Add the length of the classifier's online code.
        layers: The rows' numbers, if the vectors are not layers 0, 1, 2 and so on.
        seed: For the split, the training and the intervals.

    Returns:
        A `Probe`, or in regression a `RegressionProbe`.

    Raises:
        InputError: A value is missing or not finite, lengths differ, items are too few to split, or an option is for
            classification only.
    """
    check_choice("task", task, ProbeTask)
    check_choice("kind", kind, Kind)
    features = _features(vectors)
    layer_count, item_count, _ = features.shape
    item_labels = per_item("labels", labels, item_count)
    layer_numbers = np.arange(layer_count) if layers is None else per_item("layers", layers, layer_count).to_numpy()
    types = None if control is None else per_item("control", control, item_count)
    text_ids = (
        get_text_ids(labels) if texts is None else compute_text_ids(map(str, per_item("texts", texts, item_count)))
    )
    repeats = find_repeats(features, layer_numbers, text_ids, has_types=types is not None)
    return fit_probes(
        features,
        item_labels,
        repeats=repeats,
        layer_numbers=layer_numbers,
        task=task,
        kind=kind,
        penalties=penalties,
        splits=splits,
        groups=groups,
        types=types,
        description_length=description_length,
        seed=seed,
    )


@torch.inference_mode(False)
def fit_probes(
    features: np.ndarray,
    item_labels: pd.Series,
    *,
    repeats: np.ndarray,
    layer_numbers: np.ndarray,
    task: ProbeTask,
    kind: Kind,
    penalties: Sequence[float] | None,
    splits: ArrayLike | None,
    groups: ArrayLike | None,
    types: pd.Series | None,
    description_length: bool,
    seed: int,
) -> Probe | RegressionProbe:
    """Split, fit and score as `probe` describes. Items that share a value of `repeats` stay in one split."""
    default_penalties = RIDGE_PENALTIES if task == "regression" else classifiers.PENALTIES[kind]
    prober = Prober(kind, np.ravel(default_penalties if penalties is None else penalties).tolist(), seed)
    if min(prober.penalties, default=0) <= 0:
        raise InputError(f"penalties={penalties} must hold one or more positive numbers.")
    if task == "regression":
        if kind != "linear" or types is not None or description_length:
            raise InputError("task='regression' does not support kind='mlp', control= or description_length=True.")
        targets, folds = parse_targets("labels", item_labels), make_folds(None, repeats, splits, groups, seed)
        return fit_regression(features, targets, folds, repeats, layer_numbers, prober.penalties, seed)

    _check_labels(item_labels)
    folds = make_folds(item_labels, repeats, splits, groups, seed)
    split = pool_folds(folds)
    classes, class_names = _encode_classes(item_labels, folds)
    tasks = [Task(features, classes, fold.train, fold.dev, fold.test) for fold in folds]

    fit, test_classes = prober.fit_folds(tasks), classes[split.test]
    majority_classes = np.concatenate(
        [np.full(len(task.test), np.bincount(classes[task.train]).argmax()) for task in tasks]
    )
    is_correct, is_majority = fit.predicted == test_classes, majority_classes[order_test_items(tasks)] == test_classes
    estimator = ProbeEstimator(get_test_units(split, repeats), len(folds) > 1, seed)
    accuracy = estimator.estimate_accuracy(is_correct)
    table = pd.DataFrame(
        {
            "layer": layer_numbers,
            "accuracy": accuracy.value,
            "low": accuracy.low,
            "high": accuracy.high,
            "baseline": 100 * is_majority.mean(),
            "balanced_accuracy": 100 * pd.DataFrame(is_correct.T).groupby(test_classes).mean().mean(),
            "near_best": estimator.select_near_best(is_correct, int(fit.dev_loss.argmin())),
            "penalty": fit.penalty,
            "dev_accuracy": fit.dev_accuracy,
            "dev_loss": fit.dev_loss,
        }
    )
    result = Probe(
        table,
        accuracy,
        estimator.estimate_difference(is_correct, is_majority[None]),
        split,
        np.asarray(class_names)[fit.predicted],
        folds=folds,
        rare_classes=item_labels[~item_labels.isin(class_names)].value_counts().to_dict(),
    )
    if types is not None:
        control_classes = control_labels(types, classes[classes >= 0], seed)
        control_fit = prober.fit_folds([task._replace(classes=control_classes) for task in tasks])
        is_control_correct = control_fit.predicted == control_classes[split.test]
        result.selectivity = estimator.estimate_difference(is_correct, is_control_correct)
        table["control_accuracy"], table["selectivity"] = 100 * is_control_correct.mean(1), result.selectivity.value
    if description_length:
        table["bits"] = np.mean([online_code(task, prober) for task in tasks], axis=0)
        table["compression"] = np.mean([len(task.train) for task in tasks]) * np.log2(len(class_names)) / table["bits"]
    return result


def control_labels(types: pd.Series, classes: np.ndarray, seed: int) -> np.ndarray:
    """One random label for each type, drawn with the frequencies of the real labels."""
    type_ids, distinct = pd.factorize(types)
    return np.random.default_rng(seed).choice(classes, len(distinct))[type_ids]


def balanced_accuracy(hits: np.ndarray, labels: ArrayLike) -> Estimate:
    """The mean over classes of the percentage right, for `hits` (item, ...), with each class resampled apart."""
    by_class = [percentage(hits[labels == label], seed=index) for index, label in enumerate(np.unique(labels))]
    return Estimate.stack(by_class or [percentage(hits)]).apply(lambda rates: rates.mean(0))


def _check_labels(labels: pd.Series) -> None:
    """Refuse a single class, and numbers that are measurements and not classes."""
    class_sizes = labels.value_counts()
    if len(class_sizes) < 2:
        raise InputError(
            f"A probe needs at least two classes, but the labels hold only {excerpt(list(class_sizes.index))}."
        )
    numbers = pd.to_numeric(class_sizes.index.astype(str), errors="coerce")
    is_rare = class_sizes < MIN_UNITS_PER_CLASS
    is_continuous = is_rare.mean() > 0.2 if np.any(numbers % 1) else is_rare.all()
    if numbers.notna().all() and is_continuous:
        raise InputError(
            f"labels holds {len(class_sizes):,} distinct numbers for {len(labels):,} items, which makes this a "
            "regression problem. Pass task='regression', or bin the values, for example with pandas.qcut."
        )


def _encode_classes(labels: pd.Series, folds: Sequence[Split]) -> tuple[np.ndarray, pd.Index]:
    """Return a class id per item, -1 for items in no fold, and the class names. Warn of untrained test classes."""
    indices = np.unique(np.concatenate([indices for fold in folds for indices in (fold.train, fold.dev, fold.test)]))
    classes = np.full(len(labels), -1)
    classes[indices], class_names = pd.factorize(labels.iloc[indices])
    untrained = np.unique(np.concatenate([np.setdiff1d(classes[fold.test], classes[fold.train]) for fold in folds]))
    if len(untrained):
        names = excerpt(class_names[untrained].tolist())
        warnings.warn(f"No probe can get these test labels, as none is in train: {names}", stacklevel=5)
    return classes, class_names


def _features(vectors: ArrayLike) -> np.ndarray:
    advice = "vectors must be one array of numbers, (layer, item, dim). Join word vectors with np.concatenate(axis=1)."
    try:
        features = np.asarray(vectors.detach().float().cpu() if isinstance(vectors, torch.Tensor) else vectors)
        features = features if features.dtype.kind == "f" else features.astype(np.float32)
    except (ValueError, TypeError):
        raise InputError(advice) from None
    if features.ndim not in (2, 3) or not features.size:
        raise InputError(f"{advice} These have the shape {features.shape}.")
    features = features.reshape(-1, *features.shape[-2:])
    for layer in features:
        if not (finite := np.isfinite(layer).all(1)).all():
            raise InputError(f"The vector of item {finite.argmin()} holds NaN or infinity.")
    return features
