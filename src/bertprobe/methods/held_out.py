"""A fine-tuned classifier's scores on the rows that it was not trained on."""

from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from bertprobe.methods.probe_intervals import ProbeEstimator
from bertprobe.methods.splitting import Split, describe_folds, get_test_units
from bertprobe.report.intervals import Estimate


@dataclass(repr=False)
class HeldOutScores:
    """What `fine_tune` measured. Accuracies are percentages, with 95% intervals over distinct texts or groups."""

    #: A row for `dev` and one for `test`: `split`, `row_count`, `accuracy`, `low`, `high`, `baseline` and
    #: `balanced_accuracy`.
    table: pd.DataFrame
    #: Accuracy on test.
    accuracy: Estimate
    #: The test accuracy of always predicting the majority class of the training rows.
    baseline: float
    #: `accuracy` minus `baseline`, with a paired interval.
    margin: Estimate
    #: The positions in `data` of the `train`, `dev` and `test` rows, and how many were `removed` as repeats.
    split: Split
    #: The predicted label of each test row.
    predictions: np.ndarray

    @property
    def note(self) -> str:
        """The sizes of the splits, and the count of rows that are in none."""
        train, dev, test, units, removed_count = self.split
        rare_count = len(units) - len(train) - len(dev) - len(test) - removed_count
        rare_summary = f", and {rare_count:,} left out in rare classes" if rare_count else ""
        return f"{describe_folds([self.split], 'rows')}{rare_summary}."

    def __repr__(self) -> str:
        return f"{self.note}\n{self.table.round(1).to_string(index=False)}"

    def _repr_html_(self) -> str:
        from bertprobe.report.figures import table_html

        return f"<p>{escape(self.note)}</p>{table_html(self.table, 1)}"


def score_held_out(
    labels: pd.Series, predictions: pd.Series, split: Split, repeats: np.ndarray, seed: int
) -> HeldOutScores:
    """Score `predictions`, which are indexed by the positions of the dev and test rows of `split`."""
    majority_label, table_rows = labels[split.train].mode()[0], []
    for name, indices in (("dev", split.dev), ("test", split.test)):
        is_correct, is_majority = labels[indices] == predictions[indices], labels[indices] == majority_label
        estimator = ProbeEstimator(get_test_units(split._replace(test=indices), repeats), False, seed)
        accuracy, baseline = estimator.estimate_accuracy(is_correct.to_numpy()[None])[0], 100 * is_majority.mean()
        balanced_accuracy = 100 * is_correct.groupby(labels[indices]).mean().mean()
        table_rows.append(
            (name, len(indices), accuracy.value, accuracy.low, accuracy.high, baseline, balanced_accuracy)
        )
    margin = estimator.estimate_difference(is_correct.to_numpy()[None], is_majority.to_numpy()[None])[0]
    columns = ["split", "row_count", "accuracy", "low", "high", "baseline", "balanced_accuracy"]
    table = pd.DataFrame(table_rows, columns=columns)
    return HeldOutScores(table, accuracy, float(baseline), margin, split, predictions[split.test].to_numpy())
