"""The learners by model and method. A new one is a module, its settings and an entry here."""

import importlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, Literal, get_args

import numpy as np

from dicd_cli.choices import Kind, Links, Method, Model, check_choice, flag
from dicd_cli.data.options import MOST_COLUMNS, Scope
from dicd_cli.errors import InputError
from dicd_cli.graph.baselines import without_baselines
from dicd_cli.graph.graph import Graph
from dicd_cli.learners import settings
from dicd_cli.learners.contract import Confounding, Fit, Monitor, Task
from dicd_cli.learners.devices import choose_device
from dicd_cli.model.torch_setup import require_torch
from dicd_cli.notes import Note

Learn = Callable[[Task, Any, Monitor], Fit]

# What the reader's notes mean for each kind of graph, by their codes.
_FOR_EDGES = {
    "one-environment": "Arrows that only a change between environments could direct may point"
    " either way, and a difference between sites can pass for a common cause.",
    "small-environments": "They can hardly show a change, so arrows may be wrong.",
    "few-rows": "Expect false edges.",
}
_FOR_LATENTS = {
    "one-environment": "A difference between sites can pass for a latent.",
    "small-environments": "Ranks among so few rows are coarse, so latents may be missed or merged.",
    "few-rows": "Latents may be missed or merged.",
    "seldom-together": "Latents may be split there. `dicd evaluate --data` can still fit a model.",
    "sampled": "The latents are fitted on the sample, and every row gets scores.",
    **dict.fromkeys(
        ("outliers", "skew"), "The graph rests on ranks, but loadings and scores do not."
    ),
}
_LONG_TAILS = ("outliers", "skew")


@dataclass(frozen=True)
class Learner:
    """What a learner takes and returns. The pipeline knows nothing else of it."""

    model: Model
    method: Method
    settings_type: type[settings.Settings]  # its fields are the flags that the learner takes
    module: str  # in this package; it has `learn`, and is imported only when it is chosen

    # What it takes.
    most_variables: int = 2000  # A gradient fit of more would take days, and tens of GB.
    kinds: tuple[Kind, ...] = get_args(Kind)
    takes_gaps: bool = True
    takes_groups: bool = False
    takes_resamples: bool = True  # `--bootstrap`
    takes_dependence: bool = False  # `--time`, `--lags` and `--cluster`
    takes_repeated_rows: bool = True  # They would fool held-out rows and χ² tests.
    tolerates: tuple[str, ...] = ()  # the codes of the reader's warnings that do it no harm
    torch: Literal["needed", "optional", "unused"] = "needed"
    gpu_from: int = 0  # With fewer columns, a CPU is done before a GPU has made up for its start.

    # What it returns.
    finds_latents: bool = False  # if so, no edge joins two of the table's variables
    # If so, that is the run's only model: no mechanisms are fitted, and the graph stands as it is.
    gives_image_model: bool = False
    links: Links = "linear"  # of the model that is fitted on its graph
    weights: Literal["learner", "model"] = "learner"  # which of the two gives the edges' weights
    is_final: bool = False  # if so, no arrow is turned round afterwards, whatever the evidence
    consequences: Mapping[str, str] = field(default_factory=_FOR_EDGES.copy)

    def __str__(self) -> str:
        return f"--model {self.model} --method {self.method}"

    @property
    def scope(self) -> Scope:
        """What its table is read for. It names the nearest learner that takes more, if one does."""
        more = [x for x in LEARNERS.values() if set(x.kinds) > set(self.kinds)]
        near: list[tuple[str, str]] = [
            ("--method", other.method) for other in more if other.model == self.model
        ]
        near += [("--model", other.model) for other in more if other.method == self.method]
        if not near:
            return Scope()
        return Scope(self.kinds, self.takes_gaps, str(self), near[0], (), self.takes_dependence)

    def takes(self, argument: str) -> bool:
        if argument == "group":
            return self.takes_groups
        if argument == "bootstrap":
            return self.takes_resamples
        return any(each.name == argument for each in fields(self.settings_type))

    def check_takes(self, argument: str) -> None:
        if self.takes(argument):
            return
        if self.takes("image_shape"):
            raise InputError(f"{flag(argument)} has no meaning with --image-shape. Drop it.")
        takers = [other for other in _ALL if other.takes(argument)]
        # Where changing one of the two flags is enough, only that one is named.
        near = [f"--model {other.model}" for other in takers if other.method == self.method]
        near += [f"--method {other.method}" for other in takers if other.model == self.model]
        owners = " or ".join(dict.fromkeys(near or map(str, takers)))
        raise InputError(f"{flag(argument)} has no meaning for {self}. Drop it, or use {owners}.")

    def check_size(self, variables: int) -> None:
        if variables > self.most_variables:
            raise InputError(
                f"{self} takes at most {self.most_variables:,} variables, and the table has"
                f" {variables:,}. Choose some with --columns, or use the default model and method."
            )

    def configure(self, arguments: Mapping[str, Any]) -> settings.Settings:
        """From those of a function's arguments that some learner takes. None is not given."""
        given = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in arguments.items()
            if name in _SETTINGS and value is not None
        }
        for name in given:
            self.check_takes(name)
        chosen = self.settings_type(**given)
        self._check_machine(chosen.device)
        return chosen

    def _check_machine(self, device: str) -> None:
        if self.torch == "needed":
            user = "--image-shape" if self.gives_image_model else str(self)
            require_torch(user, "The default model and method do without it.")
        if self.torch != "unused" and device != "auto":
            choose_device(device)

    def placed(self, chosen: settings.Settings, task: Task) -> settings.Settings:
        """With `--device auto` settled as the CPU, where that is the quicker."""
        is_small = len(task.dataset.columns) < self.gpu_from
        return replace(chosen, device="cpu") if is_small and chosen.device == "auto" else chosen

    def interpret(self, notes: Iterable[Note]) -> list[Note]:
        """The reader's notes that concern this learner, each with what it means for the graph."""
        return [
            replace(each, message=f"{each.message} {self.consequences.get(each.code, '')}".strip())
            for each in notes
            if each.code not in self.tolerates
        ]

    def load(self) -> Learn:
        """Its graphs lack the edges from baselines, which follow from the others."""
        learn: Learn = importlib.import_module(f"{__package__}.{self.module}").learn

        def learn_own(task: Task, chosen: settings.Settings, monitor: Monitor) -> Fit:
            if len(task.dataset.variables) < 2:  # Only one varies within clusters.
                return Fit(Graph(task.dataset.variables, ()))
            fit = learn(task, self.placed(chosen, task), monitor)
            graph = without_baselines(fit.graph, task.dataset)
            return replace(fit, graph=graph, notes=(*fit.notes, *monitor.notes))

        return learn_own

    def refit(
        self, graph: Graph, known: Confounding, chosen: settings.Settings, monitor: Monitor
    ) -> Graph:
        """A strength depends on the other parents, so it is estimated with just these edges."""
        adjacency, task = known.added_to(graph).weights() != 0, known.task
        others = ~adjacency & ~np.eye(len(adjacency), dtype=bool)
        fixed = replace(task.constraints, forbidden=others, required=adjacency)
        task = Task(task.dataset, fixed, is_refit=True)
        fresh = {(e.source, e.target): e for e in self.load()(task, chosen, monitor).graph.edges}
        pairs = ((edge, fresh[edge.source, edge.target]) for edge in graph.edges)
        edges = (replace(edge, weight=new.weight, strength=new.strength) for edge, new in pairs)
        return replace(graph, edges=tuple(edges))


# What both methods of a model declare.
_mlp = partial(Learner, "mlp", takes_groups=True, links="curved")
_latent = partial(
    Learner,
    "latent",
    takes_repeated_rows=False,
    finds_latents=True,
    is_final=True,
    consequences=_FOR_LATENTS,
)

# The published methods know only complete rows of numbers.
_PUBLISHED: dict[str, Any] = {"kinds": ("continuous", "binary"), "takes_gaps": False}

LEARNERS = {
    (each.model, each.method): each
    for each in (
        Learner(
            "linear",
            "refined",
            settings.RefinedSettings,
            "linear.confounders.learner",
            most_variables=MOST_COLUMNS,
            takes_dependence=True,
            torch="unused",
            weights="model",
        ),
        Learner(
            "linear",
            "published",
            settings.PublishedSettings,
            "linear.published",
            gpu_from=60,
            is_final=True,
            **_PUBLISHED,
        ),
        _mlp(
            "refined",
            settings.RefinedMlpSettings,
            "mlp.refined.learner",
            takes_dependence=True,
            takes_repeated_rows=False,
            tolerates=_LONG_TAILS,
            gpu_from=20,
        ),
        _mlp(
            "published", settings.PublishedMlpSettings, "mlp.published", is_final=True, **_PUBLISHED
        ),
        _latent(
            "refined",
            settings.LatentSettings,
            "latent.refined.learner",
            kinds=("continuous", "binary", "ordinal", "count"),
            torch="optional",
            gpu_from=100,
        ),
        _latent("published", settings.PublishedLatentSettings, "latent.published", **_PUBLISHED),
    )
}

# Those that are chosen instead when `--image-shape` is given.
IMAGE_LEARNERS = {
    ("latent", "refined"): _latent(
        "refined",
        settings.ImageSettings,
        "latent.images.learner",
        most_variables=settings.PIXELS[-1],
        takes_resamples=False,
        gives_image_model=True,
    )
}

_ALL = (*LEARNERS.values(), *IMAGE_LEARNERS.values())
_SETTINGS = {each.name for learner in _ALL for each in fields(learner.settings_type)}


def choose_learner(model: Model, method: Method, for_images: bool = False) -> Learner:
    """Where no learner takes images, the usual one is given, and refuses `--image-shape`."""
    check_choice("model", model, Model)
    check_choice("method", method, Method)
    return (IMAGE_LEARNERS if for_images else {}).get((model, method), LEARNERS[model, method])
