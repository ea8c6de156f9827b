"""The fit of a district: variables that hidden roots join, given their other parents.

The likelihood of a graph is a product over its districts. Each group of rows has its own noise
variances. It may also have its own variance of a hidden cause, or its own coefficients of a
variable, where that is worth its penalty. The coefficients are fitted on the covariances, and the
environments' levels are then judged by them.

Nodes are numbered with the observed ones first.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.moments import Moments
from dicd_cli.model.groups import Groups
from dicd_cli.model.levels import Levels, fit_levels
from dicd_cli.model.sem import LEAST_VARIANCE, Sample, Sem, Structure, completed, regressed, solve


class Posterior(NamedTuple):
    """Of the hidden causes in a row, given its departure from its environment's mean."""

    weights: Floats  # (groups, observed, hidden)
    covariances: Floats  # (groups, hidden, hidden)
    means: Floats  # (environments, hidden), before the row is seen

    @classmethod
    def of(
        cls, groups: Groups, districts: Sequence[District], count: int, *, means: bool = True
    ) -> Posterior:
        """The `means` cost a robust regression, and a fit's start does without them."""
        size, observed = len(groups.members), len(groups.targeted)
        found = cls(
            np.zeros((size, observed, count)),
            np.zeros((size, count, count)),
            np.zeros((len(groups.of_environment), count)),
        )
        for each in districts:
            columns, hidden = each.columns[:, None], each.hidden - observed
            found.weights[:, columns, hidden] = each.sem.posterior[0]
            found.covariances[:, hidden[:, None], hidden] = each.sem.posterior[1]
            found.means[:, hidden] = each.levels.means if means else 0
        return found

    def among(self, hidden: Places) -> Posterior:
        covariances = self.covariances[:, hidden[:, None], hidden]
        return Posterior(self.weights[..., hidden], covariances, self.means[:, hidden])

    def rescaled(self, factors: Floats) -> Posterior:
        covariances = self.covariances * factors * factors[:, None]
        return Posterior(self.weights * factors, covariances, self.means * factors)

    def moments(self, moments: Moments, groups: Groups) -> Moments:
        """The expected ones of the observed nodes and the hidden causes together."""
        own, count = groups.of_environment, self.means.shape[1]
        return Moments(
            moments.counts,
            moments.distinct,
            np.hstack([moments.means, self.means]),
            completed(moments.covariances, self.weights[own], self.covariances[own]),
            np.append(moments.scales, np.ones(count)),
            np.append(moments.two_valued, np.zeros(count, bool)),
            np.hstack([moments.points, np.tile(moments.distinct[:, None], count)]),
        )


@dataclass(frozen=True, eq=False)
class District:
    groups: Groups
    nodes: Places  # those of `sem`, among the graph's
    sem: Sem

    @classmethod
    def start(
        cls, groups: Groups, adjacency: Mask, members: Places, posterior: Posterior
    ) -> District:
        """Not fitted yet."""
        observed, (rows, covariances, priors) = len(groups.targeted), groups.sample
        nodes = np.union1d(members, np.flatnonzero(adjacency[:, members].any(axis=1)))
        columns, hidden = nodes[nodes < observed], nodes[nodes >= observed] - observed
        wide = np.union1d(columns, np.flatnonzero(posterior.weights[..., hidden].any(axis=(0, 2))))
        whole = completed(
            covariances[:, wide[:, None], wide],
            posterior.weights[:, wide[:, None], hidden],
            posterior.covariances[:, hidden[:, None], hidden],
        )
        kept = np.append(wide.searchsorted(columns), len(wide) + np.arange(len(hidden)))
        whole = whole[:, kept[:, None], kept]
        is_member, is_hidden = np.isin(nodes, members), nodes >= observed
        # A variable that is held constant in a group would make the likelihood unbounded.
        modelled = (is_member | is_hidden) & (whole.diagonal(0, 1, 2) > 0)
        structure = Structure(
            adjacency[np.ix_(nodes, nodes)] & is_member,
            modelled,
            _with_scales(modelled, is_hidden, rows),
            np.pad(groups.intervened[:, columns], ((0, 0), (0, len(hidden)))) & modelled,
        )
        sample = Sample(rows, whole[:, : len(columns), : len(columns)], priors[:, columns])
        return cls(groups, nodes, regressed(sample, structure, whole))

    @property
    def columns(self) -> Places:
        return self.nodes[: self.sem.observed]

    @property
    def hidden(self) -> Places:
        return self.nodes[self.sem.observed :]

    @property
    def is_member(self) -> Mask:
        """(nodes,): the observed ones that it models."""
        return np.asarray(self.sem.structure.modelled.any(axis=0) & ~self.is_hidden)

    @property
    def members(self) -> Places:
        return self.nodes[self.is_member]

    @property
    def is_hidden(self) -> Mask:
        return np.arange(len(self.nodes)) >= self.sem.observed

    def fitted(self) -> District:
        return replace(self, sem=self.sem.fitted())

    def with_root(self, node: int, children: Places) -> District:
        """With one more hidden cause: the first principal component of its children's noise."""
        sem, own = self.sem, self.nodes.searchsorted(children)
        shares = sem.sample.rows / sem.sample.rows.sum()
        noise = np.tensordot(shares, sem.noise_covariances()[:, own[:, None], own], 1)
        deviations = np.sqrt(noise.diagonal().clip(LEAST_VARIANCE))
        values, vectors = np.linalg.eigh(noise / np.outer(deviations, deviations))
        loadings = vectors[:, -1] * math.sqrt(max(values[-1] - values[:-1].mean(), 0.01))
        weights = np.pad(sem.weights, ((0, 0), (0, 1), (0, 1)))
        variances = np.pad(sem.variances, ((0, 0), (0, 1)), constant_values=1)
        weights[:, -1, own] = loadings * deviations
        variances[:, own] *= (1 - loadings**2).clip(0.05)
        adjacency, modelled, free, own_weights = sem.structure
        adjacency = np.pad(adjacency, (0, 1))
        adjacency[-1, own] = True
        always = np.ones((len(shares), 1), bool)
        modelled, own_weights = np.hstack([modelled, always]), np.hstack([own_weights, ~always])
        free = np.hstack([free, _with_scales(always, always[0], shares)])
        grown = Sem(
            sem.sample, Structure(adjacency, modelled, free, own_weights), weights, variances
        )
        return District(self.groups, np.append(self.nodes, node), grown)

    @cached_property
    def levels(self) -> Levels:
        return fit_levels(self.sem, self.groups, self.columns)

    @cached_property
    def score(self) -> float:
        """The deviance, and the penalties of what differs between environments."""
        (adjacency, _, _, own), penalty = self.sem.structure, self.groups.penalty
        own = own[:, : len(self.columns)] & ~self.groups.intervened[:, self.columns]
        # Own coefficients are parameters. Where they are all 0 they count as half of one.
        cut = penalty / 2 + self.sem.sample.rows[:, None] * self.sem.signals()
        slopes = np.minimum(penalty * adjacency.sum(axis=0), cut)[:, : len(self.columns)][own].sum()
        # A hidden cause's variance changes for the AIC's penalty, and the BIC's once.
        changes, others = self.has_free_variance, len(self.groups.members) - 1
        variances = changes[self.is_hidden].sum() * (2 * others + penalty / 2)
        variances += self.is_saturated.sum() * others * penalty / 2
        if self.groups.common_variance is not None:
            variances += (changes & self.is_member).sum() * self.groups.scale_penalty
        return float(self.sem.deviance + self.levels.penalty + slopes + variances)

    @property
    def has_free_variance(self) -> Mask:
        return np.asarray(self.sem.structure.free_variances.any(axis=0))

    @property
    def is_saturated(self) -> Mask:
        """(nodes,): the hidden causes of two that could stand for an edge whose slope changes.

        Their three variances all change, and one child has no other parent to tell the two apart.
        """
        adjacency, changes = self.sem.structure.adjacency, self.has_free_variance
        is_pair = self.is_hidden & changes & (adjacency.sum(axis=1) == 2)
        has_source = adjacency @ (adjacency.sum(axis=0) == 1)
        return np.asarray(is_pair & has_source & ~(adjacency @ ~changes))

    def retained(self) -> Floats:
        """(nodes, nodes): the share of each weight's information that is left by hiding."""
        sem, shares = self.sem, np.ones(self.sem.structure.adjacency.shape)
        if sem.is_large:
            return shares
        edges = np.nonzero(sem.structure.adjacency)
        whole = Sample(
            sem.sample.rows, completed(sem.sample.covariances, *sem.posterior), 0 * sem.variances
        )

        def variances(model: Sem) -> Floats:
            count = len(edges[0])
            information = model.quadratic(*edges).profiled()[1].sum(axis=0)[:count, :count]
            return solve(information, np.eye(count)).diagonal()

        shares[edges] = (variances(replace(sem, sample=whole)) / variances(sem)).clip(max=1)
        return shares


def _with_scales(modelled: Mask, is_hidden: Mask, rows: Floats) -> Mask:
    """The free variances. That of a hidden cause in the largest group sets its scale."""
    free = modelled.copy()
    free[rows.argmax(), is_hidden] = False
    return free


def districts_of(adjacency: Mask, observed: int) -> list[Places]:
    """The variables of each district that has a hidden cause."""
    found: list[Mask] = []
    for children in adjacency[observed:, :observed]:
        touched = [each for each in found if (each & children).any()]
        found = [each for each in found if not (each & children).any()]
        found.append(np.logical_or.reduce([children, *touched]))
    return [np.flatnonzero(each) for each in found if each.any()]
