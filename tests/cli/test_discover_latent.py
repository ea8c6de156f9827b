import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dicd_cli import load_graph, simulate

LATENT = ("discover", "data.csv", "--env-col", "site", "--model", "latent")
SAMPLES = Path(__file__).parents[2] / "sample_data"
SCORES = Path("run/latent_scores.parquet")


@pytest.fixture
def table(dicd, monkeypatch):
    monkeypatch.setattr("dicd_cli.learners.latent.training.STEPS", 40)
    data = simulate(model="latent", shape="2,3", link="linear", unrelated=1, rows=200).data
    data.loc[[0, 7], "x2"] = np.nan
    data.loc[399, "site"] = None
    data.to_csv("data.csv", index=False)
    return data


def test_the_pipeline_finds_the_truth(dicd):
    world = ("--model", "latent", "--shape", "2,3+1", "--link", "tanh")
    data = dicd("simulate", *world, "--truth", "truth.csv").stdout
    graph = dicd("discover", "-", *LATENT[2:], stdin=data).stdout
    assert dicd("evaluate", "-", "--truth", "truth.csv", "--max-shd", 0, stdin=graph).exit_code == 0


def test_the_sample_table_gives_its_truth(dicd, table):
    graph = dicd("discover", SAMPLES / "latent.parquet", *LATENT[2:]).stdout
    truth = ("--truth", SAMPLES / "latent_truth.csv")
    assert dicd("evaluate", "-", *truth, "--max-shd", 0, stdin=graph).exit_code == 0


@pytest.mark.parametrize("form", ["table", "markdown"])
def test_a_reason_that_rules_out_two_distances_is_given_once(dicd, form):
    edges = "source,target\nlatent:1,a\nlatent:1,b\nlatent:2,c\nlatent:2,d\n"
    Path("truth.csv").write_text(edges)
    graph = edges + "latent:3,latent:1\nlatent:3,latent:2\n"
    shown = dicd("evaluate", "-", "--truth", "truth.csv", "--format", form, stdin=graph).stdout
    assert shown.count("only one of the graphs") == 1 and "No SID or Ancestor AID" in shown


def test_a_run_has_scores_for_each_input_row_and_says_what_is_unplaced(dicd, table):
    result = dicd(*LATENT, "--out", "run")
    scores, report = pd.read_parquet(SCORES), json.loads(Path("run/report.json").read_text())
    assert list(scores) == ["latent:1", "latent:2", "latent:3"] and len(scores) == 400
    assert scores.notna().all(axis=None)
    for edge in load_graph("run").edges:
        if edge.target in table:
            assert abs(scores[edge.source].corr(table[edge.target])) > 0.8

    (unplaced,) = report["fit"]["unplaced"]
    assert f"no latent above: '{unplaced}'" in result.stderr and "convention" in result.stderr
    assert SCORES.name in report["files"] and report["devices"]["structure"] == "cpu"
    assert {"structure", "vae"} < report["seconds"].keys()


def test_with_no_latent_the_scores_still_have_their_rows(dicd):
    noise = pd.DataFrame(np.random.default_rng(0).random((80, 4)), columns=list("abcd"))
    noise.assign(site="one").to_csv("data.csv", index=False)
    assert dicd(*LATENT, "--out", "run").exit_code == 0
    assert pd.read_parquet(SCORES).shape == (80, 0)


def test_only_the_runs_own_scores_are_replaced_or_removed(dicd, table):
    dicd(*LATENT, "--out", "run")
    assert dicd(*LATENT[:4], "--method", "published", "--out", "run").exit_code == 0
    assert not SCORES.exists()
    SCORES.write_text("mine")
    refused = dicd(*LATENT, "--out", "run")
    assert refused.exit_code == 2 and SCORES.name in refused.stderr and "Read" not in refused.stderr
    assert SCORES.read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--latents", "four"), "such as 5 or 4,2"),
        (("--restarts", 3), "--method published."),
        (("--invariance", 1), "--invariance has no meaning"),
        (("--group", "pair=x1,x2"), "use --model mlp."),
        (("--model", "linear", "--latents", 2), "use --model latent."),
    ],
)
def test_bad_flags_are_refused_before_the_table_is_read(dicd, flags, message):
    result = dicd(*LATENT, *flags)
    assert result.exit_code == 2 and message in " ".join(result.stderr.split())
