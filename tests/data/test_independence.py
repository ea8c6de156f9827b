"""Rows that depend on one another are noticed, and the suggested flags mend that."""

import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from dicd_cli import InputError, discover, read_table
from dicd_cli.io.tables.reader import as_dataset
from dicd_cli.learners.registry import LEARNERS
from dicd_cli.wording import split_lag

CODES = ("time", "clustered-rows", "repeated-rows", "repeated-times", "identifier", "left-out-text")
LAGS = ("--lags", "auto")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def noise(rng, rows=600, columns=4):
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("v")


def panel(rng, subjects=150, steps=5, memory=0.0, spread=2.0, columns=4):
    values = lfilter([1], [1, -memory], rng.normal(size=(subjects, 20 + steps, columns)), axis=1)
    values = values[:, 20:] + spread * rng.normal(size=(subjects, 1, columns))
    table = pd.DataFrame(values.reshape(-1, columns)).add_prefix("v")
    return table.assign(person=[f"p{row // steps}" for row in range(len(table))])


def delayed(rng):
    table = noise(rng)
    return table.assign(v1=table["v1"] + np.roll(table["v0"], 2))


def shuffled(table):
    return table.sample(frac=1, random_state=0, ignore_index=True)


def warned(result):
    return [each for each in result.note_records if each.code in CODES]


def flags(table, env_col=None, **options):
    return [each.flag for each in warned(read_table(table, env_col, **options))]


def followed(table, flag, env_col=None, **options):
    """The edges between variables with this flag, which is the only advice and leaves none."""
    (found,) = warned(discover(table, env_col, **options))
    assert found.flag == flag == tuple(shlex.split(found.message[found.message.index(" --") :]))
    options |= {name[2:]: value for name, value in zip(flag[::2], flag[1::2], strict=True)}
    result = discover(table, env_col, **options)
    assert not warned(result)
    pairs = ((each.source, each.target) for each in result.graph.edges)
    return {(cause, effect) for cause, effect in pairs if split_lag(cause)[0] != effect}


def test_a_drift_is_found(rng):
    table = noise(rng).add(np.linspace(0, 4, 600), axis=0)
    assert discover(table).graph.edges and not followed(table, LAGS)


def test_lagged_effects_among_white_columns_are_found(rng):
    assert followed(delayed(rng), LAGS) == {("v0[t-2]", "v1")}


DAYS = pd.date_range("2021-03-01", periods=600)
TIMES = {
    "when": DAYS,
    "iso": DAYS.strftime("%Y-%m-%d"),
    "german": DAYS.strftime("%d.%m.%Y"),
    "week": np.arange(600) + 1,
    "time_s": np.arange(600) / 4,
}


@pytest.mark.parametrize("name", TIMES)
def test_a_shuffled_table_is_checked_in_the_order_of_its_times(rng, name):
    table = shuffled(delayed(rng).assign(**{name: TIMES[name]}))
    assert followed(table, ("--time", name, *LAGS)) == {("v0[t-2]", "v1")}
    assert not flags(noise(rng).assign(**{name: TIMES[name]}))


def test_uneven_times_are_not_suggested(rng):
    assert flags(delayed(rng).assign(time=rng.exponential(size=600).cumsum())) == [LAGS]


def test_a_time_that_is_a_variable_accounts_for_its_trend(rng):
    assert not flags(noise(rng).add(np.linspace(0, 4, 600), axis=0).assign(day=np.arange(600) * 7))


def test_a_table_sorted_by_words_has_no_drift(rng):
    kind = np.arange(600) // 200
    table = noise(rng).add(2.0 * kind, axis=0).assign(kind=np.array(list("qrp"))[kind])
    assert not flags(table)


@pytest.mark.parametrize("levels", [(3, 4), (2, 6), (12, 1)])
def test_a_factorial_design_has_no_lagged_effects(rng, levels):
    cell = np.arange(1200) % 12
    table = noise(rng, 1200) + 0.5 * rng.normal(size=(12, 4))[cell]
    assert not flags(table.assign(dose=cell // levels[1], heat=cell % levels[1]))


@pytest.mark.parametrize("order", [lambda table: table, shuffled])
def test_clusters_are_found_wherever_their_rows_stand(rng, order):
    table = order(panel(rng, columns=10).assign(visit=np.resize(list("abcde"), 750)))
    assert discover(table, "visit").graph.edges
    assert not followed(table, ("--cluster", "person"), "visit")


def test_subjects_that_do_not_differ_are_no_clusters(rng):
    assert not flags(panel(rng, spread=0))
    assert not flags(panel(rng, spread=0).assign(v0=panel(rng)["v0"]))


@pytest.mark.parametrize("subjects", [20, 150])
@pytest.mark.parametrize("numbered", [False, True])
def test_a_column_of_subjects_gets_one_warning(rng, subjects, numbered):
    table = panel(rng, subjects, 8)
    table = table.assign(person=np.arange(len(table)) // 8 + 1) if numbered else table
    assert flags(table) == [("--cluster", "person")]


def test_of_nested_clusters_those_that_differ_are_chosen(rng):
    rows = np.arange(1800)
    names = {"room": [f"r{x}" for x in rows // 10], "wing": [f"w{x}" for x in rows // 30]}
    for name, steps in (("room", 10), ("wing", 30)):
        table = panel(rng, 1800 // steps, steps).drop(columns="person").assign(**names)
        assert flags(table) == [("--cluster", name)]


def test_clusters_are_found_in_long_tables_and_across_files(rng, tmp_path):
    assert flags(panel(rng, 4000), sample=2000) == [("--cluster", "person")]
    table = panel(rng)
    for visit in range(5):
        table[visit::5].to_csv(tmp_path / f"{visit}.csv", index=False)
    assert flags(tmp_path) == [("--cluster", "person")]


def test_a_panel_of_series_is_told_the_flags_that_it_lacks(rng):
    table = shuffled(panel(rng, 80, 12, memory=0.7).assign(year=np.resize(range(2001, 2013), 960)))
    cluster, time = ("--cluster", "person"), ("--time", "year")
    assert not followed(table, (*cluster, *time, *LAGS))
    assert not followed(table, (*time, *LAGS), cluster="person")
    assert not followed(table, LAGS, cluster="person", time="year")
    assert [each.flag for each in warned(discover(table, time="year"))] == [cluster]
    with pytest.raises(InputError, match=r"add --cluster person$"):
        read_table(table, time="year", lags="auto")


def test_any_code_with_a_series_of_its_own_is_a_subject(rng):
    table = panel(rng, 30, 10).assign(week=np.resize(range(10), 300)).drop(columns="person")
    assert flags(table.assign(pig=rng.choice(9000, 30, False).repeat(10))) == [("--cluster", "pig")]


def test_stacked_series_with_lags_are_told_of_their_clusters(rng):
    assert flags(panel(rng, 60, 20, memory=0.5), lags=1) == [("--cluster", "person")]


def test_a_learner_is_offered_no_flag_that_it_refuses(rng):
    scope = LEARNERS["latent", "refined"].scope
    series = noise(rng, 2000).apply(lambda own: lfilter([1], [1, -0.6], own))
    found = [as_dataset(read_table(x), None, {}, scope=scope) for x in (series, panel(rng))]
    assert [each.flag[:1] for own in found for each in warned(own)] == [("--thin",), ()]


def test_variables_of_the_clusters_raise_no_false_alarm(rng):
    room = np.arange(600) // 50
    size = rng.permutation(12)[room] + 0.5
    table = noise(rng, columns=2).assign(room=room, size=size, large=size > 6, floor=room // 2)
    table = table.assign(site=np.minimum(room, 2), v0=rng.integers(3, size=600))
    codes = {each.code for each in read_table(table, "site", cluster="room").note_records}
    assert not codes & {"computed-column", "recoded", "held-constant", "repeated-rows"}
