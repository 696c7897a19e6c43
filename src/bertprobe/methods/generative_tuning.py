"""GPT-1's recipe: fine-tune a left-to-right model on a task, while it goes on predicting the next token."""

from collections.abc import Sequence

import pandas as pd
from torch import Tensor, nn

from bertprobe.errors import InputError, excerpt
from bertprobe.models.continuing import token_ids
from bertprobe.models.transformer import Model
from bertprobe.training.bodies import Pretrained
from bertprobe.training.examples import Example, Row, read, rows_of
from bertprobe.training.heads import Headed, which_class


def framed_examples(model: Model, table: pd.DataFrame) -> list[Example]:
    """Three new tokens frame each row: start, `first`, [delimiter, `second`,] extract. The last one is read."""
    start, delimiter, extract = range(model.n_tokens, model.n_tokens + 3)
    texts = token_ids(model, table["first"])
    if "second" in table:
        texts = [
            (*first, delimiter, *second) for first, second in zip(texts, token_ids(model, table["second"]), strict=True)
        ]
    rows = [Row((start, *tokens, extract)) for tokens in texts]
    for row, text in zip(rows, table["first"], strict=True):
        if len(row.tokens) > model.max_tokens:
            raise InputError(f"The text {excerpt(text)} {model.too_long(row.tokens).detail}.")
    return [
        Example((row,), (len(row.tokens) - 1,), (label,))
        for row, label in zip(rows, table["label"].tolist(), strict=True)
    ]


class GenerativeClassifier(Headed):
    """A copy of a decoder with one new linear layer. `weight` is that of the language-model loss."""

    def __init__(self, model: Model, n_classes: int, weight: float = 0.5) -> None:
        super().__init__(Pretrained(model), n_classes, which_class)
        self.body.network.resize_token_embeddings(model.n_tokens + 3, mean_resizing=False)
        self.weight = weight

    def loss(self, batch: Sequence[Example]) -> Tensor:
        states = self.body(rows_of(batch))
        loss = which_class(self.output(self.dropout(read(states, batch))).float(), batch)
        if not self.weight:
            return loss
        following = [Example(each.rows, tuple(range(each.length - 1)), each.rows[0].tokens[1:]) for each in batch]
        scores = nn.functional.linear(read(states, following), self.body.network.get_input_embeddings().weight)
        return loss + self.weight * which_class(scores.float(), following)
