"""The folder of one run: a graph in several formats, and a report that lists them with hashes.

The list is what makes a file ours. Nothing else in the folder is ever replaced or removed.

A new run is written to a hidden folder inside. One rename, to `_NEXT`, makes it the folder's run.
The old files then go, and only after them the new ones move in, so the two are never seen together.
If the process dies in between, readers follow the files into `_NEXT`, and the next writer finishes.
"""

import hashlib
import os
import shutil
import uuid
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dicd_cli.errors import InputError
from dicd_cli.files import PathLike, check_writable, decode, read_bytes, write_durably, writing
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io.graphs import parse_graph, render_graph
from dicd_cli.io.graphs.json import dump_versioned, load_versioned
from dicd_cli.io.sheet import CONFOUNDERS, read_confounders
from dicd_cli.wording import listed, quoted

REPORT = "report.json"
GRAPH_FILES = {
    "adjacency.csv": "adjacency",
    "edges.csv": "edges",
    "graph.graphml": "graphml",
    "graph.dot": "dot",
}
MODEL = "mechanisms.json"
NORMS = "norms.json"
SCORES = "latent_scores.parquet"
LABELLED_SCORES = "scores.csv"
SCORER = "scoring.json"
LAVAAN = "model.lav"
IMAGE_MODEL = "image_model.npz"

# It holds both strengths and isolated nodes, which neither CSV file does.
_FULL_GRAPH = "graph.graphml"

_NEXT = ".dicd-next"
_DRAFT_PREFIX = ".dicd-draft-"

_TO_READ = "Name one of the graph files instead of the folder."
_TO_WRITE = "Choose another --out, or move the folder's files away."


@dataclass(frozen=True)
class SavedRun:
    """A run's report and files. No hash covers the report, so any key may be absent or odd."""

    report: Mapping[str, Any]
    files: Mapping[str, bytes]
    folder: Path = Path()

    def label(self, name: str) -> str:
        """How messages refer to one of the files."""
        return quoted(self.folder / name)

    def graph(self) -> Graph:
        """With its strengths and isolated nodes."""
        if _FULL_GRAPH not in self.files:
            raise InputError(f"{self.label(REPORT)} does not list {_FULL_GRAPH}. {_TO_READ}")
        return parse_graph(self.files[_FULL_GRAPH], self.label(_FULL_GRAPH))

    def hidden_edges(self, variables: Collection[str]) -> tuple[Edge, ...]:
        """Those from the hidden common causes to the graph's `variables`."""
        if CONFOUNDERS not in self.files:
            return ()
        return read_confounders(self.files[CONFOUNDERS], self.label(CONFOUNDERS), variables)

    def count(self, key: str) -> int | None:
        return value if isinstance(value := self.report.get(key), int) else None

    def entries(self, key: str) -> list[Any]:
        return list(value) if isinstance(value := self.report.get(key), list | tuple) else []

    def section(self, key: str) -> dict[str, Any]:
        return value if isinstance(value := self.report.get(key), dict) else {}

    @property
    def model(self) -> str:
        return str(self.section("settings").get("model", ""))

    @property
    def environments(self) -> list[tuple[str, int, int]]:
        """The name of each, and the rows used and dropped."""
        found = []
        for entry in self.entries("environments"):
            match entry:
                case {"name": name, "rows_used": int(used), "rows_dropped": int(dropped)}:
                    found.append((str(name), used, dropped))
        return found

    @property
    def variables(self) -> list[tuple[str, str, list[str]]]:
        """The name, kind and levels of each."""
        found = []
        for entry in self.entries("variables"):
            match entry:
                case {"name": name, "kind": kind, "levels": [*levels]}:
                    found.append((str(name), str(kind), list(map(str, levels))))
        return found

    def gaps(self, column: str) -> dict[str, int]:
        """Its empty cells, by environment."""
        own = self.section("missing").get(column)
        counts = own.items() if isinstance(own, dict) else ()
        return {name: count for name, count in counts if isinstance(count, int) and count}

    @property
    def environments_used(self) -> int:
        return sum(used > 0 for _, used, _ in self.environments)


def check_run_folder(folder: PathLike, others: Iterable[str] = ()) -> None:
    """Refuse, before the work starts, a folder that `write_run` would refuse. Touches nothing."""
    _check_replaceable(Path(folder), [*GRAPH_FILES, *others])


def write_run(
    folder: PathLike,
    graph: Graph,
    report: Mapping[str, Any],
    others: Mapping[str, bytes] | None = None,
) -> None:
    """Replace the folder's earlier run, if any. However this ends, one of the two is whole."""
    folder = Path(folder)
    files = {name: render_graph(graph, kind, report).encode() for name, kind in GRAPH_FILES.items()}
    files |= others or {}
    hashes = {name: _hash(data) for name, data in files.items()}
    files[REPORT] = dump_versioned({**report, "files": hashes}).encode()

    _check_replaceable(folder, hashes)
    draft = folder / f"{_DRAFT_PREFIX}{uuid.uuid4().hex}"
    with writing(folder):
        _move_in(folder)
        for abandoned in folder.glob(f"{_DRAFT_PREFIX}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        try:
            draft.mkdir(parents=True)
            for name, data in files.items():
                write_durably(draft / name, data)
            draft.replace(folder / _NEXT)
            _move_in(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            _move_in(folder)


def open_run(folder: PathLike) -> SavedRun:
    """The report, and the files that it lists, if they are as they were written."""
    folder = Path(folder)
    if not os.path.lexists(_place_of(REPORT, folder)):
        raise InputError(f"{quoted(folder)} is not a run: it has no {REPORT}. {_TO_READ}")
    files, label = _verified_files(folder, _TO_READ), quoted(folder / REPORT)
    return SavedRun(load_versioned(decode(files[REPORT], label), label), files, folder)


def belongs_to_run(path: PathLike) -> bool:
    """Whether a file is a run's report, or is listed in the report beside it."""
    target = Path(os.path.realpath(path))
    try:
        return target.name in {REPORT, *_listed_hashes(target.parent / REPORT)}
    except InputError:
        return False


def _move_in(folder: Path) -> None:
    """Each step can be repeated. A report is the last to go, and the last to come."""
    waiting = folder / _NEXT
    if not os.path.lexists(waiting):
        return
    if waiting.is_symlink():
        raise InputError(f"{quoted(waiting)} is a link. {_TO_WRITE}")
    if (waiting / REPORT).exists():
        if (folder / REPORT).exists():
            for name in (*_listed_hashes(folder / REPORT), REPORT):
                (folder / name).unlink(missing_ok=True)
        for name in (*_listed_hashes(waiting / REPORT), REPORT):
            if (waiting / name).exists():
                (waiting / name).replace(folder / name)
    waiting.rmdir()


def _place_of(name: str, folder: Path) -> Path:
    waiting = folder / _NEXT / name
    return waiting if os.path.lexists(waiting) else folder / name


def _check_replaceable(folder: Path, wanted: Iterable[str]) -> None:
    """A new run must harm no files but the earlier run's."""
    check_writable(folder / REPORT)
    earlier = set()
    if os.path.lexists(_place_of(REPORT, folder)):
        earlier = set(_verified_files(folder, _TO_WRITE))
    if os.path.lexists(folder / REPORT):
        earlier.update(_listed_hashes(folder / REPORT))
    if foreign := [n for n in wanted if n not in earlier and os.path.lexists(folder / n)]:
        raise InputError(
            f"{quoted(folder)} holds {listed(foreign)}, which no {REPORT} there lists, and dicd"
            f" replaces only its own files. {_TO_WRITE}"
        )
    if links := [name for name in sorted(earlier) if (folder / name).is_symlink()]:
        raise InputError(
            f"In {quoted(folder)}, writing {listed(links)} would follow a link. {_TO_WRITE}"
        )


def _verified_files(folder: Path, remedy: str) -> dict[str, bytes]:
    """The listed files and then the report, by name, if the folder agrees with its list."""
    try:
        hashes = _listed_hashes(_place_of(REPORT, folder))
    except InputError as error:
        raise InputError(f"{error} {remedy}") from error
    files = {}
    for name, expected in hashes.items():
        data = _content(_place_of(name, folder))
        if data is None or _hash(data) != expected:
            raise InputError(
                f"{quoted(folder)} disagrees with its {REPORT}: {quoted(name)}"
                f" {'is missing' if data is None else 'has changed'}. {remedy}"
            )
        files[name] = data
    return files | {REPORT: read_bytes(_place_of(REPORT, folder))}


def _listed_hashes(report: Path) -> dict[str, str]:
    label = quoted(report)
    match load_versioned(decode(_content(report) or b"", label), label):
        case {"format_version": int(), "files": dict(hashes)}:
            if outside := [
                name for name in hashes if name in ("", "..") or Path(name).name != name
            ]:
                raise InputError(f"{label} lists {listed(outside)}, which is not in its folder.")
            return hashes
    raise InputError(f"{label} is not the report of a dicd run: it has no list of files.")


def _content(path: Path) -> bytes | None:
    """The bytes of a regular file. Opening a pipe would wait for ever."""
    # Unlike `Path.is_file`, this answers False for a name that the system refuses.
    return read_bytes(path) if os.path.isfile(path) else None  # noqa: PTH113


def _hash(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"
