"""Clusters of pure children: by Ward's method on the pairs' statistics, or by a factor model.

A node is a noisy reading of its parent's direction, and its signal is the reading's precision.
Scaled by the two precisions, a pair's statistic is a squared distance. Ward's cost of joining two
clusters is then the χ² for their having one parent, pooled over all their members.

If the hierarchy holds, merges of siblings cost what sampling noise would. In real tables even
siblings differ a little, by a cost that grows with the rows. The critical values are then inflated,
up to the first gap in the costs. Questionnaire items also share wording and load a little on every
trait, so pairs of them mislead. A factor model pools all the correlations instead.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import ndtri

from dicd_cli.arrays import Floats, Places
from dicd_cli.deadlines import paced
from dicd_cli.learners.latent.hierarchy import FEWEST_TESTABLE
from dicd_cli.learners.latent.refined import rank_tests
from dicd_cli.learners.latent.refined.rank_tests import Nodes, Pairs

# With two pure children a latent, n nodes have n / 2 merges of siblings. This share of n allows for
# a fifth of the nodes to have several parents.
_SIBLING_SHARE = 0.4

# A merge that costs this many times the one before joins different latents. Tuned: less splits
# the traits of a questionnaire, and more merges those that correlate.
_GAP = 2.5

# What a second parent must gain beyond the critical value, in units of log(rows). Tuned.
_PARENT_PENALTY = 3.0

# These save time: the passes of reassignment, and the likeliest siblings that a node may join.
_PASSES = 2
_NEAREST = 16

# A factor must explain more than two nodes that correlate at 0.2 would.
_LEAST_EIGENVALUE = 1.2

# The factor model's floor against Heywood cases, and the rounds of each of its iterations.
_LEAST_UNIQUENESS = 0.02
_ROUNDS = 50

Cluster = tuple[int, ...]


class Merge(NamedTuple):
    first: Cluster
    second: Cluster
    cost: float
    critical: float  # the most that it would cost if the hierarchy held exactly

    @property
    def ratio(self) -> float:
        """Rounded, so that it does not depend on the order of the members."""
        return round(self.cost / self.critical, 9)


def weigh_merge(pairs: Pairs, first: Cluster, second: Cluster) -> Merge:
    def scatter(cluster: Cluster) -> float:
        weights = pairs.signals[list(cluster)]
        return float(weights @ pairs.statistics[np.ix_(cluster, cluster)].sum(1) / weights.sum())

    cost = scatter(first + second) - scatter(first) - scatter(second)
    # An error of the curve adds up over the members, as a real difference would.
    pooling = 2 / (1 / len(first) + 1 / len(second))
    critical = rank_tests.critical_value(pairs.df, pairs.rows * pooling, len(first + second))
    return Merge(first, second, cost, critical)


class Dendrogram:
    """All the merges, cheapest first. `inflation` is everywhere a factor on the critical values."""

    def __init__(self, pairs: Pairs) -> None:
        self.pairs = pairs
        self.merges: list[Merge] = []
        clusters: list[Cluster] = [(node,) for node in range(len(pairs.signals))]
        weights, costs = pairs.signals.copy(), pairs.statistics.copy()
        np.fill_diagonal(costs, np.inf)
        for _ in paced(range(len(clusters) - 1)):
            a, b = sorted(np.unravel_index(costs.argmin(), costs.shape))
            self.merges.append(weigh_merge(pairs, clusters[a], clusters[b]))
            # The Lance-Williams update gives the new cluster's costs from those of its halves.
            joined = (weights + weights[a]) * costs[a] + (weights + weights[b]) * costs[b]
            joined = (joined - weights * costs[a, b]) / (weights + weights[a] + weights[b])
            costs[a] = costs[:, a] = joined
            costs[b] = costs[:, b] = np.inf
            weights[a] += weights[b]
            clusters[a] = tuple(sorted(clusters[a] + clusters[b]))
        self._of_siblings = max(int(_SIBLING_SHARE * len(clusters)), 2)
        # Tuned: the curve's error is on average a sixth of its bound.
        self._expected_cost = pairs.df + rank_tests.CURVE_ERROR * pairs.rows / 6

    def is_overdispersed(self) -> bool:
        """Whether even merges of siblings cost more than χ², by Wilson and Hilferty's cube root."""
        costs = np.maximum([merge.cost for merge in self.merges[: self._of_siblings]], 0)
        variance = 2 / (9 * self._expected_cost)
        excess = np.cbrt(costs / self._expected_cost).mean() - (1 - variance)
        # Among four nodes, the test of one pair is also the test of the other two.
        independent = len(costs) if len(self.pairs.signals) > FEWEST_TESTABLE else 1
        return bool(excess / math.sqrt(variance / independent) > ndtri(1 - rank_tests.LEVEL))

    def inflation_at_first_gap(self, least: float) -> float:
        """The least that accepts every merge before the first clear jump in cost."""
        inflation = least
        for taken, merge in enumerate(self.merges):
            jumps = merge.ratio > inflation and merge.cost > _GAP * self.merges[taken - 1].cost
            if jumps and taken >= self._of_siblings:
                break
            inflation = max(inflation, merge.ratio)
        return inflation

    def accepted(self, inflation: float) -> int:
        """The merges before the first rejection, or one: by Condition 1 some nodes are siblings."""
        rejected = (place for place, merge in enumerate(self.merges) if merge.ratio > inflation)
        return max(next(rejected, len(self.merges)), 1)

    def level(self, taken: int) -> list[Cluster]:
        """The clusters of two nodes or more after so many merges."""
        clusters: set[Cluster] = set()
        for merge in self.merges[:taken]:
            clusters -= {merge.first, merge.second}
            clusters.add(tuple(sorted(merge.first + merge.second)))
        return sorted(clusters)

    def reassigned(self, taken: int, inflation: float) -> list[Cluster]:
        """That level, with each node in its cheapest cluster, or in none if all cost too much."""
        pairs, members = self.pairs, [set(cluster) for cluster in self.level(taken)]
        # As in quasi-likelihood, the dispersion is the mean statistic over its expected value.
        dispersion = sum(merge.cost for merge in self.merges[:taken]) / taken / self._expected_cost
        inflation, penalty = max(inflation, dispersion), _PARENT_PENALTY * math.log(pairs.rows)
        for node in paced(list(range(len(pairs.signals))) * _PASSES):
            if any(node in each and len(each) == 2 for each in members):
                continue
            for each in members:
                each.discard(node)
            nearest = pairs.statistics[node].argsort()[:_NEAREST].tolist()
            options = [each for each in members if not each.isdisjoint(nearest)] or members
            merges = [weigh_merge(pairs, (node,), tuple(each)) for each in options]
            best = int(np.argmin([merge.cost for merge in merges]))
            if merges[best].cost <= inflation * merges[best].critical + penalty:
                options[best].add(node)
        return sorted(tuple(sorted(each)) for each in members)


def factor_scores(nodes: Nodes, clusters: Sequence[Cluster]) -> Floats:
    """(clusters, rows): the weighted sum of each latent's pure children, standardised.

    It is a noisy child of that latent and of no other, so the lemmas apply to it as to a column.
    """
    weights = np.zeros((len(clusters), len(nodes)))
    for row, cluster in zip(weights, map(list, clusters), strict=True):
        signs = np.sign(np.linalg.eigh(nodes.correlations[np.ix_(cluster, cluster)])[1][:, -1])
        # Bartlett's weights: a loading over its unique variance.
        row[cluster] = signs * np.sqrt(nodes.signals[cluster] * (1 + nodes.signals[cluster]))
    scores: Floats = weights @ nodes.values
    scores /= scores.std(1, keepdims=True)
    return scores


def count_factors(nodes: Nodes) -> int:
    """The eigenvalues that stand above 1 and above the Marchenko-Pastur edge of those below."""
    eigenvalues = np.linalg.eigvalsh(nodes.correlations)[::-1]
    for count, eigenvalue in enumerate(eigenvalues):
        edge = 1 + math.sqrt((len(eigenvalues) - count) / nodes.free_rows)
        if eigenvalue < max(_LEAST_EIGENVALUE, edge, edge**2 * eigenvalues[count:].mean()):
            break
    return min(count, len(eigenvalues) // 2)


def simple_structure(correlations: Floats, count: int) -> tuple[list[Cluster], Floats]:
    """`count` clusters of two nodes or more, and each node's cosine with each of them."""
    loadings = _loadings(correlations, count)
    directions = loadings / np.linalg.norm(loadings, axis=1, keepdims=True)
    axes = _varimax(directions)
    for _ in range(_ROUNDS):
        labels = _assign(np.abs(directions @ axes))
        members = [directions[labels == factor] for factor in range(count)]
        before, axes = axes, np.array([np.linalg.svd(each, False)[2][0] for each in members]).T
        if np.array_equal(before, axes):
            break
    clusters = [tuple(np.flatnonzero(labels == factor).tolist()) for factor in range(count)]
    order = sorted(range(count), key=clusters.__getitem__)
    return [clusters[factor] for factor in order], np.abs(directions @ axes)[:, order]


def major_factors(correlations: Floats, most: int) -> tuple[list[Cluster], Floats]:
    """`simple_structure`, without factors in which no node has its closest correlate.

    Among many nodes a factor that all follow faintly has a large eigenvalue too.
    """
    closest = np.abs(correlations - np.eye(len(correlations))).argmax(1)
    clusters, cosines = simple_structure(correlations, most)
    count = sum(bool(np.isin(closest[list(each)], each).any()) for each in clusters)
    return major_factors(correlations, count) if 1 < count < most else (clusters, cosines)


def _loadings(correlations: Floats, count: int) -> Floats:
    """Maximum likelihood, alternating between the loadings and the unique variances."""
    uniqueness = np.full(len(correlations), 0.5)
    for _ in paced(range(_ROUNDS)):
        scales = np.sqrt(uniqueness)
        eigenvalues, vectors = np.linalg.eigh(correlations / np.outer(scales, scales))
        sizes = np.sqrt(np.maximum(eigenvalues[-count:] - 1, _LEAST_UNIQUENESS))
        loadings: Floats = scales[:, None] * vectors[:, -count:] * sizes
        uniqueness = np.maximum(1 - (loadings**2).sum(1), _LEAST_UNIQUENESS)
    return loadings


def _varimax(loadings: Floats) -> Floats:
    rotation = np.eye(loadings.shape[1])
    for _ in range(_ROUNDS):
        rotated = loadings @ rotation
        left, _, right = np.linalg.svd(loadings.T @ (rotated**3 - rotated * (rotated**2).mean(0)))
        rotation = left @ right
    return rotation


def _assign(cosines: Floats) -> Places:
    """Each node's nearest factor, but for the cheapest moves that give every factor two nodes."""
    labels: Places = cosines.argmax(1)
    losses = cosines.max(1, keepdims=True) - cosines
    moved, slots = linear_sum_assignment(losses.repeat(2, axis=1))
    labels[moved] = slots // 2
    return labels


def split_clusters(correlations: Floats, clusters: Sequence[Cluster], size: int) -> list[Cluster]:
    """`size` clusters of two nodes or more, or none if dividing cannot give so many.

    Each further part goes to the cluster that has the largest eigenvalue left.
    """
    if size <= len(clusters):
        return []
    blocks = [correlations[np.ix_(cluster, cluster)] for cluster in clusters]
    claims = [
        (eigenvalue, place)
        for place, block in enumerate(blocks)
        for eigenvalue in np.linalg.eigvalsh(block)[::-1][1 : len(block) // 2]
    ]
    granted = [place for _, place in sorted(claims, reverse=True)[: size - len(clusters)]]
    if len(clusters) + len(granted) < size:
        return []
    return sorted(
        tuple(cluster[member] for member in part)
        for place, (cluster, block) in enumerate(zip(clusters, blocks, strict=True))
        for part in simple_structure(block, 1 + granted.count(place))[0]
    )


def cohesion(correlations: Floats, clusters: Sequence[Cluster]) -> float:
    """The variance that the clusters' first principal components hold together."""
    return float(sum(np.linalg.eigvalsh(correlations[np.ix_(each, each)])[-1] for each in clusters))
