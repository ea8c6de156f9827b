"""An edge's strength: the size of its partial correlation, given the child's other parents."""

import numpy as np

from dicd_cli.arrays import Floats

# Keeps the inverse finite when parents are collinear. Far below any valid residual variance.
_RIDGE = 1e-14


def partial_correlations(covariances: Floats) -> Floats:
    """Of each variable with the last one, given the rest, without their signs."""
    precision = np.linalg.inv(covariances + _RIDGE * covariances.trace() * np.eye(len(covariances)))
    scales = np.sqrt(np.abs(precision.diagonal()))
    sizes: Floats = np.minimum(np.abs(precision[:-1, -1]) / (scales[:-1] * scales[-1]), 1.0)
    return sizes
