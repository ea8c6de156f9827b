"""Graphs as tables: an edge list, which cannot hold isolated nodes, or an adjacency matrix."""

import re
from collections.abc import Iterator, Sequence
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
    parse_edge,
)
from dicd_cli.io.tables.delimited import DELIMITERS, guard_formula, read_cells, unguard_formula
from dicd_cli.notes import Note, note, warning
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
_HASH_NAME = re.compile(r'#[^\s"#]+')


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


def parse(text: str, label: str, min_strength: float | None = None) -> Graph:
    """An edge list if the header names an edge's ends, other than as two nodes of a matrix.

    `min_strength` is the cut for a table of bootstrap strengths.
    """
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
            return _parse_edge_list(table, ends, text, label, min_strength)
    return adjacency.parse(table, label)


def _end_columns(names: Sequence[str]) -> tuple[str, ...] | None:
    header = {name.lower() for name in names}
    return next((each[:2] for each in _END_COLUMNS if header.issuperset(each)), None)


def _parse_edge_list(
    table: pa.Table, ends: Sequence[str], text: str, label: str, min_strength: float | None
) -> Graph:
    header = [name.lower() for name in table.column_names]
    if repeated := [key for key in (*ends, *ATTRIBUTES) if header.count(key) > 1]:
        raise InputError(
            f"Cannot read {label}: more than one column is named {listed(repeated)}. Keep one."
        )
    rows, notes = _without_comments(table.rename_columns(header).to_pylist(), ends, text, label)
    edges = []
    for row in rows:
        source, target = (unguard_formula(row[key]) for key in ends)
        if not source or not target:
            raise InputError(
                f"Cannot read {label}: the edge {quoted(source)} -> {quoted(target)} lacks an"
                " end. Name both, or remove the line: an edge list omits isolated nodes."
            )
        edges.append(parse_edge(source, target, row, DIRECTED, label))

    nodes = tuple(dict.fromkeys(unguard_formula(row[key]) for row in rows for key in ends))
    if bnlearn.are_strengths(rows):
        graph = bnlearn.averaged(nodes, edges, rows, label, min_strength)
    else:
        # A matrix in long form has a line for every pair, with weight 0 where there is no edge.
        present = (edge for edge in edges if edge.weight != 0)
        graph = assemble_with_lags(nodes, present, label, lists_all_nodes=False)
    return replace(graph, notes=(*graph.notes, *notes))


def _without_comments(
    rows: list[Row], ends: Sequence[str], text: str, label: str
) -> tuple[list[Row], list[Note]]:
    """A line that starts with # is a comment, unless a variable has that name.

    It surely has if the name is in quotes, or stands at the other end of an edge, or if release
    0.1.0 wrote the file, which quoted none. It probably has if it is one word, and without its # is
    no other node.
    """
    if not rows:
        return rows, []
    header = list(rows[0])
    first, others = header[0], [key for key in ends if key != header[0]]
    is_unquoted = header[2:8] == list(_FIRST_COLUMNS) and "lag" not in header
    sure = {name.replace('""', '"') for name in _QUOTED_HASH.findall(text)}
    sure |= {row[key] for row in rows for key in others}
    nodes = {row[key] for row in rows for key in ends}
    kept, skipped, guessed = [], [], []
    for row in rows:
        name = row[first]
        if not name.startswith("#"):
            kept.append(row)
        elif not all(row[key] for key in ends):
            continue
        elif name in sure:
            kept.append(row)
        elif is_unquoted and row["strength"]:
            kept.append(row)
            guessed += [name] * (name[1:].strip() in nodes)
        elif _HASH_NAME.fullmatch(name) and name[1:] not in nodes:
            kept.append(row)
            guessed += [name] * (first in ends)
        else:
            skipped.append(name)
    return kept, list(_comment_notes(skipped, guessed, label))


def _comment_notes(skipped: Sequence[str], guessed: Sequence[str], label: str) -> Iterator[Note]:
    if skipped:
        yield note(
            "comment-lines",
            f"In {label}, a line that starts with {listed(dict.fromkeys(skipped))} is skipped as a"
            " comment. If that is a variable, put it in double quotes.",
        )
    if guessed:
        yield warning(
            "hash-names",
            f"In {label}, {listed(dict.fromkeys(guessed))} is read as a variable. If its line is a"
            " comment, remove it. If not, put the name in double quotes.",
        )
