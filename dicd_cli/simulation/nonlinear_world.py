"""A nonlinear structural model in several environments, and rows drawn from it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats
from dicd_cli.choices import Noise
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.simulation.world import World

Function = Callable[[Floats], Floats]  # (rows, inputs) -> (rows,)

# Rows are worked out a block at a time: 100 hidden units would take 800 MB for a million at once.
BLOCK_ROWS = 4096


@dataclass(frozen=True, eq=False)
class Term:
    """gain × (function(parents) − centre)"""

    parents: NDArray[np.intp]
    function: Function
    gain: float = 1.0
    centre: float = 0.0

    def __call__(self, values: Floats) -> Floats:
        """`values` is (rows, variables)."""
        return self.gain * (self.function(values[:, self.parents]) - self.centre)


@dataclass(frozen=True, eq=False)
class NonlinearWorld(World):
    """A variable is the sum of its terms, plus noise.

    The variables stay in causal order, and one that no column shows is hidden.
    """

    terms: tuple[tuple[Term, ...], ...]  # by variable
    shown: NDArray[np.intp]  # (names,); the variable in each column
    units: Floats  # (names,)

    def sample(self, environment: int, rows: int, noise: Noise, rng: np.random.Generator) -> Floats:
        table = np.empty((rows, len(self.names)))
        for start in range(0, rows, BLOCK_ROWS):
            values = self.noise_terms(environment, min(BLOCK_ROWS, rows - start), noise, rng)
            for effect in np.flatnonzero(~self.cut[environment]):
                values[:, effect] += sum(term(values) for term in self.terms[effect])
            table[start : start + BLOCK_ROWS] = values[:, self.shown] * self.units
        return table

    def graph(self) -> Graph:
        adjacency = np.zeros((len(self.terms), len(self.terms)), bool)
        for effect, terms in enumerate(self.terms):
            for term in terms:
                adjacency[term.parents, effect] = True
        pairs = np.argwhere(adjacency[np.ix_(self.shown, self.shown)])
        edges = (Edge(self.names[cause], self.names[effect]) for cause, effect in pairs)
        return Graph(self.names, tuple(edges))

    def in_units(self, factors: Floats) -> Self:
        return replace(self, units=self.units * factors)

    def reordered(self, order: NDArray[np.int64]) -> Self:
        return replace(self, shown=self.shown[order], units=self.units[order])
