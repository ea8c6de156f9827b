"""Running dicd and its peers on one table, each peer under a time cap."""

import functools
import multiprocessing
import time
from collections.abc import Callable, Iterable
from multiprocessing.pool import Pool
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd

from benchmarks import peers, worlds
from benchmarks.checkpoints import remembered
from dicd_cli import Evaluation, Graph, Simulation, discover, evaluate


class Run(NamedTuple):
    graph: Graph
    seconds: float


# From a table with the column `site`. A text says why there is no graph.
Contender = Callable[[pd.DataFrame], Run | str]


class Score(NamedTuple):
    errors: float
    seconds: float

    def __str__(self) -> str:
        return f"{self.errors:.1f} / {self.seconds:.{2 if self.seconds < 1 else 1}f}"


def ours(**settings: Any) -> Contender:
    return functools.partial(_run_ours, **settings)


def peer(fit: Callable[..., Graph], cap: float | None = None, **settings: Any) -> Contender:
    return functools.partial(_run_peer, fit, cap, **settings)


def run_all(contender: Contender, sample: Iterable[Simulation]) -> list[Run] | str:
    runs = []
    for world in sample:
        if isinstance(run := contender(world.data), str):
            return run
        runs.append(run)
    return runs


def score(contender: Contender, sample: list[Simulation]) -> Score | str:
    if isinstance(runs := run_all(contender, sample), str):
        return runs
    pairs = zip(runs, sample, strict=True)
    wrong = fmean(errors(evaluate(run.graph, world)) for run, world in pairs)
    return Score(wrong, fmean(run.seconds for run in runs))


def errors(evaluation: Evaluation) -> float:
    """The SHD, in which an edge left undirected costs what a tossed coin would."""
    return evaluation.shd - evaluation.counts.undirected / 2


@remembered
def _run_ours(table: pd.DataFrame, **settings: Any) -> Run:
    result = discover(table, "site", **settings)
    # A peer's time includes its covariance matrix, which we make while reading.
    return Run(result.graph, result.report["seconds"]["read"] + result.report["seconds"]["fit"])


@remembered
def _run_peer(
    fit: Callable[..., Graph], cap: float | None, table: pd.DataFrame, **settings: Any
) -> Run | str:
    cap = cap or worlds.scope.seconds_for_a_peer
    try:
        return _process().apply_async(_timed, [fit, table], settings).get(cap)
    except multiprocessing.TimeoutError:
        _process().terminate()
        _process.cache_clear()
        return f"over {cap:.0f} s"
    except (ArithmeticError, AssertionError, ValueError):  # Such as a singular matrix.
        return "fails"


@functools.cache
def _process() -> Pool:
    """It can be stopped, and keeps dagma's change of torch's default type from us."""
    pool = multiprocessing.get_context("spawn").Pool(1)
    pool.apply(peers.load)
    return pool


def _timed(fit: Callable[..., Graph], table: pd.DataFrame, **settings: Any) -> Run:
    numbers, started = table.drop(columns="site"), time.perf_counter()
    return Run(fit(numbers, table["site"], **settings), time.perf_counter() - started)
