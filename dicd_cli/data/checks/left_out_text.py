"""A text column that explains much of the others. Left out, it is a hidden common cause."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.checks.sample import draw_rows, gather, quantile
from dicd_cli.data.findings import Finding
from dicd_cli.data.options import FEWEST_ROWS, MOST_LABELS
from dicd_cli.data.usable import Columns
from dicd_cli.wording import listed, pasteable, quoted

# Two columns that each owe it this share of their variance get a false correlation of as much.
LEAST_EXPLAINED = 0.25

# It must explain two columns, and this share of them all.
LEAST_COLUMNS = 0.25

# The share of rows at each end that is drawn in, so that outliers decide nothing.
_CLIPPED = 0.02


def find_left_out_text(
    text: pa.Table,
    used_rows: Places,
    numbers: Columns,
    rows_of: Sequence[Places],
    env_cols: Sequence[str],
) -> Finding | None:
    """The one that explains most, then any that explains much of what is left, and so on.

    `used_rows` are the places in `text` of the rows of `numbers`.
    """
    if not text.num_columns or len(numbers) < 2:
        return None
    drawn = list(draw_rows(rows_of, len(numbers)).values())
    rows = np.concatenate(drawn)
    homes = np.repeat(np.arange(len(drawn)), [len(own) for own in drawn])
    values = _scaled(gather(numbers.values(), rows))
    levels = {name: _levels(text[name], used_rows[rows]) for name in text.column_names}
    needed = max(2, LEAST_COLUMNS * len(numbers))
    found: dict[str, Floats] = {}
    while True:
        shares = {name: _explained(values, homes, own) for name, own in levels.items()}
        strong = [name for name, own in shares.items() if (own >= LEAST_EXPLAINED).sum() >= needed]
        if not strong:
            return _finding(found, list(numbers), env_cols) if found else None
        best = max(strong, key=lambda name: shares[name].sum())
        found[best] = shares[best]
        homes = np.unique(homes * (MOST_LABELS + 1) + levels.pop(best) + 1, return_inverse=True)[1]


def _finding(shares: dict[str, Floats], columns: Sequence[str], env_cols: Sequence[str]) -> Finding:
    best, *others = shares
    names = [
        name for name, own in zip(columns, shares[best], strict=True) if own >= LEAST_EXPLAINED
    ]
    more = f", and {listed(others)} much of the rest" if others else ""
    remedy = ("--env-col", ",".join([*env_cols, *shares]))
    return Finding(
        "left-out-text",
        tuple(shares),
        remedy,
        f"The text column {quoted(best)} is left out, yet explains up to {shares[best].max():.0%}"
        f" of the variance of {listed(names)}{more}. A hidden common cause makes columns look"
        f" linked: use {pasteable(remedy)}",
    )


def _scaled(values: Floats) -> Floats:
    ordered = np.sort(values)
    low, high = quantile(ordered, _CLIPPED)[:, None], quantile(ordered, 1 - _CLIPPED)[:, None]
    return (np.clip(values, low, high) - low) / np.where(high > low, high - low, 1)


def _levels(column: pa.ChunkedArray, rows: Places) -> Places:
    """A number for each row's label, and -1 where it has none."""
    labels = pc.utf8_trim_whitespace(column.take(rows))
    known = labels.filter(pc.not_equal(labels, "")).unique()
    if len(known) > MOST_LABELS:
        return np.full(len(rows), -1)
    levels: Places = pc.index_in(labels, known).fill_null(-1).to_numpy().astype(np.intp)
    return levels


def _explained(values: Floats, homes: Places, levels: Places) -> Floats:
    """The adjusted share of each column's variance within environments that the labels explain."""
    has_label = levels >= 0
    cells = homes[has_label] * len(levels) + levels[has_label]
    # As environments, the labels must keep most rows, and in groups that are large enough.
    if has_label.mean() < 0.5 or len(cells) < FEWEST_ROWS * len(np.unique(cells)):
        return np.zeros(len(values))
    values = values[:, has_label]
    before = _variance_within(values, homes[has_label])
    return np.where(before > 0, 1 - _variance_within(values, cells) / before, 0.0)


def _variance_within(values: Floats, group_of_row: Places) -> Floats:
    order = group_of_row.argsort()
    _, starts, counts = np.unique(group_of_row[order], return_index=True, return_counts=True)
    values = values[:, order]
    means = np.add.reduceat(values, starts, axis=1) / counts
    squares: Floats = ((values - means.repeat(counts, axis=1)) ** 2).sum(axis=1)
    return squares / (len(order) - len(counts))
