"""The node-link picture as styled DOT text, for Graphviz to lay out or a person to edit."""

import html

from dicd_cli.drawing.scene import Mark, Scene
from dicd_cli.drawing.styles import INK, MUTED_INK, NODE_FILL, Line, line_width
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
        *(f"{ids[name]} [label={dot_label(name)}]" for name in scene.nodes),
        *(f"{ids[m.edge.source]} -> {ids[m.edge.target]} [{_attributes(m)}]" for m in scene.marks),
    ]
    return "digraph dicd {\n" + "".join(f"  {statement};\n" for statement in statements) + "}\n"


def _attributes(mark: Mark) -> str:
    edge, style = mark.edge, mark.style
    line, _ = _LINES[style.line]
    attributes = [line, f'color="{style.colour}"', f"penwidth={line_width(mark.size):.2f}"]
    attributes += [f"{key}={literal}" for key, literal in edge_attributes(edge).items()]
    return ", ".join(attributes)


def _legend(scene: Scene) -> str:
    lines = [f"<b>{_markup_text(scene.title)}</b>"] if scene.title else []
    for label, style in scene.legend.items():
        _, sample = _LINES[style.line]
        lines.append(f'<font color="{style.colour}">{sample}</font> {label}')
    lines.append(("Width: " if scene.scale.samples else "") + _markup_text(scene.scale.caption))
    return "".join(f'{line}<br align="left"/>' for line in lines)


def _markup_text(text: str) -> str:
    """Graphviz expands backslash escapes such as \\G even in an HTML label."""
    return html.escape(printable(text), quote=False).replace("\\", "\\\\")
