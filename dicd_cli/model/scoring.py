"""How far each row departs from each mechanism, in one form for every kind of variable.

A discrete variable has a generalised residual: the mean normal score of its level's interval in the
predicted distribution. That is 0 on average whatever the parents, and as
large as a Gaussian residual of the same rarity. A nominal variable has one for each level.

The mechanisms are applied to the values as recorded. A trend or a cluster's level that was
estimated afresh would absorb the very change that is sought.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.schema import Variable
from dicd_cli.model.fitted import FittedModel, inputs_of
from dicd_cli.model.likelihoods import Multinomial, likelihood_of

_LEAST_CHANCE = 1e-12  # It bounds a normal score by 7.
_NARROW = 1e-6  # The middle of a narrower interval serves for its mean.


@dataclass(frozen=True)
class Clock:
    """The functions of time that a residual may follow: a line, and the harmonics of cycles."""

    step: float = 1.0
    has_dates: bool = False
    origin: float = 0.0
    has_trend: bool = False
    periods: Floats = field(default_factory=lambda: np.empty(0))  # each harmonic's own

    def terms(self, times: Floats) -> Floats:
        """(rows, terms)"""
        elapsed = (times - self.origin)[:, None]
        angles = 2 * np.pi * elapsed / self.periods
        return np.hstack([elapsed[:, : self.has_trend], np.cos(angles), np.sin(angles)])


class Family(NamedTuple):
    """A node's rows, with NaN where a cell is needed and lacking."""

    terms: Floats  # (rows, terms): the inputs of its measured parents, and then those of the clock
    is_other: Mask  # (inputs,): whether it is of another variable, and no earlier value of its own
    values: Floats  # (rows, channels)
    residuals: Floats  # (rows, channels)


class Scorer:
    """Of a table's `columns`, which are in the model's codes and have its earlier values.

    `sources` are those of each computed column, which has no mechanism and is its own residual.
    """

    def __init__(
        self,
        model: FittedModel,
        sources: Mapping[str, Sequence[str]],
        columns: Mapping[str, Floats],
        environments: Places,
        clock: Floats,
    ) -> None:
        self._model, self._sources, self._environments = model, sources, environments
        self._values, self._clock = model.complete(columns, environments)[0], clock
        self._variables = {each.name: each for each in model.schema}

    def family(self, name: str) -> Family:
        model, cells = self._model, self._values[name][:, :1]
        if name in self._sources:
            inputs = np.hstack([self._values[each] for each in self._sources[name]])
            is_other = np.ones(inputs.shape[1], bool)
            return Family(np.hstack([inputs, self._clock]), is_other, cells, cells)
        mechanism = model.mechanisms[name]
        parents = [self._variables[x] for x in mechanism.parents if x in self._variables]
        inputs = inputs_of(parents, self._values, len(cells))
        predictors = model.predictors(name, self._values, self._environments)
        values, residuals = cells, cells - predictors
        if mechanism.kind != "continuous":
            values, residuals = _discrete(self._variables[name], cells, predictors, mechanism.shape)
        widths = [x.width * self._values[x.name].shape[1] for x in parents]
        is_other = np.array([x.source != name for x in parents], bool).repeat(widths)
        return Family(np.hstack([inputs, self._clock]), is_other, values, residuals)


def _discrete(
    variable: Variable, cells: Floats, predictors: Floats, shape: Floats
) -> tuple[Floats, Floats]:
    """Its values and its residuals."""
    rows = ~np.isnan(cells + predictors).any(axis=1)
    likelihood, own, predictors = likelihood_of(variable), cells[rows], predictors[rows]
    if isinstance(likelihood, Multinomial):
        values = np.where(np.isnan(cells), np.nan, cells == variable.codes)
        chances, is_level = np.exp(likelihood.of_levels(predictors)), values[rows] == 1
        above, width = np.where(is_level, 0, chances), np.where(is_level, chances, 1 - chances)
    else:
        values, above = (
            variable.inputs(cells[:, 0]),
            likelihood.chances_above(own, predictors, shape),
        )
        width = np.exp(likelihood.log_probabilities(own[:, 0], predictors, shape))[:, None]
    residuals = np.full(values.shape, np.nan)
    residuals[rows] = _mean_score(above, width)
    return values, residuals


def _mean_score(above: Floats, width: Floats) -> Floats:
    """A standard normal's mean in the interval of this chance, which leaves so much above it."""

    def density(chance: Floats) -> Floats:
        return np.asarray(np.exp(-(ndtri(chance.clip(0, 1)) ** 2) / 2) / np.sqrt(2 * np.pi))

    means = (density(above + width) - density(above)) / np.maximum(width, _NARROW)
    if (is_narrow := width < _NARROW).any():
        middles = (above + width / 2)[is_narrow]
        means[is_narrow] = -ndtri(middles.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE))
    return np.asarray(means)


def moments_by(groups: Places, count: int, table: Floats) -> tuple[Floats, Floats, Floats]:
    """Each group's rows, means and scatter matrix. The groups rise, and the table has no gaps."""
    counts, width = np.bincount(groups, minlength=count), table.shape[1]
    means, scatters = np.zeros((count, width)), np.zeros((count, width, width))
    ends = counts.cumsum()
    for group in np.flatnonzero(counts).tolist():
        block = table[ends[group] - counts[group] : ends[group]]
        means[group] = np.ones(len(block)) @ block / len(block)
        scatters[group] = (centred := block - means[group]).T @ centred
    return counts.astype(float), means, scatters
