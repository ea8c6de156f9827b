"""How much one environment's rows can support, which bounds its likelihood in the score."""

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.moments import Moments
from dicd_cli.learners.linear.refined.kernels import kernel

# An environment with fewer distinct rows has no variance of its own, which coefficients could
# drive to 0. With fewer rows, a constant there may be chance.
FEWEST_ROWS_FOR_A_VARIANCE = 8

# A nearly exact fit on fewer points counts as an ordinary one: a few filled-in rows make no edge.
FEWEST_POINTS_FOR_A_FORMULA = 50


def rows_for_a_variance(moments: Moments) -> Floats:
    """(environments, variables): the distinct rows, or 0 where they are no evidence of one.

    The variance of a two-valued column follows from its mean, and a grouped one's from chance.
    """
    uninformative = moments.two_valued | moments.grouped | _copies(moments)
    return np.where(uninformative, 0.0, moments.distinct[:, None])


def _copies(moments: Moments) -> Mask:
    """(environments, variables): where a few rows, and not the rest, tie a column to another one.

    Slopes near theirs would leave little noise there, in one direction less than in the other.
    """
    found, rows = np.zeros(moments.variances.shape, bool), moments.distinct
    is_small = (rows >= FEWEST_ROWS_FOR_A_VARIANCE) & (rows < FEWEST_POINTS_FOR_A_FORMULA)
    if is_small.any():
        usual = 1 - np.square(moments.pooled())
        np.fill_diagonal(usual, 0)
        for e in np.flatnonzero(is_small):
            products = np.outer(moments.variances[e], moments.variances[e])
            left = (products - np.square(moments.covariances[e])).clip(0)
            found[e] = (left * rows[e] ** 2 < usual * products).any(axis=0)
    return found


@kernel
def credible_variance(variance: float, total: float, usual: float, points: float) -> float:
    """One environment's residual variance, unless the fit is too close to believe.

    `total` is the child's variance there. On m points a fit may be m times closer than the usual
    one, in deviations, and on very few no closer.
    """
    ordinary = min(total, usual)
    if points < FEWEST_ROWS_FOR_A_VARIANCE:
        return max(variance, ordinary)
    if variance * points**2 >= ordinary:
        return variance
    if points < FEWEST_POINTS_FOR_A_FORMULA:
        return ordinary
    # The same share of `total` for a copy and for its original, so neither direction gains.
    return min(total / points**2, ordinary)
