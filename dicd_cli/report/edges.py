"""The edges: their table, why each points as it does, and the figures that the script draws."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from dicd_cli.choices import is_unknown
from dicd_cli.drawing.node_link import nodes_of
from dicd_cli.drawing.scene import (
    MISSING,
    NEGATIVE,
    POSITIVE,
    DrawnEdge,
    has_coefficients,
    line_width,
    repeats_strength,
)
from dicd_cli.graph.graph import Edge, grounds
from dicd_cli.model.shifts import LEVEL
from dicd_cli.report.differences import Effects, Ends
from dicd_cli.report.prose import named, names, number_text, p_text, sentence
from dicd_cli.report.subject import Subject, number, records
from dicd_cli.report.tables import Cell, Column, Table, cell, tabulate
from dicd_cli.wording import counted, lagged_name, printable

# These keep the figures by environment to about 3 MB.
MOST_INTERVALS = 150_000

# By `direction` and `evidence`. Each ends a sentence such as "For 3 of them, ...".
_REASONS: dict[tuple[str | None, str | None], str] = {
    ("identified", "score"): "the reverse fits clearly worse",
    ("identified", "intervention"): "the effect follows when an environment moves the cause",
    ("identified", "knowledge"): "the direction was given beforehand",
    ("identified", "time order"): "the cause comes earlier in time",
    ("ambiguous", "score"): "the reverse fits about as well",
    ("ambiguous", "confounding"): "a hidden cause of both ends fits as well",
    ("untested", "misfit"): "the model may not hold",
    ("untested", "two-valued"): "the test is unreliable at a two-valued variable",
}
_SIGNS = {POSITIVE: "positive", NEGATIVE: "negative"}
_CIRCLES: dict[str | None, str] = {
    "o-o": "either way, or a hidden cause of both",
    "o->": "this way, or a hidden cause of both",
}
_VARIES = "It varies, but no one environment stands out."

_STRENGTH = Column(
    "Strength",
    "share",
    "From 0 to 1, whatever the units: how closely the arrow's head follows its tail, once the other"
    " arrows into it are allowed for.",
)
_LAG = Column("Lag", "number", "The steps of time from cause to effect. At 0 they are of one time.")
_ODDS = Column(
    "Odds ratio",
    "number",
    "By what factor one unit of the cause multiplies the odds of the effect's later levels.",
)
_SUPPORT = Column(
    "Support",
    "share",
    "The share of fits to resampled rows that have this edge, and of those the share in which it"
    " points this way.",
)
_DIFFERS = Column(
    "Differs in",
    "number",
    "The environments in which it clearly departs from the rest. Open the edge to see them.",
)


def reason(drawn: DrawnEdge) -> str:
    """Empty where the method made no test."""
    return _REASONS.get((drawn.edge.direction, grounds(drawn.edge)), "")


class Edges:
    """In the page's order: the strongest first, and the missing ones last."""

    def __init__(self, subject: Subject, effects: Mapping[Ends, Effects]) -> None:
        self._subject, run = subject, subject.run
        self._ends = ("Latent", "Lies behind") if subject.is_latent else ("Cause", "Effect")
        self.drawn = sorted(
            subject.scene.edges,
            key=lambda e: (e.style is MISSING, -(e.size or 0), e.edge.source, e.edge.target),
        )
        # A missing edge is the truth's, whose numbers must not pass for estimates.
        self._own = [
            Edge(x.edge.source, x.edge.target) if x.style is MISSING else x.edge for x in self.drawn
        ]
        ends = [(lagged_name(x.source, x.lag or 0), x.target) for x in self._own]
        self.effects = [
            None if x.style is MISSING else effects.get(y)
            for x, y in zip(self.drawn, ends, strict=True)
        ]
        signed = has_coefficients(subject.graph)
        self.weights = [x.weight if signed and not repeats_strength(x) else None for x in self._own]
        moved = run.section("directions").get("interventions")
        self._movers = {
            (source, target): environment
            for source, target, environment in records(
                moved, source=str, target=str, environment=str
            )
        }

    def table(self) -> Table:
        subject, own = self._subject, self._own
        tail, head = self._ends
        verdicts = [x.style.name if subject.compared else None for x in self.drawn]
        signs = [_SIGNS.get(x.style) for x in self.drawn]
        return tabulate(
            {
                Column(tail, "name"): [edge.source for edge in own],
                Column(head, "name"): [edge.target for edge in own],
                _LAG: [drawn.edge.lag for drawn in self.drawn],
                Column("Against the truth", "word"): verdicts,
                Column("Direction", "word"): list(map(self._direction, self.drawn)),
                self._weight_column(): list(map(_with_interval, self.weights, own)),
                Column("Sign", "word"): [None] * len(signs) if any(self.weights) else signs,
                _ODDS: [edge.odds_ratio for edge in own],
                _STRENGTH: [edge.strength for edge in own],
                self._margin_column(): [edge.margin for edge in own],
                _SUPPORT: list(map(_support, own)),
                _DIFFERS: list(map(_where, self.effects)),
            },
            self._joins(range(len(own))),
        )

    @cached_property
    def differing(self) -> dict[int, Effects]:
        """By number, those with the clearest difference first."""
        found = [(n, x) for n, x in enumerate(self.effects) if x and x.differs]
        return dict(sorted(found, key=lambda pair: 1 if math.isnan(pair[1].p) else pair[1].p))

    @cached_property
    def tested(self) -> int:
        return sum(bool(x and (x.odd or not math.isnan(x.p))) for x in self.effects)

    def differing_table(self) -> Table:
        differing = self.differing
        tail, head = self._ends
        return tabulate(
            {
                Column(tail, "name"): [self._own[n].source for n in differing],
                Column(head, "name"): [self._own[n].target for n in differing],
                _LAG: [self._own[n].lag for n in differing],
                Column("Differs in", "name"): [names(x.odd) or _VARIES for x in differing.values()],
            },
            self._joins(differing),
        )

    def for_script(self) -> dict[str, Any]:
        """The arrows of hidden causes come last, and have no row in the table."""
        scene = self._subject.scene
        places, differing = nodes_of(scene), self.differing
        compared = differing | {n: x for n, x in enumerate(self.effects) if x}
        every = list(dict.fromkeys(name for x in compared.values() for name in x.environments))
        room = max(MOST_INTERVALS // max(len(every), 1), 1)

        def arrow(drawn: DrawnEdge, weight: float | None) -> dict[str, Any]:
            edge = drawn.edge
            return {
                "source": places[edge.source],
                "target": places[edge.target],
                "heads": edge.marks.count("arrow"),
                "lag": edge.lag,
                "doubt": drawn.direction if is_unknown(drawn.direction) else None,
                "weight": _short(weight),
                "label": self._label(drawn, weight),
                "colour": drawn.style.colour,
                "dashes": drawn.style.line.value,
                "width": round(line_width(drawn.size), 1),
            }

        arrows = list(map(arrow, self.drawn, self.weights))
        for rank, (place, effects) in enumerate(compared.items()):
            arrows[place]["effects"] = _figures(effects, every) if rank < room else None
        return {
            "nodes": list(map(printable, places)),
            "environments": list(map(printable, every)),
            "edges": arrows + [arrow(x, x.edge.weight) for x in scene.hidden_edges],
            "isLatent": self._subject.is_latent,
        }

    def _joins(self, numbers: Iterable[int]) -> list[tuple[int, str]]:
        return [(n, "–→↔"[self.drawn[n].edge.marks.count("arrow")]) for n in numbers]

    def _label(self, drawn: DrawnEdge, weight: float | None) -> str:
        if self._subject.compared:
            return drawn.style.name
        if weight is not None:
            return "+" * (weight > 0) + number_text(weight)
        strength = drawn.edge.strength
        return "" if strength is None else f"strength {strength:.2f}"

    def _direction(self, drawn: DrawnEdge) -> Cell | None:
        edge = drawn.edge
        if edge.bidirected:
            return Cell("neither", detail="the two share a hidden cause")
        if not edge.directed:
            return Cell("undirected", detail=_CIRCLES.get(edge.circles, ""), is_doubtful=True)
        if drawn.direction is None:
            return None
        why = reason(drawn)
        if edge.evidence == "intervention" and (edge.source, edge.target) in self._movers:
            mover = named(self._movers[edge.source, edge.target])
            why = sentence("{} moves the cause, and the effect follows", mover)
        return Cell(drawn.direction, detail=why, is_doubtful=is_unknown(drawn.direction))

    def _weight_column(self) -> Column:
        subject, own = self._subject, self._own
        interval = " Below it is a 95% interval, which takes the graph to be right."
        interval *= any(edge.low is not None for edge in own)
        if subject.is_latent:
            meaning = (
                "The standard deviations by which the lower end moves for one of the latent. If it"
                " is negative, the one falls as the other rises, as with a reverse-keyed question."
            )
            return Column("Loading", "number", meaning + interval)
        kinds = {subject.kind_of(end) for edge in own for end in (edge.source, edge.target)}
        further = {
            "binary": " An effect with two values changes in the probability of its later level.",
            "ordinal": " For ordered levels a unit is one step up.",
            "nominal": " Unordered levels have no unit, so their edges have no figure.",
        }
        meaning = (
            "The change in the effect for one unit of the cause, on average, with its other causes"
            " held fixed. The total effect, through all paths, can even have the other sign."
        )
        meaning += "".join(text for kind, text in further.items() if kind in kinds)
        return Column("Direct effect", "number", meaning + interval)

    def _margin_column(self) -> Column:
        cut = number(self._subject.run.section("directions").get("cut"))
        meaning = (
            "How much worse the best graph with this arrow reversed fits, as twice the difference"
            " in penalised log-likelihood."
        )
        if cut is not None:
            meaning += (
                f" The cut-off is {number_text(cut)}: only a margin above it can decide an arrow,"
                " and only where the model holds."
            )
        meaning += (
            " At 0 the two fit alike. A negative margin means that the reverse fits better, and"
            " that the arrow was chosen on other grounds, such as the shape of the noise. It is"
            " empty where it was not measured."
        )
        return Column("Margin", "number", meaning)


def _with_interval(weight: float | None, edge: Edge) -> Cell | None:
    if weight is None:
        return None
    if edge.low is None or edge.high is None:
        return Cell(number_text(weight), weight)
    # Enough digits to tell the ends of a narrow interval apart.
    ends = edge.low, edge.high
    digits = next((n for n in range(3, 7) if len({f"{x:.{n - 1}g}" for x in ends}) > 1), 3)
    return Cell(
        number_text(weight, digits), weight, " to ".join(number_text(x, digits) for x in ends)
    )


def _support(edge: Edge) -> Cell:
    own, way = cell(edge.support, "share"), edge.direction_support
    return Cell(own.text, own.value, "" if way is None else f"{way:.2f} this way")


def _where(effects: Effects | None) -> Cell | None:
    if effects is None or not effects.differs:
        return None
    count = len(effects.odd)
    return Cell(f"{count:,} of {len(effects.environments):,}" if count else "varies", count)


def _verdict(effects: Effects) -> str:
    if effects.odd:
        return f"It differs in {counted(len(effects.odd), 'environment')}."
    if effects.differs:
        return _VARIES
    if math.isnan(effects.p):
        return "It could not be compared between environments."
    return "It differs too little to count." if effects.p < LEVEL else "It is not shown to differ."


def _figures(effects: Effects, environments: Sequence[str]) -> dict[str, Any]:
    """A coefficient with no error is left out: a bare dot would look like the surest of all."""
    pairs = zip(map(_short, effects.coefficients), map(_short, effects.errors), strict=True)
    own, odd = dict(zip(effects.environments, pairs, strict=True)), set(effects.odd)
    return {
        "p": None if math.isnan(effects.p) else p_text(effects.p),
        "verdict": _verdict(effects),
        "estimates": [None if None in own.get(x, [None]) else own[x] for x in environments],
        "odd": [place for place, name in enumerate(environments) if name in odd],
    }


def _short(value: float | None) -> float | None:
    return float(f"{value:.5g}") if value is not None and math.isfinite(value) else None
