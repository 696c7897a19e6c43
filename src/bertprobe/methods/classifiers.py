"""Linear and MLP classifiers on standardised features, fitted for all layers and all penalties together."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bertprobe.methods.stacked import BATCH, product_dtype, train_stacked
from bertprobe.models.kernels import choose_device, product
from bertprobe.progress import progress

Kind = Literal["linear", "mlp"]
# A linear probe's is 1/C in scikit-learn, and so fades as the data grows. An MLP's is Adam's weight decay.
PENALTIES = {"linear": (1.0, 10.0, 100.0, 1000.0), "mlp": (1e-5, 1e-4, 1e-3, 1e-2)}
HIDDEN = 50

_MOST_ITERATIONS = 60
_EPOCHS, _FEWEST_UPDATES, _RATE = 8, 100, 1e-2
_SCORES_AT_ONCE = 4_000_000


class Task(NamedTuple):
    """`vectors` (layer, item, dim), class ids by item, and the items to train on, to choose by and to report."""

    vectors: np.ndarray
    classes: np.ndarray
    train: np.ndarray
    dev: np.ndarray
    test: np.ndarray

    def features(self, layer: int) -> tuple[Tensor, ...]:
        """Train, dev and test at one layer, z-scored on train, so that the scale of a feature cannot matter."""
        rows = np.concatenate([self.train, self.dev, self.test])
        features = torch.from_numpy(self.vectors[layer, rows]).to(choose_device())
        features = features if features.dtype == torch.float64 else features.float()
        train = features[: len(self.train)]
        centre = train.mean(0)
        features -= centre
        spread = train.square().mean(0).sqrt()
        features *= torch.where(spread > 1e-6 * centre.abs(), 1 / spread, 0)  # a constant's rounding is not signal
        return features.float().split([len(self.train), len(self.dev), len(self.test)])

    def targets(self) -> list[Tensor]:
        return [torch.tensor(self.classes[part], device=choose_device()) for part in (self.train, self.dev, self.test)]


class Scored(NamedTuple):
    """For one layer and one split: the predicted class and the loss in nats, each (penalty, item)."""

    predicted: Tensor
    loss: Tensor

    @classmethod
    def of(cls, logits: Tensor, targets: Tensor) -> "Scored":
        """From logits (penalty, class, item)."""
        loss = cross_entropy(logits.float(), targets.expand(len(logits), -1), reduction="none")
        return cls(logits.max(1).indices, loss)

    def merit(self, targets: Tensor, by_loss: bool) -> Tensor:
        """How good each penalty is: its count of right answers with ties broken by loss, or its loss alone."""
        loss = self.loss.double().mean(-1)
        return -loss if by_loss else (self.predicted == targets).sum(-1) + 1 / (2 + loss)


def fit(
    task: Task, kind: Kind, penalties: Sequence[float], seed: int, by_loss: bool
) -> Iterator[tuple[Scored, Scored]]:
    """Dev and test scores, layer by layer."""
    weights = torch.tensor(penalties, dtype=torch.float32, device=choose_device())
    return _linear(task, weights) if kind == "linear" else _mlp(task, weights, seed, by_loss)


def _linear(task: Task, penalties: Tensor) -> Iterator[tuple[Scored, Scored]]:
    targets = task.targets()
    for layer in progress("linear probes", range(len(task.vectors))):
        train, *held_out = task.features(layer)
        weights, biases = logistic_regressions(train, targets[0], int(task.classes.max()) + 1, penalties)
        logits = (product(weights.flatten(0, 1), part).view(*biases.shape, -1) + biases[..., None] for part in held_out)
        dev, test = map(Scored.of, logits, targets[1:])
        yield dev, test


def logistic_regressions(features: Tensor, targets: Tensor, n_classes: int, penalties: Tensor) -> tuple[Tensor, Tensor]:
    """Minimise total cross-entropy + penalty/2 |W|², for each penalty: weights (penalty, class, dim) and biases.

    With two classes the penalty is on the difference of the two rows of W, as in binary logistic regression.
    Along the principal axes of the features the curvature is nearly known. With it divided out, L-BFGS needs few steps.
    """
    n, shape = len(features), (len(penalties), n_classes)
    if len(targets.unique()) == 2:  # the rows are w/2 and -w/2, so |w|² = 2 |W|²
        penalties = 2 * penalties
    axes, variances = compute_principal_axes(features)
    rotated = torch.cat([product(features, axes), features.new_ones(n, 1)], dim=1)  # the last column is the bias's
    decay = penalties[:, None, None] / n * nn.functional.pad(torch.ones_like(variances), (0, 1))
    scale = (nn.functional.pad(variances, (0, 1), value=1) * 0.5 / n_classes + decay).rsqrt()
    steps = features.new_zeros(*shape, rotated.shape[1])
    rows = max(BATCH, _SCORES_AT_ONCE // (shape[0] * shape[1]))
    parts = [
        (part, part.T.contiguous(), right) for part, right in zip(rotated.split(rows), targets.split(rows), strict=True)
    ]

    def objective() -> Tensor:
        weights = steps * scale
        gradient = decay * weights
        loss = (gradient * weights).sum() / 2
        for part, transposed, right in parts:
            errors = product(weights.flatten(0, 1), part).view(*shape, -1).log_softmax(1)
            answers = (slice(None), right, torch.arange(len(right)))
            loss -= errors[answers].sum() / n
            errors.exp_()[answers] -= 1
            gradient.add_(product(errors.flatten(0, 1), transposed).view_as(gradient), alpha=1 / n)
        steps.grad = gradient * scale
        return loss

    options = {"history_size": 6, "tolerance_change": 1e-4, "line_search_fn": "strong_wolfe"}
    torch.optim.LBFGS([steps], max_iter=_MOST_ITERATIONS, **options).step(objective)  # type: ignore[arg-type]
    weights = steps * scale
    return weights[..., :-1] @ axes, weights[..., -1]


def compute_principal_axes(features: Tensor) -> tuple[Tensor, Tensor]:
    """Orthonormal axes (axis, dim) that span the centred features, and the variance along each."""
    if 2 * len(features) < features.shape[1]:
        _, singular, axes = torch.linalg.svd(features, full_matrices=False)
        return axes, singular**2 / len(features)
    columns = features.T.contiguous()
    variances, axes = torch.linalg.eigh(product(columns, columns) / len(features))
    return axes.T.contiguous(), variances.clamp(min=0)


def _mlp(task: Task, penalties: Tensor, seed: int, by_loss: bool) -> Iterator[tuple[Scored, Scored]]:
    """One hidden layer of sigmoids, as in SentEval. A layer's penalties share one product with its features."""
    device, dtype, targets = penalties.device, product_dtype(penalties.device), task.targets()
    n_layers, _, width = task.vectors.shape
    train, dev, test = (torch.empty(n_layers, len(part), width, dtype=dtype, device=device) for part in targets)
    for layer in range(n_layers):
        train[layer], dev[layer], test[layer] = task.features(layer)
    generator, n_classes = torch.Generator().manual_seed(seed), int(task.classes.max()) + 1

    def parameter(rows: int, columns: int, size: float) -> Tensor:
        """Every model starts from one draw, so a layer's result does not depend on which others are probed."""
        start = size * (2 * torch.rand(rows, columns, generator=generator) - 1)
        return start.to(device).repeat(n_layers, len(penalties), 1, 1).requires_grad_()

    first, second = parameter(HIDDEN, width, width**-0.5), parameter(n_classes, HIDDEN, HIDDEN**-0.5)
    first_bias, second_bias = parameter(HIDDEN, 1, 0), parameter(n_classes, 1, 0)

    def logits(features: Tensor, layers: slice = slice(None)) -> Tensor:
        """(layer and penalty, class, item)"""
        hidden = (first[layers].to(dtype).flatten(1, 2) @ features[layers].mT).unflatten(1, (-1, HIDDEN))
        return (second[layers] @ (hidden + first_bias[layers]).sigmoid() + second_bias[layers]).flatten(0, 1)

    def backward(batch: Tensor) -> None:
        scores, right = logits(train.index_select(1, batch.to(device))), targets[0][batch]
        (len(scores) * cross_entropy(scores, right.expand(len(scores), -1))).backward()
        for weights in (first, second):
            weights.grad.addcmul_(weights.detach(), penalties[:, None, None])  # type: ignore[union-attr]

    @torch.no_grad()
    def scored(features: Tensor, right: Tensor) -> list[Scored]:
        return [Scored.of(logits(features, slice(layer, layer + 1)), right) for layer in range(n_layers)]

    def dev_score() -> Tensor:
        return torch.stack([layer.merit(targets[1], by_loss) for layer in scored(dev, targets[1])])

    optimiser = torch.optim.Adam([first, second, first_bias, second_bias], _RATE, fused=True)
    updates = max(_FEWEST_UPDATES, _EPOCHS * len(task.train) // BATCH)
    train_stacked(optimiser, backward, dev_score, len(task.train), updates, generator)
    return zip(scored(dev, targets[1]), scored(test, targets[2]), strict=True)
