"""Tables with spaces between the cells: R's `write.table` and `print`, and bare lists of edges."""

import ast
import re
from collections.abc import Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Graph
from dicd_cli.graph.lags import assemble_with_lags
from dicd_cli.io.graphs.fields import DIRECTED, finite_number, parse_edge
from dicd_cli.io.tables.delimited import DELIMITERS
from dicd_cli.wording import counted, quoted

Rows = list[list[str]]

_QUOTED = r'"((?:\\.|""|[^"\\])*+)"'
_CELL = re.compile(rf"{_QUOTED}(?!\S)|(\S+)")
# Where a delimiter is none: within quotes, and in R's `[1,]` and `[,1]`.
_OPAQUE = re.compile(rf"{_QUOTED}|\[\d+,\]|\[,\d+\]")
# A comment, or a command copied from R's console along with its output.
_REMARK = re.compile(r"\s*(#|> )")

# networkx ends each line with the edge's attributes, as a Python dictionary.
_WITH_ATTRIBUTES = re.compile(r"([^{]+)[ ,;\t](\{(?:'.*)?\})")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip() and not _REMARK.match(line)]


def split(text: str) -> Rows | None:
    """The cells of each line. None if the text has a delimiter of CSV, or a single column."""
    lines = _lines(text)
    exposed = (_OPAQUE.sub("", line) for line in lines)
    if any(each in line for line in exposed for each in DELIMITERS):
        return None
    rows = [
        [bare or re.sub(r'\\(.)|"(")', r"\1\2", own) for own, bare in _CELL.findall(line)]
        for line in lines
    ]
    return rows if rows and len(rows[:2][-1]) > 1 else None


def as_table(rows: Rows, label: str) -> pa.Table:
    """R gives the row names no cell in the header, and prints a wide matrix in blocks."""
    header, *body = rows
    if body and len(body[0]) == len(header) + 1:
        header, *body = _side_by_side(rows)
        header = ["", *header]
    if uneven := next((row for row in body if len(row) != len(header)), None):
        raise InputError(
            f"Cannot read {label}: the line {quoted(' '.join(uneven)[:60])} has"
            f" {counted(len(uneven), 'cell')} under {counted(len(rows[0]), 'name')}. If a name has"
            " a space, or the print is cut short, save the graph as CSV, as R's write.csv does."
        )
    columns = [pa.array([row[place] for row in body], pa.string()) for place in range(len(header))]
    return pa.table(columns, names=header)


def _side_by_side(rows: Rows) -> Rows:
    """Each block has a header, and then the same row names."""
    firsts = [row[0] for row in rows]
    height = next(
        (size for size in range(2, len(rows)) if len(rows) % size == 0 and _repeats(firsts, size)),
        len(rows),
    )
    header = list(chain(*rows[::height]))
    parts = (rows[place::height] for place in range(1, height))
    return [header, *([own[0][0], *(cell for row in own for cell in row[1:])] for own in parts)]


def _repeats(firsts: Sequence[str], height: int) -> bool:
    return all(name == firsts[i % height] for i, name in enumerate(firsts) if i % height)


def bare_edges(text: str, rows: Rows | None, label: str) -> Graph | None:
    """A list with no header, as networkx and igraph write one. None if the text is no such list."""
    lines = _lines(text)
    if lines and _WITH_ATTRIBUTES.fullmatch(lines[0]):
        found = [_with_attributes(line, label) for line in lines]
    elif rows and _are_edges(rows):
        found = [(a, b, {"weight": weight[0] if weight else None}) for a, b, *weight in rows]
    else:
        return None
    edges = [parse_edge(a, b, fields, DIRECTED, label) for a, b, fields in found]
    nodes = dict.fromkeys(name for a, b, _ in found for name in (a, b))
    return assemble_with_lags(nodes, edges, label, lists_all_nodes=False)


def _with_attributes(line: str, label: str) -> tuple[str, str, dict[str, Any]]:
    if match := _WITH_ATTRIBUTES.fullmatch(line):
        ends = match[1].split(line[match.end(1)])
        try:
            fields = ast.literal_eval(_NUMPY_SCALAR.sub(r"\1", match[2]))
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            fields = None
        if len(ends) == 2 and isinstance(fields, dict):
            return ends[0], ends[1], {str(key): value for key, value in fields.items()}
    raise InputError(
        f"Cannot read {label}: the line {quoted(line[:60])} is not two names and their attributes."
        " networkx's edge lists cannot hold a name with a space, so save the graph as GML."
    )


def _are_edges(rows: Rows) -> bool:
    """Two names and perhaps a weight a line, and neither a header nor a matrix without names."""
    if any(len(row) not in (2, 3) or None in map(finite_number, row[2:]) for row in rows):
        return False
    numbers = [name for row in rows for name in row[:2] if finite_number(name) is not None]
    if not all(map(str.isdigit, numbers)):
        return False
    if set(numbers) <= {"0", "1"} and len(numbers) >= 2 * max(len(rows) - 1, 1) and rows[1:]:
        return False
    # A header's names stand nowhere else.
    return len(rows[0]) == 3 or not rows[1:] or any({*rows[0]} & {*row[:2]} for row in rows[1:])
