"""Checks of a column's ends: huge cells, outliers, skew, and values piled at a limit."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, compress
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.dataset import Columns, Dataset, number_text
from dicd_cli.data.moments import Moments
from dicd_cli.data.options import FEWEST_ROWS
from dicd_cli.data.sampling import (
    ROWS_FOR_QUARTILES,
    STANDARD_ERRORS,
    check_sample,
    in_blocks,
    quantile,
)
from dicd_cli.errors import InputError
from dicd_cli.notes import Note, warning
from dicd_cli.wording import MOST_NAMES_LISTED, listed, naming, pasteable, quoted, transforming

# Outliers lie this many standard deviations out, which exponential noise reaches once in 10⁶ rows,
# and this many times as far as the rest. A long tail without such a gap may be the noise's own.
_OUTLIER_DISTANCE = 13
_OUTLIER_GAP = 3

# Normal noise passes this once in 10⁹ rows. Where a tail does, the gap needed grows in proportion.
_NORMAL_REACH = 6

# The robust standard deviation is from this quantile of the distance to the median. It is nearly
# the same for normal, Laplace and exponential noise, and a tenth of the rows cannot move it.
_SCALE_QUANTILE = 0.9

# L-skewness is 1/3 for exponential noise and 0.46 for a log-normal column. Rating scales and small
# counts have under so many values; their skew is that of their ties, which no transform moves.
_STRONG_SKEW = 0.36
_SKEW_LEVELS = 30

# A few cells that lie this many times as far out as all others are refused: they are no
# measurements, and would hold all of the variance. Few is this share of the rows, or so many cells.
_HUGE = 1e4
_FEW_SHARE, _FEW_CELLS = 0.01, 3

# Beside any number of cells that lie this many times as far out, the others are lost in rounding.
_OVERWHELMING = 1e12

# Cells that differ by less may differ by rounding alone, as 0.1 + 0.2 and 0.3 do, and set no scale.
_RESIDUE = 1e-9

# With fewer levels a column is a rating scale or a small count, whose ends are often common.
_PILE_LEVELS = 15

# A pile has this share of the rows, and so many times the rows of each of the nearest levels.
_PILE_SHARE = 0.05
_PILE_FACTOR = 3
_NEAREST_LEVELS = 3

_RANK = ("--transform", "rank")


class Cell(NamedTuple):
    column: str
    value: float
    row: str  # in words

    def __str__(self) -> str:
        return f"{quoted(self.column)} has the value {number_text(self.value)} in {self.row}"


def _cell(dataset: Dataset, name: str, values: Floats, row: int) -> Cell:
    return Cell(name, float(values[row]), f"data row {dataset.places[row] + 1:,}")


def _as_missing(cells: Iterable[Cell]) -> tuple[str, ...]:
    names_of: dict[float, dict[str, None]] = {}
    for cell in cells:
        names_of.setdefault(cell.value, {})[cell.column] = None
    flags = (naming("--na", list(own), f"={number_text(value)}") for value, own in names_of.items())
    return tuple(chain.from_iterable(flags))


def refuse_huge_cells(dataset: Dataset) -> None:
    """Of the columns that are variables of their own. A group's may be sparse by nature."""
    cells = dataset.cells
    sample = np.sort(cells[:: max(len(cells) // ROWS_FOR_QUARTILES, 1)].T)
    spreads = np.minimum(*np.diff([quantile(sample, share) for share in (0.25, 0.5, 0.75)], axis=0))
    is_wide = np.ptp(cells, axis=0) / _HUGE >= spreads / 2
    grouped, found = set(chain.from_iterable(dataset.groups.values())), []
    for name, values in compress(dataset.by_column().items(), is_wide):
        if name not in grouped:
            rows = _huge_rows(values)
            firsts = rows[np.sort(np.unique(values[rows], return_index=True)[1])]
            found += [_cell(dataset, name, values, row) for row in firsts[:MOST_NAMES_LISTED]]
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
        f" {pasteable(_as_missing(cells))}"
    )


def check_unsampled(dataset: Dataset, sample: Moments, known: Sequence[Note]) -> Iterator[Note]:
    """Huge cells that the sample missed, and outliers that hold over half of all the variance."""
    whole = dataset.moments
    if whole.extremes is None:
        return
    with np.errstate(over="ignore"):
        distances = np.abs(whole.extremes.values - dataset.cells[0])
        shares = whole.counts / whole.counts.sum()
        ratios = (whole.scales / sample.scales) ** 2 / (shares @ sample.variances)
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
    blamed = {name for each in known for name in each.columns}
    inflated = np.flatnonzero((ratios > 2) & ~sample.two_valued).tolist()
    if cells := [farthest(column) for column in inflated if dataset.columns[column] not in blamed]:
        names = [cell.column for cell in cells]
        yield _outliers(f"A few rows hold most of the variance of {listed(names)}", names, cells[0])


def check_piles(columns: Columns, members: Sequence[Places]) -> Iterator[Note]:
    """Censoring and true zeros, at a limit that all environments share or at one's own."""
    if not columns:
        return
    blocks = in_blocks(columns, check_sample(members, len(columns)).values())
    rows = sum(block.shape[1] for block in blocks)
    # An intervention may hold a column at one value in a whole environment.
    free = [np.where(np.ptp(block, axis=1, keepdims=True) > 0, block, np.nan) for block in blocks]
    fewest = max(_PILE_SHARE * rows, FEWEST_ROWS)
    large = [block for block in free if block.shape[1] > fewest and len(free) > 1]
    names, piles = list(columns), dict[int, str]()
    for block in (np.hstack(free), *large):
        lows, highs = (
            block == end.reduce(block, axis=1, keepdims=True) for end in (np.fmin, np.fmax)
        )
        is_tied = np.maximum(lows.sum(axis=1), highs.sum(axis=1)) >= fewest
        for column in set(np.flatnonzero(is_tied).tolist()) - piles.keys():
            if ends := _piled_ends(block[column], fewest):
                piles[column] = " and ".join(
                    f"its {end} of {number_text(value)} in {count / rows:.0%}"
                    for end, value, count in ends
                )
    if piled := {names[column]: piles[column] for column in sorted(piles)}:
        facts = [f"{quoted(name)} is at {ends} of the rows" for name, ends in piled.items()]
        rest = list(piled)[_FEW_CELLS:]
        more = f"; and likewise {listed(rest)}" * bool(rest)
        flag = naming("--exclude", list(piled))
        yield warning(
            "piled-values",
            f"Values pile up at a limit: {'; '.join(facts[:_FEW_CELLS])}{more}. That can reverse"
            " arrows at such a column and join its neighbours, and no transform undoes it. Use the"
            " uncensored values if there are any, or else distrust those edges or add"
            f" {pasteable(flag)}",
            piled,
            flag,
        )


def _piled_ends(values: Floats, fewest: float) -> list[tuple[str, float, int]]:
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    found = []
    for end, order in (("floor", 1), ("ceiling", -1)) * (len(levels) >= _PILE_LEVELS):
        count, *nearest = counts[::order][: 1 + _NEAREST_LEVELS].tolist()
        excess = count - _PILE_FACTOR * max(nearest)
        if count >= fewest and excess > math.sqrt(count + _PILE_FACTOR**2 * max(nearest)):
            found.append((end, float(levels[::order][0]), count))
    return found


def check_tails(
    columns: Columns,
    untransformed: Columns,
    dataset: Dataset,
    members: Sequence[Places],
    piled: Collection[str],
) -> Iterator[Note]:
    """Gross outliers and strong skew, which let a few rows decide a least-squares fit.

    Ranks would only hide the pile of a `piled` column, so they are not advised for it.
    """
    blocks = in_blocks(columns, _sample_with_extremes(columns, dataset.environment_of_row, members))
    values, centred = np.hstack(blocks), _centred(blocks)
    levels = 1 + (np.diff(np.sort(values), axis=1) != 0).sum(axis=1)
    distances = _outlier_distances(centred) * (levels > 2)
    if names := list(compress(columns, distances > 0)):
        far = f"{float(f'{distances.max():.2g}'):,.12g} standard deviations"
        rows = {
            name: int(np.abs(columns[name] - np.median(columns[name])).argmax()) for name in names
        }
        cells = {name: _cell(dataset, name, untransformed[name], row) for name, row in rows.items()}
        flag = _RANK if set(piled).isdisjoint(names) else _as_missing(cells.values())
        worst = cells[list(columns)[distances.argmax()]]
        yield _outliers(f"Outliers in {listed(names)} lie up to {far} out", names, worst, flag)
    # Skew misleads where effects multiply, as amounts do. Skewed noise that adds does no harm.
    is_amount = (values.min(axis=1) >= 0) | (values.max(axis=1) <= 0)
    is_skewed = is_amount & (levels >= _SKEW_LEVELS) & (distances == 0)
    is_skewed[is_skewed] = _is_skewed([block[is_skewed] for block in blocks])
    # Logarithms are taken once, and of no negative value.
    logged = {
        name for each in dataset.note_records if each.code == "logarithms" for name in each.columns
    }
    kinds = {}
    for column in np.flatnonzero(is_skewed).tolist():
        name = list(columns)[column]
        if name not in logged and columns[name].min() >= 0 and _has_even_logs(blocks, column):
            kinds[name] = "log"
        elif name not in piled:
            kinds[name] = "rank"
    if kinds:
        flag = transforming(kinds)
        message = f"Strong skew in {listed(kinds)} can distort the graph. Add {pasteable(flag)}"
        yield warning("skew", message, kinds, flag)


def _centred(blocks: Sequence[Floats]) -> list[Floats]:
    return [block - quantile(np.sort(block), 0.5)[:, None] for block in blocks]


def _has_even_logs(blocks: Sequence[Floats], column: int) -> bool:
    """Whether its logarithms would get no warning."""
    values = np.concatenate([block[column] for block in blocks])
    values = np.log(values + values[values > 0].min() * (values.min() == 0))
    logs = np.split(values[None], np.cumsum([block.shape[1] for block in blocks])[:-1], axis=1)
    return not (_is_skewed(logs) | (_outlier_distances(_centred(logs)) > 0)).any()


def _outliers(fact: str, names: Sequence[str], worst: Cell, flag: Sequence[str] = _RANK) -> Note:
    harm = "Even one outlier can distort the graph"
    return warning(
        "outliers", f"{fact}: {worst}. {harm}. Mend them, or add {pasteable(flag)}", names, flag
    )


def _sample_with_extremes(
    columns: Columns, environment_of_row: Places, members: Sequence[Places]
) -> list[Places]:
    """A column's least and greatest value join the sample, if they are far from it."""
    rows = np.concatenate(list(check_sample(members, len(columns)).values()))
    far = []
    for values in columns.values() if len(rows) < len(environment_of_row) else ():
        sample, ends = values[rows], (values.argmin(), values.argmax())
        centre, reach = sample.mean(), _NORMAL_REACH * sample.std()
        far += [row for row in ends if not abs(values[row] - centre) <= reach]
    extremes = np.array(far, np.intp)
    where = environment_of_row[extremes]
    drawn = check_sample(members, len(columns), where.tolist())
    return [np.union1d(own, extremes[where == index]) for index, own in drawn.items()]


def _outlier_distances(centred: Sequence[Floats]) -> Floats:
    """For each column, how many robust standard deviations out its worst outlier lies, or 0."""
    normal = NormalDist().inv_cdf
    sizes = [np.abs(block) for block in centred]
    ordered = np.sort(np.hstack(sizes))
    # Rows at the median do not count: in a column of mostly zeros the rest set the scale.
    ties, last = (ordered == 0).sum(axis=1), ordered.shape[1] - 1
    ranks = np.minimum(ties + (_SCALE_QUANTILE * (last - ties)).astype(int), last)
    pooled = ordered[np.arange(len(ordered)), ranks] / normal((1 + _SCALE_QUANTILE) / 2)
    # An environment with a wider spread is measured by its own median absolute deviation.
    own = [quantile(np.sort(block), 0.5) / normal(0.75) for block in sizes]
    scaled = [block / np.maximum(pooled, sd)[:, None] for block, sd in zip(sizes, own, strict=True)]
    tail = np.sort(np.hstack(scaled))[:, int(_SCALE_QUANTILE * last) :]
    inner, outer = tail[:, :-1], tail[:, 1:]
    gap = _OUTLIER_GAP * np.maximum(inner / _NORMAL_REACH, 1)
    is_gap = (outer >= _OUTLIER_DISTANCE) & (outer >= gap * inner)
    return np.where(is_gap.any(axis=1), tail[:, -1], 0.0)


def _is_skewed(blocks: Sequence[Floats]) -> Mask:
    """By the L-skewness (Hosking 1990) of each line, which one row cannot decide."""
    recorded, values = np.hstack(blocks), np.hstack(_centred(blocks))
    # Rows at the floor, such as true zeros, are not part of the shape.
    is_counted = recorded > recorded.min(axis=1, keepdims=True)
    counts = is_counted.sum(axis=1)
    ordered = np.sort(np.where(is_counted, values, np.inf))
    ordered[np.isinf(ordered)] = 0
    position = (np.arange(values.shape[1]) + 0.5) / counts[:, None]
    second = (ordered * (2 * position - 1)).sum(axis=1)
    third = (ordered * (6 * position * (position - 1) + 1)).sum(axis=1)
    standard_error = 0.5 / counts**0.5  # roughly
    return np.asarray(np.abs(third / second) > _STRONG_SKEW + STANDARD_ERRORS * standard_error)
