import io
from xml.etree import ElementTree

import matplotlib
import matplotlib.image
import pygraphviz
import pytest

from dicd_cli import plot
from dicd_cli.drawing.scene import BIDIRECTED
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io.loading import load_graph
from dicd_cli.wording import printable

pytestmark = pytest.mark.filterwarnings("error")

KINDS = ("graph", "matrix")


def texts(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]


@pytest.mark.parametrize("kind", KINDS)
def test_svg_keeps_awkward_names_and_the_title_as_text(awkward, kind, capfd):
    shown = texts(plot(awkward, kind=kind, title="$5 & <b>$6"))
    assert {*map(printable, awkward.nodes), "$5 & <b>$6"} <= set(shown)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("format", "magic"), [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF")]
)
def test_the_same_graph_gives_the_same_bytes(awkward, kind, format, magic, monkeypatch):
    first = plot(awkward, kind=kind, format=format)
    # matplotlib takes the date from here.
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "86400")
    assert first.startswith(magic)
    assert plot(awkward, kind=kind, format=format) == first


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_is_clipped_at_the_edge_of_the_page(kind):
    graph = Graph(("W" * 200, "b"), (Edge("W" * 200, "b", 2.0),))
    png = plot(graph, kind=kind, format="png", title="A long title " * 9)
    pixels = matplotlib.image.imread(io.BytesIO(png))
    assert pixels.min() < 0.5
    assert pixels[[0, -1]].min() == pixels[:, [0, -1]].min() == 1


def test_a_long_name_wraps_at_its_separators():
    shown = texts(plot(Graph(("mean_arterial_pressure_at_admission",), ())))
    assert shown[:2] == ["mean_arterial_pressure_", "at_admission"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("nodes", [(), ("a", "b")])
def test_a_graph_without_edges_draws(kind, nodes):
    assert {*nodes, "The graph has no edges"} <= set(texts(plot(Graph(nodes, ()), kind=kind)))


@pytest.mark.parametrize("kind", KINDS)
def test_the_legend_counts_the_verdicts(kind):
    truth = Graph(tuple("abc"), (Edge(*"ab"), Edge(*"bc")))
    shown = texts(plot(Graph(truth.nodes, (Edge(*"ba"),)), truth=truth, kind=kind))
    assert {"right (0)", "reversed (1)", "extra (0)", "missing (1)"} <= set(shown)


def test_dot_reads_back_as_the_same_graph(awkward, tmp_path):
    plot(awkward, tmp_path / "picture.dot", title='a -> b "<i>" \\')
    graph = load_graph(tmp_path / "picture.dot")
    assert set(graph.nodes) == set(awkward.nodes)
    assert set(graph.edges) == set(awkward.edges)


def test_graphviz_shows_the_title_and_legend_of_the_dot_picture(random_graph):
    graph = random_graph(4, 3)
    dot = plot(graph, truth=graph, format="dot", title="<i> & \\G")
    svg = pygraphviz.AGraph().from_string(dot.decode()).draw(format="svg", prog="dot")
    assert {"<i> & \\G", "right (3)"} <= {text.strip() for text in texts(svg)}


def test_the_callers_matplotlib_settings_neither_matter_nor_change(awkward):
    plain = plot(awkward)
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "black"}):
        before = matplotlib.rcParams.copy()
        assert plot(awkward) == plain
        # Plain dictionaries, since looking up `backend` in rcParams would choose one.
        assert dict(dict.items(matplotlib.rcParams)) == dict(dict.items(before))


def test_a_layout_that_would_not_finish_is_refused(random_graph):
    with pytest.raises(InputError, match="--kind matrix"):
        plot(random_graph(80, 2500), kind="graph")


@pytest.mark.parametrize("choice", [{"kind": "matrx"}, {"format": "jpg"}])
def test_an_unknown_choice_is_refused(awkward, choice):
    with pytest.raises(InputError, match="cannot be"):
        plot(awkward, **choice)


@pytest.mark.parametrize("cause", ["a", "latent:1"])
def test_a_bidirected_edge_has_two_heads_unless_it_is_a_correlation(cause):
    graph = Graph(
        (cause, "b"), (Edge(cause, "b"), Edge(cause, "b", None, None, False, bidirected=True))
    )
    svg = plot(graph)
    heads = svg.count(b"fill: " + BIDIRECTED.colour.encode())
    assert (heads, "share a hidden cause (1)" in texts(svg)) == (
        (2, True) if cause == "a" else (0, False)
    )
