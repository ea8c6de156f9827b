"""The settings of the two linear methods. Each field is a flag of `dicd discover`."""

from dataclasses import dataclass

from dicd_cli.choices import (
    DEFAULT_MIN_STRENGTH,
    Units,
    check_amount,
    check_choice,
    check_count,
    check_share,
)
from dicd_cli.learners.settings import ColumnGraphSettings

USUAL_SPARSITY = 2.0  # An edge's penalty is twice the BIC's.
USUAL_RESTARTS = 64

# Restarts run in rounds of this many, side by side where there are the threads for it.
ROUND_SIZE = 8

# Past this many variables, each restart costs more and improves a smaller share of the graph.
_FULLY_SEARCHED = 150


@dataclass(frozen=True)
class RefinedSettings(ColumnGraphSettings):
    units: Units = "free"
    restarts: int | None = None
    # The penalty of an edge in units of log N. None leaves it to `search.default_sparsity`.
    sparsity: float | None = None
    min_strength: float = DEFAULT_MIN_STRENGTH

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("units", self.units, Units)
        if self.restarts is not None:
            check_count("restarts", self.restarts, 0)
        check_share("min_strength", self.min_strength)
        if self.sparsity is not None:
            check_amount("sparsity", self.sparsity, zero_allowed=False)

    def restarts_for(self, variables: int) -> int:
        if self.restarts is not None:
            return self.restarts
        rounds = USUAL_RESTARTS / ROUND_SIZE * min(_FULLY_SEARCHED / variables, 1)
        return ROUND_SIZE * round(rounds)


@dataclass(frozen=True)
class PublishedSettings(ColumnGraphSettings):
    l1: float = 0.01
    invariance: float = 1.0
    threshold: float = 0.3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_amount("l1", self.l1)
        check_amount("invariance", self.invariance)
        check_amount("threshold", self.threshold)
