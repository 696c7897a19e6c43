"""Is this a real prefix for this base, here? A test of whether the way a word is cut into tokens matters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from bertprobe.errors import InputError
from bertprobe.methods.affix_ranking import in_context
from bertprobe.training.examples import Example, read, rows_of, targets_of


@dataclass(frozen=True)
class Judgements:
    """Called with an epoch's number: each row as it is (1), and then each with another prefix (0), drawn afresh."""

    tokenizer: Tokenizer
    table: pd.DataFrame
    morphological: bool

    def __call__(self, epoch: int) -> list[Example]:
        real, random = self.table["prefix"].to_numpy(str), np.random.default_rng(epoch)
        if len(set(real)) < 2:
            raise InputError("Well-formedness needs at least two different prefixes on each side of the split.")
        false = real.copy()
        while (same := false == real).any():
            false[same] = random.choice(real, same.sum())  # by frequency, so that the prefix alone tells little
        both, joint = pd.concat([self.table] * 2), "-" if self.morphological else ""
        words = [f"{prefix}{joint}{base}" for prefix, base in zip([*real, *false], both["base"], strict=True)]
        middles = [each.ids for each in self.tokenizer.encode_batch(words, add_special_tokens=False)]
        examples = in_context(self.tokenizer, both, middles)
        return [example._replace(targets=(float(at < len(real)),)) for at, example in enumerate(examples)]


class Judge(nn.Module):
    """The maximum over the word's top vectors, into one linear unit. Above 0 means well formed."""

    def __init__(self, body: Any) -> None:
        super().__init__()
        self.body, self.dropout, self.output = body, nn.Dropout(0.2), nn.Linear(body.width, 1)

    def forward(self, batch: Sequence[Example]) -> Tensor:
        pieces = self.dropout(read(self.body(rows_of(batch)), batch)).split([example.n_reads for example in batch])
        return self.output(torch.stack([word.amax(0) for word in pieces]))

    def loss(self, batch: Sequence[Example]) -> Tensor:
        scores = self(batch)[:, 0].float()
        return nn.functional.binary_cross_entropy_with_logits(scores, targets_of(batch, scores.device))
