"""A linear structural model in several environments, and rows drawn from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dicd_cli.choices import Noise
from dicd_cli.tables.moments import Floats

# Each family has mean 0 and variance 1.
_NOISES: dict[Noise, Callable[[np.random.Generator, tuple[int, int]], Floats]] = {
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
    "laplace": lambda rng, shape: rng.laplace(0, 0.5**0.5, shape),
    "exponential": lambda rng, shape: rng.standard_exponential(shape) - 1,
    "gumbel": lambda rng, shape: (rng.gumbel(size=shape) - np.euler_gamma) * 6**0.5 / np.pi,
}


@dataclass(frozen=True, eq=False)
class LinearWorld:
    """x = x W + noise. In an environment where a variable is cut, its parents have no effect."""

    names: tuple[str, ...]
    weights: Floats  # (variables, variables); row is cause, column is effect
    noise_scales: Floats  # (environments, variables)
    noise_means: Floats  # (environments, variables)
    cut: NDArray[np.bool_]  # (environments, variables)

    @classmethod
    def with_noise_scales(
        cls, names: tuple[str, ...], weights: Floats, noise_scales: Floats
    ) -> LinearWorld:
        """A world whose environments differ in the size of the noise alone."""
        shape = noise_scales.shape
        return cls(names, weights, noise_scales, np.zeros(shape), np.zeros(shape, bool))

    def sample(self, environment: int, rows: int, noise: Noise, rng: np.random.Generator) -> Floats:
        draws = _NOISES[noise](rng, (rows, len(self.names)))
        terms = self.noise_means[environment] + self.noise_scales[environment] * draws
        direct = self.weights * ~self.cut[environment]
        values: Floats = terms @ np.linalg.inv(np.eye(len(direct)) - direct)
        return values

    def in_units(self, factors: Floats) -> LinearWorld:
        """The same world with each variable multiplied by its factor."""
        return replace(
            self,
            weights=self.weights * factors / factors[:, None],
            noise_scales=self.noise_scales * factors,
            noise_means=self.noise_means * factors,
        )

    def shuffled(self, rng: np.random.Generator) -> LinearWorld:
        """The variables dealt out to the names at random, so neither name nor place tells."""
        order = rng.permutation(len(self.names))
        return LinearWorld(
            self.names,
            self.weights[np.ix_(order, order)],
            self.noise_scales[:, order],
            self.noise_means[:, order],
            self.cut[:, order],
        )
