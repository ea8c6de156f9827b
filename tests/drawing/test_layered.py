import random
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pygraphviz
import pytest

from dicd_cli import plot
from dicd_cli.drawing.layer_layout import lay_out_layers
from dicd_cli.drawing.matrix import draw_matrix
from dicd_cli.drawing.scene import compared_scene, signed_scene
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io.loading import load_graph

pytestmark = pytest.mark.filterwarnings("error")

BOX = np.array([40.0, 20.0])


@pytest.fixture
def tangled(layered):
    """Roots of two heights, shared columns and a shared latent, in an order that would cross."""
    children = {1: "agx", 2: "bhy", 3: "ci", 4: "djx", 5: "ek", 6: "fly"}
    return layered("abcdefghijklxyz", children | {7: (1, 2, 3), 8: (3, 5), 9: (7, 8)})


def laid_out(scene):
    return lay_out_layers(scene.layers, dict.fromkeys(scene.nodes, tuple(BOX)), scene.edges)


def crossings(scene):
    centres = laid_out(scene).centres
    lines = [(centres[drawn.edge.source], centres[drawn.edge.target]) for drawn in scene.edges]
    return sum(
        a[0] == c[0] and (a[1] - c[1]) * (b[1] - d[1]) < 0
        for (a, b), (c, d) in combinations(lines, 2)
    )


def test_each_layer_has_one_level_and_unplaced_columns_lie_under_all(tangled):
    scene = signed_scene(tangled)
    centres, layers = laid_out(scene).centres, scene.layers
    assert {height: len(names) for height, names in layers.by_height.items()} == {3: 1, 2: 2, 1: 6}
    levels = [{centres[n][0] for n in ns} for ns in (*layers.by_height.values(), layers.columns)]
    assert [len(level) for level in levels] == [1, 1, 1, 1]
    assert list(map(min, levels)) == sorted(map(min, levels))
    assert layers.unplaced == ("z",)
    assert min(centres, key=lambda name: centres[name][1]) == "z"


def test_shared_children_lie_between_their_parents_and_nothing_crosses(layered):
    children = {1: "agx", 2: "bhy", 3: "ci", 4: "djx", 5: "ek", 6: "fly"}
    graph = layered("abcdefghijklxy", children | {7: (1, 2, 3), 8: (4, 5), 9: (7, 8)})
    assert crossings(signed_scene(graph)) == 0
    assert (
        crossings(signed_scene(layered("abc", {1: "a", 2: "b", 3: "c", 4: (1, 2), 5: (1, 3)}))) == 0
    )


@pytest.mark.parametrize("seed", range(20))
def test_any_edges_join_their_ends_and_boxes_lie_apart(tangled, seed):
    rng = random.Random(seed)
    pairs = [rng.choices(tangled.nodes, k=2) for _ in range(2 * seed)]
    scene = signed_scene(Graph(tangled.nodes, tuple(Edge(*pair) for pair in pairs)))
    layout = laid_out(scene)
    for drawn, route in zip(scene.edges, layout.routes, strict=True):
        for point, name in ((route.spline[0], drawn.edge.source), (route.tip, drawn.edge.target)):
            assert (abs(np.subtract(point, layout.centres[name])) <= BOX / 2 + 1e-6).all()
    centres = np.array(list(layout.centres.values()))
    assert all((abs(one - other) >= BOX).any() for one, other in combinations(centres, 2))


def test_a_comparison_shows_the_truths_names_and_edges_outside_the_layers(layered):
    estimate = layered("abcdefg", {1: "abc", 2: "def", 3: (1, 2)})
    children = {"$v^$": "abc", "w": "def", "z0": "g", "top": ("$v^$", "w", "a"), "b": "e"}
    edges = tuple(Edge(parent, child) for parent, below in children.items() for child in below)
    truth = Graph((*"abcdefg", "$v^$", "w", "z0", "top"), edges)
    assert list(compared_scene(estimate, truth).layers.by_height) == [2, 1]
    svg = ElementTree.fromstring(plot(estimate, truth=truth))
    shown = {text.text for text in svg.findall(".//{*}text")}
    assert {"truth: $v^$", "z0", "truth only", "latent (4)", "missing (3)", "Layer 2"} <= shown


def test_the_matrix_has_rows_for_latents_alone(tangled):
    axes = draw_matrix(signed_scene(tangled)).axes
    rows = [label.get_text() for label in axes.get_yticklabels()]
    columns = [label.get_text() for label in axes.get_xticklabels()]
    assert (len(rows), columns[-1]) == (9, "z")
    drawn = {(rows[int(y)], columns[int(x)]) for x, y in axes.collections[0].get_offsets()}
    assert drawn == {(edge.source, edge.target) for edge in tangled.edges}


def test_dot_keeps_the_layers_and_reads_back_as_the_same_graph(tangled, tmp_path):
    dot = pygraphviz.AGraph().from_string(plot(tangled, tmp_path / "g.dot").decode())
    dot.layout("dot")
    levels = {n.attr["pos"].split(",")[0] for n in dot.nodes() if n.attr["shape"] == "ellipse"}
    assert len(levels) == 3
    graph = load_graph(tmp_path / "g.dot")
    assert (set(graph.nodes), set(graph.edges)) == (set(tangled.nodes), set(tangled.edges))
