"""The page's tables of hidden common causes: where each differs, and what it acts on."""

import math
from collections.abc import Callable, Mapping
from statistics import median

from dicd_cli.drawing.scene import Scene
from dicd_cli.io.run_folder import SavedRun
from dicd_cli.report.tables import Column, Table, tabulate
from dicd_cli.wording import abridged

# An environment is named if it is this far from the median one, in the mean or the log deviation.
# That is above the floor of a variable's shifts, since a hidden cause is known only roughly.
_LEAST_DEPARTURE = 0.25
# It must also be so many standard errors away, or a screen's small environments would all be named.
_LEAST_ERRORS = 4.0
_MOST_ENVIRONMENTS = 5

_MEAN = Column(
    "Mean differs in",
    "name",
    "Where it lies well above or below the median environment, in standard deviations.",
)
_SPREAD = Column(
    "Spread differs in", "name", "Its standard deviation there, over the median environment's."
)
_WEIGHT = Column(
    "Direct effect",
    "number",
    "The change in the variable for one standard deviation of the hidden cause.",
)


def cause_table(scene: Scene, run: SavedRun) -> Table:
    rows = {name: used for name, used, _ in run.environments if used}
    means, spreads = {}, {}
    causes = run.section("confounders").get("causes")
    for cause in causes if isinstance(causes, list) else ():
        match cause:
            case {"name": str(name), "mean": dict(mean), "deviation": dict(deviation)}:
                logs = {key: math.log(x) for key, x in _numbers(deviation, rows).items() if x > 0}
                means[name] = _departures(_numbers(mean, rows), rows, "{:+.1f}".format)
                spreads[name] = _departures(logs, rows, lambda gap: f"×{math.exp(gap):.2g}")
    return tabulate(
        {
            Column("Hidden cause", "name"): list(scene.hidden),
            Column("Variables", "number"): [len(own) for own in scene.hidden.values()],
            _MEAN: [means.get(name) for name in scene.hidden],
            _SPREAD: [spreads.get(name) for name in scene.hidden],
        }
    )


def weight_table(scene: Scene) -> Table:
    edges = [drawn.edge for drawn in scene.hidden_edges]
    return tabulate(
        {
            Column("Hidden cause", "name"): [edge.source for edge in edges],
            Column("Variable", "name"): [edge.target for edge in edges],
            _WEIGHT: [edge.weight for edge in edges],
            Column("Strength", "share", "As for an edge."): [edge.strength for edge in edges],
        }
    )


def _numbers(values: Mapping[str, object], rows: Mapping[str, int]) -> dict[str, float]:
    return {name: x for name, x in values.items() if name in rows and isinstance(x, int | float)}


def _departures(
    values: Mapping[str, float], rows: Mapping[str, int], show: Callable[[float], str]
) -> str:
    """The largest first. A mean's standard error is about 1 / √rows, and a log deviation's less."""
    middle = median(values.values()) if values else 0
    gaps = sorted(((x - middle, name) for name, x in values.items()), key=lambda x: -abs(x[0]))
    texts = [
        f"{name} ({show(gap).replace('-', '−')})"
        for gap, name in gaps
        if abs(gap) > max(_LEAST_DEPARTURE, _LEAST_ERRORS / math.sqrt(rows[name]))
    ]
    return abridged(texts, most=_MOST_ENVIRONMENTS)
