"""Whether the environments' levels are batch offsets, which are no evidence of any edge.

In the model, what shifts one variable's noise is unrelated to what shifts another's. An offset
that a site adds to many columns breaks that: their residuals rise and fall together.
"""

import numpy as np

from dicd_cli.arrays import Mask
from dicd_cli.data.moments import Moments

# Two points always lie on a line.
FEWEST_ENVIRONMENTS = 3

# The mean squared rank correlation must pass its chance level by so many standard errors, and by
# this much. A few wrong arrows or curved effects leave less.
SURELY = 4.0
LEAST_EXCESS = 0.1


def are_offsets(moments: Moments, adjacency: Mask) -> bool:
    """Only pairs with no edge count, since a wrong arrow would tie its ends' residuals."""
    apart = np.triu(~(adjacency | adjacency.T), 1)
    freedom = len(moments.counts) - 1
    if freedom + 1 < FEWEST_ENVIRONMENTS or not apart.any():
        return False
    within, levels = moments.pooled(), moments.means.copy()
    for child, is_parent in enumerate(adjacency.T):
        parents = np.flatnonzero(is_parent)
        slopes = np.linalg.lstsq(within[np.ix_(parents, parents)], within[parents, child])[0]
        levels[:, child] -= moments.means[:, parents] @ slopes
    # With ranks, one environment in which much is different counts for little.
    ranks = levels.argsort(axis=0).argsort(axis=0)
    excess = np.square(np.asarray(np.corrcoef(ranks.T))[apart]).mean() - 1 / freedom
    error = np.sqrt(2 / apart.sum()) / freedom
    return bool(excess > max(SURELY * error, LEAST_EXCESS))
