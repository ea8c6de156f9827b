"""Which lagged edges keep a process from forgetting its past, judged by its linear fit.

    x[t] = x[t] B₀ + Σ x[t − k] Bₖ + noise

Row is cause and column is effect. The process is stable if the eigenvalues of its companion
matrix, built from Bₖ (I − B₀)⁻¹, are all below 1 in size.
"""

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places

LaggedEdges = tuple[Places, Places, Places]  # lags, causes and effects


def linearised(covariance: Floats, same_time: Mask, edges: LaggedEdges) -> Floats:
    """B as (lags + 1, variables, variables), from the covariance of x[t], x[t − 1] and so on."""
    variables = len(same_time)
    present = np.zeros((len(covariance) // variables, variables, variables), bool)
    present[0], present[1] = same_time, np.eye(variables, dtype=bool)
    present[edges] = True
    slopes = np.zeros((len(covariance), variables))
    for effect, parents in enumerate(map(np.flatnonzero, present.reshape(slopes.shape).T)):
        among = covariance[np.ix_(parents, parents)]
        slopes[parents, effect] = np.linalg.lstsq(among, covariance[parents, effect])[0]
    return slopes.reshape(present.shape)


def slow_edges(slopes: Floats, edges: LaggedEdges, eligible: Mask, radius: float) -> Mask:
    """For each eigenvalue above the radius, the eligible edge to which it is most sensitive."""
    from scipy.linalg import eig

    slow = np.zeros(len(eligible), bool)
    if not eligible.any():
        return slow
    lags, causes, effects = edges
    variables = slopes.shape[1]
    mixing = np.linalg.inv(np.eye(variables) - slopes[0])
    companion = np.eye((len(slopes) - 1) * variables, k=variables)
    companion[:, :variables] = np.vstack(list(slopes[1:] @ mixing))
    values, left, right = eig(companion, left=True)
    for mode in np.flatnonzero(abs(values) > radius):
        # ∂λ / ∂Bₖ[cause, effect] ∝ left[k, cause] × (mixing @ right)[effect]
        sources = left[(lags - 1) * variables + causes, mode]
        targets = (mixing @ right[:variables, mode])[effects]
        slow[np.where(eligible, abs(sources * slopes[edges] * targets), -1).argmax()] = True
    return slow
