"""Pictures of the tables in which peers run beside us."""

import io
from collections import defaultdict
from collections.abc import Sequence

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.methods import Score

Table = Sequence[Sequence[object]]  # the header first
Points = list[tuple[float, Sequence[object]]]

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#555555", "#56B4E9")
_MARKERS = "osD^vXP"
_PANEL_INCHES = (3.0, 2.9)


def studies(table: Table) -> str:
    """A panel for each study, from rows such as `Environments: 4`."""
    panels = _grouped(table, ": ")
    figure, axes = _figure(len(panels))
    for own, (name, points) in zip(axes, panels.items(), strict=True):
        _draw(own, table[0], points, "errors")
        own.set(xlabel=name, ylim=(0, None))
    axes[0].set_ylabel("Errors")
    return _svg(figure)


def sizes(table: Table) -> str:
    """Errors and seconds on the random graphs, from rows such as `ER4, d=10`."""
    figure, axes = _figure(2)
    for own, measure in zip(axes, Score._fields, strict=True):
        own.set(xscale="log", yscale="log", xlabel="Variables", ylabel=measure.capitalize())
        _draw(own, table[0], _grouped(table, ", d=")["ER4"], measure)
    axes[0].set_yscale("symlog", linthresh=1)
    return _svg(figure)


def _grouped(table: Table, separator: str) -> dict[str, Points]:
    groups = defaultdict(list)
    for label, *cells in table[1:]:
        name, x = str(label).split(separator)
        groups[name].append((float(x), cells))
    return groups


def _figure(panels: int) -> tuple[Figure, list[Axes]]:
    width, height = _PANEL_INCHES
    figure = Figure((width * panels + 2, height), layout="constrained")
    return figure, list(figure.subplots(1, panels))


def _draw(axes: Axes, header: Sequence[object], points: Points, measure: str) -> None:
    for place, name in enumerate(header[1:]):
        known = [(x, cells[place]) for x, cells in points if isinstance(cells[place], Score)]
        axes.plot(
            [x for x, _ in known],
            [getattr(score, measure) for _, score in known],
            color=_COLOURS[place],
            marker=_MARKERS[place],
            linewidth=1.2 if place else 2.5,
            linestyle="--" if str(name).endswith("raw") else "-",
            label=str(name).replace("`", ""),
        )
    axes.set_xticks([x for x, _ in points], [f"{x:g}" for x, _ in points])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)


def _svg(figure: Figure) -> str:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right", frameon=False)
    text = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dicd"}):
        figure.savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()
