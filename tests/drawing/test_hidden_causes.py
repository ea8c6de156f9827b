from dataclasses import replace

import pygraphviz
import pytest

from dicd_cli import Edge, Graph, InputError, plot
from dicd_cli.choices import FOOTNOTE
from dicd_cli.drawing.matrix import draw_matrix
from dicd_cli.drawing.node_link import draw_node_link
from dicd_cli.drawing.scene import signed_scene, with_hidden_causes
from dicd_cli.io.graphs import parse_graph
from dicd_cli.io.sheet import CONFOUNDERS
from tests.drawing.runs import ASSUMES, HOSTILE, confounded_run, linear_run
from tests.drawing.test_report import sections

pytestmark = pytest.mark.filterwarnings("error")

GRAPH = Graph(
    tuple("abcd"),
    (
        Edge(*"ab", 2.0, 0.8, direction="identified", evidence="score"),
        Edge(*"cd", -0.5, 0.3, direction="ambiguous", evidence="confounding"),
    ),
)
RUN = confounded_run(GRAPH, ["abc"])
PICTURES = [{"kind": "graph"}, {"kind": "matrix"}, {"format": "dot"}]


def scene_of(graph, children):
    edges = [Edge("hidden:1", name, 1.0, 0.5) for name in children]
    return with_hidden_causes(signed_scene(graph), edges)


@pytest.mark.parametrize("choice", PICTURES)
@pytest.mark.parametrize("truth", [None, GRAPH])
def test_the_legend_tells_of_hidden_causes_confounding_and_the_runs_assumption(choice, truth):
    picture = plot(RUN, truth=truth, **choice).decode()
    for text in ("hidden:1", "hidden common cause (1)", "fits as well as c→d", ASSUMES):
        assert text in picture
    assert FOOTNOTE not in picture


def test_a_folder_is_drawn_as_its_result_is(tmp_path):
    assert plot(RUN.save(tmp_path), format="dot") == plot(RUN, format="dot")


def test_a_run_with_no_hidden_cause_is_drawn_as_its_graph_is():
    run = confounded_run(GRAPH, [])
    del run.report["directions"]
    assert plot(run) == plot(GRAPH)


def test_only_a_hidden_cause_has_a_dashed_box():
    boxes = draw_node_link(scene_of(Graph(tuple("abc"), ()), "ab")).axes.patches[-4:]
    assert [box.get_linestyle() != "solid" for box in boxes] == [True, False, False, False]


def test_dot_draws_them_dashed_and_reads_back_without_them():
    dot = plot(RUN, format="dot")
    document = pygraphviz.AGraph().from_string(dot.decode())
    (cause,) = (node for node in document.nodes() if "dashed" in node.attr["style"])
    assert cause.attr["label"] == "hidden:1"
    assert sorted(node.attr["label"] for node in document.successors(cause)) == list("abc")
    read = parse_graph(dot, "the picture")
    assert (set(read.nodes), set(read.edges)) == (set(GRAPH.nodes), set(GRAPH.edges))


def test_a_cause_of_many_variables_has_arrows_to_the_strongest_few(random_graph):
    graph = random_graph(40, 50)
    dot = plot(confounded_run(graph, [graph.nodes]), format="dot").decode()
    document = pygraphviz.AGraph().from_string(dot)
    (cause,) = (node for node in document.nodes() if "all 40 variables" in node.attr["label"])
    assert {node.attr["label"] for node in document.successors(cause)} == {"x37", "x38", "x39"}


@pytest.mark.parametrize("nodes", [4, 100, 600])
def test_the_matrix_names_a_row_above_the_others_with_every_edge(nodes, random_graph):
    graph = random_graph(nodes, nodes)
    axes = draw_matrix(scene_of(graph, graph.nodes)).axes
    row, label = axes.get_yticks()[0], axes.get_yticklabels()[0].get_text()
    assert label == "hidden:1" and axes.get_ylim()[1] < row < 0
    assert sorted(axes.collections[0].get_offsets().tolist()) == [[x, row] for x in range(nodes)]


def test_a_truth_with_a_node_of_the_same_name_keeps_it():
    truth = Graph((*"abcd", "hidden:1"), (Edge("hidden:1", "a"),), lists_all_nodes=False)
    run = confounded_run(replace(GRAPH, lists_all_nodes=False), ["abc"])
    dot = plot(run, truth=truth, format="dot").decode()
    assert "hidden:1" in parse_graph(dot.encode(), "the picture").nodes
    assert "hidden common cause (" not in dot


def test_the_page_lists_each_cause_its_variables_and_where_it_differs():
    page = sections(RUN)
    for text in (
        "hidden:1 acts on c, b and a",
        "a hidden cause of both ends fits as well",
        ASSUMES,
    ):
        assert text in page["findings"]
    for text in ("hidden:1 3 x (+1.2) z (×2)", "hidden:1 c −3.00 0.75 hidden:1 b 2.00 0.50"):
        assert text in page["hidden-causes"]
    assert "ambiguous a hidden cause of both ends" in page["edges"]


def test_the_page_says_whether_the_search_looked():
    searched = sections(confounded_run(GRAPH, []))
    assert "found none" in searched["findings"] and "hidden-causes" not in searched
    assert "found none" not in sections(linear_run(GRAPH, "xy"))["findings"]


def test_names_stay_text():
    names = (*HOSTILE, "$x^$", "\\N")
    edges = (replace(GRAPH.edges[1], source=name, target=names[0]) for name in names[-4:])
    run = confounded_run(Graph(names, tuple(edges)), [names], sites=HOSTILE)
    page = plot(run, format="html").decode()
    assert page.count("<script") == 2 and "<img" not in page
    assert set(parse_graph(plot(run, format="dot"), "the picture").nodes) == set(names)


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("hidden:1,z,1,0.5", "'z', which the graph lacks"),
        ("a,b,1,0.5", "'a' cannot be the name of a hidden cause"),
        ("hidden:1,a,1,0.5", "more than one row"),
        ("hidden:1,d,1,-0.5", "cannot be negative"),
    ],
)
def test_a_damaged_file_is_refused(row, problem):
    run = confounded_run(GRAPH, ["abc"])
    run.others[CONFOUNDERS] += f"{row}\n"
    with pytest.raises(InputError, match=problem):
        plot(run)
