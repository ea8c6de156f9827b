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

# In standard errors, of the rank correlation between a cause and the size of its effect's noise.
_MOST_DEPENDENCE = 4


class NoiseShape:
    """Chooses between graphs that tie under the Gaussian score, as in LiNGAM.

    A sum of independent terms is nearer to a Gaussian than they are. So the true graph has the
    residuals of larger negentropy. Where the noise grows with its cause, that says nothing.
    """

    def __init__(self, dataset: Dataset, order: Places, statistics: Statistics) -> None:
        if statistics.rows is None:
            rows = even_sample(dataset.environment_of_row, SHAPE_ROWS)
            environments = dataset.environment_of_row[rows]
            self._values, self._columns = dataset.values, order
        else:
            table, copies = statistics.rows.table, statistics.rows.copies
            rows = copies * even_sample(table.environments[::copies].astype(np.intp), SHAPE_ROWS)
            environments = table.environments[rows].astype(np.intp)
            self._values, self._columns = table.inputs.T, np.arange(len(table.inputs))
        is_kept = np.bincount(environments)[environments] >= FEWEST_SHAPE_ROWS
        self._environments = np.unique(environments[is_kept], return_inverse=True)[1]
        self._rows, self._moments, self._owners = (
            rows[is_kept],
            statistics.moments,
            statistics.owners,
        )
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
            gains = cost <= cut and gain - cost > 2 * math.log(len(self._environments))
            if gains and self._has_even_noise(cause, with_effect, effect):
                adjacency[cause, effect], adjacency[effect, cause] = False, True
                if costs.pop((cause, effect), None) is None:
                    costs[effect, cause] = cost
                edges = np.argwhere(adjacency)
                untried += edges[np.isin(edges, (cause, effect)).any(axis=1)].tolist()
        return costs

    def _gain(self, child: int, is_parent: Mask) -> float:
        """Twice the log-likelihood that the residuals gain by a distribution of their own."""
        residuals, _ = self._residuals(child, is_parent)
        return 2 * len(residuals) * _negentropy(residuals)

    def _has_even_noise(self, child: int, is_parent: Mask, parent: int) -> bool:
        residuals, varies = self._residuals(child, is_parent)
        values = self._values[self._rows[varies], self._columns[self._owners.searchsorted(parent)]]
        ranks = [each.argsort().argsort() for each in (np.abs(residuals), values)]
        return bool(abs(np.corrcoef(ranks)[0, 1]) * math.sqrt(len(values)) < _MOST_DEPENDENCE)

    def _residuals(self, child: int, is_parent: Mask) -> tuple[Floats, Mask]:
        """Standardised in each environment where they vary, and the rows of those."""
        environments, owners = self._environments, self._owners
        family = np.append(np.flatnonzero(is_parent[owners]), owners.searchsorted(child))
        moments = self._moments.reordered(family)
        values = self._values[np.ix_(self._rows, self._columns[family])] / moments.scales
        residuals = values[:, -1] - values[:, :-1] @ moments.pooled_slopes()
        counts = np.bincount(environments)
        residuals -= (np.bincount(environments, residuals) / counts)[environments]
        spreads = np.sqrt(np.bincount(environments, residuals**2) / counts)[environments]
        varies = spreads > 1e-6 * spreads.max()
        return residuals[varies] / spreads[varies], varies


def _negentropy(values: Floats) -> float:
    """Hyvärinen's (1998) approximation, with his constants, from E log cosh u and E u e^(−u²/2)."""
    if not len(values):
        return 0.0
    even = (np.logaddexp(values, -values) - math.log(2)).mean() - 0.37457
    odd = (values * np.exp(-(values**2) / 2)).mean()
    return float(79.047 * even**2 + 7.4129 * odd**2)
