"""`discover`, and the one pipeline behind it and its command.

    read the table -> learn a graph -> fit the model -> judge the arrows -> resample -> report

The pipeline knows a learner only by what its entry in the registry declares.
"""

import json
import os
import platform
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, Protocol, Unpack

from dicd_cli.choices import DEFAULT_SEED, Confounders, Method, Model, Units
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.options import EnvCol, TableOptions
from dicd_cli.data.pixels import ImageShape
from dicd_cli.data.selection import Patterns, parse_groups
from dicd_cli.discovery import Discovery
from dicd_cli.errors import InputError
from dicd_cli.files import PathLike, is_stdin
from dicd_cli.graph.constraints import paths_against_tiers
from dicd_cli.graph.factors import in_terms_of
from dicd_cli.graph.graph import Graph, distances_to_columns, named_latents
from dicd_cli.graph.knowledge import Arrows, KnowledgeSource, TargetSource, Tiers
from dicd_cli.io.loading import load_graph
from dicd_cli.io.run_folder import (
    IMAGE_MODEL,
    LABELLED_SCORES,
    LAVAAN,
    MODEL,
    NORMS,
    SCORER,
    SCORES,
)
from dicd_cli.io.sheet import CONFOUNDERS, EFFECTS, LOADINGS, SHARED_PARENTS, SHIFTS, Sheet
from dicd_cli.io.tables.reader import as_dataset, opened
from dicd_cli.io.tables.sources import OpenTable, TableSource
from dicd_cli.io.targets import read_targets
from dicd_cli.learners import evidence, verdict
from dicd_cli.learners.bootstrap import CUT_SHORT, Bootstrap, check_worker
from dicd_cli.learners.contract import Confounding, Fit, Monitor, Progress, ProgressCallback
from dicd_cli.learners.registry import Learner, choose_learner
from dicd_cli.learners.robust_edges import cluster_robust
from dicd_cli.learners.settings import Settings
from dicd_cli.learners.tasks import Tasks
from dicd_cli.model import changes
from dicd_cli.model.estimation import fit_model
from dicd_cli.model.factors import findings, tables
from dicd_cli.model.factors.measurement import measure
from dicd_cli.model.factors.scores import Scorer
from dicd_cli.model.fitted import FittedModel
from dicd_cli.model.norms import fit_norms
from dicd_cli.notes import Note, messages, note, warning
from dicd_cli.parallel import on_cluster
from dicd_cli.row_scores import Scored, ScoringModel, score_dataset, score_table
from dicd_cli.version import __version__
from dicd_cli.wording import abridged, printable, quoted

_LIBRARIES = ("numba", "numpy", "pandas", "pyarrow", "scipy", "torch")

# A learner runs these stages, but they are no part of its fit.
_EVIDENCE_STAGES = ("direction", "knowledge")

# The search between clusters takes these of the run's settings. It is small, and gets a while.
_SHARED_WITH_CLUSTERS = ("seed", "bootstrap", "min_support", "min_strength")
_LEAST_SECONDS = 2.0

_OF_GIVEN = ("lag", "baseline_of")  # fields that no variable of the table has a value in

_TIME_LIMIT = warning("time-limit", "--time-limit stopped the fit. This is the best graph so far.")


def discover(
    data: "TableSource | Dataset",
    env_col: EnvCol = None,
    *,
    model: Model = "linear",
    method: Method = "refined",
    units: Units | None = None,
    restarts: int | None = None,
    sparsity: float | None = None,
    hidden: int | Sequence[int] | None = None,
    latents: int | Sequence[int] | None = None,
    names: PathLike | None = None,
    image_shape: ImageShape | None = None,
    l1: float | None = None,
    l2: float | None = None,
    invariance: float | None = None,
    threshold: float | None = None,
    min_strength: float | None = None,
    confounders: Confounders | None = None,
    forbid: Arrows | None = None,
    require: Arrows | None = None,
    root: Patterns | None = None,
    outcome: Patterns | None = None,
    tiers: Tiers | None = None,
    knowledge: KnowledgeSource | None = None,
    targets: TargetSource | None = None,
    bootstrap: int | None = None,
    min_support: float | None = None,
    time_limit: float | None = None,
    device: str = "auto",
    seed: int = DEFAULT_SEED,
    scheduler: str | None = None,
    progress: ProgressCallback | None = None,
    **table: Unpack[TableOptions],
) -> Discovery:
    """Learn a causal graph from a DataFrame, files or a folder, or the result of `read_table`.

    The arguments are the flags of `dicd discover`, and None takes the method's default.
    `table` holds the keyword arguments of `read_table`. `progress` is called now and then during
    the fit. Raises `InputError` for a bad table or argument, and `FitError` if the fit fails.
    """
    return run_pipeline(locals(), table, progress or (lambda _: None))


class Observer(Protocol):
    """Hears of the early stages, and may end the run by raising an error."""

    def opened(self, files: Sequence[str]) -> None:
        """The table is open. A run folder would get these files beside the graph's."""

    def read(self, dataset: Dataset, notes: Sequence[Note]) -> None: ...


def run_pipeline(
    arguments: Mapping[str, Any],
    table: TableOptions,
    progress: ProgressCallback,
    observer: Observer | None = None,
) -> Discovery:
    """`arguments` are those of `discover`, by name."""
    data, for_images = arguments["data"], arguments["image_shape"] is not None
    learner = choose_learner(arguments["model"], arguments["method"], for_images)
    settings = learner.configure(arguments)
    if parse_groups(table.get("group")) or (isinstance(data, Dataset) and data.groups):
        learner.check_takes("group")
    scope = replace(learner.scope, image_shape=settings.stated_image())
    scope.check(table)

    def reading(done: int, total: int) -> None:
        if total > 1:
            progress(Progress("Reading", done, total))

    with on_cluster(arguments["scheduler"]) as cluster, ExitStack() as while_open:
        if cluster and settings.bootstrap:
            cluster.check_workers(partial(check_worker, learner, settings))
        source = while_open.enter_context(opened(data, table))
        if observer:
            observer.opened(_files_of(learner, settings))
        knowledge = settings.stated_knowledge()
        targets = read_targets(settings.stated_targets(), arguments["env_col"])
        latent_names = _latent_names(settings.stated_names(), source, table.get("encoding"))
        known = tuple(pattern for names in knowledge.names for pattern in names.patterns)
        scope = replace(scope, known=known)
        dataset = as_dataset(source, arguments["env_col"], table, None, reading, scope)
        if not learner.finds_latents:  # Scores take a second pass, over every row.
            while_open.close()
        dataset = replace(dataset, narrowed=None)  # or each resample would be sent the table too
        learner.check_size(len(dataset.variables))
        monitor = Monitor(settings.time_limit, progress)
        with monitor.stage("read"):
            tasks = Tasks.of(dataset, knowledge, targets, latent_names)
        monitor.seconds["read"] += dataset.seconds_to_read
        run = _Run(learner, settings, tasks, monitor, _name_of(data))
        if observer:
            observer.read(dataset, run.notes)
        if not learner.finds_latents:
            return run.finish()
        if isinstance(source, Dataset):
            return run.finish_latents(lambda model: score_dataset(model, dataset))
        return run.finish_latents(lambda model: score_table(model, source, dataset.env_col, table))


def _name_of(data: "TableSource | Dataset") -> str | None:
    """Enough to tell the table by, in a report that is handed on: not the whole path."""
    given = data if isinstance(data, list | tuple) else [data]
    files = (x for x in given if isinstance(x, str | os.PathLike) and not is_stdin(x))
    paths = [path for path in map(Path, files) if path.name and not path.is_fifo()]
    ends = [[x for x in path.parts[-2:] if x not in (path.anchor, "..")] for path in paths]
    return printable(abridged(list(map("/".join, ends)), most=2)) or None


def _latent_names(
    path: PathLike | None, source: OpenTable | Dataset, encoding: str | None
) -> dict[str, set[str]]:
    """The latents of the file of `--names`, each with the columns below it."""
    if path is None:
        return {}
    header = source.columns if isinstance(source, Dataset) else source.header
    graph = in_terms_of(load_graph(path, encoding=encoding), header)[0]
    below = distances_to_columns(graph, named_latents(graph))
    if {column for own in below.values() for column in own}.isdisjoint(header):
        raise InputError(
            f"--names {quoted(path)} has no latent above any of the table's columns. It takes a"
            " lavaan model, with lines such as f =~ x1 + x2 + x3."
        )
    return {name: set(own) for name, own in below.items()}


def _version(library: str) -> str | None:
    """None where it is not installed, as torch is not on an Intel Mac."""
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None


def _files_of(learner: Learner, settings: Settings) -> list[str]:
    if learner.gives_image_model:
        return [IMAGE_MODEL, SCORES, LABELLED_SCORES]
    if learner.finds_latents:
        own = [SCORES, LABELLED_SCORES, SCORER, LAVAAN, LOADINGS, SHIFTS, EFFECTS]
        return [MODEL, NORMS, *own, *[SHARED_PARENTS] * bool(settings.bootstrap)]
    effects = [EFFECTS] * (learner.links == "linear")
    return [MODEL, NORMS, SHIFTS, *effects, *[CONFOUNDERS] * learner.takes("confounders")]


class _Run:
    """The stages after reading, and what they have gathered so far."""

    def __init__(
        self,
        learner: Learner,
        settings: Settings,
        tasks: Tasks,
        monitor: Monitor,
        source: str | None = None,
    ) -> None:
        self._learner, self._settings, self._monitor = learner, settings, monitor
        self._tasks, self._task = tasks, tasks.searched
        self.notes = learner.interpret(self._task.dataset.note_records) + tasks.notes
        self._converged = True
        self._sheets: dict[str, Sheet] = {}
        self._sections: dict[str, Any] = {"source": source}  # of the report

    def finish(self) -> Discovery:
        """Of a learner whose edges join the table's variables."""
        fit, monitor = self._learn(), self._monitor
        model, judged = self._judge(searched := fit.graph, fit)
        if turned := self._reverse(fit, judged, model):
            fit = turned
            model, judged = self._judge(fit.graph, fit)
        self.notes += fit.notes
        graph = self._resample(judged.graph, searched, fit)
        if len(graph.edges) < len(judged.graph.edges):
            model, judged = self._judge(graph, fit)
            graph = judged.graph
        model = self._describe_confounders(fit, model)
        model = changes.without_given(model, self._tasks.adjusted.contrasts)
        with monitor.stage("shifts"):
            graph = self._weigh(graph, model)
            model, judged = self._compare_clusters(model, replace(judged, graph=graph))
            self._compare_environments(model)
        variables = self._tasks.stated.dataset.variables
        self.notes += paths_against_tiers(self._tasks.knowledge, judged.graph, variables)
        self.notes += evidence.conflict_notes(fit, judged)
        self.notes += verdict.notes(judged, fit, self._task, monitor.timed_out)
        return self._result(judged, fit, model)

    def finish_latents(self, score: Callable[[ScoringModel | None], Scored]) -> Discovery:
        fit, monitor = self._learn(), self._monitor
        self.notes += fit.notes
        judged, model, scorer = evidence.assumed(fit.graph), None, None
        if not self._learner.gives_image_model:
            graph = self._resample(judged.graph, fit.graph, fit)
            with monitor.stage("model"):
                model = fit_model(graph, self._task.dataset, self._learner.links)
            with monitor.stage("loadings"):
                graph, scorer = self._measure(graph)
            judged = replace(judged, graph=graph)
        with monitor.stage("scores"):
            scored = score(scorer or fit.image)
        self.notes += (each for each in scored.notes if each.code == "borrowed-scores")
        self._sections["identifier"] = scored.identifier
        found = self._result(judged, fit, model)
        return replace(
            found,
            latent_scores=scored.scores,
            _image=fit.image,
            _scorer=scorer,
            _labels=scored.labels,
        )

    def _measure(self, graph: Graph) -> tuple[Graph, Scorer | None]:
        """The graph with its loadings as weights, and what gives the scores."""
        if not graph.edges:
            self._sheets[LOADINGS] = dict.fromkeys(tables.LOADINGS_COLUMNS, ())
            self._sections["measurement"] = None
            return graph, None
        found = measure(graph, self._task.dataset, is_learned=True)
        self._sheets |= {
            LOADINGS: tables.loadings_table(found),
            SHIFTS: tables.shifts_table(found),
            EFFECTS: tables.effects_table(found),
        }
        self._sections["measurement"] = tables.summary(found)
        self._sections["fit"]["falling_children"] = {
            latent: [name for name in graph.nodes if children.get(name, 0) < 0]
            for latent, children in found.children.items()
        }
        fit = note("factor-fit", findings.fit_sentences(found.indices))
        self.notes += [findings.strongest_items(found), fit, *findings.describe(found)]
        return tables.with_loadings(graph, found), found.scorer

    def _result(self, judged: evidence.Judgement, fit: Fit, model: FittedModel | None) -> Discovery:
        self._sections |= evidence.report_sections(judged, fit, self._tasks.stated)
        with self._monitor.stage("model"):
            norms = fit_norms(model, self._tasks.recorded, self._tasks.adjusted) if model else None
        return Discovery(
            judged.graph,
            self._converged,
            messages(self.notes, warnings=False),
            messages(self.notes, warnings=True),
            self._report(judged.graph),
            None,
            self._sheets,
            model and replace(model, estimates={}),
            tuple(self.notes),
            norms,
        )

    def _learn(self) -> Fit:
        monitor = self._monitor
        with monitor.setup():
            learn = self._learner.load()
        with monitor.stage("fit"):
            fit = learn(self._task, self._settings, monitor)
        monitor.devices["fit"] = fit.device
        monitor.seconds["fit"] -= sum(monitor.seconds.get(name, 0) for name in _EVIDENCE_STAGES)
        self.notes += [_TIME_LIMIT] * monitor.timed_out
        self._converged = fit.converged and not monitor.timed_out
        self._sections["fit"] = dict(fit.details)
        if self._learner.weights != "model" or not self._task.dataset.is_dependent:
            return fit
        with monitor.stage("checks"):
            graph, notes = cluster_robust(searched := fit.graph, known := self._known(fit))
            fit = replace(fit, graph=graph, notes=[*fit.notes, *notes])
            if between := self._tasks.between(graph):
                fit = between.with_ties_broken(fit, known) or fit
            if fit.graph == searched:
                return fit
            graph = self._learner.refit(fit.graph, known, self._settings, monitor.report)
        return replace(fit, graph=graph)

    def _known(self, fit: Fit) -> Confounding:
        return fit.confounding or Confounding(self._task)

    def _judge(self, graph: Graph, fit: Fit) -> tuple[FittedModel, evidence.Judgement]:
        known = self._known(fit)
        with self._monitor.stage("model"):
            model = fit_model(known.added_to(graph), known.task.dataset, self._learner.links)
        with self._monitor.stage("checks"):
            return model, evidence.judge(graph, fit, known.task, model, self._learner.links)

    def _reverse(self, fit: Fit, judged: evidence.Judgement, model: FittedModel) -> Fit | None:
        learner, known, monitor = self._learner, self._known(fit), self._monitor
        if learner.is_final or monitor.timed_out:
            return None
        with monitor.stage("checks"):
            if not (
                turned := evidence.with_reversals(fit, judged, known.task, model, learner.links)
            ):
                return None
            graph = learner.refit(turned.graph, known, self._settings, monitor.report)
        return replace(turned, graph=graph)

    def _resample(self, graph: Graph, searched: Graph, fit: Fit) -> Graph:
        if not self._settings.bootstrap:
            return graph
        deadline = time.time() + self._monitor.seconds_left
        bootstrap = Bootstrap(self._learner, self._settings, self._task, deadline)
        with self._monitor.stage("bootstrap", fit.device):
            found = bootstrap.assess(
                graph, self._known(fit), fit.device != "cpu", self._monitor.report
            )
        self._sections["bootstrap"] = found.details
        self._converged &= found.details["fits"] == self._settings.bootstrap
        self.notes += found.notes
        if found.shared_parents is not None:
            columns, shares = self._task.dataset.columns, found.shared_parents.tolist()
            self._sheets[SHARED_PARENTS] = {"": columns, **dict(zip(columns, shares, strict=True))}
        # A resample is only searched, so it has no say on an arrow that was reversed after that.
        arrows = {(edge.source, edge.target) for edge in searched.edges}
        edges = (
            edge if (edge.source, edge.target) in arrows else replace(edge, direction_support=None)
            for edge in found.graph.edges
        )
        return replace(found.graph, edges=tuple(edges))

    def _describe_confounders(self, fit: Fit, model: FittedModel) -> FittedModel:
        """The model of the table's own variables, in which the hidden causes are only parents."""
        if not self._learner.takes("confounders"):
            return model
        known = self._known(fit)
        self._sheets[CONFOUNDERS] = changes.confounders_table(model, known.edges)
        causes = [changes.describe_cause(model, name) for name in known.task.constraints.hidden]
        searched = fit.confounding is not None
        self._sections["confounders"] = {
            "searched": searched,
            "count": len(causes),
            "causes": causes,
        }
        return changes.with_hidden(model, self._task.dataset, known.retained)

    def _weigh(self, graph: Graph, model: FittedModel) -> Graph:
        """The graph, with what the model says of its edges."""
        if self._learner.links == "linear":
            self._sheets[EFFECTS] = changes.effects_table(model, self._task.dataset, graph)
            graph = changes.with_invariance_tests(graph, model)
        if self._learner.weights == "model":
            graph = changes.with_weights(graph, model)
            self.notes += changes.weight_notes(model)
        return graph

    def _compare_clusters(
        self, model: FittedModel, judged: evidence.Judgement
    ) -> tuple[FittedModel, evidence.Judgement]:
        """With every variable. Those that are constant within clusters get a run of their own."""
        tasks, edges, cut = self._tasks, [], judged.cut
        if between := tasks.between(judged.graph):
            if task := between.task():
                learner = choose_learner("linear", "refined")
                shared = {x: getattr(self._settings, x) for x in _SHARED_WITH_CLUSTERS}
                settings = learner.configure({**shared, "confounders": "none"})
                monitor = Monitor(
                    max(self._monitor.seconds_left, _LEAST_SECONDS), self._monitor.report
                )
                found = _Run(learner, settings, Tasks.of_one(task), monitor).finish()
                edges = between.edges(found.graph, self._learner.weights == "model")
                cut = cut or found.report["directions"]["cut"]
                for each in found.note_records:
                    if each.code in CUT_SHORT:
                        self.notes.append(warning(each.code, f"Between clusters, {each.message}"))
                        self._converged = False
            self.notes += between.notes(task is not None)
            model = between.completed(model, edges)
        graph = tasks.whole(replace(judged.graph, edges=(*judged.graph.edges, *edges)))
        return model, replace(judged, graph=graph, cut=cut, constants=tasks.adjusted.constants)

    def _compare_environments(self, model: FittedModel) -> None:
        self._sheets[SHIFTS] = changes.shifts_table(model, self._tasks.recorded)
        self._sections["fit"]["changed_mechanisms"] = changes.changed_mechanisms(model)
        self.notes += changes.shift_notes(model)

    def _report(self, graph: Graph) -> dict[str, Any]:
        dataset = self._tasks.stated.dataset
        report = {
            "settings": {
                "model": self._learner.model,
                "method": self._learner.method,
                "env_col": dataset.env_col,
                **asdict(dataset.settings),
                **asdict(self._settings),
            },
            "versions": {
                "dicd": __version__,
                "python": platform.python_version(),
                **{library: _version(library) for library in _LIBRARIES},
            },
            "columns": dataset.columns,
            "groups": dict(dataset.groups),
            "variables": [
                {key: value for key, value in vars(each).items() if key not in _OF_GIVEN}
                for each in dataset.schema
            ],
            "computed": {each.variable.name: each.sources for each in dataset.computed},
            "rows_used": dataset.rows_used,
            "rows_sampled": len(dataset.cells),
            "rows_dropped": dataset.rows_dropped,
            "environments": list(map(vars, dataset.environments + dataset.lost_environments)),
            "missing": dataset.gaps_by_environment,
            "edges": len(graph.edges),
            **self._tasks.report_sections(),
            **self._sections,
            "devices": self._monitor.devices,
            "notes": messages(self.notes, warnings=False),
            "warnings": messages(self.notes, warnings=True),
            "note_records": list(map(vars, self.notes)),
            "converged": self._converged,
            "seconds": {name: round(value, 4) for name, value in self._monitor.seconds.items()},
        }
        # Just as it will be read back, with lists for tuples.
        return dict(json.loads(json.dumps(report, default=str)))
