"""Stepwise selection of a district's edges and loadings, by the likelihood of the measured columns.

One quadratic approximation gives a Wald test of every weight and a score test of every absent one.
It proposes several changes at once, and a refit confirms them.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.graph.algorithms import descendants
from dicd_cli.learners.linear.confounders.proposals import MOST_NARROW
from dicd_cli.model.districts import District
from dicd_cli.model.sem import Sem, solve
from dicd_cli.model.states import with_own_weights

# The absent weights that get an exact score test: at most so many, whose lower bound reaches this
# share of the penalty.
_MOST_CANDIDATES, _SLACK = 30, 0.1

_MOST_ROUNDS, _MOST_SWAPS = 40, 4

# Where the model misfits, the approximation proposes one change after another that a refit rejects.
_MOST_FAILURES = 2

Ends = tuple[int, int]


def select(
    district: District, adjacency: Mask, optional: Mask, penalties: Floats, needed: float = np.inf
) -> District:
    """The district is fitted. The graph's `adjacency` has the edges that could close a cycle.

    Only the `optional` edges change, and a hidden cause keeps its two strongest. It gives up once a
    round gains less than is still missing to the `needed` deviance and penalties.
    """
    if district.sem.is_large:
        return district
    cells, is_member = np.ix_(district.nodes, district.nodes), district.is_member
    adjacency, optional, penalties = adjacency.copy(), optional[cells] & is_member, penalties[cells]

    def score(sem: Sem) -> float:
        return sem.deviance + float(penalties[sem.structure.adjacency].sum())

    def paths(sem: Sem) -> Mask:
        adjacency[np.ix_(district.nodes, district.members)] = sem.structure.adjacency[:, is_member]
        return descendants(adjacency)[cells]

    def toggled(sem: Sem, changes: Sequence[Ends], slack: float = 0.0) -> Sem | None:
        """If that lowers the score, or raises it by less than the slack."""
        edges = sem.structure.adjacency.copy()
        edges[tuple(np.transpose(changes))] ^= True
        needed = score(sem) + slack - float(penalties[edges].sum())
        trial = sem.with_edges(edges).fitted(needed)
        return trial if trial.deviance < needed else None

    def descended(sem: Sem) -> Sem:
        untried = optional.copy()
        for _ in range(_MOST_ROUNDS):
            if not (changes := _changes(sem, penalties, untried & ~anchors(sem), paths(sem))):
                break
            while changes and not (trial := toggled(sem, changes)):
                untried[changes[0]] &= len(changes) > 1
                changes = changes[: len(changes) // 2]
            before, sem = score(sem), trial or sem
            if trial and score(sem) - needed > before - score(sem):
                break
            if (optional & ~untried).sum() == _MOST_FAILURES:
                break
        return sem

    best = descended(with_own_weights(district).sem)
    is_near = score(best) < needed + penalties.max()
    swaps = _swaps(best, optional & ~paths(best).T) if is_near else []
    ties = map(descended, filter(None, (toggled(best, x, float(penalties.max())) for x in swaps)))
    return replace(district, sem=min([best, *ties], key=score))


def _swaps(sem: Sem, optional: Mask) -> list[list[Ends]]:
    """Where two children of a hidden cause share a parent, it may act on one through the other.

    That edge gains nothing while the parent's own is there, so no single change finds it.
    """
    edges, observed = sem.structure.adjacency, sem.observed
    loadings = edges[observed:][edges[observed:].sum(axis=1) <= MOST_NARROW]
    pairs = np.argwhere(loadings.T @ loadings & optional & ~edges).tolist()
    found = (
        [(first, second), (parent, second)]
        for first, second in pairs
        for parent in np.flatnonzero(
            (edges[:, first] & edges[:, second] & optional[:, second])[:observed]
        ).tolist()
    )
    return list(islice(found, _MOST_SWAPS))


def anchors(sem: Sem) -> Mask:
    """(nodes, nodes): each hidden cause's two strongest loadings, which make it a common cause."""
    sizes = (sem.weights[:, sem.observed :] ** 2 * sem.precisions[:, None]).sum(axis=0)
    found = np.zeros_like(sem.structure.adjacency)
    np.put_along_axis(found[sem.observed :], sizes.argsort(axis=1)[:, -2:], True, axis=1)
    return found & sem.structure.adjacency


def _changes(sem: Sem, penalties: Floats, untried: Mask, leads_to: Mask) -> list[Ends]:
    """Those that lower the approximate score, each the best after the ones before it."""
    present = sem.structure.adjacency
    bounds = np.where(untried & ~present & ~leads_to.T, sem.gains_alone() / penalties, 0).ravel()
    best = np.argsort(-bounds, kind="stable")[:_MOST_CANDIDATES]
    pairs = np.append(np.flatnonzero(present), best[bounds[best] > _SLACK])
    causes, effects = np.unravel_index(pairs, present.shape)
    count, is_in = len(pairs), present[causes, effects]
    gradients, information = sem.quadratic(causes, effects).profiled()
    gradient, information = gradients.sum(axis=0)[:count], information.sum(axis=0)[:count, :count]

    # As in the sweep operator: `table` has the negated covariances of the weights that are in, and
    # the information left to the others. `values` has the former, and the gradients of the latter.
    inside, outside = np.flatnonzero(is_in), np.flatnonzero(~is_in)
    table = np.zeros((count, count))
    covariance = solve(information[np.ix_(inside, inside)], np.eye(len(inside)))
    follow = covariance @ information[np.ix_(inside, outside)]
    table[np.ix_(inside, inside)], table[np.ix_(inside, outside)] = -covariance, follow
    table[np.ix_(outside, inside)] = follow.T
    table[np.ix_(outside, outside)] = (
        information[np.ix_(outside, outside)] - information[np.ix_(outside, inside)] @ follow
    )
    table[outside, outside] += 1e-4 * information[outside, outside] + 1e-300
    sharing = sem.structure.own_weights[:, effects].argmin(axis=0)
    values = np.where(is_in, sem.weights[sharing, causes, effects], gradient)
    values[outside] -= follow.T @ gradient[inside]

    costs, is_open, changes = penalties[causes, effects], untried[causes, effects], []
    leads_to = leads_to | np.eye(len(leads_to), dtype=bool)
    while is_open.any():
        tests = values**2 / np.abs(table.diagonal()).clip(1e-300)
        gains = np.where(is_open, np.where(is_in, costs - tests, tests - costs), 0)
        if gains[place := int(gains.argmax())] <= 0:
            break
        cause, effect = int(causes[place]), int(effects[place])
        is_open[place] = False
        if not is_in[place]:
            leads_to[leads_to[:, cause]] |= leads_to[effect]
            is_open &= is_in | ~leads_to[effects, causes]
        pull = table[place] / table[place, place]
        values, table = values - pull * values[place], table - np.outer(pull, table[place])
        changes.append((cause, effect))
    return changes
