from pathlib import Path

import pytest

from dicd_cli import evaluate, load_graph, plot

RUN = Path(__file__).parent / "format_1"


def test_a_run_of_format_1_opens_whole():
    edges = {(edge.source, edge.target): edge for edge in load_graph(RUN).edges}
    edge = edges["height", "harvest"]
    assert len(edges) == 8
    assert (edge.direction, edge.evidence, edge.support) == ("identified", "score", 1)
    assert (edge.weight, edge.strength) == pytest.approx((9.383, 0.73), abs=0.005)
    page = plot(RUN, format="html").decode()
    assert all(house in page for house in ("north", "east", "south", "west"))


@pytest.mark.parametrize("name", ["adjacency.csv", "edges.csv", "graph.dot", "graph.graphml"])
def test_each_graph_file_of_format_1_gives_the_graph_of_its_run(name):
    assert evaluate(RUN / name, RUN).shd == 0
