"""What a new table's columns show alone: gaps, new levels, and being absent or stuck."""

from collections.abc import Sequence
from functools import cache
from typing import Literal

import numpy as np
from scipy.special import ndtr, rel_entr

from dicd_cli.arrays import Floats, Mask
from dicd_cli.model.drift import Change
from dicd_cli.model.norms import Norms
from dicd_cli.queries.new_table import NewTable

# Of a change. `ranking.py` measures the first three.
Kind = Literal["level", "spread", "slope", "gaps", "new-level", "stuck", "absent"]

# A column with no value is absent if its usual gaps give that less often. One empty cell never is.
_ABSENT_BY_CHANCE = 1e-6
_LONGER = 2  # than any run of one value in the healthy table, as a stuck column's must be
_LEAST_SIZE = 0.01  # of a new level, which is a finding however rare it is


class ColumnFaults:
    """Each method takes a variable's columns, and gives arrays by environment."""

    def __init__(self, norms: Norms, table: NewTable) -> None:
        self._norms, self._table = norms, table
        self._rows = np.bincount(table.environments).astype(float)
        self._gaps = cache(self._count_gaps)

    def shares(self, columns: Sequence[str]) -> dict[Kind, Change]:
        """Of the rows with a gap, and with a new level. A group's are those of its worst column."""
        column = max(columns, key=lambda name: self._gaps(name).sum())
        usual, rows = self.usual_gaps(column), self._norms.rates[column].rows
        found: dict[Kind, Change] = {
            "gaps": _rise(self._gaps(column), self._rows, usual, rows[self._table.known])
        }
        for name in self._table.new_levels.keys() & columns:
            counts = self._counts(self._table.new_levels[name][0])
            own = _rise(counts, self._rows, 0 * counts, rows[-1:])
            found["new-level"] = own._replace(size=np.maximum(own.size, _LEAST_SIZE) * (counts > 0))
        return found

    def chance_absent(self, columns: Sequence[str]) -> Floats:
        """The chance of it where a column has no value though it usually does, and elsewhere 1."""
        found = np.ones(len(self._rows))
        for name in columns:
            usual = self.usual_gaps(name)
            chance = np.maximum(usual, 1 / self._norms.rates[name].rows[-1]) ** self._rows
            chance *= (usual == 1) | (name not in self._table.absent)
            is_absent = (self._gaps(name) == self._rows) & (chance < _ABSENT_BY_CHANCE)
            found = np.where(is_absent, np.minimum(found, chance), found)
        return found

    def chance_stuck(self, columns: Sequence[str]) -> Floats:
        """The chance of it where every column keeps one value, and elsewhere 1."""
        table, found = self._table, np.zeros(len(self._rows))
        starts = (self._rows.cumsum() - self._rows).astype(np.intp)
        for name in columns:
            rates, cells = self._norms.rates[name], table.columns[name]
            pairs, repeats = (rates.rows - rates.gaps - 1).clip(0), rates.repeats
            repeating = np.where(repeats >= pairs, 1, (repeats + 1) / (pairs + 2))[table.known]
            counts = self._counts(~np.isnan(cells))
            chance = np.where(
                counts > _LONGER * rates.longest, repeating ** (counts - 1).clip(0), 1
            )
            is_flat = np.fmin.reduceat(cells, starts) == np.fmax.reduceat(cells, starts)
            found = np.maximum(found, np.where(is_flat, chance, 1))
        return found

    def _counts(self, is_counted: Mask) -> Floats:
        return np.asarray(np.bincount(self._table.environments, is_counted), float)

    def _count_gaps(self, column: str) -> Floats:
        is_gap, new = np.isnan(self._table.columns[column]), self._table.new_levels.get(column)
        return self._counts(is_gap & ~new[0] if new else is_gap)

    def usual_gaps(self, column: str) -> Floats:
        """Their share. An environment that the run did not have may have as many as any."""
        rates = self._norms.rates[column]
        shares = rates.gaps / np.maximum(rates.rows, 1)
        return np.asarray(np.append(shares[:-1], shares.max())[self._table.known])


def _rise(counts: Floats, rows: Floats, usual: Floats, usual_rows: Floats) -> Change:
    """Of a share of the rows, beyond the `usual` one. It is tested by the likelihood ratio."""
    old = (usual * usual_rows + 0.5) / (usual_rows + 1)
    new = np.where(counts / rows > usual, np.maximum(counts / rows, old), old)
    both = (new * rows + old * usual_rows) / (rows + usual_rows)
    deviance = 2 * (rows * _divergence(new, both) + usual_rows * _divergence(old, both))
    return Change(np.sqrt(2 * _divergence(new, old)), 2 * ndtr(-np.sqrt(deviance)), counts / rows)


def _divergence(share: Floats, other: Floats) -> Floats:
    return np.asarray((rel_entr(share, other) + rel_entr(1 - share, 1 - other)).clip(0))
