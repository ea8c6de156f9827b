"""How noise that is not Gaussian directs arrows. Row is cause and column is effect."""

from __future__ import annotations

import math

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import even_sample
from dicd_cli.learners.linear.refined.margins import identifying_margin
from dicd_cli.learners.linear.refined.score import FORBIDDEN
from dicd_cli.learners.linear.refined.statistics import (
    AnyScorer,
    Statistics,
    score_parents,
)

# For the shape of the noise: the rows that are sampled, and the fewest that an environment needs
# for its residuals to be standardised by themselves.
SHAPE_ROWS, FEWEST_SHAPE_ROWS = 5000, 30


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
