"""A linear structural model in several environments, and rows drawn from it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats
from dicd_cli.choices import Noise
from dicd_cli.graph.graph import Graph
from dicd_cli.simulation.world import World


@dataclass(frozen=True, eq=False)
class LinearWorld(World):
    """x = x W + noise."""

    weights: Floats  # (variables, variables); row is cause, column is effect

    def sample(self, environment: int, rows: int, noise: Noise, rng: np.random.Generator) -> Floats:
        terms = self.noise_terms(environment, rows, noise, rng)
        direct = self.weights * ~self.cut[environment]
        values: Floats = terms @ np.linalg.inv(np.eye(len(direct)) - direct)
        return values

    def graph(self) -> Graph:
        return Graph.from_weights(self.names, self.weights)

    def in_units(self, factors: Floats) -> Self:
        return replace(
            self,
            weights=self.weights * factors / factors[:, None],
            noise_scales=self.noise_scales * factors,
            noise_means=self.noise_means * factors,
        )

    def reordered(self, order: NDArray[np.int64]) -> Self:
        return replace(
            self,
            weights=self.weights[np.ix_(order, order)],
            noise_scales=self.noise_scales[:, order],
            noise_means=self.noise_means[:, order],
            cut=self.cut[:, order],
        )
