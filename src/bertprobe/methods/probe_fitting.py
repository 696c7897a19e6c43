"""Fitting the classifiers of a probe, and selecting each layer's penalty on dev."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from bertprobe.methods import classifiers
from bertprobe.methods.classifiers import Kind, Task

# The online code's blocks end at these shares of the training set.
_BLOCK_ENDS = (1 / 256, 1 / 128, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)


class Fit(NamedTuple):
    """By layer, for the penalty that did best on dev. `predicted` and `bits` are (layer, test item).

    `dev_loss` is the lowest over all penalties: with a rare class, accuracy hardly tells the penalties apart.
    """

    penalty: np.ndarray
    dev_accuracy: np.ndarray
    dev_loss: np.ndarray
    predicted: np.ndarray
    bits: np.ndarray


@dataclass(frozen=True)
class Prober:
    kind: Kind
    penalties: Sequence[float]
    seed: int

    def __call__(self, task: Task, by_loss: bool = False) -> Fit:
        (train_targets, dev_targets, _), layers = task.targets(), []
        is_learnable = torch.isin(dev_targets, train_targets)  # the loss on any other class is arbitrary
        for dev, test in classifiers.fit(task, self.kind, self.penalties, self.seed, by_loss):
            best = int(dev.merit(dev_targets, by_loss).argmax())
            dev_accuracy = 100 * (dev.predicted[best] == dev_targets).double().mean().item()
            dev_loss = dev.loss[:, is_learnable].double().mean(1).nan_to_num().min().item()
            predicted, loss = (array[best].cpu().numpy() for array in test)
            layers.append((self.penalties[best], dev_accuracy, dev_loss, predicted, loss / np.log(2)))
        return Fit(*map(np.array, zip(*layers, strict=True)))

    def fit_folds(self, tasks: Sequence[Task]) -> Fit:
        """Fit each fold. Return the median penalty, mean dev scores, and test results in order of item index."""
        penalties, dev_accuracies, dev_losses, predicted, bits = zip(*map(self, tasks), strict=True)
        dev_sizes, order = [len(task.dev) for task in tasks], order_test_items(tasks)
        return Fit(
            np.quantile(penalties, 0.5, axis=0, method="higher"),
            np.average(dev_accuracies, 0, dev_sizes),
            np.average(dev_losses, 0, dev_sizes),
            np.hstack(predicted)[:, order],
            np.hstack(bits)[:, order],
        )


def online_code(task: Task, prober: Prober) -> np.ndarray:
    """Bits to send the training labels, each block coded by a probe trained on the blocks before it."""
    n, n_classes = len(task.train), task.classes.max() + 1
    ends = sorted({min(n, max(2 * n_classes, round(share * n))) for share in _BLOCK_ENDS})
    bits = np.full(len(task.vectors), ends[0] * np.log2(n_classes))  # the first block has no probe to help it
    for known, end in zip(ends, ends[1:], strict=False):
        block = task._replace(train=task.train[:known], test=task.train[known:end])
        bits += prober(block, by_loss=True).bits.sum(1)
    return bits


def order_test_items(tasks: Sequence[Task]) -> np.ndarray:
    """Return the permutation that sorts the concatenated test items of `tasks` by item index."""
    return np.concatenate([task.test for task in tasks]).argsort()
