"""The result of `discover`: saving it as a run folder, and loading it again."""

import io
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dicd_cli.errors import InputError
from dicd_cli.files import PathLike, decode
from dicd_cli.graph.graph import Graph
from dicd_cli.io.graphs import render_graph
from dicd_cli.io.graphs.json import FORMAT_VERSION, load_versioned
from dicd_cli.io.run_folder import (
    IMAGE_MODEL,
    LABELLED_SCORES,
    LAVAAN,
    MODEL,
    NORMS,
    REPORT,
    SCORER,
    SCORES,
    SavedRun,
    open_run,
    write_run,
)
from dicd_cli.io.scores import read_labels, render_scores
from dicd_cli.io.sheet import (
    CONFOUNDERS,
    EFFECTS,
    LOADINGS,
    SHARED_PARENTS,
    SHIFTS,
    Sheet,
    read_sheet,
    render_sheet,
)
from dicd_cli.model.factors.scores import Scorer
from dicd_cli.model.fitted import FittedModel
from dicd_cli.model.images import ImageModel
from dicd_cli.model.norms import Norms
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import quoted

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Discovery:
    """An acyclic graph. The notes and warnings include those of the dataset.

    The model, like each table, is None where the run's folder would not have its file.
    """

    graph: Graph
    converged: bool
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    report: dict[str, Any]  # what report.json holds, less its version and its list of files
    latent_scores: "pd.DataFrame | None" = None  # a row for each of the table's
    _sheets: Mapping[str, Sheet] = field(default_factory=dict, repr=False)
    model: FittedModel | None = field(default=None, repr=False)
    note_records: tuple[Note, ...] = field(default=(), repr=False)  # the notes and the warnings
    _norms: Norms | None = field(default=None, repr=False)
    _image: ImageModel | None = field(default=None, repr=False)
    _scorer: Scorer | None = field(default=None, repr=False)
    _labels: "pd.DataFrame | None" = field(default=None, repr=False)  # of the scores' rows

    @cached_property
    def scores(self) -> "pd.DataFrame | None":
        """`latent_scores`, after each row's number, any identifier, and its environment."""
        return None if self._labels is None else self._labels.join(self.latent_scores)

    @cached_property
    def loadings(self) -> "pd.DataFrame | None":
        """Each latent's standardised loading on each of its children, with its standard error."""
        frame = self._frame(LOADINGS)
        types = {"latent": str, "child": str, "loading": float, "standard_error": float}
        return None if frame is None else frame.astype(types)

    @cached_property
    def shifts(self) -> "pd.DataFrame | None":
        """Whether each variable departs from the rest in each environment, and by how much."""
        return self._frame(SHIFTS)

    @cached_property
    def effects(self) -> "pd.DataFrame | None":
        """Each linear edge's coefficient, or each loading, in each environment."""
        return self._frame(EFFECTS)

    @cached_property
    def confounders(self) -> "pd.DataFrame | None":
        """Each hidden common cause's weight and strength in each variable that it acts on."""
        frame = self._frame(CONFOUNDERS)
        # Without rows, the columns would have no types.
        types = {"confounder": str, "variable": str, "weight": float, "strength": float}
        return None if frame is None else frame.astype(types)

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
        if self.scores is not None:
            files[LABELLED_SCORES] = render_scores(self.scores)
        if self._scorer is not None:
            files[LAVAAN] = render_graph(self.graph, "lavaan").encode()
        for name, part in ((MODEL, self.model), (NORMS, self._norms), (SCORER, self._scorer)):
            if part is not None:  # Indented, each number would take a line.
                document = {"format_version": FORMAT_VERSION, **part.to_dict()}
                files[name] = f"{json.dumps(document, ensure_ascii=False)}\n".encode()
        if self._image is not None:
            files[IMAGE_MODEL] = self._image.to_bytes()
        return files

    def save(self, folder: PathLike) -> None:
        """Write a run folder, as `dicd discover --out` does."""
        write_run(folder, self.graph, self.report, self.files())

    def _frame(self, name: str) -> "pd.DataFrame | None":
        import pandas as pd

        return pd.DataFrame(self._sheets[name]) if name in self._sheets else None


def load_run(folder: PathLike) -> Discovery:
    """What `discover` returned for the run in this folder.

    A run of 0.1.0 has no `model`, and the code of each of its notes is `unknown`. Raises
    `InputError` if the folder is no run, or if one of its files has changed.
    """
    if not isinstance(folder, str | os.PathLike):
        raise InputError(f"load_run takes the path of a run folder, not {type(folder).__name__}.")
    if not os.path.isdir(folder):  # noqa: PTH112 (`Path.is_dir` fails on a name that is too long)
        raise InputError(f"{quoted(folder)} is no folder. For a graph file, use load_graph.")
    import pandas as pd

    run, scores = open_run(folder), None
    if SCORES in run.files:
        scores = pd.read_parquet(io.BytesIO(run.files[SCORES])).reset_index(drop=True)
    notes, warnings = (tuple(map(str, run.entries(key))) for key in ("notes", "warnings"))
    return Discovery(
        run.graph(),
        run.report.get("converged") is True,
        notes,
        warnings,
        {key: value for key, value in run.report.items() if key not in ("format_version", "files")},
        scores,
        {
            name: _sheet(run, name)
            for name in run.files
            if name in (SHIFTS, EFFECTS, SHARED_PARENTS, CONFOUNDERS, LOADINGS)
        },
        saved_model(run),
        _records(run)
        or (*(note("unknown", x) for x in notes), *(warning("unknown", x) for x in warnings)),
        saved_norms(run),
        saved_image_model(run),
        saved_scorer(run),
        read_labels(run.files[LABELLED_SCORES], run.label(LABELLED_SCORES))
        if LABELLED_SCORES in run.files
        else None,
    )


def _sheet(run: SavedRun, name: str) -> Sheet:
    frame = read_sheet(run.files[name], run.label(name), name)
    return dict((frame.reset_index(names="") if name == SHARED_PARENTS else frame).to_dict("list"))


def saved_model(run: SavedRun) -> FittedModel | None:
    return FittedModel.from_dict(_document(run, MODEL)) if MODEL in run.files else None


def saved_norms(run: SavedRun) -> Norms | None:
    return Norms.from_dict(_document(run, NORMS)) if NORMS in run.files else None


def saved_scorer(run: SavedRun) -> Scorer | None:
    return Scorer.from_dict(_document(run, SCORER)) if SCORER in run.files else None


def saved_image_model(run: SavedRun) -> ImageModel | None:
    if IMAGE_MODEL not in run.files:
        return None
    return ImageModel.from_bytes(run.files[IMAGE_MODEL], run.label(IMAGE_MODEL))


def _document(run: SavedRun, name: str) -> Any:
    return load_versioned(decode(run.files[name], run.label(name)), run.label(name))


def _records(run: SavedRun) -> tuple[Note, ...]:
    try:
        return tuple(
            (warning if each["is_warning"] else note)(
                each["code"], each["message"], each["columns"], each["flag"]
            )
            for each in run.entries("note_records")
        )
    except (KeyError, TypeError) as error:
        raise InputError(f"Cannot read {run.label(REPORT)}: a note's record is damaged.") from error
