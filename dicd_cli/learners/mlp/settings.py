"""The settings of the two MLP methods. Each field is a flag of `dicd discover`."""

from dataclasses import dataclass

from dicd_cli.choices import check_amount, check_share, parse_sizes
from dicd_cli.learners.settings import ColumnGraphSettings

SMALLER = "choose fewer variables with --columns or narrower layers with --hidden"


@dataclass(frozen=True)
class MlpSettings(ColumnGraphSettings):
    hidden: tuple[int, ...] = ()  # the widths of the hidden layers
    invariance: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        widths = parse_sizes("hidden", self.hidden, "the width of each hidden layer", "32 or 16,16")
        object.__setattr__(self, "hidden", widths)
        check_amount("invariance", self.invariance)


@dataclass(frozen=True)
class RefinedMlpSettings(MlpSettings):
    hidden: tuple[int, ...] = (24,)
    invariance: float = 1.0
    min_strength: float = 0.0  # The edge penalties have floors of their own.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_share("min_strength", self.min_strength)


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
