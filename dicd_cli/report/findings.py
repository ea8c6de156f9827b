"""The page's opening, in plain words: what was done, and what the data do and do not decide."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from dicd_cli.drawing.page import shortened
from dicd_cli.graph.graph import heights, named_latents
from dicd_cli.report import arrows, latents
from dicd_cli.report.differences import Shifts
from dicd_cli.report.edges import Edges
from dicd_cli.report.prose import (
    MOST_IN_A_SENTENCE,
    Remark,
    joined,
    named,
    names,
    reworded,
    sentence,
    with_codes,
)
from dicd_cli.report.subject import Subject, texts
from dicd_cli.wording import abridged, counted, printable

LONGEST_IN_TITLE = 30

_MODELS = {
    "linear": "The model takes each variable to depend on a weighted sum of its causes.",
    "mlp": (
        "The model is a small neural network for each variable, which can follow curved links. It"
        " tells how strong a link is, but gives it no sign and no size in the table's units."
    ),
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
    data = subject.run.report.get("source")
    data = (
        data
        if isinstance(data, str)
        else abridged([shortened(x, LONGEST_IN_TITLE) for x in subject.columns], most=3)
    )
    kind = "Latent variables behind" if subject.is_latent else "Causal graph of"
    return subject.scene.title or (f"{kind} {printable(data)}" if data else "An empty graph")


def opening(subject: Subject) -> Iterator[str]:
    """Paragraphs."""
    yield Markup(" ").join(_what_was_found(subject))
    if subject.saved is None:
        yield "This page was made from a graph alone, so it cannot tell of the data or the fit."
        told = (x for x in subject.told if not x.is_warning and x.code != "cut")
        yield from (reworded(x.message, subject) for x in told)
    elif facts := list(_how(subject)):
        yield Markup(" ").join(facts)
    if subject.compared:
        verdicts = ", ".join(subject.scene.legend)
        yield " ".join([f"Edges against the true graph: {verdicts}.", *subject.scene.notes])
    if subject.changes:
        yield sentence(
            "<b>A later table was compared with this one.</b> {} The graph marks each variable"
            " that changed, with the kind of change and its size. All else on this page is of the"
            " earlier table.",
            Markup(" ").join(reworded(each, subject) for each in subject.changes),
        )


def blocks(
    subject: Subject, edges: Edges, shifts: Shifts | None, remarks: Sequence[Remark]
) -> Iterator[Block]:
    doubts = with_codes(remarks, _DOUBTS)
    doubts += filter(None, (reworded(x, subject) for x in _fit_doubts(subject)))
    if subject.is_latent:
        (decided, undecided), claims = latents.findings(subject, remarks), latents.claims(subject)
    else:
        decided, undecided = arrows.findings(subject, edges, remarks)
        claims = arrows.claims(subject, edges)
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
    own = named_latents(graph)
    noun = "pixel" if subject.is_of_images else "column" if subject.is_latent else "variable"
    columns = counted(len(subject.columns), noun)
    if (rows := run.count("rows_used")) is None:
        start = "The graph has"
    else:
        start = f"From {counted(rows, 'image' if subject.is_of_images else 'row')}, dicd found"
    if subject.is_latent:
        layers = len(set(heights(graph, own).values()))
        found = counted(len(own), "latent") if own else "no latents"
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
