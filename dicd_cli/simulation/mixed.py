"""SCMs of continuous, binary, ordinal, nominal and count variables.

Each variable has a linear predictor, measured in deviations of the noise on its latent scale:

    continuous        Gaussian, or --noise   1
    binary, ordinal   cumulative logit       π / √3 in log odds, the logistic's deviation
    nominal           multinomial logit      π / √3 in log odds; a predictor for each later level
    count             negative binomial      √(1 / mean + 1 / size) in the log of the mean

One deviation of a parent moves a predictor by 0.4 to 1, with a random sign. A count parent acts
through log(1 + x), and a nominal one through a random effect of each level. A shift moves the
predictor as far, anew in each environment.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.choices import Kind, Noise
from dicd_cli.simulation.nonlinear import PILOT_ROWS
from dicd_cli.simulation.recipe import Recipe
from dicd_cli.simulation.scm import (
    NOISES,
    Equations,
    OrderedSCM,
    pooled_deviations,
    random_weights,
    signed,
    with_confounders,
)

KIND_SHARES: dict[Kind, float] = {
    "continuous": 0.4,
    "binary": 0.25,
    "ordinal": 0.15,
    "nominal": 0.1,
    "count": 0.1,
}

EFFECT_RANGE = (0.4, 1.0)
LOGISTIC_DEVIATION = np.pi / 3**0.5

BINARY_SHARE_RANGE = (0.1, 0.9)  # of the first level, so half are more uneven than 30 to 70
LEVEL_COUNTS = (3, 4, 5)  # of an ordinal or nominal variable
LEVEL_CONCENTRATION = 5.0  # of the Dirichlet law of their shares: uneven, and seldom under 5%
LEAST_DEVIATION = 0.3  # of the levels' numbers: that of the most uneven binary variable

COUNT_MEAN_RANGE = (1.0, 6.0)  # where the predictor is 0; low enough that zeros are common
COUNT_SIZE_RANGE = (2.0, 6.0)  # the variance is mean + mean² / size
LARGEST_COUNT_MEAN = 1e6  # a hub of many parents would otherwise overflow

BINARY_LABELS = ((0, 1), ("no", "yes"))
NOMINAL_LABELS = ("amber", "blue", "green", "red", "white")


@dataclass(frozen=True, eq=False)
class Response:
    """How a variable follows from its predictors. Its levels are drawn as 0, 1 and so on."""

    kind: Kind
    labels: tuple[int | str, ...] = ()
    # In log odds, an ordered variable's thresholds or a nominal one's intercepts. A count's mean
    # and size.
    parameters: tuple[float, ...] = ()

    @property
    def latent_deviation(self) -> float:
        """Of a count's noise, in the log of its mean."""
        mean, size = self.parameters
        return float(np.sqrt(1 / mean + 1 / size))

    def draw(self, predictors: Floats, noise: Noise, rng: np.random.Generator) -> Floats:
        """(rows,), from (rows, predictors)."""
        rows = len(predictors)
        if self.kind == "continuous":
            return (predictors + NOISES[noise](rng, (rows, 1)))[:, 0]
        if self.kind == "count":
            mean, size = self.parameters
            logs = np.log(mean) + self.latent_deviation * predictors[:, 0]
            means = np.exp(np.minimum(logs, np.log(LARGEST_COUNT_MEAN)))
            return np.asarray(rng.negative_binomial(size, size / (size + means)), np.float64)
        if self.kind == "nominal":
            odds = self.parameters + LOGISTIC_DEVIATION * np.hstack(
                [np.zeros((rows, 1)), predictors]
            )
            return np.asarray((odds + rng.gumbel(size=odds.shape)).argmax(axis=1), np.float64)
        return np.asarray(np.searchsorted(self.parameters, _latent(predictors, rng)), np.float64)

    def inputs(self, values: Floats) -> Floats:
        """(rows, inputs): what the variable's children see of it."""
        if self.kind == "nominal":
            return np.eye(len(self.labels))[values.astype(np.intp)]
        return (np.log1p(values) if self.kind == "count" else values)[:, None]


@dataclass(frozen=True, eq=False)
class Mechanism:
    """predictors = intercepts[environment] + Σ inputs(parent) × weights[parent]"""

    response: Response
    intercepts: Floats  # (environments, predictors)
    weights: dict[int, Floats]  # by parent, (inputs, predictors)

    def predictors(self, environments: Places | int, inputs: list[Floats]) -> Floats:
        """`environments` is (rows,) or one for all, and `inputs` has each earlier variable's."""
        effects = (inputs[parent] @ weights for parent, weights in self.weights.items())
        return np.asarray(self.intercepts[environments] + sum(effects))


@dataclass(frozen=True, eq=False)
class MixedSCM(OrderedSCM):
    """The shifts are in the mechanisms' intercepts. Any hidden common causes come first."""

    mechanisms: tuple[Mechanism, ...]

    effect_range: ClassVar[tuple[float, float]] = EFFECT_RANGE

    @property
    def continuous(self) -> Mask:
        return np.array([each.response.kind == "continuous" for each in self.mechanisms])

    @cached_property
    def counts(self) -> Mask:
        return np.array([each.response.kind == "count" for each in self.mechanisms])

    @property
    def least_deviations(self) -> Floats:
        """Zeros hide a count's spread. Scaled by less than its noise, it would feed on itself."""
        responses = (each.response for each in self.mechanisms)
        return np.array(
            [x.latent_deviation if x.kind == "count" else LEAST_DEVIATION for x in responses]
        )

    def equations(
        self, environment: int, scales: Floats, noise: Noise, rng: np.random.Generator
    ) -> Equations:
        """An offset favours a nominal variable's later levels, whose labels tell no order."""
        widths = (each.intercepts.shape[1] for each in self.mechanisms)
        shares = [np.arange(1, width + 1) * 2 / (width + 1) for width in widths]  # of mean 1

        def solve(offsets: Floats) -> Floats:
            values = np.empty(offsets.shape[::-1])
            inputs: list[Floats] = []
            for place, mechanism in enumerate(self.mechanisms):
                offset = offsets[:, place, None] * shares[place]
                predictors = mechanism.predictors(environment, inputs) + offset
                values[place] = mechanism.response.draw(predictors, noise, rng) / scales[place]
                inputs.append(mechanism.response.inputs(values[place]))
            return values.T

        return solve

    def unshifted(self) -> Self:
        """With the mean of the environments' intercepts."""
        means = (replace(x, intercepts=x.intercepts.mean(axis=0)[None]) for x in self.mechanisms)
        return replace(super().unshifted(), mechanisms=tuple(means))

    def scores(self, values: Floats) -> Floats:
        return np.asarray(np.log1p(values, out=values.copy(), where=self.counts))

    def table(self, values: Floats) -> pd.DataFrame:
        columns = {}
        for name, place, unit, cells in zip(
            self.names, self.shown, self.units, values.T, strict=True
        ):
            response = self.mechanisms[place].response
            if response.kind == "continuous":
                columns[name] = cells * unit
            elif response.kind == "count":
                columns[name] = cells.astype(np.int64)
            else:
                columns[name] = np.array(response.labels)[cells.astype(np.intp)]
        return pd.DataFrame(columns)

    def hidden_effects(self) -> Floats:
        return self._effects(np.ones(len(self.mechanisms) - len(self.names)))

    def loadings(self, sizes: list[int]) -> Floats:
        means = (each.intercepts for each in self.mechanisms[: -len(self.names)])
        return self._effects(np.array([pooled_deviations(x, np.ones(1), sizes) for x in means]))

    def _effects(self, deviations: Floats) -> Floats:
        """Of so much of each hidden cause. Those on a count are in the log of its mean."""
        loadings = np.zeros((len(deviations), len(self.names)))
        for cause, (row, deviation) in enumerate(zip(loadings, deviations, strict=True)):
            for column, child in enumerate(self.mechanisms[place] for place in self.shown):
                if cause in child.weights:
                    is_count = child.response.kind == "count"
                    unit = child.response.latent_deviation if is_count else self.units[column]
                    row[column] = (deviation * child.weights[cause]).item() * unit
        return loadings

    def adjacency(self) -> Mask:
        causes = range(len(self.mechanisms))
        return np.array([[cause in each.weights for each in self.mechanisms] for cause in causes])


def mixed_scm(recipe: Recipe, rng: np.random.Generator) -> MixedSCM:
    """Parents are standardised, and thresholds set, on a pilot sample of all environments."""
    weights, variables = random_weights(recipe, rng), recipe.confounders + recipe.variables
    shifted = rng.permutation(variables) < round(recipe.shifted * variables)
    kinds = _random_kinds(recipe.variables, rng)
    adjacency = with_confounders(weights, recipe, rng, np.isin(kinds, ("continuous", "count"))) != 0
    hidden: list[Kind] = ["continuous"] * recipe.confounders
    # With a stream of its own, another family of noise leaves the kinds and effects as they were.
    pilot_rng = rng.spawn(1)[0]
    environments = np.arange(PILOT_ROWS) % recipe.environments
    pilot: list[Floats] = []
    mechanisms = []
    for effect, kind in enumerate(hidden + kinds):
        response = _random_response(kind, rng)
        width = len(response.labels) - 1 if kind == "nominal" else 1
        parents = np.flatnonzero(adjacency[:, effect]).tolist()
        mechanism = Mechanism(
            response,
            shifted[effect] * signed(EFFECT_RANGE, (recipe.environments, width), rng),
            {parent: _random_effects(pilot[parent], width, rng) for parent in parents},
        )
        predictors = mechanism.predictors(environments, pilot)
        centres = predictors.mean(axis=0)
        predictors -= centres
        if kind in ("binary", "ordinal"):
            thresholds = np.quantile(_latent(predictors, pilot_rng), response.parameters)
            response = replace(response, parameters=tuple(thresholds))
        mechanisms.append(Mechanism(response, mechanism.intercepts - centres, mechanism.weights))
        pilot.append(response.inputs(response.draw(predictors, recipe.noise, pilot_rng)))
    return MixedSCM.with_noise_scales(
        recipe.names,
        np.ones((recipe.environments, variables)),
        mechanisms=tuple(mechanisms),
        shown=np.arange(recipe.confounders, variables),
        units=np.ones(recipe.variables),
    ).shuffled(rng)


def _random_kinds(variables: int, rng: np.random.Generator) -> list[Kind]:
    """As near to `KIND_SHARES` as the number allows, in a random order."""
    kinds, bounds = list(KIND_SHARES), np.cumsum(list(KIND_SHARES.values()))
    places = np.searchsorted(bounds, (rng.permutation(variables) + rng.random()) / variables)
    return [kinds[place] for place in places]


def _random_response(kind: Kind, rng: np.random.Generator) -> Response:
    """An ordered variable's thresholds are still the shares of the rows below them."""
    if kind == "continuous":
        return Response(kind)
    if kind == "count":
        return Response(kind, (), (rng.uniform(*COUNT_MEAN_RANGE), rng.uniform(*COUNT_SIZE_RANGE)))
    if kind == "binary":
        labels = BINARY_LABELS[rng.integers(len(BINARY_LABELS))]
        return Response(kind, labels, (rng.uniform(*BINARY_SHARE_RANGE),))
    levels = rng.choice(LEVEL_COUNTS)
    shares = rng.dirichlet(np.full(levels, LEVEL_CONCENTRATION))
    if kind == "ordinal":
        return Response(kind, tuple(range(1, levels + 1)), tuple(np.cumsum(shares)[:-1]))
    return Response(kind, tuple(rng.permutation(NOMINAL_LABELS)[:levels]), tuple(np.log(shares)))


def _random_effects(inputs: Floats, predictors: int, rng: np.random.Generator) -> Floats:
    """(inputs, predictors), from a pilot sample of one parent's inputs."""
    contrasts = rng.standard_normal((inputs.shape[1], predictors))
    sizes = signed(EFFECT_RANGE, (predictors,), rng)
    return np.asarray(contrasts / (inputs @ contrasts).std(axis=0) * sizes)


def _latent(predictors: Floats, rng: np.random.Generator) -> Floats:
    return np.asarray(LOGISTIC_DEVIATION * predictors[:, 0] + rng.logistic(size=len(predictors)))
