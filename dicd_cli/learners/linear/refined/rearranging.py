"""Starts for a search in which one variable comes before another that it now follows."""

from collections.abc import Iterator

import networkx as nx
import numpy as np

from dicd_cli.graph.algorithms import LINE, cpdag
from dicd_cli.learners.linear.refined.moves import Integers, Solution


class Rearranger:
    def __init__(self, solution: Solution) -> None:
        self.solution = solution
        self.adjacency = adjacency = solution.adjacency()
        marks = cpdag(adjacency.astype(np.int8))
        assert marks is not None
        # The edges that some equivalent graph has the other way round, in both of their cells.
        self.reversible = marks == LINE
        self._leads_to = adjacency.copy()
        for variable in solution.order[::-1]:
            self._leads_to[variable] |= self._leads_to[adjacency[variable]].any(axis=0)
        self._components = self._components_in_order()

    def starts(self, first: int, second: int) -> Iterator[Solution]:
        """Each has `first` before `second`."""
        order = self.solution.order
        late, early = np.argsort(order)[[first, second]]
        if late < early:
            yield self.solution.copy()
            return
        between = order[early + 1 : late]
        causes, effects = self._leads_to[between, first], self._leads_to[second, between]
        # A longer path between the two must turn round as well, at its start or at its end.
        for goes_ahead in (causes, ~effects) if (causes & effects).any() else (causes,):
            start = self.solution.copy()
            moved = (between[goes_ahead], [first, second], between[~goes_ahead])
            start.order[early : late + 1] = np.concatenate(moved)
            yield start
        if self.reversible[first, second]:
            yield self.equivalent_from(first)

    def equivalent_from(self, source: int) -> Solution:
        """An equivalent graph in which every reversible edge of `source` points away from it.

        The reversible edges form chordal components. Maximum cardinality search, from any
        variable, orders one with no new v-structure.
        """
        start = self.solution.copy()
        component = next(each for each in self._components if source in each)
        joined = self.reversible[np.ix_(component, component)]
        placed_neighbours = (component == source).astype(float)
        sequence: list[int] = []
        for _ in component:
            place = int(placed_neighbours.argmax())
            family = self.adjacency[:, component[place]].copy()
            family[component] = False
            family[component[sequence]] = joined[place, sequence]
            start.families.rows[component[place]] = family
            sequence.append(place)
            placed_neighbours += joined[place]
            placed_neighbours[place] = -np.inf
        start.families.keys[component] = 0
        parts = (component[sequence] if each is component else each for each in self._components)
        start.order[:] = np.concatenate(list(parts))
        return start

    def _components_in_order(self) -> list[Integers]:
        """A component's variables share their parents outside it, so it can stand in one piece,
        at the place of its first variable."""
        places = np.argsort(self.solution.order)
        lines = nx.Graph(np.argwhere(self.reversible).tolist())
        lines.add_nodes_from(range(len(places)))
        components = (
            sorted(each, key=places.__getitem__) for each in nx.connected_components(lines)
        )
        return [np.array(each) for each in sorted(components, key=lambda each: places[each[0]])]
