"""What `conditioning` measures, where effects may be curved."""

import numpy as np
from scipy.special import betainc

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.sampling import even_sample
from dicd_cli.model.conditioning import Correlations
from dicd_cli.model.curves import Curves, components, steps
from dicd_cli.model.family import inverted, times

# Every test fits a curve to each of the others, so the sample is smaller than that of the shifts.
SAMPLE_ROWS = 5_000

# A direction among a column's steps that has less than this share of their variance is constant.
_NULL_SHARE = 1e-8


class CurvedSample:
    """Every array has the sample's rows first."""

    def __init__(self, dataset: Dataset) -> None:
        rows = even_sample(dataset.environment_of_row, SAMPLE_ROWS)
        self.environment_of_row = dataset.environment_of_row[rows]
        scaled = dataset.values[rows] / dataset.moments.scales
        self.values = np.hstack([components(column[:, None]) for column in scaled.T])
        self.shapes = np.dstack([self.values, steps(self.values)])  # (rows, columns, shapes)

    def curves(self, inputs: Places) -> Curves:
        return Curves(self.values[:, inputs], self.environment_of_row)

    def mean_squares(self, values: Floats) -> Floats:
        """(environments,)"""
        groups = self.environment_of_row
        return np.bincount(groups, np.square(values)) / np.bincount(groups)


class CurvedConditioner:
    """The multiple correlation of the child's residual with those of another column's steps.

    Its sign is that of the straight line between the two residuals.
    """

    def __init__(self, sample: CurvedSample, child: int) -> None:
        self._sample, self._child = sample, child

    def given(self, others: Places) -> Correlations:
        found = self._test(others, slice(None))
        for place in (*others, self._child):
            found.values[place], found.p[place] = 0, 1
        return found

    def one(self, other: int, others: Places) -> tuple[float, float]:
        values, p = self._test(others, slice(other, other + 1))
        return float(values[0]), float(p[0])

    def _test(self, others: Places, among: slice) -> Correlations:
        sample = self._sample
        curves, shapes = sample.curves(others), sample.shapes[:, among]
        own = curves.residuals(sample.values[:, [self._child]])[:, 0]
        theirs = curves.residuals(shapes.reshape(len(own), -1)).reshape(shapes.shape)
        theirs = theirs.transpose(1, 0, 2)
        overlaps = own @ theirs
        explained, _ = _quadratic_form(theirs.mT @ theirs, overlaps)
        # A score test, with each row's own variance: noise differs between environments.
        products = theirs * own[:, None]
        statistic, ranks = _quadratic_form(products.mT @ products, overlaps)
        free = np.maximum(len(own) - ranks, 1)
        p = betainc(free / 2, np.maximum(ranks, 1) / 2, np.clip(1 - statistic / len(own), 0, 1))
        sizes = np.sqrt(np.clip(explained / (own @ own + np.finfo(float).tiny), 0, 1))
        return Correlations(np.copysign(sizes, overlaps[:, 0]), p)


def _quadratic_form(matrices: Floats, vectors: Floats) -> tuple[Floats, Floats]:
    """vᵀ M⁺ v, and the rank of M."""
    least = _NULL_SHARE * np.trace(matrices, axis1=1, axis2=2)[:, None]
    inverses, ranks = inverted(matrices, least)
    return (vectors * times(inverses, vectors)).sum(axis=1), ranks
