"""Which of a district's parameters differ between groups of rows. See `District.score`."""

from dataclasses import replace

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.model.districts import District
from dicd_cli.model.sem import LEAST_VARIANCE, solve

_MOST_ROUNDS = 6

# One mechanism that departs makes the others of its district seem to. So a round takes only those
# that gain this share of what the clearest does.
_CLEAR_SHARE = 0.25


def with_states(district: District) -> District:
    """Of a fitted district: with just those differences that are worth their penalties."""
    if district.sem.is_large:
        return district
    best = with_own_weights(district)
    for place in np.flatnonzero(best.is_hidden & best.has_free_variance):
        rivals = np.flatnonzero(best.sem.structure.adjacency[place] & best.is_saturated[place])
        means = np.average(best.sem.variances, 0, best.sem.sample.rows)
        trials = [
            _with_variances(best, np.array([x]), means[[x]], best.score) for x in (place, *rivals)
        ]
        best = min(best, *trials, key=lambda each: each.score)
    return best if (common := best.groups.common_variance) is None else _with_common(best, common)


def with_own_weights(district: District) -> District:
    """Of a fitted district: with a group's own coefficients where a mechanism departs."""
    best = district
    for _ in range(0 if len(best.groups.members) == 1 or best.sem.is_large else _MOST_ROUNDS):
        if not (changed := _worth_own(best)).any():
            break
        own = best.sem.structure.own_weights | changed
        trial = replace(best, sem=best.sem.restructured(own_weights=own)).fitted()
        if trial.score >= best.score:
            break
        best = trial
    return best


def _worth_own(district: District) -> Mask:
    """(groups, nodes): by score tests, the group in which each mechanism departs most.

    One that departs biases the shared coefficients, so that the others seem to as well.
    """
    sem, adjacency = district.sem, district.sem.structure.adjacency
    causes, effects = np.nonzero(adjacency)
    count = len(causes)
    gradients, information = sem.quadratic(causes, effects).profiled()
    gradients, information = gradients[:, :count, None], information[:, :count, :count]
    left = information - information @ solve(information.sum(axis=0), information)
    terms = gradients * solve(left * (effects == effects[:, None]), gradients, 1e-3)
    gains = terms[..., 0] @ (effects[:, None] == np.arange(len(adjacency)))
    gains[sem.structure.own_weights] = 0
    gains -= district.groups.penalty * adjacency.sum(axis=0)
    least = _CLEAR_SHARE * gains.max() * district.is_hidden.any()
    return np.asarray((gains > max(least, 0)) & (gains == gains.max(axis=0)))


def _with_variances(
    district: District, places: Places, values: Floats, needed: float = np.inf
) -> District:
    """Refitted with these the same in every group. See `Sem.fitted`."""
    variances, free = district.sem.variances.copy(), district.sem.structure.free_variances.copy()
    variances[:, places], free[:, places] = values, False
    sem = replace(district.sem.restructured(free_variances=free), variances=variances)
    return replace(district, sem=sem.fitted(needed))


def _with_common(district: District, common: Floats) -> District:
    """All members take the common variance, and those that depart most then get their own."""
    best, places = district, np.flatnonzero(district.is_member)
    for _ in range(_MOST_ROUNDS):
        trial = _with_variances(district, places, common[district.nodes[places]])
        best = min(best, trial, key=lambda each: each.score)
        found = trial.sem.noise_covariances().diagonal(0, 1, 2).clip(LEAST_VARIANCE)
        ratios = (found / trial.sem.variances)[:, places]
        misfits = trial.sem.sample.rows @ (ratios - 1 - np.log(ratios))
        kept = misfits < max(district.groups.scale_penalty, misfits.max() / 2)
        if kept.all() or not len(places := places[kept]):
            break
    return best
