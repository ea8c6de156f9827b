"""Discrete variables and gaps."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize, special, stats

from dicd_cli import discover, read_table
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import Monitor, Task
from dicd_cli.learners.loop import Loop
from dicd_cli.learners.mlp.refined.families import Family, Scorer, ScoringConfig
from dicd_cli.learners.mlp.refined.regressions import Penalties
from dicd_cli.learners.mlp.refined.sample import draw_sample
from dicd_cli.learners.mlp.refined.training import TrainingConfig

TYPES = ["ward=nominal", "grade=ordinal", "visits=count"]


def mixed(rows, seed=0):
    """x bends the chance of `ill`, `grade` and `visits`, and `ward` sets the level of y."""
    rng = np.random.default_rng(seed)
    x, ward = rng.standard_normal(rows), rng.integers(4, size=rows)
    columns = {
        "x": x,
        "ill": (rng.logistic(size=rows) < 4 * np.cos(1.5 * x) - 1).astype(int),
        "grade": np.digitize(3 * np.sin(2 * x) + rng.logistic(size=rows), [-2, 0, 2]),
        "visits": rng.poisson(np.exp(1 + np.abs(x)) * rng.gamma(8, 1 / 8, rows)),
        "ward": ward,
        "y": np.array([0, 2, -2, 0])[ward] + rng.standard_normal(rows),
    }
    return pd.DataFrame(columns)


def with_gaps(table, share):
    return table.mask(np.random.default_rng(1).random(table.shape) < share)


def pairs(result):
    return {(edge.source, edge.target) for edge in result.graph.edges}


def linear_fits(table, kinds, *families):
    """Of variables numbered in the order of their names."""
    dataset = read_table(table, type=kinds)
    sample = draw_sample(Task(dataset, Constraints.none(dataset.variables, 1)), 0, "cpu")
    config = ScoringConfig(TrainingConfig((1,), 0, 0, 0, 0), len(table), 1, 0, Penalties(torch.inf))
    return Scorer(sample, config, Loop(Monitor(None), "")).fit(families, "")


@pytest.mark.parametrize("share", [0, 0.15])
def test_curved_links_into_every_kind_are_found(share):
    found = pairs(discover(with_gaps(mixed(900), share), model="mlp", type=TYPES))
    assert found - {("ward", "y"), ("y", "ward")} == {("x", "ill"), ("x", "grade"), ("x", "visits")}
    assert len(found) == 4


def test_a_nominal_cause_explains_its_effects_however_its_levels_are_numbered():
    table = mixed(500)[["ward", "y"]]
    noise = np.random.default_rng(1).standard_normal(500)
    table["z"] = np.array([2, -1, 2, -2])[table.ward] + noise
    result = discover(table, model="mlp", type=["ward=nominal"])
    assert set(map(frozenset, pairs(result))) == {frozenset({"ward", x}) for x in "yz"}


def test_independent_columns_with_gaps_get_no_edge():
    table = mixed(600).apply(np.random.default_rng(0).permutation)
    table = with_gaps(table, 0.3).assign(site=np.arange(600) % 3)
    table.loc[table.site == 0, ["ward", "x"]] = np.nan
    assert not discover(table, "site", model="mlp", type=TYPES).graph.edges


@pytest.mark.parametrize("column", "abc")
def test_the_column_with_the_gaps_decides_no_edge_and_no_arrow(curved, edges, column):
    table = curved(900)
    table[column] = with_gaps(table[column], 0.5)
    assert edges(discover(table, "site", model="mlp")) == {"ab", "bc"}


def test_a_block_with_kinds_and_gaps_replays_to_the_same_graph(replay_blocks):
    table = with_gaps(mixed(200)[["x", "ill", "visits"]], 0.1).assign(site=np.arange(200) % 2)
    settings = {"model": "mlp", "device": "cpu", "type": ["visits=count"]}
    plain = discover(table, "site", **settings)
    replay_blocks()
    assert plain.graph.edges and discover(table, "site", **settings).graph == plain.graph


@pytest.mark.parametrize("kind", ["nominal", "ordinal"])
def test_a_chains_loss_is_twice_the_entropy_and_importance_twice_the_information(kind):
    rng = np.random.default_rng(0)
    a = rng.integers(3, size=4000)
    table = pd.DataFrame({"a": a, "b": rng.binomial(3, np.array([0.5, 0.35, 0.6])[a])})
    alone, given = linear_fits(table, ["a=nominal", f"b={kind}"], Family(1, ()), Family(1, (0,)))
    of_b, of_a, joint = (stats.entropy(table.value_counts(x)) for x in ("b", "a", ["a", "b"]))
    assert alone.score == pytest.approx(2 * of_b, abs=0.002)
    assert given.score == pytest.approx(2 * (joint - of_a), abs=0.002)
    assert given.importances[0] == pytest.approx(2 * (of_a + of_b - joint), rel=0.05)


def test_a_counts_loss_is_that_of_a_negative_binomial_regression():
    rng = np.random.default_rng(0)
    a = rng.standard_normal(3000)
    b = rng.poisson(np.exp(1 + 0.7 * a) * rng.gamma(3, 1 / 3, 3000))

    def loss(intercept, slope, log_size):
        chances = special.expit(log_size - intercept - slope * a)
        return -2 * stats.nbinom.logpmf(b, np.exp(log_size), chances).mean()

    full = optimize.minimize(lambda x: loss(*x), np.zeros(3)).fun
    null = optimize.minimize(lambda x: loss(x[0], 0, x[1]), np.zeros(2)).fun
    (fit,) = linear_fits(pd.DataFrame({"a": a, "b": b}), ["b=count"], Family(1, (0,)))
    assert fit.score == pytest.approx(full, abs=0.005)
    assert fit.importances[0] == pytest.approx(null - full, rel=0.1)


def test_a_long_tail_inflates_no_importance_for_a_count():
    rng = np.random.default_rng(0)
    counts = np.append(rng.poisson(np.exp(1 + 1.3 * rng.standard_normal(599))), 10_000)
    table = pd.DataFrame(rng.standard_normal((600, 60))).add_prefix("x").assign(a=counts)
    fits = linear_fits(table, ["a=count"], *(Family(0, (x,)) for x in range(1, 61)))
    assert 600 * np.mean([sum(fit.importances.values()) for fit in fits]) < 2  # χ² has mean 1


def test_a_perfect_separation_explains_nearly_all_and_no_more():
    a = np.random.default_rng(0).standard_normal(500)
    (fit,) = linear_fits(pd.DataFrame({"a": a, "b": a > 0}), [], Family(1, (0,)))
    assert 0 < fit.score < 0.2 and 1.2 < fit.importances[0] < 2 * np.log(2)


def test_an_edge_pays_for_the_rows_in_which_its_ends_are_not_seen_together():
    a, noise = np.random.default_rng(0).standard_normal((2, 2000))
    table = pd.DataFrame({"a": np.where(np.arange(2000) % 4, np.nan, a), "b": a + noise})
    a_alone, b_alone, forward, backward = linear_fits(
        table, [], Family(0, ()), Family(1, ()), Family(1, (0,)), Family(0, (1,))
    )
    assert forward.multiples[0] == backward.multiples[1] == 4
    assert forward.importances[0] == pytest.approx(np.log(2), abs=0.1)
    assert a_alone.score + forward.score == pytest.approx(b_alone.score + backward.score, abs=0.02)
