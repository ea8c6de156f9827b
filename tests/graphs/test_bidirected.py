import json
import pickle
from dataclasses import replace

import networkx as nx
import pytest

from dicd_cli import Edge, Graph, InputError
from dicd_cli.graph.algorithms import marks_of
from dicd_cli.graph.graph import distances_to_columns
from dicd_cli.io.graphs import parse_graph, render_graph

ARROW = Edge("a", "b", 0.5)
CONFOUNDED = Edge("a", "b", -0.25, directed=False, bidirected=True)
PLAIN = Graph(("a", "b", "c"), (ARROW, Edge("b", "c", directed=False)))
MIXED = replace(PLAIN, edges=(*PLAIN.edges, CONFOUNDED))


def test_the_marks_follow_the_kind_of_edge():
    line = replace(ARROW, directed=False)
    assert ARROW.marks == ("tail", "arrow")
    assert line.marks == ("tail", "tail")
    assert CONFOUNDED.marks == ("arrow", "arrow")
    assert replace(line, directed=True) == ARROW
    assert len({ARROW, line, replace(line, bidirected=True), Edge("a", "b", 0.5, None, False)}) == 3


def test_an_edge_is_never_both_directed_and_bidirected():
    with pytest.raises(InputError, match=r"'a' and 'b'.*directed=False"):
        Edge("a", "b", bidirected=True)
    with pytest.raises(InputError, match="both directed and bidirected"):
        replace(CONFOUNDED, directed=True)


def test_edges_survive_pickling_even_without_the_last_field():
    assert pickle.loads(pickle.dumps(MIXED)) == MIXED
    released = replace(ARROW)
    del vars(released)["bidirected"]
    assert {pickle.loads(pickle.dumps(released))} == {ARROW}


@pytest.mark.parametrize("format", ["json", "edges", "graphml", "gml", "dot"])
@pytest.mark.parametrize("graph", [MIXED, Graph(("a", "b"), (CONFOUNDED,))])
def test_a_bidirected_edge_survives_alone_or_beside_an_arrow(format, graph):
    found = parse_graph(render_graph(graph, format).encode(), "the file")
    assert (found.nodes, set(found.edges)) == (graph.nodes, set(graph.edges))
    assert "bidirected" not in render_graph(PLAIN, format)


def test_how_the_formats_hold_a_bidirected_edge():
    assert render_graph(MIXED, "edges").splitlines() == [
        "source,target,weight,bidirected",
        *["a,b,0.5,false", "b,c,,false", "c,b,,false", "a,b,-0.25,true", "b,a,-0.25,true"],
    ]
    edges = json.loads(render_graph(MIXED, "json"))["edges"]
    assert [edge.get("bidirected") for edge in edges] == [None, None, True]
    arcs = nx.parse_graphml(render_graph(MIXED, "graphml")).edges(data="bidirected")
    assert [(source, target) for source, target, both in arcs if both] == [("a", "b"), ("b", "a")]


@pytest.mark.parametrize(
    "use",
    [
        Graph.weights,
        Graph.to_adjacency,
        Graph.to_networkx,
        lambda graph: marks_of(graph, graph.nodes),
        lambda graph: render_graph(graph, "adjacency"),
    ],
)
def test_what_cannot_hold_a_bidirected_edge_names_it(use):
    with pytest.raises(InputError, match="the bidirected edge 'a' <-> 'b'"):
        use(MIXED)


def test_a_bidirected_edge_puts_no_column_below_a_latent():
    edges = (Edge("latent:1", "a"), Edge("latent:1", "b", directed=False, bidirected=True))
    graph = Graph(("a", "b", "latent:1"), edges)
    assert distances_to_columns(graph, ["latent:1"]) == {"latent:1": {"a": 1}}
