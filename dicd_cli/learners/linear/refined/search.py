"""Restarts of the local search, spread over threads.

Restarts run in rounds of a fixed size. Each starts from the best solution of the rounds before
and is seeded by its number, so the result does not depend on how many threads there are.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

import numba
import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.moments import Moments
from dicd_cli.learners.contract import Progress, ProgressCallback
from dicd_cli.learners.linear.refined.compilation import compiling
from dicd_cli.learners.linear.refined.descent import explore
from dicd_cli.learners.linear.refined.hints import IS_PARENT
from dicd_cli.learners.linear.refined.kicks import EXTRA_DRAWS
from dicd_cli.learners.linear.refined.moves import Solution, Workbench, new_workbench
from dicd_cli.learners.linear.refined.parents import new_families
from dicd_cli.learners.linear.refined.problem import Problem, pose

Job = TypeVar("Job")
Result = TypeVar("Result")

ROUND_SIZE = 8
KICKS_PER_RESTART = 32
NO_KICKS = np.empty((0, 0))

# How far uphill a variable is moved in the hope of a better place, in prices of a parameter.
# Moves that never give up take ten times as long and find no more. The first descent has further
# to go: with little patience it stalls in graphs that have many times the edges.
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
        self.stop_flag = np.zeros(1, bool)
        self._jobs_done = 0
        self._local = threading.local()

    @property
    def stopped(self) -> bool:
        return bool(self.stop_flag[0])

    def stop(self) -> None:
        self.stop_flag[0] = True

    def descend(
        self, problem: Problem, start: Solution, status: Progress, patience: float = PATIENCE
    ) -> Solution:
        """Score the families of `start` afresh, and go downhill from there."""
        unscored = start.copy()
        unscored.families.keys[:] = 0
        return self._run(problem, unscored, [NO_KICKS], patience, status)[0]

    def run_round(
        self, problem: Problem, best: Solution, restarts: Sequence[int], status: Progress
    ) -> Solution:
        shape = (KICKS_PER_RESTART, len(best.order) + EXTRA_DRAWS)
        draws = [np.random.default_rng([self._seed, number]).random(shape) for number in restarts]
        results = self._run(problem, best, draws, PATIENCE, status)
        return combine(best, results, problem.prices.tolerance)

    def share_out(
        self, work: Callable[[Sequence[Job]], Result], jobs: Sequence[Job], status: Progress
    ) -> list[Result]:
        """Deal the jobs into a fixed number of hands. `work` calls `count_done` after each job."""
        self._jobs_done = 0
        hands = (jobs[first::ROUND_SIZE] for first in range(min(ROUND_SIZE, len(jobs))))
        tasks = [self._pool.submit(work, hand) for hand in hands]
        return self._results(tasks, lambda: replace(status, done=self._jobs_done))

    def count_done(self) -> None:
        self._jobs_done += 1

    def _results(self, tasks: list[Future[Result]], status: Callable[[], Progress]) -> list[Result]:
        self._progress(status())
        while wait(tasks, _HEARTBEAT_SECONDS).not_done:
            self._progress(status())
        return [task.result() for task in tasks]

    def _run(
        self,
        problem: Problem,
        start: Solution,
        draws: Sequence[Floats],
        patience: float,
        status: Progress,
    ) -> list[Solution]:
        tasks = [self._pool.submit(self._explore, problem, start, each, patience) for each in draws]
        return self._results(tasks, lambda: status)

    def _explore(
        self, problem: Problem, start: Solution, draws: Floats, patience: float
    ) -> Solution:
        solution = start.copy()
        patience = in_score_units(patience, problem)
        explore(self._workbench(problem), solution, start.copy(), draws, patience)
        return solution

    def _workbench(self, problem: Problem) -> Workbench:
        """This thread's, made anew when the prices change, since its memo holds scores."""
        bench: Workbench | None = getattr(self._local, "bench", None)
        if bench is None or bench.scorer.problem is not problem:
            bench = self._local.bench = new_workbench(problem, self.stop_flag)
        return bench


@contextmanager
def open_search(
    moments: Moments, seed: int, time_limit: float | None, progress: ProgressCallback
) -> Iterator[Search]:
    """A search that stops by itself after `time_limit` seconds, and promptly on Ctrl-C."""
    _load_kernels(pose(moments, sparsity=1.0), progress)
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


def _load_kernels(problem: Problem, progress: ProgressCallback) -> None:
    """Compile the search, or load it from disk, by a run that is stopped from the start.

    In the main thread Ctrl-C can interrupt this, and no time limit is running yet.
    """
    solution = solution_of(np.zeros(problem.rules.shape, bool), range(len(problem.rules)))
    with compiling(lambda: progress(COMPILING)):
        bench = new_workbench(problem, np.ones(1, bool))
        explore(bench, solution, solution.copy(), NO_KICKS, 0.0)


def in_score_units(patience: float, problem: Problem) -> float:
    return patience * max(problem.prices.state_parameter, problem.prices.edge)


def solution_of(adjacency: Mask, order: Sequence[int]) -> Solution:
    """Not scored yet."""
    families = new_families(len(order), len(order))
    families.rows[:] = adjacency.T
    return Solution(np.array(order, np.int64), families)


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
