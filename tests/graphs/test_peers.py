"""Our files in other tools, and theirs in ours. `make` installs all of these."""

import importlib
import importlib.util
import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dicd_cli import Edge, Graph, load_graph, plot
from dicd_cli.io.graphs import render_graph

ARROWS = {("base.age", "rx"), ("base.age", "t:1"), ("rx", "t:1")}
GRAPH = Graph(
    ("base.age", "rx", "t:1", "alone"),
    tuple(Edge(*ends, -0.5, 0.25, direction="ambiguous") for ends in sorted(ARROWS)),
)

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:(pgmpy|pydot|pyparsing)")


def peer(module):
    """A broken install fails the test, where `importorskip` would skip it."""
    if not importlib.util.find_spec(package := module.partition(".")[0]):
        pytest.skip(f"{package} is not installed")
    return importlib.import_module(module)


def arrows(graph):
    return {(edge.source, edge.target) for edge in graph.edges if edge.directed}


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return str(tmp_path / name)

    return save


@pytest.mark.parametrize(
    ("format", "read"),
    [
        ("graphml", nx.read_graphml),
        ("gml", nx.read_gml),
        ("dot", nx.nx_agraph.read_dot),
        ("dot", nx.nx_pydot.read_dot),
    ],
)
def test_networkx_reads_our_names_and_arrows(format, read, saved):
    digraph = nx.DiGraph(read(saved("graph", render_graph(GRAPH, format))))
    assert set(digraph) == set(GRAPH.nodes) and set(digraph.edges) == ARROWS


def test_dowhy_finds_the_adjustment_set_and_pgmpy_the_arrows(saved):
    """One test, since the two share seconds of imports."""
    model, dag = peer("dowhy").CausalModel, peer("pgmpy.base").DAG
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 4)), columns=GRAPH.nodes)
    texts = [
        ("graph.dot", render_graph(GRAPH, "dot")),
        ("picture.dot", plot(GRAPH, format="dot").decode()),
        ("graph.gml", render_graph(GRAPH, "gml")),
        ("graph.dagitty.txt", render_graph(GRAPH, "dagitty")),
    ]
    for name, text in texts:
        for graph in (text, saved(name, text)):
            estimand = model(table, "rx", "t:1", graph=graph).identify_effect()
            assert estimand.get_backdoor_variables() == ["base.age"], name

    found = dag.from_dagitty(render_graph(GRAPH, "dagitty"))
    assert set(found) == set(GRAPH.nodes) and set(found.edges) == ARROWS
    hidden = Graph(("a", "latent:1"), (Edge("latent:1", "a"),))
    assert set(dag.from_dagitty(render_graph(hidden, "dagitty")).latents) == {"latent:1"}
    theirs = dag([("base.age", "rx")])
    assert arrows(load_graph(saved("theirs", theirs.to_dagitty()))) == {("base.age", "rx")}


def test_causal_learn_reads_our_tetrad_text_and_we_its(saved):
    read = peer("causallearn.utils.TXT2GeneralGraph").txt2generalgraph
    theirs = read(saved("graph.txt", render_graph(GRAPH, "tetrad")))
    found = load_graph(saved("theirs", str(theirs)))
    assert found.nodes == GRAPH.nodes and arrows(found) == ARROWS


def node_link(key):
    return lambda graph, path: Path(path).write_text(
        json.dumps(nx.node_link_data(graph, edges=key))
    )


@pytest.mark.parametrize(
    "write",
    [
        nx.write_graphml,
        nx.write_gml,
        node_link("links"),
        node_link("edges"),
        nx.nx_agraph.write_dot,
    ],
)
@pytest.mark.parametrize("kind", [nx.DiGraph, nx.MultiDiGraph, nx.Graph])
def test_what_networkx_saves(write, kind, tmp_path):
    theirs = kind([("base.age", "my größe"), ("my größe", 3)])
    theirs.add_node("alone")
    write(theirs, str(tmp_path / "graph"))
    found = load_graph(tmp_path / "graph")
    assert found.nodes == ("base.age", "my größe", "3", "alone")
    assert [(x.source, x.target) for x in found.edges] == [
        ("base.age", "my größe"),
        ("my größe", "3"),
    ]
    assert {edge.directed for edge in found.edges} == {theirs.is_directed()}


@pytest.mark.parametrize("names", [("base.age", "rx", "t:1"), (0, 1, 2)])
@pytest.mark.parametrize(
    ("write", "weight"),
    [
        (nx.write_edgelist, -0.5),
        (nx.write_weighted_edgelist, -0.5),
        (lambda graph, path: nx.write_edgelist(graph, path, data=False), None),
        (lambda graph, path: nx.write_edgelist(graph, path, delimiter=","), -0.5),
        (lambda graph, path: nx.to_pandas_edgelist(graph).to_csv(path), -0.5),
    ],
)
def test_networkxs_edge_lists(write, weight, names, tmp_path):
    theirs = nx.DiGraph()
    nx.add_path(theirs, names, weight=np.float64(-0.5), colour="red, or blue")
    write(theirs, tmp_path / "graph")
    a, b, c = map(str, names)
    assert load_graph(tmp_path / "graph").edges == (Edge(a, b, weight), Edge(b, c, weight))


@pytest.mark.parametrize("format", ["graphml", "graphmlz", "gml", "dot", "ncol"])
def test_what_igraph_saves(format, tmp_path):
    theirs = peer("igraph").Graph.TupleList([(*x, 0.5) for x in ARROWS], True, weights=True)
    theirs.write(str(tmp_path / "graph"), format)
    found = load_graph(tmp_path / "graph")
    assert arrows(found) == ARROWS
    assert {edge.weight for edge in found.edges} == {None if format == "dot" else 0.5}


@pytest.mark.parametrize(("format", "key"), [("graphml", "id"), ("gml", "label")])
def test_igraph_reads_our_names_and_arrows(format, key, saved):
    theirs = peer("igraph").Graph.Read(saved("graph", render_graph(GRAPH, format)), format)
    names = theirs.vs[key]
    assert {(names[a], names[b]) for a, b in theirs.get_edgelist()} == ARROWS
