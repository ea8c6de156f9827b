"""A run that finds latents: its factor model, and the scores of the table's rows."""

from collections.abc import Callable
from dataclasses import replace

from dicd_cli.discovery import Discovery
from dicd_cli.graph.graph import Graph, named_latents
from dicd_cli.io.sheet import EFFECTS, LOADINGS, SHIFTS
from dicd_cli.learners import evidence
from dicd_cli.model.estimation import fit_model
from dicd_cli.model.factors import findings, tables
from dicd_cli.model.factors.measurement import measure
from dicd_cli.model.factors.scores import Scorer
from dicd_cli.notes import note
from dicd_cli.row_scores import Scored, ScoringModel
from dicd_cli.stages.run import Run


class LatentRun(Run):
    def finish(self, score: Callable[[ScoringModel | None], Scored]) -> Discovery:
        fit, monitor, learner = self._learn(), self._monitor, self._learner
        self.notes += fit.notes
        judged, model = evidence.assumed(fit.graph), None
        graph, scorer = self._resample(judged.graph, fit.graph, fit), None
        if not learner.gives_image_model:
            if measured := monitor.attempt("loadings", lambda: self._measure(graph)):
                graph, scorer = measured
            self._sections["fit"] |= _falling_children(graph)
        scored = monitor.attempt("scores", lambda: score(scorer or fit.image))
        if scored:
            self.notes += (each for each in scored.notes if each.code == "borrowed-scores")
            self._sections["identifier"] = scored.identifier
        if not learner.gives_image_model:
            dataset = self._task.dataset
            model = monitor.attempt("model", lambda: fit_model(graph, dataset, learner.links))
        return replace(
            self._result(replace(judged, graph=graph), fit, model),
            latent_scores=scored.scores if scored else None,
            _image=fit.image,
            _scorer=scorer,
            _labels=scored.labels if scored else None,
        )

    def _measure(self, graph: Graph) -> tuple[Graph, Scorer | None]:
        """The graph with its loadings as weights, and what gives the scores."""
        if not graph.edges:
            self._sheets[LOADINGS] = dict.fromkeys(tables.LOADINGS_COLUMNS, ())
            self._sections["measurement"] = None
            return graph, None
        found = measure(graph, self._task.dataset, is_learned=True)
        # Time may run out in any of these, so nothing is kept until all are done.
        sheets = {
            LOADINGS: tables.loadings_table(found),
            SHIFTS: tables.shifts_table(found),
            EFFECTS: tables.effects_table(found),
        }
        fit = note("factor-fit", findings.fit_sentences(found.indices))
        notes = [findings.strongest_items(found), fit, *findings.describe(found)]
        summary, scorer = tables.summary(found), found.scorer
        self._sheets |= sheets
        self._sections["measurement"] = summary
        self.notes += notes
        return tables.with_loadings(graph, found), scorer


def _falling_children(graph: Graph) -> dict[str, dict[str, list[str]]]:
    """For the report: by latent, the children whose loadings are negative."""
    found: dict[str, list[str]] = {name: [] for name in named_latents(graph)}
    for edge in graph.edges:
        found[edge.source] += [edge.target] * ((edge.weight or 0) < 0)
    return {"falling_children": found} if found else {}
