"""Specification tests: whether each variable is a linear function of its parents plus even noise.

A likelihood margin is evidence of a direction only where that holds. The noise may have any shape,
and each environment its own intercept and variance. A discrete variable has the tests of
`discrete_specification`. An imputed cell would hide a curve, so a test takes only the rows in which
the variable and its parents were seen. A table here is (columns, rows).
"""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.rescaling import logarithms
from dicd_cli.data.sampling import even_sample
from dicd_cli.deadlines import paced
from dicd_cli.model.curves import bounded, curve_terms, mean_and_scale
from dicd_cli.model.discrete import Family
from dicd_cli.model.discrete_specification import discrete_tests
from dicd_cli.model.fitted import FittedModel
from dicd_cli.model.gaps import seen
from dicd_cli.notes import named_columns

Test = Literal["discrete", "nonlinear", "heteroscedastic", "distribution"]

# Of Benjamini and Hochberg's procedure over all tests, and so the chance that a right model fails
# any. At a fixed level, a small table would pass for want of power.
FALSE_DISCOVERY_RATE = 0.03

# A curve with a smaller p-value fails in nearly any table, and is taken out of the other test.
_CLEAR_CURVE = 1e-4

# With enough rows every model fails, so a test must also explain this share of the variance. So
# many rows can just show that share.
_LEAST_SHARE = 0.005
_ROWS = 4000

# Gaps that follow a variable's value bend the rows that are left, and the imputed rows undo that.
# A real misfit is only diluted by them, and must keep this much of what that leaves of its share.
_LEAST_KEPT = 0.5

# With fewer complete rows nothing is tested.
_FEWEST_ROWS = 10

# No density suits a continuous column that has one value in this share of its rows. A Gaussian
# has, once it is rounded to half of its standard deviation.
_TIED_SHARE = 0.2

# An environment's noise variance is drawn towards the pooled one, as if by so many rows.
_PRIOR_ROWS = 5

# Residuals are winsorised at so many standard deviations, so that long tails keep the level.
_CLIP = 3.0

# A logarithm is tried where it takes this much off a column's skewness, and the logarithms are
# advised if they remove this share of the misfit. To bound the work, only among so few columns is
# each one's need tested.
_LEAST_SKEWNESS = 0.25
_LEAST_REMOVED = 0.5
_MOST_ELIMINATED = 6

# An allowance for rounding: with less of its variance left, a term is linear in the parents.
_NEGLIGIBLE = 1e-8
_TINY = 1e-300


@dataclass(frozen=True)
class Misfit:
    """A test that a variable's mechanism fails.

    `share` is of the variance that the test explains, or of the rows with the commonest value.
    """

    variable: str
    test: Test
    share: float
    p: float | None = None


class _Score(NamedTuple):
    share: float
    p: float


_Results = dict[str, list[Misfit]]  # every test, by variable


class Specification(NamedTuple):
    misfits: tuple[Misfit, ...] = ()
    logs: tuple[str, ...] = ()  # the columns whose logarithms would remove most of the misfit
    removed: float = 0.0  # which share of it they would remove


def check_specification(model: FittedModel, dataset: Dataset) -> Specification:
    """Of a model with linear links."""
    families = {name: {name, *own.parents} for name, own in model.mechanisms.items()}

    @cache
    def sample_of(gapped: frozenset[str]) -> _Sample | None:
        is_seen = seen(dataset, list(gapped))
        return _Sample(model, dataset, is_seen) if is_seen.sum() >= _FEWEST_ROWS else None

    def tested(name: str, logs: Set[str]) -> list[Misfit]:
        sample, whole = (
            sample_of(frozenset(families[name] & dataset.gaps.keys())),
            sample_of(frozenset()),
        )
        if not (sample and whole):
            return []
        found = [_discounted(each, dataset.row_weight) for each in sample.test(name, logs)]
        # An imputed cell need not be positive, so it has no logarithm.
        if sample.share == 1 or logs & families[name] or not _failures([found]):
            return found
        kept = {each.test: each.share / sample.share**2 for each in whole.test(name, logs)}
        return [
            replace(x, p=1.0)
            if x.p is not None and kept.get(x.test, 1) < _LEAST_KEPT * x.share
            else x
            for x in found
        ]

    def retested(old: _Results, changed: Set[str], logs: Set[str]) -> _Results:
        names = [name for name, own in families.items() if not changed.isdisjoint(own)]
        return old | {name: tested(name, logs) for name in paced(names)}

    results = retested({}, families.keys(), set())
    misfits = _failures(results.values())
    if not (whole := _amount(misfits)):
        return Specification(misfits)

    # All skewed columns near a misfit at once, since a power law needs both of its ends logged.
    # Then backward elimination.
    near = set().union(*(families[each.variable] for each in misfits if each.p is not None))
    near -= named_columns(dataset.note_records, "logarithms")
    samples = {name: sample_of(frozenset({name} & dataset.gaps.keys())) for name in near}
    skewed = {name: sample.mendable_skewness(name) for name, sample in samples.items() if sample}
    logs = [
        name for skewness, name in sorted(zip(skewed.values(), skewed, strict=True)) if skewness
    ]
    results = retested(results, set(logs), set(logs))
    for name in logs if 1 < len(logs) <= _MOST_ELIMINATED else ():
        fewer = [other for other in logs if other != name]
        without = retested(results, {name}, set(fewer))
        if _amount(chain(*without.values())) < _amount(chain(*results.values())):
            logs, results = fewer, without
    removed = 1 - _amount(_failures(results.values())) / whole
    if removed < _LEAST_REMOVED:
        return Specification(misfits)
    return Specification(misfits, tuple(x for x in dataset.columns if x in logs), removed)


def _discounted(misfit: Misfit, row_weight: float) -> Misfit:
    """With the p-value of rows that each count for so much."""
    if misfit.p is None or row_weight == 1:
        return misfit
    return replace(misfit, p=float(2 * ndtr(ndtri(misfit.p / 2) * row_weight**0.5)))


def _amount(misfits: Iterable[Misfit]) -> float:
    """Of the kinds that a transform can mend."""
    return sum(each.share for each in misfits if each.p is not None)


def _failures(results: Iterable[Sequence[Misfit]]) -> tuple[Misfit, ...]:
    every = [each for own in results for each in own]
    p = np.sort([each.p for each in every if each.p is not None])
    level = p[p <= FALSE_DISCOVERY_RATE * np.arange(1, len(p) + 1) / max(len(p), 1)].max(initial=-1)
    return tuple(x for x in every if x.p is None or (x.p <= level and x.share > _LEAST_SHARE))


class _Sample:
    """Some of the rows that are marked as seen, in the order of their environments."""

    def __init__(self, model: FittedModel, dataset: Dataset, is_seen: Mask) -> None:
        environment_of_row, rows = dataset.environment_of_row, np.flatnonzero(is_seen)
        rows = rows[even_sample(environment_of_row[rows], _ROWS)]
        # Of very many environments, only every so many are looked at.
        rows = rows[environment_of_row[rows] % max(len(rows) // _ROWS, 1) == 0]
        rows = rows[environment_of_row[rows].argsort(kind="stable")]
        self._model = model
        self._environments, self._starts, self._counts = np.unique(
            environment_of_row[rows], return_index=True, return_counts=True
        )
        self.share, self._rows = is_seen.mean(), rows
        self._cells = dict(zip(dataset.columns, dataset.values.T, strict=True))
        self._inputs = cache(self._standardised_inputs)
        self._variables = {each.name: each for each in dataset.schema}

    def _column(self, name: str, is_logged: bool) -> Floats:
        cells = self._cells[name][self._rows]
        return logarithms(cells) if is_logged else cells

    def _standardised_inputs(self, name: str, is_logged: bool) -> list[Floats]:
        inputs = self._variables[name].inputs(self._column(name, is_logged))
        return list(map(_standardised, inputs.T))

    def mendable_skewness(self, name: str) -> float:
        """That of a positive, continuous column whose logarithm is clearly less skewed, or 0."""
        cells = self._column(name, False)
        if self._variables[name].is_discrete or cells.min() < 0 or not cells.any():
            return 0.0
        before, after = (self._skewness(_standardised(x)) for x in (cells, logarithms(cells)))
        return before if before - abs(after) > _LEAST_SKEWNESS else 0.0

    def test(self, name: str, logs: Set[str]) -> list[Misfit]:
        """Each test of one mechanism, whether it fails or not. `logs` are taken as logarithms."""
        mechanism, child = self._model.mechanisms[name], self._variables[name]
        members = (*mechanism.parents, name)
        if not child.is_discrete:
            table = np.array([x for each in members for x in self._inputs(each, each in logs)])
            return self._test_continuous(name, table)
        environments = np.arange(len(self._counts)).repeat(self._counts)
        is_shared = self._model.estimates[name].shifts.reference[self._environments]
        if is_shared @ self._counts < _FEWEST_ROWS:
            return []
        parents = [self._variables[each] for each in mechanism.parents]
        values = {each: self._column(each, each in logs)[:, None] for each in members}
        family = Family(child, parents, values, environments, 1.0 * is_shared[environments])
        return [Misfit(name, *each) for each in discrete_tests(family, mechanism.configurations)]

    def _test_continuous(self, name: str, table: Floats) -> list[Misfit]:
        """`table` has the standardised inputs, and then the child."""
        parents, child, starts = table[:-1], table[-1], self._starts
        is_held = np.maximum.reduceat(child, starts) == np.minimum.reduceat(child, starts)
        counted = (~is_held).repeat(self._counts)
        if not counted.any():
            return []
        ties = np.unique(child[counted], return_counts=True)[1].max()
        if ties - 1 > _TIED_SHARE * counted.sum():
            return [Misfit(name, "discrete", float(ties / counted.sum()))]
        if not len(parents):
            return []

        within = self._centred(table) * counted
        inputs = parents
        if len(parents) > 1:  # The fitted values stand for all sums and products of the parents.
            slopes = np.linalg.lstsq(within[:-1] @ within[:-1].T, within[:-1] @ within[-1])[0]
            inputs = np.vstack([inputs, _standardised(slopes @ inputs)])
        terms = self._centred(curve_terms(bounded(inputs))) * counted
        left = self._partialled(name, within[:-1], np.vstack([terms, within[-1]]))
        curves = left[:-1][_squares(left[:-1]) > _NEGLIGIBLE * _squares(terms)]
        residuals, deviations = left[-1], self._deviations(left[-1]) * counted
        free = counted.sum() - (~is_held).sum()
        uneven = self._spread_test(residuals, deviations, terms[: 2 * len(inputs)], free)

        # Ramsey's test. Uneven noise would pass for a curve, unless each row brings its variance.
        clipped = residuals.clip(-_CLIP * deviations, _CLIP * deviations)
        variances = clipped**2 if uneven.p < FALSE_DISCOVERY_RATE else deviations**2
        variances *= (clipped @ clipped) / max(variances.sum(), _TINY)
        curved = _score_test(
            clipped, curves, variances * counted.sum() / max(free - len(parents), 1)
        )
        # A curve would pass for uneven noise, too.
        if curved.p < _CLEAR_CURVE and uneven.p < FALSE_DISCOVERY_RATE:
            residuals = _less_fit(residuals[None], curves)[0]
            uneven = self._spread_test(residuals, deviations, terms[: 2 * len(inputs)], free)
        return [Misfit(name, "nonlinear", *curved), Misfit(name, "heteroscedastic", *uneven)]

    def _spread_test(
        self, residuals: Floats, deviations: Floats, terms: Floats, free: int
    ) -> _Score:
        """Glejser's test, on log(1 + u²) since long tails would dominate |u|.

        Under skewed noise an error in the slopes would move that, so its linear part is taken out.
        """
        counted = deviations > 0
        u = np.divide(residuals, deviations, np.zeros_like(residuals), where=counted)
        sizes = np.log1p(u * u) - (2 * u / (1 + u * u)).mean() * u
        sizes = self._centred(sizes[None])[0] * counted
        return _score_test(sizes, terms, counted * (sizes @ sizes / free))

    def _centred(self, table: Floats) -> Floats:
        means = np.add.reduceat(table, self._starts, axis=1) / self._counts
        return np.asarray(table - means.repeat(self._counts, axis=1))

    def _skewness(self, column: Floats) -> float:
        """Within environments."""
        values = _standardised(self._centred(column[None])[0])
        return float((values * values) @ values / len(values))

    def _partialled(self, name: str, parents: Floats, targets: Floats) -> Floats:
        """Less their regressions on the parents, in which each changed mechanism stands apart."""
        changed = ~self._model.estimates[name].shifts.reference[self._environments]
        own = list(map(slice, self._starts[changed], (self._starts + self._counts)[changed]))
        for rows in (*own, ~changed.repeat(self._counts)) if own else (slice(None),):
            targets[:, rows] = _less_fit(targets[:, rows], parents[:, rows])
        return targets

    def _deviations(self, residuals: Floats) -> Floats:
        """Of the noise in each row's environment."""
        squares = residuals * residuals
        sums = np.add.reduceat(squares, self._starts) + _PRIOR_ROWS * squares.mean()
        return np.asarray(np.sqrt(sums / (self._counts + _PRIOR_ROWS)).repeat(self._counts))


def _score_test(target: Floats, terms: Floats, variances: Floats) -> _Score:
    """The most of the target's variance that one term explains, and a p-value for all of them.

    `variances` are the target's, by row. The p-value is the least of the terms', with Bonferroni's
    correction.
    """
    products, squares = np.square(terms @ target), terms * terms
    shares = products / (squares.sum(axis=1) * (target @ target)).clip(_TINY)
    statistic = (products / (squares @ variances).clip(_TINY)).max(initial=0)
    p = 2 * max(len(terms), 1) * ndtr(-np.sqrt(statistic))
    return _Score(float(shares.max(initial=0)), min(float(p), 1.0))


def _less_fit(targets: Floats, inputs: Floats) -> Floats:
    """The residuals of least squares."""
    return np.asarray(
        targets - np.linalg.lstsq(inputs @ inputs.T, inputs @ targets.T)[0].T @ inputs
    )


def _squares(table: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->i", table, table))


def _standardised(column: Floats) -> Floats:
    (mean,), (scale,) = mean_and_scale(column[:, None])
    return np.asarray((column - mean) / scale)
