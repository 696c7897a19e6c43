"""The result of a classification probe."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bertprobe.methods.splitting import (
    Split,
    describe_folds,
)
from bertprobe.report.intervals import Estimate
from bertprobe.report.layer_results import LayerResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(repr=False)
class Probe(LayerResult):
    """What `probe` found. Accuracies are percentages, on the test split."""

    #: A row per layer: `layer`, `accuracy`, `low`, `high`, `baseline`, `balanced_accuracy`, `near_best`, `penalty`,
    #: `dev_accuracy` and `dev_loss`. On request, also `control_accuracy`, `selectivity`, `bits` and `compression`.
    table: pd.DataFrame
    #: Accuracy in the order of the table's rows, for paired comparisons.
    accuracy: Estimate
    #: The same, minus the baseline's accuracy.
    margin: Estimate
    #: The indices of the `train`, `dev` and `test` items, and how many were `removed` as repeats of held-out ones.
    #: Under cross-validation `test` holds every item, and `train` and `dev` are empty: see `folds`.
    split: Split
    #: The predicted labels, as an array (layer, test item).
    predictions: np.ndarray
    #: With `control`: selectivity by layer.
    selectivity: Estimate | None = None
    #: The split of each cross-validation fold, or only `split` if there is no cross-validation.
    folds: list[Split] = field(default_factory=list)
    #: The item count of each class that was left out as too rare to split.
    rare_classes: dict[Hashable, int] = field(default_factory=dict)

    _html_digits = 1

    @property
    def best_layers(self) -> list[int]:
        """The layers that simultaneous paired 95% intervals on test do not show to be worse than `best_layer`."""
        return self.table.query("near_best")["layer"].tolist()

    @property
    def note(self) -> str:
        summary = describe_folds(self.folds or [self.split])
        if self.rare_classes:
            summary += (
                f", and {sum(self.rare_classes.values()):,} left out in rare classes ({len(self.rare_classes):,})"
            )
        best_layers = ", ".join(map(str, self.best_layers))
        return f"{summary}. Best on dev: layer {self.best_layer}. Cannot be told from it on test: {best_layers}."

    def _draw_curves(self, ax: "Axes") -> None:
        table, best = self.table, self.table.query("near_best")
        self._draw_estimate(ax, self.accuracy, "probe", "majority class")
        ax.scatter(best["layer"], best["accuracy"], 70, "none", edgecolors="0.2", label="as good as the best")
        if "control_accuracy" in table:
            ax.plot(table["layer"], table["control_accuracy"], marker="s", markersize=3.5, label="control task")
        ax.set_ylabel("Test accuracy (%)")
