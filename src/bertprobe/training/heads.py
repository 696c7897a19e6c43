"""One new output layer on a body, and the three losses that cover BERT's task shapes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from bertprobe.models.transformer import Model
from bertprobe.training.bodies import Pretrained
from bertprobe.training.examples import Example, read, rows_of, targets_of
from bertprobe.training.loop import History, Recipe, seeded, train

Loss = Callable[[Tensor, Sequence[Example]], Tensor]


def which_class(scores: Tensor, batch: Sequence[Example]) -> Tensor:
    """A softmax across the outputs, at each position read: a sentence's class, or a word's tag."""
    return nn.functional.cross_entropy(scores, targets_of(batch, scores.device))


def which_place(scores: Tensor, batch: Sequence[Example]) -> Tensor:
    """A softmax across the positions read, for each output: where an answer starts and ends, or the right choice."""
    by_example = scores.split([example.n_reads for example in batch])
    padded = nn.utils.rnn.pad_sequence(list(by_example), batch_first=True, padding_value=-torch.inf)
    return nn.functional.cross_entropy(padded, targets_of(batch, scores.device).view(len(batch), -1))


def how_much(scores: Tensor, batch: Sequence[Example]) -> Tensor:
    """The squared error of a single output."""
    return nn.functional.mse_loss(scores[:, 0], targets_of(batch, scores.device).float())


class Headed(nn.Module):
    """A body, and one linear layer that scores the positions which an example reads."""

    def __init__(self, body: Any, n_outputs: int, criterion: Loss) -> None:
        super().__init__()
        self.body, self.criterion = body, criterion
        self.dropout, self.output = nn.Dropout(0.1), nn.Linear(body.width, n_outputs)
        nn.init.normal_(self.output.weight, std=0.02)
        nn.init.zeros_(self.output.bias)

    def forward(self, batch: Sequence[Example]) -> Tensor:
        return self.output(self.dropout(read(self.body(rows_of(batch)), batch)))

    def loss(self, batch: Sequence[Example]) -> Tensor:
        return self.criterion(self(batch).float(), batch)


def fit(
    make_body: Callable[[], Any],
    n_outputs: int,
    criterion: Loss,
    examples: Sequence[Example],
    recipe: Recipe,
    device: torch.device,
) -> tuple[Headed, History]:
    """Build a body and its output layer from the recipe's seed, and train them."""
    with seeded(recipe.seed):
        network = Headed(make_body(), n_outputs, criterion).to(device)
    return network, train(network, examples, recipe)


def fine_tune(
    model: Model, n_outputs: int, criterion: Loss, examples: Sequence[Example], recipe: Recipe, frozen: int = 0
) -> tuple[Headed, History]:
    """Train a copy of `model` with a new output layer. The lowest `frozen` layers stay as they are, and run once."""
    return fit(lambda: Pretrained(model, frozen), n_outputs, criterion, examples, recipe, model.device)
