"""What a column holds: numbers, two words, labels, or text that is no variable.

A column of mostly numbers with something else among them is an error: leaving it out would silently
hide a variable, and perhaps a common cause.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.arrays import Floats
from dicd_cli.choices import Mark
from dicd_cli.data.identifiers import says_id
from dicd_cli.data.options import FEWEST_ROWS, MOST_LABELS, MOST_LEVELS, Stated
from dicd_cli.data.scales import order_of_bands
from dicd_cli.data.selection import composed, numeric_codes
from dicd_cli.data.steps import CONSTANT
from dicd_cli.errors import InputError
from dicd_cli.io.tables.arrow import as_floats, text_array
from dicd_cli.io.tables.cells import (
    BOOLEANS,
    SERIAL,
    Cells,
    are_numbers,
    as_text,
    folded,
    is_text,
    plain,
    spelled,
    to_numbers,
)
from dicd_cli.wording import MOST_NAMES_LISTED, counted, naming, pasteable, quoted, stating

_NEARLY_A_NUMBER = r"^[<>$€£]? ?[+-]?[\d.,' \x{a0}\x{202f}]*\d[ %€]*$"
_DATE = r"^\d{1,4}([./]\d{1,2}[./]|-\d{1,2}-|:\d\d:)\d{1,4}"  # or a time

# An error describes so many rows, and offers so many different words as codes for --na.
_MOST_DESCRIBED = 4
_MOST_CODES = 5
_MOST_OFFERED = 12  # levels for --type: a scale from 0 to 10, and one more

# Plain numbers, as in 0, 1, 2 and 3+, are bands only if they are few and the true bands are no
# stray cells, but have this share of the rows.
_MOST_BANDS, _BAND_SHARE = 10, 0.05

# Text with so many spaces in a typical cell is prose.
_SPACES_OF_PROSE = 2

TOO_MANY_WORDS = f"over {MOST_LABELS} different words"

Content = Literal["numbers", "two words", "one word", "labels", "text", "empty"]


class ColumnType(NamedTuple):
    content: Content
    words: tuple[str, ...] = ()  # those for 0 and 1, in lower case, or the only one as it is
    spellings: tuple[str, ...] = ()  # the same, or false and true, as the table first has them
    reason: str = ""  # why it is no variable
    is_sparse: bool = False  # whether it is words in under half of the rows

    @property
    def is_numeric(self) -> bool:
        """Whether each cell's number is known as it is read."""
        return self.content in ("numbers", "two words")

    @property
    def is_checked(self) -> bool:
        """Whether later cells could make it a variable of another type, or none."""
        return self.is_numeric or self.content in ("empty", "one word")

    def convert(self, column: Cells) -> Floats | None:
        """None if the cells are not of this type."""
        if self.content == "numbers":
            return column.numbers()
        if not is_text(cells := plain(column.values)):
            numbers = to_numbers(cells)
            return numbers if numbers is not None and np.isnan(numbers).all() else None
        cells = spelled(cells) if self.content == "one word" else folded(cells)
        codes = pc.index_in(cells, text_array(self.words))
        return as_floats(codes) if codes.null_count == cells.null_count else None


class _NonNumeric(NamedTuple):
    """A cell that is no number, in a column of numbers."""

    column: str
    value: str
    label: str | None  # of its file, if the table has several
    row: int
    line: int | None

    @property
    def place(self) -> str:
        """The line, or else the row."""
        where = f"data row {self.row}" if self.line is None else f"line {self.line}"
        return where if self.label is None else f"{where} of {self.label}"


def infer_types(
    columns: Mapping[str, Sequence[Cells]], decimal: Mark | None, stated: Mapping[str, Stated]
) -> dict[str, ColumnType]:
    """From some runs of each column's cells."""
    types, non_numeric = {}, list[_NonNumeric]()
    scales: dict[str, list[str]] = {}  # the columns that may be ordinal, by their levels
    for name, own in columns.items():
        runs = [cells.numbers() for cells in own]
        if len(numbers := [run for run in runs if run is not None]) == len(runs):
            is_empty = all(np.isnan(run).all() for run in numbers)
            numeric = ColumnType("numbers", (), _boolean_spellings(own, numbers))
            types[name] = ColumnType("empty", reason="empty") if is_empty else numeric
            continue
        given = stated.get(name)
        if given and given.kind in ("continuous", "count"):
            non_numeric += list(_non_numeric_cells(own)) or _refuse_words(own, given)
            continue
        types[name], levels = _type_of_text(own, given)
        has_digits = not len(levels) or pc.match_substring_regex(levels, r"\d|^[+-]?inf").true_count
        is_ordered = given and given.kind == "ordinal" and types[name].content != "text"
        if has_digits and not (is_ordered or (given and given.is_flag)):
            strays = list(_non_numeric_cells(own))
            if strays and not _are_bands(levels, strays, own):
                non_numeric += strays
                if 1 < len(levels) <= _MOST_OFFERED:
                    scales.setdefault(_likely_order(levels.to_pylist()), []).append(name)
    if non_numeric:
        _refuse_non_numeric(non_numeric, decimal, scales)
    return types


def _type_of_text(column: Sequence[Cells], stated: Stated | None) -> tuple[ColumnType, pa.Array]:
    """With its different words. If `--type` names it, it is a variable whatever they look like."""
    is_typed, keeps_case = bool(stated and stated.is_flag), stated and stated.keeps_case
    name, arrays = column[0].name, [plain(cells.values) for cells in column]
    if odd := [own.type for own in arrays if not is_text(own) and to_numbers(own) is None]:
        if is_typed:
            raise InputError(f"--type cannot take the {odd[0]} values of {quoted(name)}.")
        reason = "dates or times" if pa.types.is_temporal(odd[0]) else "neither numbers nor words"
        return ColumnType("text", reason=reason), pa.nulls(0)
    text = pa.concat_arrays(list(map(as_text, arrays)))
    lowered = folded(text)
    levels, filled = lowered.drop_null().unique(), len(text) - lowered.null_count
    reason, is_sparse = (
        "" if is_typed else _why_no_variable(name, levels, filled),
        2 * filled < len(text),
    )
    if len(levels) in (1, 2) and not (reason or is_sparse or keeps_case):
        own = tuple(sorted(levels.to_pylist()))
        if len(set(map(composed, own))) == 2:
            return ColumnType("two words", own, _spellings(own, text)), levels
        if len(only := spelled(text).drop_null().unique()) == 1:
            return ColumnType("one word", (only[0].as_py(),), reason=CONSTANT), levels
    content: Content = "labels" if is_typed or len(levels) <= MOST_LABELS else "text"
    return ColumnType(content, reason=reason, is_sparse=is_sparse and not is_typed), levels


def _why_no_variable(name: str, levels: pa.Array, filled: int) -> str:
    """Empty if it is one. `levels` are the different words of so many cells."""
    if pc.match_substring_regex(levels, _DATE).true_count:
        return "dates or times"
    are_distinct = len(levels) > max(filled / 2, 2)
    if not are_distinct and len(levels) <= MOST_LABELS:
        return "identifiers" if says_id(name) and len(levels) >= FEWEST_ROWS else ""
    if pc.approximate_median(pc.count_substring(levels, " ")).as_py() >= _SPACES_OF_PROSE:
        return "free text"
    return "identifiers" if are_distinct or says_id(name) else why_no_levels(levels.to_pylist())


def why_no_levels(words: Sequence[str]) -> str:
    """Empty if these different words can be those of a nominal variable."""
    numbers = len(numeric_codes(words))
    if numbers > 2 * (len(words) - numbers):
        return "numbers among words, which --na can mark as missing"
    if len(words) > MOST_LEVELS:
        return f"over {MOST_LEVELS} different words"
    return TOO_MANY_WORDS if len(words) > MOST_LABELS else ""


def _likely_order(levels: Sequence[str]) -> str:
    """As `--type` takes it: by the first number in each, and those with none last."""

    def place(level: str) -> tuple[float, bool, str]:
        number = re.search(r"(^-)?\d+(\.\d+)?", level)
        return float(number[0]) if number else np.inf, level[0] not in "<≤", level

    escaped = (level.replace('"', '""') for level in sorted(levels, key=place))
    return ",".join(f'"{level}"' if set(level) & set(',"') else level for level in escaped)


def _are_bands(levels: pa.Array, strays: Sequence[_NonNumeric], column: Sequence[Cells]) -> bool:
    """Whether a column that looks like numbers has levels such as <5, 5-12 and 12+."""
    if not 0 < len(levels) <= MOST_LABELS or not order_of_bands(levels.to_pylist()):
        return False
    rows = sum(len(cells.values) for cells in column)
    is_frequent = len(levels) <= _MOST_BANDS and len(strays) >= _BAND_SHARE * rows
    return is_frequent or not are_numbers(levels, ".").true_count


def _refuse_words(column: Sequence[Cells], stated: Stated) -> NoReturn:
    cells = next(own for own in column if own.numbers() is None)
    row = max(
        pc.index(are_numbers(folded(as_text(cells.values)), cells.marks[0]), False).as_py(), 0
    )
    raise InputError(
        f"--type makes {quoted(cells.name)} {'a count' if stated.kind == 'count' else stated.kind},"
        f" but {cells.describe(row)} has {quoted(cells.values[row])}, which is no number. Make it"
        " binary, ordinal or nominal."
    )


def _boolean_spellings(column: Sequence[Cells], runs: Sequence[Floats]) -> tuple[str, ...]:
    """Of a column that reads as these runs of numbers. Empty unless it holds true and false."""
    pairs = zip(column, runs, strict=True)
    firsts = (cells.values[int(np.isnan(run).argmin())] for cells, run in pairs if len(run))
    if not any(str(cell).strip().lower() in BOOLEANS for cell in firsts):
        return ()
    return _spellings(BOOLEANS, pa.concat_arrays([as_text(cells.values) for cells in column]))


def _spellings(levels: Sequence[str], text: pa.Array) -> tuple[str, ...]:
    cells = text.unique()
    firsts = pc.index_in(text_array(levels), folded(cells))
    found = pc.utf8_trim_whitespace(cells.take(firsts)).to_pylist()
    return tuple(own or level for own, level in zip(found, levels, strict=True))


def _non_numeric_cells(column: Sequence[Cells]) -> Iterator[_NonNumeric]:
    """The cells that are no numbers, if over half are numbers or come near."""
    texts = [as_text(cells.values) for cells in column]
    tidy = [folded(text) for text in texts]
    fitting = [
        max((are_numbers(own, mark) for mark in cells.marks), key=lambda found: found.true_count)
        for cells, own in zip(column, tidy, strict=True)
    ]

    def share(found: Iterable[pa.Array]) -> float:
        return float(pc.mean(pa.chunked_array(list(found))).as_py() or 0)

    def share_like(pattern: str) -> float:
        return share(pc.match_substring_regex(own, pattern) for own in tidy)

    if share(fitting) <= 0.5 and (share_like(_NEARLY_A_NUMBER) <= 0.5 or share_like(_DATE) > 0):
        return
    for cells, text, fits in zip(column, texts, fitting, strict=True):
        for row in pc.indices_nonzero(pc.invert(fits)).to_pylist():
            line = None if cells.lines is None else int(cells.lines[row])
            number = int(cells.places[row]) + 1
            yield _NonNumeric(cells.name, text[row].as_py(), cells.label, number, line)


def _refuse_non_numeric(
    cells: Sequence[_NonNumeric], decimal: Mark | None, scales: Mapping[str, Sequence[str]]
) -> NoReturn:
    """Says where they are, and gives the flag that gets past all of them."""
    ordered = sorted(cells, key=lambda cell: (cell.label or "", cell.row))
    names = Counter(cell.place for cell in ordered if cell.value.strip() == cell.column)
    rows = list({cell.place: cell for cell in reversed(ordered)}.values())[::-1]
    first = next((cell for cell in rows if not names[cell.place]), None)
    others = [
        f"{cell.place} repeats the header"
        if names[cell.place]
        else f"{cell.place} has {quoted(cell.value)} in {quoted(cell.column)}"
        for cell in rows[:_MOST_DESCRIBED]
        if cell is not first
    ]
    if len(rows) > _MOST_DESCRIBED:
        others.append(f"and so on for at least {counted(len(rows) - _MOST_DESCRIBED, 'more row')}")
    sentences = []
    if first:
        where = "" if first.place == f"data row {first.row}" else f" ({first.place})"
        sentences.append(
            f"Column {quoted(first.column)} holds numbers, but data row {first.row} has"
            f" {quoted(first.value)}{where}, which is not a plain number."
        )
    if others:
        sentences.append(f"{'Also,' if first else 'In the table,'} {'; '.join(others)}.")
    if names:
        sentences.append("If the sections are different sites, save each as a file of its own.")
    if decimal and any(set(cell.value) & set(".,") for cell in cells):
        sentences.append(f"--decimal {decimal} may be wrong.")
    if scales and not names:
        orders = list(scales)[:_MOST_DESCRIBED]
        flags = [word for own in orders for word in stating(scales[own], f"ordinal:{own}")]
        sentences.append(f"If they are levels, add {pasteable(flags)} with the lowest first.")
    raise InputError(" ".join([*sentences, _remedy(ordered, rows, bool(names))]))


def _remedy(cells: Sequence[_NonNumeric], rows: Sequence[_NonNumeric], repeats_header: bool) -> str:
    values = list(dict.fromkeys(cell.value.strip() for cell in cells))
    are_codes = len(values) <= _MOST_CODES and not any(set(value) & set(",=") for value in values)
    first = rows[0].line or 0
    can_skip = first and rows[0].label is None and len(rows) <= MOST_NAMES_LISTED
    if can_skip and (repeats_header or not are_codes or len(cells) > len(rows)):
        header = f"If line {first} is the header, add --skip-rows {first - 1}. Otherwise mend"
        lines = ",".join(str(cell.line) for cell in rows)
        return f"{header if rows[0].row == 1 else 'Mend'} the file, or add --skip-lines {lines}"
    if serials := [cell.column for cell in cells if re.match(SERIAL, cell.value.strip())]:
        flag = naming("--exclude", list(dict.fromkeys(serials)))
        return f"Mend such cells, or if the column is an identifier add {pasteable(flag)}"
    if are_codes:
        flags = [word for value in values for word in ("--na", value)]
        return f"Mend such cells, or if they mean missing add {pasteable(flags)}"
    columns = list(dict.fromkeys(cell.column for cell in cells))
    return f"Mend such cells, or add {pasteable(naming('--exclude', columns))}"
