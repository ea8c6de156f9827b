"""How many lags a table gets: those asked for, or with `auto` the longest that matters.

An information criterion would charge a lag for all its coefficients, and miss one that has few
effects. So each pair's partial autocorrelation is tested, given all shorter lags.
"""

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.data.clusters import with_constants, with_visits
from dicd_cli.data.contrasts import Splitter
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import random_rows
from dicd_cli.data.series import BLOCK_STEPS, depths, lagged, step_text
from dicd_cli.data.steps import drop_rows
from dicd_cli.errors import InputError
from dicd_cli.notes import note, warning
from dicd_cli.wording import counted, listed, quoted

# The longest lag that is tried costs at most this share of the rows, and makes at most so many
# columns, or so many if their gaps must be imputed. But a few are always tried.
_MOST_LAGS, _FEW_LAGS, _LOST_SHARE = 10, 3, 1 / 3
_MOST_COLUMNS, _MOST_IMPUTED = 600, 100
_MOST_CELLS, _FEWEST_ROWS = 4_000_000, 4 * BLOCK_STEPS

# The best of P null coefficients gains about 2 log P, and so much more once in 50 tables.
_BEYOND_CHANCE = 4.0
_LEAST_STRENGTH = 0.07  # A long real series has a faint trace at every lag.
_MOSTLY = 3  # An environment is warned of if it keeps under one of so many rows.
_ROWS_PER_CURVE = 8
_NEGLIGIBLE = 1e-6  # of a variance


def with_lags(dataset: Dataset) -> Dataset:
    """The rows are in order."""
    dataset, wanted = with_visits(with_constants(dataset)), dataset.settings.lags
    if len(dataset.constants) == len(dataset.variables):
        raise InputError(
            "No variable changes within a cluster and an environment. Drop --env-col, or cross the"
            " two columns in --cluster."
        )
    if not wanted:
        return dataset
    lags, most = _chosen(dataset) if wanted == "auto" else (wanted, 0)
    found, time = lagged(dataset, lags), dataset.settings.time
    step = f"A step is {step_text(dataset)} of {quoted(time)}." if time else "A step is a row."
    message = (
        f"--lags auto chose {lags} of up to {most}." if most else f"Added {counted(lags, 'lag')}."
    )
    lost = counted(dataset.rows_used - found.rows_used, "row")
    message += f" {step} That costs {lost} at the starts of series."
    message += " For longer delays, give --lags a number." * (lags == most)
    kept = {each.name: each.rows_used for each in found.environments}
    thinned = [x.name for x in dataset.environments if _MOSTLY * kept.get(x.name, 0) < x.rows_used]
    lacking = (
        f"Most rows of {listed(thinned)} lack {counted(lags, 'step')} before them, and are dropped."
    )
    lost_rows = warning("lost-rows", f"{lacking} Lower --lags, or resample to one step.")
    return found.with_notes(note("lags", message), *[lost_rows] * bool(thinned))


def _chosen(dataset: Dataset) -> tuple[int, int]:
    """And the most that were tried."""
    varying = (each for each in dataset.schema if each.name not in dataset.constants)
    width = sum(each.width * len(each.columns) for each in varying)
    fitting = max((_MOST_IMPUTED if dataset.has_gaps else _MOST_COLUMNS) // width - 1, _FEW_LAGS)
    most = max(min(int(np.quantile(depths(dataset), _LOST_SHARE)), fitting, _MOST_LAGS), 1)
    if most == 1:
        return 1, 1
    blocks = np.arange(len(dataset.cells)) // BLOCK_STEPS
    rows = max(_MOST_CELLS // (width * (most + 1)), _FEWEST_ROWS)
    dataset = drop_rows(dataset, np.isin(blocks, random_rows(blocks[-1] + 1, rows // BLOCK_STEPS)))
    splitter = Splitter(lagged(dataset, most))
    parts = splitter.split(splitter.completed()[0])
    by_lag = np.hsplit(parts.contrasts, most + 1)
    return _longest_lag(by_lag, splitter.free_rows, parts.inflation.usual), most


def _longest_lag(by_lag: list[Floats], rows: int, inflation: float) -> int:
    """The last at which any partial autocorrelation is beyond chance, or else 1."""
    present, *earlier = by_lag
    if _ROWS_PER_CURVE * len(earlier) * (width := present.shape[1]) < rows:
        # A cause's size stands in for a curve of it.
        earlier = [np.hstack([each, np.abs(each)]) for each in earlier]
    table = np.hstack([*earlier, present])
    table -= table.mean(axis=0)
    table /= np.linalg.norm(table, axis=0) + 1e-100
    left, size, longest = table.T @ table, earlier[0].shape[1], 1
    chance = (2 * np.log(width * len(left)) + _BEYOND_CHANCE) * inflation
    for lag in range(1, len(earlier) + 1):
        if 2 * (free := rows - (lag - 1) * size) < rows:
            break
        variances = left.diagonal().clip(_NEGLIGIBLE)
        squares = left[:size, -width:] ** 2 / np.outer(variances[:size], variances[-width:])
        if squares.max() > max(-np.expm1(-chance / free), _LEAST_STRENGTH**2):
            longest = lag
        own = left[:size, :size] + _NEGLIGIBLE**2 * np.eye(size)
        left = left[size:, size:] - left[size:, :size] @ np.linalg.solve(own, left[:size, size:])
    return longest
