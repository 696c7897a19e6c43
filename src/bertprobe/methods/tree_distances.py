"""Distances in dependency trees, and how well predicted distances recover them."""

import numpy as np
from scipy.stats import rankdata


def compute_tree_distances(heads: np.ndarray) -> np.ndarray | None:
    """Return the path lengths (word, word), or None unless `heads` (from 1, or 0 for the root) is one tree."""
    word_count = len(heads)
    if (heads == 0).sum() != 1 or not np.isin(heads, np.arange(word_count + 1)).all():
        return None
    parents, words = np.append(0, heads).astype(int), np.arange(word_count)
    is_ancestor, ancestors = np.zeros((word_count, word_count + 1), np.float32), words + 1
    for _ in words:
        is_ancestor[words, ancestors] = 1
        ancestors = parents[ancestors]
    if ancestors.any():  # a cycle
        return None
    shared_counts = is_ancestor[:, 1:] @ is_ancestor[:, 1:].T
    return shared_counts.diagonal()[:, None] + shared_counts.diagonal() - 2 * shared_counts


def find_spanning_trees(distances: np.ndarray) -> np.ndarray:
    """Return the symmetric adjacency matrix of a minimum spanning tree for each of `distances` (matrix, word, word).

    This is Prim's algorithm, run on all matrices at once.
    """
    matrices, is_edge = np.arange(len(distances)), np.zeros(distances.shape, bool)
    costs, neighbours = np.full(distances.shape[:2], np.inf), np.zeros(distances.shape[:2], int)
    is_in_tree, added = np.zeros(distances.shape[:2], bool), np.zeros(len(distances), int)
    for _ in range(distances.shape[1] - 1):
        is_in_tree[matrices, added] = True
        neighbours = np.where(distances[matrices, added] < costs, added[:, None], neighbours)
        costs = np.where(is_in_tree, np.inf, np.minimum(costs, distances[matrices, added]))
        added = costs.argmin(1)
        is_edge[matrices, added, neighbours[matrices, added]] = True
    return is_edge | is_edge.swapaxes(1, 2)


def count_correct_edges(predicted: np.ndarray, gold: np.ndarray, is_scored: np.ndarray) -> np.ndarray:
    """Count the edges that the spanning trees of `predicted` (matrix, word, word) and `gold` share on scored words."""
    is_edge = find_spanning_trees(np.concatenate([gold[None], predicted])[:, is_scored][:, :, is_scored])
    return (is_edge[1:] & is_edge[0]).sum((1, 2)) // 2


def compute_mean_spearman(predicted: np.ndarray, gold: np.ndarray) -> np.ndarray:
    """For each of `predicted` (matrix, word, word), average over rows Spearman's correlation with `gold`.

    A constant row counts as 0.
    """
    ranks = rankdata(np.concatenate([gold[None], predicted]), axis=-1) - (len(gold) + 1) / 2
    ranks /= np.linalg.norm(ranks, axis=-1, keepdims=True).clip(min=1e-12)
    return (ranks[1:] * ranks[0]).sum(-1).mean(-1)
