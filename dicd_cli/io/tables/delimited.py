"""Delimited text to cells of text. Data tables and graph files both come through here.

`read_layout` finds the delimiter, the header and the decimal mark from the first lines, and
`read_batches` then splits the rows. Nothing is converted, so `NA` and `01` stay what they are.
"""

from __future__ import annotations

import csv
import functools
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice, takewhile, zip_longest
from operator import length_hint
from statistics import median_low
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from dicd_cli.arrays import Places
from dicd_cli.choices import Mark
from dicd_cli.data.options import Dialect
from dicd_cli.errors import InputError
from dicd_cli.files import BYTE_ORDER_MARK
from dicd_cli.io.tables.arrow import as_places, from_numpy, text_array
from dicd_cli.io.tables.uneven import describe_uneven, find_damage
from dicd_cli.wording import counted

DELIMITERS = ",;\t|\x01"  # The last is Hive's.

# A block has so many characters for so many columns, so that its rows pay for each column's calls.
_BLOCK_CHARACTERS, _BLOCK_COLUMNS = 1 << 22, 400

# The first records decide the layout, and in a wide table fewer of them.
_START_CHARACTERS = 1 << 20
_MOST_RECORDS = 200
_MOST_CELLS = 20_000
_LEAST_RECORDS = 30

_VALUE = re.compile(r"[+\-−]?[\d.,]*\d\.?(e[+-]?\d+)?|na|nan|\?", re.IGNORECASE)
# With a mark that cannot stand between thousands.
_SURE_DECIMAL = {
    mark: re.compile(
        rf"[+\-−]?(?![1-9]\d{{0,2}}([{mark}]\d{{3}})+$)[\d{other}]*[{mark}]\d+([eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

HeaderTest = Callable[[Sequence[str]], bool]


class Layout(NamedTuple):
    delimiter: str
    names: list[str]  # empty where the header has none
    width: int  # of a usual row, with its trailing separators
    mark: Mark  # of decimals
    lines_above: int  # that hold a title or comments
    last_header_line: int
    first_row: Sequence[str]
    allows_short: bool = True  # lines, whose last cells are then empty


class _Record(NamedTuple):
    cells: list[str]
    last_line: int
    span: int  # the cells up to the last with text
    filled: int
    values: int  # the cells that hold a number, or a word for a missing one

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")


class _Parse(NamedTuple):
    """The first lines under one delimiter."""

    rank: tuple[float, ...]  # The greatest wins.
    delimiter: str
    records: list[_Record]
    above: int  # the records before the header
    width: int


class Batch(NamedTuple):
    """Consecutive rows of a table of any format."""

    columns: dict[str, pa.Array]
    places: Places  # among the file's rows, from 0
    end: int  # the places taken so far
    lines: Places | None = None  # of a text file, from 1
    short_lines: Sequence[int] = ()  # those that lack their last cells
    ending: Sequence[pa.Array] = ()  # of a file's last batch: all columns that were read
    totals: Sequence[str] = ()  # the words of the rows of totals that were taken out


def read_cells(text: str, label: str, is_header: HeaderTest | None = None) -> pa.Table:
    """A whole small table, with empty text for an empty cell. Names may be empty or repeated.

    With no `is_header` it is one of our own, so nothing is guessed.
    """
    dialect = Dialect(delimiter=",", skip_rows=0) if is_header is None else Dialect()
    layout = read_layout(io.StringIO(text, newline=""), label, dialect, is_header)
    layout = layout._replace(allows_short=False)
    wanted = {str(place): place for place in range(len(layout.names))}
    batches = list(read_batches(io.StringIO(text, newline=""), label, layout, Dialect(), wanted))
    columns = [pa.chunked_array([b.columns[key] for b in batches], pa.string()) for key in wanted]
    while not layout.names[len(columns) - 1] and columns[-1].null_count == len(columns[-1]):
        columns.pop()
    return pa.table([each.fill_null("") for each in columns], names=layout.names[: len(columns)])


def read_layout(
    text: TextIO, label: str, dialect: Dialect, is_header: HeaderTest | None = None
) -> Layout:
    skipped = sum(1 for _ in islice(text, dialect.skip_rows or 0))
    lines = enumerate(text.readlines(_START_CHARACTERS), skipped + 1)
    start = "".join("\n" if dialect.skips(number) else line for number, line in lines)
    if "\0" in start[: start.find("\n")]:
        raise InputError(
            f"Cannot read {label}: it is in no known format, nor {dialect.encoding} text. If it is"
            " text, name its --encoding, such as utf-16-le."
        )
    parses = (
        _parse(start.removeprefix(BYTE_ORDER_MARK), each, dialect.skip_rows is not None, is_header)
        for each in dialect.delimiter or DELIMITERS
    )
    best = max(filter(None, parses), key=lambda parse: parse.rank, default=None)
    if best is None or not start.strip(f"{DELIMITERS} \r\n"):
        what = f"--skip-rows leaves none of its {counted(skipped, 'line')}" * bool(skipped)
        overlong = "it is not a table of delimited text" * (len(start) > csv.field_size_limit())
        raise InputError(f"Cannot read {label}: {what or overlong or 'it is empty'}.")
    header, rows = best.records[best.above], best.records[best.above + 1 :]
    names, mark = _names(header, rows, best.width), _decimal_mark(rows, best.delimiter)
    width = max(best.width, len(names))
    line, first_row = skipped + header.last_line, rows[0].cells if rows else ()
    return Layout(best.delimiter, names, width, mark, best.above, line, first_row)


def _parse(start: str, delimiter: str, at_top: bool, is_header: HeaderTest | None) -> _Parse | None:
    """None if there is no text. `at_top` allows no title above the header."""
    records = _records(start, delimiter)
    if not records:
        return None
    body = records[len(records) // 2 :]
    width = Counter(len(record.cells) for record in body).most_common(1)[0][0]
    values = median_low(record.values for record in body)
    known = next((each for each in records if is_header and is_header(each.cells)), None)
    named = known or (None if at_top else _names_above_values(records, body))
    header = named or (records[0] if at_top else _first_full(records, body))
    evenness = sum(len(record.cells) == width for record in records) / len(records)
    rank = bool(known), max(width, header.span) > 1, evenness == 1, bool(named), values, evenness
    return _Parse((*rank, width), delimiter, records, records.index(header), width)


def _records(start: str, delimiter: str) -> list[_Record]:
    """Those with text."""
    reader = csv.reader(io.StringIO(start, newline=""), delimiter=delimiter, skipinitialspace=True)
    records: list[_Record] = []
    with suppress(csv.Error):  # A cell past the module's size limit.
        for row in islice(reader, _MOST_RECORDS):
            cells = [cell.strip() for cell in row]
            if filled := [place for place, cell in enumerate(cells) if cell]:
                values = sum(bool(_VALUE.fullmatch(cell)) for cell in cells)
                records.append(_Record(cells, reader.line_num, filled[-1] + 1, len(filled), values))
            if len(records) >= _LEAST_RECORDS and len(records) * len(cells) > _MOST_CELLS:
                break
    return records


def _names_above_values(records: Sequence[_Record], body: Sequence[_Record]) -> _Record | None:
    """The widest line of words above the first row of values. A comment is the last resort."""
    values, filled = median_low(r.values for r in body), median_low(r.filled for r in body)
    widest = max(len(record.cells) for record in body)
    words = takewhile(lambda r: r.is_comment or 2 * r.values <= values or not values, records)
    full = [record for record in words if 2 * record.filled > filled]
    return max(
        full,
        key=lambda r: (
            min(r.span, widest),
            r.span <= widest,
            not r.is_comment,
            r.is_comment * r.last_line,
        ),
        default=None,
    )


def _first_full(records: Sequence[_Record], body: Sequence[_Record]) -> _Record:
    """Where the names are numbers."""
    filled = median_low(record.filled for record in body)
    return next(record for record in records if 2 * record.filled >= filled)


def _names(header: _Record, rows: Sequence[_Record], width: int) -> list[str]:
    first, *others = header.cells
    names = [first.removeprefix("# "), *others]  # as numpy writes a header
    # A spreadsheet that took a line for one cell pads it with a separator of its own.
    if len(names) > 2 and not names[-2] and not names[-1].strip(DELIMITERS):
        names[-1] = ""
    # R's write.table gives the row names no cell in the header.
    is_wider = all(len(row.cells) == len(names) + 1 for row in rows)
    if (
        is_wider
        and 2 * sum(bool(row.cells[-1]) for row in rows) > len(rows)
        and _are_row_names(rows)
    ):
        return ["", *names]
    # Separators may trail the header alone, or the rows alone.
    while len(names) > width and not names[-1]:
        names.pop()
    return names


def _are_row_names(rows: Sequence[_Record]) -> bool:
    firsts = [row.cells[0] for row in rows]
    is_name = (first.isdigit() or not _VALUE.fullmatch(first) for first in firsts)
    return len(set(firsts)) == len(firsts) > 1 and all(is_name)


def _decimal_mark(rows: Sequence[_Record], delimiter: str) -> Mark:
    """By the columns that are mostly numbers: a remark such as 1,2 is no evidence."""
    cells: list[str] = []
    for column in zip_longest(*(row.cells for row in rows), fillvalue=""):
        values = list(filter(_VALUE.fullmatch, column))
        cells += values * (2 * len(values) > sum(map(bool, column)))
    points, commas = (sum(map(bool, map(_SURE_DECIMAL[mark].fullmatch, cells))) for mark in ".,")
    # Where people separate by semicolons, 4.752 may well be thousands.
    is_doubtful = delimiter == ";" and not points and "," not in "".join(cells)
    return "," if commas > points or is_doubtful else "."


def read_batches(
    text: TextIO, label: str, layout: Layout, dialect: Dialect, wanted: Mapping[str, int]
) -> Iterator[Batch]:
    """The `wanted` columns, trimmed and null where empty, of the rows that have text.

    As in pandas, a line of bare separators takes a place, and a blank line does not.
    """
    line, place = sum(1 for _ in islice(text, layout.last_header_line)), 0
    size = _BLOCK_CHARACTERS * max(layout.width // _BLOCK_COLUMNS, 1)
    while lines := text.readlines(size):
        columns = None if dialect.skips(line + 1, len(lines)) else _split_evenly(lines, layout)
        if columns is None:
            columns, numbers, short, line = _split_by_line(
                lines, text, line, label, layout, dialect
            )
        else:
            numbers, short, line = np.arange(line, line + len(lines)) + 1, [], line + len(lines)
        columns = [_trimmed(column) for column in columns]
        places, place = np.arange(place, place + len(numbers)), place + len(numbers)
        if len(kept := _rows_with_text(columns, layout)) < len(numbers):
            columns = [column.take(from_numpy(kept)) for column in columns]
        named = {name: columns[index] for name, index in wanted.items()}
        is_last = sum(map(len, lines)) < size
        yield Batch(named, places[kept], place, numbers[kept], short, columns * is_last)


def _split_evenly(lines: list[str], layout: Layout) -> list[pa.Array] | None:
    """The quick way, which gives up unless each line is one row of the usual width."""
    text = "".join(lines)
    # Arrow would keep the quotes of a cell that starts with a space.
    if lines[-1].count('"') % 2 or ('"' in text and f'{layout.delimiter} "' in text):
        return None
    data, names = text.encode(), [str(place) for place in range(layout.width)]
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            arrow_csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    columns = [column.combine_chunks() for column in table.columns]
    surplus = (_trimmed(column).drop_null() for column in columns[len(layout.names) :])
    is_even = table.num_rows == len(lines) and not any(map(len, surplus))
    return columns[: len(layout.names)] if is_even else None


def _split_by_line(
    lines: list[str], rest: TextIO, above: int, label: str, layout: Layout, dialect: Dialect
) -> tuple[list[pa.Array], Places, list[int], int]:
    """The columns, each row's line, the short lines, and the last line read.

    A quoted cell may run into `rest`.
    """
    numbered = enumerate(chain(lines, rest), above + 1)
    # Only a quote that is still open at the end of the file reads the extra line.
    past_end = iter([""])
    reader = csv.reader(
        chain(("\n" if dialect.skips(number) else line for number, line in numbered), past_end),
        delimiter=layout.delimiter,
        skipinitialspace=True,
    )
    width = len(layout.names)
    needed = max(place + 1 for place, name in enumerate(layout.names) if name or not place)
    rows: dict[int, list[str]] = {}
    ragged: dict[int, list[str]] = {}
    while reader.line_num < len(lines):
        number = above + reader.line_num + 1
        try:
            row = next(reader)
        except csv.Error as error:
            limit = f"within {csv.field_size_limit():,} characters"
            raise _bad_quote(label, number, f"is never closed {limit}") from error
        if not length_hint(past_end):
            raise _bad_quote(label, number, "is never closed")
        if (last := above + reader.line_num) > number and any(_holds_rows(c, layout) for c in row):
            raise _bad_quote(label, number, f"takes in the rows down to line {last}")
        has_text = bool("".join(row).strip())
        if (len(row) < needed and has_text) or "".join(row[width:]).strip():
            ragged[number] = row
        elif has_text or len(row) > 1:
            rows[number] = row[:width] + [""] * (width - len(row))
    # An uneven line that starts with # is a comment, unless rows start so too: a site may be #1.
    firsts = {row[0] for row in rows.values()}
    ragged = {n: row for n, row in ragged.items() if row[0][:1] != "#" or row[0] in firsts}
    short = {n: row for n, row in ragged.items() if len(row) < needed and layout.allows_short}
    is_cut = not lines[-1].endswith(("\n", "\r")) and above + len(lines) in short
    is_start = above == layout.last_header_line
    damage = find_damage(short, rows, width, is_start=is_start, is_cut=is_cut) if short else {}
    if uneven := {n: row for n, row in ragged.items() if n in damage or n not in short}:
        cause = describe_uneven(uneven, damage, layout.delimiter, width, layout.last_header_line)
        raise InputError(f"Cannot read {label}: {cause}")
    rows |= {number: row + [""] * (width - len(row)) for number, row in short.items()}
    ordered = [rows[number] for number in sorted(rows)]
    columns = [text_array(cells).cast(pa.string()) for cells in zip(*ordered, strict=True)]
    empty = [pa.nulls(0, pa.string())] * width
    return columns or empty, np.array(sorted(rows), np.intp), list(short), above + reader.line_num


def _holds_rows(cell: str, layout: Layout) -> bool:
    """Whether a cell of several lines has numbers, and just the separators of as many rows."""
    further = sum(map(bool, cell.splitlines()[1:]))
    separators = further * (layout.width - 1)
    return 1 < separators == cell.count(layout.delimiter) and any(map(str.isdigit, cell))


def _bad_quote(label: str, line: int, fault: str) -> InputError:
    return InputError(f"Cannot read {label}: a quote on line {line} {fault}. Mend it.")


def _trimmed(column: pa.Array) -> pa.Array:
    column = pc.utf8_trim_whitespace(column)
    has_text = pc.binary_length(column).cast(pa.bool_())
    return pc.if_else(has_text, column, pa.NA) if has_text.false_count else column


def _rows_with_text(columns: list[pa.Array], layout: Layout) -> Places:
    """Surplus separators under no name are no text."""
    named = list(zip(layout.names, columns, strict=True))
    if any(name and not column.null_count for name, column in named):
        return np.arange(len(columns[0]))
    has_text = (
        column.is_valid()
        if name or not place
        else _trimmed(pc.utf8_trim(column, DELIMITERS)).is_valid()
        for place, (name, column) in enumerate(named)
    )
    return as_places(pc.indices_nonzero(functools.reduce(pc.or_, has_text)))


def guard_formula(name: str) -> str:
    """A name as CSV output holds it: behind an apostrophe, if a spreadsheet would run it."""
    return f"'{name}" if name.lstrip("'").startswith(_FORMULA_STARTS) else name


def unguard_formula(cell: str) -> str:
    """The inverse of `guard_formula`."""
    return cell.removeprefix("'") if cell.lstrip("'").startswith(_FORMULA_STARTS) else cell
