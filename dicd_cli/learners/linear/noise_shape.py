"""Pointing an ambiguous arrow the way that the shape of the noise favours.

A sum of independent terms is nearer to a Gaussian than they are. So where two graphs tie under the
Gaussian score, the true one has the residuals of larger negentropy, as in LiNGAM.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import even_sample
from dicd_cli.graph.constraints import Constraints

SAMPLE_ROWS = 5000

# An environment needs this many rows for its residuals to be standardised by themselves.
_FEWEST_ROWS = 30

# Hyvärinen's approximation of negentropy, from E log cosh u and E u exp(−u²/2).
_GAUSSIAN_LOG_COSH = 0.37457
_EVEN_WEIGHT, _ODD_WEIGHT = 79.047, 7.4129

# In units of log(rows), as for an edge. Under Gaussian noise the gain is a few units at most.
_PRICE = 2.0

GaussianScore = Callable[[int, Mask], float]  # of a child, and its parents


class Shapes:
    def __init__(self, dataset: Dataset, names: Sequence[str]) -> None:
        columns = np.array([dataset.columns.index(name) for name in names])
        rows = even_sample(dataset.environment_of_row, SAMPLE_ROWS)
        sites = dataset.environment_of_row[rows]
        rows = rows[np.bincount(sites)[sites] >= _FEWEST_ROWS]
        self._sites = np.unique(dataset.environment_of_row[rows], return_inverse=True)[1]
        self._values = dataset.values[np.ix_(rows, columns)] / dataset.moments.scales[columns]
        self._pooled = dataset.moments.pooled()[np.ix_(columns, columns)]
        self._is_judged = ~dataset.moments.two_valued[columns] & (len(rows) > 0)

    def turn_ambiguous(
        self, adjacency: Mask, constraints: Constraints, score: GaussianScore, cut: float
    ) -> dict[tuple[int, int], float]:
        """Changes `adjacency`. Returns the turned edges, with what each cost in Gaussian score.

        Only an edge whose ends have the same other parents can turn alone, which may free the next.
        """
        turned: dict[tuple[int, int], float] = {}
        untried = np.argwhere(adjacency).tolist()
        while untried:
            cause, effect = untried.pop()
            shared = adjacency[:, cause].copy()
            with_cause, with_effect = shared.copy(), shared.copy()
            with_cause[cause] = with_effect[effect] = True
            if (
                (adjacency[:, effect] != with_cause).any()
                or constraints.forbidden[effect, cause]
                or not self._is_judged[[cause, effect]].all()
            ):
                continue
            families = (
                (effect, shared),
                (cause, with_effect),
                (cause, shared),
                (effect, with_cause),
            )
            cost, gain = (_change(measure, families) for measure in (score, self._evidence))
            if cost <= cut and gain - cost > _PRICE * math.log(len(self._sites)):
                adjacency[cause, effect], adjacency[effect, cause] = False, True
                if turned.pop((cause, effect), None) is None:
                    turned[effect, cause] = cost
                edges = np.argwhere(adjacency)
                untried += edges[np.isin(edges, (cause, effect)).any(axis=1)].tolist()
        return turned

    def _evidence(self, child: int, is_parent: Mask) -> float:
        """Twice the log-likelihood that the residuals gain by a shape of their own."""
        parents, sites = np.flatnonzero(is_parent), self._sites
        slopes = np.linalg.lstsq(
            self._pooled[np.ix_(parents, parents)], self._pooled[parents, child]
        )
        left = self._values[:, child] - self._values[:, parents] @ slopes[0]
        counts = np.bincount(sites)
        left -= (np.bincount(sites, left) / counts)[sites]
        spreads = np.sqrt(np.bincount(sites, left**2) / counts)[sites]
        varies = spreads > 1e-6 * spreads.max()
        return 2 * int(varies.sum()) * _negentropy(left[varies] / spreads[varies])


def _change(measure: GaussianScore, families: Sequence[tuple[int, Mask]]) -> float:
    """The first two families, less the last two."""
    return float(np.dot([1, 1, -1, -1], [measure(*family) for family in families]))


def _negentropy(values: Floats) -> float:
    if not len(values):
        return 0.0
    even = (np.logaddexp(values, -values) - math.log(2)).mean() - _GAUSSIAN_LOG_COSH
    odd = (values * np.exp(-(values**2) / 2)).mean()
    return float(_EVEN_WEIGHT * even**2 + _ODD_WEIGHT * odd**2)
