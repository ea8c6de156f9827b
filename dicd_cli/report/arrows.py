"""The findings of a graph without latents: the arrows that the data decide, and the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from markupsafe import Markup

from dicd_cli.choices import ASSUMES
from dicd_cli.drawing.scene import MISSING, DrawnEdge
from dicd_cli.graph.graph import grounds, joined_nodes
from dicd_cli.graph.lags import variables_of
from dicd_cli.report.edges import Edges, reason
from dicd_cli.report.prose import (
    MOST_CLAIMS,
    MOST_IN_A_SENTENCE,
    Remark,
    joined,
    named,
    names,
    sentence,
)
from dicd_cli.report.subject import Subject, records
from dicd_cli.wording import counted

_PAIR = "{}\N{NO-BREAK SPACE}–\N{NO-BREAK SPACE}{}"

_ASSUMPTIONS_IN_WORDS = {
    "like calibration at every site": "that every environment measures in the same way",
    ", as well as the rules that you gave": ". It also takes the prior knowledge to be true",
}


def findings(
    subject: Subject, edges: Edges, remarks: Sequence[Remark]
) -> tuple[list[str], list[str]]:
    """The paragraphs on what the data decide, and those on what they do not."""
    own = [x for x in edges.drawn if x.style is not MISSING]
    return list(_decided(subject, own, remarks)), list(_undecided(subject, own))


def claims(subject: Subject, edges: Edges) -> list[str]:
    """The strongest arrows that are known."""
    known = [
        (drawn.edge, weight, effects)
        for drawn, weight, effects in zip(edges.drawn, edges.weights, edges.effects, strict=True)
        if drawn.direction == "identified" and not drawn.is_self_lag
    ]
    later = {name: own[-1] for name, kind, own in subject.run.variables if kind == "binary" and own}

    def end(name: str, form: str) -> Markup:
        """A sign at a two-valued variable is that of its later level."""
        return sentence(form, named(name), named(later[name])) if name in later else named(name)

    found: list[str] = []
    for edge, weight, effects in known[:MOST_CLAIMS]:
        verb = "acts on" if not weight else "raises" if weight > 0 else "lowers"
        more = f", {counted(edge.lag, 'step')} later" if edge.lag else ""
        more += " (direction given beforehand)" * (grounds(edge) == "knowledge")
        if weight and effects and effects.differs:
            is_general = effects.holds_everywhere(weight)
            more += ", by differing amounts" if is_general else ", but only in some environments"
        cause = end(edge.source, "{} = {}" if weight else "{}")
        effect = end(edge.target, "the chance that {} = {}" if weight else "{}")
        found.append(sentence("{} {} {}{}", cause, verb, effect, more))
    rest = len(known) - len(found)
    if own := dict.fromkeys(x.edge.target for x in edges.drawn if x.is_self_lag and x.direction):
        found.append(sentence("its own past acts on {}{}", "each of " * (len(own) > 1), names(own)))
    if rest:
        found.append(sentence('<a href="#edges">and {}</a>', counted(rest, "weaker edge")))
    return found


def _decided(
    subject: Subject, own: Sequence[DrawnEdge], remarks: Sequence[Remark]
) -> Iterator[str]:
    known = [x for x in own if x.direction == "identified"]
    given = sum(grounds(x.edge) == "knowledge" for x in known)
    if known and len(known) > given:
        more = f" Prior knowledge sets {given:,} more." * bool(given)
        share = f"{len(known) - given:,} of {counted(len(own), 'edge')}"
        yield sentence("<b>The direction of {}.</b>{}", share, more)
    elif own and subject.saved:
        more = f" Prior knowledge sets {given:,}." * bool(given)
        is_doubted = any(each.is_warning for each in remarks)
        found = "No direction." if is_doubted else "Which variables are linked, but no direction."
        yield sentence("<b>{}</b>{}", found, more)
    reasons = Counter(reason(x) for x in known if grounds(x.edge) != "knowledge")
    parts = [
        f"{_for(count, reasons.total())}, {why}." for why, count in reasons.most_common() if why
    ]
    if reasons:
        assumes = str(subject.run.section("directions").get("assumes", ASSUMES))
        for ours, plain in _ASSUMPTIONS_IN_WORDS.items():
            assumes = assumes.replace(ours, plain)
        yield " ".join([*parts, f"This assumes {assumes}. Otherwise an arrow can be wrong."])
    yield from _hidden_causes(subject, remarks)
    if subject.saved and not subject.min_strength:
        yield from _stability(subject, own)


def _hidden_causes(subject: Subject, remarks: Sequence[Remark]) -> Iterator[str]:
    confounders = subject.run.section("confounders")
    if hidden := subject.scene.hidden:
        causes = [
            sentence(
                "{} acts on {}", named(x), names((y.edge.target for y in own), MOST_IN_A_SENTENCE)
            )
            for x, own in hidden.items()
        ]
        yield sentence(
            "<b>Something that the table does not hold moves several variables together:</b> {}."
            " The edges allow for that.",
            Markup("; ").join(causes),
        )
    elif isinstance(count := confounders.get("count"), int) and count:
        yield f"The edges allow for {counted(count, 'hidden common cause')}, not shown here."
    elif confounders.get("searched") and all(x.code != "confounders-cut-short" for x in remarks):
        yield "A search for hidden common causes found none."
    if pairs := [x for x in subject.scene.edges if x.edge.bidirected and x.style is not MISSING]:
        yield sentence("These share a hidden cause: {}.", _pairs(pairs))


def _stability(subject: Subject, own: Sequence[DrawnEdge]) -> Iterator[str]:
    fits = subject.run.section("bootstrap").get("fits")
    supports = [(x.edge.support, x) for x in own if x.edge.support is not None]
    if supports and isinstance(fits, int):
        least, weakest = min(supports, key=lambda pair: pair[0])
        tried = counted(fits, "fit")
        if least == 1:
            yield f"Every edge that was tried came back in all of {tried} to resampled rows."
        else:
            yield sentence(
                "The least stable edge, {}, came back in {:.0%} of {} to resampled rows.",
                *(_pairs([weakest]), least, tried),
            )


def _undecided(subject: Subject, own: Sequence[DrawnEdge]) -> Iterator[str]:
    run = subject.run
    open_ones = [x for x in own if x.direction != "identified" and not x.edge.bidirected]
    by_reason = defaultdict(list)
    for drawn in open_ones:
        by_reason[reason(drawn) if drawn.direction else ""].append(drawn)
    if open_ones and not any(x.direction for x in own):
        yield "The graph does not say how sure its arrows are, so take no direction as established."
    elif open_ones:
        yield sentence(
            "<b>The direction of {}.</b> Read {} as a link, whichever way it is drawn.",
            counted(len(open_ones), "edge"),
            "each" if open_ones[1:] else "it",
        )
        has_margins = not subject.saved or run.section("directions").get("cut") is not None
        untested = "no test could be made" if has_margins else "this fit has no test of direction"
        for why, members in sorted(by_reason.items(), key=lambda pair: -len(pair[1])):
            if why or by_reason.keys() - {""}:
                yield sentence(
                    "{}, {}: {}.",
                    _for(len(members), len(open_ones)),
                    why or untested,
                    _pairs(members),
                )
            else:
                yield f"{untested.capitalize()}. An experiment or prior knowledge can settle one."
    questions = run.section("directions").get("questions") if not subject.min_strength else None
    if asked := [
        sentence(
            "which of {} come before {} ({})" if others[1:] else "whether {} comes before {} ({})",
            *(names(others, MOST_IN_A_SENTENCE), named(variable), counted(arrows, "edge")),
        )
        for variable, others, arrows in records(
            questions, variable=str, neighbours=list, arrows=int
        )
    ]:
        yield sentence("It would settle the most to know {}.", Markup("; or ").join(asked))
    if subject.saved and not subject.min_strength:
        linked = joined_nodes(subject.graph) | {x.edge.target for x in subject.scene.hidden_edges}
        linked |= {x.edge.source for x in own}
        alone = [x for x in variables_of(subject.graph) if x not in linked]
        those = sentence(" No edge was found at {}.", names(alone, MOST_IN_A_SENTENCE))
        yield sentence("An absent edge may only be too weak to find.{}", those if alone else "")
    absent = records(run.section("bootstrap").get("absent_edges"), source=str, target=str)
    if pairs := [sentence(_PAIR, *map(named, ends)) for ends in absent]:
        yield sentence("Half of the resampled fits or more also join {}.", joined(pairs))


def _for(count: int, total: int) -> str:
    return f"For {count:,}" if count < total else "For each" if count > 1 else "Here"


def _pairs(edges: Sequence[DrawnEdge]) -> Markup:
    pairs = [sentence(_PAIR, named(x.edge.source), named(x.edge.target)) for x in edges]
    return joined(pairs, MOST_IN_A_SENTENCE)
