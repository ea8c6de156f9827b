"""One fixed choice among equivalent graphs that score the same.

Which of them the search ends on depends on its path, and rounding can change the path. So the
graph is taken apart from its sinks up, as in Dor and Tarsi's extension of a partly directed
graph: the next sink is always the highest-numbered variable that can be one at no cost. That
depends on the set of tied graphs alone.
"""

import numpy as np

from dicd_cli.arrays import Mask
from dicd_cli.learners.linear.refined.scorer import Scorer, fit_family


def break_ties(adjacency: Mask, scorer: Scorer) -> Mask:
    """Row is cause, column is effect."""
    adjacency = adjacency.copy()
    skeleton = adjacency | adjacency.T
    remaining = np.ones(len(adjacency), bool)
    untried = remaining.copy()
    while untried.any():
        variable = int(np.flatnonzero(untried)[-1])
        untried[variable] = False
        children = adjacency[variable] & remaining
        if children.any():
            if not _is_equivalent_as_sink(adjacency, skeleton, variable, children):
                continue
            turned = adjacency.copy()
            turned[variable, children], turned[children, variable] = False, True
            touched = [variable, *np.flatnonzero(children).tolist()]
            change = sum(
                fit_family(scorer, x, turned[:, x]).score
                - fit_family(scorer, x, adjacency[:, x]).score
                for x in touched
            )
            if change > scorer.problem.prices.tolerance:
                continue
            adjacency = turned
        remaining[variable] = False
        untried |= skeleton[variable] & remaining
    return adjacency


def _is_equivalent_as_sink(adjacency: Mask, skeleton: Mask, variable: int, children: Mask) -> bool:
    """Whether turning round its edges to `children` neither makes nor ends a v-structure."""
    neighbours = children | adjacency[:, variable]
    joined = skeleton[np.ix_(children, neighbours)].sum(axis=1)
    strangers = adjacency[:, children].any(axis=1) & ~neighbours
    strangers[variable] = False
    return bool((joined == neighbours.sum() - 1).all() and not strangers.any())
