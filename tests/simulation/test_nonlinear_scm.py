import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import skew

from dicd_cli import InputError, simulate
from dicd_cli.simulation.nonlinear import nonlinear_scm, paper_mlp_scm
from dicd_cli.simulation.recipe import PRESETS, Recipe
from dicd_cli.simulation.sampling import check_tails

MECHANISMS = ["network", "sums"]
KINDS = [{"preset": "paper-mlp"}, {"model": "mlp"}, {"model": "mlp", "mechanism": "sums"}]


def own_scm(**choices):
    return nonlinear_scm(Recipe("mlp", **choices), np.random.default_rng(1))


def draw(scm, environment, rows=10_000):
    """Columns in causal order. A hidden variable is 0."""
    values = np.zeros((rows, len(scm.terms)))
    rng = np.random.default_rng(environment)
    values[:, scm.shown] = scm.sample(environment, rows, "gaussian", rng)
    return values


@pytest.mark.parametrize(("graph", "edges"), [("er", 40), ("sf", 30)])
def test_the_papers_sizes(graph, edges):
    drawn = simulate(preset="paper-mlp", graph=graph)
    assert drawn.data["site"].value_counts().tolist() == [1000, 1000]
    assert drawn.graph.nodes == tuple(drawn.data.columns[1:])
    assert [edge.weight for edge in drawn.graph.edges] == [None] * edges
    assert nx.is_directed_acyclic_graph(drawn.graph.to_networkx())


def test_half_of_the_papers_variables_have_a_hidden_parent_of_their_own():
    recipe = Recipe("mlp", variables=11, environments=3)
    scm = paper_mlp_scm(recipe, np.random.default_rng(0))
    assert sorted(scm.shown) == list(range(5, 16))
    hidden = [term.parents[term.parents < 5].tolist() for own in scm.terms for term in own]
    assert sorted(filter(None, hidden)) == [[0], [1], [2], [3], [4]]
    np.testing.assert_array_equal(scm.noise_scales[:, :5].T, [[0.2, 0.4, 0.6]] * 5)


@pytest.mark.parametrize(("environment", "deviation"), [(0, 0.2), (1, 0.4)])
def test_the_residual_of_each_of_the_papers_mechanisms(environment, deviation):
    scm = paper_mlp_scm(PRESETS["paper-mlp"], np.random.default_rng(0))
    values = draw(scm, environment)
    # Hidden parents drawn afresh must miss the mechanism by as much as two such draws differ.
    twins = np.stack([values, values])
    twins[:, :, :5] = np.random.default_rng(9).normal(0, deviation, (2, len(values), 5))
    for effect in scm.shown:
        outputs = np.zeros((2, len(values)))
        for term in scm.terms[effect]:
            first, second = term.function.first, term.function.second
            sizes = np.abs([*first, second])
            assert sizes.shape[1] == 100 and 0.5 <= sizes.min() < sizes.max() <= 2
            outputs = expit(twins[:, :, term.parents] @ first) @ second
        residual = values[:, effect] - outputs[0]
        assert abs(residual.mean()) < 0.04 * residual.std()
        assert residual.var() == pytest.approx(1 + np.var(outputs[1] - outputs[0]), rel=0.08)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_variables_are_standardised(mechanism):
    values = draw(own_scm(mechanism=mechanism, degree=1, shifted=0), 0, 40_000)
    np.testing.assert_allclose(values.mean(axis=0), 0, atol=0.04)
    np.testing.assert_allclose(values.std(axis=0), 1, atol=0.1)


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("shift", ["variance", "mean", "hard"])
def test_the_same_functions_hold_in_every_environment(mechanism, shift):
    scm = own_scm(mechanism=mechanism, shift=shift, environments=3)
    assert np.ptp(scm.noise_scales + scm.noise_means, axis=0).astype(bool).sum() == 5
    for environment in range(3):
        values = draw(scm, environment)
        for effect, terms in enumerate(scm.terms):
            acting = () if scm.intervened[environment, effect] else terms
            noise = values[:, effect] - sum(term(values) for term in acting)
            noise -= scm.noise_means[environment, effect]
            noise /= scm.noise_scales[environment, effect]
            np.testing.assert_allclose([noise.mean(), noise.std()], [0, 1], atol=0.04)


def test_each_term_of_a_sum_is_one_edge_with_the_size_of_a_weight():
    scm = own_scm(mechanism="sums", shifted=0)
    values = draw(scm, 0, 40_000)
    sizes = [
        term(values).std() / scm.noise_scales[0, effect]
        for effect, terms in enumerate(scm.terms)
        for term in terms
    ]
    assert len(sizes) == len(scm.graph().edges) == 20
    assert 0.45 < min(sizes) < 1 < max(sizes) < 2.2


@pytest.mark.parametrize("kind", KINDS)
def test_the_truth_joins_the_columns_that_depend_on_each_other(kind):
    drawn = simulate(**kind, variables=6, degree=1 / 6, rows=[4000, 10])
    bins = drawn.data[:4000].drop(columns="site").apply(pd.qcut, q=8, labels=False)
    links = {
        frozenset((one, other)): bins[one].groupby(bins[other]).mean().std()
        for one in bins
        for other in bins
        if one < other
    }
    (edge,) = drawn.graph.edges
    assert max(links, key=links.get) == {edge.source, edge.target}


@pytest.mark.parametrize(("noise", "expected"), [(None, 1.14), ("gaussian", 0)])
def test_sums_have_skewed_noise_unless_told_otherwise(noise, expected):
    drawn = simulate(model="mlp", mechanism="sums", degree=0, shifted=0, noise=noise, rows=4000)
    assert skew(drawn.data["x1"]) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("kind", KINDS)
def test_rows_and_units_leave_the_scm_as_it_was(kind):
    plain = simulate(**kind, rows=50, rescale=False)
    rescaled = simulate(**kind, rows=5, rescale=True)
    assert plain.graph == rescaled.graph
    units = rescaled.data.iloc[:5, 1:] / plain.data.iloc[:5, 1:]
    np.testing.assert_allclose(units / units.iloc[0], 1)
    assert units.iloc[0].max() > 10 * units.iloc[0].min()
    assert simulate(**kind, rows=5).data.equals(rescaled.data) == ("preset" not in kind)


@pytest.mark.parametrize("kind", KINDS)
def test_the_place_of_a_column_does_not_tell_the_order(kind):
    graph = simulate(**kind, variables=60, rows=2).graph
    assert 0.35 < np.triu(graph.weights()).sum() / len(graph.edges) < 0.65


def test_hidden_units_are_never_held_for_all_rows():
    scm = paper_mlp_scm(Recipe("mlp", variables=2, degree=0.5), np.random.default_rng(0))
    tracemalloc.start()
    scm.sample(0, 100_000, "gaussian", np.random.default_rng(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * 100 * 8 / 3


def test_an_overflow_is_an_error_and_ordinary_tails_pass():
    assert check_tails(pd.DataFrame({"a": [1.0, -2.0, 50.0]})) == ()
    with pytest.raises(InputError, match=r"overflow in 'b'.*--degree"):
        check_tails(pd.DataFrame({"a": [1.0, 2.0], "b": [1.0, np.nan]}))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mechanism": "network"}, "--mechanism has no meaning"),
        ({"model": "mlp", "mechanism": "sum"}, "Did you mean 'sums'"),
        ({"model": "mlp", "preset": "toy"}, "implies --model linear"),
        ({"preset": "paper-mlp", "mechanism": "sums"}, "fixes --mechanism"),
        ({"preset": "paper-mlp", "noise": "gumbel"}, "fixes --noise"),
        ({"preset": "paper-mlp", "environments": 11}, "paper-mlp has at most 10"),
    ],
)
def test_bad_arguments_name_their_flag(arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(**arguments)
