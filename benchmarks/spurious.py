"""Tables in which a false edge fits the pooled rows, and only its instability gives it away."""

from dataclasses import replace

import numpy as np

from dicd_cli import Simulation, simulate

# By site: the deviation of a hidden cause, as a share of its children's. The DICD paper has these.
DEVIATIONS = (0.2, 0.4, 0.6, 0.8, 1.0)

# By site: the factor on a hidden cause's effect on its second child, as in Colored MNIST.
FACTORS = (-0.5, 0.0, 0.5, 1.0, 1.5)


def hidden_sizes(seed: int) -> Simulation:
    return _confounded(seed, DEVIATIONS, DEVIATIONS)


def hidden_signs(seed: int) -> Simulation:
    return _confounded(seed, (1.0,) * len(FACTORS), FACTORS)


def _confounded(seed: int, *weights: tuple[float, ...]) -> Simulation:
    """The variables that have no children are paired, and each pair gets a hidden cause."""
    simulation = simulate(model="mlp", variables=20, degree=1, seed=seed)
    table, rng = simulation.data.copy(), np.random.default_rng(seed)
    causes = {edge.source for edge in simulation.graph.edges}
    leaves = [name for name in simulation.graph.nodes if name not in causes]
    sites = table["site"].factorize(sort=True)[0]
    for pair in zip(leaves[::2], leaves[1::2], strict=False):
        hidden = rng.standard_normal(len(table))
        for name, by_site in zip(pair, weights, strict=True):
            table[name] += table[name].std() * np.take(by_site, sites) * hidden
    return replace(simulation, data=table)
