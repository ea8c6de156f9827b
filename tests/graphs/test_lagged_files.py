import pytest

from dicd_cli import load_graph
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.graph.lags import is_lagged, summary_graph, variables_of
from dicd_cli.io.graphs import render_graph
from dicd_cli.io.run_folder import write_run

FORMATS = ["adjacency", "edges", "graphml", "dot", "json"]
NODES = ("a", "b", "a[t-1]", "b[t-1]", "a[t-2]", "b[t-2]")
FEEDBACK = Graph(
    NODES,
    (
        Edge("a", "b", 0.5, lag=0),
        Edge("a[t-1]", "a", 0.75, lag=1),
        Edge("a[t-1]", "b", 2.0, lag=1),
        Edge("b[t-2]", "a", -0.25, lag=2),
    ),
)


@pytest.fixture
def read(tmp_path):
    def load(text):
        (tmp_path / "graph").write_text(text, encoding="utf-8")
        return load_graph(tmp_path / "graph")

    return load


@pytest.mark.parametrize("format", FORMATS)
def test_lags_survive_as_integers(format, read):
    found = read(render_graph(FEEDBACK, format))
    assert set(found.edges) == set(FEEDBACK.edges)
    assert {type(edge.lag) for edge in found.edges} == {int}
    assert found.nodes == NODES or format == "edges"
    assert render_graph(FEEDBACK, "edges").endswith("b[t-2],a,-0.25,2\n")


@pytest.mark.parametrize(
    "text",
    [
        "source,target,lag\na,b,1\na,a,1.0\nb,a,2\nb,c,\n",
        "source,target,lag\na[t-1],b,1\na[t-1],a,\nb,a,2\nb,c,0\n",
        "source,target\na[t-1],b\na[t-1],a\nb[t-2],a\nb,c\n",
        "digraph { a -> b [lag=1]; a -> a [lag=1]; b -> a [lag=2]; b -> c }",
    ],
)
def test_a_lag_may_be_in_a_field_or_in_a_name(text, read):
    found = read(text)
    assert found.nodes == ("a", "b", "c", "a[t-1]", "b[t-2]")
    assert set(found.edges) == {
        *(Edge("a[t-1]", "b", lag=1), Edge("a[t-1]", "a", lag=1)),
        *(Edge("b[t-2]", "a", lag=2), Edge("b", "c", lag=0)),
    }


def test_a_graph_built_in_python_may_give_a_lag_to_a_plain_name():
    found = load_graph(Graph(("a", "b"), (Edge("a", "b", lag=1),)))
    assert found == Graph(("a", "b", "a[t-1]"), (Edge("a[t-1]", "b", lag=1),))
    assert load_graph(FEEDBACK) == FEEDBACK


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        *((f"a,b,{lag},", f"is '{lag}'.*whole number") for lag in (-1, 1.5, "soon", "1e9")),
        ("a[t-1],b,2,", "lag 2, but its source's name says 1"),
        ("a[t-1],b,0,", "lag 0, but its source's name says 1"),
        ("a[t-2],b[t-1],2,", "ends at an earlier value"),
        ("a,b,1,false", "no direction"),
    ],
)
def test_a_bad_lag_is_refused(line, complaint, read):
    with pytest.raises(InputError, match=complaint):
        read(f"source,target,lag,directed\n{line}\n")


@pytest.mark.parametrize(
    "graph",
    [
        Graph(("x[t-1]", "x"), (Edge("x", "x[t-1]"),)),
        Graph(("x[t-1]", "x"), (Edge("x[t-1]", "x", directed=False),)),
        Graph(("x[t-1]", "x"), (Edge("x[t-1]", "x", direction="ambiguous", evidence="score"),)),
        Graph(("x[t-1]", "y"), (Edge("x[t-1]", "y"),)),
    ],
)
def test_a_column_may_be_named_like_an_earlier_value(graph, read):
    assert read(render_graph(graph, "json")) == graph
    assert variables_of(graph) == graph.nodes


def test_a_run_folder_is_lagged_only_if_its_run_was(tmp_path):
    for graph in (FEEDBACK, Graph(("x[t-1]", "x"), (Edge("x[t-1]", "x"),))):
        write_run(tmp_path, graph, {})
        assert load_graph(tmp_path) == graph


def test_a_summary_graph_keeps_both_arrows_of_a_pair():
    both = (Edge("a", "b"), Edge("b", "a"))
    assert summary_graph(FEEDBACK, self_edges=False) == Graph(("a", "b"), both)
    assert set(summary_graph(FEEDBACK, self_edges=True).edges) == {*both, Edge("a", "a")}
    assert is_lagged(Graph(NODES, ())) and not is_lagged(Graph(("a", "b"), both))
