"""Linear Gaussian structural equation models with hidden variables, in several groups of rows.

Each node is a weighted sum of its parents plus independent noise. The observed nodes come first.
With weights A and noise variances ψ, the residuals of a row z are z (I − A), so the hidden nodes
have a Gaussian posterior, of mean ĥ and covariance V. With ê the residuals at that mean,

    −2 log p(x) = Σ log ψ + Σ ê² / ψ − log det V + a constant

Every derivative is a moment of s = ê / ψ and of ẑ = (x, ĥ). The weight of j → i belongs to the pair
(s_i, ẑ_j), and a variance to (s_i, s_i). The information between two pairs (a, b) and (c, d) is
cov(a, c) cov(b, d) + cov(a, d) cov(b, c). Taken in the sample, these covariances also serve a part
of a graph, whose other nodes are only conditioned on.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.deadlines import check_deadline

# Of a standardised node. Smaller variances would cost the information matrix all its digits.
LEAST_VARIANCE = 1e-7

# Levenberg and Marquardt's damping, as a share of each parameter's information. The least leaves
# parameters that the data do not identify where they are.
_FIRST_DAMPING, _LEAST_DAMPING, _DAMPING_FACTOR = 3e-3, 1e-6, 5

# A step takes at most this share off a variance. One that fails is cut to a third.
_MOST_FALL, _MOST_CUTS = 0.8, 4

_MOST_STEPS = 60
_REACH = 10  # The steps that are left seldom gain this many times the last.
_TOLERANCE = 0.3  # of the deviance, and far under any penalty
_EM_TOLERANCE = 1e-4  # of a standardised node's variance

# Scoring takes the cube of the parameters in time, so a model with more is fitted by EM.
MOST_SCORED = 600


class Sample(NamedTuple):
    """The observed nodes in each group."""

    rows: Floats  # (groups,)
    covariances: Floats  # (groups, observed, observed)
    # (groups, observed): added to each noise's mean square. This prior keeps its variance off 0,
    # where a hidden node would copy an observed one (Martin and McDonald 1975).
    priors: Floats


class Structure(NamedTuple):
    """Which parameters a model has. The weights are shared by the groups, unless `own_weights`."""

    adjacency: Mask  # (nodes, nodes), acyclic; row is cause
    modelled: Mask  # (groups, nodes); elsewhere an observed node is conditioned on
    free_variances: Mask  # (groups, nodes); the others stay as they start, which scales a latent
    own_weights: Mask  # (groups, nodes), where those into the node are the group's own


@dataclass(frozen=True, eq=False)
class Sem:
    """A model's parameters, and all that follows from them in a sample."""

    sample: Sample
    structure: Structure
    weights: Floats  # (groups, nodes, nodes)
    variances: Floats  # (groups, nodes), of the noise

    @property
    def observed(self) -> int:
        return int(self.sample.covariances.shape[1])

    @cached_property
    def contrasts(self) -> Floats:
        return np.asarray(np.eye(self.weights.shape[1]) - self.weights)

    @cached_property
    def precisions(self) -> Floats:
        return np.asarray(self.structure.modelled / self.variances)

    @cached_property
    def posterior(self) -> tuple[Floats, Floats]:
        """Of the hidden nodes: their means' weights on the observed ones, and their covariance.

        The shapes are (groups, observed, hidden) and (groups, hidden, hidden).
        """
        contrasts, observed = self.contrasts, self.observed
        precision = contrasts @ (contrasts[:, observed:] * self.precisions[:, None]).mT
        covariance = solve(
            precision[:, observed:], np.eye(len(precision[0]) - observed)[None], 1e-13
        )
        return -precision[:, :observed] @ covariance, covariance

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        """The covariances of ẑ with itself, and with ê."""
        among = completed(self.sample.covariances, self.posterior[0], 0.0)
        return among, among @ self.contrasts

    def noise_covariances(self) -> Floats:
        """(groups, nodes, nodes), as the sample shows them."""
        pulls = self.contrasts[:, self.observed :]
        return np.asarray(
            self.contrasts.mT @ self._moments[1] + pulls.mT @ self.posterior[1] @ pulls
        )

    def signals(self) -> Floats:
        """(groups, nodes): the variance that its parents give each node, over that of its noise."""
        return np.asarray(
            (self._moments[0] @ self.weights * self.weights).sum(axis=1) * self.precisions
        )

    def total_effects(self) -> Floats:
        """(groups, nodes, nodes): of one standard deviation of each noise (row) on each node."""
        return np.asarray(np.sqrt(self.variances)[..., None] * np.linalg.inv(self.contrasts))

    def implied_covariances(self) -> Floats:
        """(groups, observed, observed)"""
        effects = self.total_effects()[..., : self.observed]
        return np.asarray(effects.mT @ effects)

    @cached_property
    def deviance(self) -> float:
        """−2 log-likelihood, less its constant."""
        squares = (self.contrasts * self._moments[1]).sum(axis=1)
        terms = self.structure.modelled * np.log(self.variances) + squares * self.precisions
        return float(
            self.sample.rows @ (terms.sum(axis=1) - np.linalg.slogdet(self.posterior[1])[1])
        )

    @cached_property
    def _priors(self) -> Floats:
        """(groups, observed): one row's share of −2 log prior."""
        return np.asarray(self.sample.priors * self.precisions[:, : self.observed])

    @cached_property
    def objective(self) -> float:
        """What a fit minimises."""
        return self.deviance + float(self.sample.rows @ self._priors.sum(axis=1))

    @property
    def is_large(self) -> bool:
        return bool(self.structure.adjacency.sum() + len(self.structure.adjacency) > MOST_SCORED)

    @cached_property
    def _derivatives(self) -> tuple[Floats, Floats, Floats, Floats]:
        """For one row: the gradients by weight and by log variance, cov(s, s) and cov(ẑ, s)."""
        scaled, observed = self.contrasts * self.precisions[:, None], self.observed
        cross = self._moments[1] * self.precisions[:, None]
        scores, doubt = scaled.mT @ cross, self.posterior[1] @ scaled[:, observed:]
        by_weight = cross.copy()
        by_weight[:, observed:] += doubt
        found = scores.diagonal(0, 1, 2)
        expected = self.precisions - (doubt * scaled[:, observed:]).sum(axis=1)
        # Scaled as if its variance were right already, a score gives steps of the right length.
        ratios = np.sqrt(expected.clip(1e-300) / found.clip(1e-300)).clip(0.01, 100)
        ratios = np.where(self.structure.free_variances, ratios, 1)[:, None]
        by_variance = (found - expected) * self.variances / 2
        by_variance[:, :observed] += self._priors / 2
        return by_weight, by_variance, scores * ratios * ratios.mT, cross * ratios

    def gains_alone(self) -> Floats:
        """(nodes, nodes): the deviance that each weight would remove, were all others held.

        That is a lower bound of its score test.
        """
        (gradients, _, scores, _), rows = self._derivatives, self.sample.rows
        information = (rows * self._moments[0].diagonal(0, 1, 2).T) @ scores.diagonal(0, 1, 2)
        return np.asarray(np.tensordot(rows, gradients, 1) ** 2 / information.clip(1e-300))

    def quadratic(self, causes: Places, effects: Places) -> Quadratic:
        """In these weights, present or not, and then in the log variance of each modelled node."""
        by_weight, by_variance, scores, cross = self._derivatives
        nodes, count = np.flatnonzero(self.structure.modelled.any(axis=0)), len(causes)
        # A variance is like the weight of one more cause, which is ê / 2.
        halves = self.variances[:, None, nodes] / 2
        to_cross, to_scores = cross[:, :, nodes] * halves, scores[:, :, nodes] * halves
        among = np.block(
            [[self._moments[0], to_cross], [to_cross.mT, to_scores[:, nodes] * halves.mT]]
        )
        firsts = np.append(effects, nodes)
        seconds = np.append(causes, len(self.structure.adjacency) + np.arange(len(nodes)))
        rows = self.sample.rows[:, None]
        mixed = _cells(np.hstack([cross, to_scores.mT]) * np.sqrt(rows)[..., None], seconds, firsts)
        information = _cells(scores * rows[..., None], firsts, firsts)
        information *= _cells(among, seconds, seconds)
        information += mixed * mixed.mT
        seen = np.flatnonzero(nodes < self.observed)
        information[:, count + seen, count + seen] += rows * self._priors[:, nodes[seen]]
        gradients = np.hstack([by_weight[:, causes, effects], by_variance[:, nodes]]) * rows
        structure = self.structure
        own = structure.own_weights[:, effects] & structure.adjacency[causes, effects]
        own = np.hstack([own, structure.free_variances[:, nodes]]) & structure.modelled[:, firsts]
        return Quadratic(gradients, information, own, count, firsts)

    def fitted(self, needed: float = np.inf, tolerance: float = _TOLERANCE) -> Sem:
        """The best parameters from here, by Fisher scoring.

        It gives up once a deviance that is `needed` is out of reach.
        """
        if self.is_large:
            return self.by_em(_MOST_STEPS, _EM_TOLERANCE)
        model, damping, edges = self, _FIRST_DAMPING, np.nonzero(self.structure.adjacency)
        for _ in range(_MOST_STEPS):
            check_deadline()
            quadratic = model.quadratic(*edges)
            step, before = quadratic.step(damping), model.objective
            length = _MOST_FALL / max(-step[:, quadratic.shared :].min(), _MOST_FALL)
            for _ in range(_MOST_CUTS):
                if (
                    trial := model._moved(edges, quadratic.nodes, length * step)
                ).objective <= before:
                    model = trial
                    break
                length /= 3
            gain = before - model.objective if length == 1 else np.inf
            gain = min(gain, float((step * quadratic.gradients).sum()))
            if gain < max(tolerance, (model.deviance - needed) / _REACH):
                break
            damping *= _DAMPING_FACTOR ** (-1 if length > 0.5 else 1)
            damping = max(damping, _LEAST_DAMPING)
        return model

    def by_em(self, rounds: int, tolerance: float) -> Sem:
        """Rubin and Thayer's (1982) algorithm, for any acyclic graph.

        It stops once no observed node's noise variance moves by the tolerance.
        """
        model = self
        for _ in range(rounds):
            check_deadline()
            before, model = model.variances, model.with_edges(self.structure.adjacency)
            if np.abs(model.variances - before)[:, : self.observed].max() < tolerance:
                break
        return model

    def _moved(self, edges: tuple[Places, ...], nodes: Places, step: Floats) -> Sem:
        weights, variances, count = self.weights.copy(), self.variances.copy(), len(edges[0])
        weights[:, edges[0], edges[1]] += step[:, :count]
        variances[:, nodes[count:]] *= 1 + step[:, count:]
        return Sem(self.sample, self.structure, weights, variances.clip(LEAST_VARIANCE))

    def with_edges(self, adjacency: Mask) -> Sem:
        """One round of EM, from the hidden nodes' present posterior."""
        whole = completed(self.sample.covariances, *self.posterior)
        return regressed(self.sample, self.structure._replace(adjacency=adjacency), whole)

    def rescaled(self, factors: Floats) -> Sem:
        """The same model and sample, with each node multiplied by its factor."""
        own = factors[: self.observed]
        sample = self.sample._replace(
            covariances=self.sample.covariances * np.outer(own, own),
            priors=self.sample.priors * own**2,
        )
        weights = self.weights * factors / factors[:, None]
        return Sem(sample, self.structure, weights, self.variances * factors**2)

    def restructured(self, **changes: Mask) -> Sem:
        """A start for a like structure."""
        structure = self.structure._replace(**changes)
        return Sem(self.sample, structure, self.weights * structure.adjacency, self.variances)


class Quadratic(NamedTuple):
    """The log-likelihood near a model, in each group. The first parameters are shared weights."""

    gradients: Floats  # (groups, parameters)
    information: Floats  # (groups, parameters, parameters)
    own: Mask  # (groups, parameters), where the group has a value of its own
    shared: int
    nodes: Places  # (parameters,), whose mechanism each belongs to

    def _eliminated(self, damping: float) -> tuple[Places, Floats, Floats]:
        """Those that are own in some group, and how they follow all others and the gradient."""
        places = np.flatnonzero(self.own.any(axis=0))
        is_own = self.own[:, places, None]
        rows = np.dstack([self.information[:, places], self.gradients[:, places]]) * is_own
        return places, rows, solve(rows[:, :, places] * is_own.mT, rows, damping)

    def step(self, damping: float) -> Floats:
        """(groups, parameters), to the damped maximum."""
        (places, rows, follow), count = self._eliminated(damping), self.shared
        left, right = (each.reshape(-1, rows.shape[2]) for each in (rows, follow))
        information, taken = (
            self.information[:, :count, :count].sum(axis=0),
            left[:, :count].T @ right,
        )
        gradient = self.gradients[:, :count].sum(axis=0) - taken[:, -1]
        ridge = np.diag(damping * information.diagonal() + 1e-300)
        step = np.zeros(self.own.shape)
        step[:, :count] = shared = np.linalg.solve(information + ridge - taken[:, :count], gradient)
        step[:, places] += follow[:, :, -1] - follow[:, :, :count] @ shared
        return step

    def profiled(self) -> tuple[Floats, Floats]:
        """Each group's gradients and information, where its own parameters follow the others."""
        _, rows, follow = self._eliminated(_LEAST_DAMPING)
        taken = rows[:, :, :-1].mT @ follow
        return self.gradients - taken[:, :, -1], self.information - taken[:, :, :-1]


def solve(matrices: Floats, right: Floats, damping: float = _LEAST_DAMPING) -> Floats:
    """For matrices that may be singular, or have rows of zeros."""
    diagonals = matrices.diagonal(0, -2, -1)
    ridges = np.where(diagonals > 0, damping * diagonals, 1)
    return np.asarray(
        np.linalg.solve(matrices + ridges[..., None] * np.eye(ridges.shape[-1]), right)
    )


def completed(covariances: Floats, weights: Floats, doubt: Floats | float) -> Floats:
    """The covariances of all nodes, from those of the observed ones and a `Sem.posterior`."""
    cross = covariances @ weights
    lower = np.concatenate([cross.mT, weights.mT @ cross + doubt], axis=2)
    return np.concatenate([np.concatenate([covariances, cross], axis=2), lower], axis=1)


def regressed(sample: Sample, structure: Structure, covariances: Floats) -> Sem:
    """Least squares on the covariances of all nodes. That is the M step of EM, and a start."""
    adjacency, shares = structure.adjacency, sample.rows / sample.rows.sum()
    weights, variances = np.zeros(covariances.shape), covariances.diagonal(0, 1, 2).copy()
    counts = adjacency.sum(axis=0)
    for count in np.unique(counts[counts > 0]):
        children = np.flatnonzero(counts == count)
        parents = np.nonzero(adjacency.T[children])[1].reshape(-1, count)
        among = covariances[:, parents[:, :, None], parents[:, None]]
        cross = covariances[:, parents, children[:, None], None]
        is_own = structure.own_weights[:, children, None, None]
        left, right = (
            np.where(is_own, x, np.tensordot(shares, x * ~is_own, 1)) for x in (among, cross)
        )
        slopes = solve(left, right, 1e-12)
        weights[:, parents, children[:, None]] = slopes[..., 0]
        variances[:, children] += (slopes * (among @ slopes - 2 * cross)).sum(axis=(2, 3))
    variances[:, : sample.priors.shape[1]] += sample.priors
    variances = np.where(structure.free_variances, variances, shares @ variances)
    return Sem(sample, structure, weights, variances.clip(LEAST_VARIANCE))


def _cells(matrices: Floats, rows: Places, columns: Places) -> Floats:
    return matrices.take(columns, axis=2).take(rows, axis=1)
