"""The page put together: the findings, the picture, and the tables behind them.

The sections follow from what the run holds, and one with nothing to show is left out. This module
gathers their values, `templates/` has their markup, and `assets/` the style and the scripts. The
page can be read without those scripts, which add the search, the zoom and each edge's plot.
"""

import base64
import hashlib
from functools import partial
from importlib import resources
from xml.etree import ElementTree

import jinja2
import pandas as pd
from markupsafe import Markup

from dicd_cli.drawing.matrix import draw_shared_parents
from dicd_cli.drawing.page import Parts, render_parts
from dicd_cli.drawing.scene import Scene
from dicd_cli.io.sheet import SHARED_PARENTS
from dicd_cli.report import findings, latents
from dicd_cli.report.confounders import cause_table, weight_table
from dicd_cli.report.differences import SHADE_STEPS, differences
from dicd_cli.report.edges import Edges
from dicd_cli.report.prose import named, names, remarks_of, reworded
from dicd_cli.report.subject import Subject
from dicd_cli.report.tables import environment_table, variable_table
from dicd_cli.version import __version__
from dicd_cli.wording import counted, printable

_SCRIPTS = ("elements.js", "lists.js", "edge.js", "graph.js")


def report_page(subject: Subject, picture: Parts, caption: str, shows_images: bool) -> bytes:
    """`caption` has the picture's notes and warnings."""
    run, scene = subject.run, subject.scene
    effects, shifts = differences(subject)
    edges, remarks = Edges(subject, effects), remarks_of(subject)
    measurement, shares = run.section("measurement"), subject.sheet(SHARED_PARENTS)
    warnings = [each.text for each in remarks if each.is_warning]
    if run.report.get("converged") is False and not warnings:
        warnings.append(Markup("The fit did not converge."))
    script = Markup("\n").join(map(_asset, _SCRIPTS))
    template = _templates().get_template("page.html")
    return template.render(
        title=findings.title(subject),
        version=__version__,
        style=_asset("page.css"),
        script=script,
        policy=_policy(script),
        subject=subject,
        run=run,
        opening=list(findings.opening(subject)),
        blocks=list(findings.blocks(subject, edges, shifts, remarks)),
        warnings=warnings,
        notes=findings.other_notes(subject, remarks),
        advice=findings.advice(remarks),
        picture=picture,
        shows_images=shows_images,
        caption=reworded(caption, subject),
        edges=edges,
        shifts=shifts,
        hidden_causes=cause_table(scene, run),
        hidden_weights=weight_table(scene),
        latents=latents.latent_table(subject),
        fit=latents.fit_table(measurement),
        correlations=latents.correlation_table(measurement),
        means=latents.mean_table(measurement),
        shared_parents=None if shares is None else _heat_map(shares, scene),
        variables=variable_table(run),
        environments=environment_table(run),
    ).encode()


def _heat_map(shares: pd.DataFrame, scene: Scene) -> Parts:
    """Columns are in the order of the graph's picture, so its groups show as blocks."""
    order = [name for name in dict.fromkeys((*scene.nodes, *shares.index)) if name in shares.index]
    return render_parts(partial(draw_shared_parents, order, shares.loc[order, order].to_numpy()))


def _inline(svg: bytes, description: str | None = None) -> Markup:
    """One of our SVG files as an element of the page. The serialiser escapes its text again."""
    root = ElementTree.fromstring(svg)
    for element in list(root.iter()):
        # HTML needs no namespaces. Its styles and ids hold for the whole page, other pictures too.
        element.tag = _local(element.tag)
        element.attrib = {_local(key): value for key, value in element.items()}
        element[:] = [child for child in element if _local(child.tag) not in ("metadata", "style")]
        if element.tag == "g":
            match element.attrib.pop("id", "").split("-"):
                case ["node", place, _]:
                    element.set("data-node", place)
                case ["arrow", source, target, _, _]:
                    element.set("data-arrow", f"{source} {target}")
    root.attrib |= (
        {"role": "img", "aria-label": description} if description else {"aria-hidden": "true"}
    )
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
    return Markup((resources.files(__package__) / "assets" / name).read_text(encoding="utf-8"))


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
    templates.filters |= {
        "counted": counted,
        "grouped": "{:,}".format,
        "inline": _inline,
        "named": named,
        "names": names,
    }
    templates.globals["SHADE_STEPS"] = SHADE_STEPS
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return templates


def _spelled_out(value: object) -> object:
    """Control characters in a name would vanish, or reorder the text around them."""
    if isinstance(value, Markup) or not isinstance(value, str) or value.isprintable():
        return value
    return printable(value)
