"""The worlds on offer: our default, the DICD paper's protocol, and the paper's toy example."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dicd_cli.choices import Shift
from dicd_cli.errors import InputError
from dicd_cli.simulation.linear_world import LinearWorld
from dicd_cli.simulation.recipe import Recipe
from dicd_cli.simulation.topology import erdos_renyi, scale_free
from dicd_cli.tables.moments import Floats

# Sizes of the coefficients, whose signs are random (section 5.1.4 of the paper).
WEIGHT_RANGE = (0.5, 2.0)

# The default world's shifts, for variables of variance 1.
NOISE_FACTOR_RANGE = (0.5, 2.0)  # on the noise's standard deviation, log-uniform
MEAN_SHIFT_RANGE = (0.5, 2.0)  # of either sign; also the level that an intervention sets
INTERVENTION_DEVIATION = 0.5

# The deviation of the hidden parents in each environment (sections 5.2.1 and 5.3.1). The paper
# calls these variances, but in its authors' data they are deviations.
PAPER_DEVIATIONS = (0.2, 0.4, 0.6, 0.8, 1.0, 0.1, 0.3, 0.5, 0.7, 0.9)
PAPER_SHIFTED_SHARE = 0.3

TOY_NOISE_VARIANCES = (1.0, 2.0, 4.0)


def default_world(recipe: Recipe, rng: np.random.Generator) -> LinearWorld:
    """Each variable is standardised before it acts on others, so variance does not build up."""
    weights = _random_weights(recipe, rng)
    noise_scales = np.ones(recipe.variables)
    loadings = np.eye(recipe.variables)  # column j: variable j as a sum of unit noise terms
    for effect in range(recipe.variables):
        loadings[:, effect] += loadings @ weights[:, effect]
        deviation = np.linalg.norm(loadings[:, effect])
        loadings[:, effect] /= deviation
        weights[:, effect] /= deviation
        noise_scales[effect] /= deviation
    world = LinearWorld.with_noise_scales(
        _numbered(recipe), weights, np.tile(noise_scales, (recipe.environments, 1))
    )
    count = round(recipe.shifted * recipe.variables)
    targets = rng.choice(recipe.variables, count, replace=False)
    return _with_shifts(world, recipe.shift, targets, rng).shuffled(rng)


def paper_world(recipe: Recipe, rng: np.random.Generator) -> LinearWorld:
    """Section 5.1.4. Some variables get a hidden parent of their own, which varies by site.

    All terms are Gaussian, so that parent is folded into its child's noise, exactly.
    """
    if recipe.environments > len(PAPER_DEVIATIONS):
        raise InputError(
            f"--preset paper-linear has at most {len(PAPER_DEVIATIONS)} environments,"
            f" not {recipe.environments}."
        )
    weights = _random_weights(recipe, rng)
    count = int(PAPER_SHIFTED_SHARE * recipe.variables)
    hidden_weights = np.zeros(recipe.variables)
    hidden_weights[rng.choice(recipe.variables, count, replace=False)] = _signed(
        WEIGHT_RANGE, (count,), rng
    )
    hidden_terms = np.outer(PAPER_DEVIATIONS[: recipe.environments], hidden_weights)
    world = LinearWorld.with_noise_scales(_numbered(recipe), weights, np.hypot(1, hidden_terms))
    return world.shuffled(rng)


def toy_world() -> LinearWorld:
    """Table 1, where least squares prefers the false arrow B -> Y."""
    names = ("X", "A", "B", "C", "Y")
    edges = {("X", "A"): 1, ("X", "B"): 1, ("Y", "B"): 1 / 2, ("X", "C"): 1 / 2, ("A", "Y"): 1 / 4}
    weights = np.array([[edges.get((cause, effect), 0.0) for effect in names] for cause in names])
    variances = [[v if name in "BC" else 1.0 for name in names] for v in TOY_NOISE_VARIANCES]
    return LinearWorld.with_noise_scales(names, weights, np.sqrt(variances))


def _with_shifts(
    world: LinearWorld, shift: Shift, targets: NDArray[np.int64], rng: np.random.Generator
) -> LinearWorld:
    scales, means, cut = world.noise_scales.copy(), world.noise_means.copy(), world.cut.copy()
    environments = len(scales)
    shape = (environments, len(targets))
    if shift == "variance":
        low, high = np.log(NOISE_FACTOR_RANGE)
        scales[:, targets] *= np.exp(rng.uniform(low, high, shape))
    elif shift == "mean":
        means[:, targets] = _signed(MEAN_SHIFT_RANGE, shape, rng)
    elif environments > 1:
        # The first environment is left alone, and the targets are dealt out to the others.
        pairs = 1 + np.arange(len(targets)) % (environments - 1), targets
        cut[pairs] = True
        scales[pairs] = INTERVENTION_DEVIATION
        means[pairs] = _signed(MEAN_SHIFT_RANGE, (len(targets),), rng)
    return replace(world, noise_scales=scales, noise_means=means, cut=cut)


def _random_weights(recipe: Recipe, rng: np.random.Generator) -> Floats:
    draw = erdos_renyi if recipe.graph == "er" else scale_free
    adjacency = draw(recipe.variables, recipe.degree, rng)
    return np.where(adjacency, _signed(WEIGHT_RANGE, adjacency.shape, rng), 0.0)


def _signed(sizes: tuple[float, float], shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    return np.asarray(rng.uniform(*sizes, shape) * rng.choice([-1, 1], shape))


def _numbered(recipe: Recipe) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(1, recipe.variables + 1))
