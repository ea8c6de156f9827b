"""Both linear methods see the columns sorted by name, so their order in the table cannot matter."""

import numpy as np
from numpy.typing import NDArray

from dicd_cli.graphs.graph import Graph
from dicd_cli.tables.dataset import Dataset
from dicd_cli.tables.moments import Floats, Moments


def moments_by_name(dataset: Dataset) -> Moments:
    return dataset.moments.reordered(_by_name(dataset))


def names_in_order(dataset: Dataset) -> list[str]:
    return [dataset.columns[place] for place in _by_name(dataset)]


def graph_in_table_order(dataset: Dataset, weights: Floats, strengths: Floats) -> Graph:
    """From matrices whose axes are sorted by name."""
    places = _by_name(dataset).argsort()
    cells = np.ix_(places, places)
    return Graph.from_weights(dataset.columns, weights[cells], strengths[cells])


def _by_name(dataset: Dataset) -> NDArray[np.intp]:
    return np.array(sorted(range(len(dataset.columns)), key=dataset.columns.__getitem__), np.intp)
