"""Empty cells for a simulated table. All three patterns are missing at random."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dicd_cli import choices
from dicd_cli.arrays import Mask
from dicd_cli.errors import InputError
from dicd_cli.wording import counted

# For --gaps-by values: the share of the columns that stay complete, and decide the others' gaps.
COMPLETE_SHARE = 0.25
# In the log odds of a gap, for one deviation of such a column's ranks. Strong enough that the
# complete rows are a plainly biased sample.
VALUE_EFFECT = 1.5


@dataclass(frozen=True)
class Gaps:
    """`share` is of the cells, or by site of the columns."""

    share: float
    by: choices.GapsBy

    def __post_init__(self) -> None:
        choices.check_share("gaps", self.share)
        choices.check_choice("gaps_by", self.by, choices.GapsBy)
        if self.share == 1 and self.by != "site":
            raise InputError("--gaps 1 would empty every cell. Give a share below 1, such as 0.15.")

    def applied(
        self, data: pd.DataFrame, sizes: list[int], rng: np.random.Generator
    ) -> pd.DataFrame:
        """`data` has no column of environments, and `sizes` counts the rows of each in turn."""
        if not self.share:
            return data
        if self.by == "chance":
            empty = rng.random(data.shape) < self.share
        elif self.by == "values":
            empty = _by_values(data, self.share, rng)
        else:
            empty = _by_site(data.shape[1], sizes, self.share, rng)
        whole = dict.fromkeys(data.select_dtypes("integer"), "Int64")
        return data.astype(whole).mask(empty)


def _by_values(data: pd.DataFrame, share: float, rng: np.random.Generator) -> Mask:
    """A column's gaps are likelier where one of the complete columns is high."""
    rows, columns = data.shape
    complete, others = np.split(rng.permutation(columns), [max(1, round(COMPLETE_SHARE * columns))])
    if share * columns >= len(others):
        raise InputError(
            f"--gaps-by values keeps {counted(len(complete), 'column')} of {columns:,} complete,"
            f" so --gaps must be below {len(others) / columns:.3g}, not {share:g}."
        )
    ranks = data.iloc[:, complete].rank(pct=True)
    scores = ((ranks - ranks.mean()) / ranks.std()).fillna(0).to_numpy()
    empty = np.zeros(data.shape, bool)
    for turn, column in enumerate(others):
        odds = VALUE_EFFECT * scores[:, turn % len(complete)] + rng.logistic(size=rows)
        empty[:, column] = odds > np.quantile(odds, 1 - share * columns / len(others))
    return empty


def _by_site(columns: int, sizes: list[int], share: float, rng: np.random.Generator) -> Mask:
    """The absent columns are dealt out to the environments in turn."""
    if len(sizes) == 1:
        raise InputError(
            "--gaps-by site has no meaning in one environment. Use --environments 2 or more."
        )
    absent = rng.choice(columns, max(1, round(share * columns)), replace=False)
    lacks = np.zeros((len(sizes), columns), bool)
    lacks[np.resize(rng.permutation(len(sizes)), len(absent)), absent] = True
    return np.repeat(lacks, sizes, axis=0)
