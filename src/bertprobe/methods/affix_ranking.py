"""Asking a masked language model which affixes fit a base in a sentence, and scoring its ranking."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from bertprobe.errors import InputError, check_choice, excerpt
from bertprobe.methods.derivation import Lexicon
from bertprobe.models.kernels import Precision
from bertprobe.models.transformer import Model
from bertprobe.report.intervals import Estimate, bootstrap
from bertprobe.training.examples import Example, Row
from bertprobe.training.loop import predict
from bertprobe.training.masked_words import MaskedWords

Segmentation = Literal["HYP", "INIT", "TOK", "PROJ"]
_MOST_TOKENS = 512
_LAST_RANK_THAT_COUNTS = 10


def candidates(lexicon: Lexicon, shape: str) -> list[tuple[str, str]]:
    """Every (prefix, suffix) that is ranked for a shape, in the order of the scores. A missing affix is ""."""
    prefixes, suffixes = lexicon.prefixes if "P" in shape else [""], lexicon.suffixes if "S" in shape else [""]
    return [(prefix, suffix) for prefix in prefixes for suffix in suffixes]


def gold(lexicon: Lexicon, table: pd.DataFrame) -> np.ndarray:
    """Each row's index among the candidates. The rows are of one shape."""
    index = {label: at for at, label in enumerate(candidates(lexicon, table["shape"].iloc[0]))}
    return np.array([index[label] for label in zip(table["prefix"], table["suffix"], strict=True)])


def in_context(tokenizer: Tokenizer, table: pd.DataFrame, middles: Sequence[Sequence[int]]) -> list[Example]:
    """`[CLS] left middle right [SEP]` for each row, reading all of the middle."""
    lefts, rights = (tokenizer.encode_batch(list(table[side])) for side in ("left", "right"))
    examples = []
    for left, middle, right in zip(lefts, middles, rights, strict=True):
        tokens = (*left.ids[:-1], *middle, *right.ids[1:])
        if len(tokens) > _MOST_TOKENS:
            text = excerpt(tokenizer.decode(tokens))
            raise InputError(
                f"The sentence {text} has {len(tokens)} tokens, and BERT reads {_MOST_TOKENS}. Shorten it."
            )
        examples.append(Example((Row(tokens),), tuple(range(len(left) - 1, len(left) - 1 + len(middle)))))
    return examples


def gap_examples(tokenizer: Tokenizer, table: pd.DataFrame, method: Segmentation = "HYP") -> list[Example]:
    """The base with a `[MASK]` for each affix. The targets are a prefix's whole token and a suffix's ## piece."""
    check_choice("method", method, Segmentation)
    ids = tokenizer.get_vocab()
    mask = ids["[MASK]"]

    def middle(shape: str, base: str) -> list[int]:
        whole = tokenizer.encode(base, add_special_tokens=False).ids
        if "P" in shape:
            match method:
                case "HYP":
                    whole = [ids["-"], *whole]
                case "TOK":
                    whole = _inner_pieces(ids, base)
                case "PROJ":
                    whole = [ids.get(f"##{base}", len(ids) + ids[base])]  # see `with_projection`
        return [*[mask] * ("P" in shape), *whole, *[mask] * ("S" in shape)]

    examples = in_context(tokenizer, table, list(map(middle, table["shape"], table["base"])))
    result = []
    for (rows, reads, _), prefix, suffix in zip(examples, table["prefix"], table["suffix"], strict=True):
        targets = tuple(ids[token] for token in (prefix, suffix and f"##{suffix}") if token)
        result.append(Example(rows, tuple(at for at in reads if rows[0].tokens[at] == mask), targets))
    return result


def _inner_pieces(ids: dict[str, int], word: str) -> list[int]:
    """The word as WordPiece would cut it if it were the end of a longer one."""
    if not word:
        return []
    size = next(size for size in range(len(word), 0, -1) if f"##{word[:size]}" in ids)
    return [ids[f"##{word[:size]}"], *_inner_pieces(ids, word[size:])]


def fit_projection(model: Model, words: Sequence[str]) -> Tensor:
    """The least-squares map from the embeddings of `words` to those of the same letters inside a word."""
    table, ids = model.network.get_input_embeddings().weight.detach().cpu(), model.plain_tokenizer.get_vocab()
    initial, inner = (table[[ids[f"{mark}{word}"] for word in words]].double() for mark in ("", "##"))
    return torch.linalg.lstsq(initial, inner, driver="gelsd").solution.float()


def with_projection(model: Model, projection: Tensor) -> MaskedWords:
    """A copy of the model with a second embedding table after its own: each token's, projected."""
    network = MaskedWords(model)
    table = network.body.network.get_input_embeddings().weight.detach()
    both = torch.cat([table, table @ projection.to(table.device)])
    network.body.network.set_input_embeddings(nn.Embedding.from_pretrained(both))
    return network


class _AtTokens(nn.Module):
    def __init__(self, network: nn.Module, tokens: list[Any]) -> None:
        super().__init__()
        self.network, self.tokens = network, tokens

    def forward(self, batch: Sequence[Example]) -> Tensor:
        return self.network(batch)[:, self.tokens]


def affix_scores(
    network: Any,
    tokenizer: Tokenizer,
    lexicon: Lexicon,
    shape: str,
    examples: Sequence[Example],
    precision: Precision | None = None,
) -> np.ndarray:
    """(example, candidate). A pair scores the sum of its two affixes, both from one pass."""
    tokens = [*lexicon.prefixes, *(f"##{suffix}" for suffix in lexicon.suffixes)]
    scores = np.stack(predict(_AtTokens(network, list(map(tokenizer.token_to_id, tokens))), examples, precision))
    prefixes, suffixes = scores[:, 0, : len(lexicon.prefixes)], scores[:, -1, len(lexicon.prefixes) :]
    if shape == "PS":
        return (prefixes[:, :, None] + suffixes[:, None]).reshape(len(scores), -1)
    return prefixes if shape == "P" else suffixes


def reciprocal_ranks(scores: np.ndarray, right: np.ndarray) -> np.ndarray:
    """1 if the right candidate comes first, 1/2 if second, and so on. Beyond the tenth place it is 0."""
    ranks = 1 + (np.argsort(-scores, axis=1, kind="stable") == right[:, None]).argmax(1)
    possible = np.isfinite(scores[np.arange(len(right)), right])
    return np.where((ranks <= _LAST_RANK_THAT_COUNTS) & possible, 1 / ranks, 0)


def mrr(reciprocal: np.ndarray, table: pd.DataFrame) -> Estimate:
    """Macro and micro mean reciprocal rank: the mean over affixes, and over sentences. NaN leaves a row out.

    The interval is over bases, and is paired between calls with the same table.
    """
    if not (counted := np.isfinite(reciprocal)).any():
        return Estimate.stack([Estimate.exact(np.nan, 0)] * 2)
    bases, affixes = pd.factorize(table["base"])[0], pd.factorize(table["prefix"] + "+" + table["suffix"])[0]
    sums, counts = np.zeros((2, bases.max() + 1, affixes.max() + 1))
    np.add.at(sums, (bases, affixes), np.where(counted, reciprocal, 0))
    np.add.at(counts, (bases, affixes), counted)

    def both(drawn: np.ndarray) -> np.ndarray:
        total, size = drawn @ sums, drawn @ counts
        return np.array([np.nanmean(total / size), total.sum() / size.sum()])

    return bootstrap(len(sums), both, smooth=True)


def derive(network: Any, tokenizer: Tokenizer, lexicon: Lexicon, sentence: str, base: str, shape: str) -> pd.Series:
    """Derivatives of `base` for the gap `___` in a sentence, best first, with their probabilities among themselves."""
    if len(sides := re.split("_{3,}", sentence)) != 2 or not base.strip().isalpha():
        raise InputError(f"Give a sentence with one ___ and a base of one word, not {excerpt((sentence, base))}.")
    (left, right), base = sides, base.strip().lower()
    row = {"left": left, "right": right, "base": base, "shape": shape, "prefix": "", "suffix": ""}
    (scores,) = affix_scores(
        network, tokenizer, lexicon, shape, gap_examples(tokenizer, pd.DataFrame([row])), "float32"
    )
    words = [lexicon.spell(prefix, base, suffix) for prefix, suffix in candidates(lexicon, shape)]
    return pd.Series(torch.tensor(scores).softmax(0), words).groupby(level=0).sum().sort_values(ascending=False)
