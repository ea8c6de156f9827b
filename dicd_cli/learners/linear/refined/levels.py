"""What the environments' levels say of the evidence that the score draws from environments.

The score prefers a graph under which they differ in few parameters, which is sound if shifts are
rare and unrelated. Batch offsets are related, and make false edges. Real sites often differ a
little in everything, and then chance decides which direction of an edge saves parameters.
"""

import math

import numpy as np
from scipy.special import chdtrc, chdtri

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.moments import Moments
from dicd_cli.learners.linear.refined.score import SMALLEST_VARIANCE
from dicd_cli.model.shifts import LEVEL

# For batch offsets, the mean squared rank correlation must pass its chance level by so many
# standard errors, and by this much. Tuned: a few wrong arrows or curved effects leave less.
OFFSET_STANDARD_ERRORS, OFFSET_EXCESS = 4.0, 0.1

# Shifts are rare if this share of the variables keep their level. In a narrow table a wrong graph
# can make one or two seem to, so their doing so must also beat chance by these odds.
STABLE_SHARE, STABLE_ODDS = 0.4, 100

# A variable keeps its level unless a test rejects that at this level, once up to this share of the
# environments are set aside as interventions.
STABILITY_LEVEL, MOST_SET_ASIDE = 0.05, 0.25

_LEVELLED = 0.01  # No mean is further out where each cluster was centred.


def has_batch_offsets(moments: Moments, adjacency: Mask, is_own: Mask) -> bool:
    """Whether the variables' mean residuals rise and fall together across the environments.

    In the model they are unrelated, but an offset that a site adds to many columns joins them.
    Only pairs with no edge count, since a wrong arrow would correlate its ends' residuals. `is_own`
    marks the variables that have a mechanism.
    """
    apart = np.triu(~(adjacency | adjacency.T) & is_own & is_own[:, None], 1)
    freedom = len(moments.counts) - 1
    if freedom < 2 or not apart.any():  # Two points always lie on a line.
        return False
    if np.abs(moments.means[:, is_own]).max() < _LEVELLED:
        return False
    within, levels = moments.pooled(), moments.means.copy()
    for child, is_parent in enumerate(adjacency.T):
        members = [*np.flatnonzero(is_parent), child]
        contrast, _ = _least_squares(within[np.ix_(members, members)])
        levels[:, child] = moments.means[:, members] @ contrast
    # With ranks, one environment in which much is different counts for little.
    ranks = levels.argsort(axis=0).argsort(axis=0)
    excess = np.square(np.asarray(np.corrcoef(ranks.T))[apart]).mean() - 1 / freedom
    error = np.sqrt(2 / apart.sum()) / freedom
    return bool(excess > max(OFFSET_STANDARD_ERRORS * error, OFFSET_EXCESS))


def shifts_are_rare(
    moments: Moments, adjacency: Mask, targeted: Mask, is_own: Mask, inflation: Floats
) -> bool:
    """Judged by the levels, which are the first to differ and the easiest to measure.

    Imputed cells multiply each column's statistic by its `inflation`.
    """
    if len(moments.counts) == 1:
        return True
    statistics, freedom = np.transpose(
        [
            _level_test(moments, np.append(np.flatnonzero(is_parent), child), targeted[child])
            for child, is_parent in enumerate(adjacency.T)
        ]
    )
    statistics, freedom = (statistics / inflation)[is_own], freedom[is_own]
    moved = chdtrc(freedom, statistics) < STABILITY_LEVEL
    if not moved.any() or chdtrc(freedom.sum(), statistics.sum()) > STABILITY_LEVEL:
        return True
    # Twice the log-likelihood ratio of no shifts in the others, to shifts as large as in these.
    excess = np.median(statistics[moved] / freedom[moved])
    gains = freedom * np.log(excess) - statistics * (1 - 1 / excess)
    return bool((~moved).mean() >= STABLE_SHARE and gains[~moved].sum() > 2 * math.log(STABLE_ODDS))


def _level_test(moments: Moments, members: Places, targeted: Mask) -> tuple[float, int]:
    """The last member's analysis of covariance: a chi-square and its degrees of freedom."""
    rows, means = moments.counts, moments.means[:, members]
    covariances = moments.covariances[:, members[:, None], members]
    within = np.tensordot(rows, covariances, axes=1)
    contrast, squares = _least_squares(within)
    noise = max(squares / max(moments.free_rows, 1), SMALLEST_VARIANCE)
    weights = rows * noise / np.maximum(covariances @ contrast @ contrast, noise)
    weights[targeted] = 0

    levels = means @ contrast
    departures = weights * np.square(levels - np.median(levels)) / noise
    worst = np.argsort(-departures)[: int(MOST_SET_ASIDE * len(rows))]
    weights[worst[departures[worst] > chdtri(1, LEVEL)]] = 0
    if (freedom := int(np.count_nonzero(weights)) - 1) < 1:
        return 0.0, 0
    means = means - np.average(means, axis=0, weights=weights)
    gain = _least_squares(within + (weights * means.T) @ means)[1] - squares
    return max(gain, 0) / noise, freedom


def _least_squares(products: Floats) -> tuple[Floats, float]:
    """The weights that give the last variable's residual, and its sum of squares."""
    contrast = np.append(-np.linalg.lstsq(products[:-1, :-1], products[:-1, -1])[0], 1)
    return contrast, float(contrast @ products @ contrast)
