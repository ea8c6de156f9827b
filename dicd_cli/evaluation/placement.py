"""The share of columns that sit under the right first-layer latents."""

from dicd_cli.graph.comparison import Comparison
from dicd_cli.graph.graph import Graph


def share_placed_right(found: Comparison) -> float | None:
    """A column is right if it has the same latent parents in both graphs, or none in either."""
    latents = set(found.latents)
    if not latents:
        return None
    columns = set(found.nodes) - latents

    def placements(graph: Graph) -> set[tuple[str, str]]:
        return {(e.source, e.target) for e in graph.edges if e.directed and e.source in latents}

    wrong = {child for _, child in placements(found.estimate) ^ placements(found.truth)}
    return len(columns - wrong) / len(columns) if columns else 1.0
