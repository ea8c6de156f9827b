"""Nonlinear SCMs with additive noise: random networks, or sums of sines, squares and steps."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.choices import Mechanism, Noise
from dicd_cli.simulation.recipe import Recipe
from dicd_cli.simulation.scm import (
    NOISES,
    WEIGHT_RANGE,
    Equations,
    OrderedSCM,
    hidden_deviations,
    random_weights,
    signed,
)

Function = Callable[[Floats], Floats]  # (rows, inputs) -> (rows,)

# Rows are worked out a block at a time: 100 hidden units would take 800 MB for a million at once.
BLOCK_ROWS = 4096

# The DICD paper's protocol (section 5.1.4).
PAPER_SHIFTED_SHARE = 0.5  # of the variables, those that have a hidden parent
PAPER_UNITS = 100  # sigmoid units in each of its networks

# Means and deviations have no closed form, so they are measured once, on this many rows of the
# SCM without its shifts. That puts a deviation within about 1%, unless the tails are heavy.
PILOT_ROWS = 20_000

# The functions of --mechanism, for parents of variance 1.
NETWORK_UNITS = 10  # tanh units in a random network
BIAS_RANGE = (-2.0, 2.0)  # without biases a network of tanh units is an odd function
FREQUENCY_RANGE = (1.0, 2.5)  # about half a period to one and a half, within two deviations
CENTRE_RANGE = (-1.0, 1.0)  # the parabola turns where there are rows
THRESHOLD_QUANTILES = (0.2, 0.8)  # both levels of a step occur, however skewed the parent is


@dataclass(frozen=True, eq=False)
class Network:
    activation: Function
    first: Floats  # (inputs, units)
    biases: Floats  # (units,)
    second: Floats  # (units,)

    def __call__(self, inputs: Floats) -> Floats:
        return self.activation(inputs @ self.first + self.biases) @ self.second


@dataclass(frozen=True, eq=False)
class Term:
    """gain × (function(parents) − centre)"""

    parents: Places
    function: Function
    gain: float = 1.0
    centre: float = 0.0

    def __call__(self, values: Floats) -> Floats:
        """`values` is (rows, variables)."""
        return self.gain * (self.function(values[:, self.parents]) - self.centre)


@dataclass(frozen=True, eq=False)
class NonlinearSCM(OrderedSCM):
    """A variable is the sum of its terms, plus noise."""

    terms: tuple[tuple[Term, ...], ...]  # by variable

    def sample(self, environment: int, rows: int, noise: Noise, rng: np.random.Generator) -> Floats:
        table = np.empty((rows, len(self.names)))
        for start in range(0, rows, BLOCK_ROWS):
            block = table[start : start + BLOCK_ROWS]
            block[:] = super().sample(environment, len(block), noise, rng)
        return table

    def equations(
        self, environment: int, scales: Floats, noise: Noise, rng: np.random.Generator
    ) -> Equations:
        effects = [j for j in np.flatnonzero(~self.intervened[environment]) if self.terms[j]]

        def solve(offsets: Floats) -> Floats:
            values = (self.noise_terms(environment, len(offsets), noise, rng) + offsets) / scales
            for effect in effects:
                values[:, effect] += sum(f(values) for f in self.terms[effect]) / scales[effect]
            return values

        return solve

    def columns(self, values: Floats) -> Floats:
        return values[:, self.shown] * self.units

    def adjacency(self) -> Mask:
        adjacency = np.zeros((len(self.terms), len(self.terms)), bool)
        for effect, terms in enumerate(self.terms):
            for term in terms:
                adjacency[term.parents, effect] = True
        return adjacency


def nonlinear_scm(recipe: Recipe, rng: np.random.Generator) -> NonlinearSCM:
    """Each variable is standardised before it acts on others, so variance does not build up."""
    weights = random_weights(recipe, rng)
    # With a stream of its own, another family of noise leaves the graph as it was.
    pilot = NOISES[recipe.noise](rng.spawn(1)[0], (PILOT_ROWS, recipe.variables))
    noise_scales = np.ones(recipe.variables)
    terms = []
    for effect in range(recipe.variables):
        own = _random_terms(recipe.mechanism, weights[:, effect], pilot, rng)
        pilot[:, effect] += sum(term(pilot) for term in own)
        deviation = float(pilot[:, effect].std())
        pilot[:, effect] /= deviation
        noise_scales[effect] /= deviation
        terms.append(tuple(replace(term, gain=term.gain / deviation) for term in own))
    scm = _assemble(recipe, np.tile(noise_scales, (recipe.environments, 1)), terms)
    return scm.shifted(recipe, rng).shuffled(rng)


def paper_mlp_scm(recipe: Recipe, rng: np.random.Generator) -> NonlinearSCM:
    """Section 5.1.4. Some variables get a hidden parent of their own, as one more input."""
    deviations = hidden_deviations("paper-mlp", recipe.environments)
    hidden = int(PAPER_SHIFTED_SHARE * recipe.variables)
    adjacency = np.pad(random_weights(recipe, rng) != 0, (hidden, 0))
    children = hidden + rng.choice(recipe.variables, hidden, replace=False)
    adjacency[np.arange(hidden), children] = True
    biases = np.zeros(PAPER_UNITS)
    terms: list[tuple[Term, ...]] = [
        (Term(parents, _network(_sigmoid, len(parents), biases, rng)),) if len(parents) else ()
        for parents in map(np.flatnonzero, adjacency.T)
    ]
    noise_scales = np.ones((recipe.environments, len(terms)))
    noise_scales[:, :hidden] = np.array(deviations)[:, None]
    return _assemble(recipe, noise_scales, terms).shuffled(rng)


def random_curve(mechanism: Mechanism, inputs: Floats, rng: np.random.Generator) -> Floats:
    """At these inputs, a function that has mean 0 and variance 1 on a standard normal one."""
    (term,) = _random_terms(mechanism, np.ones(1), rng.standard_normal((PILOT_ROWS, 1)), rng)
    return term(inputs[:, None])


def _random_terms(
    mechanism: Mechanism, weights: Floats, pilot: Floats, rng: np.random.Generator
) -> list[Term]:
    """`weights` is (variables,): those of the edges into one variable."""
    parents = np.flatnonzero(weights)
    if mechanism == "sums" or not len(parents):
        return [
            _scaled(np.array([parent]), _curve(pilot[:, parent], rng), weights[parent], pilot)
            for parent in parents
        ]
    # A network is as strong, against the noise, as independent terms with these weights.
    size = float(np.linalg.norm(weights))
    network = _network(np.tanh, len(parents), rng.uniform(*BIAS_RANGE, NETWORK_UNITS), rng)
    return [_scaled(parents, network, size, pilot)]


def _scaled(parents: Places, function: Function, weight: float, pilot: Floats) -> Term:
    """The function with mean 0 and variance 1, times the weight."""
    outputs = function(pilot[:, parents])
    return Term(parents, function, float(weight / outputs.std()), float(outputs.mean()))


def _assemble(recipe: Recipe, noise_scales: Floats, terms: list[tuple[Term, ...]]) -> NonlinearSCM:
    """Hidden variables, if any, come first."""
    return NonlinearSCM.with_noise_scales(
        recipe.names,
        noise_scales,
        terms=tuple(terms),
        shown=np.arange(len(terms) - recipe.variables, len(terms)),
        units=np.ones(recipe.variables),
    )


def _curve(parent: Floats, rng: np.random.Generator) -> Function:
    """A sine, a square or a step of one input, of which `parent` is a sample."""
    frequency, phase = rng.uniform(*FREQUENCY_RANGE), rng.uniform(0, 2 * np.pi)
    centre = rng.uniform(*CENTRE_RANGE)
    threshold = np.quantile(parent, rng.uniform(*THRESHOLD_QUANTILES))
    curves: list[Function] = [
        lambda inputs: np.sin(frequency * inputs[:, 0] + phase),
        lambda inputs: np.square(inputs[:, 0] - centre),
        lambda inputs: (inputs[:, 0] > threshold).astype(np.float64),
    ]
    return curves[rng.integers(len(curves))]


def _network(
    activation: Function, inputs: int, biases: Floats, rng: np.random.Generator
) -> Network:
    first = signed(WEIGHT_RANGE, (inputs, len(biases)), rng)
    return Network(activation, first, biases, signed(WEIGHT_RANGE, biases.shape, rng))


def _sigmoid(values: Floats) -> Floats:
    # 1 / (1 + exp(−x)), in a form that cannot overflow
    return np.asarray((1 + np.tanh(values / 2)) / 2)
