"""Collision avoidance for the point labels of a Matplotlib figure."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

# Distances and sizes are in typographic points.
_OFFSETS = (5, 12, 20, 30, 42)
_MARKER_SIZE = 7
_LABEL_PADDING = 1
_DIRECTIONS = [(0, -1), (0, 1), (-1, 0), (1, 0), (-1, 1), (1, 1), (-1, -1), (1, -1)]
_HORIZONTAL_ALIGNMENT = {-1: "right", 0: "center", 1: "left"}
_VERTICAL_ALIGNMENT = {-1: "top", 0: "center", 1: "bottom"}


def separate_labels(figure: Figure) -> None:
    """Move each `annotate(..., textcoords="offset points")` label that overlaps another, a marker or the axes' edge."""
    labels_by_axes = {
        ax: [text for text in ax.texts if isinstance(text, Annotation) and text.anncoords == "offset points"]
        for ax in figure.axes
    }
    if not any(labels_by_axes.values()):
        return
    for labels in labels_by_axes.values():
        for label in labels:
            label.set_in_layout(False)  # moving a label must not resize its axes
    figure.draw_without_rendering()
    for ax, labels in labels_by_axes.items():
        obstacles = _get_marker_boxes(ax)
        for label in labels:
            obstacles.append(_position_label(ax, label, obstacles))


def _get_marker_boxes(ax: Axes) -> list[Bbox]:
    points = [collection.get_offsets() for collection in ax.collections]
    points += [line.get_xydata() for line in ax.lines if line.get_marker() not in ("None", "")]
    radius = _MARKER_SIZE / 2 * ax.figure.dpi / 72
    return [Bbox([center - radius, center + radius]) for xy in points for center in ax.transData.transform(xy)]


def _position_label(ax: Axes, label: Annotation, obstacles: list[Bbox]) -> Bbox:
    """Give `label` the first candidate position with the least overlap, and return its bounding box in pixels."""

    def move_label(offset: tuple[float, float], horizontal: str, vertical: str) -> Bbox:
        label.set(position=offset, horizontalalignment=horizontal, verticalalignment=vertical)
        return label.get_window_extent().padded(_LABEL_PADDING * ax.figure.dpi / 72)

    def compute_overlap(box: Bbox) -> int:
        outside_area = _compute_shared_area(box, box) - _compute_shared_area(box, ax.bbox)
        return round(outside_area + sum(_compute_shared_area(box, obstacle) for obstacle in obstacles))

    original = (label.get_position(), label.get_horizontalalignment(), label.get_verticalalignment())
    candidates = [
        ((distance * x, distance * y), _HORIZONTAL_ALIGNMENT[x], _VERTICAL_ALIGNMENT[y])
        for distance in _OFFSETS
        for x, y in _DIRECTIONS
    ]
    best = min([original, *candidates], key=lambda candidate: compute_overlap(move_label(*candidate)))
    if best is not original and np.abs(best[0]).max() > _OFFSETS[0]:
        leader_line = {"arrowstyle": "-", "color": "0.4", "linewidth": 0.6, "shrinkA": 0}
        ax.annotate("", label.xy, best[0], label.xycoords, "offset points", leader_line, in_layout=False)
    return move_label(*best)


def _compute_shared_area(first: Bbox, second: Bbox) -> float:
    return float(np.prod(np.maximum(np.minimum(first.max, second.max) - np.maximum(first.min, second.min), 0)))
