"""Hidden causes that persist from one step to the next.

The search fits each as a root, so it finds only what is new in it. The rest follows from earlier
values, and shows as lagged edges into all of its children, in proportion to their loadings. Moving
that common part into the cause leaves the same distribution, with fewer edges.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.model.districts import Posterior
from dicd_cli.model.sem import solve

if TYPE_CHECKING:
    from dicd_cli.model.confounders import ConfoundedGraph, Inputs

_FEWEST_CHILDREN = 3  # Of two, either one's edge could be the true one.


def traces_of(graph: ConfoundedGraph, inputs: Inputs) -> Mask:
    """(hidden, inputs): the earlier values of each cause's children, and of their parents."""
    is_earlier = np.array([inputs.dataset.schema[place].lag > 0 for place in inputs.owners])
    near, series = graph.loadings | graph.loadings @ graph.edges.T, _series(inputs)
    has_enough = graph.loadings.sum(axis=1, keepdims=True) >= _FEWEST_CHILDREN
    return np.asarray(near @ (series == series[:, None]) & is_earlier & has_enough)


def _series(inputs: Inputs) -> Places:
    """(inputs,): the same number for a variable at every lag."""
    names = [inputs.dataset.schema[place].source for place in inputs.owners]
    return np.unique(names, return_inverse=True)[1]


def posterior_with_past(graph: ConfoundedGraph, inputs: Inputs, penalty: float) -> Posterior:
    """`graph.standard_posterior`, of causes that include what the earlier values tell of them."""
    traces = traces_of(graph, inputs)
    if not traces.any():
        return graph.standard_posterior()
    adjacency, groups = graph.adjacency.copy(), graph.groups
    adjacency[: graph.observed, : graph.observed] |= traces.T @ graph.loadings
    graph = graph.fit(groups, adjacency, graph.posterior)
    posterior = graph.standard_posterior()
    pooled = posterior.moments(groups.moments, groups).pooled()
    common, series = np.zeros((graph.observed, len(traces))), _series(inputs)
    for hidden, is_child in enumerate(graph.loadings):
        children, earlier = np.flatnonzero(is_child), np.flatnonzero(traces[hidden])
        lines = [_regression(pooled, adjacency[:, child], child) for child in children.tolist()]
        slopes, precisions = np.transpose(lines, (1, 2, 0))  # each (nodes, children)
        precisions *= groups.moments.counts.sum()
        for place in earlier:
            is_other = series[children] != series[place]  # A child's own past acts on it anyway.
            own = slopes[place], slopes[graph.observed + hidden], precisions[place] * is_other
            common[place, hidden] = _common_ratio(*own, penalty)
    means = posterior.means + groups.moments.means @ common
    posterior = Posterior(posterior.weights + common, posterior.covariances, means)
    variances = posterior.moments(groups.moments, groups).pooled().diagonal()
    return posterior.rescaled(variances[graph.observed :] ** -0.5)


def _regression(pooled: Floats, is_parent: Mask, child: int) -> Floats:
    """(2, nodes): the slopes, and their precisions from one row."""
    inverse = solve(pooled[np.ix_(is_parent, is_parent)], np.eye(is_parent.sum()))
    found = np.zeros((2, len(pooled)))
    found[0, is_parent] = inverse @ pooled[is_parent, child]
    noise = max(pooled[child, child] - found[0] @ pooled[child], 1e-12)
    found[1, is_parent] = 1 / (noise * inverse.diagonal())
    return found


def _common_ratio(slopes: Floats, loadings: Floats, precisions: Floats, penalty: float) -> float:
    """Of slope to loading, by least squares among the children that it spares an edge."""
    ratios = np.append(0, slopes / loadings)
    costs = (precisions * np.square(slopes - ratios[:, None] * loadings)).clip(max=penalty)
    weights = precisions * loadings * (costs[costs.sum(axis=1).argmin()] < penalty)
    return float(weights @ slopes / max(weights @ loadings, 1e-300))
