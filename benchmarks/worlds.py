"""The simulated tables that the benchmarks share."""

from typing import Any

from dicd_cli import Simulation, simulate

# Constants were chosen on seeds below 100.
FIRST_SEED = 1000


def worlds(count: int, **arguments: Any) -> list[Simulation]:
    return [simulate(seed=FIRST_SEED + number, **arguments) for number in range(count)]


def paper_worlds(graph: str, variables: int, rescale: bool, most: int = 10) -> list[Simulation]:
    count = min(most, 10 if variables < 100 else 5)
    return worlds(count, preset="paper-linear", graph=graph, variables=variables, rescale=rescale)
