"""What an approximate layer leaves out, found by confirmatory factor analysis.

Latents that correlate at 0.8 add no large eigenvalue, and their gap in the dendrogram is lost among
the misfit. A factor model still tells them apart, by how much of the misfit a split removes. It
also shows an item that follows a second latent too strongly to be called a pure child.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.learners.latent.hierarchy import pure_children
from dicd_cli.learners.latent.refined.clustering import Cluster, factor_scores, simple_structure
from dicd_cli.learners.latent.refined.rank_tests import Nodes
from dicd_cli.model.factors.cfa import Solution
from dicd_cli.model.factors.correlations import Correlations
from dicd_cli.model.factors.pattern import MOST_FREE_FACTORS

# Two items that share their wording would pass for a latent, so a part needs three.
_FEWEST_IN_PART = 3

# The best split of n items removes a share of any misfit that falls as 1 / n. Tuned: to count, it
# must remove this much over n of the χ² for each degree of freedom.
_CHANCE_GAIN = 4.0

# Latents that correlate more than this are one for any practical use.
_MOST_CORRELATION = 0.93

# Latents that correlate so much may be split by misfit alone, if their χ² is this many times its
# degrees of freedom. Both are tuned.
_NEARLY_ONE = 0.85
_CLEAR_MISFIT = 2.0

# Both loadings must exceed this by two standard errors. Real items often have second ones of 0.3.
_LEAST_LOADING = 0.35

# To save time, a cluster is split into at most so many parts at once.
_MOST_PARTS = 6


def split_correlated(nodes: Nodes, clusters: Sequence[Cluster]) -> list[Cluster]:
    return sorted(part for cluster in clusters for part in _parts(nodes, cluster))


def _parts(nodes: Nodes, cluster: Cluster) -> Iterator[Cluster]:
    block, counts = nodes.correlations[np.ix_(cluster, cluster)], len(cluster) // _FEWEST_IN_PART
    best: Sequence[Cluster] = [tuple(range(len(cluster)))]
    least = _dispersion(_fit(block, nodes.free_rows, _mask(best, len(block)))) if counts > 1 else 0
    for count in range(2, min(counts, _MOST_PARTS) + 1):
        parts = simple_structure(block, count)[0]
        if min(map(len, parts)) >= _FEWEST_IN_PART:
            fit = _fit(block, nodes.free_rows, _mask(parts, len(block)))
            among = np.abs(np.triu(fit.correlations[len(block) :, len(block) :], 1))
            if _stands_out(fit, least) and among.max() < _MOST_CORRELATION:
                best, least = parts, _dispersion(fit)
    if len(best) == 1:
        yield cluster
    for part in best if len(best) > 1 else ():
        yield from _parts(nodes, tuple(cluster[member] for member in part))


def has_chance_split(nodes: Nodes, clusters: Sequence[Cluster]) -> bool:
    """Whether two clusters are nearly one, and apart only by a misfit that is still there."""
    scores = factor_scores(nodes, clusters)
    nearness = np.abs(scores @ scores.T) * ~np.eye(len(clusters), dtype=bool)
    nearest = {frozenset(pair) for pair in enumerate(nearness.argmax(axis=1).tolist())}
    for first, second in (sorted(pair) for pair in nearest if len(pair) == 2):
        if len(both := clusters[first] + clusters[second]) < 2 * _FEWEST_IN_PART:
            continue
        block, places = nodes.correlations[np.ix_(both, both)], tuple(range(len(both)))
        parts = [places[: len(clusters[first])], places[len(clusters[first]) :]]
        apart = _fit(block, nodes.free_rows, _mask(parts, len(both)))
        if abs(apart.correlations[-1, -2]) > _NEARLY_ONE and _dispersion(apart) > _CLEAR_MISFIT:
            joined = _fit(block, nodes.free_rows, _mask([places], len(both)))
            if not _stands_out(apart, _dispersion(joined)):
                return True
    return False


def _stands_out(split: Solution, dispersion_before: float) -> bool:
    return 1 - _dispersion(split) / dispersion_before > _CHANCE_GAIN / split.items


def second_parents(nodes: Nodes, clusters: Sequence[Cluster]) -> dict[int, tuple[int, ...]]:
    """The nodes that follow two of the clusters' latents, each with the places of both."""
    if not 1 < len(clusters) <= MOST_FREE_FACTORS:
        return {}
    mask, count, found = _mask(clusters, len(nodes)), len(nodes), {}
    fit = _fit(nodes.correlations, nodes.free_rows, mask)
    # Each that is taken changes the others' figures.
    while True:
        parents, (steps, errors) = fit.second_loadings(count + np.arange(len(clusters)))
        pure = pure_children(mask)
        can_leave = pure[pure.sum(axis=1) > 2].any(axis=0)
        clear = np.where(
            can_leave & (np.abs(steps) - 2 * errors > _LEAST_LOADING),
            np.abs(steps) / errors.clip(1e-12),
            0,
        )
        if not clear[node := int(clear.argmax())]:
            break
        mask[parents[node] - count, node] = True
        fit, both = _fit(nodes.correlations, nodes.free_rows, mask), np.flatnonzero(mask[:, node])
        values, errors = fit.loadings(count + both, np.full(2, node))
        if not (np.abs(values) - 2 * errors > _LEAST_LOADING).all():
            break
        found[node] = tuple(both.tolist())
    return found


def _mask(clusters: Sequence[Cluster], nodes: int) -> Mask:
    return np.array([np.isin(np.arange(nodes), cluster) for cluster in clusters])


def _fit(correlations: Floats, rows: int, mask: Mask) -> Solution:
    """With latents that correlate freely."""
    among = np.tri(len(mask), k=-1, dtype=bool)
    adjacency = np.pad(np.hstack([mask, among]), ((len(correlations), 0), (0, 0)))
    return Solution.fit(Correlations.plain(correlations, rows), adjacency)


def _dispersion(fit: Solution) -> float:
    """No model fits better than a true one, so it is at least 1."""
    return float(np.maximum(fit.misfit.chi_square / fit.misfit.df, 1))
