"""Nickell's bias, which centring each cluster brings into a regression on earlier values.

A cluster's mean holds the noise of all its T rows. So a centred earlier value is correlated with
the present noise, by about 1/T however many clusters there are, and that makes false lagged edges.
The expected correlation is a function of the vector autoregression, which is solved for.
"""

import numpy as np

from dicd_cli.arrays import Floats, Places

_MOST_ROUNDS, _TOLERANCE = 30, 0.01  # of the first round's change

# Responses are followed for so many steps. Past that, clusters are long and the bias is slight.
_MOST_STEPS = 50

# Short, persistent series may have no solution. The correction then stops at this multiple of its
# first round.
_MOST_GROWTH = 2.5

_RIDGE = 1e-9


def bias_correction(scatter: Floats, present: int, sizes: Places) -> tuple[Floats, float]:
    """What to add to the coefficients of the earlier values, and the factor of their variance.

    `scatter` is of the centred rows, whose columns are the `present` ones and then each lag's.
    `sizes` are the clusters' rows. The result is (earlier, present).
    """
    free, lags = sizes.sum() - len(sizes), len(scatter) // present - 1
    earlier, cross = scatter[present:, present:], scatter[present:, :present]
    if free < 2 * len(earlier):
        return np.zeros(cross.shape), 1.0
    units = np.sqrt(earlier.diagonal()) + 1e-100
    inverse = np.linalg.inv(earlier + np.diag(_RIDGE * units**2))
    biased = inverse @ cross
    noise = scatter[:present, :present] - cross.T @ biased
    # By distance, the pairs of rows that lie so far apart, each over its cluster's size.
    lengths, counts = np.unique(sizes, return_counts=True)
    distances = np.arange(1, min(lengths[-1], _MOST_STEPS) + lags + 1)
    pairs = (lengths - distances[:, None]).clip(0) @ (counts / lengths)

    def corrected(change: Floats) -> Floats:
        # The covariances of the noise with the values 0, 1, ... steps later.
        responses = [(noise + change.T @ earlier @ change) / free]
        matrices = (biased + change).reshape(lags, present, present).mT
        for _ in range(len(pairs) - lags):
            responses.append(sum(a @ x for a, x in zip(matrices, responses[::-1], strict=False)))
        sums = [np.tensordot(pairs[lag:][: len(responses)], responses, 1) for lag in range(lags)]
        return np.asarray(inverse @ np.vstack(sums))

    def size(change: Floats) -> float:
        return float(np.linalg.norm(units[:, None] * change / units[:present]))

    change = corrected(np.zeros(cross.shape))
    first = size(change) + 1e-100
    for _ in range(_MOST_ROUNDS):
        if not size(new := corrected(change)) < _MOST_GROWTH * first:
            break
        change, moved = new, size(new - change)
        if moved < _TOLERANCE * first:
            break
    return change, max(size(change) / first, 1) ** 2
