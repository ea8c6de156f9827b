"""The latent model's time and memory, for the whole command. Run it on an idle machine."""

from benchmarks import simulations
from benchmarks.command import run_discover
from benchmarks.tables import Rows

# The shape, and the rows in each of two environments.
SIZES = (("4,3+2", 1_000), ("3,4,4", 1_000), ("3,4,4+2", 10_000), ("50", 10_000), ("8,5,5", 2_500))


def by_size() -> Rows:
    yield ["Shape", "Columns", "Rows", "Structure, s", "VAE, s", "Command, s", "MB", "SHD"]
    for shape, rows in SIZES:
        simulation = simulations.draw(1, model="latent", shape=shape, rows=rows)[0]
        run = run_discover(simulation, "latent", "cpu")
        seconds = (run.seconds["structure"], run.seconds["vae"], run.command)
        size = (simulation.data.shape[1] - 1, f"{len(simulation.data):,}")
        figures = (*(f"{each:.1f}" for each in seconds), f"{run.megabytes:.0f}", run.shd)
        yield [f"`{shape}`", *size, *figures]
