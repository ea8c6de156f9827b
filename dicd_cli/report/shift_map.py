"""The map of which variable shifts in which environment, and the list of the largest shifts."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dicd_cli.io.sheet import SHIFT_KINDS
from dicd_cli.report.tables import Column, Table, number_text, tabulate

# About as much as one printed page holds.
MOST_VARIABLES = 60
MOST_ENVIRONMENTS = 30
MOST_LISTED = 500
# Sizes at which a cell gets darker: noise standard deviations, or doublings of the noise.
SHADE_STEPS = (0.5, 1.5)


@dataclass(frozen=True)
class Square:
    """`shade` is 0 without a shift, and None where nothing could be estimated."""

    shade: int | None
    symbols: str = ""
    details: str = ""


@dataclass(frozen=True)
class Row:
    """`shifts` counts the environments that the map leaves out too."""

    variable: str
    shifts: int
    squares: tuple[Square, ...]


@dataclass(frozen=True)
class ShiftMap:
    """The counts are those of the whole file."""

    environments: tuple[str, ...]
    rows: tuple[Row, ...]
    largest: Table
    shifts: int
    variables_shifted: int
    variable_count: int
    environment_count: int


def shift_map(shifts: pd.DataFrame) -> ShiftMap:
    shifts = shifts.assign(shifted=shifts[list(SHIFT_KINDS)].any(axis=1), extent=_extent(shifts))
    variables = _most_shifted(shifts, "variable", MOST_VARIABLES)
    shown = shifts[shifts.variable.isin(variables)]
    environments = _most_shifted(shown, "environment", MOST_ENVIRONMENTS)
    shown = shown[shown.environment.isin(environments)]
    squares = {(pair.variable, pair.environment): _square(pair) for pair in shown.itertuples()}
    counts = shifts.groupby("variable").shifted.sum()
    rows = (
        Row(v, int(counts[v]), tuple(squares.get((v, e), Square(None)) for e in environments))
        for v in variables
    )
    return ShiftMap(
        tuple(environments),
        tuple(rows),
        _largest(shifts[shifts.shifted]),
        shifts=int(counts.sum()),
        variables_shifted=int((counts > 0).sum()),
        variable_count=len(counts),
        environment_count=shifts.environment.nunique(),
    )


def _extent(shifts: pd.DataFrame) -> pd.Series:
    """The size of the largest shift that was flagged. Noise that vanishes counts as infinite."""
    with np.errstate(divide="ignore"):
        sizes = [shifts.mean_shift, np.log2(shifts.noise_ratio), shifts.mechanism_shift]
    flagged = [
        size.abs().where(shifts[kind]) for kind, size in zip(SHIFT_KINDS, sizes, strict=True)
    ]
    return pd.concat(flagged, axis=1).max(axis=1).fillna(0)


def _most_shifted(shifts: pd.DataFrame, key: str, most: int) -> list[str]:
    """By the number of shifts and then by the largest, but returned in the file's order."""
    totals = shifts.groupby(key, sort=False).agg({"shifted": "sum", "extent": "max"})
    chosen = totals.sort_values(["shifted", "extent"], ascending=False).index[:most]
    return list(totals.index[totals.index.isin(chosen)])


def _square(pair: Any) -> Square:
    if not pair.shifted:
        return Square(None if np.isnan([pair.mean_shift, pair.noise_ratio]).all() else 0)
    kinds = (
        (pair.mean, "↓" if pair.mean_shift < 0 else "↑", "mean {} SD", pair.mean_shift),
        (pair.noise, "σ", "noise × {}", pair.noise_ratio),
        (pair.mechanism, "β", "mechanism {} SD", pair.mechanism_shift),
    )
    flagged = [kind[1:] for kind in kinds if kind[0]]
    symbols = "".join(symbol for symbol, _, _ in flagged)
    sizes = (text.format(number_text(size)) for _, text, size in flagged if not np.isnan(size))
    return Square(1 + bisect_right(SHADE_STEPS, pair.extent), symbols, ", ".join(sizes))


def _largest(shifted: pd.DataFrame) -> Table:
    top = shifted.sort_values("extent", ascending=False, kind="stable").head(MOST_LISTED)
    return tabulate(
        {
            Column("Variable", "name"): top.variable,
            Column("Environment", "name"): top.environment,
            Column("Rows", "number"): [None if np.isnan(n) else int(n) for n in top.rows],
            Column("Mean, in SD", "number"): top.mean_shift.where(top["mean"]),
            Column("Noise, as a ratio", "number"): top.noise_ratio.where(top.noise),
            Column("Mechanism, in SD", "number"): top.mechanism_shift.where(top.mechanism),
        }
    )
