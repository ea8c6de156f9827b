"""Hidden causes of most columns, found with no graph.

The precision matrix of the measured columns is that of a sparse graph, less W Wᵀ, where W has a
column for each hidden cause (Chandrasekaran, Parrilo and Willsky 2012). A robust fit of the
partial correlations finds W, and takes the graph's own cells for outliers.
"""

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.model.districts import Posterior
from dicd_cli.model.groups import Groups
from dicd_cli.model.sem import solve

_MOST_RANK = 12  # Each costs more than the last, and the search can add others.

# A column of W gains about 4 in each of its cells by fitting noise, so each costs at least this.
_LEAST_COST = 6

# The scale of the robust loss falls from this partial correlation to that of chance, in rounds.
_FIRST_SCALE, _ROUNDS = 0.1, 30

# The start takes no cell for larger than this quantile, since those are the graph's.
_START_QUANTILE = 0.75


def low_rank_posterior(groups: Groups, penalty: float) -> Posterior:
    """Of uncorrelated causes, as many as are worth their penalties."""
    pooled, rows = groups.moments.pooled(), float(groups.moments.counts.sum())
    precision = solve(pooled, np.eye(len(pooled)))
    scales = np.sqrt(precision.diagonal())
    cells = precision / np.outer(scales, scales)

    least = min(_LEAST_COST, penalty)

    def cost(factors: Floats) -> float:
        """Each cell that is left, and each of W, is a parameter or else a misfit."""
        left = np.triu(cells + factors @ factors.T, 1) ** 2
        own = factors**2 * (factors**2).sum(axis=1, keepdims=True)
        costs = (rows * left).clip(max=penalty), (rows * own).clip(least, penalty)
        return float(sum(each.sum() for each in costs))

    best = np.zeros((len(cells), 0))
    for _ in range(_MOST_RANK):
        if cost(more := _with_one_more(cells, best, rows)) >= cost(best):
            break
        best = more
    weights = best * scales[:, None]
    covariance = np.eye(best.shape[1]) + weights.T @ pooled @ weights
    whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
    by_group = (
        np.tile(x, (len(groups.members), 1, 1))
        for x in (weights @ whitening, whitening.T @ whitening)
    )
    return Posterior(next(by_group), next(by_group), groups.moments.means @ weights @ whitening)


def _with_one_more(cells: Floats, factors: Floats, rows: float) -> Floats:
    """By reweighted least squares, from the first eigenvector of what is left."""
    apart = 1 - np.eye(len(cells))
    left = -(cells + factors @ factors.T) * apart
    most = np.quantile(np.abs(left), _START_QUANTILE)
    values, vectors = np.linalg.eigh(left.clip(-most, most))
    factors = np.column_stack([factors, vectors[:, -1] * max(values[-1], 0) ** 0.5])
    chance, count = 2 / rows**0.5, factors.shape[1]
    for scale in np.geomspace(max(_FIRST_SCALE, chance), chance, _ROUNDS):
        weights = apart / (1 + ((cells + factors @ factors.T) / scale) ** 2) ** 1.5
        products = weights @ (factors[:, :, None] * factors[:, None]).reshape(len(cells), -1)
        step = solve(
            products.reshape(-1, count, count), (weights * cells @ factors)[..., None], 1e-3
        )
        factors = (factors - step[..., 0]) / 2
    return factors
