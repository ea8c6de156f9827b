"""The CSV tables that a run folder holds beside its graph: writing them, and reading them back."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.arrays import Floats
from dicd_cli.errors import InputError
from dicd_cli.files import decode
from dicd_cli.graph.graph import Edge, hidden_causes
from dicd_cli.io.graphs.tabular import name_cell
from dicd_cli.io.tables.delimited import read_cells, unguard_formula
from dicd_cli.wording import listed, quoted

if TYPE_CHECKING:
    import pandas as pd

# Columns of equal length, by name. NaN is a figure that could not be estimated.
Sheet = Mapping[str, Sequence[object]]

SHIFTS = "shifts.csv"
EFFECTS = "effects.csv"
SHARED_PARENTS = "shared_parents.csv"
CONFOUNDERS = "confounders.csv"
LOADINGS = "loadings.csv"

SHIFT_KINDS = ("mean", "noise", "mechanism")

# The columns of names, which together tell a file's rows apart, and the others that it must have.
_KEYS = {
    SHIFTS: ["variable", "environment"],
    EFFECTS: ["source", "target", "environment"],
    CONFOUNDERS: ["confounder", "variable"],
    LOADINGS: ["latent", "child"],
}
_NEEDED = {
    SHIFTS: ["rows", "mean_shift", "noise_ratio", "mechanism_shift", *SHIFT_KINDS],
    EFFECTS: ["rows", "coefficient", "standard_error", "invariance_p"],
    CONFOUNDERS: ["weight", "strength"],
    LOADINGS: ["loading", "standard_error"],
}
_NEVER_NEGATIVE = (
    *("rows", "noise_ratio", "mechanism_shift"),
    *("standard_error", "invariance_p", "strength"),
)


def render_sheet(sheet: Sheet) -> str:
    columns = ([name_cell(name), *_cells(values)] for name, values in sheet.items())
    return "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"


def read_sheet(data: bytes, label: str, name: str) -> pd.DataFrame:
    """The checked table of the file `name`. That of shared parents has names on both axes."""
    import pandas as pd

    table = read_cells(decode(data, label), label)
    if name == SHARED_PARENTS:
        return _shares(table, label)
    keys, header = _KEYS[name], table.column_names
    if wrong := [n for n in dict.fromkeys(keys + _NEEDED[name] + header) if header.count(n) != 1]:
        raise _damaged(label, f"its header must name {listed(wrong)} once")
    frame = pd.DataFrame({key: _names(table[key]) for key in keys})
    for column in (each for each in header if each not in keys):
        parse = _flags if column in ("shifted", *SHIFT_KINDS) else _numbers
        frame[column] = parse(table[column], column, label)
    if negative := [n for n in header if n in _NEVER_NEGATIVE and (frame[n] < 0).any()]:
        raise _damaged(label, f"{listed(negative)} cannot be negative")
    if len(repeated := frame.loc[frame.duplicated(keys), keys]):
        raise _damaged(label, f"it has more than one row for {listed(repeated.iloc[0])}")
    return frame.astype({"rows": int}) if "rows" in frame and frame["rows"].notna().all() else frame


def read_confounders(data: bytes, label: str, variables: Collection[str]) -> tuple[Edge, ...]:
    """An edge from each hidden cause to each of its variables."""
    if data == render_sheet(dict.fromkeys(_KEYS[CONFOUNDERS] + _NEEDED[CONFOUNDERS], ())).encode():
        return ()  # As in most runs, whose pictures then need not wait for pandas.
    frame = read_sheet(data, label, CONFOUNDERS)
    if unknown := sorted(set(frame["variable"]).difference(variables)):
        raise _damaged(label, f"it names {listed(unknown)}, which the graph lacks")
    names = set(frame["confounder"])
    if wrong := sorted(names.difference(hidden_causes(names, variables))):
        raise _damaged(label, f"{listed(wrong)} cannot be the name of a hidden cause")
    rows = frame[_KEYS[CONFOUNDERS] + _NEEDED[CONFOUNDERS]].replace(np.nan, None)
    return tuple(Edge(*row) for row in rows.itertuples(index=False))


def _cells(values: Sequence[object]) -> Iterable[str]:
    """A column of names has each once for every environment."""
    is_text = bool(len(values)) and isinstance(values[0], str)
    return map(cache(_cell) if is_text else _cell, values)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else ""
    return name_cell(value) if isinstance(value, str) else str(value).lower()


def _shares(table: pa.Table, label: str) -> pd.DataFrame:
    import pandas as pd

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


def _names(cells: pa.ChunkedArray) -> pd.Series:
    names = {cell: unguard_formula(cell) for cell in cells.unique().to_pylist()}
    return cells.to_pandas().map(names)


def _numbers(cells: pa.ChunkedArray, column: str, label: str) -> Floats:
    import pandas as pd

    try:
        values = pc.if_else(pc.equal(cells, ""), "nan", cells).cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid as error:
        texts = pd.Series(cells.unique().to_pylist())
        wrong = listed(texts[pd.to_numeric(texts, errors="coerce").isna() & (texts != "")])
        raise _damaged(label, f"{quoted(column)} holds {wrong} in place of a number") from error
    return np.where(np.isfinite(values), values, np.nan)


def _flags(cells: pa.ChunkedArray, column: str, label: str) -> pd.Series:
    if wrong := sorted(set(cells.unique().to_pylist()) - {"true", "false", ""}):
        raise _damaged(label, f"{quoted(column)} holds {listed(wrong)} in place of true or false")
    return pc.equal(cells, "true").to_pandas()


def _damaged(label: str, fault: str) -> InputError:
    return InputError(
        f"Cannot read {label}: {fault}. Run `dicd discover` again, or name one of the run's graph"
        " files instead."
    )
