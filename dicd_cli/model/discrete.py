"""Fitting the mechanism of a discrete variable: its inputs, and what it says of each edge."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.schema import Variable
from dicd_cli.model.coefficients import Estimate, Weights, unit_steps
from dicd_cli.model.curves import Curve, Smoother
from dicd_cli.model.discrete_effects import Contrast, acting, average_slope, own_effects
from dicd_cli.model.discrete_shifts import (
    find_discrete_shifts,
    fitted_on,
    has_rows_for_slopes,
    restricted,
    with_intercepts,
)
from dicd_cli.model.fitted import Configuration, Mechanism, Values, inputs_of
from dicd_cli.model.glm import Glm, Rows

# Bounds on the work: the configurations that a mechanism may add, the commonest of them that are
# tried, and how many of the best are refitted in one round before the search gives up.
_MOST_CONFIGURATIONS, _MOST_CANDIDATES, _MOST_TRIALS = 40, 400, 3

# A curve is the smoothed working response of the fit before it. Further rounds change little.
_CURVE_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Family:
    """Weighted rows of a discrete variable and its parents. Every environment has one."""

    child: Variable
    parents: Sequence[Variable]
    values: Values
    environments: Places
    weights: Floats

    @property
    def is_discrete(self) -> bool:
        return all(each.is_discrete for each in self.parents)

    def distinct(self) -> "Family":
        """Where all are discrete, equal rows become one that has the sum of their weights."""
        if not self.is_discrete:
            return self
        columns = [self.values[each.name][:, 0] for each in (self.child, *self.parents)]
        firsts, places = _distinct([self.environments.astype(float), *columns])
        values = {x.name: self.values[x.name][firsts] for x in (self.child, *self.parents)}
        weights = np.asarray(np.bincount(places, self.weights), float)
        return replace(self, values=values, environments=self.environments[firsts], weights=weights)

    def inputs(self, configurations: Sequence[Configuration] = ()) -> Floats:
        return inputs_of(self.parents, self.values, len(self.weights), configurations)

    def fit(self, inputs: Floats) -> Glm:
        cells = self.values[self.child.name][:, 0]
        rows = Rows.of(self.child, cells, inputs, self.environments, self.weights)
        return with_intercepts(Glm.start(rows).fitted())


def fit_discrete(family: Family, shares: Floats, is_curved: bool) -> tuple[Mechanism, Estimate]:
    """`shares` are those of `evidence_shares`, of which the weights already have the least."""
    curve, is_curved = None, is_curved and not family.is_discrete
    family, configurations = family.distinct(), list[Configuration]()
    fit = family.fit(family.inputs())
    if family.is_discrete:
        fit, configurations = _with_interactions(family, fit)
    elif is_curved:
        fit, curve = _with_curve(family, fit)
    shifts, own = find_discrete_shifts(fit), None
    shared = fitted_on(fit, shifts.reference)
    if (is_large := has_rows_for_slopes(fit)).any():
        own = restricted(fit, is_large)
        own = own.with_own(fit.rows.design.shape[1]).fitted() if len(fit.own) > 1 else own

    owned = np.ones((1, len(fit.rows.scales)), bool)
    contrasts: Iterable[Contrast | None] = [None]
    if not is_curved:
        owned = _owned_inputs(family.parents, configurations)
        contrasts = (_contrast(family, shared, each, configurations) for each in family.parents)
    slopes, gradients = [], []
    for contrast in contrasts:
        slopes.append(average_slope(shared, contrast))
        gradients.append(None if contrast is None else contrast.gradient(shared.rows.weights))
    effects = own_effects(own, is_large, owned, gradients)
    # An edge that does nothing in the reference environments is measured where it acts.
    for place, parent in enumerate(() if is_curved else family.parents):
        if (acts := acting(slopes[place], effects, place) & ~shifts.reference).any():
            local = average_slope(
                fitted_on(fit, acts), _contrast(family, fit, parent, configurations)
            )
            slopes[place] = local
    values, half_widths, units, log_odds = np.reshape(slopes, (-1, 4)).T
    with np.errstate(over="ignore"):
        odds_ratios = np.exp(log_odds if family.child.levels else log_odds * np.nan)
    weights = Weights(values / units, half_widths / units, np.full(len(units), np.nan))
    estimate = Estimate(shifts, effects, weights, units, odds_ratios, shares)
    mechanism = _mechanism(family, fit, shared, own, is_large & ~shifts.reference, is_large)
    return replace(mechanism, curve=curve, configurations=tuple(configurations)), estimate


def _with_interactions(family: Family, fit: Glm) -> tuple[Glm, list[Configuration]]:
    """Forward selection among indicators of the parents' configurations, by the extended BIC."""
    chosen: list[Configuration] = []
    if not (candidates := _candidates(family)):
        return fit, chosen
    terms = inputs_of((), family.values, len(family.weights), candidates)
    penalty = fit.width * np.log(max(family.weights.sum(), 1)) + 2 * np.log(len(candidates))
    while len(chosen) < _MOST_CONFIGURATIONS:
        statistics = np.abs(fit.score_tests(terms))
        for place in np.argsort(-statistics, kind="stable")[:_MOST_TRIALS]:
            if statistics[place] < penalty:
                return fit, chosen
            wider = fit.with_input(terms[:, [place]])
            if 2 * (wider.objective - fit.objective) > penalty:
                fit, chosen = wider, [*chosen, candidates[place]]
                break
        else:
            break
    return fit, chosen


def _candidates(family: Family) -> list[Configuration]:
    """The levels of one ordinal parent, of any two parents, and of all."""
    parents = [each for each in family.parents if each.levels]
    sets: list[Sequence[Variable]] = [(each,) for each in parents if each.kind == "ordinal"]
    sets += [*combinations(parents, 2), *[tuple(parents)] * (len(parents) > 2)]

    def occurring(members: Sequence[Variable]) -> Iterator[tuple[float, Configuration]]:
        columns = {each.name: family.values[each.name][:, 0] for each in members}
        firsts, places = _distinct(list(columns.values()))
        totals = np.bincount(places, family.weights)
        for place in np.argsort(-totals, kind="stable")[:_MOST_CANDIDATES]:
            yield totals[place], {name: float(x[firsts[place]]) for name, x in columns.items()}

    found = sorted((each for members in sets for each in occurring(members)), key=lambda x: -x[0])
    return [configuration for _, configuration in found[:_MOST_CANDIDATES]]


def _distinct(columns: Sequence[Floats]) -> tuple[Places, Places]:
    """A row of each combination of values, and each row's place among those."""
    order = np.lexsort(columns)
    ordered = np.array(columns)[:, order]
    is_new = np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0))
    places = np.empty(len(order), np.intp)
    places[order] = is_new.cumsum() - 1
    return order[is_new], places


def _with_curve(family: Family, fit: Glm) -> tuple[Glm, Curve]:
    """The inputs become one curve for each predictor, by local scoring from the straight fit."""
    smoother = Smoother(family.inputs(), family.environments)
    for _ in range(_CURVE_ROUNDS):
        scores, curvatures, *_ = fit.derivatives
        weights = np.where(family.weights > 0, family.weights, 1)[:, None]
        step = scores / weights / (curvatures / weights).mean(axis=0)
        curve, inputs = smoother.fit(fit.predictors + step)
        fit = family.fit(inputs)
    return fit, curve


def _owned_inputs(parents: Sequence[Variable], configurations: Sequence[Configuration]) -> Mask:
    """(parents, inputs)"""
    own = np.eye(len(parents), dtype=bool).repeat([each.width for each in parents], axis=1)
    joint = [[parent.name in each for each in configurations] for parent in parents]
    return np.hstack([own, np.array(joint, bool).reshape(len(parents), len(configurations))])


def _contrast(
    family: Family, fit: Glm, parent: Variable, configurations: Sequence[Configuration]
) -> Contrast | None:
    """A nominal end has no unit, and so none."""
    if "nominal" in (parent.kind, family.child.kind):
        return None
    ends, rows = unit_steps(parent, family.values[parent.name][:, 0]), fit.rows

    def design(cells: Floats) -> Floats:
        moved = {**family.values, parent.name: cells[:, None]}
        inputs = replace(family, values=moved).inputs(configurations)
        return np.hstack([rows.design[:, :1], (inputs - rows.centres) / rows.scales])

    return Contrast(design(ends[0]), design(ends[1]), ends[1] - ends[0])


def _mechanism(
    family: Family, fit: Glm, shared: Glm, own: Glm | None, is_changed: Mask, is_large: Mask
) -> Mechanism:
    """An environment whose coefficients depart has those of `own`."""
    rows, count, size = fit.rows, len(fit.own), len(fit.shared) - len(fit.shape)
    everywhere = replace(shared, rows=rows).fitted(moves_shared=False)
    table = np.tile(shared.shared[:size], (count + 1, 1))
    table[:-1, : fit.own.shape[1]] += everywhere.own
    table[-1] = np.average(table[:-1], 0, shared.rows.counts)
    if own and is_changed.any():
        start = replace(
            own, shared=shared.shared, own=own.own + (own.shared - shared.shared)[:size]
        )
        changes = start.fitted(moves_shared=False).own[is_changed[is_large]]
        table[:-1][is_changed] = shared.shared[:size] + changes
    table = table.reshape(count + 1, -1, fit.width)
    coefficients = table[:, 1:] / rows.scales[:, None]
    intercepts = table[:, 0] - rows.centres @ coefficients
    if family.child.kind != "nominal":
        intercepts, coefficients = intercepts[..., 0], coefficients[..., 0]
    parents, kind = tuple(each.name for each in family.parents), family.child.kind
    return Mechanism(parents, intercepts, coefficients, np.empty(0), kind=kind, shape=shared.shape)
