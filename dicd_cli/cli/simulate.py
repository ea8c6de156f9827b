"""`dicd simulate`: draw a table from a structural causal model, and write its true graph."""

import itertools
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from dicd_cli import choices
from dicd_cli.cli.flags import DEBUG, OUTPUT, QUIET, Panel
from dicd_cli.cli.suffixes import format_by_suffix
from dicd_cli.cli.terminal import open_terminal
from dicd_cli.errors import InputError
from dicd_cli.files import STANDARD_STREAM, check_writable, choose_format, write_files
from dicd_cli.simulation import recipe
from dicd_cli.simulation.recipe import Dependence, LatentRecipe, Recipe
from dicd_cli.wording import counted, quoted, split_lag

if TYPE_CHECKING:
    import pandas as pd

    from dicd_cli.simulation.sampling import Simulation

EXAMPLE = "Example: dicd simulate --variables 20 --out data.parquet --truth truth.csv"

Format = Literal["csv", "parquet"]

_SUFFIXES: dict[str, Format] = {".csv": "csv", ".parquet": "parquet", ".pq": "parquet"}
_SHEET = {".csv": "csv"}

_SCM, _LATENT, _SITES = Panel("Causal model"), Panel("With --model latent"), Panel("Environments")
_SERIES, _CLUSTERS, _GAPS = Panel("Time series"), Panel("Clusters"), Panel("Missing cells")

# The other flags are the arguments of `simulate`.
_OUTPUT_FLAGS = ("out", "format", "truth", "truth_confounders", "quiet", "debug")

_PAPER_MLP, _SCREEN = recipe.PRESETS["paper-mlp"], recipe.PRESETS["screen"]


def command(
    model: choices.Model | None = _SCM.choice(
        "How a variable depends on its causes, or a hierarchy of latent causes.",
        shown=f"{Recipe.model}, or the preset's",
    ),
    preset: choices.Preset | None = _SCM.choice(
        "One of the DICD paper's simulations, or a knock-down screen as raw counts."
    ),
    digits: str | None = _SCM.option(
        "FILE", "For colored-mnist: a table of `label` and grey pixels."
    ),
    mechanism: choices.Mechanism | None = _SCM.choice(
        "For --model mlp: random networks, or sums of sines, squares and steps.",
        shown=Recipe.mechanism,
    ),
    kinds: choices.Kinds | None = _SCM.choice(
        "Mixed adds binary, ordinal, nominal and count variables to the linear model.",
        shown=Recipe.kinds,
    ),
    variables: int | None = _SCM.option(
        "N", "The number of variables.", shown=f"{Recipe.variables}; {_SCREEN.variables} for screen"
    ),
    graph: choices.Topology | None = _SCM.choice("Erdős-Rényi or scale-free.", shown=Recipe.graph),
    degree: float | None = _SCM.option(
        "X",
        "Edges for each variable.",
        shown=f"{Recipe.degree:g}; {recipe.PAPER_DEGREE:g} for paper-linear and paper-mlp;"
        f" {_SCREEN.degree:g} for screen",
    ),
    confounders: int | None = _SCM.option(
        "N", "Hidden common causes, for the linear model.", shown=Recipe.confounders
    ),
    confounded: str | None = _SCM.option(
        "N|all", "The columns that each hidden cause acts on.", shown=recipe.USUAL_CONFOUNDED
    ),
    noise: choices.Noise | None = _SCM.choice(
        "The noise's family.",
        shown=f"{Recipe.noise}; {recipe.SUMS_NOISE} for sums; {recipe.LATENT.noise} for latent",
    ),
    rescale: bool | None = _SCM.option(
        "", "Give every continuous column a random unit.", shown="yes, except for a preset"
    ),
    seed: int = _SCM.option(
        "N", "Seeds the causal model and its rows.", default=choices.DEFAULT_SEED
    ),
    shape: str | None = _LATENT.option(
        "N[,N...]",
        "Pure children of each latent, from the top down. 2-5 is a range, and 3+2 adds two"
        " children with two parents each.",
        shown=LatentRecipe.shape,
    ),
    roots: int | None = _LATENT.option(
        "N", "Independent latents at the top.", shown=LatentRecipe.roots
    ),
    unrelated: int | None = _LATENT.option(
        "N", "Further columns with no parent.", shown=LatentRecipe.unrelated
    ),
    link: choices.Link | None = _LATENT.choice(
        "The function of the parents' weighted sum.", shown=LatentRecipe.link
    ),
    noise_at: choices.NoiseAt | None = _LATENT.choice(
        "Add the noise before or after the link.", shown=LatentRecipe.noise_at
    ),
    noise_size: float | None = _LATENT.option(
        "X",
        "Half the width of uniform noise. Other families get the same deviation.",
        shown=f"{LatentRecipe.noise_size:g}",
    ),
    uneven_noise: bool = _LATENT.switch(
        "Multiply each node's noise by a random factor.", "--uneven-noise"
    ),
    lags: int | None = _SERIES.option(
        "N", "Draw series in the column `time`, with effects up to N steps later.", shown=0
    ),
    autocorrelation: float | None = _SERIES.option(
        "X",
        "The largest weight of a variable's last value on its next.",
        shown=Dependence.autocorrelation,
    ),
    trend: float | None = _SERIES.option(
        "X", "A drift of every intercept over the series, in deviations of the noise.", shown=0
    ),
    cycle: int | None = _SERIES.option(
        "STEPS", "The period of a cycle that moves every intercept.", shown="none"
    ),
    clusters: int | None = _CLUSTERS.option(
        "N", "Subjects in each environment, in the column `subject`. Each has --rows rows.", shown=0
    ),
    spread: float | None = _CLUSTERS.option(
        "X",
        "How far the subjects' intercepts differ, in deviations of the noise.",
        shown=f"{Dependence.spread:g}",
    ),
    traits: int | None = _CLUSTERS.option(
        "N", "Hidden traits of a subject, which move all its intercepts together.", shown=0
    ),
    treatments: int | None = _CLUSTERS.option(
        "N", "Further columns: randomised causes of 0 or 1, constant within a subject.", shown=0
    ),
    environments: int | None = _SITES.option(
        "N",
        "The number of environments.",
        shown=f"{Recipe.environments}; {_PAPER_MLP.environments} for paper-mlp;"
        f" {recipe.LATENT.environments} for latent",
    ),
    rows: str | None = _SITES.option(
        "N[,N...]",
        "Rows in each: one size for all, or one size each. A screen also takes two: the controls',"
        " and each knock-down's.",
        shown=f"{Recipe.default_rows}; {_PAPER_MLP.default_rows} for paper-mlp;"
        f" {recipe.LATENT.default_rows} for latent; for colored-mnist an equal share of the digits,"
        f" up to the paper's size; {recipe.SCREEN_CONTROLS},{_SCREEN.default_rows} for screen;"
        f" {recipe.CLUSTER_ROWS} for each subject of --clusters",
    ),
    shift: choices.Shift | None = _SITES.choice(
        "What differs: the noise's variance, its mean, or hard interventions.",
        shown=f"{Recipe.shift}; {recipe.MIXED.shift} for mixed; nothing for latent",
    ),
    shifted: float | None = _SITES.option(
        "X", "The share of variables that shift.", shown=f"{Recipe.shifted}, or a third for mixed"
    ),
    gaps: float | None = _GAPS.option(
        "SHARE", "The share of cells to leave empty, or by site of columns.", shown=0
    ),
    gaps_by: choices.GapsBy | None = _GAPS.choice(
        "By chance, by the values of other columns, or as columns that one site lacks.",
        shown=recipe.DEFAULT_GAPS_BY,
    ),
    out: str | None = OUTPUT.option("FILE", "Write the table here instead of to stdout."),
    format: Format | None = OUTPUT.choice(
        "The table's format.", shown="the suffix of --out, or csv"
    ),
    truth: str | None = OUTPUT.option(
        "FILE",
        "Write the true graph: an edge list, or by its suffix .graphml, .gml, .dot, .json,"
        " .dagitty, .tetrad or .lav.",
    ),
    truth_confounders: str | None = OUTPUT.option(
        "FILE", "Write the hidden causes' true effects, as CSV."
    ),
    quiet: bool = QUIET,
    debug: bool = DEBUG,
) -> None:
    """Draw a table, with its environments in the column `site`, from a known graph."""
    flags = dict(locals())
    with open_terminal(quiet, debug) as terminal:
        from dicd_cli.io.graphs import SUFFIXES, render_graph
        from dicd_cli.io.loading import check_spares_inputs
        from dicd_cli.io.sheet import render_sheet
        from dicd_cli.simulation.sampling import simulate

        out = None if out == STANDARD_STREAM else out
        given = {"--out": out, "--truth": truth, "--truth-confounders": truth_confounders}
        paths = {flag: path for flag, path in given.items() if path is not None}
        _check_destinations(paths)
        for flag, path in paths.items():
            check_writable(path)
            check_spares_inputs(path, *filter(None, [digits]), flag=flag)
        format = _table_format(format, out)

        flags["rows"] = None if rows is None else _parse_rows(rows)
        flags["confounded"] = _parse_confounded(confounded)
        drawn = simulate(**{name: flags[name] for name in flags if name not in _OUTPUT_FLAGS})
        table = _render_table(drawn.data, format)
        files = {} if out is None else {Path(out): table}
        if truth is not None:
            kind = format_by_suffix(terminal, "--truth", truth, SUFFIXES, "edges")
            files[Path(truth)] = render_graph(drawn.graph, kind).encode()
        if truth_confounders is not None:
            format_by_suffix(terminal, "--truth-confounders", truth_confounders, _SHEET, "csv")
            files[Path(truth_confounders)] = render_sheet(
                drawn.confounders.to_dict("list")
            ).encode()
        # The truth is whole before stdout gets a byte, so the end of a pipeline can read it.
        write_files(files)
        terminal.say(_summary(drawn))
        terminal.remark(drawn.notes, drawn.warnings)
        if out is None:
            terminal.result(table)


def _summary(drawn: "Simulation") -> str:
    from dicd_cli.graph.graph import named_latents
    from dicd_cli.simulation.panels import CLUSTER_COL
    from dicd_cli.simulation.sampling import ENV_COL

    latents = len(named_latents(drawn.graph))
    hidden = f"{counted(latents, 'latent')} and " if latents else ""
    causes = drawn.confounders["confounder"].nunique()
    common = f", with {counted(causes, 'hidden common cause')}" if causes else ""
    variables = sum(not split_lag(name)[1] for name in drawn.graph.nodes) - latents
    subjects = drawn.data[CLUSTER_COL].nunique() if CLUSTER_COL in drawn.data else 0
    clusters = f" on {counted(subjects, 'subject')}" if subjects else ""
    return (
        f"Drew {counted(len(drawn.data), 'row')} of {variables:,} variables{clusters}"
        f" in {counted(drawn.data[ENV_COL].nunique(), 'environment')}, from a graph of"
        f" {hidden}{counted(len(drawn.graph.edges), 'edge')}{common}."
    )


def _table_format(format: Format | None, out: str | None) -> Format:
    if out is not None:
        return choose_format(format, out, _SUFFIXES)
    if format == "parquet" and sys.stdout.isatty():
        raise InputError("A terminal cannot show Parquet. Add --out data.parquet.")
    return format or "csv"


def _check_destinations(paths: dict[str, str]) -> None:
    for flag, path in paths.items():
        if path == STANDARD_STREAM:
            raise InputError(f"{flag} needs a file's name. Stdout is for the table.")
    for (flag, path), (other, its) in itertools.combinations(paths.items(), 2):
        if Path(path).resolve() == Path(its).resolve():
            raise InputError(
                f"{flag} and {other} both name {quoted(path)}. Give each its own file."
            )


def _parse_confounded(text: str | None) -> int | str | None:
    if text is None or text == "all":
        return text
    if not re.fullmatch("[0-9]{1,9}", text):
        raise InputError(f"--confounded takes a number of columns or all, not {quoted(text)}.")
    return int(text)


def _parse_rows(text: str) -> list[int]:
    sizes = [size.strip() for size in text.split(",")]
    # The commas of 1,500 and 10,000 are thousands marks, and would be taken for a list's.
    if re.fullmatch(r"\d,\d{3}", text) or not all(
        re.fullmatch(r"[1-9][0-9]*", size) for size in sizes
    ):
        raise InputError(
            "--rows takes whole numbers from 1 up with no thousands marks, such as 1500 or"
            f" 100,400, not {quoted(text)}."
        )
    return [int(size) for size in sizes]


def _render_table(data: "pd.DataFrame", format: Format) -> bytes:
    if format == "parquet":
        return bytes(data.to_parquet(index=False))
    return str(data.to_csv(index=False, lineterminator="\n")).encode()
