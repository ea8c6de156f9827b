"""Tests of conditional independence: a variable against others, given some.

A variable is tested through its inputs. A nominal one has an indicator of each level, of which the
most telling counts, with Bonferroni's correction. Each test can also say how much of the variable
the given ones explain.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, chdtrc, fdtrc

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.centring import less_group_means
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.moments import Moments
from dicd_cli.data.sampling import even_sample
from dicd_cli.data.schema import Variable
from dicd_cli.model.coefficients import Estimate
from dicd_cli.model.curves import Smoother, mean_and_scale, sigmoids
from dicd_cli.model.design_effects import DesignEffects
from dicd_cli.model.discrete import Family
from dicd_cli.model.discrete_shifts import fitted_on
from dicd_cli.model.estimation import SAMPLE_ROWS, imputed_family
from dicd_cli.model.fitted import Configuration, inputs_of
from dicd_cli.model.gaps import added_shares
from dicd_cli.model.glm import Glm
from dicd_cli.model.regression import NEGLIGIBLE, Regression, pseudo_inverses, quadratic

# With enough rows everything is dependent. A curve, and a linear model of latents, only come near
# the true links, so their floor is higher. It is the usual one for residuals in factor analysis.
_LEAST_CORRELATION = 0.05
LEAST_IF_APPROXIMATE = 0.1

# A robust p-value is never the smaller, so it is not worked out where the plain one is over this.
_WORTH_CHECKING = 0.2

# Every test fits a curve to each of the other columns, so it takes fewer rows than the model.
_CURVE_ROWS = SAMPLE_ROWS // 4

# A discrete variable is refitted without each environment, or of more without each of so many sets.
_FOLDS = 10

# With fewer complete rows no curve is fitted.
_FEWEST_ROWS = 10

# Allowances for rounding: with less than this share of its variance left, a column is a sum of the
# given ones, and a direction among a column's basis functions is constant.
_NULL_COLUMN = 1e-12
_NULL_DIRECTION = 1e-8


class Correlations(NamedTuple):
    values: Floats
    p: Floats


class Sample:
    """Some rows of every variable's inputs, in each imputed copy. The dataset has no groups."""

    def __init__(self, dataset: Dataset, size: int) -> None:
        self.dataset, self.rows = dataset, even_sample(dataset.environment_of_row, size)
        self.environment_of_row = dataset.environment_of_row[self.rows]
        self.counts, self._design = np.bincount(self.environment_of_row), DesignEffects(dataset)
        widths = [each.width + (each.kind == "nominal") for each in dataset.schema]
        self.owners = np.arange(len(widths)).repeat(widths)  # (inputs,), each one's variable
        self.inputs = self._inputs(dataset.completions[:, self.rows])  # (copies, rows, inputs)

    def _inputs(self, copies: Floats) -> Floats:
        columns = zip(self.dataset.schema, copies.reshape(-1, copies.shape[2]).T, strict=True)
        return np.hstack([_levels(*each) for each in columns]).reshape(*copies.shape[:2], -1)

    def inputs_of(self, variables: Places) -> Places:
        """Without a nominal one's first, which the others determine."""
        own = (np.flatnonzero(self.owners == each) for each in variables)
        return np.concatenate([np.empty(0, np.intp), *(each[len(each) > 1 :] for each in own)])

    def among(self, variables: Places) -> Places:
        """All of their inputs."""
        return np.flatnonzero(np.isin(self.owners, variables))

    def shares(self, child: int, given: Places, environments: Mask) -> Floats:
        """By variable, see `added_shares`."""
        name, *parents = (self.dataset.variables[x] for x in (child, *given))
        efficiency = self._design.efficiency(name, parents)
        least = min(efficiency.slopes.min(), efficiency.level)
        return np.asarray(least * added_shares(self.dataset, name, parents, environments))


class LinearSample(Sample):
    """With the first copy in standard units, centred in its environments."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset, SAMPLE_ROWS)
        self.moments = dataset.moments
        if any(each.kind in ("nominal", "count") for each in dataset.schema):
            self.moments = Moments.from_copies(self.inputs, self.environment_of_row)
        values = (self.inputs[0] - self.inputs[0, 0]) / self.moments.scales
        self.columns = np.ascontiguousarray(less_group_means(values, self.environment_of_row).T)


class LinearTest:
    """Partial correlations within environments, which are weighted by the child's noise.

    Those where its mechanism departs are left out, since one set of slopes would leave a trace of
    its parents there. A p-value is the larger of the plain t test's and that with HC3 errors.
    """

    least = _LEAST_CORRELATION

    def __init__(
        self, sample: LinearSample, child: int, estimate: Estimate, fit: Regression
    ) -> None:
        varies = (fit.totals > 0) & (estimate.share > 0)
        usable = next(
            each
            for each in (varies & ~estimate.shifts.mechanism.clearly, varies, fit.totals > 0)
            if each.any()
        )
        weights = usable * fit.counts * estimate.shifts.precisions
        self._sample, self._moments, self._fit = sample, sample.moments, fit
        self._variable, self._child = child, int(sample.owners.searchsorted(child))
        self._usable, self._weights = usable, weights / weights.sum()

    def variances(self, given: Places) -> Sequence[Floats]:
        """By environment: the variable's, its residual's, and that with it left out."""
        fit = self._fit
        held_out = fit.variances_under(fit.fit_on_others(fit.counts))
        return fit.totals, fit.residual_variances, held_out

    def run(self, given: Places, among: Places) -> Correlations:
        sample = self._sample
        tested, shares = sample.among(among), sample.shares(self._variable, given, self._usable)
        given, shares = sample.inputs_of(given), shares[sample.owners[tested]]
        members = np.append(given, self._child)
        rows = np.tensordot(self._weights, self._moments.covariances[:, members], axes=1)
        variances = self._weights @ self._moments.variances
        slopes = np.linalg.lstsq(rows[:-1, given], rows[:-1])[0]
        left = variances - (rows[:-1] * slopes).sum(axis=0)
        left[left <= _NULL_COLUMN * variances] = np.inf
        values = (rows[-1] - rows[-1, given] @ slopes) / np.sqrt(left * left[self._child])
        values, free_rows = values[tested].clip(-1, 1), (self._moments.counts - 1) @ self._usable
        p = correlation_p(values, free_rows * shares - len(members))
        # The other p-values matter to no caller, which corrects for the number of columns.
        if (doubtful := np.flatnonzero(p * len(p) < _WORTH_CHECKING)).size:
            statistics, freedom = self._robust(
                given, tested[doubtful], slopes, left, values[doubtful]
            )
            p[doubtful] = np.maximum(p[doubtful], fdtrc(1, freedom, statistics * shares[doubtful]))
        return _by_variable(values, p, sample.owners[tested])

    def _robust(
        self, given: Places, columns: Places, slopes: Floats, left: Floats, correlations: Floats
    ) -> tuple[Floats, Floats]:
        """F and its freedom, of each column as one more parent. `left` is what the given leave."""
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
        return correlations**2 / variances, freedom


class DiscreteTest:
    """Score tests in the child's own likelihood, where its mechanism is shared.

    A correlation is the root of the statistic's share of the rows.
    """

    least = _LEAST_CORRELATION

    def __init__(
        self,
        sample: Sample,
        child: int,
        estimate: Estimate,
        configurations: Sequence[Configuration],
    ) -> None:
        self._sample, self._child, self._configurations = sample, child, configurations
        self._is_seen = estimate.share > 0 if estimate.share.any() else estimate.shifts.reference
        shared = estimate.shifts.reference & self._is_seen
        self._usable = shared if shared.any() else self._is_seen

    def _fit(self, given: Places, environments: Mask) -> tuple[Family, Glm]:
        dataset, weights = self._sample.dataset, environments[None].astype(float)
        parents = [dataset.schema[place] for place in given]
        family = imputed_family(dataset, dataset.schema[self._child], parents, weights, SAMPLE_ROWS)
        known = [each for each in self._configurations if each.keys() <= family.values.keys()]
        return family, family.fit(family.inputs(known))

    def variances(self, given: Places) -> Sequence[Floats]:
        """Of the codes, or of a nominal variable's indicators."""
        family, fit = self._fit(given, self._is_seen)
        rows, places = fit.rows, np.arange(len(self._usable))
        held_out = fit.predictors.copy()
        for fold in places[: _FOLDS * bool(len(given))]:
            others = replace(fitted_on(fit, places % _FOLDS != fold), rows=rows)
            own = rows.environments % _FOLDS == fold
            held_out[own] = others.fitted(moves_shared=False).predictors[own]
        is_nominal = family.child.kind == "nominal"
        values = family.child.inputs(rows.cells) if is_nominal else rows.cells[:, None]
        left = (values - rows.likelihood.means(x, fit.shape) for x in (fit.predictors, held_out))
        errors = (less_group_means(each, rows.environments) for each in (values, *left))
        squares = (np.vecdot(x, x) + is_nominal * x.sum(axis=1) ** 2 for x in errors)
        return [rows.sums(each) / np.bincount(rows.environments) for each in squares]

    def run(self, given: Places, among: Places) -> Correlations:
        sample, (family, fit) = self._sample, self._fit(given, self._usable)
        fit, tested, names = fit.for_tests(), sample.among(among), sample.dataset.variables
        terms, owners = sample.inputs[:, :, tested].reshape(-1, len(tested)), sample.owners[tested]
        # A parent may act only in configurations with others.
        for each in self._configurations:
            new = [names.index(name) for name in each.keys() - family.values.keys()]
            if len(new) == 1 and new[0] in owners:
                cells = sample.dataset.completions[:, sample.rows, new[0]].reshape(-1, 1)
                term = inputs_of((), {**family.values, names[new[0]]: cells}, len(terms), [each])
                terms, owners = np.hstack([terms, term]), np.append(owners, new)
        statistics = fit.score_tests(terms)
        values = np.sign(statistics) * np.sqrt(np.abs(statistics) / fit.rows.weights.sum())
        statistics = np.abs(fit.confirmed(terms, statistics, _WORTH_CHECKING / len(owners)))
        p = chdtrc(fit.width, statistics * sample.shares(self._child, given, self._usable)[owners])
        return _by_variable(values.clip(-1, 1), p, owners)


class CurveSample(Sample):
    """With the first copy standardised, and each input's basis functions."""

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset, _CURVE_ROWS)
        means, scales = mean_and_scale(self.inputs[0])
        self.values = (self.inputs[0] - means) / scales
        self.basis = np.dstack([self.values, sigmoids(self.values)])  # (rows, inputs, functions)
        self.is_seen = ~np.isnan(dataset.cells[self.rows])  # (rows, variables)


class CurvedTest:
    """The multiple correlation of the child's residual with those of another column's basis.

    Its sign is that of the straight line between the two residuals. Imputations follow straight
    lines, so only the cells that were seen take part.
    """

    least = LEAST_IF_APPROXIMATE

    def __init__(self, sample: CurveSample, child: int) -> None:
        self._sample, self._child = sample, child

    def _smoother(self, given: Places) -> tuple[Smoother | None, Mask, Floats]:
        """Of the rows in which the child and the given were seen, and the child's inputs there."""
        sample = self._sample
        rows = np.asarray(sample.is_seen[:, [*given, self._child]].all(axis=1))
        values = sample.values[rows]
        environments = np.unique(sample.environment_of_row[rows], return_inverse=True)[1]
        inputs, targets = (
            values[:, sample.inputs_of(given)],
            values[:, sample.owners == self._child],
        )
        return (
            Smoother(inputs, environments) if len(values) >= _FEWEST_ROWS else None,
            rows,
            targets,
        )

    def variances(self, given: Places) -> Sequence[Floats]:
        smoother, rows, targets = self._smoother(given)
        found = np.zeros((3, len(self._sample.counts)))
        if smoother:
            found[:, np.unique(self._sample.environment_of_row[rows])] = smoother.variances(targets)
        return list(found)

    def run(self, given: Places, among: Places) -> Correlations:
        sample, (smoother, rows, targets) = self._sample, self._smoother(given)
        owners = sample.owners[tested := sample.among(among)]
        if not smoother:
            return _by_variable(np.zeros(len(owners)), np.ones(len(owners)), owners)
        basis, is_seen = sample.basis[np.ix_(rows, tested)], sample.is_seen[np.ix_(rows, owners)].T
        theirs = smoother.residuals(basis.reshape(len(basis), -1)).reshape(basis.shape)
        theirs = theirs.transpose(1, 0, 2) * is_seen[..., None]
        # Centring takes one row's worth of each environment's noise, which this factor restores.
        counts = np.bincount(environments := sample.environment_of_row[rows])
        uncentring = np.sqrt(counts / np.maximum(counts - 1, 1))[environments]
        found = [self._test(x, theirs, is_seen, uncentring) for x in smoother.residuals(targets).T]
        values, p = np.hstack(found)
        return _by_variable(values, p, np.tile(owners, len(found)))

    @staticmethod
    def _test(own: Floats, theirs: Floats, is_seen: Mask, uncentring: Floats) -> Correlations:
        covariances, rows = own @ theirs, np.maximum(is_seen.sum(axis=1), 1)
        explained, _ = _quadratic_form(theirs.mT @ theirs, covariances)
        # A score test, with each row's own variance: noise differs between environments.
        products = theirs * (own * uncentring)[:, None]
        statistic, ranks = _quadratic_form(products.mT @ products, covariances)
        free = np.maximum(rows - ranks, 1)
        p = betainc(free / 2, np.maximum(ranks, 1) / 2, np.clip(1 - statistic / rows, 0, 1))
        sizes = np.sqrt(np.clip(explained / (is_seen @ own**2 + np.finfo(float).tiny), 0, 1))
        return Correlations(np.copysign(sizes, covariances[:, 0]), p)


# Each tests one variable against those `among`, in rising order, and ignores a correlation under
# `least`.
IndependenceTest = LinearTest | DiscreteTest | CurvedTest


def correlation_p(values: Floats, freedom: Floats | float) -> Floats:
    """The two-sided t test. With no freedom nothing is significant."""
    return np.where(freedom < 1, 1, betainc(np.maximum(freedom, 1) / 2, 0.5, 1 - values**2))


def _levels(variable: Variable, cells: Floats) -> Floats:
    """Its inputs, with the first level's indicator too."""
    if variable.kind == "nominal":
        return np.asarray(cells[:, None] == variable.codes, float)
    return variable.inputs(cells)


def _by_variable(values: Floats, p: Floats, owners: Places) -> Correlations:
    """Of each variable's tests, the one with the least p-value."""
    order = np.lexsort((-np.abs(values), p, owners))
    _, firsts, counts = np.unique(owners[order], return_index=True, return_counts=True)
    return Correlations(values[order[firsts]], np.minimum(p[order[firsts]] * counts, 1))


def _quadratic_form(matrices: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """vᵀ M⁺ v, and the rank of M."""
    least = _NULL_DIRECTION * np.trace(matrices, axis1=1, axis2=2)[:, None]
    inverses, ranks = pseudo_inverses(matrices, least)
    return quadratic(inverses, vectors), ranks
