"""An evaluation as a plain table or as Markdown, in which users' text stays text."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from dicd_cli.wording import counted, printable

if TYPE_CHECKING:
    from dicd_cli.evaluation.scoring import Evaluation

# More than this would push the scores off the screen.
MOST_EDGES_IN_TABLE = 20

_SCORES = {"shd": "SHD", "tpr": "TPR", "fdr": "FDR", "precision": "Precision", "f1": "F1"}
_PLACEMENT = {"placed_right": "Placed right"}
_DISTANCES = {"cpdag_shd": "CPDAG SHD", "sid": "SID", "ancestor_aid": "Ancestor AID"}
_EDGE_LISTS = {
    "missing": "Missing",
    "extra": "Extra",
    "reversed": "Reversed, shown as estimated",
    "undirected": "Undirected in one graph only",
}

_SPECIAL = re.compile(r"[\\`*_\[\]<>&~$#@:|!]|(?<=www)\.")


def render_table(evaluation: Evaluation) -> str:
    rows = [f"{name:<13}{graph:>9}{skeleton:>10}" for name, graph, skeleton in _rows(evaluation)]
    blocks = [
        _summary(evaluation),
        [row.rstrip() for row in rows],
        [f"No {names}: {why}." for names, why in _unavailable(evaluation)],
    ]
    for title, items in _lists(evaluation, printable).items():
        lines = [f"  {item}" for item in items]
        if (rest := len(lines) - MOST_EDGES_IN_TABLE) > 0:
            lines[-rest:] = [f"  and {rest:,} more, which --format json or markdown lists"]
        blocks.append([f"{title}:", *lines])
    return join_blocks(blocks)


def render_markdown(evaluation: Evaluation) -> str:
    header, *rows = (f"| {' | '.join(row)} |" for row in _rows(evaluation))
    blocks = [
        _summary(evaluation),
        [header, "|---|--:|--:|", *rows],
        [f"- No {names}: {code(why)}" for names, why in _unavailable(evaluation)],
    ]
    for title, items in _lists(evaluation, code).items():
        blocks += [[f"### {title}"], [f"- {item}" for item in items]]
    return join_blocks(blocks)


def _summary(evaluation: Evaluation) -> list[str]:
    counts = evaluation.counts
    edges = (
        f"{counted(counts.nodes, 'node')}, {counted(counts.true_edges, 'true edge')},"
        f" {counts.estimated_edges:,} estimated: {counts.right:,} right,"
        f" {counts.reversed:,} reversed, {counts.undirected:,} undirected,"
        f" {counts.extra:,} extra, {counts.missing:,} missing."
    )
    latents = (
        f"{counted(counts.true_latents, 'true latent')}, {counts.estimated_latents:,} estimated:"
        f" {len(evaluation.matches):,} matched."
    )
    return [edges] if evaluation.placed_right is None else [edges, latents]


def _rows(evaluation: Evaluation) -> list[tuple[str, str, str]]:
    skeleton = evaluation.skeleton
    others = _DISTANCES if evaluation.placed_right is None else _PLACEMENT | _DISTANCES
    return [
        ("Metric", "Graph", "Skeleton"),
        *((name, _cell(evaluation, key), _cell(skeleton, key)) for key, name in _SCORES.items()),
        *((name, _cell(evaluation, key), "") for key, name in others.items()),
    ]


def _unavailable(evaluation: Evaluation) -> list[tuple[str, str]]:
    """Each reason once, after the distances that it rules out."""
    names: dict[str, list[str]] = {}
    for key, why in evaluation.unavailable.items():
        names.setdefault(why, []).append(_DISTANCES[key])
    return [(" or ".join(each), why) for why, each in names.items()]


def _cell(scores: object, key: str) -> str:
    value = getattr(scores, key)
    if value is None:
        return "n/a"
    return f"{value:.3f}" if isinstance(value, float) else f"{value:,}"


def _lists(evaluation: Evaluation, show: Callable[[str], str]) -> dict[str, list[str]]:
    """The items of each list that has any, by its title. Latents come first: edges name them."""
    lists = {
        "Matched latents, estimated = true": [
            f"{show(name)} = {show(true)}" for name, true in evaluation.matches.items()
        ],
        "Missing latents": [
            show(name) if name == true else f"{show(name)}, which the truth calls {show(true)}"
            for name, true in evaluation.missing_latents.items()
        ],
        "Extra latents": [show(name) for name in evaluation.extra_latents],
    }
    for key, title in _EDGE_LISTS.items():
        joint = "--" if key == "undirected" else "->"
        lists[title] = [f"{show(a)} {joint} {show(b)}" for a, b in getattr(evaluation, key)]
    return {title: items for title, items in lists.items() if items}


def code(text: str) -> str:
    """A code span, where nothing is markup or a link. Its fence outruns any backticks inside."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def escaped(sentence: str) -> str:
    """A sentence that quotes users' names. A backslash makes any ASCII punctuation literal."""
    return _SPECIAL.sub(r"\\\g<0>", sentence)


def join_blocks(blocks: list[list[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in blocks if lines) + "\n"
