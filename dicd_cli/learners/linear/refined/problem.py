"""What the search is given: the moments, and the price of every parameter.

Scores are −2 log-likelihood plus prices, so lower is better. N is the number of rows.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats
from dicd_cli.data.moments import Moments
from dicd_cli.graph.constraints import Constraints

# In units of log N. Twice the BIC's price, as there are many environments to find a change in.
STATE_PARAMETER_PRICE = 2.0

# In units of log N: what a variable pays to escape the common noise variance of `--units shared`.
OWN_SCALE_PRICE = 4.0

# For each variance of a variable that has its own in all environments. This is Akaike's price:
# at the BIC's, mild shifts could direct no arrow.
PLAN_VARIANCE_PRICE = 2.0

# Scores closer than this for each row are a tie. Rounding stays well below it.
TOLERANCE_PER_ROW = 1e-6

# Rounding makes a smaller residual variance meaningless, and 0 would score minus infinity.
SMALLEST_VARIANCE = 1e-12

# An environment with fewer distinct rows has no variance of its own, which coefficients could
# drive to 0. With fewer rows, a constant there may be chance.
FEWEST_ROWS_FOR_A_VARIANCE = 8

# For each row: more than any parent can gain, given SMALLEST_VARIANCE.
PROHIBITIVE_PRICE = 100.0

FREE, FORBIDDEN, REQUIRED = range(3)


class Prices(NamedTuple):
    edge: float
    state_parameter: float
    plan_intercept: float
    plan_variance: float
    own_scale: float
    broken_rule: float
    tolerance: float


class Problem(NamedTuple):
    rows: Floats  # (variables, environments); 0 where the pair is left out of the score
    distinct: Floats  # (variables, environments); the rows that are evidence of a variance
    targeted: NDArray[np.bool_]  # (variables, environments); where a change is known, and so free
    rules: NDArray[np.uint8]  # (effects, causes); FREE, FORBIDDEN or REQUIRED
    means: Floats  # (environments, variables)
    covariances: Floats  # (environments, variables, variables)
    variances: Floats  # (environments, variables)
    common_variance: Floats  # (variables,); the noise variance on offer to all, or 0 for none
    tags: NDArray[np.uint64]  # (2, variables); random keys of a variable as child and as parent
    most_parents: int
    prices: Prices


def pose(
    moments: Moments,
    sparsity: float,
    common_variance: Floats | None = None,
    constraints: Constraints | None = None,
    min_strength: float = 0.0,
) -> Problem:
    """`sparsity` is the price of an edge in units of log N."""
    total = float(moments.counts.sum())
    variables = len(moments.scales)
    log_rows = math.log(total)
    counts = moments.counts[:, None]
    # A variable held constant in an environment would make the likelihood unbounded.
    held_constant = (moments.variances == 0) & (counts >= FEWEST_ROWS_FOR_A_VARIANCE)
    rules = np.full((variables, variables), FREE, np.uint8)
    targeted = np.zeros(held_constant.T.shape, bool)
    if constraints is not None:
        rules[constraints.forbidden.T], rules[constraints.required.T] = FORBIDDEN, REQUIRED
        if len(counts) > 1:
            targeted |= constraints.targeted
    # A parent of strength s takes the share s² off the residual variance.
    weakest_gain = -math.log(max(1 - min_strength**2, SMALLEST_VARIANCE)) * total
    return Problem(
        rows=np.where(held_constant, 0.0, counts).T.copy(),
        # The variance of a two-valued column follows from its mean, and is no evidence.
        distinct=np.where(
            held_constant | moments.two_valued, 0.0, moments.distinct[:, None]
        ).T.copy(),
        targeted=targeted,
        rules=rules,
        means=moments.means,
        covariances=moments.covariances,
        variances=moments.variances.copy(),
        common_variance=np.zeros(variables) if common_variance is None else common_variance,
        tags=np.random.default_rng(0).integers(1, 2**64, (2, variables), np.uint64),
        # Half the rows stay free, or enough parents would fit any child exactly.
        most_parents=min(variables - 1, moments.free_rows // 2),
        prices=Prices(
            edge=min(max(sparsity * log_rows, weakest_gain), PROHIBITIVE_PRICE * total),
            state_parameter=STATE_PARAMETER_PRICE * log_rows,
            plan_intercept=_intercept_price(moments.counts),
            plan_variance=PLAN_VARIANCE_PRICE,
            own_scale=OWN_SCALE_PRICE * log_rows,
            broken_rule=2 * PROHIBITIVE_PRICE * total * variables,
            tolerance=TOLERANCE_PER_ROW * total,
        ),
    )


def _intercept_price(counts: Floats) -> float:
    """The BIC's for a parameter that is fitted to one environment's rows.

    Centring n rows of noise gains n log(n / (n − 1)), which under 7 rows comes too near to that.
    """
    rows = np.maximum(counts, 2)
    return float(np.maximum(np.log1p(counts), 1 + rows * np.log(rows / (rows - 1))).mean())
