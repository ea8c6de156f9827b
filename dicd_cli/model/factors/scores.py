"""Factor scores: each latent's posterior mean given a row's items, on one scale for all rows.

Every row has the same prior, so the same answers get the same score in any environment. Only an
item that was found to work differently in one is corrected there.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Any

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.rescaling import Rescaling
from dicd_cli.data.schema import Variable
from dicd_cli.model.factors.cfa import LEAST_NOISE, Solution
from dicd_cli.model.factors.invariance import Invariance
from dicd_cli.model.factors.items import Items, coded, is_cut, level_means
from dicd_cli.model.factors.pattern import Pattern
from dicd_cli.model.saving import plain, restored

_CELLS_AT_ONCE = 4_000_000  # of the rows' weighted loadings, to bound memory


@dataclass(frozen=True, eq=False)
class Scorer:
    """In environment e an item's reading is `intercepts[e] + gains[e] · loadings ε`, plus noise.

    ε is standard normal. An array by environment has a last row for any that the fit did not see.
    """

    variables: tuple[Variable, ...]
    rescalings: tuple[Rescaling, ...]  # by which the table's values became the fit's
    latents: tuple[str, ...]
    environments: tuple[str, ...]
    children: Mapping[str, Sequence[str]]  # the items of each latent that has any
    signs: Floats  # (environments + 1, items): -1 where the item is reflected first
    readings: Floats  # (cut items, levels). Any other item's is its value.
    units: Floats  # (items,), of the readings
    intercepts: Floats  # (environments + 1, items)
    gains: Floats  # (environments + 1, items)
    loadings: Floats  # (items, ε)
    noises: Floats  # (items,), as variances
    weights: Floats  # (ε, latents): the scores are ε · weights − centres
    centres: Floats

    @property
    def corrected(self) -> list[str]:
        """The items that are not read alike in all environments."""
        differs = np.ptp([self.signs, self.intercepts, self.gains], axis=1).any(axis=0)
        return [each.name for each, own in zip(self.variables, differs, strict=True) if own]

    def scores(self, cells: Floats, environments: Places) -> Floats:
        """(rows, latents), and NaN for a row with no item. An environment of -1 is unknown."""
        at_once = max(_CELLS_AT_ONCE // self.loadings.size, 1)
        parts = (slice(start, start + at_once) for start in range(0, len(cells), at_once))
        return np.vstack([self._scores(cells[own], environments[own]) for own in parts])

    def readings_of(self, cells: Floats, environments: Places) -> Floats:
        """(rows, items), less their intercepts. The unit is near a standard deviation."""
        values = coded(self.variables, cells, self.signs[environments] < 0)
        cut, is_seen = np.flatnonzero(list(map(is_cut, self.variables))), np.isfinite(values)
        levels = np.nan_to_num(values[:, cut]).astype(np.intp)
        values[:, cut] = self.readings[np.arange(len(cut)), levels]
        is_seen &= self.gains[environments] != 0
        return np.where(is_seen, values / self.units - self.intercepts[environments], np.nan)

    def _scores(self, cells: Floats, environments: Places) -> Floats:
        values = self.readings_of(cells, environments)
        is_seen, values = ~np.isnan(values), np.nan_to_num(values)
        gains = self.gains[environments] * is_seen
        precisions = (gains**2 / self.noises)[:, None] * self.loadings.T @ self.loadings
        pulls = (values * gains / self.noises) @ self.loadings
        means = np.linalg.solve(precisions + np.eye(len(self.weights)), pulls[..., None])[..., 0]
        return np.where(
            is_seen.any(axis=1, keepdims=True), means @ self.weights - self.centres, np.nan
        )

    def to_dict(self) -> dict[str, Any]:
        return dict(plain(self))

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "Scorer":
        variables = tuple(Variable(**restored(each)) for each in saved["variables"])
        rescalings = tuple(Rescaling(**restored(each)) for each in saved["rescalings"])
        own = {each.name: saved[each.name] for each in fields(cls)[3:]}
        own["readings"] = own["readings"] or np.empty((0, 1))
        return cls(variables, rescalings, tuple(saved["latents"]), **restored(own))


def fit_scorer(
    pattern: Pattern, items: Items, shared: Solution, found: Invariance, whole: Solution | None
) -> Scorer:
    """Its scores have mean 0 and variance 1 over the rows of `items`.

    Where `shared` has only the lowest latents, the others follow from them as in `whole`.
    """
    count, dataset = len(pattern.items), items.dataset
    # A level's mean follows the response with a slope of the share that it keeps.
    means, shares = level_means(items.thresholds)
    shares, noises = shares.clip(1e-3), shared.uniquenesses.copy()
    noises[items.is_cut] += (1 / shares - 1) / items.units[items.is_cut] ** 2
    sources = np.flatnonzero(shared.model.structure.adjacency.any(axis=1))
    effects = np.sqrt(shared.model.variances[0, sources, None]) * shared.effects[sources]
    # An item that causes others has its noise among the ε, and so next to none beside it.
    noises[sources[sources < count]] -= shared.uniquenesses[sources[sources < count]] - LEAST_NOISE

    latents, factors = np.arange(len(pattern.latents)) + count, pattern.factors
    weights = effects[:, latents]
    if whole:
        among = whole.correlations[factors]
        weights = effects[:, factors] @ np.linalg.lstsq(among[:, factors], among[:, latents])[0]

    gains = np.where(items.is_constant, 0, _gains(pattern, found))
    of_means = found.intercepts
    is_own = of_means.departs | items.is_reversed | (gains != 1)
    own = found.means - gains * found.from_latents
    intercepts = np.where(is_own & np.isfinite(own), own, of_means.shared)
    children: dict[str, list[str]] = {}
    for edge in compress(pattern.edges, pattern.is_loading):
        children.setdefault(edge.source, []).append(edge.target)
    scorer = Scorer(
        items.variables,
        tuple(each for each in dataset.rescalings if each.column in pattern.items),
        pattern.latents,
        tuple(each.name for each in dataset.environments),
        children=children,
        signs=np.vstack([np.where(items.is_reversed, -1.0, 1.0), np.ones(count)]),
        readings=means / shares[:, None],
        units=items.units,
        intercepts=np.vstack([intercepts, of_means.shared]),
        gains=np.vstack([gains, np.ones(count)]),
        loadings=effects[:, :count].T,
        noises=noises,
        weights=weights,
        centres=np.zeros(len(pattern.latents)),
    )
    scores = scorer.scores(items.recorded, dataset.environment_of_row)
    scales = np.nanstd(scores, axis=0) + 1e-12
    return replace(
        scorer, weights=scorer.weights / scales, centres=np.nanmean(scores, axis=0) / scales
    )


def _gains(pattern: Pattern, found: Invariance) -> Floats:
    """(environments, items): an item's loading over the shared one, if it differs anywhere."""
    effects, gains = pattern.ends[1][pattern.is_loading], np.ones(found.means.shape)
    for edge in np.flatnonzero(found.loadings.departs.any(axis=0)):
        gains[:, effects[edge]] = np.nan_to_num(found.relative_loadings[:, edge], nan=1)
    return gains
