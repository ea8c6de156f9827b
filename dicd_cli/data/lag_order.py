"""How many lags a table gets: those asked for, or with `auto` the longest that matters.

An information criterion would charge a lag for all its coefficients, and miss one that has few
effects. So each variable is regressed by forward selection on the earlier values of all.
"""

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.baselines import Splitter, without
from dicd_cli.data.clusters import with_constants
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import random_rows
from dicd_cli.data.series import BLOCK_STEPS, depths, lagged, step_text
from dicd_cli.data.steps import drop_rows
from dicd_cli.errors import InputError
from dicd_cli.notes import note
from dicd_cli.wording import counted, quoted

# The longest lag that is tried costs at most this share of the rows, and makes at most so many
# columns, or so many if their gaps must be imputed. But a few are always tried.
_MOST_LAGS, _FEW_LAGS, _LOST_SHARE = 10, 3, 1 / 3
_MOST_COLUMNS, _MOST_IMPUTED = 600, 100
_MOST_CELLS, _FEWEST_ROWS = 4_000_000, 4 * BLOCK_STEPS

# The best of P null coefficients gains about 2 log P, and so much more once in 50 tables.
_BEYOND_CHANCE = 4.0
_LEAST_STRENGTH = 0.07  # A long real series has a faint trace at every lag.
_MOST_TERMS = 40


def with_lags(dataset: Dataset) -> Dataset:
    """The rows are in order."""
    dataset, wanted = with_constants(dataset), dataset.settings.lags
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
    message += f" {step} {lost} at the starts of series serve only as earlier values."
    message += " For longer delays, give --lags a number." * (lags == most)
    return found.with_notes(note("lags", message))


def _chosen(dataset: Dataset) -> tuple[int, int]:
    """And the most that were tried."""
    dataset = without(dataset, dataset.constants)
    width = sum(dataset.schema[place].width for place in dataset.variable_of_column)
    fitting = max((_MOST_IMPUTED if dataset.has_gaps else _MOST_COLUMNS) // width - 1, _FEW_LAGS)
    most = max(min(int(np.quantile(depths(dataset), _LOST_SHARE)), fitting, _MOST_LAGS), 1)
    if most == 1:
        return 1, 1
    blocks = np.arange(len(dataset.cells)) // BLOCK_STEPS
    rows = max(_MOST_CELLS // (width * (most + 1)), _FEWEST_ROWS)
    dataset = drop_rows(dataset, np.isin(blocks, random_rows(blocks[-1] + 1, rows // BLOCK_STEPS)))
    contrasts, weight = _contrasts(lagged(dataset, most))
    present, rows = contrasts.shape[1] // (most + 1), len(contrasts)
    # A cause's size stands in for a curve of it.
    contrasts = np.hstack([contrasts, np.abs(contrasts[:, present:])])
    contrasts -= contrasts.mean(axis=0)
    contrasts /= np.linalg.norm(contrasts, axis=0) + 1e-100
    correlations = contrasts.T @ contrasts
    penalty = 2 * np.log(present * len(correlations)) + _BEYOND_CHANCE
    least = max(-np.expm1(-penalty / (rows * weight)), _LEAST_STRENGTH**2)
    selected = np.concatenate([_selected(correlations, x, present, least) for x in range(present)])
    return int(((selected // present - 1) % most).max(initial=0)) + 1, most


def _contrasts(dataset: Dataset) -> tuple[Floats, float]:
    """And the evidence of one row."""
    splitter = Splitter(dataset)
    parts = splitter.split(splitter.completed()[0])
    return parts.contrasts, splitter.free_rows / len(dataset.cells) / parts.inflation


def _selected(correlations: Floats, child: int, first: int, least: float) -> Places:
    """The columns from the `first` on that explain this share of what the others leave."""
    factor, chosen = np.empty((0, len(correlations))), list[int]()
    left, cross = correlations.diagonal().copy(), correlations[child].copy()
    while len(chosen) < _MOST_TERMS:
        gains = np.where(left > 1e-8, cross**2 / left.clip(1e-8), 0)[first:]
        if gains.max() <= least * max(left[child], 1e-8):
            break
        chosen.append(best := first + int(gains.argmax()))
        line = (correlations[best] - factor[:, best] @ factor) / np.sqrt(left[best])
        factor, left, cross = np.vstack([factor, line]), left - line**2, cross - line[child] * line
    inverse = np.linalg.inv(correlations[np.ix_(chosen, chosen)])
    losses = (inverse @ correlations[child, chosen]) ** 2 / inverse.diagonal()
    return np.compress(losses > least * left[child], np.array(chosen, np.intp))
