"""The result of `discover`, and the files that it makes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dicd_cli.files import PathLike
from dicd_cli.graph.graph import Graph
from dicd_cli.io.run_folder import EFFECTS, SCORES, SHARED_PARENTS, SHIFTS, write_run
from dicd_cli.io.sheet import Sheet, render_sheet

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Discovery:
    """An acyclic graph. The notes and warnings include those of the dataset.

    Each table is None where a run would not have its file.
    """

    graph: Graph
    converged: bool
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    report: dict[str, Any]  # what report.json holds, less its version and its list of files
    latent_scores: "pd.DataFrame | None" = None  # a row for each of the table's, NaN if dropped
    _sheets: Mapping[str, Sheet] = field(default_factory=dict, repr=False)

    @cached_property
    def shifts(self) -> "pd.DataFrame | None":
        """Whether each variable departs from the rest in each environment, and by how much."""
        return self._frame(SHIFTS)

    @cached_property
    def effects(self) -> "pd.DataFrame | None":
        """Each linear edge's coefficient in each environment."""
        return self._frame(EFFECTS)

    @cached_property
    def shared_parents(self) -> "pd.DataFrame | None":
        """How often two columns share a latent parent in the resampled fits."""
        frame = self._frame(SHARED_PARENTS)
        return None if frame is None else frame.set_index("").rename_axis(None)

    def files(self) -> dict[str, bytes]:
        """Those of a run folder, by name, other than the graph's and the report."""
        files = {name: render_sheet(sheet).encode() for name, sheet in self._sheets.items()}
        if (scores := self.latent_scores) is not None:
            # A Parquet file without any column would have no rows either.
            files[SCORES] = scores.to_parquet(index=scores.columns.empty)
        return files

    def save(self, folder: PathLike) -> None:
        """Write a run folder, as `dicd discover --out` does."""
        write_run(folder, self.graph, self.report, self.files())

    def _frame(self, name: str) -> "pd.DataFrame | None":
        import pandas as pd

        return pd.DataFrame(self._sheets[name]) if name in self._sheets else None
