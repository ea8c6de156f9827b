"""From each variable's changes to one ranking, in which columns that go together stay together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.choices import is_unknown
from dicd_cli.graph.graph import Edge, Graph, edge_ends
from dicd_cli.model.drift import LEAST_P, Change, Drift, measure
from dicd_cli.model.fitted import FittedModel
from dicd_cli.model.norms import Norms
from dicd_cli.model.reversals import reversible_edges, sparsest
from dicd_cli.model.scoring import Scorer
from dicd_cli.notes import Note, warning
from dicd_cli.queries.column_faults import ColumnFaults, Kind
from dicd_cli.queries.new_table import NewTable
from dicd_cli.wording import listed

# The size of a column that is absent or stuck. Its divergence is infinite, and JSON has no word
# for that. No size is larger.
LARGEST_SIZE = 1000.0

_FALSE_ALARMS = 0.05  # the chance that a table like the run's has any size above 0
_TESTS_PER_NODE = 3  # level, slope and spread

# An edge of this strength leaves its effect a tenth of the noise that it would have without it.
_TIGHT = 0.995

_NEARLY_NONE = 0.01  # of the usual noise

_FAULTS = {"absent": "has no values", "stuck": "has one value throughout"}


@dataclass(frozen=True)
class Origin:
    """How much a variable's own mechanism has changed in one environment of the new table.

    `size` is the shift of level, in deviations of its noise, that would be as easy to see, less
    what chance could give. `kind` is its largest part, and `p` tests for any change. `detail` says
    it in words. `together_with` are the variables that it copies or nearly determines, or that do
    so to it.
    """

    variable: str
    environment: str
    kind: Kind
    size: float
    p: float
    rows: int
    detail: str
    together_with: tuple[str, ...] = ()


class _Entry(NamedTuple):
    order: tuple[float, ...]  # the first has the largest
    origin: Origin


def rank(
    graph: Graph, model: FittedModel, norms: Norms, table: NewTable
) -> tuple[list[Origin], list[Note]]:
    changes = _Changes(graph, model, norms, table)
    entries = [each for name in changes.nodes for each in changes.entries(name)]
    entries.sort(key=lambda each: each.order, reverse=True)
    ranking = list(_together([each.origin for each in entries], graph, norms.sources))
    return ranking, list(changes.notes())


class _Changes:
    def __init__(self, graph: Graph, model: FittedModel, norms: Norms, table: NewTable) -> None:
        self._norms, self._table, self._count = norms, table, len(table.names)
        places = table.known[table.environments]
        self._scorer = Scorer(model, norms.sources, table.columns, places, table.clock)
        self._variables = {each.name: each for each in norms.variables}
        inferred = [name for name in norms.nodes if name not in self._variables]
        self.nodes = [x.name for x in norms.variables if table.chosen.issuperset(x.columns)]
        self.nodes += inferred
        self._level = _FALSE_ALARMS / (_TESTS_PER_NODE * max(len(self.nodes), 1) * self._count)
        self._faults = ColumnFaults(norms, table)
        self._partial: list[str] = []
        self._unjudged: list[str] = []
        self._drifts = {name: own for name in self.nodes if (own := self._drift(name))}
        self._reverse(reversible_edges(graph, model), model)

    def _reverse(self, edges: Sequence[Edge], model: FittedModel) -> None:
        """In each environment, among the open arrows that lead to or from a changed level."""
        drifts = {name: x for name, x in self._drifts.items() if not x.is_partial.any()}
        edges = [x for x in edges if {x.source, x.target} <= drifts.keys()]
        edges = [x for x in edges if (x.strength or 0) < _TIGHT]  # Those go together.
        shifts = {name: drifts[name].level.amount.copy() for x in edges for name in edge_ends(x)}
        has_changed = {name: drifts[name].level.p < self._level for name in shifts}
        for place in range(self._count):
            changed = {name for name in shifts if has_changed[name][place]}
            near = changed.union(*(edge_ends(x) for x in edges if edge_ends(x) & changed))
            own = [edge for edge in edges if edge_ends(edge) <= near]
            for name, shift in sparsest({x: shifts[x][place] for x in near}, own, model).items():
                shifts[name][place] = shift
        for name, amounts in shifts.items():
            self._drifts[name] = drifts[name]._replace(
                level=drifts[name].level_for(amounts[:, None])
            )

    def entries(self, name: str) -> Iterator[_Entry]:
        """One for each environment in which anything can be said."""
        found = self._drifts.get(name)
        if not (changes := self._changes(name, found)):
            return
        faults, rows = self._chances_of_faults(name, found), found.rows if found else None
        sizes = {kind: each.beyond_chance(self._level) for kind, each in changes.items()}
        if "new-level" in changes:  # It is no matter of chance.
            sizes["new-level"] = changes["new-level"].size
        totals = np.linalg.norm(list(sizes.values()), axis=0).tolist()
        least = np.min([each.p for each in changes.values()], axis=0) * len(changes)
        for place, environment in enumerate(self._table.names):
            count, size, p = 0 if rows is None else int(rows[place]), totals[place], least[place]
            kind = max(changes, key=lambda x: (sizes[x][place], -changes[x].p[place]))
            if kind == "level" and found and found.pivots[place] and sizes["slope"][place]:
                kind = "slope"
            detail = self._detail(name, kind, changes[kind].amount[place])
            if fault := next((x for x in faults if faults[x][place] < 1), None):
                kind, size, p, detail = fault, LARGEST_SIZE, faults[fault][place], _FAULTS[fault]
            elif not (count or size):
                self._unjudged += [name] * self._had_values(name, place)
                continue
            size, p = min(size, LARGEST_SIZE), float(np.clip(p, LEAST_P, 1))
            origin = Origin(name, environment, kind, round(size, 4), p, count, detail)
            yield _Entry((size, bool(fault), totals[place], -p), origin)

    def _had_values(self, name: str, place: int) -> bool:
        """Whether the run did in this environment. If not, their lack is no news."""
        columns = self._variables[name].columns if name in self._variables else ()
        return any(self._faults.usual_gaps(column)[place] < 1 for column in columns)

    def _drift(self, name: str) -> Drift | None:
        """None if the run had too few rows of it."""
        if not (norm := self._norms.nodes.get(name)):
            return None
        table, family = self._table, self._scorer.family(name)
        found = measure(norm, family, table.environments, table.known, self._norms.unit_rows)
        self._partial += [name] * bool(found.is_partial.any())
        return found

    def _changes(self, name: str, found: Drift | None) -> dict[Kind, Change]:
        variable, changes = self._variables.get(name), dict[Kind, Change]()
        if found:
            changes = {"level": found.level, "slope": found.slope}
            if not variable or variable.kind not in ("binary", "nominal"):
                changes["spread"] = found.spread
        return changes | (self._faults.shares(variable.columns) if variable else {})

    def _chances_of_faults(self, name: str, found: Drift | None) -> dict[Kind, Floats]:
        """Each is 1 where it is not found."""
        if not (variable := self._variables.get(name)):
            return {}
        stuck = self._faults.chance_stuck(variable.columns)
        is_stuck = stuck < self._level
        if found and variable.is_discrete:  # Parents that moved far may rightly hold it still.
            is_stuck &= found.level.p < self._level
        absent = self._faults.chance_absent(variable.columns)
        return {"absent": absent, "stuck": np.where(is_stuck, stuck, 1)}

    def _detail(self, name: str, kind: Kind, amount: float) -> str:
        variable = self._variables.get(name)
        if kind == "new-level":
            columns = variable.columns if variable else ()
            levels = [x for own in columns for x in self._table.new_levels.get(own, (0, []))[1]]
            return f"has {listed(levels)}, which the run did not, in {_percent(amount)} of the rows"
        if kind == "gaps":
            return f"has gaps in {_percent(amount)} of the rows"
        if kind == "spread":
            if amount < _NEARLY_NONE:
                return "has almost none of its usual noise"
            return f"has {_two_digits(amount)} times its usual noise"
        if name in self._norms.sources:
            return f"no longer follows from {listed(self._norms.sources[name])}"
        if kind == "slope":
            return "responds differently to its causes"
        if variable and variable.kind == "nominal":
            return "has another mix of levels"
        side = "higher" if amount > 0 else "lower"
        if variable and variable.is_discrete:
            return f"is {side} than expected"
        return f"is {_two_digits(abs(amount))} deviations {side} than expected"

    def notes(self) -> Iterator[Note]:
        if self._partial:
            message = (
                f"No row has all that predicts {listed(self._partial)}: it lacks a cause, an"
                " earlier value or a time. So only levels are judged there, and a change may be"
                " inherited."
            )
            yield warning("causes-lacking", message, self._partial)
        if names := list(dict.fromkeys(self._unjudged)):
            where = " in some environments" * (self._count > 1)
            yield warning(
                "not-judged", f"Not judged{where}, for want of values: {listed(names)}.", names
            )


def _two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):,g}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def _together(
    ranking: Sequence[Origin], graph: Graph, sources: Mapping[str, Sequence[str]]
) -> Iterator[Origin]:
    """Where the data cannot tell which of two columns follows the other, both get the change."""
    partners: dict[str, dict[str, bool]] = defaultdict(dict)  # whether each is as likely an origin
    ties = [(name, source, True) for name in sources for source in sources[name]]
    ties += [
        (edge.source, edge.target, is_unknown(edge.direction))
        for edge in graph.edges
        if not edge.lag and (edge.strength or 0) >= _TIGHT
    ]
    for first, second, is_open in ties:
        partners[first][second] = partners[second][first] = is_open
    waiting = {(each.variable, each.environment): each for each in ranking}
    for each in ranking:
        if waiting.pop((each.variable, each.environment), None) is None:
            continue
        yield replace(each, together_with=tuple(partners[each.variable]))
        # That a column is absent says nothing of its copy.
        if not each.size or each.kind in ("absent", "stuck", "gaps", "new-level"):
            continue
        for name in (name for name, is_open in partners[each.variable].items() if is_open):
            if waiting.pop((name, each.environment), None):
                detail = f"cannot be told apart from {listed([each.variable])}"
                yield replace(each, variable=name, detail=detail, together_with=(*partners[name],))
