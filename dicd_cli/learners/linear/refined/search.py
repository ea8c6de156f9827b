"""From the moments to the best graph: a starting order, a descent, and rounds of restarts.

Each restart begins at the best solution of the rounds before, and is seeded by its number. So the
result does not depend on how many threads share a round.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, TypeVar

import numba
import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.moments import Moments
from dicd_cli.graph.algorithms import order_allowing
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import Monitor, Progress, ProgressCallback
from dicd_cli.learners.linear.refined import moves
from dicd_cli.learners.linear.refined.compilation import compiling
from dicd_cli.learners.linear.refined.moves import PATIENCE, Solution, Workspace
from dicd_cli.learners.linear.refined.parents import IS_PARENT
from dicd_cli.learners.linear.refined.score import SMALLEST_VARIANCE
from dicd_cli.learners.linear.refined.statistics import AnyProblem, Statistics
from dicd_cli.learners.settings import USUAL_RESTARTS, USUAL_SPARSITY, RefinedSettings
from dicd_cli.wording import counted

Job = TypeVar("Job")
Result = TypeVar("Result")

PAIRS_FACTOR = 1.7  # Tuned: see `default_sparsity`.

# Restarts run in rounds of this many, side by side where there are the threads for it.
ROUND_SIZE = 8

# Past this many variables, each restart costs more and improves a smaller share of the graph.
FULLY_SEARCHED = 150

# With the usual patience, the first descent stalls in graphs that have many times the edges.
FIRST_PATIENCE = 3 * PATIENCE

# Unless the restarts are given, the search ends after this many rounds running with no gain. On
# the tuning seeds even one found the same graphs as all eight.
IDLE_ROUNDS = 2

_DECIMALS = 9  # Pivots that are equal in theory, as all first ones are, differ by rounding alone.

_HEARTBEAT_SECONDS = 0.5

COMPILING = Progress("Compiling the search", detail="first run only, up to 30 s")


class Search:
    """The threads, their working memory, and the flag that stops them."""

    def __init__(self, pool: ThreadPoolExecutor, seed: int, progress: ProgressCallback) -> None:
        self._pool, self._seed, self._progress = pool, seed, progress
        self._local = threading.local()
        self.stop_flag = np.zeros(1, bool)

    @property
    def stopped(self) -> bool:
        return bool(self.stop_flag[0])

    def stop(self) -> None:
        self.stop_flag[0] = True

    def map(
        self, work: Callable[[Job], Result], jobs: Sequence[Job], status: Callable[[], Progress]
    ) -> list[Result]:
        """The jobs run in the pool, so that this thread can report progress and take Ctrl-C."""
        tasks = [self._pool.submit(work, job) for job in jobs]
        self._progress(status())
        while wait(tasks, _HEARTBEAT_SECONDS).not_done:
            self._progress(status())
        return [task.result() for task in tasks]

    def descend(
        self, problem: AnyProblem, start: Solution, status: Progress, patience: float = PATIENCE
    ) -> Solution:
        """Score the families of `start` afresh, and go downhill from there."""

        def work(unscored: Solution) -> Solution:
            unscored.families.keys[:] = 0
            return moves.local_search(self._workspace(problem), unscored, patience=patience)

        return self.map(work, [start.copy()], lambda: status)[0]

    def restart(
        self, problem: AnyProblem, best: Solution, numbers: Sequence[int], status: Progress
    ) -> Solution:
        def work(number: int) -> Solution:
            return moves.local_search(self._workspace(problem), best.copy(), [self._seed, number])

        return combine(best, self.map(work, numbers, lambda: status), problem.tolerance)

    def _workspace(self, problem: AnyProblem) -> Workspace:
        """This thread's, made anew for another problem, since its cache holds scores."""
        work: Workspace | None = getattr(self._local, "work", None)
        if work is None or work.scorer.problem is not problem:
            work = self._local.work = moves.new_workspace(problem, self.stop_flag)
        return work


@contextmanager
def open_search(
    statistics: Statistics, constraints: Constraints, seed: int, monitor: Monitor
) -> Iterator[Search]:
    """A search that stops by itself at the time limit, and promptly on Ctrl-C."""
    # Compile the kernels, or load them from disk, by a run that is stopped from the start. In
    # this thread Ctrl-C can interrupt that.
    variables, problem = statistics.variables, statistics.problem(1.0, 0.0, None, constraints)
    empty = moves.new_solution(np.zeros((variables, variables), bool), list(range(variables)))
    with monitor.setup(), compiling(lambda: monitor.report(COMPILING)):
        moves.local_search(moves.new_workspace(problem, np.ones(1, bool)), empty)
    with ThreadPoolExecutor(min(ROUND_SIZE, numba.config.NUMBA_NUM_THREADS)) as pool:
        search = Search(pool, seed, monitor.report)
        alarm = threading.Timer(min(monitor.seconds_left, threading.TIMEOUT_MAX), search.stop)
        try:
            if monitor.seconds_left < math.inf:
                alarm.start()
            yield search
            monitor.timed_out |= search.stopped
        finally:
            alarm.cancel()
            search.stop()


class SearchResult(NamedTuple):
    problem: AnyProblem  # with the last edge penalty
    solution: Solution
    restarts: int  # those that were run
    sparsity: float  # the last
    centred: bool = False  # whether the environments' levels were taken for batch offsets


def find_graph(
    search: Search,
    statistics: Statistics,
    constraints: Constraints,
    settings: RefinedSettings,
    start: Mask | None = None,
) -> SearchResult:
    """`start` is a graph near the answer, if one is known."""
    first = _minimise(search, statistics, constraints, settings, start)
    if not search.stopped and statistics.has_batch_offsets(first.solution.adjacency(), constraints):
        second = _minimise(search, statistics.centred(), constraints, settings, start)
        if not search.stopped:
            return second._replace(centred=True)
    return first


def _minimise(
    search: Search,
    statistics: Statistics,
    constraints: Constraints,
    settings: RefinedSettings,
    start: Mask | None,
) -> SearchResult:
    moments = statistics.moments
    inputs, common_variance = starting_order(moments, settings.units == "shared")
    order = list(dict.fromkeys(statistics.owners[inputs].tolist()))
    rows, given = statistics.penalised_rows, int(constraints.is_given.sum())
    restarts = restarts_for(settings, len(order) - given)
    sparsity = settings.sparsity or default_sparsity(len(order), 0, rows, given)

    def problem_of(statistics: Statistics, sparsity: float) -> AnyProblem:
        return statistics.problem(sparsity, settings.min_strength, common_variance, constraints)

    problem, status = problem_of(statistics, sparsity), Progress("Searching", 0, restarts)
    if start is None:
        # Far from the answer, the score of one environment is quicker and has fewer local optima.
        # Its families must fit the working memory of the real problem, which has fewer free rows.
        everything = np.ones((1, len(moments.counts)), bool)
        pooled = problem_of(replace(statistics, moments=moments.merged(everything)), sparsity)
        pooled = pooled._replace(most_parents=problem.most_parents)
        best = moves.new_solution(constraints.required, constraints.suited(order))
        best = search.descend(pooled, best, status, FIRST_PATIENCE)
    else:
        best = moves.new_solution(start, order_allowing(start, order))
    best = search.descend(problem, best, status)
    done = idle_rounds = 0
    while done < restarts:
        converged = settings.restarts is None and idle_rounds >= IDLE_ROUNDS
        edges = int(best.adjacency().sum())
        status = Progress("Searching", done, restarts, counted(edges, "edge"))
        # An unfinished search has spare edges, so only a late one trusts their number.
        is_late = converged or 2 * done >= restarts
        lower = settings.sparsity or default_sparsity(len(order), edges, rows, given)
        if is_late and lower < sparsity:
            sparsity, problem = lower, problem_of(statistics, lower)
            best, idle_rounds, converged = search.descend(problem, best, status), 0, False
        if converged or search.stopped:
            break
        numbers = range(done, min(done + ROUND_SIZE, restarts))
        before, best = best.score(), search.restart(problem, best, numbers, status)
        idle_rounds = 0 if best.score() < before - problem.tolerance else idle_rounds + 1
        done = numbers.stop
    return SearchResult(problem, best, done, sparsity)


def restarts_for(settings: RefinedSettings, variables: int) -> int:
    if settings.restarts is not None:
        return settings.restarts
    return ROUND_SIZE * round(
        USUAL_RESTARTS / ROUND_SIZE * min(FULLY_SEARCHED / max(variables, 1), 1)
    )


def default_sparsity(variables: int, edges: int, rows: float, given: int = 0) -> float:
    """The c of `score.edge_penalty`, where a share q of the P pairs have no edge:

        max(2, 1.7 log P / log N)   if q ≥ 1/2
        4 q                         otherwise

    The best of P null edges gains about 2 log P, the penalty of the risk inflation criterion, and
    1.7 lets about one in. A dense graph has little room for false edges, and there a high penalty
    favours wrong orders in which coefficients happen to cancel. No edge joins two of the `given`.
    """
    pairs = max((variables * (variables - 1) - given * (given - 1)) / 2, 1)
    absent = (pairs - edges + 1) / (pairs + 2)  # Laplace's rule of succession keeps q above 0.
    if absent < 1 / 2:
        return USUAL_SPARSITY * 2 * absent
    return max(USUAL_SPARSITY, PAIRS_FACTOR * math.log(pairs) / math.log(rows))


def starting_order(moments: Moments, shared_units: bool) -> tuple[list[int], Floats | None]:
    """By a pivoted Cholesky factorisation: always the variable of least residual variance next.

    In standard units, from the most correlated pair, that keeps related variables together. In
    shared units it is the causal order if all noise has one variance. That variance is then
    returned too, as the median squared pivot, in each variable's standard units.
    """
    correlations, variables = moments.pooled(), len(moments.scales)
    if shared_units:
        log_units = 2 * np.log(moments.scales)
        first = log_units.argmin()
    else:
        log_units = np.zeros(variables)
        first = np.abs(correlations - np.eye(variables)).max(axis=0).round(_DECIMALS).argmax()
    factor, residuals = np.zeros((variables, variables)), np.ones(variables)
    order, log_pivots = [], []
    for step in range(variables):
        keys = np.log(np.maximum(residuals, SMALLEST_VARIANCE)) + log_units
        pivot = int(keys.round(_DECIMALS).argmin() if step else first)
        order.append(pivot)
        log_pivots.append(keys[pivot])
        if residuals[pivot] > SMALLEST_VARIANCE:
            covariances = correlations[pivot] - factor[:step, pivot] @ factor[:step]
            factor[step] = covariances / np.sqrt(residuals[pivot])
            residuals -= factor[step] ** 2
        residuals[pivot] = np.inf
    return order, np.exp(np.median(log_pivots) - log_units) if shared_units else None


def combine(base: Solution, results: Sequence[Solution], tolerance: float) -> Solution:
    """Keep the gains of all results that fit together, and not only those of the best.

    In a large graph, restarts improve different regions.
    """
    best = results[0]
    for result in results[1:]:
        merged, changed = best.copy(), result.families.keys != base.families.keys
        ours, theirs = merged.families, result.families
        ours.rows[changed], ours.keys[changed] = theirs.rows[changed], theirs.keys[changed]
        ours.scores[changed] = theirs.scores[changed]
        if merged.score() < min(best.score(), result.score()) - tolerance and _reorder(merged):
            best = merged
        elif result.score() < best.score() - tolerance:
            best = result
    return best


def _reorder(solution: Solution) -> bool:
    """Give the solution a topological order, unless its families form a cycle."""
    parents = (np.flatnonzero(family & IS_PARENT).tolist() for family in solution.families.rows)
    try:
        solution.order[:] = list(TopologicalSorter(dict(enumerate(parents))).static_order())
    except CycleError:
        return False
    return True
