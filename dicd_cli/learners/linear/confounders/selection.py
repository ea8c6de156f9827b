"""Stepwise selection of a district's edges and loadings, by the likelihood of the measured columns.

One quadratic approximation gives a Wald test of every weight and a score test of every absent one.
It proposes several changes at once, and a refit confirms them.
"""

from dataclasses import replace

import numpy as np

from dicd_cli.arrays import Mask
from dicd_cli.graph.algorithms import descendants
from dicd_cli.model.districts import District
from dicd_cli.model.sem import Sem, solve

# The absent weights that get an exact score test: at most so many, whose lower bound reaches this
# share of the penalty.
_MOST_CANDIDATES, _SLACK = 30, 0.1

_MOST_ROUNDS = 40


def select(district: District, adjacency: Mask, optional: Mask, penalty: float) -> District:
    """The district is fitted. The graph's `adjacency` has the edges that could close a cycle.

    Only the `optional` edges change, and a hidden cause keeps its two strongest.
    """
    sem, nodes, is_member = district.sem, district.nodes, district.is_member
    adjacency, untried = adjacency.copy(), optional[np.ix_(nodes, nodes)] & is_member

    def score(model: Sem) -> float:
        return model.deviance + penalty * int(model.structure.adjacency.sum())

    for _ in range(0 if sem.is_large else _MOST_ROUNDS):
        adjacency[np.ix_(nodes, district.members)] = sem.structure.adjacency[:, is_member]
        leads_to = descendants(adjacency)[np.ix_(nodes, nodes)]
        changes = _changes(sem, penalty, untried & ~anchors(sem), leads_to)
        if not changes:
            break
        while changes:
            edges = sem.structure.adjacency.copy()
            edges[tuple(np.transpose(changes))] ^= True
            if score(trial := sem.with_edges(edges).fitted()) < score(sem):
                sem = trial
                break
            untried[changes[0]] &= len(changes) > 1
            changes = changes[: len(changes) // 2]
    return replace(district, sem=sem)


def anchors(sem: Sem) -> Mask:
    """(nodes, nodes): each hidden cause's two strongest loadings, which make it a common cause."""
    sizes = (sem.weights[:, sem.observed :] ** 2 * sem.precisions[:, None]).sum(axis=0)
    found = np.zeros_like(sem.structure.adjacency)
    np.put_along_axis(found[sem.observed :], sizes.argsort(axis=1)[:, -2:], True, axis=1)
    return found & sem.structure.adjacency


def _changes(sem: Sem, penalty: float, untried: Mask, leads_to: Mask) -> list[tuple[int, int]]:
    """Those that lower the approximate score, each the best after the ones before it."""
    present = sem.structure.adjacency
    bounds = np.where(untried & ~present & ~leads_to.T, sem.gains_alone() / penalty, 0).ravel()
    best = np.argsort(-bounds, kind="stable")[:_MOST_CANDIDATES]
    pairs = np.append(np.flatnonzero(present), best[bounds[best] > _SLACK])
    causes, effects = np.unravel_index(pairs, present.shape)
    count, is_in = len(pairs), present[causes, effects]
    gradients, information = sem.quadratic(causes, effects).profiled()
    gradient, information = gradients.sum(axis=0)[:count], information.sum(axis=0)[:count, :count]

    # As in the sweep operator: `table` has the negated covariances of the weights that are in, and
    # the information left to the others. `values` has the former, and the gradients of the latter.
    inside, outside = np.flatnonzero(is_in), np.flatnonzero(~is_in)
    table, rows = np.zeros((count, count)), sem.sample.rows
    covariance = solve(information[np.ix_(inside, inside)], np.eye(len(inside)))
    follow = covariance @ information[np.ix_(inside, outside)]
    table[np.ix_(inside, inside)], table[np.ix_(inside, outside)] = -covariance, follow
    table[np.ix_(outside, inside)] = follow.T
    table[np.ix_(outside, outside)] = (
        information[np.ix_(outside, outside)] - information[np.ix_(outside, inside)] @ follow
    )
    table[outside, outside] += 1e-4 * information[outside, outside] + 1e-300
    values = np.where(is_in, rows @ sem.weights[:, causes, effects] / rows.sum(), gradient)
    values[outside] -= follow.T @ gradient[inside]

    is_open, changes = untried[causes, effects], []
    leads_to = leads_to | np.eye(len(leads_to), dtype=bool)
    while is_open.any():
        tests = values**2 / np.abs(table.diagonal()).clip(1e-300)
        gains = np.where(is_open, np.where(is_in, penalty - tests, tests - penalty), 0)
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
