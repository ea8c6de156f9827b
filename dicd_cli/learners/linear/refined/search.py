"""Restarts of the local search, spread over threads.

Restarts run in rounds of a fixed size. Each starts from the best solution of the rounds before
and is seeded by its number, so the result does not depend on how many threads there are.
"""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter

import numba
import numpy as np

from dicd_cli.learners.linear.refined.compilation import compiling
from dicd_cli.learners.linear.refined.descent import explore
from dicd_cli.learners.linear.refined.hints import IS_PARENT
from dicd_cli.learners.linear.refined.kicks import EXTRA_DRAWS
from dicd_cli.learners.linear.refined.moves import Integers, Solution, Workbench, new_workbench
from dicd_cli.learners.linear.refined.parents import new_families
from dicd_cli.learners.linear.refined.problem import Problem
from dicd_cli.learners.result import Progress, ProgressCallback
from dicd_cli.tables.moments import Floats

ROUND_SIZE = 8
KICKS_PER_RESTART = 32

# How far uphill a variable is moved in the hope of a better place, in prices of a state's
# parameter. Moves that never give up take ten times as long and find no more. The first descent
# has further to go: with little patience it stalls in graphs that have many times the edges.
PATIENCE = 10.0
FIRST_PATIENCE = 30.0

COMPILING = Progress("Compiling the search", detail="first run only, up to 20 s")

_HEARTBEAT_SECONDS = 0.5


class Search:
    """The threads, their working memory, and the flag that stops them."""

    def __init__(self, pool: ThreadPoolExecutor, seed: int, progress: ProgressCallback) -> None:
        self._pool = pool
        self._seed = seed
        self._progress = progress
        self._stop = np.zeros(1, bool)
        self._local = threading.local()

    @property
    def stopped(self) -> bool:
        return bool(self._stop[0])

    def stop(self) -> None:
        self._stop[0] = True

    def descend(
        self, problem: Problem, start: Solution, status: Progress, patience: float = PATIENCE
    ) -> Solution:
        """Score the families of `start` afresh, and go downhill from there."""
        unscored = start.copy()
        unscored.families.keys[:] = 0
        no_kicks = np.empty((0, 0))
        return self._run(problem, unscored, [no_kicks], patience, status)[0]

    def run_round(
        self, problem: Problem, best: Solution, restarts: Sequence[int], status: Progress
    ) -> Solution:
        shape = (KICKS_PER_RESTART, len(best.order) + EXTRA_DRAWS)
        draws = [np.random.default_rng([self._seed, number]).random(shape) for number in restarts]
        results = self._run(problem, best, draws, PATIENCE, status)
        return combine(best, results, problem.prices.tolerance)

    def _run(
        self,
        problem: Problem,
        start: Solution,
        draws: Sequence[Floats],
        patience: float,
        status: Progress,
    ) -> list[Solution]:
        tasks = [self._pool.submit(self._explore, problem, start, each, patience) for each in draws]
        self._progress(status)
        while wait(tasks, _HEARTBEAT_SECONDS).not_done:
            self._progress(status)
        return [task.result() for task in tasks]

    def _explore(
        self, problem: Problem, start: Solution, draws: Floats, patience: float
    ) -> Solution:
        solution = start.copy()
        patience *= problem.prices.state_parameter
        explore(self._workbench(problem), solution, start.copy(), draws, patience)
        return solution

    def _workbench(self, problem: Problem) -> Workbench:
        """This thread's, made anew when the prices change, since its memo holds scores."""
        bench: Workbench | None = getattr(self._local, "bench", None)
        if bench is None or bench.scorer.problem is not problem:
            bench = self._local.bench = new_workbench(problem, self._stop)
        return bench


@contextmanager
def open_search(
    seed: int, time_limit: float | None, progress: ProgressCallback
) -> Iterator[Search]:
    """A search that stops by itself after `time_limit` seconds, and promptly on Ctrl-C."""
    with ThreadPoolExecutor(min(ROUND_SIZE, numba.config.NUMBA_NUM_THREADS)) as pool:
        search = Search(pool, seed, progress)
        alarm = threading.Timer(min(time_limit or 0, threading.TIMEOUT_MAX), search.stop)
        try:
            if time_limit is not None:
                alarm.start()
            yield search
        finally:
            alarm.cancel()
            search.stop()


def load_kernels(problem: Problem, progress: ProgressCallback) -> None:
    """Compile the search, or load it from disk, by a run that is stopped from the start.

    In the main thread Ctrl-C can interrupt this, and no time limit is running yet.
    """
    solution = empty_solution(np.arange(len(problem.rows)))
    with compiling(lambda: progress(COMPILING)):
        bench = new_workbench(problem, np.ones(1, bool))
        explore(bench, solution, solution.copy(), np.empty((0, 0)), 0.0)


def empty_solution(order: Integers) -> Solution:
    return Solution(order, new_families(len(order), len(order)))


def combine(base: Solution, results: Sequence[Solution], tolerance: float) -> Solution:
    """Keep the gains of all restarts that fit together, and not only those of the best.

    In a large graph, restarts mend different regions.
    """
    best = results[0]
    for result in results[1:]:
        merged = best.copy()
        ours, theirs = merged.families, result.families
        changed = theirs.keys != base.families.keys
        ours.rows[changed] = theirs.rows[changed]
        ours.keys[changed] = theirs.keys[changed]
        ours.scores[changed] = theirs.scores[changed]
        if merged.score() < min(best.score(), result.score()) - tolerance and _reorder(merged):
            best = merged
        elif result.score() < best.score() - tolerance:
            best = result
    return best


def _reorder(solution: Solution) -> bool:
    """Give the solution an order that suits its families, unless they form a cycle."""
    parents = (np.flatnonzero(family & IS_PARENT).tolist() for family in solution.families.rows)
    try:
        solution.order[:] = list(TopologicalSorter(dict(enumerate(parents))).static_order())
    except CycleError:
        return False
    return True
