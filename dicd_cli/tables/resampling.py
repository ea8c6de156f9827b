"""Drawing rows of a dataset within its environments."""

from dataclasses import replace

import numpy as np

from dicd_cli.arrays import Places
from dicd_cli.tables.dataset import Dataset
from dicd_cli.tables.environments import rows_by_environment
from dicd_cli.tables.moments import Moments

# However many environments share a sample, each may give this many rows.
_LEAST_QUOTA = 100


def even_sample(environment_of_row: Places, rows: int) -> Places:
    """About so many rows, always the same. Small environments are kept whole."""
    counts = np.bincount(environment_of_row)
    if counts.sum() <= rows:
        return np.arange(counts.sum())
    rng, quota = np.random.default_rng(0), max(rows // len(counts), _LEAST_QUOTA)
    members = rows_by_environment(environment_of_row)
    return np.concatenate([rng.choice(own, min(quota, len(own)), replace=False) for own in members])


def resample(dataset: Dataset, rng: np.random.Generator, *, repeats: bool) -> Dataset:
    """Each environment draws as many rows as it has, with replacement.

    Without `repeats` a row counts once however often it is drawn, which leaves about 63%. Columns
    that no longer vary are left out.
    """
    environment_of_row = dataset.environment_of_row
    counts = np.bincount(environment_of_row)
    starts = (counts.cumsum() - counts)[environment_of_row]
    draws = starts + rng.integers(counts[environment_of_row])
    rows = np.argsort(environment_of_row, kind="stable")[draws if repeats else np.unique(draws)]
    values, environment_of_row = dataset.values[rows], environment_of_row[rows]
    moments = Moments.from_rows(values, environment_of_row)
    varying = np.flatnonzero(moments.variances.any(axis=0))
    kept, variable_of_column = np.unique(dataset.variable_of_column[varying], return_inverse=True)
    return replace(
        dataset,
        columns=tuple(dataset.columns[place] for place in varying),
        values=values[:, varying],
        environment_of_row=environment_of_row,
        moments=moments.reordered(varying),
        variables=tuple(dataset.variables[place] for place in kept),
        variable_of_column=variable_of_column,
    )
