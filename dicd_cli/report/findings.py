"""The page's opening, in plain words: what was done, and what the data do and do not decide."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from dicd_cli.choices import ASSUMES
from dicd_cli.drawing.page import shortened
from dicd_cli.drawing.scene import MISSING, DrawnEdge
from dicd_cli.graph.graph import heights, joined_nodes, named_latents
from dicd_cli.graph.lags import variables_of
from dicd_cli.report.differences import Shifts
from dicd_cli.report.edges import Edges, reason
from dicd_cli.report.latents import children_of
from dicd_cli.report.prose import (
    Remark,
    joined,
    named,
    names,
    quotable,
    remark,
    sentence,
    with_codes,
)
from dicd_cli.report.subject import Subject, mapping, number, records, texts
from dicd_cli.wording import abridged, counted, printable

# Of a list in the findings. The later sections have the rest.
MOST_CLAIMS = 6
MOST_IN_A_SENTENCE = 4
LONGEST_IN_TITLE = 30

_PAIR = "{}\N{NO-BREAK SPACE}–\N{NO-BREAK SPACE}{}"

_MODELS = {
    "linear": "The model takes each variable to depend on a weighted sum of its causes.",
    "mlp": (
        "The model is a small neural network for each variable, which can follow curved links. It"
        " tells how strong a link is, but gives it no sign and no size in the table's units."
    ),
}
_ASSUMPTIONS_IN_WORDS = {
    "like calibration at every site": "that every environment measures in the same way",
    ", as well as the rules that you gave": ". It also takes the prior knowledge to be true",
}

# The notes, by code, that belong with the findings, and those that the page tells in its own way.
_DOUBTS = {
    *("approximate-hierarchy", "few-rows-for-latents", "second-loadings", "unplaced", "unstable"),
    *("unidentified-loadings", "weak-items", "confounders-not-sought", "confounders-cut-short"),
}
_DIFFERENCES = {
    *("intercepts-differ", "invariant", "latent-means", "loadings-differ", "loadings-not-compared"),
    "shifts-untested",
}
_RETOLD = {
    *("changed-mechanisms", "directions", "factor-fit", "kinds", "negative-loadings", "no-shifts"),
    *("pixel-edges", "questions", "shifts", "strongest-items", "support", "latent-layers"),
    "cut",
}


@dataclass(frozen=True)
class Block:
    """A heading's paragraphs, with a list after the first. Any text but `Markup` is escaped."""

    heading: str
    paragraphs: Sequence[str]
    claims: Sequence[str] = ()


def title(subject: Subject) -> str:
    """A run that does not know its table's name is called after its first variables."""
    latents = set(named_latents(subject.graph))
    columns = [name for name in variables_of(subject.graph) if name not in latents]
    data = subject.run.report.get("source")
    data = (
        data
        if isinstance(data, str)
        else abridged([shortened(x, LONGEST_IN_TITLE) for x in columns], most=3)
    )
    kind = "Latent variables behind" if subject.is_latent else "Causal graph of"
    return subject.scene.title or (f"{kind} {printable(data)}" if data else "An empty graph")


def opening(subject: Subject) -> Iterator[str]:
    """Paragraphs."""
    yield Markup(" ").join(_what_was_found(subject))
    if subject.saved is None:
        yield "This page was made from a graph alone, so it cannot tell of the data or the fit."
        yield from (
            remark(x.message).text for x in subject.told if not x.is_warning and x.code != "cut"
        )
    elif facts := list(_how(subject)):
        yield Markup(" ").join(facts)
    if subject.compared:
        verdicts = ", ".join(subject.scene.legend)
        yield " ".join([f"Edges against the true graph: {verdicts}.", *subject.scene.notes])
    if subject.changes:
        known = quotable(subject.run)
        yield sentence(
            "<b>A later table was compared with this one.</b> {} The graph marks each variable"
            " that changed, with the kind of change and its size. All else on this page is of the"
            " earlier table.",
            Markup(" ").join(remark(each, known=known).text for each in subject.changes),
        )


def blocks(
    subject: Subject, edges: Edges, shifts: Shifts | None, remarks: Sequence[Remark]
) -> Iterator[Block]:
    doubts = with_codes(remarks, _DOUBTS)
    known = quotable(subject.run)
    doubts += filter(None, (remark(x, known=known).text for x in _fit_doubts(subject)))
    if subject.is_latent:
        decided, undecided = _of_latents(subject, remarks)
        claims = _latent_claims(subject)
    else:
        own = [x for x in edges.drawn if x.style is not MISSING]
        decided, undecided = list(_decided(subject, own, remarks)), list(_undecided(subject, own))
        claims = _claims(subject, edges)
    does, does_not = (
        ("data decide", "data do not") if subject.saved else ("graph says", "graph does not")
    )
    if decided:
        yield Block(f"What the {does}", decided, claims)
    if undecided or doubts:
        yield Block(f"What the {does_not} decide", undecided + doubts)
    differences = [*_differences(subject, edges, shifts), *with_codes(remarks, _DIFFERENCES)]
    if differences:
        yield Block("What differs between environments", differences)


def other_notes(subject: Subject, remarks: Sequence[Remark]) -> list[Markup]:
    """Those that the findings do not hold."""
    told, doubts = _DOUBTS | _DIFFERENCES | _RETOLD, _fit_doubts(subject)
    others = (x for x in remarks if x.text and not x.is_warning and x.code not in told)
    return [x.text for x in others if x.message.removeprefix("In doubt: ") not in doubts]


def advice(remarks: Sequence[Remark]) -> list[str]:
    return [x.message for x in remarks if x.has_advice and (x.is_warning or x.code not in _RETOLD)]


def _fit_doubts(subject: Subject) -> list[str]:
    fit = subject.run.section("fit")
    return texts(fit.get("conventions")) + texts(fit.get("doubts"))


def _what_was_found(subject: Subject) -> Iterator[str]:
    graph, run = subject.graph, subject.run
    latents = named_latents(graph)
    noun = "pixel" if subject.is_of_images else "column" if subject.is_latent else "variable"
    columns = counted(len(variables_of(graph)) - len(latents), noun)
    if (rows := run.count("rows_used")) is None:
        start = "The graph has"
    else:
        start = f"From {counted(rows, 'image' if subject.is_of_images else 'row')}, dicd found"
    if subject.is_latent:
        layers = len(set(heights(graph, latents).values()))
        found = counted(len(latents), "latent") if latents else "no latents"
        yield f"{start} {found}{f', in {layers} layers,' * (layers > 1)} behind {columns}."
        yield (
            f"A latent is something that was not measured, such as a"
            f" {'slant' if subject.is_of_images else 'trait'}. It is inferred as the common cause"
            f" of {noun}s that move together."
        )
    else:
        total = run.count("edges") if subject.min_strength else None
        found = counted(count, "edge") if (count := total or len(graph.edges)) else "no edges"
        yield f"{start} {found} among {columns}."
        yield "An edge is an arrow which says that one variable acts directly on another."
    if subject.min_strength:
        yield sentence(
            "<b>This page shows and counts only {}</b>, and leaves out those with a strength"
            " under {:g}.",
            *(counted(len(graph.edges), "edge"), subject.min_strength),
        )


def _how(subject: Subject) -> Iterator[str]:
    run = subject.run
    if (count := run.environments_used) > 1:
        column = run.section("settings").get("env_col")
        by = sentence(", one for each value of {}", named(column)) if column else ""
        yield sentence("The rows come from {:,} groups, called environments here{}.", count, by)
    if run.model in _MODELS:
        yield _MODELS[run.model]
    facts = run.section("dependence")
    if time := facts.get("time"):
        step = f", in steps of {step}" if (step := facts.get("step")) else ""
        yield sentence("The rows are ordered by {}{}.", named(time), printable(step))
    if isinstance(lags := facts.get("lags"), int) and lags:
        yield f"Causes were sought up to {counted(lags, 'step')} back."
    if cluster := facts.get("cluster"):
        groups = (
            counted(x, "cluster") if isinstance(x := facts.get("clusters"), int) else "clusters"
        )
        yield sentence("The rows fall into {}, by {}.", groups, named(cluster))
    if constant := texts(facts.get("constant_within_clusters")):
        yield sentence("Constant within each cluster: {}.", names(constant))
    patterns = ["a trend"] * (facts.get("trend") is True)
    patterns += (f"a cycle ({printable(each)})" for each in texts(facts.get("cycles")))
    if patterns:
        yield sentence("The fit allows for {}.", joined(patterns))


def _claims(subject: Subject, edges: Edges) -> list[str]:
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

    claims: list[str] = []
    for edge, weight, effects in known[:MOST_CLAIMS]:
        verb = "acts on" if not weight else "raises" if weight > 0 else "lowers"
        more = f", {counted(edge.lag, 'step')} later" if edge.lag else ""
        more = more or " (direction given beforehand)" * (edge.evidence == "knowledge")
        if weight and effects and effects.differs:
            is_general = effects.holds_everywhere(weight)
            more += ", by differing amounts" if is_general else ", but only in some environments"
        cause = end(edge.source, "{} = {}" if weight else "{}")
        effect = end(edge.target, "the chance that {} = {}" if weight else "{}")
        claims.append(sentence("{} {} {}{}", cause, verb, effect, more))
    rest = len(known) - len(claims)
    if own := dict.fromkeys(x.edge.target for x in edges.drawn if x.is_self_lag and x.direction):
        claims.append(
            sentence("its own past acts on {}{}", "each of " * (len(own) > 1), names(own))
        )
    if rest:
        claims.append(sentence('<a href="#edges">and {}</a>', counted(rest, "weaker edge")))
    return claims


def _decided(
    subject: Subject, own: Sequence[DrawnEdge], remarks: Sequence[Remark]
) -> Iterator[str]:
    known = [x for x in own if x.direction == "identified"]
    given = sum(x.edge.evidence == "knowledge" and not x.edge.lag for x in known)
    if known and len(known) > given:
        more = f" Prior knowledge sets {given:,} more." * bool(given)
        share = f"{len(known) - given:,} of {counted(len(own), 'edge')}"
        yield sentence("<b>The direction of {}.</b>{}", share, more)
    elif own and subject.saved:
        more = f" Prior knowledge sets {given:,}." * bool(given)
        is_doubted = any(each.is_warning for each in remarks)
        found = "No direction." if is_doubted else "Which variables are linked, but no direction."
        yield sentence("<b>{}</b>{}", found, more)
    reasons = Counter(reason(x) for x in known if x.edge.lag or x.edge.evidence != "knowledge")
    parts = [
        f"{_for(count, reasons.total())}, {why}." for why, count in reasons.most_common() if why
    ]
    if any(x.edge.evidence != "knowledge" for x in known) or parts:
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


def _of_latents(subject: Subject, remarks: Sequence[Remark]) -> tuple[list[str], list[str]]:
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
    decided: list[str] = [sentence("<b>Which columns belong together.</b>")]
    for each in remarks:
        if each.code == "factor-fit":
            verdict = each.message.partition(": chi-square")[0].rstrip(".")
            decided.append(sentence('{}. <a href="#fit">See the fit</a>.', verdict))
    if subject.saved and len(decided) == 1:
        undecided.append("This run holds no test of how well the model fits.")
    return decided + with_codes(remarks, {"support"}), undecided


def _latent_claims(subject: Subject) -> list[str]:
    if subject.is_of_images:
        return []
    children = children_of(subject, MOST_CLAIMS)
    claims: list[str] = [
        sentence("{} lies behind {}", named(x), y) for x, y in children.items() if y
    ]
    if (rest := len(claims) - 2 * MOST_CLAIMS) > 0:
        claims[-rest:] = [sentence('<a href="#latents">and {}</a>', counted(rest, "more latent"))]
    return claims


def _differences(subject: Subject, edges: Edges, shifts: Shifts | None) -> Iterator[str]:
    if shifts is None:
        return
    if not shifts.by_variable:
        if not subject.is_latent and shifts.steady_environments:
            yield "No variable was found to behave differently in any environment."
        return
    count, noun = len(shifts.by_variable), "column" if subject.is_latent else "variable"
    yield sentence(
        '<b>{:,} of {}</b> <a href="#shifts">{} differently somewhere</a>, beyond what {} explain:'
        " {}.",
        *(count, counted(count + len(shifts.steady_variables), noun)),
        "behaves" if count == 1 else "behave",
        ("its " if count == 1 else "their ") + ("latents" if subject.is_latent else "causes"),
        names((group.name for group in shifts.by_variable), MOST_IN_A_SENTENCE),
    )
    if subject.is_latent or not edges.tested:
        return
    if differing := edges.differing:
        yield sentence(
            '<b>{:,} of {}</b> <a href="#effects">{} between environments</a>, so one'
            " figure does not describe them all.",
            *(len(differing), counted(edges.tested, "direct effect")),
            "differs" if len(differing) == 1 else "differ",
        )
    else:
        yield "No direct effect is shown to differ between environments."
