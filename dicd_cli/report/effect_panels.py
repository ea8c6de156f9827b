"""A panel for each edge: its coefficient in each environment, with an interval."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.report.tables import interval_text, p_text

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

    edge: Edge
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
        p=None if np.isnan(p) else p_text(p),
        differs=p < LEVEL,
        intervals=tuple(map(interval, rows.environment, middles, halves)),
        ticks=tuple((place(tick), f"{tick:zg}".replace("-", "−")) for tick in ticks),
        zero=place(0),
        shared=None if edge.weight is None else place(edge.weight),
    )
