"""The MLP model's time and memory, for the whole command. Run it on an idle machine."""

import multiprocessing

from benchmarks import peers, worlds
from benchmarks.command import devices, run_discover
from benchmarks.tables import Rows
from dicd_cli import Simulation

# Variables, and rows in each of two environments. The largest table is last, because a child
# process inherits the peak memory of this one.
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
    # Its own process lets us stop it, and keeps its change of torch's default type from us.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(peers.load_dagma_mlp)
        pending = pool.apply_async(peers.dagma_mlp, [world.data.drop(columns="site")])
        try:
            theirs, bound = pending.get(DAGMA_PATIENCE * ours)[1], ""
        except multiprocessing.TimeoutError:
            theirs, bound = DAGMA_PATIENCE * ours, "over "
    yield ["World", "dicd's command, s", "dagma's MLP, s", "Times faster"]
    yield ["ER4, d=20", f"{ours:.1f}", f"{bound}{theirs:.0f}", f"{bound}{theirs / ours:.0f}"]


def _world(variables: int, rows: int) -> Simulation:
    return worlds.worlds(1, preset="paper-mlp", variables=variables, rows=rows)[0]
