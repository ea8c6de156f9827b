"""The other nodes that a rank test looks at. Each one that tells nothing costs it power."""

import numpy as np

from dicd_cli.learners.latent.refined.jacobian import Nodes
from dicd_cli.tables.moments import Places

MOST_OTHERS = 20
_ROWS_FOR_EACH_OTHER = 10


class Neighbours:
    def __init__(self, nodes: Nodes) -> None:
        sizes = np.abs(nodes.correlations)
        np.fill_diagonal(sizes, 0)
        # A noisy node's correlations are raised, so that its siblings still see it.
        nearness = sizes / np.sqrt(sizes.max(0) + 0.01)
        self._turns = (-nearness).argsort(1, kind="stable").argsort(1)
        self._most = min(MOST_OTHERS, nodes.free_rows // _ROWS_FOR_EACH_OTHER)

    def of(self, targets: Places) -> Places:
        """For each row of `targets`, the nodes nearest to them, who choose by turns."""
        nodes = len(self._turns)
        turns = self._turns[targets].min(1)
        np.put_along_axis(turns, targets, nodes, 1)
        count = min(nodes - targets.shape[1], self._most)
        others: Places = turns.argsort(1, kind="stable")[:, :count]
        return others
