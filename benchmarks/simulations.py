"""The simulated tables that the benchmarks share."""

from dataclasses import dataclass
from typing import Any

from dicd_cli import Simulation, simulate


@dataclass
class Scope:
    # Constants were chosen on seeds below 100.
    first_seed: int = 1000
    quick: bool = False

    def seeds(self, count: int) -> range:
        return range(self.first_seed, self.first_seed + (1 if self.quick else count))

    @property
    def seconds_for_a_peer(self) -> int:
        return 10 if self.quick else 60


scope = Scope()


def draw(count: int, **arguments: Any) -> list[Simulation]:
    return [simulate(seed=seed, **arguments) for seed in scope.seeds(count)]


def paper_linear(graph: str, variables: int, rescale: bool, most: int = 10) -> list[Simulation]:
    count = min(most, 10 if variables < 100 else 5)
    return draw(count, preset="paper-linear", graph=graph, variables=variables, rescale=rescale)
