from itertools import combinations

import pytest

from dicd_cli.drawing.scene import compared_scene, signed_scene
from dicd_cli.graph.graph import Edge, Graph


def star(*values):
    """Edges from one hub, each with a (weight, strength)."""
    edges = tuple(Edge("hub", f"x{number}", *pair) for number, pair in enumerate(values))
    return Graph(("hub", *(edge.target for edge in edges)), edges)


def sizes(scene):
    return [drawn.size for drawn in scene.edges]


def test_strength_sets_the_size_whatever_the_weight():
    scene = signed_scene(star((900.0, 0.2), (-0.01, 0.8)))
    assert sizes(scene) == [0.2, 0.8]
    assert [drawn.style.name for drawn in scene.edges] == [
        "positive direct effect",
        "negative direct effect",
    ]


def test_weights_alone_are_sized_by_rank_and_the_legend_says_so():
    scene = signed_scene(star((-1e6, None), (0.001, None), (2.0, None)))
    assert sizes(scene) == [1.0, 0.0, 0.5]
    assert "depends on units" in scene.scale.caption
    assert list(scene.scale.samples) == ["0.001", "2", "1e+06"]


@pytest.mark.parametrize("weight", [None, 1.0])
def test_bare_edges_claim_neither_sign_nor_size(weight):
    scene = signed_scene(star((weight, None), (weight, None)))
    assert sizes(scene) == [None, None]
    assert list(scene.legend) == ["no sign given (2)"]
    assert "No strengths" in scene.scale.caption


def test_a_weight_that_repeats_the_strength_has_no_sign():
    assert list(signed_scene(star((0.3, 0.3), (0.6, 0.6))).legend) == ["no sign given (2)"]


def test_nodes_come_in_causal_order(random_graph):
    graph = random_graph(30, 80)
    order = signed_scene(graph).nodes
    assert all(order.index(edge.source) < order.index(edge.target) for edge in graph.edges)


def test_a_cycle_stays_together_between_its_cause_and_its_effect():
    graph = Graph(tuple("zbacs"), tuple(Edge(*pair) for pair in ("sa", "ab", "bc", "ca", "cz")))
    assert signed_scene(graph).nodes == tuple("sbacz")


def test_verdicts_are_counted_and_differ_by_more_than_colour():
    truth = Graph(tuple("edcba"), tuple(Edge(*pair) for pair in ("ab", "bc", "cd", "de")))
    edges = (Edge(*"ab"), Edge(*"cb"), Edge(*"cd", directed=False), Edge(*"ae"))
    scene = compared_scene(Graph(truth.nodes, edges), truth)

    assert scene.nodes == tuple("abcde")
    assert {drawn.style.name: drawn.edge.source + drawn.edge.target for drawn in scene.edges} == {
        "right": "ab",
        "reversed": "cb",
        "undirected": "cd",
        "extra": "ae",
        "missing": "de",
    }
    assert list(scene.legend) == [f"{drawn.style.name} (1)" for drawn in scene.edges]
    for one, other in combinations(scene.legend.values(), 2):
        assert one.line != other.line
        assert one.marker != other.marker
