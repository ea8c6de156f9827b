"""Lemma 2: the parents of a node that is no pure child.

With one pure child of each of its parents beside it, such a node adds nothing to the rank.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from dicd_cli.learners.latent.refined.cuts import exact_cut
from dicd_cli.learners.latent.refined.jacobian import Nodes, bent_statistics
from dicd_cli.learners.latent.refined.merging import Cluster
from dicd_cli.learners.latent.refined.neighbours import Neighbours
from dicd_cli.learners.latent.refined.pairs import Pairs
from dicd_cli.learners.latent.refined.scores import score_clusters

# Parents are sought among this many clusters, those that weigh most in a regression.
_MOST_CANDIDATES = 5

# A surface is harder to fit than a curve: its error is taken as this many times as large.
_SURFACE_ERROR = 3

# Two parents explain a cluster only if they leave under this share of what either leaves alone.
_EXPLAINED = 0.25


class Parentage(NamedTuple):
    parents: tuple[int, ...]  # places in the clusters
    statistic: float
    freedom: int
    cut: float


class Sharing:
    def __init__(self, nodes: Nodes, pairs: Pairs, clusters: Sequence[Cluster]) -> None:
        self._nodes, self._pairs, self._clusters = nodes, pairs, clusters
        self._neighbours = Neighbours(nodes)
        scores = score_clusters(nodes, clusters)
        self._among_scores, self._with_scores = scores @ scores.T, nodes.values @ scores.T
        self._anchors = [max(cluster, key=pairs.signals.__getitem__) for cluster in clusters]

    def find_parents(self, node: int, scale: float) -> Parentage:
        """The best two, or three if it takes three to explain the node."""
        candidates = self._candidates(node, range(len(self._clusters)))
        two = self._best(node, itertools.combinations(candidates, min(2, len(candidates))))
        more = [(*two.parents, each) for each in candidates if each not in two.parents]
        if more and two.statistic > scale * two.cut:
            three = self._best(node, more)
            if three.statistic <= min(scale * three.cut, _EXPLAINED * two.statistic):
                return three
        return two

    def as_mixture(self, place: int, others: Sequence[int]) -> tuple[int, ...]:
        """Two of the others, if as its nodes' parents they explain why a cluster looks like one."""
        if len(others) < 2:
            return ()
        cluster, node = self._clusters[place], self._anchors[place]
        two = self._best(node, itertools.combinations(self._candidates(node, others), 2)).parents
        return two if all(self._explains(two, member, cluster) for member in cluster) else ()

    def _explains(self, parents: tuple[int, ...], node: int, cluster: Cluster) -> bool:
        """The test holds, the node's fellows add nothing to it, and it had the power to fail."""
        tested = self._test(node, parents)
        if tested.statistic > tested.cut:
            return False
        fellows = tested.statistic - self._test(node, parents, cluster).statistic
        anchors = [self._anchors[parent] for parent in parents]
        alone = self._pairs.statistics[node, anchors].min() - self._pairs.freedom
        cut = exact_cut(len(cluster) - 1, self._pairs.rows)
        return bool(fellows < min(cut, _EXPLAINED * (alone - cut)))

    def _candidates(self, node: int, among: Sequence[int]) -> list[int]:
        gram = self._among_scores[np.ix_(among, among)]
        weights = np.linalg.lstsq(gram, self._with_scores[node, among])[0]
        return sorted(among[each] for each in np.argsort(-np.abs(weights))[:_MOST_CANDIDATES])

    def _best(self, node: int, choices: Iterable[tuple[int, ...]]) -> Parentage:
        return min((self._test(node, each) for each in choices), key=lambda each: each.statistic)

    def _test(self, node: int, parents: tuple[int, ...], without: Cluster = ()) -> Parentage:
        targets = np.array([[node, *(self._anchors[parent] for parent in parents)]])
        others = np.setdiff1d(self._neighbours.of(targets), without)[None]
        freedom = max(others.size - len(parents), 0)
        statistic = float(bent_statistics(self._nodes, targets, others)[0]) if freedom else 0.0
        cut = exact_cut(freedom, _SURFACE_ERROR * self._pairs.rows)
        return Parentage(parents, statistic, freedom, cut)
