"""A linear Gaussian model with latents, fitted to a correlation matrix by EM."""

import numpy as np

from dicd_cli.arrays import Floats, Mask

_MOST_ROUNDS = 2000
_SETTLED = 1e-6  # the largest change of an implied correlation in a round

# Any start works in which no latent is cut off from its children, but for a chance symmetry.
_START_RANGE = (0.3, 0.7)
_LEAST_NOISE = 1e-6


def implied_correlations(observed: Floats, adjacency: Mask) -> Floats:
    """The first nodes of the acyclic `adjacency` are the columns, and the rest are latent."""
    size, columns = len(adjacency), len(observed)
    families = [np.flatnonzero(column) for column in adjacency.T]
    weights = adjacency * np.random.default_rng(0).uniform(*_START_RANGE, adjacency.shape)
    noise, implied = np.ones(size), np.zeros_like(observed)
    for _ in range(_MOST_ROUNDS):
        loadings = np.linalg.inv(np.eye(size) - weights)
        joint = loadings.T * noise @ loadings
        before, implied = implied, joint[:columns, :columns]
        if np.abs(implied - before).max() < _SETTLED:
            break
        # The second moments of all nodes that the model expects, given the observed ones.
        slopes = np.linalg.solve(implied, joint[:columns])
        expected = joint + slopes.T @ (observed - implied) @ slopes
        for child, parents in enumerate(families):
            overlaps = expected[parents, child]
            weights[parents, child] = own = np.linalg.lstsq(
                expected[np.ix_(parents, parents)], overlaps
            )[0]
            noise[child] = max(expected[child, child] - overlaps @ own, _LEAST_NOISE)
    return implied
