"""How much search a graph with no hidden cause deserves. Most tables need none.

A graph absorbs a hidden cause in edges, which leaves two traces. Some of those edges have symptoms,
and many are weak, since each only holds what the others leave of the cause.
"""

import math
from typing import NamedTuple

import numpy as np

from dicd_cli.learners.linear.confounders.moves import Moves
from dicd_cli.learners.linear.confounders.proposals import MOST_UNSCREENED, triangles
from dicd_cli.learners.linear.confounders.symptoms import Symptoms
from dicd_cli.model.confounders import ConfoundedGraph

# Tuned, in penalties of an edge. A promise may fall so far short, since it is only approximate.
_SLACK = 0.25

# Tuned. Once the usual edge is in more triangles than this, weights are in proportion by chance.
# Each further one then takes an edge's penalty off the promise, up to this many.
_CROWD = 2

# Tuned: proposals for each edge's penalty by which the best promise exceeds what is needed.
_TRIES_PER_EXCESS = 3
_CLEAR_EXCESS = 2  # which earns the start with causes of most columns too

# Tuned: an edge is weak if it gains less than this many penalties. A graph with nothing hidden
# seldom has more weak ones in triangles than this number and this share of its edges.
_WEAK, _USUAL_WEAK, _USUAL_WEAK_SHARE = 3, 2, 0.03

_UNSCREENED_TRIES = 4

# A cause of all columns is tried only where the usual one is in so many triangles. In a sparse
# graph most are in none.
_DENSE_TRIANGLES = 3


class Effort(NamedTuple):
    tries: float  # the most proposals for a first cause
    low_rank: bool  # whether to try a start with causes of most columns


def screened_effort(graph: ConfoundedGraph, moves: Moves) -> Effort:
    symptoms, eligible = Symptoms(graph, moves.edge_penalty), moves.eligible
    counts = triangles(graph.edges, eligible)
    edges = max(graph.edges[np.ix_(eligible, eligible)].sum(), 1)
    weak = (symptoms.edge_tests()[counts > 0] < _WEAK * moves.edge_penalty).sum()
    if weak > _USUAL_WEAK + _USUAL_WEAK_SHARE * edges:
        return full_effort(graph, moves)
    crowding = np.clip(counts.sum() / edges - _CROWD, 0, _CROWD)
    needed = moves.cause_penalty / moves.edge_penalty - _SLACK + crowding
    excess = max((each.promise for each in moves.proposals(symptoms)), default=0) - needed
    least = _UNSCREENED_TRIES * int(eligible.sum() <= MOST_UNSCREENED)
    tries = max(math.ceil(_TRIES_PER_EXCESS * excess), least)
    return Effort(tries, excess > _CLEAR_EXCESS and _is_dense(graph, moves))


def full_effort(graph: ConfoundedGraph, moves: Moves) -> Effort:
    return Effort(np.inf, not len(graph.loadings) and _is_dense(graph, moves))


def _is_dense(graph: ConfoundedGraph, moves: Moves) -> bool:
    counts = triangles(graph.edges, moves.eligible)
    by_node = (counts.sum(axis=0) + counts.sum(axis=1))[moves.eligible] / 2
    return bool(np.median(by_node) >= _DENSE_TRIANGLES)
