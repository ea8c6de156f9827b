"""Reading an adjacency matrix. It has names on both axes: row is cause, and 0 is no edge."""

import numpy as np
import pyarrow as pa

from dicd_cli.arrays import Floats
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph, assemble
from dicd_cli.io.graphs.fields import number
from dicd_cli.io.tables.delimited import unguard_formula
from dicd_cli.wording import counted, listed, quoted

# causal-learn and pcalg write the marks at an edge's two ends as these numbers.
_END_MARKS = (-1, 0, 1, 2, 3)


def parse(table: pa.Table, label: str) -> Graph:
    _check_shape(table, label)
    has_row_names = table.num_columns > table.num_rows
    first = 1 if has_row_names else 0
    nodes = assemble(map(unguard_formula, table.column_names[first:]), (), label).nodes
    if has_row_names:
        table = table.take(_row_order(table.column(0).to_pylist(), nodes, label))
    columns = [column.to_pylist() for column in table.columns[first:]]

    numbers = {text: number(text) for text in set().union(*columns)}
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
    is_unnamed = all(number(name) is not None for name in header) or header[-1].startswith("[,")
    if rows == width - 1 and is_unnamed:
        raise InputError(
            f"Cannot read {label}: it has no names, and nodes are matched by name. Add a header"
            " line that names the columns of a matrix, or `source,target` for an edge list."
        )
    may_be_list = width in (2, 3) and header[0]
    if may_be_list and all(number(cell) is None for cell in table.column(1).to_pylist()):
        raise InputError(
            f"Cannot read {label}: its first line, {listed(header)}, does not say which column is"
            " the cause. If it is an edge list, give it the header `source,target`."
        )
    if rows == 0 or width - rows not in (0, 1):
        raise InputError(
            f"Cannot read {label}: with {counted(rows, 'row')}, {counted(width, 'column')} and no"
            " `source,target` header, it is neither a square matrix nor an edge list. Nor is it"
            " GraphML, GML, DOT, JSON, or the text of DAGitty, Tetrad, bnlearn or lavaan. If it is"
            " a data table, learn a graph from it with `dicd discover`."
        )


def _row_order(cells: list[str], nodes: tuple[str, ...], label: str) -> list[int]:
    """The row of each node."""
    names = [unguard_formula(cell) for cell in cells]
    row_of = {name: row for row, name in enumerate(names)}
    if row_of.keys() == set(nodes):
        return [row_of[name] for name in nodes]
    # pandas numbers the rows that have no names from 0, and R from 1.
    numbers = [name.strip("[,]") for name in names]
    if any(numbers == [str(start + row) for row in range(len(names))] for start in (0, 1)):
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
