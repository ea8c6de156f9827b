"""An order of the variables with the parents that it allows, and the moves that improve it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicd_cli.learners.linear.refined.compilation import by_pointer, inlined, kernel
from dicd_cli.learners.linear.refined.hints import IS_PARENT, Bytes
from dicd_cli.learners.linear.refined.parents import (
    ALLOWED,
    Families,
    choose_parents,
    copy_family,
    new_families,
    new_memo,
)
from dicd_cli.learners.linear.refined.problem import Problem
from dicd_cli.learners.linear.refined.scorer import ScoreFamily, Scorer, new_scorer, score_family

Integers = NDArray[np.int64]


class Solution(NamedTuple):
    order: Integers  # causes come first
    families: Families  # one for each variable

    def score(self) -> float:
        return float(self.families.scores.sum())

    def adjacency(self) -> NDArray[np.bool_]:
        """Row is cause, column is effect."""
        return (self.families.rows & IS_PARENT).T.astype(bool)

    def copy(self) -> "Solution":
        rows, keys, scores = self.families
        return Solution(self.order.copy(), Families(rows.copy(), keys.copy(), scores.copy()))


class Workbench(NamedTuple):
    """One thread's working memory for moves."""

    scorer: Scorer
    score_family: ScoreFamily
    memo: Families
    allowed: Bytes  # (variables,)
    trials: Families  # each variable's family once the mover has passed it; last, the mover's best
    unsettled: NDArray[np.bool_]  # (variables,), those worth trying to move
    spare: Integers  # (2, variables)
    stop: NDArray[np.bool_]  # (1,), shared by the threads


def new_workbench(problem: Problem, stop: NDArray[np.bool_]) -> Workbench:
    variables = len(problem.rows)
    scorer, allowed = new_scorer(problem), np.zeros(variables, np.uint8)
    return Workbench(
        scorer=scorer,
        score_family=by_pointer(score_family, scorer, 0, allowed, allowed),
        memo=new_memo(variables),
        allowed=allowed,
        trials=new_families(variables + 1, variables),
        unsettled=np.zeros(variables, bool),
        spare=np.zeros((2, variables), np.int64),
        stop=stop,
    )


@inlined
def fit_order(bench: Workbench, solution: Solution) -> None:
    """Bring every family in line with the order, which may have changed in any way."""
    for x in range(len(bench.allowed)):
        bench.allowed[x] = 0
    for child in solution.order:
        if bench.stop[0]:
            break
        copy_family(solution.families, child, bench.trials, child)
        choose_parents(
            bench.scorer, bench.score_family, bench.memo, child, bench.allowed, bench.trials, child
        )
        _adopt(bench, solution.families, child, child)
        bench.allowed[child] = ALLOWED


@inlined
def reinsert(bench: Workbench, solution: Solution, start: int, patience: float) -> None:
    """Move the variable at `start` to its best place, found by swaps with its neighbours.

    It stops going one way once the score is worse than the best by `patience`.
    """
    order, families, trials, allowed = (
        solution.order,
        solution.families,
        bench.trials,
        bench.allowed,
    )
    mover, best_family = order[start], len(order)
    tolerance = bench.scorer.problem.prices.tolerance
    best_place, best_change = start, 0.0
    for step in (-1, 1):
        for place in range(len(order)):
            allowed[order[place]] = ALLOWED if place < start else 0
        copy_family(families, mover, trials, mover)
        others_change = 0.0
        for place in range(start + step, len(order) if step > 0 else -1, step):
            other = order[place]
            # Going left the other gains the mover as a candidate; going right it loses it.
            allowed[other], allowed[mover] = 0, ALLOWED if step < 0 else 0
            trials.keys[other] = families.keys[other]
            if _is_affected(families.rows[other, mover], step < 0):
                copy_family(families, other, trials, other)
                choose_parents(
                    bench.scorer, bench.score_family, bench.memo, other, allowed, trials, other
                )
                others_change += trials.scores[other] - families.scores[other]
            allowed[other], allowed[mover] = ALLOWED if step > 0 else 0, 0
            if _is_affected(trials.rows[mover, other], step > 0):
                choose_parents(
                    bench.scorer, bench.score_family, bench.memo, mover, allowed, trials, mover
                )
            change = others_change + trials.scores[mover] - families.scores[mover]
            if change < best_change - tolerance:
                best_place, best_change = place, change
                copy_family(trials, mover, trials, best_family)
            elif change > best_change + patience:
                break

    if best_place != start:
        step = 1 if best_place > start else -1
        for place in range(start, best_place, step):
            order[place] = order[place + step]
            _adopt(bench, families, order[place], order[place])
        order[best_place] = mover
        _adopt(bench, families, mover, best_family)


@kernel
def _is_affected(entry: int, gains_candidate: bool) -> bool:
    """A family at a local optimum stays there unless it loses a parent or gains a hinted one."""
    return entry > IS_PARENT if gains_candidate else entry & IS_PARENT != 0


@kernel
def _adopt(bench: Workbench, families: Families, child: int, trial: int) -> None:
    """Take a trial family, and unsettle the variables that the change touches."""
    if bench.trials.keys[trial] == families.keys[child]:
        return
    old, new = families.rows[child], bench.trials.rows[trial]
    for x in range(len(old)):
        if (old[x] ^ new[x]) & IS_PARENT:
            bench.unsettled[x] = True
    bench.unsettled[child] = True
    copy_family(bench.trials, trial, families, child)
