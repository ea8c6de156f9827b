"""Whose level moved: a hidden cause's, or a variable's own.

A robust regression parts each environment's mean residuals into a shift of the hidden causes and a
few shifts of the variables. Most children may have their own, so it starts once from each.
"""

from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.model.groups import Groups
from dicd_cli.model.sem import Sem, solve

_ROUNDS, _MOST_STARTS = 6, 12

# The weight of a level that is known to have moved, and at a start, of those it is not from.
_IGNORED, _SLIGHT = 1e-9, 1e-3


class Levels(NamedTuple):
    means: Floats  # (environments, hidden), about their overall means
    penalty: float  # of all that depart


def fit_levels(sem: Sem, groups: Groups, columns: Places) -> Levels:
    """`columns` are the model's observed nodes, among those of `groups`."""
    nodes, rows = np.flatnonzero(sem.structure.modelled.any(axis=0)), groups.moments.counts
    contrasts, is_hidden = sem.contrasts[:, :, nodes][groups.of_environment], nodes >= sem.observed
    residuals = (groups.moments.means[:, None, columns] @ contrasts[:, : sem.observed])[:, 0]
    loadings = contrasts[:, sem.observed :]  # (environments, hidden, nodes)
    is_free = np.pad(groups.targeted[columns[nodes[~is_hidden]]].T, ((0, 0), (0, is_hidden.sum())))
    precisions = rows[:, None] * sem.precisions[:, nodes][groups.of_environment]
    precisions *= np.where(is_free, _IGNORED, 1)

    def reweighted(left: Floats) -> tuple[Floats, Floats]:
        """The weights and the usual levels, from residuals of (starts, environments, nodes)."""
        # The median resists the first rounds' errors, and the mean then adds precision.
        squares = precisions * (left - _weighted_medians(left, precisions)) ** 2
        weights = precisions / (1 + squares / groups.penalty) ** 1.5
        totals = weights.sum(axis=1, keepdims=True).clip(1e-300)
        return weights, (weights * left).sum(axis=1, keepdims=True) / totals

    def penalties(left: Floats) -> Floats:
        """A level that departs is a parameter, or else all of a node's are, at the BIC's."""
        squares = (precisions * (left - reweighted(left)[1]) ** 2).clip(max=groups.penalty)
        each = squares.sum(axis=1).clip(max=np.log1p(rows).sum())
        # Or else any two variables that shift in the same environment would get a hidden cause.
        return np.asarray(
            (each + groups.penalty * (is_hidden & (each >= groups.penalty))).sum(axis=1)
        )

    def solved(weights: Floats, centres: Floats) -> tuple[Floats, Floats]:
        """For each start, the hidden causes' means and the residuals that they leave."""
        weighted = loadings * weights[:, :, None]
        moved = solve(weighted @ loadings.mT, weighted @ (centres - residuals)[..., None]).mT
        return moved[:, :, 0], residuals + (moved @ loadings)[:, :, 0]

    weights, centres = reweighted(residuals[None])
    means, left = solved(precisions[None], centres)
    if is_hidden.any() and (precisions * (left - centres) ** 2).max() > groups.penalty:
        sizes = np.where(is_hidden, 0, (loadings**2 * precisions[:, None]).sum(axis=(0, 1)))
        children = np.argsort(-sizes, kind="stable")[: min(_MOST_STARTS, np.count_nonzero(sizes))]
        shares = np.where(children[:, None] == np.arange(len(nodes)), 1, _SLIGHT)
        weights = np.vstack([weights, precisions[None], precisions * shares[:, None]])
        for _ in range(_ROUNDS):
            means, left = solved(weights, centres)
            weights, centres = reweighted(left)
    # Where every child's own level moves, the hidden causes' need not.
    means, left = np.vstack([means, 0 * means[:1]]), np.vstack([left, residuals[None]])
    found = penalties(left)
    best = means[found.argmin()]
    return Levels(best - rows @ best / rows.sum(), float(found.min()))


def _weighted_medians(values: Floats, weights: Floats) -> Floats:
    """Over the environments, which are the second of three axes."""
    order = values.argsort(axis=1)
    passed = weights[order, np.arange(values.shape[2])].cumsum(axis=1)
    middle = np.take_along_axis(order, (2 * passed >= passed[:, -1:]).argmax(axis=1)[:, None], 1)
    return np.take_along_axis(values, middle, 1)
