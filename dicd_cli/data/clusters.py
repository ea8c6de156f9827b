"""`--cluster`: which rows are contrasted with one another, and which are independent."""

from dataclasses import replace

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.centring import group_means, less_group_means
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import COPIES
from dicd_cli.data.series import labels_of, positions, series_of
from dicd_cli.data.steps import drop_rows
from dicd_cli.errors import InputError
from dicd_cli.notes import note, warning
from dicd_cli.wording import counted, quoted

# A variable counts as constant within clusters if it varies in no more than this share of them, and
# has no more of its variance there. That forgives a few slips of typing.
_SLIPS = 0.05

_FIXED = 0.01  # The order of the rows fixes a variable if it leaves this share of its variance.
_BACKFITTING_ROUNDS = 3

# With fewer rows beyond one a cluster, in all and for each, the repeats are taken for accidents.
_FEWEST_CONTRASTS, _CONTRASTS_PER_CLUSTER = 100, 0.2

# Fewer clusters say little of how clusters differ, so blocks of any times stand in for them.
_FEWEST_CLUSTERS = 10

_PAIRS = 60  # of columns, whose median design effect is then within a few percent


def with_clusters(dataset: Dataset) -> Dataset:
    """Where clusters hold no contrasts to speak of, with one row of each and no clusters."""
    if dataset.settings.cluster == COPIES:
        cells = np.nan_to_num(dataset.cells, nan=np.inf)
        copies = labels_of(dataset.environment_of_row, *cells.T)
        return _one_of_each(dataset, copies, "Rows that agree in every variable are one cluster")
    if dataset.clusters is None:
        return dataset
    name, clusters = quoted(dataset.settings.cluster), labels_of(dataset.clusters)
    if not clusters.any():
        no_effect = note("no-effect", f"--cluster changed nothing: {name} has one value.")
        return replace(dataset, clusters=None).with_notes(no_effect)
    count = clusters.max() + 1
    if len(clusters) - count < min(_FEWEST_CONTRASTS, _CONTRASTS_PER_CLUSTER * count):
        cause = f"Few rows share their value of {name}"
    elif _is_constant(dataset.cells, clusters).all():
        cause = f"No variable changes within a value of {name}"
    else:
        return dataset
    if dataset.settings.lags:
        raise InputError(
            f"{cause}, so there is no series. Name the column of subjects in --cluster."
        )
    doubt = warning("levels-as-evidence", f"{cause}, so the edges rest on how the clusters differ.")
    is_partial = 0 < len(clusters) - count < count
    return _one_of_each(dataset, clusters, cause).with_notes(*[doubt] * int(is_partial))


def _one_of_each(dataset: Dataset, clusters: Places, cause: str) -> Dataset:
    """Its most complete."""
    order = np.isnan(dataset.cells).sum(axis=1).argsort(kind="stable")
    is_kept = np.zeros(len(order), bool)
    is_kept[order[np.unique(clusters[order], return_index=True)[1]]] = True
    dataset = drop_rows(replace(dataset, clusters=None), is_kept)
    message = f"{cause}, so one row stands for each of the {counted(dataset.rows_used, 'cluster')}."
    return dataset.with_notes(note("one-row-a-cluster", message))


def with_constants(dataset: Dataset) -> Dataset:
    """With the names of the variables that are constant within clusters."""
    if dataset.clusters is None:
        return dataset
    varying = dataset.variable_of_column[~_is_constant(dataset.cells, contrasted(dataset))]
    return replace(
        dataset, constants=tuple(np.delete(np.array(dataset.variables, object), varying))
    )


def with_visits(dataset: Dataset) -> Dataset:
    """With no other times, a row's place in its cluster serves, as the number of its visit or run.

    What the clusters share by that order is then a trend. But a variable that the order fixes, as a
    planned dose, stands for the order itself and must keep its edges.
    """
    if dataset.clusters is None or dataset.times is not None or dataset.is_sampled:
        return dataset
    times = positions(series := series_of(dataset))
    contrasts = left = less_group_means(dataset.cells, series)
    for groups in (times.astype(np.intp), series) * _BACKFITTING_ROUNDS:
        left = less_group_means(left, groups)
    is_fixed = np.nansum(left**2, axis=0) < _FIXED * np.nansum(contrasts**2, axis=0)
    return replace(dataset, times=times, has_clock=bool(is_fixed.any()))


def _is_constant(cells: Floats, groups: Places) -> Mask:
    """(columns,), within the groups and gaps aside."""
    order, sizes = groups.argsort(kind="stable"), np.bincount(groups)
    cells, starts = cells[order], sizes.cumsum() - sizes
    ranges = np.fmax.reduceat(cells, starts) - np.fmin.reduceat(cells, starts)
    may_vary = np.add.reduceat(~np.isnan(cells), starts, dtype=np.intp) > 1
    is_rare = (ranges > 0).sum(axis=0) <= _SLIPS * may_vary.sum(axis=0)
    means = group_means(cells[:, is_rare], groups[order])
    within = np.nansum(np.square(cells[:, is_rare] - means.repeat(sizes, axis=0)), axis=0)
    centred = cells[:, is_rare] - group_means(cells[:, is_rare], 0 * groups)
    is_rare[is_rare] = within <= _SLIPS * np.nansum(np.square(centred), axis=0) + 1e-300
    return np.asarray(is_rare | ~(ranges > 0).any(axis=0))


def first_seen(cells: Floats, groups: Places) -> Floats:
    """(groups,): each one's first value, or NaN if it has none."""
    rows, found = np.flatnonzero(~np.isnan(cells)), np.full(groups.max() + 1, np.nan)
    seen, firsts = np.unique(groups[rows], return_index=True)
    found[seen] = cells[rows[firsts]]
    return found


def contrasted(dataset: Dataset) -> Places:
    """(rows,): groups of rows, each with a level of its own.

    They are the series, which also keeps apart two sites' subjects of the same number. Where that
    would lose most contrasts, as when each visit is an environment, they are the whole clusters.
    """
    series = series_of(dataset)
    if dataset.clusters is None or dataset.settings.lags:
        return series
    clusters, rows = labels_of(dataset.clusters), len(series)
    return series if 2 * (rows - series.max()) > rows - clusters.max() else clusters


def is_nested(groups: Places, within: Places) -> bool:
    """Whether each group lies in one of the others."""
    owners = np.empty(groups.max() + 1, np.intp)
    owners[groups] = within
    return bool((owners[groups] == within).all())


def independent_units(dataset: Dataset) -> Places:
    """(rows,): the clusters, or else blocks of time, of which n steps make √n. Or else the rows."""
    if dataset.clusters is not None:
        clusters = labels_of(dataset.clusters)
        if not (dataset.settings.time or dataset.lags) or clusters.max() + 1 >= _FEWEST_CLUSTERS:
            return clusters
    if dataset.times is None:
        return np.arange(len(dataset.cells))
    ranks = labels_of(dataset.times)
    return labels_of(series_of(dataset), ranks // round((ranks.max() + 1) ** 0.5))


def usual_design_effect(dataset: Dataset) -> float:
    """By what factor dependent rows swell the variance of a correlation, for the median pair."""
    environments, units = dataset.environment_of_row, independent_units(dataset)
    own = [place for place, name in enumerate(dataset.columns) if name not in dataset.given]
    if len(own) < 2 or not (freedom := units.max()):
        return 1.0
    values = less_group_means(dataset.values[:, own], environments)
    values /= np.abs(values).max(axis=0) + 1e-300
    rng, ratios = np.random.default_rng(0), []
    for _ in range(_PAIRS):
        products = np.prod(values[:, rng.choice(len(own), 2, replace=False)], axis=1, keepdims=True)
        products = less_group_means(products, environments)[:, 0]
        ratios.append(
            np.square(np.bincount(units, products)).sum() / (products @ products + 1e-300)
        )
    return float(np.median(ratios) * (1 + 1 / freedom))
