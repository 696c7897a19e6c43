"""What every model offers: vectors for words and sentences, streamed batch by batch."""

import warnings
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from bertprobe.errors import InputError, check_choice, excerpt
from bertprobe.models import alignment
from bertprobe.models.alignment import Encoded, Pool, Sentence, Span, Tokenized, Unit, Unusable
from bertprobe.models.batching import like_length_batches
from bertprobe.models.cache import added_hooks
from bertprobe.models.kernels import Kernels, Precision
from bertprobe.models.locking import get_network_lock
from bertprobe.models.pooling import Batch, SpanTable, scatter_to_host
from bertprobe.progress import progress

Layers = int | Iterable[int] | None
Tokens = tuple[Any, ...]
Output = TypeVar("Output")

_TOKENIZED_AT_ONCE = 4_096
_POOLED_AT_ONCE = 2_048


class Encoder(ABC):
    """A model that gives each token a vector at layers 0 (the embeddings) to `n_layers`."""

    name: str
    revision: str
    network: nn.Module
    n_layers: int
    width: int
    max_tokens: int
    precision: Precision = "float32"
    unknown_token: int | None = None
    #: False if padding changes the model's output. A batch then holds sequences of one length only.
    allows_padding = True

    @abstractmethod
    def _tokenize(self, texts: Sequence[tuple[str, list[Span]]], unit: Unit) -> list[Tokenized]:
        """Tokens for each text, which comes with the ranges of its words."""

    @abstractmethod
    def _states(self, rows: Sequence[Tokens], depth: int) -> Sequence[Tensor]:
        """Layers 0 to at least `depth`, each (sentence, position, dim), padded on the right."""

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def __repr__(self) -> str:
        return f"<{self.name}: {self.n_layers} layers, {self.width} wide, {self.precision} on {self.device}>"

    def cache_key(self) -> list[Any]:
        """All that decides this model's output. It is read afresh each time, as weights can change in place."""
        settings = [self.name, self.precision, self.device.type, self.network.training]
        return [*settings, added_hooks(self.network), dict(self.network.state_dict())]

    def word_vectors(
        self, sentences: str | Iterable[Sentence], layers: Layers = None, pool: Pool = "mean", *, truncate: bool = False
    ) -> list[NDArray[np.float32]]:
        """For each sentence, an array (layer, word, dim).

        A sentence is a list of words, or a string whose words are the text between spaces. `pool` joins a word's
        pieces: their `"mean"`, the `"first"` or the `"last"`. A sentence that is too long is an error, unless
        `truncate` is set: then its end is dropped, with a warning that counts such sentences.
        """
        check_choice("pool", pool, Pool)
        encoded = [sentence.pooled(pool) for sentence in self.encode(sentences, "spaced", truncate=truncate)]
        layer_indices, word_counts = (
            self.resolve_layers(layers),
            np.array([len(sentence.spans) for sentence in encoded], int),
        )
        row_counts = word_counts * len(layer_indices)
        ends = row_counts.cumsum()
        # One allocation can get huge pages, and so takes fewer page faults than many small arrays.
        rows = np.empty((row_counts.sum(), self.width), np.float32)
        scatter_to_host(self.stream(encoded, layer_indices), rows, ends - row_counts, word_counts)
        return [
            rows[end - count * len(layer_indices) : end].reshape(len(layer_indices), count, self.width)
            for end, count in zip(ends.tolist(), word_counts.tolist(), strict=True)
        ]

    def sentence_vectors(
        self, sentences: str | Iterable[Sentence], layers: Layers = None, pool: Pool = "mean", *, truncate: bool = False
    ) -> NDArray[np.float32]:
        """One array (layer, sentence, dim).

        `pool` is the `"mean"` of the text's own tokens, the `"last"` of them, or the `"first"` position, which in
        an encoder is `[CLS]`. `truncate` is as in `word_vectors`.
        """
        check_choice("pool", pool, Pool)
        encoded = [sentence.whole(pool) for sentence in self.encode(sentences, "sentence", truncate=truncate)]
        return self.span_vectors(encoded, layers)[:, :, 0]

    def span_vectors(self, encoded: Sequence[Encoded], layers: Layers = None) -> NDArray[np.float32]:
        """One array (layer, sentence, span, dim), for sentences that each have the same number of spans."""
        layer_indices, span_count = self.resolve_layers(layers), len(encoded[0].spans) if encoded else 1
        if any(len(sentence.spans) != span_count for sentence in encoded):
            raise InputError(f"Every sentence in encoded must have {span_count} spans, as the first has.")
        result = np.empty((len(layer_indices), len(encoded), span_count, self.width), np.float32)
        first_rows, layer_strides = (
            span_count * np.arange(len(encoded)),
            np.full(len(encoded), span_count * len(encoded)),
        )
        scatter_to_host(self.stream(encoded, layer_indices), result.reshape(-1, self.width), first_rows, layer_strides)
        return result

    def encode(
        self, sentences: str | Iterable[Sentence], unit: Unit = "spaced", *, truncate: bool = False
    ) -> list[Encoded]:
        """Tokens and word positions for each sentence, or an error that names the first unusable one."""
        given = alignment.as_list(sentences)
        encoded = []
        for index, outcome in enumerate(self.try_encode(given, unit, truncate=truncate)):
            if isinstance(outcome, Unusable):
                raise InputError(f"Sentence {index} ({excerpt(given[index])}) {outcome.detail}.")
            encoded.append(outcome)
        if truncate and (n_cut := sum(sentence.is_cut for sentence in encoded)):
            warnings.warn(f"{n_cut} of {len(given)} sentences were cut to {self.max_tokens} tokens.", stacklevel=3)
        if self.unknown_token is not None:
            self.warn_of_unknown_words([" ".join(item.words) for item in encoded if self.unknown_token in item.tokens])
        return encoded

    def warn_of_unknown_words(self, texts: Sequence[str]) -> None:
        """Issue one warning that counts and quotes the words in `texts` that the tokenizer does not know."""
        if words := self._find_unknown_words(texts) if texts else []:
            warnings.warn(
                f"{self.name} reads all or part of {len(words):,} word{'s' * (len(words) > 1)} as its unknown token, "
                f"so it cannot tell that text apart: {excerpt(list(dict.fromkeys(words)), 200)}",
                stacklevel=4,
            )

    def _find_unknown_words(self, texts: Sequence[str]) -> list[str]:
        return []

    def try_encode(
        self, sentences: str | Iterable[Sentence], unit: Unit = "spaced", *, truncate: bool = False
    ) -> Iterator[Encoded | Unusable]:
        """As `encode`, but an unusable sentence gives the reason in place of an error."""
        inputs, character_limit = alignment.as_list(sentences), alignment.get_character_limit(self.max_tokens)
        advice = "Split it, or pass truncate=True to drop its end"
        for start in range(0, len(inputs), _TOKENIZED_AT_ONCE):
            chunk = inputs[start : start + _TOKENIZED_AT_ONCE]
            texts = [
                alignment.text_and_words(item, unit, character_limit) for item in chunk if not isinstance(item, Encoded)
            ]
            prefixes = [(text[:character_limit], ranges) for text, ranges in texts]
            pending = zip(texts, self._tokenize(prefixes, unit), strict=True)
            for sentence in chunk:
                if isinstance(sentence, Encoded):
                    yield sentence if len(sentence.tokens) <= self.max_tokens else self.too_long(sentence.tokens)
                    continue
                (text, ranges), tokenized = next(pending)
                if is_cut := len(text) > character_limit or len(tokenized.tokens) > self.max_tokens:
                    error = self.too_long(tokenized.tokens, advice, len(text))
                    if len(tokenized.tokens) > self.max_tokens:
                        ranges, tokenized = alignment.cut(ranges, tokenized, self.max_tokens)
                    if not truncate or not (ranges or unit in ("piece", "sentence")):
                        yield error
                        continue
                yield alignment.align(text[:character_limit], ranges, tokenized, unit, is_cut)

    def too_long(self, tokens: Sequence[Any], advice: str = "Shorten it", character_count: int = 0) -> Unusable:
        length, limit = f"{len(tokens)} tokens", str(self.max_tokens)
        if character_count > (character_limit := alignment.get_character_limit(self.max_tokens)):
            length, limit = f"{character_count:,} characters", f"{limit} tokens and {character_limit:,} characters"
        detail = f"has {length}, and {self.name} reads at most {limit}. {advice}"
        return Unusable(f"longer than {self.max_tokens} tokens", detail)

    def stream(self, encoded: Sequence[Encoded], layers: Layers = None) -> Iterator[Batch]:
        """The vector of every span, in batches of like length, so that a caller can reduce as it goes."""
        layer_indices, spans = self.resolve_layers(layers), SpanTable(encoded)
        tokens = [sentence.tokens for sentence in encoded]
        for members, states in self.run(tokens, lambda rows, _: self._states(rows, max(layer_indices))):
            # Many repeats can share one row, so pool a bounded number of them at a time.
            step = max(1, max(_POOLED_AT_ONCE, states[0].shape[:2].numel()) // states[0].shape[1])
            for start in range(0, len(members), step):
                yield spans.compute_means([states[layer] for layer in layer_indices], members[start : start + step])

    def run(
        self,
        tokens: Sequence[Tokens],
        forward: Callable[[list[Tokens], list[tuple[int, int]]], Output],
        limit: float = np.inf,
    ) -> Iterator[tuple[list[tuple[int, int]], Output]]:
        """Call `forward(rows, members)` on batches of the distinct sequences, with the fast kernels on.

        Yields `members` and the output. A member `(row, index)` says that `tokens[index]` is that row of the batch.
        `limit` caps the tokens in a batch.
        """
        copies = defaultdict(list)
        for index, sequence in enumerate(tokens):
            copies[sequence].append(index)
        distinct, indices_by_sequence = list(copies), list(copies.values())
        lengths = [len(sequence) for sequence in distinct]
        kernels = Kernels(self.device, self.precision, sum(lengths))
        batches = like_length_batches(
            lengths, self.device, limit, hidden_size=self.width, allow_padding=self.allows_padding
        )
        with progress(self.name, total=sum(lengths), unit=" tokens", unit_scale=True) as bar:
            for batch in batches:
                rows = [distinct[index] for index in batch]
                members = [
                    (row, index) for row, sequence in enumerate(batch) for index in indices_by_sequence[sequence]
                ]
                with get_network_lock(self.network), kernels.active():
                    output = forward(rows, members)
                yield members, output
                bar.update(sum(map(len, rows)))

    def resolve_layers(self, layers: Layers) -> list[int]:
        if layers is None:
            return list(range(self.n_layers + 1))
        chosen = list(layers) if isinstance(layers, Iterable) else [layers]
        if not chosen or not all(isinstance(layer, Integral) and 0 <= layer <= self.n_layers for layer in chosen):
            raise InputError(f"layers={layers!r}: {self.name} has layers 0 to {self.n_layers}. 0 is the embeddings.")
        return [int(layer) for layer in chosen]
