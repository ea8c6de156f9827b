"""Lemma 1 for every pair of nodes: are the two pure children of one latent?"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.learners.latent.refined.cuts import exact_cut
from dicd_cli.learners.latent.refined.jacobian import Nodes, bent_statistics, linear_statistics
from dicd_cli.learners.latent.refined.neighbours import Neighbours

# In a wide table a node gets the bent test with this many of its likeliest siblings.
_MOST_CANDIDATES = 50

# Tests start on few rows. A pair under this many times the cut goes on to several times as many.
_FEWEST_ROWS = 400
_GROWTH = 4
_CLEARLY = 1.5

# Tests are batched until their rows would no longer fit the processor's cache.
_VALUES_AT_ONCE = 8000

_LEAST_SIGNAL = 0.01

# Takes the tests done and planned. It returns False once there is no time for more.
Tick = Callable[[int, int], bool]


class Pairs(NamedTuple):
    statistics: Floats  # (nodes, nodes), near χ² for siblings
    freedom: int
    rows: int
    signals: Floats  # (nodes,), the variance that other nodes explain over the variance left

    def only(self, nodes: tuple[int, ...]) -> "Pairs":
        statistics = self.statistics[np.ix_(nodes, nodes)]
        return self._replace(statistics=statistics, signals=self.signals[list(nodes)])


def measure_pairs(nodes: Nodes, tick: Tick) -> Pairs:
    """There must be four nodes or more, and the rows must be in random order."""
    count = len(nodes.values)
    neighbours, signals = Neighbours(nodes), measure_signals(nodes)
    statistics = np.zeros((count, count))
    for first in range(count - 1):
        targets = np.array([(first, second) for second in range(first + 1, count)])
        others = neighbours.of(targets)
        statistics[first, first + 1 :] = linear_statistics(nodes, targets, others)
    freedom = others.shape[1] - 1

    distances = (statistics + statistics.T) * (1 / signals[:, None] + 1 / signals)
    near = distances.argsort(1, kind="stable").argsort(1) <= _MOST_CANDIDATES
    candidates = np.argwhere(np.triu(near | near.T, 1))
    for rows in _sample_sizes(nodes.values.shape[1]):
        sample, at_once = nodes.head(rows), max(_VALUES_AT_ONCE // rows, 1)
        doubtful = np.zeros(len(candidates), bool)
        for start in range(0, len(candidates), at_once):
            if not tick(start, len(candidates)):
                break
            targets = candidates[start : start + at_once]
            found = bent_statistics(sample, targets, neighbours.of(targets))
            doubtful[start : start + at_once] = found < _CLEARLY * exact_cut(freedom, rows)
            growth = nodes.free_rows / sample.free_rows
            statistics[*targets.T] = freedom + (found - freedom) * growth
        candidates = candidates[doubtful]
    return Pairs(statistics + statistics.T, freedom, nodes.free_rows, signals)


def _sample_sizes(rows: int) -> list[int]:
    fewer = rows // _GROWTH
    return [*_sample_sizes(fewer), rows] if fewer >= _FEWEST_ROWS else [rows]


def measure_signals(nodes: Nodes) -> Floats:
    targets = np.arange(len(nodes.values))[:, None]
    others = Neighbours(nodes).of(targets)
    excess = linear_statistics(nodes, targets, others) - others.shape[1]
    signals: Floats = np.maximum(np.expm1(excess / nodes.free_rows), _LEAST_SIGNAL)
    return signals
