"""How firmly each arrow points. In every matrix, row is cause and column is effect.

An arrow's margin is how much worse the best graph with the reverse edge scores. That graph is
sought by a short descent under one more constraint, and so is the conflict of a user's constraint
with the data.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from itertools import chain

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.graph.algorithms import (
    LINE,
    components,
    cpdag,
    descendants,
    order_allowing,
)
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import Conflict, Progress
from dicd_cli.learners.linear.refined import moves
from dicd_cli.learners.linear.refined.moves import Change, Solution, Workspace
from dicd_cli.learners.linear.refined.parents import new_families
from dicd_cli.learners.linear.refined.score import FORBIDDEN, REQUIRED, Integers
from dicd_cli.learners.linear.refined.search import ROUND_SIZE, Search, combine, find_graph
from dicd_cli.learners.linear.refined.statistics import (
    AnyProblem,
    AnyScorer,
    Statistics,
)
from dicd_cli.learners.linear.refined.ties import break_ties
from dicd_cli.learners.settings import RefinedSettings

# Bounds on the work: how often a better graph that turns up is tested in its turn, and how many
# near ties have their own equivalent graphs tried.
MOST_TESTS, MOST_NEAR_TIES = 3, 100

_STAGE = "Testing directions"

_SCRAMBLER = 0x9E3779B97F4A7C15  # any odd number with well-mixed bits


def identifying_margin(problem: AnyProblem) -> float:
    """Half the penalty of an edge, or of a parameter if that is more.

    A reversal that needs one more edge misses by about the whole, less what that gains by chance.
    """
    return max(problem.penalties.edge, problem.penalties.parameter) / 2


def find_margins(
    search: Search, adjacency: Mask, order: list[int], scorer: AnyScorer
) -> tuple[Mask, Floats | None]:
    """The graph, or a better one if that turns up, and its margins unless the time ran out."""
    for remaining in reversed(range(MOST_TESTS)):
        if search.stopped:
            break
        start = moves.new_solution(adjacency, order_allowing(adjacency, order))
        solution = search.descend(scorer.problem, start, Progress(_STAGE, 0, 1))
        if search.stopped:
            return adjacency, None
        adjacency = solution.adjacency()
        margins, best = _measure_margins(search, scorer.problem, solution)
        if best is solution or not remaining:
            break
        adjacency = break_ties(best.adjacency(), scorer)
    return adjacency, None if search.stopped else margins


def _measure_margins(
    search: Search, problem: AnyProblem, solution: Solution
) -> tuple[Floats, Solution]:
    """The margins of a local optimum, and that solution itself unless a better one turns up.

    A margin is infinite where no graph with the reverse edge was found.
    """
    own, cut, score = _Reorderings(solution), identifying_margin(problem), solution.score()
    margins, done, lock = np.full(own.adjacency.shape, math.inf), 0, threading.Lock()

    def reverse(near: _Reorderings, edges: Places) -> list[tuple[float, Change]]:
        """Lowers `margins`. Returns better graphs, and near ties of other equivalence classes."""
        nonlocal done
        constrained, kept = _ConstrainedSearch(search.workspace(problem), problem, solution), []
        for cause, effect in edges.tolist():
            if search.stopped:
                break
            other = constrained.best(near, effect, cause, REQUIRED, near.starts(effect, cause))
            margin, change, done = other.score() - score, other.change_from(solution), done + 1
            if margin > problem.penalties.violation / 2:
                continue
            # This graph bounds the margin of every edge that it has the other way round.
            places, effects = np.nonzero(change.families.rows & own.adjacency[change.children])
            turned = change.children[places], effects
            with lock:
                margins[turned] = np.minimum(margins[turned], margin)
            if margin < (-problem.tolerance if own.reversible[cause, effect] else cut):
                kept.append((margin, change))
        return kept

    def reverse_in_tie(change: Change) -> list[tuple[float, Change]]:
        """An arrow that rests on a doubtful v-structure is reversible in a tie that lacks it."""
        if search.stopped:
            return []
        near = _Reorderings(solution.copy().apply(change))
        causes, effects = identified.T
        return reverse(near, identified[(near.reversible & near.adjacency)[causes, effects]])

    def status() -> Progress:
        return Progress(_STAGE, min(done, len(edges)), len(edges))

    edges = np.argwhere(own.adjacency & (problem.rules != FORBIDDEN))
    batches = [edges[first::ROUND_SIZE] for first in range(min(ROUND_SIZE, len(edges)))]
    others = [*chain(*search.map(partial(reverse, own), batches, status))]
    identified = edges[margins[tuple(edges.T)] > cut]
    near_ties = [change for margin, change in others if margin >= -problem.tolerance]
    others += chain(*search.map(reverse_in_tie, near_ties[:MOST_NEAR_TIES], status))
    margins[(margins <= problem.tolerance) & (margins >= -problem.tolerance)] = 0
    better = [change for margin, change in others if margin < -problem.tolerance]
    return margins, combine(solution, better, problem.tolerance) if better else solution


def constraint_conflicts(
    search: Search, statistics: Statistics, constraints: Constraints, settings: RefinedSettings
) -> list[Conflict]:
    """Search with no constraints, and then impose the violated ones, one on top of the other.

    One conflicts with the data if it costs as much as would identify an arrow. Two may cost nothing
    alone, as when they forbid an edge each way round: the second of them is then named.
    """
    problem, free, *_ = find_graph(search, statistics, constraints.without_edges(), settings)
    names, status = constraints.variables, Progress("Testing the constraints")

    def impose_all(best: Solution) -> list[Conflict]:
        work, conflicts = moves.new_workspace(problem, search.stop_flag), []
        constrained = _ConstrainedSearch(work, problem, best)
        while len(violated := np.argwhere(constraints.broken_by(best.adjacency()))):
            (cause, effect), near = violated[0].tolist(), _Reorderings(best)
            if constraints.required[cause, effect]:
                rule, starts = REQUIRED, list(near.starts(cause, effect))
            else:
                rule, starts = FORBIDDEN, [near.in_order(best.order), *near.starts(effect, cause)]
            other = constrained.best(near, cause, effect, rule, starts, keep=True).copy()
            cost, best = other.score() - best.score(), other
            if search.stopped or cost > problem.penalties.violation / 2:
                break
            if cost > identifying_margin(problem):
                conflicts.append(Conflict(names[cause], names[effect], rule == REQUIRED, cost))
        return conflicts

    return [] if search.stopped else search.map(impose_all, [free], lambda: status)[0]


class _Reorderings:
    """Starts near a solution, for a descent in which one variable must come before another."""

    def __init__(self, solution: Solution) -> None:
        self.solution, self.adjacency = solution, solution.adjacency()
        # The edges that some equivalent graph has the other way round, in both of their cells.
        self.reversible = np.asarray(cpdag(self.adjacency.astype(np.int8)) == LINE)

    @cached_property
    def _leads_to(self) -> Mask:
        return descendants(np.ascontiguousarray(self.adjacency), self.solution.order.tolist())

    @cached_property
    def _components(self) -> list[Integers]:
        """Of the reversible edges, which are chordal.

        A component's variables share their parents outside it, so it can stand in one piece, at
        the place of its first variable.
        """
        order = self.solution.order
        return [order[at] for at in components(self.reversible[order].take(order, axis=1))]

    def in_order(self, order: Integers) -> Change:
        return Change(order, np.empty(0, np.intp), new_families(0, len(order)))

    def starts(self, first: int, second: int) -> Iterator[Change]:
        order = self.solution.order
        late, early = (int((order == each).argmax()) for each in (first, second))
        if late < early:
            yield self.in_order(order)
            return
        between = order[early + 1 : late]
        causes, effects = self._leads_to[between, first], self._leads_to[second, between]
        # A longer path between the two must be reversed as well, at its start or at its end.
        for goes_ahead in (causes, ~effects) if (causes & effects).any() else (causes,):
            moved = (between[goes_ahead], [first, second], between[~goes_ahead])
            yield self.in_order(np.concatenate((order[:early], *moved, order[late + 1 :])))
        if self.reversible[first, second]:
            yield self._equivalent_from(first)

    def _equivalent_from(self, source: int) -> Change:
        """An equivalent graph in which every reversible edge of `source` points away from it.

        Maximum cardinality search, from any variable, orders a component with no new v-structure.
        """
        component = next(each for each in self._components if source in each.tolist())
        families = new_families(len(component), len(self.adjacency))
        joined = self.reversible[np.ix_(component, component)]
        placed_neighbours = (component == source).astype(float)
        sequence: list[int] = []
        for _ in component:
            place = int(placed_neighbours.argmax())
            family = families.rows[place]
            family[:] = self.adjacency[:, component[place]]
            family[component] = False
            family[component[sequence]] = joined[place, sequence]
            sequence.append(place)
            placed_neighbours += joined[place]
            placed_neighbours[place] = -np.inf
        parts = [component[sequence] if each is component else each for each in self._components]
        return Change(np.concatenate(parts), component, families)


class _ConstrainedSearch:
    """One thread's descents, in which it forbids or requires more edges."""

    def __init__(self, work: Workspace, problem: AnyProblem, solution: Solution) -> None:
        self._work, self._most_parents, self._end = work, problem.most_parents, solution.copy()
        self._has_required = bool((work.rules == REQUIRED).any())

    def best(
        self,
        near: _Reorderings,
        cause: int,
        effect: int,
        rule: int,
        starts: Iterable[Change],
        *,
        keep: bool = False,
    ) -> Solution:
        """The best descent under one more rule, which stays if `keep` is set.

        Where no graph obeys all rules, the score includes the penalty of a violation. The next call
        overwrites the result.
        """
        rules, hashes = self._work.rules, self._work.chooser.hashes
        before = rules[effect, cause], hashes[0, effect]
        # Under a hash of its own, the effect's families stay apart from the others in the cache.
        rules[effect, cause] = rule
        hashes[0, effect] ^= int(hashes[1, cause]) * (_SCRAMBLER + 2 * rule) % 2**64
        ends = [self._descend(near.solution, x, effect) for x in starts if self._has_room(x)]
        if keep:
            self._has_required |= rule == REQUIRED
        else:
            rules[effect, cause], hashes[0, effect] = before
        return self._from(near.solution, min(ends, key=lambda end: end[0])[1])

    def _descend(self, base: Solution, start: Change, effect: int) -> tuple[float, Change]:
        end = self._from(base, start)
        if self._has_required:
            end.order[:] = order_allowing(self._work.rules.T == REQUIRED, end.order.tolist())
        end.families.keys[effect] = 0
        moves.local_search(self._work, end)
        end.families.keys[effect] = 0
        return end.score(), end.change_from(base)

    def _from(self, base: Solution, change: Change) -> Solution:
        return self._end.apply(base.change_from(self._end)).apply(change)

    def _has_room(self, start: Change) -> bool:
        return bool((start.families.rows.sum(axis=1) <= self._most_parents).all())
