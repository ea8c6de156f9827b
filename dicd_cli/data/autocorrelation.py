"""The check for rows that follow one another in time."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.dataset import Columns, Dataset
from dicd_cli.data.options import FEWEST_FREE_ROWS
from dicd_cli.data.sampling import (
    STANDARD_ERRORS,
    check_sample_size,
    in_blocks,
    rows_by_environment,
    winsorised,
)
from dicd_cli.data.series import series_of
from dicd_cli.notes import Note, warning
from dicd_cli.wording import listed, pasteable

# The share of the rows that is winsorised at each end, so that outliers decide nothing.
_CLIPPED = 0.05

# Autocorrelation is measured in runs of consecutive rows. A shorter run cannot tell a trend from a
# slow drift. The far lag is a share of the run, by which a trend loses under 0.03 of correlation.
_SHORTEST_RUN, _LONGEST_RUN = 30, 400
_FAR_LAG = 1 / 15

# Two columns with a lag-1 autocorrelation ρ inflate a test statistic by (1 + ρ²) / (1 - ρ²): by a
# fifth at the first value, and by 8% at the second.
_HARMFUL_CORRELATION = 0.3
_SLIGHT_CORRELATION = 0.2

# A sort key or a clock goes against its direction in under this share of its steps.
_REVERSALS = 0.1
_MOST_KEYS = 3


def check_time(columns: Columns, environment_of_row: Places, dataset: Dataset) -> Iterator[Note]:
    """Autocorrelated rows hold less evidence than their number suggests."""
    members = rows_by_environment(environment_of_row)
    if not (correlations := _autocorrelated(columns, members)):
        return
    # The step that would do for an AR(1) process, raised by half while the check still objects.
    # It leaves the largest environment half a run.
    most = max(map(len, members)) // (_SHORTEST_RUN // 2)
    step = math.ceil(math.log(_SLIGHT_CORRELATION) / math.log(sorted(correlations.values())[-2]))
    while step < most and _autocorrelated(columns, [rows[::step] for rows in members]):
        step = math.ceil(step * 1.5)
    step = min(step, most)
    left = sum(len(rows[::step]) for rows in members) * dataset.rows_used // len(environment_of_row)
    flag: tuple[str, ...] = ("--thin", str(step * dataset.settings.thin))
    mend = f"To keep {left:,} rows that are further apart, add {pasteable(flag)}"
    if left < FEWEST_FREE_ROWS:
        flag, mend = (), f"Only {left:,} rows lie far enough apart, so distrust the weak edges."
    yield warning(
        "time",
        f"Successive rows are correlated in {listed(correlations)}, as in a time series, so chance"
        f" can pass for dependence. {mend}",
        correlations,
        flag,
    )


def _autocorrelated(columns: Columns, members: Sequence[Places]) -> dict[str, float]:
    """The lag-1 autocorrelation of each such column. A false dependence needs two of them.

    Neighbours are alike in a sorted table too, but only in a time series does the likeness decay.
    """
    runs = _runs(members, check_sample_size(len(columns)))
    if not runs or len(columns) < 2:
        return {}
    variance, near, far, rows, rises, falls = np.sum(
        list(map(_variogram, in_blocks(columns, runs))), axis=0
    )
    chance, correlations = STANDARD_ERRORS / np.sqrt(rows), 1 - near / variance
    found = (
        (correlations >= np.maximum(_HARMFUL_CORRELATION, chance))
        & (far - near >= np.maximum(_SLIGHT_CORRELATION * variance, chance * near))
        & (np.minimum(rises, falls) >= _REVERSALS * rows)
    )
    pairs = zip(columns, correlations.tolist(), strict=True)
    return dict(compress(pairs, found)) if found.sum() > 1 else {}


def _runs(members: Sequence[Places], size: int) -> list[Places]:
    """Runs of consecutive rows within environments, of about `size` rows in all."""
    counts = np.array([len(rows) for rows in members])
    pieces = np.where(counts >= _SHORTEST_RUN, -(-counts // _LONGEST_RUN), 0)
    owners, firsts = np.repeat(np.arange(len(counts)), pieces), pieces.cumsum() - pieces
    runs = []
    for piece in np.random.default_rng(0).permutation(len(owners)):
        owner = owners[piece]
        length = counts[owner] // pieces[owner]
        runs.append(members[owner][(piece - firsts[owner]) * length :][:length])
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


def check_contrasts(dataset: Dataset) -> Iterator[Note]:
    """Of an adjusted dataset, whose rows are in order."""
    if dataset.is_dependent and not dataset.lags:
        names = [
            x.name for x in dataset.schema if x.kind != "nominal" and not (x.is_group or x.is_given)
        ]
        with np.errstate(all="ignore"):
            yield from check_time(
                {x: dataset.by_column()[x] for x in names}, series_of(dataset), dataset
            )
