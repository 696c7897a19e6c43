"""Ridge regression probes. One eigendecomposition per layer serves all penalties."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch

from bertprobe.errors import InputError, excerpt
from bertprobe.methods.classifiers import Task, compute_principal_axes
from bertprobe.methods.splitting import Split, describe_folds, get_test_units, pool_folds
from bertprobe.progress import progress
from bertprobe.report.intervals import Estimate, bootstrap
from bertprobe.report.layer_results import LayerResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: scikit-learn's `alpha`.
RIDGE_PENALTIES = (0.1, 1.0, 10.0, 100.0, 1e3, 1e4, 1e5, 1e6)
# Folds train on each other's test items, so their errors are correlated.
_CROSS_VALIDATION_WIDENING = 1.25


@dataclass(repr=False)
class RegressionProbe(LayerResult):
    """The result of `probe` with `task="regression"`, on the test split."""

    #: A row per layer: `layer`, `r2`, `low`, `high`, `baseline` (the R² of predicting the training mean), `penalty`,
    #: and `dev_loss` (the mean squared error on dev).
    table: pd.DataFrame
    #: R² in the order of the table's rows, for paired comparisons.
    r2: Estimate
    #: As in `Probe`.
    split: Split
    #: The predicted values, as an array (layer, test item).
    predictions: np.ndarray
    #: As in `Probe`.
    folds: list[Split]

    @property
    def note(self) -> str:
        return f"{describe_folds(self.folds)}. Best on dev: layer {self.best_layer}."

    def _draw_curves(self, ax: "Axes") -> None:
        self._draw_estimate(ax, self.r2, "ridge probe", "training mean")
        ax.set_ylabel("Test R²")


def parse_targets(name: str, values: pd.Series) -> np.ndarray:
    """Return `values` as finite numbers. They may be strings, as `read_labelled` returns."""
    targets = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
    if not (is_finite := np.isfinite(targets)).all():
        index = is_finite.argmin()
        raise InputError(
            f"task='regression' needs finite numbers, but {name} holds {excerpt(values.tolist()[index])} "
            f"in row {values.index.get_level_values(-1)[index]}."
        )
    return targets


def fit_regression(
    features: np.ndarray,
    targets: np.ndarray,
    folds: list[Split],
    repeats: np.ndarray,
    layer_numbers: Sequence[int] | np.ndarray,
    penalties: Sequence[float],
    seed: int,
) -> RegressionProbe:
    """Fit each layer of `features` (layer, item, dim) in each fold, choose its penalty on dev, and score it on test."""
    split = pool_folds(folds)
    if not np.ptp(test_targets := targets[split.test]):
        raise InputError(f"R² is undefined, as all {len(test_targets):,} test targets equal {test_targets[0]}.")
    predictions = np.empty((1 + len(features), len(targets)))  # row 0 is the baseline
    dev_errors = np.empty((len(folds), len(features), len(penalties)))
    for fold, fold_errors in zip(folds, dev_errors, strict=True):
        task = Task(features, targets, fold.train, fold.dev, fold.test)
        predictions[0, fold.test] = targets[fold.train].mean()
        for layer in progress("ridge probes", range(len(features))):
            dev_predictions, test_predictions = _fit_ridge(task, layer, penalties)
            fold_errors[layer] = np.square(dev_predictions - targets[fold.dev]).sum(1)
            predictions[1 + layer, fold.test] = test_predictions[fold_errors[layer].argmin()]
    r2 = _estimate_r2(predictions[:, split.test], test_targets, get_test_units(split, repeats), seed)
    if len(folds) > 1:
        r2 = r2.widen(_CROSS_VALIDATION_WIDENING)
    baseline, r2 = r2.value[0], r2.apply(lambda values: values[1:].clip(max=1))
    table = pd.DataFrame(
        {
            "layer": layer_numbers,
            "r2": r2.value,
            "low": r2.low,
            "high": r2.high,
            "baseline": baseline,
            "penalty": np.quantile(np.array(penalties)[dev_errors.argmin(-1)], 0.5, axis=0, method="higher"),
            "dev_loss": dev_errors.min(-1).sum(0) / sum(len(fold.dev) for fold in folds),
        }
    )
    return RegressionProbe(table, r2, split, predictions[1:, split.test], folds)


def _fit_ridge(task: Task, layer: int, penalties: Sequence[float]) -> list[np.ndarray]:
    """Return the predictions (penalty, item) for dev and for test."""
    train, *held_out = task.features(layer)
    train_targets = task.classes[task.train]
    center, scale = train_targets.mean(), train_targets.std() or 1.0
    axes, variances = compute_principal_axes(train)
    covariances = axes @ (torch.from_numpy((train_targets - center) / scale).to(train) @ train)
    weights = (covariances / (len(train) * variances + train.new_tensor(penalties)[:, None])) @ axes
    return [center + scale * (weights @ split.T).double().cpu().numpy() for split in held_out]


def _estimate_r2(predictions: np.ndarray, targets: np.ndarray, units: np.ndarray, seed: int) -> Estimate:
    """Return R² for each row of `predictions`, resampling `units`."""
    deviations = targets - targets.mean()
    terms = np.vstack([np.ones(len(targets)), deviations, deviations**2, np.square(predictions - targets)])
    unit_sums = pd.DataFrame(terms.T).groupby(units).sum().to_numpy()

    def compute_log_error_ratio(weights: np.ndarray) -> np.ndarray:
        sums = weights @ unit_sums
        return np.log((sums[3:] / (sums[2] - sums[1] ** 2 / sums[0])).clip(min=1e-30))

    # The ratio's distribution is skewed, and its logarithm's nearly symmetric. Squared errors are heavy-tailed: in
    # simulations, widening as for half the units restored the coverage of small test sets.
    log_ratio = bootstrap(len(unit_sums), compute_log_error_ratio, seed, smooth=True, effective_n=len(unit_sums) / 2)
    return log_ratio.apply(lambda values: 1 - np.exp(values))
