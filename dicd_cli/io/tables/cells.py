"""Reading the cells of a column as numbers, gaps, words or the labels of environments."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.arrays import Floats, Places
from dicd_cli.choices import Mark
from dicd_cli.data.selection import composed, numeric_codes
from dicd_cli.errors import InputError
from dicd_cli.io.tables.arrow import as_floats, as_places, from_numpy, text_array
from dicd_cli.wording import quoted

# In lower case. `none` may well be a dose, so it is a word.
_GAPS = ("", "na", "n/a", "#n/a", "nan", "-nan", "<na>", "null", "?", ".")
# Hive's nulls, in a file and in a folder's name. Unlike `NA`, they are the name of no site.
_NULLS = ("\\N", "__HIVE_DEFAULT_PARTITION__")
_MISSING = text_array([*_GAPS, *map(str.lower, _NULLS)])
BOOLEANS = ("false", "true")

_FIRST_CELLS = 32  # These show most words to be no numbers. A cast is slow where it fails.

_GROUPING: dict[Mark, str] = {".": r"[,'’ \x{a0}\x{202f}]", ",": r"[.'’ \x{a0}\x{202f}]"}
_WRITTEN = {
    mark: (
        rf"^[+-]?((\d+[{mark}]?\d*|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity"
        rf"|[1-9]\d{{0,2}}({grouping}\d{{3}})+([{mark}]\d*)?)$"
    )
    for mark, grouping in _GROUPING.items()
}

SERIAL = r"(?i)^([a-z]+[-_]?\d+[a-z]*|\d+[-_]?[a-z]+)$"  # such as 17B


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
        if not others or not is_text(plain(self.values)):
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
        if not is_text(text := plain(self.values)):
            return self
        return self._replace(values=pc.if_else(pc.match_substring_regex(text, SERIAL), pa.NA, text))

    def without(self, codes: Sequence[str]) -> "Cells":
        """With null in place of each code of `--na`. Text is read with the first mark that fits."""
        column, numbers = plain(self.values), numeric_codes(codes)
        if is_text(column):
            cells = column.unique().drop_null()
            is_code = pc.is_in(column, cells.filter(_is_code(cells, codes, self.marks)))
        elif pa.types.is_floating(column.type):
            # In the column's own precision: -999.9 is another number as a float32.
            with np.errstate(over="ignore"):
                values = column.to_numpy(zero_copy_only=False)
                is_code = np.isin(values, np.array(numbers, values.dtype))
        elif _is_numeric(column.type):
            is_code = np.isin(as_floats(column), numbers)
        else:
            return self
        return self._replace(values=pc.if_else(is_code, pa.NA, column))

    def describe(self, row: int) -> str:
        file = "" if self.label is None else f" of {self.label}"
        line = "" if self.lines is None else f" (line {self.lines[row]})"
        return f"data row {self.places[row] + 1}{file}{line}"


def to_numbers(cells: pa.Array, mark: Mark = ".", *, grouped: bool = True) -> Floats | None:
    """NaN where a value is missing. None unless all the others are numbers, or true and false.

    `grouped` allows a mark between thousands.
    """
    cells = plain(cells)
    if is_text(cells):
        cells = _parse(cells, mark, grouped)
    elif not (_is_numeric(cells.type) or pa.types.is_boolean(cells.type)):
        cells = None if cells.null_count < len(cells) else pa.nulls(len(cells))
    return None if cells is None else as_floats(cells)


def _is_numeric(of: pa.DataType) -> bool:
    return bool(pa.types.is_floating(of) or pa.types.is_integer(of) or pa.types.is_decimal(of))


def _parse(text: pa.Array, mark: Mark, grouped: bool) -> pa.Array | None:
    if len(text) > _FIRST_CELLS and _parse(text[:_FIRST_CELLS], mark, grouped) is None:
        return None
    if (numbers := _cast(text, mark)) is not None:
        return numbers
    cells = folded(text)
    if (numbers := _cast(cells, mark)) is not None:
        return numbers
    if grouped and not are_numbers(cells, mark).false_count:
        digits = pc.replace_substring_regex(cells, _GROUPING[mark], "")
        return pc.replace_substring(digits, mark, ".").cast(pa.float64())
    booleans = pc.index_in(cells, text_array(BOOLEANS))
    return booleans if booleans.null_count == cells.null_count else None


def _cast(text: pa.Array, mark: Mark) -> pa.Array | None:
    if mark == ",":
        text = pc.replace_substring(pc.replace_substring(text, ".", "!"), ",", ".")
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def plain(cells: pa.Array) -> pa.Array:
    """With no dictionary, and text of one type."""
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    is_other_text = pa.types.is_string(cells.type) or pa.types.is_string_view(cells.type)
    return cells.cast(pa.large_string()) if is_other_text else cells


def is_text(cells: pa.Array) -> bool:
    """Of `plain` cells."""
    return bool(pa.types.is_large_string(cells.type))


def as_text(cells: pa.Array) -> pa.Array:
    """Dates, lists and bytes are all the same word."""
    if is_text(cells := plain(cells)):
        return cells
    if to_numbers(cells) is None:
        return pa.repeat(text_array([str(cells.type)])[0], len(cells))
    return cells.cast(pa.large_string())


def folded(text: pa.Array) -> pa.Array:
    """Trimmed, in lower case, and null where a word stands for a missing value."""
    cells = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(text)), "−", "-")
    return pc.if_else(pc.is_in(cells, _MISSING), pa.NA, cells)


def spelled(text: pa.Array) -> pa.Array:
    """As `folded`, but in their own letter case."""
    cells = pc.replace_substring(pc.utf8_trim_whitespace(text), "−", "-")
    return pc.if_else(folded(text).is_null(), pa.NA, cells)


def are_numbers(cells: pa.Array, mark: Mark) -> pa.Array:
    """Which of these `folded` are numbers, with this decimal mark and any other for thousands."""
    return pc.match_substring_regex(cells, _WRITTEN[mark])


def _is_code(cells: pa.Array, codes: Sequence[str], marks: Sequence[Mark]) -> pa.Array:
    is_named = pc.is_in(_comparable(cells), _comparable(text_array(codes)))
    cells, values = folded(cells), np.full(len(cells), np.nan)
    for mark in marks if (numbers := numeric_codes(codes)) else ():
        read = to_numbers(pc.if_else(are_numbers(cells, mark), cells, pa.NA), mark)
        values = values if read is None else np.where(np.isnan(values), read, values)
    return pc.or_(is_named, np.isin(values, numbers))


def _comparable(text: pa.Array) -> pa.Array:
    return pc.utf8_normalize(pc.utf8_lower(pc.utf8_trim_whitespace(text)), "NFD")


def label_rows(
    columns: Mapping[str, pa.Array], site: str | None, rows: int, flag: str = "--env-col"
) -> tuple[list[str | None], Places]:
    """The labels, which are text or None for an empty one, and each row's index among them.

    With no columns, all rows belong to `site`.
    """
    if not columns:
        return [site or "all"], np.zeros(rows, np.intp)
    (labels, places), *others = (_labels(x, name, flag) for name, x in columns.items())
    labels = [_escaped(label) for label in labels] if others else labels
    for own, own_places in others:
        pairs, places = np.unique(places * len(own) + own_places, return_inverse=True)
        parts = ((labels[pair // len(own)], own[pair % len(own)]) for pair in pairs.tolist())
        labels = [f"{first}/{_escaped(last)}" if first and last else None for first, last in parts]
    # Cells that differ only in their padding or their Unicode normalisation have one label.
    place_of = {label: place for place, label in enumerate(dict.fromkeys(labels))}
    return list(place_of), np.array([place_of[label] for label in labels], np.intp)[places]


def _labels(cells: pa.Array, name: str, flag: str) -> tuple[list[str | None], Places]:
    try:
        coded = cells if pa.types.is_dictionary(cells.type) else plain(cells).dictionary_encode()
        # A dictionary may hold more than these rows use. Null gets the code after its last.
        codes = as_places(coded.indices, len(coded.dictionary))
        is_present = np.bincount(codes) > 0
        values = pa.concat_arrays([coded.dictionary, pa.nulls(1, coded.dictionary.type)])
        values = values.take(from_numpy(np.flatnonzero(is_present)))
        texts = values.cast(pa.large_string()).to_pylist()
    except pa.ArrowException as error:
        raise InputError(
            f"{flag} {quoted(name)} holds {cells.type} values, which are not labels."
        ) from error
    is_absent = values.is_null(nan_is_null=True).to_pylist()
    labels = [
        None if absent or text.strip() in _NULLS else composed(text.strip()) or None
        for text, absent in zip(texts, is_absent, strict=True)
    ]
    return labels, (is_present.cumsum() - 1)[codes]


def _escaped(label: str | None) -> str | None:
    """Crossed labels are `a/b`. Without this, a/b with c would equal a with b/c."""
    return label and re.sub(r"([\\/])", r"\\\1", label)
