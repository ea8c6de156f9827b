"""Whether a count acts on its effects through log(1 + x), as is usual, or through its value."""

from dataclasses import replace
from itertools import compress

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.data.centring import centred_within
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import check_sample_size, random_rows

# The value must fit better by this multiple of log N in deviance, twice the penalty of an edge.
_CLEAR_GAIN = 4.0


def find_linear_counts(dataset: Dataset) -> Dataset:
    """Those whose value fits some continuous column better, by more than its logarithm fits any."""
    counts = [each.name for each in dataset.schema if each.kind == "count"]
    others = [each.name for each in dataset.schema if not (each.is_discrete or each.is_group)]
    if not (counts and others):
        return dataset
    columns = dataset.by_column()
    rows = random_rows(len(dataset.cells), check_sample_size(len(others)))
    environments = dataset.environment_of_row[rows].astype(float)
    values, effects = (np.array([columns[x][rows] for x in own]) for own in (counts, others))
    with np.errstate(all="ignore"):  # Columns that are never seen together give NaN, and no gain.
        effects = centred_within(effects, environments)
        straight, logged = (
            _unexplained(centred_within(each, environments), effects)
            for each in (values, np.log1p(values))
        )
        gains = (1.0 * np.isfinite(values) @ np.isfinite(effects).T) * np.log(logged / straight)
    net = np.fmax.reduce(gains, 1, initial=0) + np.fmin.reduce(gains, 1, initial=0)
    linear = set(compress(counts, net > _CLEAR_GAIN * np.log(len(rows))))
    schema = (replace(each, is_linear=each.name in linear) for each in dataset.schema)
    return replace(dataset, schema=tuple(schema))


def _unexplained(causes: Floats, effects: Floats) -> Floats:
    """1 − r² of each pair of lines, over the rows that have both."""
    x, y = np.nan_to_num(causes), np.nan_to_num(effects)
    squares = (x * x @ np.isfinite(effects).T) * (np.isfinite(causes) @ (y * y).T)
    return np.asarray(1 - np.square(x @ y.T) / squares)
