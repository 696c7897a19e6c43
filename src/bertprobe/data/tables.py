"""Locate the header and the rows of a table, as people and spreadsheets save it."""

import csv
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from bertprobe.errors import InputError, excerpt

TEXT_NAMES = ("text", "sentence", "texts", "sentences")
LABEL_NAMES = ("label", "class", "category", "labels")
ID_NAME = re.compile(r"(.*[_ ])?(id|idx|index|no\.?|number|row|#|)|unnamed: \d+")
HEADER_SEARCH_ROWS = 20

_SINGLE_COLUMN = "\x1f"  # a separator that no file uses
_SEPARATORS = (_SINGLE_COLUMN, "\t", ";", "|", ",")  # in order of preference; prose has commas
_NO_BREAK_SPACE = re.compile("[\u00a0\u2007\u202f]")
_FENCE_LINE = re.compile(r"```\w*")
_TOTAL_NAME = re.compile(r"((grand |sub)?totals?|sum):?")
_SENTENCE_END = re.compile(r"""[.!?…。！？؟।]["'”’»」]*\Z""")


class Row(NamedTuple):
    number: int
    cells: list[str]

    def get_cell(self, column_index: int) -> str:
        return self.cells[column_index] if column_index < len(self.cells) else ""


class Table(NamedTuple):
    """`header` holds normalised names, and is empty if there is none. `row_unit` is what `Row.number` counts."""

    header: list[str]
    rows: list[Row]
    row_unit: str = "line"

    def get_column(self, column_index: int) -> list[str]:
        return [row.get_cell(column_index) for row in self.rows]


class ColumnNames(NamedTuple):
    """The normalised names that identify a header. `is_explicit` is true if the user passed one of them."""

    names: Collection[str]
    is_explicit: bool


def normalize_cell(cell: str) -> str:
    """Return `cell` in NFC, with spaces for no-break spaces, and stripped of whitespace and zero-width spaces."""
    if cell.isascii():
        return cell.strip()
    return unicodedata.normalize("NFC", _NO_BREAK_SPACE.sub(" ", cell).strip().strip("\ufeff\u200b").strip())


def normalize_name(name: str) -> str:
    return " ".join(normalize_cell(name).casefold().split())


def build_rows(numbered_fields: Iterable[tuple[int, Iterable[str]]]) -> Iterator[Row]:
    """Yield each row that is not empty or a Markdown fence, with normalised cells and no trailing empty ones."""
    for number, fields in numbered_fields:
        cells = [normalize_cell(field) for field in fields]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not (len(cells) == 1 and _FENCE_LINE.fullmatch(cells[0])):
            yield Row(number, cells)


def is_name_like(cell: str) -> bool:
    """Return whether `cell` could be a column name or a label: short, and without sentence-final punctuation."""
    return len(cell) <= 30 and len(cell.split()) <= 4 and not _SENTENCE_END.search(cell)


def parse_delimited(path: object, text: str, columns: ColumnNames) -> Table:
    """Parse CSV or TSV `text` with the separator that yields the best header, or else splits most rows."""
    samples: dict[str, list[Row]] = {separator: [] for separator in _SEPARATORS}
    for separator, rows in samples.items():
        with suppress(InputError):  # the quoting is invalid under this separator
            rows.extend(islice(build_rows(_split_fields(path, text, separator)), HEADER_SEARCH_ROWS))
    scores = {key: score for key, rows in samples.items() if (score := _score_best_header(rows, columns))}
    separator = max(scores, key=scores.__getitem__) if scores else _select_headerless_separator(samples)
    return split_header(path, list(build_rows(_split_fields(path, text, separator))), columns)


def split_header(path: object, rows: list[Row], columns: ColumnNames, row_unit: str = "line") -> Table:
    """Separate the header from the data, dropping titles above it and repetitions of it."""
    score = _score_best_header(rows[:HEADER_SEARCH_ROWS], columns)
    if score is None:
        return Table([], rows, row_unit)
    *titles, header = rows[: 1 - score[-1]]
    body = [row for row in rows[len(titles) + 1 :] if row.cells != header.cells]
    table = Table([normalize_name(cell) for cell in header.cells], body, row_unit)
    if not columns.is_explicit and _is_header_data(table):
        return Table([], rows, row_unit)
    if _are_titles_data(titles, table):
        raise InputError(
            f"{path}, {row_unit} {header.number}, looks like a header, but the {row_unit}s above it look like data. "
            "Move the header to the top, or delete whichever is not data."
        )
    if row := next((row for row in body if len(row.cells) > len(header.cells)), None):
        raise InputError(
            f"{path}, {row_unit} {row.number}, has {len(row.cells)} cells but the header has {len(header.cells)}: "
            f'{excerpt(row.cells)}. Name every column, and put "quotes" around a cell that contains the separator.'
        )
    if _has_total_row(table):
        raise InputError(f"{path}, {row_unit} {body[-1].number}, is a row of totals, not data. Delete it.")
    return table


def _select_headerless_separator(samples: dict[str, list[Row]]) -> str:
    """Return the separator that splits the most rows, most evenly, provided that it splits over half of them."""
    scores = {}
    for separator, rows in samples.items():
        width_counts = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
        if 2 * width_counts.total() > len(rows):
            scores[separator] = (width_counts.total(), max(width_counts.values()))
    return max(scores, key=scores.__getitem__, default=_SINGLE_COLUMN)


def _score_best_header(rows: list[Row], columns: ColumnNames) -> tuple[int, int, int] | None:
    """Return (known name count, cell count, negated index) of the likeliest header, or None if there is none."""
    scores = []
    for index, row in enumerate(rows):
        names = [normalize_name(cell) for cell in row.cells]
        if not any(name in columns.names for name in names):
            continue
        name_count = sum(name in columns.names or name in LABEL_NAMES for name in names)
        # A single known name is a coincidence in a sentence, or in a row that is no wider than an earlier one.
        is_sentence = not columns.is_explicit and _SENTENCE_END.search(row.cells[-1])
        is_coincidence = is_sentence or any(len(earlier.cells) >= len(row.cells) for earlier in rows[:index])
        if name_count > 1 or len(row.cells) == 1 or not is_coincidence:
            scores.append((name_count, len(row.cells), -index))
    return max(scores, default=None)


def _is_header_data(table: Table) -> bool:
    """Return whether the header's only known name may be a label, as in the row `write a poem,text`."""
    known_indices = [index for index, name in enumerate(table.header) if name in TEXT_NAMES + LABEL_NAMES]
    if len(known_indices) != 1 or len(table.header) == 1:
        return False
    known_name, values = table.header[known_indices[0]], table.get_column(known_indices[0])
    if not all(map(is_name_like, values)):
        return False
    if known_name in map(normalize_name, values):
        return True
    if known_name in LABEL_NAMES:
        return len(table.header) == 2 and any(len(name.split()) > 2 or not is_name_like(name) for name in table.header)
    for index, name in enumerate(table.header):
        other_values = table.get_column(index)
        if ID_NAME.fullmatch(name) or not any(map(str.isalpha, "".join(other_values[:HEADER_SEARCH_ROWS]))):
            continue
        is_longer = sum(map(len, other_values)) > sum(map(len, values))
        if len(set(other_values)) > len(set(values)) or (is_longer and " " in name):
            return True
    return False


def _are_titles_data(titles: list[Row], table: Table) -> bool:
    """Return whether the rows above the header resemble sentences, or share a column's value with the data."""
    if len(table.header) == 1:
        return len(titles) > 3 or any(_SENTENCE_END.search(row.cells[-1]) for row in titles)
    return any(
        cell and cell in table.get_column(index)
        for row in titles
        if len(row.cells) == len(table.header)
        for index, cell in enumerate(row.cells)
        if table.header[index] in LABEL_NAMES
    )


def _has_total_row(table: Table) -> bool:
    """Return whether the last row is named as a total, and holds the sum of a column."""
    if len(table.rows) < 3 or not _TOTAL_NAME.fullmatch(normalize_name(table.rows[-1].cells[0])):
        return False
    for index in range(len(table.header)):
        with suppress(ValueError):  # the column is not numeric
            *values, total = map(float, table.get_column(index))
            if math.isclose(sum(values), total):
                return True
    return False


def _split_fields(path: object, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the fields of each CSV record."""
    quote = '"' if separator not in ("\t", _SINGLE_COLUMN) or _is_quoted(text, separator) else None
    reader = csv.reader(io.StringIO(text), delimiter=separator, quotechar=quote, strict=True, skipinitialspace=True)
    line_number = 1
    try:
        for fields in reader:
            yield line_number, fields
            line_number = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            cause = (
                f"a cell is longer than csv.field_size_limit()={csv.field_size_limit():,} characters. "
                "Split its text, or close its quote if that is missing"
            )
        else:
            cause = f'{error}. Put "quotes" around that cell, and double the quotes inside it'
        raise InputError(f"{path}, line {line_number}: {cause}.") from None


def _is_quoted(text: str, separator: str) -> bool:
    """Return whether every quote is inside a quoted cell. Spreadsheets quote TSV cells, and scripts do not."""
    inside = f"[^{separator}\n]"
    # A cell may hold separators or line breaks. With both, its quotes more likely belong to two different rows.
    quoted_cell = f'(?<!{inside})(?:"(?:[^"{separator}]|"")*+"|"(?:[^"\n]|"")*+")(?!{inside})'
    return '"' not in text or '"' not in re.sub(quoted_cell, "", text)
