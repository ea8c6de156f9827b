"""The best graph near a given one that obeys one more rule.

The search is local: it starts from a few rearrangements, and then moves only the variables whose
surroundings change.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Mask
from dicd_cli.graph.algorithms import order_allowing
from dicd_cli.learners.linear.refined.descent import explore
from dicd_cli.learners.linear.refined.hints import IS_PARENT
from dicd_cli.learners.linear.refined.moves import Solution, new_workbench
from dicd_cli.learners.linear.refined.problem import REQUIRED, Problem
from dicd_cli.learners.linear.refined.search import NO_KICKS, PATIENCE, in_score_units


class Challenge(NamedTuple):
    cause: int
    effect: int
    rule: int  # FORBIDDEN or REQUIRED


class Challenger:
    """One thread's copy of the problem, to which it adds rules."""

    def __init__(self, problem: Problem, stop: Mask) -> None:
        self._problem = problem._replace(rules=problem.rules.copy(), tags=problem.tags.copy())
        self._bench = new_workbench(self._problem, stop)
        self._has_required = bool((problem.rules == REQUIRED).any())

    def best(self, challenge: Challenge, starts: Iterable[Solution]) -> Solution:
        """`impose`, with the rule then taken back."""
        cause, effect, _ = challenge
        rules, tags = self._problem.rules, self._problem.tags
        before = rules[effect, cause], tags[0, effect]
        try:
            return self._best_under(challenge, starts)
        finally:
            rules[effect, cause], tags[0, effect] = before

    def impose(self, challenge: Challenge, starts: Iterable[Solution]) -> Solution:
        """Where no graph obeys the rules, the score includes the price of breaking them."""
        solution = self._best_under(challenge, starts)
        self._has_required |= challenge.rule == REQUIRED
        return solution

    def _best_under(self, challenge: Challenge, starts: Iterable[Solution]) -> Solution:
        cause, effect, rule = challenge
        self._problem.rules[effect, cause] = rule
        # Under a tag of its own, the effect's families stay apart from the others in the memo.
        tag = np.random.default_rng(challenge).integers(1, 2**64, dtype=np.uint64)
        self._problem.tags[0, effect] = tag
        fitting = (self._descended(start, effect) for start in starts if self._has_room(start))
        return min(fitting, key=Solution.score)

    def _descended(self, start: Solution, effect: int) -> Solution:
        if self._has_required:
            start.order[:] = order_allowing(self._problem.rules.T == REQUIRED, start.order.tolist())
        start.families.keys[effect] = 0
        explore(self._bench, start, start.copy(), NO_KICKS, in_score_units(PATIENCE, self._problem))
        start.families.keys[effect] = 0
        return start

    def _has_room(self, start: Solution) -> bool:
        unscored = start.families.rows[start.families.keys == 0] & IS_PARENT
        return bool((unscored.sum(axis=1) <= self._problem.most_parents).all())
