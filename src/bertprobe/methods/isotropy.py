"""The shape of the cloud of vectors: which dimensions make it anisotropic, and its IsoScore."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bertprobe.models.alignment import Encoded
from bertprobe.models.encoder import Encoder


def dimension_shares(unit_total: np.ndarray) -> np.ndarray:
    """Each dimension's share of the mean cosine between random vectors, from the sum of their unit vectors."""
    terms = unit_total**2
    return terms / terms.sum(-1, keepdims=True)


def isoscore(covariance: Tensor) -> Tensor:
    """0 if all the variance lies along one line, and 1 if every direction has the same share."""
    trace = covariance.diagonal(dim1=-2, dim2=-1).sum(-1)
    dimensions_used = trace**2 / covariance.square().sum((-2, -1))
    return (dimensions_used - 1) / (covariance.shape[-1] - 1)


@dataclass(frozen=True)
class Cloud:
    """A summary of `n` vectors at each layer. Means and deviations are (layer, dim), the scores (layer,)."""

    mean: np.ndarray
    deviation: np.ndarray
    isoscore: np.ndarray
    isoscore_standardised: np.ndarray
    n: int


def summarise(batches: Iterable[Tensor]) -> Cloud:
    """Summarise batches of vectors (vector, layer, dim), holding one at a time."""
    count = 0
    for vectors in batches:
        if not count:
            shift = vectors.mean(0)  # products of roughly centred vectors keep their digits in float32
            total = torch.zeros_like(shift, dtype=torch.float64)
            products = shift.new_zeros(*shift.shape, shift.shape[1])
        shifted = vectors - shift
        products.baddbmm_(shifted.permute(1, 2, 0), shifted.transpose(0, 1))
        total += shifted.sum(0)
        count += len(vectors)
    offset = total / count
    covariance = products / count - offset[:, :, None] * offset[:, None, :]
    deviation = covariance.diagonal(dim1=1, dim2=2).clamp(min=1e-12).sqrt()
    correlation = covariance / deviation[:, :, None] / deviation[:, None, :]
    centre, spread, raw, standardised = (
        array.cpu().numpy() for array in (shift + offset, deviation, isoscore(covariance), isoscore(correlation))
    )
    return Cloud(centre, spread, raw, standardised, count)


def sample_cloud(model: Encoder, sentences: Sequence[Encoded], words: int, seed: int = 0) -> Cloud:
    """The cloud of about `words` vectors, from sentences drawn at random."""
    order = np.random.default_rng(seed).permutation(len(sentences))
    enough = np.searchsorted(np.cumsum([len(sentences[index].words) for index in order]), words) + 1
    return summarise(batch.vectors for batch in model.stream([sentences[index] for index in order[:enough]]))
