"""What each variable of a dataset is."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["continuous", "binary"]


@dataclass(frozen=True)
class Variable:
    """A node of the graph: one column, or a `--group` of them, which is continuous."""

    name: str
    kind: Kind
    levels: tuple[str, ...]  # a binary variable's values as the table has them, the lower first
    columns: tuple[str, ...]
    is_group: bool = False
