"""The table as the latent learners see it: ranks within each environment, as (columns, rows).

Ties attenuate a column's correlations, so an item at its ceiling in one environment follows its
latent less there. Items that do so together are more alike than their siblings, and would pass for
a latent of their own. So the ranks are corrected for attenuation, and an environment with several
heavily censored columns is left out.

A column that an environment keys the other way round is reflected there. Ranks are among the cells
that were seen. A gap is imputed on their normal scores, so that an increasing transformation still
changes nothing.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.imputation import impute
from dicd_cli.data.keying import find_reversals
from dicd_cli.data.rescaling import mid_ranks
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.data.schema import Variable
from dicd_cli.errors import InputError
from dicd_cli.learners.latent.polychoric import hermite_coefficients
from dicd_cli.model.gaps import with_draws
from dicd_cli.wording import counted, listed

# A latent above two columns cannot be told from an edge between them.
_FEWEST_COLUMNS = 3

# With fewer, not even a correlation of 0.5 stands out from chance.
_FEWEST_ROWS = 50

# Take the share of an environment's rows that are off a column's mode, over its mean in all
# environments. Tuned: under the first the correction gives mostly noise, and under the second it
# is inexact. Neither is tested unless 10 such rows were expected, the usual rule for counts.
_CONSTANT = 0.1
_CENSORED = 0.5
_FEWEST_EXPECTED = 10

# A small environment's ties are mostly chance, so its attenuation shrinks to the mean. Tuned.
_PRIOR_ROWS = 20

# An imputed normal score is at most this, which keeps its rank clear of 0 and 1.
_MOST_SCORE = 5.0

# Environments are left out only while this share of the rows remains, and for censored columns
# this many: in a smaller table the rows are worth more than the small bias. Both are tuned.
_LEAST_KEPT = 1 / 3
_FEWEST_WITHOUT_CENSORED = 400


@dataclass(frozen=True, eq=False)
class RankedTable:
    dataset: Dataset
    ranks: Floats  # (columns, rows), and ½ throughout an environment where the column is constant
    seen: Mask  # (columns, rows); the other ranks are imputed
    attenuation: Floats  # (columns, environments): the rise in rank for a unit of a normal cause
    censored: Mask  # (columns, environments): at a floor or ceiling, or constant
    kept: Mask  # the environments that the graph is learned from

    @property
    def kept_rows(self) -> Places:
        return np.flatnonzero(self.kept[self.dataset.environment_of_row])

    @property
    def free_rows(self) -> int:
        return len(self.kept_rows) - int(self.kept.sum())

    def disattenuated(self) -> Floats:
        """Standardised, so that a column has the same covariances in every environment."""
        environment = self.dataset.environment_of_row
        return standardised(self.ranks / self.attenuation[:, environment], environment)

    def normal_scores(self) -> Floats:
        return standardised(ndtri(self.ranks), self.dataset.environment_of_row)


def check_size(dataset: Dataset, sizes: tuple[int, ...] | None) -> None:
    columns, rows, environments = len(dataset.columns), len(dataset.values), dataset.environments
    if columns < _FEWEST_COLUMNS:
        raise InputError(
            f"--model latent needs {_FEWEST_COLUMNS} columns of numbers or more, and the table"
            f" gives only {listed(dataset.columns)}. With two, a latent cannot be told from an"
            " edge."
        )
    if rows - len(environments) + 1 < _FEWEST_ROWS:
        more = " and one more for each further environment" * (len(environments) > 1)
        raise InputError(
            f"--model latent needs {_FEWEST_ROWS} complete rows{more}, and the table has {rows:,}"
            f" in {counted(len(environments), 'environment')}."
        )
    if dataset.has_gaps:
        together = dataset.seen_together[np.triu_indices(columns, 1)].mean()
        if together - len(environments) + 1 < _FEWEST_ROWS:
            raise InputError(
                f"--model latent needs two columns to be seen together in {_FEWEST_ROWS} rows and"
                f" one more for each further environment, and the mean is {together:,.0f}. Leave"
                " out the columns with the most gaps with --exclude."
            )
    if sizes and 2 * sizes[0] > columns:
        raise InputError(
            f"--latents asks for {sizes[0]:,} latents above {columns:,} columns, and each needs"
            f" two of its own. Use {columns // 2:,} or fewer."
        )


def rank_table(dataset: Dataset) -> RankedTable:
    environment = dataset.environment_of_row
    ranks, seen = quantiles(dataset.cells.T, environment), ~np.isnan(dataset.cells.T)
    ranks = np.where(find_reversals(dataset.cells, environment)[environment].T, 1 - ranks, ranks)
    ties = [list(map(_measure_ties, ranks[:, rows])) for rows in row_groups(environment)]
    counts, off_mode, slopes = np.transpose(ties)
    mean_off_mode, mean_slope = (
        np.average(each, axis=1, weights=counts, keepdims=True) for each in (off_mode, slopes)
    )

    tested = mean_off_mode * counts >= _FEWEST_EXPECTED
    constant = tested & (off_mode < _CONSTANT * mean_off_mode)
    censored = tested & (off_mode < _CENSORED * mean_off_mode)
    if dataset.has_gaps:
        scales = [Variable(name, "continuous", (), (name,)) for name in dataset.columns]
        drawn = impute(ndtri(ranks.T), environment, scales)[0].T
        ranks = np.where(seen, ranks, ndtr(drawn.clip(-_MOST_SCORE, _MOST_SCORE)))
    ranks[constant[:, environment]] = 0.5
    slopes = (counts * slopes + _PRIOR_ROWS * mean_slope) / (counts + _PRIOR_ROWS)
    kept = _kept_environments(constant, censored, np.bincount(environment))
    return RankedTable(dataset, ranks, seen, np.where(slopes, slopes, 1), censored, kept)


def _measure_ties(ranks: Floats) -> tuple[int, float, float]:
    """Of the cells seen: the number, the share off the mode, and the attenuation."""
    ranks = ranks[~np.isnan(ranks)]
    if not len(ranks):
        return 0, 0, 0
    off_mode = 1 - np.unique(ranks, return_counts=True)[1].max() / len(ranks)
    return len(ranks), off_mode, float(hermite_coefficients(ranks, 1)[0])


def effective_rows(seen: Floats, free_rows: int) -> Floats:
    """(nodes, nodes): the complete rows that would give a pair's correlation as precisely.

    `seen` is the share of each cell that was. A pair seen in a share f of n rows has the variance
    1 / (f n), and the draws add (1 − f) / n.
    """
    return free_rows * with_draws(seen @ seen.T / seen.shape[1], 1)


def _kept_environments(constant: Mask, censored: Mask, counts: Places) -> Mask:
    """One such column only loses strength. It takes two in an environment to look like a latent."""
    for faulty, fewest in ((censored, _FEWEST_WITHOUT_CENSORED), (constant, _FEWEST_ROWS)):
        kept: Mask = faulty.sum(0) < 2
        enough = (counts[kept] - 1).sum() >= max(fewest, _LEAST_KEPT * counts.sum())
        if enough and not constant[:, kept].all(1).any():
            return kept
    return np.ones(len(counts), bool)


def quantiles(values: Floats, environment_of_row: Places | None = None) -> Floats:
    """Each value's `mid_ranks` in its column and environment."""
    ranks = np.empty(values.shape)
    for rows in row_groups(environment_of_row):
        ranks[:, rows] = mid_ranks(values[:, rows])
    return ranks


def standardised(values: Floats, environment_of_row: Places | None = None) -> Floats:
    """Mean 0 in each environment, and variance 1 over all."""
    centred = np.empty(values.shape)
    for rows in row_groups(environment_of_row):
        centred[:, rows] = values[:, rows] - values[:, rows].mean(1, keepdims=True)
    # Squares of very large or very small numbers would leave the range of a float.
    centred /= np.abs(centred).max(1, keepdims=True) + np.finfo(float).tiny
    centred /= centred.std(1, keepdims=True) + np.finfo(float).tiny
    return centred


def row_groups(environment_of_row: Places | None) -> Iterable[Places | slice]:
    """The rows of each environment that has any, or else all rows as one group."""
    if environment_of_row is None:
        return [slice(None)]
    return filter(len, rows_by_environment(environment_of_row))
