"""What a learner is asked, beside its settings."""

from dataclasses import dataclass

from dicd_cli.graphs.constraints import Constraints
from dicd_cli.tables.dataset import Dataset


@dataclass(frozen=True, eq=False)
class Task:
    dataset: Dataset
    constraints: Constraints
    # One of many fits, of which only the edges' ends are read. A learner may skip all else, and
    # must break ties by its seed, so that they do not pass for agreement.
    is_resample: bool = False
    # The constraints fix every edge, and only the weights and strengths are read.
    is_refit: bool = False

    @property
    def wants_evidence(self) -> bool:
        return not (self.is_resample or self.is_refit)
