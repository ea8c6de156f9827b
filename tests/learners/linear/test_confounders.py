"""Hidden common causes are found, and are not drawn as edges."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, discover, evaluate, simulate
from dicd_cli.learners.linear.confounders import learner
from dicd_cli.model import sem

CASE = Path(__file__).parents[4] / "shared/cases/hidden.csv"
SITE = np.arange(3).repeat(600)
SAME, SPREAD = np.ones(len(SITE)), np.array([0.5, 1, 2])[SITE]


def noise(columns, seed=0):
    return np.random.default_rng(seed).normal(size=(columns, len(SITE)))


def found(columns, **arguments):
    return discover(pd.DataFrame({**columns, "site": SITE}), "site", **arguments)


def arrows(result):
    return {e.source + e.target: e.evidence for e in result.graph.edges}


def causes(result):
    return sorted("".join(sorted(x["variables"])) for x in result.report["confounders"]["causes"])


def codes(result):
    return {each.code for each in result.note_records}


def with_instruments(seed=1):
    """p -> x <- hidden -> y <- q"""
    p, q, hidden, e, f = noise(5, seed)
    return {"p": p, "q": q, "x": p + hidden + e, "y": q + hidden + f}


def factor(seed=0, level=0, spread=1):
    """A hidden cause of a, b, c and d, with p -> a -> b and d -> z."""
    p, hidden, a, b, c, d, z = noise(7, seed)
    hidden = level + spread * hidden
    a, d = a + hidden + 0.8 * p, d - hidden
    return {"p": p, "a": a, "b": b + hidden - 0.5 * a, "c": c + hidden, "d": d, "z": z + d}


@pytest.mark.skipif(not CASE.exists(), reason="The shared cases are absent.")
def test_the_shared_case():
    result = discover(CASE, "site")
    assert (set(arrows(result)), causes(result)) == ({"px", "qy"}, ["xy"])


def test_instruments_show_a_hidden_cause_in_most_samples():
    """Whichever way the search without it happens to point their arrows."""
    assert sum(causes(found(with_instruments(seed))) == ["xy"] for seed in range(20)) >= 16


def test_instruments_tell_a_hidden_cause_from_an_edge():
    result, without = found(with_instruments()), found(with_instruments(), confounders="none")
    assert (set(arrows(result)), causes(result)) == ({"px", "qy"}, ["xy"])
    assert len(without.graph.edges) == 4
    assert without.report["confounders"] == {"searched": False, "count": 0, "causes": []}
    assert without.confounders.empty


@pytest.mark.parametrize("is_edge", [False, True])
def test_a_pair_that_nothing_tells_apart_is_ambiguous(is_edge):
    q, first, e, f = noise(4)
    result = found({"q": q * SPREAD, "x": first + e * (not is_edge), "y": q * SPREAD + first + f})
    assert arrows(result) == {"qy": "score", "xy": "confounding"} and not causes(result)
    assert "1, where a hidden common cause fits about as well" in " ".join(result.notes)


@pytest.mark.parametrize(("own", "shared"), [(SPREAD, SAME), (SAME, SPREAD)], ids=["own", "hidden"])
def test_a_variance_that_changes_shows_the_hidden_cause(own, shared):
    hidden, e, f = noise(3)
    result = found({"x": shared * hidden + own * e, "y": shared * hidden + own[::-1] * f})
    assert (arrows(result), causes(result)) == ({}, ["xy"])


def test_levels_that_neither_follows_show_the_hidden_cause():
    (hidden, e, f), site = noise(3), np.arange(6).repeat(300)
    table = pd.DataFrame({"x": hidden + e + (site == 1), "y": hidden + f + (site == 2), "s": site})
    result = discover(table, "s")
    assert (arrows(result), causes(result)) == ({}, ["xy"])


@pytest.mark.parametrize(
    ("level", "spread"), [(0, SPREAD), (2 * (SITE == 1), 1)], ids=["spread", "level"]
)
def test_a_cause_that_shifts_shows_the_edge(level, spread):
    x, e = noise(2)
    result = found({"x": (x := level + spread * x), "y": x + e})
    assert [(e.source, e.direction) for e in result.graph.edges] == [("x", "identified")]
    assert not causes(result)


def test_the_edges_that_a_hidden_cause_nearly_replaces_are_ambiguous():
    p, q, hidden, e, f = np.linalg.qr(noise(5).T).Q.T
    result = found({"p": p, "q": q, "x": p + hidden + e, "y": q + hidden + f + 0.093 * p})
    assert not causes(result) and arrows(result)["xy"] == arrows(result)["py"] == "confounding"


def test_a_slope_that_changes_is_no_hidden_cause():
    x, e = noise(2)
    result = found({"x": x, "y": np.array([0.3, 0.8, 1.5])[SITE] * x + e})
    assert len(result.graph.edges) == 1 and not causes(result)


def test_an_edge_and_a_hidden_cause_may_join_the_same_pair():
    p, q, hidden, e, f = noise(5)
    x = p + q + hidden + e * SPREAD
    result = found({"p": p, "q": q, "x": x, "y": 0.5 * x + 1.5 * hidden + f})
    assert (set(arrows(result)), causes(result)) == ({"px", "qx", "xy"}, ["xy"])
    assert result.graph.to_adjacency().loc["x", "y"] == pytest.approx(0.5, abs=0.08)


def test_weights_and_shifts_allow_for_the_hidden_cause():
    result = found(factor(level=SITE - 1.0, spread=SPREAD))
    assert (set(arrows(result)), causes(result)) == ({"pa", "ab", "dz"}, ["abcd"])
    assert result.graph.nodes == tuple("pabcdz")
    assert result.graph.to_adjacency().loc["a", "b"] == pytest.approx(-0.5, abs=0.06)
    assert set(result.shifts["variable"]) == set("pabcdz") and not result.shifts["shifted"].any()
    (cause,), unit = result.report["confounders"]["causes"], np.sqrt(np.mean(SPREAD**2))
    np.testing.assert_allclose(result.confounders["weight"] / unit, [1, 1, 1, -1], atol=0.1)
    np.testing.assert_allclose(np.multiply([*cause["mean"].values()], unit), [-1, 0, 1], atol=0.15)
    assert np.multiply([*cause["deviation"].values()], unit) == pytest.approx([0.5, 1, 2], abs=0.1)


def test_an_interval_allows_for_the_cause_being_unseen():
    results = [found(factor(seed, spread=SPREAD)) for seed in range(12)]
    edges = [e for x in results for e in x.graph.edges if e.source + e.target == "ab"]
    errors = [(e.weight + 0.5) / (e.high - e.weight) * 1.96 for e in edges]
    assert len(errors) >= 10 and 0.6 < np.sqrt(np.mean(np.square(errors))) < 1.4


def test_the_result_ignores_units_and_the_order_of_rows_and_columns():
    table = pd.DataFrame({**factor(spread=SPREAD), "site": SITE})
    other = table.assign(a=1e6 * table["a"] + 1e7).iloc[::-1, ::-1]
    first, second = discover(table, "site"), discover(other, "site")
    assert (arrows(first), causes(first)) == (arrows(second), causes(second))
    strengths = [x.confounders.sort_values("variable")["strength"] for x in (first, second)]
    np.testing.assert_allclose(*strengths, atol=1e-3)


@pytest.mark.parametrize(
    ("shift", "confounded"), [("variance", 5), ("mean", 5), ("hard", 5), ("variance", "all")]
)
def test_simulated_hidden_causes_are_found(shift, confounded):
    world = simulate(
        variables=14, degree=1.2, rows=1000, shift=shift, confounders=1, confounded=confounded
    )
    result, without = (discover(world.data, "site", confounders=x) for x in ("auto", "none"))
    assert evaluate(result, world).shd <= 2 < 7 < evaluate(without, world).shd
    assert set(result.confounders["variable"]) == set(world.confounders["variable"])


@pytest.mark.parametrize("seed", range(5))
def test_where_nothing_is_hidden_the_graph_is_the_plain_one(seed):
    table = simulate(variables=15, degree=1.5, rows=500, seed=seed).data
    result, without = (discover(table, "site", confounders=x) for x in ("auto", "none"))
    assert not causes(result)
    np.testing.assert_array_equal(result.graph.weights(), without.graph.weights())


def test_a_district_too_large_for_scoring_is_still_fitted(monkeypatch):
    monkeypatch.setattr(sem, "MOST_SCORED", 30)
    world = simulate(variables=14, degree=0.5, rows=1000, confounders=1, confounded="all")
    result = discover(world.data, "site")
    assert result.report["confounders"]["count"] == 1 and evaluate(result, world).skeleton.shd <= 2


@pytest.mark.parametrize("number", [1, 2, "3"])
@pytest.mark.parametrize("columns", [factor(), dict(zip("abcdef", noise(6), strict=True))])
def test_a_number_is_obeyed(number, columns):
    result = found(columns, confounders=number)
    assert len(causes(result)) == int(number) and min(map(len, causes(result))) >= 2


def test_too_small_a_number_keeps_the_cause_that_explains_most():
    others = {name.upper(): values for name, values in with_instruments(2).items()}
    columns = factor(spread=SPREAD) | others
    assert causes(found(columns)) == ["XY", "abcd"]
    fewer = found(columns, confounders=1)
    assert causes(fewer) == ["abcd"] and "the data support 2 hidden causes" in " ".join(fewer.notes)


@pytest.mark.parametrize("value", ["some", -1, 1.5, True, ""])
def test_a_bad_value_is_refused(value):
    with pytest.raises(InputError, match="--confounders takes auto, none or their number"):
        found(factor(), confounders=value)


@pytest.mark.parametrize("arguments", [{"model": "mlp"}, {"method": "published"}])
def test_other_learners_refuse_the_flag(arguments):
    with pytest.raises(InputError, match="--confounders has no meaning"):
        found(factor(), confounders="auto", **arguments)


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (pd.DataFrame(factor()) > 0, "two continuous or count variables"),
        (pd.DataFrame(factor())[:30], "the rows are too few"),
        (pd.DataFrame(factor() | {"y": noise(1, 1)[0]}), "the limit is 6 variables"),
    ],
)
def test_where_it_cannot_run_a_note_says_so_and_a_number_is_refused(table, cause, monkeypatch):
    monkeypatch.setattr(learner, "MOST_INPUTS", 6)
    result = discover(table)
    assert any("not sought" in note and cause in note for note in result.notes)
    assert "that the search missed" not in result.report["directions"]["assumes"]
    with pytest.raises(InputError, match=cause):
        discover(table, confounders=1)


def test_knowledge_holds():
    result = found(factor(spread=SPREAD), require="c->d", forbid=["d->z", "z->d"])
    assert "cd" in arrows(result) and not {"dz", "zd"} & set(arrows(result)) and causes(result)
    assert "constraint-conflict" in codes(result)
    assert not any("x" in each for each in causes(found(with_instruments(), root="x")))


def test_a_true_order_is_no_conflict():
    result = found(factor(), tiers="p < a < b,c,d < z")
    assert set(arrows(result)) == {"pa", "ab", "dz"} and "constraint-conflict" not in codes(result)


def test_gaps_are_kept():
    table = pd.DataFrame(factor(spread=SPREAD))
    result = found(table.mask(np.random.default_rng(1).random(table.shape) < 0.15))
    assert (set(arrows(result)), causes(result)) == ({"pa", "ab", "dz"}, ["abcd"])


def test_a_mixed_table_has_hidden_causes_of_its_continuous_and_count_columns():
    columns, rng = factor(), np.random.default_rng(1)
    ward = rng.integers(4, size=len(SITE))
    columns["w"], columns["b"] = np.array(list("nesw"))[ward], columns["b"] + ward % 3
    columns["c"], columns["z"] = rng.poisson(8 * np.exp(columns["c"] / 2)), columns["z"] > 0
    result = found(columns)
    assert causes(result) == ["abcd"]
    assert {frozenset(x) for x in arrows(result)} == set(map(frozenset, ["pa", "ab", "dz", "wb"]))
    assert result.model.mechanisms["c"].kind == "count"


def test_a_category_with_the_same_hidden_cause_is_no_identified_cause():
    hidden, *others = noise(7)
    columns = dict(zip("abcdef", hidden + np.array(others), strict=True))
    result = found(columns | {"c": columns["c"] > 0})
    assert causes(result) == ["abdef"]
    assert set(arrows(result).values()) == {"confounding"}


@pytest.mark.parametrize(("name", "evidence"), [("third", "misfit"), ("d", "intervention")])
def test_a_move_under_a_hidden_cause_is_evidence_only_if_it_is_known(name, evidence):
    columns = factor()
    columns["d"] = columns["d"] + 3 * (SITE == 2)
    columns["z"] = columns["d"] + noise(1, 5)[0] * np.exp(columns["d"] / 4)
    site = np.array(["first", "second", name])[SITE]
    result = discover(pd.DataFrame(columns).assign(site=site), "site")
    assert causes(result) == ["abcd"] and arrows(result)["dz"] == evidence


@pytest.mark.parametrize("seed", [1, 3])
def test_many_rows_invent_no_cause(seed):
    drawn = simulate(variables=50, degree=2, rows=40_000, seed=seed)
    assert not causes(discover(drawn.data, "site"))


def test_many_small_sites_with_their_own_levels_hide_no_cause():
    site = np.arange(180).repeat(10)
    levels = np.random.default_rng(1).normal(size=(6, 180))[:, site]
    table = pd.DataFrame({x: y + z for (x, y), z in zip(factor().items(), levels, strict=True)})
    assert causes(discover(table.assign(site=site), "site")) == ["abcd"]


def test_where_sites_differ_in_everything_a_small_cause_identifies_no_more_arrows():
    levels = np.random.default_rng(2).normal(size=(4, 3))[:, SITE]
    columns = {x: y + z for (x, y), z in zip(with_instruments().items(), levels, strict=True)}
    result, without = found(columns), found(columns, confounders="none")
    identified = [
        {(e.source, e.target) for e in each.graph.edges if e.direction == "identified"}
        for each in (result, without)
    ]
    assert causes(result) == ["xy"] and identified[0] <= identified[1]
    margins = {(e.source, e.target): e.margin for e in without.graph.edges}
    assert all(e.margin <= margins.get((e.source, e.target), 0) for e in result.graph.edges)


def test_causes_of_all_columns_leave_no_edges_however_weak_some_loadings_are():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 60)) + rng.normal(size=(2000, 60))
    result = discover(pd.DataFrame(values).add_prefix("x"))
    assert len(causes(result)) == 3 and len(result.graph.edges) <= 2


def test_a_search_that_is_cut_short_says_so():
    assert "confounders-cut-short" in codes(found(factor(), confounders=2, time_limit=1e-9))


def test_resamples_seek_hidden_causes_too():
    result = found(factor(spread=SPREAD), bootstrap=4, min_support=0.5)
    assert {e.source + e.target: e.support for e in result.graph.edges} == {
        "pa": 1,
        "ab": 1,
        "dz": 1,
    }
    assert result.report["bootstrap"]["absent_edges"] == []


def test_a_column_may_have_a_hidden_causes_name():
    columns = factor(spread=SPREAD)
    columns["hidden:1"] = columns.pop("c")
    assert set(found(columns).confounders["confounder"]) == {"hidden:2"}


def test_depth_is_the_hidden_cause_of_a_screen():
    world = simulate(preset="screen", variables=16, rows=[1500, 150], seed=3)
    result = discover(world.data, "site")
    (depth,) = result.report["confounders"]["causes"]
    assert len(depth["variables"]) >= 10 and evaluate(result, world).f1 > 0.75
    assert "counting-error" in codes(result) and "intervention" in arrows(result).values()
    assert "counting-error" not in codes(discover(world.data, "site", min_strength=0.05))
