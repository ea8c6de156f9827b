"""Graphs as CSV, and the named fields that hold an edge in any format.

An edge list has one edge a line, and cannot hold isolated nodes. An adjacency matrix has names on
both axes: row is cause, column is effect, and 0 is no edge.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from dicd_cli.arrays import Floats
from dicd_cli.choices import Direction, Evidence
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import ATTRIBUTES, Edge, Graph, arcs, assemble, refuse_bidirected
from dicd_cli.graph.lags import LONGEST_LAG, assemble_with_lags
from dicd_cli.io.tables.delimited import DELIMITERS, guard_formula, read_cells, unguard_formula
from dicd_cli.wording import counted, listed, quoted

_ABSENT = (None, "", "NA", "N/A", "n/a")

_SHARES = ("strength", "invariance_p", "support", "direction_support")
_INTERVAL = ("low", "high")
_WORDS = {"direction": get_args(Direction), "evidence": get_args(Evidence)}

# Every delimiter that the reader considers, so that no name can sway its choice.
_NEEDS_QUOTES = frozenset(f'{DELIMITERS}"\r\n')

_END_COLUMNS = (("source", "target"), ("from", "to"), ("cause", "effect"), ("parent", "child"))

# Every fit has these, so that a program finds them even where no edge has a value.
_FIT_COLUMNS = (
    *("weight", "strength", "direction", "evidence", "margin", "invariance_p"),
    *(*_INTERVAL, "odds_ratio", "lag"),
)

_BOOLEANS = {"true": 1.0, "false": 0.0}

# causal-learn and pcalg write the marks at an edge's two ends as these numbers.
_END_MARKS = (-1, 0, 1, 2, 3)


def name_cell(name: str) -> str:
    """A name as a CSV cell."""
    cell = guard_formula(name)
    return cell if _NEEDS_QUOTES.isdisjoint(cell) else '"' + cell.replace('"', '""') + '"'


def attribute_text(value: float | str | None) -> str:
    """A number is the shortest text that reads back the same."""
    if value is None:
        return ""
    return value if isinstance(value, str) else repr(float(value))


def attribute_texts(edge: Edge) -> dict[str, str]:
    """Of those that the edge has."""
    own = edge.attributes().items()
    return {key: str(value) if key == "lag" else attribute_text(value) for key, value in own}


def parse_edge(
    source: str, target: str, fields: Mapping[str, object], *, directed: bool, label: str
) -> Edge:
    """An edge from a file's fields. `label` is the file's name in messages.

    A true field `bidirected` overrides `directed`.
    """
    weight = fields.get("weight")
    coefficient = _finite_number(weight)
    if coefficient is None and weight not in _ABSENT:
        raise InputError(
            f"Cannot read {label}: the weight of {quoted(source)} -> {quoted(target)} is"
            f" {quoted(weight)}. Write a finite number, or leave it out."
        )
    # A value that ours could not have is another tool's measure of the same name.
    known: dict[str, Any] = {key: fields[key] for key in _WORDS if fields.get(key) in _WORDS[key]}
    for key in _SHARES:
        if (share := _finite_number(fields.get(key))) is not None and 0 <= share <= 1:
            known[key] = share
    low, high = (_finite_number(fields.get(key)) for key in _INTERVAL)
    if low is not None and high is not None and low <= high:
        known |= {"low": low, "high": high}
    if (odds_ratio := _finite_number(fields.get("odds_ratio"))) is not None and odds_ratio > 0:
        known["odds_ratio"] = odds_ratio
    if (lag := fields.get("lag")) not in _ABSENT:
        steps = _finite_number(lag)
        if steps is None or not steps.is_integer() or not 0 <= steps <= LONGEST_LAG:
            raise InputError(
                f"Cannot read {label}: the lag of {quoted(source)} -> {quoted(target)} is"
                f" {quoted(lag)}. Write the steps from cause to effect, as a whole number from 0"
                f" to {LONGEST_LAG:,}."
            )
        known["lag"] = int(steps)
    margin = _finite_number(fields.get("margin"))
    if _number(str(fields.get("bidirected"))) == 1:
        directed, known["bidirected"] = False, True
    return Edge(source, target, coefficient, directed=directed, margin=margin, **known)


def _finite_number(field: object) -> float | None:
    """The number in a field, with either decimal mark, or None if it holds anything else."""
    try:
        number = float(str(field).replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _number(text: str) -> float | None:
    return _BOOLEANS.get(text.lower(), _finite_number(text))


def render_edge_list(graph: Graph) -> str:
    """An undirected or bidirected edge is two lines, one each way. The latter adds a column."""
    present = {key for edge in graph.edges for key in edge.attributes()}
    if "direction" in present or not graph.edges:
        present.update(_FIT_COLUMNS)
    keys = [key for key in ATTRIBUTES if key in present]
    has_bidirected = any(edge.bidirected for edge in graph.edges)
    rows = [["source", "target", *keys, *(["bidirected"] if has_bidirected else [])]]
    for source, target, edge in arcs(graph):
        texts = attribute_texts(edge)
        values = [texts.get(key, "") for key in keys]
        if has_bidirected:
            values.append("true" if edge.bidirected else "false")
        rows.append([name_cell(source), name_cell(target), *values])
    return "".join(",".join(row) + "\n" for row in rows)


def render_adjacency(graph: Graph) -> str:
    """An edge with no weight is `1`, which a weight of `1.0` is not mistaken for."""
    refuse_bidirected(graph, "An adjacency matrix")
    index = {name: place for place, name in enumerate(graph.nodes)}
    cells = [["0"] * len(index) for _ in index]
    for source, target, edge in arcs(graph):
        cells[index[source]][index[target]] = attribute_text(edge.weight or "1")
    names = [name_cell(name) for name in graph.nodes]
    rows = [["", *names], *([name, *row] for name, row in zip(names, cells, strict=True))]
    return "".join(",".join(row) + "\n" for row in rows)


def parse(text: str, label: str) -> Graph:
    """An edge list if the header names an edge's ends, other than as two nodes of a matrix."""
    table = read_cells(text, label, lambda header: _end_columns(header) is not None)
    if ends := _end_columns(table.column_names):
        corner, *names = table.column_names
        if corner.lower() in ends or set(table.column(0).to_pylist()) != set(names):
            return _parse_edge_list(table, ends, label)
    return _parse_adjacency(table, label)


def _end_columns(names: Sequence[str]) -> tuple[str, str] | None:
    header = {name.lower() for name in names}
    return next((pair for pair in _END_COLUMNS if header.issuperset(pair)), None)


def _parse_edge_list(table: pa.Table, ends: tuple[str, str], label: str) -> Graph:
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
    return assemble_with_lags(nodes, present, label, lists_all_nodes=False)


def _parse_adjacency(table: pa.Table, label: str) -> Graph:
    _check_shape(table, label)
    has_row_names = table.num_columns > table.num_rows
    first = 1 if has_row_names else 0
    nodes = assemble(map(unguard_formula, table.column_names[first:]), (), label).nodes
    if has_row_names:
        table = table.take(_row_order(table.column(0).to_pylist(), nodes, label))
    columns = [column.to_pylist() for column in table.columns[first:]]

    numbers = {text: _number(text) for text in set().union(*columns)}
    matrix = np.array([[numbers[text] for text in column] for column in columns], dtype=float).T
    if np.isnan(matrix).any():
        row, column = np.argwhere(np.isnan(matrix))[0]
        raise InputError(
            f"Cannot read {label}: the cell in row {quoted(nodes[row])}, column"
            f" {quoted(nodes[column])} is {quoted(columns[column][row])}. Write a finite number,"
            " with 0 for no edge."
        )
    _check_values(matrix, nodes, has_row_names, label)

    is_binary = all(text.lower() in ("1", "true") for text, value in numbers.items() if value)
    weighted = not is_binary and not _marks_undirected_as_two(matrix)
    edges = (
        Edge(nodes[row], nodes[column], float(matrix[row, column]) if weighted else None)
        for row, column in np.argwhere(matrix)
    )
    return assemble(nodes, edges, label)


def _check_shape(table: pa.Table, label: str) -> None:
    """Any CSV file without an edge list's header ends up here, so say what it seems to be."""
    header, rows, width = table.column_names, table.num_rows, table.num_columns
    if rows == width - 1 and all(_number(name) is not None for name in header):
        raise InputError(
            f"Cannot read {label}: it has no names, and nodes are matched by name. Add a header"
            " line that names the columns of a matrix, or `source,target` for an edge list."
        )
    if width == 1 and "->" in header[0]:
        raise InputError(
            f"Cannot read {label}: write each edge as `cause,effect`, under the header"
            " `source,target`. Or put `digraph {` and `}` around the arrows."
        )
    may_be_list = width in (2, 3) and header[0]
    if may_be_list and all(_number(cell) is None for cell in table.column(1).to_pylist()):
        raise InputError(
            f"Cannot read {label}: its first line, {listed(header)}, does not say which column is"
            " the cause. If it is an edge list, give it the header `source,target`."
        )
    if rows == 0 or width - rows not in (0, 1):
        raise InputError(
            f"Cannot read {label}: with {counted(rows, 'row')}, {counted(width, 'column')} and no"
            " `source,target` header, it is neither a square matrix nor an edge list. If it is a"
            " data table, learn a graph from it with `dicd discover`."
        )


def _row_order(cells: list[str], nodes: tuple[str, ...], label: str) -> list[int]:
    """The row of each node."""
    names = [unguard_formula(cell) for cell in cells]
    row_of = {name: row for row, name in enumerate(names)}
    if row_of.keys() == set(nodes):
        return [row_of[name] for name in nodes]
    # pandas numbers the rows that have no names from 0, and R from 1.
    if any(names == [str(start + row) for row in range(len(names))] for start in (0, 1)):
        return list(range(len(names)))
    raise InputError(
        f"Cannot read {label}: no row is named {listed(n for n in nodes if n not in row_of)};"
        f" the rows are {listed(names)}. A matrix has the same names on both axes."
    )


def _check_values(matrix: Floats, nodes: tuple[str, ...], has_row_names: bool, label: str) -> None:
    """Refuse square tables of numbers that would read as a graph, but as the wrong one."""
    loops = np.flatnonzero(matrix.diagonal())
    if len(loops) == len(nodes) or (len(loops) and not has_row_names):
        raise InputError(
            f"Cannot read {label}: its diagonal is not 0 at {listed(nodes[i] for i in loops)}, as"
            " in a data table or a correlation matrix. If it is a graph, set the diagonal to 0."
        )
    unequal_ends = np.argwhere((matrix != 0) & (matrix.T != 0) & (matrix != matrix.T))
    if len(unequal_ends) and np.isin(matrix, _END_MARKS).all():
        row, column = unequal_ends[0]
        raise InputError(
            f"Cannot read {label}: the cells for {quoted(nodes[row])} and {quoted(nodes[column])}"
            f" are {matrix[row, column]:g} and {matrix[column, row]:g}, which look like codes for"
            " an edge's ends, as causal-learn and pcalg write. Put 1 in the cause's row and 0 in"
            " the effect's, or 1 in both for an undirected edge."
        )


def _marks_undirected_as_two(matrix: Floats) -> bool:
    """FLOP writes 1 for an arrow and a pair of 2s for an undirected edge. Neither is a weight."""
    twos = matrix == 2
    return bool(twos.any() and (twos == twos.T).all() and np.isin(matrix, (0, 1, 2)).all())
