"""What only the differences between clusters can show.

Contrasts within clusters say nothing of a variable that is constant there, such as a treatment, nor
of the level of an environment that holds whole clusters. Both are judged on the table of clusters.
No edge may join two of its summaries, since hidden traits of the clusters move those together.
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.data.baselines import Adjusted
from dicd_cli.data.centring import less_group_means
from dicd_cli.data.cluster_table import Clusters, Role, Summary
from dicd_cli.data.clusters import is_nested
from dicd_cli.data.dataset import Dataset
from dicd_cli.graph.algorithms import descendants
from dicd_cli.graph.constraints import Constraints
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.learners.contract import Confounding, Directions, Fit, Task
from dicd_cli.learners.settings import USUAL_SPARSITY
from dicd_cli.model.changes import with_weights
from dicd_cli.model.coefficients import NORMAL_ERRORS
from dicd_cli.model.estimation import fit_regressions
from dicd_cli.model.fitted import FittedModel
from dicd_cli.model.shifts import Test
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import counted, listed

# A reversal must gain this much, the AIC's penalty. One reversal may allow the next along a chain.
_LEAST_GAIN, _TIE_ROUNDS = 2.0, 4


class Between:
    """`graph` was learned on the contrasts. `stated` are the user's rules on the present values."""

    def __init__(
        self, recorded: Dataset, adjusted: Adjusted, graph: Graph, stated: Constraints
    ) -> None:
        self._recorded, self._stated, self._graph = recorded, stated, graph
        self._constants = adjusted.constants
        self._clusters = clusters = Clusters(recorded, adjusted)
        self._places = places = {name: place for place, name in enumerate(stated.variables)}
        constants = [places[each.name] for each in clusters.constants]
        self._summaries: dict[Summary, Floats] = {}
        for name in clusters.varying:
            # A variable's mean may cause a constant only where the user rules out the reverse.
            may_cause = stated.forbidden[constants, places[name]].any()
            roles: tuple[Role, ...] = (*clusters.roles, "mean") if may_cause else clusters.roles
            for role in roles:
                self._summaries |= clusters.summaries(name, role, self._parents(name))
        self._named = {each.name: each for each in self._summaries}

    def _parents(self, name: str) -> list[str]:
        return [edge.source for edge in self._graph.edges if edge.target == name]

    def _variable(self, name: str) -> str:
        return self._named[name].variable if name in self._named else name

    @cached_property
    def _table(self) -> Dataset | None:
        """If there are constants, and enough clusters."""
        clusters = self._clusters
        return clusters.table(self._summaries, clusters.units) if clusters.constants else None

    def task(self) -> Task | None:
        """Of finding the edges at the constants."""
        if (table := self._table) is None or len(names := table.variables) < 2:
            return None
        stated = self._stated.among([self._variable(name) for name in names])
        roles = np.array([self._named[x].role if x in self._named else "" for x in names])
        is_constant, is_mean = roles == "", roles == "mean"
        may_cause = is_constant[:, None] | is_mean[:, None] & stated.forbidden.T & is_constant
        allowed = may_cause & ~is_mean & ~stated.forbidden
        forbidden = ~allowed & ~np.eye(len(names), dtype=bool)
        required = stated.required & allowed & (roles != "course")
        targeted = np.zeros((len(names), len(table.environments)), bool)
        return Task(table, Constraints(names, forbidden, required, targeted), has_own_rules=True)

    def edges(self, found: Graph, has_weights: bool) -> list[Edge]:
        """From the task's graph. The strongest go first, and one that would close a cycle goes."""
        stated, places, edges = self._stated, self._places, list[Edge]()
        adjacency = np.zeros(stated.forbidden.shape, bool)
        for edge in (edge for edge in self._graph.edges if edge.source in places):
            adjacency[places[edge.source], places[edge.target]] = True
        wide = {each.name for each in self._recorded.schema if each.kind == "nominal"}
        for edge in sorted(found.edges, key=lambda each: -(each.strength or 0)):
            source, target = self._variable(edge.source), self._variable(edge.target)
            cause, effect = places[source], places[target]
            if adjacency[cause, effect] or descendants(adjacency)[effect, cause]:
                continue
            if self._is_chance_course(edge):
                continue
            if not has_weights or wide & {source, target}:
                edge = replace(edge, weight=edge.strength, low=None, high=None, odds_ratio=None)
            elif edge.target in self._named:
                if (weighed := self._on_level(edge, found)) is None:
                    continue
                edge = weighed
            if edge.evidence == "knowledge" and not stated.forbidden[effect, cause]:
                edge = replace(edge, direction="untested", evidence=None)
            adjacency[cause, effect] = True
            edges.append(replace(edge, source=source, target=target))
        return edges

    def _is_chance_course(self, edge: Edge) -> bool:
        """Courses are searched only once the rows show one, so they pay the rows' penalty."""
        if edge.target not in self._named or self._named[edge.target].role != "course":
            return False
        clusters, rows = int(self._clusters.units.max()) + 1, len(self._recorded.cells)
        return (edge.strength or 0) ** 2 < -math.expm1(-USUAL_SPARSITY * math.log(rows) / clusters)

    def _on_level(self, edge: Edge, found: Graph) -> Edge | None:
        """With its effect on the level, which is the average one over the clusters' times.

        None if that is its only effect, and an error in the parents' slopes could explain it.
        """
        name, table = self._variable(edge.target), self._table
        level = Summary(name, "level").name
        if table is None or level not in table.variables:
            return edge
        own = [each for each in found.edges if self._variable(each.target) == name]
        model = fit_regressions(
            {level: list(dict.fromkeys(x.source for x in own))}, table, "linear"
        )
        (edge,) = with_weights(Graph((), (replace(edge, target=level),)), model).edges
        if edge.weight is None or edge.high is None:
            return edge
        cause = table.schema[table.variables.index(edge.source)]
        added = self._clusters.added_variance(name, self._parents(name), cause)
        half_width = math.hypot(edge.high - edge.weight, NORMAL_ERRORS * added**0.5)
        is_alone = [x.target for x in own if x.source == edge.source] == [level]
        is_required = self._stated.required[self._places[edge.source], self._places[name]]
        if is_alone and not is_required and half_width > abs(edge.weight):
            return None
        return replace(edge, low=edge.weight - half_width, high=edge.weight + half_width)

    def with_ties_broken(self, fit: Fit, known: Confounding) -> Fit | None:
        """With those undecided arrows reversed that spare the constants an edge, if any.

        A treatment that moves x, and y only through x, would need an edge to each under y -> x.
        """
        if (table := self._table) is None or fit.directions is None:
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
        environments, clusters = table.environment_of_row, self._clusters
        own = (x for x in clusters.constants if x.name in table.variables)
        blocks = [x.inputs(table.values[:, table.columns.index(x.name)]) for x in own]
        inputs = less_group_means(
            np.hstack([np.empty((len(environments), 0)), *blocks]), environments
        )
        inverse, free = np.linalg.pinv(inputs.T @ inputs), table.moments.free_rows - inputs.shape[1]

        def score(name: str, parents: Collection[str]) -> float:
            if name not in clusters.varying:
                return 0.0
            own = (clusters.summaries(name, role, parents).values() for role in clusters.roles)
            levels = less_group_means(clusters.by_unit(chain(*own), clusters.units), environments)
            slopes = inverse @ inputs.T @ levels
            noise = np.square(levels - inputs @ slopes).sum(axis=0) / max(free, 1)
            gains = np.square(slopes) / (np.outer(inverse.diagonal(), noise) + 1e-300)
            return float(gains.clip(max=2 * np.log(len(environments))).sum())

        return score

    def completed(self, model: FittedModel, edges: list[Edge]) -> FittedModel:
        """The model of the contrasts, with the constants, and with the tests of hidden levels."""
        count, clusters = len(model.environments), self._clusters
        table = clusters.table(self._summaries, clusters.groups)
        estimates, mechanisms = dict(model.estimates), dict(model.mechanisms)
        constants = [each for each in clusters.constants if table and each.name in table.variables]
        names = {each.name for each in constants}

        def parents(name: str) -> list[str]:
            return [e.source for e in edges if e.target == name and e.source in names]

        if is_nested(clusters.groups, self._recorded.environment_of_row):
            levels, means = {Summary(name, "level").name: name for name in estimates}, {}
            if count > 1 and table:
                tested = {x: parents(name) for x, name in levels.items() if x in table.variables}
                fit = fit_regressions(tested, table, "linear")
                means = {levels[x]: each.shifts.mean for x, each in fit.estimates.items()}
            for name, own in model.estimates.items():
                mean = means.get(name, Test.empty(count))
                estimates[name] = replace(own, shifts=own.shifts._replace(mean=mean))
        if table and constants:
            fit = fit_regressions({x.name: parents(x.name) for x in constants}, table, "linear")
            if len(table.environments) == count:
                mechanisms = {**fit.mechanisms, **mechanisms}
                estimates = {**fit.estimates, **estimates}
            else:
                mechanisms |= {name: x.everywhere(count) for name, x in fit.mechanisms.items()}
        schema = (*constants, *model.schema)
        return replace(model, schema=schema, mechanisms=mechanisms, estimates=estimates)

    def notes(self, was_searched: bool) -> Iterator[Note]:
        if not (names := self._constants):
            return
        but = ", but for time" * (names != self._recorded.constants)
        fact = f"Constant within clusters{but}: {listed(names)}."
        clusters = counted(int(self._clusters.units.max()) + 1, "cluster")
        if not was_searched:
            message = f"{fact} {clusters} are too few to judge their edges, so they have none."
            yield warning("few-clusters", message, names)
            return
        message = f"{fact} Their edges are judged on the {clusters}, and point away from them"
        yield note("cluster-constants", f"{message} unless your knowledge rules that out.", names)
