"""`--bootstrap` and `--min-support`: fits on resampled rows, and what they agree on."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dicd_cli.arrays import Floats
from dicd_cli.data.clusters import independent_units
from dicd_cli.data.steps import resample
from dicd_cli.errors import DicdError, FitError, InputError
from dicd_cli.graph.graph import Edge, Graph, edge_ends, named_latents
from dicd_cli.learners.contract import Confounding, Monitor, Progress, ProgressCallback, Task
from dicd_cli.learners.devices import choose_device
from dicd_cli.learners.registry import Learner
from dicd_cli.learners.settings import ColumnGraphSettings, Settings
from dicd_cli.model.torch_setup import require_torch
from dicd_cli.notes import Note, note, warning
from dicd_cli.parallel import Result, run_tasks
from dicd_cli.wording import counted, listed, printable

# By convention, an edge or a column's place is called stable from this share of the fits.
STABLE = 0.9

CUT_SHORT = ("bootstrap-time-limit", "bootstrap-failed")  # the codes of the warnings

# A Dask worker runs tasks in threads, and torch records one CUDA graph at a time in a process.
_GPU = threading.Lock()


class Stability(NamedTuple):
    graph: Graph  # with each edge's support
    details: dict[str, Any]  # for the report
    notes: list[Note]  # with a warning if some fits are lacking
    shared_parents: Floats | None = None  # (columns, columns), of a hierarchy


@dataclass(frozen=True)
class Bootstrap:
    learner: Learner
    settings: Settings
    task: Task
    deadline: float  # a `time.time`

    def assess(
        self, graph: Graph, known: Confounding, on_gpu: bool, progress: ProgressCallback
    ) -> Stability:
        """`graph` is the fit on all rows. It is kept, however few of the resamples get done."""
        graphs, failure = self._fit_resamples(on_gpu, progress)
        found = Stability(graph, {"fits": len(graphs)}, [])
        if graphs and isinstance(self.settings, ColumnGraphSettings):
            found = self._edge_support(graph, known, graphs, self.settings.min_support, progress)
        elif graphs:
            columns = self.task.dataset.columns
            shares = shared_parents(graphs, columns)
            found.notes.extend(_sibling_notes(graph, shares, columns, len(graphs)))
            found = found._replace(shared_parents=shares)
        if len(graphs) < self.settings.bootstrap:
            found.notes.append(self._shortfall(len(graphs), failure))
        return found

    def _fit_resamples(self, on_gpu: bool, progress: ProgressCallback) -> tuple[list[Graph], str]:
        """Those that get done, and the failure that stopped the rest, if one did."""
        count, failure = self.settings.bootstrap, ""
        graphs: dict[int, Graph] = {}
        progress(Progress("Resampling", 0, count))
        jobs = [(number,) for number in range(count)]
        # Fits that share one GPU would only queue for it, and each would take its memory.
        workers = 1 if on_gpu else count
        results = run_tasks(self._fit_one, jobs, workers, in_order=False, deadline=self.deadline)
        with closing(results):
            for result in filter(None, _until_failure(results)):
                if isinstance(result, str):
                    failure = result
                    break
                graphs[result[0]] = result[1]
                progress(Progress("Resampling", len(graphs), count))
        return [graphs[number] for number in sorted(graphs)], failure

    def _fit_one(self, number: int) -> tuple[int, Graph] | None:
        """Seeded by its number. None if the time runs out."""
        if time.time() >= self.deadline:
            return None
        learn, rng = self.learner.load(), np.random.default_rng([self.settings.seed, number])
        units, repeats = independent_units(self.task.dataset), self.learner.takes_repeated_rows
        dataset = resample(self.task.dataset, rng, repeats=repeats, units=units)
        if len(dataset.variables) < 2:
            return number, Graph(dataset.variables, ())
        task = Task(dataset, self.task.constraints.among(dataset.variables), is_resample=True)
        settings = self.learner.placed(self.settings, task)
        with _device_for_resample(self.learner, settings) as device:
            settings = replace(settings, seed=int(rng.integers(2**31)), device=device)
            monitor = Monitor(self.deadline - time.time())
            try:
                fit = learn(task, settings, monitor)
            except InputError as error:
                cause = f"A resample of {len(dataset.cells):,} rows could not be fitted."
                raise FitError(f"{cause} {error}") from error
        return None if monitor.timed_out else (number, fit.graph)

    def _shortfall(self, fits: int, failure: str) -> Note:
        count = f"after {fits:,} of {self.settings.bootstrap:,} fits."
        if failure:
            code, parts = "bootstrap-failed", [f"--bootstrap stopped {count}", failure]
        else:
            code, parts = "bootstrap-time-limit", [f"--time-limit stopped --bootstrap {count}"]
        if not fits:
            parts.append("No edge has a support.")
        if isinstance(self.settings, ColumnGraphSettings) and self.settings.min_support:
            parts.append(f"--min-support {'went by those fits' if fits else 'was not applied'}.")
        return warning(code, " ".join(parts))

    def _edge_support(
        self,
        graph: Graph,
        known: Confounding,
        graphs: Sequence[Graph],
        least: float,
        progress: ProgressCallback,
    ) -> Stability:
        votes, names = _Votes(graphs), self.task.constraints.variables
        required = {(names[a], names[b]) for a, b in np.argwhere(self.task.constraints.required)}
        # A required edge is in every fit, which is no support.
        edges = [e if (e.source, e.target) in required else votes.supported(e) for e in graph.edges]
        kept = tuple(edge for edge in edges if edge.support is None or edge.support >= least)
        dropped = len(edges) - len(kept)
        details = {
            "fits": len(graphs),
            "absent_edges": votes.absent_from(graph),
            "edges_dropped": dropped,
        }
        graph, notes = replace(graph, edges=kept), list(_support_notes(edges, len(graphs)))
        if dropped:
            monitor = Monitor(self.deadline - time.time(), progress).overtime()
            graph = self.learner.refit(graph, known, self.settings, monitor)
            done = f"--min-support dropped {counted(dropped, 'edge')}, and the rest were refitted."
            notes.append(note("min-support", done))
        return Stability(graph, details, notes)


def _until_failure(results: Iterator[Result]) -> Iterator[Result | str]:
    """And then its cause. Whatever goes wrong in a resample, the main fit is worth keeping."""
    try:
        yield from results
    except DicdError as error:
        yield str(error)
    except MemoryError:
        yield "A resample ran out of memory. To need less, keep fewer rows with --sample."
    except Exception as error:
        yield f"A resample met an unexpected {type(error).__name__}: {printable(str(error))}"


def check_worker(learner: Learner, settings: Settings) -> None:
    """Raises an error where this process could not fit a resample."""
    if learner.torch == "needed":
        require_torch(str(learner), "Or leave --scheduler out.")
    with _device_for_resample(learner, settings):
        pass


@contextmanager
def _device_for_resample(learner: Learner, settings: Settings) -> Iterator[str]:
    """Its name in this process. A GPU is the caller's alone until the block ends."""
    # A learner that can do without torch does so in a resample.
    if settings.device != "cpu" and learner.torch == "needed":
        with _GPU:  # Choosing tries a kernel, which would spoil another thread's recording.
            device = choose_device(settings.device).name
            if device != "cpu":
                yield device
                return
    yield "cpu"


class _Votes:
    """How many of the fits have each arrow."""

    def __init__(self, graphs: Sequence[Graph]) -> None:
        self._fits = len(graphs)
        self._arrows = Counter((e.source, e.target) for graph in graphs for e in graph.edges)

    def supported(self, edge: Edge) -> Edge:
        along = self._arrows[edge.source, edge.target]
        either = along + self._arrows[edge.target, edge.source]
        share = along / either if either else None
        return replace(edge, support=either / self._fits, direction_support=share)

    def absent_from(self, graph: Graph) -> list[dict[str, Any]]:
        """The pairs that half of the fits join and the graph does not, as most fits have them."""
        seen = set(map(edge_ends, graph.edges))
        absent = []
        for ends, _ in self._arrows.most_common():
            edge = self.supported(Edge(*ends))
            if frozenset(ends) not in seen and (edge.support or 0) >= 1 / 2:
                absent.append({"source": edge.source, "target": edge.target, **edge.attributes()})
            seen.add(frozenset(ends))
        return absent


def _support_notes(edges: Sequence[Edge], fits: int) -> Iterator[Note]:
    if supports := [edge.support for edge in edges if edge.support is not None]:
        stable = sum(support >= STABLE for support in supports)
        yield note(
            "support",
            f"{stable:,} of {counted(len(supports), 'edge')} came back in at least {STABLE:.0%} of"
            f" {counted(fits, 'resampled fit')}.",
        )


def shared_parents(graphs: Sequence[Graph], columns: Sequence[str]) -> Floats:
    """(columns, columns): the share of the graphs in which two have a latent parent in common.

    The diagonal is the share in which a column has any.
    """
    places = {name: place for place, name in enumerate(columns)}
    total = np.zeros((len(columns), len(columns)))
    for graph in graphs:
        rows = {name: row for row, name in enumerate(named_latents(graph))}
        children = np.zeros((len(rows), len(columns)))
        for edge in graph.edges:
            if edge.target in places:
                children[rows[edge.source], places[edge.target]] = 1
        total += children.T @ children > 0
    return total / len(graphs)


def _sibling_notes(
    graph: Graph, shares: Floats, columns: Sequence[str], fits: int
) -> Iterator[Note]:
    siblings = shared_parents([graph], columns) > 0
    np.fill_diagonal(siblings, False)
    loose = [
        name
        for name, own, row in zip(columns, siblings, shares, strict=True)
        if own.any() and np.median(row[own]) < STABLE
    ]
    most = f"{STABLE:.0%} of {counted(fits, 'resampled fit')}"
    if loose:
        yield note("unstable", f"Kept with their siblings in under {most}: {listed(loose)}.", loose)
    elif siblings.any():
        yield note("support", f"Every placed column stayed with its siblings in at least {most}.")
