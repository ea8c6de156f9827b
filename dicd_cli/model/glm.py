"""Generalised linear models of a discrete variable, by Newton's method under a weak Gaussian prior.

The design is a constant and then the standardised inputs. All environments share P parameters: Q
coefficients for each column of the design, and the likelihood's shape. Each of the E environments
adds its own to the first M of those: none, the intercepts, or all coefficients. They are eliminated
by a Schur complement, so a step's cost is linear in E.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.schema import Variable
from dicd_cli.model.curves import mean_and_scale
from dicd_cli.model.likelihoods import Derivatives, Likelihood, likelihood_of
from dicd_cli.model.regression import quadratic, times
from dicd_cli.model.residuals import Blocks

# The prior's standard deviation, on the logit or log scale. It keeps a coefficient finite under
# perfect separation, and is worth less than one row (Gelman, Jakulin, Pittau and Su 2008). The
# intercept is all but free.
PRIOR_SCALE = 2.5
_INTERCEPT_SCALE = 10.0

# Under that prior a steep effect falls short, and any input that is like it would seem to help. So
# a test of further inputs takes this one.
_FLAT_SCALE = 100.0

# A fit ends when a step would gain less than this in log-likelihood, which leaves an error of about
# a hundredth of a standard error. Under separation a step gains only about one unit of η.
_TOLERANCE, _MOST_STEPS, _MOST_HALVINGS = 5e-5, 60, 20

# No step moves a parameter by more, so that nothing overflows on the way.
_LONGEST_STEP = 5.0

Products = Callable[[Floats, Floats], Floats]


@dataclass(frozen=True, eq=False)
class Rows:
    """What a model is fitted to. Every environment has a row, though its weight may be 0."""

    likelihood: Likelihood
    cells: Floats  # (rows,)
    design: Floats  # (rows, 1 + inputs)
    environments: Places  # (rows,)
    weights: Floats  # (rows,)
    centres: Floats  # (inputs,), which with `scales` standardised them
    scales: Floats
    blocks: Blocks

    @classmethod
    def of(
        cls, child: Variable, cells: Floats, inputs: Floats, environments: Places, weights: Floats
    ) -> Rows:
        centres, scales = _units(inputs, weights)
        design = np.column_stack([np.ones(len(cells)), (inputs - centres) / scales])
        blocks, likelihood = Blocks(environments), likelihood_of(child)
        return cls(likelihood, cells, design, environments, weights, centres, scales, blocks)

    @cached_property
    def counts(self) -> Floats:
        """(E,), the sums of the weights."""
        return self.sums(self.weights)

    def sums(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self.environments, values), float)

    def weighted(self, factors: Floats | Mask) -> Rows:
        """By a factor for each environment."""
        return replace(self, weights=self.weights * factors[self.environments])

    def within(self, chosen: Mask) -> Rows:
        """Only these environments, numbered anew."""
        kept = chosen[self.environments]
        environments = (chosen.cumsum() - 1)[self.environments[kept]]
        by_row = self.cells[kept], self.design[kept], environments, self.weights[kept]
        return Rows(self.likelihood, *by_row, self.centres, self.scales, Blocks(environments))


class Information(NamedTuple):
    """With the prior's."""

    covariance: Floats  # (P, P), of the shared parameters
    own_covariances: Floats  # (E, M, M), given the shared ones
    responses: Floats  # (E, M, P): by how much the own parameters fall as the shared ones rise


@dataclass(frozen=True, eq=False)
class Glm:
    """Parameters, and the likelihood and its derivatives there."""

    rows: Rows
    shared: Floats  # (P,)
    own: Floats  # (E, M)
    prior_means: Floats  # (P,)
    spread: float = PRIOR_SCALE  # the prior standard deviation of the own parameters
    scale: float = PRIOR_SCALE  # and of the shared coefficients

    @classmethod
    def start(cls, rows: Rows) -> Glm:
        """In which nothing acts, and the environments have nothing of their own."""
        intercepts, shape = rows.likelihood.start(rows.cells, rows.weights)
        shared = np.concatenate([intercepts, np.zeros(len(rows.scales) * len(intercepts)), shape])
        return cls(rows, shared, np.empty((len(rows.counts), 0)), shared)

    @property
    def width(self) -> int:
        """Q"""
        return self.rows.likelihood.width

    @property
    def shape(self) -> Floats:
        return self.shared[self.rows.design.shape[1] * self.width :]

    @property
    def coefficients(self) -> Floats:
        """(inputs, Q), those that are shared, in the inputs' own units."""
        return self._by_column()[1:] / self.rows.scales[:, None]

    @property
    def log_likelihood(self) -> float:
        return float(self.log_likelihoods.sum())

    def _by_column(self) -> Floats:
        return self.shared[: len(self.shared) - len(self.shape)].reshape(-1, self.width)

    def predictors_at(self, design: Floats) -> Floats:
        """(rows, Q), were this the design of its rows."""
        found = design @ self._by_column()
        if columns := self.own.shape[1] // self.width:
            own = self.own[self.rows.environments].reshape(len(design), columns, self.width)
            found += np.einsum("ik,ikq->iq", design[:, :columns], own)
        return found

    @cached_property
    def predictors(self) -> Floats:
        return self.predictors_at(self.rows.design)

    @cached_property
    def log_likelihoods(self) -> Floats:
        """(E,)"""
        rows = self.rows
        terms = rows.likelihood.log_probabilities(rows.cells, self.predictors, self.shape)
        return rows.sums(rows.weights * terms)

    @cached_property
    def own_objectives(self) -> Floats:
        """(E,), with the log prior of the own parameters."""
        return np.asarray(self.log_likelihoods - np.square(self.own / self.spread).sum(axis=1) / 2)

    @cached_property
    def objective(self) -> float:
        """The log posterior, less a constant."""
        penalty = self._precisions @ np.square(self.shared - self.prior_means) / 2
        return float(self.own_objectives.sum() - penalty)

    @cached_property
    def derivatives(self) -> Derivatives:
        rows = self.rows
        return rows.likelihood.derivatives(rows.cells, self.predictors, self.shape, rows.weights)

    @cached_property
    def overdispersion(self) -> float:
        """Pearson's factor on the variances, if a count varies more than its likelihood says."""
        found, weights = self.derivatives, self.rows.weights
        squares = np.square(found.scores).sum(axis=1) / np.where(weights > 0, weights, 1)
        return max(float(squares.sum() / found.curvatures.sum().clip(1e-300)), 1.0)

    @cached_property
    def _precisions(self) -> Floats:
        scales = np.full(len(self.shared), self.scale)
        scales[: self.width], scales[len(scales) - len(self.shape) :] = (
            _INTERCEPT_SCALE,
            PRIOR_SCALE,
        )
        return np.asarray(scales**-2)

    def _between(self, left: Floats, right: Floats, products: Products) -> Floats:
        """(..., A Q, B Q): the information between the coefficients of A and of B columns."""
        curvatures, overlaps = self.derivatives.curvatures, self.derivatives.overlaps
        alike = products(_outer(left, curvatures), right)
        if overlaps is None:
            return alike
        found = -products(_outer(left, overlaps), _outer(right, overlaps))
        diagonal = np.tile(np.eye(self.width), (left.shape[1], right.shape[1]))
        return np.asarray(found + alike.repeat(self.width, axis=-1) * diagonal)

    def _with_shared(self, columns: Floats, products: Products) -> Floats:
        """(..., A Q, P)"""
        shape = products(columns, self.derivatives.cross).repeat(self.width, axis=-2)
        return np.concatenate([self._between(columns, self.rows.design, products), shape], axis=-1)

    def by_environment(self, columns: int) -> tuple[Floats, Floats]:
        """The scores (E, M) of the first columns' coefficients, and their information (E, M, P)."""
        design, products = self.rows.design[:, :columns], self.rows.blocks.products
        scores = products(design, self.derivatives.scores).reshape(len(self.own), -1)
        return scores, self._with_shared(design, products)

    @cached_property
    def _own_system(self) -> tuple[Floats, Floats, Floats]:
        """The own parameters' gradients, covariances, and information with the shared ones."""
        if not (size := self.own.shape[1]):
            return self.own, self.own[..., None][..., :0], self.own[..., None] * self.shared
        scores, links = self.by_environment(size // self.width)
        covariances = np.linalg.inv(links[..., :size] + np.eye(size) / self.spread**2)
        return scores - self.own / self.spread**2, np.asarray(covariances, float), links

    @cached_property
    def information(self) -> Information:
        top, (_, covariances, links) = self._with_shared(self.rows.design, _total), self._own_system
        bottom = np.hstack([top[:, len(top) :].T, self.derivatives.shape_information])
        responses, size = covariances @ links, len(self.shared)
        whole = np.vstack([top, bottom]) + np.diag(self._precisions)
        whole -= links.reshape(-1, size).T @ responses.reshape(-1, size)
        return Information(np.asarray(np.linalg.inv(whole), float), covariances, responses)

    def _step(self, moves_shared: bool) -> tuple[Floats, Floats, float]:
        """Of the shared and of the own parameters, and the gain that it promises."""
        own_gradients, covariances, _ = self._own_system
        own = times(covariances, own_gradients)
        gain = np.vdot(own, own_gradients)
        if not moves_shared:
            return np.zeros_like(self.shared), own, float(gain / 2)
        found, (covariance, _, responses) = self.derivatives, self.information
        gradient = np.append(self.rows.design.T @ found.scores, found.shape_score)
        gradient -= self._precisions * (self.shared - self.prior_means)
        gradient -= own_gradients.ravel() @ responses.reshape(-1, len(gradient))
        shared = covariance @ gradient
        return shared, own - responses @ shared, float(gain + shared @ gradient) / 2

    def fitted(self, *, moves_shared: bool = True) -> Glm:
        """The mode of the posterior, found from here."""
        fit = self
        for _ in range(_MOST_STEPS):
            shared, own, gain = fit._step(moves_shared)
            if gain < _TOLERANCE:
                break
            size = _LONGEST_STEP / np.abs(np.append(shared, own)).max(initial=_LONGEST_STEP)
            for part in size / 2 ** np.arange(_MOST_HALVINGS):
                trial = replace(fit, shared=fit.shared + part * shared, own=fit.own + part * own)
                if trial.objective > fit.objective:
                    break
            else:
                break
            fit = trial
        return fit

    def with_own(self, columns: int, spread: float = PRIOR_SCALE) -> Glm:
        """The environments may change the coefficients of so many columns. It is not refitted."""
        own = np.zeros((len(self.own), columns * self.width))
        own[:, : self.own.shape[1]] = self.own[:, : own.shape[1]]
        return replace(self, own=own, spread=spread)

    def for_tests(self) -> Glm:
        """Refitted with hardly any prior on the shared coefficients."""
        return replace(self, scale=_FLAT_SCALE).fitted()

    def with_input(self, column: Floats) -> Glm:
        """Refitted with one more, of shape (rows, 1)."""
        rows, end = self.rows, [len(self.shared) - len(self.shape)] * self.width
        centre, scale = _units(column, rows.weights)
        design = np.hstack([rows.design, (column - centre) / scale])
        centres, scales = np.append(rows.centres, centre), np.append(rows.scales, scale)
        rows = replace(rows, design=design, centres=centres, scales=scales)
        shared, prior_means = np.insert(self.shared, end, 0), np.insert(self.prior_means, end, 0)
        return replace(self, rows=rows, shared=shared, prior_means=prior_means).fitted()

    def score_tests(self, terms: Floats) -> Floats:
        """Rao's χ² with Q degrees of freedom, of each column as one more input.

        With Q = 1 it has the sign of that input's coefficient.
        """
        centres, scales = _units(terms, self.rows.weights)
        terms, constant = (terms - centres) / scales, self.rows.design[:, :1]
        shape, (covariance, own, responses) = (terms.shape[1], self.width, -1), self.information
        links = self._with_shared(terms, _total)
        variances = self._between(terms * terms, constant, _total).reshape(shape)
        if columns := self.own.shape[1] // self.width:
            mixed = self._between(terms, self.rows.design[:, :columns], self.rows.blocks.products)
            links -= np.tensordot(mixed, responses, ([0, 2], [0, 1]))
            left, right = (x.transpose(1, 0, 2).reshape(shape) for x in (mixed @ own, mixed))
            variances -= left @ right.mT
        variances -= (links @ covariance).reshape(shape) @ links.reshape(shape).mT
        inverses = np.linalg.inv(variances + np.eye(self.width) / PRIOR_SCALE**2)
        scores = terms.T @ self.derivatives.scores
        found = np.abs(quadratic(np.asarray(inverses, float), scores)) / self.overdispersion
        return np.copysign(found, scores[:, 0]) if self.width == 1 else found

    def confirmed(self, terms: Floats, statistics: Floats, level: float) -> Floats:
        """Those of `score_tests` that reach the level are cut to their likelihood ratios.

        Beside a rare event, the score overstates the evidence.
        """
        sizes = np.abs(statistics)
        for place in np.flatnonzero(chdtrc(self.width, sizes) < level):
            ratio = 2 * (self.with_input(terms[:, [place]]).objective - self.objective)
            sizes[place] = np.clip(ratio / self.overdispersion, 0, sizes[place])
        return np.copysign(sizes, statistics)


def _units(inputs: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Means and standard deviations. A two-valued input's unit is half its range, however rare."""
    rough_means, rough_scales = mean_and_scale(inputs)
    inputs, shares = (inputs - rough_means) / rough_scales, weights / weights.sum()
    means, least, most = shares @ inputs, inputs.min(axis=0), inputs.max(axis=0)
    is_two_valued = ((inputs == least) | (inputs == most)).all(axis=0)
    scales = np.where(is_two_valued, (most - least) / 2, np.sqrt(shares @ (inputs - means) ** 2))
    return rough_means + means * rough_scales, np.where(scales > 0, scales, 1) * rough_scales


def _outer(left: Floats, right: Floats) -> Floats:
    """Of each row."""
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)


def _total(left: Floats, right: Floats) -> Floats:
    return left.T @ right
