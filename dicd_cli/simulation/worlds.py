"""The linear worlds: our default, the DICD paper's protocol, and the paper's toy example."""

import numpy as np

from dicd_cli.simulation.linear_world import LinearWorld
from dicd_cli.simulation.recipe import Recipe
from dicd_cli.simulation.shifts import hidden_deviations, with_shifts
from dicd_cli.simulation.weights import WEIGHT_RANGE, random_weights, signed

PAPER_SHIFTED_SHARE = 0.3

TOY_NOISE_VARIANCES = (1.0, 2.0, 4.0)


def default_world(recipe: Recipe, rng: np.random.Generator) -> LinearWorld:
    """Each variable is standardised before it acts on others, so variance does not build up."""
    weights = random_weights(recipe, rng)
    noise_scales = np.ones(recipe.variables)
    loadings = np.eye(recipe.variables)  # column j: variable j as a sum of unit noise terms
    for effect in range(recipe.variables):
        loadings[:, effect] += loadings @ weights[:, effect]
        deviation = np.linalg.norm(loadings[:, effect])
        loadings[:, effect] /= deviation
        weights[:, effect] /= deviation
        noise_scales[effect] /= deviation
    world = LinearWorld.with_noise_scales(
        recipe.names, np.tile(noise_scales, (recipe.environments, 1)), weights=weights
    )
    return with_shifts(world, recipe, rng).shuffled(rng)


def paper_world(recipe: Recipe, rng: np.random.Generator) -> LinearWorld:
    """Section 5.1.4. Some variables get a hidden parent of their own, which varies by site.

    All terms are Gaussian, so that parent is folded into its child's noise, exactly.
    """
    deviations = hidden_deviations("paper-linear", recipe.environments)
    weights = random_weights(recipe, rng)
    count = int(PAPER_SHIFTED_SHARE * recipe.variables)
    hidden_weights = np.zeros(recipe.variables)
    hidden_weights[rng.choice(recipe.variables, count, replace=False)] = signed(
        WEIGHT_RANGE, (count,), rng
    )
    noise_scales = np.hypot(1, np.outer(deviations, hidden_weights))
    return LinearWorld.with_noise_scales(recipe.names, noise_scales, weights=weights).shuffled(rng)


def toy_world() -> LinearWorld:
    """Table 1, where least squares prefers the false arrow B -> Y."""
    names = ("X", "A", "B", "C", "Y")
    edges = {("X", "A"): 1, ("X", "B"): 1, ("Y", "B"): 1 / 2, ("X", "C"): 1 / 2, ("A", "Y"): 1 / 4}
    weights = np.array([[edges.get((cause, effect), 0.0) for effect in names] for cause in names])
    variances = [[v if name in "BC" else 1.0 for name in names] for v in TOY_NOISE_VARIANCES]
    return LinearWorld.with_noise_scales(names, np.sqrt(variances), weights=weights)
