"""The check for values that pile up at a floor or a ceiling."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.dataset import Columns, number_text
from dicd_cli.data.options import FEWEST_ROWS
from dicd_cli.data.sampling import (
    check_sample,
    in_blocks,
)
from dicd_cli.notes import Note, warning
from dicd_cli.wording import listed, naming, pasteable, quoted

# With fewer levels a column is a rating scale or a small count, whose ends are often common.
_PILE_LEVELS = 15

# A pile has this share of the rows, and so many times the rows of each of the nearest levels.
_PILE_SHARE = 0.05
_PILE_FACTOR = 3
_NEAREST_LEVELS = 3

_MOST_DESCRIBED = 3  # columns


def check_piles(columns: Columns, members: Sequence[Places]) -> Iterator[Note]:
    """Censoring and true zeros, at a limit that all environments share or at one's own."""
    if not columns:
        return
    blocks = in_blocks(columns, check_sample(members, len(columns)).values())
    rows = sum(block.shape[1] for block in blocks)
    # An intervention may hold a column at one value in a whole environment.
    varies = (np.fmin.reduce(block, axis=1) < np.fmax.reduce(block, axis=1) for block in blocks)
    free = [
        np.where(own[:, None], block, np.nan) for own, block in zip(varies, blocks, strict=True)
    ]
    seen = (~np.isnan(np.hstack(blocks))).sum(axis=1)
    fewest = max(_PILE_SHARE * rows, FEWEST_ROWS)
    large = [block for block in free if block.shape[1] > fewest and len(free) > 1]
    names, piles = list(columns), dict[int, str]()
    for block in (np.hstack(free), *large):
        lows, highs = (
            block == end.reduce(block, axis=1, keepdims=True) for end in (np.fmin, np.fmax)
        )
        is_tied = np.maximum(lows.sum(axis=1), highs.sum(axis=1)) >= fewest
        for column in set(np.flatnonzero(is_tied).tolist()) - piles.keys():
            if ends := _piled_ends(block[column], fewest):
                piles[column] = " and ".join(
                    f"its {end} of {number_text(value)} in {count / seen[column]:.0%}"
                    for end, value, count in ends
                )
    if piled := {names[column]: piles[column] for column in sorted(piles)}:
        facts = [f"{quoted(name)} is at {ends} of the rows" for name, ends in piled.items()]
        rest = list(piled)[_MOST_DESCRIBED:]
        more = f"; and likewise {listed(rest)}" * bool(rest)
        flag = naming("--exclude", list(piled))
        yield warning(
            "piled-values",
            f"Values pile up at a limit: {'; '.join(facts[:_MOST_DESCRIBED])}{more}. That can"
            " reverse arrows at such a column and join its neighbours, and no transform undoes it."
            " Use the uncensored values if there are any, or else distrust those edges or add"
            f" {pasteable(flag)}",
            piled,
            flag,
        )


def _piled_ends(values: Floats, fewest: float) -> list[tuple[str, float, int]]:
    levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    found = []
    for end, order in (("floor", 1), ("ceiling", -1)) * (len(levels) >= _PILE_LEVELS):
        count, *nearest = counts[::order][: 1 + _NEAREST_LEVELS].tolist()
        excess = count - _PILE_FACTOR * max(nearest)
        if count >= fewest and excess > math.sqrt(count + _PILE_FACTOR**2 * max(nearest)):
            found.append((end, float(levels[::order][0]), count))
    return found
