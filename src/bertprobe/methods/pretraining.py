"""BERT's pre-training tasks, masked words and next sentences, and their left-to-right rival."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import torch
import transformers
from tokenizers import Tokenizer
from torch import Tensor, nn

from bertprobe.errors import InputError, check_choice
from bertprobe.models.batching import copy_to_device
from bertprobe.models.tokenization import plain_copy
from bertprobe.models.transformer import Model
from bertprobe.training.examples import Example, Row, read, rows_of, targets_of
from bertprobe.training.loop import predict
from bertprobe.training.masked_words import MaskedWords
from bertprobe.training.tiny import TinyTransformer

Objective = Literal["MLM + NSP", "MLM", "left-to-right"]
Document = list[list[int]]
IS_NEXT, NOT_NEXT = 0, 1
_SCORED_AT_ONCE = 100
_SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")


class Pair(NamedTuple):
    """`[CLS] A [SEP] B [SEP]`, and whether B is `IS_NEXT` or `NOT_NEXT`."""

    row: Row
    label: int


def smaller_vocabulary(tokenizer: Tokenizer, sentences: Sequence[str], size: int) -> Tokenizer:
    """An uncased WordPiece tokenizer that keeps single characters, and the pieces that `sentences` use most."""
    counts = Counter(chain.from_iterable(each.tokens for each in tokenizer.encode_batch(sentences)))
    characters = [chr(code) for code in range(33, 127) if not chr(code).isupper()]
    inner = [f"##{character}" for character in characters if character.isalnum()]
    pieces = list(dict.fromkeys([*_SPECIAL, *characters, *inner, *(piece for piece, _ in counts.most_common())]))
    return plain_copy(transformers.BertTokenizer(vocab={piece: index for index, piece in enumerate(pieces[:size])}))


def _id(tokenizer: Tokenizer, token: str) -> int:
    if (found := tokenizer.token_to_id(token)) is None:
        raise InputError(f"Pre-training examples need a BERT tokenizer, and this one has no {token}.")
    return found


def tokenized(tokenizer: Tokenizer, articles: Sequence[Sequence[str]]) -> list[Document]:
    """Each sentence as token ids. WikiText's `<unk>` becomes the tokenizer's own unknown token."""

    def ids(sentence: str) -> list[int]:
        parts = [tokenizer.encode(part, add_special_tokens=False).ids for part in sentence.split("<unk>")]
        return [token for part in parts for token in (_id(tokenizer, "[UNK]"), *part)][1:]

    documents = ([tokens for tokens in map(ids, article) if tokens] for article in articles)
    return [document for document in documents if document]


def sentence_pairs(
    tokenizer: Tokenizer, documents: Sequence[Document], length: int, random: np.random.Generator
) -> Iterator[Pair]:
    """Cut each document into pairs of at most `length` tokens, as the released code does."""
    if len(documents) < 2:
        raise InputError("Next-sentence pairs need at least two documents.")
    start, separator, budget = _id(tokenizer, "[CLS]"), _id(tokenizer, "[SEP]"), length - 3
    for index, document in enumerate(documents):
        target, at = int(random.integers(2, budget + 1)) if random.random() < 0.1 else budget, 0
        while at < len(document):
            chunk = _gather(document, at, target)
            n_first = int(random.integers(1, max(2, len(chunk))))
            first, second, label = list(chain(*chunk[:n_first])), chunk[n_first:], IS_NEXT
            if not second or random.random() < 0.5:
                other = documents[(index + int(random.integers(1, len(documents)))) % len(documents)]
                second, label = _gather(other, int(random.integers(len(other))), target - len(first)), NOT_NEXT
            at += len(chunk) if label == IS_NEXT else n_first  # what was not used is read again
            a, b = _trimmed(first, list(chain(*second)), budget, random)
            yield Pair(Row((start, *a, separator, *b, separator), len(a) + 2), label)


def _gather(document: Document, start: int, target: int) -> Document:
    """Sentences from `start` on, until they hold `target` tokens. At least one."""
    stop, size = start + 1, len(document[start])
    while stop < len(document) and size < target:
        stop, size = stop + 1, size + len(document[stop])
    return document[start:stop]


def _trimmed(first: list[int], second: list[int], budget: int, random: np.random.Generator) -> list[list[int]]:
    for from_front in random.random(max(0, len(first) + len(second) - budget)) < 0.5:
        (first if len(first) > len(second) else second).pop(0 if from_front else -1)
    return [first, second]


def masked(tokenizer: Tokenizer, row: Row, random: np.random.Generator) -> Example:
    """Choose 15% of the pieces. Of those, 80% become `[MASK]`, 10% a random token, and 10% stay as they are."""
    tokens = list(row.tokens)
    allowed = [at for at in range(1, len(tokens) - 1) if at + 1 != row.second]  # never [CLS] or [SEP]
    chosen = sorted(random.permutation(allowed)[: max(1, round(0.15 * len(tokens)))].tolist())
    for at, draw in zip(chosen, random.random(len(chosen)), strict=True):
        if draw < 0.8:
            tokens[at] = _id(tokenizer, "[MASK]")
        elif draw < 0.9:
            tokens[at] = int(random.integers(tokenizer.get_vocab_size()))
    return Example((Row(tuple(tokens), row.second),), tuple(chosen), tuple(row.tokens[at] for at in chosen))


def restored(model: Model, examples: Sequence[Example]) -> pd.DataFrame:
    """For each chosen piece: its `example`, the token `shown` and its `target`, and the `guess` and its `loss`."""
    network, rows = MaskedWords(model), []
    for start in range(0, len(examples), _SCORED_AT_ONCE):  # a score for every word takes much memory
        part = examples[start : start + _SCORED_AT_ONCE]
        for index, (((row,), reads, targets), scores) in enumerate(zip(part, predict(network, part), strict=True)):
            losses = -torch.from_numpy(scores).log_softmax(1)
            for at, target, loss in zip(reads, targets, losses, strict=True):
                rows.append((start + index, row.tokens[at], target, int(loss.argmin()), float(loss[int(target)])))
    return pd.DataFrame(rows, columns=["example", "shown", "target", "guess", "loss"])


@dataclass(frozen=True)
class Corpus:
    """Called with an epoch's number, it gives fresh pairs and masks. Every objective gets the same pairs."""

    tokenizer: Tokenizer
    documents: Sequence[Document]
    objective: Objective
    length: int
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("objective", self.objective, Objective)

    def __call__(self, epoch: int) -> list[Example]:
        random = np.random.default_rng([self.seed, epoch])
        pairs = list(sentence_pairs(self.tokenizer, self.documents, self.length, random))
        if self.objective == "left-to-right":
            return [Example((row,), tuple(range(len(row.tokens) - 1)), row.tokens[1:]) for row, _ in pairs]
        examples = [masked(self.tokenizer, row, random) for row, _ in pairs]
        if self.objective == "MLM":
            return examples
        return [
            Example(rows, (0, *reads), (pair.label, *targets))
            for (rows, reads, targets), pair in zip(examples, pairs, strict=True)
        ]


class Pretrainer(nn.Module):
    """A body with BERT's two heads. The one for words shares its last matrix with the token embeddings."""

    def __init__(self, body: TinyTransformer, objective: Objective) -> None:
        super().__init__()
        self.body, self.has_next_sentence, width = body, objective == "MLM + NSP", body.width
        self.words = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.LayerNorm(width))
        self.word_bias = nn.Parameter(torch.zeros(body.tokens.num_embeddings))
        self.next_sentence = nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 2))

    def parts(self, batch: Sequence[Example]) -> list[tuple[Tensor, Tensor]]:
        """Scores and targets for the words and, if that task is on, for the next sentence."""
        states = read(self.body(rows_of(batch)), batch)
        targets, others = targets_of(batch, states.device), []
        if self.has_next_sentence:
            is_cls = np.array([position == 0 for example in batch for position in example.reads])
            # Indices, because a boolean mask on the GPU makes the host wait for the size of the result.
            cls, words = (copy_to_device(np.flatnonzero(mask), states.device) for mask in (is_cls, ~is_cls))
            others = [(self.next_sentence(states[cls]), targets[cls])]
            states, targets = states[words], targets[words]
        return [(nn.functional.linear(self.words(states), self.body.tokens.weight, self.word_bias), targets), *others]

    def loss(self, batch: Sequence[Example]) -> Tensor:
        return torch.stack([nn.functional.cross_entropy(*part) for part in self.parts(batch)]).sum()
