"""Do the vectors of phrases cluster by the kind of phrase?"""

from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.manifold import TSNE
from sklearn.metrics import normalized_mutual_info_score

from bertprobe.models.encoder import Encoder
from bertprobe.progress import progress


def span_ends(model: Encoder, spans: Sequence[tuple[Sequence[str], int, int]]) -> np.ndarray:
    """(layer, span, 2, dim): the first and the last piece of each `(words, start, stop)`, read in its sentence."""
    encoded = [
        sentence._replace(spans=(sentence.pooled("first").spans[start], sentence.pooled("last").spans[stop - 1]))
        for sentence, (_, start, stop) in zip(model.encode([words for words, _, _ in spans]), spans, strict=True)
    ]
    return model.span_vectors(encoded)


def span_features(ends: np.ndarray) -> np.ndarray:
    """A span as its first piece, its last, their product and their difference."""
    first, last = ends[..., 0, :], ends[..., 1, :]
    return np.concatenate([first, last, first * last, first - last], axis=-1)


def cluster_agreement(ends: np.ndarray, labelings: Sequence[Sequence[str]], seeds: int, starts: int) -> np.ndarray:
    """(seed, labeling, layer): the NMI between k-means clusters and each labeling. The first one sets k.

    Each seed fits on six sevenths of the spans, from `starts` starting points, and is scored on the rest.
    """
    k, n = len(set(labelings[0])), ends.shape[1]
    scores = np.empty((seeds, len(labelings), len(ends)))
    for layer in progress("k-means", range(len(ends))):
        features = span_features(ends[layer])
        for seed in range(seeds):
            held_out, fitted = np.split(np.random.default_rng(seed).permutation(n), [n // 7])
            clusters = KMeans(k, n_init=starts, random_state=seed).fit(features[fitted]).predict(features[held_out])
            scores[seed, :, layer] = [
                normalized_mutual_info_score(np.asarray(labels)[held_out], clusters, average_method="geometric")
                for labels in labelings
            ]
    return scores


def plane(ends: np.ndarray, seed: int = 0) -> np.ndarray:
    """One layer's spans in two dimensions, by t-SNE."""
    return TSNE(perplexity=30, max_iter=500, init="pca", random_state=seed).fit_transform(span_features(ends))
