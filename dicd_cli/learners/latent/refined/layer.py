"""The latents directly above a set of nodes, each of which depends on some other."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dicd_cli.arrays import Floats
from dicd_cli.learners.latent.hierarchy import FEWEST_TESTABLE
from dicd_cli.learners.latent.refined import calibration
from dicd_cli.learners.latent.refined.factors import count_factors, simple_structure
from dicd_cli.learners.latent.refined.jacobian import Nodes
from dicd_cli.learners.latent.refined.merging import (
    Cluster,
    Merge,
    clusters_after,
    plan_merges,
    settle,
)
from dicd_cli.learners.latent.refined.pairs import Pairs, Tick, measure_pairs
from dicd_cli.learners.latent.refined.sharing import Parentage, Sharing
from dicd_cli.learners.latent.refined.splitting import cohesion, split_clusters

# What a second parent must gain beyond the cut, in units of log(rows).
_PARENT_PRICE = 3.0

# Lemma 2 may fail for one node or this share of them, unless a clear factor has no latent.
_UNEXPLAINED_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Layer:
    clusters: Sequence[Cluster]  # each latent's pure children
    shared: Mapping[int, Parentage] = field(default_factory=dict)  # for each other node
    scale: float = 1.0  # what the misfit multiplied the cuts by
    exact: bool = True  # whether the rank constraints hold
    pairs: Pairs | None = None
    cosines: Floats | None = None  # (nodes, latents), where a factor model placed the nodes
    unforced: int | None = None  # the number of latents found, where the user chose another


def find_layer(nodes: Nodes, size: int | None, below: Layer | None, tick: Tick) -> Layer:
    """`size` fixes the number of latents. Scores inherit the misfit of the layer `below`."""
    exact, least = (True, 1.0) if below is None else (below.exact, below.scale)
    if len(nodes.values) < FEWEST_TESTABLE:
        return Layer([tuple(range(len(nodes.values)))], exact=exact)
    pairs = measure_pairs(nodes, tick)
    reader = _Reader(nodes, pairs, plan_merges(pairs))
    layer = (reader.exactly() if exact else None) or reader.nearly(least)
    return layer if size in (None, len(layer.clusters)) else reader.with_size(size, layer)


def _divides(clusters: Sequence[Cluster], free: Layer) -> bool:
    """Whether these clusters keep the free ones all, and apart. Only then do they fit as well."""
    met = [
        {place for place, own in enumerate(free.clusters) if set(own) & set(cluster)}
        for cluster in clusters
    ]
    return all(len(each) <= 1 for each in met) and len(set().union(*met)) == len(free.clusters)


@dataclass(frozen=True)
class _Reader:
    nodes: Nodes
    pairs: Pairs
    merges: Sequence[Merge]

    def exactly(self) -> Layer | None:
        """By the lemmas with χ² cuts, unless the data refute every hierarchy."""
        if calibration.misfits(self.pairs, self.merges):
            return None
        clusters = self._without_mixtures(self._settled(calibration.count_within(self.merges, 1)))
        shared = self._share(clusters, 1)
        unexplained = sum(each.statistic > each.cut for each in shared.values())
        tolerated = max(1, _UNEXPLAINED_SHARE * len(self.nodes.values))
        if unexplained > (tolerated if count_factors(self.nodes) <= len(clusters) else 0):
            return None
        return Layer(clusters, shared, pairs=self.pairs)

    def nearly(self, least: float) -> Layer:
        """The clusters that stand out from the misfit, and no fewer than the clear factors."""
        scale = calibration.scale_at_first_gap(self.merges, least)
        clusters = self._settled(calibration.count_within(self.merges, scale), scale)
        factors = count_factors(self.nodes)
        if factors >= max(len(clusters), 2):
            clusters, cosines = simple_structure(self.nodes.correlations, factors)
            return Layer(clusters, {}, scale, False, self.pairs, cosines)
        return Layer(clusters, self._share(clusters, scale), scale, False, self.pairs)

    def with_size(self, size: int, free: Layer) -> Layer:
        """A level of the merging, or else parts of the `free` clusters, or else a factor model."""
        correlations, cosines = self.nodes.correlations, None
        parts = split_clusters(correlations, free.clusters, size)
        clusters = self._level_with(size, free) if free.cosines is None else []
        if free.cosines is None and not _divides(clusters, free):
            clusters = parts or clusters
        if not clusters:
            clusters, cosines = simple_structure(correlations, size)
            # A factor too many gathers stray nodes, unless the free clusters did hide a real one.
            if cohesion(correlations, parts) > cohesion(correlations, clusters):
                clusters, cosines = parts, None
        shared, exact = self._share(clusters, free.scale), free.exact and _divides(clusters, free)
        return Layer(clusters, shared, free.scale, exact, self.pairs, cosines, len(free.clusters))

    def _level_with(self, size: int, free: Layer) -> list[Cluster]:
        levels = range(1, len(self.merges) + 1)
        fitting = [each for each in levels if len(clusters_after(self.merges, each)) == size]
        if not fitting:
            return []
        within = calibration.count_within(self.merges, free.scale)
        # The level after the cut's, since an earlier one has merely not finished its pairs.
        late = [each for each in fitting if size >= len(free.clusters) or each >= within]
        taken = min(late or fitting, key=lambda each: abs(each - within))
        last = self.merges[taken - 1]
        return self._settled(taken, max(free.scale, last.cost / last.cut))

    def _settled(self, taken: int, scale: float = 1.0) -> list[Cluster]:
        scale = max(scale, calibration.misfit_scale(self.pairs, self.merges[:taken]))
        price = _PARENT_PRICE * math.log(self.pairs.rows)
        return settle(self.pairs, clusters_after(self.merges, taken), scale, price)

    def _without_mixtures(self, clusters: list[Cluster]) -> list[Cluster]:
        """Of three clusters in one plane any could be the mixture. Only the smallest is undone."""
        sharing = Sharing(self.nodes, self.pairs, clusters)
        for place, cluster in enumerate(clusters):
            larger = [other for other, each in enumerate(clusters) if len(each) > len(cluster)]
            if sharing.as_mixture(place, larger):
                return self._without_mixtures(clusters[:place] + clusters[place + 1 :])
        return clusters

    def _share(self, clusters: Sequence[Cluster], scale: float) -> dict[int, Parentage]:
        sharing = Sharing(self.nodes, self.pairs, clusters)
        others = sorted(set(range(len(self.nodes.values))).difference(*clusters))
        return {node: sharing.find_parents(node, scale) for node in others}
