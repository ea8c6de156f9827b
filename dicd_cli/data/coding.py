"""Checks for numbers that do not mean what they seem to.

A code for a missing value, such as -999, is a round value at one end of a column and apart from
the rest, or a level that is no part of a rating scale. One environment may also record a column in
other codes, or in another unit. Both checks read the incomplete rows too, since one column's gaps
can remove a whole environment.

Unless a comment derives it, a threshold is tuned: stricter misses faults, and looser warns of
clean counts and rating scales.
"""

import re
from collections.abc import Collection, Iterator
from itertools import pairwise
from statistics import NormalDist, median

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data import sampling
from dicd_cli.data.dataset import Columns, Dataset, number_text
from dicd_cli.data.keying import find_reversals
from dicd_cli.data.mentions import mentions
from dicd_cli.data.ratings import off_scale_codes
from dicd_cli.data.sampling import quantile
from dicd_cli.notes import Note, warning
from dicd_cli.wording import listed, naming, pasteable, quoted

# With fewer distinct values a column may hold categories or doses, which can lie anywhere.
_MEASUREMENT_LEVELS = 10

# The customary codes: 9, -99, 999.9, and their neighbours such as 98, 9997 and 888.
_CUSTOMARY = re.compile(r"-?(9+(\.9+)?|9+[678]|77+|88+)")

# A value in this many rows is no chance extreme. A possible count, age or percentage needs more.
_REPEATS = 3
_REPEATS_UNDER_100 = 5

# A code lies this many steps from the nearest value: a 9 on a scale from 1 to 5 lies 4. The step
# is the median among so many of the nearest values.
_GAP_IN_STEPS = 3
_NEAREST_LEVELS = 5

# Amounts and counts have their median within about 3 standard deviations of a true 0. That of
# cholesterol or blood pressure is 4 to 7 away.
_ZERO_DISTANCE = 3.5

_NORMAL_IQR = 2 * NormalDist().inv_cdf(0.75)

# A level that is expected in this many rows is absent by chance once in e¹⁰ = 22,000 times. An
# environment is compared only if it has that many for each of two levels.
_EXPECTED_ROWS = 10
_FEWEST_VALUES = 2 * _EXPECTED_ROWS

# A level with under this share of the rows is rare. A recoded environment has codes of its own
# that are not rare, and lacks codes that have the second share of the rows elsewhere.
_RARE_SHARE = 0.06
_LACKED_SHARE = 0.1

# Another unit multiplies the median and the spread alike, to within the tolerance. A smaller
# factor may well be a true effect.
_UNIT_FACTOR = 7
_UNIT_TOLERANCE = 1.5

_MOST_TO_REVERSE = 500  # columns; the search takes their cube in time


def check_missing_codes(columns: Columns, environment_of_row: Places) -> Iterator[Note]:
    if not columns:
        return
    rows = sampling.random_rows(len(environment_of_row), sampling.check_sample_size(len(columns)))
    columns_of: dict[float, list[str]] = {}
    for name, values in columns.items():
        ends = [float(np.fmin.reduce(values)), float(np.fmax.reduce(values))]
        if not any(map(_is_round, ends)):
            continue
        # The sample only tells which columns deserve a look at all of their rows.
        sample = values[rows]
        if _codes(np.append(sample, [end for end in ends if end not in sample])):
            for code in _codes(values):
                if _is_customary(code) or not _is_intervention(code, values, environment_of_row):
                    columns_of.setdefault(code, []).append(name)
    samples = {name: values[rows] for name, values in columns.items()}
    off_scale = list(off_scale_codes(samples))
    # An item that one environment keys the other way round has its ends out of order too.
    reversed_items = set()
    if off_scale and len(columns) <= _MOST_TO_REVERSE:
        found = find_reversals(np.column_stack([*samples.values()]), environment_of_row[rows])
        reversed_items = {name for name, own in zip(columns, found.T, strict=True) if own.any()}
    for name, code in off_scale:
        if name in reversed_items and not _is_customary(code):
            continue
        is_new = name not in columns_of.get(code, ())
        if is_new and not _is_intervention(code, columns[name], environment_of_row):
            columns_of.setdefault(code, []).append(name)
    if not columns_of:
        return
    flag: list[str] = []
    for code, names in columns_of.items():
        others = (values for name, values in columns.items() if name not in names)
        if code and len(names) > 1 and not any(code in values for values in others):
            flag += "--na", number_text(code)
        else:
            flag += naming("--na", names, f"={number_text(code)}")
    where = "; ".join(f"{number_text(code)} in {listed(own)}" for code, own in columns_of.items())
    yield warning(
        "missing-code",
        f"A value far from the rest, or off their scale, looks like a code for missing: {where}."
        f" If it is, add {pasteable(flag)}",
        dict.fromkeys(name for names in columns_of.values() for name in names),
        flag,
    )


def _codes(values: Floats) -> list[float]:
    """Peeled from both ends of the column, until none is left."""
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    found: list[float] = []
    while True:
        low = _codes_at_start(levels, counts)
        high = _codes_at_start(levels[low:][::-1], counts[low:][::-1])
        if not low + high:
            return found
        kept = slice(low, len(levels) - high)
        found += [*levels[: kept.start].tolist(), *levels[kept.stop :].tolist()]
        levels, counts = levels[kept], counts[kept]


def _codes_at_start(levels: Floats, counts: Places) -> int:
    """How many of the first levels are codes. Customary ones may be adjacent, as 97, 98 and 99."""
    for count, level in enumerate(map(float, levels[:-2]), 1):
        is_candidate = _is_round(level) if count == 1 else _is_customary(level)
        if is_candidate and _is_code(level, counts[:count].sum(), levels[count:], counts[count:]):
            return count
        if not _is_customary(level):
            break
    return 0


def _is_code(value: float, rows: int, rest: Floats, counts: Places) -> bool:
    """`rest` holds the other levels, from the nearest on, and `counts` their rows."""
    gap = abs(rest[0] - value)
    steps = (abs(a - b) for a, b in pairwise(rest[:_NEAREST_LEVELS].tolist()))
    if gap < _GAP_IN_STEPS * median(steps):
        return False
    is_measured = len(rest) >= _MEASUREMENT_LEVELS
    is_lone_negative = is_measured and value < 0 <= min(rest[0], rest[-1])
    is_typical = _is_customary(value) or is_lone_negative
    if is_typical and rows >= (_REPEATS_UNDER_100 if 0 < value < 100 else _REPEATS):
        return True
    passed = counts.cumsum()
    if not is_measured or passed[-1] < sampling.ROWS_FOR_QUARTILES:
        return is_typical and not 0 < value < 10 and gap > _GAP_IN_STEPS * abs(rest[-1] - rest[0])

    near, middle, far = rest[passed.searchsorted(passed[-1] * np.array([0.25, 0.5, 0.75]))]
    deviation = abs(far - near) / _NORMAL_IQR
    if value == 0 and rows >= _REPEATS:
        return bool(gap >= deviation and abs(middle) >= _ZERO_DISTANCE * deviation)
    is_far = gap > abs(rest[0] - middle) + deviation
    return bool(is_far and (is_typical or value == 0 or rows >= _REPEATS))


def _is_intervention(value: float, values: Floats, environment_of_row: Places) -> bool:
    """Whether it fills every environment that has it, as a value that an experiment sets does."""
    has_it = np.isin(environment_of_row, np.unique(environment_of_row[values == value]))
    return bool(np.nanmin(values[has_it]) == np.nanmax(values[has_it]))


def _is_round(value: float) -> bool:
    return value.is_integer() or _is_customary(value)


def _is_customary(value: float) -> bool:
    return bool(_CUSTOMARY.fullmatch(number_text(value)))


def check_site_coding(
    columns: Columns, recorded: Dataset, counts: Collection[str]
) -> Iterator[Note]:
    """`columns` are some of those of `recorded`.

    `counts` have no unit, and a column is meant to differ in an environment that is named after it.
    """
    if not columns or len(recorded.environments) < 2:
        return
    members = sampling.rows_by_environment(recorded.environment_of_row)
    rows = np.concatenate(list(sampling.check_sample(members, len(columns)).values()))
    unitless = counts if recorded.settings.site_scale == "shared" else columns
    recoded: dict[str, int] = {}
    rescaled: dict[str, int] = {}
    is_named = np.zeros((len(columns), len(members)), bool)
    for place, said in enumerate(mentions((x.name for x in recorded.environments), list(columns))):
        is_named[said.variables, place] = True
    is_named[is_named.all(axis=1)] = False
    for (name, column), skipped in zip(columns.items(), is_named, strict=True):
        known = rows[~np.isnan(column[rows]) & ~skipped[recorded.environment_of_row[rows]]]
        values, sites = column[known], recorded.environment_of_row[known]
        if not len(known):
            continue
        # Two sets of codes may have no level in common.
        if (values == values.round()).all() and len(np.unique(values)) < 2 * _MEASUREMENT_LEVELS:
            if (site := _recoded_site(values, sites)) is not None:
                recoded[name] = site
        elif name not in unitless and (site := _rescaled_site(values, sites)) is not None:
            rescaled[name] = site
    for what, site_of, flag in (
        ("codes", recoded, naming("--exclude", list(recoded))),
        ("units", rescaled, ("--site-scale", "free")),
    ):
        if where := "; ".join(
            f"{listed(name for name in site_of if site_of[name] == site)} at"
            f" {quoted(recorded.environments[site].name)}"
            for site in dict.fromkeys(site_of.values())
        ):
            yield warning(
                "site-coding",
                f"The {what} of {where} seem to differ from the other sites'. If they do, convert"
                f" them, or add {pasteable(flag)}",
                site_of,
                flag,
            )


def _recoded_site(values: Floats, sites: Places) -> int | None:
    levels, present = np.unique(values), np.unique(sites)
    counts = np.zeros((len(present), len(levels)))
    np.add.at(counts, (present.searchsorted(sites), levels.searchsorted(values)), 1)
    totals = counts.sum(axis=0)
    has_own_level = ((counts > 0) & (counts == totals)).any(axis=1)
    for site, own in zip(present[has_own_level], counts[has_own_level], strict=True):
        others = totals - own
        novel, lacked = own[others == 0].sum(), others[own == 0].sum()
        sizes = np.count_nonzero(own), np.count_nonzero(others)
        if (
            novel / own.sum() >= max(_RARE_SHARE, _EXPECTED_ROWS / others.sum())
            and lacked / others.sum() >= max(_LACKED_SHARE, _EXPECTED_ROWS / own.sum())
            and min(own.sum(), others.sum()) >= _FEWEST_VALUES
            and 2 <= min(sizes) <= max(sizes) < _MEASUREMENT_LEVELS
            and not (_tails_off(own, others, levels) and _tails_off(others, own, levels))
        ):
            return int(site)
    return None


def _tails_off(own: Floats, others: Floats, levels: Floats) -> bool:
    """Whether `own` is rare next to the commonest level that it lacks, as a shifted count is."""
    lacked = levels[np.where(own == 0, others, 0).argmax()]
    nearest = np.where(own > 0, np.abs(levels - lacked), np.inf).argmin()
    return bool(own[nearest] < max(_RARE_SHARE * own.sum(), _EXPECTED_ROWS))


def _rescaled_site(values: Floats, sites: Places) -> int | None:
    """Only the sites with the lowest and the highest mean can be clear of all the others."""
    counts = np.bincount(sites)
    large = np.flatnonzero(counts >= _FEWEST_VALUES)
    if len(large) < 2 or values.min() < 0:
        return None
    means = np.bincount(sites, values)[large] / counts[large]
    if means.max() < _UNIT_FACTOR / _UNIT_TOLERANCE * means.min():
        return None
    for site in large[[means.argmin(), means.argmax()]]:
        own, others = np.sort(values[sites == site]), np.sort(values[sites != site])
        if _is_multiple(own, others) or _is_multiple(others, own):
            return int(site)
    return None


def _is_multiple(large: Floats, small: Floats) -> bool:
    """Of sorted values. The middle 90% of the two must not overlap."""
    factor = quantile(large, 0.5) / quantile(small, 0.5)
    wide, narrow = (quantile(each, 0.75) - quantile(each, 0.25) for each in (large, small))
    return bool(
        factor >= _UNIT_FACTOR
        and quantile(large, 0.05) > quantile(small, 0.95)
        and 1 / _UNIT_TOLERANCE < wide / narrow / factor < _UNIT_TOLERANCE
    )
