"""Random latent hierarchies that meet Condition 1 of the slides."""

from dataclasses import replace

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.choices import Noise
from dicd_cli.simulation.hierarchy import Hierarchy
from dicd_cli.simulation.latent_world import LatentWorld, Node, latent_noise
from dicd_cli.simulation.mlp_worlds import PILOT_ROWS
from dicd_cli.simulation.recipe import Recipe
from dicd_cli.simulation.shifts import with_shifts
from dicd_cli.simulation.weights import signed

WEIGHT_RANGE = (1.0, 2.0)  # of either sign
UNEVEN_RANGE = (0.5, 2.0)  # on the noise's size, uniform
UNIFORM_DEVIATION = 3**-0.5  # of U(−1, 1)

Parents = tuple[int, ...]


def default_world(recipe: Recipe, rng: np.random.Generator) -> LatentWorld:
    # With a stream each, another link, noise or shift leaves the edges as they were.
    graph_rng, node_rng, pilot_rng, shift_rng, name_rng = rng.spawn(5)
    parents, latents = _random_parents(recipe.hierarchy, graph_rng)
    nodes = [_random_node(own, recipe.hierarchy, node_rng) for own in parents]
    nodes = _measured(nodes, latents, recipe.noise, pilot_rng)
    recipe = replace(recipe, variables=len(nodes) - latents)
    world = LatentWorld.with_noise_scales(
        recipe.names,
        np.ones((recipe.environments, recipe.variables)),
        latents=tuple(nodes[:latents]),
        columns=tuple(nodes[latents:]),
        units=np.ones(recipe.variables),
    )
    return with_shifts(world, recipe, shift_rng).shuffled(name_rng)


def _random_parents(hierarchy: Hierarchy, rng: np.random.Generator) -> tuple[list[Parents], int]:
    """Each node's parents, from the top down, and how many of the first nodes are latent."""
    parents: list[Parents] = [()] * hierarchy.roots
    start = 0  # of the lowest layer so far
    for layer in hierarchy.layers:
        above, start = range(start, len(parents)), len(parents)
        for latent in above:
            parents += [(latent,)] * int(rng.integers(layer.fewest, layer.most, endpoint=True))
        for _ in range(layer.shared):
            parents.append(tuple(sorted(rng.choice(above, 2, replace=False).tolist())))
    return parents + [()] * hierarchy.unrelated, start


def _random_node(parents: Parents, hierarchy: Hierarchy, rng: np.random.Generator) -> Node:
    weights, factor = signed(WEIGHT_RANGE, (len(parents),), rng), rng.uniform(*UNEVEN_RANGE)
    scale = UNIFORM_DEVIATION * hierarchy.noise_size * (factor if hierarchy.uneven_noise else 1.0)
    return Node(parents, weights, hierarchy.link, hierarchy.noise_at, scale if parents else 1.0)


def _measured(
    nodes: list[Node], latents: int, noise: Noise, rng: np.random.Generator
) -> list[Node]:
    """The nodes with their means and deviations. Without a parent, those are 0 and 1 exactly."""
    pilot: list[Floats] = []
    measured = []
    for node in nodes:
        values = node(pilot, latent_noise(node, PILOT_ROWS, noise, rng))
        moments = replace(node, centre=float(values.mean()), deviation=float(values.std()))
        measured.append(moments if node.parents else node)
        if len(pilot) < latents:
            pilot.append(measured[-1].standardised(values))
    return measured
