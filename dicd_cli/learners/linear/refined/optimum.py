"""The whole search: from the moments to the best graph, at the prices that suit it."""

import math
from typing import NamedTuple

from dicd_cli.arrays import Mask
from dicd_cli.data.moments import Moments
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import Progress
from dicd_cli.learners.linear.refined.moves import Solution
from dicd_cli.learners.linear.refined.offsets import are_offsets
from dicd_cli.learners.linear.refined.problem import Problem, pose
from dicd_cli.learners.linear.refined.search import FIRST_PATIENCE, ROUND_SIZE, Search, solution_of
from dicd_cli.learners.linear.refined.start import shared_units_start, unit_free_start
from dicd_cli.learners.linear.settings import USUAL_SPARSITY, RefinedSettings
from dicd_cli.wording import counted

# Even in a complete graph an edge must earn this much, in units of log N.
LEAST_SPARSITY = 0.5

# In units of log(pairs). The best of all pairs gains about 2 by chance, so this lets about one in.
PRICE_OF_MANY_PAIRS = 1.7

# Unless the restarts are given, the search ends after this many rounds running with no gain. On
# the tuning seeds even one found the same graphs as all eight.
IDLE_ROUNDS = 2


class Optimum(NamedTuple):
    problem: Problem  # at the last prices
    solution: Solution
    restarts: int  # those that were run
    centred: bool = False  # whether the environments' levels were taken for offsets


def find_optimum(
    search: Search, moments: Moments, constraints: Constraints, settings: RefinedSettings
) -> Optimum:
    first = _search(search, moments, constraints, settings)
    if not search.stopped and are_offsets(moments, first.solution.adjacency()):
        second = _search(search, moments.centred(), constraints, settings)
        if not search.stopped:
            return second._replace(centred=True)
    return first


def _search(
    search: Search, moments: Moments, constraints: Constraints, settings: RefinedSettings
) -> Optimum:
    if settings.units == "shared":
        order, common_variance = shared_units_start(moments)
    else:
        order, common_variance = unit_free_start(moments), None

    def posed(moments: Moments, sparsity: float) -> Problem:
        return pose(moments, sparsity, common_variance, constraints, settings.min_strength)

    sparsity = settings.sparsity or starting_sparsity(len(order), float(moments.counts.sum()))
    restarts = settings.restarts_for(len(order))
    problem = posed(moments, sparsity)
    # Far from the answer, the score of one environment is quicker and has fewer traps.
    plain = posed(moments.as_one_environment(), sparsity)
    status = Progress("Searching", 0, restarts)
    best = solution_of(constraints.required, constraints.suited(order.tolist()))
    best = search.descend(plain, best, status, FIRST_PATIENCE)
    best = search.descend(problem, best, status)
    done = idle_rounds = 0
    while done < restarts:
        is_settled = settings.restarts is None and idle_rounds >= IDLE_ROUNDS
        adjacency = best.adjacency()
        status = Progress("Searching", done, restarts, counted(int(adjacency.sum()), "edge"))
        # An unfinished search has spare edges, so only a late one trusts the density.
        if settings.sparsity is None and (is_settled or 2 * done >= restarts):
            suitable = suitable_sparsity(adjacency)
            if suitable < min(sparsity, USUAL_SPARSITY):
                sparsity, problem = suitable, posed(moments, suitable)
                best, idle_rounds, is_settled = search.descend(problem, best, status), 0, False
        if is_settled or search.stopped:
            break
        numbers = range(done, min(done + ROUND_SIZE, restarts))
        before, best = best.score(), search.run_round(problem, best, numbers, status)
        idle_rounds = 0 if best.score() < before - problem.prices.tolerance else idle_rounds + 1
        done = numbers.stop
    return Optimum(problem, best, done)


def starting_sparsity(variables: int, rows: float) -> float:
    """The usual price, raised where there are so many pairs that some would pay it by chance."""
    pairs = variables * (variables - 1) / 2
    return max(USUAL_SPARSITY, PRICE_OF_MANY_PAIRS * math.log(pairs) / math.log(rows))


def suitable_sparsity(adjacency: Mask) -> float:
    """The usual price, lowered in step with the absent edges once they are the minority.

    The price guards against false edges, and a dense graph has little room for those. There a
    high price does harm: it rewards wrong orders in which some coefficients happen to cancel.
    """
    pairs = len(adjacency) * (len(adjacency) - 1) / 2
    absent_share = (pairs - int(adjacency.sum()) + 1) / (pairs + 2)  # Laplace's rule of succession
    return max(LEAST_SPARSITY, USUAL_SPARSITY * min(1.0, 2 * absent_share))
