"""Drawing rows from given environments."""

import numpy as np

from dicd_cli.arrays import Places


def draw_from_environments(
    environment_of_row: Places, environments: Places, size: int, rng: np.random.Generator
) -> Places:
    """(*environments.shape, size): rows of each listed environment, drawn independently."""
    counts = np.bincount(environment_of_row)
    places = rng.integers(counts[environments, None], size=(*environments.shape, size))
    return rows_at(environment_of_row, environments, places)


def rows_at(environment_of_row: Places, environments: Places, places: Places) -> Places:
    """The rows at these places within each listed environment, along the last axis."""
    counts = np.bincount(environment_of_row)
    starts = counts.cumsum() - counts
    by_environment = np.argsort(environment_of_row, kind="stable")
    return np.asarray(by_environment[starts[environments, None] + places])
