from pathlib import Path

import pytest

from dicd_cli import evaluate

SMALL = "--variables", 4, "--degree", 1, "--rows", 60


@pytest.mark.parametrize(
    ("format", "start"), [("dagitty", "dag {"), ("tetrad", "Graph Nodes:"), ("gml", "graph [")]
)
def test_simulate_and_discover_write_what_evaluate_reads(dicd, format, start):
    drawn = dicd("simulate", *SMALL, "--out", "data.csv", "--truth", f"truth.{format}")
    dicd("simulate", *SMALL, "--truth", "truth.csv")
    assert "warning" not in drawn.stderr and Path(f"truth.{format}").read_text().startswith(start)
    assert evaluate(f"truth.{format}", "truth.csv").shd == 0
    text = dicd(
        "discover", "data.csv", "--env-col", "site", "--format", format, "--out", "run"
    ).stdout
    assert text.startswith(start)
    assert dicd("evaluate", "-", "--truth", "run", "--max-shd", 0, stdin=text).exit_code == 0


def test_a_name_that_the_format_cannot_hold_is_refused_before_the_fit(dicd, monkeypatch):
    monkeypatch.setattr("dicd_cli.learners.registry.Learner.load", pytest.fail)
    table = dicd("simulate", *SMALL).stdout.replace("x1", "my x", 1)
    run = dicd("discover", "-", "--env-col", "site", "--format", "tetrad", stdin=table)
    assert run.exit_code == 2 and "cannot hold the name 'my x'" in run.stderr


@pytest.mark.parametrize(
    ("flags", "format"),
    [
        (["scores.csv"], "table"),
        (["scores.html"], "table"),
        (["scores.out", "--format", "json"], None),
        (["scores.JSON"], None),
        (["scores.txt"], None),
        (["scores", "--format", "json"], None),
    ],
)
def test_evaluate_warns_of_a_suffix_that_names_no_format(dicd, flags, format):
    Path("graph.csv").write_text("source,target\na,b\n")
    run = dicd("evaluate", "graph.csv", "--truth", "graph.csv", "--quiet", "--out", *flags)
    assert run.exit_code == 0 and Path(flags[0]).exists()
    assert f"is written in the format '{format}'" in run.stderr if format else not run.stderr


@pytest.mark.parametrize("name", ["truth.txt", "truth.png", "truth.csv.gz"])
def test_simulate_warns_of_an_odd_suffix_and_still_writes_an_edge_list(dicd, name):
    run = dicd("simulate", *SMALL, "--truth", name)
    assert f"warning: --truth '{name}' is written in the format 'edges'" in run.stderr
    assert Path(name).read_text().startswith("source,target")
