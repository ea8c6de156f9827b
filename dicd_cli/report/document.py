"""The page put together: a summary, the picture, the tables, and why any section is absent.

The sections follow from what the run holds, never from the name of its model. This module
gathers their values, and `templates/` has their markup and most of their words.
"""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from importlib import resources
from xml.etree import ElementTree

import jinja2
import pandas as pd
from markupsafe import Markup

from dicd_cli.drawing.matrix import draw_shared_parents
from dicd_cli.drawing.page import render, shortened
from dicd_cli.drawing.scene import Scene, has_coefficients
from dicd_cli.graph.graph import Graph, marked_direction, named_latents, shows_directions
from dicd_cli.graph.lags import earlier_values, variables_of
from dicd_cli.io.run_folder import IMAGE_MODEL, SCORES, SavedRun
from dicd_cli.io.sheet import EFFECTS, SHARED_PARENTS, SHIFTS, read_sheet
from dicd_cli.report.confounders import cause_table, weight_table
from dicd_cli.report.dependence import dependence_summary
from dicd_cli.report.environments import INTERVAL, LEVEL, SHADE_STEPS, effect_panels, shift_map
from dicd_cli.report.tables import edge_table, environment_table, variable_table
from dicd_cli.version import __version__
from dicd_cli.wording import counted, hidden_summary, printable, split_lag

_DESCRIPTIONS = {
    "linear": "a linear model",
    "mlp": "a small neural network for each variable",
    "latent": "a model of hidden variables in layers",
}


def report_page(
    graph: Graph, run: SavedRun | None, scene: Scene, svg: bytes, caption: str, *, compared: bool
) -> bytes:
    """`svg` is the picture of the scene, and `caption` has its notes and warnings."""
    shifts, effects, shares = (_sheet(run, name) for name in (SHIFTS, EFFECTS, SHARED_PARENTS))
    graded = graph.edges if shows_directions(graph) else ()
    known = [x for x in graded if x.direction == "identified" and x.evidence == "knowledge"]
    nominal = {name for name, kind, _ in (run.variables if run else ()) if kind == "nominal"}
    nominal |= {name for name in earlier_values(graph) if split_lag(name)[0] in nominal}
    children = {name: [x.edge.target for x in own] for name, own in scene.hidden.items()}
    script = _asset("page.js")
    template = _templates().get_template("page.html")
    return template.render(
        title=scene.title or "Causal graph",
        version=__version__,
        style=_asset("page.css"),
        script=script,
        policy=_policy(script),
        run=run,
        summary=[_size(graph), *(_origin(run) if run else ())],
        dependence=list(dependence_summary(run.section("dependence") if run else {})),
        directions=Counter(map(marked_direction, graded)),
        from_knowledge=sum(not edge.lag for edge in known),
        from_time=sum(bool(edge.lag) for edge in known),
        confounded=sum(edge.evidence == "confounding" for edge in graded),
        assumption=scene.assumption,
        hidden_summary=hidden_summary(children),
        hidden_causes=run and cause_table(scene, run),
        hidden_weights=weight_table(scene),
        # Release 0.1.0 trusted a margin without testing the model.
        is_tested=run is None or "misfits" in run.section("directions"),
        has_nominal=bool(nominal),
        has_latents=bool(named_latents(graph)),
        sought_latents=_sought_latents(graph, run),
        verdicts=list(scene.legend) if compared else [],
        comparison_notes=scene.notes,
        picture=_inline(svg, "The graph. The table of edges holds the same in words."),
        caption=caption,
        edges=edge_table(scene, compared),
        shifts=None if shifts is None else shift_map(shifts, nominal),
        effects=None if effects is None else effect_panels(effects, graph, nominal),
        shared_parents=None if shares is None else _heat_map(shares, scene),
        why_absent=partial(_why_absent, graph, run),
        variables=run and variable_table(run),
        environments=run and environment_table(run),
    ).encode()


def _size(graph: Graph) -> str:
    latents = len(named_latents(graph))
    nodes = counted(
        len(variables_of(graph)) - latents, "measured variable" if latents else "variable"
    )
    hidden = f" and {counted(latents, 'hidden one')}" if latents else ""
    edges = counted(len(graph.edges), "edge") if graph.edges else "no edges"
    lagged = sum(bool(edge.lag) for edge in graph.edges)
    timing = f", {lagged:,} of which {'has' if lagged == 1 else 'have'} a lag" if lagged else ""
    return f"The graph has {nodes}{hidden}, with {edges} between them{timing}."


def _origin(run: SavedRun) -> Iterator[str]:
    if (rows := run.count("rows_used")) is not None:
        where = f" in {counted(count, 'environment')}" if (count := run.environments_used) else ""
        column = f" (by “{name}”)" if (name := run.section("settings").get("env_col")) else ""
        model = f", with {_DESCRIPTIONS[run.model]}" if run.model in _DESCRIPTIONS else ""
        yield f"It was learned from {counted(rows, 'row')}{where}{column}{model}."
    if dropped := run.count("rows_dropped"):
        yield f"The fit left out {counted(dropped, 'further row')}."
    if isinstance(fits := run.section("bootstrap").get("fits"), int):
        yield f"Its stability was checked with {counted(fits, 'fit')} to resampled rows."


def _sheet(run: SavedRun | None, name: str) -> pd.DataFrame | None:
    """None unless the file has something to show."""
    if run is None or name not in run.files:
        return None
    table = read_sheet(run.files[name], run.label(name), name)
    compares = name == SHARED_PARENTS or table.environment.nunique() > 1
    return table if len(table) and compares else None


def _sought_latents(graph: Graph, run: SavedRun | None) -> bool:
    """A search for latents leaves its files even if it finds none."""
    files = run.files if run else {}
    return bool(named_latents(graph)) or SCORES in files or SHARED_PARENTS in files


def _why_absent(graph: Graph, run: SavedRun | None, name: str) -> str:
    if run is None:
        return "this page was made from a graph alone. Plot the run's folder to include it."
    if IMAGE_MODEL in run.files:
        return "a run on images has none."
    if name == SHARED_PARENTS:
        return "it needs resampled fits. Run dicd discover with --bootstrap to include it."
    if _sought_latents(graph, run) and name not in run.files:
        return "this latent run has no loadings to compare between environments."
    if run.environments_used == 1:
        return "the rows come from one environment, so there is nothing to compare."
    if name == EFFECTS and not graph.edges:
        return "the graph has no edges."
    if name in run.files:
        return f"the run's {name} compares nothing."
    if name == EFFECTS and not has_coefficients(graph):
        return "a neural network has no single coefficient for an edge. The linear model has."
    return f"the run has no {name}."


def _heat_map(shares: pd.DataFrame, scene: Scene) -> Markup:
    """Columns are in the order of the graph's picture, so its groups show as blocks."""
    order = [name for name in dict.fromkeys((*scene.nodes, *shares.index)) if name in shares.index]
    values = shares.loc[order, order].to_numpy()
    svg = render(partial(draw_shared_parents, order, values), "svg")
    return _inline(svg, "How often each two columns share a parent.")


def _inline(svg: bytes, description: str) -> Markup:
    """One of our SVG files as an element of the page. The serialiser escapes its text again."""
    root = ElementTree.fromstring(svg)
    for element in list(root.iter()):
        # HTML needs no namespaces. Its styles and ids hold for the whole page, other pictures too.
        element.tag = _local(element.tag)
        element.attrib = {_local(key): value for key, value in element.items()}
        element[:] = [child for child in element if _local(child.tag) not in ("metadata", "style")]
        if element.tag == "g":
            element.attrib.pop("id", None)
    root.attrib |= {"role": "img", "aria-label": description}
    root.set("style", f"--natural: {root.get('width')}")
    return Markup(ElementTree.tostring(root, encoding="unicode"))


def _local(name: str) -> str:
    return name.rpartition("}")[2]


def _policy(script: str) -> str:
    """Nothing may be fetched, and only our script may run. Pictures style themselves inline."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline';"
        " img-src data:; base-uri 'none'; form-action 'none'"
    )


def _asset(name: str) -> Markup:
    return Markup((resources.files(__package__) / name).read_text(encoding="utf-8"))


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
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
