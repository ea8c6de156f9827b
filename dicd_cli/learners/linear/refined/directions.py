"""Which way each arrow points, and how firmly. In every matrix, row is cause and column is effect.

An arrow's margin is how much worse the best graph with the reverse edge scores. That graph is
sought by a short descent under one more constraint, and so is the conflict of a user's constraint
with the data. Among tied graphs a fixed rule chooses, unless the noise is not Gaussian.
"""

from __future__ import annotations

import math
import threading
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import even_sample
from dicd_cli.graph.algorithms import (
    ARROW,
    LINE,
    Marks,
    components,
    cpdag,
    descendants,
    extension,
    order_allowing,
)
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.contract import Conflict, Progress
from dicd_cli.learners.linear.refined import moves
from dicd_cli.learners.linear.refined.mixed import OUT_OF_REACH
from dicd_cli.learners.linear.refined.moves import Solution
from dicd_cli.learners.linear.refined.parents import IS_PARENT
from dicd_cli.learners.linear.refined.score import FORBIDDEN, REQUIRED
from dicd_cli.learners.linear.refined.search import ROUND_SIZE, Search, combine, find_graph
from dicd_cli.learners.linear.refined.statistics import (
    AnyProblem,
    AnyScorer,
    Statistics,
    score_parents,
)
from dicd_cli.learners.settings import RefinedSettings

# Bounds on the work: how often a better graph that turns up is tested in its turn, and how many
# near ties have their own equivalent graphs tried.
MOST_TESTS, MOST_NEAR_TIES = 3, 100

# For the shape of the noise: the rows that are sampled, and the fewest that an environment needs
# for its residuals to be standardised by themselves.
SHAPE_ROWS, FEWEST_SHAPE_ROWS = 5000, 30

_STAGE = "Testing directions"


def break_ties(adjacency: Mask, scorer: AnyScorer, unscored: Mask | None = None) -> Mask:
    """One fixed choice among the equivalent graphs that score the same.

    Which of them the search ends on depends on its path, which rounding can change. So the graph
    is taken apart from its sinks up, as in Dor and Tarsi's extension of a partly directed graph:
    the next sink is the highest-numbered variable that can be one at no loss of score. A loss
    counts as none if it is at a variable that is `unscored`, and violates no constraint.
    """
    adjacency, skeleton = adjacency.copy(), adjacency | adjacency.T
    (remaining, untried), problem = np.ones((2, len(adjacency)), bool), scorer.problem
    while untried.any():
        variable = int(np.flatnonzero(untried)[-1])
        untried[variable] = False
        children = adjacency[variable] & remaining
        if children.any():
            if not _is_equivalent_as_sink(adjacency, skeleton, variable, children):
                continue
            turned = adjacency.copy()
            turned[variable, children], turned[children, variable] = False, True
            change = sum(
                score_parents(scorer, x, turned[:, x]) - score_parents(scorer, x, adjacency[:, x])
                for x in [variable, *np.flatnonzero(children).tolist()]
            )
            is_free = unscored is not None and (unscored[variable] or unscored[children].any())
            if change > (
                OUT_OF_REACH * problem.penalties.violation / 2 if is_free else problem.tolerance
            ):
                continue
            adjacency = turned
        remaining[variable] = False
        untried |= skeleton[variable] & remaining
    return adjacency


def _is_equivalent_as_sink(adjacency: Mask, skeleton: Mask, variable: int, children: Mask) -> bool:
    """Whether reversing its edges to `children` neither makes nor ends a v-structure."""
    neighbours = children | adjacency[:, variable]
    joined = skeleton[np.ix_(children, neighbours)].sum(axis=1)
    other_parents = adjacency[:, children].any(axis=1) & ~neighbours
    other_parents[variable] = False
    return bool((joined == neighbours.sum() - 1).all() and not other_parents.any())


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

    def reverse(batch: Sequence[tuple[_Reorderings, int, int]]) -> list[Solution]:
        """Lowers `margins`. Returns better graphs, and near ties of other equivalence classes."""
        nonlocal done
        constrained, kept = _ConstrainedSearch(problem, search.stop_flag), []
        for near, cause, effect in batch:
            if search.stopped:
                break
            other = constrained.best(effect, cause, REQUIRED, near.starts(effect, cause))
            margin, done = other.score() - score, done + 1
            if margin > problem.penalties.violation / 2:
                continue
            # This graph bounds the margin of every edge that it has the other way round.
            changed = np.flatnonzero(other.families.keys != solution.families.keys)
            turned = other.families.rows[changed] & IS_PARENT & own.adjacency[changed]
            with lock:
                margins[changed] = np.minimum(margins[changed], np.where(turned, margin, math.inf))
            if margin < (-problem.tolerance if own.reversible[cause, effect] else cut):
                kept.append(other)
        return kept

    def reverse_all(jobs: Sequence[tuple[_Reorderings, int, int]]) -> list[Solution]:
        nonlocal done
        batches, done = [jobs[first::ROUND_SIZE] for first in range(min(ROUND_SIZE, len(jobs)))], 0
        results = search.map(reverse, batches, lambda: Progress(_STAGE, done, len(jobs)))
        return [other for kept in results for other in kept]

    open_edges = own.adjacency & (problem.rules != FORBIDDEN)
    others = reverse_all([(own, a, b) for a, b in np.argwhere(open_edges).tolist()])
    # An arrow that rests on a doubtful v-structure is reversible in a near tie that lacks it.
    near_ties = [each for each in others if each.score() - score >= -problem.tolerance]
    identified = open_edges & (margins > cut)
    others += reverse_all(
        [
            (near, a, b)
            for near in map(_Reorderings, near_ties[:MOST_NEAR_TIES])
            for a, b in np.argwhere(identified & near.reversible & near.adjacency).tolist()
        ]
    )
    margins[np.abs(margins) <= problem.tolerance] = 0
    better = [each for each in others if each.score() - score < -problem.tolerance]
    return margins, combine(solution, [solution, *better], problem.tolerance)


def tied_at_discrete(adjacency: Mask, constraints: Constraints, is_discrete: Mask) -> Mask:
    """The arrows that an equivalent graph reverses, in a component with a discrete variable.

    Such graphs state the same independences, but with likelihoods of other shapes. So a difference
    in score only shows which link function or noise happens to fit better.
    """
    marks = cpdag(adjacency.astype(np.int8))
    assert marks is not None
    lines = marks == LINE
    tied = np.zeros_like(adjacency)
    for component in components(lines):
        if component[1:] and is_discrete[component].any():
            cells = np.ix_(component, component)
            known = adjacency[cells] & constraints.forbidden.T[cells]
            own = np.where(known, ARROW, LINE * (lines[cells] & ~known.T)).astype(np.int8)
            for cause, effect in np.argwhere(adjacency[cells] & ~known):
                turned = own.copy()
                turned[cause, effect], turned[effect, cause] = 0, ARROW
                tied[component[cause], component[effect]] = not known.any() or _has_no_collider(
                    turned
                )
    return tied


def _has_no_collider(marks: Marks) -> bool:
    """Whether the lines can be directed with no cycle and no v-structure at all."""
    if (directed := extension(marks)) is None:
        return False
    arrows = (directed == ARROW).astype(np.intp)
    return not np.triu((arrows @ arrows.T > 0) & (marks == 0) & (marks.T == 0), 1).any()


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
        constrained, conflicts = _ConstrainedSearch(problem, search.stop_flag), []
        while len(violated := np.argwhere(constraints.broken_by(best.adjacency()))):
            (cause, effect), near = violated[0].tolist(), _Reorderings(best)
            if constraints.required[cause, effect]:
                rule, starts = REQUIRED, list(near.starts(cause, effect))
            else:
                rule, starts = FORBIDDEN, [best.copy(), *near.starts(effect, cause)]
            other = constrained.best(cause, effect, rule, starts, keep=True)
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
        order = solution.order
        self._leads_to = descendants(self.adjacency, order.tolist())
        # The edges that some equivalent graph has the other way round, in both of their cells.
        self.reversible = np.asarray(cpdag(self.adjacency.astype(np.int8)) == LINE)
        # They form chordal components. A component's variables share their parents outside it, so
        # it can stand in one piece, at the place of its first variable.
        self._components = [order[at] for at in components(self.reversible[np.ix_(order, order)])]

    def starts(self, first: int, second: int) -> Iterator[Solution]:
        order = self.solution.order
        late, early = np.argsort(order)[[first, second]]
        if late < early:
            yield self.solution.copy()
            return
        between = order[early + 1 : late]
        causes, effects = self._leads_to[between, first], self._leads_to[second, between]
        # A longer path between the two must be reversed as well, at its start or at its end.
        for goes_ahead in (causes, ~effects) if (causes & effects).any() else (causes,):
            start = self.solution.copy()
            moved = (between[goes_ahead], [first, second], between[~goes_ahead])
            start.order[early : late + 1] = np.concatenate(moved)
            yield start
        if self.reversible[first, second]:
            yield self._equivalent_from(first)

    def _equivalent_from(self, source: int) -> Solution:
        """An equivalent graph in which every reversible edge of `source` points away from it.

        Maximum cardinality search, from any variable, orders a component with no new v-structure.
        """
        start = self.solution.copy()
        component = next(each for each in self._components if source in each)
        joined = self.reversible[np.ix_(component, component)]
        placed_neighbours = (component == source).astype(float)
        sequence: list[int] = []
        for _ in component:
            place = int(placed_neighbours.argmax())
            family = self.adjacency[:, component[place]].copy()
            family[component] = False
            family[component[sequence]] = joined[place, sequence]
            start.families.rows[component[place]] = family
            sequence.append(place)
            placed_neighbours += joined[place]
            placed_neighbours[place] = -np.inf
        start.families.keys[component] = 0
        parts = [component[sequence] if each is component else each for each in self._components]
        start.order[:] = np.concatenate(parts)
        return start


class _ConstrainedSearch:
    """One thread's copy of the problem, in which it forbids or requires more edges."""

    def __init__(self, problem: AnyProblem, stop: Mask) -> None:
        self._problem = problem._replace(rules=problem.rules.copy(), hashes=problem.hashes.copy())
        self._work = moves.new_workspace(self._problem, stop)
        self._has_required = bool((problem.rules == REQUIRED).any())

    def best(
        self, cause: int, effect: int, rule: int, starts: Iterable[Solution], *, keep: bool = False
    ) -> Solution:
        """The best descent under one more rule, which stays if `keep` is set.

        Where no graph obeys all rules, the score includes the penalty of a violation.
        """
        rules, hashes = self._problem.rules, self._problem.hashes
        before = rules[effect, cause], hashes[0, effect]
        # Under a hash of its own, the effect's families stay apart from the others in the cache.
        own_hash = np.random.default_rng([cause, effect, rule]).integers(1, 2**64, dtype=np.uint64)
        rules[effect, cause], hashes[0, effect] = rule, own_hash
        ends = (self._descend(start, effect) for start in starts if self._has_room(start))
        best = min(ends, key=Solution.score)
        if keep:
            self._has_required |= rule == REQUIRED
        else:
            rules[effect, cause], hashes[0, effect] = before
        return best

    def _descend(self, start: Solution, effect: int) -> Solution:
        if self._has_required:
            start.order[:] = order_allowing(self._problem.rules.T == REQUIRED, start.order.tolist())
        start.families.keys[effect] = 0
        moves.local_search(self._work, start)
        start.families.keys[effect] = 0
        return start

    def _has_room(self, start: Solution) -> bool:
        unscored = start.families.rows[start.families.keys == 0] & IS_PARENT
        return bool((unscored.sum(axis=1) <= self._problem.most_parents).all())


class NoiseShape:
    """Chooses between graphs that tie under the Gaussian score, as in LiNGAM.

    A sum of independent terms is nearer to a Gaussian than they are. So the true graph has the
    residuals of larger negentropy.
    """

    def __init__(self, dataset: Dataset, order: Places, statistics: Statistics) -> None:
        rows, moments = even_sample(dataset.environment_of_row, SHAPE_ROWS), statistics.moments
        if statistics.rows is None:
            environments = dataset.environment_of_row[rows]
            values = dataset.values[np.ix_(rows, order)]
        else:
            table, copies = statistics.rows.table, statistics.rows.copies
            rows = copies * even_sample(table.environments[::copies].astype(np.intp), SHAPE_ROWS)
            environments, values = table.environments[rows].astype(np.intp), table.inputs.T[rows]
        is_kept = np.bincount(environments)[environments] >= FEWEST_SHAPE_ROWS
        self._environments = np.unique(environments[is_kept], return_inverse=True)[1]
        self._values, self._pooled = values[is_kept] / moments.scales, moments.pooled()
        self._owners = statistics.owners
        self._is_judged = (
            np.array([not dataset.schema[x].is_discrete for x in order]) & is_kept.any()
        )

    def reverse_ambiguous(self, adjacency: Mask, scorer: AnyScorer) -> dict[tuple[int, int], float]:
        """Changes `adjacency`. Returns the new edges, with what each cost in Gaussian score.

        Only a covered edge, whose ends have the same other parents, can be reversed alone.
        """
        costs: dict[tuple[int, int], float] = {}
        untried, cut = np.argwhere(adjacency).tolist(), identifying_margin(scorer.problem)
        while untried:
            cause, effect = untried.pop()
            shared, with_cause, with_effect = np.tile(adjacency[:, cause], (3, 1))
            with_cause[cause] = with_effect[effect] = True
            if (
                (adjacency[:, effect] != with_cause).any()
                or scorer.problem.rules[cause, effect] == FORBIDDEN
                or not self._is_judged[[cause, effect]].all()
            ):
                continue
            families = (effect, shared), (cause, with_effect), (cause, shared), (effect, with_cause)
            terms = [(score_parents(scorer, *each), self._gain(*each)) for each in families]
            cost, gain = np.dot([1, 1, -1, -1], terms).tolist()
            # Penalised as an edge is. Under Gaussian noise the gain is a few units at most.
            if cost <= cut and gain - cost > 2 * math.log(len(self._environments)):
                adjacency[cause, effect], adjacency[effect, cause] = False, True
                if costs.pop((cause, effect), None) is None:
                    costs[effect, cause] = cost
                edges = np.argwhere(adjacency)
                untried += edges[np.isin(edges, (cause, effect)).any(axis=1)].tolist()
        return costs

    def _gain(self, child: int, is_parent: Mask) -> float:
        """Twice the log-likelihood that the residuals gain by a distribution of their own."""
        environments, pooled = self._environments, self._pooled
        child, parents = (
            int(self._owners.searchsorted(child)),
            np.flatnonzero(is_parent[self._owners]),
        )
        slopes = np.linalg.lstsq(pooled[np.ix_(parents, parents)], pooled[parents, child])[0]
        residuals = self._values[:, child] - self._values[:, parents] @ slopes
        counts = np.bincount(environments)
        residuals -= (np.bincount(environments, residuals) / counts)[environments]
        spreads = np.sqrt(np.bincount(environments, residuals**2) / counts)[environments]
        varies = spreads > 1e-6 * spreads.max()
        return 2 * int(varies.sum()) * _negentropy(residuals[varies] / spreads[varies])


def _negentropy(values: Floats) -> float:
    """Hyvärinen's (1998) approximation, with his constants, from E log cosh u and E u e^(−u²/2)."""
    if not len(values):
        return 0.0
    even = (np.logaddexp(values, -values) - math.log(2)).mean() - 0.37457
    odd = (values * np.exp(-(values**2) / 2)).mean()
    return float(79.047 * even**2 + 7.4129 * odd**2)
