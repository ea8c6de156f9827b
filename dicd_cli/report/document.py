"""The page put together: its sections, or why one is missing, and its style and script."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import resources

import jinja2
import pandas as pd
from markupsafe import Markup

from dicd_cli.drawing.matrix import draw_shared_parents
from dicd_cli.drawing.page import render, shortened
from dicd_cli.drawing.scene import Scene
from dicd_cli.graph.graph import Graph
from dicd_cli.io.run_folder import SavedRun
from dicd_cli.io.sheet import EFFECTS, SHARED_PARENTS, SHIFTS, read_sheet
from dicd_cli.report.edge_table import edge_table
from dicd_cli.report.effect_panels import INTERVAL, LEVEL, effect_panels
from dicd_cli.report.inline_svg import inline_svg
from dicd_cli.report.shift_map import SHADE_STEPS, shift_map
from dicd_cli.report.summary import environment_table, summarise
from dicd_cli.version import __version__
from dicd_cli.wording import counted, printable

_PACKAGE = "dicd_cli.report"


def report_page(
    graph: Graph,
    run: SavedRun | None,
    scene: Scene,
    svg: bytes,
    remarks: Sequence[str],
    *,
    compared: bool,
) -> bytes:
    """`svg` is the picture of the scene, and `remarks` are its notes and warnings."""
    tables = {name: _table(run, name) for name in (SHIFTS, EFFECTS, SHARED_PARENTS)}
    shifts, effects, shares = tables[SHIFTS], tables[EFFECTS], tables[SHARED_PARENTS]
    script = _asset("page.js")
    page = (
        _templates()
        .get_template("page.html")
        .render(
            title=scene.title or "Causal graph",
            version=__version__,
            style=_asset("page.css"),
            script=script,
            policy=_policy(script),
            run=run,
            summary=summarise(graph, run),
            verdicts=list(scene.legend) if compared else [],
            picture=inline_svg(svg, "The graph. The table of edges holds the same in words."),
            remarks=remarks,
            edges=edge_table(scene, compared),
            shifts=None if shifts is None else shift_map(shifts),
            effects=None if effects is None else effect_panels(effects, graph),
            shared_parents=None
            if shares is None
            else inline_svg(_heat_map(shares, scene), "How often each two columns share a parent."),
            why_absent=partial(_why_absent, graph, run),
            environments=run and environment_table(run),
        )
    )
    return page.encode()


def _table(run: SavedRun | None, name: str) -> pd.DataFrame | None:
    """None unless the file has something to show."""
    if run is None or name not in run.files:
        return None
    table = read_sheet(run.files[name], run.label(name), name)
    compares = name == SHARED_PARENTS or table.environment.nunique() > 1
    return table if len(table) and compares else None


def _heat_map(shares: pd.DataFrame, scene: Scene) -> bytes:
    """Columns are in the order of the graph's picture, so its groups show as blocks."""
    order = [name for name in dict.fromkeys((*scene.nodes, *shares.index)) if name in shares.index]
    values = shares.loc[order, order].to_numpy()
    return render(replace(scene, title=None), lambda _: draw_shared_parents(order, values), "svg")


def _why_absent(graph: Graph, run: SavedRun | None, name: str) -> str:
    if run is None:
        return "this page was made from a graph alone. Plot the run's folder to include it."
    if name == SHARED_PARENTS:
        return "it needs resampled fits. Run dicd discover with --bootstrap to include it."
    if run.model == "latent":
        return "the latent model does not compare environments."
    if run.environments_used == 1:
        return "the rows come from one environment, so there is nothing to compare."
    if name == EFFECTS and run.model == "mlp":
        return "a neural network has no single coefficient for an edge. The linear model has."
    if name == EFFECTS and not graph.edges:
        return "the graph has no edges."
    return f"the run's {name} compares nothing." if name in run.files else f"the run has no {name}."


def _policy(script: str) -> str:
    """Nothing may be fetched, and only our script may run. Pictures style themselves inline."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline';"
        " img-src data:; base-uri 'none'; form-action 'none'"
    )


def _asset(name: str) -> Markup:
    return Markup((resources.files(_PACKAGE) / name).read_text(encoding="utf-8"))


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(_PACKAGE),
        autoescape=True,
        finalize=_spelled_out,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"counted": counted, "shortened": shortened, "grouped": "{:,}".format}
    templates.globals |= {
        "INTERVAL": INTERVAL,
        "LEVEL": LEVEL,
        "SHADE_STEPS": SHADE_STEPS,
        "SHIFTS": SHIFTS,
        "EFFECTS": EFFECTS,
        "SHARED_PARENTS": SHARED_PARENTS,
    }
    return templates


def _spelled_out(value: object) -> object:
    """Control characters in a name would vanish, or reorder the text around them."""
    if isinstance(value, Markup) or not isinstance(value, str) or value.isprintable():
        return value
    return printable(value)
