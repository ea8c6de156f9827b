"""The search for hidden common causes: alone, beside FCI and RCD, and on knock-down screens."""

import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from benchmarks import peers, simulations
from benchmarks.checkpoints import checkpointed
from benchmarks.command import run_discover
from benchmarks.identified import right_and_wrong
from benchmarks.methods import Method, errors, ours, peer, run_all
from benchmarks.real_data import DATA_SETS, read_public
from benchmarks.tables import Rows, mean, share
from dicd_cli import Evaluation, Simulation, discover, evaluate, load_graph

SIZE = {"variables": 20, "degree": 1.5, "environments": 5, "rows": 1000}

NOTHING_HIDDEN = "No hidden cause"
DENSE = "No hidden cause, 80 edges, sites of 200 rows"
WIDE = "100 variables, 5 hidden causes of 10 columns"
TABLES: dict[str, dict[str, Any]] = {
    NOTHING_HIDDEN: {},
    DENSE: {"degree": 4, "rows": 200},
    "2 hidden causes of 5 columns": {"confounders": 2, "confounded": 5},
    "2 hidden causes of all columns": {"confounders": 2, "confounded": "all"},
    "4 hidden causes of 2 columns": {"confounders": 4, "confounded": 2},
    WIDE: {"variables": 100, "confounders": 5, "confounded": 10},
}
REPLICATES = dict.fromkeys(TABLES, 40) | {NOTHING_HIDDEN: 100, WIDE: 5}

# RCD assumes one environment and noise that is far from Gaussian, so the last table has those.
PEER_TABLES = {name: own for name, own in TABLES.items() if name not in (DENSE, WIDE)} | {
    "10 variables, 2 hidden causes of 3 columns, 1 site of 500 rows, exponential noise": {
        "variables": 10,
        "confounders": 2,
        "confounded": 3,
        "environments": 1,
        "rows": 500,
        "noise": "exponential",
    }
}
PEER_REPLICATES, SECONDS_FOR_A_PEER = 3, 30

# No method is told the targets.
COMPARED: dict[str, Method] = {
    "dicd": ours(targets="none"),
    "`--confounders none`": ours(targets="none", confounders="none"),
    "FCI": peer(peers.fci_causes, SECONDS_FOR_A_PEER),
    "RCD": peer(peers.rcd, SECONDS_FOR_A_PEER),
}

SCREEN_REPLICATES, SECONDS_FOR_A_SCREEN = 8, 30
SCREEN_SETTINGS: dict[str, dict[str, Any]] = {
    "Default": {},
    "`--targets none`": {"targets": "none"},
    "`--confounders none`": {"confounders": "none"},
    "Neither": {"targets": "none", "confounders": "none"},
}


class Outcome(NamedTuple):
    evaluation: Evaluation
    found: int  # hidden causes
    right: int  # of the identified arrows
    wrong: int
    seconds: float  # of the whole run
    converged: bool


def accuracy() -> Rows:
    """A table has an invented cause if more are found than it has. Run it on an idle machine."""
    yield [
        "Table",
        "SHD, `none`",
        "SHD",
        "Causes found",
        "Tables with too many",
        "Identified, right",
        "Seconds",
        "Time / `none`",
        "Peak MB",
    ]
    _warm_up()
    for name, arguments in TABLES.items():
        sample = simulations.draw(REPLICATES[name], **SIZE | arguments)
        # In turns, so that a change in the machine's speed falls on both.
        pairs = [(_fit(each, confounders="none"), _fit(each)) for each in sample]
        without, default = zip(*pairs, strict=True)
        invented = sum(each.found > arguments.get("confounders", 0) for each in default)
        ratio = sum(each.seconds for each in default) / sum(each.seconds for each in without)
        yield [
            name,
            *(mean(each.evaluation.shd for each in own) for own in (without, default)),
            mean(each.found for each in default),
            f"{invented} of {len(sample)}",
            _identified(default),
            mean(each.seconds for each in default),
            f"{ratio:.2f}",
            f"{run_discover(sample[0], 'linear', 'cpu').megabytes:.0f}" if name == WIDE else "",
        ]


def screens() -> Rows:
    """`--preset screen` as raw counts."""
    yield ["Settings", "F1", "SHD", "Causes found", "Identified, right", "Seconds", "Stopped"]
    _warm_up()
    sample = simulations.draw(SCREEN_REPLICATES, preset="screen")
    for name, settings in SCREEN_SETTINGS.items():
        # The default is measured as a user meets it. Without a hidden cause the graph is dense.
        limit = SECONDS_FOR_A_SCREEN if "confounders" in settings else None
        outcomes = [_fit(each, time_limit=limit, **settings) for each in sample]
        yield [
            name,
            mean((each.evaluation.f1 for each in outcomes), 2),
            mean(each.evaluation.shd for each in outcomes),
            mean(each.found for each in outcomes),
            _identified(outcomes),
            mean(each.seconds for each in outcomes),
            f"{sum(not each.converged for each in outcomes)} of {len(outcomes)}",
        ]


def against_peers() -> Rows:
    yield ["Errors / skeleton errors / seconds", *COMPARED]
    _warm_up()
    for name, arguments in PEER_TABLES.items():
        yield [name, *_compared(simulations.draw(PEER_REPLICATES, **SIZE | arguments))]


def public_data(folder: Path) -> Rows:
    yield ["Errors / skeleton errors / seconds", *COMPARED, "Causes found"]
    _warm_up()
    samples = {}
    for name in ("chamber_lt", "sachs"):
        file, env_col, truth = DATA_SETS[name]
        samples[f"`{name}`"] = [_public(folder / name / file, env_col, truth)]
    for graph in ("ER4", "SF4"):
        files = sorted((folder / "dicd_authors" / f"linear_10_{graph}").glob("seed*.parquet"))
        samples[f"`dicd_authors`, {graph}"] = [_public(x, "env", "truth.csv") for x in files]
    for name, sample in samples.items():
        found = mean(_fit(each, targets="none").found for each in sample)
        yield [name, *_compared(sample), found]


def _public(path: Path, env_col: str, truth: str) -> Simulation:
    return Simulation(read_public(path, env_col), load_graph(path.with_name(truth)))


def _compared(sample: list[Simulation]) -> list[str]:
    cells = []
    for method in COMPARED.values():
        if isinstance(runs := run_all(method, sample), str):
            cells.append(runs)
            continue
        found = [evaluate(run.graph, each.graph) for run, each in zip(runs, sample, strict=True)]
        skeleton = mean(each.counts.extra + each.counts.missing for each in found)
        seconds = fmean(run.seconds for run in runs)
        cells.append(f"{mean(map(errors, found))} / {skeleton} / {seconds:.1f}")
    return cells


def _identified(outcomes: Sequence[Outcome]) -> str:
    right, wrong = sum(each.right for each in outcomes), sum(each.wrong for each in outcomes)
    return share(right, right + wrong)


def _warm_up() -> None:
    """So that no timing holds the loading of the compiled search."""
    for preset in (None, "screen"):
        (drawn,) = simulations.draw(1, preset=preset, variables=6, confounders=1, rows=100)
        discover(drawn.data, "site")


@checkpointed
def _fit(simulation: Simulation, **settings: Any) -> Outcome:
    started = time.perf_counter()
    result = discover(simulation.data, "site", **settings)
    seconds = time.perf_counter() - started
    return Outcome(
        evaluate(result, simulation),
        result.report["confounders"]["count"],
        *right_and_wrong(result.graph, simulation.graph),
        seconds,
        result.converged,
    )
