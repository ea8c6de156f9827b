"""The page's sortable tables, of edges, variables and environments, and its numbers' text."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from dicd_cli.drawing.scene import MISSING, DrawnEdge, Scene, repeats_strength
from dicd_cli.io.run_folder import SavedRun
from dicd_cli.wording import abridged

Kind = Literal["name", "word", "number", "share", "p"]

# Smaller p-values differ only by how far the test's assumptions are trusted.
SMALLEST_P = 1e-4
# With more, an exponent is the shorter.
MOST_DECIMALS = 6
# Of one cell's list of levels or environments.
MOST_NAMES = 12


@dataclass(frozen=True)
class Column:
    """A name is the user's text, and a word is ours. `meaning` goes in the key under the table."""

    heading: str
    kind: Kind
    meaning: str = ""

    @property
    def numeric(self) -> bool:
        return self.kind not in ("name", "word")


@dataclass(frozen=True)
class Cell:
    """`value` is a number's exact value, which the script sorts by."""

    text: str
    value: float | None = None


@dataclass(frozen=True)
class Table:
    columns: tuple[Column, ...]
    rows: tuple[tuple[Cell, ...], ...]


_EVIDENCE = (
    "What settled the direction. Score: the fit to the data. Knowledge: a constraint given before"
    " the fit. Two-valued: an end has just two values, so the score was not trusted."
    " Intervention: an environment moves the cause, and the effect follows. Misfit: the model fails"
    " its tests, so the score was not trusted. Confounding: a hidden common cause of the two ends"
    " fits as well as an edge, so neither need act on the other."
)
_TIME_ORDER = " Time order: the cause is an earlier value."
_LAG = Column("Lag", "number", "The steps of time from cause to effect. At 0 they are of one time.")
_EDGE_COLUMNS = {
    "weight": Column(
        "Direct effect",
        "number",
        "The edge's weight: the change in the effect for one unit of the cause, on average, with"
        " its other causes held fixed. The total effect, through all paths, can even have the other"
        " sign. That of a binary effect is in its probability. A nominal variable has no unit, so"
        " its edges have no weight.",
    ),
    "low": Column(
        "Low", "number", "The direct effect's 95% interval starts here, if the graph is right."
    ),
    "high": Column("High", "number", "The end of that interval."),
    "odds_ratio": Column(
        "Odds ratio",
        "number",
        "By what factor one unit of the cause multiplies the odds of the effect's later levels.",
    ),
    "strength": Column(
        "Strength",
        "share",
        "From 0 to 1, whatever the units: how closely the effect follows"
        " this cause once its other causes are allowed for.",
    ),
    "direction": Column("Direction", "word"),
    "evidence": Column("Evidence", "word", _EVIDENCE),
    "margin": Column(
        "Margin", "number", "How much worse the best graph with the reverse arrow scores."
    ),
    "invariance_p": Column(
        "Invariance p", "p", "Small if the coefficient differs between environments."
    ),
    "support": Column("Support", "share", "The share of resampled fits that join the two."),
    "direction_support": Column(
        "Direction support", "share", "The share of those fits that point this way."
    ),
}


def edge_table(scene: Scene, compared: bool) -> Table:
    """The strongest edges come first, and the missing ones last."""
    edges = sorted(
        scene.edges,
        key=lambda e: (e.style is MISSING, -(e.size or 0), e.edge.source, e.edge.target),
    )
    rows = [_attributes(drawn) for drawn in edges]
    if all(row.get("weight") in (None, 1.0) for row in rows):
        # These are not coefficients: they come from a 0/1 matrix.
        rows = [row | {"weight": None} for row in rows]
    columns = dict(_EDGE_COLUMNS)
    if scene.lags:
        columns["evidence"] = replace(columns["evidence"], meaning=_EVIDENCE + _TIME_ORDER)
    verdicts = [drawn.style.name if compared else None for drawn in edges]
    return tabulate(
        {
            Column("Cause", "name"): [drawn.edge.source for drawn in edges],
            Column("Effect", "name"): [drawn.edge.target for drawn in edges],
            _LAG: [drawn.edge.lag for drawn in edges],
            Column("Against the truth", "word"): verdicts,
            **{column: [row.get(key) for row in rows] for key, column in columns.items()},
        }
    )


def _attributes(drawn: DrawnEdge) -> dict[str, object]:
    # A missing edge is the truth's, whose numbers must not pass for estimates.
    own = {} if drawn.style is MISSING else drawn.edge.attributes()
    if repeats_strength(drawn.edge):
        own.pop("weight", None)
    if drawn.edge.lag and own.get("evidence") == "knowledge":
        own["evidence"] = "time order"
    direction = drawn.direction or own.get("direction")
    return own | {"direction": direction if drawn.edge.directed else "undirected"}


def environment_table(run: SavedRun) -> Table:
    empty = Counter[str]()
    for name, _, _ in run.variables:
        empty.update(run.gaps(name))
    return tabulate(
        {
            Column("Environment", "name"): [name for name, _, _ in run.environments],
            Column("Rows used", "number"): [used for _, used, _ in run.environments],
            Column("Rows dropped", "number"): [dropped for _, _, dropped in run.environments],
            Column("Empty cells", "number"): [
                empty[name] or None for name, _, _ in run.environments
            ],
        }
    )


def variable_table(run: SavedRun) -> Table:
    """Empty if all are continuous and complete."""
    variables = run.variables
    gaps = [run.gaps(name) for name, _, _ in variables]
    if not any(gaps) and all(kind == "continuous" for _, kind, _ in variables):
        return tabulate({})
    rows = {name: used + dropped for name, used, dropped in run.environments}
    absent = ([name for name, count in own.items() if count == rows.get(name)] for own in gaps)
    totals = [sum(own.values()) or None for own in gaps]
    whole = max(sum(rows.values()), 1)
    return tabulate(
        {
            Column("Variable", "name"): [name for name, _, _ in variables],
            Column("Kind", "word"): [kind for _, kind, _ in variables],
            Column("Levels", "name", "A direct effect is for a step towards the last."): [
                abridged(levels, ", " if kind == "nominal" else " < ", MOST_NAMES)
                for _, kind, levels in variables
            ],
            Column("Empty cells", "number"): totals,
            Column("Share empty", "share"): [count and count / whole for count in totals],
            Column("Absent from", "name", "Environments in which it has no value at all."): [
                abridged(names, most=MOST_NAMES) for names in absent
            ],
        }
    )


def tabulate(values: Mapping[Column, Sequence[Any]]) -> Table:
    """None and NaN are empty cells, and a column of nothing else is left out."""
    cells = {column: [_cell(v, column.kind) for v in below] for column, below in values.items()}
    kept = {column: below for column, below in cells.items() if any(c.text for c in below)}
    return Table(tuple(kept), tuple(zip(*kept.values(), strict=True)))


def number_text(value: float) -> str:
    """Three significant digits, and no exponent for a number of everyday size."""
    text = f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:#.3g}".removesuffix(".")
    return text.replace("-", "−") if value else "0"


def interval_text(middle: float, half_width: float) -> str:
    """Both to the second significant digit of `half_width`, since later digits are noise."""
    decimals = 1 - math.floor(math.log10(half_width)) if half_width else None
    if decimals is None or not 0 <= decimals <= MOST_DECIMALS:
        return f"{number_text(middle)} ± {number_text(half_width)}"
    return f"{middle:z,.{decimals}f} ± {half_width:.{decimals}f}".replace("-", "−")


def p_text(value: float) -> str:
    return f"< {SMALLEST_P:g}" if value < SMALLEST_P else f"{value:#.2g}"


def _cell(value: Any, kind: Kind) -> Cell:
    if isinstance(value, str):
        return Cell(value)
    if value is None or math.isnan(value):
        return Cell("")
    if isinstance(value, int):
        return Cell(f"{value:,}", value)
    if kind == "share":
        return Cell(f"{value:.2f}", float(value))
    return Cell(p_text(value) if kind == "p" else number_text(value), float(value))
