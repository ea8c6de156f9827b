"""The node-link picture as styled DOT text, for Graphviz to lay out or a person to edit."""

import html
from itertools import pairwise

from dicd_cli.drawing.hierarchy import Hierarchy
from dicd_cli.drawing.scene import Mark, Scene
from dicd_cli.drawing.styles import INK, LATENT_FILL, MUTED_INK, NODE_FILL, Line, line_width
from dicd_cli.graphs.formats.dot import dot_label, edge_attributes
from dicd_cli.wording import printable

# Each line's attributes, and its sample in the legend. DOT has a single dashed line, so arrowheads
# stand in for the other patterns.
_LINES = {
    Line.SOLID: ("style=solid", "———"),
    Line.DASHED: ("style=dashed", "– – –"),
    Line.LONG_DASHED: ("style=dashed, arrowhead=diamond", "— —"),
    Line.DOTTED: ("style=dotted", "· · · ·"),
    Line.DASH_DOT: ("style=dashed, arrowhead=empty", "– – ▷"),
}


def dot_picture(scene: Scene) -> str:
    """The title and legend are the graph's label, so that a reader finds no nodes in them."""
    ids = {name: f"n{place}" for place, name in enumerate(scene.nodes)}
    statements = [
        f'graph [rankdir=LR, fontname=Helvetica, fontcolor="{INK}", label=<{_legend(scene)}>]',
        f'node [shape=box, style="rounded,filled", color="{MUTED_INK}", fillcolor="{NODE_FILL}",'
        f' fontname=Helvetica, fontcolor="{INK}"]',
        *(f"{ids[name]} [label={_label(scene, name)}]" for name in scene.nodes),
        *(_layers(scene.hierarchy, ids) if scene.hierarchy else ()),
        *(
            f"{ids[m.edge.source]} -> {ids[m.edge.target]} [{_attributes(m, scene.hierarchy)}]"
            for m in scene.marks
        ),
    ]
    return "digraph dicd {\n" + "".join(f"  {statement};\n" for statement in statements) + "}\n"


def _label(scene: Scene, name: str) -> str:
    return dot_label("\n".join(scene.label(name)))


def _layers(hierarchy: Hierarchy, ids: dict[str, str]) -> list[str]:
    """A rank for each layer. Invisible edges hold the ranks in order, and a reader skips them."""
    ranks = [*hierarchy.layers.values(), hierarchy.columns, hierarchy.unplaced]
    ranks = [names for names in ranks if names]
    return [
        "graph [ranksep=1.1, nodesep=0.08]",
        *(f'{ids[name]} [shape=ellipse, fillcolor="{LATENT_FILL}"]' for name in hierarchy.latents),
        *(f"{ids[name]} [height=0.25]" for name in hierarchy.columns),
        *(f'{ids[name]} [height=0.25, style="rounded,dashed"]' for name in hierarchy.unplaced),
        *(f"{{rank=same; {'; '.join(ids[name] for name in names)}}}" for names in ranks),
        *(f"{ids[a[0]]} -> {ids[b[0]]} [style=invis, weight=0]" for a, b in pairwise(ranks)),
    ]


def _attributes(mark: Mark, hierarchy: Hierarchy | None) -> str:
    edge, style = mark.edge, mark.style
    line, _ = _LINES[style.line]
    attributes = [line, f'color="{style.colour}"', f"penwidth={line_width(mark.size):.2f}"]
    attributes += [f"{key}={literal}" for key, literal in edge_attributes(edge).items()]
    if hierarchy and edge.source not in hierarchy.parents.get(edge.target, ()):
        attributes.append("constraint=false")
    return ", ".join(attributes)


def _legend(scene: Scene) -> str:
    lines = [f"<b>{_markup_text(scene.title)}</b>"] if scene.title else []
    if scene.hierarchy:
        unplaced = " Dashed box: unplaced column." if scene.hierarchy.unplaced else ""
        lines.append(f"Ellipse: latent. Box: measured column.{unplaced}")
    for label, style in scene.legend.items():
        _, sample = _LINES[style.line]
        lines.append(f'<font color="{style.colour}">{sample}</font> {label}')
    lines.append(("Width: " if scene.scale.samples else "") + _markup_text(scene.scale.caption))
    return "".join(f'{line}<br align="left"/>' for line in lines)


def _markup_text(text: str) -> str:
    """Graphviz expands backslash escapes such as \\G even in an HTML label."""
    return html.escape(printable(text), quote=False).replace("\\", "\\\\")
