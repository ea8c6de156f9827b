"""A CSV file, a Parquet file, stdin or a DataFrame, as named columns of any type."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet
from numpy.typing import NDArray

from dicd_cli.errors import InputError
from dicd_cli.files import PathLike, describe, read_bytes
from dicd_cli.tables.delimited import read_rows, unguard_formula
from dicd_cli.wording import quoted

if TYPE_CHECKING:
    import pandas as pd

TableSource: TypeAlias = "PathLike | pd.DataFrame"

_PARQUET_MAGIC = b"PAR1"

_TITLE_LINES = 10

# How pandas names a stored index that has no name of its own.
_UNNAMED_INDEX_PREFIX = "__index_level_"


class Loaded(NamedTuple):
    table: pa.Table  # with its names trimmed
    label: str  # what messages call it
    is_filled: NDArray[np.bool_]  # which of the source's rows it holds: all but bare separators


def load_columns(source: TableSource) -> tuple[pa.Table, str]:
    """The table with its names trimmed, and what messages call it."""
    table, label, _ = load_rows(source)
    return table, label


def load_rows(source: TableSource | Loaded) -> Loaded:
    if isinstance(source, Loaded):
        return source
    if isinstance(source, str | os.PathLike):
        label = describe(source)
        table, is_filled = _parse(read_bytes(source), label)
    else:
        label = "the DataFrame"
        table = _from_frame(source)
        is_filled = np.ones(table.num_rows, bool)
    trimmed = (name.strip() for name in table.column_names)
    names = ["" if name.startswith(_UNNAMED_INDEX_PREFIX) else name for name in trimmed]
    return Loaded(table.rename_columns(names), label, is_filled)


def _parse(data: bytes, label: str) -> tuple[pa.Table, NDArray[np.bool_]]:
    # A CSV header may start with the magic letters too, but text holds no zero byte.
    if not (data.startswith(_PARQUET_MAGIC) and b"\0" in data):
        table, is_filled = read_rows(data, label)
        _refuse_title_line(table, label)
        return table.rename_columns(list(map(unguard_formula, table.column_names))), is_filled
    try:
        table = parquet.ParquetFile(pa.BufferReader(data)).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"Cannot read {label}: the Parquet file is damaged or cut short ({error})"
        ) from error
    return table, np.ones(table.num_rows, bool)


def _refuse_title_line(table: pa.Table, label: str) -> None:
    """A spreadsheet pads a title with separators, so it is as wide as a header."""
    title, *others = table.column_names
    if len(others) > 1 and not any(others) and any(table[1][:_TITLE_LINES].to_pylist()):
        raise InputError(
            f"The first line of {label}, {quoted(title)}, looks like a title. Delete the lines"
            " above the column names."
        )


def _from_frame(frame: pd.DataFrame) -> pa.Table:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a DataFrame or a path, not {type(frame).__name__}.")
    # A named index is a column, as it is once the frame is saved.
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if levels:
        frame = frame.reset_index(levels)
    # Object columns may mix types. As text they get the treatment of a CSV's cells.
    arrays = [
        pa.array(column.astype("string") if column.dtype == object else column, from_pandas=True)
        for _, column in frame.items()
    ]
    return pa.table(arrays, names=[str(name) for name in frame.columns])
