"""Graphs of time series.

A lagged graph has the variables, and then earlier values such as `x[t-1]`, which are only ever
causes. Every edge has a `lag`. Its summary graph has the variables alone, and may have cycles.
"""

from collections.abc import Iterable
from dataclasses import replace

from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph, arcs, assemble, without_bidirected
from dicd_cli.wording import lagged_name, quoted, split_lag

# The most that the name of an earlier value can hold.
LONGEST_LAG = 999_999


def is_lagged(graph: Graph) -> bool:
    """The edges tell, since a table may have a column named `x[t-1]`. Without any, the names do."""
    if graph.edges:
        return any(edge.lag is not None for edge in graph.edges)
    return _names_earlier_values(graph)


def earlier_values(graph: Graph) -> tuple[str, ...]:
    return tuple(name for name in graph.nodes if split_lag(name)[1]) if is_lagged(graph) else ()


def variables_of(graph: Graph) -> tuple[str, ...]:
    """The nodes that are not earlier values."""
    earlier = set(earlier_values(graph))
    return tuple(name for name in graph.nodes if name not in earlier)


def assemble_with_lags(
    nodes: Iterable[str], edges: Iterable[Edge], label: str, *, lists_all_nodes: bool = True
) -> Graph:
    """`assemble`, where `a -> b` at lag 1 is `a[t-1] -> b`, and so is no opposite of `b -> a`."""
    edges = tuple(edges)
    if any(edge.lag is not None for edge in edges):
        edges = tuple(_from_earlier_value(edge, label) for edge in edges)
        nodes = _in_time_order(assemble(nodes, (), label).nodes, edges)
    return assemble(nodes, edges, label, lists_all_nodes=lists_all_nodes)


def with_named_lags(graph: Graph) -> Graph:
    """Take lags from the names of a graph that states none, unless it treats one as a column."""

    def fits(edge: Edge) -> bool:
        by_time = edge.direction in (None, "identified") and edge.evidence in (None, "knowledge")
        is_cause = edge.directed and by_time
        return not split_lag(edge.target)[1] and (is_cause or not split_lag(edge.source)[1])

    if is_lagged(graph) or not _names_earlier_values(graph) or not all(map(fits, graph.edges)):
        return graph
    edges = tuple(replace(edge, lag=split_lag(edge.source)[1]) for edge in graph.edges)
    return replace(graph, nodes=_in_time_order(graph.nodes, edges), edges=edges)


def without_lags(graph: Graph) -> Graph:
    """With its earlier values as ordinary nodes."""
    if not is_lagged(graph):
        return graph
    return replace(graph, edges=tuple(replace(edge, lag=None) for edge in graph.edges))


def unrolled(graph: Graph, steps: int) -> Graph:
    """With a copy of the edges at each of so many earlier steps, so that those values have causes.

    An end that is no node of the graph, as a hidden cause is, stays the same at every step.
    """
    nodes = set(variables_of(graph))

    def earlier(name: str, shift: int) -> str:
        variable, lag = split_lag(name) if name not in nodes else (name, 0)
        return lagged_name(variable, lag + shift) if variable in nodes else name

    edges = tuple(
        replace(edge, source=earlier(edge.source, shift), target=earlier(edge.target, shift))
        for shift in range(steps + 1)
        for edge in graph.edges
    )
    longest = steps + max((edge.lag or 0 for edge in graph.edges), default=0)
    names = (lagged_name(x, lag) for lag in range(longest + 1) for x in variables_of(graph))
    return replace(graph, nodes=tuple(names), edges=edges)


def folded(edge: Edge) -> Edge:
    """The edge from its source's variable, whatever the lag."""
    return replace(edge, source=split_lag(edge.source)[0]) if edge.lag else edge


def arrows_by_pair(graph: Graph) -> dict[tuple[str, str], list[Edge]]:
    """The folded edges from each variable to each. An undirected one is an arrow each way.

    A bidirected edge is no arrow.
    """
    arrows: dict[tuple[str, str], list[Edge]] = {}
    for source, target, edge in arcs(without_bidirected(graph)):
        arrow = folded(replace(edge, source=source, target=target, directed=True))
        arrows.setdefault((arrow.source, target), []).append(arrow)
    return arrows


def summary_graph(graph: Graph, *, self_edges: bool) -> Graph:
    """An arrow wherever one variable acts on another at any lag. A pair may have one each way."""
    edges = (Edge(a, b) for a, b in arrows_by_pair(graph) if self_edges or a != b)
    bidirected = (replace(edge, lag=None) for edge in graph.edges if edge.bidirected)
    return replace(graph, nodes=variables_of(graph), edges=(*edges, *bidirected))


def _names_earlier_values(graph: Graph) -> bool:
    """An edge list may omit the variable of an earlier value, but no other graph can."""
    variables = {variable for variable, lag in map(split_lag, graph.nodes) if lag}
    if any(split_lag(name)[1] for name in variables):
        return False
    return bool(variables) and (variables.issubset(graph.nodes) or not graph.lists_all_nodes)


def _from_earlier_value(edge: Edge, label: str) -> Edge:
    variable, named = split_lag(edge.source)
    lag = named if edge.lag is None else edge.lag
    if split_lag(edge.target)[1]:
        fault = "ends at an earlier value. Name the effect's variable, and count the lag from it."
    elif named not in (0, lag):
        fault = f"has the lag {lag}, but its source's name says {named}. Make the two agree."
    elif lag and not edge.directed:
        fault = "has a lag but no direction. Direct it from the earlier value to the later."
    else:
        return replace(edge, source=lagged_name(variable, lag), lag=lag)
    ends = f"{quoted(edge.source)} -> {quoted(edge.target)}"
    raise InputError(f"Cannot read {label}: the edge {ends} {fault}")


def _in_time_order(nodes: Iterable[str], edges: Iterable[Edge]) -> tuple[str, ...]:
    """The variables, and then by lag the earlier values that the nodes or the edges name."""
    values = [split_lag(name) for name in nodes]
    variables = dict.fromkeys(variable for variable, _ in values)
    named = {*values, *(split_lag(edge.source) for edge in edges)}
    lags = sorted({lag for _, lag in named} - {0})
    earlier = (lagged_name(x, lag) for lag in lags for x in variables if (x, lag) in named)
    return *variables, *earlier
