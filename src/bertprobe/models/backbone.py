"""A Transformers encoder or decoder behind the `Encoder` interface."""

import copy
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from bertprobe.errors import InputError
from bertprobe.models.alignment import Span, Tokenized, Unit, find_unknown_words, tokenize
from bertprobe.models.batching import padded
from bertprobe.models.encoder import Encoder, Tokens
from bertprobe.models.kernels import Precision
from bertprobe.models.locking import get_network_lock
from bertprobe.models.tokenization import Ids, plain_copy
from bertprobe.models.trials import measure_behaviour

_TRIAL_LENGTH = 8


class _DeepEnough(Exception):
    """Leaves a forward pass once the layers asked for are in hand."""


class _TokenizerSnapshot(NamedTuple):
    """What is derived from the `source` tokenizer while it has these `added_token_ids`."""

    source: Any
    added_token_ids: set[int]
    plain: Tokenizer
    token_count: int


class Backbone(Encoder):
    """A network with its tokenizer, and the forward pass on which vectors, scores and attention are built."""

    network: Any

    def __init__(
        self,
        name: str,
        network: Any,
        tokenizer: Any,
        *,
        revision: str,
        is_decoder: bool,
        has_head: bool,
        precision: Precision,
    ) -> None:
        self.name, self.network, self.tokenizer, self.precision = name, network, tokenizer, precision
        self.revision, self.has_head = revision, has_head
        self.n_layers, self.width = network.config.num_hidden_layers, network.config.hidden_size
        self.max_tokens = position_limit(network, tokenizer)
        self.unknown_token = tokenizer.unk_token_id
        self._loaded_added_token_ids = set(tokenizer.backend_tokenizer.get_added_tokens_decoder())
        self._snapshot: _TokenizerSnapshot | None = None
        self.pad_id = pad_id if (pad_id := tokenizer.pad_token_id or 0) < self.n_tokens else 0
        behaviour = measure_behaviour(name, self._compute_trial_states, self._select_trial_tokens(), self.pad_id)
        self.allows_padding, self.is_decoder = behaviour.allows_padding, is_decoder and behaviour.is_causal
        # XLNet is registered as a causal language model, but attends in both directions.
        self._has_unsupported_head = is_decoder and not behaviour.is_causal
        _remove_recording_hooks(network)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the snapshot from a copy or a pickle, as a serialized `Tokenizer` loses `encode_special_tokens`."""
        _remove_recording_hooks(self.network)
        return vars(self) | {"_snapshot": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # Transformers returns hidden states only for the classes whose constructor has run in this process.
        with torch.device("meta"):
            type(self.network)(copy.deepcopy(self.network.config))

    @property
    def plain_tokenizer(self) -> Tokenizer:
        """The `plain_copy` of `tokenizer`, with any tokens that were added after loading."""
        return self._get_snapshot().plain

    @property
    def n_tokens(self) -> int:
        """The number of tokens that have both an id and an embedding."""
        return min(self._get_snapshot().token_count, self.network.config.vocab_size)

    def cache_key(self) -> list[Any]:
        settings = [self.network.config.to_json_string(), self.max_tokens, self.has_head]
        return [*super().cache_key(), *settings, self.plain_tokenizer.to_str(), self.tokenizer.special_tokens_map]

    def check_head(self) -> None:
        if not self.has_head:
            raise InputError(f"{self.name} was saved without a language-model head. Load a pre-trained checkpoint.")
        if self._has_unsupported_head or not (self.is_decoder or self.tokenizer.mask_token):
            raise InputError(
                f"{self.name} ({self.network.config.model_type}) is neither a causal language model nor a masked one "
                "with a mask token, so it cannot score words. Choose a model like BERT or GPT-2."
            )

    def check_token_id(self, token_id: int) -> None:
        check_embedding_exists(self.name, self.network, self.tokenizer.backend_tokenizer, token_id)

    def inputs(self, rows: Sequence[Tokens], second_segment_starts: Sequence[int | None] = ()) -> dict[str, Tensor]:
        """A padded batch, as keyword arguments for `network`. It has segment ids only if some row is a pair."""
        self.check_token_id(max(chain.from_iterable(rows)))
        return padded(rows, self.pad_id, self.device, second_segment_starts)

    def states(self, inputs: dict[str, Tensor], depth: int) -> Sequence[Tensor]:
        """Layers 0 to at least `depth` for a padded batch, each (sentence, position, dim)."""
        with get_network_lock(self.network):
            if depth < self.n_layers and self.blocks:
                return self._block_inputs(list(self.blocks)[: depth + 1], inputs)
            return self.network.base_model(**inputs, output_hidden_states=True).hidden_states

    @cached_property
    def blocks(self) -> nn.ModuleList:
        """The stack whose inputs are this model's `hidden_states`, found by trial. Empty if there is none."""
        inputs = self.inputs([self._select_trial_tokens()])
        expected = self.states(inputs, self.n_layers)[:-1]
        for module in self.network.base_model.modules():
            if isinstance(module, nn.ModuleList) and len(module) == self.n_layers:
                found = self._block_inputs(list(module), inputs)
                if len(found) == len(expected) and all(map(torch.equal, found, expected)):
                    return module
        return nn.ModuleList()

    def _get_snapshot(self) -> _TokenizerSnapshot:
        snapshot, added_token_ids = self._snapshot, set(self.tokenizer.backend_tokenizer.get_added_tokens_decoder())
        if snapshot is None or snapshot.source is not self.tokenizer or snapshot.added_token_ids != added_token_ids:
            plain = plain_copy(self.tokenizer, added_token_ids - self._loaded_added_token_ids)
            snapshot = self._snapshot = _TokenizerSnapshot(self.tokenizer, added_token_ids, plain, len(self.tokenizer))
        return snapshot

    def _select_trial_tokens(self) -> Ids:
        """Return distinct ids from the middle of the vocabulary, away from the special tokens at either end."""
        return tuple(range(self.n_tokens // 2, self.n_tokens)[: min(_TRIAL_LENGTH, self.max_tokens)])

    @torch.no_grad()
    def _compute_trial_states(self, rows: Sequence[Ids], pad_id: int) -> Tensor:
        inputs = padded(rows, pad_id, self.device)
        problem = f"bertprobe cannot run {self.name} ({self.network.config.model_type})"
        try:
            with torch.autocast(self.device.type, enabled=False):  # the trials' tolerances assume float32
                states = self.states(inputs, self.n_layers)
        except Exception as error:
            raise InputError(f"{problem}: a forward pass on token ids raised {error!r:.200}.") from error
        if [state.shape for state in states] != [(*inputs["input_ids"].shape, self.width)] * (self.n_layers + 1):
            raise InputError(f"{problem}: it does not return one vector of size {self.width} per token and layer.")
        return torch.stack(list(states))

    def _tokenize(self, texts: Sequence[tuple[str, list[Span]]], unit: Unit) -> list[Tokenized]:
        return tokenize(self.plain_tokenizer, [text for text, _ in texts], unit)

    def _find_unknown_words(self, texts: Sequence[str]) -> list[str]:
        return find_unknown_words(self.plain_tokenizer, texts, self.tokenizer.unk_token_id)

    def _states(self, rows: Sequence[Tokens], depth: int) -> Sequence[Tensor]:
        return self.states(self.inputs(rows), depth)

    def _block_inputs(self, blocks: Sequence[nn.Module], inputs: dict[str, Tensor]) -> list[Tensor]:
        """What goes into each block. The pass stops before the last one runs."""
        states: list[Tensor] = []

        def keep(block: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
            states.append(args[0] if args else kwargs.get("hidden_states", torch.empty(0)))
            if len(states) == len(blocks):
                raise _DeepEnough

        with get_network_lock(self.network), ExitStack() as hooks, suppress(_DeepEnough):
            for block in blocks:
                hooks.enter_context(block.register_forward_pre_hook(keep, with_kwargs=True))
            self.network.base_model(**inputs)
        return states


def _remove_recording_hooks(network: nn.Module) -> None:
    """Remove Transformers' hooks for `hidden_states`, which cannot be pickled. It installs them again on demand."""
    with get_network_lock(network):
        for module in network.modules():
            vars(module).pop("_output_capturing_hooks_installed", None)
            for key, hook in list(module._forward_hooks.items()):
                if getattr(hook, "__module__", None) == "transformers.utils.output_capturing":
                    del module._forward_hooks[key]


def check_embedding_exists(name: str, network: Any, tokenizer: Tokenizer, token_id: int) -> None:
    """Refuse an id past the embedding table, which on a GPU would abort every later call in the process."""
    if token_id >= network.config.vocab_size:
        raise InputError(
            f"The token {tokenizer.id_to_token(token_id)!r} (id {token_id}) was added to the tokenizer, but {name} has "
            f"only {network.config.vocab_size} embeddings. Call resize_token_embeddings(len(tokenizer)) on the network."
        )


def position_limit(network: Any, tokenizer: Any) -> int:
    limits = [tokenizer.model_max_length, getattr(network.config, "max_position_embeddings", 0)]
    table = getattr(getattr(network.base_model, "embeddings", None), "position_embeddings", None)
    if isinstance(table, nn.Embedding) and table.padding_idx is not None:
        limits.append(table.num_embeddings - table.padding_idx - 1)  # RoBERTa counts on from its padding index
    return int(min(limit for limit in limits if limit and limit > 0))
