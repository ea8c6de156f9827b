"""What the formats share: an edge's marks, the named fields that hold an edge, and nodes' names.

A mark is written as Tetrad writes it, with a character for each end: `-->`, `<->`, `o-o`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, get_args

from dicd_cli.choices import Direction, Evidence
from dicd_cli.errors import InputError
from dicd_cli.graph.graph import Edge, Graph, arcs, assemble, named_latents, renamed
from dicd_cli.graph.lags import LONGEST_LAG
from dicd_cli.wording import LATENT_PREFIX, listed, quoted

if TYPE_CHECKING:
    import networkx as nx

DIRECTED, UNDIRECTED, BIDIRECTED = "-->", "---", "<->"
SHORT_MARKS = {DIRECTED: "->", UNDIRECTED: "--"}

_ABSENT = (None, "", "NA", "N/A", "n/a")
_BOOLEANS = {"true": 1.0, "false": 0.0}

_SHARES = ("strength", "invariance_p", "support", "direction_support")
INTERVAL = ("low", "high")
_WORDS = {"direction": get_args(Direction), "evidence": get_args(Evidence)}

# DAGitty has @ for a circle, and leaves out the middle where it can.
_MARK = re.compile(r"[<o-]-[>o-]")
_SPELLINGS = {
    **dict.fromkeys(
        ("->", ">", "→", "directed", "direct", "forward", "causal", "causes"), DIRECTED
    ),
    **dict.fromkeys(("activation", "activates", "inhibition", "inhibits"), DIRECTED),
    **dict.fromkeys(("positive", "negative", "linear", "nonlinear"), DIRECTED),
    **dict.fromkeys(("<-", "<", "←", "back", "backward", "reverse", "reversed"), "<--"),
    **dict.fromkeys(("--", "undirected"), UNDIRECTED),
    **dict.fromkeys(("<-->", "↔", "bidirected"), BIDIRECTED),
}

# These hold marks by their names. Any other does if one of its values can be nothing else.
_MARK_FIELDS = ("type", "mark", "edge_type", "edge type")
_SURE_MARK = re.compile(
    r"[-=~?*@|ox]*[<>←-⇿⟵-⟿][-=~?*@|ox<>]*|[o@]-+[o@-]?|-+[o@]|(un|bi)-?direct(ed|ional)"
)
# The ends, and text that is only drawn.
_NEVER_MARKS = ("source", "target", "from", "to", "label")
# In these, so does a bare line or a word for a direction, where they may also hold ids or signs.
_LIKELY_MARK_FIELDS = ("edge", "e", "arrow", "interaction", "direction")
_LIKELY_MARK = re.compile(r"[ox*@|=~-]{2,}|both|none|unknown|back(ward)?|reversed?")

# igraph, yEd and Gephi number their nodes, and keep the names in an attribute.
_NUMBERED_ID = re.compile(r"n?\d+(::n\d+)*")


def mark_of(edge: Edge) -> str:
    usual = DIRECTED if edge.directed else BIDIRECTED if edge.bidirected else UNDIRECTED
    return edge.circles or usual


def joined_ends(at_source: str, at_target: str) -> str:
    """The mark of two ends, each `-` for a tail, `>` for an arrowhead or `o` for a circle."""
    return f"{at_source.replace('>', '<')}-{at_target}"


def mark_fields(rows: Iterable[Mapping[str, object]]) -> list[str]:
    """The fields, in lower case, that give these edges' marks."""
    cells = {(key.lower(), str(x).strip().lower()): None for row in rows for key, x in row.items()}
    keys = (
        key
        for key, text in cells
        if key in _MARK_FIELDS
        or _SURE_MARK.fullmatch(text)
        or (key in _LIKELY_MARK_FIELDS and _LIKELY_MARK.fullmatch(text))
    )
    return [key for key in dict.fromkeys(keys) if key not in _NEVER_MARKS]


def parse_edge(
    source: str,
    target: str,
    fields: Mapping[str, object],
    mark: str,
    label: str,
    marked: Sequence[str] | None = None,
) -> Edge:
    """An edge from a file's fields, which may override the `mark` that its format gives it.

    `label` is the file's name in messages. A table gives the `marked` fields of all its rows.
    """

    def refusal(what: str, value: object, remedy: str) -> InputError:
        return InputError(
            f"Cannot read {label}: the {what} of {quoted(source)} -> {quoted(target)} is"
            f" {quoted(value)}. {remedy}"
        )

    stated = {key.lower(): str(value) for key, value in fields.items() if value not in _ABSENT}
    marked = mark_fields([stated]) if marked is None else marked
    mark, known = _stated_mark(stated, marked, mark, refusal), _attributes(fields, refusal)
    if mark in ("<--", "<-o"):
        source, target, mark = target, source, mark[::-1].replace("<", ">")
    if mark in ("o->", "o-o"):
        known["circles"] = mark
    return Edge(source, target, directed=mark == DIRECTED, bidirected=mark == BIDIRECTED, **known)


_Refusal = Callable[[str, object, str], InputError]


def _stated_mark(
    texts: Mapping[str, str], marked: Sequence[str], usual: str, refusal: _Refusal
) -> str:
    def understood(key: str, text: str) -> str:
        mark = _SPELLINGS.get(text.strip().lower(), text.strip().replace("@", "o"))
        if not _MARK.fullmatch(mark):
            rename = f" If `{key}` is not the kind of edge, rename it." if key in texts else ""
            raise refusal(
                key, text, f"The marks that dicd knows are --> <-- <-> --- o-> o-o.{rename}"
            )
        return mark

    marks = {understood(key, texts[key]): key for key in marked if key in texts}
    # A word such as "activation" is directed only for want of another mark.
    telling = [each for each in marks if each != DIRECTED]
    if len(telling) > 1:
        raise refusal(key := marks[telling[1]], texts[key], f"`{marks[telling[0]]}` disagrees.")
    mark = telling[0] if telling else DIRECTED if marks else understood("mark", usual)

    def flag(key: str) -> bool | None:
        if key not in texts:
            return None
        value = {"yes": 1, "no": 0}.get(texts[key].lower(), number(texts[key]))
        if value not in (0, 1):
            raise refusal(f"`{key}`", texts[key], "Write true or false.")
        return bool(value)

    if flag("bidirected"):
        return BIDIRECTED
    return UNDIRECTED if flag("directed") is False and mark == DIRECTED else mark


def _attributes(fields: Mapping[str, object], refusal: _Refusal) -> dict[str, Any]:
    known: dict[str, Any] = {key: finite_number(fields.get(key)) for key in ("weight", "margin")}
    if known["weight"] is None and fields.get("weight") not in _ABSENT:
        raise refusal("weight", fields["weight"], "Write a finite number, or leave it out.")
    # A value that ours could not have is another tool's measure of the same name.
    known |= {key: fields[key] for key in _WORDS if fields.get(key) in _WORDS[key]}
    for key in _SHARES:
        if (share := finite_number(fields.get(key))) is not None and 0 <= share <= 1:
            known[key] = share
    low, high = (finite_number(fields.get(key)) for key in INTERVAL)
    if low is not None and high is not None and low <= high:
        known |= {"low": low, "high": high}
    if (odds_ratio := finite_number(fields.get("odds_ratio"))) is not None and odds_ratio > 0:
        known["odds_ratio"] = odds_ratio
    if (lag := fields.get("lag")) not in _ABSENT:
        steps = finite_number(lag)
        if steps is None or not steps.is_integer() or not 0 <= steps <= LONGEST_LAG:
            whole = f"a whole number from 0 to {LONGEST_LAG:,}"
            raise refusal("lag", lag, f"Write the steps from cause to effect, as {whole}.")
        known["lag"] = int(steps)
    return known


def finite_number(field: object) -> float | None:
    """The number in a field, with either decimal mark, or None if it holds anything else."""
    try:
        value = float(str(field).replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def number(text: str) -> float | None:
    """With true and false as 1 and 0."""
    return _BOOLEANS.get(text.lower(), finite_number(text))


def attribute_text(value: float | str | None) -> str:
    """A number is the shortest text that reads back the same."""
    if value is None:
        return ""
    return value if isinstance(value, str) else repr(float(value))


def attribute_texts(edge: Edge) -> dict[str, str]:
    """Of those that the edge has."""
    own = edge.attributes().items()
    return {key: str(value) if key == "lag" else attribute_text(value) for key, value in own}


def arc_attributes(graph: Graph) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each arc's ends and attributes, in Python's own types."""
    has_bidirected = any(edge.bidirected for edge in graph.edges)
    for source, target, edge in arcs(graph):
        own = {k: float(x) if isinstance(x, float) else x for k, x in edge.attributes().items()}
        yield source, target, own | ({"bidirected": edge.bidirected} if has_bidirected else {})


def as_arcs(graph: Graph) -> nx.DiGraph:
    """For networkx to write. It takes one kind of edge, so any other is two arcs."""
    import networkx as nx

    digraph = nx.MultiDiGraph() if any(edge.bidirected for edge in graph.edges) else nx.DiGraph()
    digraph.add_nodes_from(graph.nodes)
    for place, (source, target, own) in enumerate(arc_attributes(graph)):
        digraph.add_edge(source, target, **own, **{"key": place} if "bidirected" in own else {})
    if latents := set(named_latents(graph)):
        nx.set_node_attributes(digraph, {name: name in latents for name in graph.nodes}, "latent")
    return digraph


def numbered_names(nodes: Sequence[tuple[object, Mapping[str, object]]]) -> dict[Any, str]:
    """From each node's id and fields, its name by its id. Empty if the ids are the names."""
    for key in ("name", "label", "_nx_name", "igraphnxname"):
        if all(_NUMBERED_ID.fullmatch(str(node)) and key in fields for node, fields in nodes):
            return {node: str(fields[key]) for node, fields in nodes}
    return {}


def assemble_with_latents(
    nodes: Iterable[str], edges: Iterable[Edge], latents: Iterable[str], label: str
) -> Graph:
    """`latents` are the nodes that the file marks as unobserved. They get our prefix."""
    names = {name: LATENT_PREFIX + name.removeprefix(LATENT_PREFIX) for name in latents}
    graph = renamed(Graph(tuple(nodes), tuple(edges)), names)
    return assemble(graph.nodes, graph.edges, label)


def check_names(graph: Graph, unfit: re.Pattern[str], format: str, rule: str) -> None:
    """Refuse the names in which `unfit` is found."""
    if names := list(filter(unfit.search, graph.nodes)):
        raise InputError(
            f"{format} cannot hold the name {listed(names)}: {rule}. Rename the column, or choose"
            " another format, such as GML."
        )
