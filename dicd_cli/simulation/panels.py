"""Rows that depend on one another: series, clusters, and series within clusters.

All of it enters as offsets to the SCM's equations, and so passes on to a variable's descendants:

    offset = subject's intercept + treatments' effects + trend + cycle + earlier values' effects
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd

from dicd_cli.arrays import Floats
from dicd_cli.choices import Noise
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.simulation.recipe import MOST_VALUES, Dependence, Recipe
from dicd_cli.simulation.scm import WEIGHT_RANGE, DrivenSCM, LinearSCM, signed
from dicd_cli.simulation.series import Memory, random_memory
from dicd_cli.wording import lagged_name

CLUSTER_COL, TIME_COL = "subject", "time"

TRAIT_SHARE = 0.8  # of the variance of a subject's intercept, with --traits
TREATED_VARIABLES = 2  # for each treatment
TREATMENT_DEVIATION = 0.5  # of a fair coin


@dataclass(frozen=True, eq=False)
class Panel:
    """Arrays are offsets, whose last axis is the SCM's variables. No hidden cause gets any."""

    scm: DrivenSCM
    dependence: Dependence
    memory: Memory | None
    spreads: Floats  # the deviation of the intercepts, beside what the traits give them
    traits: Floats  # (traits, variables)
    treatments: Floats  # (treatments, variables)
    trends: Floats  # from the first step to the last of the longest series
    amplitudes: Floats

    @property
    def series(self) -> int:
        """In each environment."""
        return self.dependence.clusters or 1

    @property
    def scales(self) -> Floats:
        return self.memory.scales if self.memory else np.ones(len(self.spreads))

    @property
    def treatment_names(self) -> list[str]:
        return [f"treatment{number + 1}" for number in range(len(self.treatments))]

    def keys(self, steps: list[int]) -> dict[str, object]:
        """The columns that say whose a row is, and when. `steps` has each environment's."""
        lengths = np.repeat(steps, self.series)
        keys: dict[str, object] = {}
        if self.dependence.clusters:
            keys[CLUSTER_COL] = np.repeat([f"s{n + 1}" for n in range(len(lengths))], lengths)
        if self.dependence.timed:
            keys[TIME_COL] = np.concatenate([np.arange(1, length + 1) for length in lengths])
        return keys

    def draw(
        self, steps: list[int], noise: Noise, rng: np.random.Generator
    ) -> tuple[pd.DataFrame, Floats]:
        """One series after another, and the loadings of the hidden causes in those rows."""
        rows, variables = self.series * sum(steps), len(self.spreads)
        if rows * (variables + len(self.treatments)) > MOST_VALUES:
            raise InputError(
                f"{rows:,} rows in all are over the limit of {MOST_VALUES:,} values. Lower --rows,"
                " --clusters or --environments."
            )
        values, arms, start = np.empty((rows, variables)), [], 0
        for environment, length in enumerate(steps):
            # Half of the subjects get each treatment.
            halves = np.tile(np.arange(self.series) % 2, (len(self.treatments), 1))
            treated = rng.permuted(halves, axis=1).T
            arms.append(np.repeat(treated, length, axis=0))
            block = values[start : (start := start + self.series * length)]
            levels = self._intercepts(rng) + (treated - 0.5) @ self.treatments
            block = block.reshape(self.series, length, variables)
            self._fill(block, environment, levels, max(steps), noise, rng)
        table = self.scm.table(self.scm.columns(values))
        arm = pd.DataFrame(np.concatenate(arms), columns=self.treatment_names)
        effects = self.scm.hidden_effects() / self.scales[self.scm.places]
        loadings = values[:, : len(effects)].std(axis=0)[:, None] * effects
        return pd.concat([table, arm], axis=1), loadings

    def _intercepts(self, rng: np.random.Generator) -> Floats:
        shared = rng.standard_normal((self.series, len(self.traits))) @ self.traits
        return shared + rng.standard_normal(shared.shape) * self.spreads

    def _fill(
        self,
        block: Floats,
        environment: int,
        levels: Floats,
        longest: int,
        noise: Noise,
        rng: np.random.Generator,
    ) -> None:
        """`block` is (series, steps, variables), and `levels` is (series, variables)."""
        free = ~self.scm.intervened[environment]
        equations = self.scm.equations(environment, np.where(free, self.scales, 1), noise, rng)
        times = np.arange(-self.memory.burn_in if self.memory else 0, block.shape[1])
        signals = np.zeros((len(times), 2))
        signals[:, 0] = times.clip(0) / longest - 0.5
        if self.dependence.cycle:
            signals[:, 1] = np.cos(2 * np.pi * times / self.dependence.cycle)
        sizes = np.array([self.trends, self.amplitudes])
        if self.memory is None:
            offsets = (levels[:, None] + signals @ sizes) * free
            block[:] = equations(offsets.reshape(-1, len(free))).reshape(block.shape)
            return
        past = np.zeros((self.memory.depth, *levels.shape))
        drive = (levels + signal @ sizes for signal in signals)
        run = self.memory.run(self.scm, lambda offset: equations(offset * free), past, drive)
        for step, values in enumerate(islice(run, self.memory.burn_in, None)):
            block[:, step] = values

    def graph(self) -> Graph:
        """As without lags, only the edges of a linear SCM have weights."""
        scm, depth = self.scm, self.dependence.lags
        names = dict(zip(scm.places.tolist(), scm.names, strict=True))
        scales = dict(zip(scm.names, self.scales[scm.places].tolist(), strict=True))
        edges = [
            replace(
                edge,
                weight=edge.weight and edge.weight / scales[edge.target],
                lag=0 if depth else None,
            )
            for edge in scm.graph().edges
        ]
        for source, lag, effect, offset in self._further_edges(names):
            weight = float(offset / self.scales[effect]) if isinstance(scm, LinearSCM) else None
            source = lagged_name(source, lag)
            edges.append(Edge(source, names[effect], weight, lag=lag if depth else None))
        earlier = (lagged_name(name, lag + 1) for lag in range(depth) for name in scm.names)
        return Graph((*scm.names, *self.treatment_names, *earlier), tuple(edges))

    def _further_edges(self, names: dict[int, str]) -> Iterator[tuple[str, int, int, float]]:
        """The cause, the lag, the effect's place, and its offset for one unit of the cause."""
        for treatment, effect in np.argwhere(self.treatments):
            yield self.treatment_names[treatment], 0, effect, self.treatments[treatment, effect]
        if (memory := self.memory) is None:
            return
        for place, name in names.items():
            if memory.autocorrelations[place]:
                yield name, 1, place, memory.own_weights[place]
        for edge in np.argsort(memory.lags, kind="stable"):
            cause, effect = memory.causes[edge], memory.effects[edge]
            offset = memory.weights[edge, effect] / memory.deviations[cause]
            yield names[cause], int(memory.lags[edge]), effect, offset


def random_panel(scm: DrivenSCM, recipe: Recipe, rng: np.random.Generator) -> Panel:
    # With a stream each, one choice leaves what the others drew as it was.
    memory_rng, trait_rng, treatment_rng, time_rng = rng.spawn(4)
    wanted = recipe.dependence
    units = np.zeros(recipe.all_variables)
    units[scm.places] = scm.usual_noise[scm.places]

    memory = random_memory(scm, recipe, memory_rng) if wanted.lags else None
    # An autocorrelation a multiplies an intercept by 1 / (1 − a), and the noise by 1 / √(1 − a²).
    # This keeps the ratio of the two as it is without lags.
    own = memory.autocorrelations if memory else 0
    damping = np.sqrt((1 - own) / (1 + own))

    spreads = units * damping * (wanted.spread if wanted.clusters else 0)
    shared = TRAIT_SHARE if wanted.traits else 0
    traits = signed(WEIGHT_RANGE, (wanted.traits, len(units)), trait_rng)
    traits *= shared**0.5 * spreads / np.linalg.norm(traits, axis=0).clip(WEIGHT_RANGE[0])

    treatments = np.zeros((wanted.treatments, len(units)))
    for effects in treatments:
        treated = treatment_rng.choice(scm.places, TREATED_VARIABLES, replace=False)
        effects[treated] = signed(scm.effect_range, treated.shape, treatment_rng)
    trends, amplitudes = signed(scm.effect_range, (2, len(units)), time_rng) * units
    return Panel(
        scm,
        wanted,
        memory,
        (1 - shared) ** 0.5 * spreads,
        traits,
        treatments * units / TREATMENT_DEVIATION,
        wanted.trend * damping * trends / np.mean(scm.effect_range),
        amplitudes,
    )
