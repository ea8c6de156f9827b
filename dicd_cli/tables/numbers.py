"""Which columns hold numbers, and what those numbers are."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dicd_cli.errors import InputError
from dicd_cli.wording import quoted

# In lower case. `nan` needs no entry: it parses as a number, and NaN is how gaps are held.
_MISSING = pa.array(["", "na", "n/a", "#n/a", "null", "?", "."])
_BOOLEANS = pa.array(["false", "true"])

NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_COMMA_NUMBER = r"^([+-]?(\d+,?\d*|,\d+)(e[+-]?\d+)?|nan)$"
_THOUSANDS = r"^([+-]?[1-9]\d{0,2}(,\d{3})*|0|nan)$"
_DIGITS_AND_MARKS = r"^[+\-−]?[\d.,' \x{a0}\x{202f}]*\d[ %]*$"
_DATE = r"^\d{1,4}\.\d{1,2}\.\d{1,4}$"  # or a time, written with points


def to_numbers(
    column: pa.ChunkedArray, name: str, row_numbers: NDArray[np.intp] | None = None
) -> NDArray[np.float64] | None:
    """The column's values, NaN where one is missing, or None if it is not a column of numbers.

    A column of mostly numbers with something else among them is an error: leaving it out would
    silently hide a variable, and perhaps a common cause. Errors cite `row_numbers`, by default
    the count from 1.
    """
    if row_numbers is None:
        row_numbers = np.arange(1, len(column) + 1)
    kind = column.type
    if pa.types.is_dictionary(kind):
        return to_numbers(column.cast(kind.value_type), name, row_numbers)
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        column = _parse_text(column.cast(pa.large_string()), name, row_numbers)
        if column is None:
            return None
    elif not any(
        test(kind)
        for test in (
            pa.types.is_floating,
            pa.types.is_integer,
            pa.types.is_decimal,
            pa.types.is_boolean,
            pa.types.is_null,
        )
    ):
        return None

    values: NDArray[np.float64] = column.cast(pa.float64(), safe=False).to_numpy()
    if np.isinf(values).any():
        raise InputError(
            f"Column {quoted(name)} is infinite in data row"
            f" {row_numbers[np.isinf(values).argmax()]}. Mend or empty that cell, or leave the"
            " column out with --exclude."
        )
    return values


def _parse_text(
    text: pa.ChunkedArray, name: str, row_numbers: NDArray[np.intp]
) -> pa.ChunkedArray | None:
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    cells = pc.if_else(pc.is_in(cells, _MISSING), None, cells)
    try:
        return cells.cast(pa.float64())
    except pa.ArrowInvalid:
        pass

    def share_like(pattern: str) -> float:
        return float(pc.mean(pc.match_substring_regex(cells, pattern)).as_py())

    booleans = pc.index_in(cells, _BOOLEANS)
    if booleans.null_count == cells.null_count:
        return booleans
    if share_like(_THOUSANDS) == 1:
        example = pc.filter(text, pc.match_substring(cells, ","))[0].as_py()
        raise InputError(
            f"Column {quoted(name)} has values such as {quoted(example)}, where the comma could"
            " mark decimals or thousands. Save it with a decimal point and no thousands mark."
        )
    if share_like(_COMMA_NUMBER) == 1:
        return pc.replace_substring(cells, ",", ".").cast(pa.float64())

    usual = max(NUMBER, _COMMA_NUMBER, key=share_like)
    if share_like(usual) <= 0.5 and (share_like(_DIGITS_AND_MARKS) <= 0.5 or share_like(_DATE) > 0):
        return None
    row = pc.index(pc.match_substring_regex(cells, usual), False).as_py()
    raise InputError(
        f"Column {quoted(name)} holds numbers, but data row {row_numbers[row]} has"
        f" {quoted(text[row].as_py())}, which is not a plain number. Mend such cells, name them"
        " in --na if they mean missing, or leave the column out with --exclude."
    )
