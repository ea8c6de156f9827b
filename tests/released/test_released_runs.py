import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from dicd_cli import InputError, evaluate, load_graph, load_run, plot
from tests.released import runs

RUN = Path(__file__).parent / "format_1"
RECORDED = sorted(each.parent for each in RUN.parent.glob("*/*/answers.json"))
each_recorded = pytest.mark.parametrize(
    "folder", RECORDED, ids=lambda x: f"{x.parent.name}-{x.name}"
)


def weights(edges):
    return {(edge.source, edge.target): edge.weight for edge in edges}


@each_recorded
def test_a_recorded_run_gives_the_answers_that_it_gave(folder):
    then = json.loads((folder / "answers.json").read_text(encoding="utf-8"))
    assert runs.answers(folder) == pytest.approx(then, rel=1e-3, abs=1e-4)


@each_recorded
def test_a_recorded_run_opens_whole(folder, tmp_path):
    run = load_run(folder / "run")
    run.save(tmp_path)
    again = load_run(tmp_path)
    assert {x.name for x in tmp_path.iterdir()} >= {x.name for x in (folder / "run").iterdir()}
    assert (again.graph, again.report) == (run.graph, run.report)
    assert run.graph.edges and run.graph.nodes[0] in plot(folder / "run", format="html").decode()
    for name in ("edges.csv", "graph.dot", "graph.graphml"):
        edges = load_graph(folder / "run" / name).edges
        assert weights(edges) == pytest.approx(weights(run.graph.edges), rel=1e-3)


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


def test_load_run_gives_all_that_a_run_of_format_1_holds(tmp_path):
    run, report = load_run(RUN), json.loads((RUN / "report.json").read_text(encoding="utf-8"))
    assert run.graph == load_graph(RUN) and run.converged and run.model is None
    assert {**run.report, "format_version": 1, "files": report["files"]} == report
    assert list(run.notes) == report["notes"] == [each.message for each in run.note_records]
    for name in ("shifts", "effects"):
        pd.testing.assert_frame_equal(getattr(run, name), pd.read_csv(RUN / f"{name}.csv"))
    run.save(tmp_path)
    for name in ("shifts.csv", "effects.csv", "graph.graphml"):
        assert (tmp_path / name).read_bytes() == (RUN / name).read_bytes()
    # edges.csv has gained empty columns, and so another hash.
    saved = json.loads((tmp_path / "report.json").read_text(encoding="utf-8"))
    assert {**saved, "files": report["files"]} == report and load_graph(tmp_path) == run.graph


def test_load_run_gives_all_that_a_latent_run_of_format_1_holds():
    folder = RUN.with_name("format_1_latent")
    run = load_run(folder)
    assert run.graph == load_graph(folder) and run.shifts is None and run.effects is None
    assert run.latent_scores.equals(pd.read_parquet(folder / "latent_scores.parquet"))
    shares = pd.read_csv(folder / "shared_parents.csv", index_col=0)
    pd.testing.assert_frame_equal(run.shared_parents, shares)


def test_load_run_names_what_is_wrong_with_a_folder(tmp_path):
    shutil.copytree(RUN, tmp_path / "run")
    (tmp_path / "run/shifts.csv").write_text("")
    for path, cause in (
        (tmp_path / "run", "'shifts.csv' has changed"),
        (tmp_path, "it has no report.json"),
        (RUN / "edges.csv", "use load_graph"),
    ):
        with pytest.raises(InputError, match=cause):
            load_run(path)
