"""Tokenizing a cloze prompt by one rule: tokenize the complete text, then find the masked word by its offsets.

Tokenizing every prompt with every candidate would be quadratic. So each prompt is tokenized once, with a placeholder
word, and each candidate once per distinct window: the text between the white space on either side of the mask.
"""

import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

import regex
from tokenizers import Encoding

from bertprobe.errors import InputError, excerpt
from bertprobe.models.alignment import check_character_counts, get_character_limit
from bertprobe.models.backbone import Backbone
from bertprobe.models.tokenization import (
    SPACE_MARKERS,
    Ids,
    find_pair_separator,
    find_space_token_ids,
    find_special_tokens,
    normalize_text,
)

# The first of these that does not merge with the text beside the mask is used.
_PLACEHOLDERS = ("a", "x", "q", "0", "7", "Z", "ж", "龍")
_LEFT_WINDOW = re.compile(r"\S*\s*")  # matched against the reversed text
_RIGHT_WINDOW = re.compile(r"\S*\s?")
_AFTER_MASKED_WORD = regex.compile(r"(\[MASK\]\w*).*", regex.DOTALL)


class Window(NamedTuple):
    """The text beside the mask that can affect a candidate's tokens, and the placeholder that was put there."""

    left: str
    placeholder: str
    right: str


class Cloze(NamedTuple):
    """A prompt's ids on each side of the mask. A negative `second_segment_start` counts from the end."""

    before: Ids
    after: Ids
    window: Window
    second_segment_start: int | None


class ContextEdit(NamedTuple):
    """How a candidate changes the tokens next to the mask: the count removed on each side, and their replacement."""

    removed_before: int = 0
    added_before: Ids = ()
    removed_after: int = 0
    added_after: Ids = ()

    def apply(self, cloze: Cloze) -> tuple[Ids, Ids]:
        before = cloze.before[: len(cloze.before) - self.removed_before] + self.added_before
        return before, self.added_after + cloze.after[self.removed_after :]


class _Split(NamedTuple):
    """A text's ids around a word. `is_merged` is true if a token holds characters of both the word and its context."""

    before: Ids
    word: Ids
    after: Ids
    is_merged: bool


class ClozeTokenizer:
    """Tokenizes the prompts and the candidates of one call."""

    def __init__(self, model: Backbone) -> None:
        self._model, self._tokenizer = model, model.plain_tokenizer
        self._opening, self._closing = find_special_tokens(self._tokenizer)
        self._space_ids = find_space_token_ids(self._tokenizer)
        self._separator, self._second_segment_offset = self._select_separator()

    def encode_prompts(self, prompts: Sequence[str]) -> list[Cloze]:
        for prompt in prompts:
            if not isinstance(prompt, str) or prompt.count("[MASK]") != 1:
                raise InputError(f"The prompt {excerpt(prompt)} must hold [MASK] exactly once.")
        check_character_counts(prompts, get_character_limit(self._model.max_tokens))
        texts = list(map(normalize_text, prompts))
        if self._model.is_decoder:  # later text is not read, but the rest of the masked word can merge with a candidate
            texts = [_AFTER_MASKED_WORD.sub(r"\1", text) for text in texts]
        segments_by_prompt = list(map(self._split_segments, texts))
        masked_segments = [next(text for text in segments if "[MASK]" in text) for segments in segments_by_prompt]
        splits = self._split_at_placeholder(masked_segments)
        clozes = [
            self._build_cloze(segments, masked_segment, *splits[masked_segment])
            for segments, masked_segment in zip(segments_by_prompt, masked_segments, strict=True)
        ]
        self._model.warn_of_unknown_words(
            [
                re.sub(r"\[MASK\]|\[SEP\]", " ", text)
                for text, cloze in zip(texts, clozes, strict=True)
                if self._model.unknown_token in cloze.before + cloze.after
            ]
        )
        return clozes

    def encode_candidates(self, window: Window, candidates: Sequence[str]) -> Iterator[tuple[ContextEdit, Ids]]:
        """Yield the ids that each candidate has in `window`, with its effect on the tokens beside it."""
        left, placeholder, right = window
        reference, *splits = self._split_texts([(left, placeholder, right)]) + self._split_texts(
            [(left, normalize_text(candidate.strip()), right) for candidate in candidates]
        )
        unchanged = ContextEdit()
        for candidate, split in zip(candidates, splits, strict=True):
            if not split.word or not candidate.strip() or self._model.unknown_token in split.word:
                raise InputError(
                    f"The tokenizer of {self._model.name} cannot spell the candidate {excerpt(candidate)}. Remove it."
                )
            if split.is_merged:
                context = f"{left.rpartition(' ')[2]}[MASK]{right.rstrip()}"
                raise InputError(
                    f"The candidate {excerpt(candidate)} merges into one token with the text beside the mask in "
                    f"{excerpt(context)}. Move that text from the prompt into the candidate."
                )
            is_unchanged = split.before == reference.before and split.after == reference.after
            yield unchanged if is_unchanged else _compute_edit(reference, split), split.word

    def _select_separator(self) -> tuple[Ids, int | None]:
        """An encoder uses its tokenizer's pair encoding. A decoder has none, and uses one separator token."""
        tokenizer = self._model.tokenizer
        if not self._model.is_decoder and (separator := find_pair_separator(self._tokenizer)).ids:
            has_segments = getattr(self._model.network.config, "type_vocab_size", 0) > 1
            return separator.ids, separator.second_segment_start if has_segments else None
        token_id = tokenizer.sep_token_id if tokenizer.sep_token else tokenizer.eos_token_id
        return () if token_id is None else (token_id,), None

    def _split_segments(self, prompt: str) -> list[str]:
        segments = prompt.split("[SEP]")
        if len(segments) > 1 and not self._separator:
            raise InputError(f"{self._model.name} has no separator to stand for [SEP] in {excerpt(prompt)}.")
        return segments if self._model.is_decoder or len(segments) == 1 else [text.strip() for text in segments]

    def _split_at_placeholder(self, texts: Sequence[str]) -> dict[str, tuple[Window, _Split]]:
        results: dict[str, tuple[Window, _Split]] = {}
        remaining = list(dict.fromkeys(texts))
        for placeholder in _PLACEHOLDERS:
            parts = [(left, placeholder, right) for left, right in (text.split("[MASK]") for text in remaining)]
            for text, (left, _, right), split in zip(remaining, parts, self._split_texts(parts), strict=True):
                if split.word and not split.is_merged:
                    results[text] = (_select_window(left, placeholder, right), split)
            if not (remaining := [text for text in remaining if text not in results]):
                return results
        raise InputError(
            f"In {excerpt(remaining[0])}, the text beside [MASK] merges into one token with any word in its position, "
            f"as happens when {self._model.name} does not know that text. Separate it with a space, or remove it."
        )

    def _build_cloze(self, segments: list[str], masked_segment: str, window: Window, split: _Split) -> Cloze:
        before, after, second_segment_start = split.before, split.after, None
        if len(segments) > 1:
            mask_index = segments.index(masked_segment)
            rows = [tuple(self._tokenizer.encode(text, add_special_tokens=False).ids) for text in segments]
            before = sum((ids + self._separator for ids in rows[:mask_index]), ()) + before
            following = sum((self._separator + ids for ids in rows[mask_index + 1 :]), ())
            after += following
            if self._second_segment_offset is not None:
                first_end = len(self._opening + rows[0]) if mask_index else -len(following + self._closing)
                second_segment_start = first_end + self._second_segment_offset
        before = self._opening + before
        if self._model.is_decoder and not before:
            if self._model.tokenizer.bos_token_id is None:
                raise InputError(
                    f"{self._model.name} is a decoder with no beginning-of-sequence token, and "
                    f"{excerpt(masked_segment)} has no text before [MASK]."
                )
            before = (self._model.tokenizer.bos_token_id,)
        return Cloze(before, after + self._closing, window, second_segment_start)

    def _split_texts(self, parts: Sequence[tuple[str, str, str]]) -> list[_Split]:
        """Tokenize each `(left, word, right)` as one text."""
        encodings = self._tokenizer.encode_batch(list(map("".join, parts)), add_special_tokens=False)
        return [self._split_encoding(encoding, *part) for encoding, part in zip(encodings, parts, strict=True)]

    def _split_encoding(self, encoding: Encoding, left: str, word: str, right: str) -> _Split:
        ids, offsets, start, end = tuple(encoding.ids), encoding.offsets, len(left), len(left) + len(word)
        first, stop = bisect_right(offsets, start, key=itemgetter(1)), bisect_left(offsets, end, key=itemgetter(0))
        if first >= stop:
            return _Split(ids, (), (), False)
        is_merged = bool(left[offsets[first][0] :].strip() or right[: max(0, offsets[stop - 1][1] - end)].strip())
        # The space before a word belongs to it, also when that space is a token of its own.
        follows_space_token = first and ids[first - 1] in self._space_ids and left[-1:].isspace()
        if follows_space_token and not encoding.tokens[first].startswith(SPACE_MARKERS):
            first -= 1
        return _Split(ids[:first], ids[first:stop], ids[stop:], is_merged)


def _select_window(left: str, placeholder: str, right: str) -> Window:
    """Any earlier text is replaced by one letter, so that many prompts share a window."""
    left_window, right_window = _LEFT_WINDOW.findall(left[::-1])[0][::-1], _RIGHT_WINDOW.findall(right)[0]
    return Window("a" * (len(left_window) < len(left)) + left_window, placeholder, right_window)


def _compute_edit(reference: _Split, split: _Split) -> ContextEdit:
    prefix_length = len(os.path.commonprefix([reference.before, split.before]))
    suffix_length = len(os.path.commonprefix([reference.after[::-1], split.after[::-1]]))
    return ContextEdit(
        len(reference.before) - prefix_length,
        split.before[prefix_length:],
        len(reference.after) - suffix_length,
        split.after[: len(split.after) - suffix_length],
    )
