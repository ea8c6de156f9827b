"""Iterated local search: perturb an order, descend to a local optimum, and keep it unless worse.

A descent moves one variable at a time to its best place, as in BOSS. Each variable's parents are
chosen among those before it. A perturbation reverses the order of the ends of one edge.
Variables that can have no parents, such as earlier values, stand first and are never moved.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.learners.linear.refined import parents
from dicd_cli.learners.linear.refined.kernels import Entry, Record, kernel
from dicd_cli.learners.linear.refined.parents import ALLOWED, IS_PARENT, Chooser, Families
from dicd_cli.learners.linear.refined.score import FORBIDDEN, Bytes, Integers
from dicd_cli.learners.linear.refined.statistics import AnyProblem, kernel_of, new_scorer

# How far uphill a variable is moved in search of a better place, in penalties of an edge or a
# parameter. Tuned: moves that never give up take ten times as long and find no more.
PATIENCE = 10

PERTURBATIONS_PER_RESTART = 16

# Tuned. Most perturbations are tucks, which are quick to repair. This share swaps an edge's two
# ends, which takes ten times as long and reaches optima that differ in many edges.
SWAP_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class Solution(Record):
    order: Integers  # causes come first
    families: Families  # one for each variable

    def score(self) -> float:
        return float(self.families.scores.sum())

    def adjacency(self) -> Mask:
        """Row is cause, column is effect."""
        return (self.families.rows & IS_PARENT).T.astype(bool)

    def copy(self) -> "Solution":
        return Solution(self.order.copy(), self.families.among(np.arange(len(self.order))))

    def change_from(self, base: "Solution") -> "Change":
        keys = self.families.keys
        children = np.flatnonzero((keys != base.families.keys) | (keys == 0))
        return Change(self.order.copy(), children, self.families.among(children))

    def apply(self, change: "Change") -> "Solution":
        """In place."""
        ours, (self.order[:], children, theirs) = self.families, change
        ours.rows[children], ours.keys[children] = theirs.rows, theirs.keys
        ours.scores[children] = theirs.scores
        return self


class Change(NamedTuple):
    """How a solution differs from another of its problem. In a wide table that is far smaller."""

    order: Integers
    children: Places
    families: Families  # theirs


@dataclass(frozen=True, eq=False)
class Workspace(Record):
    """One thread's working memory."""

    chooser: Chooser
    rules: Bytes  # Its score has its own copy of these and of the hashes, so that it can add rules.
    step: float  # the greater penalty, of an edge or a parameter
    trial: Solution
    allowed: Bytes  # (variables,)
    trials: Families  # each variable's family once the mover has passed it; last, the mover's best
    active: Mask  # (variables,), those whose edges have changed since they were last moved
    is_root: Mask  # (variables,)
    roots: int
    spare: Integers  # (2, variables)
    stop: Mask  # (1,), shared by the threads


def new_solution(adjacency: Mask, order: list[int]) -> Solution:
    """Not scored yet."""
    families = parents.new_families(len(order), len(order))
    families.rows[:] = adjacency.T
    return Solution(np.array(order, np.int64), families)


def new_workspace(problem: AnyProblem, stop: Mask) -> Workspace:
    variables = len(problem.rules)
    problem = replace(problem, rules=problem.rules.copy(), hashes=problem.hashes.copy())
    scorer, allowed = new_scorer(problem), np.zeros(variables, np.uint8)
    is_root = (problem.rules == FORBIDDEN).sum(axis=1) == variables - 1
    score = kernel_of(scorer).bind(scorer, 0, allowed, allowed)
    return Workspace(
        chooser=Chooser(score, parents.new_cache(variables), problem.hashes, problem.tolerance),
        rules=problem.rules,
        step=max(problem.penalties.parameter, problem.penalties.edge),
        trial=Solution(np.zeros(variables, np.int64), parents.new_families(variables, variables)),
        allowed=allowed,
        trials=parents.new_families(variables + 1, variables),
        active=np.zeros(variables, bool),
        is_root=is_root,
        roots=int(is_root.sum()),
        spare=np.zeros((2, variables), np.int64),
        stop=stop,
    )


def local_search(
    work: Workspace, solution: Solution, seed: list[int] | None = None, patience: int = PATIENCE
) -> Solution:
    """Improve `solution` in place: by one restart, or with no seed by a descent from it.

    A descent also scores the families that are not scored yet.
    """
    solution.order[:] = solution.order[np.argsort(~work.is_root[solution.order], kind="stable")]
    # Kernels have no generator. A perturbation needs a draw for each variable, and two more.
    shape = (PERTURBATIONS_PER_RESTART, len(solution.order) + 2)
    draws = np.empty((0, 0)) if seed is None else np.random.default_rng(seed).random(shape)
    _iterate(work, solution, draws, patience)
    return solution


@Entry
def _iterate(work: Workspace, solution: Solution, draws: Floats, patience: int) -> float:
    perturbations, trial, uphill = len(draws), work.trial, patience * work.step
    for turn in range(max(perturbations, 1)):
        _copy_solution(solution, trial)
        if perturbations:
            _perturb(trial.order[work.roots :], trial.families.rows, draws[turn], work.spare)
        _descend(work, trial, uphill)
        if perturbations and work.stop[0]:
            break  # The families may not fit the perturbed order yet.
        change = 0.0
        for x in range(len(trial.order)):
            change += trial.families.scores[x] - solution.families.scores[x]
        # Taking ties lets the search drift among equivalent graphs.
        if not perturbations or change < work.chooser.tolerance:
            _copy_solution(trial, solution)
    return 0.0


@kernel
def _copy_solution(source: Solution, target: Solution) -> None:
    for x in range(len(source.order)):
        target.order[x] = source.order[x]
        if source.families.keys[x] != target.families.keys[x] or source.families.keys[x] == 0:
            parents.copy_family(source.families, x, target.families, x)


@kernel
def _descend(work: Workspace, solution: Solution, uphill: float) -> None:
    """Fit the families to the order, then reinsert variables until none is active."""
    order, allowed, trials = solution.order, work.allowed, work.trials
    for x in range(len(order)):
        work.active[x], allowed[x] = False, 0
    for place in range(len(order)):
        if work.stop[0]:
            break
        child = order[place]
        if not parents.is_settled(solution.families, child, allowed):
            parents.copy_family(solution.families, child, trials, child)
            parents.choose(work.chooser, child, allowed, trials, child)
            _accept(work, solution.families, child, child)
        allowed[child] = ALLOWED
    busy = True
    while busy:
        busy = False
        for place in range(work.roots, len(order)):
            mover = order[place]
            if work.active[mover] and not work.stop[0]:
                _reinsert(work, solution, place, uphill)
                work.active[mover] = False
                busy = True


@kernel
def _reinsert(work: Workspace, solution: Solution, start: int, uphill: float) -> None:
    """Move the variable at `start` to its best place, found by swaps with its neighbours.

    It stops going one way once the score is worse than the best by `uphill`.
    """
    order, families = solution.order, solution.families
    chooser, trials, allowed = work.chooser, work.trials, work.allowed
    mover, best_family = order[start], len(order)
    best_place, best_change = start, 0.0
    for step in (-1, 1):
        for place in range(len(order)):
            allowed[order[place]] = ALLOWED if place < start else 0
        parents.copy_family(families, mover, trials, mover)
        others_change = 0.0
        for place in range(start + step, len(order) if step > 0 else work.roots - 1, step):
            other = order[place]
            # Going left the other gains the mover as a candidate; going right it loses it.
            allowed[other], allowed[mover] = 0, ALLOWED if step < 0 else 0
            trials.keys[other] = families.keys[other]
            if _is_affected(families.rows[other, mover], step < 0):
                parents.copy_family(families, other, trials, other)
                parents.choose(chooser, other, allowed, trials, other)
                others_change += trials.scores[other] - families.scores[other]
            allowed[other], allowed[mover] = ALLOWED if step > 0 else 0, 0
            if _is_affected(trials.rows[mover, other], step > 0):
                parents.choose(chooser, mover, allowed, trials, mover)
            change = others_change + trials.scores[mover] - families.scores[mover]
            if change < best_change - chooser.tolerance:
                best_place, best_change = place, change
                parents.copy_family(trials, mover, trials, best_family)
            elif change > best_change + uphill:
                break

    if best_place != start:
        step = 1 if best_place > start else -1
        for place in range(start, best_place, step):
            order[place] = order[place + step]
            _accept(work, families, order[place], order[place])
        order[best_place] = mover
        _accept(work, families, mover, best_family)


@kernel
def _is_affected(byte: int, gains_candidate: bool) -> bool:
    """A locally best family changes only if it loses a parent, or gains a ranked candidate."""
    return byte > IS_PARENT if gains_candidate else byte & IS_PARENT != 0


@kernel
def _accept(work: Workspace, families: Families, child: int, trial: int) -> None:
    """Take a trial family, and activate the variables that the change touches."""
    if work.trials.keys[trial] == families.keys[child]:
        return
    old, new = families.rows[child], work.trials.rows[trial]
    for x in range(len(old)):
        if (old[x] ^ new[x]) & IS_PARENT:
            work.active[x] = True
    work.active[child] = True
    parents.copy_family(work.trials, trial, families, child)


@kernel
def _perturb(order: Integers, families: Bytes, draws: Floats, spare: Integers) -> None:
    """Draw a topological order of the graph, then put a random edge's effect before its cause.

    The order may lack some roots, whose edges are then left alone.
    """
    variables = len(order)
    edges = _shuffle(order, families, draws, spare[0], spare[1])
    remaining = int(draws[variables] * edges)
    for late in range(variables):
        family = families[order[late]]
        size = 0
        for early in range(late):
            size += family[order[early]] & IS_PARENT
        if remaining >= size:
            remaining -= size
            continue
        for early in range(late):
            remaining -= family[order[early]] & IS_PARENT
            if remaining < 0:
                if draws[variables + 1] < SWAP_SHARE:
                    order[early], order[late] = order[late], order[early]
                else:
                    _tuck(order, families, early, late, spare[0], spare[1])
                return


@kernel
def _shuffle(
    order: Integers, families: Bytes, draws: Floats, children: Integers, sinks: Integers
) -> int:
    """Fill the order from its end with random sinks. Returns the number of edges."""
    variables = len(families)
    for x in range(variables):
        children[x] = -1  # It stays below 0 for a variable that the order lacks.
    for place in range(len(order)):
        children[order[place]] = 0
    for child in range(variables):
        family = families[child]
        for x in range(variables):
            children[x] += (family[x] & IS_PARENT) * (children[x] >= 0)
    edges, ready = 0, 0
    for x in range(variables):
        edges += max(children[x], 0)
        if children[x] == 0:
            sinks[ready] = x
            ready += 1
    for place in range(len(order) - 1, -1, -1):
        chosen = int(draws[place] * ready)
        ready -= 1
        order[place], sinks[chosen] = sinks[chosen], sinks[ready]
        family = families[order[place]]
        for x in range(variables):
            if family[x] & IS_PARENT:
                children[x] -= 1
                if children[x] == 0:
                    sinks[ready] = x
                    ready += 1
    return edges


@kernel
def _tuck(
    order: Integers, families: Bytes, early: int, late: int, ancestral: Integers, passed: Integers
) -> None:
    """As in GRaSP: move the variable at `late`, and its ancestors, before that at `early`."""
    for x in range(len(families)):
        ancestral[x] = x == order[late]
    for place in range(late, early, -1):
        if ancestral[order[place]]:
            for x in range(len(families)):
                ancestral[x] |= families[order[place], x] & IS_PARENT
    ancestral[order[early]] = 0
    moved, left = early, 0
    for place in range(early, late + 1):
        if ancestral[order[place]]:
            order[moved] = order[place]
            moved += 1
        else:
            passed[left] = order[place]
            left += 1
    for i in range(left):
        order[moved + i] = passed[i]
