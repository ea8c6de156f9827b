"""Time whole commands beside those of an earlier release. Run it in a clone, on an idle machine.

    python -m benchmarks.release REVISION

The two take turns, and each figure is the least of its runs, which noise disturbs least.
"""

import argparse
import os
import shlex
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.command import DICD
from benchmarks.simulations import Scope
from benchmarks.tables import Rows, markdown_lines
from dicd_cli import simulate

ROOT = Path(__file__).parents[1]

TABLES = {
    "d10": {"preset": "paper-linear", "variables": 10, "rescale": True},
    "d100": {"preset": "paper-linear", "variables": 100, "rescale": True},
    "d1000": {"variables": 1000, "rows": 1000, "shifted": 1},
    "long": {"variables": 50, "rows": 400_000},
    "sites": {"variables": 20, "environments": 500, "rows": 30},
    "curved": {"preset": "paper-mlp", "variables": 20},
    "items": {"model": "latent", "shape": "3,4,4"},
    "few-items": {"model": "latent", "shape": "3,3"},
}

# In this order, since the first compiles, and some read the run that the one before wrote.
COMMANDS = (
    "discover d10 --out run",
    "discover d10 --bootstrap 50",
    "discover d10 --method published",
    "discover d100 --out run",
    "evaluate run --data d100",
    "plot run --out run.html",
    "discover d1000 --out run",
    "discover long --out run",
    "discover sites --out run",
    "discover curved --model mlp --out run",
    "evaluate run --data curved",
    "discover d10 --model mlp --method published --invariance 0",
    "discover items --model latent --out run",
    "plot run --out run.png",
    "discover few-items --model latent --method published",
    "simulate --variables 100",
    "--help",
)


def compare(revision: str, repeats: int) -> Rows:
    yield ["Command", f"{revision}, s", "Now, s", "Ratio"]
    with tempfile.TemporaryDirectory() as folder:
        release = Path(folder, "release")
        archive = ["git", "archive", "--prefix=release/", revision, "dicd_cli"]
        subprocess.run(["tar", "x"], input=subprocess.check_output(archive, cwd=ROOT), cwd=folder)
        for name, arguments in TABLES.items():
            simulate(seed=Scope.first_seed, **arguments).data.to_parquet(Path(folder, name))
        homes = {release: Path(folder, "then"), ROOT: Path(folder, "now")}
        for source, home in homes.items():
            home.mkdir()
            _seconds(COMMANDS[0], source, home)
        for command in COMMANDS:
            runs = [[_seconds(command, *each) for each in homes.items()] for _ in range(repeats)]
            then, now = map(min, zip(*runs, strict=True))
            yield [f"`{command}`", f"{then:.2f}", f"{now:.2f}", f"{now / then:.2f}"]


def _seconds(command: str, source: Path, home: Path) -> float:
    words = shlex.split(command)
    if TABLES.keys() & words:
        words = [*(f"../{word}" if word in TABLES else word for word in words), "--env-col", "site"]
    variables, started = os.environ | {"PYTHONPATH": str(source)}, time.perf_counter()
    subprocess.run([*DICD, *words], cwd=home, env=variables, check=True, capture_output=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.release", description=__doc__)
    parser.add_argument("revision", help="the release's commit or tag")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(*markdown_lines(list(compare(options.revision, options.repeats))), sep="\n")
