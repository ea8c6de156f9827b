"""Tests of conditional independence, and the dependences that a graph fails to explain."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, fdtrc

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.moments import Moments
from dicd_cli.data.sampling import even_sample
from dicd_cli.data.steps import normal_scores
from dicd_cli.graph.algorithms import descendants
from dicd_cli.model.coefficients import Estimate
from dicd_cli.model.curves import Smoother, centred, mean_and_scale, sigmoids
from dicd_cli.model.estimation import SAMPLE_ROWS
from dicd_cli.model.latent import fit_latent_model
from dicd_cli.model.regression import NEGLIGIBLE, pseudo_inverses, quadratic

# The chance that a right graph gets any dependence listed, by Bonferroni's correction.
_LEVEL = 0.01

# With enough rows everything is dependent. A curve, and a linear model of latents, only come near
# the true links, so their floor is higher. It is the usual one for residuals in factor analysis.
_LEAST_CORRELATION = 0.05
_LEAST_IF_APPROXIMATE = 0.1

# A robust p-value is never the smaller, so it is not worked out where the plain one is over this.
_WORTH_CHECKING = 0.2

# Every test fits a curve to each of the other columns, so it takes fewer rows than the model.
_CURVE_ROWS = SAMPLE_ROWS // 4

# Allowances for rounding: with less than this share of its variance left, a column is a sum of the
# given ones, and a direction among a column's basis functions is constant.
_NULL_COLUMN = 1e-12
_NULL_DIRECTION = 1e-8


@dataclass(frozen=True)
class Dependence:
    """The correlation that is left between two columns, where the graph allows none."""

    first: str
    second: str
    given: tuple[str, ...]
    correlation: float
    p: float


class Correlations(NamedTuple):
    values: Floats
    p: Floats


class LinearSample:
    """Rows in standard units, centred in their environments."""

    def __init__(self, dataset: Dataset) -> None:
        rows = even_sample(dataset.environment_of_row, SAMPLE_ROWS)
        self.moments, self.environment_of_row = dataset.moments, dataset.environment_of_row[rows]
        values = (dataset.values[rows] - dataset.values[0]) / self.moments.scales
        self.columns = np.ascontiguousarray(centred(values, self.environment_of_row).T)
        self.counts = np.bincount(self.environment_of_row)


class LinearTest:
    """Partial correlations within environments, which are weighted by the child's noise.

    Those where its mechanism departs are left out, since one set of slopes would leave a trace of
    its parents there. A p-value is the larger of the plain t test's and that with HC3 errors.
    """

    least = _LEAST_CORRELATION

    def __init__(self, sample: LinearSample, child: int, estimate: Estimate) -> None:
        fit = estimate.regression
        assert fit is not None
        varies = fit.totals > 0
        usable = varies & ~estimate.shifts.mechanism.clearly
        usable = usable if (usable & (fit.totals > 0)).any() else varies
        weights = usable * fit.counts * estimate.shifts.precisions
        self._sample, self._moments = sample, sample.moments
        self._child, self._weights = child, weights / weights.sum()
        self._free_rows = float((fit.counts - 1) @ usable)

    def run(self, given: Places, among: slice) -> Correlations:
        members = np.append(given, self._child)
        rows = np.tensordot(self._weights, self._moments.covariances[:, members], axes=1)
        variances = self._weights @ self._moments.variances
        slopes = np.linalg.lstsq(rows[:-1, given], rows[:-1])[0]
        left = variances - (rows[:-1] * slopes).sum(axis=0)
        left[left <= _NULL_COLUMN * variances] = np.inf
        values = (rows[-1] - rows[-1, given] @ slopes) / np.sqrt(left * left[self._child])
        values, freedom = values[among].clip(-1, 1), self._free_rows - len(members)
        p = _correlation_p(values, freedom)
        # The other p-values matter to no caller, which corrects for the number of columns.
        if (doubtful := np.flatnonzero(p * len(p) < _WORTH_CHECKING)).size:
            columns = np.arange(len(left))[among][doubtful]
            robust = self._robust_p(given, columns, slopes, left, values[doubtful])
            p[doubtful] = np.maximum(p[doubtful], robust)
        return Correlations(values, p)

    def _robust_p(
        self, given: Places, columns: Places, slopes: Floats, left: Floats, correlations: Floats
    ) -> Floats:
        """Of each column as one more parent. `left` is the variance that the given leave."""
        sample, counts = self._sample, self._moments.counts
        members = np.append(columns, self._child)
        parts = sample.columns[members] - slopes[:, members].T @ sample.columns[given]
        parts /= np.sqrt(left[members, None])
        theirs, own = parts[:-1], parts[-1]
        # A row's weight among all rows, and how many rows it stands for once they are centred.
        weights = (self._weights / counts)[sample.environment_of_row]
        stands_for = (counts / np.maximum(sample.counts - 1, 1))[sample.environment_of_row]
        free = np.maximum(1 - weights * np.square(theirs), NEGLIGIBLE)
        scores = theirs * (own - correlations[:, None] * theirs) / free
        terms = np.square(scores) * (stands_for * weights**2) + _NULL_COLUMN**2
        # Satterthwaite's degrees of freedom, which are few where a few rows make the variance.
        variances = terms.sum(axis=1)
        freedom = 2 * variances**2 / np.vecdot(terms, terms)
        return np.asarray(fdtrc(1, freedom, correlations**2 / variances))


class CurveSample:
    """Standardised rows, and each column's basis functions."""

    def __init__(self, dataset: Dataset) -> None:
        rows = even_sample(dataset.environment_of_row, _CURVE_ROWS)
        self.environment_of_row = dataset.environment_of_row[rows]
        means, scales = mean_and_scale(dataset.values[rows])
        self.values = (dataset.values[rows] - means) / scales
        self.basis = np.dstack([self.values, sigmoids(self.values)])  # (rows, columns, functions)
        # Centring takes one row's worth of each environment's noise, which this factor restores.
        counts = np.bincount(self.environment_of_row)
        self.uncentring = np.sqrt(counts / np.maximum(counts - 1, 1))[self.environment_of_row]

    def smoother(self, inputs: Places) -> Smoother:
        return Smoother(self.values[:, inputs], self.environment_of_row)


class CurvedTest:
    """The multiple correlation of the child's residual with those of another column's basis.

    Its sign is that of the straight line between the two residuals.
    """

    least = _LEAST_IF_APPROXIMATE

    def __init__(self, sample: CurveSample, child: int) -> None:
        self._sample, self._child = sample, child

    def run(self, given: Places, among: slice) -> Correlations:
        smoother, basis = self._sample.smoother(given), self._sample.basis[:, among]
        own = smoother.residuals(self._sample.values[:, [self._child]])[:, 0]
        theirs = smoother.residuals(basis.reshape(len(own), -1)).reshape(basis.shape)
        theirs = theirs.transpose(1, 0, 2)
        covariances = own @ theirs
        explained, _ = _quadratic_form(theirs.mT @ theirs, covariances)
        # A score test, with each row's own variance: noise differs between environments.
        products = theirs * (own * self._sample.uncentring)[:, None]
        statistic, ranks = _quadratic_form(products.mT @ products, covariances)
        free = np.maximum(len(own) - ranks, 1)
        p = betainc(free / 2, np.maximum(ranks, 1) / 2, np.clip(1 - statistic / len(own), 0, 1))
        sizes = np.sqrt(np.clip(explained / (own @ own + np.finfo(float).tiny), 0, 1))
        return Correlations(np.copysign(sizes, covariances[:, 0]), p)


# Either tests one variable against the columns `among`, and ignores a correlation under `least`.
IndependenceTest = LinearTest | CurvedTest


def unexplained_among_columns(
    names: Sequence[str], adjacency: Mask, tests: Sequence[IndependenceTest]
) -> Iterator[Dependence]:
    """Given its parents, a column should be independent of all that it does not cause.

    One missing edge breaks many of these tests. So the strongest pair is reported and joined, and
    only the failures that survive that are left to report.
    """
    parents = [np.flatnonzero(column) for column in adjacency.T]
    leads_to = descendants(adjacency) | np.eye(len(names), dtype=bool)
    testable = ~leads_to & ~adjacency.T  # row is child
    level = _LEVEL / max(testable.sum(), 1)

    def failures(child: int, found: Correlations) -> Floats:
        sizes = np.abs(found.values)
        return np.where((found.p < level) & (sizes >= tests[child].least), sizes, 0)

    first = [test.run(own, slice(None)) for test, own in zip(tests, parents, strict=True)]
    sizes = np.array([failures(*each) for each in enumerate(first)]) * testable
    given = list(parents)
    while sizes.any():
        child, other = map(int, np.unravel_index(sizes.argmax(), sizes.shape))
        values, p = first[child]
        own = tuple(names[place] for place in parents[child].tolist())
        yield Dependence(names[other], names[child], own, float(values[other]), float(p[other]))
        given[child], sizes[child, other] = np.append(given[child], other), 0
        again = tests[child].run(given[child], slice(None))
        sizes[child] = failures(child, again) * (sizes[child] > 0)
        leads_to[leads_to[:, other]] |= leads_to[child]
        sizes[leads_to] = 0


def unexplained_by_latents(dataset: Dataset, adjacency: Mask) -> Iterator[Dependence]:
    """The correlations that a linear model with these latents cannot reproduce.

    They are those of normal scores, which straighten most of a link's bend.
    """
    rows = even_sample(dataset.environment_of_row, SAMPLE_ROWS)
    scores = np.apply_along_axis(normal_scores, 0, dataset.values[rows])
    moments = Moments.from_rows(scores, dataset.environment_of_row[rows])
    names, observed = dataset.columns, moments.pooled()
    implied = fit_latent_model(observed, adjacency).implied_covariance()
    residuals = np.triu(observed - implied, 1).clip(-1, 1)
    p = _correlation_p(residuals, moments.free_rows - 1)
    level = _LEVEL / (len(names) * (len(names) - 1) / 2)
    pairs = np.argwhere((p < level) & (np.abs(residuals) >= _LEAST_IF_APPROXIMATE)).tolist()
    for a, b in sorted(pairs, key=lambda pair: -abs(residuals[*pair])):
        yield Dependence(names[a], names[b], (), float(residuals[a, b]), float(p[a, b]))


def _correlation_p(values: Floats, freedom: float) -> Floats:
    """The two-sided t test. With no freedom nothing is significant."""
    if freedom < 1:
        return np.ones_like(values)
    return np.asarray(betainc(freedom / 2, 0.5, 1 - values**2))


def _quadratic_form(matrices: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """vᵀ M⁺ v, and the rank of M."""
    least = _NULL_DIRECTION * np.trace(matrices, axis1=1, axis2=2)[:, None]
    inverses, ranks = pseudo_inverses(matrices, least)
    return quadratic(inverses, vectors), ranks
