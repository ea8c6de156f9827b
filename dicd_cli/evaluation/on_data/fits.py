"""How well each column is predicted in an environment that the fit did not see."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import FEWEST_ROWS
from dicd_cli.evaluation.on_data.result import EdgeFit, VariableFit
from dicd_cli.model.conditioning import Conditioner, LinearConditioner
from dicd_cli.model.curved_conditioning import CurvedConditioner, CurvedSample
from dicd_cli.model.effects import estimate_effects
from dicd_cli.model.regressions import curved_regressions, linear_regressions
from dicd_cli.model.shifts import LEAST_SHIFT, Test

# The chance that a right graph has any column's coefficients said to differ.
LEVEL = 0.01


@dataclass(frozen=True, eq=False)
class ColumnFit:
    """The three variances are by environment."""

    child: int
    predictors: Places
    totals: Floats
    errors: Floats
    held_out_errors: Floats
    mechanism: Test
    invariance_p: Floats  # of each predictor's coefficient, or of the curve's scale
    conditioner: Conditioner

    def variable(self, dataset: Dataset, *, causal: bool) -> VariableFit:
        """Only a regression on parents alone is `causal`: no other is expected to be invariant."""
        names, counts = [each.name for each in dataset.environments], dataset.moments.counts
        has_others, total = len(names) > 1, counts @ self.totals
        judged = (counts >= FEWEST_ROWS) & (dataset.moments.variances[:, self.child] > 0)
        by_environment = map(_r2, self.held_out_errors, self.totals * judged)
        tested = self.invariance_p[np.isfinite(self.invariance_p) & causal]
        p = min(1.0, float(tested.min()) * len(tested)) if len(tested) else None
        level = LEVEL / len(dataset.columns) / 2
        departs = self.mechanism.departs & (self.mechanism.p < level / len(names)) & causal
        # Many small environments may differ clearly, though none does alone.
        large = bool((self.mechanism.size > LEAST_SHIFT).any())
        return VariableFit(
            name=dataset.columns[self.child],
            predictors=tuple(dataset.columns[place] for place in self.predictors),
            r2=_r2(counts @ self.errors, total) or 0.0,
            held_out_r2=_r2(counts @ self.held_out_errors, total) if has_others else None,
            held_out=dict(zip(names, by_environment, strict=True)) if has_others else {},
            coefficients_hold=None if p is None else not (departs.any() or (p < level and large)),
            invariance_p=p,
            differs_in=tuple(names[place] for place in np.flatnonzero(departs)),
        )

    def edges(self, names: Sequence[str], *, linear: bool) -> Iterator[EdgeFit]:
        for number, parent in enumerate(self.predictors.tolist()):
            correlation, p = self.conditioner.one(parent, np.delete(self.predictors, number))
            invariance_p = float(self.invariance_p[number]) if linear else math.nan
            known = None if math.isnan(invariance_p) else invariance_p
            yield EdgeFit(names[parent], names[self.child], abs(correlation), p, known)


def linear_fits(dataset: Dataset, predictors: Sequence[Places]) -> Iterator[ColumnFit]:
    for child, regression in enumerate(linear_regressions(dataset, predictors)):
        family, shifts = regression
        yield ColumnFit(
            child,
            predictors[child],
            family.totals,
            family.spreads,
            family.spreads_under(family.fit_on_others(family.counts)),
            shifts.mechanism,
            estimate_effects(family).invariance_p,
            LinearConditioner(dataset.moments, child, regression),
        )


def curved_fits(dataset: Dataset, predictors: Sequence[Places]) -> Iterator[ColumnFit]:
    sample = CurvedSample(dataset)
    for child, (family, shifts) in enumerate(curved_regressions(dataset, predictors)):
        curves, target = sample.curves(predictors[child]), sample.values[:, [child]]
        yield ColumnFit(
            child,
            predictors[child],
            sample.mean_squares(curves.centred(target)[:, 0]),
            sample.mean_squares(curves.residuals(target)[:, 0]),
            sample.mean_squares(curves.held_out_residuals(target[:, 0])),
            shifts.mechanism,
            estimate_effects(family).invariance_p,
            CurvedConditioner(sample, child),
        )


def _r2(error: float | Floats, total: float | Floats) -> float | None:
    return round(float(1 - error / total), 6) + 0.0 if total > 0 else None
