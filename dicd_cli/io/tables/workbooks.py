"""The sheets of a workbook, each as delimited text with a line for each row.

So titles, empty rows, footers and numbers stored as text are found as they are in any CSV file.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from dicd_cli.data.options import Dialect
from dicd_cli.data.selection import matched, unmatched
from dicd_cli.errors import InputError
from dicd_cli.files import DEFAULT_ENCODING
from dicd_cli.io.tables.loaded import Allowance, optional_reader
from dicd_cli.io.tables.parts import Part, decoding, open_delimited
from dicd_cli.notes import Note, note
from dicd_cli.wording import counted, listed, quoted, suggestion

# A sheet holds data, and not just notes, if so many of its first rows have two numbers each.
_ROWS_OF_NUMBERS, _FIRST_ROWS = 3, 200

_NUMBER = re.compile(r"\s*[+-]?[\d.,]*\d\s*")
_LINE_BREAK = re.compile(r"\s*[\r\n]\s*")


def open_workbook(
    path: Path, label: str, dialect: Dialect, allowance: Allowance, notes: list[Note]
) -> list[Part]:
    """A part for each sheet that `--sheet` names, or else for the only one that holds data."""
    library = optional_reader("python_calamine", "excel", label)
    with decoding(path, label, "workbook", library.CalamineError), path.open("rb") as file:
        try:
            book = _Book(library, library.CalamineWorkbook.from_filelike(file), label, allowance)
        except library.PasswordError as error:
            raise InputError(
                f"Cannot read {label}: it has a password. Save it with none."
            ) from error
        named = _named_sheets(book, dialect)
        names = named or [_only_table(book)]
        if len(book.names) > 1 and names != list(dialect.sheet):
            others = [name for name in book.names if name not in names]
            rest = f", and not {listed(others)}. --sheet names another" * bool(others)
            notes.append(note("sheets", f"Of the sheets of {label}, read {listed(names)}{rest}."))
        takes = ("skip_rows", "skip_lines", *["sheet"] * bool(named))
        return [replace(book.as_part(name, dialect, notes), takes=takes) for name in names]


class _Book:
    def __init__(self, library: Any, book: Any, label: str, allowance: Allowance) -> None:
        self._library, self._book, self._allowance, self.label = library, book, allowance, label
        sheets = [x for x in book.sheets_metadata if x.typ == library.SheetTypeEnum.WorkSheet]
        self.names: list[str] = [each.name for each in sheets]
        self.visible = [x.name for x in sheets if x.visible == library.SheetVisibleEnum.Visible]
        self._loaded: dict[str, Any] = {}

    def _label(self, name: str) -> str:
        return f"sheet {quoted(name)} of {self.label}" if self.names[1:] else self.label

    def sheet(self, name: str) -> Any:
        if name not in self._loaded:
            try:
                self._loaded[name] = sheet = self._load(name)
            except self._library.CalamineError as error:
                if "limit" not in str(error):
                    raise
                raise InputError(
                    f"Cannot read {self._label(name)}: it spans too many cells ({error})."
                    " Delete any stray cell far from the table, or save it as CSV."
                ) from error
            self._allowance.spend(self._label(name), sheet.height, sheet.width)
        return self._loaded[name]

    def _load(self, name: str) -> Any:
        try:
            return self._book.get_sheet_by_name(name, load_merged_cells=True)
        except self._library.MergedCellsNotSupported:  # OpenDocument
            return self._book.get_sheet_by_name(name, load_merged_cells=False)

    def as_part(self, name: str, dialect: Dialect, notes: list[Note]) -> Part:
        label, errors, mark = self._label(name), list[tuple[int, str]](), dialect.decimal or "."

        def text(cell: Any, line: int) -> str:
            if isinstance(cell, float):
                return repr(cell).removesuffix(".0").replace(".", mark)
            if isinstance(cell, self._library.CellError):
                errors.append((line, cell.value))
                return ""
            return _LINE_BREAK.sub(" ", str(cell))

        with io.TextIOWrapper(data := io.BytesIO(), DEFAULT_ENCODING, newline="") as file:
            rows = enumerate(self._rows(self.sheet(name)), 1)
            csv.writer(file).writerows([text(cell, line) for cell in row] for line, row in rows)
            file.flush()
            content = data.getvalue()
        if errors:
            message = (
                f"Read {counted(len(errors), 'error cell')} of {label} as missing. The first is"
                f" {quoted(errors[0][1])} in row {errors[0][0]}."
            )
            notes.append(note("error-cells", message))
        own = replace(dialect, delimiter=",", encoding=DEFAULT_ENCODING)
        return replace(open_delimited(content, label, own), sheet=name, is_local=True)

    def _rows(self, sheet: Any) -> Iterator[list[Any]]:
        """Cells that are merged down a column all have the value of the first."""
        try:
            merged = sheet.merged_cell_ranges
        except (self._library.MergedCellsNotSupported, self._library.MergedCellsNotLoaded):
            merged = []
        copied: dict[int, list[int]] = {}  # by row, the columns that repeat the row above
        for (top, left), (bottom, right) in merged if sheet.start else ():
            if left == right and 0 <= (column := left - sheet.start[1]) < sheet.width:
                for row in range(top + 1, min(bottom, sheet.end[0]) + 1):
                    copied.setdefault(row, []).append(column)
        above: list[Any] = []
        for number, row in enumerate(sheet.iter_rows(preserve_errors=True)):
            for column in copied.get(number, ()):
                row[column] = above[column]
            yield (above := row)


def _named_sheets(book: _Book, dialect: Dialect) -> list[str]:
    """By name, by glob, or by their place from 1. A glob matches no hidden or empty sheet."""
    trimmed = {name.strip(): name for name in book.names}
    by_place = {str(place): name for place, name in enumerate(book.visible, 1)}
    absent = unmatched(list(trimmed), dialect.sheet)
    if unknown := [each for each in absent if each not in by_place]:
        if dialect.is_sheet_optional:
            return []
        raise InputError(
            f"--sheet {quoted(unknown[0])} matches no sheet of {book.label}."
            f" {suggestion(unknown[0], book.names)}"
            + " Numbers count from 1."
            * unknown[0].isdigit()
        )
    found = {trimmed[name] for name in matched(list(trimmed), dialect.sheet)}
    found |= {by_place[each] for each in absent}
    names = [name for name in book.names if name in found]
    return [x for x in names if not names[1:] or (x in book.visible and book.sheet(x).height)]


def _only_table(book: _Book) -> str:
    sizes: dict[str, int] = {x: book.sheet(x).height * book.sheet(x).width for x in book.visible}
    if not (filled := [name for name, size in sizes.items() if size]):
        hidden = [name for name in book.names if name not in book.visible]
        remedy = f" --sheet reads a hidden sheet: {listed(hidden)}." * bool(hidden)
        raise InputError(f"Cannot read {book.label}: it is empty.{remedy}")
    tables = [name for name in filled if _holds_numbers(book.sheet(name))]
    largest = max(filled, key=sizes.__getitem__)
    if not filled[1:] or tables == [largest]:
        return largest
    facts = ", ".join(f"{quoted(x)} ({counted(book.sheet(x).height, 'row')})" for x in filled[:10])
    raise InputError(
        f"{book.label} has {len(filled)} sheets: {facts}. Name the table's with --sheet. If each is"
        " an environment, name them all, or add --sheet '*'"
    )


def _holds_numbers(sheet: Any) -> bool:
    def numbers(row: Sequence[Any]) -> int:
        return sum(isinstance(x, int | float) or bool(_NUMBER.fullmatch(str(x))) for x in row)

    rows = islice(sheet.iter_rows(), sheet.start[0], sheet.start[0] + _FIRST_ROWS)
    return sum(numbers(row) >= 2 for row in rows) >= _ROWS_OF_NUMBERS
