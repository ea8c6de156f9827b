"""`--na`: the values that stand for a missing one, and the columns in which they do."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.choices import Mark
from dicd_cli.data.selection import is_name, matching, named_outright
from dicd_cli.errors import InputError
from dicd_cli.io.tables.cells import are_numbers, as_floats, is_text, plain, to_numbers, words
from dicd_cli.wording import quoted

_FORM = "Write a code, as in --na -200, or a column and its code, as in --na chol=0."


def codes_by_column(
    na: Sequence[str], names: Sequence[str], measured: Sequence[str], env_cols: Sequence[str]
) -> dict[str, list[str]]:
    """Of the columns that have any. A label is a code only if its column is named."""
    codes_of: dict[str, list[str]] = {name: [] for name in [*measured, *env_cols]}
    for patterns, code in (item for text in na for item in _items(text, names)):
        found = matching(names, patterns, "--na", {}) if patterns else set(names)
        found -= set(env_cols) - named_outright(names, patterns)
        for name in found.intersection(codes_of):
            codes_of[name].append(code)
    return {name: codes for name, codes in codes_of.items() if codes}


def _items(text: str, names: Sequence[str]) -> Iterator[tuple[list[str], str]]:
    """Each code with its column patterns. In `-9,a,b=0,99` the last two are for a and b alone."""
    column, _, code = text.rpartition("=")
    if is_name(names, column) and code.strip() and "," not in code:
        yield [column], code.strip()
        return
    parts = text.split(",")
    scope: list[str] = []
    waiting: list[str] = []
    for place, part in enumerate(parts):
        column, equals, code = (piece.strip() for piece in part.rpartition("="))
        if not code or (equals and not column):
            raise InputError(f"--na {quoted(text)} is incomplete. {_FORM}")
        if equals:
            scope, waiting = [*waiting, column], []
        elif "=" in "".join(parts[place:]) and not scope and not _numbers([code]):
            waiting.append(code)
            continue
        yield scope, code


def blank(column: pa.Array, codes: Sequence[str], marks: Sequence[Mark]) -> pa.Array:
    """With null in place of each code. Text is read as numbers with the first mark that fits."""
    column, numbers = plain(column), _numbers(codes)
    kind = column.type
    if is_text(column):
        cells = column.unique().drop_null()
        is_code = _is_code_text(cells, codes, numbers, marks)
        return pc.if_else(pc.is_in(column, cells.filter(is_code)), None, column)
    if pa.types.is_floating(kind):
        # In the column's own precision: -999.9 is another number as a float32.
        with np.errstate(over="ignore"):
            values = column.to_numpy(zero_copy_only=False)
            return pc.if_else(np.isin(values, np.array(numbers, values.dtype)), None, column)
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        values = as_floats(column)
        return pc.if_else(np.isin(values, numbers), None, column)
    return column


def _is_code_text(
    cells: pa.Array, codes: Sequence[str], numbers: Sequence[float], marks: Sequence[Mark]
) -> pa.Array:
    lowered = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    spelled = pc.is_in(lowered, pa.array([code.lower() for code in codes], cells.type))
    cells, values = words(cells), np.full(len(cells), np.nan)
    for mark in marks if numbers else ():
        read = to_numbers(pc.if_else(are_numbers(cells, mark), cells, None), mark)
        values = values if read is None else np.where(np.isnan(values), read, values)
    return pc.or_(spelled, np.isin(values, numbers))


def _numbers(codes: Sequence[str]) -> list[float]:
    numbers = []
    for code in codes:
        with suppress(ValueError):
            numbers.append(float(code))
    return numbers
