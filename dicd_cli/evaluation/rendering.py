"""An evaluation as a plain table, as Markdown or as JSON."""

import re

from dicd_cli.evaluation.scoring import EDGE_LISTS, Evaluation, Pairs
from dicd_cli.graphs.formats.json_graph import dump_versioned
from dicd_cli.wording import counted, printable

# More than this would push the scores off the screen.
MOST_EDGES_IN_TABLE = 20

_SCORES = {"shd": "SHD", "tpr": "TPR", "fdr": "FDR", "precision": "Precision", "f1": "F1"}
_DISTANCES = {"cpdag_shd": "CPDAG SHD", "sid": "SID", "ancestor_aid": "Ancestor AID"}


def render_json(evaluation: Evaluation) -> str:
    return dump_versioned(evaluation.to_dict())


def render_table(evaluation: Evaluation) -> str:
    rows = [f"{name:<13}{graph:>9}{skeleton:>10}" for name, graph, skeleton in _rows(evaluation)]
    blocks = [
        [_summary(evaluation)],
        [row.rstrip() for row in rows],
        [f"No {_DISTANCES[key]}: {why}." for key, why in evaluation.unavailable.items()],
    ]
    for title, joint, pairs in _edge_lists(evaluation):
        lines = [f"  {printable(a)} {joint} {printable(b)}" for a, b in pairs]
        if (rest := len(lines) - MOST_EDGES_IN_TABLE) > 0:
            lines[-rest:] = [f"  and {rest:,} more, which --format json or markdown lists"]
        blocks.append([f"{title}:", *lines])
    return _join(blocks)


def render_markdown(evaluation: Evaluation) -> str:
    header, *rows = (f"| {' | '.join(row)} |" for row in _rows(evaluation))
    blocks = [
        [_summary(evaluation)],
        [header, "|---|--:|--:|", *rows],
        [f"- No {_DISTANCES[key]}: {_code(why)}" for key, why in evaluation.unavailable.items()],
    ]
    for title, joint, pairs in _edge_lists(evaluation):
        blocks += [[f"### {title}"], [f"- {_code(a)} {joint} {_code(b)}" for a, b in pairs]]
    return _join(blocks)


def _summary(evaluation: Evaluation) -> str:
    counts = evaluation.counts
    return (
        f"{counted(counts.nodes, 'node')}, {counted(counts.true_edges, 'true edge')},"
        f" {counts.estimated_edges:,} estimated: {counts.right:,} right,"
        f" {counts.reversed:,} reversed, {counts.undirected:,} undirected,"
        f" {counts.extra:,} extra, {counts.missing:,} missing."
    )


def _rows(evaluation: Evaluation) -> list[tuple[str, str, str]]:
    skeleton = evaluation.skeleton
    return [
        ("Metric", "Graph", "Skeleton"),
        *((name, _cell(evaluation, key), _cell(skeleton, key)) for key, name in _SCORES.items()),
        *((name, _cell(evaluation, key), "") for key, name in _DISTANCES.items()),
    ]


def _cell(scores: object, key: str) -> str:
    value = getattr(scores, key)
    if value is None:
        return "n/a"
    return f"{value:.3f}" if isinstance(value, float) else f"{value:,}"


def _edge_lists(evaluation: Evaluation) -> list[tuple[str, str, Pairs]]:
    """The title, the sign between two names, and the edges, of each list that has any."""
    titles = {
        "missing": "Missing",
        "extra": "Extra",
        "reversed": "Reversed, shown as estimated",
        "undirected": "Undirected in one graph only",
    }
    return [
        (titles[key], "--" if key == "undirected" else "->", pairs)
        for key in EDGE_LISTS
        if (pairs := getattr(evaluation, key))
    ]


def _code(text: str) -> str:
    """A code span, where nothing is markup or a link. Its fence outruns any backticks inside."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _join(blocks: list[list[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in blocks if lines) + "\n"
