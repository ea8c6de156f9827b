"""Running dicd and its peers on one table, each peer under a time limit."""

import functools
import multiprocessing
import time
from collections.abc import Callable, Iterable
from multiprocessing.pool import Pool
from statistics import fmean
from typing import Any, NamedTuple

import pandas as pd

from benchmarks import peers, simulations
from benchmarks.checkpoints import checkpointed
from dicd_cli import Evaluation, Graph, Simulation, discover, evaluate


class Run(NamedTuple):
    graph: Graph
    seconds: float


# From a table with the column `site`. A text says why there is no graph.
Method = Callable[[pd.DataFrame], Run | str]


class Score(NamedTuple):
    errors: float
    seconds: float

    def __str__(self) -> str:
        return f"{self.errors:.1f} / {self.seconds:.{2 if self.seconds < 1 else 1}f}"


def ours(**settings: Any) -> Method:
    return functools.partial(_run_ours, **settings)


def peer(fit: Callable[..., Graph], limit: float | None = None, **settings: Any) -> Method:
    return functools.partial(_run_peer, fit, limit, **settings)


def run_all(method: Method, sample: Iterable[Simulation]) -> list[Run] | str:
    runs = []
    for simulation in sample:
        if isinstance(run := method(simulation.data), str):
            return run
        runs.append(run)
    return runs


def score(method: Method, sample: list[Simulation]) -> Score | str:
    if isinstance(runs := run_all(method, sample), str):
        return runs
    pairs = zip(runs, sample, strict=True)
    wrong = fmean(errors(evaluate(run.graph, simulation)) for run, simulation in pairs)
    return Score(wrong, fmean(run.seconds for run in runs))


def errors(evaluation: Evaluation) -> float:
    """The SHD, in which an edge left undirected counts as half an error."""
    return evaluation.shd - evaluation.counts.undirected / 2


@checkpointed
def _run_ours(table: pd.DataFrame, **settings: Any) -> Run:
    result = discover(table, "site", **settings)
    # A peer's time includes its covariance matrix, which we make while reading.
    return Run(result.graph, result.report["seconds"]["read"] + result.report["seconds"]["fit"])


@checkpointed
def _run_peer(
    fit: Callable[..., Graph], limit: float | None, table: pd.DataFrame, **settings: Any
) -> Run | str:
    limit = limit or simulations.scope.seconds_for_a_peer
    try:
        return _process().apply_async(_timed, [fit, table], settings).get(limit)
    except multiprocessing.TimeoutError:
        _process().terminate()
        _process.cache_clear()
        return f"over {limit:.0f} s"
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
