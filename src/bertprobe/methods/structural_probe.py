"""Hewitt and Manning's (2019) structural probe: are dependency trees encoded as distances between word vectors?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from bertprobe.errors import InputError, excerpt
from bertprobe.methods.distance_probes import DistanceProbes, GoldTree
from bertprobe.methods.splitting import Split, describe_folds, make_split
from bertprobe.methods.tree_distances import compute_mean_spearman, compute_tree_distances, count_correct_edges
from bertprobe.methods.treebank_vectors import (
    SPLIT_COLUMN,
    describe_row,
    describe_skipped,
    extract_treebank_vectors,
    index_words,
    list_sentence_slices,
)
from bertprobe.models.alignment import Pool
from bertprobe.models.encoder import Encoder, Layers
from bertprobe.report.intervals import Estimate, mean, percentage
from bertprobe.report.layer_results import LayerResult
from bertprobe.text_ids import compute_text_ids

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MIN_SPEARMAN_LENGTH, _MAX_SPEARMAN_LENGTH = 5, 50


@dataclass(repr=False)
class StructuralProbe(LayerResult):
    """The result of `probe_structure`, on the test sentences."""

    #: A row per layer: `layer`, `uuas` in percent, `spearman`, the interval `low` to `high` of UUAS, the linear chain's
    #: UUAS as `baseline`, then `spearman_low`, `spearman_high`, `spearman_baseline` and `dev_loss`.
    table: pd.DataFrame
    #: UUAS in the order of the table's rows, for paired comparisons.
    uuas: Estimate
    #: The same, minus the linear chain's.
    margin: Estimate
    #: Spearman's correlation by layer. NaN if no test sentence has 5 to 50 words.
    spearman: Estimate
    #: A row per sentence that was run: `sentence_index` and `text`.
    sentences: pd.DataFrame
    #: The positions in `sentences` of `train`, `dev` and `test`.
    split: Split
    #: A row per sentence that the model cannot run: `sentence_index`, `text` and `reason`.
    skipped: pd.DataFrame

    @property
    def note(self) -> str:
        return (
            f"{describe_folds([self.split], 'sentences')}. Best on dev: layer {self.best_layer}."
            f"{describe_skipped(self.skipped)}"
        )

    def _draw_curves(self, ax: "Axes") -> None:
        self._draw_estimate(ax, self.uuas, "structural probe", "linear chain")
        ax.set_ylabel("Test UUAS (%)")


def probe_structure(
    model: Encoder,
    treebank: pd.DataFrame,
    *,
    layers: Layers = None,
    rank: int = 128,
    pool: Pool = "mean",
    splits: str | ArrayLike | None = None,
    seed: int = 0,
) -> StructuralProbe:
    """Train Hewitt and Manning's (2019) distance probe on every layer, and test it on held-out sentences.

    The probe is a linear map under which the squared distance between two words' vectors approximates their distance
    in the dependency tree. UUAS is the percentage of undirected gold edges in the minimum spanning tree of the
    predicted distances, with `PUNCT` words removed. Spearman's correlation of predicted and gold distances is taken for
    each word, averaged by sentence length, then over the lengths 5 to 50. Intervals resample sentences.

    Args:
        model: Any loaded model.
        treebank: Complete sentences from `read_conllu`, with `head` and `upos`.
        layers: The layers to probe. By default all, with 0 for the embeddings.
        rank: The dimension of the map's output.
        pool: The `"mean"` of a word's subword tokens, or the `"first"` or the `"last"` of them.
        splits: A column's name, or a value for each row: `"train"`, `"dev"` or `"test"`. By default sentences are split
            65/15/20 at random. Repeated sentences are never in two splits.
        seed: For the split, the training and the intervals.

    Returns:
        A `StructuralProbe`. A sentence that the model cannot run is listed in its `skipped`, with a warning.

    Raises:
        InputError: A column or a value is missing, a sentence's heads are not a tree, or sentences are too few.
    """
    if not isinstance(rank, Integral) or rank < 1:
        raise InputError(f"rank={rank!r} must be a positive integer.")
    words = index_words(treebank, ["head", "upos"], splits)
    _build_gold_trees(words)  # validates before the model runs
    words, vectors, layer_numbers, skipped = extract_treebank_vectors(model, words, layers, pool)
    trees = _build_gold_trees(words)
    sentences = words.iloc[[tree.rows.start for tree in trees]]
    split = make_split(None, compute_text_ids(sentences["text"]), sentences.get(SPLIT_COLUMN), None, seed)
    train, dev, test = ([trees[index] for index in indices] for indices in (split.train, split.dev, split.test))
    with torch.inference_mode(False):
        probes = DistanceProbes(vectors, train, rank, seed)
        dev_losses = probes.fit(dev)
    is_scored = (words["upos"] != "PUNCT").to_numpy()
    uuas, spearman = evaluate_distances(probes.predict_distances(test), test, is_scored, split.units[split.test], seed)
    table = pd.DataFrame(
        {
            "layer": layer_numbers,
            "uuas": uuas.value[1:],
            "spearman": spearman.value[1:],
            "low": uuas.low[1:],
            "high": uuas.high[1:],
            "baseline": uuas.value[0],
            "spearman_low": spearman.low[1:],
            "spearman_high": spearman.high[1:],
            "spearman_baseline": spearman.value[0],
            "dev_loss": dev_losses,
        }
    )
    sentences = sentences[["sentence_index", "text"]].reset_index(drop=True)
    return StructuralProbe(table, uuas[1:], uuas[1:] - uuas[:1], spearman[1:], sentences, split, skipped)


def evaluate_distances(
    predictions: Iterable[np.ndarray], trees: Sequence[GoldTree], is_scored: np.ndarray, units: np.ndarray, seed: int
) -> tuple[Estimate, Estimate]:
    """Return UUAS and Spearman's correlation, of the linear chain and then of each layer of `predictions`.

    `is_scored` marks the words that count towards UUAS, and `units` gives each sentence's unit of resampling.
    """
    correct_counts, correlations = [], []
    for predicted, tree in zip(predictions, trees, strict=True):
        positions = np.arange(len(tree.distances))
        candidates = np.concatenate([abs(positions[:, None] - positions)[None], predicted])
        correct_counts.append(count_correct_edges(candidates, tree.distances, is_scored[tree.rows]))
        correlations.append(compute_mean_spearman(candidates, tree.distances))
    edge_counts = np.array([max(0, is_scored[tree.rows].sum() - 1) for tree in trees])
    lengths = np.array([len(tree.distances) for tree in trees])
    length_weights = ((lengths >= _MIN_SPEARMAN_LENGTH) & (lengths <= _MAX_SPEARMAN_LENGTH)) / np.bincount(lengths)[
        lengths
    ]
    weighted_correlations = np.array(correlations) * length_weights[:, None]
    return (
        percentage(*_average_by_unit(np.array(correct_counts), edge_counts, units), seed),
        mean(*_average_by_unit(weighted_correlations, length_weights, units), seed),
    )


def _average_by_unit(totals: np.ndarray, weights: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each unit's sum of `totals` divided by its sum of `weights`, NaN for a sum of 0, and the latter sum."""
    unit_weights = pd.Series(weights).groupby(units).sum()
    return pd.DataFrame(totals).groupby(units).sum().div(unit_weights, axis=0).to_numpy(), unit_weights.to_numpy()


def _build_gold_trees(words: pd.DataFrame) -> list[GoldTree]:
    ids, heads, trees = words["id"].to_numpy(), words["head"].to_numpy(), []
    for rows in list_sentence_slices(words):
        is_complete = np.array_equal(ids[rows], np.arange(1, len(ids[rows]) + 1))
        if not is_complete or (distances := compute_tree_distances(heads[rows])) is None:
            raise InputError(
                f"The sentence at {describe_row(words, rows.start)} of treebank is not a complete tree: it has "
                f"id={excerpt(ids[rows].tolist())} and head={excerpt(heads[rows].tolist())}. Expected every id from 1, "
                "one head of 0, and no cycle."
            )
        trees.append(GoldTree(rows, distances))
    return trees
