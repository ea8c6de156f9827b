from dataclasses import replace

import numpy as np
import pygraphviz
import pytest
from matplotlib.patches import Polygon

from dicd_cli import plot
from dicd_cli.choices import FOOTNOTE
from dicd_cli.drawing.matrix import draw_matrix
from dicd_cli.drawing.node_link import draw_node_link
from dicd_cli.drawing.scene import compared_scene, signed_scene
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io.graphs import parse_graph, render_graph

pytestmark = pytest.mark.filterwarnings("error")

WHITE = (1, 1, 1, 1)


def chain(strength=0.5):
    directions = {"ab": "identified", "bc": "ambiguous", "cd": "untested"}
    edges = (Edge(*pair, 2.0, strength, direction=word) for pair, word in directions.items())
    return Graph(tuple("abcd"), tuple(edges))


BACKWARDS = Graph(tuple("abcd"), (Edge(*"ba"), Edge(*"cb"), Edge(*"dc")))


@pytest.mark.parametrize("strength", [0.0, 1.0])
def test_only_a_known_arrow_has_a_filled_head_at_any_width(strength):
    axes = draw_node_link(signed_scene(chain(strength))).axes
    heads = [patch for patch in axes.patches if isinstance(patch, Polygon)]
    assert [head.get_facecolor() == WHITE for head in heads] == [False, True, True]
    for head in heads[1:]:
        _, left, right = head.get_xy()[:3]
        assert np.hypot(*(left - right)) > 6 * head.get_linewidth()
    assert len(axes.patches) == 4 + 3 + 3 + 2, "boxes, lines, heads, one disc and its question mark"


def test_the_matrix_hollows_unknown_arrows_and_questions_the_reverse_cell():
    questions, filled, hollow = draw_matrix(signed_scene(chain())).axes.collections
    assert questions.get_offsets().tolist() == [[1, 2]]
    assert filled.get_offsets().tolist() == [[1, 0]]
    assert hollow.get_offsets().tolist() == [[2, 1], [3, 2]]
    assert tuple(hollow.get_facecolor()[0]) == WHITE


@pytest.mark.parametrize("choice", [{"kind": "graph"}, {"kind": "matrix"}, {"format": "dot"}])
@pytest.mark.parametrize("truth", [None, BACKWARDS])
def test_the_legend_counts_directions_and_states_the_assumption(choice, truth):
    picture = plot(chain(), truth=truth, **choice).decode()
    for text in ("identified (1)", "either way (1)", "untested (1)", FOOTNOTE):
        assert text in picture


def test_an_arrow_that_states_no_direction_beside_others_is_untested():
    graph = Graph(tuple("abcd"), (chain().edges[0], Edge(*"bc"), Edge(*"cd", directed=False)))
    edges = signed_scene(graph).edges
    assert [drawn.direction for drawn in edges] == ["identified", "untested", None]


def test_the_directions_of_the_truth_are_not_shown():
    assert compared_scene(Graph(tuple("abcd"), (Edge(*"ab"),)), chain()).directions == {}


def test_a_hierarchy_looks_the_same_whether_or_not_its_arrows_say_untested(layered):
    bare = layered("abc", {1: "abc"})
    said = replace(bare, edges=tuple(replace(e, direction="untested") for e in bare.edges))
    assert plot(said) == plot(bare)
    assert "arrowhead" not in render_graph(said, "dot") + plot(said, format="dot").decode()


def looks(dot):
    document = pygraphviz.AGraph().from_string(dot)
    edges = document.edges()
    return {e.attr["direction"]: (e.attr["arrowhead"], e.attr["label"] or "") for e in edges}


@pytest.mark.parametrize(
    "write", [lambda g: render_graph(g, "dot"), lambda g: plot(g, format="dot").decode()]
)
def test_dot_marks_unknown_arrows_and_reads_back_unchanged(write):
    dot = write(chain())
    assert looks(dot) == {
        "identified": ("", ""),
        "ambiguous": ("onormal", " ?"),
        "untested": ("onormal", ""),
    }
    assert FOOTNOTE in dot
    assert parse_graph(dot.encode(), "the file") == chain()


def test_in_dot_a_reversed_arrow_is_hollow_only_if_it_is_unknown():
    heads = looks(plot(chain(), truth=BACKWARDS, format="dot").decode())
    assert heads["identified"][0] == "normalnormal"
    assert heads["ambiguous"][0] == heads["untested"][0] == "onormalonormal"
