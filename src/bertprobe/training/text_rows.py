"""From a user's texts to rows of tokens, with nothing truncated or replaced in silence."""

import warnings
from collections.abc import Sequence
from typing import Any

from tokenizers import Tokenizer

from bertprobe.errors import InputError, excerpt
from bertprobe.models import alignment
from bertprobe.models.tokenization import normalize_text
from bertprobe.training.examples import Row


def tokenize_texts(
    texts: Sequence[Any],
    parameter: str,
    *,
    tokenizer: Tokenizer,
    max_tokens: int,
    unknown_token_id: int | None,
    truncate: bool,
) -> list[Row]:
    """Return each text's tokens. An error names the `parameter` and the position of the first invalid text."""

    def build_error(index: int, problem: str) -> InputError:
        return InputError(f"Row {index} of {parameter} ({excerpt(texts[index])}) {problem}.")

    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise build_error(index, "is not a string")
    character_limit, rows, truncated_count = alignment.get_character_limit(max_tokens), [], 0
    prefixes = [normalize_text(text[:character_limit]) for text in texts]
    for index, tokenized in enumerate(alignment.tokenize(tokenizer, prefixes, "sentence")):
        if not tokenized.token_count or prefixes[index].isspace():
            raise build_error(index, "is empty, or holds nothing that the tokenizer keeps")
        is_too_long = len(tokenized.tokens) > max_tokens or len(texts[index]) > character_limit
        if is_too_long and not truncate:
            limit = f"{max_tokens} tokens or {character_limit:,} characters that the model reads"
            raise build_error(index, f"is longer than the {limit}. Split it, or pass truncate=True to drop its end")
        if len(tokenized.tokens) > max_tokens:
            _, tokenized = alignment.cut([], tokenized, max_tokens)
        truncated_count += is_too_long
        rows.append(Row(tuple(tokenized.tokens)))
    if truncated_count:
        summary = f"{truncated_count:,} of {len(texts):,} rows of {parameter}"
        warnings.warn(f"{summary} were truncated to {max_tokens} tokens.", stacklevel=3)
    unknown_texts = [text for text, row in zip(prefixes, rows, strict=True) if unknown_token_id in row.tokens]
    if unknown_token_id is not None and unknown_texts:
        words = alignment.find_unknown_words(tokenizer, unknown_texts, unknown_token_id)
        summary = f"{len(unknown_texts):,} of {len(texts):,} rows of {parameter} hold the unknown token"
        warnings.warn(f"{summary}, for {excerpt(list(dict.fromkeys(words)), 200)}.", stacklevel=3)
    return rows
