"""Where the merging stops, judged from how well the cheapest merges fit.

If the hierarchy holds, they cost what sampling noise would, and the χ² cuts stand. In real tables
even siblings differ a little, by a cost that grows with the rows. The cuts then rise to a gap.
"""

import math
from collections.abc import Sequence

import numpy as np

from dicd_cli.learners.latent.hierarchy import FEWEST_TESTABLE
from dicd_cli.learners.latent.refined.cuts import CURVE_ERROR
from dicd_cli.learners.latent.refined.merging import Merge
from dicd_cli.learners.latent.refined.pairs import Pairs

# This many merges for each node join true siblings, unless a fifth of the nodes or more have
# several parents and the clusters are mere pairs.
_JUDGED_SHARE = 0.4

# Misfit must be this many standard errors above noise, and of this size.
_SURELY = 2.5
_LEAST_DISPERSION = 1.2

# A merge that costs this many times the one before joins different latents.
_JUMP = 2.5

# A raised cut stands this far past the dearest merge that it allows, so that settling keeps it.
_PAST = 1.1

# Misfit has longer tails than sampling noise, so it raises the cut by twice its mean.
_MISFIT_FACTOR = 2.0

# With few degrees of freedom a cut is many times the usual cost, and a plain ratio overstates.
_STEADYING = 2.0


def misfits(pairs: Pairs, merges: Sequence[Merge]) -> bool:
    """Whether even the cheapest merges cost more than noise. A χ²'s cube root is near normal."""
    usual = _usual_cost(pairs)
    roots = np.cbrt([max(merge.cost, 0) / usual for merge in merges[: _judged(merges)]])
    variance = 2 / (9 * usual)
    # Among four nodes, the test of one pair is also the test of the other two.
    independent = len(roots) if len(pairs.signals) > FEWEST_TESTABLE else 1
    errors = (roots.mean() - 1 + variance) / math.sqrt(variance / independent)
    return bool(errors > _SURELY and roots.mean() ** 3 > _LEAST_DISPERSION)


def count_within(merges: Sequence[Merge], scale: float) -> int:
    """The merges before the first that passes its cut.

    The very first counts in any case: by Condition 1, some two nodes are siblings.
    """
    past = (place for place, merge in enumerate(merges) if merge.cost > scale * merge.cut)
    return max(next(past, len(merges)), 1)


def misfit_scale(pairs: Pairs, merges: Sequence[Merge]) -> float:
    """What the mean cost of these merges multiplies a cut by."""
    usual = _usual_cost(pairs)
    excess = sum(merge.cost for merge in merges) / len(merges) - usual
    return 1 + _MISFIT_FACTOR * max(excess, 0) / (usual + _STEADYING)


def scale_at_first_gap(merges: Sequence[Merge], least: float) -> float:
    """The factor that puts the cuts just past the merges before the first clear jump in cost."""
    scale = least
    for taken, merge in enumerate(merges):
        jumps = merge.cost > max(_JUMP * merges[taken - 1].cost, scale * merge.cut)
        if jumps and taken >= _judged(merges):
            break
        scale = max(scale, merge.cost / merge.cut * _PAST)
    return scale


def _judged(merges: Sequence[Merge]) -> int:
    return max(int(_JUDGED_SHARE * (len(merges) + 1)), 2)


def _usual_cost(pairs: Pairs) -> float:
    """The curve's error is on average a sixth of its bound."""
    return pairs.freedom + CURVE_ERROR * pairs.rows / 6
