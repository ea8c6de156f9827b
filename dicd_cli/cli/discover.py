"""`dicd discover`: learn a graph from a table."""

import atexit
import gc
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import typer

from dicd_cli.choices import DEFAULT_SEED, Method, Model, PictureFormat, Units
from dicd_cli.cli import flags
from dicd_cli.cli.flags import DEBUG, OUTPUT, QUIET, Panel
from dicd_cli.cli.terminal import Terminal, open_terminal, show_progress
from dicd_cli.data.options import TableOptions
from dicd_cli.errors import InputError
from dicd_cli.files import STANDARD_STREAM
from dicd_cli.learners.settings import (
    USUAL_RESTARTS,
    USUAL_SPARSITY,
    PublishedLatentSettings,
    PublishedMlpSettings,
    PublishedSettings,
    RefinedMlpSettings,
    RefinedSettings,
)
from dicd_cli.notes import Note, messages
from dicd_cli.wording import aligned, counted, hidden_summary, printable, quoted

if TYPE_CHECKING:
    from dicd_cli import Dataset, Discovery, Edge, Graph
    from dicd_cli.learners.contract import Progress, ProgressCallback

EXAMPLE = "Example: dicd discover data.parquet --env-col site --out run/"

Format = Literal[
    "table", "adjacency", "edges", "graphml", "dot", "json", "lavaan", "dagitty", "tetrad", "gml"
]

_STRICT_ON_NAMES = ("dagitty", "tetrad")

_DIRECT = (
    "A weight is a direct effect, with the other causes held fixed. `dicd effect` gives the total."
)

# Columns of the table of edges.
_NUMERIC = ("weight", "loading", "strength", "support", "this way", "low", "high", "odds ratio")

# An edge is marked as differing under this `invariance_p`, which is strict since edges are many.
_CLEAR_P = 0.001

_FIT = Panel("Fit")
_KNOWLEDGE = Panel("Prior knowledge: --model linear or mlp")
_STABILITY = Panel("Stability")
_REFINED = Panel("Refined linear search")
_GRADIENT = Panel("Gradient fits: --model mlp or --method published")


@flags.with_table_flags
def command(
    data: list[str] = typer.Argument(
        metavar="DATA...",
        help="CSV, Parquet, Excel, Feather, Stata, SPSS or zip files, or a folder. - is stdin.",
    ),
    env_col: list[str] | None = flags.ENV_COL,
    table: TableOptions = flags.TABLE_WITH_GROUPS,
    model: Model = _FIT.choice("Links among the columns, or latents above them.", default="linear"),
    method: Method = _FIT.choice(
        "Our best solver, or the paper's objective as written.", default="refined"
    ),
    device: str = _FIT.option(
        "auto|cpu|cuda[:N]",
        "Where torch runs: auto takes a GPU for larger fits. The searches use the CPU.",
        default="auto",
    ),
    time_limit: float | None = _FIT.option("SECONDS", "Stop then, with the best graph so far."),
    scheduler: str | None = _FIT.option(
        "ADDRESS", "Read the files and fit the resamples on this Dask cluster."
    ),
    seed: int = _FIT.option("N", "Seeds the fit's random choices.", default=DEFAULT_SEED),
    latents: str | None = _FIT.option(
        "N[,N...]",
        "For latent: the size of each layer, from the columns up.",
        shown="found; published d/2,d/4; images 16,4",
    ),
    names: str | None = _FIT.option(
        "FILE",
        "For latent: a lavaan model. A latent with the same columns as one there takes its name.",
    ),
    image_shape: str | None = _FIT.option(
        "HxW", "For latent: the columns are pixels, as in 28x28. Fits convolutional networks."
    ),
    restarts: int | None = _FIT.option(
        "N",
        "For refined linear and published latent: more restarts search harder.",
        shown=f"up to {USUAL_RESTARTS}, while they gain; latent {PublishedLatentSettings.restarts}",
    ),
    min_strength: float | None = _FIT.option(
        "X",
        "For refined linear and mlp: leave out weaker edges, however many the rows.",
        shown=f"{RefinedSettings.min_strength:g}; mlp {RefinedMlpSettings.min_strength:g}",
    ),
    confounders: str | None = _FIT.option(
        "auto|none|N",
        "For refined linear: find hidden common causes, assume none, or fit N of them.",
        shown=str(RefinedSettings.confounders),
    ),
    forbid: list[str] | None = _KNOWLEDGE.option(
        "'A->B'", "Edges that cannot be. The ends may be globs. Repeatable."
    ),
    require: list[str] | None = _KNOWLEDGE.option("'A->B'", "Edges that must be. Repeatable."),
    root: list[str] | None = _KNOWLEDGE.option("NAMES", "Variables that have no causes."),
    outcome: list[str] | None = _KNOWLEDGE.option("NAMES", "Variables that have no effects."),
    tiers: list[str] | None = _KNOWLEDGE.option(
        "'A,B < C'",
        "An order: no edge leads to an earlier tier. Globs work, and * is all the rest.",
    ),
    knowledge: str | None = _KNOWLEDGE.option(
        "FILE",
        "JSON with forbidden_edges, required_edges, tiers and targets, or a knowledge file of"
        " Tetrad or Benchpress.",
    ),
    targets: str | None = _KNOWLEDGE.option(
        "auto|none|FILE",
        "What each environment intervenes on: told by its name, as in KD_g7, or by a table of"
        " environment and target.",
        shown=f"{RefinedSettings.targets}; published {PublishedSettings.targets}",
    ),
    bootstrap: int | None = _STABILITY.option(
        "N", "Fit N resamples of the rows, and give each edge its support."
    ),
    min_support: float | None = _STABILITY.option(
        "X", "Keep the edges that at least this share of those fits have."
    ),
    units: Units | None = _REFINED.choice(
        "free: no edge depends on units. shared: the columns' noise is of like size.",
        shown=RefinedSettings.units,
    ),
    sparsity: float | None = _REFINED.option(
        "X",
        "The penalty for an edge, in units of log(rows). Higher gives fewer edges.",
        shown=f"{USUAL_SPARSITY:g}, more if wide, less if dense",
    ),
    invariance: float | None = _GRADIENT.option(
        "X",
        "The weight of the DICD penalty on edges whose effect differs between environments. With"
        " published, 0 gives NOTEARS.",
        shown=f"{RefinedMlpSettings.invariance:g}; published {PublishedSettings.invariance:g} for"
        f" linear and {PublishedMlpSettings.invariance:g} for mlp",
    ),
    hidden: str | None = _GRADIENT.option(
        "N[,N...]",
        "For mlp: the width of each hidden layer.",
        shown=f"{RefinedMlpSettings.hidden[0]}; published {PublishedMlpSettings.hidden[0]}",
    ),
    l1: float | None = _GRADIENT.option(
        "X", "For published: the weight of the L1 term.", shown=PublishedSettings.l1
    ),
    l2: float | None = _GRADIENT.option(
        "X", "For published mlp: the weight of the L2 term.", shown=PublishedMlpSettings.l2
    ),
    threshold: float | None = _GRADIENT.option(
        "X", "For published: drop smaller weights.", shown=PublishedSettings.threshold
    ),
    format: Format | None = OUTPUT.choice(
        "What stdout gets.", shown="table on a terminal, else adjacency"
    ),
    out: str | None = OUTPUT.option("DIR", "Also write the graph's files and report.json there."),
    quiet: bool = QUIET,
    debug: bool = DEBUG,
) -> None:
    """Learn a causal graph from a table."""
    arguments = dict(locals())
    with open_terminal(quiet, debug) as terminal:
        _import_pipeline()
        from dicd_cli.api import run_pipeline
        from dicd_cli.io.graphs import render_graph

        _check_names_a_folder(out)
        with ExitStack() as bar:
            narrator = _Narrator(terminal, out, format, bar)
            result = run_pipeline(arguments, table, narrator.progress, narrator)
        narrator.finished(result)

        format = format or ("table" if sys.stdout.isatty() else "adjacency")
        try:
            if out is not None:
                result.save(out)
                terminal.say(f"Wrote {quoted(out)}.")
        finally:  # A full disk must not cost the user the fit.
            if format == "table":
                terminal.result(render_edge_table(result.graph, result.report.get("measurement")))
            else:
                terminal.result(render_graph(result.graph, format, result.report))


@cache
def _import_pipeline() -> None:
    """Imports make a great many objects and no garbage, so the collector is kept away from them.

    It would take a quarter of a small command's time, much of that at the exit.
    """
    gc.disable()
    try:
        import dicd_cli.api  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()
    atexit.register(gc.freeze)


def _check_names_a_folder(out: str | None) -> None:
    from dicd_cli.io.graphs import format_of

    if out in ("", STANDARD_STREAM):
        raise InputError("--out needs a folder's name. Stdout gets the graph in any case.")
    if out is None or Path(out).is_dir():
        return
    cause = f"--out names a folder, and {quoted(out)} looks like a file."
    if wanted := format_of(out):
        raise InputError(f"{cause} For one file, use --format {wanted} and redirect stdout.")
    if Path(out).suffix[1:].lower() in get_args(PictureFormat):
        raise InputError(f"{cause} Use --out run/, and then draw that with `dicd plot run/`.")


@dataclass
class _Narrator:
    """Tells of a run as it goes, so that a warning about the table comes before the long wait."""

    terminal: Terminal
    out: str | None
    format: Format | None
    bar: ExitStack  # holds the progress bar, which is closed while messages are printed
    show: "ProgressCallback" = lambda _: None
    told: Sequence[Note] = ()

    def progress(self, status: "Progress") -> None:
        self.show(status)

    def opened(self, files: Sequence[str]) -> None:
        from dicd_cli.io.run_folder import check_run_folder

        if self.out is not None:  # This opens files, so it waits until stdin is read.
            check_run_folder(self.out, files)
        self.show = self.bar.enter_context(show_progress(self.terminal))

    def read(self, dataset: "Dataset", notes: Sequence[Note]) -> None:
        from dicd_cli.graph.graph import Graph
        from dicd_cli.io.graphs import render_graph

        self.bar.close()
        if self.format in _STRICT_ON_NAMES:  # A refusal after the fit would cost the user the fit.
            render_graph(Graph(dataset.variables, ()), self.format)
        variables = len(dataset.variables) - len(dataset.given)
        self.terminal.say(
            f"Read {counted(dataset.rows_used, 'row')} of {variables:,} variables in"
            f" {counted(len(dataset.environments), 'environment')}."
        )
        self._tell(notes)
        self.show = self.bar.enter_context(show_progress(self.terminal))

    def finished(self, result: "Discovery") -> None:
        from dicd_cli.graph.graph import named_latents
        from dicd_cli.learners.verdict import VERDICT_CODES

        self._tell([each for each in result.note_records if each.code not in VERDICT_CODES])
        is_latent = result.report["settings"]["model"] == "latent"
        self.terminal.remark([_DIRECT] * (_has_weights(result.graph) and not is_latent))
        found = counted(len(result.graph.edges), "edge")
        if is_latent:
            found = f"{counted(len(named_latents(result.graph)), 'latent')} and {found}"
        self.terminal.say(f"Found {found} in {result.report['seconds']['fit']:.2f} s.")
        if causes := result.report.get("confounders", {}).get("causes"):
            self.terminal.say(hidden_summary({x["name"]: x["variables"] for x in causes}))
        for each in result.note_records:
            if each.code in VERDICT_CODES:
                self._tell([each])

    def _tell(self, notes: Sequence[Note]) -> None:
        new, self.told = [each for each in notes if each not in self.told], tuple(notes)
        self.terminal.remark(messages(new, warnings=False), messages(new, warnings=True))


def render_edge_table(graph: "Graph", measurement: Mapping[str, Any] | None = None) -> str:
    """The strongest edge first, latent by latent in a hierarchy, then the isolated variables."""
    from dicd_cli.graph.graph import joined_nodes, named_latents
    from dicd_cli.graph.lags import summary_graph

    latents = {name: place for place, name in enumerate(named_latents(graph))}
    edges = sorted(graph.edges, key=lambda e: (latents.get(e.source, 0), -(e.strength or 0)))
    cells: dict[str, Callable[[Edge], str]] = {
        "source": lambda edge: printable(edge.source),
        "": lambda edge: "->" if latents or edge.direction == "identified" else "?>",
        "target": lambda edge: printable(edge.target),
        "weight": lambda edge: _size(edge.weight),
        "strength": lambda edge: _share(edge.strength),
        "direction": _direction,
        "support": lambda edge: _share(edge.support),
        "this way": lambda edge: _share(edge.direction_support),
        "low": lambda edge: _size(edge.low),
        "high": lambda edge: _size(edge.high),
        "odds ratio": lambda edge: _size(edge.odds_ratio),
        "across environments": _variation,
    }
    if latents:
        del cells["direction"]
    if measurement:
        cells |= {x: partial(_loading, x) for x in ("weight", "low", "high")}
        differences = measurement["differences"]
        cells["across environments"] = lambda edge: _differences(differences.get(edge.target, {}))
    if not _has_weights(graph):
        del cells["weight"]
    headings = {"weight": "loading"} if measurement else {}
    columns = [[headings.get(name, name), *map(cell, edges)] for name, cell in cells.items()]
    shown = (column for column in columns if any(column[1:]))
    lines = aligned(list(zip(*shown, strict=True)), _NUMERIC)
    summary = summary_graph(graph, self_edges=True)
    joined = joined_nodes(summary)
    isolated = [printable(name) for name in summary.nodes if name not in joined]
    if isolated:
        lines.append(f"No edges: {', '.join(isolated)}")
    return "".join(f"{line}\n" for line in lines)


def _has_weights(graph: "Graph") -> bool:
    """A weight that only repeats the strength would pass for a coefficient."""
    return any(edge.weight != edge.strength for edge in graph.edges)


def _size(value: float | None) -> str:
    return "" if value is None else f"{value:.4g}"


def _loading(figure: str, edge: "Edge") -> str:
    return _share(getattr(edge, figure))


def _differences(environments: Mapping[str, Sequence[str]]) -> str:
    kinds = [kind for kind, own in environments.items() if own]
    return f"other {' and '.join(kinds)}" * bool(kinds)


def _variation(edge: "Edge") -> str:
    return "differs" * (edge.invariance_p is not None and edge.invariance_p < _CLEAR_P)


def _share(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _direction(edge: "Edge") -> str:
    from dicd_cli.graph.graph import grounds

    if edge.evidence in ("score", None) and edge.margin is not None:
        return f"{edge.direction} (margin {edge.margin:.1f})"
    return f"{edge.direction} ({grounds(edge)})" if edge.evidence else edge.direction or ""
