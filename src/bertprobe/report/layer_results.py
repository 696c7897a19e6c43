"""What the results of all probes share: the best layer, a figure, and their display as text and as HTML."""

from abc import ABC, abstractmethod
from html import escape
from typing import TYPE_CHECKING, ClassVar, cast

import pandas as pd

from bertprobe.report.intervals import Estimate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class LayerResult(ABC):
    """A result whose `table` has a row per layer, with the columns `layer`, `baseline` and `dev_loss`."""

    table: pd.DataFrame
    _html_digits: ClassVar[int] = 2

    @property
    @abstractmethod
    def note(self) -> str:
        """A summary of the split and of the best layer."""

    @abstractmethod
    def _draw_curves(self, ax: "Axes") -> None: ...

    @property
    def best_layer(self) -> int:
        """The layer with the lowest loss on dev."""
        return int(self.table["layer"][self.table["dev_loss"].idxmin()])

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Plot the test score by layer, with its 95% interval and its baseline, on `ax` or in a new figure."""
        import matplotlib as mpl

        from bertprobe.report import figures

        with mpl.rc_context(figures.style()):
            axes = figures.panels(height=3.4)[1][0] if ax is None else ax
            figure = cast("Figure", axes.figure)
            self._draw_curves(axes)
            if ax is None:
                figures.shared_legend(figure, columns=2)
            else:
                ax.legend()
        return figure

    def _draw_estimate(self, ax: "Axes", estimate: Estimate, label: str, baseline_label: str) -> None:
        from bertprobe.report.figures import layer_curve

        layer_curve(ax, estimate, self.table["layer"], label=label)
        ax.axhline(self.table["baseline"].iloc[0], color="0.4", linestyle=":", label=baseline_label)

    def __repr__(self) -> str:
        return f"{self.note}\n{self.table.round(3).to_string(index=False)}"

    def _repr_html_(self) -> str:
        from bertprobe.report.figures import table_html

        table = self.table.astype({"penalty": str}) if "penalty" in self.table else self.table
        return f"<p>{escape(self.note)}</p>{table_html(table, self._html_digits)}"
