"""Train a linear map for each layer, under which squared distances between words match their tree distances."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from bertprobe.methods.classifiers import Task
from bertprobe.methods.stacked import train_stacked
from bertprobe.models.kernels import choose_device

_SENTENCES_PER_BATCH = 20
_EPOCHS, _MIN_UPDATES = 20, 300
_LEARNING_RATE = 0.01  # divided by the square root of the hidden size


class GoldTree(NamedTuple):
    """A sentence's positions among all words, and its tree distances (word, word)."""

    rows: slice
    distances: np.ndarray


class DistanceProbes:
    """The structural probes of all layers of `vectors` (layer, word, dim), which are z-scored in place."""

    def __init__(self, vectors: np.ndarray, train: Sequence[GoldTree], rank: int, seed: int) -> None:
        layer_count, word_count, hidden_size = vectors.shape
        train_rows, all_rows = _list_rows(train), np.arange(word_count)
        task = Task(vectors, all_rows, train_rows, dev=all_rows[:0], test=np.setdiff1d(all_rows, train_rows))
        for layer in range(layer_count):
            vectors[layer, np.append(task.train, task.test)] = torch.cat(task.features(layer)).cpu().numpy()
        self._features, self._train = torch.from_numpy(vectors), train
        self._generator = torch.Generator().manual_seed(seed)
        # Every layer starts from one draw, so its result does not depend on which others are probed.
        initial = torch.randn(hidden_size, rank, generator=self._generator) / (2 * hidden_size * rank) ** 0.5
        self._maps = initial.to(choose_device()).repeat(layer_count, 1, 1).requires_grad_()

    def fit(self, dev: Sequence[GoldTree]) -> np.ndarray:
        """Train with Adam, keep each layer's checkpoint with the lowest loss on `dev`, and return those losses."""

        def backpropagate(batch: Tensor) -> None:
            trees = [self._train[index] for index in batch.tolist()]
            (self._sum_losses(trees).sum() / len(trees)).backward()

        @torch.no_grad()
        def compute_dev_loss() -> Tensor:
            return torch.stack([self._sum_losses(batch) for batch in _split_batches(dev)]).sum(0) / len(dev)

        optimizer = torch.optim.Adam([self._maps], _LEARNING_RATE / self._maps.shape[1] ** 0.5, fused=True)
        update_count = max(_MIN_UPDATES, _EPOCHS * len(self._train) // _SENTENCES_PER_BATCH)
        train_stacked(
            optimizer,
            backpropagate,
            lambda: -compute_dev_loss(),
            len(self._train),
            update_count,
            self._generator,
            batch_size=_SENTENCES_PER_BATCH,
        )
        return compute_dev_loss().cpu().numpy()

    @torch.no_grad()
    def predict_distances(self, trees: Sequence[GoldTree]) -> Iterator[np.ndarray]:
        """Yield the squared distances (layer, word, word) of each sentence."""
        for batch in _split_batches(trees):
            for projected in self._project_words(batch):
                yield _compute_squared_distances(projected.double()).cpu().numpy()

    def _sum_losses(self, trees: Sequence[GoldTree]) -> Tensor:
        """Return by layer the sum over sentences of the mean absolute error of their squared distances."""
        losses = [
            (_compute_squared_distances(projected) - torch.from_numpy(tree.distances).to(projected)).abs().mean((1, 2))
            for tree, projected in zip(trees, self._project_words(trees), strict=True)
        ]
        return torch.stack(losses).sum(0)

    def _project_words(self, trees: Sequence[GoldTree]) -> Sequence[Tensor]:
        features = torch.cat([self._features[:, tree.rows] for tree in trees], 1).to(self._maps.device)
        return (features @ self._maps).split([len(tree.distances) for tree in trees], 1)


def _compute_squared_distances(points: Tensor) -> Tensor:
    products = points @ points.mT
    squared_norms = products.diagonal(dim1=1, dim2=2)
    return squared_norms[:, :, None] + squared_norms[:, None] - 2 * products


def _list_rows(trees: Sequence[GoldTree]) -> np.ndarray:
    return np.concatenate([np.arange(tree.rows.start, tree.rows.stop) for tree in trees])


def _split_batches(trees: Sequence[GoldTree]) -> list[Sequence[GoldTree]]:
    return [trees[start : start + _SENTENCES_PER_BATCH] for start in range(0, len(trees), _SENTENCES_PER_BATCH)]
