"""A user's table of handwritten digits, checked."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dicd_cli.arrays import Floats
from dicd_cli.data.options import Dialect
from dicd_cli.data.selection import refuse_repeated_names
from dicd_cli.errors import InputError
from dicd_cli.io.tables.cells import to_numbers
from dicd_cli.io.tables.sources import TableSource, open_table
from dicd_cli.wording import quoted

LABEL = "label"
FULL_INK = 255

_LAYOUT = f"--digits takes a column {quoted(LABEL)}, 0 to 9, and grey pixels, 0 to {FULL_INK}."


@dataclass(frozen=True, eq=False)
class Digits:
    labels: Floats  # (rows,)
    ink: Floats  # (rows, pixels); 0 is background, 1 is full ink
    source: str  # what messages call the table


def read_digits(source: TableSource) -> Digits:
    """Every named column but the label is a pixel. One without a name is a saved index."""
    table, described = _load(source)
    if LABEL not in table.column_names:
        raise InputError(f"There is no column {quoted(LABEL)} in {described}. {_LAYOUT}")
    pixels = [name for name in table.column_names if name != LABEL]
    if not pixels:
        raise InputError(f"There are no pixels in {described}. {_LAYOUT}")

    labels = _read_column(table, LABEL, described)
    _refuse_cells(~np.isin(labels, range(10)), labels, LABEL, described)
    ink = np.empty((len(labels), len(pixels)))
    for place, name in enumerate(pixels):
        grey = _read_column(table, name, described)
        _refuse_cells((grey < 0) | (grey > FULL_INK), grey, name, described)
        ink[:, place] = grey / FULL_INK
    return Digits(labels, ink, described)


def _load(source: TableSource) -> tuple[pa.Table, str]:
    with open_table(source, Dialect()) as opened:
        for part in opened.parts:
            refuse_repeated_names(part.names, part.label)
        names = [name for name in opened.header if name]
        batches = [pa.table(each.columns) for part in opened.parts for each in part.batches(names)]
    if not batches:
        raise InputError(f"There are no digits in {opened.label}: it has 0 rows. {_LAYOUT}")
    return pa.concat_tables(batches, promote_options="permissive"), opened.label


def _read_column(table: pa.Table, name: str, described: str) -> Floats:
    values = to_numbers(table[name].combine_chunks())
    if values is None:
        raise InputError(
            f"Column {quoted(name)} of {described} has cells that are not plain numbers. {_LAYOUT}"
        )
    if np.isnan(values).any():
        raise InputError(
            f"Column {quoted(name)} of {described} has no value in data row"
            f" {np.isnan(values).argmax() + 1}. --digits needs every cell: fill it, or remove the"
            " row."
        )
    return values


def _refuse_cells(wrong: NDArray[np.bool_], values: Floats, name: str, described: str) -> None:
    if wrong.any():
        row = wrong.argmax()
        raise InputError(
            f"Column {quoted(name)} of {described} has {values[row]:g} in data row {row + 1}."
            f" {_LAYOUT}"
        )
