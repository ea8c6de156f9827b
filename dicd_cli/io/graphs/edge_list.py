"""One edge a line, as CSV. It cannot hold isolated nodes."""

from collections.abc import Sequence

import pyarrow as pa

from dicd_cli.errors import InputError
from dicd_cli.graph.graph import ATTRIBUTES, Graph, assemble
from dicd_cli.io.graphs.fields import attribute_text, name_cell, parse_edge
from dicd_cli.io.tables.delimited import unguard_formula
from dicd_cli.wording import listed, quoted

_END_COLUMNS = (("source", "target"), ("from", "to"), ("cause", "effect"), ("parent", "child"))

# Every fit has these, so that a program finds them even where no edge has a value.
_FIT_COLUMNS = ("weight", "strength", "direction", "evidence", "margin", "invariance_p")


def render(graph: Graph) -> str:
    """An undirected edge is two lines, one each way."""
    present = {key for edge in graph.edges for key in edge.attributes()}
    if "direction" in present or not graph.edges:
        present.update(_FIT_COLUMNS)
    keys = [key for key in ATTRIBUTES if key in present]
    rows = [["source", "target", *keys]]
    for edge in graph.edges:
        source, target = name_cell(edge.source), name_cell(edge.target)
        values = [attribute_text(getattr(edge, key)) for key in keys]
        rows.append([source, target, *values])
        if not edge.directed:
            rows.append([target, source, *values])
    return "".join(",".join(row) + "\n" for row in rows)


def is_header(cells: Sequence[str]) -> bool:
    return _end_columns(cells) is not None


def recognises(table: pa.Table) -> bool:
    """Whether the header names an edge's ends, other than as two nodes of a matrix."""
    ends = _end_columns(table.column_names)
    if ends is None:
        return False
    corner, *names = table.column_names
    return corner.lower() in ends or set(table.column(0).to_pylist()) != set(names)


def parse(table: pa.Table, label: str) -> Graph:
    ends = _end_columns(table.column_names) or _END_COLUMNS[0]
    header = [name.lower() for name in table.column_names]
    if repeated := [key for key in (*ends, *ATTRIBUTES) if header.count(key) > 1]:
        raise InputError(
            f"Cannot read {label}: more than one column is named {listed(repeated)}. Keep one."
        )

    edges = []
    for row in table.rename_columns(header).to_pylist():
        source, target = (unguard_formula(row[key]) for key in ends)
        if not source or not target:
            raise InputError(
                f"Cannot read {label}: the edge {quoted(source)} -> {quoted(target)} lacks an"
                " end. Name both, or remove the line: an edge list omits isolated nodes."
            )
        directed = (
            row.get("directed", "").lower() not in ("false", "0")
            and row.get("type", "").lower() != "undirected"
        )
        edges.append(parse_edge(source, target, row, directed=directed, label=label))

    nodes = dict.fromkeys(name for edge in edges for name in (edge.source, edge.target))
    # A matrix in long form has a line for every pair, with weight 0 where there is no edge.
    present = (edge for edge in edges if edge.weight != 0)
    return assemble(nodes, present, label, lists_all_nodes=False)


def _end_columns(names: Sequence[str]) -> tuple[str, str] | None:
    header = {name.lower() for name in names}
    return next((pair for pair in _END_COLUMNS if header.issuperset(pair)), None)
