"""Tsinghua's ERNIE: BERT's top layers also read a vector for each entity that the text mentions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from bertprobe.methods.mentions import hiding
from bertprobe.models.transformer import Model
from bertprobe.training.bodies import StoredLayers
from bertprobe.training.examples import Row, inputs_of, read, rows_of
from bertprobe.training.heads import which_class
from bertprobe.training.masked_words import WordHead
from bertprobe.training.tiny import Block, SelfAttention, from_bert

HIDDEN = -1


class Linked(NamedTuple):
    """An `Example` whose entities start at the positions `starts`. The network is `shown` some, or `HIDDEN`."""

    rows: tuple[Row, ...]
    reads: tuple[int, ...]
    targets: tuple[float, ...]
    starts: tuple[int, ...]
    entities: tuple[int, ...]
    shown: tuple[int, ...]

    @property
    def length(self) -> int:
        return len(self.rows[0].tokens)

    @property
    def n_reads(self) -> int:
        return len(self.reads)


def linked_examples(rows: pd.DataFrame, entities: pd.Index, mask_id: int, noise: int | None = None) -> list[Any]:
    """Each row with its answer hidden, token and entity alike. A `noise` seed also hides or swaps some subjects."""
    heads, tails = entities.get_indexer(rows["head"]), entities.get_indexer(rows["tail"])
    shown = heads
    if noise is not None:
        generator = np.random.default_rng(noise)
        dice, others = generator.random(len(rows)), generator.permutation(heads)
        shown = np.select([dice < 0.05, dice < 0.2], [others, HIDDEN], heads)
    columns = zip(
        rows["tokens"],
        rows["subject_at"],
        rows["answer_at"],
        heads.tolist(),
        tails.tolist(),
        shown.tolist(),
        strict=True,
    )
    return [
        Linked(*hiding(tokens, [at], mask_id), (start, at), (head, tail), (given, HIDDEN))
        for tokens, (start, _), at, head, tail, given in columns
    ]


class Aggregator(nn.Module):
    """One layer of the K-encoder, built round a block of BERT. It starts out as exactly that block."""

    def __init__(self, block: Block, width: int) -> None:
        super().__init__()
        inner = len(block.feed_forward.get_parameter("0.weight"))
        self.block, self.attention = block, SelfAttention(width, heads=4)
        self.into_fusion, self.out_of_fusion = nn.Linear(width, inner, bias=False), nn.Linear(inner, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        for weight in (self.into_fusion.weight, self.out_of_fusion.weight, self.attention.output.weight):
            nn.init.zeros_(weight)

    def forward(self, tokens: Tensor, allowed: Tensor, entities: Tensor, aligned: Tensor) -> tuple[Tensor, Tensor]:
        """`aligned` (row, position, entity) is 1 where the mention of an entity that is shown starts."""
        block, (widen, gelu, narrow) = self.block, self.block.feed_forward
        tokens = block.attend(tokens, allowed)
        entities = self.norms[0](entities + self.attention(entities, None))
        fused = gelu(widen(tokens) + aligned @ self.into_fusion(entities))
        tokens = block.norms[1](tokens + block.dropout(narrow(fused)))
        return tokens, self.norms[1](entities + self.out_of_fusion(aligned.mT @ fused))


class Ernie(nn.Module):
    """The T-encoder is the lowest `frozen` layers of a BERT. `vectors` (entity, dim) stay as they are."""

    vectors: Tensor

    def __init__(self, model: Model, frozen: int, vectors: Tensor) -> None:
        super().__init__()
        self.t_encoder, width = StoredLayers(model, range(frozen, frozen + 1)), vectors.shape[1]
        blocks: Any = from_bert(model.network.base_model).blocks[frozen:]
        self.k_encoder = nn.ModuleList(Aggregator(block, width) for block in blocks)
        self.words, self.denoiser = WordHead(model).requires_grad_(False), nn.Linear(model.width, width)
        self.register_buffer("vectors", vectors)

    def encode(self, batch: Sequence[Any]) -> tuple[Tensor, Tensor]:
        """The top vector of each token, and of those at which a mention starts."""
        rows, device = rows_of(batch), self.vectors.device
        tokens = self.t_encoder.read(rows, self.t_encoder.layers)[:, 0].float()
        allowed = inputs_of(rows, 0, device)["attention_mask"].bool()[:, None, None]
        starts, shown = torch.tensor([(each.starts, each.shown) for each in batch], device=device).unbind(1)
        at_start = (torch.arange(tokens.shape[1], device=device)[:, None] == starts[:, None]).float()
        is_shown = shown != HIDDEN
        entities = self.vectors[shown] * is_shown[..., None] * self.vectors.shape[1] ** 0.5
        for layer in self.k_encoder:
            tokens, entities = layer(tokens, allowed, entities, at_start * is_shown[:, None])
        return tokens, at_start.mT @ tokens

    def forward(self, batch: Sequence[Any]) -> Tensor:
        return self.words(read(self.encode(batch)[0], batch))

    def loss(self, batch: Sequence[Any]) -> Tensor:
        """Guess the hidden words, and pick each mention's true entity from among those of the batch."""
        tokens, at_mentions = self.encode(batch)
        true = torch.tensor([each.entities for each in batch], device=tokens.device).flatten()
        candidates, right = true.unique(return_inverse=True)
        matches = self.denoiser(at_mentions.flatten(0, 1)) @ self.vectors[candidates].T
        denoising = nn.functional.cross_entropy(matches.float(), right)
        return which_class(self.words(read(tokens, batch)).float(), batch) + denoising
