"""`dicd discover`: learn a graph from a table."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import typer

from dicd_cli.choices import DEFAULT_SEED, Method, Model, PictureFormat, Units
from dicd_cli.cli import table_flags
from dicd_cli.cli.terminal import (
    OUTPUT,
    Debug,
    Quiet,
    Terminal,
    open_terminal,
    option,
    show_progress,
)
from dicd_cli.errors import InputError
from dicd_cli.files import STANDARD_STREAM
from dicd_cli.learners.latent.settings import PublishedLatentSettings
from dicd_cli.learners.linear.settings import (
    USUAL_RESTARTS,
    USUAL_SPARSITY,
    PublishedSettings,
    RefinedSettings,
)
from dicd_cli.learners.mlp.settings import PublishedMlpSettings, RefinedMlpSettings
from dicd_cli.notes import Note, messages
from dicd_cli.wording import counted, quoted

if TYPE_CHECKING:
    from dicd_cli import Dataset, Discovery
    from dicd_cli.learners.contract import Progress, ProgressCallback

EXAMPLE = "Example: dicd discover data.parquet --env-col site --out run/"

Format = Literal["table", "adjacency", "edges", "graphml", "dot", "json"]

_FIT = "Fit"
_KNOWLEDGE, _STABILITY = "Prior knowledge: --model linear or mlp", "Stability"
_REFINED, _GRADIENT = "Refined linear search", "Gradient fits: --model mlp or --method published"


def command(
    data: Annotated[
        list[str],
        typer.Argument(metavar="DATA...", help="CSV or Parquet files, or a folder. - is stdin."),
    ],
    env_col: table_flags.EnvCol = None,
    columns: table_flags.Columns = None,
    exclude: table_flags.Exclude = None,
    group: table_flags.Group = None,
    na: table_flags.Na = None,
    transform: table_flags.Transform = None,
    thin: table_flags.Thin = None,
    site_scale: table_flags.Scale = None,
    missing: table_flags.Gaps = None,
    sample: table_flags.Sample = None,
    delimiter: table_flags.Delimiter = None,
    decimal: table_flags.Decimal = None,
    skip_rows: table_flags.SkipRows = None,
    skip_lines: table_flags.SkipLines = None,
    encoding: table_flags.Encoding = None,
    model: Annotated[
        Model, option(_FIT, None, "Links among the columns, or latents above them.")
    ] = "linear",
    method: Annotated[
        Method, option(_FIT, None, "Our best solver, or the paper's objective as written.")
    ] = "refined",
    device: Annotated[
        str, option(_FIT, "auto|cpu|cuda[:N]", "Where torch runs. The searches use the CPU.")
    ] = "auto",
    time_limit: Annotated[
        float | None, option(_FIT, "SECONDS", "Stop then, with the best graph so far.")
    ] = None,
    scheduler: Annotated[
        str | None,
        option(_FIT, "ADDRESS", "Read the files and fit the resamples on this Dask cluster."),
    ] = None,
    seed: Annotated[int, option(_FIT, "N", "Seeds the fit's random choices.")] = DEFAULT_SEED,
    latents: Annotated[
        str | None,
        option(
            _FIT,
            "N[,N...]",
            "For latent: the size of each layer, from the columns up.",
            "found; published d/2,d/4",
        ),
    ] = None,
    restarts: Annotated[
        int | None,
        option(
            _FIT,
            "N",
            "For refined linear and published latent: more restarts search harder.",
            f"up to {USUAL_RESTARTS}, while they gain; latent {PublishedLatentSettings.restarts}",
        ),
    ] = None,
    min_strength: Annotated[
        float | None,
        option(
            _FIT,
            "X",
            "For refined linear and mlp: leave out weaker edges, however many the rows.",
            f"{RefinedSettings.min_strength:g}; mlp {RefinedMlpSettings.min_strength:g}",
        ),
    ] = None,
    forbid: Annotated[
        list[str] | None,
        option(_KNOWLEDGE, "'A->B'", "Edges that cannot be. The ends may be globs. Repeatable."),
    ] = None,
    require: Annotated[
        list[str] | None, option(_KNOWLEDGE, "'A->B'", "Edges that must be. Repeatable.")
    ] = None,
    root: Annotated[
        list[str] | None, option(_KNOWLEDGE, "NAMES", "Variables that have no causes.")
    ] = None,
    outcome: Annotated[
        list[str] | None, option(_KNOWLEDGE, "NAMES", "Variables that have no effects.")
    ] = None,
    knowledge: Annotated[
        str | None,
        option(_KNOWLEDGE, "FILE", "JSON with forbidden_edges, required_edges, tiers and targets."),
    ] = None,
    bootstrap: Annotated[
        int | None,
        option(_STABILITY, "N", "Fit N resamples of the rows, and give each edge its support."),
    ] = None,
    min_support: Annotated[
        float | None,
        option(_STABILITY, "X", "Keep the edges that at least this share of those fits have."),
    ] = None,
    units: Annotated[
        Units | None,
        option(
            _REFINED,
            None,
            "free: no edge depends on units. shared: the columns' noise is of like size.",
            RefinedSettings.units,
        ),
    ] = None,
    sparsity: Annotated[
        float | None,
        option(
            _REFINED,
            "X",
            "The penalty for an edge, in units of log(rows). Higher gives fewer edges.",
            f"{USUAL_SPARSITY:g}, more if wide, less if dense",
        ),
    ] = None,
    invariance: Annotated[
        float | None,
        option(
            _GRADIENT,
            "X",
            "The weight of the DICD penalty. With published, 0 gives NOTEARS.",
            f"{RefinedMlpSettings.invariance:g}; published {PublishedSettings.invariance:g} for"
            f" linear and {PublishedMlpSettings.invariance:g} for mlp",
        ),
    ] = None,
    hidden: Annotated[
        str | None,
        option(
            _GRADIENT,
            "N[,N...]",
            "For mlp: the width of each hidden layer.",
            f"{RefinedMlpSettings.hidden[0]}; published {PublishedMlpSettings.hidden[0]}",
        ),
    ] = None,
    l1: Annotated[
        float | None,
        option(_GRADIENT, "X", "For published: the weight of the L1 term.", PublishedSettings.l1),
    ] = None,
    l2: Annotated[
        float | None,
        option(
            _GRADIENT, "X", "For published mlp: the weight of the L2 term.", PublishedMlpSettings.l2
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        option(_GRADIENT, "X", "For published: drop smaller weights.", PublishedSettings.threshold),
    ] = None,
    format: Annotated[
        Format | None,
        option(OUTPUT, None, "What stdout gets.", "table on a terminal, else adjacency"),
    ] = None,
    out: Annotated[
        str | None, option(OUTPUT, "DIR", "Also write the graph's files and report.json there.")
    ] = None,
    quiet: Quiet = False,
    debug: Debug = False,
) -> None:
    """Learn a causal graph from a table."""
    arguments = dict(locals())
    with open_terminal(quiet, debug) as terminal:
        from dicd_cli.api import run_pipeline
        from dicd_cli.cli.edge_table import render_edge_table
        from dicd_cli.io.graphs import render_graph

        _check_names_a_folder(out)
        with ExitStack() as bar:
            narrator, table = _Narrator(terminal, out, bar), table_flags.table_options(arguments)
            result = run_pipeline(arguments, table, narrator.progress, narrator)
        narrator.finished(result)

        format = format or ("table" if sys.stdout.isatty() else "adjacency")
        graph = result.graph
        try:
            if out is not None:
                result.save(out)
                terminal.say(f"Wrote {quoted(out)}.")
        finally:  # A full disk must not cost the user the fit.
            terminal.result(
                render_edge_table(graph) if format == "table" else render_graph(graph, format)
            )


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
        self.bar.close()
        self.terminal.say(
            f"Read {counted(dataset.rows_used, 'row')} of {len(dataset.variables):,} variables in"
            f" {counted(len(dataset.environments), 'environment')}."
        )
        self._tell(notes)
        self.show = self.bar.enter_context(show_progress(self.terminal))

    def finished(self, result: "Discovery") -> None:
        from dicd_cli.graph.graph import named_latents

        self._tell(result.note_records)
        found = counted(len(result.graph.edges), "edge")
        if result.latent_scores is not None:
            found = f"{counted(len(named_latents(result.graph)), 'latent')} and {found}"
        self.terminal.say(f"Found {found} in {result.report['seconds']['fit']:.2f} s.")

    def _tell(self, notes: Sequence[Note]) -> None:
        new, self.told = [each for each in notes if each not in self.told], tuple(notes)
        self.terminal.remark(messages(new, warnings=False), messages(new, warnings=True))
