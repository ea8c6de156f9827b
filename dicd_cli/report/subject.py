"""What a page is about: a graph, its picture's scene, and whatever its run holds beside it.

No hash covers a run's report, so any of its keys may be absent or odd.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from dicd_cli.drawing.scene import Scene
from dicd_cli.graph.graph import Graph, named_latents
from dicd_cli.graph.lags import variables_of
from dicd_cli.io.run_folder import IMAGE_MODEL, SCORES, SavedRun
from dicd_cli.io.sheet import SHARED_PARENTS, read_sheet
from dicd_cli.notes import Note
from dicd_cli.wording import LATENT_PREFIX, split_lag


@dataclass(frozen=True)
class Subject:
    """The scene is `compared` with a true graph, and the graph was cut at `min_strength`.

    `told` are the notes on drawing it, and `changes` the sentences of a search for a root cause.
    """

    graph: Graph
    scene: Scene
    saved: SavedRun | None = None
    compared: bool = False
    min_strength: float | None = None
    told: Sequence[Note] = ()
    changes: Sequence[str] = ()

    @cached_property
    def run(self) -> SavedRun:
        """An empty one for a bare graph."""
        return self.saved or SavedRun({}, {})

    @cached_property
    def is_latent(self) -> bool:
        """A search for latents leaves its files even if it finds none."""
        return bool(named_latents(self.graph) or {SCORES, SHARED_PARENTS} & self.run.files.keys())

    @property
    def columns(self) -> list[str]:
        """The nodes that are neither latents nor earlier values."""
        return [x for x in variables_of(self.graph) if not x.startswith(LATENT_PREFIX)]

    @property
    def is_of_images(self) -> bool:
        return IMAGE_MODEL in self.run.files

    @cached_property
    def _kinds(self) -> dict[str, str]:
        return {name: kind for name, kind, _ in self.run.variables}

    def kind_of(self, node: str) -> str:
        return self._kinds.get(node) or self._kinds.get(split_lag(node)[0], "continuous")

    def sheet(self, name: str) -> pd.DataFrame | None:
        """None unless the file has something to show."""
        if name not in self.run.files:
            return None
        table = read_sheet(self.run.files[name], self.run.label(name), name)
        compares = name == SHARED_PARENTS or table.environment.nunique() > 1
        return table if len(table) and compares else None


def mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else {}


def texts(value: object) -> list[str]:
    return list(map(str, value)) if isinstance(value, list | tuple) else []


def number(value: object) -> float | None:
    return value if isinstance(value, int | float) else None


def records(value: object, **kinds: type) -> Iterator[tuple[Any, ...]]:
    """The values of these keys, in each entry of a list where they are of these types."""
    for entry in map(mapping, value if isinstance(value, list | tuple) else ()):
        if all(isinstance(entry.get(key), kind) for key, kind in kinds.items()):
            yield tuple(entry[key] for key in kinds)
