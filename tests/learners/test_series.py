import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, discover, evaluate_on_data, load_run, read_table, simulate
from dicd_cli.data.clusters import independent_units
from dicd_cli.data.steps import resample
from tests.dependent import TANK, arrows, between_variables, codes, edge_of, noise, persistent, tank

SERIES = {"time": "time", "lags": "auto"}


def test_lagged_edges_are_found_with_their_lags_weights_and_directions():
    result = discover(tank(), **SERIES)
    assert arrows(result) == TANK
    assert result.graph.nodes[2:4] == ("level", "valve[t-1]")
    edge = edge_of(result, "flow[t-2]", "level")
    assert (edge.lag, edge.direction) == (2, "identified")
    assert edge.low < -0.7 < edge.high
    assert result.report["dependence"]["lags"] == 2
    assert result.report["columns"] == ["valve", "flow", "level"]
    assert set(result.shifts["variable"]) == {"valve", "flow", "level"}


def test_auto_finds_a_lone_long_lag():
    table = noise(600, 6)
    table["v1"] += 0.4 * table["v0"].shift(7, fill_value=0)
    assert arrows(discover(table, lags="auto")) == {("v0[t-7]", "v1")}


@pytest.mark.parametrize("kinds", ["continuous", "mixed"])
def test_a_simulated_series_with_gaps_a_trend_and_a_cycle_is_recovered(kinds):
    world = {"variables": 6, "degree": 1.2, "environments": 2, "rows": 1200, "lags": 1}
    drawn = simulate(**world, kinds=kinds, gaps=0.05, trend=3, cycle=24, seed=2)
    result = discover(drawn.data, "site", **SERIES)
    assert len(between_variables(result) ^ between_variables(drawn)) <= 1
    assert result.report["dependence"]["cycles"][0] == "24"


def test_random_walks_have_no_edges_between_them():
    found = [between_variables(discover(noise(600, 10, x).cumsum(), lags="auto")) for x in range(4)]
    assert sum(map(len, found)) <= 1


@pytest.mark.parametrize(
    ("step", "shape", "cycles"),
    [
        ("h", lambda x: np.tanh((np.arange(len(x)) - 700) / 200) * 3, []),
        ("h", lambda x: 3.0 * x.hour.isin(range(9, 17)), ["a day"]),
        ("D", lambda x: 3.0 * (x.day_of_week > 4), ["a week"]),
        ("D", lambda x: 2 * np.cos(2 * np.pi * x.day_of_year / 365), ["a year"]),
    ],
)
@pytest.mark.parametrize("lags", [None, "auto"])
def test_a_shared_trend_or_cycle_makes_no_edges_and_hides_none(step, shape, cycles, lags):
    times = pd.date_range("2019-05-06", periods=2000, freq=step)
    table = noise(2000, 5) + np.outer(shape(times), [1, -1, 0.5, 1, 2])
    table["v4"] += 0.5 * table["v3"]
    result = discover(table.assign(time=times), time="time", lags=lags)
    assert set(map(frozenset, arrows(result))) == {frozenset(("v3", "v4"))}
    assert result.report["dependence"]["cycles"] == cycles


def test_office_hours_make_no_edges():
    times = pd.date_range("2021-03-01", periods=3000, freq="h")
    is_open = times.hour.isin(range(9, 17)) & (times.day_of_week < 5)
    table = persistent(noise(3000, 4), 0.5) + 4 * is_open[:, None]
    assert between_variables(discover(table.assign(time=times), **SERIES)) == set()


def test_sites_that_were_seen_in_other_seasons_do_not_shift():
    times = pd.date_range("2020", periods=1000)[np.add.outer([0, 200, 400], range(600)).ravel()]
    table = noise(1800, 3) + 3 * np.sin(2 * np.pi * times.day_of_year.to_numpy() / 365)[:, None]
    result = discover(table.assign(time=times, site=np.arange(1800) // 600), "site", **SERIES)
    assert not result.shifts["shifted"].any()


def test_a_cause_that_is_nearly_all_trend_is_warned_of():
    table = noise(2000, 2).assign(v0=lambda x: np.sin(x.index / 150) + x["v0"] / 100)
    result = discover(table.assign(v1=table["v1"] + 5 * table["v0"]), lags=1)
    assert any("Time explains nearly all of 'v0'" in each for each in result.warnings)


def test_a_site_with_another_step_is_warned_of():
    slow = tank(300).assign(time=lambda x: 2 * x["time"], site="slow")
    dataset = read_table(pd.concat([tank().assign(site="fast"), slow]), "site", time="time", lags=1)
    assert any("Most rows of 'slow' lack 1 step" in each for each in dataset.warnings)


def test_a_variable_that_time_fixes_has_no_edges():
    table = tank().assign(age=lambda x: 30 + x["time"] / 365)
    result = discover(table.sample(frac=1, random_state=0), **SERIES)
    assert arrows(result) == TANK
    assert "age" in result.graph.nodes
    assert "fixed-by-time" in codes(result)


def test_feedback_is_two_lagged_edges():
    values = noise(800, 2).to_numpy().copy()
    for step in range(1, 800):
        values[step] += 0.5 * values[step - 1, ::-1] * [1, -1]
    result = discover(pd.DataFrame(values, columns=["prey", "fox"]), lags=1)
    assert arrows(result) == {("prey[t-1]", "fox"), ("fox[t-1]", "prey")}


@pytest.mark.parametrize(
    ("knowledge", "kept"),
    [
        ({"forbid": "valve->flow"}, False),
        ({"forbid": "valve[t-1]->flow"}, False),
        ({"forbid": "valve[t-2]->flow"}, True),
        ({"root": "flow"}, False),
        ({"outcome": "valve"}, False),
        ({"tiers": "flow < *"}, True),
        ({"forbid": "valve->flow", "require": "valve[t-1]->flow"}, True),
    ],
)
def test_a_ban_covers_earlier_values_but_not_a_variables_own_past(knowledge, kept):
    table = tank().assign(**persistent(tank()[["valve", "flow"]], 0.6))
    found = arrows(discover(table, time="time", lags=2, confounders="none", **knowledge))
    assert (("valve[t-1]", "flow") in found) == kept
    assert {("valve[t-1]", "valve"), ("flow[t-1]", "flow")} <= found


def confounded(children, persistence):
    table = noise(3000, 8)
    table.iloc[:, :children] += persistent(noise(3000, 1, 1), persistence).to_numpy()
    return table


def test_a_hidden_cause_that_persists_makes_no_edges():
    table = confounded(7, 0.6)
    table["v7"] += 0.5 * table["v0"].shift(1, fill_value=0)
    result = discover(table, lags=1)
    assert arrows(result) == {("v0[t-1]", "v7")}
    assert len(result.confounders) == 7
    assert evaluate_on_data(result, table).unexplained == ()


def test_a_lagged_edge_among_the_few_children_of_a_hidden_cause_is_in_doubt():
    table = confounded(4, 0)
    table["v1"] += 0.5 * table["v0"].shift(1, fill_value=0)
    edge = edge_of(discover(table, lags=1), "v0[t-1]", "v1")
    assert (edge.direction, edge.evidence) == ("ambiguous", "confounding")


def test_the_mlp_finds_a_curved_lagged_effect():
    table = noise(600, 3)
    table["v1"] += table["v0"].shift(2, fill_value=0) ** 2
    assert arrows(discover(table, model="mlp", lags="auto")) == {("v0[t-2]", "v1")}


@pytest.mark.parametrize("learner", [{"model": "latent"}, {"method": "published"}])
def test_learners_of_independent_rows_refuse_the_flags(learner):
    with pytest.raises(InputError, match="--lags has no meaning for"):
        discover(tank(), lags=1, **learner)
    with pytest.raises(InputError, match="--lags has no meaning for"):
        discover(read_table(tank(), lags=1), **learner)


def test_intervals_and_shift_tests_allow_for_autocorrelation_that_no_lag_explains():
    covered, shifted = 0, 0
    for seed in range(12):
        table = persistent(noise(1200, 2, seed), 0.8).assign(time=np.arange(1200))
        table = table.assign(v1=table["v0"] + table["v1"], site=table["time"] // 400)
        result = discover(table, "site", time="time", require="v0->v1", confounders="none")
        covered += (edge := result.graph.edges[0]).low < 1 < edge.high
        shifted += result.shifts["shifted"].any()
    assert covered >= 10
    assert shifted <= 1


def test_the_bootstrap_draws_blocks_of_time():
    dataset = read_table(tank(402), time="time", lags=2)
    drawn = resample(
        dataset, np.random.default_rng(0), repeats=True, units=independent_units(dataset)
    )
    assert (np.diff(drawn.times.reshape(20, 20)) == 1).all()
    assert len(np.unique(drawn.times)) < 400
    assert {edge.support for edge in discover(dataset, bootstrap=3).graph.edges} == {1.0}


def test_a_saved_run_predicts_and_is_checked_on_another_series(tmp_path):
    def drifting(seed):
        table = tank(seed=seed)
        return table.assign(level=table["level"] + table["time"] / 30)

    discover(drifting(0), **SERIES).save(tmp_path)
    run, table = load_run(tmp_path), drifting(1)
    assert [edge.lag for edge in run.graph.edges] == [1, 2]
    dataset = read_table(table, time="time", lags=2)
    residuals = run.model.residuals(dataset)
    np.testing.assert_allclose(residuals.std(), 1, atol=0.1)
    np.testing.assert_allclose(residuals + run.model.predict(dataset), table[list(residuals)][2:])
    with pytest.raises(InputError, match="lags=2"):
        run.model.predict(read_table(table))
    checked = evaluate_on_data(tmp_path, table.sample(frac=1, random_state=0))
    assert (checked.unexplained, len(checked.variables)) == ((), 3)
    table["valve"] += table["level"].shift(1, fill_value=0)
    missed = evaluate_on_data(tmp_path, table, time="time").unexplained[0]
    assert (missed.first, missed.second) == ("level[t-1]", "valve")
