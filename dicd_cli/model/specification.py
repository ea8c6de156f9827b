"""Specification tests: whether each variable is a linear function of its parents plus even noise.

A likelihood margin is evidence of a direction only where that holds. The noise may have any shape,
and each environment its own intercept and variance. A table here is (columns, rows).
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import chain
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtr

from dicd_cli.arrays import Floats
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import even_sample
from dicd_cli.data.steps import logarithms
from dicd_cli.model.curves import mean_and_scale
from dicd_cli.model.fitted import FittedModel
from dicd_cli.notes import named_columns

Test = Literal["discrete", "nonlinear", "heteroscedastic"]

# Of Benjamini and Hochberg's procedure over all tests, and so the chance that a right model fails
# any. At a fixed level, a small table would pass for want of power.
FALSE_DISCOVERY_RATE = 0.03

# A curve with a smaller p-value fails in nearly any table, and is taken out of the other test.
_CLEAR_CURVE = 1e-4

# With enough rows every model fails, so a test must also explain this share of the variance. So
# many rows can just show that share.
_LEAST_SHARE = 0.005
_ROWS = 4000

# No density suits a column that has one value in this share of its rows. A Gaussian has, once it
# is rounded to half of its standard deviation.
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
    sample = _Sample(model, dataset)
    results = {name: sample.test(name, sample.columns) for name in model.mechanisms}
    misfits = _failures(results.values())
    if not (whole := _amount(misfits)):
        return Specification(misfits)
    families = {name: {name, *own.parents} for name, own in model.mechanisms.items()}

    def retested(old: _Results, changed: Set[str], logs: Mapping[str, Floats]) -> _Results:
        columns = {**sample.columns, **logs}
        return old | {x: sample.test(x, columns) for x in old if families[x] & changed}

    # All skewed columns near a misfit at once, since a power law needs both of its ends logged.
    # Then backward elimination.
    near = set().union(*(families[each.variable] for each in misfits if each.p is not None))
    logs = sample.straightened(near)
    results = retested(results, logs.keys(), logs)
    for name in list(logs) if 1 < len(logs) <= _MOST_ELIMINATED else ():
        fewer = {other: column for other, column in logs.items() if other != name}
        without = retested(results, {name}, fewer)
        if _amount(chain(*without.values())) < _amount(chain(*results.values())):
            logs, results = fewer, without
    removed = 1 - _amount(_failures(results.values())) / whole
    if removed < _LEAST_REMOVED:
        return Specification(misfits)
    return Specification(misfits, tuple(x for x in dataset.columns if x in logs), removed)


def _amount(misfits: Iterable[Misfit]) -> float:
    """Of the kinds that a transform can mend."""
    return sum(each.share for each in misfits if each.p is not None)


def _failures(results: Iterable[Sequence[Misfit]]) -> tuple[Misfit, ...]:
    every = [each for own in results for each in own]
    p = np.sort([each.p for each in every if each.p is not None])
    level = p[p <= FALSE_DISCOVERY_RATE * np.arange(1, len(p) + 1) / max(len(p), 1)].max(initial=-1)
    return tuple(x for x in every if x.p is None or (x.p <= level and x.share > _LEAST_SHARE))


class _Sample:
    """Standardised rows, in the order of their environments."""

    def __init__(self, model: FittedModel, dataset: Dataset) -> None:
        environment_of_row = dataset.environment_of_row
        rows = even_sample(environment_of_row, _ROWS)
        # Of very many environments, only every so many are looked at.
        rows = rows[environment_of_row[rows] % max(len(rows) // _ROWS, 1) == 0]
        rows = rows[environment_of_row[rows].argsort(kind="stable")]
        self._model = model
        self._environments, self._starts, self._counts = np.unique(
            environment_of_row[rows], return_index=True, return_counts=True
        )
        self._logged = named_columns(dataset.note_records, "logarithms")
        self._recorded = {name: cells[rows] for name, cells in dataset.by_column().items()}
        self.columns = {name: _standardised(cells) for name, cells in self._recorded.items()}

    def straightened(self, names: Set[str]) -> dict[str, Floats]:
        """The standardised logarithms of the positive, skewed columns, the least skewed first."""
        found = []
        for name in names - self._logged:
            if (cells := self._recorded[name]).min() >= 0 and cells.any():
                logs = _standardised(logarithms(cells))
                before, after = self._skewness(self.columns[name]), self._skewness(logs)
                if before - abs(after) > _LEAST_SKEWNESS:
                    found.append((before, name, logs))
        return {name: logs for _, name, logs in sorted(found)}

    def test(self, name: str, columns: Mapping[str, Floats]) -> list[Misfit]:
        """Each test of one mechanism, whether it fails or not."""
        parents, child, starts = self._model.mechanisms[name].parents, columns[name], self._starts
        is_held = np.maximum.reduceat(child, starts) == np.minimum.reduceat(child, starts)
        counted = (~is_held).repeat(self._counts)
        if not counted.any():
            return []
        ties = np.unique(child[counted], return_counts=True)[1].max()
        if ties - 1 > _TIED_SHARE * counted.sum():
            return [Misfit(name, "discrete", float(ties / counted.sum()))]
        if not parents:
            return []

        table = np.array([columns[each] for each in (*parents, name)])
        within = self._centred(table) * counted
        inputs = table[:-1]
        if len(parents) > 1:  # The fitted values stand for all sums and products of the parents.
            slopes = np.linalg.lstsq(within[:-1] @ within[:-1].T, within[:-1] @ within[-1])[0]
            inputs = np.vstack([inputs, _standardised(slopes @ inputs)])
        inputs = np.tanh(inputs / 2)  # bounded, so that no few rows decide a test
        squares = inputs * inputs
        terms = np.vstack([inputs, squares, squares * inputs, inputs[:-1] * inputs[-1]])
        terms = self._centred(terms) * counted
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
