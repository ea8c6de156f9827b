"""The nonlinear worlds: our own, and the DICD paper's protocol."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats
from dicd_cli.choices import Mechanism
from dicd_cli.simulation.mechanisms import paper_network, random_curve, random_network
from dicd_cli.simulation.nonlinear_world import Function, NonlinearWorld, Term
from dicd_cli.simulation.recipe import Recipe
from dicd_cli.simulation.shifts import hidden_deviations, with_shifts
from dicd_cli.simulation.weights import random_weights
from dicd_cli.simulation.world import NOISES

PAPER_SHIFTED_SHARE = 0.5

# Means and deviations have no closed form, so they are measured once, on this many rows of the
# world without its shifts. That puts a deviation within about 1%, unless the tails are heavy.
PILOT_ROWS = 20_000


def default_world(recipe: Recipe, rng: np.random.Generator) -> NonlinearWorld:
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
    world = _assemble(recipe, np.tile(noise_scales, (recipe.environments, 1)), terms)
    return with_shifts(world, recipe, rng).shuffled(rng)


def paper_world(recipe: Recipe, rng: np.random.Generator) -> NonlinearWorld:
    """Section 5.1.4. Some variables get a hidden parent of their own, as one more input."""
    deviations = hidden_deviations("paper-mlp", recipe.environments)
    hidden = int(PAPER_SHIFTED_SHARE * recipe.variables)
    adjacency = np.pad(random_weights(recipe, rng) != 0, (hidden, 0))
    children = hidden + rng.choice(recipe.variables, hidden, replace=False)
    adjacency[np.arange(hidden), children] = True
    terms: list[tuple[Term, ...]] = [
        (Term(parents, paper_network(len(parents), rng)),) if len(parents) else ()
        for parents in map(np.flatnonzero, adjacency.T)
    ]
    noise_scales = np.ones((recipe.environments, len(terms)))
    noise_scales[:, :hidden] = np.array(deviations)[:, None]
    return _assemble(recipe, noise_scales, terms).shuffled(rng)


def _random_terms(
    mechanism: Mechanism, weights: Floats, pilot: Floats, rng: np.random.Generator
) -> list[Term]:
    """`weights` is (variables,): those of the edges into one variable."""
    parents = np.flatnonzero(weights)
    if mechanism == "sums" or not len(parents):
        return [
            _scaled(np.array([parent]), random_curve(pilot[:, parent], rng), weights[parent], pilot)
            for parent in parents
        ]
    # A network is as strong, against the noise, as independent terms with these weights.
    size = float(np.linalg.norm(weights))
    return [_scaled(parents, random_network(len(parents), rng), size, pilot)]


def _scaled(parents: NDArray[np.intp], function: Function, weight: float, pilot: Floats) -> Term:
    """The function with mean 0 and variance 1, times the weight."""
    outputs = function(pilot[:, parents])
    return Term(parents, function, float(weight / outputs.std()), float(outputs.mean()))


def _assemble(
    recipe: Recipe, noise_scales: Floats, terms: list[tuple[Term, ...]]
) -> NonlinearWorld:
    """Hidden variables, if any, come first."""
    return NonlinearWorld.with_noise_scales(
        recipe.names,
        noise_scales,
        terms=tuple(terms),
        shown=np.arange(len(terms) - recipe.variables, len(terms)),
        units=np.ones(recipe.variables),
    )
