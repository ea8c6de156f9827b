"""What `evaluate_on_data` finds."""

import json
from dataclasses import asdict, dataclass
from typing import Any

from dicd_cli.choices import CheckedModel
from dicd_cli.io.graphs.json import FORMAT_VERSION


@dataclass(frozen=True)
class VariableFit:
    """A column's regression on its `predictors`: its parents and its latents' children.

    Each R² is of the variance within environments. `held_out` has one for each environment, with
    the slopes of the others, and `held_out_r2` sums their errors. `coefficients_hold` and
    `invariance_p` are None where there is nothing to test.
    """

    name: str
    predictors: tuple[str, ...]
    r2: float
    held_out_r2: float | None
    held_out: dict[str, float | None]
    coefficients_hold: bool | None
    invariance_p: float | None
    differs_in: tuple[str, ...]


@dataclass(frozen=True)
class EdgeFit:
    """`strength` is the size of the partial correlation given the other parents; `p` tests it."""

    source: str
    target: str
    strength: float
    p: float
    invariance_p: float | None


@dataclass(frozen=True)
class Dependence:
    """The correlation that is left between two columns, where the graph allows none."""

    first: str
    second: str
    given: tuple[str, ...]
    correlation: float
    p: float


@dataclass(frozen=True)
class DataEvaluation:
    """`held_out_r2` is the mean over the columns that have predictors, each taken as 0 or more.

    A result that this graph or table does not have is None, and `unavailable` gives the reason by
    its name. The notes and warnings include those of the dataset.
    """

    summary: tuple[str, ...]
    model: CheckedModel
    rows: int
    environments: tuple[str, ...]
    held_out_r2: float | None
    variables: tuple[VariableFit, ...]
    edges: tuple[EdgeFit, ...]
    unexplained: tuple[Dependence, ...] | None
    unavailable: dict[str, str]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `dicd evaluate --data FILE --format json` prints."""
        return {"format_version": FORMAT_VERSION, **json.loads(json.dumps(asdict(self)))}
