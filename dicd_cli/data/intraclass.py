"""Whether the rows that share a label are alike enough to inflate a test.

Clusters of m rows multiply the variance of the correlation of two unrelated columns by the design
effect 1 + (m - 1) ρ₁ ρ₂, where each ρ is a column's intraclass correlation.
"""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.centring import centred_within
from dicd_cli.data.clusters import contrasted
from dicd_cli.data.dataset import Columns, Dataset
from dicd_cli.data.sampling import STANDARD_ERRORS, check_sample_size, in_blocks, winsorised

_CLIPPED = 0.02  # at each end, so that outliers decide nothing

# The design effect that counts, which is that of the least harmful autocorrelation.
_HARMFUL_EFFECT = 1.2

_FEWEST_CLUSTERS = 10  # Fewer are environments, or the levels of a variable.
_ROWS_OF_A_CLUSTER = 30  # The sample takes no more, so that it holds many clusters.

# A column is named from this intraclass correlation on.
_NOTABLE = 0.1

# Coarser clusters keep more contrasts, so they win if they explain this share of what finer do.
_AS_GOOD = 0.9


class Clustering(NamedTuple):
    name: str
    size: float  # of the cluster of an average row, in the whole table
    correlations: Mapping[str, float]  # of the columns in which rows are alike
    effect: float


def best_clustering(
    labels: Columns, columns: Columns, strata: Places, dataset: Dataset
) -> Clustering | None:
    """Among the columns of `labels` that do harm. The means of the `strata` are no likeness."""
    measured = (_clustering(name, own, columns, strata, dataset) for name, own in labels.items())
    found = [(sum(each.correlations.values()), each) for each in measured if each]
    least = _AS_GOOD * max((total for total, _ in found), default=0)
    good = (each for total, each in found if total >= least)
    return max(good, key=lambda each: each.effect, default=None)


def _clustering(
    name: str, labels: Floats, columns: Columns, strata: Places, dataset: Dataset
) -> Clustering | None:
    known = np.flatnonzero(~np.isnan(labels))
    if len(columns) < 2 or len(known) - len(np.unique(labels[known])) < _FEWEST_CLUSTERS:
        return None
    environments = dataset.environment_of_row[known]
    own = contrasted(replace(dataset, environment_of_row=environments, clusters=labels[known]))
    sizes = np.bincount(own)
    if np.count_nonzero(sizes > 1) < _FEWEST_CLUSTERS:
        return None
    drawn = _some_clusters(own, check_sample_size(len(columns)))
    values = winsorised(in_blocks(columns, [known[drawn]])[0], _CLIPPED)
    correlations, pairs = _correlations(centred_within(values, strata[known[drawn]]), own[drawn])
    # A sample holds only its share of a row's companions.
    others = (sizes[own].mean() - 1) * dataset.rows_used / len(labels)
    is_alike = correlations >= STANDARD_ERRORS / np.sqrt(pairs)
    if is_alike.sum() < 2:
        return None
    second, first = np.sort(correlations[is_alike])[-2:]
    if (effect := 1 + others * first * second) < _HARMFUL_EFFECT:
        return None
    is_alike &= correlations >= min(second, _NOTABLE)
    alike = dict(compress(zip(columns, correlations.tolist(), strict=True), is_alike))
    return Clustering(name, 1 + others, alike, effect)


def _some_clusters(groups: Places, rows: int) -> Places:
    """Up to so many rows, cluster by cluster, of those that are not alone."""
    rng, sizes = np.random.default_rng(0), np.bincount(groups)
    turns = rng.permutation(len(sizes))[groups]
    shared = rng.permutation(np.flatnonzero(sizes[groups] > 1))
    order = shared[turns[shared].argsort(kind="stable")]
    ranks = np.arange(len(order)) - turns[order].searchsorted(turns[order])
    return np.asarray(order[ranks < _ROWS_OF_A_CLUSTER][:rows])


def _correlations(values: Floats, groups: Places) -> tuple[Floats, Floats]:
    """Of each centred line, over the pairs of rows in one cluster, and the number of those pairs.

    A cluster's rows are adjacent. The products are set against the squares of the same pairs.
    """
    starts, filled = np.flatnonzero(np.diff(groups, prepend=-1)), np.nan_to_num(values)
    counts, sums, squares = (
        np.add.reduceat(each, starts, axis=1, dtype=float)
        for each in (~np.isnan(values), filled, filled**2)
    )
    correlations = (sums**2 - squares).sum(axis=1) / ((counts - 1) * squares).sum(axis=1)
    return correlations, (counts * (counts - 1)).sum(axis=1) / 2
