"""Nickell's bias, which centring each cluster brings into a regression on earlier values.

A cluster's mean holds the noise of all its T rows. So a centred earlier value is correlated with
the present noise, by about 1/T however many clusters there are, and that makes false lagged edges.
The expected correlation is a function of the vector autoregression, which is solved for.
"""

from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Places

_MOST_ROUNDS, _TOLERANCE = 30, 0.01  # of the first round's change

# Responses are followed for so many steps. Past that, clusters are long and the bias is slight.
_MOST_STEPS = 50

# Short, persistent series may have no solution. The correction then stops at this multiple of its
# first round.
_MOST_GROWTH, _MOST_INFLATION = 2.5, 25.0

_RIDGE = 1e-9


class Inflation(NamedTuple):
    """The factors by which the correction multiplies the variances of the coefficients."""

    usual: float = 1.0
    worst: float = 1.0  # in the direction that the rows decide least


def bias_correction(
    scatter: Floats, present: int, groups: Places, steps: Places
) -> tuple[Floats, Inflation]:
    """(earlier, present): what to add to the coefficients of the earlier values.

    `scatter` is of the centred rows, whose columns are the `present` ones and then each lag's.
    `groups` has each row's cluster, and `steps` its time there.
    """
    sizes = np.bincount(groups)
    free, lags = sizes.sum() - len(sizes), len(scatter) // present - 1
    earlier, cross = scatter[present:, present:], scatter[present:, :present]
    if free < 2 * len(earlier):
        return np.zeros(cross.shape), Inflation(1, _MOST_INFLATION)
    units = np.sqrt(earlier.diagonal()) + 1e-100
    inverse = np.linalg.inv(earlier + np.diag(_RIDGE * units**2))
    biased = inverse @ cross
    noise = scatter[:present, :present] - cross.T @ biased
    # By distance, the pairs of rows that lie so far apart, each over its cluster's size.
    distances = range(1, min(steps.max() + 1, _MOST_STEPS) + lags + 1)
    keys = groups * (steps.max() + distances.stop) + steps
    ordered, shares = np.sort(keys), 1 / sizes[groups]
    found = (
        ordered.take(ordered.searchsorted(keys + x), mode="clip") == keys + x for x in distances
    )
    pairs = np.array([shares @ each for each in found])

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
    first = moved = size(change) + 1e-100
    for _ in range(_MOST_ROUNDS):
        # Each round moves a share r as far as the last, and an error grows by 1 / (1 − r).
        step = size((new := corrected(change)) - change)
        worst = 1 / max(1 - step / moved, _MOST_INFLATION**-0.5) ** 2
        if not size(new) < _MOST_GROWTH * first:
            break
        change, moved = new, step
        if moved < _TOLERANCE * first:
            break
    usual = max(size(change) / first, 1) ** 2
    return change, Inflation(usual, max(worst, usual))
