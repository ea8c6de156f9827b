"""Cutting the cycles that a gradient fit leaves behind."""

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats


def edges_to_cut(weights: Floats) -> NDArray[np.bool_]:
    """From the largest weight down, each edge that would close a cycle with those kept."""
    cut = np.zeros(weights.shape, bool)
    reaches = np.eye(len(weights), dtype=bool)
    edges = np.argwhere(weights)
    for cause, effect in edges[np.argsort(-np.abs(weights[weights != 0]), kind="stable")]:
        if reaches[effect, cause]:
            cut[cause, effect] = True
        elif not reaches[cause, effect]:
            reaches[reaches[:, cause]] |= reaches[effect]
    return cut
