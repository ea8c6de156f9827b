"""Delimited text to a table of text cells. Data tables and graph files both come through here."""

import csv
import functools
import io
import itertools

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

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
    whole = decode(data, label)
    text = whole.lstrip("\r\n")
    if not text or text.isspace():
        raise InputError(f"Cannot read {label}: it is empty.")
    delimiter, width = _find_delimiter(text, label)
    ragged: list[arrow_csv.InvalidRow] = []

    def on_ragged_row(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(f"{delimiter} \t"):
            ragged.append(row)
            return "error"
        return "skip"

    places = [str(place) for place in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(text.encode()),
            # Arrow numbers the rows only when one thread reads them.
            arrow_csv.ReadOptions(column_names=places, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged_row,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
        )
    except pa.ArrowInvalid as error:
        lines_above = len(whole[: -len(text)].splitlines())
        cause = _describe_ragged(ragged[0], lines_above) if ragged else f"{printable(str(error))}."
        raise InputError(f"Cannot read {label}: {cause}") from error

    columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
    has_text = functools.reduce(pc.or_, (pc.not_equal(column, "") for column in columns))
    table = pa.table(columns, names=places).filter(has_text)
    if table.num_rows == 0:
        raise InputError(f"Cannot read {label}: it is empty.")
    return table.slice(1).rename_columns([column[0].as_py() for column in table.columns])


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
