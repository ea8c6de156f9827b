"""The facts that open the page."""

from collections import Counter
from dataclasses import dataclass

from dicd_cli.choices import Direction
from dicd_cli.graph.direction_marks import marked_direction, shows_directions
from dicd_cli.graph.graph import Graph
from dicd_cli.graph.latents import named_latents
from dicd_cli.io.run_folder import SavedRun
from dicd_cli.report.table import Column, Table, tabulate
from dicd_cli.wording import counted

_MODELS = {
    "linear": "a linear model",
    "mlp": "a small neural network for each variable",
    "latent": "a model of hidden variables in layers",
}


@dataclass(frozen=True)
class Summary:
    """`directions` is empty if the graph singles out no arrow as known or unknown."""

    sentences: tuple[str, ...]
    directions: Counter[Direction | None]
    from_knowledge: int
    has_latents: bool


def summarise(graph: Graph, run: SavedRun | None) -> Summary:
    marked = graph.edges if shows_directions(graph) else ()
    return Summary(
        (_size(graph), *(_origin(run) if run else ())),
        Counter(map(marked_direction, marked)),
        sum(edge.direction == "identified" and edge.evidence == "knowledge" for edge in marked),
        bool(named_latents(graph)),
    )


def environment_table(run: SavedRun) -> Table:
    headings = (
        Column("Environment", "name"),
        Column("Rows used", "number"),
        Column("Rows dropped", "number"),
    )
    return tabulate(
        {c: [row[place] for row in run.environments] for place, c in enumerate(headings)}
    )


def _size(graph: Graph) -> str:
    latents = len(named_latents(graph))
    nodes = counted(len(graph.nodes) - latents, "measured variable" if latents else "variable")
    hidden = f" and {counted(latents, 'hidden one')}" if latents else ""
    edges = counted(len(graph.edges), "edge") if graph.edges else "no edges"
    return f"The graph has {nodes}{hidden}, with {edges} between them."


def _origin(run: SavedRun) -> list[str]:
    sentences = []
    settings = run.section("settings")
    if (rows := run.count("rows_used")) is not None:
        where = f" in {counted(count, 'environment')}" if (count := run.environments_used) else ""
        column = f" (by “{name}”)" if (name := settings.get("env_col")) else ""
        model = f", with {_MODELS[run.model]}" if run.model in _MODELS else ""
        sentences.append(f"It was learned from {counted(rows, 'row')}{where}{column}{model}.")
    if dropped := run.count("rows_dropped"):
        sentences.append(f"The fit left out {counted(dropped, 'further row')}.")
    if isinstance(fits := run.section("bootstrap").get("fits"), int):
        sentences.append(
            f"Its stability was checked with {counted(fits, 'fit')} to resampled rows."
        )
    return sentences
