"""What every structural model has: a noise term for each variable, in each environment."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats
from dicd_cli.choices import Noise
from dicd_cli.graph.graph import Graph

# Each family has mean 0 and variance 1.
NOISES: dict[Noise, Callable[[np.random.Generator, tuple[int, int]], Floats]] = {
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
    "laplace": lambda rng, shape: rng.laplace(0, 0.5**0.5, shape),
    "exponential": lambda rng, shape: rng.standard_exponential(shape) - 1,
    "gumbel": lambda rng, shape: (rng.gumbel(size=shape) - np.euler_gamma) * 6**0.5 / np.pi,
}


@dataclass(frozen=True, eq=False)
class World(ABC):
    """In an environment where a variable is cut, its parents have no effect."""

    names: tuple[str, ...]
    noise_scales: Floats  # (environments, variables)
    noise_means: Floats  # (environments, variables)
    cut: NDArray[np.bool_]  # (environments, variables)

    @classmethod
    def with_noise_scales(
        cls, names: tuple[str, ...], noise_scales: Floats, **structure: object
    ) -> Self:
        """A world whose environments differ in the size of the noise alone."""
        shape = noise_scales.shape
        return cls(names, noise_scales, np.zeros(shape), np.zeros(shape, bool), **structure)

    def noise_terms(
        self, environment: int, rows: int, noise: Noise, rng: np.random.Generator
    ) -> Floats:
        terms = NOISES[noise](rng, (rows, self.noise_scales.shape[1]))
        terms *= self.noise_scales[environment]
        terms += self.noise_means[environment]
        return terms

    def shuffled(self, rng: np.random.Generator) -> Self:
        """The variables dealt out to the names at random, so neither name nor place tells."""
        return self.reordered(rng.permutation(len(self.names)))

    @abstractmethod
    def reordered(self, order: NDArray[np.int64]) -> Self:
        """The same world, where name i goes to the variable that had name `order[i]`."""

    @abstractmethod
    def in_units(self, factors: Floats) -> Self:
        """The same world with each column multiplied by its factor."""

    @abstractmethod
    def sample(self, environment: int, rows: int, noise: Noise, rng: np.random.Generator) -> Floats:
        """(rows, names)"""

    @abstractmethod
    def graph(self) -> Graph:
        """The truth, among the named variables."""
