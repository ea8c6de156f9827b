"""How the residuals varied in the table that was fitted: all that a new table is compared with.

They are measured, not taken from the model. So whatever the model gets wrong in the same way in
both tables, such as heavy tails or a cluster's own level, counts as usual.

An array by environment has a last row for any that the fit did not see. That allows whatever the
seen ones showed, under the mechanism that they share.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.baselines import Adjusted
from dicd_cli.data.clusters import independent_units
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.rescaling import Rescaling
from dicd_cli.data.sampling import even_sample
from dicd_cli.data.schema import Variable
from dicd_cli.data.series import labels_of, positions
from dicd_cli.data.trends import period_of
from dicd_cli.deadlines import paced
from dicd_cli.model.curves import mean_and_scale
from dicd_cli.model.fitted import FittedModel
from dicd_cli.model.saving import plain, restored
from dicd_cli.model.scoring import Clock, Family, Scorer, moments_by

# The sample has so many cells, within these rows. A level's error is then under 0.02 deviations.
_CELLS, _ROWS = 500_000, (3000, 20_000)
_STRETCH = 50  # consecutive rows

_MOST_HARMONICS, _ROWS_PER_HARMONIC = 6, 60
_PRIOR_ROWS = 3  # of the usual deviation, in the logarithm of each environment's
_TIES = 0.05  # A column has ties if this share of its values repeat the last.
_ODD_ENVIRONMENTS = 0.05  # at either end, that an unseen one may not resemble

# A computed column may stray by this share of its deviation, as it does if it is saved rounded.
_ROUNDING = 0.01
NEGLIGIBLE = 1e-12  # of a variance


@dataclass(frozen=True, eq=False)
class Norm:
    """Of one node, with T terms and C channels, in E environments and the unseen one.

    Terms and values are in standard units, by `origins` and `scales`. A residual is corrected by
    its regression on the terms, and is usual if its mean lies between its two `bounds`, and its
    deviation between its two `spreads`.
    """

    rows: Floats  # (E,)
    origins: Floats  # (T + C,)
    scales: Floats  # (T + C,)
    means: Floats  # (E, T + C)
    covariance: Floats  # (T + C, T + C), within environments
    slopes: Floats  # (C, T)
    units: Floats  # (E, C): the deviation of the noise
    bounds: Floats  # (2, E, C)
    spreads: Floats  # (2, E, C)
    kurtosis: float  # beyond a Gaussian's
    unevenness: float  # the most by which uneven noise swells the variance of a slope
    correlation: float  # of two rows of one cluster or block of time


@dataclass(frozen=True, eq=False)
class Rates:
    """Of one column, by environment: its rows, those with a gap, and those that repeat the last."""

    rows: Floats
    gaps: Floats
    repeats: Floats
    longest: int  # run of one value, where it has several


@dataclass(frozen=True, eq=False)
class Norms:
    variables: tuple[Variable, ...]  # to be read from a new table
    sources: Mapping[str, Sequence[str]]  # of those that are computed
    rescalings: tuple[Rescaling, ...]
    baselines: Mapping[str, float]  # the usual value of each
    clock: Clock
    unit_rows: float  # in a cluster or a block of time
    nodes: Mapping[str, Norm]
    rates: Mapping[str, Rates]

    def to_dict(self) -> dict[str, Any]:
        return dict(plain(self))

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Norms:
        return cls(
            tuple(Variable(**restored(each)) for each in saved["variables"]),
            saved["sources"],
            tuple(Rescaling(**restored(each)) for each in saved["rescalings"]),
            saved["baselines"],
            Clock(**restored(saved["clock"])),
            saved["unit_rows"],
            {name: Norm(**restored(each)) for name, each in saved["nodes"].items()},
            {name: Rates(**restored(each)) for name, each in saved["rates"].items()},
        )


def fit_norms(model: FittedModel, recorded: Dataset, adjusted: Adjusted) -> Norms:
    """The model was fitted on the `adjusted` rows of the `recorded` table."""
    known = model.places_of(recorded)
    rows = _sample(recorded, int(np.clip(_CELLS // len(model.schema), *_ROWS)))
    rows = rows[known[recorded.environment_of_row[rows]] >= 0]
    rows = rows[recorded.environment_of_row[rows].argsort(kind="stable")]
    environments, count = known[recorded.environment_of_row[rows]], len(model.environments)

    columns = dict(zip(recorded.columns, recorded.cells.T.take(rows, axis=1), strict=True))
    for each in recorded.computed:
        order = each.places.argsort()
        columns[each.variable.name] = each.cells[
            order[each.places.searchsorted(recorded.places[rows], sorter=order)]
        ]
    present = (*(x for x in recorded.schema if not x.lag), *(x.variable for x in recorded.computed))
    fitted = adjusted.dataset.by_column()
    baselines = {
        x.name: float(fitted[x.name].mean()) for x in adjusted.dataset.schema if x.baseline_of
    }
    columns |= {name: np.full(len(rows), value) for name, value in baselines.items()}

    clock, units = _clock(recorded, adjusted.functions), _units(recorded)
    terms = clock.terms(np.zeros(len(rows)) if recorded.times is None else recorded.times[rows])
    sources = {each.variable.name: each.sources for each in recorded.computed}
    own = Scorer(model, sources, columns, environments, terms)
    shared = Scorer(model, sources, columns, 0 * environments - 1, terms) if count > 1 else None
    nodes: dict[str, Norm] = {}
    for name in paced((*model.mechanisms, *sources)):
        family = own.family(name)
        elsewhere = shared.family(name).residuals if shared else family.residuals
        is_discrete = name not in sources and model.mechanisms[name].kind != "continuous"
        norm = _norm(
            family, elsewhere, environments, count, units[rows], name in sources, is_discrete
        )
        nodes |= {name: norm} if norm else {}
    rates = {x: _rates(columns[x], environments, count) for each in present for x in each.columns}
    unit_rows = float(np.square(np.bincount(units)).sum() / len(units))
    return Norms(present, sources, recorded.rescalings, baselines, clock, unit_rows, nodes, rates)


def _sample(dataset: Dataset, rows: int) -> Places:
    """About so many, in whole stretches, so that repeats and correlations show."""
    environments = dataset.environment_of_row
    stretches = labels_of(environments, positions(environments) // _STRETCH)
    owners = np.empty(stretches.max() + 1, np.intp)
    owners[stretches] = environments
    chosen = even_sample(owners, rows // _STRETCH, least=2)
    return np.flatnonzero(np.isin(stretches, chosen) | (len(environments) <= rows))


def _units(dataset: Dataset) -> Places:
    """Rows that follow one another count as a series, even if no flag said so."""
    if not dataset.is_dependent and any(each.code == "time" for each in dataset.note_records):
        dataset = replace(dataset, times=dataset.places.astype(float))
    return independent_units(dataset)


def _clock(dataset: Dataset, functions: Sequence[str]) -> Clock:
    """With no `--time`, two tables' rows have no times in common."""
    if dataset.times is None or not dataset.settings.time:
        return Clock()
    cycles, step = [period_of(name) for name in functions if name], dataset.step
    most = min(len(dataset.cells) // (_ROWS_PER_HARMONIC * len(cycles) or 1), _MOST_HARMONICS)
    periods = [x / n for x in cycles for n in range(1, most + 1) if x / n >= 2 * step]
    origin, step = float(dataset.times.min()), step if step < np.inf else 1.0
    return Clock(step, dataset.has_dates, origin, "" in functions, np.unique(periods))


def _rates(cells: Floats, environments: Places, count: int) -> Rates:
    """The rows are environment after environment."""
    seen, own = cells[~np.isnan(cells)], environments[~np.isnan(cells)]
    is_repeat = (seen[1:] == seen[:-1]) & (own[1:] == own[:-1])
    rows, values = (np.bincount(each, minlength=count) for each in (environments, own))
    counts = rows, rows - values, np.bincount(own[1:], is_repeat, count)
    starts = np.flatnonzero(np.append(len(seen) > 0, ~is_repeat))
    runs = np.diff(starts, append=len(seen))
    longest = int(runs[runs < values[own[starts]]].max(initial=1))
    first, second, third = (np.append(each, each.sum()).astype(float) for each in counts)
    return Rates(first, second, third, longest)


def _norm(
    family: Family,
    elsewhere: Floats,
    environments: Places,
    count: int,
    units: Places,
    is_computed: bool,
    is_discrete: bool,
) -> Norm | None:
    """`elsewhere` are the residuals under the shared mechanism. None if too few rows are whole."""
    width, channels = family.terms.shape[1], family.values.shape[1]
    table = np.vstack([family.terms.T, family.values.T, family.residuals.T, elsewhere.T]).T
    if not (is_whole := np.isfinite(table).all(axis=1)).all():
        table, environments, units = table[is_whole], environments[is_whole], units[is_whole]
    if len(table) <= len(np.unique(environments)) + 2:
        return None
    origins, scales = mean_and_scale(table[:, : width + channels])
    table[:, : width + channels] -= origins
    size = np.ones(channels) if is_discrete else scales[width:]  # which keeps squares in range
    table /= np.concatenate([scales, size, size])
    rows, means, scatters = moments_by(environments, count, table)
    within = scatters.sum(axis=0) / (len(table) - np.count_nonzero(rows))
    centre = rows @ means / len(table)
    means[rows == 0] = centre

    # Each column of these turns a row of the table into a corrected residual.
    own, shared = np.split(np.eye(len(within))[:, width + channels :], 2, axis=1)
    slopes = pseudoinverse(within[:width, :width]) @ within[:width] @ own
    own[:width] = shared[:width] = -slopes
    table -= means[environments]
    left = table @ own
    freedom = np.maximum(rows - 1 - width * rows / len(table), 0)[:, None]
    squares = np.array([np.bincount(environments, each**2, count) for each in left.T], float).T
    floor = _ROUNDING**2 if is_computed else NEGLIGIBLE**2
    is_held = scatters.diagonal(axis1=1, axis2=2)[:, width : width + channels] <= NEGLIGIBLE
    noise = _deviations(squares, freedom * ~is_held, floor)
    spreads = _deviations(((scatters @ shared) * shared).sum(axis=1), freedom, floor)
    standard = left / noise[environments]
    correlation = _intraclass(standard, units)
    kurtosis = float(np.mean(standard**4) / (np.mean(standard**2) + NEGLIGIBLE) ** 2 - 3)

    levels, is_used = means @ shared, rows >= np.median(rows) / 2
    total = np.sqrt((rows @ (np.square(levels - centre @ shared) + spreads**2)) / len(table))
    usual, (least, most) = np.median(noise[is_used], axis=0), _extremes(spreads[is_used])
    # A short stretch lacks what its rows share. Values with ties may even be all the same.
    has_ties = is_discrete or is_computed or _has_ties(family.values[is_whole, 0])
    least = np.vstack([noise * ~is_held, least * ~is_held.any(axis=0)])
    least *= 0 if has_ties else np.sqrt(1 - correlation)
    most, noise = np.vstack([noise, np.maximum(most, total)]), np.vstack([noise, usual])
    if is_discrete:  # Its scores have a deviation of up to 1, as the parents have it.
        noise, most = np.maximum(noise, 1), np.maximum(most, 1)
    bounds = np.array([np.vstack([means @ own, each]) for each in _extremes(levels[is_used])])
    return Norm(
        rows=np.append(rows, len(table)),
        origins=origins,
        scales=scales,
        means=np.vstack([means, centre])[:, : width + channels],
        covariance=within[: width + channels, : width + channels],
        slopes=(slopes * size).T,
        units=noise * size,
        bounds=bounds * size,
        spreads=np.array([least, most]) * size,
        kurtosis=0 if is_discrete else max(kurtosis, 0),
        unevenness=_unevenness(table[:, : len(family.is_other)], standard),
        correlation=correlation,
    )


def pseudoinverse(covariance: Floats) -> Floats:
    return np.asarray(np.linalg.pinv(covariance, NEGLIGIBLE, hermitian=True), float)


def _has_ties(values: Floats) -> bool:
    return bool(np.mean(values[1:] == values[:-1]) > _TIES)


def _deviations(squares: Floats, freedom: Floats, floor: float) -> Floats:
    """(environments, channels). The usual one stands in where an environment shows no noise."""
    usual = np.maximum((squares * (freedom > 0)).sum(axis=0) / freedom.sum(axis=0).clip(1), floor)
    variances = squares / np.maximum(freedom, 1)
    logs = np.log(np.where(variances > NEGLIGIBLE * usual, variances.clip(floor), usual) / usual)
    return np.asarray(np.sqrt(usual * np.exp(logs * freedom / (freedom + _PRIOR_ROWS))))


def _unevenness(inputs: Floats, residuals: Floats) -> float:
    """Both are centred."""
    inputs, residuals = np.square(inputs), np.square(residuals)
    even = np.outer(inputs.mean(axis=0), residuals.sum(axis=0)) + NEGLIGIBLE
    return float((inputs.T @ residuals / even).max(initial=1))


def _extremes(values: Floats) -> Floats:
    """(2, channels), over the environments."""
    cut = int(_ODD_ENVIRONMENTS * len(values))
    return np.asarray(np.sort(values, axis=0)[[cut, -1 - cut]])


def _intraclass(standard: Floats, units: Places) -> float:
    """Of the channel that has the most."""
    sizes = np.bincount(units)
    if not (pairs := sizes @ (sizes - 1)):
        return 0.0
    products = (np.square(np.bincount(units, each)).sum() - each @ each for each in standard.T)
    variances = np.square(standard).mean(axis=0) + NEGLIGIBLE
    return float(np.clip((np.array(list(products)) / pairs / variances).max(), 0, 0.99))
