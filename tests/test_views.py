"""Figures, tables, HTML views and formulas."""

import itertools
import re

import matplotlib as mpl
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text

from bertprobe.publish.formulas import mathml
from bertprobe.report import figures
from bertprobe.report.pictures import AttentionMap, attach_map_assets, coloured_words


def count_label_overlaps(ax):
    boxes = [Text.get_window_extent(text) for text in ax.texts if text.get_text()]
    return sum(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))


@pytest.mark.parametrize("seed", range(3))
def test_show_separates_overlapping_labels_and_keeps_them_inside_the_axes(seed):
    points = np.random.default_rng(seed).uniform(0.93, 0.99, (5, 2))
    figure, (ax,) = figures.panels()
    ax.plot(*points.T, "o")
    ax.set(xlim=(0, 1), ylim=(0, 1))
    for index, point in enumerate([*points, (0.3, 0.3)]):
        ax.annotate(f"label {index}", point, (-4, 3), textcoords="offset points", ha="right", size=8)
    labels = list(ax.texts)
    figure.draw_without_rendering()
    assert count_label_overlaps(ax) > 0
    figures.show(figure, "Labelled points.")
    assert count_label_overlaps(ax) == 0
    assert all(ax.bbox.contains(*corner) for label in labels for corner in label.get_window_extent().corners())
    assert labels[-1].get_position() == (-4, 3)


def test_cluster_labels_do_not_overlap():
    clusters = [[f"prefix{index}" for index in range(16)], ["counter", "pseudo"], ["auto"], ["multi"]]
    graph = nx.path_graph(list(itertools.chain(*clusters)))
    with mpl.rc_context(figures.style()):
        figure, (ax, _) = figures.panels(2, height=4)
        figures.cluster_rings(ax, graph, clusters, dict.fromkeys(graph, "group"))
        figures.show(figure, "Clusters.")
        assert len(ax.texts) >= len(graph) and count_label_overlaps(ax) == 0


def test_logarithmic_ticks_are_plain_numbers():
    figure, (ax,) = figures.panels()
    ax.loglog([0.01, 100], [2, 6])
    figures.show(figure, "Logarithmic axes.")
    labels = {label.get_text() for label in ax.get_xticklabels() + ax.get_yticklabels(which="both")}
    assert {"0.01", "100", "3"} <= labels and "$" not in "".join(labels)


def test_an_arc_is_solid_only_if_it_has_the_gold_direction():
    figure, (ax,) = figures.panels()
    figures.arc_diagram(ax, ["The", "keys", "are", "here"], heads=[2, 0, -1, 2], gold=[1, 2, -1, 2])
    arcs = [line for line in ax.lines if len(line.get_xdata()) > 1]
    assert [arc.get_linestyle() for arc in arcs] == ["--", "--", "-"]  # wrong head, reversed, correct


def test_tables_show_no_negative_zero(monkeypatch):
    outputs = []
    monkeypatch.setattr(figures, "display", lambda content, raw: outputs.extend(content.values()))
    figures.show_table(pd.DataFrame({"float": [-0.0004, -0.0, -0.002], "object": ["text", -1e-9, 1]}))
    assert [re.findall(r"-\d[\d.]*", output) for output in outputs] == [["-0.002"], ["-0.002"]]


def test_each_saliency_row_states_its_scale():
    scores = {"norm": np.array([4.47, 1]), "signed": np.array([0.01, -0.025]), "zero": np.zeros(2)}
    html = coloured_words(["a", "b"], scores, "Caption", unsigned=["norm"])
    assert re.findall(r"\(scale (.+?)\)", html) == ["0 to 4.47", "±0.025", "±0"] and "nan" not in html


def test_attaching_map_assets_replaces_them_and_changes_no_other_output():
    html = AttentionMap(["<style>", "b"], np.full((1, 1, 2, 2), 0.5))._repr_html_()
    assert attach_map_assets(html.replace("attention-key", "outdated")) == html
    assert attach_map_assets("<p>Text</p><style></style>") == "<p>Text</p><style></style>"


@pytest.mark.parametrize(
    "formula, expected",
    [
        (r"\log n", [(False, True)]),
        (r"n \log_2 n", [(True, True)]),
        (r"\cos(x) \log(y)", [(False, False), (True, False)]),
        (r"a = \max\left(b, c\right)", [(False, False)]),
        (r"\frac{\log \log n}{2}", [(False, True), (False, True)]),
        (r"\operatorname{argmax}_h f", [(False, True)]),
        (r"a b", []),
    ],
)
def test_function_names_have_the_spacing_that_tex_gives_them(formula, expected):
    spaces = re.findall(r'lspace="(.+?)" rspace="(.+?)"', mathml(formula, block=False))
    assert [(left != "0", right != "0") for left, right in spaces] == expected


def test_text_in_a_formula_is_escaped():
    assert "<mtext>&lt;s&gt;</mtext><mo>&#x0003C;</mo>" in mathml(r"\text{<s>} < x", block=False)
