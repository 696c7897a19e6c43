"""REALM at small scale: a retriever and a reader that learn together, on top of one frozen encoder."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from bertprobe.models.alignment import Encoded
from bertprobe.models.batching import padded
from bertprobe.models.tokenization import Ids
from bertprobe.models.transformer import Model
from bertprobe.training.examples import Example, Row
from bertprobe.training.tiny import Block

_NEAR_DUPLICATE = 0.95
_NEVER = -1e4


class Texts(NamedTuple):
    """Some texts as the frozen encoder reads them. Token `ids[i, j]` has the vector `states[places[i, j]]`."""

    ids: Tensor
    places: Tensor
    states: Tensor
    #: (text, dim): the mean of each text's token vectors, at unit length.
    vectors: Tensor


def read_texts(model: Model, rows: Sequence[Ids]) -> Texts:
    """Padding has the id -1. One text more comes last: the empty null document."""
    every_token = [Encoded(row, (), tuple((at, at + 1) for at in range(len(row)))) for row in rows]
    by_text = [torch.from_numpy(each[0]) for each in model.word_vectors(every_token, model.n_layers)]
    ids = padded([*rows, ()], -1, model.device)["input_ids"]
    places = ((ids >= 0).flatten().cumsum(0) - 1).view_as(ids)
    means = torch.stack([*(each.mean(0) for each in by_text), torch.zeros(model.width)])
    states = torch.cat([each.half() for each in by_text])
    return Texts(ids, places, states.to(model.device), nn.functional.normalize(means).to(model.device))


def numbered(answers: Sequence[int], chosen: Sequence[int] | np.ndarray) -> list[Example]:
    """Examples that name their texts by number, each with its answer."""
    return [Example((Row((int(index),)),), (), (int(answers[index]),)) for index in chosen]


def _numbers(batch: Sequence[Example], device: torch.device) -> Tensor:
    return torch.tensor([example.rows[0].tokens[0] for example in batch], device=device)


class Retriever(nn.Module):
    """Two projections, drawn independently. A document's score is the inner product of the two results."""

    def __init__(self, dim: int, width: int = 128) -> None:
        super().__init__()
        self.query_map, self.document_map = (nn.Linear(dim, width, bias=False) for _ in range(2))
        self.null = nn.Parameter(torch.zeros(()))  # the null document's score, relative to the mean of the others

    def query(self, vectors: Tensor) -> Tensor:
        return self.query_map(4 * vectors)

    def document(self, vectors: Tensor) -> Tensor:
        return self.document_map(4 * vectors)


class InverseCloze(nn.Module):
    """The warm start: each sentence must pick its own passage from those of the batch."""

    def __init__(self, retriever: Retriever, sentences: Tensor, passages: Tensor) -> None:
        super().__init__()
        self.retriever, self._sentences, self._passages = retriever, sentences, passages

    def loss(self, batch: Sequence[Example]) -> Tensor:
        chosen = _numbers(batch, self._sentences.device)
        scores = self.retriever.query(self._sentences[chosen]) @ self.retriever.document(self._passages[chosen]).T
        return nn.functional.cross_entropy(scores.float(), torch.arange(len(batch), device=chosen.device))


class Reader(nn.Module):
    """Reads a query and a document together. At the gap, it copies a token of the document or says a word it knows."""

    words: Tensor

    def __init__(self, dim: int, words: Tensor, width: int = 64) -> None:
        super().__init__()
        self.narrow, self.segments = nn.Linear(dim, width), nn.Parameter(torch.zeros(2, width))
        self.block, self.pointer = Block(width, heads=2, dropout=0.0), nn.Linear(width, width)
        self.say = nn.Linear(width, len(words))
        self.register_buffer("words", words)

    def forward(self, query: Tensor, document: Tensor, is_real: Tensor, gaps: Tensor) -> Tensor:
        """(pair, word and then position of the document): log-probabilities that sum to one."""
        states = self.block(
            torch.cat([query + self.segments[0], document + self.segments[1]], 1), is_real[:, None, None]
        )
        at_gap, inside = states[torch.arange(len(states)), gaps], slice(query.shape[1], None)
        copying = (states[:, inside] @ self.pointer(at_gap)[..., None])[..., 0] * states.shape[-1] ** -0.5
        return torch.cat([self.say(at_gap), copying.masked_fill(~is_real[:, inside], _NEVER)], 1).float().log_softmax(1)


class Task(NamedTuple):
    """Queries, each with one mask at `gaps`, and a corpus. `sources` are the documents that they were cut from."""

    queries: Texts
    gaps: Tensor
    corpus: Texts
    sources: Tensor | None = None


class Realm(nn.Module):
    """`k` documents and the null one are read. The index is rebuilt after every `refresh` steps."""

    index: Tensor
    steps: Tensor

    def __init__(self, retriever: Retriever, reader: Reader, task: Task, k: int = 7, refresh: int = 10) -> None:
        super().__init__()
        self.retriever, self.reader, self.task, self.k, self.refresh = retriever, reader, task, k, refresh
        self.register_buffer("steps", torch.zeros((), dtype=torch.long))
        self.rebuild_index()

    @torch.no_grad()
    def rebuild_index(self) -> None:
        self.register_buffer("index", self.retriever.document(self.task.corpus.vectors[:-1]).float())

    @torch.no_grad()
    def retrieve(self, chosen: Tensor) -> Tensor:
        """(query, k): the best documents, by the index as it stands."""
        return best_documents(
            self.retriever.query(self.task.queries.vectors[chosen]) @ self.index.T, self.task, chosen, self.k
        )

    def joint(self, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """(query, document, choice): log p(z | x) + log p(choice | z, x), and the token that each choice gives."""
        (queries, gaps, corpus, _), found = self.task, self.retrieve(chosen)
        # The index may be stale, so the few that it found are scored again with the present weights.
        query, documents = self.retriever.query(queries.vectors[chosen]), self.retriever.document(corpus.vectors[found])
        scores = (documents @ query[..., None])[..., 0].float()
        prior = torch.cat([scores, scores.mean(1, keepdim=True) + self.retriever.null], 1).log_softmax(1)
        found = nn.functional.pad(found, (0, 1), value=len(corpus.ids) - 1).flatten()
        (asked, asked_ids), (read, read_ids) = self._narrowed(queries, chosen), self._narrowed(corpus, found)
        asked, asked_ids, gaps = (each.repeat_interleave(self.k + 1, 0) for each in (asked, asked_ids, gaps[chosen]))
        choices = self.reader(asked, read, torch.cat([asked_ids, read_ids], 1) >= 0, gaps)
        tokens = torch.cat([self.reader.words.expand(len(found), -1), read_ids], 1)
        return prior[..., None] + choices.view(*prior.shape, -1), tokens.view(*prior.shape, -1)

    def loss(self, batch: Sequence[Example]) -> Tensor:
        """The marginal likelihood: sum over all the documents, and all the ways to give the right token."""
        self.steps += 1
        if self.steps % self.refresh == 0:
            self.rebuild_index()
        joint, tokens = self.joint(_numbers(batch, self.index.device))
        answers = torch.tensor([example.targets for example in batch], device=tokens.device)
        return -joint.masked_fill(tokens != answers[..., None], _NEVER).logsumexp((1, 2)).mean()

    def forward(self, batch: Sequence[Example]) -> Tensor:
        """(query, 1): the token with the highest marginal probability."""
        joint, tokens = (each.flatten(1) for each in self.joint(_numbers(batch, self.index.device)))
        totals = joint.new_zeros(len(batch), int(tokens.max()) + 1).scatter_add(1, tokens.clamp(min=0), joint.exp())
        return totals.argmax(1, keepdim=True)

    def _narrowed(self, texts: Texts, chosen: Tensor) -> tuple[Tensor, Tensor]:
        ids = texts.ids[chosen]
        longest = int((ids >= 0).sum(1).max())
        states = nn.functional.embedding(texts.places[chosen, :longest], texts.states)
        return self.reader.narrow(states.float()), ids[:, :longest]


def best_documents(scores: Tensor, task: Task, chosen: Tensor, k: int) -> Tensor:
    """The top `k` of (query, document) scores. A query's own sentence would give it away, as would a near copy."""
    if task.sources is not None:
        vectors = task.corpus.vectors[:-1]
        scores = scores.masked_fill(vectors[task.sources[chosen]] @ vectors.T > _NEAR_DUPLICATE, -torch.inf)
    return scores.topk(k).indices
