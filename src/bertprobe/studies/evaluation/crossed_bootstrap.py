"""An interval for a score that varies with both the training run and the test item."""

import numpy as np
from numpy.typing import ArrayLike

from bertprobe.report.intervals import Estimate, mean


def estimate_crossed_mean(scores: ArrayLike, item_weights: ArrayLike | None = None) -> Estimate:
    """Return the mean of `scores` (run, item), with runs and items resampled independently. `n` counts the runs.

    Both resamplings include the run-by-item interaction, so the interval is conservative where that dominates.
    """
    array = np.asarray(scores, dtype=float)
    weights = None if item_weights is None else np.asarray(item_weights, dtype=float)
    over_items = mean(array.mean(0), weights, seed=1)
    over_runs = mean(np.average(array, axis=1, weights=weights))
    return Estimate(over_runs.value, over_runs.draws + over_items.draws - over_items.value, over_runs.n)
