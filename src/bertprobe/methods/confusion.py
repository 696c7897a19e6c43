"""Which labels does a model mistake for which?"""

from collections.abc import Mapping

import networkx as nx
import numpy as np
import pandas as pd

from bertprobe.report.intervals import Estimate, bootstrap


def confusion_matrix(table: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    """For each right `answer`, the share of its `guess`es that go to each label, with rows counted by `weight`."""
    shares = pd.crosstab(table["answer"], table["guess"], table["weight"], aggfunc="sum", normalize="index")
    return shares.reindex(index=labels, columns=labels, fill_value=0)


def confusion_graph(matrix: pd.DataFrame, threshold: float = 0.08) -> nx.Graph:
    """Two labels are joined if either is taken for the other more than `threshold` of the time."""
    strongest = np.maximum(matrix, matrix.T)
    graph = nx.from_pandas_adjacency(strongest.where(strongest > threshold, 0))
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    return graph


def clusters(graph: nx.Graph) -> list[list[str]]:
    """Girvan-Newman: cut the edge that most shortest paths use, again and again. Keep the most modular stage."""
    best = list(nx.connected_components(graph))
    if graph.number_of_edges():
        stages = [best, *nx.community.girvan_newman(graph)]
        best = max(stages, key=lambda stage: nx.community.modularity(graph, stage))
    return sorted(map(sorted, best), key=lambda members: (-len(members), members))


def errors_within_groups(table: pd.DataFrame, group_of: Mapping[str, str]) -> Estimate:
    """The percentage of errors that stay in the right label's group, and the same if guesses ignored the question.

    By chance, a wrong guess is drawn from all the model's wrong guesses, other than the right label. The interval
    is over `base`s.
    """
    errors = table[table["answer"] != table["guess"]]
    if errors.empty:
        return Estimate.stack([Estimate.exact(np.nan, 0)] * 2)
    codes, labels = pd.factorize(pd.concat([errors["answer"], errors["guess"]]))
    groups, bases = np.array([group_of.get(label, label) for label in labels]), pd.factorize(errors["base"])[0]
    alike, weights = groups[:, None] == groups, errors["weight"].to_numpy()

    def both(drawn: np.ndarray) -> np.ndarray:
        seen = np.zeros(alike.shape)
        np.add.at(seen, tuple(codes.reshape(2, -1)), drawn[bases] * weights)
        blind = seen.sum(0) * (1 - np.eye(len(labels)))
        blind *= np.nan_to_num(seen.sum(1) / blind.sum(1))[:, None]
        return 100 * np.array([seen[alike].sum(), blind[alike].sum()]) / seen.sum()

    return bootstrap(bases.max() + 1, both)
