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

from dicd_cli.arrays import Floats, Places
from dicd_cli.model.confounders import ConfoundedGraph
from dicd_cli.model.sem import LEAST_VARIANCE, completed, solve


class _Family(NamedTuple):
    parents: Places
    weights: Floats
    covariance: Floats  # of the weights
    contrast: Floats  # (nodes,), which gives its noise
    cross: Floats  # (groups, nodes), the covariances of that noise
    variances: Floats  # (groups,)
    precisions: Floats  # (environments,), of its levels
    levels: Floats  # (environments,), about their median


class Symptoms:
    """Gains are in the score's units, and leave out the penalty of the hidden cause itself."""

    def __init__(self, graph: ConfoundedGraph, penalty: float) -> None:
        self._graph, self._groups, self._penalty = graph, graph.groups, penalty
        self._rows, covariances, _ = graph.groups.sample
        self._covariances = completed(covariances, *graph.posterior[:2])
        self._pooled = np.tensordot(self._rows / self._rows.sum(), self._covariances, 1)
        self._means = np.hstack([graph.groups.moments.means, graph.posterior.means])
        self._families: dict[tuple[int, ...], _Family] = {}

    def gain_in_edges(self, cause: int, effect: int, turned: Sequence[int] = ()) -> float:
        """At best, whether or not this edge stays. `turned` are taken as parents of the cause."""
        return float(self._edges_saved(self._family(cause, *turned), self._family(effect)).max())

    def gain_in_changes(self, cause: int, effect: int) -> float:
        """From what differs between environments."""
        first, second = self._family(cause), self._family(effect)
        slopes = self._slope_change(first, second, effect) - self._groups.penalty / 2
        along = first.precisions * first.levels
        common = float(along @ second.levels) / max(float(along @ first.levels), 1e-300)
        levels = -self._level_cost(first, second, effect, -common) - self._groups.penalty / 2
        return float(np.clip([slopes, levels], 0, 2 * self._penalty).sum())

    def cost_of_replacing(self, cause: int, effect: int) -> float:
        """By a hidden cause whose own level and variance are the same everywhere."""
        first, second = self._family(cause), self._family(effect)
        place = second.parents.searchsorted(cause)
        weight = second.weights[place]
        return float(
            max(self._covariance_change(first, second, effect, weight), 0)
            + max(self._level_cost(first, second, effect, weight), 0)
            - self._edges_saved(first, second)[place]
        )

    def _family(self, child: int, *others: int) -> _Family:
        """With any others as parents too."""
        if (key := (child, *others)) not in self._families:
            parents, groups = np.flatnonzero(self._graph.adjacency[:, child]), self._groups
            parents = np.append(parents, others).astype(np.intp)
            inverse = solve(self._pooled[np.ix_(parents, parents)], np.eye(len(parents)), 1e-12)
            contrast = np.zeros(len(self._pooled))
            contrast[child], contrast[parents] = 1, -inverse @ self._pooled[parents, child]
            members = np.append(parents, child)
            cross = contrast[members] @ self._covariances[:, members]
            variances = (cross @ contrast).clip(LEAST_VARIANCE)
            levels = self._means @ contrast
            self._families[key] = _Family(
                parents,
                -contrast[parents],
                inverse * (self._rows @ variances) / self._rows.sum() ** 2,
                contrast,
                cross,
                variances,
                groups.moments.counts / variances[groups.of_environment],
                levels - np.median(levels),
            )
        return self._families[key]

    def _edges_saved(self, first: _Family, second: _Family) -> Floats:
        """For each parent of the effect, if κ is such that this edge goes."""
        along, covariance = first.contrast[second.parents], second.covariance
        is_usable = along != 0
        pivots = np.where(is_usable, along, 1)[:, None]
        ratios, kappas, variances = (
            along / pivots,
            second.weights[:, None] / pivots,
            covariance.diagonal(),
        )
        errors = variances - 2 * ratios * covariance + ratios**2 * variances[:, None]
        own_errors = np.zeros(len(first.contrast))
        own_errors[first.parents] = first.covariance.diagonal()
        errors += kappas**2 * own_errors[second.parents]
        tests = (second.weights - kappas * along) ** 2 / errors.clip(1e-300)
        np.fill_diagonal(tests, 0)
        saved = ((self._penalty - tests).clip(0) * is_usable).sum(axis=1)
        # The cause's other parents would have to become the effect's too.
        lacking = ~np.isin(first.parents, second.parents)
        noise = (self._rows @ first.variances) / (self._rows @ second.variances)
        tests = kappas**2 * noise * (first.weights**2 / first.covariance.diagonal())[lacking]
        saved -= tests.clip(max=self._penalty).sum(axis=1) + self._penalty
        return np.where(is_usable, saved, -np.inf)

    def _slope_change(self, first: _Family, second: _Family, effect: int) -> float:
        """That of the slope between the two noises, as far as the first's variance changes."""
        rows = self._rows * ~self._groups.intervened[:, effect]
        slopes = first.cross @ second.contrast / first.variances
        of_slopes = _heterogeneity(slopes, rows * first.variances / second.variances)
        return min(of_slopes, _heterogeneity(np.log(first.variances), rows / 2))

    def _covariance_change(
        self, first: _Family, second: _Family, effect: int, weight: float
    ) -> float:
        """Cochran's Q of the covariance that a hidden cause would have to explain."""
        covariances = first.cross @ second.contrast + weight * first.variances
        errors = first.variances * (second.variances + 2 * weight**2 * first.variances)
        return _heterogeneity(
            covariances, self._rows * ~self._groups.intervened[:, effect] / errors
        )

    def _level_cost(self, first: _Family, second: _Family, effect: int, factor: float) -> float:
        """Of adding so much of the cause's shifts to the effect's. Each costs at most an edge."""
        levels = np.column_stack([second.levels + factor * first.levels, second.levels])
        errors = 1 / second.precisions[:, None] + np.outer(1 / first.precisions, [factor**2, 0])
        after, before = ~self._groups.targeted[effect] @ (levels**2 / errors).clip(
            max=self._penalty
        )
        return float(after - before)


def _heterogeneity(values: Floats, precisions: Floats) -> float:
    """Cochran's Q, less what chance gives."""
    centre = float(precisions @ values) / max(float(precisions.sum()), 1e-300)
    return float(precisions @ (values - centre) ** 2 - (len(values) - 1))
