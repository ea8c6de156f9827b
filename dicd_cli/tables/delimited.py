"""Delimited text to a table of text cells. Data tables and graph files both come through here."""

import csv
import functools
import io
import itertools
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from dicd_cli.errors import InputError
from dicd_cli.files import decode
from dicd_cli.wording import counted, printable, quoted

DELIMITERS = ",;\t|"

# How much of a file's start decides its delimiter.
_SAMPLE_ROWS = 5
_SAMPLE_CHARACTERS = 1 << 20

# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def read_cells(data: bytes, label: str) -> pa.Table:
    """Every cell as trimmed text, under the trimmed header. Rows with no text are skipped.

    Nothing is converted here, so `NA` and `01` stay what they are. Names may be empty or
    repeated. `label` is the file's name in messages.
    """
    return read_rows(data, label)[0]


def read_rows(data: bytes, label: str) -> tuple[pa.Table, NDArray[np.bool_]]:
    """`read_cells`, and for each row below the header whether it has text and so is in the table.

    As in pandas, a line of bare separators is a row, and a blank line is none.
    """
    whole = decode(data, label)
    text = whole.lstrip("\r\n")
    if not text or text.isspace():
        raise InputError(f"Cannot read {label}: it is empty.")
    delimiter, width = _find_delimiter(text, label)
    uneven: list[arrow_csv.InvalidRow] = []
    try:
        table = _split(text, delimiter, width, uneven, skip_blank_lines=True)
    except pa.ArrowInvalid as error:
        cause = f"{printable(str(error))}."
        # Once more with the blank lines, so that a row's number is its line's.
        with suppress(pa.ArrowInvalid):
            _split(text, delimiter, width, uneven, skip_blank_lines=False)
        if uneven and _has_text(uneven[-1], delimiter):
            cause = _describe_ragged(uneven[-1], len(whole[: -len(text)].splitlines()))
        raise InputError(f"Cannot read {label}: {cause}") from error

    columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
    has_text = functools.reduce(pc.or_, (pc.not_equal(column, "") for column in columns))
    table = pa.table(columns, names=table.column_names).filter(has_text)
    if table.num_rows == 0:
        raise InputError(f"Cannot read {label}: it is empty.")
    # Each skipped row of separators goes back in, after the even rows that were above it.
    places = [row.number - 1 - above for above, row in enumerate(uneven) if delimiter in row.text]
    is_filled = np.insert(has_text.to_numpy(), np.array(places, np.intp), False)
    names = [column[0].as_py() for column in table.columns]
    return table.slice(1).rename_columns(names), is_filled[is_filled.argmax() + 1 :]


def _split(
    text: str,
    delimiter: str,
    width: int,
    uneven: list[arrow_csv.InvalidRow],
    *,
    skip_blank_lines: bool,
) -> pa.Table:
    """Rows of another width join `uneven`. They are skipped, or with text they are an error."""

    def on_uneven_row(row: arrow_csv.InvalidRow) -> str:
        uneven.append(row)
        return "error" if _has_text(row, delimiter) else "skip"

    places = [str(place) for place in range(width)]
    return arrow_csv.read_csv(
        pa.py_buffer(text.encode()),
        # Arrow numbers the rows only when one thread reads them.
        arrow_csv.ReadOptions(column_names=places, use_threads=False),
        arrow_csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=skip_blank_lines,
            invalid_row_handler=on_uneven_row,
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
    )


def _has_text(row: arrow_csv.InvalidRow, delimiter: str) -> bool:
    return bool(row.text.strip(f"{delimiter} \t"))


def _find_delimiter(text: str, label: str) -> tuple[str, int]:
    """The delimiter that splits the first rows most evenly and finely, and the header's width."""
    start = text[:_SAMPLE_CHARACTERS]

    def evenness_and_width(delimiter: str) -> tuple[bool, int]:
        rows = csv.reader(io.StringIO(start, newline=""), delimiter=delimiter)
        try:
            widths = [len(row) for row in itertools.islice(filter(None, rows), _SAMPLE_ROWS)]
        except csv.Error:  # A cell past the module's size limit: this is not the delimiter.
            return False, 0
        return widths[0] > 1 and len(set(widths)) == 1, widths[0]

    delimiter = max(DELIMITERS, key=evenness_and_width)
    width = evenness_and_width(delimiter)[1]
    if width == 0:
        raise InputError(f"Cannot read {label}: it is not a table of delimited text.")
    return delimiter, width


def _describe_ragged(row: arrow_csv.InvalidRow, lines_above: int) -> str:
    line = lines_above + row.number
    return (
        f"line {line} has {counted(row.actual_columns, 'cell')}, but the first line, which"
        f" must be the header, has {row.expected_columns}. Line {line} starts"
        f" {quoted(row.text[:40])}."
    )


def guard_formula(name: str) -> str:
    """A name as CSV output holds it: behind an apostrophe, if a spreadsheet would run it."""
    return f"'{name}" if name.lstrip("'").startswith(_FORMULA_STARTS) else name


def unguard_formula(cell: str) -> str:
    """The inverse of `guard_formula`."""
    return cell.removeprefix("'") if cell.lstrip("'").startswith(_FORMULA_STARTS) else cell
