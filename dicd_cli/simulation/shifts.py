"""How environments differ: by the shifts of our worlds, or by the paper's hidden parents."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from dicd_cli.choices import Preset
from dicd_cli.errors import InputError
from dicd_cli.simulation.recipe import Recipe
from dicd_cli.simulation.weights import signed
from dicd_cli.simulation.world import World

AnyWorld = TypeVar("AnyWorld", bound=World)

# Our worlds' shifts, for variables of variance 1.
NOISE_FACTOR_RANGE = (0.5, 2.0)  # on the noise's standard deviation, log-uniform
MEAN_SHIFT_RANGE = (0.5, 2.0)  # of either sign; also the level that an intervention sets
INTERVENTION_DEVIATION = 0.5

# The deviation of the hidden parents in each environment (sections 5.2 and 5.3.1). The paper
# calls these variances, but in its authors' data they are deviations.
PAPER_DEVIATIONS = (0.2, 0.4, 0.6, 0.8, 1.0, 0.1, 0.3, 0.5, 0.7, 0.9)


def with_shifts(world: AnyWorld, recipe: Recipe, rng: np.random.Generator) -> AnyWorld:
    targets = rng.choice(recipe.variables, round(recipe.shifted * recipe.variables), replace=False)
    scales, means, cut = world.noise_scales.copy(), world.noise_means.copy(), world.cut.copy()
    environments = len(scales)
    shape = (environments, len(targets))
    if recipe.shift == "variance":
        low, high = np.log(NOISE_FACTOR_RANGE)
        scales[:, targets] *= np.exp(rng.uniform(low, high, shape))
    elif recipe.shift == "mean":
        means[:, targets] = signed(MEAN_SHIFT_RANGE, shape, rng)
    elif environments > 1:
        # The first environment is left alone, and the targets are dealt out to the others.
        pairs = 1 + np.arange(len(targets)) % (environments - 1), targets
        cut[pairs] = True
        scales[pairs] = INTERVENTION_DEVIATION
        means[pairs] = signed(MEAN_SHIFT_RANGE, (len(targets),), rng)
    return replace(world, noise_scales=scales, noise_means=means, cut=cut)


def hidden_deviations(preset: Preset, environments: int) -> tuple[float, ...]:
    if environments > len(PAPER_DEVIATIONS):
        raise InputError(
            f"--preset {preset} has at most {len(PAPER_DEVIATIONS)} environments,"
            f" not {environments}."
        )
    return PAPER_DEVIATIONS[:environments]
