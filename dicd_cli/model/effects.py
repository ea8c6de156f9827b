"""Each parent's coefficient in each environment, and whether it is the same in all."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from dicd_cli.arrays import Floats
from dicd_cli.model.family import Family

# A coefficient is estimable if no more than this share of it lies along constant inputs.
_UNSEEN_SHARE = 1e-6


class Effects(NamedTuple):
    """In standard units, and NaN where there is no estimate."""

    coefficients: Floats  # (parents, environments)
    errors: Floats  # (parents, environments)
    invariance_p: Floats  # (parents,)


def estimate_effects(family: Family) -> Effects:
    """By least squares in each environment.

    A line's slope through a two-valued child depends on where the parents lie, so it gets no test.
    """
    whitening = family.whitening
    coefficients = whitening @ (family.pooled_slopes + family.own_changes).T

    def diagonals(matrices: Floats) -> Floats:
        return np.asarray((whitening @ matrices * whitening).sum(axis=2).T)

    seen = diagonals(family.inverses @ family.inputs)
    estimable = seen > (1 - _UNSEEN_SHARE) * np.square(whitening).sum(axis=1, keepdims=True)
    estimable &= family.is_testable
    variances = diagonals(family.inverses) * family.noise / family.counts
    p_values = [
        _welch_p(values[known], spreads[known], family.freedom[known])
        for values, spreads, known in zip(coefficients, variances, estimable, strict=True)
    ]
    coefficients, variances = (np.where(estimable, x, np.nan) for x in (coefficients, variances))
    return Effects(coefficients, np.sqrt(variances), np.where(family.two_valued, np.nan, p_values))


def _welch_p(values: Floats, variances: Floats, freedom: Floats) -> float:
    """Welch's test that several estimates, each with an estimated variance, have one mean."""
    groups = len(values)
    if groups < 2:
        return np.nan
    shares = 1 / variances / (1 / variances).sum()
    scatter = (np.square(values - shares @ values) / variances).sum() / (groups - 1)
    doubt = (np.square(1 - shares) / freedom).sum() / (groups**2 - 1)
    return float(fdtrc(groups - 1, 1 / (3 * doubt), scatter / (1 + 2 * (groups - 2) * doubt)))
