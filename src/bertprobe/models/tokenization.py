"""What a tokenizer does around and inside a text: its special tokens, its space markers and its vocabulary."""

import json
import unicodedata
from collections.abc import Collection
from typing import Any, NamedTuple

from tokenizers import Tokenizer
from tokenizers.models import Unigram

Ids = tuple[int, ...]

SPACE_MARKERS = ("Ġ", "▁")  # byte-level BPE, SentencePiece
_SPECIAL_PIECE_SCORE = -1_000.0  # a log-probability below that of any segmentation into characters


def normalize_text(text: str) -> str:
    """Return `text` in NFC, the form on which tokenizers are trained. macOS can save Hangul and accents in NFD."""
    return unicodedata.normalize("NFC", text)


def plain_copy(tokenizer: Any, matched_token_ids: Collection[int] = ()) -> Tokenizer:
    """A private copy of a Transformers tokenizer that never cuts or pads, and reads "[SEP]" as plain text.

    The added tokens in `matched_token_ids` are matched in the text even if they are special.
    """
    definition = tokenizer.backend_tokenizer.to_str()
    is_unigram = isinstance(tokenizer.backend_tokenizer.model, Unigram)
    if matched_token_ids or is_unigram:
        fields = json.loads(definition)
        for token in fields["added_tokens"]:
            token["special"] &= token["id"] not in matched_token_ids
            # A unigram model also has its special tokens as pieces, and would select "<s>" by its score of 0.
            if is_unigram and token["special"] and token["id"] < len(pieces := fields["model"]["vocab"]):
                pieces[token["id"]][1] = _SPECIAL_PIECE_SCORE
        definition = json.dumps(fields)
    plain = Tokenizer.from_str(definition)
    plain.no_truncation()
    plain.no_padding()
    plain.encode_special_tokens = True
    return plain


def find_special_tokens(tokenizer: Tokenizer) -> tuple[Ids, Ids]:
    """Return the ids that `tokenizer` puts before and after a single text."""
    encoding = tokenizer.encode("a")
    indices = [index for index, is_special in enumerate(encoding.special_tokens_mask) if not is_special]
    return tuple(encoding.ids[: indices[0]]), tuple(encoding.ids[indices[-1] + 1 :])


class PairSeparator(NamedTuple):
    """The ids between the texts of a pair, and the index among them at which segment id 1 starts, if it does."""

    ids: Ids
    second_segment_start: int | None


def find_pair_separator(tokenizer: Tokenizer) -> PairSeparator:
    encoding = tokenizer.encode("a", "a")
    opening, closing = find_special_tokens(tokenizer)
    text_length = len(tokenizer.encode("a", add_special_tokens=False))
    start, end = len(opening) + text_length, len(encoding) - len(closing) - text_length
    second_segment_start = encoding.type_ids.index(1) - start if 1 in encoding.type_ids else None
    return PairSeparator(tuple(encoding.ids[start:end]), second_segment_start)


def find_space_token_ids(tokenizer: Tokenizer) -> set[int]:
    """Return the ids of the tokens that are a space marker alone, and so hold no character of a word."""
    token_ids = (tokenizer.token_to_id(marker) for marker in SPACE_MARKERS)
    return {token_id for token_id in token_ids if token_id is not None and not tokenizer.decode([token_id]).strip()}


def format_token(tokenizer: Tokenizer, token_id: int) -> str:
    """Return a token as text. White space is quoted, and a part of a UTF-8 character is shown as bytes."""
    text = tokenizer.decode([token_id], skip_special_tokens=False)
    entry = str(tokenizer.id_to_token(token_id))
    if "\ufffd" not in text or "\ufffd" in entry:
        return text.strip() or repr(text)
    if entry.startswith("<0x"):  # SentencePiece's byte fallback
        return repr(bytes.fromhex(entry[3:-1]))
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    byte_values = {character: value for value, character in bytes_to_unicode().items()}
    return repr(bytes(byte_values[character] for character in entry))
