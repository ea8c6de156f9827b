"""Which character separates the cells of delimited text, and which line is the header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice, takewhile, zip_longest
from statistics import median_low
from typing import NamedTuple

from dicd_cli.choices import Mark

DELIMITERS = ",;\t|"

# The first records decide, and in a wide table fewer of them.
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

HeaderTest = Callable[[Sequence[str]], bool]


class Layout(NamedTuple):
    delimiter: str
    names: list[str]  # empty where the header has none
    width: int  # of a usual row, with its trailing separators
    mark: Mark  # of decimals
    lines_above: int  # that hold a title or comments
    last_header_line: int


class _Record(NamedTuple):
    cells: list[str]
    last_line: int
    span: int  # the cells up to the last with text
    filled: int
    values: int  # the cells that hold a number, or a word for a missing one

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")


def find_layout(
    start: str, delimiter: str | None, *, at_top: bool, is_header: HeaderTest | None = None
) -> Layout | None:
    """From the text's first lines, or None if they are empty. `at_top` allows no title."""
    readings = (_read(start, each, at_top, is_header) for each in delimiter or DELIMITERS)
    best = max(filter(None, readings), key=lambda reading: reading[0], default=None)
    return best[1] if best else None


def _read(
    start: str, delimiter: str, at_top: bool, is_header: HeaderTest | None
) -> tuple[tuple[float, ...], Layout] | None:
    """The layout under one delimiter, after the key that ranks it among the others."""
    records = _records(start, delimiter)
    if not records:
        return None
    body = records[len(records) // 2 :]
    width = Counter(len(record.cells) for record in body).most_common(1)[0][0]
    values = median_low(record.values for record in body)
    known = next((each for each in records if is_header and is_header(each.cells)), None)
    named = known or (None if at_top else _names_above_values(records, body))
    header = named or (records[0] if at_top else _first_full(records, body))
    above = records.index(header)
    evenness = sum(len(record.cells) == width for record in records) / len(records)
    rank = bool(known), max(width, header.span) > 1, evenness == 1, bool(named), values, evenness
    names = _names(header, records[above + 1 :], width)
    mark = _decimal_mark(records[above + 1 :], delimiter)
    return (*rank, width), Layout(
        delimiter, names, max(width, len(names)), mark, above, header.last_line
    )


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
