"""Means within groups of rows, and what is left without them."""

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places


def group_means(values: Floats, groups: Places) -> Floats:
    """(groups, columns), gaps aside, and NaN where a group has no value."""
    counts = np.bincount(groups)[:, None].astype(float)

    def sums(columns: Floats | Mask) -> Floats:
        if len(counts) == 1:
            return np.asarray(columns.sum(axis=0, keepdims=True))
        found = np.array([np.bincount(groups, each) for each in columns.T], float)
        return found.reshape(-1, len(counts)).T

    if np.isnan(totals := sums(values)).any():
        is_seen = ~np.isnan(values)
        totals, counts = sums(np.where(is_seen, values, 0)), sums(is_seen)
    return np.asarray(totals / np.where(counts, counts, np.nan))


def less_group_means(values: Floats, groups: Places) -> Floats:
    """(rows, columns), in which gaps stay gaps."""
    return np.asarray(values - group_means(values, groups)[groups])


def centred_within(values: Floats, labels: Floats | Places) -> Floats:
    """The same of (columns, rows), by any labels. Those that are gaps are one label."""
    return less_group_means(values.T, np.unique(labels, return_inverse=True)[1]).T
