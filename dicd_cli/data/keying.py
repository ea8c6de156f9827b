"""Items that some environments key the other way round.

Pooled, such an item's correlations cancel, and it would seem to measure nothing. In the environment
at fault they point against those of the other environments.
"""

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.rescaling import normal_scores
from dicd_cli.data.sampling import rows_by_environment

# A reversal needs an environment of so many rows, and so many standard errors on both sides.
_FEWEST_TO_REVERSE = 20
_REVERSAL_Z = 4.0

# The side of a reversal with fewer rows is the reversed one. But most items rise with their
# siblings, so the rows of the side where one does so count this many times.
_RISING_ODDS = 1.5


def find_reversals(cells: Floats, environment_of_row: Places) -> Mask:
    """(environments, columns), from cells that may have gaps."""
    members = rows_by_environment(environment_of_row)
    counts = np.array(list(map(len, members)))
    found = np.zeros((len(members), cells.shape[1]), bool)
    if (counts > 0).sum() < 2:
        return found
    cells = normal_scores(cells.T).T
    total = sum(_products(cells[rows]) for rows in members if len(rows))
    for place in (x for x in counts.argsort(kind="stable") if counts[x] >= _FEWEST_TO_REVERSE):
        own = _products(cells[members[place]])
        others = total - own
        for _ in range(len(own)):  # One at a time, since each disturbs its siblings' figures.
            agreement = _agreement(own, others)
            if agreement[column := agreement.argmin()] > -_REVERSAL_Z:
                break
            found[place, column] ^= True
            own[column] *= -1
            own[:, column] *= -1
        total = others + own

    # Columns that are reversed together keep their correlations, so they are judged as one.
    correlations = _correlations(np.asarray(total))
    for pattern in np.unique(found[:, found.any(axis=0)], axis=1).T:
        together = (pattern == found.T).all(axis=1)
        links = correlations[np.ix_(together, ~together)]
        odds = _RISING_ODDS ** np.sign((links * np.abs(links)).sum())
        found[:, together] ^= counts @ pattern > odds * (counts @ ~pattern)
    return found


def _products(scores: Floats) -> Floats:
    """Their sums of products about the means, scaled so that the diagonal counts the cells."""
    seen = np.maximum((~np.isnan(scores)).sum(axis=0), 1)
    scores = np.nan_to_num(scores - np.nansum(scores, axis=0) / seen)
    scores /= np.sqrt((scores**2).sum(axis=0) / seen) + 1e-6
    return np.asarray(scores.T @ scores)


def _correlations(products: Floats) -> Floats:
    scales = np.sqrt(products.diagonal().clip(1e-9))
    return np.asarray(products / np.outer(scales, scales))


def _agreement(first: Floats, second: Floats) -> Floats:
    """By column, the z of its correlation in one sample with what predicts it in the other.

    Of the two ways round, it is the one nearer 0. Any above 0 is given as 0, which saves most work.
    """
    a, b = _correlations(first), _correlations(second)
    products = np.vecdot(a, b) - a.diagonal() * b.diagonal()
    found, against = np.zeros(len(a)), np.flatnonzero(products < 0)
    is_other = against[:, None] != np.arange(len(a))
    spreads = [
        np.vecdot(weights @ correlations, weights) / sums.diagonal()[against].clip(1e-9)
        for weights, correlations, sums in (
            (b[against] * is_other, a, first),
            (a[against] * is_other, b, second),
        )
    ]
    found[against] = products[against] / np.sqrt(np.maximum(*spreads) + 1e-18)
    return found
