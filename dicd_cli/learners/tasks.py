"""From a dataset and the user's knowledge to a learner's task, and from its graph back again."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dicd_cli.data.baselines import Adjusted, adjust
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.independence import check_contrasts
from dicd_cli.data.series import step_text
from dicd_cli.data.steps import keep_columns
from dicd_cli.graph.baselines import for_contrasts
from dicd_cli.graph.constraints import refuse_left_out, resolve, split_by_lag, with_earlier
from dicd_cli.graph.graph import Graph
from dicd_cli.graph.knowledge import Knowledge
from dicd_cli.graph.targets import Targets, with_targets
from dicd_cli.learners.between import Between
from dicd_cli.learners.contract import Task
from dicd_cli.notes import Note


@dataclass(frozen=True, eq=False)
class Tasks:
    """Where the rows are independent, all three datasets are one."""

    recorded: Dataset  # with any earlier values
    stated: Task  # of the table's own variables, as the user knows them
    searched: Task  # what the learner is given
    adjusted: Adjusted
    knowledge: Knowledge  # of the table's own variables
    notes: list[Note]

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        knowledge: Knowledge,
        targets: Targets,
        latent_names: Mapping[str, Set[str]],
    ) -> "Tasks":
        """Raises `InputError` for knowledge that does not suit the dataset, or itself."""
        refuse_left_out(knowledge, dataset.variables, dataset.left_out)
        is_present = np.array([not each.lag for each in dataset.schema])
        present = keep_columns(dataset, is_present[dataset.variable_of_column])
        general, named = split_by_lag(knowledge, present.variables, dataset.given)
        constraints = resolve(general, present.variables, [x.name for x in dataset.environments])
        constraints, notes = with_targets(constraints, present, targets)
        stated, adjusted = Task(present, constraints), adjust(dataset)
        if dataset.given:
            constraints = with_earlier(constraints, general, named, dataset.given)
        own = adjusted.dataset.with_notes(*check_contrasts(adjusted.dataset))
        searched = Task(own, for_contrasts(constraints, own), latent_names=latent_names)
        return cls(dataset, stated, searched, adjusted, general, [*notes, *knowledge.notes])

    @classmethod
    def of_one(cls, task: Task) -> "Tasks":
        return cls(task.dataset, task, task, Adjusted(task.dataset), Knowledge(), [])

    def between(self, graph: Graph) -> Between | None:
        """If there are clusters. The graph is the learner's."""
        if self.recorded.clusters is None:
            return None
        return Between(self.recorded, self.adjusted, graph, self.stated.constraints)

    def whole(self, graph: Graph) -> Graph:
        """Over the recorded variables, with each edge's lag."""
        dataset = self.recorded
        places = {name: place for place, name in enumerate(dataset.variables)}
        edges = sorted(graph.edges, key=lambda edge: (places[edge.source], places[edge.target]))
        if dataset.lags:
            edges = [replace(x, lag=dataset.schema[places[x.source]].lag) for x in edges]
        return Graph(dataset.variables, tuple(edges))

    def report_sections(self) -> dict[str, Any]:
        dataset, functions = self.recorded, self.adjusted.functions
        if not (settings := dataset.settings).dependence:
            return {}
        clusters = dataset.clusters
        section = {
            "time": settings.time,
            "step": step_text(dataset) if settings.time and dataset.step < np.inf else None,
            "lags": dataset.lags,
            "cluster": settings.cluster,
            "clusters": None if clusters is None else len(np.unique(clusters)),
            "constant_within_clusters": self.adjusted.constants,
            "trend": "" in functions,
            "cycles": list(filter(None, functions)),
        }
        return {"dependence": section}
