"""Parse a user's file into a `Table`: plain text, CSV, TSV, JSON, JSON Lines, XLSX or CoNLL-U."""

import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bertprobe.data.conllu_format import parse_conllu
from bertprobe.data.tables import (
    HEADER_SEARCH_ROWS,
    LABEL_NAMES,
    TEXT_NAMES,
    ColumnNames,
    Row,
    Table,
    build_rows,
    is_name_like,
    normalize_cell,
    normalize_name,
    parse_delimited,
    split_header,
)
from bertprobe.errors import InputError, excerpt

MAX_BYTES = 200_000_000
LIST_CELL = "[…]"  # stands for a JSON array, which is an error only in a column that is read

_FORMATS = "plain text, CSV, TSV, JSON, JSON Lines, XLSX and CoNLL-U"
_CODE_FENCE = re.compile(r"\A(\s*)```\w*(\n.*\n)```\s*\Z", re.DOTALL)
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*\{\s*"|\[\s*"(?:[^"\\\n]|\\.)*"\s*(,\s*"|\]\s*\Z))')
_MARKUP_START = re.compile(
    r"\s*(<\?xml|<!doctype|<html|\{\\rtf|%PDF-|-DOCSTART-|WEBVTT|1\n[\d:,]+ --> )", re.IGNORECASE
)
_NON_SPACE = re.compile(r"[^\s\ufeff]")
_CONLLU_WORD = re.compile(r"^1\t(?:[^\t\n]*\t){2}[A-Z_]+\t(?:[^\t\n]*\t){2}[\d_]+(?:\t[^\t\n]*){3}$", re.MULTILINE)


class _JsonNumber(str):
    """A JSON number as it was spelled."""


def read_table(path: str | os.PathLike[str], encoding: str | None, columns: ColumnNames, allow_lines: bool) -> Table:
    """Parse the file at `path`. With `allow_lines`, plain text becomes a table with the single column `text`."""
    suffix = Path(path).suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        with _access_file(path) as file:
            return _read_workbook(path, file, columns)
    text = read_text(path, encoding)
    if suffix in (".json", ".jsonl", ".ndjson") or _JSON_START.match(text):
        return _parse_json(path, text)
    if suffix == ".conllu" or (suffix != ".tsv" and _CONLLU_WORD.search(text, 0, 5_000)):
        return _parse_conllu(path, text)
    if markup := _MARKUP_START.match(text):
        raise InputError(f"{path} is markup: it starts with {markup[1]!r}. The supported formats are {_FORMATS}.")
    if allow_lines and suffix not in (".csv", ".tsv") and (table := _parse_lines(path, text)):
        return table
    return parse_delimited(path, text, columns)


def ends_with_text_name(cell: str) -> bool:
    """Return whether `cell` resembles a name such as `Review text` or `review_text`."""
    return is_name_like(cell) and re.split(r"[ _-]", normalize_name(cell))[-1] in TEXT_NAMES


@contextmanager
def _access_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield the expanded `path` of a file within the size limit. Convert an `OSError` to an `InputError`."""
    file = Path(path).expanduser()
    try:
        _check_size(path, file.stat().st_size)
        yield file
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None


def _check_size(path: object, byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise InputError(
            f"{path} holds {byte_count / 1e6:,.0f} MB, and the limit is {MAX_BYTES / 1e6:.0f} MB. Use a sample of it."
        )


def read_text(path: str | os.PathLike[str], encoding: str | None) -> str:
    """Return a file's text, without byte order marks or an enclosing Markdown fence. `encoding` defaults to UTF-8."""
    encoding = encoding or "utf-8"
    try:
        with _access_file(path) as file:
            text = file.read_text(encoding=encoding)
        if "\0" in text:
            raise UnicodeError("it contains a NUL character")
    except LookupError:
        raise InputError(f"encoding={encoding!r} (--encoding) is not a text encoding that Python knows.") from None
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding.upper()} text ({error}). Pass its encoding as encoding= (--encoding), such as "
            f"'cp949', 'cp1252' or 'utf-16', or save it as UTF-8. The supported formats are {_FORMATS}."
        ) from None
    text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")  # concatenated files have a mark each
    return _CODE_FENCE.sub(r"\1\2", text)


def _parse_lines(path: object, text: str) -> Table | None:
    """Return a row for each non-empty line, or None if the lines are delimited records."""
    rows = list(build_rows((number, [line]) for number, line in enumerate(text.split("\n"), 1)))
    sample = [row.cells[0] for row in rows[:HEADER_SEARCH_ROWS]]
    if sample and normalize_name(sample[0]) in TEXT_NAMES:
        return Table(["text"], rows[1:])
    if sample and _are_lines_delimited(sample):
        return None
    if sample and ends_with_text_name(sample[0]):
        raise InputError(
            f"{path} starts with {sample[0]!r}. If that is a header, pass it as column= (--column). "
            "If it is a sentence, put the line 'text' above it."
        )
    return Table(["text"], rows)


def _are_lines_delimited(lines: list[str]) -> bool:
    """Return whether `lines` are mostly tab-separated, include a header, or all have the same number of fields."""
    if 2 * sum("\t" in line for line in lines) > len(lines):
        return True
    for separator in "\t,;|":
        for index, line in enumerate(lines):
            if _is_header_line(line, separator) and all(separator in later for later in lines[index : index + 2]):
                return True
        # In prose, a separator is followed by a space or a closing quote, or stands inside a number.
        boundary = re.compile(rf'[{separator}](?="?[^\W\d])|(?<!\d)[{separator}](?="?-?\d)')
        boundary_counts = {len(boundary.findall(line)) for line in lines}
        if len(lines) > 2 and len(boundary_counts) == 1 and 0 not in boundary_counts:
            return True
    return False


def _is_header_line(line: str, separator: str) -> bool:
    """Return whether `line` has a text name and a label name, or a text name among tightly separated names."""
    names = {normalize_name(cell.strip(' "')) for cell in line.split(separator)}
    if len(names) == 1 or names.isdisjoint(TEXT_NAMES) or not all(map(is_name_like, names)):
        return False
    return f"{separator} " not in line or not names.isdisjoint(LABEL_NAMES)


def _parse_json(path: object, text: str) -> Table:
    """Parse one JSON array, or a sequence of JSON values. Each value is an object, or a string that is the text."""
    records, row_unit = dict(_decode_json_values(path, text)), "line"
    if len(records) == 1 and isinstance(array := next(iter(records.values())), list):
        records, row_unit = dict(enumerate(array, 1)), "record"
    for number, record in records.items():
        if isinstance(record, str) and not isinstance(record, _JsonNumber):
            records[number] = {"text": record}
        elif not isinstance(record, dict):
            raise InputError(f"{path}, {row_unit} {number}: expected a JSON object or string, got {excerpt(record)}.")
    return _build_record_table(records, row_unit)


def _decode_json_values(path: object, text: str) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value with its line number. Numbers keep their spelling, as they do in a CSV file."""

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) < len(pairs):
            raise InputError(f"{path} has a JSON object with a duplicate key: {excerpt(pairs, 200)}.")
        return record

    decoder = json.JSONDecoder(
        parse_int=_JsonNumber, parse_float=_JsonNumber, parse_constant=lambda name: None, object_pairs_hook=build_object
    )
    start, end, line_number = 0, 0, 1
    while match := _NON_SPACE.search(text, end):
        newline_count = text.count("\n", start, match.start())
        start, line_number = match.start(), line_number + newline_count
        try:
            if end and not newline_count:
                raise json.JSONDecodeError("Expecting a line break between values", text, start)
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"{path} is not valid JSON or JSON Lines. {error}.") from None
        except RecursionError:
            raise InputError(f"{path}, line {line_number}: the JSON value is nested too deeply.") from None
        yield line_number, value


def _build_record_table(records: dict[int, Any], row_unit: str) -> Table:
    """Tabulate objects, keyed by row number. A nested key becomes the column `outer.inner`."""
    import pandas as pd

    frame = pd.DataFrame([dict(_flatten_record(record)) for record in records.values()], dtype=object)
    rows = [Row(number, cells) for number, cells in zip(records, frame.to_numpy(na_value="").tolist(), strict=True)]
    return Table([normalize_name(name) for name in frame.columns], rows, row_unit)


def _flatten_record(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the column name and the cell of each value. A null is an empty cell."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_record(value, f"{prefix}{key}.")
        else:
            yield (
                prefix + key,
                LIST_CELL if isinstance(value, list) else normalize_cell("" if value is None else str(value)),
            )


def _parse_conllu(path: object, text: str) -> Table:
    """Return a row for each sentence, with a column for each `# key = value` comment."""
    records = {}
    for sentence in parse_conllu(path, text):
        if "text" not in sentence.comments:
            raise InputError(
                f"{path}, line {sentence.line_number}: expected a CoNLL-U sentence with a '# text = ' comment. "
                "read_conllu can build the text from the tokens."
            )
        records[sentence.line_number] = sentence.comments
    return _build_record_table(records, "line")


def _read_workbook(path: object, file: Path, columns: ColumnNames) -> Table:
    """Parse the only sheet that has a known header, or else the only non-empty sheet."""
    import pandas as pd
    from openpyxl.utils.escape import unescape

    try:
        with zipfile.ZipFile(file) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        sheets = pd.read_excel(file, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, encrypted or not an XLSX workbook: {error}.") from None
    tables = {}
    for sheet_name, sheet in sheets.items():
        cells = sheet.fillna("").map(lambda value: unescape(str(value)))
        if rows := list(build_rows(enumerate(cells.loc[:, cells.ne("").any()].to_numpy(), 1))):
            tables[sheet_name] = split_header(f"{path}, sheet {sheet_name!r}", rows, columns, "row")
    tables = {name: table for name, table in tables.items() if table.header} or tables
    if len(tables) > 1:
        raise InputError(f"{path} has data in several sheets: {excerpt(list(tables), 200)}. Save one as its own file.")
    return next(iter(tables.values()), Table([], []))
