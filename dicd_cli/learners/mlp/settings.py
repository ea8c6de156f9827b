"""The settings of the two MLP methods. Each field is a flag of `dicd discover`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from dicd_cli.choices import check_amount
from dicd_cli.errors import InputError
from dicd_cli.learners.settings import Settings
from dicd_cli.wording import quoted

SMALLER = "choose fewer variables with --columns or narrower layers with --hidden"


@dataclass(frozen=True)
class MlpSettings(Settings):
    takes_groups: ClassVar[bool] = True

    hidden: tuple[int, ...] = ()  # the widths of the hidden layers
    invariance: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "hidden", _widths(self.hidden))
        check_amount("invariance", self.invariance)


@dataclass(frozen=True)
class RefinedMlpSettings(MlpSettings):
    hidden: tuple[int, ...] = (24,)
    invariance: float = 1.0


@dataclass(frozen=True)
class PublishedMlpSettings(MlpSettings):
    hidden: tuple[int, ...] = (10,)
    invariance: float = 0.1
    l1: float = 0.01
    l2: float = 0.01
    threshold: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_amount("l1", self.l1)
        check_amount("l2", self.l2)
        check_amount("threshold", self.threshold)


def _widths(hidden: object) -> tuple[int, ...]:
    """From a number, a sequence of numbers, or the flag's text."""
    parts = hidden if isinstance(hidden, Iterable) else [hidden]
    if isinstance(hidden, str):
        parts = hidden.split(",")
    widths = [str(part).strip() for part in parts]
    if not widths or not all(re.fullmatch("[1-9][0-9]{0,5}", width) for width in widths):
        raise InputError(
            "--hidden takes the width of each hidden layer, from 1 to 999999, such as 32 or 16,16,"
            f" not {quoted(hidden)}."
        )
    return tuple(map(int, widths))
