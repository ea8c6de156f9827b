"""The stages that all runs share: the fit, the resamples, the norms and the report.

Under a time limit, those after the fit are attempts: see `Monitor.attempt`.
"""

import json
import platform
import time
from dataclasses import asdict, replace
from importlib import metadata
from typing import Any

from dicd_cli.discovery import Discovery
from dicd_cli.graph.graph import Graph
from dicd_cli.io.sheet import SHARED_PARENTS, Sheet
from dicd_cli.learners import evidence
from dicd_cli.learners.bootstrap import Bootstrap
from dicd_cli.learners.contract import Confounding, Fit, Monitor
from dicd_cli.learners.registry import Learner
from dicd_cli.learners.settings import Settings
from dicd_cli.learners.tasks import Tasks
from dicd_cli.model.fitted import FittedModel
from dicd_cli.model.norms import fit_norms
from dicd_cli.notes import messages, warning
from dicd_cli.version import __version__

_LIBRARIES = ("numba", "numpy", "pandas", "pyarrow", "scipy", "torch")

# A learner runs these stages, but they are no part of its fit.
_EVIDENCE_STAGES = ("direction", "knowledge")

_OF_GIVEN = ("lag", "baseline_of")  # fields that no variable of the table has a value in

_TIME_LIMIT = warning("time-limit", "--time-limit stopped the fit. This is the best graph so far.")

# What a run lacks without each stage.
_LOSSES = {
    "gaps": "a good imputation of the gaps",
    "structure": "the rank tests, so the hierarchy is only a sketch, and ignores any --latents",
    "loadings": "the factor model, with its loadings, fit and invariance tests",
    "scores": "the latents' scores",
    "model": "the model of the mechanisms, with all that rests on it",
    "checks": "the tests of the arrows",
    "norms": "the norms that `dicd root-cause` needs",
}


class Run:
    """What the stages have gathered so far."""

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

    def _result(self, judged: evidence.Judgement, fit: Fit, model: FittedModel | None) -> Discovery:
        tasks, monitor, norms = self._tasks, self._monitor, None
        self._sections |= evidence.report_sections(judged, fit, tasks.stated)
        if not self._learner.gives_image_model:
            norms = monitor.attempt(
                "norms", lambda: fit_norms(model, tasks.recorded, tasks.adjusted) if model else None
            )
        if monitor.skipped:
            losses = "; ".join(_LOSSES[name] for name in monitor.skipped)
            message = f"--time-limit left no time for {losses}. Raise it to get them."
            self.notes.append(warning("stages-skipped", message))
            self._converged = False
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
        return fit

    def _known(self, fit: Fit) -> Confounding:
        return fit.confounding or Confounding(self._task)

    def _resample(self, graph: Graph, searched: Graph, fit: Fit) -> Graph:
        if not self._settings.bootstrap:
            return graph
        deadline = time.time() + self._monitor.seconds_left
        bootstrap = Bootstrap(self._learner, self._settings, self._task, deadline)
        # A resample does without the parts of a fit for which torch is optional.
        device = fit.device if self._learner.torch == "needed" else "cpu"
        with self._monitor.stage("bootstrap", device):
            found = bootstrap.assess(graph, self._known(fit), device != "cpu", self._monitor.report)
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
            "skipped": self._monitor.skipped,
            "seconds": {name: round(value, 4) for name, value in self._monitor.seconds.items()},
        }
        # Just as it will be read back, with lists for tuples.
        return dict(json.loads(json.dumps(report, default=str)))


def _version(library: str) -> str | None:
    """None where it is not installed, as torch is not on an Intel Mac."""
    try:
        return metadata.version(library)
    except metadata.PackageNotFoundError:
        return None
