"""From the moments to the best graph: a starting order, a descent, and rounds of restarts.

Each restart begins at the best solution of the rounds before, and is seeded by its number. So the
result does not depend on how many threads share a round.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, TypeVar, cast

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.moments import Moments
from dicd_cli.errors import InputError
from dicd_cli.graph.algorithms import order_allowing
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import Monitor, Progress
from dicd_cli.learners.linear.refined import moves
from dicd_cli.learners.linear.refined.cache import on_compiling
from dicd_cli.learners.linear.refined.moves import PATIENCE, Change, Solution, Workspace
from dicd_cli.learners.linear.refined.parents import IS_PARENT
from dicd_cli.learners.linear.refined.score import SMALLEST_VARIANCE
from dicd_cli.learners.linear.refined.statistics import AnyProblem, Statistics
from dicd_cli.learners.settings import USUAL_RESTARTS, USUAL_SPARSITY, RefinedSettings
from dicd_cli.wording import counted, quoted

Job = TypeVar("Job")
Result = TypeVar("Result")

PAIRS_FACTOR = 1.7  # Tuned: see `default_sparsity`.

# Restarts run in rounds of this many, side by side where there are the threads for it.
ROUND_SIZE = 8

# Past this many variables, each restart costs more and improves a smaller share of the graph.
FULLY_SEARCHED = 150

# With the usual patience, the first descent stalls in graphs that have many times the edges.
FIRST_PATIENCE = 3 * PATIENCE

# Restarts begin with this patience, which repairs most perturbations in a third of the time.
# A round that gains shows that there are local optima, and adds as much again.
RESTART_PATIENCE = 2

# Unless the restarts are given, the search ends after this many rounds running with no gain. On
# the tuning seeds even one found the same graphs as all eight.
IDLE_ROUNDS = 2

# The first descents get so long even if the time limit has passed, as it may while a wide table is
# read. A graph of 2,000 variables then has most of its edges.
LEAST_SECONDS = 1.5

_BLOCK = 256  # pivots between updates of the whole matrix, which then runs at a product's speed
_DECIMALS = 9  # Pivots that are equal in theory, as all first ones are, differ by rounding alone.

_HEARTBEAT_SECONDS = 0.5

COMPILING = Progress("Compiling the search", detail="first run only, a few seconds")


class Search:
    """The threads, their working memory, and the flag that stops them."""

    def __init__(self, pool: ThreadPoolExecutor, seed: int, monitor: Monitor) -> None:
        self._pool, self._seed, self._monitor = pool, seed, monitor
        self._local = threading.local()
        self.stop_flag = np.zeros(1, bool)

    @property
    def stopped(self) -> bool:
        """Whether to start no more work."""
        return bool(self.stop_flag[0]) or self._monitor.seconds_left < 0

    def stop(self) -> None:
        self.stop_flag[0] = True

    def map(
        self, work: Callable[[Job], Result], jobs: Sequence[Job], status: Callable[[], Progress]
    ) -> list[Result]:
        """The jobs run in the pool, so that this thread can report progress and take Ctrl-C."""
        tasks = [self._pool.submit(work, job) for job in jobs]
        self._monitor.report(status())
        while wait(tasks, _HEARTBEAT_SECONDS).not_done:
            self._monitor.report(status())
        return [task.result() for task in tasks]

    def descend(
        self, problem: AnyProblem, start: Solution, status: Progress, patience: int = PATIENCE
    ) -> Solution:
        """Score the families of `start` afresh, and go downhill from there."""

        def work(unscored: Solution) -> Solution:
            unscored.families.keys[:] = 0
            return moves.local_search(self.workspace(problem), unscored, patience=patience)

        return self.map(work, [start.copy()], lambda: status)[0]

    def restart(
        self,
        problem: AnyProblem,
        best: Solution,
        numbers: Sequence[int],
        status: Progress,
        patience: int = PATIENCE,
    ) -> Solution:
        def work(number: int) -> Change:
            seed = [self._seed, number]
            end = moves.local_search(self.workspace(problem), best.copy(), seed, patience)
            return end.change_from(best)

        return combine(best, self.map(work, numbers, lambda: status), problem.tolerance)

    def workspace(self, problem: AnyProblem) -> Workspace:
        """This thread's, made anew for another problem, since its cache holds scores."""
        local = self._local
        if getattr(local, "problem", None) is not problem:
            local.problem, local.work = problem, moves.new_workspace(problem, self.stop_flag)
        return cast(Workspace, local.work)


@contextmanager
def open_search(
    statistics: Statistics, constraints: Constraints, seed: int, monitor: Monitor
) -> Iterator[Search]:
    """A search that stops by itself at the time limit, and promptly on Ctrl-C."""
    threads = _threads()
    # Compile the kernels, or load them from disk, by a run that is stopped from the start. In
    # this thread Ctrl-C can interrupt that.
    variables, problem = statistics.variables, statistics.problem(1.0, 0.0, None, constraints)
    empty = moves.new_solution(np.zeros((variables, variables), bool), list(range(variables)))
    with monitor.setup():
        on_compiling.set(lambda: monitor.report(COMPILING))
        moves.local_search(moves.new_workspace(problem, np.ones(1, bool)), empty)
    with ThreadPoolExecutor(min(ROUND_SIZE, threads)) as pool:
        search = Search(pool, seed, monitor)
        seconds = min(max(monitor.seconds_left, LEAST_SECONDS), threading.TIMEOUT_MAX)
        alarm = threading.Timer(seconds, search.stop)
        try:
            if monitor.seconds_left < math.inf:
                alarm.start()
            yield search
            monitor.timed_out |= search.stopped
        finally:
            alarm.cancel()
            search.stop()


def _threads() -> int:
    given = os.environ.get("NUMBA_NUM_THREADS", "").strip() or str(os.cpu_count() or 1)
    if not given.isdecimal() or int(given) < 1:
        raise InputError(
            f"NUMBA_NUM_THREADS must be a whole number from 1 up, not {quoted(given)}."
        )
    return int(given)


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
        pooled = replace(pooled, most_parents=problem.most_parents)
        best = moves.new_solution(constraints.required, constraints.suited(order))
        best = search.descend(pooled, best, status, FIRST_PATIENCE)
    else:
        best = moves.new_solution(start, order_allowing(start, order))
    best = search.descend(problem, best, status)
    done, idle_rounds, patience = 0, 0, RESTART_PATIENCE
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
        before, best = best.score(), search.restart(problem, best, numbers, status, patience)
        idle_rounds += 1
        if best.score() < before - problem.tolerance:
            idle_rounds, patience = 0, min(patience + RESTART_PATIENCE, PATIENCE)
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
    covariances, variables = moments.pooled(), len(moments.scales)
    if shared_units:
        log_units = 2 * np.log(moments.scales)
        first = log_units.argmin()
    else:
        log_units = np.zeros(variables)
        first = np.abs(covariances - np.eye(variables)).max(axis=0).round(_DECIMALS).argmax()
    left, residuals, log_pivots = np.arange(variables), np.ones(variables), []
    order: list[int] = []
    while len(left):
        factor = np.zeros((min(_BLOCK, len(left)), len(left)))
        for step in range(len(factor)):
            keys = np.log(np.maximum(residuals, SMALLEST_VARIANCE)) + log_units[left]
            pivot = int(keys.round(_DECIMALS).argmin() if order else first)
            order.append(int(left[pivot]))
            log_pivots.append(keys[pivot])
            if residuals[pivot] > SMALLEST_VARIANCE:
                row = covariances[pivot] - factor[:step, pivot] @ factor[:step]
                factor[step] = row / np.sqrt(residuals[pivot])
                residuals -= factor[step] ** 2
            residuals[pivot] = np.inf
        kept = np.isfinite(residuals)
        left, residuals, factor = left[kept], residuals[kept], factor[:, kept]
        covariances = covariances[kept].compress(kept, axis=1)
        covariances -= factor.T @ factor
    return order, np.exp(np.median(log_pivots) - log_units) if shared_units else None


def combine(base: Solution, changes: Sequence[Change], tolerance: float) -> Solution:
    """Keep the gains of all changes that fit together, and not only those of the best.

    In a large graph, restarts improve different regions.
    """
    best = base.copy().apply(changes[0])
    for change in changes[1:]:
        alone, together = (_score_after(each, change) for each in (base, best))
        is_gain = together < min(best.score(), alone) - tolerance
        if is_gain and _reorder(merged := best.copy().apply(change)):
            best = merged
        elif alone < best.score() - tolerance:
            best = base.copy().apply(change)
    return best


def _score_after(solution: Solution, change: Change) -> float:
    replaced = solution.families.scores[change.children].sum()
    return float(solution.score() - replaced + change.families.scores.sum())


def _reorder(solution: Solution) -> bool:
    """Give the solution a topological order, unless its families form a cycle."""
    parents = (np.flatnonzero(family & IS_PARENT).tolist() for family in solution.families.rows)
    try:
        solution.order[:] = list(TopologicalSorter(dict(enumerate(parents))).static_order())
    except CycleError:
        return False
    return True
