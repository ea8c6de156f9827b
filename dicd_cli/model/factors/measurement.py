"""`measure`: the factor model of a graph on a dataset.

The shared loadings are fitted to the correlations within environments. Each large environment also
gets a fit of its own. If all do, the fit indices are of those together: the configural model.

A learned hierarchy is only an approximation of how its lowest latents correlate, and its misfit
would bias their loadings. So its items are fitted with those latents correlating freely, as in
Anderson and Gerbing's (1988) first step. Its upper loadings and its fit are those of the whole.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.graph.graph import Graph
from dicd_cli.model.factors.cfa import Estimates, Solution
from dicd_cli.model.factors.correlations import correlate
from dicd_cli.model.factors.indices import Indices, fit_indices
from dicd_cli.model.factors.invariance import Invariance, compare
from dicd_cli.model.factors.items import Items
from dicd_cli.model.factors.pattern import MOST_FREE_FACTORS, Pattern
from dicd_cli.model.factors.scores import Scorer, fit_scorer

# An environment gets a fit of its own with so many rows, and so many for each item. With fewer its
# χ² is far from its distribution. Only the largest do, which bounds the time.
_FEWEST_ROWS, _ROWS_FOR_EACH_ITEM = 50, 4
_MOST_FITS = 30

# By convention, an item loads on a latent from this size up.
SALIENT = 0.3
_SECOND_LOADING_Z = 4.0  # Every item is tested against every latent.

_STRONGEST = 3


class SecondLoading(NamedTuple):
    item: str
    latent: str
    loading: float
    in_graph: bool


@dataclass(frozen=True, eq=False)
class Measurement:
    pattern: Pattern
    items: Items
    shared: Solution
    own: Mapping[int, Solution]  # by the place of the environment
    whole: "Measurement | None" = None  # of the graph itself, if here its factors correlate freely

    @property
    def of_graph(self) -> "Measurement":
        return self.whole or self

    @cached_property
    def environments(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.items.dataset.environments)

    @cached_property
    def loadings(self) -> Estimates:
        """Of each of the pattern's edges."""
        return self._loadings_in(self.shared, self.of_graph.shared)

    @cached_property
    def own_loadings(self) -> Estimates:
        """(environments, edges), with the sign of the item as it was recorded there."""
        causes, effects = self.pattern.ends
        values, errors = np.full((2, len(self.environments), len(causes)), np.nan)
        for place, solution in self.own.items():
            signs = np.ones(len(self.pattern.adjacency))
            signs[: solution.items] = np.where(self.items.is_reversed[place], -1, 1)
            signs[np.flatnonzero(~solution.sample.is_known.any(axis=0))] = np.nan
            found = self._loadings_in(solution, self.of_graph.own[place])
            factors = signs[causes] * signs[effects]
            values[place], errors[place] = found.values * factors, found.errors * np.abs(factors)
        return Estimates(values, errors)

    def _loadings_in(self, of_items: Solution, whole: Solution) -> Estimates:
        (causes, effects), is_loading = self.pattern.ends, self.pattern.is_loading
        found = np.array(whole.loadings(causes, effects))
        found[:, is_loading] = of_items.loadings(causes[is_loading], effects[is_loading])
        return Estimates(*found)

    @cached_property
    def correlations(self) -> Floats:
        """Of all nodes."""
        found, factors = self.of_graph.shared.correlations.copy(), self.pattern.factors
        found[np.ix_(factors, factors)] = self.shared.correlations[np.ix_(factors, factors)]
        return found

    @property
    def indices(self) -> Indices:
        """Of the graph."""
        return self.of_graph.indices_as_fitted

    @cached_property
    def indices_as_fitted(self) -> Indices:
        is_configural = len(self.own) == len(self.environments)
        return fit_indices(list(self.own.values()) if is_configural else [self.shared])

    @cached_property
    def invariance(self) -> Invariance:
        return compare(self.pattern, self.items, self.shared, self.own)

    @cached_property
    def scorer(self) -> Scorer:
        return fit_scorer(
            self.pattern,
            self.items,
            self.shared,
            self.invariance,
            self.whole.shared if self.whole else None,
        )

    @cached_property
    def children(self) -> dict[str, dict[str, float]]:
        """By latent, the loading of each of its children, the strongest first."""
        found: dict[str, dict[str, float]] = {name: {} for name in self.pattern.latents}
        pairs = zip(self.pattern.edges, self.loadings.values.tolist(), strict=True)
        for edge, loading in sorted(pairs, key=lambda pair: -abs(pair[1])):
            if edge.source in found:
                found[edge.source][edge.target] = loading
        return found

    @property
    def strongest(self) -> dict[str, list[str]]:
        return {name: list(own)[:_STRONGEST] for name, own in self.children.items()}

    @cached_property
    def main_edges(self) -> dict[int, int]:
        """By item, the place among the edges of its strongest loading."""
        order = np.argsort(np.abs(self.loadings.values))
        return {
            int(self.pattern.ends[1][x]): x for x in order.tolist() if self.pattern.is_loading[x]
        }

    @cached_property
    def differs_in_loading(self) -> Mask:
        """(environments, items)"""
        departs: Mask = self.by_item(self.invariance.loadings.departs, np.logical_or)
        return departs | self.items.is_reversed | self.items.is_constant

    def omegas(self) -> dict[str, float]:
        """McDonald's ω of the sum of each latent's standardised items, keyed alike."""
        (causes, effects), found = self.pattern.ends, {}
        for latent in self.pattern.factors.tolist():
            own = self.pattern.is_loading & (causes == latent)
            loadings, items = self.loadings.values[own], effects[own]
            total = (
                np.sign(loadings)
                @ self.shared.correlations[np.ix_(items, items)]
                @ np.sign(loadings)
            )
            found[self.pattern.name(latent)] = float(np.abs(loadings).sum() ** 2 / total)
        return found

    @cached_property
    def second_loadings(self) -> list[SecondLoading]:
        """Each item's beyond its strongest: those of the graph, and salient ones that it lacks."""
        pattern, main = self.pattern, set(self.main_edges.values())
        in_graph = [
            SecondLoading(edge.target, edge.source, float(self.loadings.values[place]), True)
            for place, edge in enumerate(pattern.edges)
            if pattern.is_loading[place] and place not in main
        ]
        parents, (values, errors) = self.shared.second_loadings(pattern.factors)
        is_salient = np.abs(values) > np.maximum(SALIENT, _SECOND_LOADING_Z * errors)
        return in_graph + [
            SecondLoading(pattern.items[x], pattern.name(parents[x]), float(values[x]), False)
            for x in np.flatnonzero(is_salient)
        ]

    def weak_items(self) -> list[str]:
        """Those with no salient loading."""
        sizes = np.abs(self.loadings.values)
        return [
            self.pattern.items[x]
            for x in sorted(self.main_edges)
            if sizes[self.main_edges[x]] < SALIENT
        ]

    def differences(self) -> dict[str, dict[str, list[str]]]:
        """By item, the environments in which its loading differs, and those of its intercept."""
        kinds = {
            "loading": self.differs_in_loading,
            "intercept": self.invariance.intercepts.departs,
        }
        return {
            name: {
                kind: [self.environments[x] for x in np.flatnonzero(own[:, item])]
                for kind, own in kinds.items()
            }
            for item, name in enumerate(self.pattern.items)
            if any(own[:, item].any() for own in kinds.values())
        }

    @cached_property
    def loading_p(self) -> Floats:
        """(environments, loadings). A reversal is tested against a loading of 0."""
        is_loading = self.pattern.is_loading
        values, errors = (each[:, is_loading] for each in self.own_loadings)
        is_reversed = self.items.is_reversed[:, self.pattern.ends[1][is_loading]]
        return np.where(
            is_reversed, 2 * ndtr(-np.abs(values) / errors.clip(1e-9)), self.invariance.loadings.p
        )

    @cached_property
    def invariance_p(self) -> Floats:
        """By edge, with Bonferroni's correction for the environments."""
        found, p = np.full(len(self.pattern.edges), np.nan), self.loading_p
        found[self.pattern.is_loading] = np.fmin.reduce(p) * max(len(self.own) - 1, 1)
        return found.clip(max=1)

    def by_item(self, figures: NDArray[Any], combine: np.ufunc) -> NDArray[Any]:
        """(environments, items), from figures by loading."""
        shape = len(self.environments), len(self.pattern.items)
        found = np.zeros(shape, bool) if figures.dtype == bool else np.full(shape, np.nan)
        combine.at(found.T, self.pattern.ends[1][self.pattern.is_loading], figures.T)
        return found


def measure(graph: Graph, dataset: Dataset, *, is_learned: bool = False) -> Measurement:
    """Some latent of the graph has an item, and no item is nominal."""
    pattern = Pattern.of(graph)
    items, environments = Items(dataset, pattern.items), dataset.environment_of_row
    models = [pattern.adjacency]
    if is_learned and 1 < len(pattern.factors) <= MOST_FREE_FACTORS:
        models.append(pattern.with_free_factors())

    def fit(rows: Places | slice, starts: Sequence[Solution | None]) -> list[Solution]:
        sample = correlate(items.cells[rows], items.is_cut, environments[rows])
        return [Solution.fit(sample, *each) for each in zip(models, starts, strict=True)]

    shared, members = fit(slice(None), [None] * len(models)), rows_by_environment(environments)
    own = {0: shared}
    if len(members) > 1:
        largest = sorted(range(len(members)), key=lambda place: -len(members[place]))[:_MOST_FITS]
        fewest = fewest_rows(len(pattern.items))
        own = {x: fit(members[x], shared) for x in sorted(largest) if len(members[x]) >= fewest}
    whole = Measurement(pattern, items, shared[0], {x: own[x][0] for x in own})
    if len(models) == 1:
        return whole
    return Measurement(pattern, items, shared[1], {x: own[x][1] for x in own}, whole)


def fewest_rows(items: int) -> int:
    return max(_FEWEST_ROWS, _ROWS_FOR_EACH_ITEM * items)
