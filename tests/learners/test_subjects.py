from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, discover, evaluate_on_data, load_run, read_table, simulate
from dicd_cli.data.clusters import independent_units
from dicd_cli.data.steps import resample
from dicd_cli.learners.mlp.refined.sample import FOLDS, _in_folds
from tests.dependent import (
    arrows,
    between_variables,
    by_subject,
    codes,
    edge_of,
    noise,
    pairs,
    panel,
    persistent,
)


def fit(table, env_col=None, **options):
    return discover(table, env_col, cluster="subject", **options)


def trial(subjects=80, visits=6, seed=0):
    """drug -> v0 -> v1, and a `sex` that does nothing."""
    table, rng = panel(subjects, visits, 4, seed, spread=1), np.random.default_rng(seed)
    table["drug"], table["sex"] = (
        by_subject(table, x) for x in rng.integers(2, size=(2, subjects))
    )
    table["v0"] += 2 * table["drug"]
    return table.assign(v1=table["v1"] + 0.8 * table["v0"])


TRIAL = {frozenset(("drug", "v0")), frozenset(("v0", "v1"))}


def test_a_subjects_own_level_is_no_evidence():
    table = panel(70, 12, 10)
    assert fit(table).graph.edges == ()
    assert discover(table.drop(columns="subject"), confounders="none").graph.edges


def test_levels_make_no_edges_among_variables_of_any_kind_with_gaps():
    table = panel(150, 8, 5)
    table["v0"] = table["v0"] > 0
    table["v1"] = pd.cut(table["v1"], [-99, -1, 1, 99], labels=["pear", "fig", "plum"]).astype(str)
    table["v2"] = np.random.default_rng(0).poisson(np.exp(table["v2"] / 3))
    table["v4"] += 1.5 * table["v0"]
    table.loc[::7, "v4"] = table.loc[::11, "v1"] = np.nan
    result = fit(table, root="v0")
    assert arrows(result) == {("v0", "v4")}
    assert (edge := result.graph.edges[0]).low < 1.5 < edge.high
    assert result.graph.nodes == ("v0", "v1", "v2", "v3", "v4")
    assert "misfit" not in codes(result)
    checked = evaluate_on_data(result, table, cluster="subject")
    assert [each.predictors for each in checked.variables] == [(), (), (), (), ("v0",)]
    assert checked.unexplained == ()


def test_a_treatment_is_judged_on_the_number_of_subjects():
    few, many = (fit(trial(visits=each)) for each in (4, 40))
    assert pairs(few) == pairs(many) == TRIAL
    for edge in (edge_of(each, "drug", "v0") for each in (few, many)):
        assert edge.low < 2 < edge.high
        assert 0.8 < edge.high - edge.low < 1.4
        assert edge.direction == "untested"
    assert few.report["dependence"]["constant_within_clusters"] == ["drug", "sex"]


@pytest.mark.parametrize("chain", [["v0", "v1", "v2"], ["v2", "v1", "v0"], ["v1", "v2", "v0"]])
def test_a_treatment_breaks_the_ties_along_its_chain_of_effects(chain):
    table = panel(200, 6, 3, spread=0.5).assign(drug=lambda x: by_subject(x, np.arange(200) % 2))
    path = list(pairwise(["drug", *chain]))
    for cause, effect in path:
        table[effect] += 1.5 * table[cause]
    assert arrows(fit(table)) == set(path)


@pytest.mark.parametrize(("visits", "gain"), [(2, 3.0), (6, 0.6)])
def test_a_treatment_that_acts_after_the_first_visit_joins_only_its_effects(visits, gain):
    table = panel(200, visits, 3, spread=4).assign(time=np.tile(np.arange(visits), 200))
    table["drug"] = by_subject(table, np.arange(200) % 2)
    table[["v0", "v1"]] += gain * (table["drug"] * table["time"]).to_numpy()[:, None]
    result = fit(table, time="time")
    assert arrows(result) == {("drug", "v0"), ("drug", "v1")}
    assert (edge := edge_of(result, "drug", "v0")).low < gain * (visits - 1) / 2 < edge.high


@pytest.mark.parametrize("names_its_arm", [False, True])
def test_a_treatment_may_start_midway(names_its_arm):
    table = panel(60, 10, 2).assign(time=np.tile(np.arange(10), 60))
    arm = by_subject(table, np.arange(60) % 2)
    table["drug"] = arm * (table["time"] >= 5)
    table["v0"] += table["drug"] + 0.3 * table["time"]
    result = fit(table.assign(arm=arm) if names_its_arm else table, time="time", outcome="v0")
    assert arrows(result) - {("arm", "drug")} == {("drug", "v0")}
    assert (edge := edge_of(result, "drug", "v0")).low < 1 < edge.high


def test_an_age_that_rises_with_the_visits_is_judged_between_subjects():
    table = panel(200, 5, 2, spread=1).assign(time=np.tile(np.arange(5), 200))
    table["age"] = by_subject(table, 50 + 10 * noise(200, 1, 3)["v0"]) + table["time"]
    table["v0"] += 0.1 * table["age"]
    (edge,) = fit(table, time="time").graph.edges
    assert (edge.source, edge.target) == ("age", "v0")
    assert edge.low < 0.1 < edge.high


def test_knowledge_covers_the_constant_variables():
    table = trial(150)
    table["frail"] = table.groupby("subject")["v3"].transform("mean")
    table["frail"] += by_subject(table, noise(150, 1, 5)["v0"])
    result = fit(table, root="drug", outcome="frail", require="sex->v2", bootstrap=2)
    assert {("drug", "v0"), ("v3", "frail"), ("sex", "v2")} <= arrows(result)
    assert edge_of(result, "drug", "v0").direction == "identified"
    assert edge_of(result, "drug", "v0").support == 1
    assert ("drug", "v0") not in arrows(fit(table, forbid="drug->v0"))


def test_a_constant_may_be_recorded_once_and_only_one_variable_need_vary():
    table = trial()[["subject", "drug", "v0"]]
    table.loc[table["subject"].duplicated(), "drug"] = np.nan
    assert arrows(fit(table)) == {("drug", "v0")}


def test_too_few_subjects_judge_no_treatment():
    result = fit(trial(subjects=6, visits=100, seed=1))
    assert pairs(result) == {frozenset(("v0", "v1"))}
    assert "few-clusters" in codes(result)


def test_sites_of_whole_subjects_are_compared_on_the_subjects():
    table = panel(90, 20, 3).assign(site=lambda x: by_subject(x, np.arange(90) % 3))
    table["v2"] += 5 * (table["site"] == 0)
    shifts = fit(table, "site").shifts
    assert shifts.loc[shifts["shifted"], ["variable", "environment"]].values.tolist() == [
        ["v2", "0"]
    ]


def test_visits_may_be_the_environments_and_subjects_may_drop_out():
    table = trial(200).assign(visit=np.tile(np.arange(6), 200))
    table[["v2", "v3"]] += 3 * table[["visit"]].to_numpy()
    result = fit(table[table["visit"] <= by_subject(table, np.arange(200) % 8)], "visit")
    assert pairs(result) == TRIAL
    assert set(result.shifts.query("shifted")["variable"]) == {"v2", "v3"}


def test_two_sites_may_number_their_subjects_alike():
    table = pd.concat([trial(seed=x).assign(site=x) for x in range(2)])
    assert pairs(fit(table, "site")) == TRIAL


def test_what_subjects_share_by_the_order_of_their_rows_makes_no_edge():
    table = panel(70, 12, 6)
    table.iloc[:, :6] += np.tile(np.arange(12) % 3 + np.arange(12) / 4, 70)[:, None]
    assert fit(table).graph.edges == ()


def test_a_dose_that_rises_alike_in_every_subject_keeps_its_edge():
    table = panel(40, 8, 2).assign(dose=np.tile(1.5 ** np.arange(8), 40))
    table["v0"] += table["dose"] / 4
    table["sex"] = by_subject(table, np.arange(40) % 2)
    leaves_early = (table["dose"] > 5) & by_subject(table, np.arange(40) < 15)
    for rows in (table, table[~leaves_early]):
        assert pairs(fit(rows)) == {frozenset(("dose", "v0"))}


def test_every_subject_may_have_the_same_mix_of_a_discrete_variable():
    table = panel(40, 6, 2).assign(task=["read", "draw", "sing"] * 80, late=[0, 0, 0, 1, 1, 1] * 40)
    table["v0"] += 1.5 * table["late"]
    assert pairs(fit(table)) == {frozenset(("late", "v0"))}


def test_smooth_replicates_count_for_less():
    table = persistent(noise(60 * 15, 20), 0.9).assign(subject=np.arange(60).repeat(15))
    assert len(fit(table).graph.edges) <= 1


def test_an_interval_allows_for_slopes_that_differ_by_subject():
    table, slopes = panel(40, 50, 2, spread=0), 1 + noise(40, 1, 9)["v0"] / 2
    table["v1"] += by_subject(table, slopes) * table["v0"]
    (edge,) = fit(table, root="v0").graph.edges
    assert edge.high - edge.low == pytest.approx(4 * slopes.sem(), rel=0.35)


@pytest.mark.parametrize(("visits", "attended"), [(7, 1.0), (12, 0.75)])
def test_short_series_get_no_false_lags_from_their_centring(visits, attended):
    world = {"variables": 6, "degree": 1.2, "environments": 1, "clusters": 700, "rows": visits}
    drawn = simulate(**world, lags=1, traits=2, spread=2, seed=0)
    result = fit(drawn.data.sample(frac=attended, random_state=0), time="time", lags="auto")
    assert arrows(result) == arrows(drawn)
    for edge in drawn.graph.edges:
        if edge.source == f"{edge.target}[t-1]":
            found = edge_of(result, edge.source, edge.target)
            assert found.weight == pytest.approx(edge.weight, abs=0.07)


def test_three_visits_are_warned_of_and_two_are_refused():
    table = simulate(variables=3, degree=0.6, environments=1, clusters=500, rows=3, lags=1).data
    assert "short-series" in codes(fit(table, time="time", lags=1))
    with pytest.raises(InputError, match="A cluster needs 3 steps in a row"):
        fit(table[table["time"] < 3], time="time", lags=1)


def test_a_few_subjects_who_were_followed_up_are_enough():
    table = panel(1000, 4, 3)
    assert fit(table[(table.index < 400) | (table.index % 4 == 0)]).graph.edges == ()


def test_a_cohort_with_everything_at_once_is_recovered_and_its_model_saved(tmp_path):
    world = {"variables": 8, "degree": 1.0, "environments": 2, "clusters": 150, "rows": 10}
    drawn = simulate(**world, lags=1, traits=1, treatments=1, kinds="mixed", gaps=0.05, seed=1)
    result = fit(drawn.data, "site", time="time", lags=1)
    assert len(between_variables(result) ^ between_variables(drawn)) <= 2
    result.save(tmp_path)
    dataset = read_table(drawn.data, "site", time="time", lags=1, cluster="subject")
    logs = load_run(tmp_path).model.log_likelihood(dataset)
    assert set(logs) == set(result.report["columns"])
    assert np.isfinite(logs.mean()).all()


def test_a_model_applies_to_a_table_with_gaps_and_further_columns():
    table = trial()
    table.loc[::9, "v2"] = np.nan
    model = fit(table.drop(columns="v3")).model
    residuals = model.residuals(read_table(table, cluster="subject"))
    assert residuals["v1"].std() == pytest.approx((5 / 6) ** 0.5, abs=0.1)


def test_a_hidden_cause_is_found_within_subjects():
    table = panel(200, 10, 7)
    table.iloc[:, :5] += noise(2000, 1, 7).to_numpy()
    result = fit(table)
    assert result.graph.edges == ()
    assert sorted(result.confounders["variable"]) == ["v0", "v1", "v2", "v3", "v4"]


def test_copies_of_a_row_are_one_row():
    table = noise(100, 5).assign(v1=lambda x: x["v0"] + x["v1"])
    copies = table.sample(600, replace=True, random_state=0)
    result = discover(copies, cluster="*")
    assert result.report["rows_used"] == len(copies.drop_duplicates())
    assert pairs(result) == {frozenset(("v0", "v1"))}


@pytest.mark.parametrize("sizes", [[3] * 100, [1] * 90 + [2] * 10])
def test_clusters_with_no_contrasts_to_speak_of_give_one_row_each(sizes):
    table = (
        noise(100, 3)
        .assign(subject=[f"s{x}" for x in range(100)])
        .iloc[np.arange(100).repeat(sizes)]
    )
    assert read_table(table, cluster="subject").rows_used == 100
    with pytest.raises(InputError, match="so there is no series"):
        read_table(table, cluster="subject", lags=1)


def test_rows_with_no_subject_are_dropped_with_a_note():
    table = panel(30, 5, 2)
    table.loc[:2, "subject"] = None
    assert "Dropped 3 rows with no 'subject'." in read_table(table, cluster="subject").notes
    with pytest.raises(InputError, match="empty in 3 rows, such as data row 1"):
        read_table(table, cluster="subject", missing="error")


def test_the_order_of_rows_and_subjects_does_not_matter():
    table = trial().assign(time=np.tile(np.arange(6), 80))
    first, second = (
        fit(x, time="time", lags=1) for x in (table, table.sample(frac=1, random_state=0))
    )
    assert first.graph == second.graph


def test_resamples_and_folds_keep_subjects_whole():
    dataset, rng = read_table(panel(40, 5, 2), cluster="subject"), np.random.default_rng(0)
    units = independent_units(dataset)
    sizes = np.unique_counts(resample(dataset, rng, repeats=True, units=units).clusters).counts
    assert set(sizes % 5) == {0}
    assert len(sizes) < 40
    folds = units[_in_folds(units, rng)].reshape(-1, FOLDS).T
    assert sum(len(set(each)) for each in folds) == 40
