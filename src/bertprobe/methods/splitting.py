"""Train, dev and test splits across which nothing leaks."""

import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bertprobe.errors import InputError, excerpt
from bertprobe.methods.repeats import merge_ids
from bertprobe.text_ids import get_text_ids

MIN_UNITS_PER_CLASS = 3

_EXCLUDED, _TRAIN, _DEV, _TEST = -1, 0, 1, 2
_TEST_FRACTION, _DEV_FRACTION = 0.2, 0.15
_MIN_GROUPS_FOR_HOLDOUT, _MAX_FOLDS = 30, 5
_SPLIT_CODES = {
    **dict.fromkeys(["train", "tr"], _TRAIN),
    **dict.fromkeys(["dev", "va", "val", "valid", "validation"], _DEV),
    **dict.fromkeys(["test", "te"], _TEST),
}


class Split(NamedTuple):
    """Item indices. `units` gives each item's independent unit, and `removed` counts repeats of held-out items."""

    train: np.ndarray
    dev: np.ndarray
    test: np.ndarray
    units: np.ndarray
    removed: int


def make_split(
    labels: pd.Series | None, repeats: np.ndarray, splits: ArrayLike | None, groups: ArrayLike | None, seed: int
) -> Split:
    """Use the given `splits`, or draw them class by class, keeping each group (or else each repeat) in one split.

    Items are repeats if they share a value of `repeats`, or a text id that `read_labelled` attached to `labels`.
    Without `labels`, all items are one class.
    """
    labels = pd.Series(0, range(len(repeats))) if labels is None else labels
    repeats = merge_ids(repeats, get_text_ids(labels))
    units = repeats if groups is None else pd.factorize(per_item("groups", groups, len(labels)))[0]
    generator = np.random.default_rng(seed)
    if splits is None:
        is_retained = _select_splittable(labels, units, "distinct items" if groups is None else "groups")
        codes = np.full(len(labels), _EXCLUDED)
        codes[is_retained] = _draw_codes(labels[is_retained], units[is_retained], _TEST_FRACTION, generator)
    else:
        codes = _parse_splits(per_item("splits", splits, len(labels)))
        if groups is not None and (straddling := pd.Series(codes).groupby(units).transform("nunique") > 1).any():
            group = per_item("groups", groups, len(labels))[straddling].iloc[0]
            raise InputError(f"The group {excerpt(str(group))} lies in more than one of the given splits.")
        if not (codes == _DEV).any():
            is_train = codes == _TRAIN
            codes[is_train] = _draw_codes(labels[is_train], units[is_train], 0, generator)
    return _build_split(labels, codes, repeats, units, generator)


def make_folds(
    labels: pd.Series | None, repeats: np.ndarray, splits: ArrayLike | None, groups: ArrayLike | None, seed: int
) -> list[Split]:
    """Return the one split of `make_split` or, for few `groups`, cross-validation folds that test each group once."""
    labels = pd.Series(0, range(len(repeats))) if labels is None else labels
    units = None if groups is None else pd.factorize(per_item("groups", groups, len(labels)))[0]
    if units is None or splits is not None or units.max() + 1 >= _MIN_GROUPS_FOR_HOLDOUT:
        return [make_split(labels, repeats, splits, groups, seed)]
    generator, is_retained = np.random.default_rng(seed), _select_splittable(labels, units, "groups")
    unit_order = np.concatenate(_shuffle_strata(labels[is_retained], units[is_retained], generator))
    fold_count = min(_MAX_FOLDS, len(unit_order))
    item_folds = pd.Index(unit_order).get_indexer(units) % fold_count
    folds = []
    for fold in range(fold_count):
        conditions = [~is_retained, item_folds == fold, item_folds == (fold + 1) % fold_count]
        codes = np.select(conditions, [_EXCLUDED, _TEST, _DEV], _TRAIN)
        folds.append(_build_split(labels, codes, repeats, units, generator))
    return folds


def pool_folds(folds: Sequence[Split]) -> Split:
    """Return the only fold, or else a split whose `test` holds the test items of all `folds`."""
    if len(folds) == 1:
        return folds[0]
    test = np.sort(np.concatenate([fold.test for fold in folds]))
    return Split(test[:0], test[:0], test, folds[0].units, max(fold.removed for fold in folds))


def get_test_units(split: Split, repeats: np.ndarray) -> np.ndarray:
    """Return each test item's unit of resampling."""
    # One test group has no variance between groups, so the interval is then conditional on that group.
    return split.units[split.test] if np.ptp(split.units[split.test]) else repeats[split.test]


def describe_folds(folds: Sequence[Split], item_name: str = "items") -> str:
    """Return the sizes of the splits, as the start of a sentence."""
    train, dev, test, units, removed = pool_folds(folds)
    unit_count = len(np.unique(units[test]))
    if len(folds) > 1:
        summary = f"{len(test):,} {item_name} in {unit_count} groups, tested by {len(folds)}-fold cross-validation"
    else:
        summary = f"{len(train):,} {item_name} to train, {len(dev):,} dev, {len(test):,} test"
        summary += f" ({unit_count:,} independent)" if 1 < unit_count < len(test) else ""
    return f"{summary}, and {removed:,} left out as repeats of held-out {item_name}" if removed else summary


def per_item(name: str, values: ArrayLike, n: int) -> pd.Series:
    """`values` as a series of `n`, with none missing."""
    given: Iterable[object] = [] if isinstance(values, str) or not isinstance(values, Iterable) else values
    # A tensor's elements compare by identity, which would make each its own label or group.
    series = pd.Series([item.tolist() if hasattr(item, "tolist") else item for item in given])
    if len(series) != n or not all(isinstance(item, Hashable) for item in series):
        raise InputError(f"{name} must hold one value for each of the {n} vectors, but it is {excerpt(values)}.")
    if series.isna().any():
        raise InputError(f"{name} has no value for item {series.isna().idxmax()}. Fill it in, or drop the item.")
    return series


def _parse_splits(splits: pd.Series) -> np.ndarray:
    codes = splits.astype(str).str.strip().str.lower().map(_SPLIT_CODES)
    if codes.isna().any():
        raise InputError(f"splits holds {splits[codes.isna()].iloc[0]!r}. Mark each item 'train', 'dev' or 'test'.")
    return codes.to_numpy(int, copy=True)


def _select_splittable(labels: pd.Series, units: np.ndarray, unit_name: str) -> np.ndarray:
    """Return a mask of the items whose class has enough units for train, dev and test. Warn of the other classes."""
    classes, names = pd.factorize(labels)
    is_rare = pd.Series(units).groupby(classes).nunique().to_numpy() < MIN_UNITS_PER_CLASS
    summary = (
        f"{is_rare.sum():,} of {len(names):,} classes ({is_rare[classes].sum():,} of {len(labels):,} items) have fewer "
        f"than the {MIN_UNITS_PER_CLASS} {unit_name} that train, dev and test need: {excerpt(names[is_rare].tolist())}."
    )
    if len(names) == 1 and is_rare[0]:
        raise InputError(f"Train, dev and test need {MIN_UNITS_PER_CLASS} {unit_name}, but got {len(set(units))}.")
    if (~is_rare).sum() < min(2, len(names)):
        raise InputError(f"{summary} At least two classes must remain. Add {unit_name}, or merge classes.")
    if is_rare.any():
        warnings.warn(f"{summary} They are left out.", stacklevel=3)
    return ~is_rare[classes]


def _shuffle_strata(labels: pd.Series, units: np.ndarray, generator: np.random.Generator) -> list[np.ndarray]:
    """Return the shuffled units of each class, rarest class first. A unit with several labels counts as its rarest."""
    classes = pd.factorize(labels)[0]
    frequency_ranks = np.bincount(classes).argsort(kind="stable").argsort()[classes]
    strata = pd.Series(frequency_ranks).groupby(units).min()
    return [generator.permutation(members) for members in strata.groupby(strata).groups.values()]


def _draw_codes(
    labels: pd.Series, units: np.ndarray, test_fraction: float, generator: np.random.Generator
) -> np.ndarray:
    """Return a split code for each item, drawn for whole units within each class."""
    unit_codes = np.full(units.max(initial=0) + 1, _TRAIN)
    for members in _shuffle_strata(labels, units, generator):
        test_count = max(1, round(test_fraction * len(members))) if test_fraction else 0
        dev_count = max(1, round(_DEV_FRACTION * len(members)))
        candidates = members[1:]  # one unit always stays in train
        unit_codes[candidates[:test_count]] = _TEST
        unit_codes[candidates[test_count : test_count + dev_count]] = _DEV
    return unit_codes[units]


def _build_split(
    labels: pd.Series, codes: np.ndarray, repeats: np.ndarray, units: np.ndarray, generator: np.random.Generator
) -> Split:
    """Convert split codes to indices. Of a repeated item, keep only the copies in its most held-out split."""
    is_removed = (codes != _EXCLUDED) & (codes < pd.Series(codes).groupby(repeats).transform("max").to_numpy())
    train, dev, test = (np.flatnonzero(~is_removed & (codes == code)) for code in (_TRAIN, _DEV, _TEST))
    if not (len(dev) and len(test)) or labels.iloc[train].nunique() < min(2, labels.nunique()):
        raise InputError(
            f"The split leaves {len(train)} items to train on, {len(dev)} for dev and {len(test)} to test, once "
            "repeats are kept in one split. Each needs some, and training needs two classes. Give more distinct items."
        )
    return Split(generator.permutation(train), dev, test, units, int(is_removed.sum()))
