"""Which arrows the data decides: how much worse the best graph with the reverse edge scores."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.learners.contract import Progress
from dicd_cli.learners.linear.refined.challenges import Challenge, Challenger
from dicd_cli.learners.linear.refined.hints import IS_PARENT
from dicd_cli.learners.linear.refined.moves import Solution
from dicd_cli.learners.linear.refined.problem import FORBIDDEN, REQUIRED, Problem
from dicd_cli.learners.linear.refined.rearranging import Rearranger
from dicd_cli.learners.linear.refined.search import Search, combine

# An arrow is identified by a margin of this share of the usual price of an edge. A reversal that
# needs one more edge misses by about the whole price, less what that edge gains by chance.
CUT_SHARE = 0.5

# The most runners-up whose own equivalent graphs are tried.
MOST_RIVALS = 100

_STAGE = "Testing directions"


class Margins(NamedTuple):
    by_edge: Floats  # row is cause; infinite where no graph with the reverse edge was found
    best: Solution  # the given solution, unless a better one turned up


class _Findings(NamedTuple):
    margins: dict[tuple[int, int], float]
    better: list[Solution]
    rivals: list[Solution]  # of like score, and outside the equivalence class


def identifying_margin(problem: Problem) -> float:
    return CUT_SHARE * max(problem.prices.edge, problem.prices.state_parameter)


def measure_margins(search: Search, problem: Problem, solution: Solution) -> Margins:
    """`solution` is a scored local optimum. If the search is stopped, the margins mean nothing."""
    home = Rearranger(solution)
    cut, score = identifying_margin(problem), solution.score()
    margins = np.full(home.adjacency.shape, math.inf)

    def challenge_all(jobs: Sequence[tuple[Rearranger, int, int]]) -> _Findings:
        challenger, found = Challenger(problem, search.stop_flag), _Findings({}, [], [])
        for near, cause, effect in jobs:
            if search.stopped:
                break
            starts = near.starts(effect, cause)
            other = challenger.best(Challenge(effect, cause, REQUIRED), starts)
            margin = other.score() - score
            if margin > problem.prices.broken_rule / 2:
                continue
            # This graph bounds the margin of every edge that it has the other way round.
            changed = np.flatnonzero(other.families.keys != solution.families.keys)
            turned = (other.families.rows[changed] & IS_PARENT) & home.adjacency[changed]
            for row, parent in np.argwhere(turned).tolist():
                edge = int(changed[row]), parent
                found.margins[edge] = min(found.margins.get(edge, math.inf), margin)
            if margin < -problem.prices.tolerance:
                found.better.append(other)
            elif margin < cut and not home.reversible[cause, effect]:
                found.rivals.append(other)
            search.count_done()
        return found

    def run(jobs: Sequence[tuple[Rearranger, int, int]]) -> tuple[list[Solution], list[Solution]]:
        findings = search.share_out(challenge_all, jobs, Progress(_STAGE, 0, len(jobs)))
        for found in findings:
            for edge, margin in found.margins.items():
                margins[edge] = min(margins[edge], margin)
        return [s for f in findings for s in f.better], [s for f in findings for s in f.rivals]

    open_edges = home.adjacency & (problem.rules != FORBIDDEN)
    better, rivals = run([(home, a, b) for a, b in np.argwhere(open_edges).tolist()])
    # An arrow that rests on a doubtful v-structure is reversible in the graph without it.
    undoubted = open_edges & (margins > cut)
    better += run(
        [
            (rival, a, b)
            for rival in map(Rearranger, rivals[:MOST_RIVALS])
            for a, b in np.argwhere(undoubted & rival.reversible & rival.adjacency).tolist()
        ]
    )[0]
    margins[np.abs(margins) <= problem.prices.tolerance] = 0
    return Margins(margins, combine(solution, [solution, *better], problem.prices.tolerance))
