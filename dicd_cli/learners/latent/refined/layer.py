"""The latents directly above a set of nodes, each of which depends on some other.

Lemma 1 gives the clusters of pure children, and Lemma 2 the parents of the other nodes: with one
pure child of each of its parents beside it, such a node adds nothing to the rank. The caveats are
the choices that the data came close to making otherwise, or could not test.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.deadlines import check_deadline
from dicd_cli.learners.contract import Monitor
from dicd_cli.learners.latent.hierarchy import FEWEST_TESTABLE
from dicd_cli.learners.latent.refined import clustering, confirmation, rank_tests
from dicd_cli.learners.latent.refined.clustering import Cluster, Dendrogram, weigh_merge
from dicd_cli.learners.latent.refined.rank_tests import Nodes, Pairs, nonlinear_statistics
from dicd_cli.notes import Note, note
from dicd_cli.wording import counted, listed, quoted

# Lemma 2 may fail for one node or this share of them, unless a clear factor has no latent. Tuned.
_UNEXPLAINED_SHARE = 0.15

# To save time, parents are sought among this many clusters, those that weigh most in a regression.
_MOST_CANDIDATES = 5

# Tuned: a surface is harder to fit than a curve, and its error is this many times as large.
_SURFACE_ERROR = 3

# Tuned: a further parent counts only if it leaves under this share of the statistic without it.
_EXPLAINED = 0.25

# A close call is a cost within this factor of its critical value, on either side, or a node whose
# cosine with a second factor is this share of its own. Both are tuned against needless caveats.
_CLOSE = 1.5
_NEARLY_AS_NEAR = 0.85

Names = Sequence[str]


class ParentTest(NamedTuple):
    parents: tuple[int, ...]  # places in the clusters
    # The defaults are for parents that a factor model gave, and raise no doubt.
    statistic: float = 0.0
    df: int = 1
    critical: float = np.inf


@dataclass(frozen=True, eq=False)
class Layer:
    clusters: Sequence[Cluster]  # each latent's pure children
    shared: Mapping[int, ParentTest] = field(default_factory=dict)  # for each other node
    inflation: float = 1.0  # of the critical values, for the misfit
    exact: bool = True  # whether the rank constraints hold
    pairs: Pairs | None = None
    cosines: Floats | None = None  # (nodes, latents), where a factor model placed the nodes
    unforced: int | None = None  # the number of latents found, where the user chose another


def find_layer(nodes: Nodes, size: int | None, below: Layer, monitor: Monitor) -> Layer:
    """`size` fixes the number of latents. Scores inherit the misfit of the layer `below`."""
    if len(nodes) < FEWEST_TESTABLE:
        return Layer([tuple(range(len(nodes)))], exact=below.exact)
    tree = Dendrogram(rank_tests.measure_pairs(nodes, monitor))
    exact = _exact_layer(nodes, tree) if below.exact else None
    layer = exact or _approximate_layer(nodes, tree, below.inflation)
    return layer if size in (None, len(layer.clusters)) else _forced_layer(nodes, tree, size, layer)


def _exact_layer(nodes: Nodes, tree: Dendrogram) -> Layer | None:
    """By the lemmas with χ² critical values, unless the data refute every hierarchy."""
    if tree.is_overdispersed():
        return None
    clusters = _without_mixtures(nodes, tree.pairs, tree.reassigned(tree.accepted(1), 1))
    shared = _Parents(nodes, clusters).of_other_nodes(1)
    unexplained = sum(each.statistic > each.critical for each in shared.values())
    tolerated = max(1, _UNEXPLAINED_SHARE * len(nodes))
    if unexplained > (tolerated if clustering.count_factors(nodes) <= len(clusters) else 0):
        return None
    # Between continuous columns, a linear model's misfit may be only their curves.
    if nodes.linearised is not None and confirmation.has_chance_split(nodes, clusters):
        return None
    return Layer(clusters, shared, pairs=tree.pairs)


def _without_mixtures(nodes: Nodes, pairs: Pairs, clusters: list[Cluster]) -> list[Cluster]:
    """Of three clusters in one plane any could be the mixture. Only the smallest is undone."""
    parents = _Parents(nodes, clusters)
    for place, cluster in enumerate(clusters):
        larger = [other for other, each in enumerate(clusters) if len(each) > len(cluster)]
        if parents.of_mixture(place, larger, pairs):
            return _without_mixtures(nodes, pairs, clusters[:place] + clusters[place + 1 :])
    return clusters


def _approximate_layer(nodes: Nodes, tree: Dendrogram, least_inflation: float) -> Layer:
    """The clusters that stand out from the misfit, and no fewer than the clear factors."""
    inflation = tree.inflation_at_first_gap(least_inflation)
    clusters = tree.reassigned(tree.accepted(inflation), inflation)
    factors = clustering.count_factors(nodes)
    shared, cosines = {}, None
    if factors >= max(len(clusters), 2):
        clusters, cosines = clustering.major_factors(nodes.correlations, factors)
    if len(parts := confirmation.split_correlated(nodes, clusters)) > len(clusters):
        clusters, cosines = parts, None
    if cosines is None:
        shared = _Parents(nodes, clusters).of_other_nodes(inflation)
    if not shared:
        seconds = confirmation.second_parents(nodes, clusters)
        shared = {node: ParentTest(parents) for node, parents in seconds.items()}
        clusters = [tuple(node for node in each if node not in shared) for each in clusters]
    return Layer(clusters, shared, inflation, False, tree.pairs, cosines)


def _forced_layer(nodes: Nodes, tree: Dendrogram, size: int, free: Layer) -> Layer:
    """A level of the dendrogram, or else parts of the `free` clusters, or else a factor model."""
    correlations, cosines = nodes.correlations, None
    parts = clustering.split_clusters(correlations, free.clusters, size)
    clusters = _level_of_size(tree, size, free) if free.cosines is None else []
    if free.cosines is None and not _refines(clusters, free):
        clusters = parts or clusters
    if not clusters:
        clusters, cosines = clustering.simple_structure(correlations, size)
        # A factor too many gathers unrelated nodes, unless the free clusters did hide a real one.
        if clustering.cohesion(correlations, parts) > clustering.cohesion(correlations, clusters):
            clusters, cosines = parts, None
    shared = _Parents(nodes, clusters).of_other_nodes(free.inflation)
    exact = free.exact and _refines(clusters, free)
    return Layer(clusters, shared, free.inflation, exact, tree.pairs, cosines, len(free.clusters))


def _level_of_size(tree: Dendrogram, size: int, free: Layer) -> list[Cluster]:
    levels = [each for each in range(1, len(tree.merges) + 1) if len(tree.level(each)) == size]
    if not levels:
        return []
    accepted = tree.accepted(free.inflation)
    # Fewer clusters come after the accepted merges: an earlier level has not finished its pairs.
    late = [each for each in levels if size >= len(free.clusters) or each >= accepted]
    taken = min(late or levels, key=lambda each: abs(each - accepted))
    return tree.reassigned(taken, max(free.inflation, tree.merges[taken - 1].ratio))


def _refines(clusters: Sequence[Cluster], free: Layer) -> bool:
    """Whether these clusters keep the free ones all, and apart. Only then do they fit as well."""
    met = [
        {place for place, own in enumerate(free.clusters) if set(own) & set(cluster)}
        for cluster in clusters
    ]
    return all(len(each) <= 1 for each in met) and len(set().union(*met)) == len(free.clusters)


class _Parents:
    """Lemma 2. Each latent is represented by an anchor, its pure child with the most signal."""

    def __init__(self, nodes: Nodes, clusters: Sequence[Cluster]) -> None:
        self._nodes, self._clusters = nodes, clusters
        scores = clustering.factor_scores(nodes, clusters)
        self._among_scores, self._with_scores = scores @ scores.T, nodes.values @ scores.T
        self._anchors = [max(cluster, key=nodes.signals.__getitem__) for cluster in clusters]

    def of_other_nodes(self, inflation: float) -> dict[int, ParentTest]:
        """For each node in no cluster, the best two parents, or three if it takes three."""
        found = {}
        for node in sorted(set(range(len(self._nodes))).difference(*self._clusters)):
            candidates = self._candidates(node, range(len(self._clusters)))
            two = self._best(node, itertools.combinations(candidates, min(2, len(candidates))))
            more = [(*two.parents, each) for each in candidates if each not in two.parents]
            found[node] = two
            if more and two.statistic > inflation * two.critical:
                three = self._best(node, more)
                if three.statistic <= min(inflation * three.critical, _EXPLAINED * two.statistic):
                    found[node] = three
        return found

    def of_mixture(self, place: int, others: Sequence[int], pairs: Pairs) -> tuple[int, ...]:
        """Two of the others, if as its nodes' parents they explain why a cluster looks like one."""
        if len(others) < 2:
            return ()
        cluster, node = self._clusters[place], self._anchors[place]
        two = self._best(node, itertools.combinations(self._candidates(node, others), 2)).parents
        return two if all(self._explain(two, member, cluster, pairs) for member in cluster) else ()

    def _explain(self, parents: tuple[int, ...], node: int, cluster: Cluster, pairs: Pairs) -> bool:
        """The test holds, the node's siblings add nothing to it, and it had the power to fail."""
        tested = self._test(node, parents)
        if tested.statistic > tested.critical:
            return False
        from_siblings = tested.statistic - self._test(node, parents, cluster).statistic
        anchors = [self._anchors[parent] for parent in parents]
        with_one_parent = pairs.statistics[node, anchors].min() - pairs.df
        critical = rank_tests.critical_value(len(cluster) - 1, pairs.rows)
        return bool(from_siblings < min(critical, _EXPLAINED * (with_one_parent - critical)))

    def _candidates(self, node: int, among: Sequence[int]) -> list[int]:
        gram = self._among_scores[np.ix_(among, among)]
        weights = np.linalg.lstsq(gram, self._with_scores[node, among])[0]
        return sorted(among[each] for each in np.argsort(-np.abs(weights))[:_MOST_CANDIDATES])

    def _best(self, node: int, choices: Iterable[tuple[int, ...]]) -> ParentTest:
        return min((self._test(node, each) for each in choices), key=lambda each: each.statistic)

    def _test(self, node: int, parents: tuple[int, ...], without: Cluster = ()) -> ParentTest:
        check_deadline()
        targets = np.array([[node, *(self._anchors[parent] for parent in parents)]])
        others = np.setdiff1d(self._nodes.neighbours(targets), without)[None]
        df = max(others.size - len(parents), 0)
        statistic = float(nonlinear_statistics(self._nodes, targets, others)[0]) if df else 0.0
        critical = rank_tests.critical_value(df, _SURFACE_ERROR * self._nodes.free_rows)
        return ParentTest(parents, statistic, df, critical)


def find_caveats(nodes: Nodes, layer: Layer, names: Names, latents: Names) -> Iterator[Note]:
    if layer.unforced is not None:
        found = counted(layer.unforced, "latent")
        message = f"Left to choose, the search puts {found} where --latents puts {len(latents)}."
        yield note("latents-forced", message)
    # Inflated critical values say nothing of parts finer than the search's own: all seem close.
    finer = not layer.exact and (layer.unforced or len(latents)) < len(latents)
    if layer.cosines is not None:
        yield from _cross_loadings(layer, layer.cosines, names, latents)
    elif layer.pairs is not None and not finer:
        yield from _close_merges(layer, layer.pairs, names, latents)
        # These would blame single nodes for what --latents did.
        if layer.unforced is None:
            yield from _impure_children(layer, layer.pairs, names, latents)
            yield from _mixtures(nodes, layer, layer.pairs, latents)


def _cross_loadings(layer: Layer, cosines: Floats, names: Names, latents: Names) -> Iterator[Note]:
    for own, cluster in enumerate(layer.clusters):
        for node in cluster:
            rival = int(np.where(np.arange(len(latents)) == own, -1, cosines[node]).argmax())
            if rival != own and cosines[node, rival] > _NEARLY_AS_NEAR * cosines[node, own]:
                message = (
                    f"{quoted(names[node])} is placed under {quoted(latents[own])}, and is about"
                    f" as near to {quoted(latents[rival])}."
                )
                yield note("cross-loading", message, [names[node]])


def _close_merges(layer: Layer, pairs: Pairs, names: Names, latents: Names) -> Iterator[Note]:
    named = list(zip(latents, layer.clusters, strict=True))
    for (a, first), (b, second) in itertools.combinations(named, 2):
        if weigh_merge(pairs, first, second).ratio < _CLOSE * layer.inflation:
            message = f"{quoted(a)} and {quoted(b)} may be one latent."
            yield note("may-be-one-latent", message, [a, b])
    for latent, cluster in named:
        split = Dendrogram(pairs.only(cluster)).merges[-1]
        apart = [names[cluster[place]] for place in min(split.first, split.second, key=len)]
        # The best of a large cluster's many splits comes within the factor by noise alone.
        least = max(split.critical / _CLOSE, rank_tests.critical_value(pairs.df, 0, len(cluster)))
        if len(apart) > 1 and split.cost > layer.inflation * least:
            message = f"{quoted(latent)} may be two latents, with {listed(apart)} under the second."
            yield note("may-be-two-latents", message, [latent, *apart])


def _impure_children(layer: Layer, pairs: Pairs, names: Names, latents: Names) -> Iterator[Note]:
    for latent, cluster in zip(latents, layer.clusters, strict=True):
        for node in cluster if len(cluster) > 2 else ():
            if weigh_merge(pairs, (node,), tuple(set(cluster) - {node})).ratio > layer.inflation:
                message = f"{quoted(names[node])} may have another cause beside {quoted(latent)}."
                yield note("impure-child", message, [names[node]])
    for node, found in layer.shared.items():
        name, parents = quoted(names[node]), listed(latents[each] for each in found.parents)
        if not found.df:
            message = f"Too few other variables are left to test that {parents} explain {name}."
            yield note("parents-untested", message, [names[node]])
        elif found.statistic > layer.inflation * found.critical:
            message = f"{name} is placed under {parents}, but more than that ties it to the others."
            yield note("parents-rejected", message, [names[node]])


def _mixtures(nodes: Nodes, layer: Layer, pairs: Pairs, latents: Names) -> Iterator[Note]:
    """Only pairs are tested: more children than that seldom mix two parents alike."""
    parents = _Parents(nodes, layer.clusters)
    for place, cluster in enumerate(layer.clusters):
        others = [other for other in range(len(latents)) if other != place]
        if len(cluster) == 2 and (two := parents.of_mixture(place, others, pairs)):
            message = (
                f"{quoted(latents[place])} may be no latent of its own: its children fit as well"
                f" under both of {listed(latents[each] for each in two)}."
            )
            yield note("may-be-a-mixture", message, [latents[place]])
