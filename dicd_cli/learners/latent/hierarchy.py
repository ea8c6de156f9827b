"""A layered graph of latents above the columns, and what the user is told of it."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, count, pairwise
from typing import Any, NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask
from dicd_cli.graph.graph import Edge, Graph, latent_name
from dicd_cli.learners.contract import Fit
from dicd_cli.learners.latent.ranks import RankedTable
from dicd_cli.learners.linear.conversion import parent_strengths
from dicd_cli.model.images import spans
from dicd_cli.model.latent import fit_latent_model
from dicd_cli.notes import Note, note
from dicd_cli.wording import counted, listed, quoted

# No rank constraint holds among fewer nodes, so they can only get one parent.
FEWEST_TESTABLE = 4

# An edge list may not hold a weight of 0, which means no edge.
LEAST_STRENGTH = 0.001

# A parent of this strength explains 4% of its child, too little to say whose child it is.
_WEAK = 0.2

# With fewer, a tenth or more of the tables whose items load at 0.75 get the wrong latents.
_ENOUGH_ROWS = 150

_MOST_NOTES_OF_A_KIND = 5


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Edges join adjacent layers only, which is part 2 of Condition 1. Layer 0 is the columns."""

    columns: tuple[str, ...]
    # The slides' M: a row for each latent of a layer, and a column for each node one layer down.
    masks: tuple[Mask, ...] = ()
    known: Mapping[str, Set[str]] = field(default_factory=dict)  # `Task.latent_names`

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(mask) for mask in self.masks)

    @cached_property
    def latents(self) -> tuple[str, ...]:
        """Numbered from the columns up. One with much the columns of a known one has its name."""
        below, names = np.eye(len(self.columns), dtype=bool), []
        numbered = (x for x in map(latent_name, count(1)) if x not in self.known)
        unused = dict(self.known)
        for mask in self.masks:
            below = np.array([below[children].any(axis=0) for children in mask])
            for own in (set(compress(self.columns, row)) for row in below):
                shares = {x: len(own & theirs) / len(own | theirs) for x, theirs in unused.items()}
                name = max(
                    (x for x in shares if shares[x] > 0.5),
                    key=shares.__getitem__,
                    default=next(numbered),
                )
                unused.pop(name, None)
                names.append(name)
        return tuple(names)

    def names(self, layer: int) -> tuple[str, ...]:
        if layer == 0:
            return self.columns
        return self.latents[sum(self.sizes[: layer - 1]) : sum(self.sizes[:layer])]

    def graph(self, strengths: Sequence[Floats]) -> Graph:
        """`strengths` has the shapes of the masks. Any signs go to the weights."""
        edges = []
        for layer, (mask, sizes) in enumerate(zip(self.masks, strengths, strict=True), 1):
            names, below = self.names(layer), self.names(layer - 1)
            for parent, child in np.argwhere(mask):
                strength = float(sizes[parent, child])
                edges.append(Edge(names[parent], below[child], strength, abs(strength)))
        return Graph(self.columns + self.latents, tuple(edges))


def adjacency_of(masks: Sequence[Mask], columns: int) -> Mask:
    """Over the columns and then each layer's latents. Row is parent."""
    sizes = (columns, *map(len, masks))
    adjacency = np.zeros((sum(sizes),) * 2, bool)
    for mask, (below, above) in zip(masks, pairwise(spans(sizes)), strict=True):
        adjacency[above, below] = mask
    return adjacency


def pure_children(mask: Mask) -> Mask:
    """The edges into nodes that have no other parent. Part 1 of Condition 1 wants two a row."""
    pure: Mask = mask & (mask.sum(0) == 1)
    return pure


class Estimates(NamedTuple):
    """What a trained VAE adds to a hierarchy."""

    strengths: Sequence[Floats]  # in the shapes of the masks
    held_out: Mapping[str, Any] | None


def linear_estimates(hierarchy: Hierarchy, table: RankedTable) -> Estimates:
    """Without a VAE: the strengths of the linear model of normal scores, from which it starts."""
    adjacency = adjacency_of(hierarchy.masks, len(hierarchy.columns))
    covariance = np.cov(table.normal_scores()[:, table.kept_rows])
    (effects,) = fit_latent_model(covariance, adjacency).total_effects()
    strengths = np.zeros(adjacency.shape)
    for child in np.flatnonzero(adjacency.any(0)):
        family = effects[:, [*np.flatnonzero(adjacency[:, child]), child]]
        strengths[adjacency[:, child], child] = parent_strengths(family.T @ family)
    strengths = strengths.clip(LEAST_STRENGTH)
    layers = spans((len(hierarchy.columns), *hierarchy.sizes))
    return Estimates([strengths[above, below] for below, above in pairwise(layers)], None)


def summarise(
    hierarchy: Hierarchy, estimates: Estimates | None, table: RankedTable, caveats: Sequence[Note]
) -> Fit:
    """What both methods report. With no latent there are no estimates. Caveats become doubts."""
    estimates = estimates or Estimates((), {})
    graph = hierarchy.graph(estimates.strengths)
    conventions, unplaced = list(_conventions(graph, hierarchy)), _roots(graph, hierarchy.columns)
    caveats = [*_shared_ceilings(hierarchy, table), *caveats, *_weak_loadings(graph)]
    doubts = [replace(each, message=f"In doubt: {each.message}") for each in caveats]
    notes = [*_left_out(table), *_overview(hierarchy, unplaced, table)]
    notes += _first_few(conventions, "convention") + _first_few(doubts, "doubt")
    details: dict[str, Any] = {
        **outline(hierarchy, graph),
        "conventions": [each.message for each in conventions],
        "doubts": [each.message for each in caveats],
    }
    if hierarchy.masks:
        details["held_out"] = estimates.held_out
    return Fit(graph, details=details, notes=notes)


def outline(hierarchy: Hierarchy, graph: Graph) -> dict[str, Any]:
    return {
        "layers": [list(hierarchy.names(layer + 1)) for layer in range(len(hierarchy.masks))],
        "unplaced": _roots(graph, hierarchy.columns),
    }


def _roots(graph: Graph, among: Sequence[str]) -> list[str]:
    children = {edge.target for edge in graph.edges}
    return [node for node in among if node not in children]


def _left_out(table: RankedTable) -> Iterator[Note]:
    if not table.kept.all():
        censored = np.flatnonzero(table.censored[:, ~table.kept].any(1))
        columns = [table.dataset.columns[each] for each in censored]
        message = (
            f"The graph is learned without {_environments(table, ~table.kept)}, where"
            f" {listed(columns)} mostly take one value and could pass for a latent of their own."
            " Those rows still get scores."
        )
        yield note("censored-environments", message, columns)


def _overview(hierarchy: Hierarchy, unplaced: list[str], table: RankedTable) -> Iterator[Note]:
    if len(hierarchy.masks) > 1:
        *lower, top = map(str, hierarchy.sizes)
        sizes = f"{', '.join(lower)} and {top}"
        yield note("latent-layers", f"From the columns up, the layers hold {sizes} latents.")
    if not hierarchy.masks:
        yield note("no-latents", "No columns are shown to share a cause, so all are unplaced.")
    elif unplaced:
        yield note("unplaced", f"Unplaced, with no latent above: {listed(unplaced)}.", unplaced)
    if table.free_rows + 1 < _ENOUGH_ROWS:
        yield note(
            "few-rows-for-latents",
            "The rows are too few to be sure of any but strong latents: others may be missed,"
            f" merged or split with no doubt raised. It takes about {_ENOUGH_ROWS} rows, and one"
            " more for each further environment.",
        )
    if unused := [name for name in hierarchy.known if name not in hierarchy.latents]:
        yield note(
            "names-unused",
            f"No latent has most of the columns of {listed(unused)}, and few others.",
        )


def _conventions(graph: Graph, hierarchy: Hierarchy) -> Iterator[Note]:
    """The roots that no rank constraint tests."""
    for root in _roots(graph, hierarchy.latents):
        children = [edge.target for edge in graph.edges if edge.source == root]
        if len(children) < FEWEST_TESTABLE:
            is_pair = len(children) == 2
            number, rival = ("two", "an edge between") if is_pair else ("three", "edges among")
            message = (
                f"{quoted(root)} is a convention: it has only {number} children"
                f" ({listed(children)}), and {rival} them would fit the data as well."
            )
            yield note("untestable-root", message, [root, *children])


def _shared_ceilings(hierarchy: Hierarchy, table: RankedTable) -> Iterator[Note]:
    """For each of several latents that has most of its columns censored in one environment."""
    if not hierarchy.masks or hierarchy.sizes[0] == 1:
        return
    for latent, children in zip(hierarchy.names(1), hierarchy.masks[0], strict=True):
        where = (2 * table.censored[children].sum(0) > children.sum()) & table.kept
        if where.any():
            message = (
                f"{quoted(latent)} may stand only for a floor or ceiling that its columns share"
                f" in {_environments(table, where)}."
            )
            yield note("shared-ceiling", message, [latent])


def _weak_loadings(graph: Graph) -> Iterator[Note]:
    firm = {edge.target for edge in graph.edges if (edge.strength or 0) >= _WEAK}
    if weak := dict.fromkeys(edge.target for edge in graph.edges if edge.target not in firm):
        message = f"Only weakly tied to a latent, with strength under {_WEAK}: {listed(weak)}."
        yield note("weak-loadings", message, weak)


def _environments(table: RankedTable, chosen: Mask) -> str:
    names = [table.dataset.environments[place].name for place in np.flatnonzero(chosen)]
    return f"{counted(len(names), 'environment')} ({listed(names)})"


def _first_few(notes: list[Note], noun: str) -> list[Note]:
    rest = len(notes) - _MOST_NOTES_OF_A_KIND
    more = f"A run folder's report.json lists these and {counted(rest, f'more {noun}')}."
    return notes[:_MOST_NOTES_OF_A_KIND] + [note(f"more-{noun}s", more)] * (rest > 0)
