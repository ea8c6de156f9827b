"""The table with a row for each cluster.

It has the variables that are constant within clusters, and summaries of the others. A *level* is a
variable's mean, and a *course* its slope over the cluster's time. Both are taken less what the
variable's parents explain, by the coefficients found within clusters.
"""

from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.baselines import Adjusted
from dicd_cli.data.centring import group_means
from dicd_cli.data.clusters import contrasted, first_seen, is_nested
from dicd_cli.data.dataset import Dataset, Environment
from dicd_cli.data.options import FEWEST_ROWS
from dicd_cli.data.schema import Variable
from dicd_cli.data.series import labels_of
from dicd_cli.data.steps import of_rows

_LEAST_SPREAD = 0.1  # of the variance that chance alone would give the levels
_AGREEING = 0.9  # the share of the rows in which a constant must have its cluster's value

Role = Literal["level", "course", "mean"]  # The last is less no parents.


class Summary(NamedTuple):
    variable: str
    role: Role
    number: int = 0  # of the variable's input

    @property
    def name(self) -> str:
        """No column of a table has it, since their names are trimmed."""
        return f" {self.role} {self.number} of {self.variable}"


class Clusters:
    def __init__(self, recorded: Dataset, adjusted: Adjusted) -> None:
        assert recorded.clusters is not None and adjusted.summaries
        self._recorded, self._within = recorded, adjusted.dataset
        self._owners, self._scatter, self._levels, self._courses = adjusted.summaries
        self.groups, clusters = contrasted(recorded), labels_of(recorded.clusters)
        own = (each for each in recorded.schema if each.name in adjusted.constants)
        self.constants = [each for each in own if not each.is_group]
        # A subject that two environments share is still one subject.
        columns = (
            recorded.by_column()[x.name] for x in self.constants if x.name in recorded.constants
        )
        agreements = ((x == first_seen(x, clusters)[clusters])[~np.isnan(x)] for x in columns)
        self.units = clusters if all(x.mean() > _AGREEING for x in agreements) else self.groups
        # An input that is planned alike for every cluster, as the day of a visit is, has no level.
        by_chance = self._scatter.diagonal() / len(self.groups) / np.bincount(self.groups).mean()
        self._differs = self._levels.var(axis=0) > _LEAST_SPREAD * by_chance
        varying = set(self._owners[self._differs]).difference(adjusted.dataset.given)
        self.varying = {each.name: each for each in adjusted.dataset.schema if each.name in varying}
        self.roles: tuple[Role, ...] = ("level",) if self._courses is None else ("level", "course")

    def summaries(self, name: str, role: Role, parents: Collection[str]) -> dict[Summary, Floats]:
        """By group, for each of the variable's inputs."""
        own, inputs = self._inputs(name, () if role == "mean" else parents)
        values = self._levels if self._courses is None or role != "course" else self._courses
        slopes = self._inverse(inputs) @ self._scatter[np.ix_(inputs, own)]
        found = (values[:, own] - values[:, inputs] @ slopes) * self._unit(name)
        return {Summary(name, role, number): each for number, each in enumerate(found.T)}

    def added_variance(self, name: str, parents: Collection[str], cause: Variable) -> float:
        """That of a constant's effect on a level, from the error of the parents' coefficients."""
        own, inputs = self._inputs(name, parents)
        inverse, cross = self._inverse(inputs), self._scatter[np.ix_(inputs, own)]
        noise = (self._scatter[np.ix_(own, own)] - cross.T @ inverse @ cross).trace()
        values = first_seen(self._recorded.by_column()[cause.name], self.groups)
        centred = np.nan_to_num(values - np.nanmean(values))
        moves = centred @ self._levels[:, inputs] / (centred @ centred)
        within = self._within
        rows = len(within.cells) * within.row_weight / within.lag_inflation
        return float(moves @ inverse @ moves * noise / rows * self._unit(name) ** 2)

    def _inputs(self, name: str, parents: Collection[str]) -> tuple[Mask, Mask]:
        return (self._owners == name) & self._differs, np.isin(self._owners, list(parents))

    def _inverse(self, inputs: Mask) -> Floats:
        units = np.outer(*[np.sqrt(self._scatter.diagonal()[inputs]) + 1e-100] * 2)
        return np.asarray(np.linalg.pinv(self._scatter[np.ix_(inputs, inputs)] / units) / units)

    def _unit(self, name: str) -> float:
        """Which takes a change in log(1 + x) back to counts."""
        variable = self.varying[name]
        is_log = variable.kind == "count" and not variable.is_linear
        return float(np.exp(self._levels[:, self._owners == name].mean())) if is_log else 1.0

    def by_unit(self, values: Iterable[Floats], units: Places) -> Floats:
        """(units, columns), from columns by group."""
        of_group = units[np.unique(self.groups, return_index=True)[1]]
        return group_means(np.reshape(list(values), (-1, len(of_group))).T, of_group)

    def table(self, summaries: dict[Summary, Floats], units: Places) -> Dataset | None:
        """None if it would have too few rows, or no column."""
        recorded, environments = self._recorded, self._recorded.environment_of_row
        firsts = np.unique(units, return_index=True)[1]
        names = [each.name for each in recorded.environments]
        if not is_nested(units, environments):
            environments, names = 0 * environments, ["all"]
        if len(firsts) - len(names) < FEWEST_ROWS or not (summaries or self.constants):
            return None
        own = [Variable(each.name, "continuous", (), (each.name,)) for each in summaries]
        cells = [first_seen(recorded.by_column()[each.name], units) for each in self.constants]
        cells += list(self.by_unit(summaries.values(), units).T)
        columns = dict(zip((each.name for each in (*self.constants, *own)), cells, strict=True))
        counts = np.bincount(environments[firsts]).tolist()
        table = Dataset(
            schema=(*self.constants, *own),
            columns=tuple(columns),
            environments=tuple(Environment(*each, 0) for each in zip(names, counts, strict=True)),
            cells=np.array(cells).T,
            environment_of_row=environments[firsts],
            places=recorded.places[firsts],
            source_rows=recorded.source_rows,
            gaps={x: gaps for x in columns if (gaps := int(np.isnan(columns[x]).sum()))},
        )
        return of_rows(table, np.arange(len(firsts)))
