"""Clusters of pure children, by Ward's method on the pairs' statistics.

A node is a noisy reading of its parent's direction, and its signal is the reading's precision.
Scaled by the two precisions, a pair's statistic is a squared distance. Ward's cost of joining two
clusters is then the χ² for their having one parent, pooled over all their members.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dicd_cli.learners.latent.refined.cuts import exact_cut
from dicd_cli.learners.latent.refined.pairs import Pairs

Cluster = tuple[int, ...]

_SETTLING_ROUNDS = 2

# A node may settle in the clusters of this many nodes, those likeliest to be its siblings.
_NEAREST = 16


class Merge(NamedTuple):
    first: Cluster
    second: Cluster
    cost: float
    cut: float  # the most that it would cost if the hierarchy held exactly


def weigh_merge(pairs: Pairs, first: Cluster, second: Cluster) -> Merge:
    def scatter(cluster: Cluster) -> float:
        weights = pairs.signals[list(cluster)]
        return float(weights @ pairs.statistics[np.ix_(cluster, cluster)].sum(1) / weights.sum())

    cost = scatter(first + second) - scatter(first) - scatter(second)
    # An error of the curve adds up over the members, as a real difference would.
    pooling = 2 / (1 / len(first) + 1 / len(second))
    cut = exact_cut(pairs.freedom, pairs.rows * pooling, len(first + second))
    return Merge(first, second, cost, cut)


def plan_merges(pairs: Pairs) -> list[Merge]:
    """All of them, cheapest first, down to one cluster."""
    clusters: list[Cluster] = [(node,) for node in range(len(pairs.signals))]
    weights, costs = pairs.signals.copy(), pairs.statistics.copy()
    np.fill_diagonal(costs, np.inf)
    merges = []
    for _ in range(len(clusters) - 1):
        a, b = sorted(np.unravel_index(costs.argmin(), costs.shape))
        merges.append(weigh_merge(pairs, clusters[a], clusters[b]))
        # The Lance-Williams update gives the new cluster's costs from those of its halves.
        joined = (weights + weights[a]) * costs[a] + (weights + weights[b]) * costs[b]
        joined = (joined - weights * costs[a, b]) / (weights + weights[a] + weights[b])
        costs[a] = costs[:, a] = joined
        costs[b] = costs[:, b] = np.inf
        weights[a] += weights[b]
        clusters[a] = tuple(sorted(clusters[a] + clusters[b]))
    return merges


def clusters_after(merges: Sequence[Merge], taken: int) -> list[Cluster]:
    """Those of two nodes or more."""
    clusters: set[Cluster] = set()
    for merge in merges[:taken]:
        clusters -= {merge.first, merge.second}
        clusters.add(tuple(sorted(merge.first + merge.second)))
    return sorted(clusters)


def settle(pairs: Pairs, clusters: Sequence[Cluster], scale: float, price: float) -> list[Cluster]:
    """Move each node to its cheapest cluster, or out of all where that is `price` past the cut."""
    members = [set(cluster) for cluster in clusters]
    for node in list(range(len(pairs.signals))) * _SETTLING_ROUNDS:
        if any(node in each and len(each) == 2 for each in members):
            continue
        for each in members:
            each.discard(node)
        nearest = pairs.statistics[node].argsort()[:_NEAREST].tolist()
        options = [each for each in members if not each.isdisjoint(nearest)] or members
        merges = [weigh_merge(pairs, (node,), tuple(each)) for each in options]
        best = int(np.argmin([merge.cost for merge in merges]))
        if merges[best].cost <= scale * merges[best].cut + price:
            options[best].add(node)
    return sorted(tuple(sorted(each)) for each in members)
