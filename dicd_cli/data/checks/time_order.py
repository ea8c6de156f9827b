"""Rows that are correlated in time, and so hold less evidence than their number suggests.

Neighbours are alike in a sorted table too. But there a row is as like its 20th neighbour as its
first, while in a time series the likeness fades.
"""

import math
from collections.abc import Sequence

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.checks.sample import gather, quantile, sample_size
from dicd_cli.data.findings import Finding
from dicd_cli.data.usable import Columns
from dicd_cli.wording import listed

# Runs of consecutive rows. A shorter one cannot tell a trend from a slow wander.
LONGEST_RUN = 400
SHORTEST_RUN = 30

# The far neighbour is this share of a run away. A trend loses under 0.03 of correlation by then.
FAR_LAG = 1 / 15

# Two columns with a correlation of 0.3 between neighbours inflate a test statistic by a fifth.
LEAST_CORRELATION = 0.3
LEAST_FADING = 0.2
STANDARD_ERRORS = 5

# A sort key or a clock hardly ever steps against its direction. Under this share of the steps.
_TURNS = 0.1
_MOST_KEYS = 3

# The share of rows at each end that is drawn in, so that outliers hide nothing.
_CLIPPED = 0.05

# The suggested step takes the correlation between neighbours down to this.
HARMLESS_CORRELATION = 0.2
_STEP_GROWTH = 1.5

# It leaves the largest environment this many rows, though.
_ROWS_LEFT = 15


def find_time_order(
    numbers: Columns, rows_of: Sequence[Places], thin: int, table_rows: int
) -> Finding | None:
    """`thin` is the step that the rows have been thinned by already."""
    correlations = _correlated(numbers, rows_of)
    if not correlations:
        return None
    step = _enough_step(numbers, rows_of, sorted(correlations.values())[-2])
    left = sum(len(rows[::step]) for rows in rows_of) * table_rows // sum(map(len, rows_of))
    return Finding(
        "time",
        tuple(correlations),
        ("--thin", str(step * thin)),
        f"Successive rows are correlated in {listed(correlations)}, as in a time series, so"
        f" chance can pass for dependence. To keep {left:,} rows that are further apart, add"
        f" --thin {step * thin}",
    )


def _enough_step(numbers: Columns, rows_of: Sequence[Places], correlation: float) -> int:
    """As if the correlation fell geometrically, and then more while the check still objects."""
    most = max(map(len, rows_of)) // _ROWS_LEFT
    step = math.ceil(math.log(HARMLESS_CORRELATION) / math.log(correlation))
    while step < most and _correlated(numbers, [rows[::step] for rows in rows_of]):
        step = math.ceil(step * _STEP_GROWTH)
    return min(step, most)


def _correlated(numbers: Columns, rows_of: Sequence[Places]) -> dict[str, float]:
    """The correlation of neighbours in each such column. A false edge needs two of them."""
    runs = _runs(rows_of, sample_size(len(numbers)))
    if not runs or len(numbers) < 2:
        return {}
    values = gather(numbers.values(), np.concatenate(runs))
    blocks = np.split(values, np.cumsum([len(run) for run in runs])[:-1], axis=1)
    variance, near, far, rises, falls = sum(map(_run_sums, blocks), np.zeros((5, len(numbers))))
    rows = values.shape[1]
    chance = STANDARD_ERRORS / math.sqrt(rows)
    correlations = 1 - near / variance
    found = (
        (correlations >= max(LEAST_CORRELATION, chance))
        & (far - near >= np.maximum(LEAST_FADING * variance, chance * near))
        & (np.minimum(rises, falls) >= _TURNS * rows)
    )
    pairs = zip(numbers, correlations.tolist(), found, strict=True)
    return {name: value for name, value, is_found in pairs if is_found and found.sum() > 1}


def _runs(rows_of: Sequence[Places], size: int) -> list[Places]:
    """Runs within environments, of about `size` rows in all."""
    counts = np.array([len(rows) for rows in rows_of])
    pieces = np.where(counts >= SHORTEST_RUN, -(-counts // LONGEST_RUN), 0)
    homes, firsts = np.repeat(np.arange(len(counts)), pieces), pieces.cumsum() - pieces
    runs = []
    for piece in np.random.default_rng(0).permutation(len(homes)):
        home = homes[piece]
        length = counts[home] // pieces[home]
        runs.append(rows_of[home][(piece - firsts[home]) * length :][:length])
        if (size := size - length) <= 0:
            break
    return runs


def _run_sums(values: Floats) -> Floats:
    """(5, columns): the variance and the semivariances at both lags, times rows; rises; falls."""
    rows = values.shape[1]
    ordered = np.sort(values)
    low, high = quantile(ordered, _CLIPPED)[:, None], quantile(ordered, 1 - _CLIPPED)[:, None]
    scaled = (np.clip(values, low, high) - low) / np.where(high > low, high - low, 1)
    steps = np.diff(values)
    rises, falls = (steps > 0).sum(axis=1), (steps < 0).sum(axis=1)
    scaled = _without_keys(scaled, rises, falls)
    near, far = (
        ((scaled[:, lag:] - scaled[:, :-lag]) ** 2).mean(axis=1) / 2
        for lag in (1, math.ceil(FAR_LAG * rows) + 1)
    )
    moments = rows * np.array([scaled.var(axis=1, ddof=1), near, far])
    return np.vstack([moments, rises, falls])


def _without_keys(values: Floats, rises: Places, falls: Places) -> Floats:
    """Less what the sort keys explain. A second key is a sawtooth, and its effects fade too."""
    onward = np.maximum(rises, falls)
    keys = np.flatnonzero(np.minimum(rises, falls) < _TURNS * onward)
    if not len(keys):
        return values
    centred = values - values.mean(axis=1, keepdims=True)
    basis = centred[keys[np.argsort(-onward[keys], kind="stable")[:_MOST_KEYS]]]
    rest: Floats = centred - centred @ np.linalg.pinv(basis) @ basis
    return rest
