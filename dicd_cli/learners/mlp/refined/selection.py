"""The final choice of each variable's parents: stepwise selection by score tests.

One test serves both ways. A variable is added if the fit of the family calls for it, and a parent
is dropped if a fit without it does not.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Mask
from dicd_cli.graph.algorithms import descendants
from dicd_cli.learners.mlp.refined.families import Family, FamilyFit, Parents, Scorer

# They bound the time. The last rounds only drop, so that no addition stays unchecked.
ROUNDS = 10
ADDING_ROUNDS = 7

# The k-th parent among m candidates is tested at the level LEVEL × k² / (m + 1 − k). One k is the
# prior odds of a parent, as in Benjamini and Gavrilov's forward selection (2009). The other is for
# the effects, which are the smaller the more parents share them. Tuned: false edges against missed.
LEVEL = 0.002
MAX_LEVEL = 0.1

# The weakest parents are in doubt, as many as have this importance together. They are dealt over
# so many refits. Tuned: a correlate of the parents can seem this important.
DOUBTED_IMPORTANCE = 0.4
REFITS = 6

# A round adds one parent to a family, and one more for so many that it has.
PARENTS_AN_ADDITION = 4

# A parent is marginal with less than so many times the evidence that it needed.
MARGINAL_EVIDENCE = 3.0


class Selected(NamedTuple):
    parents: Parents
    fits: list[FamilyFit]  # by child, of a family with at least those parents
    marginal: Sequence[int] = ()  # by child, the number of its parents that only just passed


def select(scorer: Scorer, start: Parents) -> Iterator[Selected]:
    """Yields the graph after each round's drops."""
    is_allowed = scorer.sample.is_allowed
    parents = Parents(map(set, start))
    is_untried = is_allowed.copy()
    for number in range(1, ROUNDS + 1):
        stage, families = f"Selecting, round {number}", parents.families()
        reaches = descendants(parents.adjacency())
        possible = (is_allowed & ~reaches.T).sum(0)
        absent = Parents.of(
            is_untried & ~reaches.T & ~parents.adjacency() & (number <= ADDING_ROUNDS)
        )
        fits = scorer.test(dict(zip(families, absent, strict=True)), stage)
        refits = [_refits(*each) for each in zip(families, fits, strict=True)]
        scorer.test({family: own for each in refits for family, own in each.items()}, stage)

        offers, marginal = [], []
        for child, (own, fit) in enumerate(zip(parents, fits, strict=True)):
            to_stay, to_join = (_bar(len(own) + more, possible[child]) for more in (0, 1))
            tested = [{p: scorer.fits[f].evidence[p] for p in x} for f, x in refits[child].items()]
            # Only one refit drops its parents, since two may stand in for each other.
            worst = min(tested, key=lambda each: min(each.values()), default={})
            own -= {parent for parent, evidence in worst.items() if evidence <= to_stay}
            doubted = (each[parent] for each in tested for parent in own & each.keys())
            marginal.append(sum(evidence < MARGINAL_EVIDENCE * to_stay for evidence in doubted))
            best = sorted(absent[child], key=fit.evidence.__getitem__, reverse=True)
            best = best[: 1 + len(own) // PARENTS_AN_ADDITION]
            offers += [(fit.evidence[p], p, child) for p in best if fit.evidence[p] > to_join]
        yield Selected(Parents(map(set, parents)), fits, marginal)
        for _, parent, child in sorted(offers, reverse=True):
            if _join(reaches, parent, child):
                parents[child].add(parent)
                is_untried[parent, child] = False
        if parents.families() == families:
            return


def _bar(parents: int, possible: int) -> float:
    """The −2 log p that the last of so many parents needs."""
    level = min(LEVEL * max(parents, 1) ** 2 / max(possible + 1 - parents, 1), MAX_LEVEL)
    return -2 * math.log(level)


def _refits(family: Family, fit: FamilyFit) -> dict[Family, set[int]]:
    """The family without each set of its doubted parents, with that set."""
    ranked = sorted(set(family.parents) - fit.required, key=fit.importances.__getitem__)
    totals = np.cumsum([max(fit.importances[parent], 0) for parent in ranked])
    doubted = ranked[: max(REFITS, totals.searchsorted(DOUBTED_IMPORTANCE))]
    sets = (set(doubted[first::REFITS]) for first in range(min(REFITS, len(doubted))))
    return {Family.of(family.child, set(family.parents) - own): own for own in sets}


def _join(reaches: Mask, cause: int, effect: int) -> bool:
    """Add an edge to the transitive closure, unless it would close a cycle."""
    if reaches[effect, cause]:
        return False
    above, below = reaches[:, cause].copy(), reaches[effect].copy()
    above[cause] = below[effect] = True
    reaches[above] |= below
    return True
