"""The table with a row for each cluster, and what only it can show.

Contrasts within clusters say nothing of a variable that is constant there, such as a treatment, nor
of the level of an environment that holds whole clusters. This table has those variables, and each
other variable's level less what its parents' levels explain. No edge may join two such levels,
since hidden traits of the clusters move them together.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.baselines import Adjusted
from dicd_cli.data.clusters import contrasted, group_means, is_nested
from dicd_cli.data.dataset import Dataset, Environment
from dicd_cli.data.options import FEWEST_ROWS
from dicd_cli.data.schema import Variable
from dicd_cli.data.series import labels_of
from dicd_cli.data.steps import of_rows
from dicd_cli.graph.algorithms import descendants
from dicd_cli.graph.constraints import Constraints
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.learners.contract import Task
from dicd_cli.model.estimation import fit_regressions
from dicd_cli.model.fitted import FittedModel
from dicd_cli.model.shifts import Test
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import counted, listed

_LEAST_SPREAD = 0.1  # of the variance that chance alone would give the levels


class _Column(NamedTuple):
    variable: str
    values: Floats  # by group
    is_cause: bool = False  # It is then the whole level, which may cause a constant.


class Between:
    """`graph` was learned on the contrasts. `stated` are the user's rules on the present values."""

    def __init__(
        self, recorded: Dataset, adjusted: Adjusted, graph: Graph, stated: Constraints
    ) -> None:
        assert recorded.clusters is not None
        self._recorded, self._stated, self._graph = recorded, stated, graph
        self._groups, clusters = contrasted(recorded), labels_of(recorded.clusters)
        self._constants = [
            each
            for each in recorded.schema
            if each.name in recorded.constants and not each.is_group
        ]
        self._columns = dict(self._levels(adjusted))
        # A subject that two environments share is still one subject.
        is_whole = all(_agrees(recorded.by_column()[x.name], clusters) for x in self._constants)
        self._units = clusters if is_whole else self._groups

    def _levels(self, adjusted: Adjusted) -> Iterator[tuple[str, _Column]]:
        """By a name that no column has, one for each input."""
        assert adjusted.levels is not None and adjusted.scatter is not None
        owners, levels, stated = np.array(adjusted.owners), adjusted.levels, self._stated
        within = adjusted.scatter.diagonal() / len(self._groups)
        differs = levels.var(axis=0) > _LEAST_SPREAD * within / np.bincount(self._groups).mean()
        causes = [stated.variables.index(each.name) for each in self._constants]
        varying = set(owners[differs])
        for each in (x for x in adjusted.dataset.schema if x.name in varying and not x.is_given):
            # One that is planned alike for every cluster, as the day of a visit is, has no level.
            own = np.flatnonzero((owners == each.name) & differs)
            parents = np.isin(
                owners, [e.source for e in self._graph.edges if e.target == each.name]
            )
            units = np.sqrt(adjusted.scatter.diagonal()[parents, None]) + 1e-100
            products = adjusted.scatter[parents] / units
            slopes = np.linalg.lstsq(products[:, parents] / units.T, products[:, own])[0] / units
            is_log = each.kind == "count" and not each.is_linear
            unit = np.exp(levels[:, own].mean()) if is_log else 1  # from log(1 + x) back to counts
            for number, values in enumerate((levels[:, own] - levels[:, parents] @ slopes).T):
                yield f"{each.name}\t{number}\t", _Column(each.name, values * unit)
            if stated.forbidden[causes, stated.variables.index(each.name)].any():
                for number, values in enumerate(levels[:, own].T):
                    yield f"{each.name}\t\t{number}\t", _Column(each.name, values * unit, True)

    def _table(self, units: Places) -> Dataset | None:
        """None if the units are too few."""
        recorded, environments = self._recorded, self._recorded.environment_of_row
        firsts = np.unique(units, return_index=True)[1]
        names = [each.name for each in recorded.environments]
        if not is_nested(units, environments):
            environments, names = 0 * environments, ["all"]
        if len(firsts) - len(names) < FEWEST_ROWS:
            return None
        columns = {
            x.name: _first_seen(recorded.by_column()[x.name], units) for x in self._constants
        }
        of_group = units[np.unique(self._groups, return_index=True)[1]]
        levels = np.reshape([x.values for x in self._columns.values()], (-1, len(of_group))).T
        columns |= dict(zip(self._columns, group_means(levels, of_group).T, strict=True))
        if not columns:
            return None
        counts = np.bincount(environments[firsts]).tolist()
        table = Dataset(
            schema=(
                *self._constants,
                *(Variable(x, "continuous", (), (x,)) for x in self._columns),
            ),
            columns=tuple(columns),
            environments=tuple(Environment(*each, 0) for each in zip(names, counts, strict=True)),
            cells=np.array(list(columns.values())).T,
            environment_of_row=environments[firsts],
            places=recorded.places[firsts],
            source_rows=recorded.source_rows,
            gaps={x: gaps for x in columns if (gaps := int(np.isnan(columns[x]).sum()))},
        )
        return of_rows(table, np.arange(len(firsts)))

    def _variable(self, name: str) -> str:
        return self._columns[name].variable if name in self._columns else name

    def task(self) -> Task | None:
        """Of finding the edges at the constants, if there are any and enough clusters."""
        table = self._table(self._units) if self._constants else None
        if table is None or len(names := table.variables) < 2:
            return None
        stated = self._stated.among([self._variable(name) for name in names])
        is_level = np.array([name in self._columns for name in names])
        is_cause = np.array([x in self._columns and self._columns[x].is_cause for x in names])
        # A level causes a constant only where the user rules out the reverse.
        may_cause = ~is_level[:, None] | is_cause[:, None] & stated.forbidden.T & ~is_level
        allowed = may_cause & ~is_cause & ~stated.forbidden
        forbidden = ~allowed & ~np.eye(len(names), dtype=bool)
        targeted = np.zeros((len(names), len(table.environments)), bool)
        constraints = Constraints(names, forbidden, stated.required & allowed, targeted)
        return Task(table, constraints, has_own_rules=True)

    def edges(self, found: Graph, has_weights: bool) -> list[Edge]:
        """From the task's graph. The strongest go first, and one that would close a cycle goes."""
        stated, edges = self._stated, list[Edge]()
        places = {name: place for place, name in enumerate(stated.variables)}
        adjacency = np.zeros(stated.forbidden.shape, bool)
        for edge in (edge for edge in self._graph.edges if edge.source in places):
            adjacency[places[edge.source], places[edge.target]] = True
        wide = {each.name for each in self._recorded.schema if each.kind == "nominal"}
        for edge in sorted(found.edges, key=lambda each: -(each.strength or 0)):
            source, target = self._variable(edge.source), self._variable(edge.target)
            cause, effect = places[source], places[target]
            if adjacency[cause, effect] or descendants(adjacency)[effect, cause]:
                continue
            adjacency[cause, effect] = True
            if edge.evidence == "knowledge" and not stated.forbidden[effect, cause]:
                edge = replace(edge, direction="untested", evidence=None)
            if wide & {source, target} or not has_weights:
                edge = replace(edge, weight=edge.strength, low=None, high=None, odds_ratio=None)
            edges.append(replace(edge, source=source, target=target))
        return edges

    def completed(self, model: FittedModel, edges: list[Edge]) -> FittedModel:
        """The model of the contrasts, with the constants, and with the tests of hidden levels."""
        count, table = len(model.environments), self._table(self._groups)
        estimates, mechanisms = dict(model.estimates), dict(model.mechanisms)
        constants = [each for each in self._constants if table and each.name in table.variables]
        names = {each.name for each in constants}

        def parents(name: str) -> list[str]:
            return [e.source for e in edges if e.target == name and e.source in names]

        if is_nested(self._groups, self._recorded.environment_of_row):
            for name, own in model.estimates.items():
                mean, level = Test.empty(count), f"{name}\t0\t"
                if count > 1 and table and level in table.variables:
                    fit = fit_regressions({level: parents(name)}, table, "linear")
                    mean = fit.estimates[level].shifts.mean
                estimates[name] = replace(own, shifts=own.shifts._replace(mean=mean))
        if table and constants:
            fit = fit_regressions({x.name: parents(x.name) for x in constants}, table, "linear")
            if len(table.environments) == count:
                mechanisms, estimates = (
                    {**fit.mechanisms, **mechanisms},
                    {**fit.estimates, **estimates},
                )
            else:
                mechanisms |= {name: x.everywhere(count) for name, x in fit.mechanisms.items()}
        schema = (*constants, *model.schema)
        return replace(model, schema=schema, mechanisms=mechanisms, estimates=estimates)

    def notes(self, was_searched: bool) -> Iterator[Note]:
        if not (names := self._recorded.constants):
            return
        fact = f"Constant within clusters: {listed(names)}."
        clusters = counted(int(self._units.max()) + 1, "cluster")
        if not was_searched:
            message = f"{fact} {clusters} are too few to judge their edges, so they have none."
            yield warning("few-clusters", message, names)
            return
        message = f"{fact} Their edges are judged on the {clusters}, and point away from them"
        yield note("cluster-constants", f"{message} unless your knowledge rules that out.", names)


def _first_seen(cells: Floats, units: Places) -> Floats:
    rows, found = np.flatnonzero(~np.isnan(cells)), np.full(units.max() + 1, np.nan)
    seen, firsts = np.unique(units[rows], return_index=True)
    found[seen] = cells[rows[firsts]]
    return found


def _agrees(cells: Floats, units: Places) -> bool:
    """Whether nine rows in ten have their unit's first value."""
    is_seen = ~np.isnan(cells)
    return bool((cells == _first_seen(cells, units)[units])[is_seen].mean() > 0.9)
