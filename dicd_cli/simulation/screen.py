"""A knock-down screen of single cells, as raw counts.

    log expression   z = z W + noise, lowered for the one gene that a cell's guide targets
    count            Poisson(depth × mean × exp(z))

Genes act on each other through their expression, of which a count is a noisy measure. A gene that
is knocked down still follows its regulators. The log of the depth is a hidden cause of every count.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dicd_cli.arrays import Floats
from dicd_cli.choices import Noise
from dicd_cli.simulation.mixed import LARGEST_COUNT_MEAN
from dicd_cli.simulation.recipe import Recipe
from dicd_cli.simulation.scm import LinearSCM, linear_scm

# Of a gene's log expression among the controls: the spread usual between cells of one type.
DEVIATION_RANGE = (0.4, 0.8)

# A gene's typical count is log-normal, so that most are from 10 to 100.
MEDIAN_COUNT = 30.0
LOG_COUNT_DEVIATION = 0.7

LOG_DEPTH_DEVIATION = 0.4

# The share of its target's expression that a guide leaves, as with CRISPR interference. A guide
# works better in some cells than in others, by this deviation of the log.
REMAINING_RANGE = (0.1, 0.3)
GUIDE_DEVIATION = 0.3


@dataclass(frozen=True, eq=False)
class ScreenSCM(LinearSCM):
    """The weights are among log expressions. The first environment holds the controls."""

    typical_counts: Floats  # (names,)

    @property
    def environments(self) -> list[str]:
        return ["control", *(f"KD_{name}" for name in self.names)]

    def sample(self, environment: int, rows: int, noise: Noise, rng: np.random.Generator) -> Floats:
        logs = super().sample(environment, rows, noise, rng) + np.log(self.typical_counts)
        logs += rng.normal(0, LOG_DEPTH_DEVIATION, (rows, 1))
        return np.asarray(rng.poisson(np.exp(logs).clip(max=LARGEST_COUNT_MEAN)), np.float64)

    def table(self, values: Floats) -> pd.DataFrame:
        return super().table(values).astype(np.int64)

    def loadings(self, sizes: list[int]) -> Floats:
        """The depth comes first."""
        return np.vstack([np.full(len(self.names), LOG_DEPTH_DEVIATION), super().loadings(sizes)])


def screen_scm(recipe: Recipe, rng: np.random.Generator) -> ScreenSCM:
    genes = recipe.variables
    scm = linear_scm(replace(recipe, environments=genes + 1), rng)
    scm = scm.in_units(rng.uniform(*DEVIATION_RANGE, genes))
    scales, means = scm.noise_scales.copy(), scm.noise_means.copy()
    knocked_down = 1 + np.arange(genes), scm.hidden + np.arange(genes)
    means[knocked_down] = np.log(rng.uniform(*REMAINING_RANGE, genes))
    scales[knocked_down] = np.hypot(scales[knocked_down], GUIDE_DEVIATION)
    return ScreenSCM(
        names=tuple(f"g{number}" for number in range(1, genes + 1)),
        noise_scales=scales,
        noise_means=means,
        intervened=scm.intervened,
        weights=scm.weights,
        typical_counts=rng.lognormal(np.log(MEDIAN_COUNT), LOG_COUNT_DEVIATION, genes),
    )
