import json

import pytest

from dicd_cli import Edge, Graph, load_graph, load_run
from dicd_cli.io.graphs import parse_graph, render_graph
from dicd_cli.wording import hidden_summary
from tests.drawing.runs import ASSUMES, HOSTILE, confounded_run, linear_run

GRAPH = Graph(("a", "b", "01", "NA", *HOSTILE), (Edge("a", "b", 2.0, direction="identified"),))


@pytest.mark.parametrize("children", [[], [["a", "01", "NA"], HOSTILE]])
def test_the_table_survives_saving_and_loading(children, tmp_path):
    first = load_run(confounded_run(GRAPH, children).save(tmp_path / "first"))
    first.save(tmp_path / "second")
    frame = load_run(tmp_path / "second").confounders
    assert frame.equals(first.confounders)
    assert list(frame) == ["confounder", "variable", "weight", "strength"]
    assert list(frame["variable"]) == [name for own in children for name in own]
    assert frame["weight"].dtype == frame["strength"].dtype == float


def test_a_run_without_the_file_has_no_table(tmp_path):
    assert load_run(linear_run(GRAPH, "xy").save(tmp_path)).confounders is None


def test_the_graph_files_stay_over_the_variables(tmp_path):
    confounded_run(GRAPH, [["a", "b", "01"]]).save(tmp_path)
    for name in ("adjacency.csv", "edges.csv", "graph.graphml", "graph.dot"):
        assert "hidden:" not in (tmp_path / name).read_text()
    assert load_graph(tmp_path) == GRAPH
    assert ASSUMES in (tmp_path / "graph.dot").read_text()


def test_json_has_the_hidden_causes_beside_the_graph():
    report = confounded_run(GRAPH, [["a", "b", "01"]]).report
    text = render_graph(GRAPH, "json", report)
    assert json.loads(text)["confounders"] == report["confounders"]
    assert parse_graph(text.encode(), "the file") == GRAPH


def test_the_summary_names_each_cause_and_its_first_variables():
    text = hidden_summary({"hidden:1": "ab", "hidden:2": "abcdefghij"})
    assert text.startswith("2 hidden causes: hidden:1 of 'a', 'b'; hidden:2 of 'a', ")
    assert text.endswith("'e' and 5 more.")
