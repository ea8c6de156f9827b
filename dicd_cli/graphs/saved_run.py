"""What a run knows beyond its graph: its report, and its further files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from dicd_cli.files import STANDARD_STREAM, decode
from dicd_cli.graphs.formats.json_graph import load_versioned
from dicd_cli.graphs.loading import GraphSource
from dicd_cli.graphs.run_folder import REPORT, read_run_files
from dicd_cli.wording import quoted


@runtime_checkable
class Result(Protocol):
    """The result of a fit."""

    @property
    def report(self) -> Mapping[str, Any]: ...

    def files(self) -> Mapping[str, bytes]: ...


@dataclass(frozen=True)
class SavedRun:
    """No hash covers the report, so any of its keys may be absent or hold something else."""

    report: Mapping[str, Any]
    files: Mapping[str, bytes]
    folder: Path = Path()

    def label(self, name: str) -> str:
        """How messages refer to one of the files."""
        return quoted(self.folder / name)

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
    def environments_used(self) -> int:
        return sum(used > 0 for _, used, _ in self.environments)


def load_run(source: GraphSource) -> SavedRun | None:
    """None for a bare graph."""
    if isinstance(source, Result):
        return SavedRun(source.report, source.files())
    if isinstance(source, str | os.PathLike) and source != STANDARD_STREAM:
        folder = Path(source)
        if folder.is_dir():
            files, label = read_run_files(folder), quoted(folder / REPORT)
            return SavedRun(load_versioned(decode(files[REPORT], label), label), files, folder)
    return None
