"""Trends and cycles: functions of time that would otherwise be common causes of many variables.

A trend is a polynomial, and a cycle the harmonics of one period. Their terms are chosen by forward
selection, given each variable's own earlier values, so that autocorrelation passes for neither.
All columns are then fitted on the same terms, which leaves the relations among them as they were.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander

from dicd_cli.arrays import Floats
from dicd_cli.data.series import DAY, YEAR

_CALENDAR = {"a day": DAY, "a week": 7 * DAY, "a year": YEAR}

# A day, a week or a year, in the units that tables count time in. With no dates, each is tried.
_PERIODS = (4, 5, 7, 12, 24, 48, 52, YEAR / 7 / DAY, 96, 144, 168, 288, 365, YEAR / DAY, 1440)

# A function is screened with the first number of terms. The second draws any week hour by hour.
_TERMS, _MOST_DEGREE = (8, 168), 60
_ROWS_PER_TERM, _MOST_CELLS = 15, 20_000_000

_OWN_LAGS = 3
_LEAST_PERIODS = 1.5  # A trend serves for fewer.
_RIDGE = 1e-10


class Function(NamedTuple):
    name: str  # of its period, in words; empty for the trend
    period: float
    most_terms: int

    def terms(self, times: Floats, count: int) -> Floats:
        """(times, count). The times rise."""
        if not self.period:
            scaled = np.interp(times, times[[0, -1]], [-1, 1])
            return np.asarray(legvander(scaled, count)[:, 1:], float)
        first = np.exp(2j * np.pi * (times - times[0]) / self.period)
        harmonics = np.vander(first, (count + 3) // 2, increasing=True)
        return harmonics.view(float)[:, 2 : count + 2]  # each one's cosine and then its sine


def period_of(name: str) -> float:
    """Of the cycle that has this name."""
    return _CALENDAR.get(name) or float(name)


def _functions(times: Floats, step: float, are_dates: bool, most: int) -> list[Function]:
    periods = dict(_CALENDAR)
    if not are_dates:
        periods |= {f"{each:.5g}": each for each in (*_PERIODS, 1)}
        periods |= {f"{each * step:.5g}": each * step for each in _PERIODS}
    cycles = (
        Function(name, period, min(most, round(period / step) - 1))
        for name, period in periods.items()
        if 1.5 * step < period <= (times[-1] - times[0]) / _LEAST_PERIODS
    )
    return [Function("", 0, min(most, _MOST_DEGREE)), *cycles]


def fit_trend(
    times: Floats,
    step: float,
    are_dates: bool,
    contrasts: Floats,
    lags: int,
    centred: Callable[[Floats], Floats],
    free_rows: int,
) -> tuple[Floats | None, list[str]]:
    """The fitted values of the (rows, columns) `contrasts`, if any, and the names of the functions.

    `centred` made the contrasts. Their rows are in order, and their columns lag after lag. With an
    infinite `step` no cycle is sought.
    """
    distinct, places = np.unique(times, return_inverse=True)
    rows = len(times)
    room = min(rows // _ROWS_PER_TERM, _MOST_CELLS // rows, len(distinct) - 1)
    untried = _functions(distinct, step, are_dates, room) if room > 0 else []
    names: list[str] = []
    chosen, basis = np.empty((len(distinct), 0)), np.empty((rows, 0))
    table = contrasts if lags else np.hstack([contrasts, np.roll(contrasts, 1, axis=0)])
    width = contrasts.shape[1] // (lags + 1)
    own = np.arange(width)[:, None] + width * np.arange(np.clip(lags, 1, _OWN_LAGS), -1, -1)
    families = np.array([(x := table[:, line]).T @ x for line in own])  # each one's past, then it

    def assessed(function: Function) -> tuple[float, Floats, Floats, Floats]:
        """Its best score and terms, those as further columns of `basis`, and the new families."""
        for count in (min(each, function.most_terms, room - basis.shape[1]) for each in _TERMS):
            terms = function.terms(distinct, count)
            new = centred(terms[places])
            new -= basis @ (basis.T @ new)
            gram = new.T @ new + _RIDGE * rows * np.eye(count)
            new = new @ np.linalg.inv(np.linalg.cholesky(gram)).T
            products = (new.T @ table)[:, own]  # (terms, variables, members)
            left = families - (products[..., None] * products[..., None, :]).cumsum(axis=0)
            scores = _scores(families, left, max(free_rows, 1))
            if scores.max() <= 0 or count not in _TERMS:
                break
        size = int(scores.argmax()) + 1
        return float(scores.max()), terms[:, :size], new[:, :size], left[size - 1]

    while untried and basis.shape[1] < room:
        scores = [assessed(each)[0] for each in untried]
        if max(scores) <= 0:
            break
        best = untried[int(np.argmax(scores))]
        _, terms, new, families = assessed(best)
        chosen, basis = np.hstack([chosen, terms]), np.hstack([basis, new])
        # One function may hide another, so after the first all are tried again.
        untried = [
            x for x, y in zip(untried, scores, strict=True) if x != best and (y or not names)
        ]
        names.append(best.name)
    if not names:
        return None, []
    coefficients = np.linalg.lstsq(basis.T @ centred(chosen[places]), basis.T @ contrasts, 1e-7)[0]
    return (chosen @ coefficients)[places], names


def _scores(before: Floats, after: Floats, rows: int) -> Floats:
    """(terms,): the gains, less the BIC's penalty, of the variables that are worth so many."""
    ridge = (_RIDGE * before.diagonal(0, 1, 2) + 1e-100)[..., None] * np.eye(before.shape[1])
    old, new = (np.abs(np.linalg.inv(x + ridge)[..., -1, -1]) for x in (before, after))
    penalties = np.log(rows) * np.arange(1, len(after) + 1) + 2 * np.log(len(before))
    return np.asarray((rows * np.log(new / old) - penalties[:, None]).clip(0).sum(axis=1))
