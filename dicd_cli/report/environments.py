"""The sections that compare environments: a map of the shifts, and a panel for each edge."""

from bisect import bisect_right
from collections.abc import Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io.sheet import SHIFT_KINDS
from dicd_cli.report.tables import Column, Table, interval_text, number_text, p_text, tabulate

# Of the map and its list: about as much as one printed page holds.
MOST_VARIABLES = 60
MOST_ENVIRONMENTS = 30
MOST_LISTED = 500
# Sizes at which a cell gets darker: noise standard deviations, or doublings of the noise.
SHADE_STEPS = (0.5, 1.5)

# Standard errors to each side, for 95% coverage.
INTERVAL = 1.96
# The conventional level of significance, for each edge's test of invariance.
LEVEL = 0.05
# With more environments a panel ranks them, a hairline each, and names only the two extremes.
MOST_NAMED = 30
# These keep the panels to about 2 MB. A named interval takes five times the markup of a hairline.
MOST_PANELS = 300
MOST_NAMED_INTERVALS = 6_000
MOST_HAIRLINES = 30_000
# Of the range of values, to each side, so that no interval touches the frame.
PADDING = 0.06
TICKS = MaxNLocator(3, steps=[1, 2, 5, 10])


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


def shift_map(shifts: pd.DataFrame, nominal: Set[str] = frozenset()) -> ShiftMap:
    shifts = shifts.assign(shifted=shifts[list(SHIFT_KINDS)].any(axis=1), extent=_extent(shifts))
    variables = _most_shifted(shifts, "variable", MOST_VARIABLES)
    shown = shifts[shifts.variable.isin(variables)]
    environments = _most_shifted(shown, "environment", MOST_ENVIRONMENTS)
    shown = shown[shown.environment.isin(environments)]
    squares = {
        (pair.variable, pair.environment): _square(pair, pair.variable in nominal)
        for pair in shown.itertuples()
    }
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


def _square(pair: Any, is_nominal: bool) -> Square:
    if not pair.shifted:
        return Square(None if np.isnan([pair.mean_shift, pair.noise_ratio]).all() else 0)
    arrow = "↕" if is_nominal else "↓" if pair.mean_shift < 0 else "↑"
    kinds = (
        (pair.mean, arrow, "mean {} SD", pair.mean_shift),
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


@dataclass(frozen=True)
class Interval:
    """Places are percentages of the panel's width. Without an estimate, `middle` is None."""

    environment: str
    text: str
    low: float = 0.0
    middle: float | None = None
    high: float = 0.0


@dataclass(frozen=True)
class Panel:
    """An edge's coefficient by environment. `zero` and `shared` place 0 and its weight.

    An edge with a nominal end has only its test.
    """

    edge: Edge
    invariance_p: float
    intervals: tuple[Interval, ...] = ()
    ticks: tuple[tuple[float, str], ...] = ()
    zero: float | None = None
    shared: float | None = None

    @property
    def p(self) -> str | None:
        return None if np.isnan(self.invariance_p) else p_text(self.invariance_p)

    @property
    def differs(self) -> bool:
        return self.invariance_p < LEVEL


@dataclass(frozen=True)
class Effects:
    """The panels start with the edge whose coefficient is least likely to hold everywhere."""

    panels: tuple[Panel, ...]
    named: bool
    edge_count: int
    tested: int
    differing: int


def effect_panels(effects: pd.DataFrame, graph: Graph, nominal: Set[str] = frozenset()) -> Effects:
    environments = effects.environment.nunique()
    named = environments <= MOST_NAMED
    room = (MOST_NAMED_INTERVALS if named else MOST_HAIRLINES) // environments
    by_edge = effects.groupby(["source", "target"], sort=False)
    p = by_edge.invariance_p.first().sort_values(kind="stable")
    edges = {(edge.source, edge.target): edge for edge in graph.edges}
    panels = (
        _panel(edges.get(ends, Edge(*ends)), by_edge.get_group(ends), value, named)
        if nominal.isdisjoint(ends)
        else Panel(edges.get(ends, Edge(*ends)), value)
        for ends, value in p.head(np.clip(room, 1, MOST_PANELS)).items()
    )
    return Effects(tuple(panels), named, len(p), int(p.count()), int((p < LEVEL).sum()))


def _panel(edge: Edge, rows: pd.DataFrame, p: float, named: bool) -> Panel:
    if not named:
        rows = rows.dropna(subset=["coefficient", "standard_error"])
        rows = rows.sort_values("coefficient", kind="stable")
    middles, halves = rows.coefficient.to_numpy(), INTERVAL * rows.standard_error.to_numpy()
    shown = np.r_[0, edge.weight or 0, middles, middles - halves, middles + halves]
    low, high = float(np.nanmin(shown)), float(np.nanmax(shown))
    margin = PADDING * (high - low) or 1.0
    start, end = low - margin, high + margin

    def place(value: float) -> float:
        return round(100 * float(value - start) / (end - start), 1)

    def interval(environment: str, middle: float, half: float) -> Interval:
        # A dot with no bar would look like the surest estimate of all.
        if np.isnan(middle) or np.isnan(half):
            return Interval(environment, "not estimated")
        places = map(place, (middle - half, middle, middle + half))
        return Interval(environment, interval_text(middle, half), *places)

    ticks = (tick for tick in TICKS.tick_values(start, end) if start <= tick <= end)
    return Panel(
        edge,
        p,
        intervals=tuple(map(interval, rows.environment, middles, halves)),
        ticks=tuple((place(tick), f"{tick:zg}".replace("-", "−")) for tick in ticks),
        zero=place(0),
        shared=None if edge.weight is None else place(edge.weight),
    )
