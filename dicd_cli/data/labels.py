"""The check for a text column that is left out, though it explains much of the others."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.dataset import Columns
from dicd_cli.data.options import FEWEST_ROWS, MOST_LABELS
from dicd_cli.data.sampling import check_sample, in_blocks, winsorised
from dicd_cli.notes import Note, warning
from dicd_cli.wording import listed, pasteable, quoted

# The share of the rows that is winsorised at each end, so that outliers decide nothing. It is
# small, since a label may mark few rows.
_CLIPPED = 0.02

# Two columns that each owe this share of their variance to a text column get a false correlation
# of as much. It must explain two columns, and the second share of them all.
_LEAST_EXPLAINED = 0.25
_LEAST_COLUMNS = 0.25


def check_text(
    text: Columns, columns: Columns, members: Sequence[Places], env_col: str | None
) -> Iterator[Note]:
    """A text column that explains much of the others is, once left out, a hidden common cause.

    They are found by forward selection, each within the strata of those before it.
    """
    drawn = check_sample(members, len(columns)).values()
    strata = np.repeat(np.arange(len(drawn)), [len(own) for own in drawn])
    values = winsorised(np.hstack(in_blocks(columns, drawn)), _CLIPPED)
    rows = np.concatenate(list(drawn))
    levels = {name: _label_codes(cells[rows]) for name, cells in text.items()}
    needed = max(2, _LEAST_COLUMNS * len(columns))
    found: dict[str, Floats] = {}
    while True:
        shares = {name: _explained(values, strata, own) for name, own in levels.items()}
        strong = [name for name, own in shares.items() if (own >= _LEAST_EXPLAINED).sum() >= needed]
        if not strong:
            break
        best = max(strong, key=lambda name: shares[name].sum())
        found[best] = shares[best]
        crossed = strata * (MOST_LABELS + 1) + levels.pop(best) + 1
        strata = np.unique(crossed, return_inverse=True)[1]
    if found:
        first, *others = found
        names = listed(compress(columns, found[first] >= _LEAST_EXPLAINED))
        more = f", and {listed(others)} much of the rest" if others else ""
        flag = ("--env-col", ",".join(filter(None, [env_col, *found])))
        yield warning(
            "left-out-text",
            f"The text column {quoted(first)} is left out, yet explains up to"
            f" {found[first].max():.0%} of the variance of {names}{more}. A hidden common cause"
            f" makes columns look linked: use {pasteable(flag)}",
            found,
            flag,
        )


def _label_codes(cells: Floats) -> Places:
    """A number for each row's label, and -1 where it has none."""
    known, codes = np.unique(cells, return_inverse=True)
    return np.where(np.isnan(cells) | (np.isfinite(known).sum() > MOST_LABELS), -1, codes)


def _explained(values: Floats, strata: Places, levels: Places) -> Floats:
    """The adjusted R² of each column on the labels, within strata."""
    has_label = levels >= 0
    crossed = strata[has_label] * len(levels) + levels[has_label]
    # As environments, the labels must keep most rows, and in strata that are large enough.
    if has_label.mean() < 0.5 or len(crossed) < FEWEST_ROWS * len(np.unique(crossed)):
        return np.zeros(len(values))
    values = values[:, has_label]
    before = _variance_within(values, strata[has_label])
    return np.where(before > 0, 1 - _variance_within(values, crossed) / before, 0.0)


def _variance_within(values: Floats, strata: Places) -> Floats:
    order = strata.argsort()
    _, starts, sizes = np.unique(strata[order], return_index=True, return_counts=True)
    values = values[:, order]
    counts = np.add.reduceat(~np.isnan(values), starts, axis=1)
    means = np.add.reduceat(np.nan_to_num(values), starts, axis=1) / counts
    squares = np.nansum((values - means.repeat(sizes, axis=1)) ** 2, axis=1)
    free = np.maximum(counts - 1, 0).sum(axis=1)
    return np.where(free >= FEWEST_ROWS - 1, squares / free, np.nan)
