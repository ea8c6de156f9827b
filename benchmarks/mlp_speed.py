"""The MLP model's time and memory, for the whole command. Run it on an idle machine."""

from benchmarks import peers, simulations
from benchmarks.command import run_discover
from benchmarks.methods import peer
from benchmarks.tables import Rows
from dicd_cli import Simulation

# Variables, and rows in each of two environments.
SHAPES = ((20, 100), (20, 1_000), (50, 1_000), (100, 1_000), (20, 500_000))

# dagma is stopped once it has taken this many times as long as our whole command.
DAGMA_TIME_FACTOR = 32


def by_size() -> Rows:
    yield ["d", "Rows", "Fit, s", "Command, s", "Peak memory, MB", "SHD"]
    for variables, rows in SHAPES:
        simulation = _draw(variables, rows)
        run = run_discover(simulation, "mlp", "cpu")
        figures = (f"{run.seconds['fit']:.1f}", f"{run.command:.1f}", f"{run.megabytes:.0f}")
        yield [variables, f"{len(simulation.data):,}", *figures, run.shd]


def against_dagma() -> Rows:
    yield ["Data", "dicd's command, s", "dagma's MLP"]
    simulation = _draw(20, 1_000)
    ours = run_discover(simulation, "mlp", "cpu").command
    theirs = peer(peers.dagma_mlp, DAGMA_TIME_FACTOR * ours)(simulation.data)
    yield [
        "ER4, d=20",
        f"{ours:.1f}",
        theirs if isinstance(theirs, str) else f"{theirs.seconds:.0f} s",
    ]


def _draw(variables: int, rows: int) -> Simulation:
    return simulations.draw(1, preset="paper-mlp", variables=variables, rows=rows)[0]
