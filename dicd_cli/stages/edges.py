"""A run whose edges join the table's variables: its model, its arrows and its shifts."""

from dataclasses import replace

from dicd_cli.discovery import Discovery
from dicd_cli.graph.constraints import paths_against_tiers
from dicd_cli.graph.graph import Graph
from dicd_cli.io.sheet import CONFOUNDERS, EFFECTS, SHIFTS
from dicd_cli.learners import evidence, verdict
from dicd_cli.learners.bootstrap import CUT_SHORT
from dicd_cli.learners.contract import Confounding, Fit
from dicd_cli.learners.registry import choose_learner
from dicd_cli.learners.robust_edges import cluster_robust
from dicd_cli.learners.tasks import Tasks
from dicd_cli.model import changes
from dicd_cli.model.estimation import fit_model, parents_in
from dicd_cli.model.fitted import FittedModel
from dicd_cli.notes import note, warning
from dicd_cli.stages.run import Run

# The search between clusters takes these of the run's settings.
_SHARED_WITH_CLUSTERS = ("seed", "bootstrap", "min_support", "min_strength")

_POOLED_WEIGHTS = note(
    "pooled-weights",
    "With no model, the weights are those of plain least squares, and have no intervals.",
)


class EdgeRun(Run):
    """With no time for a model it has none, and its arrows stay untested."""

    def finish(self) -> Discovery:
        fit, monitor = self._with_dependence(self._learn()), self._monitor
        model, judged = self._judge(searched := fit.graph, fit)
        if model and (turned := self._reverse(fit, judged, model)):
            fit = turned
            model, judged = self._judge(fit.graph, fit)
        self.notes += fit.notes
        graph = self._resample(judged.graph, searched, fit)
        if len(graph.edges) < len(judged.graph.edges):
            model, judged = self._judge(graph, fit)
            graph = judged.graph
        model = self._describe_confounders(graph, fit, model)
        model = model and changes.without_given(model, self._tasks.adjusted.contrasts)
        with monitor.stage("shifts"):
            graph = self._weigh(graph, fit, model)
            model, judged = self._compare_clusters(model, replace(judged, graph=graph))
            if model:
                self._compare_environments(model)
        variables = self._tasks.stated.dataset.variables
        self.notes += paths_against_tiers(self._tasks.knowledge, judged.graph, variables)
        self.notes += evidence.conflict_notes(fit, judged)
        lacks_margins = monitor.timed_out and self._learner.weights == "model"
        self.notes += verdict.notes(judged, fit, self._task, lacks_margins or monitor.gave_up)
        return self._result(judged, fit, model)

    def _with_dependence(self, fit: Fit) -> Fit:
        """Less the edges that only dependent rows made, with the ties that clusters break."""
        monitor = self._monitor
        if self._learner.weights != "model" or not self._task.dataset.is_dependent:
            return fit
        with monitor.stage("checks"):
            graph, notes = cluster_robust(searched := fit.graph, known := self._known(fit))
            fit = replace(fit, graph=graph, notes=[*fit.notes, *notes])
            if between := self._tasks.between(graph):
                fit = between.with_ties_broken(fit, known) or fit
            if fit.graph == searched:
                return fit
            graph = self._learner.refit(fit.graph, known, self._settings, monitor.overtime())
        return replace(fit, graph=graph)

    def _judge(self, graph: Graph, fit: Fit) -> tuple[FittedModel | None, evidence.Judgement]:
        known, links, monitor = self._known(fit), self._learner.links, self._monitor
        task = known.task
        model = monitor.attempt(
            "model", lambda: fit_model(known.added_to(graph), task.dataset, links)
        )
        judged = monitor.attempt(
            "checks", lambda: model and evidence.judge(graph, fit, task, model, links)
        )
        return model, judged or evidence.unchecked(graph, fit, task)

    def _reverse(self, fit: Fit, judged: evidence.Judgement, model: FittedModel) -> Fit | None:
        learner, known, monitor = self._learner, self._known(fit), self._monitor
        if learner.is_final or monitor.timed_out or monitor.gave_up:
            return None
        with monitor.stage("checks"):
            if not (
                turned := evidence.with_reversals(fit, judged, known.task, model, learner.links)
            ):
                return None
            graph = learner.refit(turned.graph, known, self._settings, monitor.overtime())
        return replace(turned, graph=graph)

    def _describe_confounders(
        self, graph: Graph, fit: Fit, model: FittedModel | None
    ) -> FittedModel | None:
        """The model of the table's own variables, in which the hidden causes are only parents."""
        if not self._learner.takes("confounders"):
            return model
        known = self._known(fit)
        hidden, edges = known.task.constraints.hidden, known.edges
        if edges:
            edges = _with_weights(Graph((), edges), known.added_to(graph), known, model).edges
        self._sheets[CONFOUNDERS] = changes.confounders_table(edges)
        causes = [
            {"name": name, "variables": [edge.target for edge in edges if edge.source == name]}
            | (changes.describe_cause(model, name) if model else {})
            for name in hidden
        ]
        searched = fit.confounding is not None
        self._sections["confounders"] = {
            "searched": searched,
            "count": len(causes),
            "causes": causes,
        }
        return model and changes.with_hidden(model, self._task.dataset, known.retained)

    def _weigh(self, graph: Graph, fit: Fit, model: FittedModel | None) -> Graph:
        """The graph, with what the model says of its edges."""
        if model and self._learner.links == "linear":
            self._sheets[EFFECTS] = changes.effects_table(model, self._task.dataset, graph)
            graph = changes.with_invariance_tests(graph, model)
        if self._learner.weights != "model":
            return graph
        self.notes += changes.weight_notes(model) if model else [_POOLED_WEIGHTS]
        known = self._known(fit)
        return _with_weights(graph, known.added_to(graph), known, model)

    def _compare_clusters(
        self, model: FittedModel | None, judged: evidence.Judgement
    ) -> tuple[FittedModel | None, evidence.Judgement]:
        """With every variable. Those that are constant within clusters get a run of their own."""
        tasks, edges, cut = self._tasks, [], judged.cut
        if between := tasks.between(judged.graph):
            if task := between.task():
                learner = choose_learner("linear", "refined")
                shared = {x: getattr(self._settings, x) for x in _SHARED_WITH_CLUSTERS}
                settings = learner.configure({**shared, "confounders": "none"})
                found = EdgeRun(
                    learner, settings, Tasks.of_one(task), self._monitor.overtime()
                ).finish()
                edges = between.edges(found.graph, self._learner.weights == "model")
                cut = cut or found.report["directions"]["cut"]
                for each in found.note_records:
                    if each.code in CUT_SHORT:
                        self.notes.append(warning(each.code, f"Between clusters, {each.message}"))
                        self._converged = False
            self.notes += between.notes(task is not None)
            model = model and between.completed(model, edges)
        graph = tasks.whole(replace(judged.graph, edges=(*judged.graph.edges, *edges)))
        return model, replace(judged, graph=graph, cut=cut, constants=tasks.adjusted.constants)

    def _compare_environments(self, model: FittedModel) -> None:
        self._sheets[SHIFTS] = changes.shifts_table(model, self._tasks.recorded)
        self._sections["fit"]["changed_mechanisms"] = changes.changed_mechanisms(model)
        self.notes += changes.shift_notes(model)


def _with_weights(
    part: Graph, whole: Graph, known: Confounding, model: FittedModel | None
) -> Graph:
    """`part` has some of the edges of the `whole`, which has the hidden causes too."""
    if model:
        return changes.with_weights(part, model)
    return changes.with_pooled_weights(part, parents_in(whole), known.task.dataset)
