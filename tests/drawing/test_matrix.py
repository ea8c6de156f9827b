from dicd_cli.drawing.matrix import OVERVIEW_NAMES, draw_matrix
from dicd_cli.drawing.scene import signed_scene
from dicd_cli.graph.graph import Edge, Graph


def test_rows_are_causes_and_an_undirected_edge_fills_both_cells():
    graph = Graph(tuple("cba"), (Edge(*"ab", 2.0), Edge(*"bc", -1.0, directed=False)))
    axes = draw_matrix(signed_scene(graph)).axes
    rows = [label.get_text() for label in axes.get_yticklabels()]
    columns = [label.get_text() for label in axes.get_xticklabels()]
    positive, negative = (
        {rows[int(y)] + columns[int(x)] for x, y in markers.get_offsets()}
        for markers in axes.collections
    )
    assert (positive, negative) == ({"ab"}, {"bc", "cb"})


def test_a_huge_matrix_keeps_every_edge_and_says_that_it_thins_the_names(random_graph):
    axes = draw_matrix(signed_scene(random_graph(1000, 2000))).axes
    assert sum(len(markers.get_offsets()) for markers in axes.collections) == 2000
    assert len(axes.get_yticklabels()) == OVERVIEW_NAMES
    assert axes.get_ylabel() == "Cause (1 name in 20 shown)"
