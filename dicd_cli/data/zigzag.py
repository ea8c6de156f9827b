"""Numbers that are codes with no order, which shows where other columns zigzag along them."""

from collections.abc import Sequence

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.data.centring import centred_within
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import FEWEST_ROWS
from dicd_cli.data.ratings import off_scale_codes
from dicd_cli.data.sampling import STANDARD_ERRORS, check_sample_size, random_rows, winsorised

# Both a rise and a fall must be so many standard deviations. A long table shows slight ones along
# any rating, where two paths of opposite sign meet.
_SIZEABLE = 0.4

# They must also be this share of the strongest trend in any other column. Beside a trend, a turn
# is a curve along an order.
_SHARE_OF_TREND = 0.5

# The share of the rows that is winsorised at each end, so that outliers decide nothing.
_CLIPPED = 0.02

_MOST_COLUMNS = 300  # Of a wider table only so many are evidence, to bound the time.


def unordered_codes(dataset: Dataset, names: Sequence[str]) -> list[str]:
    """Among these ordinal variables.

    An effect of a nominal variable may zigzag along another. So the clearest is found first, and
    the rest are judged within its levels, as all are within environments.
    """
    if not names:
        return []
    rows = random_rows(len(dataset.cells), check_sample_size(len(dataset.columns)))
    columns = {name: cells[rows] for name, cells in dataset.by_column().items()}
    known = [each.name for each in dataset.schema if each.kind == "nominal"]
    others = np.array([name for name in columns if name not in known], object)
    others = others[:: -(-len(others) // _MOST_COLUMNS)]
    found: list[str] = []
    with np.errstate(all="ignore"):  # An empty level gives NaN, which passes no threshold.
        values = winsorised(np.array([columns[name] for name in others]), _CLIPPED)
        values = centred_within(values, dataset.environment_of_row[rows].astype(float))
        values /= np.sqrt(np.nansum(values**2, axis=1) / np.isfinite(values).sum(axis=1))[:, None]
        for name in known:
            values = centred_within(values, columns[name])
        while True:
            seen, filled = np.isfinite(values) * 1.0, np.nan_to_num(values)
            scores = {n: _zigzag(filled, seen, columns[n], others != n) for n in names}
            if not (names := [name for name in names if scores[name] > STANDARD_ERRORS]):
                break
            found.append(names.pop(int(np.argmax([scores[name] for name in names]))))
            values = centred_within(values, columns[found[-1]])
        # A code for "don't know" is out of order too, and is for the check of missing codes.
        numbered = (v.name for v in dataset.schema if v.kind == "ordinal" and not v.is_worded)
        coded = dict(off_scale_codes({name: columns[name] for name in numbered})) if found else {}
    return [name for name in found if name not in coded]


def _zigzag(values: Floats, seen: Floats, codes: Floats, is_other: Mask) -> float:
    """The z-score that both a sizeable rise and a sizeable fall of another line's mean reach.

    `values` and `seen` are 0 in the gaps.
    """
    is_level = (codes[:, None] == np.unique(codes[~np.isnan(codes)])).astype(float)
    counts = (seen @ is_level)[is_other]  # (lines, levels)
    means = np.where(counts >= FEWEST_ROWS, (values @ is_level)[is_other] / counts, np.nan)
    earlier, later = np.triu_indices(is_level.shape[1], 1)
    steps = means[:, later] - means[:, earlier]
    scores = steps / np.sqrt(1 / counts[:, earlier] + 1 / counts[:, later])

    def clearest(least: float) -> Floats:
        sizeable = np.where(np.abs(steps) >= least, scores, 0)
        rises, falls = sizeable.max(axis=1, initial=0), -sizeable.min(axis=1, initial=0)
        return np.asarray(np.minimum(rises, falls))

    is_trend = (clearest(_SIZEABLE) <= STANDARD_ERRORS)[:, None] & (abs(scores) > STANDARD_ERRORS)
    trend = np.abs(steps[is_trend]).max(initial=0)
    return float(clearest(max(_SIZEABLE, _SHARE_OF_TREND * trend)).max(initial=0))
