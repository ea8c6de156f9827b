"""The check for a column that is a formula of others, such as a total, a ratio or a threshold.

Forward selection proposes each column's sources. A proposal counts if an equation among them holds
to within rounding (`rounding.py`), or if the column is a monotone function of one of them.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data import rounding
from dicd_cli.data.dataset import Columns, Dataset
from dicd_cli.data.moments import two_valued
from dicd_cli.data.options import FEWEST_ROWS
from dicd_cli.data.rounding import Equation, Form
from dicd_cli.data.sampling import STANDARD_ERRORS, check_sample_size, quantile, random_rows
from dicd_cli.notes import Note, warning
from dicd_cli.wording import MOST_NAMES_LISTED, listed, naming, pasteable, quoted

# Proposals come from the first of these numbers of rows, and are confirmed on the second.
_SEARCHED_ROWS, _CONFIRMING_ROWS = 160, 2000

# A wide table is searched in runs of at most this many columns. Sums are found across them too.
_MOST_COLUMNS = 400

# Sums; products, ratios and powers; the logarithm of one; and the likes of a / (a + b) or a b + c.
_SUM, _PRODUCT, _LOGARITHM = Form(), Form(True, True), Form(False, True)
_QUADRATIC = Form(is_quadratic=True)
_MOST_SOURCES, _MOST_QUADRATIC_SOURCES = 5, 3
_ROWS_PER_SOURCE = 8

# The R² from which a proposal is fitted. It is low, for exceptions and curvature take their share.
# The sizes of a product's factors predict less of it, if it is centred or added to another column.
_PROMISING, _PROMISING_SIZES = 0.6, 0.25

# A source that the chosen ones explain but for this share of its variance adds nothing.
_REDUNDANT = 1e-9

# 1 - R² on all other columns, under which a column may be a long sum. The best is tried even
# if that is more than rounding leaves, as it is with exceptions.
_CLOSE_FIT = 0.1

# Imputed cells blur a sum, so with gaps so many of the best are tried.
_MOST_IMPUTED = 20

# So many of the columns most correlated with it are tried as the source of a monotone function.
_MOST_PARTNERS = 3

# A monotone function needs so many rows apart from its commonest value. Of those, the first share
# may be out of order, and the second may differ at one value of the source, as at a rounded cut.
_FEWEST_ROWS = 30
_EXCEPTIONS, _AMBIGUOUS = 0.05, 0.1

# Noise puts rows out of order beside their place, within so many times their number. An exception
# may lie anywhere, so a third of them must lie further off.
_NEAR = 3

# A column with fewer levels is a set of classes.
_CLASS_LEVELS = 10

# If the source is this many times sparser at the cuts between levels than beside them, the levels
# are separate clusters, and may well be its cause.
_SPARSER = 2

# 1 - r² under which a pair is left to the equations: so tight a line is in order despite its noise.
_STRAIGHT = 1e-3


class Formula(NamedTuple):
    column: int
    sources: Sequence[int]
    share: float  # of the rows in which it holds


def check_formulas(columns: Columns, dataset: Dataset) -> Iterator[Note]:
    """`columns` are some of those of `dataset`, as they were before any transform."""
    if len(names := list(columns)) < 2:
        return
    rows = random_rows(len(dataset.cells), min(check_sample_size(len(names)), _CONFIRMING_ROWS))
    values = np.array([column[rows] for column in columns.values()])
    if np.isnan(values).any():  # Proposals come from the rows that have fewest.
        order = np.isnan(values).sum(axis=0).argsort(kind="stable")
        rows, values = rows[order], values[:, order]
    found: dict[int, Formula] = {}
    for run in np.array_split(np.arange(len(names)), -(-len(names) // _MOST_COLUMNS)):
        # A column that is set aside may have hidden another formula of the same sources.
        while len(run) > 1 and _search(values, rows, run, found):
            run = run[~np.isin(run, list(found))]
    for members in _long_sums(dataset, names, values, found):
        _confirm(values, members, _SUM, found)
    if formulas := [found[column] for column in sorted(found)]:
        facts = [_describe(each, names, values) for each in formulas[:MOST_NAMES_LISTED]]
        yield computed_warning([names[each.column] for each in formulas], facts)


def computed_warning(names: Sequence[str], facts: Sequence[str]) -> Note:
    flag = naming("--exclude", names)
    return warning(
        "computed-column",
        f"Other columns determine {listed(names)} to within rounding: {'; '.join(facts)}. A"
        f" computed column has no noise of its own, which distorts the graph: add"
        f" {pasteable(flag)}",
        names,
        flag,
    )


def _seen(values: Floats) -> Floats:
    """In the rows where every line has a value."""
    return values[:, ~np.isnan(values).any(axis=0)]


def _filled(values: Floats) -> Floats:
    """With each line's median in its gaps, which serves for proposals and proves nothing."""
    medians = np.nan_to_num(quantile(np.sort(values), 0.5))
    return np.where(np.isnan(values), medians[:, None], values)


def _describe(formula: Formula, names: Sequence[str], values: Floats) -> str:
    members = sorted([formula.column, *formula.sources])
    sources = listed(names[column] for column in sorted(formula.sources))
    fact = f"{quoted(names[formula.column])} is a formula of {sources}"
    sums = np.sort(values[members].sum(axis=0))
    for whole in (1, 100):
        if np.allclose([quantile(sums, 0.1), quantile(sums, 0.9)], whole, rtol=0.03):
            fact = f"{listed(names[column] for column in members)} sum to {whole}"
    return fact + f" in {formula.share:.0%} of the rows" * (round(formula.share, 2) < 1)


def _search(values: Floats, rows: Places, run: Places, found: dict[int, Formula]) -> bool:
    """Adds the formulas among the columns of `run` to `found`, and tells whether there were any."""
    known, searched = len(found), _filled(values[run, :_SEARCHED_ROWS])
    scales = plain, logs = rounding.standardised(searched)
    # Whatever the signs, a product is far from 0 where its factors are far from their means.
    sizes = rounding.clip(np.log(np.abs(plain.values) + _REDUNDANT))
    count = max(min(_MOST_SOURCES, len(run) - 1, len(rows) // _ROWS_PER_SOURCE), 1)
    sums = _select(plain.clipped, plain.clipped, count)
    products = _select(logs.clipped, logs.clipped, count)
    few = min(count, _MOST_QUADRATIC_SOURCES)

    pairs = _closest_pairs(plain.clipped, products.members[:, :2])
    for earlier, later in run[pairs[_may_be_monotone(plain.clipped[pairs])]].tolist():
        for column, source in ((later, earlier), (earlier, later)):
            is_open = column not in found and source not in found
            if is_open and (share := _monotone_share(values[column], values[source], rows)):
                # Of two measurements, the later was computed, even if the earlier is the coarser.
                if len(np.unique(values[column])) >= _CLASS_LEVELS:
                    column, source = later, earlier
                found[column] = Formula(column, [source], share)

    has_third = ~two_valued(values[run].T)  # Any column of two values solves some equation.
    by_sizes = _select(logs.clipped, sizes, few).over(_PROMISING_SIZES)
    for form, proposals in (
        (_SUM, sums.over(_PROMISING)),
        (_PRODUCT, products.over(_PROMISING)),
        (_LOGARITHM, _select(plain.clipped, logs.clipped, count).over(_PROMISING)),
        (_QUADRATIC, np.vstack([sums.over(_PROMISING)[:, : 1 + few], by_sizes])),
    ):
        if len(proposals := proposals[has_third[proposals[:, 0]]]):
            may_hold = rounding.may_hold(scales, form, proposals)
            for members in run[proposals[may_hold]].tolist():
                _confirm(values, members, form, found)
    return len(found) > known


class _Selection(NamedTuple):
    members: Places  # (columns, 1 + sources): each column, and its sources as they were chosen
    explained: Floats  # (columns,), the R²

    def over(self, least: float) -> Places:
        return self.members[self.explained > least]


def _select(targets: Floats, sources: Floats, count: int) -> _Selection:
    """Forward selection for all columns at once, each with a Cholesky factor of its own."""
    targets, sources = _unit_lines(targets), _unit_lines(sources)
    gram, covariances, each = sources @ sources.T, targets @ sources.T, np.arange(len(targets))
    variances = 1 - np.eye(len(each))  # of each source, given those chosen for each target
    members, explained, factor = [each], np.zeros(len(each)), list[Floats]()
    for _ in range(count):
        gains = np.where(variances > _REDUNDANT, covariances**2 / variances, 0)
        gains[each, members] = -1
        members.append(chosen := gains.argmax(axis=1))
        explained += gains[each, chosen]
        root = np.sqrt(variances[each, chosen].clip(_REDUNDANT))[:, None]
        line = (gram[chosen] - sum(own * own[each, chosen][:, None] for own in factor)) / root
        covariances -= line * covariances[each, chosen][:, None] / root
        variances -= line**2
        factor.append(line)
    return _Selection(np.transpose(members), explained)


def _unit_lines(values: Floats) -> Floats:
    centred = values - values.mean(axis=1, keepdims=True)
    norms: Floats = np.linalg.norm(centred, axis=1, keepdims=True)
    return np.asarray(centred / np.where(norms > 0, norms, 1))


def _long_sums(
    dataset: Dataset, names: Sequence[str], values: Floats, found: dict[int, Formula]
) -> Iterator[list[int]]:
    """Proposals of any length, from the regression of each column on all the others."""
    index = {name: column for column, name in enumerate(dataset.columns)}
    kept = np.array([column for column in range(len(names)) if column not in found])
    columns, moments = np.array([index[names[column]] for column in kept]), dataset.moments
    if (spare := moments.free_rows - len(columns)) <= 0:
        return
    factor, failed_at = lapack.dpotrf(moments.pooled()[np.ix_(columns, columns)], lower=True)
    if failed_at:  # An exact sum, which is refused.
        return
    precision = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    precision += np.tril(precision, -1).T
    sizes = precision.diagonal()  # 1 / (1 - R²)
    steps = rounding.typical_steps(_filled(values[kept, :_SEARCHED_ROWS])) / moments.scales[columns]
    proposed: set[frozenset[int]] = set()
    for rank, i in enumerate(np.argsort(-sizes)[: np.count_nonzero(sizes > 1 / _CLOSE_FIT)]):
        # Rounding has a variance of step² / 12, and twice that is let pass.
        is_close = 1 / sizes[i] < np.sum((precision[i] / sizes[i] * steps) ** 2) / 6
        partial = precision[i] ** 2 / (sizes[i] * sizes)
        is_source = spare * partial > (STANDARD_ERRORS - 1) ** 2 * (1 - partial)
        is_source[i] = False
        members = [int(kept[i]), *kept[is_source].tolist()]
        # Each of a sum's terms proposes it again.
        is_new = frozenset(members) not in proposed and found.keys().isdisjoint(members)
        is_imputed = rank < _MOST_IMPUTED and np.isnan(values[members]).any()
        if is_new and (is_close or is_imputed or (rank == 0 and _may_be_sum(values[members]))):
            proposed.add(frozenset(members))
            yield members


def _may_be_sum(values: Floats) -> bool:
    if not _MOST_SOURCES < len(values) - 1 <= _SEARCHED_ROWS // 4:
        return False
    scales = rounding.standardised(_filled(values[:, :_SEARCHED_ROWS]))
    return bool(rounding.may_hold(scales, _SUM, np.arange(len(values))[None])[0])


def _confirm(values: Floats, members: list[int], form: Form, found: dict[int, Formula]) -> None:
    """If an equation holds among `members`, adds it to `found` without its needless sources."""
    members = [members[0], *(column for column in members[1:] if column not in found)]
    if members[0] in found or len(members) < 2:
        return
    if (equation := _equation(values[members], form)) is None:
        return
    while len(members) > 2:
        weakest = 1 + equation.slopes[1:].argmin()
        fewer = [*members[:weakest], *members[weakest + 1 :]]
        if (simpler := _equation(values[fewer], form)) is None:
            break
        members, equation = fewer, simpler
    column = members.pop(_computed(values, members, equation, form))
    found[column] = Formula(column, members, equation.share)


def _equation(values: Floats, form: Form) -> Equation | None:
    seen = _seen(values)
    return rounding.equation(seen, form) if seen.shape[1] >= FEWEST_ROWS else None


def _computed(values: Floats, members: list[int], equation: Equation, form: Form) -> int:
    """Which of an equation's columns was computed from the others, since it holds either way."""
    is_possible, sizes = equation.is_determined, equation.rounding * equation.is_determined
    # A column with zeros is likely a count, which is exact whenever the formula was applied.
    if (equation.is_unrounded & values[members].all(axis=1)).any() and sizes.any():
        is_possible = sizes > sizes.max() / 2  # It alone was rounded afterwards.
    elif form == _SUM and len(members) > 3:
        return int(equation.slopes.argmax())  # A total varies more than its items.
    return int(np.argmax(np.where(is_possible, members, -1)))  # It was added last.


def _closest_pairs(values: Floats, others: Places) -> Places:
    """Each column with those most correlated with it, and the `others`. The earlier comes first."""
    units = _unit_lines(values)
    closeness = np.abs(units @ units.T) - np.eye(len(units))
    nearest = np.argsort(-closeness)[:, : min(_MOST_PARTNERS, len(units) - 1)]
    is_pair = np.zeros(closeness.shape, bool)
    is_pair[np.arange(len(units))[:, None], nearest] = is_pair[*others.T] = True
    return np.argwhere(np.triu(is_pair | is_pair.T, 1))


def _may_be_monotone(pairs: Floats) -> Mask:
    """`pairs` is (pairs, 2, rows). Sorted by one of its lines, the other seldom turns back."""
    signs = np.sign(pairs.prod(axis=1).sum(axis=1))[:, None, None]
    others = np.take_along_axis(pairs[:, ::-1], pairs.argsort(), axis=2) * signs
    varying = (others != quantile(np.sort(others), 0.5)[..., None]).sum(axis=2)
    return np.asarray(
        ((np.diff(others) < 0).sum(axis=2) <= 3 * _EXCEPTIONS * varying + 1).any(axis=1)
    )


def _monotone_share(column: Floats, source: Floats, rows: Places) -> float:
    """The share of the rows in which `column` is a monotone function of `source`, or else 0."""
    is_seen = ~np.isnan(column) & ~np.isnan(source)
    if is_seen.sum() < _FEWEST_ROWS:
        return 0
    column, source, rows = column[is_seen], source[is_seen], rows[is_seen]
    counts = np.unique(column, return_counts=True)[1]
    varying = len(column) - counts.max()
    correlation = np.corrcoef(column / np.ptp(column), source / np.ptp(source))[0, 1]
    is_classes = len(counts) < _CLASS_LEVELS
    if varying < _FEWEST_ROWS or not 1 - correlation**2 > _STRAIGHT:
        return 0
    order = np.lexsort((column * np.sign(correlation), source))
    column, source, rows = column[order] * np.sign(correlation), source[order], rows[order]
    is_new = np.diff(source, prepend=np.nan) != 0
    starts = np.flatnonzero(is_new | (np.diff(column, prepend=np.nan) != 0))
    agreeing = np.maximum.reduceat(
        np.diff(starts, append=len(column)), np.flatnonzero(is_new[starts])
    )
    if len(column) - agreeing.sum() > _AMBIGUOUS * varying:
        return 0
    # Two flags that nearly always agree may well be cause and effect.
    if len(agreeing) <= 2 or (len(agreeing) >= _CLASS_LEVELS and _is_cut_at_gaps(column, source)):
        return 0
    # Two running totals are in the same order, but only as the rows are.
    steps = np.sign(np.diff(column[rows.argsort()]))
    if not is_classes and abs(steps.sum()) > (1 - _AMBIGUOUS) * np.abs(steps).sum():
        return 0
    rising: list[float] = []  # the longest rising subsequence, by patience sorting
    for value in column.tolist():
        place = bisect_right(rising, value)
        rising[place : place + 1] = [value]
    exceptions = len(column) - len(rising)
    first, last = (np.sort(column).searchsorted(column, side) for side in ("left", "right"))
    places = np.arange(len(column))
    far = np.count_nonzero(np.abs(places - places.clip(first, last)) > _NEAR * exceptions)
    return len(rising) / len(column) if exceptions <= min(_EXCEPTIONS * varying, 3 * far) else 0


def _is_cut_at_gaps(column: Floats, source: Floats) -> bool:
    """Whether the sorted `source` is sparser where the level of `column` changes than beside it."""
    counts = np.unique(column, return_counts=True)[1]
    cuts, reaches = counts.cumsum()[:-1], np.minimum(counts[:-1], counts[1:]) // 4
    below, across, above = np.diff(source[cuts + np.outer([-2, -1, 1, 2], reaches)], axis=0).sum(
        axis=1
    )
    steps = np.count_nonzero(reaches) * np.diff(np.unique(source)).min()
    return bool(across > _SPARSER * (below + above + steps))
