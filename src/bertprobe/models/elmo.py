"""ELMo (Peters et al. 2018) in PyTorch, read from the official weight files."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import torch
from torch import Tensor, nn

from bertprobe.data.sources import fetch_unpinned
from bertprobe.errors import LoadError
from bertprobe.models.alignment import Span, Tokenized, Unit, text_and_words
from bertprobe.models.batching import reversal
from bertprobe.models.encoder import Encoder, Tokens
from bertprobe.models.kernels import choose_device

OFFICIAL_ROOT = "https://allennlp.s3.amazonaws.com/models/elmo"
OFFICIAL = {"original": "2x4096_512_2048cnn_2xhighway", "small": "2x1024_128_2048cnn_1xhighway"}

_SENTENCE_START, _SENTENCE_END, _WORD_START, _WORD_END, _FILLER = range(256, 261)
State = tuple[Tensor, Tensor]


def _linear(matrix: Any, bias: Any = None) -> nn.Linear:
    """The files' matrices multiply from the right."""
    layer = nn.Linear(matrix.shape[0], matrix.shape[1], bias=bias is not None, device="meta")
    layer.weight = nn.Parameter(torch.tensor(matrix[()]).T.contiguous())
    if bias is not None:
        layer.bias = nn.Parameter(torch.tensor(bias[()]))
    return layer


class CharacterCnn(nn.Module):
    """A word's vector from its spelling alone."""

    def __init__(self, weights: h5py.File, options: dict[str, Any]) -> None:
        super().__init__()
        self.length = options["max_characters_per_token"]
        self.activation = getattr(torch, options["activation"])
        self.characters = nn.Parameter(torch.tensor(weights["char_embed"][()]))
        self.widths = [width for width, _ in options["filters"]]
        self.filters = nn.ModuleList(
            _linear(
                weights[f"CNN/W_cnn_{index}"][0].transpose(1, 0, 2).reshape(-1, count), weights[f"CNN/b_cnn_{index}"]
            )
            for index, (_, count) in enumerate(options["filters"])
        )
        highways = [weights[f"CNN_high_{index}"] for index in range(options["n_highway"])]
        self.gates = nn.ModuleList(_linear(group["W_carry"], group["b_carry"]) for group in highways)
        self.transforms = nn.ModuleList(_linear(group["W_transform"], group["b_transform"]) for group in highways)
        self.projection = _linear(weights["CNN_proj/W_proj"], weights["CNN_proj/b_proj"])

    def forward(self, words: Sequence[str | int]) -> Tensor:
        spellings = [[word] if isinstance(word, int) else word.encode()[: self.length - 2] for word in words]
        ids = [[_WORD_START, *word, _WORD_END, *[_FILLER] * (self.length - 2 - len(word))] for word in spellings]
        embedded = self.characters[torch.tensor(ids, device=self.characters.device)]
        windows = (embedded.unfold(1, width, 1).flatten(2) for width in self.widths)
        peaks = [layer(window).amax(1) for layer, window in zip(self.filters, windows, strict=True)]
        vectors = self.activation(torch.cat(peaks, dim=-1))
        for gate, transform in zip(self.gates, self.transforms, strict=True):
            vectors = vectors.lerp(transform(vectors).relu(), gate(vectors).sigmoid())
        return self.projection(vectors)


class ClippedLstm(nn.Module):
    """An LSTM with a projected output, and with its cell and its output clipped."""

    def __init__(self, weights: h5py.Group, options: dict[str, Any]) -> None:
        super().__init__()
        self.gates, self.projection = _linear(weights["W_0"], weights["B"]), _linear(weights["W_P_0"])
        self.cell_clip, self.output_clip = options["cell_clip"], options["proj_clip"]

    def forward(self, inputs: Tensor, state: State | None) -> tuple[Tensor, State]:
        sizes = (self.projection.out_features, self.projection.in_features)
        output, cell = state or (inputs.new_zeros(len(inputs), size) for size in sizes)
        outputs = []
        for step in inputs.unbind(1):
            admit, candidate, forget, emit = self.gates(torch.cat([step, output], dim=-1)).chunk(4, dim=-1)
            cell = (forget + 1).sigmoid() * cell + admit.sigmoid() * candidate.tanh()
            cell = cell.clamp(-self.cell_clip, self.cell_clip)
            output = self.projection(emit.sigmoid() * cell.tanh()).clamp(-self.output_clip, self.output_clip)
            outputs.append(output)
        return torch.stack(outputs, dim=1), (output, cell)


class ElmoNetwork(nn.Module):
    """A character CNN under two stacks of LSTMs, one for each direction, which never mix."""

    def __init__(self, weights: h5py.File, options: dict[str, Any]) -> None:
        super().__init__()
        self.options = options
        self.words = CharacterCnn(weights, options["char_cnn"])
        self.lstms = nn.ModuleDict(
            {
                f"{direction}-{layer}": ClippedLstm(
                    weights[f"RNN_{direction}/RNN/MultiRNNCell/Cell{layer}/LSTMCell"], options["lstm"]
                )
                for direction in (0, 1)
                for layer in range(options["lstm"]["n_layers"])
            }
        )

    def forward(self, rows: Sequence[Tokens], carried: dict[str, State] | None = None) -> list[Tensor]:
        """All layers. Pass one `carried` dict with each single sentence in turn to carry the LSTMs' state on."""
        carried = {} if carried is None else carried
        lengths = [len(row) for row in rows]
        embedded = self.words([word for row in rows for word in row]).split(lengths)
        inputs = nn.utils.rnn.pad_sequence(list(embedded), batch_first=True)
        reverse = reversal(lengths)
        forward, backward = self._stack(0, inputs, carried), self._stack(1, inputs[reverse], carried)
        return [torch.cat([left, right[reverse]], dim=-1) for left, right in zip(forward, backward, strict=True)]

    def _stack(self, direction: int, inputs: Tensor, carried: dict[str, State]) -> list[Tensor]:
        layers = [inputs]
        for layer in range(self.options["lstm"]["n_layers"]):
            key = f"{direction}-{layer}"
            outputs, carried[key] = self.lstms[key](layers[-1], carried.get(key))
            layers.append(outputs + layers[-1] if layer and self.options["lstm"]["use_skip_connections"] else outputs)
        return layers


class Elmo(Encoder):
    """ELMo behind the `Encoder` interface. Each sentence starts from a zero state, so order does not matter."""

    network: ElmoNetwork

    def __init__(self, name: str, network: ElmoNetwork) -> None:
        self.name, self.revision, self.network = "ELMo", name, network
        self.n_layers, self.width = network.options["lstm"]["n_layers"], 2 * network.options["lstm"]["projection_dim"]
        self.max_tokens = 2_048

    def cache_key(self) -> list[Any]:
        return [*super().cache_key(), self.network.options]

    def _tokenize(self, texts: Sequence[tuple[str, list[Span]]], unit: Unit) -> list[Tokenized]:
        results = []
        for text, ranges in texts:
            ranges = ranges or text_and_words(text, "spaced")[1]
            words = [text[start:end] for start, end in ranges]
            results.append(Tokenized([_SENTENCE_START, *words, _SENTENCE_END], 1, len(words), ranges, words))
        return results

    def _states(self, rows: Sequence[Tokens], depth: int) -> Sequence[Tensor]:
        return self.network(rows)


def load_elmo(source: str | os.PathLike[str] = "original", device: str | torch.device | None = None) -> Elmo:
    """ELMo from a folder with its `*options.json` and `*weights.hdf5`, or downloaded: `"original"` or `"small"`."""
    endings = ("options.json", "weights.hdf5")
    if name := OFFICIAL.get(str(source)):
        files = [fetch_unpinned(f"{OFFICIAL_ROOT}/{name}/elmo_{name}_{end}", f"elmo/{name}_{end}") for end in endings]
    else:
        folder = Path(source).expanduser()
        name, files = folder.resolve().name, [path for end in endings for path in folder.glob(f"*{end}")]
        if [path.suffix for path in files] != [".json", ".hdf5"]:
            raise LoadError(f"{source} is not 'original', 'small' or a folder with one *{' and one *'.join(endings)}.")
    try:
        with h5py.File(files[1]) as weights:
            network = ElmoNetwork(weights, json.loads(files[0].read_bytes()))
    except (OSError, KeyError, ValueError) as error:
        raise LoadError(f"{files[0]} or {files[1]} is damaged ({error}). Delete both and fetch them again.") from None
    return Elmo(name, network.to(choose_device(device)).eval())
