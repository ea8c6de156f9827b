"""Single cells that lie far out: naming them, and refusing those that would decide a fit alone."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.dataset import Dataset, number_text
from dicd_cli.data.moments import Moments
from dicd_cli.data.sampling import (
    ROWS_FOR_QUARTILES,
    quantile,
)
from dicd_cli.errors import InputError
from dicd_cli.notes import Note, named_columns, warning
from dicd_cli.wording import MOST_NAMES_LISTED, listed, naming, pasteable, quoted

# A few cells that lie this many times as far out as all others are refused: they are no
# measurements, and would hold all of the variance. Few is this share of the rows, or so many cells.
_HUGE = 1e4
_FEW_SHARE, _FEW_CELLS = 0.01, 3

# Beside any number of cells that lie this many times as far out, the others are lost in rounding.
_OVERWHELMING = 1e12

# Cells that differ by less may differ by rounding alone, as 0.1 + 0.2 and 0.3 do, and set no scale.
_RESIDUE = 1e-9

RANK = ("--transform", "rank")


class Cell(NamedTuple):
    column: str
    value: float
    row: str  # in words

    def __str__(self) -> str:
        return f"{quoted(self.column)} has the value {number_text(self.value)} in {self.row}"


def cell_at(dataset: Dataset, name: str, values: Floats, row: int) -> Cell:
    return Cell(name, float(values[row]), f"data row {dataset.places[row] + 1:,}")


def as_missing(cells: Iterable[Cell]) -> tuple[str, ...]:
    names_of: dict[float, dict[str, None]] = {}
    for cell in cells:
        names_of.setdefault(cell.value, {})[cell.column] = None
    flags = (naming("--na", list(own), f"={number_text(value)}") for value, own in names_of.items())
    return tuple(chain.from_iterable(flags))


def refuse_huge_cells(dataset: Dataset, names: Collection[str]) -> None:
    cells = dataset.cells
    sample = np.sort(cells[:: max(len(cells) // ROWS_FOR_QUARTILES, 1)].T)
    spreads = np.minimum(*np.diff([quantile(sample, share) for share in (0.25, 0.5, 0.75)], axis=0))
    is_narrow = (np.fmax.reduce(cells) - np.fmin.reduce(cells)) / _HUGE < spreads / 2
    checked, found = set(names), []
    for name, values in compress(dataset.by_column().items(), ~is_narrow):
        if name in checked:
            seen = np.flatnonzero(~np.isnan(values))
            rows = seen[_huge_rows(values[seen])]
            firsts = rows[np.sort(np.unique(values[rows], return_index=True)[1])]
            found += [cell_at(dataset, name, values, row) for row in firsts[:MOST_NAMES_LISTED]]
    _refuse(found)


def _huge_rows(values: Floats) -> Places:
    middle = np.partition(values, half := len(values) // 2)[half]
    distances = np.abs(values / 2 - middle / 2)  # Halves cannot overflow.
    ordered = np.sort(distances[distances > 0])
    beyond = np.arange(len(ordered) - 1, 0, -1)
    gaps = np.where(beyond <= max(_FEW_SHARE * len(values), _FEW_CELLS), _HUGE, _OVERWHELMING)
    inner = np.where(ordered[:-1] < _RESIDUE, 1, ordered[:-1])
    is_gap = (ordered[1:] / gaps >= inner) & (beyond <= np.arange(1, len(ordered)))
    return np.flatnonzero(distances >= ordered[1:][is_gap].min(initial=np.inf))


def _refuse(cells: Sequence[Cell]) -> None:
    if not cells:
        return
    others = len(cells) - len(shown := cells[:_FEW_CELLS])
    more = f", and there are {others:,} more such values" * bool(others)
    raise InputError(
        f"Column {'; '.join(map(str, shown))}{more}. Such a value dwarfs the others, and alone"
        " would decide the graph. Correct it, or if it is a code for missing, add"
        f" {pasteable(as_missing(cells))}"
    )


def check_unsampled(dataset: Dataset, sample: Moments, known: Sequence[Note]) -> Iterator[Note]:
    """Huge cells that the sample missed, and outliers that hold over half of all the variance."""
    whole = dataset.moments
    if whole.extremes is None:
        return
    with np.errstate(over="ignore"):
        distances = np.abs(whole.extremes.values - dataset.cells[0])
        shares = whole.counts / whole.counts.sum()
        unbiased = sample.variances * (sample.counts / np.maximum(sample.counts - 1, 1))[:, None]
        ratios = (whole.scales / sample.scales) ** 2 / (shares @ unbiased)
        reaches = distances / np.ptp(dataset.cells, axis=0)

    def farthest(column: int) -> Cell:
        assert whole.extremes
        end = distances[:, column].argmax()
        value, row, environment = (each[end, column] for each in whole.extremes)
        where = f"{'complete' if dataset.rows_dropped else 'data'} row {row + 1:,}"
        if len(dataset.environments) > 1:
            where += f" of {quoted(dataset.environments[environment].name)}"
        return Cell(dataset.columns[column], float(value), where)

    _refuse(
        [farthest(column) for column in np.flatnonzero(reaches.max(axis=0) >= _HUGE / 2).tolist()]
    )
    blamed = named_columns(known)
    inflated = np.flatnonzero((ratios > 2) & ~sample.two_valued).tolist()
    if cells := [farthest(column) for column in inflated if dataset.columns[column] not in blamed]:
        names = [cell.column for cell in cells]
        yield outlier_warning(
            f"A few rows hold most of the variance of {listed(names)}", names, cells[0]
        )


def outlier_warning(
    fact: str, names: Sequence[str], worst: Cell, flag: Sequence[str] = RANK
) -> Note:
    harm = "Even one outlier can distort the graph"
    return warning(
        "outliers", f"{fact}: {worst}. {harm}. Mend them, or add {pasteable(flag)}", names, flag
    )
