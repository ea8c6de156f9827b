"""What the cells of a column mean: numbers, gaps, two words, or labels.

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

from dicd_cli.arrays import Floats, Places
from dicd_cli.choices import Mark
from dicd_cli.data.options import MOST_LABELS
from dicd_cli.data.selection import numeric_codes
from dicd_cli.errors import InputError
from dicd_cli.wording import MOST_NAMES_LISTED, counted, naming, pasteable, quoted

# In lower case. `none` may well be a dose, so it is a word.
_MISSING = ["", "na", "n/a", "#n/a", "nan", "-nan", "<na>", "null", "\\n", "?", "."]
_BOOLEANS = ("false", "true")

_GROUPING: dict[Mark, str] = {".": r"[,'’ \x{a0}\x{202f}]", ",": r"[.'’ \x{a0}\x{202f}]"}
_WRITTEN = {
    mark: (
        rf"^[+-]?((\d+[{mark}]?\d*|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity"
        rf"|[1-9]\d{{0,2}}({grouping}\d{{3}})+([{mark}]\d*)?)$"
    )
    for mark, grouping in _GROUPING.items()
}

_NEARLY_A_NUMBER = r"^[<>$€£]? ?[+-]?[\d.,' \x{a0}\x{202f}]*\d[ %€]*$"
_SERIAL = r"(?i)^([a-z]+[-_]?\d+[a-z]*|\d+[-_]?[a-z]+)$"  # such as 17B
_DATE = r"^\d{1,4}([./]\d{1,2}[./]|-\d{1,2}-|:\d\d:)\d{1,4}"  # or a time

# An error describes so many rows, and offers so many different words as codes for --na.
_MOST_DESCRIBED = 4
_MOST_CODES = 5

Content = Literal["numbers", "two words", "one word", "labels", "text", "empty"]


class Cells(NamedTuple):
    """Consecutive cells of one column, with what it takes to read them and to cite one."""

    name: str
    values: pa.Array
    marks: tuple[Mark, ...]  # possible decimal marks, the file's usual one first; none in labels
    label: str | None  # of their file, if the table has several
    places: Places
    lines: Places | None

    def numbers(self) -> Floats | None:
        """1,234 and 1.234 are decimals if the file's other numbers are written so."""
        usual, *others = self.marks
        if not others or not _is_text(_plain(self.values)):
            return to_numbers(self.values, usual)
        if (numbers := to_numbers(self.values, usual, grouped=False)) is not None:
            return numbers
        grouped, other = (to_numbers(self.values, mark) for mark in self.marks)
        if grouped is None or other is None:
            return other if grouped is None else grouped
        if not (differs := np.abs(grouped) > np.abs(other)).any():
            return grouped
        raise InputError(
            f"Column {quoted(self.name)} has values such as"
            f" {quoted(self.values[int(differs.argmax())].as_py())}, where the"
            f" {'point' if usual == ',' else 'comma'} could mark decimals or thousands. Name the"
            " decimal mark: --decimal , or --decimal ."
        )

    def without_serials(self) -> "Cells":
        """With null in place of each number that holds letters, as an identifier may."""
        if not _is_text(text := _plain(self.values)):
            return self
        return self._replace(values=pc.if_else(pc.match_substring_regex(text, _SERIAL), None, text))

    def without(self, codes: Sequence[str]) -> "Cells":
        """With null in place of each code of `--na`. Text is read with the first mark that fits."""
        column, numbers = _plain(self.values), numeric_codes(codes)
        if _is_text(column):
            cells = column.unique().drop_null()
            is_code = pc.is_in(column, cells.filter(_is_code(cells, codes, self.marks)))
        elif pa.types.is_floating(column.type):
            # In the column's own precision: -999.9 is another number as a float32.
            with np.errstate(over="ignore"):
                values = column.to_numpy(zero_copy_only=False)
                is_code = np.isin(values, np.array(numbers, values.dtype))
        elif _is_numeric(column.type):
            is_code = np.isin(_as_floats(column), numbers)
        else:
            return self
        return self._replace(values=pc.if_else(is_code, None, column))

    def describe(self, row: int) -> str:
        file = "" if self.label is None else f" of {self.label}"
        line = "" if self.lines is None else f" (line {self.lines[row]})"
        return f"data row {self.places[row] + 1}{file}{line}"


class ColumnType(NamedTuple):
    content: Content
    words: tuple[str, ...] = ()  # those for 0 and 1, in lower case
    spellings: tuple[str, ...] = ()  # the same, or false and true, as the table first has them

    @property
    def is_variable(self) -> bool:
        return self.content in ("numbers", "two words")

    @property
    def is_checked(self) -> bool:
        """Whether later cells could make it a variable of another type, or none."""
        return self.is_variable or self.content in ("empty", "one word")

    def convert(self, column: Cells) -> Floats | None:
        """None if the cells are not of this type."""
        if self.content == "numbers":
            return column.numbers()
        if not _is_text(cells := _plain(column.values)):
            numbers = to_numbers(cells)
            return numbers if numbers is not None and np.isnan(numbers).all() else None
        cells = _words(cells)
        codes = pc.index_in(cells, pa.array(self.words, cells.type))
        return _as_floats(codes) if codes.null_count == cells.null_count else None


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


def to_numbers(cells: pa.Array, mark: Mark = ".", *, grouped: bool = True) -> Floats | None:
    """NaN where a value is missing. None unless all the others are numbers, or true and false.

    `grouped` allows a mark between thousands.
    """
    cells = _plain(cells)
    if _is_text(cells):
        cells = _parse(cells, mark, grouped)
    elif not (_is_numeric(cells.type) or pa.types.is_boolean(cells.type)):
        cells = None if cells.null_count < len(cells) else pa.nulls(len(cells))
    return None if cells is None else _as_floats(cells)


def _is_numeric(of: pa.DataType) -> bool:
    return bool(pa.types.is_floating(of) or pa.types.is_integer(of) or pa.types.is_decimal(of))


def _as_floats(cells: pa.Array) -> Floats:
    cells = cells if cells.type == pa.float64() else cells.cast(pa.float64(), safe=False)
    # Unlike `to_numpy`, this does not import pandas.
    return np.asarray(np.from_dlpack(cells.fill_null(np.nan) if cells.null_count else cells), float)


def _parse(text: pa.Array, mark: Mark, grouped: bool) -> pa.Array | None:
    if (numbers := _cast(text, mark)) is not None:
        return numbers
    cells = _words(text)
    if (numbers := _cast(cells, mark)) is not None:
        return numbers
    if grouped and not _are_numbers(cells, mark).false_count:
        digits = pc.replace_substring_regex(cells, _GROUPING[mark], "")
        return pc.replace_substring(digits, mark, ".").cast(pa.float64())
    booleans = pc.index_in(cells, pa.array(_BOOLEANS, cells.type))
    return booleans if booleans.null_count == cells.null_count else None


def _cast(text: pa.Array, mark: Mark) -> pa.Array | None:
    if mark == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "!"), ",", ".")
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _plain(cells: pa.Array) -> pa.Array:
    """With no dictionary, and text of one type."""
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    is_other_text = pa.types.is_string(cells.type) or pa.types.is_string_view(cells.type)
    return cells.cast(pa.large_string()) if is_other_text else cells


def _is_text(cells: pa.Array) -> bool:
    """Of `_plain` cells."""
    return bool(pa.types.is_large_string(cells.type))


def as_text(cells: pa.Array) -> pa.Array:
    """Dates, lists and bytes are all the same word."""
    if _is_text(cells := _plain(cells)):
        return cells
    if to_numbers(cells) is None:
        return pa.repeat(pa.scalar(str(cells.type), pa.large_string()), len(cells))
    return cells.cast(pa.large_string())


def _words(text: pa.Array) -> pa.Array:
    """Trimmed, in lower case, and null where a word stands for a missing value."""
    cells = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(text)), "−", "-")
    return pc.if_else(pc.is_in(cells, pa.array(_MISSING, cells.type)), None, cells)


def _are_numbers(cells: pa.Array, mark: Mark) -> pa.Array:
    """Which of these `_words` are numbers, with this decimal mark and any other for thousands."""
    return pc.match_substring_regex(cells, _WRITTEN[mark])


def _is_code(cells: pa.Array, codes: Sequence[str], marks: Sequence[Mark]) -> pa.Array:
    lowered = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    spelled = pc.is_in(lowered, pa.array([code.lower() for code in codes], cells.type))
    cells, values = _words(cells), np.full(len(cells), np.nan)
    for mark in marks if (numbers := numeric_codes(codes)) else ():
        read = to_numbers(pc.if_else(_are_numbers(cells, mark), cells, None), mark)
        values = values if read is None else np.where(np.isnan(values), read, values)
    return pc.or_(spelled, np.isin(values, numbers))


def infer_types(
    columns: Mapping[str, Sequence[Cells]], decimal: Mark | None
) -> dict[str, ColumnType]:
    """From some runs of each column's cells."""
    types, non_numeric = {}, list[_NonNumeric]()
    for name, own in columns.items():
        runs = [cells.numbers() for cells in own]
        if len(numbers := [run for run in runs if run is not None]) == len(runs):
            content: Content = "empty" if all(np.isnan(run).all() for run in numbers) else "numbers"
            types[name] = ColumnType(content, (), _boolean_spellings(own, numbers))
        elif found := list(_non_numeric_cells(own)):
            non_numeric += found
        else:
            types[name] = _type_of_text(own)
    if non_numeric:
        _refuse_non_numeric(non_numeric, decimal)
    return types


def _type_of_text(column: Sequence[Cells]) -> ColumnType:
    """Two words make a variable, unless they are dates or a remark on a few rows."""
    if not all(_is_text(_plain(c.values)) or pa.types.is_null(c.values.type) for c in column):
        return ColumnType("text")
    text = pa.concat_arrays([as_text(cells.values) for cells in column])
    lowered = _words(text)
    levels = lowered.drop_null().unique()
    are_dates = pc.match_substring_regex(levels, _DATE).true_count
    if len(levels) in (1, 2) and not are_dates and 2 * lowered.null_count <= len(text):
        own = tuple(sorted(levels.to_pylist()))
        return ColumnType("two words" if len(own) == 2 else "one word", own, _spellings(own, text))
    return ColumnType("labels" if len(levels) <= MOST_LABELS else "text")


def _boolean_spellings(column: Sequence[Cells], runs: Sequence[Floats]) -> tuple[str, ...]:
    """Of a column that reads as these runs of numbers. Empty unless it holds true and false."""
    pairs = zip(column, runs, strict=True)
    firsts = (cells.values[int(np.isnan(run).argmin())] for cells, run in pairs if len(run))
    if not any(str(cell).strip().lower() in _BOOLEANS for cell in firsts):
        return ()
    return _spellings(_BOOLEANS, pa.concat_arrays([as_text(cells.values) for cells in column]))


def _spellings(levels: Sequence[str], text: pa.Array) -> tuple[str, ...]:
    cells = text.unique()
    firsts = pc.index_in(pa.array(levels, text.type), _words(cells))
    found = pc.utf8_trim_whitespace(cells.take(firsts)).to_pylist()
    return tuple(own or level for own, level in zip(found, levels, strict=True))


def _non_numeric_cells(column: Sequence[Cells]) -> Iterator[_NonNumeric]:
    """The cells that are no numbers, if over half are numbers or come near."""
    texts = [as_text(cells.values) for cells in column]
    tidy = [_words(text) for text in texts]
    fitting = [
        max((_are_numbers(own, mark) for mark in cells.marks), key=lambda found: found.true_count)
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


def _refuse_non_numeric(cells: Sequence[_NonNumeric], decimal: Mark | None) -> NoReturn:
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
    if serials := [cell.column for cell in cells if re.match(_SERIAL, cell.value.strip())]:
        flag = naming("--exclude", list(dict.fromkeys(serials)))
        return f"Mend such cells, or if the column is an identifier add {pasteable(flag)}"
    if are_codes:
        flags = [word for value in values for word in ("--na", value)]
        return f"Mend such cells, or if they mean missing add {pasteable(flags)}"
    columns = list(dict.fromkeys(cell.column for cell in cells))
    return f"Mend such cells, or add {pasteable(naming('--exclude', columns))}"


def label_rows(
    columns: Mapping[str, pa.Array], site: str | None, rows: int
) -> tuple[list[str | None], Places]:
    """The labels, which are text or None for an empty one, and each row's index among them.

    With no columns, all rows belong to `site`.
    """
    if not columns:
        return [site or "all"], np.zeros(rows, np.intp)
    (labels, places), *others = (_labels(cells, name) for name, cells in columns.items())
    labels = [_escaped(label) for label in labels] if others else labels
    for own, own_places in others:
        pairs, places = np.unique(places * len(own) + own_places, return_inverse=True)
        parts = ((labels[pair // len(own)], own[pair % len(own)]) for pair in pairs.tolist())
        labels = [f"{first}/{_escaped(last)}" if first and last else None for first, last in parts]
    # Cells that differ only in their padding have one label.
    place_of = {label: place for place, label in enumerate(dict.fromkeys(labels))}
    return list(place_of), np.array([place_of[label] for label in labels], np.intp)[places]


def _labels(cells: pa.Array, name: str) -> tuple[list[str | None], Places]:
    try:
        coded = cells if pa.types.is_dictionary(cells.type) else _plain(cells).dictionary_encode()
        # A dictionary may hold more than these rows use. Null gets the code after its last.
        codes = np.from_dlpack(coded.indices.cast(pa.int64()).fill_null(len(coded.dictionary)))
        is_present = np.bincount(codes) > 0
        present = np.flatnonzero(is_present)
        values = coded.dictionary.take(pa.array(present, mask=present == len(coded.dictionary)))
        texts = values.cast(pa.large_string()).to_pylist()
    except pa.ArrowException as error:
        raise InputError(
            f"--env-col {quoted(name)} holds {cells.type} values, which are not labels."
        ) from error
    is_absent = values.is_null(nan_is_null=True).to_pylist()
    labels = [
        None if absent else text.strip() or None
        for text, absent in zip(texts, is_absent, strict=True)
    ]
    return labels, (is_present.cumsum() - 1)[codes]


def _escaped(label: str | None) -> str | None:
    """Crossed labels are `a/b`. Without this, a/b with c would equal a with b/c."""
    return label and re.sub(r"([\\/])", r"\\\1", label)
