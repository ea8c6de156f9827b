"""The table with a row for each cluster, and what only it can show.

Contrasts within clusters say nothing of a variable that is constant there, such as a treatment, nor
of the level of an environment that holds whole clusters. This table has those variables, and each
other variable's level less what its parents' levels explain. No edge may join two such levels,
since hidden traits of the clusters move them together.
"""

from collections.abc import Callable, Collection, Iterator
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
from dicd_cli.learners.contract import Confounding, Directions, Fit, Task
from dicd_cli.model.estimation import fit_regressions
from dicd_cli.model.fitted import FittedModel
from dicd_cli.model.shifts import Test
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import counted, listed

_LEAST_SPREAD = 0.1  # of the variance that chance alone would give the levels

# A reversal must gain this much, the AIC's penalty. One reversal may allow the next along a chain.
_LEAST_GAIN, _TIE_ROUNDS = 2.0, 4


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
        # A subject that two environments share is still one subject.
        is_whole = all(_agrees(recorded.by_column()[x.name], clusters) for x in self._constants)
        self._units = clusters if is_whole else self._groups
        assert adjusted.levels is not None and adjusted.scatter is not None
        self._owners = np.array(adjusted.owners)
        self._levels, self._scatter = adjusted.levels, adjusted.scatter
        # An input that is planned alike for every cluster, as the day of a visit is, has no level.
        by_chance = self._scatter.diagonal() / len(self._groups) / np.bincount(self._groups).mean()
        self._differs = self._levels.var(axis=0) > _LEAST_SPREAD * by_chance
        varying = set(self._owners[self._differs])
        own = (x for x in adjusted.dataset.schema if x.name in varying and not x.is_given)
        self._columns = {name: column for each in own for name, column in self._columns_of(each)}

    def _unexplained(self, name: str, parents: Collection[str]) -> Floats:
        """(groups, inputs): its levels less its parents', by the slopes within clusters."""
        own, inputs = (self._owners == name) & self._differs, np.isin(self._owners, list(parents))
        units = np.sqrt(self._scatter.diagonal()[inputs, None]) + 1e-100
        products = self._scatter[inputs] / units
        slopes = np.linalg.lstsq(products[:, inputs] / units.T, products[:, own])[0] / units
        return np.asarray(self._levels[:, own] - self._levels[:, inputs] @ slopes)

    def _columns_of(self, variable: Variable) -> Iterator[tuple[str, _Column]]:
        """By a name that no column of a table has, one for each input."""
        name, stated = variable.name, self._stated
        whole = self._unexplained(name, ())
        is_log = variable.kind == "count" and not variable.is_linear
        unit = np.exp(whole.mean()) if is_log else 1  # from log(1 + x) back to counts
        parents = [edge.source for edge in self._graph.edges if edge.target == name]
        for number, values in enumerate(self._unexplained(name, parents).T):
            yield f"{name}\t{number}\t", _Column(name, values * unit)
        causes = [stated.variables.index(each.name) for each in self._constants]
        if stated.forbidden[causes, stated.variables.index(name)].any():
            for number, values in enumerate(whole.T):
                yield f"{name}\t\t{number}\t", _Column(name, values * unit, True)

    def with_ties_broken(self, fit: Fit, known: Confounding) -> Fit | None:
        """With those undecided arrows reversed that spare the constants an edge, if any.

        A treatment that moves x, and y only through x, would need an edge to each under y -> x.
        """
        table = self._table(self._units) if self._constants else None
        if table is None or fit.directions is None:
            return None
        margins, cut, confounded = fit.directions
        margins, confounded = margins.copy(), None if confounded is None else confounded.copy()
        places = {name: place for place, name in enumerate(fit.graph.nodes)}
        parents: dict[str, set[str]] = {name: set() for name in places}
        for edge in (*fit.graph.edges, *known.edges):
            parents[edge.target].add(edge.source)
        score, edges = self._scorer(table), list(fit.graph.edges)
        for number in list(range(len(edges))) * _TIE_ROUNDS:
            cause, effect = edges[number].source, edges[number].target
            ends, shared = (places[cause], places[effect]), parents[cause]
            is_free = not known.task.constraints.forbidden[ends[::-1]]
            # Only an edge whose ends have the same other parents can be reversed alone.
            if not (is_free and margins[ends] <= cut and parents[effect] == shared | {cause}):
                continue
            gain = score(cause, shared) + score(effect, shared | {cause})
            gain -= score(effect, shared) + score(cause, shared | {effect})
            if gain > margins[ends] + _LEAST_GAIN:
                edges[number] = replace(edges[number], source=effect, target=cause)
                parents[cause], parents[effect] = shared | {effect}, shared
                margins[ends[::-1]] = 0 - margins[ends]
                if confounded is not None:
                    confounded[ends[::-1]] = confounded[ends]
        if tuple(edges) == fit.graph.edges:
            return None
        graph = replace(fit.graph, edges=tuple(edges))
        return replace(fit, graph=graph, directions=Directions(margins, cut, confounded))

    def _scorer(self, table: Dataset) -> Callable[[str, Collection[str]], float]:
        """What the constants cost a level: for each, its gain or else the penalty of an edge."""
        environments, of_group = table.environment_of_row, self._units_of_groups(self._units)

        def centred(values: Floats) -> Floats:
            return np.asarray(values - group_means(values, environments)[environments])

        own = (x for x in self._constants if x.name in table.variables)
        blocks = [x.inputs(table.values[:, table.columns.index(x.name)]) for x in own]
        inputs = centred(np.hstack([np.empty((len(environments), 0)), *blocks]))
        inverse, free = np.linalg.pinv(inputs.T @ inputs), table.moments.free_rows - inputs.shape[1]

        def score(name: str, parents: Collection[str]) -> float:
            levels = centred(group_means(self._unexplained(name, parents), of_group))
            slopes = inverse @ inputs.T @ levels
            noise = np.square(levels - inputs @ slopes).sum(axis=0) / max(free, 1)
            gains = np.square(slopes) / (np.outer(inverse.diagonal(), noise) + 1e-300)
            return float(gains.clip(max=2 * np.log(len(environments))).sum())

        return score

    def _units_of_groups(self, units: Places) -> Places:
        return units[np.unique(self._groups, return_index=True)[1]]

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
        of_group = self._units_of_groups(units)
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
