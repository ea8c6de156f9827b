"""The findings and tables of latents: what each lies behind, the fit, and how they relate."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from dicd_cli.drawing.scene import MISSING, NEGATIVE
from dicd_cli.graph.graph import heights, named_latents
from dicd_cli.model.factors.findings import CLOSE_CFI, CLOSE_RMSEA
from dicd_cli.report.prose import MOST_CLAIMS, Remark, joined, named, p_text, sentence, with_codes
from dicd_cli.report.subject import Subject, mapping, number
from dicd_cli.report.tables import Cell, Column, Table, cell, tabulate
from dicd_cli.wording import counted

# Hu and Bentler's (1999) bound, as are the other two.
_CLOSE_SRMR = 0.08

_OMEGA = Column(
    "Reliability",
    "share",
    "Omega: the share of the variance of its columns' sum that is the latent's. From 0.7 is"
    " usually thought enough.",
)
_MOVED = Column("Share moved", "share", "Of the pixels' variance, when this latent alone varies.")
_MEAN = Column(
    "Mean",
    "share",
    "In the latent's standard deviations, with its standard error. Columns that differ between"
    " environments are allowed for.",
)


def findings(subject: Subject, remarks: Sequence[Remark]) -> tuple[list[str], list[str]]:
    """The paragraphs on what the data decide, and those on what they do not."""
    if not named_latents(subject.graph):
        return [], ["The columns may share causes that are too weak for these rows to show."]
    undecided = [
        sentence(
            "<b>What a latent stands for.</b> That is for you to judge from {}.",
            "its pictures below" if subject.is_of_images else "its columns",
        ),
        "Arrows point from latents to columns because the model assumes so. That is not tested.",
    ]
    if subject.is_of_images:
        explained = mapping(subject.run.section("fit").get("image")).get("explained")
        share = number(explained[0]) if isinstance(explained, list) and explained else None
        found = (
            "<b>The latents hold {:.0%} of the variation</b> of images that the fit did not see."
        )
        return [] if share is None else [sentence(found, max(share, 0))], undecided
    if "structure" in subject.run.entries("skipped"):
        sketch = "<b>Which columns belong together.</b> The time ran out, so this is only a sketch."
        return [], [sentence(sketch), *undecided]
    decided: list[str] = [sentence("<b>Which columns belong together.</b>")]
    for each in remarks:
        if each.code == "factor-fit":
            verdict = each.message.partition(": chi-square")[0].rstrip(".")
            decided.append(sentence('{}. <a href="#fit">See the fit</a>.', verdict))
    if subject.saved and len(decided) == 1:
        undecided.append("This run holds no test of how well the model fits.")
    return decided + with_codes(remarks, {"support"}), undecided


def claims(subject: Subject) -> list[str]:
    if subject.is_of_images:
        return []
    children = _children_of(subject, MOST_CLAIMS)
    found: list[str] = [
        sentence("{} lies behind {}", named(x), y) for x, y in children.items() if y
    ]
    if (rest := len(found) - 2 * MOST_CLAIMS) > 0:
        found[-rest:] = [sentence('<a href="#latents">and {}</a>', counted(rest, "more latent"))]
    return found


def _children_of(subject: Subject, most: int) -> dict[str, Markup]:
    """Of each latent, the strongest first, with a word on those that fall as it rises."""
    found = defaultdict(list)
    own = (drawn for drawn in subject.scene.edges if drawn.style is not MISSING)
    for drawn in sorted(own, key=lambda x: -abs(x.edge.weight or 0)):
        falls = drawn.style is NEGATIVE or (drawn.edge.weight or 0) < 0
        child = sentence("{} (reversed)" if falls else "{}", named(drawn.edge.target))
        found[drawn.edge.source].append(child)
    return {name: joined(found[name], most) for name in named_latents(subject.graph)}


def latent_table(subject: Subject) -> Table:
    own, run = named_latents(subject.graph), subject.run
    layers = heights(subject.graph, own)
    omega = mapping(run.section("measurement").get("omega"))
    moved = mapping(mapping(run.section("fit").get("image")).get("moved"))
    behind = {} if subject.is_of_images else _children_of(subject, most=len(subject.graph.nodes))
    return tabulate(
        {
            Column("Latent", "name"): own,
            Column("Layer", "number", "1 is nearest to the table's columns."): [
                layers[name] for name in own
            ],
            Column("Lies behind", "name"): [behind.get(name) for name in own],
            _OMEGA: [number(omega.get(name)) for name in own],
            _MOVED: [number(moved.get(name)) for name in own],
        }
    )


def fit_table(measurement: Mapping[str, Any]) -> Table:
    figures = {key: number(x) for key, x in mapping(measurement.get("fit")).items()}
    indices = {
        "cfi": ("How much better it fits than unrelated columns", f"{CLOSE_CFI} or more"),
        "rmsea": ("Its misfit for each degree of freedom", f"{CLOSE_RMSEA} or less"),
        "srmr": ("By how much it typically misses a correlation", f"{_CLOSE_SRMR} or less"),
    }
    rows = [
        (key.upper(), f"{value:.3f}", bound, meaning)
        for key, (meaning, bound) in indices.items()
        if (value := figures.get(key)) is not None
    ]
    value, df, p = map(figures.get, ("chi_square", "df", "p"))
    if df and value is not None and p is not None:
        test = f"{value:,.1f} on {df:,} degrees of freedom, with p {p_text(p)}"
        meaning = "A test that it fits exactly, which most models fail on many rows"
        rows.append(("Chi-square", test, "p over 0.05", meaning))
    headings = ("Index", "Value", "A close fit has", "What it measures")
    return _from_rows([Column(heading, "word") for heading in headings], rows)


def correlation_table(measurement: Mapping[str, Any]) -> Table:
    """The closest pairs first."""
    matrix = mapping(measurement.get("correlations"))
    pairs = [
        (first, second, value)
        for place, first in enumerate(matrix)
        for second in list(matrix)[place + 1 :]
        if (value := number(mapping(matrix[first]).get(second))) is not None
    ]
    pairs.sort(key=lambda pair: -abs(pair[2]))
    columns = Column("Latent", "name"), Column("With", "name"), Column("Correlation", "share")
    return _from_rows(columns, pairs)


def mean_table(measurement: Mapping[str, Any]) -> Table:
    rows = []
    for latent, own in mapping(measurement.get("means")).items():
        for environment, figures in mapping(own).items():
            match figures:
                case {"mean": float(mean), "standard_error": float(error)} if len(own) > 1:
                    text = cell(mean, "share").text
                    rows.append((latent, environment, Cell(text, mean, f"± {error:.2f}")))
    columns = Column("Latent", "name"), Column("Environment", "name"), _MEAN
    return _from_rows(columns, rows)


def _from_rows(columns: Sequence[Column], rows: Sequence[Sequence[Any]]) -> Table:
    return tabulate({column: [row[n] for row in rows] for n, column in enumerate(columns)})
