"""A linear Gaussian model with latent variables, fitted to a covariance matrix by EM.

Each node is a weighted sum of its parents plus independent noise. The E step finds the second
moments of all nodes given the observed ones, and the M step regresses each node on its parents
(Rubin and Thayer 1982, for any acyclic graph). The latents are rescaled to variance 1 in between,
which leaves the likelihood as it is and speeds convergence.
"""

from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places

# EM stops when no node's noise moves by this share of its variance in a round.
_TOLERANCE = 1e-6

# This share of each variance is added as noise, so that singular covariances can be fitted.
_RIDGE = 1e-7

# The latents' posterior variance at the start. Any positive value will do; 0 is a fixed point.
_START_VARIANCE = 0.3


@dataclass(frozen=True, eq=False)
class LatentModel:
    """The first `observed` nodes are the columns, and the rest are latent."""

    weights: Floats  # (nodes, nodes); row is cause
    variances: Floats  # (nodes,), of each node's noise
    observed: int

    def implied_covariance(self) -> Floats:
        """Of the observed nodes."""
        effects = self._total_effects()[:, : self.observed]
        covariance: Floats = effects.T * self.variances @ effects
        return covariance

    def posterior(self) -> tuple[Floats, Floats]:
        """The latents' means as weights on the centred columns, and their covariance.

        The shapes are (latents, observed) and (latents, latents).
        """
        # The latents' rows of the joint precision (I - W) diag(1 / variances) (I - W)ᵀ.
        count = self.observed
        scaled = np.eye(len(self.weights) - count, len(self.weights), count) - self.weights[count:]
        scaled /= self.variances
        causes = np.flatnonzero(self.weights.any(1))
        precision = scaled.copy()
        precision[:, causes] -= scaled @ self.weights[causes].T
        covariance = np.linalg.inv(precision[:, count:]).astype(float)
        return -covariance @ precision[:, :count], covariance

    def _total_effects(self) -> Floats:
        """Of each node's noise (row) on each node."""
        return np.linalg.inv(np.eye(len(self.weights)) - self.weights).astype(float)


def fit_latent_model(
    covariance: Floats, adjacency: Mask, *, rounds: int = 200, least_noise: float = 0.0
) -> LatentModel:
    """The maximum-likelihood fit, or as near as `rounds` of EM come. Each latent has variance 1.

    `adjacency` is acyclic, with row as cause, and its first nodes are those of `covariance`.
    `least_noise` is a floor for every noise variance. A latent's sign is arbitrary.
    """
    count, nodes = len(covariance), len(adjacency)
    units = np.ones(nodes)
    units[:count] = np.where(covariance.diagonal() > 0, covariance.diagonal(), 1)
    floors = np.maximum(_RIDGE * units, least_noise)
    covariance = covariance + np.diag(_RIDGE * units[:count])
    families = _families(adjacency)

    moments = np.pad(covariance, (0, nodes - count))
    means = _principal_components(covariance, adjacency)
    uncertainty = _START_VARIANCE * np.eye(nodes - count)
    before = np.zeros(nodes)
    for _ in range(rounds):
        cross = means @ covariance
        among = cross @ means.T + uncertainty
        scales = np.sqrt(among.diagonal())[:, None]
        moments[count:] = np.hstack([cross, among / scales.T]) / scales
        moments[:, count:] = moments[count:].T
        weights, variances = _regress(moments, families)
        model = LatentModel(weights, np.maximum(variances, floors), count)
        if (np.abs(model.variances - before) < _TOLERANCE * units).all():
            break
        before = model.variances
        means, uncertainty = model.posterior()
    return _with_unit_latents(model)


def _families(adjacency: Mask) -> list[tuple[Places, Places]]:
    """For each number of parents: the nodes that have so many, and a row of parents for each."""
    counts = adjacency.sum(0)
    groups = [np.flatnonzero(counts == count) for count in np.unique(counts[counts > 0])]
    return [(own, np.nonzero(adjacency.T[own])[1].reshape(len(own), -1)) for own in groups]


def _principal_components(covariance: Floats, adjacency: Mask) -> Floats:
    """The start, (latents, observed): each latent is the first component of its children.

    Children with no other latent parent are preferred. Latents with the same children take
    successive components, since EM would never part two that start equal.
    """
    count, nodes = len(covariance), len(adjacency)
    deviations = np.sqrt(covariance.diagonal())
    correlations = covariance / np.outer(deviations, deviations)
    pure = adjacency & (adjacency[count:].sum(0) == 1)
    below: dict[int, list[int]] = {
        node: (np.flatnonzero(adjacency[node, count:]) + count).tolist()
        for node in range(count, nodes)
    }
    sums = np.eye(nodes, count)
    for node in TopologicalSorter(below).static_order():
        children = sums[pure[node] if pure[node].any() else adjacency[node]]
        twins = (adjacency[count:node] == adjacency[node]).all(1).sum()
        if twins < len(children):
            sizes, directions = np.linalg.eigh(children @ correlations @ children.T)
            size = max(sizes[-1 - twins], _RIDGE)
            sums[node] = directions[:, -1 - twins] @ children / np.sqrt(size)
    means: Floats = sums[count:] / deviations
    return means


def _regress(moments: Floats, families: list[tuple[Places, Places]]) -> tuple[Floats, Floats]:
    """Each node's weights on its parents, and its residual variance."""
    weights, variances = np.zeros(moments.shape), moments.diagonal().copy()
    for children, parents in families:
        cross = moments[parents, children[:, None]]
        among = moments[parents[:, :, None], parents[:, None]]
        slopes = np.linalg.solve(among, cross[:, :, None])[:, :, 0]
        weights[parents, children[:, None]] = slopes
        variances[children] -= (slopes * cross).sum(1)
    return weights, variances


def _with_unit_latents(model: LatentModel) -> LatentModel:
    """The same distribution of the columns, from latents whose implied variance is exactly 1."""
    scales = np.sqrt(model.variances @ model._total_effects() ** 2)
    scales[: model.observed] = 1
    weights = model.weights * scales[:, None] / scales
    return LatentModel(weights, model.variances / scales**2, model.observed)
