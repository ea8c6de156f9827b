import json
from pathlib import Path

import pytest
import torch

from dicd_cli import Progress, load_graph, simulate
from dicd_cli.cli import terminal as progress
from dicd_cli.cli.terminal import Terminal

MLP = ("discover", "data.parquet", "--env-col", "site", "--model", "mlp")


@pytest.fixture
def table(dicd):
    data = simulate(model="mlp", variables=4, rows=40).data
    data.to_parquet("data.parquet")
    return data


def test_a_run_reports_its_groups_and_layers(dicd, table):
    result = dicd(*MLP, "--group", "pair=x1,x3", "--hidden", "8,4", "--out", "run")
    assert result.exit_code == 0 and "3 variables" in result.stderr
    assert load_graph("run").nodes == ("pair", "x2", "x4")
    report = json.loads(Path("run/report.json").read_text())
    assert report["settings"]["hidden"] == [8, 4] and report["groups"] == {"pair": ["x1", "x3"]}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--hidden", "0"), "such as 32 or 16,16"),
        (("--hidden", "8,"), "such as 32 or 16,16"),
        (("--restarts", 3), "--restarts has no meaning"),
        (("--threshold", 0.1), "use --method published."),
        (("--method", "published", "--l2", -1), "--l2 must be"),
        (("--group", "px_*"), "NAME=PATTERNS"),
        (("--model", "linear", "--group", "a=b"), "use --model mlp."),
        (("--model", "linear", "--hidden", 8), "--hidden has no meaning"),
        (("--device", f"cuda:{torch.cuda.device_count()}"), "is absent"),
    ],
)
def test_a_bad_flag_is_refused_before_the_table_is_read(dicd, flags, message):
    result = dicd(*MLP, *flags)  # There is no such file.
    assert result.exit_code == 2 and message in result.stderr


def test_a_loss_that_is_not_finite_writes_no_graph(dicd, table):
    result = dicd(*MLP, "--method", "published", "--invariance", 1e38, "--out", "run")
    assert result.exit_code == 1 and "not finite" in result.stderr
    assert not result.stdout and not Path("run").exists()


def test_a_run_of_short_stages_still_logs_now_and_then(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    with progress.show_progress(Terminal(quiet=False)) as report:
        for now[0] in range(0, 25, 4):
            report(Progress(f"Round {now[0]}", 1, 2, "loss 1"))
    assert capsys.readouterr().err.splitlines() == [f"Round {n}: 50%, loss 1." for n in (8, 16, 24)]
