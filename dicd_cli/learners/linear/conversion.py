"""From a task to the columns that a linear method fits, and from its matrices to a graph.

Both methods see the columns sorted by name, so their order in the table cannot matter.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.graph.constraints import Constraints
from dicd_cli.graph.graph import LEAST_WEIGHT, Edge, Graph
from dicd_cli.learners.contract import Task

Matrix = TypeVar("Matrix", Floats, Mask)

# Keeps the inverse finite when parents are collinear. Far below any valid residual variance.
_RIDGE = 1e-14


@dataclass(frozen=True, eq=False)
class SortedColumns:
    names: tuple[str, ...]
    constraints: Constraints
    order: Places  # of `names`, among the table's columns

    @property
    def places(self) -> Places:
        return self.order.argsort()

    def in_table_order(self, matrix: Matrix) -> Matrix:
        return matrix[np.ix_(self.places, self.places)]

    def graph(self, adjacency: Mask, weights: Floats, strengths: Floats) -> Graph:
        columns = tuple(self.names[place] for place in self.places)
        edges = (
            Edge(
                self.names[a],
                self.names[b],
                float(weights[a, b]) or LEAST_WEIGHT,
                float(strengths[a, b]),
            )
            for a, b in self.places[np.argwhere(self.in_table_order(adjacency))]
        )
        return Graph(columns, tuple(edges))


def sort_columns(task: Task, seed: int) -> SortedColumns:
    """The order decides ties, so a resample's is drawn at random."""
    columns = task.dataset.columns
    order = np.array(sorted(range(len(columns)), key=columns.__getitem__), np.intp)
    if task.is_resample:
        np.random.default_rng(seed).shuffle(order)
    names = tuple(columns[place] for place in order)
    return SortedColumns(names, task.constraints.among(names), order)


def parent_strengths(covariances: Floats, owners: Places | None = None) -> Floats:
    """Each parent's absolute partial correlation with the child, which is the last variable.

    It is the multiple one for a parent that `owners` gives several of the columns.
    """
    precision = np.linalg.inv(covariances + _RIDGE * covariances.trace() * np.eye(len(covariances)))
    owners = np.arange(len(precision) - 1) if owners is None else owners
    blocks, pulls = precision[:-1, :-1] * (owners[:, None] == owners), precision[:-1, -1]
    shares = np.bincount(owners, pulls * np.linalg.solve(blocks, pulls) / precision[-1, -1])
    return np.asarray(np.sqrt(np.abs(shares[np.unique(owners)]).clip(max=1)))
