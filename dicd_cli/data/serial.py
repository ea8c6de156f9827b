"""Signs that rows follow one another in time: autocorrelation, a drift, and lagged effects.

Neighbours are alike in a sorted table too, and a factorial design has cycles. Each sign has its
own way to tell those from time.
"""

import math
from collections.abc import Sequence
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.centring import centred_within
from dicd_cli.data.dataset import Columns
from dicd_cli.data.moments import two_valued
from dicd_cli.data.sampling import (
    STANDARD_ERRORS,
    check_sample_size,
    in_blocks,
    quantile,
    winsorised,
)
from dicd_cli.data.series import labels_of

# The share of the rows that is winsorised at each end, so that outliers decide nothing.
_CLIPPED = 0.05

# Autocorrelation is measured in runs of consecutive rows. A shorter run cannot tell a trend from a
# slow drift. The far lag is a share of the run, by which a trend loses under 0.03 of correlation.
SHORTEST_RUN, _LONGEST_RUN = 30, 400
_FAR_LAG = 1 / 15

# Where a column gives the times, this many steps are a series: they leave contrasts after one lag.
_SHORTEST_SERIES = 4

# Two columns with a lag-1 autocorrelation ρ inflate a test statistic by (1 + ρ²) / (1 - ρ²): by a
# fifth at the first value, and by 8% at the second.
_HARMFUL_CORRELATION = 0.3
SLIGHT_CORRELATION = 0.2

# A sort key or a clock goes against its direction in under this share of its steps, and a factor
# of a design breaks its cycle in as few.
_REVERSALS = 0.1
_MOST_KEYS = 3
_CLOCK_STEPS = 0.6  # Over this share of a clock's steps are equal, unlike a running total's.

# A key that stands in blocks changes under this share of the times that it would by chance.
_BLOCK_CHANGES = 0.25

_DRIFT_LAG = 10  # A drift lasts so many rows, unlike the likeness of a household or a street.

# Lagged effects are sought so far back. They and drifts are sought in so many columns, for speed.
_MOST_LAGS, _MOST_COLUMNS = 5, 100
_LEAST_ASYMMETRY = 0.15  # of the cross-correlations at +k and -k


class Sign(NamedTuple):
    kind: Literal["autocorrelation", "drift", "lagged effects"]
    columns: Sequence[str]


def find_sign(
    columns: Columns, labels: Columns, members: Sequence[Places], *, is_timed: bool
) -> Sign | None:
    """`members` has each series' rows in order, which `is_timed` says to be that of time.

    The table may also be sorted by its `labels`, which are no numbers.
    """
    if found := autocorrelated(columns, members):
        return Sign("autocorrelation", list(found))
    shortest = _SHORTEST_SERIES if is_timed else SHORTEST_RUN
    runs = _runs(members, check_sample_size(len(columns)), shortest)
    if not runs or len(columns) < 2:
        return None
    rows, sizes = np.concatenate([own for _, own in runs]), [len(own) for _, own in runs]
    series, run = np.repeat([own for own, _ in runs], sizes), np.arange(len(runs)).repeat(sizes)
    cells = in_blocks({**columns, **labels}, [rows])[0]
    values = centred_within(winsorised(cells[: min(len(columns), _MOST_COLUMNS)], _CLIPPED), series)
    steps = np.diff(cells)[:, np.diff(run) == 0]
    rises, falls = (steps > 0).sum(axis=1), (steps < 0).sum(axis=1)
    is_monotone = np.minimum(rises, falls) < _REVERSALS * np.maximum(rises, falls)

    # A clock or a switch that is a variable has edges of its own to what follows it.
    usual = quantile(np.sort(steps), 0.5)[:, None]
    is_clock = is_monotone & (np.isclose(steps, usual).mean(axis=1) > _CLOCK_STEPS)
    if len(clocks := np.flatnonzero(is_clock[: len(columns)])[:_MOST_KEYS]):
        basis = np.nan_to_num(centred_within(cells[clocks], series))
        values -= np.nan_to_num(values) @ np.linalg.pinv(basis) @ basis
        values[clocks[clocks < len(values)]] = np.nan
    is_alike = _are_alike(values, series, run, 1)
    if is_timed and is_alike.sum() > 1:
        return Sign("autocorrelation", list(compress(columns, is_alike)))
    is_led = _lead_or_follow(values, run)
    if is_led.any() and (factors := [x for x in cells if _is_periodic(x, run)]):
        is_led = _lead_or_follow(centred_within(values, labels_of(*factors)), run)

    if not is_timed and (is_led.any() or is_alike.sum() > 1):
        if _stand_in_blocks(cells, series).any():
            return None
        # Flags alone follow the way that a table was put together, as husband and then wife.
        is_measured = ~two_valued(cells[: len(values)].T)
        is_alike &= is_measured & _are_alike(values, series, run, _DRIFT_LAG)
        if is_alike.sum() > 1 and not is_monotone.any():
            return Sign("drift", list(compress(columns, is_alike)))
        is_led &= (is_led & is_measured).any()
    return Sign("lagged effects", list(compress(columns, is_led))) if is_led.any() else None


def autocorrelated(columns: Columns, members: Sequence[Places]) -> dict[str, float]:
    """The lag-1 autocorrelation of each such column. A false dependence needs two of them.

    Unlike that of a sorted table, the likeness decays.
    """
    runs = [rows for _, rows in _runs(members, check_sample_size(len(columns)), SHORTEST_RUN)]
    if not runs or len(columns) < 2:
        return {}
    variance, near, far, rows, rises, falls = np.sum(
        list(map(_variogram, in_blocks(columns, runs))), axis=0
    )
    chance, correlations = STANDARD_ERRORS / np.sqrt(rows), 1 - near / variance
    found = (
        (correlations >= np.maximum(_HARMFUL_CORRELATION, chance))
        & (far - near >= np.maximum(SLIGHT_CORRELATION * variance, chance * near))
        & (np.minimum(rises, falls) >= _REVERSALS * rows)
    )
    pairs = zip(columns, correlations.tolist(), strict=True)
    return dict(compress(pairs, found)) if found.sum() > 1 else {}


def _runs(members: Sequence[Places], size: int, shortest: int) -> list[tuple[int, Places]]:
    """Runs of consecutive rows, each with its series, of about `size` rows in all."""
    counts = np.array([len(rows) for rows in members], np.intp)
    pieces = np.where(counts >= shortest, -(-counts // _LONGEST_RUN), 0)
    owners, firsts = np.repeat(np.arange(len(counts)), pieces), pieces.cumsum() - pieces
    runs = []
    for piece in np.random.default_rng(0).permutation(len(owners)):
        owner = owners[piece]
        length = counts[owner] // pieces[owner]
        runs.append((owner, members[owner][(piece - firsts[owner]) * length :][:length]))
        if (size := size - length) <= 0:
            break
    return runs


def _variogram(run: Floats) -> Floats:
    """(6, columns): rows times the variance and each lag's semivariance; rows; rises; falls.

    A row counts if it and the one before have a value.
    """
    steps, values, is_seen = np.diff(run), winsorised(run, _CLIPPED), ~np.isnan(run)
    rises, falls = (steps > 0).sum(axis=1), (steps < 0).sum(axis=1)
    values = np.where(is_seen, values - _means(values)[:, None], 0)
    # The sort keys are regressed out: a second key is a sawtooth, whose effects decay too.
    onward = np.maximum(rises, falls)
    if len(keys := np.flatnonzero(np.minimum(rises, falls) < _REVERSALS * onward)):
        basis = values[keys[np.argsort(-onward[keys], kind="stable")[:_MOST_KEYS]]]
        values -= values @ np.linalg.pinv(basis) @ basis / is_seen.mean(axis=1, keepdims=True)
    values[~is_seen] = np.nan
    near, far = (
        _means((values[:, lag:] - values[:, :-lag]) ** 2) / 2
        for lag in (1, math.ceil(_FAR_LAG * run.shape[1]) + 1)
    )
    count = is_seen.sum(axis=1)
    moments = np.array([_means(values**2) * count / (count - 1), near, far])
    rows = (1 + (~np.isnan(steps)).sum(axis=1)) * np.isfinite(moments).all(axis=0)
    return np.vstack([rows * np.nan_to_num(moments), rows, rises, falls])


def _means(values: Floats) -> Floats:
    """Of each line, gaps aside. NaN if it has no value."""
    return np.asarray(np.nansum(values, axis=1) / (~np.isnan(values)).sum(axis=1))


def _are_alike(values: Floats, series: Places, run: Places, lag: int) -> Mask:
    """Rows so far apart, beside any two of a series, about whose mean the lines are centred."""
    sizes = np.bincount(series)[series]
    steps = (values[:, lag:] - values[:, :-lag])[:, run[lag:] == run[:-lag]]
    correlations = 1 - _means(steps**2) / 2 / _means(values**2 * sizes / (sizes - 1))
    chance = STANDARD_ERRORS / np.sqrt((~np.isnan(steps)).sum(axis=1))
    return np.asarray(correlations >= np.maximum(_HARMFUL_CORRELATION, chance))


def _stand_in_blocks(cells: Floats, series: Places) -> Mask:
    """Which lines keep their value from row to row, far more often than rows of a series agree."""
    shuffled = np.lexsort((np.random.default_rng(0).random(len(series)), series))
    own, chance = (
        (np.abs(np.diff(cells[:, rows]))[:, np.diff(series[rows]) == 0] > 0).sum(axis=1)
        for rows in (series.argsort(kind="stable"), shuffled)
    )
    return np.asarray(own < _BLOCK_CHANGES * chance)


def _is_periodic(line: Floats, run: Places) -> bool:
    """As a factor of a design is, or the hour of the day."""
    returns = np.diff(np.flatnonzero((line[1:] == line[0]) & (line[:-1] != line[0])))
    if not len(returns):
        return False
    period = int(np.median(returns))
    breaks = (line[period:] != line[:-period])[run[period:] == run[:-period]]
    return bool(breaks.sum() <= _REVERSALS * len(breaks) * np.mean(line != line[0]))


def _lead_or_follow(values: Floats, run: Places) -> Mask:
    """The lines whose correlation with another k rows later is not that with it k rows earlier.

    Sorting and clustering make neighbours alike in both directions. Only time has an arrow.
    """
    scores = np.nan_to_num(values / np.sqrt(_means(values**2))[:, None])
    # The largest of P null statistics has a square of about 2 log P.
    critical = STANDARD_ERRORS**2 + 2 * math.log(_MOST_LAGS * len(scores) ** 2 / 2)
    found = np.zeros(len(scores), bool)
    for lag in range(1, _MOST_LAGS + 1):
        rows = np.flatnonzero(run[lag:] == run[:-lag])
        earlier, later = scores[:, rows], scores[:, rows + lag]
        products, squares, own = earlier @ later.T, earlier**2 @ later.T**2, earlier * later
        # The sum over rows of x y' - y x', and of its square.
        sums, variances = products - products.T, squares + squares.T - 2 * own @ own.T
        least = np.maximum(critical * variances, (_LEAST_ASYMMETRY * len(rows)) ** 2)
        found |= (sums**2 > least).any(axis=1)
    return found
