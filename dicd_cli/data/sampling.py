"""Seeded samples of rows, stratified by environment."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats, Places

NO_ENVIRONMENT = -1

# However many environments share an even sample, each may give this many rows.
_LEAST_QUOTA = 100

# A sample for the checks has about this many cells, within these bounds on its rows. They give a
# correlation a standard error of 0.04 and 0.016.
_CHECKED_CELLS = 200_000
_CHECKED_ROWS = (600, 4000)

# A stream's sample may outgrow its size by this factor before it is cut back.
_SLACK = 1.5
_UNIT_ROWS = 1 << 20

# Enough values for a median and quartiles.
ROWS_FOR_QUARTILES = 40

STANDARD_ERRORS = 5  # by which the statistic of a check must exceed chance


def rows_by_environment(environment_of_row: Places) -> list[Places]:
    """Each environment's rows, in table order. Rows that have none are in no list."""
    counts = np.bincount(environment_of_row - NO_ENVIRONMENT)
    # numpy sorts the small integer types in linear time.
    keys = (environment_of_row - NO_ENVIRONMENT).astype(np.min_scalar_type(len(counts)))
    return np.split(keys.argsort(kind="stable"), counts.cumsum()[:-1])[1:]


def even_sample(environment_of_row: Places, rows: int, least: int = _LEAST_QUOTA) -> Places:
    """About so many rows, from every environment. Small ones are kept whole."""
    counts = np.bincount(environment_of_row)
    if counts.sum() <= rows:
        return np.arange(counts.sum())
    rng, quota = np.random.default_rng(0), max(rows // len(counts), least)
    members = rows_by_environment(environment_of_row)
    return np.concatenate([rng.choice(own, min(quota, len(own)), replace=False) for own in members])


def random_rows(total: int, most: int) -> Places:
    """Up to so many, whatever their environments, in random order."""
    return np.random.default_rng(0).choice(total, min(total, most), replace=False)


def check_sample_size(columns: int) -> int:
    return int(np.clip(_CHECKED_CELLS // columns, *_CHECKED_ROWS))


def check_sample(
    members: Sequence[Places], columns: int, including: Collection[int] = ()
) -> dict[int, Places]:
    """The rows that a check looks at, by environment. `members` has each environment's rows.

    The size is bounded, so of many environments only some are drawn, with those in `including`.
    """
    rng, size = np.random.default_rng(0), check_sample_size(columns)
    drawn = rng.permutation(len(members))[: size // ROWS_FOR_QUARTILES].tolist()
    quota = _even_quota([len(members[index]) for index in drawn], size)

    def some(rows: Places) -> Places:
        return rows if len(rows) <= quota else np.sort(rng.choice(rows, quota, replace=False))

    return {index: some(members[index]) for index in sorted({*drawn, *including})}


def in_blocks(columns: Mapping[str, Floats], strata: Collection[Places]) -> list[Floats]:
    """(columns, rows) for each set of rows."""
    rows = np.concatenate(list(strata))
    values = np.array([column[rows] for column in columns.values()])
    return np.split(values, np.cumsum([len(own) for own in strata])[:-1], axis=1)


class StreamSampler:
    """A bottom-k sample of a stream of rows, in which small strata are kept whole.

    Each row gets a random key from its address, and each stratum keeps its rows of least key. So
    samples can be merged, and the result depends neither on a file's format nor on its batches.
    Rows that are given the same unit get neighbouring keys, and so come and go together.
    """

    def __init__(self, size: int) -> None:
        self._size, self._held = size, 0
        self._cuts = np.empty(0)  # by stratum: the largest key that can still get in

    @property
    def is_overfull(self) -> bool:
        return self._held > _SLACK * self._size

    def admit(self, addresses: Places, strata: Places, units: Places | None = None) -> Places:
        """Which of these new rows to hold."""
        if (new := strata.max(initial=0) + 1 - len(self._cuts)) > 0:
            self._cuts = np.append(self._cuts, np.full(new, np.inf))
        keys = _keys(addresses, units)
        rows = np.flatnonzero(keys <= self._cuts[strata])
        rows = rows[self._choose(keys[rows], strata[rows])]
        self._held += len(rows)
        return rows

    def cut_back(self, addresses: Places, strata: Places, units: Places | None = None) -> Places:
        """Which of all the rows held to keep."""
        rows = self._choose(_keys(addresses, units), strata)
        self._held = len(rows)
        return rows

    def _choose(self, keys: Floats, strata: Places) -> Places:
        if len(keys) <= self._size:
            return np.arange(len(keys))
        quota = max(_even_quota(np.bincount(strata).tolist(), self._size), 2)
        for stratum, rows in enumerate(rows_by_environment(strata)):
            if len(rows) >= quota:
                self._cuts[stratum] = np.partition(keys[rows], quota - 1)[quota - 1]
        return np.flatnonzero(keys <= self._cuts[strata])


def _even_quota(counts: Sequence[int], size: int) -> int:
    """Small strata give all that they have, and the others share what is left of `size`."""
    ordered = np.sort(counts)
    return int(((size - ordered.cumsum() + ordered) // np.arange(len(ordered), 0, -1)).max())


def _keys(addresses: Places, units: Places | None) -> Floats:
    keys = mixed((addresses + 1 if units is None else units).astype(np.uint64)) >> np.uint64(11)
    if units is None:
        return keys.astype(float)
    # The last bits tell a unit's rows apart, so that a huge one cannot overfill the sample.
    return np.asarray(
        keys.astype(np.intp) // _UNIT_ROWS * _UNIT_ROWS + addresses % _UNIT_ROWS, float
    )


def mixed(numbers: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A hash of each, by the mixing function of SplitMix64."""
    bits = numbers * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits


def quantile(ordered: Floats, share: float) -> Floats:
    """The nearest-rank quantile of samples that are sorted along the last axis, gaps aside."""
    if not np.isnan(ordered[..., -1]).any():
        return ordered[..., round(share * (ordered.shape[-1] - 1))]
    ranks = np.round(share * ((~np.isnan(ordered)).sum(axis=-1, keepdims=True) - 1))
    return np.take_along_axis(ordered, ranks.astype(np.intp), axis=-1)[..., 0]


def winsorised(values: Floats, share: float) -> Floats:
    """Each line is clipped, and scaled to run from 0 to 1."""
    ordered = np.sort(values)
    low, high = quantile(ordered, share)[:, None], quantile(ordered, 1 - share)[:, None]
    return (np.clip(values, low, high) - low) / np.where(high > low, high - low, 1)
