"""The table as the latent learners see it: (columns, rows), without the environments' levels."""

from collections.abc import Iterator

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.errors import InputError
from dicd_cli.wording import counted, listed

# A latent above two columns cannot be told from an edge between them.
FEWEST_COLUMNS = 3

# With fewer, not even a correlation of 0.5 stands out from chance.
FEWEST_ROWS = 50


def check_size(dataset: Dataset, sizes: tuple[int, ...] | None) -> None:
    columns, rows, environments = len(dataset.columns), len(dataset.values), dataset.environments
    if columns < FEWEST_COLUMNS:
        raise InputError(
            f"--model latent needs {FEWEST_COLUMNS} columns of numbers or more, and the table gives"
            f" only {listed(dataset.columns)}. With two, a latent cannot be told from an edge."
        )
    if rows - len(environments) + 1 < FEWEST_ROWS:
        more = " and one more for each further environment" * (len(environments) > 1)
        raise InputError(
            f"--model latent needs {FEWEST_ROWS} complete rows{more}, and the table has {rows:,}"
            f" in {counted(len(environments), 'environment')}."
        )
    if sizes and 2 * sizes[0] > columns:
        raise InputError(
            f"--latents asks for {sizes[0]:,} latents above {columns:,} columns, and each needs"
            f" two of its own. Use {columns // 2:,} or fewer."
        )


def quantiles(values: Floats, environment_of_row: Places) -> Floats:
    """Each value's rank in its column and environment, between 0 and 1. Ties share their mean."""
    ranks = np.empty(values.shape)
    for rows in rows_of_present(environment_of_row):
        for column, own in zip(ranks, values[:, rows], strict=True):
            _, level, counts = np.unique(own, return_inverse=True, return_counts=True)
            column[rows] = (counts.cumsum() - counts / 2)[level] / len(rows)
    return ranks


def standardised(values: Floats, environment_of_row: Places | None = None) -> Floats:
    """Mean 0 in each environment, and variance 1 over all."""
    centred = np.empty(values.shape)
    groups = [slice(None)] if environment_of_row is None else rows_of_present(environment_of_row)
    for rows in groups:
        centred[:, rows] = values[:, rows] - values[:, rows].mean(1, keepdims=True)
    # Squares of very large or very small numbers would leave the range of a float.
    centred /= np.abs(centred).max(1, keepdims=True) + np.finfo(float).tiny
    centred /= centred.std(1, keepdims=True) + np.finfo(float).tiny
    return centred


def rows_of_present(environment_of_row: Places) -> Iterator[Places]:
    """By environment. A sample may lack some."""
    return filter(len, rows_by_environment(environment_of_row))
