"""A bounded sample of a stream of rows, in which small groups are kept whole.

Each row gets a random key from its place, and each group keeps its rows of least key. So samples
can be merged, and the result depends neither on the file's format nor on the size of a batch.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.sampling import even_quota, rows_by_environment

# A row's address is its file's number times this, plus its place in that file.
FILE_STRIDE = 1 << 40

# The sample may outgrow its size by this factor before it is cut back.
_SLACK = 1.5


class Rows(NamedTuple):
    addresses: Places
    groups: Places
    numbers: list[Floats]  # by column
    labels: list[pa.Array]  # by column

    def take(self, rows: Places) -> Rows:
        return Rows(
            self.addresses[rows],
            self.groups[rows],
            [column[rows] for column in self.numbers],
            [column.take(rows) for column in self.labels],
        )

    def followed_by(self, later: Rows) -> Rows:
        return Rows(
            np.append(self.addresses, later.addresses),
            np.append(self.groups, later.groups),
            list(map(np.append, self.numbers, later.numbers)),
            list(map(pa.concat_arrays, zip(self.labels, later.labels, strict=True))),
        )


class RowSample:
    def __init__(self, size: int) -> None:
        self._size = size
        self._chunks: list[Rows] = []
        self._held = 0
        self._cuts = np.empty(0)  # by group: the largest key that can still get in

    def offer(self, rows: Rows) -> None:
        if len(rows.groups) and (new := rows.groups.max() + 1 - len(self._cuts)) > 0:
            self._cuts = np.append(self._cuts, np.full(new, np.inf))
        keys = _keys(rows.addresses)
        chosen = np.flatnonzero(keys <= self._cuts[rows.groups])
        chunk = rows.take(chosen[self._choose(keys[chosen], rows.groups[chosen])])
        self._chunks.append(chunk)
        self._held += len(chunk.groups)
        if self._held > _SLACK * self._size:
            self.rows()

    def rows(self) -> Rows | None:
        """In the order in which they came. None if none were offered."""
        if not self._chunks:
            return None
        chunks = self._chunks
        addresses, groups = (np.concatenate([each[part] for each in chunks]) for part in (0, 1))
        kept = self._choose(_keys(addresses), groups)
        numbers = []
        for _ in list(chunks[0].numbers):  # A column at a time, so that no row is held twice.
            numbers.append(np.concatenate([each.numbers.pop(0) for each in chunks])[kept])
        columns = zip(*(each.labels for each in chunks), strict=True)
        labels = [pa.concat_arrays(column).take(kept) for column in columns]
        self._chunks = [Rows(addresses[kept], groups[kept], numbers, labels)]
        self._held = len(kept)
        return self._chunks[0]._replace(numbers=list(numbers))

    def _choose(self, keys: Floats, groups: Places) -> Places:
        if len(keys) <= self._size:
            return np.arange(len(keys))
        counts = np.bincount(groups)
        quota = max(even_quota(counts.tolist(), self._size), 2)
        for group, rows in enumerate(rows_by_environment(groups)):
            if len(rows) >= quota:
                self._cuts[group] = np.partition(keys[rows], quota - 1)[quota - 1]
        return np.flatnonzero(keys <= self._cuts[groups])


def _keys(addresses: Places) -> Floats:
    """By the mixing function of SplitMix64."""
    bits: NDArray[np.uint64] = (addresses + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return (bits >> np.uint64(11)).astype(float)
