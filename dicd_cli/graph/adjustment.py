"""What to adjust for, to find the total effect of a cause on an outcome.

The set starts as all measured ancestors of the two that the cause cannot reach, which is valid if
any is (Perković, Textor, Kalisch and Maathuis, 2018). Those are dropped that the rest separate from
the outcome. In a DAG that leaves the set of least variance: the parents of the outcome and of the
mediators (Henckel, Perković and Maathuis, 2022).

An open arrow is one that is not identified. Each way of directing those at the cause gets its own
set. Any other counts as pointing both ways, so that the set is valid whichever is true.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, islice, product
from typing import Literal, NamedTuple

import networkx as nx

from dicd_cli.choices import is_unknown
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.wording import abridged, quoted

# Enough for every way to direct ten arrows. Past it, those with the fewest changes are tried.
MOST_ORIENTATIONS = 1024

Change = Literal["reversed", "confounded"]  # The latter has a hidden cause in the arrow's place.
Changes = frozenset[tuple[Edge, Change]]


class Adjustment(NamedTuple):
    variables: tuple[str, ...] = ()
    back_doors: tuple[str, ...] = ()  # the unmeasured causes that no adjustment blocks
    is_zero: bool = False  # whether the graph rules out any effect
    doubts: tuple[Edge, ...] = ()  # open arrows elsewhere, which could open a back door


@dataclass(frozen=True)
class Orientations:
    """Of a graph. The first has the fewest changes, and so is the graph as drawn if that can be."""

    adjustments: Mapping[Changes, Adjustment]
    are_all: bool

    @property
    def first(self) -> Adjustment:
        return next(iter(self.adjustments.values()))

    @property
    def distinct(self) -> dict[Adjustment, Changes]:
        """Each with the fewest changes that call for it."""
        found: dict[Adjustment, Changes] = {}
        for changes, adjustment in self.adjustments.items():
            found.setdefault(adjustment, changes)
        return found

    @property
    def deciding(self) -> tuple[Edge, ...]:
        """The open arrows that change what must be adjusted for."""
        arrows = (
            change[0]
            for changes, own in self.adjustments.items()
            for change in sorted(changes, key=str)
            if self.adjustments.get(changes - {change}, self.first) != own
        )
        return tuple(dict.fromkeys((*arrows, *self.first.doubts)))


def find_orientations(
    graph: Graph, cause: str, outcome: str, unmeasured: Collection[str]
) -> Orientations:
    """Raises `InputError` if the graph has a cycle that bears on the effect."""
    question = _Question(graph, cause, outcome, unmeasured)
    every = _changes(question.at_cause)
    tried = list(islice(every, MOST_ORIENTATIONS))
    if not (are_all := next(every, None) is None):
        for end in ("source", "target"):  # all of them into the cause, and all out of it
            turned = (
                x for x in question.at_cause if getattr(x, end) == cause and _is_reversible(x)
            )
            tried.append(frozenset((edge, "reversed") for edge in turned))
    found = {changes: own for changes in tried if (own := question.adjustment(changes))}
    return Orientations(found, are_all)


def _is_reversible(edge: Edge) -> bool:
    return not edge.lag and edge.circles != "o->"


def _changes(arrows: Sequence[Edge]) -> Iterator[Changes]:
    def own(edge: Edge) -> Iterator[tuple[Edge, Change]]:
        if _is_reversible(edge):
            yield edge, "reversed"
        if edge.evidence == "confounding" or edge.circles:
            yield edge, "confounded"

    subsets = chain.from_iterable(combinations(arrows, size) for size in range(len(arrows) + 1))
    return (frozenset(each) for subset in subsets for each in product(*map(own, subset)))


class _Question:
    def __init__(self, graph: Graph, cause: str, outcome: str, unmeasured: Collection[str]) -> None:
        self._cause, self._outcome = cause, outcome
        self._places = {name: place for place, name in enumerate(graph.nodes)}
        self._measured = self._places.keys() - set(unmeasured)
        self._known = nx.DiGraph()
        self._known.add_nodes_from((cause, outcome, *graph.nodes))
        self.at_cause: list[Edge] = []
        self._elsewhere: list[Edge] = []
        for edge in graph.edges:
            if edge.bidirected:
                self._known.add_edges_from(_from_hidden_cause(edge))
            elif edge.directed and not is_unknown(edge.direction):
                self._known.add_edge(edge.source, edge.target)
            elif cause in (edge.source, edge.target):
                self.at_cause.append(edge)
            else:
                self._elsewhere.append(edge)
        relevant = self._known.subgraph(_ancestry(self._known, cause, outcome))
        if not nx.is_directed_acyclic_graph(relevant):
            names = [quoted(source) for source, _ in nx.find_cycle(relevant)]
            raise InputError(
                f"The graph has a cycle, {abridged([*names, names[0]], ' -> ')}, so it gives no"
                " adjustment set. Remove an arrow of it, or give that arrow a lag."
            )

    def adjustment(self, changes: Changes) -> Adjustment | None:
        """None if the changes close a cycle."""
        cause, outcome, changed = self._cause, self._outcome, dict(changes)
        known = nx.DiGraph(self._known.edges)
        known.add_nodes_from((cause, outcome))
        for edge in self.at_cause:
            if changed.get(edge) == "confounded":
                known.add_edges_from(_from_hidden_cause(edge))
            else:
                known.add_edge(*(edge.source, edge.target)[:: -1 if edge in changed else 1])
        earlier = nx.ancestors(known, cause)
        if not earlier.isdisjoint(known.successors(cause)):
            return None
        drawn = known.copy()
        drawn.add_edges_from((edge.source, edge.target) for edge in self._elsewhere)
        possible = drawn.copy()
        possible.add_edges_from((x.target, x.source) for x in self._elsewhere if _is_reversible(x))
        # With no path, a weak edge may have been dropped. But not one that is explained otherwise.
        is_explained = any(
            change == "confounded" and outcome in (edge.source, edge.target)
            for edge, change in changes
        )
        if outcome in earlier or (is_explained and outcome not in self._later(possible, earlier)):
            return Adjustment(is_zero=True)
        safe, region = self._around_outcome(possible, earlier)
        if not safe.back_doors:
            return safe
        own = self._around_outcome(drawn, earlier)[0]
        doubts = (
            x for x in self._elsewhere if {x.source, x.target} <= region and _is_reversible(x)
        )
        return own if own.back_doors else own._replace(doubts=tuple(doubts))

    def _later(self, arcs: nx.DiGraph, earlier: set[str], *starts: str) -> set[str]:
        """What the cause, or one of `starts`, may act on. The `earlier` nodes come before it."""
        rest = nx.restricted_view(arcs, earlier, ())
        return set(chain.from_iterable(nx.bfs_layers(rest, [self._cause, *starts])))

    def _around_outcome(self, arcs: nx.DiGraph, earlier: set[str]) -> tuple[Adjustment, set[str]]:
        """The first adjustable nodes on each path from the outcome, and all that those paths meet.

        The paths are those of the moral graph of the ancestors, less the cause's own arrows.
        """
        cause, ancestry = self._cause, _ancestry(arcs, self._cause, self._outcome)
        adjustable = self._measured - self._later(arcs, earlier, self._outcome)
        met, waiting, back_doors = {cause, self._outcome}, [self._outcome], []
        while waiting:
            children = ancestry.intersection(arcs.successors(node := waiting.pop()))
            back_doors += [node] * (cause in children)
            family = {node, *children}
            new = family.union(*map(arcs.predecessors, family)) - met
            met |= new
            waiting += new - adjustable
        variables = sorted(met & adjustable, key=self._places.__getitem__)
        return Adjustment(tuple(variables), tuple(sorted(back_doors))), met


def _ancestry(arcs: nx.DiGraph, *nodes: str) -> set[str]:
    return set(nodes).union(*(nx.ancestors(arcs, node) for node in nodes))


def _from_hidden_cause(edge: Edge) -> list[tuple[str, str]]:
    name = f"{edge.source} <-> {edge.target}"
    return [(name, edge.source), (name, edge.target)]
