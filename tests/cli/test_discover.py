import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from dicd_cli import Edge, Graph, Progress, evaluate, load_graph, load_run, read_table, simulate
from dicd_cli.cli import terminal as progress
from dicd_cli.cli.discover import render_edge_table
from dicd_cli.cli.terminal import Terminal

DISCOVER = ("discover", "data.csv", "--env-col", "site")
DICD = f"'{sys.executable}' -m dicd_cli"


@pytest.fixture
def world(dicd):
    world = simulate(variables=6, shifted=1, rows=400)
    world.data.to_csv("data.csv", index=False)
    return world


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_the_run_folder_keeps_the_contract(dicd, world):
    result = dicd(*DISCOVER, "--out", "run")
    assert result.exit_code == 0
    assert result.stdout == Path("run/adjacency.csv").read_text()
    assert evaluate("run", world).shd == 0
    assert list(pd.read_csv("run/edges.csv")) == [
        *("source", "target", "weight", "strength"),
        *("direction", "evidence", "margin", "invariance_p", "low", "high", "odds_ratio", "lag"),
    ]
    report = json.loads(Path("run/report.json").read_text())
    assert set(report["files"]) == {
        *("adjacency.csv", "edges.csv", "graph.graphml", "graph.dot"),
        *("shifts.csv", "effects.csv", "confounders.csv", "mechanisms.json", "norms.json"),
    }
    assert report["format_version"] == 1
    assert report["converged"] is True
    assert report["settings"]["method"] == "refined"
    assert report["environments"][0] == {"name": "site1", "rows_used": 400, "rows_dropped": 0}
    assert report["seconds"].keys() >= {"read", "fit", "direction"}


@pytest.mark.parametrize("format", ["adjacency", "edges", "graphml", "dot", "json"])
def test_stdout_holds_the_graph_and_nothing_else(dicd, world, format):
    Path("graph").write_text(dicd(*DISCOVER, "--format", format).stdout)
    assert evaluate("graph", world).shd == 0


def test_awkward_names_come_back_from_a_run(dicd, world):
    names = ["=cmd()", "[red]", "t:1", 'a "b", c', "größe", "NA"]
    world.data.set_axis(["site", *names], axis=1).to_csv("data.csv", index=False)
    result = dicd(*DISCOVER, "--out", "run", "--format", "table")
    assert all(name in result.stdout for name in names)
    assert load_graph("run").nodes == load_graph("run/adjacency.csv").nodes == tuple(names)


def test_the_table_is_aligned_and_harmless():
    edges = (
        Edge("a", "\x1b[2J", -0.5, 0.25, direction="ambiguous", margin=0.0),
        Edge("温度", "a", 1234.56, 0.9, direction="identified", evidence="knowledge"),
    )
    assert render_edge_table(Graph(("a", "\x1b[2J", "温度", "z"), edges)).splitlines() == [
        "source      target   weight  strength  direction",
        "温度    ->  a          1235      0.90  identified (knowledge)",
        "a       ?>  \\x1b[2J    -0.5      0.25  ambiguous (margin 0.0)",
        "No edges: z",
    ]


def test_notes_are_said_once_and_quiet_leaves_only_warnings(dicd, world):
    loud = dicd("discover", "data.csv", "--method", "published", "--threshold", "0")
    for text in ("No --env-col", "Left out 'site'", "raw units", "warning: Cut"):
        assert loud.stderr.count(text) == 1
    quiet = dicd("discover", "data.csv", "--method", "published", "--threshold", "0", "--quiet")
    assert {line.split(":")[0] for line in quiet.stderr.splitlines()} == {"warning"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("discover", "absent.csv"), "'absent.csv': No such file"),
        (("discover", "data.csv", "--env-col", "sites"), "Did you mean 'site'?"),
        (("discover", "-"), "stdin: it is empty"),
        ((*DISCOVER, "--l1", "0.1"), "--l1 has no meaning for --model linear --method refined"),
        ((*DISCOVER, "--invariance", "0"), "--method published"),
        ((*DISCOVER, "--method", "published", "--units", "free"), "--units has no meaning"),
        ((*DISCOVER, "--method", "published", "--threshold", "nan"), "--threshold"),
        ((*DISCOVER, "--restarts", "-1"), "--restarts"),
        ((*DISCOVER, "--sparsity", "0"), "--sparsity"),
        ((*DISCOVER, "--time-limit", "0"), "--time-limit"),
        (("discover", "absent.csv", "--device", "cuda:99"), "--device cuda:99 is absent"),
        (("discover", "absent.csv", "--device", "gpu"), "--device must be"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(dicd, world, arguments, message):
    result = dicd(*arguments, "--out", "run")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert len(result.stderr.splitlines()) == 1
    assert not Path("run").exists()


def test_a_failed_fit_leaves_the_earlier_run(dicd, world):
    dicd(*DISCOVER, "--out", "run")
    before = contents("run")
    world.data.assign(x1=world.data["x1"] * 1e200).to_csv("data.csv", index=False)
    result = dicd(*DISCOVER, "--method", "published", "--out", "run")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "not finite" in result.stderr
    assert "Traceback" not in result.stderr
    assert contents("run") == before
    assert "Traceback" in dicd(*DISCOVER, "--method", "published", "--debug").stderr


def test_a_bad_out_is_refused_before_the_fit(dicd, world):
    result = dicd(*DISCOVER, "--restarts", 10**9, "--out", "data.csv")
    assert result.exit_code == 2
    assert "'data.csv' looks like a file" in result.stderr
    assert "is not a folder" in dicd(*DISCOVER, "--restarts", 10**9, "--out", "data.csv/run").stderr


def test_an_interrupt_exits_130(dicd, world, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("dicd_cli.stages.edges.fit_model", interrupt)
    assert dicd(*DISCOVER, "--out", "run").exit_code == 130
    assert not Path("run").exists()


def test_off_a_terminal_progress_is_a_plain_line_now_and_then(capsys, monkeypatch):
    clock = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    with progress.show_progress(Terminal(quiet=False)) as report:
        report(Progress("Compiling", detail="once"))
        for clock[0] in range(12):
            report(Progress("Searching", clock[0], 20, "3 edges"))
    assert capsys.readouterr().err.splitlines() == [
        "Compiling: once.",
        "Searching: 25%, 3 edges.",
        "Searching: 50%, 3 edges.",
    ]


def test_the_three_commands_make_a_pipeline(dicd):
    pipeline = (
        f"{DICD} simulate --shifted 1 --truth truth.csv | {DICD} discover - --env-col site"
        f" | {DICD} evaluate - --truth truth.csv --format json"
    )
    assert json.loads(subprocess.check_output(pipeline, shell=True))["shd"] <= 1


@pytest.mark.parametrize("threads", ["0", "many"])
def test_a_wrong_number_of_threads_is_named(dicd, world, monkeypatch, threads):
    monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
    result = dicd(*DISCOVER)
    assert result.exit_code == 2 and "NUMBA_NUM_THREADS must be" in result.stderr


def test_only_the_first_run_compiles_and_it_says_so(dicd, world):
    command = [sys.executable, "-m", "dicd_cli", *DISCOVER]
    variables = os.environ | {"NUMBA_CACHE_DIR": "cache", "NUMBA_DISABLE_JIT": "1"}
    runs = [
        subprocess.run(command, env=variables, capture_output=True, text=True) for _ in range(2)
    ]
    assert [run.stderr.count("Compiling") for run in runs] == [1, 0]
    assert runs[0].stdout == runs[1].stdout != ""


def test_a_closed_stderr_changes_neither_the_work_nor_the_exit_code(dicd, world):
    def exit_code(*arguments):
        reading, writing = os.pipe()
        os.close(reading)
        with os.fdopen(writing) as closed:
            command = [sys.executable, "-m", "dicd_cli", *arguments]
            return subprocess.run(command, stdout=closed, stderr=closed).returncode

    Path("none.csv").write_text("source,target\n")
    assert exit_code(*DISCOVER, "--out", "run") == 0
    assert exit_code("evaluate", "run", "--truth", "none.csv", "--max-shd", "0") == 3


def test_a_closed_pipe_ends_quietly(dicd, world):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "dicd_cli", *DISCOVER, "--quiet", "--out", "run"]
    result = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (0, b"")
    assert Path("run/report.json").exists()


def test_a_picture_is_no_run_folder(dicd, world):
    assert "dicd plot" in dicd(*DISCOVER, "--out", "report.html").stderr
    assert not Path("report.html").exists()


def test_the_table_has_odds_ratios_where_an_edge_has_one():
    edges = (Edge("a", "b", 0.1, 0.5, odds_ratio=2.5), Edge("a", "c", 2.0, 0.25))
    header, first, second = render_edge_table(Graph(("a", "b", "c"), edges)).splitlines()
    assert header.endswith("odds ratio") and first.endswith(" 2.5") and second.endswith("0.25")
    assert "odds" not in render_edge_table(Graph(("a", "c"), edges[1:]))


def test_a_hidden_cause_reaches_the_summary_the_picture_the_check_and_the_model(dicd):
    data = simulate(variables=10, degree=2, confounders=1, rows=1000).data
    data.to_csv("data.csv", index=False)
    said = dicd(*DISCOVER, "--out", "run").stderr
    run = load_run("run")
    assert set(run.confounders["confounder"]) == {"hidden:1"}
    (line,) = (line for line in said.splitlines() if "1 hidden cause: hidden:1 of" in line)
    assert all(f"'{name}'" in line for name in run.confounders["variable"][:5])
    assert "hidden:1" in dicd("plot", "run", "--format", "dot").stdout
    assert dicd("evaluate", "run", "--data", *DISCOVER[1:]).stdout.startswith("Nothing here")
    logs = run.model.log_likelihood(read_table(data, "site"))
    assert set(logs) == {*run.graph.nodes, "hidden:1"} and logs.notna().all(axis=None)
