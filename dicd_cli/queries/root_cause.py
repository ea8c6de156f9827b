"""`root_cause`: where a change between a run's table and a new one started."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from dicd_cli.choices import check_amount, is_unknown
from dicd_cli.data.options import EnvCol, TableOptions
from dicd_cli.discovery import saved_model, saved_norms
from dicd_cli.errors import InputError
from dicd_cli.files import PathLike, check_writable
from dicd_cli.graph.graph import Graph, edge_ends
from dicd_cli.io.graphs.json import Document
from dicd_cli.io.loading import GraphInput, check_spares_inputs
from dicd_cli.io.run_folder import IMAGE_MODEL
from dicd_cli.io.tables.sources import TableSource
from dicd_cli.notes import Note, messages
from dicd_cli.queries.new_table import read_like
from dicd_cli.queries.ranking import Origin, rank
from dicd_cli.wording import aligned, counted, listed, printable, quoted

if TYPE_CHECKING:
    from dicd_cli.discovery import Discovery

_MOST_LINES = 10

# A change of this size is told of and marked. Healthy stretches of a process may differ by less.
NOTABLE_SIZE = 0.5


@dataclass(frozen=True)
class RootCause(Document):
    """`ranking` has every variable in every environment, the likeliest origin first.

    `size` is the largest of theirs, and `passed` whether that is within `max_shift`, if one was
    given. The notes and warnings include those of the table.
    """

    summary: tuple[str, ...]
    size: float
    passed: bool | None
    ranking: tuple[Origin, ...]
    rows: int
    environments: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def root_cause(
    run: "Discovery | PathLike",
    data: TableSource,
    env_col: EnvCol = None,
    *,
    max_shift: float | None = None,
    out: PathLike | None = None,
    **table: Unpack[TableOptions],
) -> RootCause:
    """Rank the variables by how much their own mechanisms in `data` differ from those of `run`.

    `run` is the result of `discover` on a healthy table, or its folder. The other arguments are
    the flags of `dicd root-cause`, and those of the table are by default the run's. A size above
    `max_shift` raises nothing: the result's `passed` is then False. Raises `InputError` for a bad
    run, table or argument.
    """
    if max_shift is not None:
        check_amount("max_shift", max_shift)
    if out is not None:
        _check_picture(out, data)
    if not (saved := (source := GraphInput(run, beside=data)).run):
        what = quoted(run) if isinstance(run, str | Path) else f"A {type(run).__name__}"
        raise InputError(
            f"{what} is no run folder, and a graph alone does not say what is usual. Make one with"
            " `dicd discover HEALTHY_TABLE --out run/`."
        )
    if IMAGE_MODEL in saved.files:
        raise InputError(
            "A run with --image-shape has no mechanism for each pixel, so it cannot tell where a"
            " change started. Use a run made without that flag."
        )
    if "norms" in saved.entries("skipped"):
        raise InputError(
            "--time-limit ended this run before it measured what is usual in its table. Run"
            " `dicd discover` on that table again, with a higher limit or none."
        )
    if not (model := saved_model(saved)) or not (norms := saved_norms(saved)):
        raise InputError(
            "An earlier dicd wrote this run, and did not save what is usual in its table. Run"
            " `dicd discover` on that table again."
        )
    new = read_like(saved, model, norms, data, env_col, table)
    ranking, notes = rank(graph := source.graph(), model, norms, new)
    notes = [*new.notes, *notes]
    if not ranking:
        raise InputError(" ".join(["Nothing is left to judge.", *(each.message for each in notes)]))
    least = min(NOTABLE_SIZE, NOTABLE_SIZE if max_shift is None else max_shift)
    changed = [each for each in ranking if each.size > least or each.kind == "new-level"]
    summary = tuple(_summary(ranking, changed, least, graph, len(new.names) > 1))
    if out is not None:
        notes += _draw(source, out, changed, summary)
    return RootCause(
        summary=summary,
        size=ranking[0].size,
        passed=None if max_shift is None else ranking[0].size <= max_shift,
        ranking=tuple(ranking),
        rows=sum(new.rows),
        environments=tuple(new.names),
        notes=messages(notes, warnings=False),
        warnings=messages(notes, warnings=True),
    )


def _check_picture(out: PathLike, data: TableSource) -> None:
    from dicd_cli.plotting import FORMAT_OF_SUFFIX

    if Path(out).suffix.lower() not in FORMAT_OF_SUFFIX:
        raise InputError(
            f"--out is for a picture, so end it in one of {listed(FORMAT_OF_SUFFIX)}. The ranking"
            " goes to stdout."
        )
    check_writable(out)
    check_spares_inputs(out, *(data if isinstance(data, list | tuple) else [data]))


def _draw(
    run: GraphInput, out: PathLike, changed: Sequence[Origin], summary: Sequence[str]
) -> Sequence[Note]:
    from dicd_cli.plotting import make_picture

    marks = {each.variable: f"{each.kind} {_size(each.size)}" for each in reversed(changed)}
    return make_picture(run, out, marks=dict(reversed(marks.items())), changes=summary).notes


def _summary(
    ranking: Sequence[Origin],
    changed: Sequence[Origin],
    least: float,
    graph: Graph,
    has_environments: bool,
) -> Iterator[str]:
    first = (changed or ranking)[0]
    where = f" in {quoted(first.environment)}" * has_environments
    if not first.size:
        yield "No mechanism has changed by more than chance."
        return
    finding = f"{quoted(first.variable)}{where}, which {first.detail} (size {_size(first.size)})."
    if first.size <= least:
        yield f"No mechanism has changed by much. The most is in {finding}"
        return
    yield f"The likeliest origin is {finding}"
    if first.together_with:
        yield f"It goes together with {listed(first.together_with)}: check those too."
    named = {first.variable, *first.together_with}
    open_ends = [edge_ends(edge) for edge in graph.edges if is_unknown(edge.direction)]
    beside = (x.variable for x in changed if x.environment == first.environment)
    if rivals := [x for x in beside if x not in named and {x, first.variable} in open_ends]:
        yield f"It may have started at {listed(rivals)}, for that arrow is not identified."
    named.update(rivals)
    if others := [x for x in dict.fromkeys(each.variable for each in changed) if x not in named]:
        yield f"Also changed: {listed(others)}."


def render(found: RootCause) -> str:
    """The summary, and the first of the ranking that have changed beyond chance."""
    lines = list(found.summary)
    if shown := [each for each in found.ranking if each.size]:
        rows = [
            [x.variable, x.environment, x.kind, _size(x.size), f"{x.p:.1g}", x.detail]
            for x in shown[:_MOST_LINES]
        ]
        table = [["variable", "environment", "kind", "size", "p", ""], *rows]
        if len(found.environments) == 1:
            table = [[name, *rest] for name, _, *rest in table]
        lines += ["", *aligned([list(map(printable, row)) for row in table], ("size", "p"))]
        rest = len(shown) - _MOST_LINES
        lines += [f"--format json has {counted(rest, 'smaller change')} more."] * (rest > 0)
    return "".join(f"{line}\n" for line in lines)


def _size(size: float) -> str:
    return f"{size:.{2 if size < 10 else 0}f}"
