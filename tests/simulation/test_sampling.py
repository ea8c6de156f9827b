from typing import get_args

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dicd_cli import InputError, simulate
from dicd_cli.choices import Noise


def residuals(drawn):
    """The noise terms, by site, under the true coefficients."""
    values = drawn.data.drop(columns="site")
    return (values - values.to_numpy() @ drawn.graph.weights()).groupby(drawn.data["site"])


@pytest.mark.parametrize(
    ("graph", "variables", "edges"), [("er", 10, 40), ("sf", 10, 30), ("sf", 50, 190)]
)
def test_the_papers_graphs(graph, variables, edges):
    drawn = simulate(preset="paper-linear", graph=graph, variables=variables)
    assert len(drawn.graph.edges) == edges
    assert nx.is_directed_acyclic_graph(drawn.graph.to_networkx())
    assert all(0.5 <= abs(edge.weight) <= 2 for edge in drawn.graph.edges)
    assert drawn.data["site"].value_counts().tolist() == [200] * 5


def test_scale_free_hubs_have_many_parents():
    adjacency = simulate(graph="sf", variables=100, degree=4).graph.weights() != 0
    assert adjacency.sum(axis=1).max() == 4
    assert adjacency.sum(axis=0).max() > 25


def test_the_papers_noise():
    variances = residuals(simulate(preset="paper-linear", rows=40_000, seed=3)).var().to_numpy()
    shifted = variances[-1] > 1.15
    assert shifted.sum() == 3
    np.testing.assert_allclose(variances[:, ~shifted], 1, atol=0.04)
    expected = 1 + np.outer(np.square([0.2, 0.4, 0.6, 0.8, 1]), variances[-1, shifted] - 1)
    np.testing.assert_allclose(variances[:, shifted], expected, rtol=0.04)


def test_the_toy_is_table_1():
    drawn = simulate(preset="toy", rows=40_000)
    weights = {edge.source + edge.target: edge.weight for edge in drawn.graph.edges}
    assert weights == {"XA": 1, "XB": 1, "YB": 0.5, "XC": 0.5, "AY": 0.25}
    expected = [[1, 1, variance, variance, 1] for variance in (1, 2, 4)]
    np.testing.assert_allclose(residuals(drawn).var(), expected, rtol=0.04)


@pytest.mark.parametrize("rescale", [None, False])
def test_the_default_scm_does_not_leak_the_order(rescale):
    hints = []
    for seed in range(30):
        drawn = simulate(variables=20, seed=seed, rescale=rescale)
        variance, place = drawn.data.var(numeric_only=True), drawn.data.columns.get_loc
        hints += [
            (
                variance[e.source] < variance[e.target],
                place(e.source) < place(e.target),
                e.source < e.target,
            )
            for e in drawn.graph.edges
        ]
    np.testing.assert_allclose(np.mean(hints, axis=0), 0.5, atol=0.07)


@pytest.mark.parametrize(
    ("noise", "skew"), [*zip(get_args(Noise), (0, 0, 0, 2, 1.14), strict=True)]
)
def test_noise_families_differ_in_shape_and_not_in_size(noise, skew):
    drawn = simulate(variables=2, degree=0, shifted=0, noise=noise, rows=20_000, rescale=False)
    column = drawn.data["x1"]
    np.testing.assert_allclose([column.mean(), column.var()], [0, 1], atol=0.03)
    assert column.skew() == pytest.approx(skew, abs=0.1)


def test_each_kind_of_shift_changes_what_it_names():
    def spreads(shift):
        noise = residuals(simulate(shift=shift, rows=20_000, rescale=False))
        return (noise.mean().std() > 0.05).sum(), (np.log(noise.std()).std() > 0.03).sum()

    assert spreads("variance") == (0, 5)
    assert spreads("mean") == (5, 0)


def test_a_hard_intervention_cuts_the_parents_off():
    drawn = simulate(variables=2, degree=0.5, shift="hard", shifted=1, environments=3, rows=5000)
    links = [abs(rows["x1"].corr(rows["x2"])) for _, rows in drawn.data.groupby("site")]
    assert links[0] > 0.3
    assert sorted(link < 0.05 for link in links[1:]) == [False, True]


def test_rows_may_be_unequal():
    sizes = simulate(rows=[30, 5, 60]).data["site"].value_counts().to_dict()
    assert sizes == {"site1": 30, "site2": 5, "site3": 60}


def test_the_seed_decides_everything():
    pd.testing.assert_frame_equal(simulate(seed=4).data, simulate(seed=4).data)
    assert simulate(seed=4, rows=10).graph == simulate(seed=4).graph != simulate(seed=5).graph


@pytest.mark.parametrize("variables", [2, 3, 4])
def test_the_default_degree_fits_a_small_graph(variables):
    assert len(simulate(variables=variables).graph.edges) == variables * (variables - 1) // 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"variables": 1}, "--variables"),
        ({"degree": 5}, "--degree 4.5 or less"),
        ({"degree": float("nan")}, "--degree"),
        ({"graph": "sf", "degree": 1.5}, "whole --degree"),
        ({"noise": "gausian"}, "Did you mean 'gaussian'"),
        ({"rows": [10, 20], "environments": 3}, "2 sizes"),
        ({"rows": 0}, "--rows"),
        ({"shifted": 2}, "--shifted"),
        ({"seed": -1}, "--seed"),
        ({"preset": "toy", "variables": 8}, "toy fixes --variables"),
        ({"preset": "paper-linear", "shift": "mean"}, "fixes --shift"),
        ({"preset": "paper-linear", "environments": 11}, "at most 10"),
    ],
)
def test_bad_arguments_name_their_flag(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(**arguments)
