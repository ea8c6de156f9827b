"""The linear model of a graph with latents, fitted to one covariance matrix."""

from collections.abc import Iterable
from dataclasses import replace
from graphlib import TopologicalSorter

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.deadlines import check_deadline
from dicd_cli.model.sem import LEAST_VARIANCE, Sample, Sem, Structure, completed, regressed

# EM stops when no column's noise moves by this share of its variance in a round.
_TOLERANCE = 1e-6

# The latents' posterior variance at the start. Any positive value will do; 0 is a fixed point.
_START_VARIANCE = 0.3


def fit_latent_model(
    covariance: Floats, adjacency: Mask, *, rounds: int = 200, least_noise: float = 0.0
) -> Sem:
    """The maximum-likelihood fit, or as near as `rounds` of EM come. Each latent has variance 1.

    `adjacency` is acyclic, with row as cause, and its first nodes are those of `covariance`.
    `least_noise` is a floor for every noise variance. The model has one group, of one row.
    """
    count, nodes = len(covariance), len(adjacency)
    units = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1))
    # With this much more noise, singular covariances can be fitted.
    correlations = covariance / np.outer(units, units) + LEAST_VARIANCE * np.eye(count)
    sample = Sample(np.ones(1), correlations[None], np.zeros((1, count)))
    every = np.ones((1, nodes), bool)
    means = _principal_components(correlations, adjacency).T[None]
    start = completed(sample.covariances, means, _START_VARIANCE * np.eye(nodes - count))
    model = regressed(sample, Structure(adjacency, every, every, ~every), start)
    model = model.by_em(rounds - 1, _TOLERANCE)
    check_deadline()

    factors = np.append(units, 1 / np.linalg.norm(model.total_effects()[0, :, count:], axis=0))
    model = oriented(model).rescaled(factors)
    return replace(
        model,
        sample=sample._replace(covariances=covariance[None]),
        variances=model.variances.clip(least_noise),
    )


def oriented(model: Sem) -> Sem:
    """Each latent rises with most of its columns, or else of its other children.

    In a tie their loadings decide. The observed nodes must be standardised.
    """
    count, weights = model.observed, model.weights[0]
    signs, adjacency = np.ones(len(weights)), model.structure.adjacency
    for latent in _from_below(adjacency, count):
        children = slice(count) if adjacency[latent, :count].any() else slice(None)
        own = (weights[latent] * signs)[children]
        signs[latent] = np.sign(np.sign(own).sum() or own.sum()) or 1
    return model.rescaled(signs)


def _from_below(adjacency: Mask, count: int) -> Iterable[int]:
    """The latents, which follow `count` observed nodes, each after the latents that it causes."""
    below = {
        node: (np.flatnonzero(adjacency[node, count:]) + count).tolist()
        for node in range(count, len(adjacency))
    }
    return TopologicalSorter(below).static_order()


def _principal_components(correlations: Floats, adjacency: Mask) -> Floats:
    """The start, (latents, observed): each latent is the first component of its children.

    Children with no other latent parent are preferred. Latents with the same children take
    successive components, since EM would never part two that start equal.
    """
    count, nodes = len(correlations), len(adjacency)
    pure = adjacency & (adjacency[count:].sum(0) == 1)
    sums = np.eye(nodes, count)
    for node in _from_below(adjacency, count):
        children = sums[pure[node] if pure[node].any() else adjacency[node]]
        twins = (adjacency[count:node] == adjacency[node]).all(1).sum()
        if twins < len(children):
            sizes, directions = np.linalg.eigh(children @ correlations @ children.T)
            size = max(sizes[-1 - twins], LEAST_VARIANCE)
            sums[node] = directions[:, -1 - twins] @ children / np.sqrt(size)
    return sums[count:]
