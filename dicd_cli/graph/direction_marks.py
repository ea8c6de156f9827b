"""Which arrows a picture marks as of unknown direction, and what its legend says of them."""

from dicd_cli.choices import Direction
from dicd_cli.graph.graph import Edge, Graph, named_latents, refuse_bidirected

MEANINGS: dict[Direction, str] = {
    "identified": "direction identified",
    "ambiguous": "ambiguous: may point either way",
    "untested": "direction untested",
}
FOOTNOTE = "Identified assumes no hidden common cause, and like calibration at every site."


def shows_directions(graph: Graph) -> bool:
    """The arrows of a hierarchy point down by the model's assumption, so none is singled out.

    Every picture asks this first, so it refuses the edges that none can draw.
    """
    refuse_bidirected(graph, "A picture or a DOT file")
    stated = {edge.direction for edge in graph.edges if edge.directed} - {None}
    return bool(stated - {"untested"} if named_latents(graph) else stated)


def marked_direction(edge: Edge) -> Direction | None:
    """In a graph that shows directions, an arrow that states none must not pass for known."""
    return (edge.direction or "untested") if edge.directed else None


def is_unknown(direction: Direction | None) -> bool:
    return direction in ("ambiguous", "untested")
