"""The nearest simple structure, for tables in which no hierarchy holds exactly.

Questionnaire items share wording and load a little on every trait, so pairs of them mislead.
A factor model pools all the correlations, and each node goes to the factor that it lies along.
"""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from dicd_cli.arrays import Floats, Places
from dicd_cli.learners.latent.refined.jacobian import Nodes
from dicd_cli.learners.latent.refined.merging import Cluster

# A factor must explain more than two nodes that correlate at 0.2 would.
_LEAST_EIGENVALUE = 1.2

_LEAST_UNIQUENESS = 0.02
_ROUNDS = 50


def count_factors(nodes: Nodes) -> int:
    """The eigenvalues that stand above 1 and above the Marchenko-Pastur edge of those below."""
    eigenvalues = np.linalg.eigvalsh(nodes.correlations)[::-1]
    for count, eigenvalue in enumerate(eigenvalues):
        edge = 1 + math.sqrt((len(eigenvalues) - count) / nodes.free_rows)
        if eigenvalue < max(_LEAST_EIGENVALUE, edge, edge**2 * eigenvalues[count:].mean()):
            break
    return min(count, len(eigenvalues) // 2)


def simple_structure(correlations: Floats, count: int) -> tuple[list[Cluster], Floats]:
    """`count` clusters of two nodes or more, and each node's cosine with each of them."""
    loadings = _loadings(correlations, count)
    directions = loadings / np.linalg.norm(loadings, axis=1, keepdims=True)
    axes = _varimax(directions)
    for _ in range(_ROUNDS):
        labels = _assign(np.abs(directions @ axes))
        members = [directions[labels == factor] for factor in range(count)]
        before, axes = axes, np.array([np.linalg.svd(each, False)[2][0] for each in members]).T
        if np.array_equal(before, axes):
            break
    clusters = [tuple(np.flatnonzero(labels == factor).tolist()) for factor in range(count)]
    order = sorted(range(count), key=clusters.__getitem__)
    return [clusters[factor] for factor in order], np.abs(directions @ axes)[:, order]


def _loadings(correlations: Floats, count: int) -> Floats:
    """Maximum likelihood, by turns in the loadings and the unique variances."""
    uniqueness = np.full(len(correlations), 0.5)
    for _ in range(_ROUNDS):
        scales = np.sqrt(uniqueness)
        eigenvalues, vectors = np.linalg.eigh(correlations / np.outer(scales, scales))
        sizes = np.sqrt(np.maximum(eigenvalues[-count:] - 1, _LEAST_UNIQUENESS))
        loadings: Floats = scales[:, None] * vectors[:, -count:] * sizes
        uniqueness = np.maximum(1 - (loadings**2).sum(1), _LEAST_UNIQUENESS)
    return loadings


def _varimax(loadings: Floats) -> Floats:
    rotation = np.eye(loadings.shape[1])
    for _ in range(_ROUNDS):
        turned = loadings @ rotation
        left, _, right = np.linalg.svd(loadings.T @ (turned**3 - turned * (turned**2).mean(0)))
        rotation = left @ right
    return rotation


def _assign(cosines: Floats) -> Places:
    """Each node's nearest factor, but for the cheapest moves that give every factor two nodes."""
    labels: Places = cosines.argmax(1)
    losses = cosines.max(1, keepdims=True) - cosines
    moved, seats = linear_sum_assignment(losses.repeat(2, axis=1))
    labels[moved] = seats // 2
    return labels
