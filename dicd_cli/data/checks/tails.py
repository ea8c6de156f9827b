"""Gross outliers and strong skew, which let a few rows decide a least-squares fit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.checks.sample import draw_rows, gather, quantile
from dicd_cli.data.findings import Finding
from dicd_cli.data.moments import Moments
from dicd_cli.data.usable import Columns
from dicd_cli.wording import listed

# Outliers lie this many deviations out, which exponential noise reaches once in 10⁹ rows, and
# this many times as far as the rest. A long tail without such a gap may be the noise's own.
OUTLIER_DISTANCE = 20
OUTLIER_GAP = 3

# Where the rest reach beyond this many deviations, gaps are natural: the factor grows in step.
ORDINARY_REACH = 6

# The 90th percentile of the distance from the median, in deviations. It is nearly the same for
# normal, Laplace and exponential noise, and a tenth of the rows cannot move it.
_USUAL_SHARE, _USUAL_DISTANCE = 0.9, 1.645
_MEDIAN_DISTANCE = 0.6745

# A row this many plain deviations out joins the sample. An outlier inflates those itself.
_SUSPECT_DISTANCE = 8

# L-skewness is 1/3 for exponential noise and 0.46 for a log-normal column. Its standard error is
# about 0.5 / √rows, and the margin is five of those.
STRONG_SKEW = 0.36
SKEW_MARGIN = 2.5

# Scales and small counts have fewer distinct values. Their skew is that of their ties, which no
# transform moves.
SKEW_LEVELS = 30

# All rows together have this many times the variance of a sample that lacks their outliers.
_UNSAMPLED_VARIANCE = 2

_REMEDY = ("--transform", "rank")


def find_tails(
    numbers: Columns, environment_of_row: Places, rows_of: Sequence[Places]
) -> list[Finding]:
    if not numbers:
        return []
    blocks = _sample(numbers, environment_of_row, rows_of)
    values = np.concatenate(blocks, axis=1)
    centred = [block - quantile(np.sort(block), 0.5)[:, None] for block in blocks]
    levels = 1 + (np.diff(np.sort(values), axis=1) != 0).sum(axis=1)
    distances = _outlier_distances(centred) * (levels > 2)
    # Rows at the floor, such as true zeros, are not part of the shape.
    is_shape = values > values.min(axis=1, keepdims=True)
    # Skew misleads where effects multiply, as amounts do. Skewed noise that adds does no harm.
    is_amount = (levels >= SKEW_LEVELS) & ((values.min(axis=1) >= 0) | (values.max(axis=1) <= 0))
    is_skewed = np.zeros(len(values), bool)
    is_skewed[is_amount] = _is_skewed(np.hstack(centred)[is_amount], is_shape[is_amount])

    names = np.array(list(numbers), object)
    findings = []
    if distances.any():
        findings.append(_outliers(tuple(names[distances > 0]), distances.max()))
    if skewed := tuple(names[is_skewed & (distances == 0)]):
        findings.append(_skew(skewed))
    return findings


def find_unsampled_outliers(
    names: Sequence[str], whole: Moments, sample: Moments, known: Sequence[Finding]
) -> tuple[Finding, ...]:
    """Rows that the sample missed show in the variances of all rows."""
    shares = whole.counts / whole.counts.sum()
    ratios = (whole.scales / sample.scales) ** 2 / (shares @ sample.variances)
    blamed = {name for finding in known for name in finding.columns}
    places = np.flatnonzero((ratios > _UNSAMPLED_VARIANCE) & ~sample.two_valued).tolist()
    if not (found := tuple(names[place] for place in places if names[place] not in blamed)):
        return ()
    message = (
        f"A few rows hold most of the variance of {listed(found)}, and even one outlier can make"
        " false edges. Mend them, or add --transform rank"
    )
    return (Finding("outliers", found, _REMEDY, message),)


def _sample(
    numbers: Columns, environment_of_row: Places, rows_of: Sequence[Places]
) -> list[Floats]:
    """(columns, rows) for each environment drawn, with the table's most extreme rows."""
    drawn = draw_rows(rows_of, len(numbers))
    rows = np.concatenate(list(drawn.values()))
    if len(rows) < len(environment_of_row):
        suspects = np.array(
            [row for each in numbers.values() for row in _suspects(each, rows)], int
        )
        homes = environment_of_row[suspects]
        drawn = draw_rows(rows_of, len(numbers), homes.tolist())
        drawn = {place: np.union1d(own, suspects[homes == place]) for place, own in drawn.items()}
    values = gather(numbers.values(), np.concatenate(list(drawn.values())))
    return np.split(values, np.cumsum([len(own) for own in drawn.values()])[:-1], axis=1)


def _suspects(values: Floats, rows: Places) -> list[int]:
    sample = values[rows]
    centre, reach = sample.mean(), _SUSPECT_DISTANCE * sample.std()
    ends = (int(values.argmin()), int(values.argmax()))
    return [row for row in ends if not abs(values[row] - centre) <= reach]


def _outlier_distances(centred: Sequence[Floats]) -> Floats:
    """For each column, how many deviations out its worst outlier lies, or 0."""
    sizes = [np.abs(block) for block in centred]
    ordered = np.sort(np.concatenate(sizes, axis=1))
    # Rows at the median do not count: in a column of mostly zeros the rest set the scale.
    ties, last = (ordered == 0).sum(axis=1), ordered.shape[1] - 1
    places = np.minimum(ties + (_USUAL_SHARE * (last - ties)).astype(int), last)
    usual = ordered[np.arange(len(ordered)), places] / _USUAL_DISTANCE
    # An environment with a wider spread is measured by its own.
    scales = [np.maximum(usual, quantile(np.sort(own), 0.5) / _MEDIAN_DISTANCE) for own in sizes]
    scaled = [own / scale[:, None] for own, scale in zip(sizes, scales, strict=True)]
    distances = np.sort(np.concatenate(scaled, axis=1))
    tail = distances[:, int(_USUAL_SHARE * last) :]
    inner, outer = tail[:, :-1], tail[:, 1:]
    gap = OUTLIER_GAP * np.maximum(inner / ORDINARY_REACH, 1)
    is_gap = (outer >= OUTLIER_DISTANCE) & (outer >= gap * inner)
    return np.where(is_gap.any(axis=1), distances[:, -1], 0.0)


def _is_skewed(values: Floats, counts_in: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """By the L-skewness (Hosking 1990) of each line, which one row cannot decide."""
    counts = counts_in.sum(axis=1)
    ordered = np.sort(np.where(counts_in, values, np.inf))
    ordered[np.isinf(ordered)] = 0
    place = (np.arange(values.shape[1]) + 0.5) / counts[:, None]
    spread = (ordered * (2 * place - 1)).sum(axis=1)
    lean = (ordered * (6 * place * (place - 1) + 1)).sum(axis=1)
    is_skewed: NDArray[np.bool_] = np.abs(lean / spread) > STRONG_SKEW + SKEW_MARGIN / counts**0.5
    return is_skewed


def _outliers(names: tuple[str, ...], distance: float) -> Finding:
    return Finding(
        "outliers",
        names,
        _REMEDY,
        f"Outliers in {listed(names)} lie up to {float(f'{distance:.2g}'):,.12g} deviations out,"
        " and even one can make false edges. Mend them, or add --transform rank",
    )


def _skew(names: tuple[str, ...]) -> Finding:
    return Finding(
        "skew",
        names,
        _REMEDY,
        f"Strong skew in {listed(names)} can turn arrows round. Add --transform rank",
    )
