"""Random hierarchies of latent variables above the columns.

Each meets Condition 1 of the latent paper's slides: every latent has two pure children or more.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.choices import Link, Noise, NoiseAt
from dicd_cli.graph.graph import Edge, Graph, latent_name
from dicd_cli.simulation.nonlinear import PILOT_ROWS
from dicd_cli.simulation.recipe import LatentRecipe, Recipe
from dicd_cli.simulation.scm import NOISES, SCM, signed

LOADING_RANGE = (1.0, 2.0)  # of either sign
UNEVEN_RANGE = (0.5, 2.0)  # on the noise's size, uniform
UNIFORM_DEVIATION = 3**-0.5  # of U(−1, 1)
LEAKY_SLOPE = 0.2  # below 0

Parents = tuple[int, ...]

LINKS: dict[Link, Callable[[Floats], Floats]] = {
    "linear": lambda values: values,
    "leaky-relu": lambda values: np.maximum(values, LEAKY_SLOPE * values),
    "tanh": np.tanh,
}


@dataclass(frozen=True, eq=False)
class Node:
    """link(Σ weight × parent), with noise before or after the link. With no parent, the noise."""

    parents: Parents  # places among the latents
    weights: Floats  # (parents,)
    link: Link
    noise_at: NoiseAt
    noise_scale: float
    centre: float = 0.0  # the mean and deviation of its values, in the SCM without its shifts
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


def _noise_of(node: Node, rows: int, noise: Noise, rng: np.random.Generator) -> Floats:
    """Of variance 1. A root is uniform, whatever the family of the rest."""
    return NOISES[noise if node.parents else "uniform"](rng, (rows, 1))[:, 0]


@dataclass(frozen=True, eq=False)
class LatentSCM(SCM):
    """Only the columns shift.

    `noise_scales` multiplies their noise, and `noise_means` moves them by so many deviations.
    """

    latents: tuple[Node, ...]  # from the top down
    columns: tuple[Node, ...]  # by name
    units: Floats  # (names,)

    def sample(self, environment: int, rows: int, noise: Noise, rng: np.random.Generator) -> Floats:
        hidden: list[Floats] = []
        for node in self.latents:
            hidden.append(node.standardised(node(hidden, _noise_of(node, rows, noise, rng))))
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

    def shuffled(self, rng: np.random.Generator) -> Self:
        order = rng.permutation(len(self.names))
        return replace(
            self,
            columns=tuple(self.columns[place] for place in order),
            units=self.units[order],
            noise_scales=self.noise_scales[:, order],
            noise_means=self.noise_means[:, order],
        )


def latent_scm(recipe: Recipe, rng: np.random.Generator) -> LatentSCM:
    # With a stream each, another link, noise or shift leaves the edges as they were.
    graph_rng, node_rng, pilot_rng, shift_rng, name_rng = rng.spawn(5)
    parents, latents = _random_parents(recipe.latent, graph_rng)
    nodes = [_random_node(own, recipe.latent, node_rng) for own in parents]
    nodes = _measured(nodes, latents, recipe.noise, pilot_rng)
    recipe = replace(recipe, variables=len(nodes) - latents)
    scm = LatentSCM.with_noise_scales(
        recipe.names,
        np.ones((recipe.environments, recipe.variables)),
        latents=tuple(nodes[:latents]),
        columns=tuple(nodes[latents:]),
        units=np.ones(recipe.variables),
    )
    return scm.shifted(recipe, shift_rng).shuffled(name_rng)


def _random_parents(recipe: LatentRecipe, rng: np.random.Generator) -> tuple[list[Parents], int]:
    """Each node's parents, from the top down, and how many of the first nodes are latent."""
    parents: list[Parents] = [()] * recipe.roots
    start = 0  # of the lowest layer so far
    for layer in recipe.layers:
        above, start = range(start, len(parents)), len(parents)
        for latent in above:
            parents += [(latent,)] * int(rng.integers(layer.fewest, layer.most, endpoint=True))
        for _ in range(layer.shared):
            parents.append(tuple(sorted(rng.choice(above, 2, replace=False).tolist())))
    return parents + [()] * recipe.unrelated, start


def _random_node(parents: Parents, recipe: LatentRecipe, rng: np.random.Generator) -> Node:
    weights, factor = signed(LOADING_RANGE, (len(parents),), rng), rng.uniform(*UNEVEN_RANGE)
    scale = UNIFORM_DEVIATION * recipe.noise_size * (factor if recipe.uneven_noise else 1.0)
    return Node(parents, weights, recipe.link, recipe.noise_at, scale if parents else 1.0)


def _measured(
    nodes: list[Node], latents: int, noise: Noise, rng: np.random.Generator
) -> list[Node]:
    """The nodes with their means and deviations. Without a parent, those are 0 and 1 exactly."""
    pilot: list[Floats] = []
    measured = []
    for node in nodes:
        values = node(pilot, _noise_of(node, PILOT_ROWS, noise, rng))
        moments = replace(node, centre=float(values.mean()), deviation=float(values.std()))
        measured.append(moments if node.parents else node)
        if len(pilot) < latents:
            pilot.append(measured[-1].standardised(values))
    return measured
