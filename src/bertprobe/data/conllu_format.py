"""Parse CoNLL-U text into sentences, keeping line numbers for error messages."""

import unicodedata
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELD_PARSERS, DEFAULT_FIELDS, parse_comment_line, parse_line

from bertprobe.errors import InputError, excerpt

_FIELD_PARSERS = {
    **dict.fromkeys(DEFAULT_FIELDS, lambda fields, index: fields[index]),
    **{name: DEFAULT_FIELD_PARSERS[name] for name in ("id", "head")},
}


class ConlluSentence(NamedTuple):
    """A sentence without its empty nodes. A word or a token maps `line_number` and the ten field names to values."""

    line_number: int
    #: The `# key = value` comments.
    comments: dict[str, str]
    words: list[dict[str, Any]]
    #: The multiword tokens, by the ID of their first word.
    multiword_tokens: dict[int, dict[str, Any]]


def parse_conllu(path: object, text: str) -> Iterator[ConlluSentence]:
    """Yield the sentences of `text`, in NFC. `path` names the file in error messages."""
    lines = enumerate(map(str.strip, unicodedata.normalize("NFC", text).split("\n")), 1)
    for is_block, group in groupby(lines, key=lambda item: bool(item[1])):
        if is_block and (sentence := _parse_block(path, list(group))).words:
            yield sentence


def _parse_block(path: object, lines: list[tuple[int, str]]) -> ConlluSentence:
    sentence = ConlluSentence(lines[0][0], {}, [], {})
    for line_number, line in lines:
        if line.startswith("#"):
            sentence.comments.update((key, value) for key, value in parse_comment_line(line) if value)
            continue
        try:
            token = {**_parse_token(line), "line_number": line_number}
        except ParseException as error:
            raise InputError(f"{path}, line {line_number}: {error} The line is {excerpt(line, 120)}.") from None
        expected_id = len(sentence.words) + 1
        match token["id"]:
            case (_, ".", _):
                pass
            case (first_id, "-", _) if first_id == expected_id:
                sentence.multiword_tokens[first_id] = token
            case word_id if word_id == expected_id:
                sentence.words.append(token)
            case _:
                raise InputError(
                    f"{path}, line {line_number}: expected ID {expected_id}, got {excerpt(line.split()[0])}. "
                    "A sentence numbers its words from 1, and has an empty line after it."
                )
    return sentence


def _parse_token(line: str) -> dict[str, Any]:
    fields = [field.strip() or "_" for field in line.split("\t")]
    if len(fields) != len(DEFAULT_FIELDS):
        raise ParseException(f"expected the {len(DEFAULT_FIELDS)} tab-separated fields of CoNLL-U, got {len(fields)}.")
    return parse_line("\t".join(fields), DEFAULT_FIELDS, _FIELD_PARSERS)
