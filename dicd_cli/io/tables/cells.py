"""Cells of any type to numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.arrays import Floats
from dicd_cli.choices import Mark

# In lower case. `none` may well be a dose, so it is a word.
_MISSING = ["", "na", "n/a", "#n/a", "nan", "-nan", "<na>", "null", "\\n", "?", "."]
_BOOLEANS = ["false", "true"]

_GROUPING: dict[Mark, str] = {".": r"[,'’ \x{a0}\x{202f}]", ",": r"[.'’ \x{a0}\x{202f}]"}
_WRITTEN = {
    mark: (
        rf"^[+-]?((\d+[{mark}]?\d*|[{mark}]\d+)(e[+-]?\d+)?|inf|infinity"
        rf"|[1-9]\d{{0,2}}({grouping}\d{{3}})+([{mark}]\d*)?)$"
    )
    for mark, grouping in _GROUPING.items()
}

_NUMERIC_TYPES = (
    pa.types.is_floating,
    pa.types.is_integer,
    pa.types.is_decimal,
    pa.types.is_boolean,
    pa.types.is_null,
)


def plain(cells: pa.Array) -> pa.Array:
    """With no dictionary, and text of one type."""
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    is_other_text = pa.types.is_string(cells.type) or pa.types.is_string_view(cells.type)
    return cells.cast(pa.large_string()) if is_other_text else cells


def is_text(cells: pa.Array) -> bool:
    """Of `plain` cells."""
    return bool(pa.types.is_large_string(cells.type))


def words(text: pa.Array) -> pa.Array:
    """Trimmed, in lower case, and null where a word stands for a missing value."""
    cells = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(text)), "−", "-")
    return pc.if_else(pc.is_in(cells, pa.array(_MISSING, cells.type)), None, cells)


def are_numbers(cells: pa.Array, mark: Mark) -> pa.Array:
    """Which of these `words` are numbers, with this decimal mark and any other for thousands."""
    return pc.match_substring_regex(cells, _WRITTEN[mark])


def to_numbers(cells: pa.Array, mark: Mark = ".", *, grouped: bool = True) -> Floats | None:
    """NaN where a value is missing. None unless all the others are numbers, or true and false.

    `grouped` allows a mark between thousands.
    """
    cells = plain(cells)
    if is_text(cells):
        cells = _parse(cells, mark, grouped)
    elif not any(test(cells.type) for test in _NUMERIC_TYPES):
        cells = None if cells.null_count < len(cells) else pa.nulls(len(cells))
    return None if cells is None else as_floats(cells)


def as_floats(cells: pa.Array) -> Floats:
    cells = cells if cells.type == pa.float64() else cells.cast(pa.float64(), safe=False)
    # Unlike `to_numpy`, this does not import pandas.
    return np.asarray(np.from_dlpack(cells.fill_null(np.nan) if cells.null_count else cells), float)


def _parse(text: pa.Array, mark: Mark, grouped: bool) -> pa.Array | None:
    if (numbers := _cast(text, mark)) is not None:
        return numbers
    cells = words(text)
    if (numbers := _cast(cells, mark)) is not None:
        return numbers
    if grouped and not are_numbers(cells, mark).false_count:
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
