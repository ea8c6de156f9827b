"""The table of edges."""

from dicd_cli.drawing.scene import MISSING, DrawnEdge, Scene
from dicd_cli.graph.graph import Edge
from dicd_cli.report.table import Column, Table, tabulate

_EVIDENCE = (
    "What settled the direction. Score: the fit to the data. Knowledge: a constraint given before"
    " the fit. Two-valued: an end has just two values, so the score was not trusted."
)
_COLUMNS = {
    "weight": Column("Weight", "number", "The change in the effect for one unit of the cause."),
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
    """The strongest edges come first."""
    marks = sorted(scene.edges, key=_place)
    rows = [_attributes(mark) for mark in marks]
    if all(row.get("weight") in (None, row.get("strength", 1.0)) for row in rows):
        # These are not coefficients: they repeat the strengths, or come from a 0/1 matrix.
        rows = [row | {"weight": None} for row in rows]
    verdicts = [mark.style.name if compared else None for mark in marks]
    return tabulate(
        {
            Column("Cause", "name"): [mark.edge.source for mark in marks],
            Column("Effect", "name"): [mark.edge.target for mark in marks],
            Column("Against the truth", "word"): verdicts,
            **{column: [row.get(key) for row in rows] for key, column in _COLUMNS.items()},
        }
    )


def _own_edge(mark: DrawnEdge) -> Edge:
    """A missing edge is the truth's, whose numbers must not pass for estimates."""
    edge = mark.edge
    return Edge(edge.source, edge.target, directed=edge.directed) if mark.style is MISSING else edge


def _attributes(mark: DrawnEdge) -> dict[str, object]:
    edge = _own_edge(mark)
    direction = (mark.direction or edge.direction) if edge.directed else "undirected"
    return edge.attributes() | {"direction": direction}


def _place(mark: DrawnEdge) -> tuple[bool, float, str, str]:
    return mark.style is MISSING, -(mark.size or 0), mark.edge.source, mark.edge.target
