"""The checks for outliers and strong skew."""

from collections.abc import Collection, Iterator, Sequence
from itertools import compress
from statistics import NormalDist

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.cells import RANK, as_missing, cell_at, outlier_warning
from dicd_cli.data.dataset import Columns, Dataset
from dicd_cli.data.rescaling import logarithms
from dicd_cli.data.sampling import (
    STANDARD_ERRORS,
    check_sample,
    in_blocks,
    quantile,
)
from dicd_cli.notes import Note, named_columns, warning
from dicd_cli.wording import listed, pasteable, transforming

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
    levels = 1 + (np.diff(np.sort(values), axis=1) > 0).sum(axis=1)
    distances = _outlier_distances(centred) * (levels > 2)
    if names := list(compress(columns, distances > 0)):
        far = f"{float(f'{distances.max():.2g}'):,.12g} standard deviations"
        rows = {
            name: int(np.nanargmax(np.abs(columns[name] - np.nanmedian(columns[name]))))
            for name in names
        }
        cells = {
            name: cell_at(dataset, name, untransformed[name], row) for name, row in rows.items()
        }
        flag = RANK if set(piled).isdisjoint(names) else as_missing(cells.values())
        worst = cells[list(columns)[distances.argmax()]]
        yield outlier_warning(
            f"Outliers in {listed(names)} lie up to {far} out", names, worst, flag
        )
    # Skew misleads where effects multiply, as amounts do. Skewed noise that adds does no harm.
    is_amount = (np.fmin.reduce(values, axis=1) >= 0) | (np.fmax.reduce(values, axis=1) <= 0)
    counts = {each.name for each in dataset.schema if each.kind == "count"}
    is_amount &= [name not in counts for name in columns]  # Their likelihood expects skew.
    is_skewed = is_amount & (levels >= _SKEW_LEVELS) & (distances == 0)
    is_skewed[is_skewed] = _is_skewed([block[is_skewed] for block in blocks])
    # Logarithms are taken once, and of no negative value.
    logged = named_columns(dataset.note_records, "logarithms")
    kinds = {}
    for column, name in compress(enumerate(columns), is_skewed):
        if name not in logged and np.nanmin(columns[name]) >= 0 and _has_even_logs(blocks, column):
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
    values = logarithms(np.concatenate([block[column] for block in blocks]))
    logs = np.split(values[None], np.cumsum([block.shape[1] for block in blocks])[:-1], axis=1)
    return not (_is_skewed(logs) | (_outlier_distances(_centred(logs)) > 0)).any()


def _sample_with_extremes(
    columns: Columns, environment_of_row: Places, members: Sequence[Places]
) -> list[Places]:
    """A column's least and greatest value join the sample, if they are far from it."""
    rows = np.concatenate(list(check_sample(members, len(columns)).values()))
    far = []
    for values in columns.values() if len(rows) < len(environment_of_row) else ():
        sample, ends = values[rows], (np.nanargmin(values), np.nanargmax(values))
        sample = sample[~np.isnan(sample)]
        centre, reach = (sample.mean(), _NORMAL_REACH * sample.std()) if len(sample) else (0, 0)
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
    ties, last = (ordered == 0).sum(axis=1), (~np.isnan(ordered)).sum(axis=1) - 1
    ranks = np.minimum(ties + (_SCALE_QUANTILE * (last - ties)).astype(int), last)
    pooled = ordered[np.arange(len(ordered)), ranks] / normal((1 + _SCALE_QUANTILE) / 2)
    # An environment with a wider spread is measured by its own median absolute deviation.
    own = [quantile(np.sort(block), 0.5) / normal(0.75) for block in sizes]
    scaled = [block / np.maximum(pooled, sd)[:, None] for block, sd in zip(sizes, own, strict=True)]
    ordered = np.sort(np.hstack(scaled))
    inner, outer = ordered[:, :-1], ordered[:, 1:]
    gap = _OUTLIER_GAP * np.maximum(inner / _NORMAL_REACH, 1)
    is_gap = (outer >= _OUTLIER_DISTANCE) & (outer >= gap * inner)
    is_gap &= np.arange(inner.shape[1]) >= (_SCALE_QUANTILE * last).astype(int)[:, None]
    return np.where(is_gap.any(axis=1), quantile(ordered, 1), 0.0)


def _is_skewed(blocks: Sequence[Floats]) -> Mask:
    """By the L-skewness (Hosking 1990) of each line, which one row cannot decide."""
    recorded, values = np.hstack(blocks), np.hstack(_centred(blocks))
    # Rows at the floor, such as true zeros, are not part of the shape.
    is_counted = recorded > np.fmin.reduce(recorded, axis=1, keepdims=True)
    counts = is_counted.sum(axis=1)
    ordered = np.sort(np.where(is_counted, values, np.inf))
    ordered[np.isinf(ordered)] = 0
    position = (np.arange(values.shape[1]) + 0.5) / counts[:, None]
    second = (ordered * (2 * position - 1)).sum(axis=1)
    third = (ordered * (6 * position * (position - 1) + 1)).sum(axis=1)
    standard_error = 0.5 / counts**0.5  # roughly
    return np.asarray(np.abs(third / second) > _STRONG_SKEW + STANDARD_ERRORS * standard_error)
