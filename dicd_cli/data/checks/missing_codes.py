"""Codes for missing values, read as data: a round value at a column's end, apart from the rest."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import median

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.checks.sample import sample_size
from dicd_cli.data.findings import Finding
from dicd_cli.data.usable import Columns
from dicd_cli.wording import listed, naming, pasteable

# The customary codes: 9, -99, 999.9, and their neighbours such as 98, 9997 and 888.
_CUSTOMARY = re.compile(r"-?(9+(\.9+)?|9+[678]|77+|88+)")

# Surveys put up to three codes side by side, as in 97, 98 and 99.
MOST_CODES = 3

# With fewer distinct values a column may hold levels, such as doses, which can lie anywhere.
MEASUREMENT_LEVELS = 10

# A value in this many rows is no chance extreme. One that could be a count, an age or a
# percentage needs more.
REPEATS = 3
REPEATS_UNDER_100 = 5

# A repeated customary code, or a lone negative value, needs a gap of only this many of the steps
# between the values next to it. A 9 on a scale from 1 to 5 has 4.
GAP_IN_STEPS = 3
_EDGE_LEVELS = 5

# A true 0 is where the other values lead: amounts and counts have their median within about 3
# deviations of it. A cholesterol or a blood pressure is 4 to 7 deviations away.
ZERO_DISTANCE = 3.5
ZERO_GAP = 1.0

# Fewer other rows give no measure of how far is far.
OTHER_ROWS = 40

_QUARTILES_APART = 1.349  # in deviations of a normal law


def find_missing_codes(numbers: Columns, environment_of_row: Places) -> Finding | None:
    """`numbers` has all of the table's rows, and NaN in its gaps."""
    total = len(environment_of_row)
    rows = np.random.default_rng(0).choice(total, min(total, sample_size(len(numbers))), False)
    columns_of: dict[float, list[str]] = {}
    for name, values in numbers.items():
        ends = [float(np.fmin.reduce(values)), float(np.fmax.reduce(values))]
        if not any(map(_is_round, ends)):
            continue
        # The sample only tells which columns deserve a look at all of their rows.
        sample = values[rows]
        if _codes(np.append(sample, [end for end in ends if end not in sample])):
            for code in _codes(values):
                if _is_customary(code) or not _is_setting(code, values, environment_of_row):
                    columns_of.setdefault(code, []).append(name)
    return _finding(columns_of, numbers) if columns_of else None


def _codes(values: Floats) -> list[float]:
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
    """How many of the first levels are codes. They run from one end of the column to the other."""
    for place, level in enumerate(levels[: min(MOST_CODES, max(len(levels) - 2, 0))].tolist()):
        if not (_is_customary(level) if place else _is_round(level)):
            break
        if _is_code(
            level, int(counts[: place + 1].sum()), levels[place + 1 :], counts[place + 1 :]
        ):
            return place + 1
        if not _is_customary(level):
            break
    return 0


def _is_code(value: float, rows: int, rest: Floats, counts: Places) -> bool:
    """`rest` holds the other levels, from the nearest on, and `counts` their rows."""
    edge = rest[:_EDGE_LEVELS].tolist()
    gap = abs(rest[0] - value)
    if gap < GAP_IN_STEPS * median(abs(a - b) for a, b in pairwise(edge)):
        return False
    is_measured = len(rest) >= MEASUREMENT_LEVELS
    is_lone_negative = is_measured and value < 0 <= min(rest[0], rest[-1])
    is_telling = _is_customary(value) or is_lone_negative
    if is_telling and rows >= (REPEATS_UNDER_100 if 0 < value < 100 else REPEATS):
        return True
    passed = counts.cumsum()
    if not is_measured or passed[-1] < OTHER_ROWS:
        return is_telling and not 0 < value < 10 and gap > GAP_IN_STEPS * abs(rest[-1] - rest[0])

    near, middle, far = rest[passed.searchsorted(passed[-1] * np.array([0.25, 0.5, 0.75]))]
    deviation = abs(far - near) / _QUARTILES_APART
    if value == 0 and rows >= REPEATS:
        return bool(gap >= ZERO_GAP * deviation and abs(middle) >= ZERO_DISTANCE * deviation)
    is_far = gap > abs(rest[0] - middle) + deviation
    return bool(is_far and (is_telling or value == 0 or rows >= REPEATS))


def _is_setting(value: float, values: Floats, environment_of_row: Places) -> bool:
    """Whether it fills every environment that has it, as a value that an experiment sets does."""
    has_it = np.isin(environment_of_row, np.unique(environment_of_row[values == value]))
    return bool(np.nanmin(values[has_it]) == np.nanmax(values[has_it]))


def _is_round(value: float) -> bool:
    return value.is_integer() or _is_customary(value)


def _is_customary(value: float) -> bool:
    return bool(_CUSTOMARY.fullmatch(_spelled(value)))


def _spelled(value: float) -> str:
    """The shortest text that gives the value back, as a float32 if it is one."""
    if value.is_integer():
        return repr(value + 0.0).removesuffix(".0")
    return str(np.float32(value)) if float(np.float32(value)) == value else repr(value)


def _finding(columns_of: Mapping[float, Sequence[str]], numbers: Columns) -> Finding:
    remedy: list[str] = []
    for code, names in columns_of.items():
        others = (values for name, values in numbers.items() if name not in names)
        if code and len(names) > 1 and not any(code in values for values in others):
            remedy += "--na", _spelled(code)
        else:
            remedy += naming("--na", names, f"={_spelled(code)}")
    places = "; ".join(f"{_spelled(code)} in {listed(names)}" for code, names in columns_of.items())
    return Finding(
        "missing-code",
        tuple(dict.fromkeys(name for names in columns_of.values() for name in names)),
        tuple(remedy),
        f"A value far from the rest looks like a code for missing: {places}. If it is, add"
        f" {pasteable(remedy)}",
    )
