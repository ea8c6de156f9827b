"""Checks for data that would mislead a fit. Each warning ends in the flag that mends it.

They look at a bounded, seeded sample. Unless a comment derives it, a threshold is tuned on
`benchmarks/misleading.py` and on real tables, and trades missed faults against false alarms.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import compress
from statistics import NormalDist

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.coding import check_missing_codes, check_site_coding
from dicd_cli.data.dataset import Columns, Dataset
from dicd_cli.data.moments import Moments
from dicd_cli.data.options import FEWEST_ROWS, MOST_LABELS
from dicd_cli.data.sampling import check_sample, check_sample_size, quantile, rows_by_environment
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import counted, listed, pasteable, quoted

_STANDARD_ERRORS = 5  # by which a statistic must exceed chance

# The shares of the rows that are winsorised at each end, so that outliers decide nothing. A label
# may mark few rows, so that check clips fewer.
_CLIPPED_FOR_TEXT, _CLIPPED_FOR_TIME = 0.02, 0.05

# Two columns that each owe this share of their variance to a text column get a false correlation
# of as much. It must explain two columns, and the second share of them all.
_LEAST_EXPLAINED = 0.25
_LEAST_COLUMNS = 0.25

# Outliers lie this many standard deviations out, which exponential noise reaches once in 10⁹ rows,
# and this many times as far as the rest. A long tail without such a gap may be the noise's own.
_OUTLIER_DISTANCE = 20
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

# Autocorrelation is measured in runs of consecutive rows. A shorter run cannot tell a trend from a
# slow drift. The far lag is a share of the run, by which a trend loses under 0.03 of correlation.
_SHORTEST_RUN, _LONGEST_RUN = 30, 400
_FAR_LAG = 1 / 15

# Two columns with a lag-1 autocorrelation ρ inflate a test statistic by (1 + ρ²) / (1 - ρ²): by a
# fifth at the first value, and by 8% at the second.
_HARMFUL_CORRELATION = 0.3
_SLIGHT_CORRELATION = 0.2

# A sort key or a clock goes against its direction in under this share of its steps.
_REVERSALS = 0.1
_MOST_KEYS = 3

_RANK = ("--transform", "rank")


def check_values(
    recorded: Dataset, dataset: Dataset, text: pa.Table, first_rows: Dataset
) -> list[Note]:
    """Warnings of `dataset`, in the order in which to mend them.

    `recorded` is the table before any step, and `text` its columns of labels. `first_rows` are
    consecutive, which those of a sample are not.
    """
    # A group's columns, such as pixels, may be sparse and skewed by nature.
    names = [each.name for each in dataset.schema if not each.is_group]
    if not names:
        return []
    members = rows_by_environment(dataset.environment_of_row)
    # A flat or huge column gives NaN in a ratio, and NaN passes no threshold.
    with np.errstate(all="ignore"):
        found = list(check_missing_codes(_chosen(recorded, names), recorded.environment_of_row))
        # A column is blamed once.
        coded = {name for each in found for name in each.columns}
        ranked = (each.columns for each in dataset.note_records if each.code == "normal-scores")
        found += check_site_coding(_chosen(recorded, names, but=coded), recorded)
        if text.num_columns and len(names) > 1:
            text = text.take(recorded.places.searchsorted(dataset.places))
            found += _check_text(text, _chosen(dataset, names), members, dataset.env_col)
        if unranked := _chosen(dataset, names, but=coded.union(*ranked)):
            found += _check_tails(unranked, dataset.environment_of_row, members)
        found += _check_time(_chosen(first_rows, names), first_rows.environment_of_row, dataset)
    return found


def check_size(dataset: Dataset) -> Iterator[Note]:
    """Whether the rows are enough, in all and in each environment."""
    moments, environments, env_col = dataset.moments, dataset.environments, dataset.env_col
    rows = int(moments.counts.sum())
    if lone := [each.name for each in environments if each.rows_used + each.rows_dropped == 1]:
        yield warning(
            "lone-row",
            f"Only one row has {listed(lone)} in {quoted(env_col)}. If that is a row of totals or a"
            " mistyped label, mend it: it can change the graph.",
            filter(None, [env_col]),
        )
    under = f"under {FEWEST_ROWS} rows"
    if 2 * sum(each.rows_used for each in environments if each.rows_used < FEWEST_ROWS) > rows:
        most = f"Most rows are in environments of {under}: use a coarser --env-col."
        yield warning("small-environments", most)
    elif small := [each.name for each in environments if 1 < each.rows_used < FEWEST_ROWS]:
        yield note("some-small-environments", f"With {under}, {listed(small)} count for little.")
    # A two-valued column is often constant by chance.
    is_held = (moments.variances == 0) & (moments.counts >= FEWEST_ROWS)[:, None]
    is_held &= ~moments.two_valued
    if held := list(compress(dataset.columns, is_held.any(axis=0))):
        where = listed(each.name for each in compress(environments, is_held.any(axis=1)))
        only = (
            f"{listed(held)}: constant in {where}, so only other rows show its place in the graph."
        )
        yield note("held-constant", only, held)
    if len(environments) == 1:
        cause = "No --env-col was given" if env_col is None else f"{quoted(env_col)} has one value"
        yield note("one-environment", f"{cause}, so all rows form one environment.")
    if moments.free_rows <= (count := len(dataset.variables)):
        noun = "columns" if count == len(dataset.columns) else "variables"
        few = f"{counted(rows, 'row')} are too few for {count:,} {noun}"
        yield warning("few-rows", f"{few}: narrow the table with --columns.")


def check_unsampled(dataset: Dataset, sample: Moments, known: Sequence[Note]) -> Iterator[Note]:
    """Outliers that the sample missed, if they hold over half of the variance of all rows."""
    whole = dataset.moments
    shares = whole.counts / whole.counts.sum()
    ratios = (whole.scales / sample.scales) ** 2 / (shares @ sample.variances)
    blamed = {name for each in known for name in each.columns}
    inflated = compress(dataset.columns, (ratios > 2) & ~sample.two_valued)
    if names := [name for name in inflated if name not in blamed]:
        yield _outliers(f"A few rows hold most of the variance of {listed(names)}", names)


def _chosen(dataset: Dataset, names: Sequence[str], but: Collection[str] = ()) -> Columns:
    columns = dataset.by_column()
    return {name: columns[name] for name in names if name not in but}


def _blocks(columns: Columns, strata: Collection[Places]) -> list[Floats]:
    """(columns, rows) for each set of rows."""
    rows = np.concatenate(list(strata))
    values = np.array([column[rows] for column in columns.values()])
    return np.split(values, np.cumsum([len(own) for own in strata])[:-1], axis=1)


def _winsorised(values: Floats, share: float) -> Floats:
    """Each line is clipped, and scaled to run from 0 to 1."""
    ordered = np.sort(values)
    low, high = quantile(ordered, share)[:, None], quantile(ordered, 1 - share)[:, None]
    return (np.clip(values, low, high) - low) / np.where(high > low, high - low, 1)


def _check_text(
    text: pa.Table, columns: Columns, members: Sequence[Places], env_col: str | None
) -> Iterator[Note]:
    """A text column that explains much of the others is, once left out, a hidden common cause.

    They are found by forward selection, each within the strata of those before it.
    """
    drawn = check_sample(members, len(columns)).values()
    strata = np.repeat(np.arange(len(drawn)), [len(own) for own in drawn])
    values = _winsorised(np.hstack(_blocks(columns, drawn)), _CLIPPED_FOR_TEXT)
    text = text.take(np.concatenate(list(drawn)))
    levels = {name: _label_codes(text[name]) for name in text.column_names}
    needed = max(2, _LEAST_COLUMNS * len(columns))
    found: dict[str, Floats] = {}
    while True:
        shares = {name: _explained(values, strata, own) for name, own in levels.items()}
        strong = [name for name, own in shares.items() if (own >= _LEAST_EXPLAINED).sum() >= needed]
        if not strong:
            break
        best = max(strong, key=lambda name: shares[name].sum())
        found[best] = shares[best]
        crossed = strata * (MOST_LABELS + 1) + levels.pop(best) + 1
        strata = np.unique(crossed, return_inverse=True)[1]
    if found:
        first, *others = found
        names = listed(compress(columns, found[first] >= _LEAST_EXPLAINED))
        more = f", and {listed(others)} much of the rest" if others else ""
        flag = ("--env-col", ",".join(filter(None, [env_col, *found])))
        yield warning(
            "left-out-text",
            f"The text column {quoted(first)} is left out, yet explains up to"
            f" {found[first].max():.0%} of the variance of {names}{more}. A hidden common cause"
            f" makes columns look linked: use {pasteable(flag)}",
            found,
            flag,
        )


def _label_codes(column: pa.ChunkedArray) -> Places:
    """A number for each row's label, and -1 where it has none."""
    labels = pc.utf8_trim_whitespace(column)
    known = labels.filter(pc.not_equal(labels, "")).unique()
    if len(known) > MOST_LABELS:
        return np.full(len(column), -1)
    codes: Places = pc.index_in(labels, known).fill_null(-1).to_numpy().astype(np.intp)
    return codes


def _explained(values: Floats, strata: Places, levels: Places) -> Floats:
    """The adjusted R² of each column on the labels, within strata."""
    has_label = levels >= 0
    crossed = strata[has_label] * len(levels) + levels[has_label]
    # As environments, the labels must keep most rows, and in strata that are large enough.
    if has_label.mean() < 0.5 or len(crossed) < FEWEST_ROWS * len(np.unique(crossed)):
        return np.zeros(len(values))
    values = values[:, has_label]
    before = _variance_within(values, strata[has_label])
    return np.where(before > 0, 1 - _variance_within(values, crossed) / before, 0.0)


def _variance_within(values: Floats, strata: Places) -> Floats:
    order = strata.argsort()
    _, starts, counts = np.unique(strata[order], return_index=True, return_counts=True)
    values = values[:, order]
    means = np.add.reduceat(values, starts, axis=1) / counts
    squares: Floats = ((values - means.repeat(counts, axis=1)) ** 2).sum(axis=1)
    return squares / (len(order) - len(counts))


def _check_tails(
    columns: Columns, environment_of_row: Places, members: Sequence[Places]
) -> Iterator[Note]:
    """Gross outliers and strong skew, which let a few rows decide a least-squares fit."""
    blocks = _blocks(columns, _sample_with_extremes(columns, environment_of_row, members))
    values = np.hstack(blocks)
    centred = [block - quantile(np.sort(block), 0.5)[:, None] for block in blocks]
    levels = 1 + (np.diff(np.sort(values), axis=1) != 0).sum(axis=1)
    distances = _outlier_distances(centred) * (levels > 2)
    if names := list(compress(columns, distances > 0)):
        far = f"{float(f'{distances.max():.2g}'):,.12g} standard deviations"
        yield _outliers(f"Outliers in {listed(names)} lie up to {far} out", names)
    # Skew misleads where effects multiply, as amounts do. Skewed noise that adds does no harm.
    is_amount = (values.min(axis=1) >= 0) | (values.max(axis=1) <= 0)
    tested = is_amount & (levels >= _SKEW_LEVELS) & (distances == 0)
    # Rows at the floor, such as true zeros, are not part of the shape.
    is_above_floor = values > values.min(axis=1, keepdims=True)
    is_skewed = _is_skewed(np.hstack(centred)[tested], is_above_floor[tested])
    if names := list(compress(compress(columns, tested), is_skewed)):
        message = f"Strong skew in {listed(names)} can distort the graph. Add {pasteable(_RANK)}"
        yield warning("skew", message, names, _RANK)


def _outliers(fact: str, names: Sequence[str]) -> Note:
    harm = "and even one outlier can distort the graph"
    return warning(
        "outliers", f"{fact}, {harm}. Mend them, or add {pasteable(_RANK)}", names, _RANK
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


def _is_skewed(values: Floats, is_counted: Mask) -> Mask:
    """By the L-skewness (Hosking 1990) of each line, which one row cannot decide."""
    counts = is_counted.sum(axis=1)
    ordered = np.sort(np.where(is_counted, values, np.inf))
    ordered[np.isinf(ordered)] = 0
    position = (np.arange(values.shape[1]) + 0.5) / counts[:, None]
    second = (ordered * (2 * position - 1)).sum(axis=1)
    third = (ordered * (6 * position * (position - 1) + 1)).sum(axis=1)
    standard_error = 0.5 / counts**0.5  # roughly
    return np.asarray(np.abs(third / second) > _STRONG_SKEW + _STANDARD_ERRORS * standard_error)


def _check_time(columns: Columns, environment_of_row: Places, dataset: Dataset) -> Iterator[Note]:
    """Autocorrelated rows hold less evidence than their number suggests."""
    members = rows_by_environment(environment_of_row)
    if not (correlations := _autocorrelated(columns, members)):
        return
    # The step that would do for an AR(1) process, raised by half while the check still objects.
    # It leaves the largest environment half a run.
    most = max(map(len, members)) // (_SHORTEST_RUN // 2)
    step = math.ceil(math.log(_SLIGHT_CORRELATION) / math.log(sorted(correlations.values())[-2]))
    while step < most and _autocorrelated(columns, [rows[::step] for rows in members]):
        step = math.ceil(step * 1.5)
    step = min(step, most)
    left = sum(len(rows[::step]) for rows in members) * dataset.rows_used // len(environment_of_row)
    flag = ("--thin", str(step * dataset.settings.thin))
    yield warning(
        "time",
        f"Successive rows are correlated in {listed(correlations)}, as in a time series, so chance"
        f" can pass for dependence. To keep {left:,} rows that are further apart, add"
        f" {pasteable(flag)}",
        correlations,
        flag,
    )


def _autocorrelated(columns: Columns, members: Sequence[Places]) -> dict[str, float]:
    """The lag-1 autocorrelation of each such column. A false dependence needs two of them.

    Neighbours are alike in a sorted table too, but only in a time series does the likeness decay.
    """
    runs = _runs(members, check_sample_size(len(columns)))
    if not runs or len(columns) < 2:
        return {}
    variance, near, far, rises, falls = np.sum(list(map(_variogram, _blocks(columns, runs))), 0)
    rows = sum(map(len, runs))
    chance, correlations = _STANDARD_ERRORS / math.sqrt(rows), 1 - near / variance
    found = (
        (correlations >= max(_HARMFUL_CORRELATION, chance))
        & (far - near >= np.maximum(_SLIGHT_CORRELATION * variance, chance * near))
        & (np.minimum(rises, falls) >= _REVERSALS * rows)
    )
    pairs = zip(columns, correlations.tolist(), strict=True)
    return dict(compress(pairs, found)) if found.sum() > 1 else {}


def _runs(members: Sequence[Places], size: int) -> list[Places]:
    """Runs of consecutive rows within environments, of about `size` rows in all."""
    counts = np.array([len(rows) for rows in members])
    pieces = np.where(counts >= _SHORTEST_RUN, -(-counts // _LONGEST_RUN), 0)
    owners, firsts = np.repeat(np.arange(len(counts)), pieces), pieces.cumsum() - pieces
    runs = []
    for piece in np.random.default_rng(0).permutation(len(owners)):
        owner = owners[piece]
        length = counts[owner] // pieces[owner]
        runs.append(members[owner][(piece - firsts[owner]) * length :][:length])
        if (size := size - length) <= 0:
            break
    return runs


def _variogram(run: Floats) -> Floats:
    """(5, columns): the variance and the semivariances at both lags, times rows; rises; falls."""
    rows, steps, values = run.shape[1], np.diff(run), _winsorised(run, _CLIPPED_FOR_TIME)
    rises, falls = (steps > 0).sum(axis=1), (steps < 0).sum(axis=1)
    # The sort keys are regressed out: a second key is a sawtooth, whose effects decay too.
    onward = np.maximum(rises, falls)
    if len(keys := np.flatnonzero(np.minimum(rises, falls) < _REVERSALS * onward)):
        values -= values.mean(axis=1, keepdims=True)
        basis = values[keys[np.argsort(-onward[keys], kind="stable")[:_MOST_KEYS]]]
        values -= values @ np.linalg.pinv(basis) @ basis
    near, far = (
        ((values[:, lag:] - values[:, :-lag]) ** 2).mean(axis=1) / 2
        for lag in (1, math.ceil(_FAR_LAG * rows) + 1)
    )
    return np.vstack([rows * np.array([values.var(axis=1, ddof=1), near, far]), rises, falls])
