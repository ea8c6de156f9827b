"""The MLP model's time and memory, for the whole command. Run it on an idle machine."""

from benchmarks import peers, worlds
from benchmarks.command import devices, run_discover
from benchmarks.contest import peer
from benchmarks.tables import Rows
from dicd_cli import Simulation

# Variables, and rows in each of two environments.
SHAPES = ((20, 100), (20, 1_000), (50, 1_000), (100, 1_000), (20, 500_000))

# dagma is stopped once it has taken this many times as long as our whole command.
DAGMA_PATIENCE = 32


def by_size() -> Rows:
    yield ["d", "Rows", "Device", "Fit, s", "Command, s", "Peak memory, MB", "SHD"]
    for variables, rows in SHAPES:
        world = _world(variables, rows)
        for device in devices():
            run = run_discover(world, "mlp", device)
            fit = run.seconds["fit"]
            figures = (f"{fit:.1f}", f"{run.command:.1f}", f"{run.megabytes:.0f}", run.shd)
            yield [variables, f"{len(world.data):,}", device, *figures]


def against_dagma() -> Rows:
    world = _world(20, 1_000)
    ours = run_discover(world, "mlp", "cpu").command
    theirs = peer(peers.dagma_mlp, DAGMA_PATIENCE * ours)(world.data)
    yield ["World", "dicd's command, s", "dagma's MLP"]
    yield [
        "ER4, d=20",
        f"{ours:.1f}",
        theirs if isinstance(theirs, str) else f"{theirs.seconds:.0f} s",
    ]


def _world(variables: int, rows: int) -> Simulation:
    return worlds.worlds(1, preset="paper-mlp", variables=variables, rows=rows)[0]
