"""DagoBERT's rivals, and the rule by which every trained model is chosen."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from bertprobe.models.batching import padded
from bertprobe.models.transformer import Model
from bertprobe.training.bodies import WithBiLstm
from bertprobe.training.examples import Example, Row, read, rows_of
from bertprobe.training.heads import which_class
from bertprobe.training.loop import Recipe, predict, train
from bertprobe.training.masked_words import WordHead

_MOST_CHECKPOINTS = 4


def best_checkpoint(network: Any, examples: Any, recipe: Recipe, merit: Callable[[Any], float]) -> Any:
    """Train, and give back the copy with the highest `merit`, from up to four evenly spaced through the run."""
    count = min(math.ceil(recipe.epochs), _MOST_CHECKPOINTS)
    history = train(network, examples, recipe, snapshots=[(at + 1) / count for at in range(count)])
    return max(history.snapshots.values(), key=merit)


class _TopVectors(nn.Module):
    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, batch: Sequence[Example]) -> Tensor:
        return read(self.body(rows_of(batch)), batch)


def vectors_at_masks(body: nn.Module, examples: Sequence[Example]) -> dict[Row, np.ndarray]:
    return dict(zip(rows_of(examples), predict(_TopVectors(body), examples), strict=True))


class HeadOnly(nn.Module):
    """BERT+: the masked-word head alone, on stored vectors. Its last matrix is the embeddings', so it stays frozen."""

    def __init__(self, model: Model, vectors: dict[Row, np.ndarray]) -> None:
        super().__init__()
        self.head, self.vectors = WordHead(model), vectors
        self.head.network.get_output_embeddings().weight.requires_grad_(False)

    def forward(self, batch: Sequence[Example]) -> Tensor:
        states = np.concatenate([self.vectors[row] for row in rows_of(batch)])
        return self.head(torch.as_tensor(states, device=self.head.network.device))

    def loss(self, batch: Sequence[Example]) -> Tensor:
        return which_class(self(batch).float(), batch)


def lstm_examples(tokenizer: Tokenizer, table: pd.DataFrame, labels: Sequence[int]) -> list[Example]:
    """Three rows for each example: the tokens to the left, those to the right, and the letters of the base."""
    lefts, rights = (tokenizer.encode_batch(list(table[side])) for side in ("left", "right"))
    return [
        Example(tuple(Row(tuple(ids)) for ids in (left.ids[:-1], right.ids[1:], base.encode())), (), (int(label),))
        for left, right, base, label in zip(lefts, rights, table["base"], labels, strict=True)
    ]


class _Embedded(nn.Module):
    def __init__(self, table: nn.Embedding) -> None:
        super().__init__()
        self.table, self.width = table, table.embedding_dim

    def forward(self, rows: Sequence[Row]) -> Tensor:
        return self.table(padded([row.tokens for row in rows], 0, self.table.weight.device)["input_ids"])


class ContextLstm(nn.Module):
    """Three BiLSTMs, over the two contexts and the base's letters. It can give only the candidates that are `seen`."""

    def __init__(self, model: Model, seen: np.ndarray, width: int = 100, layers: int = 3) -> None:
        super().__init__()
        table = model.network.get_input_embeddings().weight.detach()
        words = nn.Embedding.from_pretrained(nn.functional.layer_norm(table, table.shape[1:]))
        tables = (words, words, nn.Embedding(256, width))
        self.readers = nn.ModuleList(WithBiLstm(_Embedded(each), 2 * width, layers, 0.2) for each in tables)
        self.output = nn.Sequential(nn.Linear(6 * width, 150), nn.ReLU(), nn.Dropout(0.2), nn.Linear(150, len(seen)))
        self.register_buffer("barred", torch.where(torch.tensor(seen), 0, -torch.inf))

    def forward(self, batch: Sequence[Example]) -> Tensor:
        ends = []
        for index, reader in enumerate(self.readers):
            rows = [example.rows[index] for example in batch]
            rightwards, leftwards = reader(rows).chunk(2, dim=-1)
            ends += [rightwards[range(len(rows)), [len(row.tokens) - 1 for row in rows]], leftwards[:, 0]]
        return self.output(torch.cat(ends, dim=-1)).float() + self.barred

    def loss(self, batch: Sequence[Example]) -> Tensor:
        return which_class(self(batch), batch)
