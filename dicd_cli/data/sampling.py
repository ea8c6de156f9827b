"""Drawing rows of a dataset within its environments."""

from collections.abc import Sequence

import numpy as np

from dicd_cli.arrays import Places

NO_ENVIRONMENT = -1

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


def rows_by_environment(environment_of_row: Places) -> list[Places]:
    """Each environment's rows, in table order. Rows that have none are in no list."""
    counts = np.bincount(environment_of_row - NO_ENVIRONMENT)
    # numpy sorts the small integer types in linear time.
    keys = (environment_of_row - NO_ENVIRONMENT).astype(np.min_scalar_type(len(counts)))
    return np.split(keys.argsort(kind="stable"), counts.cumsum()[:-1])[1:]


def even_quota(counts: Sequence[int], size: int) -> int:
    """Small groups give all that they have, and the others share what is left of `size`."""
    ordered = np.sort(counts)
    return int(((size - ordered.cumsum() + ordered) // np.arange(len(ordered), 0, -1)).max())
