"""The folder of one run: a graph in several formats, and a report that lists them with hashes.

The list is what makes a file ours. Nothing else in the folder is ever replaced or removed.

A new run is written to a hidden folder inside. One rename, to `_NEXT`, makes it the folder's run.
The old files then go, and only after them the new ones move in, so the two are never seen together.
If the process dies in between, readers follow the files into `_NEXT`, and the next writer finishes.

Writers take turns, by a lock. Readers take none, since they may have no right to write there. The
hashes show them a folder that changed as they read it, and they read it again.
"""

import hashlib
import os
import shutil
import uuid
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from dicd_cli.errors import InputError
from dicd_cli.files import PathLike, check_writable, decode, read_bytes, write_durably, writing
from dicd_cli.graph.graph import Edge, Graph
from dicd_cli.io.graphs import parse_graph, render_graph
from dicd_cli.io.graphs.json import dump_versioned, load_versioned
from dicd_cli.io.sheet import CONFOUNDERS, read_confounders
from dicd_cli.wording import listed, quoted

Found = TypeVar("Found")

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
_LOCK = ".dicd-lock"

SECONDS_TO_WAIT = 60  # for another writer, which holds the lock only while it writes its files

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
    path, wanted = Path(folder), [*GRAPH_FILES, *others]
    check_writable(path / REPORT)
    _undisturbed(path, lambda: _check_replaceable(path, wanted))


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

    check_writable(folder / REPORT)
    draft = folder / f"{_DRAFT_PREFIX}{uuid.uuid4().hex}"
    with writing(folder), _locked(folder):
        _check_replaceable(folder, hashes)
        _move_in(folder)
        for abandoned in folder.glob(f"{_DRAFT_PREFIX}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        try:
            draft.mkdir()
            for name, data in files.items():
                write_durably(draft / name, data)
            draft.replace(folder / _NEXT)
            _move_in(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            _move_in(folder)


def open_run(folder: PathLike) -> SavedRun:
    """The report, and the files that it lists, if they are as they were written."""
    path = Path(folder)

    def read() -> dict[str, bytes]:
        if not os.path.lexists(_place_of(REPORT, path)):
            raise InputError(f"{quoted(path)} is not a run: it has no {REPORT}. {_TO_READ}")
        return _verified_files(path, _TO_READ)

    files, label = _undisturbed(path, read), quoted(path / REPORT)
    return SavedRun(load_versioned(decode(files[REPORT], label), label), files, path)


def belongs_to_run(path: PathLike) -> bool:
    """Whether a file is a run's report, or is listed in the report beside it."""
    target = Path(os.path.realpath(path))
    folder = target.parent
    try:
        hashes = _undisturbed(folder, lambda: _listed_hashes(_place_of(REPORT, folder)))
    except InputError:
        return False
    return target.name in {REPORT, *hashes}


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system frees the lock of a process that is killed."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, mode=0o666)  # Colleagues may share the folder.
    try:
        with warnings.catch_warnings(action="ignore"):  # that a marker file stands in for flock
            lock.acquire(SECONDS_TO_WAIT)
    except Timeout as error:
        raise InputError(
            f"Another process has held {quoted(folder / _LOCK)} for {SECONDS_TO_WAIT} s. If no dicd"
            " is writing there, delete that file. Or choose another --out."
        ) from error
    except OSError:
        pass  # A file system that refuses locks can still take a run.
    try:
        yield
    finally:
        # Only the holder may remove it. filelock sees that the file is gone, and makes another.
        with suppress(OSError):
            (folder / _LOCK).unlink()
        lock.release()


def _undisturbed(folder: Path, read: Callable[[], Found]) -> Found:
    """A failure counts only if no writer took a step meanwhile."""
    while True:
        before = _state(folder)
        try:
            return read()
        except InputError:
            if _state(folder) == before:
                raise


def _state(folder: Path) -> list[object]:
    """In this order, so that a writer cannot finish unseen between the two looks."""
    state: list[object] = []
    with suppress(OSError):
        state += sorted((folder / _NEXT).iterdir())
    with suppress(OSError):
        report = (folder / REPORT).lstat()
        state += [report.st_ino, report.st_ctime_ns]
    return state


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
        report = _content(place := _place_of(REPORT, folder)) or b""
        hashes = _parse_hashes(report, quoted(place))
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
    return files | {REPORT: report}


def _listed_hashes(report: Path) -> dict[str, str]:
    return _parse_hashes(_content(report) or b"", quoted(report))


def _parse_hashes(report: bytes, label: str) -> dict[str, str]:
    match load_versioned(decode(report, label), label):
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
