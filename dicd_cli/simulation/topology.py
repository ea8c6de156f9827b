"""Random acyclic graphs. Row is cause, column is effect, and nodes are in causal order."""

import numpy as np
from numpy.typing import NDArray

from dicd_cli.errors import InputError
from dicd_cli.wording import counted


def erdos_renyi(variables: int, degree: float, rng: np.random.Generator) -> NDArray[np.bool_]:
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


def scale_free(variables: int, degree: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Each new node points to `degree` older ones, so hubs have many parents.

    An older node is chosen in proportion to one more than the number of its parents.
    """
    if degree != int(degree):
        raise InputError(f"--graph sf needs a whole --degree, not {degree:g}.")
    adjacency = np.zeros((variables, variables), bool)
    appeal = np.ones(variables)
    for new in range(1, variables):
        odds = appeal[:new] / appeal[:new].sum()
        older = rng.choice(new, min(new, int(degree)), replace=False, p=odds)
        adjacency[new, older] = True
        appeal[older] += 1
    return adjacency[::-1, ::-1]
