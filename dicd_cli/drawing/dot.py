"""The node-link picture as styled DOT text, for Graphviz to lay out or a person to edit."""

import html
from itertools import pairwise
from typing import NamedTuple

from dicd_cli.choices import is_unknown
from dicd_cli.drawing.layers import Layers
from dicd_cli.drawing.page import INK, LATENT_FILL, MARK_FILL, MARK_INK, MUTED_INK, NODE_FILL
from dicd_cli.drawing.scene import (
    HIDDEN,
    LAG_MEANING,
    DrawnEdge,
    Line,
    Scene,
    as_node_link,
    lag_text,
    line_width,
)
from dicd_cli.io.graphs import dot
from dicd_cli.wording import printable


class _Look(NamedTuple):
    """A line's style, its sample in the legend, and its arrowheads if not the usual ones."""

    style: str
    sample: str
    head: str | None = None
    hollow_head: str | None = None


# DOT has a single dashed line, so arrowheads stand in for the other patterns.
_LOOKS = {
    Line.SOLID: _Look("solid", "———"),
    Line.DASHED: _Look("dashed", "– – –"),
    Line.SHORT_DASHED: _Look("dashed", "- - - -", "vee"),
    Line.LONG_DASHED: _Look("dashed", "— —", "diamond", "odiamond"),
    Line.DOTTED: _Look("dotted", "· · · ·"),
    Line.DASH_DOT: _Look("dashed", "– – ▷", "empty"),
}
# Where a hollow head means an unknown direction, it cannot also mean a reversed edge.
_LOOKS_WITH_DIRECTIONS = _LOOKS | {
    Line.DASH_DOT: _Look("dashed", "– – ▶▶", "normalnormal", "onormalonormal")
}

# Graphviz outlines a head with the line's own pen, so a hollow one grows with it to stay open.
HOLLOW_SIZE_PER_POINT = 0.25

_LAG_FONT = {"fontname": "Helvetica", "fontsize": "10"}


def dot_picture(scene: Scene) -> str:
    """The title and legend are the graph's label, so that a reader finds no nodes in them."""
    scene = as_node_link(scene)
    ids = dot.node_ids(scene.nodes)
    labels = {name: dot.dot_label("\n".join(scene.label(name))) for name in scene.nodes}
    looks = _LOOKS_WITH_DIRECTIONS if scene.directions else _LOOKS
    legend = _legend(scene, looks)
    statements = [
        f'graph [rankdir=LR, fontname=Helvetica, fontcolor="{INK}", label=<{legend}>]',
        f'node [shape=box, style="rounded,filled", color="{MUTED_INK}", fillcolor="{NODE_FILL}",'
        f' fontname=Helvetica, fontcolor="{INK}"]',
        *(f"{ids[name]} [label={labels[name]}]" for name in scene.nodes),
        *(
            f'{ids[name]} [style="rounded,dashed", class="{dot.HIDDEN_CLASS}"]'
            for name in scene.hidden
        ),
        *(_ranks(scene.layers, ids) if scene.layers else ()),
        *(
            f'{ids[name]} [color="{MARK_INK}", fillcolor="{MARK_FILL}", penwidth=2.2]'
            for name in scene.marked or ()
            if name in ids
        ),
        *(
            f"{ids[e.edge.source]} -> {ids[e.edge.target]}"
            f" [{_attributes(e, looks[e.style.line], scene.layers)}]"
            for e in scene.edges
        ),
    ]
    return "digraph {\n" + "".join(f"  {statement};\n" for statement in statements) + "}\n"


def _ranks(layers: Layers, ids: dict[str, str]) -> list[str]:
    """A rank for each layer. Invisible edges hold the ranks in order, and a reader skips them."""
    ranks = [*layers.by_height.values(), layers.columns, layers.unplaced]
    ranks = [names for names in ranks if names]
    return [
        "graph [ranksep=1.1, nodesep=0.08]",
        *(f'{ids[name]} [shape=ellipse, fillcolor="{LATENT_FILL}"]' for name in layers.latents),
        *(f"{ids[name]} [height=0.25]" for name in layers.columns),
        *(f'{ids[name]} [height=0.25, style="rounded,dashed"]' for name in layers.unplaced),
        *(f"{{rank=same; {'; '.join(ids[name] for name in names)}}}" for names in ranks),
        *(f"{ids[a[0]]} -> {ids[b[0]]} [style=invis, weight=0]" for a, b in pairwise(ranks)),
    ]


def _attributes(drawn: DrawnEdge, look: _Look, layers: Layers | None) -> str:
    edge = drawn.edge
    attributes = {
        "style": look.style,
        **_head(drawn, look),
        "color": f'"{drawn.style.colour}"',
        "penwidth": f"{line_width(drawn.size):.2f}",
        **dot.edge_attributes(edge),
    }
    if edge.lag:  # Each lag has an arrow of its own, so the graph reads back whole.
        question = "? " * (drawn.direction == "ambiguous")
        attributes |= {"label": f'" {question}{lag_text([edge.lag])}"', **_LAG_FONT}
    if layers and edge.source not in layers.parents.get(edge.target, ()):
        attributes["constraint"] = "false"
    return ", ".join(f"{key}={literal}" for key, literal in attributes.items())


def _head(drawn: DrawnEdge, look: _Look) -> dict[str, str]:
    if not is_unknown(drawn.direction):
        return {"arrowhead": look.head} if look.head else {}
    attributes = dot.direction_attributes(drawn.direction)
    attributes["arrowsize"] = f"{1 + HOLLOW_SIZE_PER_POINT * line_width(drawn.size):.2f}"
    return attributes | ({"arrowhead": look.hollow_head} if look.hollow_head else {})


def _legend(scene: Scene, looks: dict[Line, _Look]) -> str:
    lines = [f"<b>{_markup_text(scene.title)}</b>"] if scene.title else []
    if scene.layers:
        unplaced = " Dashed box: unplaced column." if scene.layers.unplaced else ""
        lines.append(f"Ellipse: latent. Box: measured column.{unplaced}")
    if scene.marked is not None:
        lines.append(f"Bold box: {scene.mark_meaning}.")
    if scene.lags:
        lines.append(f"{LAG_MEANING.capitalize()}.")
    styles = dict(scene.legend)
    if scene.hidden:
        lines.append(f"Dashed box: hidden common cause ({len(scene.hidden):,}).")
        styles[HIDDEN.name] = HIDDEN
    for label, style in styles.items():
        lines.append(f'<font color="{style.colour}">{looks[style.line].sample}</font> {label}')
    lines.append(("Width: " if scene.scale.samples else "") + _markup_text(scene.scale.caption))
    lines += [f"{dot.DIRECTION_SAMPLES[key]} {label}" for label, key in scene.directions.items()]
    lines += map(_markup_text, scene.footnotes)
    return "".join(f'{line}<br align="left"/>' for line in lines)


def _markup_text(text: str) -> str:
    """Graphviz expands backslash escapes such as \\G even in an HTML label."""
    return html.escape(printable(text), quote=False).replace("\\", "\\\\")
