import numpy as np
import pytest

from dicd_cli.model.latent import fit_latent_model
from dicd_cli.model.sem import Sample, Sem, Structure

# Each has 8 columns, nodes 0 to 7, and maps a cause to its effects.
GRAPHS = {
    "hierarchy": {8: [0, 1, 2], 9: [2, 3, 4], 10: [5, 6, 7], 11: [8, 9, 10]},
    "edges among columns": {8: [0, 1, 2, 3, 4], 0: [1, 5], 5: [6], 4: [6]},
    "columns cause a latent": {0: [8], 1: [8], 8: [2, 3, 4], 4: [9], 9: [5, 6, 7]},
    "the same children": {8: range(8), 9: range(8)},
    "no pure child": {8: range(8), 9: range(4), 10: range(4, 8)},
    "one child or none": {8: [0, 1, 2], 9: [3], 3: [10], 11: []},
    "no latents": {0: [1, 2], 1: [2], 7: []},
}


def random_model(name):
    nodes = max(max([cause, *effects]) for cause, effects in GRAPHS[name].items()) + 1
    rng, weights = np.random.default_rng(0), np.zeros((nodes, nodes))
    for cause, effects in GRAPHS[name].items():
        signs = rng.choice([-1, 1], len(effects))
        weights[cause, list(effects)] = signs * rng.uniform(0.6, 1, len(effects))
    every, sample = np.ones((1, nodes), bool), Sample(np.ones(1), np.eye(8)[None], np.zeros((1, 8)))
    structure = Structure(weights != 0, every, every, ~every)
    return Sem(sample, structure, weights[None], rng.uniform(0.5, 1, (1, nodes)))


def joint_covariance(model):
    effects = np.linalg.inv(np.eye(len(model.weights[0])) - model.weights[0])
    return effects.T @ np.diag(model.variances[0]) @ effects


@pytest.mark.parametrize("name", GRAPHS)
def test_the_posterior_is_the_conditional_gaussian(name):
    model = random_model(name)
    joint = joint_covariance(model)
    slopes = np.linalg.solve(joint[:8, :8], joint[:8, 8:]).T
    (means,), (covariance,) = model.posterior
    np.testing.assert_allclose(model.implied_covariances()[0], joint[:8, :8], atol=1e-10)
    np.testing.assert_allclose(means.T, slopes, atol=1e-10)
    np.testing.assert_allclose(covariance, joint[8:, 8:] - slopes @ joint[:8, 8:], atol=1e-10)


@pytest.mark.parametrize("name", GRAPHS)
def test_the_true_graph_reproduces_the_covariance_in_any_units(name):
    true, units = random_model(name), np.outer(*[np.logspace(-6, 6, 8)] * 2)
    fit = fit_latent_model(true.implied_covariances()[0] * units, true.structure.adjacency)
    np.testing.assert_allclose(
        fit.implied_covariances()[0] / units, true.implied_covariances()[0], atol=0.02
    )
    np.testing.assert_allclose(joint_covariance(fit).diagonal()[8:], 1)
    assert not fit.weights[true.weights == 0].any()


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("rank", [0, 1, 3])
def test_a_singular_covariance_gets_a_finite_fit(name, rank):
    rows = np.random.default_rng(0).normal(size=(rank, 8))
    rows[:, 1], rows[:, 7] = rows[:, 0], 0
    fit = fit_latent_model(rows.T @ rows, random_model(name).structure.adjacency)
    assert all(np.isfinite(each).all() for each in (fit.implied_covariances()[0], *fit.posterior))
