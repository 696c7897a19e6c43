"""TransE: a relation is a step in space, from the vector of one entity to that of another."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from bertprobe.errors import InputError
from bertprobe.training.examples import Example, Row

_CORRUPTIONS = 128
_RANKED_AT_ONCE = 1_024


class Graph:
    """A table of triples (`head`, `relation`, `tail`), with a number for each entity and relation."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.entities = pd.Index(sorted({*table["head"], *table["tail"]}))
        self.relations = pd.Index(sorted(set(table["relation"])))

    def numbered(self, table: pd.DataFrame) -> np.ndarray:
        """(triple, 3)."""
        columns = {"head": self.entities, "relation": self.relations, "tail": self.entities}
        triples = np.stack([names.get_indexer(table[column]) for column, names in columns.items()], axis=1)
        if (triples < 0).any():
            raise InputError(f"The graph lacks part of {tuple(table[list(columns)].iloc[triples.min(1).argmin()])}.")
        return triples


def triple_examples(triples: np.ndarray) -> list[Example]:
    return [Example((Row(tuple(triple)),), (), (1,)) for triple in triples.tolist()]


class TransE(nn.Module):
    def __init__(self, graph: Graph, width: int = 100, margin: float = 0.5) -> None:
        super().__init__()
        self.margin = margin
        self.entities = nn.Parameter(torch.randn(len(graph.entities), width) * width**-0.5)
        self.relations = nn.Parameter(torch.zeros(len(graph.relations), width))

    def vectors(self, entities: Tensor | None = None) -> Tensor:
        """Entities lie on the unit sphere, so that the loss cannot be lowered by stretching the space."""
        chosen = self.entities if entities is None else self.entities.index_select(0, entities)
        return nn.functional.normalize(chosen, dim=-1)

    def loss(self, batch: Sequence[Example]) -> Tensor:
        """A true triple should be nearer, by the margin, than one whose head or tail is a random entity."""
        device = self.entities.device
        heads, relations, tails = torch.tensor([example.rows[0].tokens for example in batch], device=device).T
        others = torch.randint(len(self.entities), (_CORRUPTIONS,), device=device)
        head, tail, other = self.vectors(torch.cat([heads, tails, others])).split([len(batch)] * 2 + [len(others)])
        step = self.relations.index_select(0, relations)
        true = (head + step - tail).norm(dim=1).repeat(2)
        corrupted = torch.cdist(torch.cat([head + step, tail - step]), other)
        return (self.margin + true[:, None] - corrupted).relu().mean()

    @torch.no_grad()
    def nearness(self, given: np.ndarray, relations: np.ndarray, direction: int) -> np.ndarray:
        """(question, entity): how well each entity fits as the tail (`direction` 1) or the head (-1)."""
        vectors = self.vectors()
        return ((vectors[given] + direction * self.relations[relations]) @ vectors.T).cpu().numpy()


def popularity(triples: np.ndarray, n_entities: int) -> Callable[[np.ndarray, np.ndarray, int], np.ndarray]:
    """The baseline for `nearness`: how often each entity is at that end of the relation."""
    counts = np.zeros((2, triples[:, 1].max() + 1, n_entities), np.float32)
    for end in (0, 1):
        np.add.at(counts[end], (triples[:, 1], triples[:, 2 * end]), 1)
    return lambda _, relations, direction: counts[int(direction > 0), relations]


def filtered_ranks(
    nearness: Callable[[np.ndarray, np.ndarray, int], np.ndarray], tested: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """(triple, 2): the rank of the true tail and head among entities that make no `known` triple. Ties share ranks."""
    ranks = np.empty((len(tested), 2))
    for side, (direction, given, asked) in enumerate([(1, 0, 2), (-1, 2, 0)]):
        both = np.concatenate([known, tested])
        true = pd.Series(both[:, asked]).groupby([both[:, given], both[:, 1]]).indices
        for start in range(0, len(tested), _RANKED_AT_ONCE):
            part = tested[start : start + _RANKED_AT_ONCE]
            for at, (triple, scores) in enumerate(
                zip(part, nearness(part[:, given], part[:, 1], direction), strict=True)
            ):
                own = scores[triple[asked]]
                scores[both[true[triple[given], triple[1]], asked]] = -np.inf
                ranks[start + at, side] = 1 + np.count_nonzero(scores > own) + np.count_nonzero(scores == own) / 2
    return ranks
