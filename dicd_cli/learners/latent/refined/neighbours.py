"""The other nodes that a rank test looks at. Each one that tells nothing costs it power."""

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.learners.latent.refined.jacobian import Nodes

MOST_OTHERS = 20
_ROWS_FOR_EACH_OTHER = 10

# A node that correlates with nothing is raised only as far as one whose best correlation is this.
_LEAST_CORRELATION = 0.01

# Two nodes that each choose the others nearest to themselves also choose chance differences between
# them, which the test then finds. So after this many turns they choose as one, by their sum.
_OWN_TURNS = 3


class Neighbours:
    def __init__(self, nodes: Nodes) -> None:
        self._correlations = nodes.correlations
        sizes = np.abs(nodes.correlations)
        np.fill_diagonal(sizes, 0)
        # A noisy node's correlations are raised, so that its siblings still see it.
        nearness = sizes / np.sqrt(sizes.max(0) + _LEAST_CORRELATION)
        self._turns = (-nearness).argsort(1, kind="stable").argsort(1)
        self._most = min(MOST_OTHERS, nodes.free_rows // _ROWS_FOR_EACH_OTHER)

    def of(self, targets: Places) -> Places:
        """For each row of `targets`, the nodes nearest to them, who choose by turns."""
        nodes = len(self._turns)
        turns = self._turns[targets].min(1)
        if targets.shape[1] == 2:
            turns = np.where(turns < _OWN_TURNS, turns, nodes - 1 - self._nearness_to_sum(targets))
        np.put_along_axis(turns, targets, nodes, 1)
        count = min(nodes - targets.shape[1], self._most)
        others: Places = turns.argsort(1, kind="stable")[:, :count]
        return others

    def _nearness_to_sum(self, pairs: Places) -> Floats:
        """(pairs, nodes), from 0 to 1."""
        first, second = self._correlations[pairs.T]
        signs = np.where(self._correlations[*pairs.T] < 0, -1, 1)
        nearness: Floats = np.abs(first + signs[:, None] * second) / 2
        return nearness
