from itertools import combinations

import numpy as np

from dicd_cli.drawing.layout import can_lay_out, lay_out
from dicd_cli.drawing.scene import signed_scene
from dicd_cli.graph.graph import Edge, Graph

BOX = np.array([40.0, 24.0])
# Graphviz ends a line within a couple of points of a box.
SLACK = 3.0


def laid_out(graph):
    scene = signed_scene(graph)
    return scene, lay_out(dict.fromkeys(scene.nodes, tuple(BOX)), scene.edges)


def touches(point, centre):
    return (abs(np.subtract(point, centre)) <= BOX / 2 + SLACK).all()


def test_every_arrow_runs_from_its_cause_to_its_effect(awkward):
    scene, layout = laid_out(awkward)
    for drawn, route in zip(scene.edges, layout.routes, strict=True):
        assert (route.tip is not None) == drawn.edge.directed
        assert touches(route.spline[0], layout.centres[drawn.edge.source])
        assert touches(route.tip or route.spline[-1], layout.centres[drawn.edge.target])


def test_boxes_lie_apart_and_only_isolated_ones_below_the_layout(random_graph):
    scene, layout = laid_out(random_graph(60, 30))
    centres = np.array(list(layout.centres.values()))
    assert len(centres) == 60
    assert all((abs(one - other) >= BOX).any() for one, other in combinations(centres, 2))
    linked = {name for drawn in scene.edges for name in (drawn.edge.source, drawn.edge.target)}
    assert {name for name, (_, y) in layout.centres.items() if y > 0} == linked
    assert (centres[:, 0] - BOX[0] / 2 >= -SLACK).all()
    assert (centres + BOX / 2 <= np.add((layout.width, layout.height), SLACK)).all()


def test_the_limit_counts_layers_crossed_and_not_only_edges():
    names = tuple(str(number) for number in range(150))
    fan = tuple(Edge(names[0], name) for name in names[2:])
    chain = tuple(map(Edge, names, names[1:]))
    shallow, deep = (signed_scene(Graph(names, edges)) for edges in (fan, fan + chain))
    assert can_lay_out(shallow.nodes, shallow.edges)
    assert not can_lay_out(deep.nodes, deep.edges)
