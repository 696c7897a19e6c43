"""From text to tokens, and from each word to the tokens that spell it."""

import operator
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple

import regex

from bertprobe.errors import InputError, excerpt
from bertprobe.models.tokenization import find_space_token_ids, find_special_tokens, normalize_text

Span = tuple[int, int]
Pool = Literal["mean", "first", "last"]
# What gets a vector: text between spaces, the same with punctuation split off, a token, or the sentence.
Unit = Literal["spaced", "word", "piece", "sentence"]

_SPACED = re.compile(r"\S+")
# An English clitic, a run of letters, or a run of other signs. An invisible format character never starts a word.
_WORD = regex.compile(r"(?<=\w)['’](?:s|t|d|m|re|ve|ll)\b|(?!\p{Cf})\w[\w\p{Cf}]*|(?:(?![\w\s\p{Cf}])\X)+")

# Tokenizing takes over 200 bytes of memory for each character, so a text's length is checked first.
_MAX_CHARACTERS_PER_TOKEN = 100
_MAX_CHARACTERS = 1_000_000


class Encoded(NamedTuple):
    """A sentence ready to run: word `i` is the mean of the positions `range(*spans[i])`."""

    tokens: tuple[Any, ...]
    words: tuple[str, ...]
    spans: tuple[Span, ...]
    is_cut: bool = False

    def pooled(self, pool: Pool) -> "Encoded":
        """The same sentence, with each span narrowed to the positions that `pool` reads."""
        if pool == "mean":
            return self
        starts = [start if pool == "first" else end - 1 for start, end in self.spans]
        return Encoded(self.tokens, self.words, tuple((start, start + 1) for start in starts), self.is_cut)

    def whole(self, pool: Pool) -> "Encoded":
        """The same sentence with one span, for all of it. `"first"` is the very first position, such as `[CLS]`."""
        span = (0 if pool == "first" else self.spans[0][0], self.spans[-1][1])
        return self if pool == "mean" and len(self.spans) == 1 else self._replace(spans=(span,)).pooled(pool)


class TextWithRanges(NamedTuple):
    """An NFC text, with the character ranges that take the place of its words."""

    text: str
    ranges: list[Span]

    def __repr__(self) -> str:
        return repr(self.text)


Sentence = str | Sequence[str] | Encoded | TextWithRanges


class Tokenized(NamedTuple):
    """A tokenizer's output. The text's own `token_count` tokens follow `leading` special tokens.

    `offsets` and `pieces` describe the text's own tokens, and may be empty for a unit that does not need them.
    """

    tokens: Sequence[Any]
    leading: int
    token_count: int
    offsets: Sequence[Span] = ()
    pieces: Sequence[str] = ()


class Unusable(NamedTuple):
    """Why a sentence cannot be run: a `reason` to count by, and the `detail` for a message."""

    reason: str
    detail: str


def as_list(sentences: str | Iterable[Any]) -> list[Any]:
    """One bare string is one sentence, never one per character."""
    if hasattr(sentences, "columns"):
        raise InputError("Expected sentences but got a table. Pass one column of it, such as table['text'].")
    if not isinstance(sentences, Iterable):
        raise InputError(f"Expected sentences but got {excerpt(sentences)}. To read a file, use read_sentences.")
    return [sentences] if isinstance(sentences, str | Encoded) else list(sentences)


def get_character_limit(max_tokens: int) -> int:
    """Return the length of the longest text that is tokenized for a model that reads `max_tokens` tokens."""
    return min(_MAX_CHARACTERS, _MAX_CHARACTERS_PER_TOKEN * max_tokens)


def text_and_words(sentence: object, unit: Unit, character_limit: int = _MAX_CHARACTERS) -> tuple[str, list[Span]]:
    """The NFC text that the model sees, and the character range of each word that ends within `character_limit`.

    A string has no ranges if `unit` does not need words.
    """
    if isinstance(sentence, TextWithRanges):
        text, ranges = sentence
    elif isinstance(sentence, str):
        text = normalize_text(sentence)
        if unit in ("sentence", "piece"):
            return text, []
        matches = (_WORD if unit == "word" else _SPACED).finditer(text, 0, character_limit + 1)
        ranges = [match.span() for match in matches]
    else:
        words: list[Any] = list(sentence) if isinstance(sentence, Iterable) else [sentence]
        if not all(isinstance(word, str) for word in words):
            raise InputError(f"A sentence is a string or a list of words, but one is {excerpt(sentence)}.")
        words = list(map(normalize_text, words))
        text, ranges, start = " ".join(words), [], 0
        for word in words:
            ranges.append((start, start + len(word)))
            start += len(word) + 1
    return text, ranges if len(text) <= character_limit else [span for span in ranges if span[1] <= character_limit]


def attach_ranges(sentence_index: int, text: object, spans: Any) -> TextWithRanges:
    """Validate a user's `(start, end)` ranges into `text`, and move them to the same characters of its NFC form."""
    if not isinstance(text, str):
        raise InputError(f"sentences[{sentence_index}]={excerpt(text)} must be a string, as spans index characters.")
    try:
        ranges = [(operator.index(start), operator.index(end)) for start, end in spans]
    except (TypeError, ValueError):
        raise InputError(
            f"spans[{sentence_index}]={excerpt(spans)} must be a list of (start, end) pairs of integers."
        ) from None
    for start, end in ranges:
        if not 0 <= start < end <= len(text) or not text[start:end].strip():
            raise InputError(
                f"spans[{sentence_index}] holds ({start}, {end}), which must satisfy 0 <= start < end <= {len(text)} "
                f"and cover more than white space in {excerpt(text)}."
            )
    if (normalized := normalize_text(text)) != text:
        ranges = [
            (len(normalize_text(text[: start + 1])) - 1, len(normalize_text(text[:end]))) for start, end in ranges
        ]
    return TextWithRanges(normalized, ranges)


def tokenize(tokenizer: Any, texts: Sequence[str], unit: Unit = "spaced") -> list[Tokenized]:
    """Run a `tokenizers.Tokenizer`, and read from its output only what `unit` needs."""
    leading, trailing = map(len, find_special_tokens(tokenizer))
    if unit == "sentence":
        rows = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        return [Tokenized(ids, leading, len(ids) - leading - trailing) for ids in rows]
    own, space_ids, results = slice(leading, -trailing or None), find_space_token_ids(tokenizer), []
    for encoding in tokenizer.encode_batch(texts):
        ids, offsets = encoding.ids, encoding.offsets[own]
        if not space_ids.isdisjoint(ids):  # SentencePiece gives a lone space marker the offsets of the next character
            pairs = zip(ids[own], offsets, strict=True)
            offsets = [(start, start if token_id in space_ids else end) for token_id, (start, end) in pairs]
        results.append(Tokenized(ids, leading, len(offsets), offsets, encoding.tokens[own] if unit == "piece" else ()))
    return results


def align(text: str, ranges: Sequence[Span], tokenized: Tokenized, unit: Unit, is_cut: bool) -> Encoded | Unusable:
    """Find each word's tokens by character offsets."""
    tokens, leading, token_count, offsets, pieces = tokenized
    if not token_count or not text.strip() or (unit == "word" and not ranges):
        return Unusable("empty", "is empty, or holds nothing that the tokenizer keeps")
    if unit == "sentence":
        return Encoded(tuple(tokens), (text,), ((leading, leading + token_count),), is_cut)
    if unit == "piece":
        positions = range(leading, leading + token_count)
        return Encoded(tuple(tokens), tuple(pieces), tuple((at, at + 1) for at in positions), is_cut)
    starts, ends = zip(*offsets, strict=True)
    spans = []
    for start, end in ranges:
        first, stop = bisect_right(ends, start), bisect_left(starts, end)
        if first >= stop or start == end:
            detail = f"has a word that the tokenizer deletes, {excerpt(text[start:end])}. Remove that word"
            return Unusable("a word that the tokenizer deletes", detail)
        spans.append((leading + first, leading + stop))
    return Encoded(tuple(tokens), tuple([text[start:end] for start, end in ranges]), tuple(spans), is_cut)


def aligned(tokenizer: Any, sentences: Iterable[Sentence], unit: Unit) -> Iterator[Encoded]:
    """Each sentence's tokens and words, with no limit on tokens, or an error that quotes the first unusable one."""
    texts = [text_and_words(sentence, unit) for sentence in sentences]
    check_character_counts([text for text, _ in texts])
    for (text, ranges), tokenized in zip(texts, tokenize(tokenizer, [text for text, _ in texts], unit), strict=True):
        outcome = align(text, ranges, tokenized, unit, is_cut=False)
        if isinstance(outcome, Unusable):
            raise InputError(f"The sentence {excerpt(text)} {outcome.detail}.")
        yield outcome


def check_character_counts(texts: Iterable[str], character_limit: int = _MAX_CHARACTERS) -> None:
    """Refuse a text that is too long to tokenize."""
    if len(longest := max(texts, key=len, default="")) > character_limit:
        detail = f"has {len(longest):,} characters, and the limit is {character_limit:,}"
        raise InputError(f"The text {excerpt(longest[:100])} {detail}. Shorten it.")


def cut(ranges: Sequence[Span], tokenized: Tokenized, limit: int) -> tuple[list[Span], Tokenized]:
    """Drop the end of the text to fit `limit` tokens, and each word that is no longer whole."""
    tokens, leading, token_count, offsets, pieces = tokenized
    retained_count = limit - (len(tokens) - token_count)
    shorter = [*tokens[: leading + retained_count], *tokens[leading + token_count :]]
    whole = [(start, end) for start, end in ranges if offsets and end <= offsets[retained_count][0]]
    return whole, Tokenized(shorter, leading, retained_count, offsets[:retained_count], pieces[:retained_count])


def find_unknown_words(tokenizer: Any, texts: Sequence[str], unknown_token_id: int) -> list[str]:
    """Return each run of text between spaces in `texts` that holds the unknown token."""
    words = [word for text in texts for word in text.split()]
    encodings = tokenizer.encode_batch_fast(words, add_special_tokens=False)
    return [word for word, encoding in zip(words, encodings, strict=True) if unknown_token_id in encoding.ids]
