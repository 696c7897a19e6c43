"""Read a treebank as a table of words, each located in its sentence's text."""

import os
import re
import warnings
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import pandas as pd

from bertprobe.data.conllu_format import ConlluSentence, parse_conllu
from bertprobe.data.file_formats import read_text
from bertprobe.errors import InputError, excerpt

_ANNOTATIONS = ["lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc"]
_COLUMNS = ["sentence_index", "id", "word", *_ANNOTATIONS, "sent_id", "text", "start", "end"]
_NON_SPACE = re.compile(r"\S|\Z")


class _SurfaceToken(NamedTuple):
    form: str
    has_space_after: bool
    words: list[dict[str, Any]]


def read_conllu(path: str | os.PathLike[str], *, encoding: str | None = None) -> pd.DataFrame:
    """Read a CoNLL-U file, the format of Universal Dependencies. Text is normalised to NFC.

    A sentence's text is its `# text` comment. Without one it is built from the tokens and their `SpaceAfter=No`, as
    it is, with a warning, if the comment and the tokens differ. Empty nodes are not in the text, and get no row.

    Args:
        path: The file.
        encoding: Its text encoding. By default UTF-8.

    Returns:
        A row per syntactic word: `sentence_index`, from 0; the file's `id`, `word` (FORM), `lemma`, `upos`, `xpos`,
        `feats`, `head`, `deprel`, `deps` and `misc`, where `_` is a missing value; the sentence's `sent_id` and
        `text`; and the word's range `text[start:end]`. `id` counts from 1, and `head` is an `id`, or 0 for the root.
        The words of a multiword token divide its range if they spell it (do, n't), and otherwise share it (de, le
        for du).

    Raises:
        InputError: The file cannot be read or decoded, holds no sentence, or has a malformed line.
    """
    rows, mismatched_lines = [], []
    for sentence_index, sentence in enumerate(parse_conllu(path, read_text(path, encoding))):
        tokens, text = list(_group_words(path, sentence)), sentence.comments.get("text", "")
        if (starts := _locate_tokens(text, tokens)) is None:
            mismatched_lines += [sentence.line_number] if text else []
            segments = [token.form + " " * token.has_space_after for token in tokens]
            text, starts = "".join(segments).rstrip(), [0, *accumulate(map(len, segments[:-1]))]
        for token, start in zip(tokens, starts, strict=True):
            for word, span in zip(token.words, _divide_range(token, start), strict=True):
                annotations = _get_annotations(path, word, len(sentence.words))
                sent_id = sentence.comments.get("sent_id")
                rows.append((sentence_index, word["id"], word["form"], *annotations, sent_id, text, *span))
    if not rows:
        raise InputError(f"{path} holds no CoNLL-U sentences.")
    if mismatched_lines:
        warnings.warn(
            f"{path}: the '# text' comment differs from the tokens in {len(mismatched_lines):,} of "
            f"{sentence_index + 1:,} sentences, so their text is built from the tokens. They start at the lines "
            f"{excerpt(mismatched_lines)}.",
            stacklevel=2,
        )
    table = pd.DataFrame(rows, columns=_COLUMNS)
    return table.astype({"head": "Int64"}) if table["head"].hasnans else table


def _group_words(path: object, sentence: ConlluSentence) -> Iterator[_SurfaceToken]:
    """Yield each multiword token with its words, and each other word as its own token."""
    word_index = 0
    while word_index < len(sentence.words):
        token = sentence.multiword_tokens.get(word_index + 1, sentence.words[word_index])
        last_id = token["id"] if isinstance(token["id"], int) else token["id"][-1]
        if last_id > len(sentence.words):
            raise InputError(
                f"{path}, line {token['line_number']}: the multiword token {excerpt(token['form'])} ends at "
                f"ID {last_id}, but the last ID of its sentence is {len(sentence.words)}."
            )
        has_space_after = "SpaceAfter=No" not in token["misc"].split("|")
        yield _SurfaceToken(token["form"], has_space_after, sentence.words[word_index:last_id])
        word_index = last_id


def _locate_tokens(text: str, tokens: list[_SurfaceToken]) -> list[int] | None:
    """Return each token's start in `text`, or None unless `text` consists of `tokens` and white space."""
    starts, end = [], 0
    for token in tokens:
        start = next(_NON_SPACE.finditer(text, end)).start()
        if not text.startswith(token.form, start):
            return None
        starts.append(start)
        end = start + len(token.form)
    return starts if end == len(text) else None


def _divide_range(token: _SurfaceToken, start: int) -> list[tuple[int, int]]:
    """Return the character range of each word of `token`, which begins at `start`."""
    forms = [word["form"] for word in token.words]
    if "".join(forms) == token.form:
        return list(pairwise(accumulate(map(len, forms), initial=start)))
    return [(start, start + len(token.form))] * len(forms)


def _get_annotations(path: object, word: dict[str, Any], word_count: int) -> list[Any]:
    """Return the `_ANNOTATIONS` of `word`, with None for `_` unless that is the lemma of the word `_`."""
    if not 0 <= (word["head"] or 0) <= word_count:
        raise InputError(
            f"{path}, line {word['line_number']}: HEAD={word['head']} must be 0 or an ID of its sentence, "
            f"1 to {word_count}."
        )
    return [
        None if word[name] == "_" and (name, word["form"]) != ("lemma", "_") else word[name] for name in _ANNOTATIONS
    ]
