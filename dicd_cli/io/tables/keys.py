"""The columns of `--time` and `--cluster`, which place a row and measure nothing.

They also say which rows the sample of a long table must keep together.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.sampling import mixed
from dicd_cli.data.series import BLOCK_STEPS, labels_of, steps_within, usual_step
from dicd_cli.io.tables.cells import Cells, label_rows
from dicd_cli.io.tables.times import TimeFormat, find_format
from dicd_cli.io.tables.vocabulary import word_hash

# From this size on a cluster loses little by a sample of its rows, and few would fit whole.
_LARGE_CLUSTER = 100

Run = Mapping[str, Cells]  # consecutive rows, by column


@dataclass(frozen=True)
class Keys:
    time_cols: Sequence[str] = ()
    cluster_cols: Sequence[str] = ()
    is_series: bool = False  # whether a row needs those before it
    time_format: TimeFormat = field(default_factory=TimeFormat)
    block: float = np.inf  # the span of time whose rows stay together in a sample
    are_large: bool = False  # the clusters

    @property
    def columns(self) -> list[str]:
        return [*self.time_cols, *self.cluster_cols]

    @property
    def roles(self) -> dict[str, str]:
        """Why each of its columns is no variable."""
        of_time = dict.fromkeys(self.time_cols, "it tells the times")
        return of_time | dict.fromkeys(self.cluster_cols, "it tells the clusters")

    def suited_to(self, runs: Sequence[Run], environments: Places) -> "Keys":
        """From a table's first rows."""
        keys = self
        if self.time_cols:
            keys = replace(self, time_format=find_format([self._of_time(own) for own in runs]))
        found = [np.concatenate(each) for each in zip(*map(keys.read, runs), strict=True)]
        series = labels_of(environments, *found[bool(self.time_cols) :])
        if self.time_cols:
            keys = replace(keys, block=BLOCK_STEPS * usual_step(steps_within(found[0], series)))
        return replace(keys, are_large=bool(np.median(np.bincount(series)) >= _LARGE_CLUSTER))

    def read(self, run: Run) -> list[Floats]:
        """Each row's time and then a number for its cluster, of those two that are asked for."""
        found = [self.time_format.read(self._of_time(run))] if self.time_cols else []
        if self.cluster_cols:
            found.append(cluster_numbers({name: run[name] for name in self.cluster_cols}))
        return found

    def units(self, addresses: Places, numbers: Sequence[Floats]) -> Places | None:
        """Rows with the same one are sampled together. `numbers` end in those of `read`."""
        parts = []
        if self.cluster_cols and (self.is_series or not self.are_large):
            parts.append(numbers[-1])
        if self.is_series and self.time_cols:
            parts.append(np.floor(numbers[-1 - bool(self.cluster_cols)] / self.block) + 0.0)
        elif self.is_series:
            parts.append((addresses // BLOCK_STEPS).astype(float))
        if not parts:
            return None
        units = np.zeros(len(addresses), np.uint64)
        for part in parts:
            units = mixed(mixed(units) + mixed(part.view(np.uint64)))
        return units.view(np.intp)

    def _of_time(self, run: Run) -> list[Cells]:
        return [run[name] for name in self.time_cols]


def cluster_numbers(columns: Run) -> Floats:
    """A hash of each row's label, which is the same in any file, or NaN if it has none."""
    values = {name: cells.values for name, cells in columns.items()}
    labels, places = label_rows(values, None, 0, "--cluster")
    return np.array([word_hash(each or None) for each in labels])[places]
