"""Random coefficients, and random graphs that carry them."""

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.simulation.recipe import Recipe
from dicd_cli.simulation.topology import erdos_renyi, scale_free

# Sizes of the coefficients, whose signs are random (section 5.1.4 of the paper).
WEIGHT_RANGE = (0.5, 2.0)


def random_weights(recipe: Recipe, rng: np.random.Generator) -> Floats:
    """Row is cause, column is effect, and the variables are in causal order."""
    draw = erdos_renyi if recipe.graph == "er" else scale_free
    adjacency = draw(recipe.variables, recipe.degree, rng)
    return np.where(adjacency, signed(WEIGHT_RANGE, adjacency.shape, rng), 0.0)


def signed(sizes: tuple[float, float], shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    return np.asarray(rng.uniform(*sizes, shape) * rng.choice([-1, 1], shape))
