"""A hierarchy of latent variables above the columns, and rows drawn from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats
from dicd_cli.choices import Link, Noise, NoiseAt
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.graph.latents import latent_name
from dicd_cli.simulation.world import NOISES, World

LEAKY_SLOPE = 0.2

LINKS: dict[Link, Callable[[Floats], Floats]] = {
    "linear": lambda values: values,
    "leaky-relu": lambda values: np.maximum(values, LEAKY_SLOPE * values),
    "tanh": np.tanh,
}


@dataclass(frozen=True, eq=False)
class Node:
    """link(Σ weight × parent), with noise before or after the link. With no parent, the noise."""

    parents: tuple[int, ...]  # places among the latents
    weights: Floats  # (parents,)
    link: Link
    noise_at: NoiseAt
    noise_scale: float
    centre: float = 0.0  # the mean and deviation of its values, in the world without its shifts
    deviation: float = 1.0

    def __call__(self, latents: Sequence[Floats], noise: Floats) -> Floats:
        """Each latent is (rows,) and standardised. `noise` is (rows,), and not yet scaled."""
        noise = self.noise_scale * noise
        if not self.parents:
            return noise
        total = self.weights @ np.array([latents[parent] for parent in self.parents])
        link = LINKS[self.link]
        return link(total + noise) if self.noise_at == "before" else link(total) + noise

    def standardised(self, values: Floats) -> Floats:
        return (values - self.centre) / self.deviation


def latent_noise(node: Node, rows: int, noise: Noise, rng: np.random.Generator) -> Floats:
    """Of variance 1. A root is uniform, whatever the family of the rest."""
    return NOISES[noise if node.parents else "uniform"](rng, (rows, 1))[:, 0]


@dataclass(frozen=True, eq=False)
class LatentWorld(World):
    """Only the columns shift.

    `noise_scales` multiplies their noise, and `noise_means` moves them by so many deviations.
    """

    latents: tuple[Node, ...]  # from the top down
    columns: tuple[Node, ...]  # by name
    units: Floats  # (names,)

    def sample(self, environment: int, rows: int, noise: Noise, rng: np.random.Generator) -> Floats:
        hidden: list[Floats] = []
        for node in self.latents:
            hidden.append(node.standardised(node(hidden, latent_noise(node, rows, noise, rng))))
        table = NOISES[noise](rng, (rows, len(self.names)))
        table *= self.noise_scales[environment]
        for place, node in enumerate(self.columns):
            offset = self.noise_means[environment, place] * node.deviation
            table[:, place] = (node(hidden, table[:, place]) + offset) * self.units[place]
        return table

    def graph(self) -> Graph:
        """A weight is in its child's units, and every latent has variance 1."""
        hidden = tuple(latent_name(place + 1) for place in range(len(self.latents)))
        units = [*(1 / node.deviation for node in self.latents), *self.units]
        children = zip(hidden + self.names, self.latents + self.columns, units, strict=True)
        edges = (
            Edge(hidden[parent], name, float(weight * unit))
            for name, node, unit in children
            for parent, weight in zip(node.parents, node.weights, strict=True)
        )
        return Graph(self.names + hidden, tuple(edges))

    def in_units(self, factors: Floats) -> Self:
        return replace(self, units=self.units * factors)

    def reordered(self, order: NDArray[np.int64]) -> Self:
        return replace(
            self,
            columns=tuple(self.columns[place] for place in order),
            units=self.units[order],
            noise_scales=self.noise_scales[:, order],
            noise_means=self.noise_means[:, order],
        )
