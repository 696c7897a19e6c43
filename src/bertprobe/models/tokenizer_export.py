"""Turning a `plain_copy` back into a Transformers tokenizer that gives the same ids, also once it is saved."""

from typing import Any

import transformers
from tokenizers import Tokenizer


def get_tokenizer_settings(tokenizer: Any, plain_tokenizer: Tokenizer) -> dict[str, Any]:
    """Return what the Transformers `tokenizer` holds beside its backend, as keyword arguments for `export_tokenizer`.

    A token that `plain_tokenizer` matches in text gets no special role, as that would stop it from being matched.
    """
    special_tokens = [token.content for token in plain_tokenizer.get_added_tokens_decoder().values() if token.special]
    roles = {role: token for role, token in tokenizer.special_tokens_map.items() if token in special_tokens}
    return roles | {
        name: getattr(tokenizer, name) for name in ("model_input_names", "model_max_length", "padding_side")
    }


def export_tokenizer(plain_tokenizer: Tokenizer, settings: dict[str, Any]) -> Any:
    """Return a generic Transformers tokenizer. A model's own class would rebuild its normalizer when it is loaded."""
    return transformers.PreTrainedTokenizerFast(tokenizer_object=plain_tokenizer, split_special_tokens=True, **settings)
