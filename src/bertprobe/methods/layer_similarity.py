"""Linear centered kernel alignment (CKA) between the layers of two models, in one pass over a corpus."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from bertprobe.errors import InputError
from bertprobe.models.alignment import Encoded, Sentence, as_list
from bertprobe.models.encoder import Encoder, Layers
from bertprobe.models.kernels import product

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_WORDS_AT_ONCE = 4_096
_MIN_WORD_COUNT = 4  # the unbiased estimator divides by n - 3


@dataclass(repr=False)
class LayerSimilarity:
    """The result of `compare_layers`."""

    #: Debiased linear CKA (first model's layers, second model's layers). NaN for a layer that does not vary.
    matrix: np.ndarray
    first_model: str
    second_model: str
    first_layers: list[int]
    second_layers: list[int]
    #: How many word occurrences were compared.
    word_count: int

    @property
    def table(self) -> pd.DataFrame:
        """A row per pair of layers: `first_layer`, `second_layer` and `cka`."""
        index = pd.MultiIndex.from_product(
            [self.first_layers, self.second_layers], names=["first_layer", "second_layer"]
        )
        return pd.DataFrame({"cka": self.matrix.ravel()}, index).reset_index()

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the matrix as a heat map, on `ax` or in a new figure."""
        import matplotlib as mpl

        from bertprobe.report import figures

        with mpl.rc_context(figures.style()):
            ax = ax or figures.panels(height=4.6)[1][0]
            image = ax.imshow(self.matrix, vmin=0, vmax=1, origin="lower", cmap="viridis")
            for axis, name, layers in [
                (ax.yaxis, self.first_model, self.first_layers),
                (ax.xaxis, self.second_model, self.second_layers),
            ]:
                step = 1 + len(layers) // 17
                axis.set_ticks(range(0, len(layers), step), list(map(str, layers[::step])))
                axis.set_label_text(f"Layer of {name}")
            ax.grid(False)
            figure: Any = ax.figure
            figure.colorbar(image, ax=ax, label="Linear CKA")
        return figure

    def __repr__(self) -> str:
        matrix = pd.DataFrame(self.matrix, self.first_layers, self.second_layers).round(2).to_string()
        return (
            f"Linear CKA on {self.word_count:,} words; rows: {self.first_model}, columns: {self.second_model}\n{matrix}"
        )


def compare_layers(
    first_model: Encoder,
    second_model: Encoder,
    sentences: str | Iterable[Sentence],
    *,
    first_layers: Layers = None,
    second_layers: Layers = None,
) -> LayerSimilarity:
    """Measure how similar each layer of one model is to each layer of another, on the same words.

    This is linear CKA (Kornblith et al. 2019) with the unbiased estimator of HSIC (Song et al. 2012), so unrelated
    layers score about 0 however few the words are. It is exact over the corpus. Memory is one covariance matrix for
    each pair of layers, 0.4 GB in all for two models of BERT-base's size.

    Args:
        first_model: Any loaded model.
        second_model: Another, or the same. Tokenizers and hidden sizes may differ.
        sentences: As in `word_vectors`. A word's vector is the mean of its tokens.
        first_layers: The layers of `first_model`. By default all.
        second_layers: The layers of `second_model`. By default all.

    Returns:
        The similarities, as `.matrix`, `.table` and `.plot()`.

    Raises:
        InputError: A sentence cannot be run, or there are fewer than four words.
    """
    inputs, models = as_list(sentences), (first_model, second_model)
    layers = first_model.resolve_layers(first_layers), second_model.resolve_layers(second_layers)
    encoded = [model.encode(inputs) for model in models]
    word_counts = np.array([len(sentence.spans) for sentence in encoded[0]], int)
    if word_counts.sum() < _MIN_WORD_COUNT:
        raise InputError(f"sentences holds {word_counts.sum()} words, and CKA needs at least {_MIN_WORD_COUNT}.")
    chunk_ids, accumulator = word_counts.cumsum() // _WORDS_AT_ONCE, CkaAccumulator()
    for indices in np.split(np.arange(len(inputs)), np.flatnonzero(np.diff(chunk_ids)) + 1):
        chunks = [items[indices[0] : indices[-1] + 1] for items in encoded]
        first_vectors, second_vectors = map(_extract_vectors, models, chunks, layers)
        accumulator.add(first_vectors, second_vectors.to(first_vectors.device))
    return LayerSimilarity(accumulator.compute(), first_model.name, second_model.name, *layers, int(word_counts.sum()))


def _extract_vectors(model: Encoder, encoded: Sequence[Encoded], layers: list[int]) -> Tensor:
    """Return (layer, dim, word) on the model's device, with the words in input order."""
    vectors_by_index = {
        index: vectors
        for batch in model.stream(encoded, layers)
        for index, vectors in zip(batch.indices, batch.vectors.split(batch.sizes), strict=True)
    }
    return torch.cat([vectors_by_index.pop(index) for index in range(len(encoded))]).permute(1, 2, 0).contiguous()


class CkaAccumulator:
    """Accumulates the three HSIC terms of CKA from chunks of paired vectors, each (layer, dim, item)."""

    def __init__(self) -> None:
        self._shifts: list[Tensor] = []
        self._between = _HsicSums()
        self._within: dict[tuple[int, int], _HsicSums] = {}

    def add(self, first: Tensor, second: Tensor) -> None:
        # HSIC is invariant to a shift, and removing most of the mean avoids cancellation in float32.
        self._shifts = self._shifts or [vectors.mean(2, keepdim=True) for vectors in (first, second)]
        first, second = first - self._shifts[0], second - self._shifts[1]
        self._between.add(first, second)
        for side, vectors in enumerate((first, second)):
            for index, layer in enumerate(vectors.split(1)):
                self._within.setdefault((side, index), _HsicSums()).add(layer, layer)

    def compute(self) -> np.ndarray:
        """Return CKA (first's layers, second's layers)."""
        between = self._between.compute()
        within = torch.cat([sums.compute()[0] for sums in self._within.values()])
        return (between / torch.outer(within[: len(between)], within[len(between) :]).sqrt()).cpu().numpy()


class _HsicSums:
    """The sums over items from which the unbiased HSIC of linear kernels K and L follows, for all pairs of layers."""

    def __init__(self) -> None:
        self._count = 0
        self._sums: dict[Any, Tensor] = {}

    def add(self, first: Tensor, second: Tensor) -> None:
        first_norms, second_norms = first.square().sum(1), second.square().sum(1)
        self._count += first.shape[2]
        self._accumulate("x", first.sum(2).double())
        self._accumulate("y", second.sum(2).double())
        self._accumulate("|x|²", first_norms.double().sum(1))
        self._accumulate("|y|²", second_norms.double().sum(1))
        self._accumulate("|x|²|y|²", first_norms.double() @ second_norms.double().T)
        self._accumulate("x|y|²", (first @ second_norms.T).double())
        self._accumulate("y|x|²", (second @ first_norms.T).double())
        for index, layer in enumerate(first):
            self._accumulate(("xy", index), product(layer, second.flatten(0, 1)).unflatten(1, second.shape[:2]))

    def compute(self) -> Tensor:
        """Equation 5 of Song et al. (2012), with the diagonals of K and L set to 0, without its constant factor."""
        sums, count = self._sums, self._count
        traces, row_products = [], []
        for index, first_sum in enumerate(sums["x"]):
            covariance = sums["xy", index].double()
            traces.append(covariance.square().sum((0, 2)))
            row_products.append(torch.einsum("d,dje,je->j", first_sum, covariance, sums["y"]))
        trace = torch.stack(traces) - sums["|x|²|y|²"]
        totals = torch.outer(sums["x"].square().sum(1) - sums["|x|²"], sums["y"].square().sum(1) - sums["|y|²"])
        row_product = (
            torch.stack(row_products)
            - torch.einsum("id,idj->ij", sums["x"], sums["x|y|²"])
            - torch.einsum("je,jei->ij", sums["y"], sums["y|x|²"])
            + sums["|x|²|y|²"]
        )
        return trace + totals / ((count - 1) * (count - 2)) - 2 * row_product / (count - 2)

    def _accumulate(self, name: Any, value: Tensor) -> None:
        self._sums[name] = self._sums[name].add_(value) if name in self._sums else value
