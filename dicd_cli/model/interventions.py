"""Arrows that an environment directs: it moves the cause, and the effect follows.

Say that an environment moves X by Δ, for which Y's mechanism predicts a move of F > 0, and that Y
moves by F + s. Each is in standard deviations of that variable's noise. Then s tells what happened:

    X was moved, and causes Y                           s = 0
    X was moved, and is no cause of Y                   s = −F
    Y was moved, and causes X                           s = Δ² / F
    a hidden cause was moved, and acts alike on both    s ≥ min(F / 2, Δ² / 3F)

The first two hold for curves as for lines, and the others nearly so. The environment is thus an
instrument for X, provided that it acts on little else. Both variables must be continuous.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from dicd_cli.arrays import Floats, Mask
from dicd_cli.choices import Links
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import FEWEST_ROWS
from dicd_cli.data.sampling import even_sample
from dicd_cli.data.steps import select_rows
from dicd_cli.deadlines import paced
from dicd_cli.model.estimation import SAMPLE_ROWS, fit_regressions
from dicd_cli.model.fitted import FittedModel, node_values
from dicd_cli.model.regression import weighted_median
from dicd_cli.model.shifts import LEVEL

# Real sites differ a little in everything, so only a move of a whole standard deviation counts.
# The effect must follow by half as much. A hidden cause of several variables joins them in
# triangles, and its best proxy passes for their cause: there each alternative must be that half
# further off, and no arrow is turned round.
_LEAST_MOVE = 1.0

# The environment may move this share of the variables by half as much, or one in a narrow table.
_RIVAL_SHARE = 0.2

# The chance that any environment rules out an alternative that is true.
_LEVEL = 0.01

# Bounds on the work: the environments that are tried for one cause, the rows of each over which F
# is averaged, the rows for a second fit, and the edges that are tried the other way round.
_MOST_ENVIRONMENTS, _MOVED_ROWS, _REFITTED_ROWS, _MOST_SUSPECTS = 3, 200, 2000, 10

Ends = tuple[str, str]


class Design(NamedTuple):
    """What is known of the environments."""

    targeted: Mask  # (variables, environments), the interventions that the user knows
    shifts_are_rare: bool


class _Response(NamedTuple):
    """Of one effect to one move."""

    excess: float  # s
    predicted: float  # F
    if_reversed: float  # Δ² / F
    error: float  # by how much s must differ from a value to rule it out
    in_triangle: bool

    @property
    def follows(self) -> bool:
        """Whether s is nearer to 0 than to −F, F or Δ² / F, and rules out both alternatives."""
        s, follow, reverse, error, in_triangle = self
        is_near = -follow / 2 < s < min(follow, reverse) / 2
        extra = in_triangle * _LEAST_MOVE / 2
        follows = s + follow > max(error, _LEAST_MOVE / 2 + extra)
        return is_near and follows and reverse - s > max(error, extra)


def directing_environments(
    model: FittedModel,
    dataset: Dataset,
    links: Links,
    edges: Collection[Ends],
    design: Design,
    refitted_rows: int = _REFITTED_ROWS,
) -> dict[Ends, str]:
    """For those of the edges that have one.

    A line serves better far outside the other environments' range, and a curve within it. So an
    effect that does not follow by the model's own kind of link is tried with the other.
    """
    moves = _Moves(model, dataset, design)
    edges = list(filter(moves.is_continuous, edges))
    edges = [ends for ends in edges if moves.is_sparse[moves.places[ends[0]]].any()]
    found = dict(moves.directing(edges))
    parents = {name: mechanism.parents for name, mechanism in model.mechanisms.items()}
    effects = {b: parents[b] for a, b in edges if (a, b) not in found}
    if effects and not dataset.groups:
        other_links: Links = "linear" if links == "curved" else "curved"
        other = _refitted(model, effects, dataset, other_links, refitted_rows)
        found = dict(_Moves(other, dataset, design).directing(edges)) | found

    # A steep curve widens its effect as it moves it, and the inverse curve then seems invariant
    # too. But only what is moved itself departs given its Markov blanket.
    widened = {
        (cause, effect): environment
        for (cause, effect), environment in found.items()
        if model.estimates[cause].shifts.noise.departs[environment]
    }
    if widened:
        blankets = {cause: _blanket(cause, parents) for cause, _ in widened}
        given_blanket = _refitted(model, blankets, dataset, "curved", refitted_rows).estimates
        for ends, environment in widened.items():
            if not given_blanket[ends[0]].shifts.any[environment]:
                del found[ends]
    return {ends: model.environments[environment] for ends, environment in found.items()}


def arrows_to_reverse(
    model: FittedModel, dataset: Dataset, links: Links, edges: Collection[Ends], design: Design
) -> Iterator[Ends]:
    """Those of the edges whose reverse an environment directs. Reversing all makes no cycle."""
    moves = _Moves(model, dataset, design)
    edges = list(filter(moves.is_continuous, edges))
    suspects = [ends for ends in edges if moves.of_both(ends) and not moves.in_triangle(ends)]
    suspects.sort(key=moves.of_both, reverse=True)
    for cause, effect in suspects[:_MOST_SUSPECTS]:
        parents = {name: own.parents for name, own in model.mechanisms.items()}
        others = tuple(name for name in parents[effect] if name != cause)
        turned = {cause: (*parents[cause], effect), effect: others}
        try:
            TopologicalSorter(parents | turned).prepare()
        except CycleError:
            continue
        # A small sample screens the many suspects, but may not overrule the search.
        for rows in (_REFITTED_ROWS, SAMPLE_ROWS)[: 1 + (len(dataset.values) > _REFITTED_ROWS)]:
            other = _refitted(model, turned, dataset, links, rows)
            if not directing_environments(other, dataset, links, [(effect, cause)], design, rows):
                break
        else:
            model = other
            yield cause, effect


def _blanket(name: str, parents: Mapping[str, Sequence[str]]) -> list[str]:
    families = ((child, *own) for child, own in parents.items() if name in (child, *own))
    return [other for other in dict.fromkeys(chain(*families)) if other != name]


def _refitted(
    model: FittedModel,
    parents: Mapping[str, Sequence[str]],
    dataset: Dataset,
    links: Links,
    size: int,
) -> FittedModel:
    """With these mechanisms fitted anew, on a sample of this size."""
    rows = even_sample(dataset.environment_of_row, size)
    sample = replace(
        select_rows(dataset, rows),
        known_moments=dataset.moments,
        known_completions=dataset.completions[:, rows] if dataset.has_gaps else None,
    )
    new = fit_regressions(parents, sample, links)
    mechanisms = {**model.mechanisms, **new.mechanisms}
    return replace(model, mechanisms=mechanisms, estimates={**model.estimates, **new.estimates})


class _Moves:
    """How far each environment moves each variable, given its parents."""

    def __init__(self, model: FittedModel, dataset: Dataset, design: Design) -> None:
        self._model, self._dataset = model, dataset
        self._targeted, self._shifts_are_rare = design
        self.places = {name: place for place, name in enumerate(dataset.variables)}
        tests = [model.estimates[name].shifts.mean for name in self.places]
        # (variables, environments), and 0 where it may be chance.
        self._moves: Floats = np.array([np.where(each.departs, each.size, 0) for each in tests])
        self._moves[[each.is_given for each in dataset.schema]] = 0
        sizes, count = np.abs(self._moves), len(dataset.variables) - len(dataset.given)
        most = int(max(1, _RIVAL_SHARE * count))
        too_many = np.sort(sizes, axis=0)[-most - 2] if most + 1 < count else 0
        # (variables, environments), the rows that count.
        self._counts = dataset.moments.counts * [model.estimates[x].share for x in self.places]
        is_large = (sizes > _LEAST_MOVE) & (self._counts >= FEWEST_ROWS)
        self.is_sparse: Mask = is_large & ((too_many < sizes / 2) | self._targeted)

    def is_continuous(self, names: Sequence[str]) -> bool:
        return not any(self._dataset.schema[self.places[name]].is_discrete for name in names)

    def in_triangle(self, ends: Ends) -> bool:
        return bool(self._neighbours[ends[0]] & self._neighbours[ends[1]])

    @cached_property
    def _neighbours(self) -> dict[str, set[str]]:
        found = {name: set(own.parents) for name, own in self._model.mechanisms.items()}
        for name, own in self._model.mechanisms.items():
            for parent in own.parents:
                found[parent].add(name)
        return found

    def of_both(self, ends: Ends) -> float:
        """The largest move that shows at both ends, as one does where the arrow is reversed."""
        places = [self.places[name] for name in ends]
        sizes = np.abs(self._moves[places])
        return float((sizes * (sizes.all(axis=0) & self.is_sparse[places].any(axis=0))).max())

    def directing(self, edges: Sequence[Ends]) -> Iterator[tuple[Ends, int]]:
        mechanisms, wanted = self._model.mechanisms, set(edges)
        for cause in paced(dict.fromkeys(cause for cause, _ in edges)):
            effects = [
                name for name in self._neighbours[cause] if cause in mechanisms[name].parents
            ]
            effects = sorted(
                (x for x in effects if self.is_continuous([x])), key=self.places.__getitem__
            )
            for environment in self._moving(cause):
                responses = dict(self._responses(cause, effects, environment))
                # Were the cause only a proxy of what was moved, most effects would overshoot.
                close = sum(each.excess < each.if_reversed / 3 for each in responses.values())
                for effect, response in responses.items() if 2 * close > len(responses) else ():
                    is_wanted = (cause, effect) in wanted
                    is_wanted = is_wanted and response.follows and self._is_invariant(effect)
                    if is_wanted and self._level_moves(effect, environment):
                        wanted.remove((cause, effect))
                        yield (cause, effect), environment

    def _moving(self, cause: str) -> list[int]:
        """The environments that move it most, and none of its neighbours by half as much."""
        place = self.places[cause]
        sizes = np.abs(self._moves[[place, *map(self.places.__getitem__, self._neighbours[cause])]])
        is_alone = (sizes[1:].max(axis=0) < sizes[0] / 2) | self._targeted[place]
        found = np.flatnonzero(self.is_sparse[place] & is_alone).tolist()
        return sorted(found, key=lambda each: -sizes[0, each])[:_MOST_ENVIRONMENTS]

    def _is_invariant(self, name: str) -> bool:
        """Roughly and in most environments, given its parents. Of two, each mirrors the other.

        Where shifts are common, chance alone often does as well. There it must not shift at all.
        """
        place = self.places[name]
        if not self._shifts_are_rare:
            return not self._moves[place, ~self._targeted[place]].any()
        is_moved = np.abs(self._moves[place]) > _LEAST_MOVE / 2
        return len(is_moved) <= 2 or bool(is_moved.mean() < 1 / 2)

    def _level_moves(self, name: str, environment: int) -> bool:
        """With no parents given. A false edge may only cancel another, and leave it unmoved.

        It is held against the others' median, since any one of them may have moved it far.
        """
        moments, columns = self._dataset.moments, self._dataset.columns_of(name)
        counts = self._counts[self.places[name]]
        others = counts * (np.arange(len(counts)) != environment)
        means = moments.means[:, columns]
        gaps = means[environment] - [weighted_median(each, others) for each in means.T]
        variances = moments.variances[environment, columns] / counts[environment] + 1 / others.sum()
        return bool((np.abs(gaps) > -ndtri(LEVEL / 2) * np.sqrt(variances)).any())

    def _responses(
        self, cause: str, effects: Sequence[str], environment: int
    ) -> Iterator[tuple[str, _Response]]:
        model, dataset = self._model, self._dataset
        rows = np.flatnonzero(dataset.environment_of_row == environment)[:_MOVED_ROWS]
        shared = np.full(len(rows), -1)
        columns = dict(zip(dataset.columns, dataset.values[rows].T, strict=True))
        moved = node_values(columns, shared, model.projections)
        move, spreads = (
            self._moves[self.places[cause], environment],
            model.mechanisms[cause].deviations,
        )
        unmoved = {**moved, cause: moved[cause].copy()}
        unmoved[cause][:, 0] -= move * spreads[-1]
        wider = max(spreads[environment] / spreads[-1], 1)
        for effect in effects:
            place, deviations = self.places[effect], model.mechanisms[effect].deviations
            counts = self._counts[place]
            if self._targeted[place, environment] or not 0 < counts[environment] < counts.sum():
                continue
            after, before = (model.predictors(effect, each, shared) for each in (moved, unmoved))
            if not (follow := (after - before).mean() / deviations[-1]):
                continue
            # What the other environments' level and the slope add to the variance of s.
            common = 1 / (counts.sum() - counts[environment])
            common += move**2 / (counts @ np.square(spreads[:-1] / spreads[-1]))
            own = (deviations[environment] / deviations[-1]) ** 2 / counts[environment]
            # An effect that many environments move may land on its prediction by chance.
            moves = np.nan_to_num(model.estimates[effect].shifts.mean.size)
            scatter = np.quantile(moves**2, 0.75, method="lower")
            error = -ndtri(_LEVEL / len(counts)) * np.sqrt(own + common + scatter)
            excess = moves[environment] * np.sign(follow)
            reverse, joined = (move / wider) ** 2 / abs(follow), self.in_triangle((cause, effect))
            yield effect, _Response(excess, abs(follow), reverse, error, joined)
