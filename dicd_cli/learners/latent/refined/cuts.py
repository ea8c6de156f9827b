"""How large a rank statistic can be where the hierarchy holds exactly."""

import math
from functools import cache

from scipy.special import chdtri

# The chance that one latent's children are split by noise alone.
FALSE_SPLITS = 0.01

# The share of variance that a fitted curve's own error can leave, however many the rows.
CURVE_ERROR = 0.003

# The root of a Wishart matrix's top eigenvalue passes its edge by this much very rarely.
_PAST_THE_EDGE = 2.0


def exact_cut(freedom: int, rows: float, members: int = 2) -> float:
    """For the best split of `members` nodes. The curve's error counts for as many `rows`."""
    return noise_cut(freedom, members) + CURVE_ERROR * rows


@cache
def noise_cut(freedom: int, members: int) -> float:
    """The tighter of two bounds: one over every split, and one over every direction."""
    every_split = chdtri(freedom, math.ldexp(FALSE_SPLITS, 1 - members)) if freedom else 0
    every_direction = (math.sqrt(freedom) + math.sqrt(members - 1) + _PAST_THE_EDGE) ** 2
    return min(float(every_split), every_direction)
