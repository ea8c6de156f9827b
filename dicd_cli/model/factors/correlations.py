"""The correlations of the items' responses within environments, and how each row moves them.

They are Pearson's, polyserial (Olsson, Drasgow and Dorans 1982) or polychoric (Olsson 1979), by the
pair's kinds. Each pair uses the rows in which both items have a value.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.sampling import random_rows, rows_by_environment
from dicd_cli.model.factors.items import level_counts, level_means, thresholds_of

# With fewer rows in common, a pair's correlation is unknown.
_FEWEST_TOGETHER = 10

_MOST_CORRELATION = 0.995

# Influences are kept for a sample of the rows: so many cells, but no fewer than so many rows.
_INFLUENCE_CELLS = 20_000_000
_FEWEST_INFLUENCES = 30

# Of Fisher scoring, whose steps are at most so long.
_MOST_STEPS, _TOLERANCE, _LONGEST_STEP = 25, 1e-4, 0.2

# Gauss-Legendre nodes. A bivariate normal probability is then within 1e-6 up to 0.99.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)

# An empty cell in a table of two by two would put the correlation at ±1.
_EMPTY_CELL = 0.5

_CELLS_AT_ONCE = 200_000  # of the pairs' tables, to bound memory


class Correlations(NamedTuple):
    values: Floats  # (items, items)
    rows: int  # less one for each further environment
    is_known: Mask  # (items, items)
    # (some rows, items, items): the estimate's error is the mean of these over all rows. None for
    # complete continuous items, which normal theory serves.
    influences: Floats | None = None

    @classmethod
    def plain(cls, values: Floats, rows: int) -> "Correlations":
        return cls(values, rows, np.ones(values.shape, bool))


def correlate(cells: Floats, is_cut: Mask, environment_of_row: Places) -> Correlations:
    """`cells` are those of `Items`."""
    one_group, levels = np.zeros(len(cells), np.intp), cells[:, is_cut]
    scores, attenuation = cells.copy(), np.ones(cells.shape[1])
    thresholds = thresholds_of(level_counts(levels, one_group)[0])
    means, shares = level_means(thresholds)
    places = np.nan_to_num(levels).astype(np.intp)
    scores[:, is_cut] = np.where(np.isnan(levels), np.nan, means[np.arange(len(means)), places])
    attenuation[is_cut] = np.sqrt(shares.clip(1e-9))
    gains = 1 / np.outer(attenuation, attenuation)

    seen = (~np.isnan(cells)).astype(float)
    within, together = _standardised(scores, environment_of_row), seen.T @ seen
    pearson, varies = _pearson(within, seen), within.any(axis=0)
    is_known = (together >= _FEWEST_TOGETHER) & np.outer(varies, varies)
    values, rows = pearson * gains, len(cells) - len(np.unique(environment_of_row)) + 1
    influences = None
    if is_cut.any() or not seen.all():
        some = random_rows(len(cells), max(_INFLUENCE_CELLS // values.size, _FEWEST_INFLUENCES))
        some_places, some_seen = places[some], seen[some]
        influences = _pearson_influences(within[some], some_seen, pearson)
        influences *= gains
        # The first estimate is of all rows as one. What the environments' means add to it is taken
        # out again, as far as the scores show it.
        pooled = _pearson(_standardised(scores, one_group), seen) * gains
        cut = np.flatnonzero(is_cut)
        for first, second, tables in _tables(levels, thresholds.shape[1] - 1):
            a, b = cut[first], cut[second]
            found, moves = _polychoric(tables, thresholds[first], thresholds[second], pooled[a, b])
            values[a, b] = values[b, a] = values[a, b] + found - pooled[a, b]
            own = moves[np.arange(len(a)), some_places[:, first], some_places[:, second]]
            influences[:, a, b] = influences[:, b, a] = own * some_seen[:, a] * some_seen[:, b]
        influences *= is_known * ~np.eye(len(values), dtype=bool) * len(cells) / together.clip(1)
    values = np.where(is_known, values.clip(-_MOST_CORRELATION, _MOST_CORRELATION), 0)
    np.fill_diagonal(values, 1)
    return Correlations(values, rows, is_known, influences)


def _standardised(cells: Floats, environment_of_row: Places) -> Floats:
    """Mean 0 in each environment, variance 1 over all, and 0 in a gap."""
    centred, counts = np.zeros(cells.shape), (~np.isnan(cells)).sum(axis=0).clip(1)
    for rows in filter(len, rows_by_environment(environment_of_row)):
        # From its own largest value, a constant column is exactly 0.
        own = cells[rows] - np.nanmax(cells[rows], axis=0, initial=-np.inf)
        means = np.nansum(own, axis=0) / (~np.isnan(own)).sum(axis=0).clip(1)
        centred[rows] = np.nan_to_num(own - means)
    centred /= np.abs(centred).max(axis=0) + np.finfo(float).tiny
    return np.asarray(centred / np.sqrt((centred**2).sum(axis=0) / counts).clip(1e-12))


def _pearson(scores: Floats, seen: Floats) -> Floats:
    squares = (scores**2).T @ seen
    return np.asarray(scores.T @ scores / np.sqrt(squares * squares.T).clip(1e-12))


def _pearson_influences(scores: Floats, seen: Floats, correlations: Floats) -> Floats:
    """xy − r (x² + y²) / 2, in single precision."""
    scores, seen = scores.astype(np.float32), seen.astype(np.float32)
    halves = (scores**2 / 2)[:, :, None] * seen[:, None]
    halves *= correlations
    return scores[:, :, None] * scores[:, None] - halves - halves.mT


def _tables(levels: Floats, most: int) -> Iterator[tuple[Places, Places, Floats]]:
    """Batches of pairs: their first items, their second, and their (pairs, most, most) counts."""
    count = levels.shape[1]
    indicators = (levels[..., None] == np.arange(most)).astype(np.float32).reshape(len(levels), -1)
    at_once = max(_CELLS_AT_ONCE // max(count * most**2, 1), 1)
    for start in range(0, count - 1, at_once):
        counts = indicators[:, start * most : (start + at_once) * most].T @ indicators
        tables = counts.reshape(-1, most, count, most).swapaxes(1, 2)
        first, second = np.triu_indices(len(tables), start + 1, count)
        yield first + start, second, tables[first, second].astype(float)


def _polychoric(
    tables: Floats, first: Floats, second: Floats, start: Floats
) -> tuple[Floats, Floats]:
    """Each pair's likeliest correlation given its thresholds, and the influence of each cell."""
    possible = np.diff(ndtr(first))[:, :, None] * np.diff(ndtr(second))[:, None]
    is_small = (possible > 0).sum(axis=(1, 2), keepdims=True) == 4
    tables = np.where(is_small & (possible > 0) & (tables == 0), _EMPTY_CELL, tables)
    shares = tables / tables.sum(axis=(1, 2), keepdims=True).clip(1)
    h, k = first[:, 1:-1, None], second[:, None, 1:-1]

    def density(rho: Floats) -> Floats:
        """At each inner corner, times √(1 − ρ²)."""
        rho = rho[:, None, None]
        return np.asarray(np.exp((2 * rho * h * k - h**2 - k**2) / (2 - 2 * rho**2)) / (2 * np.pi))

    def by_cell(corners: Floats) -> Floats:
        return np.diff(np.diff(np.pad(corners, ((0, 0), (1, 1), (1, 1))), axis=1), axis=2)

    found = start.clip(-0.9, 0.9)
    for _ in range(_MOST_STEPS):
        # A corner's probability has the density as its derivative in ρ (Plackett 1954).
        angle = np.arcsin(found) / 2
        gained = sum(
            w * density(np.sin(angle * (1 + x))) for x, w in zip(_NODES, _WEIGHTS, strict=True)
        )
        chances = (possible + by_cell(gained * angle[:, None, None])).clip(1e-10)
        slopes = by_cell(density(found)) / np.sqrt(1 - found**2)[:, None, None]
        scores = slopes / chances
        information = np.maximum(scores * slopes, 0).sum(axis=(1, 2)) + 1e-9
        observed = (shares * scores**2).sum(axis=(1, 2)) + 1e-9
        step = (shares * scores).sum(axis=(1, 2)) / np.maximum(information, observed)
        moved = found + step.clip(-_LONGEST_STEP, _LONGEST_STEP)
        before, found = found, moved.clip(-_MOST_CORRELATION, _MOST_CORRELATION)
        if np.abs(found - before).max() < _TOLERANCE:
            break
    return found, scores / np.maximum(information, observed)[:, None, None]
