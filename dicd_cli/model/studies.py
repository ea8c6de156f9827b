"""From a dataset and an adjustment set to the rows and covariates that an effect is estimated on.

Beside the set, the covariates hold the environment, and what the variables owe to time.
Rows that lack an adjusted value are left out, and the rest weighted to stand for them.
Where that would lose most rows, the gaps are imputed instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.centring import group_means, less_group_means
from dicd_cli.data.clusters import contrasted, independent_units
from dicd_cli.data.contrasts import Splitter
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import FEWEST_ROWS
from dicd_cli.data.schema import Variable
from dicd_cli.data.series import labels_of
from dicd_cli.errors import InputError
from dicd_cli.model.nuisance import CrossFit, assign_folds
from dicd_cli.model.treatment import Study
from dicd_cli.wording import counted, quoted

_LEAST_COMPLETE = 0.5  # of the rows that have the cause and the outcome
_MOST_COPIES, _MOST_COPIED_ROWS = 5, 50_000
# In a small table the luck of the folds matters, so they are drawn again, to so many rows in all.
_MOST_SPLITS, _SPLIT_ROWS = 3, 6000
_LEAST_CHANCE = 0.05  # of being complete, which bounds a row's weight

# So many of the largest environments get an indicator.
_MOST_INDICATORS = 20
_LARGE_GROUP = 30  # In fewer rows, the share that has a level gives away each row's own.


@dataclass(frozen=True, eq=False)
class Design:
    """`levels` are the cause's places among its own, the reference first. A number has none."""

    dataset: Dataset
    cause: Variable
    outcome: Variable
    levels: Sequence[int]
    seed: int
    _known_weights: dict[bytes, Floats] = field(default_factory=dict, init=False, repr=False)

    def is_imputed(self, adjusted: Sequence[str]) -> bool:
        return bool(self._complete(adjusted).sum() < _LEAST_COMPLETE * self._complete(()).sum())

    def rows(self, adjusted: Sequence[str]) -> Mask:
        return self._complete(() if self.is_imputed(adjusted) else adjusted)

    def studies(self, adjusted: Sequence[str]) -> list[Study]:
        """One for each imputation, or else for each time that the folds are drawn."""
        if (count := int((rows := self.rows(adjusted)).sum())) < FEWEST_ROWS:
            raise InputError(
                f"{quoted(self.cause.name)} and {quoted(self.outcome.name)} are seen together in"
                f" {counted(count, 'usable row')}, and an effect needs {FEWEST_ROWS}."
            )
        self._check_varies(rows)
        copies = int(np.clip(_MOST_COPIED_ROWS // count, 1, _MOST_COPIES))
        tables = self.dataset.completions[: copies if self.is_imputed(adjusted) else 1]
        if (key := rows.tobytes()) not in self._known_weights:  # Many sets leave the same rows.
            self._known_weights[key] = self._weights(rows)
        weights = self._known_weights[key]
        found = [self._study(table, adjusted, rows, weights) for table in tables]
        work = count * len(found[0].outcomes) * max(len(self.levels) - 1, 1) ** 2
        return found if found[1:] else found * int(np.clip(_SPLIT_ROWS // work, 1, _MOST_SPLITS))

    def _check_varies(self, rows: Mask) -> None:
        columns, cause = self.dataset.by_column(), self.cause
        for each in (x for x in self._ends if not np.ptp(columns[x.name][rows])):
            raise InputError(
                f"{quoted(each.name)} has one value in the rows that have all that the effect"
                " needs, so there is nothing to compare."
            )
        if self.levels and cause.codes[self.levels[0]] not in columns[cause.name][rows]:
            raise InputError(
                f"No row with {quoted(cause.levels[self.levels[0]])} in {quoted(cause.name)} has"
                " all that the effect needs. Name another level in --reference."
            )

    def fewest_events(self, adjusted: Sequence[str]) -> int | None:
        """The fewest rows with one level of the cause and one of the outcome, if both have some."""
        if not self.levels or self.outcome.kind not in ("binary", "nominal"):
            return None
        columns, rows = self.dataset.by_column(), self.rows(adjusted)
        if not rows.any():
            return None
        causes, outcomes = (labels_of(columns[each.name][rows]) for each in self._ends)
        width = outcomes.max() + 1
        return int(
            np.bincount(causes * width + outcomes, minlength=(causes.max() + 1) * width).min()
        )

    def plain_slopes(self, adjusted: Sequence[str]) -> Floats:
        """By least squares. They tell quickly which sets would give the most unlike answers."""
        products, owners = self._products
        causes, outcomes = owners == self.cause.name, owners == self.outcome.name
        given = causes | np.isin(owners, adjusted)
        slopes = np.linalg.lstsq(products[np.ix_(given, given)], products[np.ix_(given, outcomes)])
        return np.asarray(slopes[0][causes[given]].ravel())

    @cached_property
    def _products(self) -> tuple[Floats, Floats]:
        """The correlations of all inputs within groups, and the name of each one's variable."""
        blocks = [self._inputs(self.dataset.values, [name]) for name in self.dataset.variables]
        table = less_group_means(np.hstack(blocks), self._groups)
        table /= np.abs(table).max(axis=0) + 1e-300
        return table.T @ table, np.repeat(self.dataset.variables, [x.shape[1] for x in blocks])

    @cached_property
    def is_within_clusters(self) -> bool:
        return self.dataset.clusters is not None and {x.name for x in self._ends}.isdisjoint(
            self.dataset.constants
        )

    @cached_property
    def _groups(self) -> Places:
        dataset = self.dataset
        return contrasted(dataset) if self.is_within_clusters else dataset.environment_of_row

    def _complete(self, adjusted: Sequence[str]) -> Mask:
        names = (self.cause.name, self.outcome.name, *adjusted)
        columns = np.concatenate([self.dataset.columns_of(name) for name in names])
        return np.asarray(~np.isnan(self.dataset.cells[:, columns]).any(axis=1))

    def _inputs(self, table: Floats, names: Sequence[str]) -> Floats:
        dataset, blocks = self.dataset, [table[:, :0]]
        for name in names:
            own, cells = dataset.schema[dataset.variables.index(name)], dataset.columns_of(name)
            is_number = own.kind != "nominal"
            blocks.append(table[:, cells] if is_number else own.inputs(table[:, cells[0]]))
        return np.hstack(blocks)

    @cached_property
    def _indicators(self) -> Floats:
        environments = self.dataset.environment_of_row
        largest = np.argsort(-np.bincount(environments), kind="stable")[1 : _MOST_INDICATORS + 1]
        return np.asarray(environments[:, None] == largest, float)

    def _weights(self, rows: Mask) -> Floats:
        """The inverse of each row's chance to be among them, given the variables with no gaps."""
        if rows.all():
            return np.ones(len(rows))
        dataset = self.dataset
        gappy = dataset.variable_of_column[np.isnan(dataset.cells).any(axis=0)]
        whole = [name for place, name in enumerate(dataset.variables) if place not in gappy]
        covariates = np.hstack([self._inputs(dataset.cells, whole), self._indicators])
        rng, even = np.random.default_rng(self.seed), np.ones(len(rows))
        folds = assign_folds(independent_units(dataset), rows.astype(np.intp), rng)
        fit = CrossFit(covariates, rows[:, None].astype(float), even, folds, self.seed)
        chances = fit.chances(rows)
        return np.asarray(1 / chances[rows].clip(_LEAST_CHANCE * rows.mean()))

    def _study(self, table: Floats, adjusted: Sequence[str], rows: Mask, weights: Floats) -> Study:
        dataset, groups = self.dataset, labels_of(self._groups[rows])
        cause, outcome = (table[rows, dataset.columns.index(x.name)] for x in self._ends)
        covariates = [self._inputs(table, adjusted)[rows], self._indicators[rows]]
        has_indicators = len(dataset.environments) <= _MOST_INDICATORS + 1
        has_indicators &= not self.is_within_clusters
        if self.levels and not has_indicators:  # How often a large group has each level
            inputs = self._inputs(table, [self.cause.name])[rows]
            is_large = np.bincount(groups)[:, None] >= _LARGE_GROUP
            covariates.append(
                np.where(is_large, group_means(inputs, groups), inputs.mean(0))[groups]
            )
        if dataset.times is not None:
            covariates.append(self._trends(adjusted)[rows])
        if self.levels:
            cause = np.argsort(self.levels)[self.cause.level_of(cause)].astype(float)
        if self.outcome.kind == "nominal":
            outcomes = np.asarray(outcome == np.array(self.outcome.codes)[:, None], float)
        elif self.outcome.kind == "binary":
            outcomes = np.asarray(outcome == self.outcome.codes[-1], float)[None]
        else:
            outcomes = outcome[None]
        block, levels = np.hstack(covariates), len(self.levels)
        block, environments = block[:, np.ptp(block, axis=0) > 0], dataset.environment_of_row[rows]
        places = environments, groups, independent_units(dataset)[rows]
        return Study(cause, levels, outcomes, block, weights, *places, has_indicators)

    @property
    def _ends(self) -> tuple[Variable, Variable]:
        return self.cause, self.outcome

    def _trends(self, adjusted: Sequence[str]) -> Floats:
        trends, owners = self._all_trends
        return trends[:, np.isin(owners, [self.cause.name, self.outcome.name, *adjusted])]

    @cached_property
    def _all_trends(self) -> tuple[Floats, Floats]:
        """(rows, inputs), and the name of each one's variable."""
        splitter = Splitter(replace(self.dataset, cells=self.dataset.values, gaps={}))
        owners = np.array(splitter.dataset.variables)[splitter.owners]
        return splitter.trends(splitter.dataset.cells), owners
