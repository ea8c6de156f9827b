"""What a table of counts changes in the search for hidden causes.

Counts that share a hidden cause, such as depth, are measures of rates, with Poisson error. A
mediator that is measured with error leaves its two sides dependent, which makes weak false edges.
"""

from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.data.schema import Variable
from dicd_cli.learners.settings import RefinedSettings, Usual
from dicd_cli.model.confounders import Inputs
from dicd_cli.model.sem import solve

# Those edges' partial correlations reach about this share of the error's. With a least strength
# past the most, more true edges would go than false ones.
_LEAK, _MOST_LEAKED = 0.5, 0.15

# A higher penalty for edges alone would make shifts cheap, and lose what knock-downs show. So the
# rows count for less, until an edge of the least strength gains about its usual penalty, this.
_GAIN_OF_LEAST = 10
_FEWEST_ROWS = 8  # for each environment, on average


class Allowance(NamedTuple):
    """For the counts' error."""

    min_strength: float
    row_weight: float = 1.0
    is_noisy: bool = False


def allowance(inputs: Inputs, least: float) -> Allowance:
    """`least` is the settings' least strength, which stands if the user gave it."""
    leaked = round(min(_LEAK * _error_share(inputs), _MOST_LEAKED), 2)
    if leaked <= RefinedSettings.min_strength:
        return Allowance(least)
    least, counts = leaked if isinstance(least, Usual) else least, inputs.moments.counts
    rows = max(_GAIN_OF_LEAST / max(least**2, 1e-300), _FEWEST_ROWS * len(counts))
    return Allowance(least, min(rows / float(counts.sum()), 1), is_noisy=True)


def is_count_matrix(inputs: Inputs) -> bool:
    return bool(inputs.is_count.mean() > 1 / 2)


def _error_share(inputs: Inputs) -> float:
    """For the usual input, the share of its unexplained variance that Poisson error makes."""
    if not is_count_matrix(inputs):
        return 0.0

    def variance(variable: Variable, counts: Floats) -> float:
        """Var f(X) is about E X (f(X) − f(X − 1))²."""
        steps = variable.inputs(counts) - variable.inputs((counts - 1).clip(0))
        return float(np.mean(counts * steps[:, 0] ** 2))

    dataset, moments = inputs.dataset, inputs.moments
    errors = [variance(dataset.schema[x], dataset.values[:, x]) for x in inputs.owners]
    precisions = solve(moments.pooled(), np.eye(len(errors))).diagonal()
    return float(np.median(inputs.is_count * precisions * errors / moments.scales**2))
