"""From a task to the moments that a linear method fits, and from its matrices to a graph.

Both methods see the columns sorted by name, so their order in the table cannot matter.
"""

from dataclasses import dataclass

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.moments import Moments
from dicd_cli.graph.constraints import Constraints
from dicd_cli.graph.graph import LEAST_WEIGHT, Graph
from dicd_cli.learners.contract import Task

# Keeps the inverse finite when parents are collinear. Far below any valid residual variance.
_RIDGE = 1e-14


@dataclass(frozen=True, eq=False)
class SortedColumns:
    names: tuple[str, ...]
    moments: Moments
    constraints: Constraints
    places: Places  # of the table's columns, among `names`

    def in_table_order(self, matrix: Floats) -> Floats:
        return matrix[np.ix_(self.places, self.places)]

    def graph(self, adjacency: Mask, weights: Floats, strengths: Floats) -> Graph:
        columns = tuple(self.names[place] for place in self.places)
        weights = np.where(weights == 0, LEAST_WEIGHT, weights) * adjacency
        return Graph.from_weights(columns, *map(self.in_table_order, (weights, strengths)))


def sort_columns(task: Task, seed: int) -> SortedColumns:
    """The order decides ties, so a resample's is drawn at random."""
    columns = task.dataset.columns
    order = np.array(sorted(range(len(columns)), key=columns.__getitem__), np.intp)
    if task.is_resample:
        np.random.default_rng(seed).shuffle(order)
    names = tuple(columns[place] for place in order)
    moments = task.dataset.moments.reordered(order)
    return SortedColumns(names, moments, task.constraints.among(names), order.argsort())


def parent_strengths(covariances: Floats) -> Floats:
    """Each parent's absolute partial correlation with the child, which is the last variable."""
    precision = np.linalg.inv(covariances + _RIDGE * covariances.trace() * np.eye(len(covariances)))
    scales = np.sqrt(np.abs(precision.diagonal()))
    sizes: Floats = np.minimum(np.abs(precision[:-1, -1]) / (scales[:-1] * scales[-1]), 1.0)
    return sizes
