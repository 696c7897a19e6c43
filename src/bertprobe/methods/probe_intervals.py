"""Intervals for a probe's test results, and the comparison of its layers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bertprobe.report.intervals import Estimate, Percentage, percentage

# Folds train on each other's test items, so their errors are correlated: most on noise, least on a strong signal.
# These factors on an interval's width were calibrated by simulation to keep both cases near 95% coverage.
_ACCURACY_WIDENING, _DIFFERENCE_WIDENING = 1.25, 1.2
_POOLED_DEGREES_OF_FREEDOM = 10


@dataclass(frozen=True)
class ProbeEstimator:
    """Estimates from boolean arrays (layer, test item). `units` gives each test item's independent unit."""

    units: np.ndarray
    is_cross_validated: bool
    seed: int

    def estimate_accuracy(self, is_correct: np.ndarray) -> Estimate:
        return self._widen_for_folds(self._resample(is_correct), _ACCURACY_WIDENING, minimum=0)

    def estimate_difference(self, is_correct: np.ndarray, is_reference_correct: np.ndarray) -> Estimate:
        difference = self._resample(is_correct) - self._resample(is_reference_correct)
        return self._widen_for_folds(difference, _DIFFERENCE_WIDENING, minimum=-100)

    def select_near_best(self, is_correct: np.ndarray, best_index: int) -> np.ndarray:
        """Return a mask of the layers not shown to be worse than `best_index`, at a family-wise error rate of 5%."""
        difference = self.estimate_difference(is_correct, is_correct[[best_index]])
        other_count, degrees = len(is_correct) - 1, difference.n - 1
        if not (other_count and degrees):
            return np.ones(len(is_correct), bool)
        variances = np.square((difference.high - difference.value) / stdtrit(degrees, 0.975))
        # A variance from few units is unreliable, so shrink it towards the mean over layers (a moderated t-test).
        pooled_degrees = min(_POOLED_DEGREES_OF_FREEDOM, degrees * (other_count - 1))
        pooled_variance = np.delete(variances, best_index).mean()
        variances = (degrees * variances + pooled_degrees * pooled_variance) / (degrees + pooled_degrees)
        # Under cross-validation the dev items that chose the best layer are also test items, so every pair counts.
        comparison_count = other_count * (len(is_correct) if self.is_cross_validated else 1)
        critical_value = stdtrit(degrees + pooled_degrees, 1 - 0.05 / max(2, comparison_count))
        return difference.value + critical_value * np.sqrt(variances) >= 0

    def _resample(self, is_correct: np.ndarray) -> Percentage:
        by_unit = pd.DataFrame(is_correct.T).groupby(self.units)
        return percentage(by_unit.mean(), by_unit.size(), self.seed)

    def _widen_for_folds(self, estimate: Estimate, factor: float, minimum: float) -> Estimate:
        if not self.is_cross_validated:
            return estimate
        return estimate.widen(factor).apply(lambda value: np.clip(value, minimum, 100))
