"""The default method on tables with discrete variables and gaps."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from dicd_cli import discover, evaluate, read_table, simulate
from dicd_cli.learners.linear.refined import statistics

ROWS = 2000


def arrows(result):
    return {edge.source + edge.target: edge.direction for edge in result.graph.edges}


def pairs(result):
    return {"".join(sorted(arrow)) for arrow in arrows(result)}


def coin(rng, log_odds):
    return rng.random(ROWS) < expit(log_odds)


@pytest.mark.parametrize(
    ("world", "most"),
    [
        ({"kinds": "mixed"}, 2),
        ({"kinds": "mixed", "gaps": 0.15}, 3),
        ({"gaps": 0.3}, 1),
        ({"gaps": 0.2, "gaps_by": "values"}, 1),
        ({"gaps": 0.2, "gaps_by": "site"}, 2),
    ],
)
def test_a_simulated_graph_is_found(world, most):
    drawn = simulate(variables=10, degree=1.5, rows=400, seed=1, **world)
    assert evaluate(discover(drawn.data, "site").graph, drawn.graph).shd <= most


@pytest.mark.parametrize("gaps", [0.15, 0.6])
def test_independent_columns_with_gaps_get_no_edge(gaps):
    drawn = simulate(kinds="mixed", variables=20, degree=0, rows=400, gaps=gaps)
    assert not discover(drawn.data, "site").graph.edges


def test_rare_events_that_differ_among_many_sites_get_no_edge():
    rng = np.random.default_rng(0)
    site, risk = rng.integers(100, size=ROWS), rng.normal(-3, 1, 100)
    table = pd.DataFrame({name: coin(rng, risk[site]) for name in "abcd"}).assign(site=site)
    assert not discover(table, "site").graph.edges


def test_a_rare_event_shows_its_cause_as_strongly_as_a_common_one():
    rng = np.random.default_rng(0)
    x, other = rng.normal(size=(2, 40_000))
    events = {
        name: rng.logistic(size=len(x)) < 0.5 * x - cut for name, cut in (("y", 0), ("z", 5.3))
    }
    common, rare = discover(pd.DataFrame({"x": x, "w": other, **events}), root="x").graph.edges
    assert (common.target, rare.target) == ("y", "z")
    assert (common.strength, rare.strength) == pytest.approx((0.24, 0.24), abs=0.06)


@pytest.mark.parametrize("link", [np.positive, np.log1p])
def test_a_count_acts_through_its_value_or_its_logarithm(link):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, ROWS))
    n = rng.poisson(np.exp(0.8 * x))
    result = discover(pd.DataFrame({"x": x, "n": n, "y": 2 * link(n) + noise}), root="x")
    assert arrows(result).keys() == {"xn", "ny"}
    slope = 2 * np.mean(link(n + 1) - link(n))
    assert result.graph.edges[1].weight == pytest.approx(slope, rel=0.05)


def test_gaps_in_a_skewed_cause_do_not_flatten_its_odds_ratio():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=ROWS)
    table = pd.DataFrame({"x": np.where(coin(rng, 0), np.nan, x), "y": coin(rng, 0.7 * x - 1)})
    (edge,) = discover(table, root="x").graph.edges
    assert np.log(edge.odds_ratio) == pytest.approx(0.7, abs=0.12)


def test_a_model_predicts_at_a_site_that_lacks_a_column():
    table = pd.DataFrame(
        np.random.default_rng(0).normal(size=(ROWS, 3)).cumsum(1), columns=[*"abc"]
    )
    model = discover(table, tiers="a < b < c").model
    predicted = model.predict(read_table(table.assign(a=np.nan)))
    assert predicted["b"].isna().all()
    assert predicted["c"].tolist() == pytest.approx(table["b"].tolist(), abs=0.3)


def test_gaps_that_depend_on_two_columns_do_not_join_them():
    rng = np.random.default_rng(0)
    a, b, c, noise = rng.normal(size=(4, ROWS))
    table = pd.DataFrame({"a": a, "b": b, "c": c, "d": np.where(a + b > 0.5, np.nan, c + noise)})
    assert pairs(discover(table)) == {"cd"}
    assert pairs(discover(table, missing="drop")) == {"ab", "cd"}


def test_imputed_cells_do_not_pass_for_sites_that_differ():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(ROWS, 4)).cumsum(axis=1), columns=list("abcd"))
    table = table.mask(rng.random(table.shape) < 0.6).assign(site=np.arange(ROWS) % 8)
    assert "pooled-margins" not in {each.code for each in discover(table, "site").note_records}


@pytest.mark.parametrize("levels", [4, 30])
def test_a_nominal_common_cause_explains_its_effects(levels):
    rng = np.random.default_rng(0)
    level = rng.integers(levels, size=ROWS)
    means = rng.permutation(np.linspace(-2, 2, levels))[level]
    effects = {name: means + rng.normal(size=ROWS) for name in "xy"}
    assert pairs(discover(pd.DataFrame({"g": [f"ward {x}" for x in level], **effects}))) == {
        "gx",
        "gy",
    }


@pytest.mark.parametrize("cuts", [[0], [-1, 0, 1]])
def test_a_link_function_directs_no_arrow(cuts):
    rng = np.random.default_rng(0)
    a = rng.integers(5, size=ROWS)
    table = pd.DataFrame({"a": a, "b": np.digitize(2 * (a - 2) + rng.logistic(size=ROWS), cuts)})
    (edge,) = discover(table, bootstrap=20).graph.edges
    assert (edge.direction, edge.margin, edge.support) == ("ambiguous", 0, 1)
    assert 0.15 < edge.direction_support < 0.85


def test_a_v_structure_or_knowledge_directs_discrete_variables():
    rng = np.random.default_rng(0)
    a, b = coin(rng, 0), coin(rng, 0)
    c = coin(rng, 2 * a + 2 * b - 2)
    table = pd.DataFrame({"a": a, "b": b, "c": c, "d": coin(rng, 3 * c - 1)})
    assert arrows(discover(table)) == dict.fromkeys(["ac", "bc", "cd"], "identified")
    chain = table.drop(columns="b")
    assert set(arrows(discover(chain)).values()) == {"ambiguous"}
    assert arrows(discover(chain, root="a")) == dict.fromkeys(["ac", "cd"], "identified")
    assert set(arrows(discover(chain, outcome="d")).values()) == {"ambiguous", "identified"}


@pytest.mark.parametrize(("cuts", "evidence"), [([0], "two-valued"), ([-1, 1], "misfit")])
def test_the_triangle_that_a_coarse_record_makes_is_not_identified(cuts, evidence):
    a, b, noise, last = np.random.default_rng(0).normal(size=(4, ROWS))
    fine = a + b + noise
    result = discover(
        pd.DataFrame({"a": a, "b": b, "c": np.digitize(fine, cuts), "d": fine + last})
    )
    assert pairs(result) > {"ac", "bc", "cd"}
    assert "identified" not in arrows(result).values()
    assert evidence in {edge.evidence for edge in result.graph.edges}
    assert any("in a triangle with a binary or ordinal" in note for note in result.notes)


def test_perfect_separation_gives_an_edge_with_a_finite_weight():
    x, other = np.random.default_rng(0).normal(size=(2, ROWS))
    (edge,) = discover(pd.DataFrame({"x": x, "y": x > 0, "z": other}), root="x").graph.edges
    assert (edge.source, edge.target) == ("x", "y")
    assert edge.weight == pytest.approx(0.4, abs=0.1)  # the density of x at the cut


def test_a_discrete_variable_is_not_modelled_where_it_is_known_to_be_set():
    rng = np.random.default_rng(0)
    site, x = np.arange(ROWS) % 2, rng.normal(size=ROWS)
    table = pd.DataFrame({"site": site, "x": x, "y": coin(rng, np.where(site, 0, 2 * x))})
    known = {"root": "x", "knowledge": {"targets": {"1": ["y"]}}}
    (edge,), (alone,) = (
        result.graph.edges
        for result in (
            discover(table, "site", **known),
            discover(table[site == 0], "site", root="x"),
        )
    )
    assert edge.strength == pytest.approx(alone.strength, abs=0.01)


def test_the_graph_depends_neither_on_the_columns_order_nor_on_the_levels_names():
    table = simulate(kinds="mixed", variables=10, degree=1.5, rows=300, seed=2).data
    renamed = table.iloc[:, ::-1].map(lambda x: x[::-1] if isinstance(x, str) else x)
    assert arrows(discover(renamed, "site")) == arrows(discover(table, "site"))


def test_a_long_table_is_searched_on_a_sample(monkeypatch):
    monkeypatch.setattr(statistics, "MOST_ROWS", 500)
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROWS)
    result = discover(pd.DataFrame({"x": x, "y": coin(rng, x)}))
    assert pairs(result) == {"xy"}
    assert "With discrete variables, the search used a sample of 500 rows." in result.notes
