"""Columns of whole numbers that label rows or subjects, and measure nothing.

No one kind of evidence tells them from years, doses and ranks, so a column scores a point for each:

- Its name is that of a unit, such as `family` or `record_no`. It scores two if it says "id",
  or if some of the values hold letters.
- Its values are spaced as assigned numbers are, and not as chance would have them.
- It is in order: it rises, perhaps with restarts, or each value's rows are adjacent.
- No other column follows it.
"""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import Literal

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.dataset import Columns, Dataset
from dicd_cli.data.options import FEWEST_ROWS, MOST_LABELS
from dicd_cli.data.sampling import check_sample_size, rows_by_environment
from dicd_cli.data.steps import leave_out
from dicd_cli.notes import Note, warning
from dicd_cli.wording import listed, naming, pasteable

# "labels" are so few that they could be environments. Only a doubtful column stays a variable.
Verdict = Literal["row numbers", "identifier", "labels", "doubtful"]

_POINTS_TO_WARN, _POINTS_TO_LEAVE_OUT = 2, 3

_UNITS = (
    "subj|subject|patient|participant|respondent|person|individual|child|student|pupil|customer"
    "|user|employee|fam|family|household|hh|mother|pair|twin|animal|mouse|rat|litter|case|record"
    "|row|obs|observation|sample|specimen|unit|cluster|school|clinic|hospital|center|centre|firm"
    "|store|batch|lot|plot|serial|worker|village|community|district|county"
)
_NUMBER = "no|nr|num|number|code|key|#"
_ID_WORD = re.compile(rf"({_UNITS}|u|uu|gu)?id|id({_NUMBER})|identifier|seqn|mrn|rownames?")
# The letters that may not stand before "id" are those of paid, acid, lipid, humid and the like.
_UNIT_NAME = re.compile(
    rf"({_UNITS})({_NUMBER})?|(.* )?({_NUMBER}|pid)|.*(nr|[^abclmopru]id)|index|idx"
)
_QUANTITY_WORD = re.compile(
    "(year|yr|quarter|month|week|day|hour|minute|second|time|timestamp|date|age|dose|rank|count"
    "|score|size|depth|distance|period|wave|visit|trial|step|cycle|epoch|position|percentile|level"
    "|height|weight|length|temp|temperature|pressure|speed|price|income|amount|concentration)s?|t"
)
_TIME_WORD = re.compile(
    "(year|yr|quarter|month|week|day|hour|minute|second|time|timestamp|date|datetime|period|wave"
    "|visit|trial|step|timestep|cycle|epoch|session|frame|tick)s?"
)

# Row numbers rise by 1 in this share of their steps, since some rows may have been deleted. A
# column is in order if as many of its steps, or of its values, conform.
_MOST = 0.9

# Chance gives as many changes of frequency as neighbouring values. It stays this far below that
# in under 1 of 10,000 columns.
_LEAST_NEIGHBOURS, _NEIGHBOURS_PER_CHANGE = 25, 3

# The distribution function of a numbering stays this near to a straight line. That of a few
# hundred normal values strays by about 0.2.
_EVEN_SPREAD = 0.12

_SAME_SLOPE = 1e-6  # an allowance for rounding

_FALSE_RELATIONS = 0.01  # the level of the test against all other columns together
_MOST_TESTED = 20  # More candidates are a table of ranks, and each test reads every column.


def find_identifiers(
    columns: Columns,
    candidates: Collection[str],
    environment_of_row: Places,
    index: Collection[str] = (),
    lettered: Collection[str] = (),
) -> dict[str, Verdict]:
    """Among the `candidates`, from consecutive rows.

    `index` names those of a pandas index, and `lettered` those that also hold codes such as 17B.
    """
    found: dict[str, Verdict] = {}
    points: dict[str, int] = {}
    levels: dict[str, int] = {}
    counters = []
    for name in candidates:
        is_known = np.isfinite(columns[name])
        values = columns[name][is_known]
        if len(values) < FEWEST_ROWS or (values != values.round()).any():
            continue
        levels[name], named = len(np.unique_counts(values).values), _points_of_name(name)
        if name in index and levels[name] == len(values):
            found[name] = "row numbers"
        elif _counts_rows(values) and values[0] in (0, 1) and not named:
            counters.append(name)
        elif named is not None and (levels[name] > 2 or named > 1):
            named = max(named, name in index, 2 * (named > 0 and name in lettered))
            points[name] = _points(values, environment_of_row[is_known], named, levels[name])
            # A design is sorted too, and named `copy_number`. But other columns follow it.
            if named < 2 and not _counts_rows(values):
                points[name] = min(points[name], _POINTS_TO_WARN)

    # A time that counts the rows adds nothing to them, unless something follows it.
    found |= {name: "row numbers" for name in counters if _points_of_name(name) is not None}
    tested = [name for name in points if 0 < points[name] < _POINTS_TO_LEAVE_OUT]
    tested = sorted((n for n in tested if levels[n] >= FEWEST_ROWS), key=lambda n: -points[n])
    tested = [*(name for name in counters if name not in found), *tested][:_MOST_TESTED]
    # Identifiers follow one another.
    suspects = {*found, *(name for name in points if points[name] >= _POINTS_TO_WARN)}
    others = [name for name in columns if name not in suspects]
    for name in _unrelated(columns, tested, others, environment_of_row):
        if name in counters:
            found[name] = "row numbers"
        else:
            points[name] += 1
    for name, score in points.items():
        if score >= _POINTS_TO_LEAVE_OUT and levels[name] >= FEWEST_ROWS:
            kind: Verdict = "labels" if levels[name] <= MOST_LABELS else "identifier"
            found[name] = "row numbers" if _counts_rows(columns[name]) else kind
        elif score >= _POINTS_TO_WARN:
            found[name] = "doubtful"
    # Two clocks, such as a year and an age, follow each other and are one variable.
    for name in reversed([name for name in candidates if name in levels]):
        if found.get(name, "doubtful") == "doubtful" and _counts_rows(own := columns[name]):
            kept = (n for n in columns if n != name and found.get(n, "doubtful") == "doubtful")
            if any(_keeps_pace(columns[other], own) for other in kept):
                found[name] = "row numbers"
    return {name: found[name] for name in candidates if name in found}


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]


def is_quantity(name: str) -> bool:
    return _points_of_name(name) is None


def names_time(name: str) -> bool:
    return name in ("t", "T") or any(map(_TIME_WORD.fullmatch, words_of(name)))


def names_unit(name: str) -> bool:
    return bool(_points_of_name(name))


def says_id(name: str) -> bool:
    return _points_of_name(name) == 2


def _points_of_name(name: str) -> int | None:
    """None for a quantity, such as `age` or `family_size`."""
    words = words_of(name)
    if _ID_WORD.fullmatch(words[-1]):
        return 2
    if any(map(_QUANTITY_WORD.fullmatch, words)):
        return None
    return 2 if _ID_WORD.fullmatch(words[0]) else int(bool(_UNIT_NAME.fullmatch(" ".join(words))))


def _points(values: Floats, environments: Places, named: int, levels: int) -> int:
    """All but that for independence."""
    if levels < FEWEST_ROWS:
        return named + (named == 1 and _is_in_order(values, levels))
    ascending = np.sort(values)
    # Each environment gets a range of its own, in which its values rise.
    by_environment = np.sort(values + environments * (np.ptp(values) + 2))
    orders = values, ascending, by_environment
    is_assigned = _counts_rows(values) or any(map(_is_assigned, orders))
    points = named + _is_in_order(values, levels)
    # Measurements are sorted too, and named `NO` or `number`, but they thin out toward their ends.
    shares = (ascending - ascending[0]) / np.ptp(ascending)
    unevenness = np.abs(shares - np.linspace(0, 1, len(shares))).max()
    if points < _POINTS_TO_WARN and not is_assigned and unevenness > _EVEN_SPREAD:
        return 0
    # A design has few levels, and assigns them too.
    return points + is_assigned - (not named and levels <= MOST_LABELS)


def _counts_rows(values: Floats) -> bool:
    steps = np.diff(values)
    return bool((steps > 0).all() and (steps == 1).mean() >= _MOST)


def _keeps_pace(values: Floats, counter: Floats) -> bool:
    """Whether the values are a linear function of the counter."""
    with np.errstate(all="ignore"):
        slopes = np.diff(values) / np.diff(counter)
        return bool(np.ptp(slopes) < _SAME_SLOPE * abs(slopes[0]))


def _is_in_order(values: Floats, levels: int) -> bool:
    steps = np.diff(values)
    changes = np.count_nonzero(steps != 0)
    are_adjacent = 2 * levels <= len(values) and levels >= _MOST * (changes + 1)
    return bool(are_adjacent or (steps > 0).sum() >= _MOST * changes)


def _is_assigned(values: Floats) -> bool:
    """Whether runs of equal values step up by 1, and yet keep their length.

    Values that are measured lie 1 apart twice as often as they tie, and each tie changes the length
    of the runs twice. Assigned numbers never tie by chance, however many are skipped.
    """
    steps = np.diff(values)
    ends = np.flatnonzero(steps != 0)
    changes = np.count_nonzero(np.diff(ends, 2)) + np.count_nonzero(steps < 0)
    return bool((steps == 1).sum() >= _LEAST_NEIGHBOURS + _NEIGHBOURS_PER_CHANGE * changes)


def _unrelated(
    columns: Columns, names: Sequence[str], others: Sequence[str], environment_of_row: Places
) -> Iterator[str]:
    """Those along whose values no other column's mean has a trend or an autocorrelation.

    Each value counts once, since a subject's rows are alike whatever its number is.
    """
    if not names or not others:
        return
    step = math.ceil(len(environment_of_row) / check_sample_size(len(others)))
    # Numbers often run through the environments, which differ for reasons of their own.
    members = rows_by_environment(environment_of_row[::step])
    cells = _centred(np.column_stack([columns[n][::step] for n in (*names, *others)]), members)
    # Each column has a two-sided test and a one-sided one.
    critical = -NormalDist().inv_cdf(_FALSE_RELATIONS / (3 * len(others)))
    for place, name in enumerate(names):
        values = columns[name][::step]
        rows = values.argsort()[: np.count_nonzero(~np.isnan(values))]
        _, starts, counts = np.unique(values[rows], return_index=True, return_counts=True)
        if len(starts) < FEWEST_ROWS:
            continue
        means = _standardised(np.add.reduceat(cells[rows], starts) / counts[:, None])
        own, means = means[:, place], means[:, len(names) :][:, [n != name for n in others]]
        trends = np.abs(own @ means)
        autocorrelations = (means[1:] * means[:-1]).sum(axis=0)
        if not (np.fmax(trends, autocorrelations) > critical * math.sqrt(len(means))).any():
            yield name


def _centred(cells: Floats, members: Sequence[Places]) -> Floats:
    """In place, within each set of rows, and 0 in the gaps."""
    is_known = np.isfinite(cells)
    cells[~is_known] = 0
    for rows in members:
        cells[rows] -= cells[rows].sum(axis=0) / np.maximum(is_known[rows].sum(axis=0), 1)
    cells[~is_known] = 0
    return cells


def _standardised(values: Floats) -> Floats:
    """A constant or huge column gives NaN, which passes no threshold."""
    with np.errstate(all="ignore"):
        scores: Floats = (values - values.mean(axis=0)) / values.std(axis=0)
    return scores


def leave_out_identifiers(
    dataset: Dataset, verdicts: Mapping[str, Verdict], patterns: Sequence[str]
) -> Dataset:
    """`patterns` are those of `--columns`."""
    counters = [name for name in verdicts if verdicts[name] == "row numbers"]
    others = [name for name in verdicts if verdicts[name] in ("identifier", "labels")]
    for names, reason in ((counters, "row numbers"), (others, "identifiers of rows or subjects")):
        keep = naming("--columns", names)
        if not patterns:
            is_list = keep[1:] == (",".join(names),) and "," not in "".join(names)
            keep = ("--columns", f"*,{keep[1]}") if is_list else ("--columns", "*", *keep)
        dataset = leave_out(dataset, names, reason, keep)
    return dataset


def check_identifiers(dataset: Dataset, verdicts: Mapping[str, Verdict]) -> Iterator[Note]:
    """Of the doubtful ones that are still variables. For levels, any codes will do."""
    coded = {each.name for each in dataset.schema if each.kind in ("binary", "nominal")}
    if names := [name for name in dataset.columns if name in verdicts and name not in coded]:
        flag = naming("--exclude", names)
        yield warning(
            "identifier",
            f"{listed(names)} may number subjects or rows, and measure nothing. An identifier makes"
            f" false edges: if it is one, add {pasteable(flag)}",
            names,
            flag,
        )
