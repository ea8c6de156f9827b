"""Structural causal models (SCMs) in several environments: what all share, and the linear ones.

Each variable is a function of its parents plus noise, and environments shift that noise. In a
matrix, row is cause and column is effect. Sections and tables are those of the DICD paper.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.choices import Noise, Preset
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.simulation.recipe import USUAL_CONFOUNDED, Recipe
from dicd_cli.wording import counted

# From offsets to values, both (rows, variables). Each call draws new noise.
Equations = Callable[[Floats], Floats]

# Each family has mean 0 and variance 1.
NOISES: dict[Noise, Callable[[np.random.Generator, tuple[int, int]], Floats]] = {
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
    "laplace": lambda rng, shape: rng.laplace(0, 0.5**0.5, shape),
    "exponential": lambda rng, shape: rng.standard_exponential(shape) - 1,
    "gumbel": lambda rng, shape: (rng.gumbel(size=shape) - np.euler_gamma) * 6**0.5 / np.pi,
}

# Sizes of the coefficients, whose signs are random (section 5.1.4).
WEIGHT_RANGE = (0.5, 2.0)

# Of a lagged graph's edges between different variables, as in the design of Runge's PCMCI+ paper.
SAME_TIME_SHARE = 0.3

# The shifts of --shift, for variables of variance 1.
NOISE_FACTOR_RANGE = (0.5, 2.0)  # on the noise's standard deviation, log-uniform
MEAN_SHIFT_RANGE = (0.5, 2.0)  # of either sign; also the level that an intervention sets
INTERVENTION_DEVIATION = 0.5  # around that level

# The deviation of the hidden parents in each environment (sections 5.2 and 5.3.1). The paper
# calls these variances, but in its authors' data they are deviations.
PAPER_DEVIATIONS = (0.2, 0.4, 0.6, 0.8, 1.0, 0.1, 0.3, 0.5, 0.7, 0.9)
PAPER_SHIFTED_SHARE = 0.3  # of a linear SCM's variables, those that have such a parent

TOY_NOISE_VARIANCES = (1.0, 2.0, 4.0)  # of B and C in each environment (Table 1)


@dataclass(frozen=True, eq=False)
class SCM(ABC):
    """In an environment where a variable is intervened on, its parents have no effect."""

    names: tuple[str, ...]
    noise_scales: Floats  # (environments, variables)
    noise_means: Floats  # (environments, variables)
    intervened: Mask  # (environments, variables)

    @classmethod
    def with_noise_scales(
        cls, names: tuple[str, ...], noise_scales: Floats, **structure: object
    ) -> Self:
        """An SCM whose environments differ in the size of the noise alone."""
        shape = noise_scales.shape
        return cls(names, noise_scales, np.zeros(shape), np.zeros(shape, bool), **structure)

    @property
    def environments(self) -> list[str]:
        return site_names(len(self.noise_scales))

    def hidden_effects(self) -> Floats:
        """(hidden common causes, names): the effects of one unit."""
        return np.zeros((0, len(self.names)))

    def loadings(self, sizes: list[int]) -> Floats:
        """(hidden common causes, names): the effects of one deviation over rows of these sizes."""
        effects = self.hidden_effects()
        deviations = pooled_deviations(self.noise_means, self.noise_scales, sizes)
        return deviations[: len(effects), None] * effects

    def noise_terms(
        self, environment: int, rows: int, noise: Noise, rng: np.random.Generator
    ) -> Floats:
        terms = NOISES[noise](rng, (rows, self.noise_scales.shape[1]))
        terms *= self.noise_scales[environment]
        terms += self.noise_means[environment]
        return terms

    def shifted(self, recipe: Recipe, rng: np.random.Generator) -> Self:
        """With the recipe's shift on a random share of the variables.

        Hidden common causes come first among them, and no one can intervene on those.
        """
        environments, variables = self.noise_scales.shape
        spared = recipe.confounders if recipe.shift == "hard" else 0
        variables -= spared
        targets = spared + rng.choice(variables, round(recipe.shifted * variables), replace=False)
        scales, means = self.noise_scales.copy(), self.noise_means.copy()
        intervened = self.intervened.copy()
        shape = (environments, len(targets))
        if recipe.shift == "variance":
            low, high = np.log(NOISE_FACTOR_RANGE)
            scales[:, targets] *= np.exp(rng.uniform(low, high, shape))
        elif recipe.shift == "mean":
            means[:, targets] = signed(MEAN_SHIFT_RANGE, shape, rng)
        elif environments > 1:
            # The first environment is left alone, and the targets are dealt out to the others.
            pairs = 1 + np.arange(len(targets)) % (environments - 1), targets
            intervened[pairs] = True
            scales[pairs] = INTERVENTION_DEVIATION
            means[pairs] = signed(MEAN_SHIFT_RANGE, (len(targets),), rng)
        return replace(self, noise_scales=scales, noise_means=means, intervened=intervened)

    def table(self, values: Floats) -> pd.DataFrame:
        """The rows of `sample`, as a user would record them."""
        return pd.DataFrame(values, columns=list(self.names), copy=False)

    @abstractmethod
    def shuffled(self, rng: np.random.Generator) -> Self:
        """With the names dealt out at random, so that neither name nor place gives the order."""

    @abstractmethod
    def in_units(self, factors: Floats) -> Self:
        """The same SCM with each column multiplied by its factor."""

    @abstractmethod
    def sample(self, environment: int, rows: int, noise: Noise, rng: np.random.Generator) -> Floats:
        """(rows, names)"""

    @abstractmethod
    def graph(self) -> Graph:
        """The truth, among the named variables."""


@dataclass(frozen=True, eq=False)
class DrivenSCM(SCM):
    """Each equation takes an offset, by which earlier values, time and subjects act on a row.

    variable = (function of its parents + noise + offset) / scale
    """

    effect_range: ClassVar[tuple[float, float]] = WEIGHT_RANGE

    @property
    @abstractmethod
    def places(self) -> Places:
        """(names,); the variable in each column"""

    @property
    def continuous(self) -> Mask:
        """(variables,). The others take the offset in their linear predictor, and have scale 1."""
        return np.ones(self.noise_scales.shape[1], bool)

    @property
    def usual_noise(self) -> Floats:
        """(variables,): the geometric mean of the noise's deviations, interventions apart."""
        return np.asarray(np.exp(np.log(self.noise_scales).mean(axis=0, where=~self.intervened)))

    @property
    def least_deviations(self) -> Floats:
        """(variables,): a discrete score is taken to vary this much, whatever a pilot finds."""
        return np.zeros(self.noise_scales.shape[1])

    @abstractmethod
    def adjacency(self) -> Mask:
        """(variables, variables)"""

    @abstractmethod
    def equations(
        self, environment: int, scales: Floats, noise: Noise, rng: np.random.Generator
    ) -> Equations:
        """`scales` is (variables,)."""

    def unshifted(self) -> Self:
        """With one environment, which has the usual noise and no intervention."""
        scales = self.usual_noise[None]
        spared = np.zeros(scales.shape, bool)
        return replace(self, noise_scales=scales, noise_means=0 * scales, intervened=spared)

    def scores(self, values: Floats) -> Floats:
        """(rows, variables): the number by which each value acts on later ones."""
        return values

    def columns(self, values: Floats) -> Floats:
        """(rows, names), from (rows, variables)."""
        return values[:, self.places]

    def sample(self, environment: int, rows: int, noise: Noise, rng: np.random.Generator) -> Floats:
        variables = self.noise_scales.shape[1]
        equations = self.equations(environment, np.ones(variables), noise, rng)
        return self.columns(equations(np.broadcast_to(0.0, (rows, variables))))


@dataclass(frozen=True, eq=False)
class OrderedSCM(DrivenSCM):
    """The variables stay in causal order, and one that no column shows is hidden."""

    shown: Places  # (names,); the variable in each column
    units: Floats  # (names,); a discrete column ignores its own

    @property
    def places(self) -> Places:
        return self.shown

    def graph(self) -> Graph:
        pairs = np.argwhere(self.adjacency()[np.ix_(self.shown, self.shown)])
        edges = (Edge(self.names[cause], self.names[effect]) for cause, effect in pairs)
        return Graph(self.names, tuple(edges))

    def in_units(self, factors: Floats) -> Self:
        return replace(self, units=self.units * factors)

    def shuffled(self, rng: np.random.Generator) -> Self:
        order = rng.permutation(len(self.names))
        return replace(self, shown=self.shown[order], units=self.units[order])


@dataclass(frozen=True, eq=False)
class LinearSCM(DrivenSCM):
    """x = x W + noise. The first variables are any hidden common causes, which have no names."""

    weights: Floats  # (variables, variables)

    @property
    def hidden(self) -> int:
        return len(self.weights) - len(self.names)

    @property
    def places(self) -> Places:
        return np.arange(self.hidden, len(self.weights))

    def adjacency(self) -> Mask:
        return np.asarray(self.weights != 0)

    def equations(
        self, environment: int, scales: Floats, noise: Noise, rng: np.random.Generator
    ) -> Equations:
        mixing = np.linalg.inv(np.diag(scales) - self.weights * ~self.intervened[environment])
        return lambda offsets: (
            (self.noise_terms(environment, len(offsets), noise, rng) + offsets) @ mixing
        )

    def columns(self, values: Floats) -> Floats:
        return values[:, self.hidden :]

    def graph(self) -> Graph:
        return Graph.from_weights(self.names, self.weights[self.hidden :, self.hidden :])

    def hidden_effects(self) -> Floats:
        return self.weights[: self.hidden, self.hidden :]

    def in_units(self, factors: Floats) -> Self:
        factors = np.r_[np.ones(self.hidden), factors]
        return replace(
            self,
            weights=self.weights * factors / factors[:, None],
            noise_scales=self.noise_scales * factors,
            noise_means=self.noise_means * factors,
        )

    def shuffled(self, rng: np.random.Generator) -> Self:
        order = np.r_[: self.hidden, self.hidden + rng.permutation(len(self.names))]
        return replace(
            self,
            weights=self.weights[np.ix_(order, order)],
            noise_scales=self.noise_scales[:, order],
            noise_means=self.noise_means[:, order],
            intervened=self.intervened[:, order],
        )


def linear_scm(recipe: Recipe, rng: np.random.Generator) -> LinearSCM:
    """Each variable is standardised before it acts on others, so variance does not build up."""
    weights = with_confounders(random_weights(recipe, rng), recipe, rng)
    noise_scales = np.ones(len(weights))
    loadings = np.eye(len(weights))  # column j: variable j as a sum of unit noise terms
    for effect in range(len(weights)):
        loadings[:, effect] += loadings @ weights[:, effect]
        deviation = np.linalg.norm(loadings[:, effect])
        loadings[:, effect] /= deviation
        weights[:, effect] /= deviation
        noise_scales[effect] /= deviation
    scm = LinearSCM.with_noise_scales(
        recipe.names, np.tile(noise_scales, (recipe.environments, 1)), weights=weights
    )
    return scm.shifted(recipe, rng).shuffled(rng)


def paper_linear_scm(recipe: Recipe, rng: np.random.Generator) -> LinearSCM:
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
    return LinearSCM.with_noise_scales(recipe.names, noise_scales, weights=weights).shuffled(rng)


def toy_scm() -> LinearSCM:
    """Table 1, where least squares prefers the false arrow B -> Y."""
    names = ("X", "A", "B", "C", "Y")
    edges = {("X", "A"): 1, ("X", "B"): 1, ("Y", "B"): 1 / 2, ("X", "C"): 1 / 2, ("A", "Y"): 1 / 4}
    weights = np.array([[edges.get((cause, effect), 0.0) for effect in names] for cause in names])
    variances = [[v if name in "BC" else 1.0 for name in names] for v in TOY_NOISE_VARIANCES]
    return LinearSCM.with_noise_scales(names, np.sqrt(variances), weights=weights)


def hidden_deviations(preset: Preset, environments: int) -> tuple[float, ...]:
    if environments > len(PAPER_DEVIATIONS):
        raise InputError(
            f"--preset {preset} has at most {len(PAPER_DEVIATIONS)} environments,"
            f" not {environments}."
        )
    return PAPER_DEVIATIONS[:environments]


def random_weights(recipe: Recipe, rng: np.random.Generator) -> Floats:
    """On a random DAG, whose variables are in causal order. With lags, on its same-time share."""
    adjacency = random_dag(recipe, rng)
    if recipe.dependence.lags:
        adjacency[tuple(lagged_share(adjacency, rng).T)] = False
    return np.where(adjacency, signed(WEIGHT_RANGE, adjacency.shape, rng), 0.0)


def random_dag(recipe: Recipe, rng: np.random.Generator) -> Mask:
    draw = _erdos_renyi if recipe.graph == "er" else _scale_free
    return draw(recipe.variables, recipe.degree, rng)


def lagged_share(adjacency: Mask, rng: np.random.Generator) -> Places:
    """(edges, 2): a random choice of as many edges as have a lag."""
    edges = rng.permutation(np.argwhere(adjacency))
    return edges[round(SAME_TIME_SHARE * len(edges)) :]


def with_confounders(
    weights: Floats, recipe: Recipe, rng: np.random.Generator, eligible: Mask | None = None
) -> Floats:
    """Puts the hidden roots first. Each has children among the eligible variables, or among all."""
    hidden = recipe.confounders
    columns = np.arange(len(weights)) if eligible is None else np.flatnonzero(eligible)
    size = len(columns) if recipe.confounded == "all" else recipe.confounded
    size = size or min(USUAL_CONFOUNDED, len(columns))
    if hidden and not 2 <= size <= len(columns):
        raise InputError(
            f"A hidden cause cannot have {max(size, 2):,} children among"
            f" {counted(len(columns), 'continuous or count variable')}. Raise --variables"
            f"{', or lower --confounded' * (len(columns) > 1)}."
        )
    weights = np.pad(weights, (hidden, 0))
    for row in weights[:hidden]:
        row[hidden + rng.choice(columns, size, replace=False)] = signed(WEIGHT_RANGE, (size,), rng)
    return weights


def pooled_deviations(means: Floats, deviations: Floats, sizes: list[int]) -> Floats:
    """(variables,), from the (environments, variables) of each environment."""
    centred = means - np.average(means, axis=0, weights=sizes)
    return np.asarray(np.sqrt(np.average(centred**2 + deviations**2, axis=0, weights=sizes)))


def site_names(environments: int) -> list[str]:
    return [f"site{number}" for number in range(1, environments + 1)]


def signed(sizes: tuple[float, float], shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    return np.asarray(rng.uniform(*sizes, shape) * rng.choice([-1, 1], shape))


def _erdos_renyi(variables: int, degree: float, rng: np.random.Generator) -> Mask:
    """Exactly `degree * variables` edges, on pairs chosen uniformly."""
    causes, effects = np.triu_indices(variables, 1)
    edges = round(degree * variables)
    if edges > len(causes):
        raise InputError(
            f"--degree {degree:g} asks for {edges:,} edges, but {variables} variables have only"
            f" {counted(len(causes), 'pair')}. Use --degree {(variables - 1) / 2:g} or less."
        )
    chosen = rng.choice(len(causes), edges, replace=False)
    adjacency = np.zeros((variables, variables), bool)
    adjacency[causes[chosen], effects[chosen]] = True
    return adjacency


def _scale_free(variables: int, degree: float, rng: np.random.Generator) -> Mask:
    """Preferential attachment: each new node points to `degree` older ones.

    One is chosen in proportion to one more than its number of parents, so hubs have many.
    """
    if degree != int(degree):
        raise InputError(f"--graph sf needs a whole --degree, not {degree:g}.")
    adjacency = np.zeros((variables, variables), bool)
    attachment = np.ones(variables)
    for new in range(1, variables):
        chances = attachment[:new] / attachment[:new].sum()
        older = rng.choice(new, min(new, int(degree)), replace=False, p=chances)
        adjacency[new, older] = True
        attachment[older] += 1
    return adjacency[::-1, ::-1]
