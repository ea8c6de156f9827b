"""The check for rows that stand more than once, as after a join or when a file is appended twice.

Rows of a few discrete columns coincide by chance, so a copy counts only where the row is rare.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import COPIES
from dicd_cli.data.sampling import mixed
from dicd_cli.data.series import labels_of
from dicd_cli.notes import Note, warning
from dicd_cli.wording import pasteable

Hashes = NDArray[np.uint64]

# This share of copies among the rows inflates a test statistic by about twice as much.
_HARMFUL_SHARE = 0.05

# So many different rows must have a copy. If each of the second number stands a multiple of k
# times, that is chance at most once in 2²⁰ times, however common the rows are.
_FEWEST_REPEATED = 5
_FEWEST_MULTIPLES = 20

# A row is rare if chance would give it this many copies at most.
_RARE = 0.01

# The columns of a wide table are taken in so many runs, to bound the time.
_MOST_RUNS = 32


def check_repeats(dataset: Dataset, computed: Collection[str]) -> Iterator[Note]:
    """The `computed` columns agree wherever their sources do, and so are no evidence.

    Nor are those that are constant within clusters. Rows at different times are no copies.
    """
    skipped = {*computed, *dataset.constants}
    columns = [values for name, values in dataset.by_column().items() if name not in skipped]
    if dataset.times is not None or not columns:
        return
    rows = len(dataset.cells)
    # Of a row in a sample, only this share of the copies is there too.
    sampled = rows / dataset.rows_used
    fewest = _HARMFUL_SHARE * sampled * rows
    parts: list[Hashes] = []
    hashes = np.zeros(rows, np.uint64)
    for run in np.array_split(np.arange(len(columns)), min(len(columns), _MOST_RUNS)):
        parts.append(_hashes(columns, run.tolist()))
        hashes += parts[-1]
        if np.count_nonzero(np.diff(np.sort(hashes)) == 0) < fewest:
            return
    _, firsts, counts = np.unique(hashes, return_index=True, return_counts=True)
    expected = _chance_copies([part[firsts] for part in parts], counts)
    if len(counts) < _FEWEST_MULTIPLES or np.gcd.reduce(counts) == 1:
        copies = counts[(expected < _RARE) & (counts > 1)] - 1
        if copies.sum() < fewest or len(copies) < max(_FEWEST_REPEATED, expected.clip(max=1).sum()):
            return
    fact = f"Each row stands {counts[0]:,} times"
    if counts.min() < counts.max():
        of = f"{rows:,} {'sampled ' * dataset.is_sampled}rows"
        fact = f"{rows - len(counts):,} of the {of} repeat another in every column used"
    # The flag merges the copies within an environment, and so too the rows that agree by chance.
    left = labels_of(dataset.environment_of_row, hashes.view(np.intp)).max() + 1 - len(counts)
    is_mended = left < fewest and expected.clip(max=1).mean() < _HARMFUL_SHARE
    flag = ("--cluster", COPIES) if is_mended and not dataset.settings.cluster else ()
    yield warning(
        "repeated-rows",
        f"{fact}, as after a join. Copies count as new evidence, so chance passes for dependence."
        " Keep one of each, as with pandas' drop_duplicates() or R's unique()"
        + (f", or add {pasteable(flag)}" if flag else "."),
        flag=flag,
    )


def _hashes(columns: Sequence[Floats], chosen: Sequence[int]) -> Hashes:
    total = np.zeros(len(columns[0]), np.uint64)
    for column in chosen:
        # Both -0 and NaN have more than one pattern of bits.
        cells = np.where(np.isnan(columns[column]), np.inf, columns[column] + 0.0)
        total += mixed(mixed(cells.view(np.uint64)) + np.uint64(column))
    return total


def _chance_copies(parts: Sequence[Hashes], counts: Places) -> Floats:
    """For each different row, given the hashes of its parts and how often it stands.

    It is the most that either of two models expects: all parts are independent, or one part is
    independent of the rest. The second sees that columns agree because they depend on one another.
    """

    def alike(keys: Hashes) -> Floats:
        """How many other rows share the key, copies aside."""
        owner = np.unique(keys, return_inverse=True)[1]
        return np.asarray(np.bincount(owner, counts)[owner] - counts, float)

    rows, whole = counts.sum(), np.sum(parts, axis=0)
    independent, expected = np.full(len(counts), float(rows)), np.zeros(len(counts))
    for part in parts:
        share = (alike(part) + 1) / (rows - counts + 2)
        independent *= share
        expected = np.maximum(expected, alike(whole - part) * share / (1 - share))
    return np.asarray(np.maximum(expected, independent))
