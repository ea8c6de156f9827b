"""What a regression's rows show and its moments cannot: uneven, skewed or long-tailed noise.

The rows may be a sample, and then sums over them are scaled up to all rows. Shapes use E for
environments, K for whitened inputs, and B blocks of L rows. HC2 and HC3 are the sandwich errors
that divide a squared residual by one less its leverage, and by the square of that.
"""

from functools import cached_property

import numpy as np
from scipy.special import ndtri

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.model.regression import NEGLIGIBLE, Regression

GAUSSIAN_KURTOSIS = 3.0

# Unequal environments fill about so many blocks each, so that little of the last one is padding.
_BLOCKS_EACH = 4

# With so many rows, an environment borrows half of the others' excess. Tuned on log-normal noise.
_BORROWED_ROWS = 200

# A weight estimated with f degrees of freedom adds 4 / f to a variance if the noise is Gaussian.
# Twice that allows for noise that is uneven.
_WEIGHT_ERROR = 8

# By Edgeworth's expansion, a skewness g of the estimate widens a 95% interval as much as t does
# with 1 / (0.89 g²) degrees of freedom.
_SKEWNESS_COST = 0.89

_TINY = np.finfo(float).tiny


class Blocks:
    """Rows in equal blocks of one environment each, so that one product serves all environments."""

    def __init__(self, environment_of_row: Places) -> None:
        self.counts = counts = np.bincount(environment_of_row)
        rows = len(environment_of_row)
        length = min(rows // (_BLOCKS_EACH * len(counts)) + _BLOCKS_EACH, counts.max())
        blocks = -(-counts // length)
        self.owners = np.arange(len(counts)).repeat(blocks)  # (B,), each block's environment
        self._starts = blocks.cumsum() - blocks
        before = length * (np.arange(len(self.owners)) - self._starts[self.owners])
        filled = np.arange(length) < (counts[self.owners] - before)[:, None]
        self._filled, self._cells = filled.astype(float), np.flatnonzero(filled)
        self._rows = np.zeros(filled.shape, np.intp)
        self._rows[filled] = environment_of_row.argsort(kind="stable")

    @cached_property
    def _jitter(self) -> Floats:
        return NEGLIGIBLE * np.random.default_rng(0).random(len(self._cells))

    @cached_property
    def _quantiles(self) -> Floats:
        return np.asarray(ndtri((np.arange(len(self._cells)) + 0.5) / len(self._cells)))

    @cached_property
    def score_kurtosis(self) -> float:
        squares = np.square(self._quantiles)
        return float(np.square(squares).mean() / squares.mean() ** 2)

    def products(self, left: Floats, right: Floats) -> Floats:
        """(E, A, B): each environment's leftᵀ right, of (rows, A) and (rows, B)."""
        left, right = left.take(self._rows, axis=0), right.take(self._rows, axis=0)
        return self.sums((left * self._filled[..., None]).mT @ right)

    def sums(self, by_block: Floats) -> Floats:
        return np.add.reduceat(by_block, self._starts)

    def mean_squares(self, values: Floats) -> Floats:
        """(E,), of (B, L) values that are 0 in the padding."""
        return np.asarray(self.sums(np.vecdot(values, values)) / self.counts)

    def centred(self, columns: Floats) -> tuple[Floats, Floats]:
        """(columns, rows) as (B, columns, L) about each environment's means, and those means."""
        packed = columns.take(self._rows, axis=1)
        means = self.sums(np.vecdot(packed, self._filled).T) / self.counts[:, None]
        packed -= means[self.owners].T[..., None]
        packed *= self._filled
        return packed.transpose(1, 0, 2), means

    def score_variances(self, values: Floats, size: float) -> Floats:
        """(E,), of the normal scores of (B, L) values of about this size.

        Ties are broken at random, so that the scores are Gaussian for any column.
        """
        order = (values.take(self._cells) + size * self._jitter).argsort()
        scores = np.zeros(values.shape)
        scores.put(self._cells[order], self._quantiles)
        return self.mean_squares(scores) - np.square(self.sums(scores.sum(axis=1)) / self.counts)


class Residuals:
    """Of one regression. `table` has the inputs and then the child, in standard units."""

    def __init__(self, fit: Regression, blocks: Blocks, table: Floats) -> None:
        self._fit, self._blocks, owners = fit, blocks, blocks.owners
        centred, means = blocks.centred(fit.basis.T @ table.T)
        self._inputs, self._pooled, self._levels = centred[:, :-1], centred[:, -1], means[:, -1]
        self._scales = np.maximum(fit.counts - 1, 1) / np.maximum(blocks.counts - 1, 1)
        # (E, K, K): the variance of each environment's sum of inputs times noise.
        self._own, self.hc2, self.hc3 = self._pooled, fit.inputs, fit.inputs
        if not len(fit.pooled_slopes):
            return
        self._own, rows = self._under(fit.own_changes[owners]), fit.counts[owners, None]
        free = 1 - 1 / rows - self._leverages(fit.inverses[owners] / rows[..., None])
        squares = np.square(self._own)
        if (alone := free < NEGLIGIBLE).any():
            # A row that decides its own fit has no residual there, so it takes the pooled fit's.
            squares = np.where(alone, np.square(self._pooled), squares)
            free = np.where(alone, 1 - 1 / np.maximum(rows, 2), free)
        squares /= free
        self.hc2, self.hc3 = self._products(squares), self._products(squares / free)

    def _under(self, changes: Floats) -> Floats:
        """(B, L), once `changes` are added to the pooled slopes."""
        return np.asarray(self._pooled - (changes[..., None, :] @ self._inputs)[:, 0])

    def _leverages(self, inverses: Floats) -> Floats:
        return np.asarray(np.einsum("bkl,bkl->bl", inverses @ self._inputs, self._inputs))

    def _products(self, squares: Floats) -> Floats:
        by_block = (self._inputs * squares[:, None]) @ self._inputs.mT
        return np.asarray(self._blocks.sums(by_block) * self._scales[:, None, None])

    def kurtosis(self) -> float:
        fit, blocks = self._fit, self._blocks
        rows = blocks.counts * (fit.is_testable & (fit.totals > 0))
        second = rows @ (blocks.mean_squares(self._own) / fit.noise)
        fourth = rows @ (blocks.mean_squares(np.square(self._own)) / fit.noise**2)
        return float(rows.sum() * fourth / second**2) if second else GAUSSIAN_KURTOSIS

    def score_variances(self, own_level: Mask, own_slopes: Mask) -> tuple[Floats, Floats]:
        """Each environment's variance of the residuals' normal scores, and its degrees of freedom.

        Where the rows are exchangeable it is a Gaussian sample's, whatever the noise. Centring
        would spoil that, so only the marked environments get their own level or slopes.
        """
        fit, blocks, owners = self._fit, self._blocks, self._blocks.owners
        sharing = blocks.counts * ~own_level
        levels = (self._levels - sharing @ self._levels / max(sharing.sum(), 1)) * ~own_level
        values = np.where(own_slopes[owners, None], self._own, self._pooled) + levels[owners, None]
        squares = blocks.counts * blocks.score_variances(values, fit.pooled_noise**0.5)
        freedom = np.maximum(blocks.counts - 1 - fit.ranks * own_slopes, 1)
        return np.maximum(squares / freedom, NEGLIGIBLE), freedom * relative_efficiency(
            blocks.score_kurtosis
        )

    def shared_errors(
        self, precisions: Floats, own_noise: Mask, changes: Floats, inverse: Floats
    ) -> tuple[Floats, Floats]:
        """The HC3 errors of the coefficients of `Regression.fit_on`, and their degrees of freedom.

        Those are Satterthwaite's, and are few where few rows carry a coefficient or its variance,
        or where the estimate is skewed. `own_noise` marks the environments whose precision is their
        own estimate.
        """
        fit, blocks, owners = self._fit, self._blocks, self._blocks.owners
        weights, residuals = precisions[owners, None], self._under(changes)
        # Centring mixes a share of the other rows' noise into each row's, which is taken out again.
        rows = blocks.counts
        mixed = (rows > 2) * blocks.mean_squares(residuals) / np.maximum(rows - 1, 1)
        factors = precisions * rows / np.maximum(rows - 2, 1)
        squares = (np.square(residuals) - mixed[owners, None]) * factors[owners, None]
        # A row that decides a coefficient has no residual, so it takes the plain variance.
        free = 1 - 1 / fit.counts.sum() - weights * self._leverages(inverse)
        squares = np.divide(squares, free**2, out=np.ones_like(free), where=free > NEGLIGIBLE)

        pulls = fit.whitening @ inverse @ self._inputs  # (B, inputs, L)
        shares = np.square(pulls)
        # Weights that come from the same rows flatter the fit, by more the fewer those rows are.
        inflation = 1 + own_noise * _WEIGHT_ERROR / np.maximum(fit.freedom, 1)
        sizes = (precisions * self._scales * inflation)[owners]
        terms = shares * squares[:, None]
        variances, plain = sizes @ terms.sum(axis=2), sizes @ shares.sum(axis=2)

        def rows_that_count(total: Floats, parts: Floats) -> Floats:
            return np.asarray(total**2 / np.maximum(sizes**2 @ np.vecdot(parts, parts), _TINY))

        freedom = np.minimum(rows_that_count(plain, shares), 2 * rows_that_count(variances, terms))
        influences = np.copysign(np.sqrt(terms.clip(0)), pulls * residuals[:, None])
        cubes = sizes**1.5 @ np.vecdot(influences, np.square(influences))
        skewness = cubes / np.maximum((sizes @ np.vecdot(influences, influences)) ** 1.5, _TINY)
        freedom = 1 / (1 / np.maximum(freedom, 1) + _SKEWNESS_COST * skewness**2)
        return np.sqrt(np.where(variances > 0, variances, plain)), np.maximum(freedom, 1)


def relative_efficiency(kurtosis: float) -> float:
    """How many Gaussian rows would give a variance as surely as one row of this noise."""
    return (GAUSSIAN_KURTOSIS - 1) / max(kurtosis - 1, NEGLIGIBLE)


def least_excess(excess: Floats, fit: Regression) -> Floats:
    """The factor by which a sandwich variance at least exceeds the plain one.

    `excess` is that of all environments. A small one may lack the rows that would show its own.
    It comes of noise that grows with the inputs, so it counts for more where those lie far out.
    """
    borrowed = _BORROWED_ROWS / (_BORROWED_ROWS + fit.counts)
    reach = np.maximum(fit.inputs.trace(axis1=1, axis2=2) / fit.inputs.shape[1], 1)
    return np.asarray(1 + np.fmax(excess - 1, 0) * borrowed * reach)
