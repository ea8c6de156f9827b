"""Latent variables in a graph: their names, how high each stands, and the columns below it."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from dicd_cli.graph.graph import Graph, arcs
from dicd_cli.wording import LATENT_PREFIX


def latent_name(number: int) -> str:
    return f"{LATENT_PREFIX}{number}"


def named_latents(graph: Graph) -> tuple[str, ...]:
    """The nodes whose names mark them as latent."""
    return tuple(name for name in graph.nodes if name.startswith(LATENT_PREFIX))


def heights(graph: Graph, latents: Collection[str]) -> dict[str, int]:
    """Each latent's layer: the most edges on its shortest way down to any column, at least 1."""
    return {
        latent: max(below.values(), default=1)
        for latent, below in distances_to_columns(graph, latents).items()
    }


def distances_to_columns(graph: Graph, latents: Collection[str]) -> dict[str, dict[str, int]]:
    """For each latent, the columns that it reaches through latents alone, and in how few edges."""
    children: dict[str, list[str]] = defaultdict(list)
    for source, target, edge in arcs(graph):
        if not edge.bidirected:  # neither of its ends is below the other
            children[source].append(target)
    hidden = set(latents)

    def columns_below(latent: str) -> Iterator[tuple[str, int]]:
        seen, level, distance = {latent}, [latent], 0
        while level:
            distance += 1
            reached = dict.fromkeys(c for node in level for c in children[node] if c not in seen)
            seen.update(reached)
            yield from ((node, distance) for node in reached if node not in hidden)
            level = [node for node in reached if node in hidden]

    return {latent: dict(columns_below(latent)) for latent in latents}
