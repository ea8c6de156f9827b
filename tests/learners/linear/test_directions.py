import itertools

import numpy as np
import pandas as pd
import pytest

from dicd_cli import discover, read_table, simulate
from dicd_cli.learners.linear.refined.score import new_problem
from dicd_cli.learners.linear.refined.statistics import new_scorer, score_parents


def chain(deviations, rows=500):
    """A site for each row of `deviations`."""
    noise = np.random.default_rng(0).normal(size=(len(deviations), rows, 5)) * deviations[:, None]
    table = pd.DataFrame(noise.reshape(-1, 5).cumsum(axis=1), columns=list("abcde"))
    return table.assign(site=np.arange(len(deviations)).repeat(rows))


def directions(result):
    return {edge.source + edge.target: edge.direction for edge in result.graph.edges}


def test_a_chain_at_one_site_is_all_ambiguous():
    result = discover(chain(np.ones((1, 5)), rows=2000), "site")
    assert [(e.direction, e.margin) for e in result.graph.edges] == [("ambiguous", 0)] * 4
    assert "direction" in result.report["seconds"]


@pytest.mark.parametrize("rows", [2, 3, 5])
def test_many_tiny_sites_that_do_not_differ_identify_nothing(rows):
    result = discover(chain(np.ones((300, 5)), rows), "site")
    assert set(directions(result).values()) == {"ambiguous"}


def test_a_chain_with_shifts_is_all_identified():
    result = discover(chain(1 + 2 * np.eye(5)), "site")
    assert directions(result) == dict.fromkeys(["ab", "bc", "cd", "de"], "identified")
    assert any("assumes no hidden common cause" in note for note in result.notes)


@pytest.mark.parametrize("noise", ["exponential", "uniform", "laplace"])
@pytest.mark.parametrize("names", ["abcd", "dcba", "bdac"])
def test_noise_that_is_not_gaussian_points_ambiguous_arrows_the_right_way(noise, names):
    terms = getattr(np.random.default_rng(0), noise)(size=(3000, 4))
    result = discover(pd.DataFrame(terms.cumsum(axis=1), columns=list(names)))
    assert directions(result) == {a + b: "ambiguous" for a, b in itertools.pairwise(names)}


def test_a_v_structure_identifies_its_arrows_and_those_below():
    a, b, first, second = np.random.default_rng(0).normal(size=(4, 1000))
    table = pd.DataFrame({"a": a, "b": b, "c": a + b + first, "d": a + b + first + second})
    unconfounded = discover(table, confounders="none")
    assert directions(unconfounded) == dict.fromkeys(["ac", "bc", "cd"], "identified")
    # Either of a and b might only share a hidden cause with c.
    assert [e.evidence for e in discover(table).graph.edges] == ["confounding"] * 2 + ["score"]


@pytest.mark.parametrize("seed", range(4))
def test_the_margins_are_those_of_all_graphs(seed):
    dataset = read_table(simulate(variables=5, degree=1.2, shifted=0.2, seed=seed).data, "site")
    scorer = new_scorer(new_problem(dataset.moments, 2 * np.log(len(dataset.values))))
    families = [
        {
            frozenset(chosen): score_parents(scorer, child, np.isin(range(5), chosen))
            for size in range(5)
            for chosen in itertools.combinations(set(range(5)) - {child}, size)
        }
        for child in range(5)
    ]

    def best(cause, effect):
        def lowest(child, earlier):
            needed = {cause} if child == effect else set()
            return min(s for own, s in families[child].items() if needed <= own <= set(earlier))

        return min(
            sum(lowest(child, order[:place]) for place, child in enumerate(order))
            for order in itertools.permutations(range(5))
            if order.index(cause) < order.index(effect)
        )

    result = discover(dataset, sparsity=2)
    assert result.graph.edges
    for edge in result.graph.edges:
        cause, effect = map(dataset.columns.index, (edge.source, edge.target))
        exact = best(effect, cause) - best(cause, effect)
        assert exact - 0.05 < edge.margin < 1.02 * exact + 0.05  # The search is local.


def test_the_published_method_tests_no_direction():
    result = discover(chain(1 + 2 * np.eye(5)), "site", method="published")
    assert set(directions(result).values()) == {"untested"}
