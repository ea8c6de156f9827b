"""Graphs as tables: an edge list, which cannot hold isolated nodes, or an adjacency matrix."""

import re
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from dicd_cli.errors import InputError
from dicd_cli.graph.graph import ATTRIBUTES, Graph, arcs, refuse_bidirected
from dicd_cli.graph.lags import assemble_with_lags
from dicd_cli.io.graphs import adjacency, bnlearn, spaced
from dicd_cli.io.graphs.fields import (
    DIRECTED,
    INTERVAL,
    attribute_text,
    attribute_texts,
    mark_fields,
    parse_edge,
)
from dicd_cli.io.tables.delimited import DELIMITERS, guard_formula, read_cells, unguard_formula
from dicd_cli.notes import Note, note
from dicd_cli.wording import listed, quoted

Row = dict[str, str]

# Every delimiter that the reader considers, so that no name can sway its choice.
_NEEDS_QUOTES = frozenset(f'{DELIMITERS}"\r\n')

# The last two are those of DAGitty's `edges` and of Tetrad's table of edges.
_END_COLUMNS = (
    *(("source", "target"), ("from", "to"), ("cause", "effect"), ("parent", "child")),
    *(("v", "w", "e"), ("node 1", "node 2", "interaction")),
)

# Every fit has these, so that a program finds them even where no edge has a value.
_FIRST_COLUMNS = ("weight", "strength", "direction", "evidence", "margin", "invariance_p")
_FIT_COLUMNS = (*_FIRST_COLUMNS, *INTERVAL, "odds_ratio", "lag")

_ARROWS = re.compile(rf"(?=[^{DELIMITERS}]*+\Z).*?(->|<-).*", re.DOTALL)
_QUOTED_HASH = re.compile(r'"(#(?:[^"]|"")*+)"')
_ROW_NUMBER = re.compile(r"#\d+")


def name_cell(name: str) -> str:
    """A name as a CSV cell. The quotes round a leading # tell it from a comment."""
    cell = guard_formula(name)
    is_plain = _NEEDS_QUOTES.isdisjoint(cell) and not cell.startswith("#")
    return cell if is_plain else '"' + cell.replace('"', '""') + '"'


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


def parse(text: str, label: str, cuts: bool) -> Graph:
    """An edge list if the header names an edge's ends, other than as two nodes of a matrix."""
    rows = spaced.split(text)
    is_headed = rows and _end_columns(rows[0])
    if not is_headed and (graph := spaced.bare_edges(text, rows, label)):
        return graph
    if not is_headed and _ARROWS.fullmatch(text):
        raise InputError(
            f"Cannot read {label}: write each edge as `cause,effect`, under the header"
            " `source,target`. Or put `dag {` and `}` around the arrows."
        )
    if rows:
        table = spaced.as_table(rows, label)
    else:
        table = read_cells(text, label, lambda header: _end_columns(header) is not None)
    if ends := _end_columns(table.column_names):
        corner, *names = table.column_names
        if corner.lower() in ends or set(table.column(0).to_pylist()) != set(names):
            return _parse_edge_list(table, ends, text, label, cuts)
    return adjacency.parse(table, label)


def _end_columns(names: Sequence[str]) -> tuple[str, ...] | None:
    header = {name.lower() for name in names}
    return next((each[:2] for each in _END_COLUMNS if header.issuperset(each)), None)


def _parse_edge_list(
    table: pa.Table, ends: Sequence[str], text: str, label: str, cuts: bool
) -> Graph:
    header = [name.lower() for name in table.column_names]
    if repeated := [key for key in (*ends, *ATTRIBUTES) if header.count(key) > 1]:
        raise InputError(
            f"Cannot read {label}: more than one column is named {listed(repeated)}. Keep one."
        )
    rows, notes = _without_comments(table.rename_columns(header).to_pylist(), ends, text, label)
    edges, marked = [], [key for key in mark_fields(rows) if key not in ends]
    for row in rows:
        source, target = (unguard_formula(row[key]) for key in ends)
        if not source or not target:
            raise InputError(
                f"Cannot read {label}: the edge {quoted(source)} -> {quoted(target)} lacks an"
                " end. Name both, or remove the line: an edge list omits isolated nodes."
            )
        edges.append(parse_edge(source, target, row, DIRECTED, label, marked))

    nodes = tuple(dict.fromkeys(unguard_formula(row[key]) for row in rows for key in ends))
    if bnlearn.are_strengths(rows):
        graph = bnlearn.averaged(nodes, edges, rows, label, cuts)
    else:
        # A matrix in long form has a line for every pair, with weight 0 where there is no edge.
        present = (edge for edge in edges if edge.weight != 0)
        graph = assemble_with_lags(nodes, present, label, lists_all_nodes=False)
    return replace(graph, notes=(*graph.notes, *notes))


def _without_comments(
    rows: list[Row], ends: Sequence[str], text: str, label: str
) -> tuple[list[Row], list[Note]]:
    """A line that starts with # is a comment, unless that is plainly a variable or an edge's id."""
    if not rows:
        return rows, []
    first, *others = header = list(rows[0])
    names = {name.replace('""', '"') for name in _QUOTED_HASH.findall(text)}
    names |= {row[key] for row in rows for key in ends if key in others}
    # Release 0.1.0 quoted no such name.
    is_released = header[2:8] == list(_FIRST_COLUMNS) and "lag" not in header

    def is_comment(row: Row) -> bool:
        is_id = first not in ends and _ROW_NUMBER.fullmatch(row[first])
        is_edge = row[first] in names or is_id or (is_released and row["strength"])
        return row[first].startswith("#") and not (is_edge and all(row[key] for key in ends))

    kept = [row for row in rows if not is_comment(row)]
    skipped = dict.fromkeys(x[first] for x in rows if is_comment(x) and all(x[key] for key in ends))
    message = (
        f"In {label}, a line that starts with {listed(skipped)} is skipped as a comment. If that"
        " is a variable, put it in double quotes."
    )
    return kept, [note("comment-lines", message)] if skipped else []
