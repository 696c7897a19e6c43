"""Sandwich Transformers: the same sublayers, in another order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor, nn

from bertprobe.errors import InputError
from bertprobe.training.examples import Example, Row, read, rows_of
from bertprobe.training.heads import which_class
from bertprobe.training.loop import predict
from bertprobe.training.tiny import TinyTransformer


def sandwich(n: int, k: int) -> str:
    """`n` attention ("s") and `n` feed-forward ("f") sublayers, with `k` of each moved to the two ends."""
    return "s" * k + "sf" * (n - k) + "f" * k


class Reordered(TinyTransformer):
    """A left-to-right language model whose sublayers run in `order`. For one seed, every order has the same weights."""

    def __init__(self, n_tokens: int, order: str, width: int = 64) -> None:
        if not order or order.count("s") != order.count("f") or set(order) - {"s", "f"}:
            raise InputError(f"order={order!r} must have as many of 's' as of 'f', and nothing else.")
        super().__init__(n_tokens, width, len(order) // 2, heads=2, causal=True, dropout=0.0)
        self.order = order

    def _aim_at_neighbours(self, heads: int) -> None:
        """No head start: it would favour the orders in which attention reads the positions early."""

    def through_blocks(self, states: Tensor, allowed: Tensor) -> Tensor:
        attending: Any = iter(self.blocks)
        feeding: Any = iter(self.blocks)
        for kind in self.order:
            states = next(attending).attend(states, allowed) if kind == "s" else next(feeding).feed(states)
        return states


class NextToken(nn.Module):
    """A tiny body that scores each next token against its own embeddings."""

    def __init__(self, body: TinyTransformer) -> None:
        super().__init__()
        self.body = body

    def forward(self, batch: Sequence[Example]) -> Tensor:
        """(example, 1): the loss on each example. They must be of one length."""
        scores = self._scores(batch).split(len(batch[0].reads))
        return scores[0].new_tensor(
            [[which_class(part, [example])] for part, example in zip(scores, batch, strict=True)]
        )

    def loss(self, batch: Sequence[Example]) -> Tensor:
        return which_class(self._scores(batch), batch)

    def _scores(self, batch: Sequence[Example]) -> Tensor:
        return nn.functional.linear(read(self.body(rows_of(batch)), batch), self.body.tokens.weight).float()


def next_token_examples(tokens: Sequence[int], length: int) -> list[Example]:
    """A text as windows of `length` tokens, each of which predicts the one after it."""
    parts = (tuple(tokens[start : start + length + 1]) for start in range(0, len(tokens) - length, length))
    return [Example((Row(part[:-1]),), tuple(range(length)), part[1:]) for part in parts]


def perplexity(network: NextToken, examples: Sequence[Example]) -> float:
    return float(np.exp(np.mean(predict(network, examples))))
