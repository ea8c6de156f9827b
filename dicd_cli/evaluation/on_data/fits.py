"""How well each column is predicted in an environment that the fit did not see."""

import math
from collections.abc import Iterator

import numpy as np

from dicd_cli.diagnostics.conditioning import Conditioner
from dicd_cli.diagnostics.effects import estimate_effects
from dicd_cli.diagnostics.regressions import Regression
from dicd_cli.diagnostics.shifts import LEAST_SHIFT, LEVEL
from dicd_cli.evaluation.on_data.result import EdgeFit, VariableFit
from dicd_cli.tables.dataset import Dataset
from dicd_cli.tables.moments import Floats, Places


class ColumnFit:
    """Only a regression on parents alone is `causal`: no other is expected to be invariant."""

    def __init__(
        self, dataset: Dataset, child: int, predictors: Places, regression: Regression, causal: bool
    ) -> None:
        self._dataset, self._child, self._predictors = dataset, child, predictors
        self._family, self._shifts = regression
        self._causal = causal and len(predictors) > 0
        self._invariance_p = (
            estimate_effects(self._family).invariance_p if self._causal else np.empty(0)
        )
        self.conditioner = Conditioner(dataset.moments, child, regression)

    def variable(self) -> VariableFit:
        family, names = self._family, [each.name for each in self._dataset.environments]
        errors = family.spreads_under(family.fit_on_others(family.counts))
        has_others = len(names) > 1
        total = family.counts @ family.totals
        tested = self._invariance_p[np.isfinite(self._invariance_p)]
        p = min(1.0, float(tested.min()) * len(tested)) if len(tested) else None
        departs = self._shifts.mechanism.departs & self._causal
        # Many small environments may differ clearly, though none does alone.
        large = bool((self._shifts.mechanism.size > LEAST_SHIFT).any())
        return VariableFit(
            name=self._dataset.columns[self._child],
            predictors=tuple(self._dataset.columns[place] for place in self._predictors),
            r2=_r2(family.counts @ family.spreads, total) or 0.0,
            held_out_r2=_r2(family.counts @ errors, total) if has_others else None,
            held_out=dict(zip(names, map(_r2, errors, family.totals), strict=True))
            if has_others
            else {},
            coefficients_hold=None if p is None else not (departs.any() or (p < LEVEL and large)),
            invariance_p=p,
            differs_in=tuple(names[place] for place in np.flatnonzero(departs)),
        )

    def edges(self) -> Iterator[EdgeFit]:
        columns = self._dataset.columns
        for number, invariance_p in enumerate(self._invariance_p.tolist()):
            parent = self._predictors[number]
            found = self.conditioner.given(np.delete(self._predictors, number))
            yield EdgeFit(
                columns[parent],
                columns[self._child],
                abs(float(found.values[parent])),
                float(found.p[parent]),
                None if math.isnan(invariance_p) else invariance_p,
            )


def _r2(error: float | Floats, total: float | Floats) -> float | None:
    return round(float(1 - error / total), 6) + 0.0 if total > 0 else None
