"""Maximum explainable variance (MEV) under its three definitions, and first-component embeddings."""

from io import RawIOBase

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import normalize

from bertprobe.methods.similarity import Corpus
from bertprobe.models.pooling import Batch
from bertprobe.progress import progress

DEFINITIONS = ("mev_formula", "mev_released", "mev_pca")
_BASELINE_SIZE, _BASELINE_DRAWS = 1_000, 8
_ROWS_AT_ONCE = 512


def explained_variance(occurrences: Tensor) -> tuple[Tensor, Tensor]:
    """For matrices (..., occurrence, dim): the three MEVs (..., 3), and the first component (..., dim)."""
    gram = occurrences @ occurrences.mT
    centred = gram - gram.mean(-1, keepdim=True)
    centred = centred - centred.mean(-2, keepdim=True)
    energy, variance = (matrix.diagonal(dim1=-2, dim2=-1).sum(-1) for matrix in (gram, centred))
    variance[variance < 1e-10 * energy] = torch.nan  # all occurrences are one vector

    squares, directions = torch.linalg.eigh(gram)
    along = directions[..., -1] * squares[..., -1:].sqrt()  # each occurrence along the first component
    formula = squares[..., -1] / energy
    released = (along - along.mean(-1, keepdim=True)).square().sum(-1) / variance
    pca = torch.linalg.eigvalsh(centred)[..., -1] / variance

    component = (along[..., None, :] @ occurrences)[..., 0, :] * along.sum(-1, keepdim=True).sign()
    return torch.stack([formula, released, pca], dim=-1), normalize(component, dim=-1)


class OccurrenceFile:
    """Keeps on disk a random `cap` occurrences of each word, and a few random thousands of any word."""

    def __init__(self, corpus: Corpus, shape: tuple[int, int], file: RawIOBase, cap: int, seed: int) -> None:
        self.corpus, self.shape, self.file = corpus, shape, file
        every = np.repeat(np.arange(len(corpus.word_ids)), np.repeat(corpus.repeats, corpus.sizes))
        shuffled = pd.Series(np.random.default_rng(seed).permutation(every))
        capped = shuffled.groupby(corpus.word_ids[shuffled]).head(cap)
        self.samples = [rows.to_numpy() for _, rows in capped.groupby(corpus.word_ids[capped])][: len(corpus.words)]
        draws = np.clip(len(shuffled) // _BASELINE_SIZE, 1, _BASELINE_DRAWS)
        self.baselines = shuffled.to_numpy()[: draws * _BASELINE_SIZE].reshape(draws, -1)
        self._wanted = np.isin(np.arange(len(corpus.word_ids)), np.concatenate([*self.samples, *self.baselines]))
        self._offsets = np.zeros(len(corpus.word_ids), dtype=np.int64)

    def add(self, batch: Batch) -> None:
        for row, vector in zip(self.corpus.rows(batch), batch.vectors.cpu().numpy(), strict=True):
            if self._wanted[row]:
                self._offsets[row] = self.file.tell()
                self.file.write(vector.data)

    def measure(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """MEVs (word, layer, 3), those of random occurrences (draw, layer, 3), and components (layer, word, dim)."""
        mevs = np.empty((len(self.samples), self.shape[0], len(DEFINITIONS)))
        components = np.empty((self.shape[0], len(self.samples), self.shape[1]), np.float32)
        sizes = np.array([len(rows) for rows in self.samples])
        chunks = []
        for size in np.unique(sizes):
            alike, step = np.flatnonzero(sizes == size), max(1, _ROWS_AT_ONCE // size)
            chunks += [alike[start : start + step] for start in range(0, len(alike), step)]
        for words in progress("explained variance", chunks):
            found, first = explained_variance(self._read(np.stack([self.samples[word] for word in words])))
            mevs[words], components[:, words] = found.numpy(), first.transpose(0, 1).numpy()
        baselines = [explained_variance(self._read(rows))[0].numpy() for rows in self.baselines]
        return mevs, np.array(baselines), components

    def _read(self, rows: np.ndarray) -> Tensor:
        """(..., layer, occurrence, dim) in float64, as centring cancels most of the digits."""
        # Plain reads, because the pages of a memory map would count as this process's memory.
        vectors = np.empty((rows.size, *self.shape), np.float32)
        for vector, offset in zip(vectors, self._offsets[rows.ravel()], strict=True):
            self.file.seek(offset)
            self.file.readinto(vector.data)
        stacked = torch.from_numpy(vectors).view(*rows.shape, *self.shape).transpose(-2, -3)
        return stacked.to(torch.float64, memory_format=torch.contiguous_format)
