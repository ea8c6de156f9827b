"""Partial correlations of one variable with all others, within environments."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import betainc

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.moments import Moments
from dicd_cli.model.regressions import Regression

# An environment's noise variance is drawn towards the pooled one, as if by so many rows.
_PRIOR_ROWS = 20

# With less than this share of its variance left, a column is a sum of the given ones.
_LEAST_SHARE = 1e-12


class Correlations(NamedTuple):
    values: Floats  # (columns,), 0 for the child and for those given
    p: Floats


class Conditioner(Protocol):
    """One variable's dependence on the columns, given some `others`."""

    def given(self, others: Places) -> Correlations: ...

    def one(self, other: int, others: Places) -> tuple[float, float]:
        """The value and the p of `given` for a single column."""


class LinearConditioner:
    """Environments are weighted by the child's noise. Those where its mechanism departs are left
    out, since one set of slopes would leave a trace of its parents there."""

    def __init__(self, moments: Moments, child: int, regression: Regression) -> None:
        family, shifts = regression
        usable = (family.totals > 0) & ~shifts.mechanism.departs
        usable = usable if usable.any() else family.totals > 0
        own, pooled = family.freedom * family.own_noise, _PRIOR_ROWS * family.pooled_noise
        weights = usable * family.counts * (family.freedom + _PRIOR_ROWS) / (own + pooled)
        self._moments, self._child, self._weights = moments, child, weights / weights.sum()
        self._free_rows = float((family.counts - 1) @ usable)

    def given(self, others: Places) -> Correlations:
        members = np.append(others, self._child)
        rows = np.tensordot(self._weights, self._moments.covariances[:, members], axes=1)
        variances = self._weights @ self._moments.variances
        slopes = np.linalg.lstsq(rows[:-1, others], rows[:-1])[0]
        left = variances - (rows[:-1] * slopes).sum(axis=0)
        left[left <= _LEAST_SHARE * variances] = np.inf
        values = (rows[-1] - rows[-1, others] @ slopes) / np.sqrt(left * left[self._child])
        values[members] = 0
        values = values.clip(-1, 1)
        return Correlations(values, correlation_p(values, self._free_rows - len(members)))

    def one(self, other: int, others: Places) -> tuple[float, float]:
        values, p = self.given(others)
        return float(values[other]), float(p[other])


def correlation_p(values: Floats, freedom: float) -> Floats:
    """The two-sided t test. With no freedom nothing is significant."""
    if freedom < 1:
        return np.ones_like(values)
    return np.asarray(betainc(freedom / 2, 0.5, 1 - values**2))
