"""Hidden roots are added, redrawn and removed, one at a time, while that lowers the score."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Mask, Places
from dicd_cli.learners.linear.confounders.moves import LEAST_GAIN, Moves
from dicd_cli.learners.linear.confounders.proposals import (
    MOST_NARROW,
    Proposal,
    is_wide,
    triangles,
)
from dicd_cli.learners.linear.confounders.screen import full_effort, screened_effort
from dicd_cli.learners.linear.confounders.symptoms import Symptoms
from dicd_cli.model.confounders import ConfoundedGraph

MOST_CAUSES = 50

# Tuned, so that about 2% of sparse tables get a false cause.
_PER_LOG_CHANCE = 3

# Tuned, in penalties of an edge: the greatest loss of a move that gets the order search, and of
# one from which a second climb starts.
_MOST_LOSS, _MOST_DETOUR = 6, 3

# Tuned: a step gives up after so many proposals, and so many more for each hidden cause.
_PATIENCE, _PATIENCE_PER_CAUSE = 8, 2

_MOST_SMALL = 3  # children
_NEARLY_ALL = 0.75  # of the columns

# Where the linear model misfits, there is always one more cause that gains a little. So the search
# ends once it has made this many times the proposals of a step.
_MOST_STEPS = 3
_MOST_ROUNDS = 4 * MOST_CAUSES


class Outcome(NamedTuple):
    graph: ConfoundedGraph
    confounded: Mask  # (observed, observed): edges that more hidden causes would replace
    supported: int  # the number of hidden causes that scored best


def find_confounders(starts: Sequence[ConfoundedGraph], moves: Moves, count: int | None) -> Outcome:
    """From graphs with no hidden cause, the best first. It fits `count`, if that is given."""
    # Any triangle may happen to look confounded, so it takes more where there are more.
    chances = max(triangles(starts[0].edges, moves.eligible).sum() / 3, 1)
    # Where the least strength sets the edge penalty, more rows make such a chance no rarer.
    scale = max(moves.edge_penalty / starts[0].groups.penalty, 1)
    extra = scale * _PER_LOG_CHANCE * math.log(chances)
    moves = replace(moves, cause_penalty=moves.cause_penalty + extra)
    ends = [_from_start(each, moves, count) for each in starts]
    return max(ends, key=lambda x: moves.gain(starts[0], x.graph)) if ends[1:] else ends[0]


def _from_start(start: ConfoundedGraph, moves: Moves, count: int | None) -> Outcome:
    # One variance of the noise shows causes that leave no symptoms.
    is_screened = not (len(start.loadings) or count) and start.groups.common_variance is None
    eligible, effort = (
        moves.eligible,
        (screened_effort if is_screened else full_effort)(start, moves),
    )
    if effort.low_rank:
        other = _polished(start, moves.with_low_rank(start), moves)
        # Narrow causes that gain little are mostly wrong, and slow to undo.
        narrow = other.loadings[other.loadings.sum(axis=1) < _NEARLY_ALL * eligible.sum()]
        if moves.gain(start, other) > LEAST_GAIN + narrow.sum() * moves.edge_penalty:
            start = other
    climber = _Climber(moves, effort.tries)
    graph, confounded = climber.climb(start), climber.confounded.copy()
    # Causes that share children pass for one, and parting them takes more than a step.
    while climber.runner_up:
        if moves.gain(graph, detour := climber.climb(climber.runner_up, graph)) <= LEAST_GAIN:
            confounded |= _replaceable(detour, graph, moves)
            break
        graph, confounded = detour, climber.confounded.copy()
    supported = len(graph.loadings)
    while len(graph.loadings) > (count or MOST_CAUSES) and not moves.search.stopped:
        graph = _best(graph, (moves.removed(graph, x) for x in range(len(graph.loadings))), moves)
    while len(graph.loadings) < (count or 0) and not moves.search.stopped:
        graph = _forced(graph, moves)
    # The weak loadings of a cause of nearly all columns would come back as edges.
    if (graph.loadings.sum(axis=1) >= _NEARLY_ALL * eligible.sum()).any():
        graph = moves.with_all_loadings(graph, is_wide(graph.loadings, eligible))
    return Outcome(graph, confounded, supported)


def _replaceable(rival: ConfoundedGraph, graph: ConfoundedGraph, moves: Moves) -> Mask:
    """The edges that it lacks, if it has more loadings and loses by at most one edge's penalty."""
    is_tied = (
        rival.loadings.sum() > graph.loadings.sum()
        and moves.gain(graph, rival) > -moves.edge_penalty
    )
    return graph.edges & ~rival.edges & is_tied


class _Climber:
    """Takes the first move that gains, and remembers those that did not."""

    def __init__(self, moves: Moves, first_tries: float) -> None:
        self._moves, self._first_tries = moves, first_tries
        self._most = min(int(moves.eligible.sum()) // 2, MOST_CAUSES)
        self._tried: set[tuple[bytes, bytes, int]] = set()
        self._kept: set[tuple[bytes, bytes, bytes]] = set()
        self.confounded = np.zeros_like(moves.constraints.required)
        self.runner_up: ConfoundedGraph | None = None  # the last step's best with more loadings

    def climb(self, graph: ConfoundedGraph, top: ConfoundedGraph | None = None) -> ConfoundedGraph:
        """It ends where it comes back to the `top` of an earlier climb."""
        old = replace(graph, districts=())
        for _ in range(_MOST_ROUNDS):
            better = (
                self._shrunk(graph, _crowded(graph, old))
                or self._grown(graph)
                or self._widened(graph)
                or self._shrunk(graph, np.arange(len(graph.loadings)))
            )
            if better is None:
                break
            self.confounded[:, (graph.edges != better.edges).any(axis=0)] = False
            old, graph = graph, better
            if top and np.array_equal(graph.adjacency, top.adjacency):
                break
        return graph

    def _grown(self, graph: ConfoundedGraph) -> ConfoundedGraph | None:
        moves, has_room = self._moves, len(graph.loadings) < self._most
        patience = _PATIENCE + _PATIENCE_PER_CAUSE * len(graph.loadings)
        tries: float = min(patience, _MOST_STEPS * patience - len(self._tried))
        if not len(graph.loadings):
            tries = min(tries, self._first_tries)
        self.runner_up, least = None, -_MOST_DETOUR * moves.edge_penalty
        # Any table has pairs and triangles with symptoms, so alone they get less effort. With one
        # variance of the noise they can be told from edges, and are worth it all.
        is_wary = not len(graph.loadings) and graph.groups.common_variance is None
        found = moves.proposals(Symptoms(graph, moves.edge_penalty)) if tries > 0 else []
        untried = (x for x in found if (has_room or x.replaced) and self._is_new(graph, x))
        while tries > 0 and not moves.search.stopped and (proposal := next(untried, None)):
            is_slight = is_wary and len(proposal.children) <= _MOST_SMALL
            tries -= 1 + is_slight
            most_loss = 1 if is_slight else _MOST_LOSS
            if not (trial := moves.added_if_near(graph, proposal, most_loss)):
                continue
            trial = _polished(graph, trial, moves, most_loss)
            gain = moves.gain(graph, trial)
            if gain > LEAST_GAIN and (not is_slight or moves.is_significant(graph, trial)):
                return trial
            self.confounded |= _replaceable(trial, graph, moves)
            added = trial.loadings.sum() - graph.loadings.sum()
            if gain > least and not is_slight and added >= _MOST_SMALL:
                self.runner_up, least = trial, gain
        return None

    def _shrunk(self, graph: ConfoundedGraph, causes: Places) -> ConfoundedGraph | None:
        """A cause is doubted again only once its children have other parents."""
        sizes = graph.loadings.sum(axis=1)
        for hidden in sorted(causes[sizes[causes] <= MOST_NARROW].tolist(), key=sizes.__getitem__):
            children = graph.loadings[hidden]
            others = graph.loadings[graph.loadings @ children]
            key = children.tobytes(), graph.edges[:, children].tobytes(), others.tobytes()
            if key in self._kept:
                continue
            trial = _polished(graph, self._moves.removed(graph, hidden), self._moves)
            if self._moves.gain(graph, trial) > LEAST_GAIN:
                return trial
            self._kept.add(key)
        return None

    def _widened(self, graph: ConfoundedGraph) -> ConfoundedGraph | None:
        trial = self._moves.widened(graph)
        return trial if self._moves.gain(graph, trial) > LEAST_GAIN else None

    def _is_new(self, graph: ConfoundedGraph, proposal: Proposal) -> bool:
        """A proposal is tried again only once its children have other parents."""
        children, known = proposal.children, len(self._tried)
        parents = graph.edges[:, children].tobytes()
        self._tried.add((children.tobytes(), parents, len(proposal.replaced)))
        return len(self._tried) > known


def _polished(
    old: ConfoundedGraph, trial: ConfoundedGraph, moves: Moves, most_loss: float = _MOST_LOSS
) -> ConfoundedGraph:
    is_near = moves.gain(old, trial) > -most_loss * moves.edge_penalty
    return moves.reordered(trial) if is_near else trial


def _crowded(graph: ConfoundedGraph, old: ConfoundedGraph) -> Places:
    """The small causes that share a new district with others, which may have made them needless."""
    new = [x.hidden for x in graph.districts if x not in old.districts and len(x.hidden) > 1]
    causes = np.concatenate([np.empty(0, np.intp), *new]) - graph.observed
    return np.asarray(causes[graph.loadings[causes].sum(axis=1) <= _MOST_SMALL])


def _forced(graph: ConfoundedGraph, moves: Moves) -> ConfoundedGraph:
    """With the one more hidden cause that costs least."""
    found = moves.proposals(Symptoms(graph, moves.edge_penalty), screened=False)
    new = (each for each in found if not each.replaced)
    # Columns that have no hidden cause yet, or else all, so that none is a copy of another.
    free = moves.eligible & ~graph.loadings.any(axis=0)
    tried = [
        *islice(new, _PATIENCE),
        Proposal(np.flatnonzero(free if free.sum() > 1 else moves.eligible)),
    ]
    return _best(graph, (moves.added(graph, each) for each in tried), moves)


def _best(old: ConfoundedGraph, trials: Iterable[ConfoundedGraph], moves: Moves) -> ConfoundedGraph:
    return max(trials, key=lambda each: moves.gain(old, each))
