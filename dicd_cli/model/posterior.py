"""The hidden common causes in each row, given the variables that they act on.

The log posterior is concave, and Newton's method finds its mode. If every child is continuous the
posterior is Gaussian, and one step gives its mean. With discrete children the mode and the
curvature there are Laplace's approximation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.model.likelihoods import Likelihood

# The search ends when a step moves no discrete child's predictor by this much. Some ten steps do.
_TOLERANCE = 1e-6
_MOST_STEPS = 100


class Child(NamedTuple):
    """A variable with a hidden cause. It has a `likelihood` and `shape`, or else `deviations`."""

    cells: Floats  # (rows,)
    offsets: Floats  # (rows,), its predictor with the hidden causes at 0
    loadings: Floats  # (environments + 1, hidden causes)
    deviations: Floats  # (environments + 1,)
    likelihood: Likelihood | None
    shape: Floats


class Posterior(NamedTuple):
    """The product of a row's `errors` is the root of its covariance's determinant."""

    means: Floats  # (rows, hidden causes)
    errors: Floats  # (rows, hidden causes): each one's deviation given the later ones


def posterior(
    means: Floats, deviations: Floats, children: Sequence[Child], environments: Places
) -> Posterior:
    """The prior's `means` and `deviations` are (rows, hidden causes).

    A child says nothing in a row where it or one of its parents has a gap.
    """
    values = means.copy()
    discrete = [each for each in children if each.likelihood]
    for _ in range(_MOST_STEPS):
        gradients = (means - values) / deviations**2
        precisions = np.eye(means.shape[1]) / deviations[:, None] ** 2
        for child in children:
            loadings = child.loadings[environments]
            scores, curvatures = _derivatives(child, np.vecdot(loadings, values), environments)
            gradients += scores[:, None] * loadings
            precisions += (curvatures[:, None] * loadings)[:, None] * loadings[..., None]
        steps = np.linalg.solve(precisions, gradients[..., None])[..., 0]
        moves = np.full(len(values), np.finfo(float).tiny)
        for child in discrete:
            moves = np.maximum(moves, np.abs(np.vecdot(child.loadings[environments], steps)))
        # As η moves by δ a curvature grows by at most exp(δ), so this share cannot overshoot.
        values += steps * (np.log1p(moves) / moves)[:, None]
        if (moves < _TOLERANCE).all():
            break
    return Posterior(values, 1 / np.linalg.cholesky(precisions).diagonal(axis1=1, axis2=2))


def _derivatives(child: Child, effects: Floats, environments: Places) -> Floats:
    """(2, rows): the log-likelihood's slope and curvature in the predictor."""
    found, predictors = np.zeros((2, len(effects))), child.offsets + effects
    rows = ~np.isnan(child.cells + predictors)
    cells, predictors = child.cells[rows], predictors[rows]
    if child.likelihood:
        own = child.likelihood.derivatives(
            cells, predictors[:, None], child.shape, np.ones(len(cells))
        )
        found[:, rows] = own.scores[:, 0], own.curvatures[:, 0]
    else:
        precisions = child.deviations[environments[rows]] ** -2.0
        found[:, rows] = (cells - predictors) * precisions, precisions
    return found
