"""Equivalent graphs that the score cannot tell apart. Row is cause and column is effect."""

from __future__ import annotations

import numpy as np

from dicd_cli.arrays import Mask
from dicd_cli.graph.algorithms import (
    ARROW,
    LINE,
    Marks,
    components,
    cpdag,
    extension,
)
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.linear.refined.mixed import OUT_OF_REACH
from dicd_cli.learners.linear.refined.statistics import (
    AnyScorer,
    score_parents,
)


def break_ties(adjacency: Mask, scorer: AnyScorer, unscored: Mask | None = None) -> Mask:
    """One fixed choice among the equivalent graphs that score the same.

    Which of them the search ends on depends on its path, which rounding can change. So the graph
    is taken apart from its sinks up, as in Dor and Tarsi's extension of a partly directed graph:
    the next sink is the highest-numbered variable that can be one at no loss of score. A loss
    counts as none if it is at a variable that is `unscored`, and violates no constraint.
    """
    adjacency, skeleton = adjacency.copy(), adjacency | adjacency.T
    (remaining, untried), problem = np.ones((2, len(adjacency)), bool), scorer.problem
    while untried.any():
        variable = int(np.flatnonzero(untried)[-1])
        untried[variable] = False
        children = adjacency[variable] & remaining
        if children.any():
            if not _is_equivalent_as_sink(adjacency, skeleton, variable, children):
                continue
            turned = adjacency.copy()
            turned[variable, children], turned[children, variable] = False, True
            change = sum(
                score_parents(scorer, x, turned[:, x]) - score_parents(scorer, x, adjacency[:, x])
                for x in [variable, *np.flatnonzero(children).tolist()]
            )
            is_free = unscored is not None and (unscored[variable] or unscored[children].any())
            if change > (
                OUT_OF_REACH * problem.penalties.violation / 2 if is_free else problem.tolerance
            ):
                continue
            adjacency = turned
        remaining[variable] = False
        untried |= skeleton[variable] & remaining
    return adjacency


def _is_equivalent_as_sink(adjacency: Mask, skeleton: Mask, variable: int, children: Mask) -> bool:
    """Whether reversing its edges to `children` neither makes nor ends a v-structure."""
    neighbours = children | adjacency[:, variable]
    joined = skeleton[np.ix_(children, neighbours)].sum(axis=1)
    other_parents = adjacency[:, children].any(axis=1) & ~neighbours
    other_parents[variable] = False
    return bool((joined == neighbours.sum() - 1).all() and not other_parents.any())


def tied_at_discrete(adjacency: Mask, constraints: Constraints, is_discrete: Mask) -> Mask:
    """The arrows that an equivalent graph reverses, in a component with a discrete variable.

    Such graphs state the same independences, but with likelihoods of other shapes. So a difference
    in score only shows which link function or noise happens to fit better.
    """
    marks = cpdag(adjacency.astype(np.int8))
    assert marks is not None
    lines = marks == LINE
    tied = np.zeros_like(adjacency)
    for component in components(lines):
        if component[1:] and is_discrete[component].any():
            cells = np.ix_(component, component)
            known = adjacency[cells] & constraints.forbidden.T[cells]
            own = np.where(known, ARROW, LINE * (lines[cells] & ~known.T)).astype(np.int8)
            for cause, effect in np.argwhere(adjacency[cells] & ~known):
                turned = own.copy()
                turned[cause, effect], turned[effect, cause] = 0, ARROW
                tied[component[cause], component[effect]] = not known.any() or _has_no_collider(
                    turned
                )
    return tied


def _has_no_collider(marks: Marks) -> bool:
    """Whether the lines can be directed with no cycle and no v-structure at all."""
    if (directed := extension(marks)) is None:
        return False
    arrows = (directed == ARROW).astype(np.intp)
    return not np.triu((arrows @ arrows.T > 0) & (marks == 0) & (marks.T == 0), 1).any()
