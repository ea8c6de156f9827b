"""From a graph to the bytes of its picture: the choice of kind and format, and their checks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import get_args

from dicd_cli.choices import PictureFormat, PictureKind, check_choice, footnote
from dicd_cli.data.pixels import Cell, ImageShape, parse_shape, place_pixels
from dicd_cli.discovery import saved_image_model
from dicd_cli.drawing.dot import dot_picture
from dicd_cli.drawing.image_panels import draw_image_panels
from dicd_cli.drawing.layout import can_lay_out
from dicd_cli.drawing.matrix import draw_matrix
from dicd_cli.drawing.node_link import draw_node_link
from dicd_cli.drawing.page import Drawing, beyond_font, render, render_parts
from dicd_cli.drawing.scene import (
    Scene,
    as_node_link,
    compared_scene,
    signed_scene,
    with_hidden_causes,
    with_marks,
)
from dicd_cli.drawing.traversals import draw_traversals
from dicd_cli.errors import InputError
from dicd_cli.files import PathLike, check_writable, choose_format, write_files
from dicd_cli.graph.comparison import compare
from dicd_cli.graph.factors import correlation_notes, without_correlations
from dicd_cli.graph.graph import Graph, measured_nodes
from dicd_cli.graph.transposition import Transpose, reversal_warnings
from dicd_cli.io.loading import GraphInput, GraphSource, check_spares_inputs, load_pair
from dicd_cli.io.run_folder import SavedRun
from dicd_cli.notes import Note, note, warning
from dicd_cli.wording import LATENT_PREFIX, counted, listed

FORMAT_OF_SUFFIX: dict[str, PictureFormat] = {
    f".{format}": format for format in get_args(PictureFormat)
}

# Past this many nodes or edges the eye cannot follow an arrow, nor read the names on one page.
MOST_READABLE = 150
# The page can be zoomed and searched, so it draws arrows up to the sizes that take a few seconds.
MOST_NODES_ON_PAGE = 500
MOST_ARROWS_ON_PAGE = 1_500
# With more nodes that have edges, it gives up the layers for a layout that fits a screen.
MOST_LAYERED_ON_PAGE = 50


@dataclass(frozen=True)
class _Plan:
    """A picture that is yet to be drawn. `names` are those that it shows."""

    draw: Callable[[], Drawing]
    names: Sequence[str] = ()
    notes: Sequence[Note] = ()
    remark: str = ""
    shows_images: bool = False


@dataclass(frozen=True)
class Picture:
    data: bytes
    notes: Sequence[Note] = ()


def plot(
    graph: GraphSource,
    out: PathLike | None = None,
    *,
    truth: GraphSource | None = None,
    kind: PictureKind | None = None,
    format: PictureFormat | None = None,
    title: str | None = None,
    image_shape: ImageShape | None = None,
    encoding: str | None = None,
    min_strength: float | None = None,
    transpose: Transpose | None = None,
) -> bytes:
    """Draw a graph, return the picture, and write it to `out` if that is given.

    Edges show their sign and strength, or with `truth` whether they are right, reversed, extra or
    missing. `kind` defaults to "graph", and to "matrix" for a graph too large to read that way.
    `format` defaults to the suffix of `out`, and without `out` to "svg".

    `min_strength` leaves out the weaker edges, with no new fit. `transpose` names the file whose
    matrix has the effect in its row: "graph", "truth" or "both".

    A run's hidden common causes are dashed boxes, or the first rows of a matrix.

    Latents are drawn in layers. With `image_shape`, as "8x8" or (height, width), each gets a panel
    of the pixels that it governs instead.

    A run that was fitted with `image_shape` is drawn as grids of the images that are decoded as
    each latent varies, unless `kind`, `truth`, DOT or another `image_shape` asks for its graph.

    The format "html" is a self-contained page: the findings in plain words, the graph to search and
    zoom, its edges and, for a run folder or the result of a fit, what differs between environments.
    """
    options = truth, kind, format, title, image_shape, encoding, min_strength, transpose
    return make_picture(GraphInput(graph, beside=truth), out, *options).data


def make_picture(
    source: GraphInput,
    out: PathLike | None,
    truth: GraphSource | None = None,
    kind: PictureKind | None = None,
    format: PictureFormat | None = None,
    title: str | None = None,
    image_shape: ImageShape | None = None,
    encoding: str | None = None,
    min_strength: float | None = None,
    transpose: Transpose | None = None,
    marks: Mapping[str, str] | None = None,
    changes: Sequence[str] = (),
) -> Picture:
    """`plot`, with what the command has to say.

    `marks` say how some variables have changed, and `changes` tell of that in sentences.
    """
    if format is not None:
        check_choice("format", format, PictureFormat)
    format = (format or "svg") if out is None else choose_format(format, out, FORMAT_OF_SUFFIX)
    if kind is not None:
        check_choice("kind", kind, PictureKind)
    if kind == "matrix" and format == "dot":
        raise InputError("DOT cannot hold a matrix. Choose svg, png or pdf, or drop --kind matrix.")
    shape = None if image_shape is None else _checked_shape(image_shape, truth, kind, format)
    if out is not None:
        check_writable(out)

    if truth is None:
        loaded = [source.graph(encoding, transpose, min_strength)]
    else:
        loaded = list(load_pair(source, truth, encoding, transpose, min_strength))
    told = [x for each in loaded for x in each.notes]
    told += (note("correlations", each) for each in correlation_notes(loaded, "drawn"))
    estimate, *true_graph = map(without_correlations, loaded)
    run = source.run
    if true_graph:
        comparison = compare(estimate, true_graph[0])
        scene = compared_scene(estimate, true_graph[0], title, comparison)
        told += reversal_warnings(comparison, transpose)
    else:
        scene = signed_scene(estimate, title, _falling_children(run) if run else None)
    if run:
        scene = replace(scene, assumption=footnote(run.report))
    # Beside a truth with bidirected edges, the hidden causes have become such edges.
    if run and not any(edge.bidirected for edge in estimate.edges):
        least = min_strength or 0
        hidden = [x for x in run.hidden_edges(estimate.nodes) if (x.strength or least) >= least]
        scene = with_hidden_causes(scene, hidden)
    if marks is not None:
        scene = with_marks(scene, marks)
    if out is not None:
        check_spares_inputs(out, source.path, truth)

    def plan(scene: Scene) -> _Plan:
        model = saved_image_model(run) if run and truth is None and kind is None else None
        if model and model.latents and shape in (None, tuple(model.shape)):
            return _Plan(partial(draw_traversals, model, estimate.edges), shows_images=True)
        if shape is not None:
            return _on_pixels(scene, estimate, shape)
        return _as_graph_or_matrix(scene, kind, on_page=format == "html")

    if format == "dot":
        picture = Picture(dot_picture(scene).encode())
    elif format == "html":
        # Only the page needs pandas and the templates.
        from dicd_cli.report.document import report_page
        from dicd_cli.report.subject import Subject

        planned = plan(replace(scene, has_footnotes=False))
        subject = Subject(estimate, scene, run, truth is not None, min_strength, told, changes)
        parts, caption = render_parts(planned.draw), _caption(planned.notes)
        picture = Picture(report_page(subject, parts, caption, planned.shows_images), planned.notes)
    else:
        planned = plan(scene)
        notes = [*planned.notes, *_font_warnings(planned.names, title, format)]
        picture = Picture(render(planned.draw, format, title, planned.remark), notes)
    if out is not None:
        write_files({Path(out): picture.data})
    return replace(picture, notes=[*picture.notes, *told])


def _falling_children(run: SavedRun) -> dict[str, list[str]]:
    falling = run.section("fit").get("falling_children")
    lists = falling.items() if isinstance(falling, dict) else ()
    return {latent: own for latent, own in lists if isinstance(own, list)}


def _checked_shape(
    shape: ImageShape, truth: GraphSource | None, kind: PictureKind | None, format: PictureFormat
) -> Cell:
    if truth is not None:
        raise InputError("--image-shape draws no edges to compare. Drop it or --truth.")
    if kind is not None:
        raise InputError(f"--image-shape draws panels of pixels, not a {kind}. Drop it or --kind.")
    if format == "dot":
        raise InputError("DOT cannot hold an image. Choose svg, png or pdf, or drop --image-shape.")
    return parse_shape(shape)


def _as_graph_or_matrix(scene: Scene, kind: PictureKind | None, on_page: bool) -> _Plan:
    size = f"{counted(len(scene.nodes), 'node')} and {counted(len(scene.edges), 'edge')}"
    linked = as_node_link(scene)
    feasible = can_lay_out(linked.nodes, linked.arrows)
    readable = max(len(scene.nodes), len(scene.arrows)) <= MOST_READABLE
    joined = {end for x in linked.arrows for end in (x.edge.source, x.edge.target)}
    compact = on_page and len(joined) > MOST_LAYERED_ON_PAGE
    compact &= len(scene.nodes) <= MOST_NODES_ON_PAGE and len(scene.arrows) <= MOST_ARROWS_ON_PAGE
    if compact:
        feasible = readable = True
    if kind == "graph" and not feasible:
        raise InputError(
            f"Laying out these {size} would take too long. Use --kind matrix, or --format dot"
            " to lay them out with another tool."
        )
    notes = []
    if kind is None and not (feasible and readable):
        kind = "matrix"
        feasible &= scene.marked is None  # Only `plot` has the flag.
        way_back = " --kind graph draws arrows all the same." if feasible else ""
        message = f"Drew a matrix, since {size} are too many to read as arrows.{way_back}"
        notes.append(note("drew-matrix", message, flag=("--kind", "graph") if feasible else ()))
    names = [line for name in scene.nodes for line in scene.label(name)]
    if kind == "matrix":
        return _Plan(partial(draw_matrix, scene), names, notes)
    return _Plan(partial(draw_node_link, scene, compact), names)


def _on_pixels(scene: Scene, graph: Graph, shape: Cell) -> _Plan:
    if not (layers := scene.layers):
        raise InputError(
            "--image-shape shows the pixels under each latent, but no node is named like"
            f" '{LATENT_PREFIX}1'. Fit with `dicd discover --model latent`, or drop --image-shape."
        )
    columns = measured_nodes(graph)
    grid = place_pixels(columns, shape, in_table_order=graph.lists_all_nodes)

    notes = [grid.caveat] if grid.caveat else []
    if others := [name for name in columns if name not in grid.cells]:
        message = f"Not drawn, since not named like the pixels: {listed(others)}."
        notes.append(note("not-pixels", message, others))
    if not graph.lists_all_nodes:
        message = "An edge list omits unplaced pixels, so they show as not in the graph."
        notes.append(note("unplaced-pixels-omitted", message))
    if 2 * len(grid.cells) < (pixels := shape[0] * shape[1]):
        message = f"The graph has only {len(grid.cells):,} of the {pixels:,} pixels."
        notes.append(warning("few-pixels", f"{message} Check --image-shape."))
    # The picture travels without the terminal's lines, and `plot` returns nothing else.
    draw = partial(draw_image_panels, scene, layers, grid)
    return _Plan(draw, (*layers.latents, *others), notes, _caption(notes))


def _caption(notes: Sequence[Note]) -> str:
    return " ".join(each.message for each in sorted(notes, key=lambda each: not each.is_warning))


def _font_warnings(names: Iterable[str], title: str | None, format: PictureFormat) -> list[Note]:
    if format == "svg" or not (texts := beyond_font((*names, title or ""))):
        return []
    message = (
        f"The built-in font lacks characters of {listed(texts)}, which appear as boxes."
        " An SVG picture leaves them to the fonts of its viewer."
    )
    return [warning("missing-glyphs", message, [text for text in texts if text != title])]
