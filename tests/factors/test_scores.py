import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.questionnaires import questionnaire
from dicd_cli import InputError, discover, load_run, read_table, score

WORDS = {1: "Strongly disagree", 2: "Disagree", 3: "Neutral", 4: "Agree", 5: "Strongly agree"}


@pytest.fixture
def table():
    table = questionnaire(0, rows=500, each=4, differs="intercept", gaps=0.05)
    table.insert(0, "Respondent ID", [f"{row:05}" for row in range(len(table))])
    return table


@pytest.fixture
def run(table):
    return discover(table, "site", model="latent")


def test_a_saved_run_gives_any_of_its_rows_the_scores_that_they_had(dicd, table, run):
    run.save("run")
    table[::-7].iloc[:, ::-1].to_csv("new.csv", index=False)
    result = dicd("score", "run", "--data", "new.csv")
    found = pd.read_csv(io.StringIO(result.stdout), dtype={"Respondent ID": str})
    assert list(found) == ["row", "Respondent ID", "environment", *run.latent_scores]
    assert found["Respondent ID"].tolist() == table["Respondent ID"][::-7].tolist()
    assert found.iloc[:, 3:].to_numpy() == pytest.approx(
        run.latent_scores[::-7].to_numpy(), abs=1e-5
    )
    assert run.latent_scores.std().tolist() == pytest.approx([1] * 4, abs=0.001)
    pd.testing.assert_frame_equal(load_run("run").scores, run.scores)

    rows = json.loads(dicd("score", "run", "--data", "new.csv", "--format", "json").stdout)[
        "scores"
    ]
    assert rows[0]["latent:1"] == pytest.approx(run.latent_scores.iloc[-1, 0])
    assert dicd("score", "run", "--data", "new.csv", "--out", "run/scores.csv").exit_code == 2


def test_one_respondent_is_scored_as_among_the_others(table, run):
    _, name, _, *scores = score(run, table[3:4]).table.iloc[0]
    assert name == "00003" and scores == pytest.approx(run.latent_scores.iloc[3].tolist())


def test_the_same_answers_differ_by_environment_only_in_the_biased_item(table, run):
    pair = table.dropna().iloc[[0, 0]].assign(site=[0, 1])
    first, second = score(run, pair).table["latent:1"]
    assert first != pytest.approx(second, abs=0.05)
    first, second = score(run, pair.assign(a1=np.nan)).table["latent:1"]
    assert first == pytest.approx(second)


def test_what_the_run_did_not_have_is_named_and_costs_no_row(table, run):
    new = table[:20].drop(columns="b0").assign(site="new", c0=[9, "refused", *[3] * 18])
    new.iloc[5, 1:-1] = np.nan
    found = score(run, new)
    assert np.flatnonzero(found.table.isna().any(axis=1)).tolist() == [5]
    for fact in ("lacks 'b0'", "'9', 'refused' in 'c0'", "no environment 'new'"):
        assert fact in " ".join(found.warnings)
    assert "No scores for 1 row" in " ".join(found.notes)


def test_words_and_codes_for_missing_are_read_as_in_the_run(table, run):
    worded = table.assign(**{x: table[x].map(WORDS).fillna("Skipped") for x in table.columns[1:-1]})
    own = discover(worded, "site", model="latent", na="Skipped")
    found = score(own, worded[:9].assign(a0=worded.a0[:9].str.upper()))
    assert not found.warnings
    assert found.table.iloc[:, 3:].to_numpy() == pytest.approx(run.latent_scores[:9].to_numpy())


@pytest.mark.parametrize(
    "flags", [{"transform": "log"}, {"transform": "rank"}, {"site_scale": "free"}]
)
def test_a_new_table_gets_the_runs_transforms(flags):
    table = questionnaire(0, "continuous", rows=500, traits=1)
    table.iloc[:, :-1] = np.exp(table.iloc[:, :-1] / 3)
    run = discover(table, "site", model="latent", **flags)
    assert run.latent_scores.std().tolist() == pytest.approx([1], abs=0.01)
    assert score(run, table[:5]).table["latent:1"].tolist() == pytest.approx(
        run.latent_scores["latent:1"][:5].tolist()
    )


def test_rows_outside_the_sample_or_in_other_files_are_scored(tmp_path):
    table = questionnaire(0, rows=1500, traits=1)
    for site, rows in table.groupby("site"):
        rows.drop(columns="site").to_csv(tmp_path / f"site{site}.csv", index=False)
    run = discover(tmp_path, model="latent", sample=1000)
    assert run.scores.row.tolist() == list(range(1, 3001))
    assert run.scores.environment.tolist() == [f"site{x}" for x in table.site]
    assert run.scores["latent:1"].corr(table.iloc[:, :-1].sum(axis=1)) > 0.98


def test_a_dataset_gives_the_scores_of_its_table(table, run):
    own = discover(read_table(table, "site"), model="latent")
    assert own.latent_scores.to_numpy() == pytest.approx(run.latent_scores.to_numpy())


def test_an_identifier_stays_text(dicd, table):
    names = ["=cmd()", 'a,"b"\nc', "NA", "007", *table["Respondent ID"][4:]]
    discover(
        table.assign(**{"Respondent ID": names}), "site", model="latent", exclude="Resp*"
    ).save("run")
    assert '"\'=cmd()"' in Path("run/scores.csv").read_text()
    assert load_run("run").scores["Respondent ID"].tolist() == names


def test_a_model_is_fitted_to_the_table_that_it_scores(tmp_path, table, run):
    (path := tmp_path / "m.lav").write_text("".join(f"{x} =~ {x}0+{x}1+{x}2+{x}3\n" for x in "abc"))
    found = score(path, table, "site")
    assert found.table["latent:b"].to_numpy() == pytest.approx(
        run.latent_scores["latent:2"].to_numpy(), abs=0.01
    )


def test_what_cannot_be_scored_is_refused(table, run):
    for arguments, flags, cause in (
        ((discover(table[["a0", "a1"]]), table), {}, "no latent to score"),
        ((run, pd.DataFrame({"other": [1]})), {}, "None of the run's columns"),
        ((run, table[:0]), {}, "no rows"),
        ((run, table), {"transform": "log"}, "another --transform"),
        ((run, table), {"thin": 2}, "every row is scored"),
    ):
        with pytest.raises(InputError, match=cause):
            score(*arguments, **flags)


def test_a_far_value_and_a_score_without_items_are_named():
    table = questionnaire(0, "continuous", rows=300, traits=2, each=3)
    new = table[:5].assign(a0=[999, 0, 0, 0, 0])
    new.loc[3:, ["b0", "b1", "b2"]] = np.nan
    found = score(discover(table, "site", model="latent"), new)
    assert "1 value of 'a0'" in found.warnings[0] and "'latent:2' in 2 rows" in found.notes[-1]


def test_the_identifier_is_the_column_that_tells_the_rows_apart(table, run):
    new = table.rename(columns={"Respondent ID": "who"})
    new.insert(0, "country_id", new.site)
    assert list(score(run, new).table)[:3] == ["row", "who", "environment"]


def test_a_line_of_bare_separators_is_no_respondent(dicd, table):
    header, *lines = table.to_csv(index=False).splitlines()
    Path("data.csv").write_text("\n".join([header, lines[0], "," * 13, *lines[1:], "," * 13]))
    discover("data.csv", "site", model="latent").save("run")
    run = load_run("run")
    assert run.scores.row.tolist() == [1, *range(3, 1002)] and run.scores.notna().all(axis=None)
    pd.testing.assert_frame_equal(score(run, "data.csv").table, run.scores)
