"""Detection of repeated items, which must not be both trained and tested on."""

import warnings

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

# Two runs of one sentence differ by rounding alone, which is far less than this.
_EQUALITY_TOLERANCE = 3e-5
# In a static embedding layer most items equal an earlier one, and some vector occurs more often than this.
_MAX_SENTENCE_COPIES = 10


def find_repeats(
    vectors: np.ndarray, layer_numbers: np.ndarray, text_ids: np.ndarray | None, has_types: bool
) -> np.ndarray:
    """Return an id per item of `vectors` (layer, item, dim), shared by items with equal `text_ids` or equal vectors.

    All contextual layers agree on which vectors are equal. Layer 0 can be static, with one vector per word type. So if
    it is the only layer, its vectors count only when the caller identified no texts or types and it is not static.
    """
    is_embedding_only = not np.any(layer_numbers != 0)
    if is_embedding_only and text_ids is not None:
        return text_ids
    vector_ids = compute_vector_ids(vectors)
    copy_counts = np.bincount(vector_ids)
    is_static = 2 * len(copy_counts) < len(vector_ids) and copy_counts.max() > _MAX_SENTENCE_COPIES
    if is_embedding_only and is_static and not has_types:
        warnings.warn(
            f"Layer 0 has {len(copy_counts):,} distinct vectors for {len(vector_ids):,} items, so it is probed as a "
            "static embedding: equal vectors can be in both train and test. If they are repeated sentences, pass "
            "texts=, or pass the layer's number in layers=.",
            stacklevel=3,
        )
    if is_embedding_only and (is_static or has_types):
        return np.arange(len(vector_ids))
    return merge_ids(vector_ids, text_ids)


def compute_vector_ids(vectors: np.ndarray) -> np.ndarray:
    """Return an id per item of `vectors` (layer, item, dim), shared by items that are equal in every layer."""
    generator, sketch = np.random.default_rng(0), np.zeros((vectors.shape[1], 8))
    for layer in vectors:
        single = layer.astype(np.float32, copy=False)
        sizes = np.sqrt(np.einsum("nd,nd->d", single, single, dtype=float) / len(single))
        directions = generator.normal(size=(len(sizes), 8)) / np.where(sizes > 0, sizes, 1)[:, None]
        sketch += single @ directions.astype(np.float32)
    distinct, ids = np.unique(sketch / np.sqrt(8 * vectors.shape[0] * vectors.shape[2]), axis=0, return_inverse=True)
    return _label_components(ids.ravel(), KDTree(distinct).query_pairs(_EQUALITY_TOLERANCE, output_type="ndarray"))


def merge_ids(first_ids: np.ndarray, second_ids: np.ndarray | None) -> np.ndarray:
    """Return ids that are shared by items connected through either array."""
    if second_ids is None:
        return first_ids
    return _label_components(first_ids, np.column_stack([first_ids, second_ids + first_ids.max() + 1]))


def _label_components(node_ids: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the connected component of each of `node_ids`, numbered in order of first appearance."""
    node_count = max(node_ids.max(), edges.max(initial=0)) + 1
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(node_count, node_count))
    return pd.factorize(connected_components(graph, directed=False)[1][node_ids])[0]
