"""Read a user's sentences, with or without labels, by selecting the columns of the parsed file."""

import os
import re
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from bertprobe.data.file_formats import LIST_CELL, ends_with_text_name, read_table
from bertprobe.data.labels import merge_label_spellings
from bertprobe.data.tables import ID_NAME, LABEL_NAMES, TEXT_NAMES, ColumnNames, Table, is_name_like, normalize_name
from bertprobe.errors import InputError, excerpt

if TYPE_CHECKING:
    import pandas as pd

_INVALID_CHARACTER = re.compile("[\0\ud800-\udfff]")
_FORMULA_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|SPILL|VALUE)!)")


@dataclass(frozen=True)
class TextFile:
    """A path with the options for reading it. Its `repr` is valid Python, so it can be a notebook parameter."""

    path: str | os.PathLike[str]
    encoding: str | None = None
    column: str | None = None
    label_column: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", os.fspath(self.path))

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    __str__ = __fspath__


class _Selector(NamedTuple):
    """How to find one column: by the `name` that the user passed as `option`, or else by `default_names`."""

    name: str | None
    default_names: tuple[str, ...]
    option: str

    @property
    def names(self) -> tuple[str, ...]:
        if not isinstance(self.name, str | None):
            raise InputError(f"{self.option} takes a column's name as a string, got {self.name!r}.")
        return self.default_names if self.name is None else (normalize_name(self.name),)


def read_sentences(
    path: str | os.PathLike[str], column: str | None = None, *, encoding: str | None = None
) -> list[str]:
    """Return the sentences, in NFC, of a plain text, CSV, TSV, JSON, JSON Lines, XLSX or CoNLL-U file.

    They are the lines of a plain text file, or the column that `column` names, the one headed `text` or `sentence`,
    or the only one. `encoding` defaults to UTF-8. Empty rows and a title above the header are skipped.
    """
    file = path if isinstance(path, TextFile) else TextFile(path)
    selector = _Selector(file.column if column is None else column, TEXT_NAMES, "column= (--column)")
    is_explicit = selector.name is not None
    columns = ColumnNames(selector.names, is_explicit)
    table = read_table(file, encoding or file.encoding, columns, allow_lines=not is_explicit)
    if not table.rows:
        raise InputError(f"{file} holds no sentences.")
    if not table.header:
        if is_explicit or any(len(row.cells) > 1 for row in table.rows):
            raise _build_ambiguity_error(file, table, f"Head that column 'text', or name it with {selector.option}.")
        if _may_start_with_header(table.get_column(0)):
            advice = f"If that is a header, pass it as {selector.option}. If not, put 'text' above it."
            raise _build_ambiguity_error(file, table, advice)
    needs_name = is_explicit or len(table.header) > 1 or any(map(_is_metadata_name, table.header))
    column_index = _find_column(file, table, selector) if needs_name else 0
    return _get_values(file, table, column_index, "sentence")


def read_labelled(
    path: str | os.PathLike[str],
    text_column: str | None = None,
    label_column: str | None = None,
    *,
    encoding: str | None = None,
) -> "pd.DataFrame":
    """Return a table of `text` and `label`, both strings in NFC, from a CSV, TSV, JSON, JSON Lines or XLSX file.

    The columns are `text_column` and `label_column`, or those headed `text` or `sentence` and `label`, `class` or
    `category`. A file of two columns needs only one of the names, or no header. `encoding` defaults to UTF-8.
    """
    import pandas as pd

    from bertprobe.text_ids import attach_text_ids

    file = path if isinstance(path, TextFile) else TextFile(path)
    text = _Selector(file.column if text_column is None else text_column, TEXT_NAMES, "text_column= (--column)")
    label_column = file.label_column if label_column is None else label_column
    label = _Selector(label_column, LABEL_NAMES, "label_column= (--label-column)")
    # A name that the user gave to one column is not a default name of the other.
    text, label = (
        selector._replace(default_names=tuple(name for name in selector.default_names if name not in other.names))
        for selector, other in ((text, label), (label, text))
    )
    columns = ColumnNames(text.names + label.names, is_explicit=(text.name, label.name) != (None, None))
    table = read_table(file, encoding or file.encoding, columns, allow_lines=False)
    if not table.rows:
        raise InputError(f"{file} holds no labelled sentences.")
    if table.header:
        text_index, label_index = _find_column(file, table, text, label), _find_column(file, table, label, text)
    elif columns.is_explicit or (inferred_index := _infer_label_column(table)) is None:
        advice = f"Head the columns 'text' and 'label', or name them with {text.option} and {label.option}."
        raise _build_ambiguity_error(file, table, advice)
    else:
        text_index, label_index = 1 - inferred_index, inferred_index
    if text_index == label_index:
        raise InputError(f"{text.option} and {label.option} both name the column {text.name!r} of {file}.")
    labels = merge_label_spellings(file, _get_values(file, table, label_index, "label"))
    return attach_text_ids(pd.DataFrame({"text": _get_values(file, table, text_index, "text"), "label": labels}))


def _find_column(file: TextFile, table: Table, selector: _Selector, other: _Selector | None = None) -> int:
    """Return the index of `selector`'s column. Of two columns, it may be the one that `other` does not match."""
    indices = [index for index, name in enumerate(table.header) if name in selector.names]
    if not indices and other and selector.name is None and len(table.header) == 2:
        remaining = [index for index, name in enumerate(table.header) if name not in other.names]
        indices = remaining if len(remaining) == 1 and not ID_NAME.fullmatch(table.header[remaining[0]]) else []
    if len(indices) != 1:
        problem = "more than one column that could be" if indices else "no column named"
        raise InputError(
            f"{file} has {problem} {selector.names[0]!r}. Its columns are {excerpt(table.header, 200)}. "
            f"Name one with {selector.option}."
        )
    return indices[0]


def _is_metadata_name(name: str) -> bool:
    return name in LABEL_NAMES or (is_name_like(name) and bool(ID_NAME.fullmatch(name)))


def _may_start_with_header(cells: list[str]) -> bool:
    """Return whether a single column's first cell may be an unknown header: a name, unlike most of the other cells."""
    first, *others = cells
    if ends_with_text_name(first) or _is_metadata_name(normalize_name(first)):
        return True
    unlike_count = sum(not is_name_like(cell) or (" " in cell and " " not in first) for cell in others)
    return is_name_like(first) and 2 * unlike_count > len(others)


def _infer_label_column(table: Table) -> int | None:
    """Of two columns without a known header, return the index of the one with fewer values, or None if ambiguous."""
    counts = [Counter(table.get_column(index)) for index in (0, 1)]
    label_index = int(len(counts[1]) < len(counts[0]))
    may_have_header = counts[label_index][table.rows[0].get_cell(label_index)] == 1
    are_texts_ids = all(map(str.isdigit, counts[1 - label_index]))
    is_irregular = any(len(row.cells) > 2 for row in table.rows) or "" in counts[label_index]
    is_tied = len(counts[0]) == len(counts[1])
    return None if may_have_header or are_texts_ids or is_irregular or is_tied else label_index


def _build_ambiguity_error(file: TextFile, table: Table, advice: str) -> InputError:
    first_row = excerpt(table.rows[0].cells, 120)
    return InputError(f"Cannot tell which column of {file} to read, or its header: it starts {first_row}. {advice}")


def _get_values(file: TextFile, table: Table, column_index: int, role: str) -> list[str]:
    """Return a column's cells. Raise `InputError` for the first that is not a non-empty string."""
    values = table.get_column(column_index)
    for row, value in zip(table.rows, values, strict=True):
        if not value:
            problem = f"has no {role}: {excerpt(row.cells)}. Fill it in, or delete the row"
        elif value == LIST_CELL:
            problem = f"has a JSON array as its {role}. Expected one object per row, with a string or a number there"
        elif _FORMULA_ERROR.fullmatch(value):
            problem = f"has the spreadsheet error {value} as its {role}. Restore the value, or delete the row"
        elif invalid := _INVALID_CHARACTER.search(value):
            problem = f"has {invalid[0]!r}, a NUL or an unpaired surrogate, in its {role}: {excerpt(value)}"
        else:
            continue
        raise InputError(f"{file}, {table.row_unit} {row.number}, {problem}.")
    return values
