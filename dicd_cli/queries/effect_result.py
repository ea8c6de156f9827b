"""What `effect` returns."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Literal

from dicd_cli.io.graphs.json import FORMAT_VERSION

Status = Literal["identified", "ambiguous", "confounded"]


@dataclass(frozen=True)
class Contrast:
    """The change in the outcome's mean, or in the chance of `outcome_level`, with a 95% interval.

    It is for `level` in place of `reference`, or if those are None for one more unit of the cause.
    The figures are None where the rows hold no comparison. Where arrows are open, `estimate` takes
    them as drawn, `range` has the least and the greatest estimate, and the interval covers all.

    `reference_mean` is the outcome's mean, had all rows the reference level. `robustness` is the
    share of the residual variance, of both the cause and the outcome, that an unmeasured confounder
    must explain to account for the estimate, and `e_value` the risk ratio with both that it needs.
    """

    contrast: str
    estimate: float | None
    low: float | None
    high: float | None
    level: str | None = None
    reference: str | None = None
    outcome_level: str | None = None
    rows: int = 0
    range: tuple[float, float] | None = None
    reference_mean: float | None = None
    robustness: float | None = None
    robustness_of_interval: float | None = None
    e_value: float | None = None


@dataclass(frozen=True)
class EnvironmentEffect:
    environment: str
    effects: tuple[Contrast, ...]


@dataclass(frozen=True)
class Alternative:
    """The answer if these arrows are `reversed`, and hidden causes are in the place of those."""

    reversed: tuple[str, ...]
    confounded: tuple[str, ...]
    adjusted_for: tuple[str, ...]
    unmeasured: tuple[str, ...]
    effects: tuple[Contrast, ...]


@dataclass(frozen=True)
class Effect:
    """The total effect of `cause` on `outcome`. `summary` says it in sentences.

    `unmeasured` are the causes that leave a back door open, and `arrows` those whose direction
    would settle an ambiguous effect. `also_adjusted_for` has any of "environment", "cluster" and
    "time". The notes and warnings include those of the table.
    """

    summary: tuple[str, ...]
    cause: str
    outcome: str
    status: Status
    estimand: Literal["all", "treated"]
    adjusted_for: tuple[str, ...]
    also_adjusted_for: tuple[str, ...]
    effects: tuple[Contrast, ...]
    environments: tuple[EnvironmentEffect, ...]
    differs_by_environment: bool
    unmeasured: tuple[str, ...]
    arrows: tuple[str, ...]
    alternatives: tuple[Alternative, ...]
    rows: int
    poor_overlap: bool
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `dicd effect --format json` prints."""
        return {"format_version": FORMAT_VERSION, **json.loads(json.dumps(asdict(self)))}
