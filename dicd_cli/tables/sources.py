"""A CSV file, a Parquet file, stdin or a DataFrame, as named columns of any type."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, TypeAlias

import pyarrow as pa
import pyarrow.parquet as parquet

from dicd_cli.errors import InputError
from dicd_cli.files import PathLike, describe, read_bytes
from dicd_cli.tables.delimited import read_cells, unguard_formula
from dicd_cli.wording import quoted

if TYPE_CHECKING:
    import pandas as pd

TableSource: TypeAlias = "PathLike | pd.DataFrame"

_PARQUET_MAGIC = b"PAR1"

_TITLE_LINES = 10

# How pandas names a stored index that has no name of its own.
_UNNAMED_INDEX_PREFIX = "__index_level_"


def load_columns(source: TableSource) -> tuple[pa.Table, str]:
    """The table with its names trimmed, and what messages call it."""
    if isinstance(source, str | os.PathLike):
        label = describe(source)
        table = _parse(read_bytes(source), label)
    else:
        label = "the DataFrame"
        table = _from_frame(source)
    names = (name.strip() for name in table.column_names)
    return table.rename_columns(
        ["" if name.startswith(_UNNAMED_INDEX_PREFIX) else name for name in names]
    ), label


def _parse(data: bytes, label: str) -> pa.Table:
    # A CSV header may start with the magic letters too, but text holds no zero byte.
    if not (data.startswith(_PARQUET_MAGIC) and b"\0" in data):
        table = read_cells(data, label)
        _refuse_title_line(table, label)
        return table.rename_columns([unguard_formula(name) for name in table.column_names])
    try:
        return parquet.ParquetFile(pa.BufferReader(data)).read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"Cannot read {label}: the Parquet file is damaged or cut short ({error})"
        ) from error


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
