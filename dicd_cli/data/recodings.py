"""The check for a column that only says again what a category says, as its code or its price does.

Categories may well determine one another, as a town does its region. One that has the same
levels under other names gets a note. A number that a category determines has no noise at all.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.dataset import Columns, Dataset
from dicd_cli.data.formulas import computed_warning
from dicd_cli.data.sampling import check_sample_size, in_blocks, random_rows
from dicd_cli.notes import Note, note
from dicd_cli.wording import MOST_NAMES_LISTED, naming, pasteable, quoted

# Rare events coincide by chance. So this many rows must repeat a level other than the commonest.
_FEWEST_ROWS = 30

# These rows rule out most pairs, which saves a pass over the rest.
_FIRST_ROWS = 100


def check_recodings(
    columns: Columns, dataset: Dataset, computed: Collection[str]
) -> Iterator[Note]:
    """Among those of the dataset's `columns` that are not known to be `computed`."""
    owners = [dataset.schema[index] for index in dataset.variable_of_column]
    if not (sources := [column for column, each in enumerate(owners) if each.levels]):
        return
    drawn = random_rows(len(dataset.cells), check_sample_size(len(owners)))
    cells = in_blocks(columns, [drawn])[0].T
    levels = np.array([len(each.levels) for each in owners])
    is_open = np.array([not (each.is_group or each.name in computed) for each in owners])
    found: dict[int, int] = {}
    for source in (column for column in sources if is_open[column]):
        is_alike = (levels == levels[source]) & (np.arange(len(owners)) > source)
        others = np.flatnonzero(is_open & (is_alike | (levels == 0)))
        for rows in (cells[:_FIRST_ROWS], cells):
            others = others[_are_determined(rows[:, others], rows[:, source])]
        for other in (n for n in others.tolist() if _is_supported(cells[:, [source, n]])):
            found[other], is_open[other] = source, False

    def described(columns: Sequence[int]) -> tuple[list[str], list[str]]:
        names = {dataset.columns[own]: dataset.columns[found[own]] for own in sorted(columns)}
        facts = [f"{quoted(name)} is a recoding of {quoted(own)}" for name, own in names.items()]
        return list(names), facts[:MOST_NAMES_LISTED]

    if numbers := [column for column in found if not levels[column]]:
        yield computed_warning(*described(numbers))
    if categories := [column for column in found if levels[column]]:
        names, facts = described(categories)
        flag = naming("--exclude", names)
        alike = f"The data cannot tell which of a pair acts. To keep one, add {pasteable(flag)}"
        yield note("recoded", f"{'; '.join(facts)}. {alike}", names, flag)


def _are_determined(cells: Floats, codes: Floats) -> Mask:
    """Which columns have at most one value at each of the codes."""
    found = np.ones(cells.shape[1], bool)
    for code in np.unique(codes[~np.isnan(codes)]):
        own = cells[codes == code]
        found &= ~(np.fmin.reduce(own) < np.fmax.reduce(own))
    return found


def _is_supported(pair: Floats) -> bool:
    """`pair` is (rows, 2), and its first column determines the second."""
    codes, values = pair[~np.isnan(pair).any(axis=1)].T
    counts = np.unique(values, return_counts=True)[1]
    return bool(len(values) - counts.max(initial=0) - len(np.unique(codes)) >= _FEWEST_ROWS)
