"""A panel for each edge: its coefficient in each environment, with an interval."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.report.table import interval_text, p_text

# Standard errors to each side, for 95% coverage.
INTERVAL = 1.96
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
class Interval:
    """Places are percentages of the panel's width. Without an estimate, `middle` is None."""

    environment: str
    text: str
    low: float = 0.0
    middle: float | None = None
    high: float = 0.0


@dataclass(frozen=True)
class Panel:
    """`zero` and `shared` are the places of no effect and of the graph's weight."""

    source: str
    target: str
    direction: str | None
    p: str | None
    differs: bool
    intervals: tuple[Interval, ...]
    ticks: tuple[tuple[float, str], ...]
    zero: float
    shared: float | None


@dataclass(frozen=True)
class Effects:
    """The panels start with the edge whose coefficient is least likely to hold everywhere."""

    panels: tuple[Panel, ...]
    named: bool
    edge_count: int
    tested: int
    differing: int


def effect_panels(effects: pd.DataFrame, graph: Graph) -> Effects:
    environments = effects.environment.nunique()
    named = environments <= MOST_NAMED
    room = (MOST_NAMED_INTERVALS if named else MOST_HAIRLINES) // environments
    by_edge = effects.groupby(["source", "target"], sort=False)
    p = by_edge.invariance_p.first().sort_values(kind="stable")
    edges = {(edge.source, edge.target): edge for edge in graph.edges}
    panels = (
        _panel(edges.get(ends, Edge(*ends)), by_edge.get_group(ends), value, named)
        for ends, value in p.head(np.clip(room, 1, MOST_PANELS)).items()
    )
    return Effects(tuple(panels), named, len(p), int(p.count()), int((p < LEVEL).sum()))


@dataclass(frozen=True)
class _Axis:
    start: float
    end: float

    def place(self, value: float) -> float:
        return round(100 * float(value - self.start) / (self.end - self.start), 1)

    def ticks(self) -> tuple[tuple[float, str], ...]:
        values = TICKS.tick_values(self.start, self.end)
        inside = (value for value in values if self.start <= value <= self.end)
        return tuple((self.place(value), f"{value + 0.0:g}".replace("-", "−")) for value in inside)


def _panel(edge: Edge, rows: pd.DataFrame, p: float, named: bool) -> Panel:
    if not named:
        rows = rows.dropna(subset=["coefficient", "standard_error"]).sort_values(
            "coefficient", kind="stable"
        )
    middles, reaches = rows.coefficient.to_numpy(), INTERVAL * rows.standard_error.to_numpy()
    axis = _axis_over(np.r_[0, edge.weight or 0, middles, middles - reaches, middles + reaches])
    estimates = zip(rows.environment, middles, reaches, strict=True)
    return Panel(
        edge.source,
        edge.target,
        edge.direction,
        p=None if np.isnan(p) else p_text(p),
        differs=p < LEVEL,
        intervals=tuple(_interval(*estimate, axis) for estimate in estimates),
        ticks=axis.ticks(),
        zero=axis.place(0),
        shared=None if edge.weight is None else axis.place(edge.weight),
    )


def _axis_over(values: np.ndarray) -> _Axis:
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    margin = PADDING * (high - low) or 1.0
    return _Axis(low - margin, high + margin)


def _interval(environment: str, middle: float, reach: float, axis: _Axis) -> Interval:
    # A dot with no bar would look like the surest estimate of all.
    if np.isnan(middle) or np.isnan(reach):
        return Interval(environment, "not estimated")
    text = interval_text(middle, reach)
    low, high = axis.place(middle - reach), axis.place(middle + reach)
    return Interval(environment, text, low, axis.place(middle), high)
