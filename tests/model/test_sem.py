"""The engine against the textbook formulas, which invert whole covariance matrices."""

from dataclasses import replace

import numpy as np
import pytest

from dicd_cli.model import sem
from dicd_cli.model.sem import Sample, Sem, Structure

OBSERVED, NODES, GROUPS = 7, 9, 3
EDGES = [(0, 1), (1, 4), (2, 5), *((7, x) for x in (1, 2, 3, 6)), *((8, x) for x in (0, 4, 5, 6))]


def model(seed, prior=0.0):
    """With the sample that it implies."""
    rng, adjacency = np.random.default_rng(seed), np.zeros((NODES, NODES), bool)
    adjacency[tuple(np.transpose(EDGES))] = True
    weights = np.tile(adjacency * rng.uniform(0.5, 1, adjacency.shape), (GROUPS, 1, 1))
    every = np.ones((GROUPS, NODES), bool)
    free = every.copy()
    free[0, OBSERVED:] = False
    blank = Sample(np.array([900.0, 500, 300]), np.zeros((GROUPS, OBSERVED, OBSERVED)), None)
    true = Sem(
        blank, Structure(adjacency, every, free, ~every), weights, rng.uniform(0.5, 2, free.shape)
    )
    sample = Sample(blank.rows, true.implied_covariances(), np.full((GROUPS, OBSERVED), prior))
    return replace(true, sample=sample)


def textbook_deviance(fit):
    implied, (rows, found, _) = fit.implied_covariances(), fit.sample
    return rows @ (np.linalg.slogdet(implied)[1] + np.linalg.solve(implied, found).trace(0, 1, 2))


def moved(fit, group, step):
    """By a step in each weight and then in each log variance."""
    weights, variances = fit.weights.copy(), fit.variances.copy()
    weights[group][fit.structure.adjacency] += step[: len(EDGES)]
    variances[group] *= np.exp(step[len(EDGES) :])
    return replace(fit, weights=weights, variances=variances)


@pytest.mark.parametrize("seed", range(3))
def test_the_deviance_is_that_of_the_measured_columns(seed):
    wrong = replace(model(seed), sample=model(seed + 10).sample)
    assert wrong.deviance == pytest.approx(textbook_deviance(wrong))


@pytest.mark.parametrize("prior", [0, 0.01])
def test_the_gradient_matches_finite_differences(prior):
    wrong, steps = (
        replace(model(0), sample=model(1, prior).sample),
        1e-6 * np.eye(len(EDGES) + NODES),
    )
    gradients = wrong.quadratic(*np.nonzero(wrong.structure.adjacency)).gradients
    for group in range(GROUPS):
        rises = [
            moved(wrong, group, x).objective - moved(wrong, group, -x).objective for x in steps
        ]
        np.testing.assert_allclose(gradients[group], np.divide(rises, -4e-6), atol=1e-3)


def test_the_information_is_the_curvature_at_the_truth():
    true, rng = model(0), np.random.default_rng(0)
    information = true.quadratic(*np.nonzero(true.structure.adjacency)).information
    for group, step in enumerate(1e-3 * rng.normal(size=(GROUPS, len(EDGES) + NODES))):
        rise = np.mean([moved(true, group, x).deviance for x in (step, -step)]) - true.deviance
        assert rise == pytest.approx(step @ information[group] @ step, rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_fit_finds_the_true_weights(seed):
    true = model(seed)
    start = replace(true, weights=0.3 * (true.weights != 0), variances=np.ones((GROUPS, NODES)))
    fit = start.with_edges(start.structure.adjacency).fitted()
    assert fit.deviance == pytest.approx(true.deviance, abs=0.1)
    np.testing.assert_allclose(fit.weights[:, :OBSERVED], true.weights[:, :OBSERVED], atol=0.01)


def test_a_large_model_comes_near_by_em(monkeypatch):
    monkeypatch.setattr(sem, "MOST_SCORED", 0)
    true = model(0)
    start = replace(true, weights=0.3 * (true.weights != 0))
    assert start.fitted().deviance - true.deviance < (start.deviance - true.deviance) / 50


def test_a_group_with_its_own_weights_leaves_the_shared_ones_alone():
    true = model(0)
    true.weights[2, :, 4] = 0
    cut = replace(
        true, sample=true.sample._replace(covariances=replace(true).implied_covariances())
    )
    own = np.zeros((GROUPS, NODES), bool)
    own[2, 4] = True
    start = replace(cut, weights=model(0).weights).restructured(own_weights=own)
    fit = start.with_edges(start.structure.adjacency).fitted()
    np.testing.assert_allclose(fit.weights[:, 1, 4], true.weights[:, 1, 4], atol=0.01)
