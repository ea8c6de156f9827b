"""The whole search: from the moments to the best graph, at the prices that suit it."""

import math
from typing import NamedTuple

from dicd_cli.graphs.constraints import Constraints, Mask
from dicd_cli.learners.linear.refined.moves import Solution
from dicd_cli.learners.linear.refined.offsets import are_offsets
from dicd_cli.learners.linear.refined.problem import Problem, pose
from dicd_cli.learners.linear.refined.search import FIRST_PATIENCE, ROUND_SIZE, Search, solution_of
from dicd_cli.learners.linear.refined.start import shared_units_start, unit_free_start
from dicd_cli.learners.linear.settings import USUAL_SPARSITY, RefinedSettings
from dicd_cli.learners.result import Progress
from dicd_cli.tables.moments import Moments
from dicd_cli.wording import counted

# Even in a complete graph an edge must earn this much, in units of log N.
LEAST_SPARSITY = 0.5

# In units of log(pairs). The best of all pairs gains about 2 by chance, so this lets about one in.
PRICE_OF_MANY_PAIRS = 1.7


class Optimum(NamedTuple):
    problem: Problem  # at the last prices
    solution: Solution
    centred: bool  # whether the environments' levels were taken for offsets


def find_optimum(
    search: Search, moments: Moments, constraints: Constraints, settings: RefinedSettings
) -> Optimum:
    problem, best = _search(search, moments, constraints, settings)
    if not search.stopped and are_offsets(moments, best.adjacency()):
        second = _search(search, moments.centred(), constraints, settings)
        if not search.stopped:
            return Optimum(*second, centred=True)
    return Optimum(problem, best, centred=False)


def _search(
    search: Search, moments: Moments, constraints: Constraints, settings: RefinedSettings
) -> tuple[Problem, Solution]:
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
    for done in range(0, restarts, ROUND_SIZE):
        if search.stopped:
            break
        adjacency = best.adjacency()
        status = Progress("Searching", done, restarts, counted(int(adjacency.sum()), "edge"))
        # An unfinished search has spare edges, so only its second half trusts the density.
        if settings.sparsity is None and 2 * done >= restarts:
            suitable = suitable_sparsity(adjacency)
            if suitable < min(sparsity, USUAL_SPARSITY):
                sparsity, problem = suitable, posed(moments, suitable)
                best = search.descend(problem, best, status)
        numbers = range(done, min(done + ROUND_SIZE, restarts))
        best = search.run_round(problem, best, numbers, status)
    return problem, best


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
