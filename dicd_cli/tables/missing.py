"""`--na`: the values that stand for a missing one, and the columns in which they do."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.errors import InputError
from dicd_cli.tables.numbers import NUMBER
from dicd_cli.tables.remarks import Remarks
from dicd_cli.tables.selection import is_name, matching, named_outright
from dicd_cli.wording import counted, listed, quoted

_FORM = "Write a code, as in --na -200, or a column and its code, as in --na chol=0."


def blank_codes(
    table: pa.Table,
    na: Sequence[str],
    chosen: Sequence[str],
    env_cols: Sequence[str],
    remarks: Remarks,
) -> pa.Table:
    """The table with null in place of each code. A label is a code only if its column is named."""
    if not na:
        return table
    names = table.column_names
    codes_of: dict[str, list[str]] = {name: [] for name in [*chosen, *env_cols] if name}
    for patterns, code in (item for text in na for item in _items(text, names)):
        found = matching(names, patterns, "--na", {}) if patterns else set(names)
        found -= set(env_cols) - named_outright(names, patterns)
        for name in found.intersection(codes_of):
            codes_of[name].append(code)

    columns, blanked = table.columns, {}
    for place, name in enumerate(names):
        if codes := codes_of.get(name):
            before = columns[place].null_count
            columns[place] = _blank(columns[place], codes, by_number=name not in env_cols)
            if columns[place].null_count > before:
                blanked[name] = columns[place].null_count - before
    if blanked:
        cells = counted(sum(blanked.values()), "cell")
        remarks.notes.append(f"--na marked {cells} as missing, in {listed(blanked)}.")
    else:
        remarks.notes.append(f"--na {listed(na)} matches no cell.")
    return pa.table(columns, names=names)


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


def _blank(column: pa.ChunkedArray, codes: Sequence[str], *, by_number: bool) -> pa.ChunkedArray:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _blank(column.cast(kind.value_type), codes, by_number=by_number)
    numbers = _numbers(codes)
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        column = column.cast(pa.large_string())
        cells = column.unique().drop_null()
        is_code = _is_code_text(cells, codes, numbers if by_number else [])
        return pc.if_else(pc.is_in(column, cells.filter(is_code)), None, column)
    if pa.types.is_floating(kind):
        # In the column's own precision: -999.9 is another number as a float32.
        with np.errstate(over="ignore"):
            values = column.to_numpy()
            return pc.if_else(np.isin(values, np.array(numbers, values.dtype)), None, column)
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        values = column.cast(pa.float64(), safe=False).to_numpy()
        return pc.if_else(np.isin(values, numbers), None, column)
    return column


def _is_code_text(cells: pa.Array, codes: Sequence[str], numbers: Sequence[float]) -> pa.Array:
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(cells))
    spelled = pc.is_in(cells, pa.array([code.lower() for code in codes], cells.type))
    if not numbers:
        return spelled
    pointed = pc.replace_substring(cells, ",", ".")
    values = pc.if_else(pc.match_substring_regex(pointed, NUMBER), pointed, None).cast(pa.float64())
    return pc.or_(spelled, np.isin(values.to_numpy(zero_copy_only=False), numbers))


def _numbers(codes: Sequence[str]) -> list[float]:
    numbers = []
    for code in codes:
        with suppress(ValueError):
            numbers.append(float(code))
    return numbers
