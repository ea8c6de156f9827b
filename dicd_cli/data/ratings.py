"""Codes that lie off a rating scale, such as 8 for "don't know" beside 1 to 5.

A code shows by the unused levels between it and the scale. One that adjoins the scale, as 0 does,
shows only in related items: those who give it answer them as anyone does, and not as the lowest do.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.data.dataset import Columns
from dicd_cli.data.sampling import STANDARD_ERRORS

# A scale has consecutive levels, and starts at 0 or 1 or is symmetric about 0.
_LONGEST_SCALE = 11  # from 0 to 10
_SHORTEST_SCALE = 3  # for an order to show
_LONGEST_ADJOINED = 7  # The top of a longer scale is chosen from habit as much as by degree.

# Questionnaires put their codes at the top of a field of one or two digits, or below 0.
_CODES = frozenset([7, 8, 9, 66, 77, 88, 96, 97, 98, 99, *range(-9, 0), -77, -88, -97, -98, -99])

# The tail of a count falls, so each unused level was as likely as the code. All of them must stay
# empty by chance less than once in e¹⁰ = 22,000 times.
_SURPRISE = 10

# So many items must share a scale for their order to be tested, and are tested in batches.
_FEWEST_ITEMS, _MOST_ITEMS = 3, 100

# A weaker correlation does not tell how an item is ordered.
_RELATED = 0.2

# Once the items together show a code, only one with a z-score under this keeps it as a level.
_IN_ORDER = -2


class _Scale(NamedTuple):
    low: int
    high: int

    @property
    def is_usual(self) -> bool:
        return self.low in (0, 1, -self.high) and 0 < self.high - self.low < _LONGEST_SCALE


def off_scale_codes(columns: Columns) -> Iterator[tuple[str, float]]:
    """Each column with a code, and the code. The columns may have gaps."""
    # The rows of each column, by scale and code, and by the column if its evidence stands alone.
    apart: dict[tuple[_Scale, int, str | None], dict[str, int]] = {}
    items: dict[_Scale, dict[str, Floats]] = {}
    for name, values in columns.items():
        if (values[:_MOST_ITEMS] % 1 > 0).any():
            continue
        levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        if not 0 < len(levels) <= 2 * _LONGEST_SCALE or (levels % 1).any():
            continue
        runs = np.split(np.arange(len(levels)), np.flatnonzero(np.diff(levels) > 1) + 1)
        run = max(runs, key=lambda own: counts[own].sum())
        scale = _Scale(int(levels[run[0]]), int(levels[run[-1]]))
        codes = dict(
            zip(*(np.delete(each, run).tolist() for each in (levels, counts)), strict=True)
        )
        if not codes.keys() <= _CODES:
            continue
        for code, count in codes.items():
            # A rare end may be a count's tail, and among many counts some share a gap by chance.
            end = counts[run[-1] if code > scale.high else run[0]]
            owner = None if end >= _SURPRISE else name
            apart.setdefault((scale, code, owner), {})[name] = count
        on_scale = np.where((values >= scale.low) & (values <= scale.high), values, np.nan)
        items.setdefault(scale, {})[name] = on_scale
    for (scale, code, _), rows in apart.items():
        steps = max(scale.low - code, code - scale.high)
        is_week = (scale.low, code) == (0, 7) and steps == 2  # Few do a thing on just six days.
        if scale.is_usual and not is_week and sum(rows.values()) * math.log(steps) >= _SURPRISE:
            yield from ((name, float(code)) for name in rows)
    yield from _adjoining_codes(items)


def _adjoining_codes(items: Mapping[_Scale, Columns]) -> Iterator[tuple[str, float]]:
    for (low, high), own in items.items():
        for code, scale in ((low, _Scale(low + 1, high)), (high, _Scale(low, high - 1))):
            is_top_mark = code > 0 and high - low > _LONGEST_ADJOINED
            if not scale.is_usual or high - low < _SHORTEST_SCALE or is_top_mark:
                continue
            # Other items may have the scale and no code.
            others = list(items.get(scale, {}).values())[:_MOST_ITEMS]
            for batch in np.array_split(np.array(list(own), object), -(-len(own) // _MOST_ITEMS)):
                names = batch.tolist()
                if len(names) + len(others) >= _FEWEST_ITEMS:
                    found = _out_of_order([*(own[name] for name in names), *others], code, scale)
                    yield from ((names[index], float(code)) for index in found)


def _out_of_order(items: Sequence[Floats], code: int, scale: _Scale) -> list[int]:
    """The items in which this level is not beyond the next, by the answers to related items."""
    answers = np.array(items) * (sign := 1 if code < scale.low else -1)  # so that it is the lowest
    is_code, is_next = answers == sign * code, answers == sign * code + 1
    is_rated = answers > sign * code
    means = np.sum(answers, axis=1, where=is_rated) / is_rated.sum(axis=1)
    centred = np.where(is_rated, answers - means[:, None], 0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    weights = centred @ centred.T
    weights[(np.abs(weights) < _RELATED) | np.eye(len(weights), dtype=bool)] = 0
    # Each item, as the related ones that a row has rated predict it.
    predicted = weights @ centred / (np.abs(weights) @ is_rated)
    scores = {}
    for item in np.flatnonzero(is_code.any(axis=1)).tolist():
        is_known = np.isfinite(predicted[item])
        coded, lowest, rated = (
            predicted[item, is_known & each[item]] for each in (is_code, is_next, is_rated)
        )
        if len(coded) and len(lowest):
            # A true level lies below the next, and a code near the mean. The cut is between them.
            rise = coded.mean() - (3 * lowest.mean() + rated.mean()) / 4
            scores[item] = rise / (rated.std() * math.sqrt(1 / len(coded) + 1 / len(lowest)))
    if sum(scores.values()) > STANDARD_ERRORS * math.sqrt(len(scores)):
        return [
            item
            for item in np.flatnonzero(is_code.any(axis=1)).tolist()
            if scores.get(item, 0) > _IN_ORDER
        ]
    return [item for item, score in scores.items() if score > STANDARD_ERRORS]
