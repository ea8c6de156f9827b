"""What `--transform` and `--site-scale free` did to a column, to be done again to a new table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dicd_cli.arrays import Floats, Places

# Fewer rows tell little of a standard deviation: two would become -1 and 1 in every column.
FEWEST_ROWS_TO_SCALE = 5

_KNOTS = 200  # of the normal scores, which are then off by under 0.02
_FAR_BELOW = 0.01  # of the least value, for one that has no logarithm


@dataclass(frozen=True, eq=False)
class Rescaling:
    """`figures` has two lines, by its kind.

    log    the offset, and the least value with it
    rank   some values, and their normal scores
    site   the mean in each of `environments`, and the standard deviation
    """

    column: str
    kind: Literal["log", "rank", "site"]
    figures: Floats
    environments: tuple[str, ...] = ()

    def __call__(self, cells: Floats, environment_of_row: Places, names: Sequence[str]) -> Floats:
        """Of another table, whose environments have these names."""
        first, second = self.figures
        if self.kind == "log":
            raised = np.where(cells + first <= 0, _FAR_BELOW * second, cells + first)
            return np.asarray(np.log(raised))
        if self.kind == "rank":  # Beyond the values that were seen, the scores go on in a line.
            middle, inside = len(first) // 2, cells.clip(first[0], first[-1])
            ends = [0, max(middle, 1)], [min(middle, len(first) - 2), -1]
            low, high = (np.ptp(second[each]) / np.ptp(first[each]) for each in ends)
            beyond = (cells - inside) * np.where(cells < inside, low, high)
            return np.asarray(np.interp(inside, first, second) + beyond)
        means, deviations = _site_figures(cells, environment_of_row, len(names), np.median(second))
        known = dict(zip(self.environments, self.figures.T, strict=True))
        for place, name in enumerate(names):
            means[place], deviations[place] = known.get(name, (means[place], deviations[place]))
        return np.asarray((cells - means[environment_of_row]) / deviations[environment_of_row])


def mid_ranks(values: Floats) -> Floats:
    """Each value's rank along the last axis, between 0 and 1. Ties share their middle rank.

    A gap stays NaN.
    """
    order, places = values.argsort(), np.arange(values.shape[-1])
    ordered, is_gap = np.take_along_axis(values, order, -1), np.isnan(values)
    middles = np.broadcast_to(places + 0.5, values.shape)
    if (is_tied := ordered[..., 1:] == ordered[..., :-1]).any():
        starts = np.flatnonzero(~np.insert(is_tied, 0, False, axis=-1))
        lengths = np.diff(starts, append=values.size)
        middles = (starts % len(places) + lengths / 2).repeat(lengths).reshape(values.shape)
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, order, middles, -1)
    ranks[is_gap] = np.nan
    return np.asarray(ranks / (~is_gap).sum(axis=-1, keepdims=True).clip(1))


def normal_scores(values: Floats) -> Floats:
    """The normal quantiles at the `mid_ranks`."""
    from scipy.special import ndtri

    return np.asarray(ndtri(mid_ranks(values)))


def logarithms(values: Floats) -> Floats:
    """Of values from 0 up. The offset for zeros scales with the unit, and is 1 for counts."""
    logs: Floats = np.log(values + _offset(values))
    return logs


def _offset(values: Floats) -> float:
    return float(values[values > 0].min()) if np.nanmin(values) == 0 else 0.0


def of_logarithms(column: str, values: Floats) -> Rescaling:
    offset = _offset(values)
    return Rescaling(column, "log", np.array([[offset], [np.nanmin(values) + offset]]))


def of_scores(column: str, values: Floats, scores: Floats) -> Rescaling:
    is_seen = ~np.isnan(values)
    values, firsts = np.unique(values[is_seen], return_index=True)
    scores = scores[is_seen][firsts]
    knots = np.unique(scores.searchsorted(np.linspace(scores[0], scores[-1], _KNOTS)))
    return Rescaling(column, "rank", np.array([values[knots], scores[knots]]))


def of_sites(
    column: str, values: Floats, environment_of_row: Places, names: Sequence[str]
) -> Rescaling:
    figures = _site_figures(values, environment_of_row, len(names), None)
    return Rescaling(column, "site", figures, tuple(names))


def _site_figures(values: Floats, environments: Places, count: int, usual: float | None) -> Floats:
    """(2, environments). One with few rows takes the `usual` deviation, or else the median one."""
    values, environments = values[~np.isnan(values)], environments[~np.isnan(values)]
    counts, origins = np.bincount(environments, minlength=count), np.zeros(count)
    # From a row of its own, an environment where the column is constant is exactly 0.
    origins[environments] = values
    centred = values - origins[environments]
    unit = np.abs(centred).max(initial=0) or 1.0  # so that the squares stay in range
    means = np.bincount(environments, centred / unit, count) / np.maximum(counts, 1)
    squares = np.bincount(environments, (centred / unit - means[environments]) ** 2, count)
    deviations = unit * np.sqrt(squares / np.maximum(counts - 1, 1))
    is_known = (counts >= FEWEST_ROWS_TO_SCALE) & (deviations > 0)
    usual = usual or float(np.median(deviations[is_known if is_known.any() else deviations > 0]))
    return np.array([origins + unit * means, np.where(is_known, deviations, usual)])
