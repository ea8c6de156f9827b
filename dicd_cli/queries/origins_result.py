"""What `root_cause` returns."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Literal

from dicd_cli.io.graphs.json import FORMAT_VERSION

Kind = Literal["level", "spread", "slope", "gaps", "new-level", "stuck", "absent"]

# The size of a column that is absent or stuck. Its divergence is infinite, and JSON has no word
# for that. No size is larger.
LARGEST_SIZE = 1000.0

# A change of this size is told of and marked. Healthy stretches of a process may differ by less.
NOTABLE_SIZE = 0.5


@dataclass(frozen=True)
class Origin:
    """How much a variable's own mechanism has changed in one environment of the new table.

    `size` is the shift of level, in deviations of its noise, that would be as easy to see, less
    what chance could give. `kind` is its largest part, and `p` tests for any change. `detail` says
    it in words. `together_with` are the variables that it copies or nearly determines, or that do
    so to it.
    """

    variable: str
    environment: str
    kind: Kind
    size: float
    p: float
    rows: int
    detail: str
    together_with: tuple[str, ...] = ()


@dataclass(frozen=True)
class RootCause:
    """`ranking` has every variable in every environment, the likeliest origin first.

    `size` is the largest of theirs, and `passed` whether that is within `max_shift`, if one was
    given. The notes and warnings include those of the table.
    """

    summary: tuple[str, ...]
    size: float
    passed: bool | None
    ranking: tuple[Origin, ...]
    rows: int
    environments: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `dicd root-cause --format json` prints."""
        return {"format_version": FORMAT_VERSION, **json.loads(json.dumps(asdict(self)))}
