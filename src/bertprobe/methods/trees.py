"""Dependency trees read off attention heads. A tree is each word's head, with -1 for the root."""

from collections.abc import Sequence

import numpy as np
from stanza.models.common.chuliu_edmonds import chuliu_edmonds

from bertprobe.models.attention import word_attention
from bertprobe.models.transformer import Model


def best_tree(weights: np.ndarray, root: int) -> np.ndarray:
    """The tree under `root` with the most weight, where `weights[i, j]` scores "j is the head of i"."""
    order = np.roll(np.arange(len(weights)), -root)  # the solver takes node 0 as the root
    heads = np.empty(len(weights), dtype=int)
    heads[order] = order[chuliu_edmonds(weights[np.ix_(order, order)].astype(float))]
    heads[root] = -1
    return heads


def chain(n_words: int, root: int) -> np.ndarray:
    """The baseline: each word hangs from its neighbour on the side of the root."""
    words = np.arange(n_words)
    return np.where(words == root, -1, words + np.sign(root - words))


def links_found(heads: np.ndarray, gold: np.ndarray) -> int:
    """How many links of the `gold` tree are in `heads`, in either direction."""
    words = np.flatnonzero(gold >= 0)
    return int(((heads[words] == gold[words]) | (heads[gold[words]] == words)).sum())


def head_links(
    model: Model, sentences: Sequence[Sequence[str]], trees: Sequence[Sequence[int]], heads: Sequence[tuple[int, int]]
) -> np.ndarray:
    """(sentence, head): the gold links found by each attention head `(layer, head)`, both counted from 1."""
    found = np.zeros((len(sentences), len(heads)), dtype=int)
    for index, weights in word_attention(model, sentences):
        gold = np.array(trees[index])
        root = int(gold.argmin())
        found[index] = [links_found(best_tree(weights[layer - 1, head - 1], root), gold) for layer, head in heads]
    return found
