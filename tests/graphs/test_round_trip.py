import subprocess
import sys
from itertools import pairwise
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pygraphviz
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dicd_cli import load_graph, plot
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io.graphs import format_of, parse_graph, render_graph
from dicd_cli.io.graphs.dot import dot_label
from dicd_cli.io.run_folder import write_run
from dicd_cli.wording import quoted

FORMATS = ["adjacency", "edges", "graphml", "dot", "json", "gml"]
AWKWARD = [
    *["t:1", "t:2", "node", "Edge", "digraph", 'say "hi"', '"', "back\\", "a\\nb", "\\N"],
    *["two\nlines", "a\r\nb", "a\tb", "<b>", "=cmd()", "'=x", "-1", "[red]", "NA", "01", "1"],
    *["source", "target", "größe", "温度", "a,b", "a;b;c;d", "a|b", "&amp;", "%3", "_0", "n0"],
    *["esc\x1b[31m", "_x001B_", "{x}", "#", "latent:1", "TRUE", "a b"],
    *[
        "#x",
        "x",
        "# of kids",
        "()",
        "[]",
        "(u)",
        "graph",
        'a\\"b',
        "_3",
        "__3",
        "[a]",
        "dag {",
        "a->b",
    ],
]
LAYERED = Graph(
    ("x", "y", "alone", "latent:1", "latent:10"),
    (
        Edge("latent:1", "x", 0.5, 0.5),
        Edge("latent:1", "y", -0.25, 0.25),
        Edge("latent:10", "latent:1", 0.75, 0.75),
    ),
)


def round_trip(graph, format):
    return parse_graph(render_graph(graph, format).encode(), "the file")


def assert_survives(graph, format):
    found = round_trip(graph, format)
    edges = (
        [Edge(e.source, e.target, e.weight, directed=e.directed) for e in graph.edges]
        if format == "adjacency"
        else graph.edges
    )
    assert set(found.edges) == set(edges)
    assert found.lists_all_nodes == (format != "edges")
    if found.lists_all_nodes:
        assert found.nodes == graph.nodes


@pytest.mark.parametrize("format", FORMATS)
def test_awkward_names_full_precision_and_isolated_nodes_survive(format):
    edges = [
        Edge(source, target, (-1) ** i * 10.0 ** (i - 20) / 3, 1 / (i + 1))
        for i, (source, target) in enumerate(pairwise(AWKWARD))
    ]
    assert_survives(Graph((*AWKWARD, "alone"), tuple(edges)), format)


@pytest.mark.parametrize("format", FORMATS)
def test_every_attribute_of_an_edge_survives(format):
    tested = Edge("a", "b", 1.5, 0.5, True, "ambiguous", "score", -0.25, 1e-30, 0.9, 0.5)
    known = Edge("b", "c", 2.0, 0.1, direction="identified", evidence="knowledge")
    assert_survives(Graph(("a", "b", "c"), (tested, known)), format)


def test_the_columns_of_another_tool_with_our_names_are_ignored():
    text = b"from,to,strength,direction,support\na,b,0.75,0.9,120\n"
    assert parse_graph(text, "the file").edges == (Edge("a", "b", strength=0.75),)


@pytest.mark.parametrize("format", FORMATS)
def test_no_name_makes_a_small_file_look_like_another_format(format):
    for name in AWKWARD:
        assert_survives(Graph((name, "z"), (Edge(name, "z"),)), format)
    assert_survives(Graph(("source", "target"), (Edge("source", "target"),)), format)
    assert_survives(Graph(("target", "01"), (Edge("target", "01"),)), format)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "edges",
    [
        (),
        (Edge("a", "b", 1.0),),
        (Edge("a", "b", directed=False), Edge("b", "c")),
        (Edge("a", "b", np.float64(0.1), np.float64(0.2)),),
        (Edge("a", "a"), Edge("a", "b")),
    ],
)
def test_edge_kinds_survive(format, edges):
    assert_survives(Graph(("a", "b", "c"), edges), format)


@pytest.mark.parametrize("format", FORMATS)
def test_latents_survive(format):
    assert_survives(LAYERED, format)


def test_latents_survive_a_run_folder(tmp_path):
    write_run(tmp_path / "run", LAYERED, {})
    assert load_graph(tmp_path / "run") == LAYERED


def test_only_a_graph_with_latents_marks_them():
    marks = nx.parse_graphml(render_graph(LAYERED, "graphml")).nodes(data="latent")
    assert [mark for _, mark in marks] == [False, False, False, True, True]
    drawn = pygraphviz.AGraph(string=render_graph(LAYERED, "dot"))
    assert [node.attr["shape"] for node in drawn.nodes()] == ["box"] * 3 + ["ellipse"] * 2
    plain = Graph(("a",), ())
    assert "latent" not in render_graph(plain, "graphml")
    assert "shape" not in render_graph(plain, "dot")


names = st.text(st.characters(codec="utf-8", min_codepoint=1), min_size=1, max_size=6)


@pytest.mark.parametrize("format", FORMATS)
@given(
    nodes=st.lists(names.filter(lambda n: n == n.strip()), min_size=2, max_size=4, unique=True),
    weight=st.floats(allow_nan=False, allow_infinity=False).filter(bool),
)
def test_any_name_and_weight_survive(format, nodes, weight):
    edges = tuple(Edge(nodes[0], other, weight, 0.5) for other in nodes[1:])
    assert_survives(Graph(tuple(nodes), edges), format)


@pytest.mark.parametrize("format", FORMATS)
def test_an_interval_survives(format):
    edges = Edge("a", "b", -0.5, 0.25, low=-2 / 3, high=1e-9), Edge("b", "c", 2.0, 0.5)
    assert_survives(Graph(("a", "b", "c"), edges), format)


def assert_kept_or_refused(name, format):
    """These formats hold only the marks. Returns whether the name was kept."""
    edges = Edge(name, "z"), Edge("zz", name), Edge(name, "z", directed=False, bidirected=True)
    graph = Graph((name, "z", "zz", "alone"), edges)
    try:
        text = render_graph(graph, format)
    except InputError as refusal:
        assert f"cannot hold the name {quoted(name)}" in str(refusal)
        return False
    assert parse_graph(text.encode(), "the file") == graph
    return True


def test_the_names_that_dagitty_and_tetrad_refuse():
    dagitty, tetrad = (
        {name for name in AWKWARD if not assert_kept_or_refused(name, format)}
        for format in ("dagitty", "tetrad")
    )
    controls = {name for name in AWKWARD if not name.isprintable()}
    assert dagitty == {"node", "graph", "back\\", *controls}
    assert tetrad == {"()", "(u)", *controls, *(x for x in AWKWARD if {*" ,;"} & {*x})}


@pytest.mark.parametrize("format", ["dagitty", "tetrad"])
@given(name=names.filter(lambda name: name not in ("z", "zz", "alone")))
def test_any_name_is_kept_or_refused(format, name):
    assert_kept_or_refused(name, format)


def test_dot_ids_are_the_names_wherever_dot_allows():
    graph = Graph(("%0", "_0", *(name for name in AWKWARD if name != "_0")), ())
    for text in (render_graph(graph, "dot"), plot(graph, format="dot").decode()):
        ids = set(pygraphviz.AGraph().from_string(text).nodes())
        assert len(ids) == len(graph.nodes) and text.startswith("digraph {")
        assert set(graph.nodes) - ids == {"%0", "%3", "back\\", 'a\\"b', "a\r\nb", "esc\x1b[31m"}


def test_csv_layouts():
    graph = Graph(("=a", "b"), (Edge("=a", "b", -0.5, 0.25),))
    assert render_graph(graph, "adjacency") == ",'=a,b\n'=a,0,-0.5\nb,0,0\n"
    assert render_graph(graph, "edges") == "source,target,weight,strength\n'=a,b,-0.5,0.25\n"
    assert render_graph(Graph(("a",), ()), "edges") == (
        "source,target,weight,strength,direction,evidence,margin,invariance_p,low,high,odds_ratio,"
        "lag\n"
    )
    assert render_graph(Graph(("a", "b"), (Edge("a", "b"),)), "edges") == "source,target\na,b\n"


def test_networkx_reads_our_graphml():
    text = render_graph(Graph(("t:1", "b", "c"), (Edge("t:1", "b", -0.5, 0.25),)), "graphml")
    digraph = nx.parse_graphml(text)
    assert list(digraph) == ["t:1", "b", "c"]
    assert list(digraph.edges(data=True)) == [("t:1", "b", {"weight": -0.5, "strength": 0.25})]


@pytest.mark.parametrize("text", ['say "hi"', "back\\", "a\\nb", "\\N", "<b>", "&amp;", "a\nb"])
def test_graphviz_shows_a_label_as_it_is(text):
    svg = pygraphviz.AGraph(string=f"digraph {{ n [label={dot_label(text)}] }}").draw(
        format="svg", prog="dot"
    )
    lines = [element.text for element in ElementTree.fromstring(svg).iterfind(".//{*}text")]
    assert lines == text.split("\n")


def test_format_names():
    suffixes = ["a.CSV", "a.graphml", "a.dot", "a.gv", "a.json", "a.svg", "-"]
    suffixes += ["a.gml", "a.dagitty", "a.tetrad.txt", "a.txt"]
    expected = [
        "edges",
        "graphml",
        "dot",
        "dot",
        "json",
        None,
        None,
        "gml",
        "dagitty",
        "tetrad",
        None,
    ]
    assert [format_of(path) for path in suffixes] == expected
    with pytest.raises(InputError, match="Did you mean 'graphml'"):
        render_graph(Graph((), ()), "grapml")


def test_graph_libraries_load_only_for_their_format():
    code = (
        "import sys; from dicd_cli.io.graphs import parse_graph, render_graph;"
        "render_graph(parse_graph(b'source,target\\na,b\\n', ''), 'adjacency');"
        "print({'networkx', 'pydot', 'pygraphviz'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
