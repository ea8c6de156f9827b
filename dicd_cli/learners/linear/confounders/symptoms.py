"""What each edge would gain if its ends shared a hidden cause, in closed form.

Such a cause correlates the noise of a and b. Given a, the effect then gains a term κ e, where
e = a − Σ w p is the noise of a. So a graph without that cause shows three symptoms:

- b has the parents p of a too, with coefficients in proportion to w;
- the slope of b on e changes between environments, as the variance of e does;
- the levels of the two noises move together.

With κ in place of the edge itself, the same terms say whether a hidden cause fits as well.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.model.confounders import ConfoundedGraph
from dicd_cli.model.sem import LEAST_VARIANCE, completed, solve


class _Families(NamedTuple):
    """Regressions of variables on their parents. The first axis is always the family."""

    contrasts: Floats  # (families, nodes), which give their noise
    errors: Floats  # (families, nodes): each weight's variance, or 0 where there is no edge
    covariances: list[Floats]  # of the weights
    noise: Floats  # (families,), its pooled variance


class Symptoms:
    """Of many edges at once, each given by its place in `causes` and `effects`.

    Gains are in the score's units, and leave out the penalty of the hidden cause itself.
    """

    def __init__(self, graph: ConfoundedGraph, penalty: float) -> None:
        self.graph, self._groups, self._penalty = graph, graph.groups, penalty
        self._rows, self._covariances = self._groups.merged.counts, self._groups.merged.covariances
        if len(graph.loadings):
            self._covariances = completed(self._covariances, *graph.posterior[:2])
        self._pooled = np.tensordot(self._rows / self._rows.sum(), self._covariances, 1)
        self._parents = [np.flatnonzero(x) for x in graph.adjacency.T[: graph.observed]]
        self._own = self._regressed(range(graph.observed), self._parents)
        # (observed, groups, nodes): the covariances of each variable's noise
        self._cross = np.empty((graph.observed, len(self._rows), len(self._pooled)))
        for child, contrast in enumerate(contrasts := self._own.contrasts):
            members = np.flatnonzero(contrast)
            self._cross[child] = contrast[members] @ self._covariances[:, members]
        self._variances = np.vecdot(self._cross, contrasts[:, None]).clip(LEAST_VARIANCE)
        # (observed, environments): the levels about their median, and their precisions
        self._levels = contrasts @ np.hstack([self._groups.moments.means, graph.posterior.means]).T
        self._levels -= np.median(self._levels, axis=1, keepdims=True)
        counts, own = self._groups.moments.counts, self._groups.of_environment
        self._precisions = counts / self._variances[:, own]

    def gains_in_edges(self, causes: Places, effects: Places, turned: Mask | None = None) -> Floats:
        """At best, whether or not the edge stays.

        `turned` is (edges, observed): those that are taken as parents of the cause too.
        """
        if turned is None:
            return np.asarray(self._edges_saved(self._own, causes, causes, effects)[0])
        turned = np.pad(turned, ((0, 0), (0, len(self.graph.loadings))))
        parents = map(np.flatnonzero, self.graph.adjacency.T[causes] | turned)
        firsts = self._regressed(causes.tolist(), list(parents))
        return np.asarray(self._edges_saved(firsts, np.arange(len(causes)), causes, effects)[0])

    def gains_in_changes(self, causes: Places, effects: Places) -> Floats:
        """From what differs between environments."""
        levels = self._levels
        along = self._precisions[causes] * levels[causes]
        common = np.vecdot(along, levels[effects]) / np.vecdot(along, levels[causes]).clip(1e-300)
        gains = self._slope_changes(causes, effects), -self._level_costs(causes, effects, -common)
        beyond_chance = np.array(gains) - self._groups.penalty / 2
        return np.asarray(beyond_chance.clip(0, 2 * self._penalty).sum(axis=0))

    def costs_of_replacing(self, causes: Places, effects: Places) -> Floats:
        """By a hidden cause whose own level and variance are the same everywhere."""
        weights = -self._own.contrasts[effects, causes]
        return np.asarray(
            self._covariance_changes(causes, effects, weights[:, None]).clip(0)
            + self._level_costs(causes, effects, weights).clip(0)
            - self._edges_saved(self._own, causes, causes, effects)[1]
        )

    def edge_tests(self) -> Floats:
        """(observed, observed): each edge's Wald test, or 0. Row is cause."""
        contrasts, errors = (x.T[: self.graph.observed] for x in self._own[:2])
        return np.asarray(contrasts**2 / np.where(errors > 0, errors, np.inf))

    def _regressed(self, children: Sequence[int], parents: Sequence[Places]) -> _Families:
        pooled, rows = self._pooled, self._rows.sum()
        contrasts, errors = np.zeros((2, len(children), len(pooled)))
        noise, covariances = np.empty(len(children)), []
        for place, (child, own) in enumerate(zip(children, parents, strict=True)):
            inverse = solve(pooled[own[:, None], own], np.eye(len(own)), 1e-12)
            weights = inverse @ pooled[own, child]
            contrasts[place, child], contrasts[place, own] = 1, -weights
            noise[place] = max(pooled[child, child] - weights @ pooled[own, child], LEAST_VARIANCE)
            covariances.append(inverse * (noise[place] / rows))
            errors[place, own] = covariances[-1].diagonal()
        return _Families(contrasts, errors, covariances, noise)

    def _edges_saved(
        self, firsts: _Families, places: Places, causes: Places, effects: Places
    ) -> Floats:
        """(2, edges): with the best κ that removes an edge, and with the κ that removes this one.

        The causes' families are at these places among the `firsts`.
        """
        found, penalty = np.empty((2, len(causes))), self._penalty
        noise = firsts.noise[places] / self._own.noise[effects]
        for effect in np.unique(effects).tolist():
            edges, parents = np.flatnonzero(effects == effect), self._parents[effect]
            contrasts, own_errors = firsts.contrasts[places[edges]], firsts.errors[places[edges]]
            # The axes are the edge, the parent that sets κ, and the parent that is tested.
            weights, covariance = (
                -self._own.contrasts[effect, parents],
                self._own.covariances[effect],
            )
            along, variances = contrasts[:, None, parents], covariance.diagonal()
            pivots = np.where(is_usable := along != 0, along, 1).mT
            ratios, kappas = along / pivots, weights[:, None] / pivots
            errors = variances + ratios * (ratios * variances[:, None] - 2 * covariance)
            errors += kappas**2 * own_errors[:, None, parents]
            tests = (weights - kappas * along) ** 2 / np.maximum(errors, 1e-300)
            saved = (np.maximum(penalty - tests, 0) * is_usable).sum(axis=2)
            # The cause's other parents would have to become the effect's too.
            own_errors[:, parents] = 0
            lacking = np.flatnonzero(own_errors.any(axis=0))
            own_errors = np.where(own_errors[:, lacking] > 0, own_errors[:, lacking], np.inf)
            tests = (
                kappas**2 * (noise[edges, None] * contrasts[:, lacking] ** 2 / own_errors)[:, None]
            )
            saved -= np.minimum(tests, penalty).sum(axis=2) + penalty
            saved[~is_usable[:, 0]] = -np.inf
            found[0, edges] = saved.max(axis=1)
            found[1, edges] = saved[parents == causes[edges, None]]
        return found

    def _between(self, causes: Places, effects: Places) -> Floats:
        """(edges, groups): the covariances of the two noises."""
        found = np.empty((len(causes), len(self._rows)))
        for effect in np.unique(effects).tolist():
            edges = effects == effect
            found[edges] = self._cross[causes[edges]] @ self._own.contrasts[effect]
        return found

    def _slope_changes(self, causes: Places, effects: Places) -> Floats:
        """Of the slope between the two noises, as far as the first's variance changes."""
        rows = self._rows * ~self._groups.intervened.T[effects]
        first, second = self._variances[causes], self._variances[effects]
        of_slopes = _heterogeneity(self._between(causes, effects) / first, rows * first / second)
        return np.asarray(np.minimum(of_slopes, _heterogeneity(np.log(first), rows / 2)))

    def _covariance_changes(self, causes: Places, effects: Places, weights: Floats) -> Floats:
        """Cochran's Q of the covariance that a hidden cause would have to explain."""
        rows = self._rows * ~self._groups.intervened.T[effects]
        first, second = self._variances[causes], self._variances[effects]
        errors = first * (second + 2 * weights**2 * first)
        return _heterogeneity(self._between(causes, effects) + weights * first, rows / errors)

    def _level_costs(self, causes: Places, effects: Places, factors: Floats) -> Floats:
        """Of adding so much of the cause's shifts to the effect's. Each costs at most an edge."""
        levels, errors = self._levels, 1 / self._precisions
        moved = levels[effects] + factors[:, None] * levels[causes]
        after = moved**2 / (errors[effects] + factors[:, None] ** 2 * errors[causes])
        before = levels[effects] ** 2 / errors[effects]
        costs = after.clip(max=self._penalty) - before.clip(max=self._penalty)
        return np.asarray((costs * ~self._groups.targeted[effects]).sum(axis=1))


def _heterogeneity(values: Floats, precisions: Floats) -> Floats:
    """Cochran's Q of each row, less what chance gives."""
    centres = np.vecdot(precisions, values) / precisions.sum(axis=1).clip(1e-300)
    return np.asarray(np.vecdot(precisions, (values - centres[:, None]) ** 2) - values.shape[1] + 1)
