"""The order that the search starts from, by a pivoted Cholesky factorisation."""

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.data.moments import Moments
from dicd_cli.learners.linear.refined.moves import Integers
from dicd_cli.learners.linear.refined.problem import SMALLEST_VARIANCE

# Keys that are equal in theory, as all first pivots are, differ by rounding alone.
_DECIMALS = 9


def unit_free_start(moments: Moments) -> Integers:
    """The most correlated pair first, then always the variable that is best explained so far.

    Strongly related variables end up close together, so greedy steps find their parents.
    """
    correlations = moments.pooled()
    closest = np.abs(correlations - np.eye(len(correlations))).max(axis=0).round(_DECIMALS)
    return _pivot(correlations, np.zeros(len(closest)), first=int(closest.argmax()))[0]


def shared_units_start(moments: Moments) -> tuple[Integers, Floats]:
    """Least residual variance first, which is the causal order if all noise is of one size.

    Also returns that size, the median squared pivot, in each variable's standard units.
    """
    log_units = 2 * np.log(moments.scales)
    order, log_residuals = _pivot(moments.pooled(), log_units, first=int(log_units.argmin()))
    return order, np.exp(np.median(log_residuals) - log_units)


def _pivot(correlations: Floats, log_units: Floats, first: int) -> tuple[Integers, Floats]:
    """The order, and each variable's log residual variance given those before it."""
    variables = len(correlations)
    factor = np.zeros((variables, variables))
    residuals = np.ones(variables)
    order, log_residuals = np.empty(variables, np.int64), np.empty(variables)
    for step in range(variables):
        keys = np.log(np.maximum(residuals, SMALLEST_VARIANCE)) + log_units
        pivot = order[step] = keys.round(_DECIMALS).argmin() if step else first
        log_residuals[step] = keys[pivot]
        if residuals[pivot] > SMALLEST_VARIANCE:
            covariances = correlations[pivot] - factor[:step, pivot] @ factor[:step]
            factor[step] = covariances / np.sqrt(residuals[pivot])
            residuals -= factor[step] ** 2
        residuals[pivot] = np.inf
    return order, log_residuals
