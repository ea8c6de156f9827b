"""The bounded, seeded share of a table's rows that the checks look at."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.sampling import even_quota

# The rows of a sample: enough to measure a skew or a correlation to about 0.02, and in a wide
# table fewer, so that it has about this many cells.
MOST_ROWS = 4000
LEAST_ROWS = 600
CELLS = 200_000

# What an environment gives to a sample. Where there are too many for that, some are drawn.
ROWS_AN_ENVIRONMENT = 40


def sample_size(columns: int) -> int:
    return max(LEAST_ROWS, min(MOST_ROWS, CELLS // max(columns, 1)))


def draw_rows(
    rows_of: Sequence[Places], columns: int, including: Collection[int] = ()
) -> dict[int, Places]:
    """Like numbers of rows from each environment drawn, by its place. `including` are drawn."""
    rng = np.random.default_rng(0)
    size = sample_size(columns)
    drawn = rng.permutation(len(rows_of))[: size // ROWS_AN_ENVIRONMENT].tolist()
    quota = even_quota([len(rows_of[place]) for place in drawn], size)
    return {place: _some(rows_of[place], quota, rng) for place in sorted({*drawn, *including})}


def gather(columns: Iterable[Floats], rows: Places) -> Floats:
    """(columns, rows)"""
    return np.array([values[rows] for values in columns])


def quantile(ordered: Floats, share: float) -> Floats:
    """Of each line of an array that is sorted along its last axis."""
    return ordered[..., round(share * (ordered.shape[-1] - 1))]


def _some(rows: Places, count: int, rng: np.random.Generator) -> Places:
    return rows if len(rows) <= count else np.sort(rng.choice(rows, count, replace=False))
