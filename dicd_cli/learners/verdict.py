"""The last words of a run: which arrows are decided, what misfits, and what would help most."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from dicd_cli.choices import Evidence
from dicd_cli.data.options import FEWEST_FREE_ROWS
from dicd_cli.graph.graph import Edge, grounds, joined_nodes
from dicd_cli.learners.contract import Fit, Task
from dicd_cli.learners.evidence import Judgement, assumptions
from dicd_cli.model.specification import Test
from dicd_cli.notes import Note, note
from dicd_cli.wording import counted, listed, pasteable, quoted, transforming

VERDICT_CODES = ("directions", "misfit", "questions")

_FAILURES: dict[Test, str] = {
    "discrete": "few or tied values in",
    "nonlinear": "nonlinear effects on",
    "heteroscedastic": "uneven noise in",
    "distribution": "an unsuited distribution for",
}


def notes(judged: Judgement, fit: Fit, task: Task, timed_out: bool) -> Iterator[Note]:
    if not judged.graph.edges:
        return
    yield note("directions", " ".join(_tally(judged, fit, task, timed_out)))
    yield from _misfit_notes(judged, fit)
    yield from _question_notes(judged)


def _tally(judged: Judgement, fit: Fit, task: Task, timed_out: bool) -> Iterator[str]:
    edges = judged.graph.edges
    counts = Counter(_reason(edge, judged) for edge in edges if edge.direction != "ambiguous")
    decided = counts["score"] + counts["intervention"]
    known = f", and your knowledge {counts['knowledge']:,}" * bool(counts["knowledge"])
    timed = f", the order of time {counts['time order']:,}" * bool(counts["time order"])
    yield f"The data decide {decided:,} of {counted(len(edges), 'arrow')}{timed}{known}."
    if moved := listed(dict.fromkeys(cause for cause, _ in judged.environments)):
        followed = counts["intervention"]
        yield f"In {followed:,}, the effect follows where an environment moves {moved}."
    ambiguous = Counter(edge.evidence for edge in edges if edge.direction == "ambiguous")
    if ambiguous:
        rivals: dict[Evidence, str] = {
            "score": "the reverse",
            "confounding": "a hidden common cause",
        }
        parts = (
            f"{ambiguous[x]:,}, where {y} fits about as well"
            for x, y in rivals.items()
            if ambiguous[x]
        )
        within = "" if judged.cut is None else f", within a margin of {judged.cut:.1f}"
        yield f"Ambiguous: {', and '.join(parts)}{within}."
    if task.dataset.moments.free_rows < FEWEST_FREE_ROWS:
        lacks_test = "for want of rows"
    elif judged.cut is not None:
        lacks_test = "with no margin"
    else:
        lacks_test = (
            "for want of time"
            if timed_out
            else "since only --model linear --method refined has margins"
        )
    reasons: dict[str | None, str] = {
        "misfit": "where the model misfits",
        "coarsened": "in a triangle with a binary or ordinal variable that may hide a finer cause",
        "two-valued": "at a two-valued column",
        "cluster": "at a variable that is constant within clusters",
        None: lacks_test,
    }
    if untested := [f"{counts[each]:,} {why}" for each, why in reasons.items() if counts[each]]:
        yield f"Untested: {', and '.join(untested)}."
    if decided:
        yield f"Identified assumes {assumptions(fit, task)}."


def _reason(edge: Edge, judged: Judgement) -> str | None:
    if edge.evidence is None and edge.source in judged.constants:
        return "cluster"
    return "coarsened" if (edge.source, edge.target) in judged.coarsened else grounds(edge)


def _misfit_notes(judged: Judgement, fit: Fit) -> Iterator[Note]:
    """A warning if the model fails on the whole, since then the edges too are in doubt."""
    edges = judged.graph.edges
    joined = joined_nodes(judged.graph)
    # That a column with ties is not Gaussian needs no telling, unless that costs other arrows.
    withholds = not judged.model_holds or any(_reason(e, judged) == "misfit" for e in edges)
    misfits = sorted(judged.specification.misfits, key=lambda each: -each.share)
    failing = [x for x in misfits if x.variable in joined and (withholds or x.test != "discrete")]
    named = {
        fact: [x.variable for x in failing if x.test == test] for test, fact in _FAILURES.items()
    }
    faults = [x for x in judged.faults if withholds and not joined.isdisjoint(x.columns)]
    for fault in faults if judged.cut is not None else ():
        named[f"the {fault.code} warning about"] = [x for x in fault.columns if x in joined]
    if not (facts := [f"{fact} {listed(names)}" for fact, names in named.items() if names]):
        return
    finding = "fails some tests" if judged.model_holds else "does not fit this table"
    sentences = [f"The linear model {finding}: {'; '.join(facts)}."]
    if not judged.model_holds:
        doubted = "edges or hidden causes" if fit.confounding and fit.confounding.edges else "edges"
        sentences.append(f"So its score identifies no arrow, and some {doubted} may be false.")
    advice, flag = _advice(judged, faults)
    columns = tuple(dict.fromkeys(chain(*named.values())))
    yield Note("misfit", " ".join([*sentences, *advice]), columns, flag, not judged.model_holds)


def _advice(judged: Judgement, faults: Sequence[Note]) -> tuple[list[str], tuple[str, ...]]:
    """Sentences, and the flag that they end in."""
    misfits, logs, share = judged.specification
    # A logarithm may turn a formula into an exact sum, which is refused.
    logs *= all(each.code != "computed-column" for each in faults)
    # Too short a series has no mend, and outliers may be the tail that logarithms draw in.
    mendable = [x for x in faults if x.flag or x.code != "time"]
    mendable = [x for x in mendable if x.code != "outliers" or set(x.columns) - set(logs)]
    sentences = ["First mend what is warned of."] * bool(mendable)
    if logs:
        flag = transforming(dict.fromkeys(logs, "log"))
        gain = f"On this graph, logarithms would remove {share:.0%} of the curves and uneven noise"
        return [*sentences, f"{gain}: add {pasteable(flag)}"], flag
    if not (mendable or judged.model_holds) and any(x.test == "nonlinear" for x in misfits):
        flag = ("--model", "mlp")
        return [f"To fit the curves, add {pasteable(flag)}"], flag
    return sentences, ()


def _question_notes(judged: Judgement) -> Iterator[Note]:
    if not judged.questions:
        return
    sentences = ["These answers would direct the most arrows."]
    for variable, neighbours, arrows in judged.questions:
        which = f"Which of {listed(neighbours)}" if neighbours[1:] else f"Does {listed(neighbours)}"
        sentences.append(f"{which} come before {quoted(variable)} ({counted(arrows, 'arrow')})?")
    variables = [each.variable for each in judged.questions]
    sentences.append(f"Answer as in {pasteable(('--tiers', f'EARLIER < {variables[0]} < LATER'))}")
    yield note("questions", " ".join(sentences), variables)
