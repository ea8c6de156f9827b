"""The kinds of variable, and the numbers through which each acts on its effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.choices import Kind
from dicd_cli.wording import split_lag


@dataclass(frozen=True)
class Variable:
    """A node of the graph: one column, or a `--group` of them, which is continuous.

    A binary, ordinal or nominal variable has `levels`, as the table spells them, and `codes`, the
    rising numbers that stand for them in a dataset. A number stands for itself, and words for 0, 1
    and so on.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...]
    columns: tuple[str, ...]
    is_group: bool = False
    codes: tuple[float, ...] = ()
    pooled: tuple[str, ...] = ()  # the table's rare levels, for which the last level stands
    indicators: tuple[str, ...] = ()  # the table's columns that were merged into its one
    is_linear: bool = False  # of a count that acts through its value
    lag: int = 0  # of an earlier value, in steps
    baseline_of: str = ""  # the discrete variable whose trend and cluster levels it holds

    @property
    def is_given(self) -> bool:
        """Whether it is only a parent, and has no mechanism."""
        return bool(self.lag or self.baseline_of)

    @property
    def source(self) -> str:
        """The table's variable behind an earlier value or a baseline, and otherwise its name."""
        name = self.baseline_of or self.name
        return split_lag(name)[0] if self.lag else name

    @property
    def is_discrete(self) -> bool:
        return self.kind != "continuous"

    @property
    def is_worded(self) -> bool:
        """Whether its levels are other than the numbers that stand for them."""
        try:
            numbers = [float(level) for level in self.levels]
        except ValueError:
            return True
        return len(numbers) == len(self.codes) and not np.allclose(numbers, self.codes)

    @property
    def width(self) -> int:
        """Of `inputs`."""
        return len(self.levels) - 1 if self.kind == "nominal" else 1

    def with_words(self, levels: Sequence[str]) -> "Variable":
        return replace(self, levels=tuple(levels), codes=tuple(map(float, range(len(levels)))))

    def level_of(self, cells: Floats) -> Places:
        """Each cell's place among the levels. None may be a gap."""
        return np.searchsorted(self.codes, cells)

    def commonest_first(self, cells: Floats) -> "Variable":
        """For `inputs` alone, so that they do not depend on what a nominal's levels are called."""
        if self.kind != "nominal":
            return self
        masks = {code: cells == code for code in self.codes}
        codes = sorted(masks, key=lambda code: (-masks[code].sum(), masks[code].argmax()))
        return replace(self, codes=tuple(codes))

    def inputs(self, cells: Floats) -> Floats:
        """(rows, width), from one column's cells. A gap stays NaN.

        A nominal variable acts through an indicator of each level but the first, a count through
        log(1 + x) unless it `is_linear`, and any other through its value.
        """
        column = cells[:, None]
        if self.kind == "nominal":
            return np.where(np.isnan(column), np.nan, column == self.codes[1:])
        return np.log1p(column) if self.kind == "count" and not self.is_linear else column
