"""The environments, as a model with hidden causes sees them.

Each keeps its own means. Its covariances cost far more to fit, so small ones pool theirs.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.moments import Moments
from dicd_cli.model.sem import Sample, solve

# An environment with fewer distinct rows shares its covariances with the other small ones.
_FEWEST_ROWS = 50

# So do all but the largest, once their covariances have so many cells. That bounds a fit's time.
_MOST_CELLS, _FEWEST_GROUPS = 12_000, 8

# A noise's prior is so many more rows' worth of what all other columns leave unexplained.
_PRIOR_ROWS = 10

_RIDGE = 1e-9


@dataclass(frozen=True, eq=False)
class Groups:
    """The environments' moments, and the groups in which their covariances are fitted."""

    moments: Moments
    targeted: Mask  # (observed, environments), where a change is known
    common_variance: Floats | None = None  # (observed,), if the noise may all be of one size

    @cached_property
    def _is_small(self) -> Mask:
        """(environments,)"""
        rows = self.moments.distinct
        most = max(_MOST_CELLS // len(self.moments.scales) ** 2, _FEWEST_GROUPS)
        # Equal sizes stay together, so that the environments' names cannot matter.
        cut = np.sort(rows)[-most - 1] if len(rows) > most else 0
        return np.asarray((rows < _FEWEST_ROWS) | (rows <= cut))

    @cached_property
    def _is_left_out(self) -> Mask:
        """The small environments, if even together they are small. They go by the largest."""
        is_few = (self.moments.distinct - 1) @ self._is_small < _FEWEST_ROWS
        return np.asarray(self._is_small & is_few & ~self._is_small.all())

    @cached_property
    def of_environment(self) -> Places:
        labels = np.where(self._is_small, -1, np.arange(len(self._is_small)))
        labels[self._is_left_out] = labels[self.moments.distinct.argmax()]
        return np.unique(labels, return_inverse=True)[1]

    @cached_property
    def members(self) -> Mask:
        """(groups, environments)"""
        return np.asarray(self.of_environment == np.arange(self.of_environment.max() + 1)[:, None])

    @cached_property
    def merged(self) -> Moments:
        return self.moments.merged(self.members & ~self._is_left_out)

    @cached_property
    def sample(self) -> Sample:
        merged = self.merged
        precisions = solve(merged.covariances, np.eye(len(merged.scales))[None], _RIDGE)
        priors = _PRIOR_ROWS / merged.counts.sum() / precisions.diagonal(0, 1, 2)
        return Sample(merged.counts, merged.covariances, priors)

    @cached_property
    def intervened(self) -> Mask:
        """(groups, observed): where a variable is a target throughout."""
        return np.asarray(~(self.members @ ~self.targeted.T))

    @cached_property
    def penalty(self) -> float:
        """Of a parameter that is one environment's own, as in the search among the columns."""
        return 2 * math.log(self.moments.counts.sum())

    @property
    def scale_penalty(self) -> float:
        """Likewise, for not taking the common variance."""
        return 2 * self.penalty
