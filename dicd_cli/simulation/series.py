"""The effects of earlier values, which make any SCM a stationary process.

    offset[t] = Σ weight × cause[t − lag] + autocorrelation × own value[t − 1]

One stationary deviation of an earlier value moves its effect as far as a same-time parent does.
Each continuous variable is scaled to keep the variance that it has without lags.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from graphlib import TopologicalSorter
from typing import Self

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.choices import Noise
from dicd_cli.simulation.nonlinear import random_curve
from dicd_cli.simulation.recipe import Recipe
from dicd_cli.simulation.scm import DrivenSCM, Equations, lagged_share, random_dag, signed
from dicd_cli.simulation.stability import linearised, slow_edges

# Autocorrelations are uniform on this much below --autocorrelation, as in the PCMCI+ paper.
AUTOCORRELATION_WIDTH = 0.3

# The share of a disturbance that a step may keep, unless --autocorrelation is above 0.9.
USUAL_RADIUS = 0.95
BURN_IN = 10  # in time constants of the slowest mode: under 10⁻⁴ of the start is left

# Stationary deviations have no closed form, so they are measured across this many series, to 2%.
PILOT_SERIES = 1000
MEASURED_STEPS = 10  # of the pilot once it is tuned, to which a linear process is fitted

# A lagged curve is flat beyond so many deviations, or a square in a feedback loop would diverge.
# It is tabulated, so that a step looks up all its edges at once.
CURVE_RANGE, CURVE_STEP = 4.0, 1 / 256
CURVE_GRID = np.arange(-CURVE_RANGE, CURVE_RANGE + CURVE_STEP, CURVE_STEP)


@dataclass(frozen=True, eq=False)
class Memory:
    """The lagged edges, beside each variable's own. Arrays are (edges,) or (variables,)."""

    depth: int  # the longest lag
    lags: Places
    causes: Places
    effects: Places
    sizes: Floats  # in deviations of the effect's noise, for one deviation of the cause
    curves: Floats  # (edges, grid), or empty where all are straight
    autocorrelations: Floats
    noise_units: Floats
    continuous: Mask
    deviations: Floats  # of the scores
    scales: Floats  # of the SCM's equations
    centres: Floats  # of the offsets

    @property
    def radius(self) -> float:
        return max(USUAL_RADIUS, (1 + float(self.autocorrelations.max())) / 2)

    @property
    def burn_in(self) -> int:
        return round(BURN_IN / (1 - self.radius)) + self.depth

    @cached_property
    def weights(self) -> Floats:
        """(edges, variables): the offsets, for one deviation of each edge's cause."""
        weights = np.zeros((len(self.lags), len(self.scales)))
        weights[np.arange(len(weights)), self.effects] = self.sizes
        return weights * self.noise_units

    @cached_property
    def own_weights(self) -> Floats:
        """A discrete variable's predictor moves by its autocorrelation for one deviation."""
        return self.autocorrelations * np.where(self.continuous, self.scales, 1 / self.deviations)

    def offsets(self, past: Floats) -> Floats:
        """(series, variables), from the scores (depth, series, variables), the latest first."""
        inputs = past[self.lags - 1, :, self.causes].T / self.deviations[self.causes]
        if len(self.curves):
            points = np.rint((inputs + CURVE_RANGE) / CURVE_STEP).astype(np.intp)
            inputs = self.curves[np.arange(len(self.curves)), points.clip(0, len(CURVE_GRID) - 1)]
        return np.asarray(inputs @ self.weights + past[0] * self.own_weights - self.centres)

    def run(
        self, scm: DrivenSCM, equations: Equations, past: Floats, offsets: Iterable[Floats]
    ) -> Iterator[Floats]:
        """The values at each step, given the offsets from other sources. It advances `past`."""
        for offset in offsets:
            values = equations(offset + self.offsets(past))
            past[1:], past[0] = past[:-1], scm.scores(values)
            yield values

    def turned(self, edges: Mask) -> Self:
        causes = np.where(edges, self.effects, self.causes)
        return replace(self, causes=causes, effects=np.where(edges, self.causes, self.effects))


def random_memory(scm: DrivenSCM, recipe: Recipe, rng: np.random.Generator) -> Memory:
    """Lagged edges point either way, so there is feedback.

    Where a loop would diverge, or all but do so, an edge of it is turned round to follow the
    same-time causal order. No effect is weakened, and in the worst case no loop is left.
    """
    adjacency = scm.adjacency()
    parents = {effect: np.flatnonzero(own).tolist() for effect, own in enumerate(adjacency.T)}
    ranks = np.argsort(list(TopologicalSorter(parents).static_order()))
    memory = _random_edges(scm, recipe, rng)
    while True:
        memory, covariance = _tuned(memory, scm, recipe.noise, rng)
        edges = memory.lags, memory.causes, memory.effects
        slopes = linearised(covariance, adjacency, edges)
        backward = ranks[memory.causes] > ranks[memory.effects]
        # An intervention cuts loops, and one of them may have held another in check.
        cuts = np.unique(scm.intervened, axis=0)
        slow = np.any(
            [slow_edges(slopes * ~cut, edges, backward, memory.radius) for cut in cuts], 0
        )
        if not slow.any():
            return memory
        memory = memory.turned(slow)


def _random_edges(scm: DrivenSCM, recipe: Recipe, rng: np.random.Generator) -> Memory:
    depth, most = recipe.dependence.lags, recipe.dependence.autocorrelation
    pairs = rng.permuted(lagged_share(random_dag(recipe, rng), rng), axis=1)
    lags = depth - np.arange(len(pairs)) % depth
    # Each lag deals out the variables anew, so two of them can be joined at several lags.
    dealt = rng.permuted(np.tile(scm.places, (depth, 1)), axis=1)
    causes, effects = dealt[lags - 1, pairs.T]
    ones, curved = np.ones(recipe.all_variables), lags if recipe.model == "mlp" else ()
    return Memory(
        depth,
        lags,
        causes,
        effects,
        sizes=signed(scm.effect_range, lags.shape, rng),
        curves=np.array([random_curve(recipe.mechanism, CURVE_GRID, rng) for _ in curved]),
        autocorrelations=rng.uniform(max(most - AUTOCORRELATION_WIDTH, 0), most, len(ones)),
        noise_units=scm.usual_noise,
        continuous=scm.continuous,
        deviations=ones,
        scales=ones,
        centres=0 * ones,
    )


def _tuned(
    memory: Memory, scm: DrivenSCM, noise: Noise, rng: np.random.Generator
) -> tuple[Memory, Floats]:
    """With its stationary moments, and the covariance of the scores at lags 0 to `depth`.

    The pilot has no shifts, and is standardised after every step until it settles.
    """
    ones, continuous = np.ones(len(memory.scales)), memory.continuous
    scm = scm.unshifted()
    zeros = np.zeros((PILOT_SERIES, len(ones)))
    static = scm.equations(0, ones, noise, rng)
    past = np.array([scm.scores(static(zeros)) for _ in range(memory.depth + MEASURED_STEPS)])
    wanted, past = past.std(axis=(0, 1)), past[: memory.depth]
    memory = replace(memory, deviations=np.where(continuous, wanted, ones))
    for _ in range(memory.burn_in // 2):  # variances settle twice as fast as values
        memory = replace(memory, centres=memory.centres + memory.offsets(past).mean(axis=0))
        next(memory.run(scm, scm.equations(0, memory.scales, noise, rng), past, [zeros]))
        found = past[0].std(axis=0)
        excess = np.where(continuous, found / memory.deviations, 1)
        past[0] /= excess
        deviations = np.where(continuous, wanted, found.clip(scm.least_deviations))
        memory = replace(memory, scales=memory.scales * excess, deviations=deviations)
    equations, covariance = scm.equations(0, memory.scales, noise, rng), np.zeros(())
    for _ in range(MEASURED_STEPS):
        oldest = past[-1].copy()
        next(memory.run(scm, equations, past, [zeros]))
        scores = np.hstack([*past, oldest]) / np.tile(memory.deviations, memory.depth + 1)
        covariance = covariance + np.cov(scores.T) / MEASURED_STEPS
    return memory, covariance
