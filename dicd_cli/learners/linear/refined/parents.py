"""Choosing one variable's parents: grow, then shrink, with every fit remembered.

A search meets the same parent sets again and again. A fit depends on the set alone, never on
the way to it, so what a thread happens to remember changes its speed and not its result.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats
from dicd_cli.learners.linear.refined.compilation import kernel
from dicd_cli.learners.linear.refined.hints import IS_PARENT, Bytes
from dicd_cli.learners.linear.refined.scorer import ScoreFamily, Scorer

# In a mask of the variables that may be parents. As a bit mask it keeps the whole of a hint.
ALLOWED = 0xFF

# The size of each thread's memo. A small graph has few parent sets, and needs less.
MEMO_BYTES = 1 << 25
MEMO_FAMILIES_PER_PAIR = 256


class Families(NamedTuple):
    """Parent sets with their scores."""

    rows: Bytes  # (families, variables), as `hints` describes them
    keys: NDArray[np.uint64]  # the exclusive or of the child's tag and the parents' tags
    scores: Floats


def new_families(count: int, variables: int) -> Families:
    return Families(
        np.zeros((count, variables), np.uint8), np.zeros(count, np.uint64), np.zeros(count)
    )


def new_memo(variables: int) -> Families:
    """A family is kept at its key modulo the size, until another one displaces it."""
    wanted = min(MEMO_BYTES // variables, MEMO_FAMILIES_PER_PAIR * variables**2)
    return new_families(2 ** (wanted.bit_length() - 1), variables)


@kernel
def copy_family(source: Families, source_place: int, target: Families, target_place: int) -> None:
    original, copy = source.rows[source_place], target.rows[target_place]
    for x in range(len(copy)):
        copy[x] = original[x]
    target.keys[target_place] = source.keys[source_place]
    target.scores[target_place] = source.scores[source_place]


@kernel
def choose_parents(
    scorer: Scorer,
    score_family: ScoreFamily,
    memo: Families,
    child: int,
    allowed: Bytes,
    families: Families,
    place: int,
) -> None:
    """Drop the family's parents that are not allowed, then follow its hints to a local optimum.

    A family with the key 0 has not been scored yet.
    """
    family = families.rows[place]
    tags = scorer.problem.tags[1]
    key, change = families.keys[place], -1
    if key == 0 or _has_forbidden_parent(family, allowed):
        key = scorer.problem.tags[0, child]
        for x in range(len(family)):
            family[x] &= allowed[x] & IS_PARENT
            if family[x]:
                key ^= tags[x]
    else:
        change = _most_promising(family, allowed)
        if change < 0:
            return
    while True:
        if change >= 0:
            family[change] = ~family[change] & IS_PARENT
            key = families.keys[place] ^ tags[change]
        slot = _slot(memo, key)
        if memo.keys[slot] != key:
            memo.scores[slot] = score_family(scorer, child, family, memo.rows[slot])
            memo.keys[slot] = key
        if (
            change < 0
            or memo.scores[slot] < families.scores[place] - scorer.problem.prices.tolerance
        ):
            copy_family(memo, slot, families, place)
        else:
            # Undo the change. Its hint is spent, here and in the memo.
            family[change] ^= IS_PARENT
            slot = _slot(memo, families.keys[place])
            if memo.keys[slot] == families.keys[place]:
                memo.rows[slot, change] &= IS_PARENT
        change = _most_promising(family, allowed)
        if change < 0:
            return


@kernel
def _slot(memo: Families, key: np.uint64) -> int:
    return int(np.int64(key) & (len(memo.keys) - 1))


@kernel
def _has_forbidden_parent(family: Bytes, allowed: Bytes) -> bool:
    found = np.uint8(0)
    for x in range(len(family)):
        found = np.uint8(found | (family[x] & ~allowed[x]))
    return bool(found & IS_PARENT)


@kernel
def _most_promising(family: Bytes, allowed: Bytes) -> int:
    """The allowed variable with the highest hint, or -1."""
    highest = np.uint8(0)
    for x in range(len(family)):
        highest = max(highest, np.uint8(family[x] & allowed[x]))
    if highest > IS_PARENT:
        for x in range(len(family)):
            if family[x] & allowed[x] == highest:
                return x
    return -1
