"""A run's CSV files as checked frames. An estimate that could not be made is NaN."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.errors import InputError
from dicd_cli.files import decode
from dicd_cli.io.run_folder import EFFECTS, SHARED_PARENTS, SHIFTS
from dicd_cli.io.tables.delimited import read_cells, unguard_formula
from dicd_cli.wording import listed, quoted

SHIFT_KINDS = ("mean", "noise", "mechanism")

_NEVER_NEGATIVE = ("rows", "noise_ratio", "mechanism_shift", "standard_error", "invariance_p")


def read_shifts(data: bytes, label: str) -> pd.DataFrame:
    sizes = ("mean_shift", "noise_ratio", "mechanism_shift")
    return _read(data, label, ("variable", "environment"), ("rows", *sizes), SHIFT_KINDS)


def read_effects(data: bytes, label: str) -> pd.DataFrame:
    numbers = ("rows", "coefficient", "standard_error", "invariance_p")
    return _read(data, label, ("source", "target", "environment"), numbers)


def read_shared_parents(data: bytes, label: str) -> pd.DataFrame:
    """Names on both axes."""
    table = read_cells(decode(data, label), label)
    names = [unguard_formula(name) for name in table.column_names[1:]]
    if names != [unguard_formula(name) for name in table.column(0).to_pylist()]:
        raise _damaged(label, "its rows and its columns do not have the same names")
    if len(set(names)) < len(names):
        raise _damaged(label, "it names a column twice")
    columns = zip(names, table.columns[1:], strict=True)
    shares = pd.DataFrame({name: _numbers(cells, name, label) for name, cells in columns}, names)
    if ((shares < 0) | (shares > 1)).any(axis=None):
        raise _damaged(label, "a share is not between 0 and 1")
    return shares


READERS = {SHIFTS: read_shifts, EFFECTS: read_effects, SHARED_PARENTS: read_shared_parents}


def _read(
    data: bytes, label: str, keys: Sequence[str], numbers: Sequence[str], flags: Sequence[str] = ()
) -> pd.DataFrame:
    """`keys` are the columns of names, which together tell the rows apart."""
    table = read_cells(decode(data, label), label)
    if wrong := [n for n in (*keys, *numbers, *flags) if table.column_names.count(n) != 1]:
        raise _damaged(label, f"its header must name {listed(wrong)} once")
    frame = pd.DataFrame(
        {name: _names(table[name]) for name in keys}
        | {name: _numbers(table[name], name, label) for name in numbers}
        | {name: _flags(table[name], name, label) for name in flags}
    )
    if negative := [n for n in numbers if n in _NEVER_NEGATIVE and (frame[n] < 0).any()]:
        raise _damaged(label, f"{listed(negative)} cannot be negative")
    if len(repeated := frame.loc[frame.duplicated(list(keys)), list(keys)]):
        raise _damaged(label, f"it has more than one row for {listed(repeated.iloc[0])}")
    return frame


def _names(cells: pa.ChunkedArray) -> pd.Series:
    names = {cell: unguard_formula(cell) for cell in cells.unique().to_pylist()}
    return cells.to_pandas().map(names)


def _numbers(cells: pa.ChunkedArray, column: str, label: str) -> np.ndarray:
    try:
        values = pc.if_else(pc.equal(cells, ""), "nan", cells).cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid as error:
        texts = pd.Series(cells.unique().to_pylist())
        wrong = texts[pd.to_numeric(texts, errors="coerce").isna() & (texts != "")]
        raise _damaged(
            label, f"{quoted(column)} holds {listed(wrong)} in place of a number"
        ) from error
    return np.where(np.isfinite(values), values, np.nan)


def _flags(cells: pa.ChunkedArray, column: str, label: str) -> pd.Series:
    if wrong := sorted(set(cells.unique().to_pylist()) - {"true", "false", ""}):
        raise _damaged(label, f"{quoted(column)} holds {listed(wrong)} in place of true or false")
    return pc.equal(cells, "true").to_pandas()


def _damaged(label: str, fault: str) -> InputError:
    return InputError(
        f"Cannot read {label}: {fault}. Run `dicd discover` again, or plot one of the run's graph"
        " files instead."
    )
