import sys
from types import SimpleNamespace

import pytest

from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io.graphs import render_graph
from dicd_cli.io.loading import GraphInput, load_graph, load_pair
from dicd_cli.io.run_folder import write_run

GRAPH = Graph(("a", "b", "c"), (Edge("a", "b", 0.5, 0.25),))


def test_every_kind_of_source(tmp_path):
    write_run(tmp_path, GRAPH, {})
    for source in (GRAPH, SimpleNamespace(graph=GRAPH), tmp_path, str(tmp_path / "graph.dot")):
        assert load_graph(source) == GRAPH


def test_what_is_not_a_source(tmp_path):
    with pytest.raises(InputError, match="from a DiGraph"):
        load_graph(GRAPH.to_networkx())
    with pytest.raises(InputError, match="No such file"):
        load_graph(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="Only one input"):
        GraphInput("-", beside="-")


@pytest.mark.parametrize("step", [1, -1])
def test_the_other_file_need_not_exist_until_stdin_ends(tmp_path, monkeypatch, step):
    def read():
        write_run(tmp_path / "late", GRAPH, {})
        return render_graph(Graph(("x",), ()), "json").encode()

    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=SimpleNamespace(read=read)))
    estimate, truth = ("-", tmp_path / "late")[::step]
    assert load_pair(GraphInput(estimate, truth), truth) == (Graph(("x",), ()), GRAPH)[::step]
