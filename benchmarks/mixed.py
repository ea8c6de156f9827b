"""Simulated tables with categories, counts and gaps, for the default linear model."""

from dataclasses import replace
from typing import Any

from benchmarks import simulations
from benchmarks.checkpoints import checkpointed
from benchmarks.command import run_discover
from benchmarks.tables import Rows, mean
from dicd_cli import InputError, Simulation, discover, evaluate

REPLICATES = 10
SIZE = {"variables": 20, "degree": 1.5, "rows": 400}
GAPS = 0.15

TABLES: dict[str, dict[str, Any]] = {
    "Mixed": {"kinds": "mixed"},
    "Mixed, 15% empty by chance": {"kinds": "mixed", "gaps": GAPS},
    "Continuous": {},
    "Continuous, 30% empty by chance": {"gaps": 0.3},
    "Continuous, 20% empty by the values of other columns": {"gaps": 0.2, "gaps_by": "values"},
    "Continuous, four columns each absent at one site": {"gaps": 0.2, "gaps_by": "site"},
    "Independent mixed columns, 15% empty by chance": {"kinds": "mixed", "gaps": GAPS, "degree": 0},
}

# For the timings: the variables, and the rows in all.
WIDTH, LENGTHS, SITES = 50, (10_000, 100_000), 5


def accuracy() -> Rows:
    yield ["Table", "Mean SHD", "Largest SHD", "Mean SHD, `--missing force`"]
    for name, arguments in TABLES.items():
        sample = simulations.draw(REPLICATES, **SIZE | arguments)
        errors = [_shd(simulation) for simulation in sample]
        yield [name, mean(errors), max(errors), _dropping(sample) if "gaps" in arguments else ""]


def speed() -> Rows:
    """Run it on an idle machine."""
    yield ["Rows", "Empty", "Command, s", "Peak memory, MB", "SHD"]
    for rows in LENGTHS:
        for gaps in (0, GAPS):
            size = SIZE | {"variables": WIDTH, "environments": SITES, "rows": rows // SITES}
            (simulation,) = simulations.draw(1, kinds="mixed", gaps=gaps, **size)
            run = run_discover(simulation, "linear", "cpu")
            figures = (f"{run.command:.1f}", f"{run.megabytes:.0f}", run.shd)
            yield [f"{rows:,}", f"{gaps:.0%}", *figures]


def _dropping(sample: list[Simulation]) -> str:
    """The mean SHD of the tables that have enough complete rows for a fit."""
    errors = []
    for simulation in sample:
        try:
            errors.append(_shd(simulation, missing="force"))
        except InputError:
            continue
    if not errors:
        return "refused"
    refused = len(sample) - len(errors)
    return mean(errors) + (f", and {refused} refused" if refused else "")


@checkpointed
def _shd(simulation: Simulation, **settings: Any) -> int:
    """The edges of a column that is left out count as missing."""
    graph = discover(simulation.data, "site", **settings).graph
    return evaluate(replace(graph, lists_all_nodes=False), simulation).shd
