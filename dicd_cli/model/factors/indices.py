"""The usual fit indices of a factor model, fitted to one group of rows or to each of several.

CFI and RMSEA measure χ² less its expected value. For complete continuous items that is the degrees
of freedom, and otherwise they are the robust indices of Brosseau-Liard and Savalei (2012, 2014).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from dicd_cli.model.factors.cfa import Misfit, Solution


@dataclass(frozen=True)
class Indices:
    """NaN where the correlations or the degrees of freedom allow none."""

    chi_square: float
    df: int
    scaled_chi_square: float  # NaN for complete continuous items, whose χ² needs no scaling
    p: float
    cfi: float
    rmsea: float
    srmr: float
    groups: int


def fit_indices(solutions: Sequence[Solution]) -> Indices:
    total = Misfit(*map(sum, zip(*(each.misfit for each in solutions), strict=True)))
    rows = [each.sample.rows for each in solutions]
    excess = np.maximum(total.chi_square - total.expected, 0)
    worst = np.maximum(total.baseline - total.baseline_expected, excess)
    is_scaled = any(each.sandwich for each in solutions)
    df = total.df or math.nan
    scaled = total.chi_square * df / (total.expected or math.nan)
    return Indices(
        chi_square=total.chi_square,
        df=total.df,
        scaled_chi_square=scaled if is_scaled else math.nan,
        p=float(chdtrc(df, scaled)),
        cfi=float(1 - excess / (worst or 1)),
        rmsea=math.sqrt(len(rows) * excess / df / sum(rows)),
        srmr=float(np.average([_srmr(each, len(rows) > 1) for each in solutions], weights=rows)),
        groups=len(rows),
    )


def _srmr(solution: Solution, has_means: bool) -> float:
    """Several groups have means as well, whose residuals of 0 count, as they do in lavaan."""
    moments = np.triu(solution.sample.is_known).sum() + has_means * solution.items
    return math.sqrt((np.triu(solution.residuals) ** 2).sum() / max(moments, 1))
