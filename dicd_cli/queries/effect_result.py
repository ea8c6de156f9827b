"""What `effect` returns, and the same in sentences and in a table by environment."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from dicd_cli.data.schema import Variable
from dicd_cli.io.graphs.json import Document
from dicd_cli.model.studies import Design
from dicd_cli.wording import abridged, aligned, counted, listed, printable, quoted

Status = Literal["identified", "ambiguous", "confounded"]

_MOST_LINES = 40  # of the table by environment

_UNITS = {
    "logarithms": "the logarithm of {}",
    "normal-scores": "the normal score of {}",
    "standardised": "{}, standardised within its environment,",
}
_FURTHER = {"environment": "the environment", "cluster": "each cluster's level", "time": "time"}


@dataclass(frozen=True)
class Contrast:
    """The change in the outcome's mean, or in the chance of `outcome_level`, with a 95% interval.

    It is for `level` in place of `reference`, or if those are None for one more unit of the cause.
    The figures are None where the rows hold no comparison. Where arrows are open, `estimate` takes
    them as drawn, `range` has the least and the greatest estimate, and the interval covers all.

    `reference_mean` is the outcome's mean, had all rows the reference level. `robustness` is the
    share of the residual variance, of both the cause and the outcome, that an unmeasured confounder
    must explain to account for the estimate, and `e_value` the risk ratio with both that it needs.
    """

    contrast: str
    estimate: float | None
    low: float | None
    high: float | None
    level: str | None = None
    reference: str | None = None
    outcome_level: str | None = None
    rows: int = 0
    range: tuple[float, float] | None = None
    reference_mean: float | None = None
    robustness: float | None = None
    robustness_of_interval: float | None = None
    e_value: float | None = None


@dataclass(frozen=True)
class EnvironmentEffect:
    environment: str
    effects: tuple[Contrast, ...]


@dataclass(frozen=True)
class Alternative:
    """The answer if these arrows are `reversed`, and hidden causes are in the place of those."""

    reversed: tuple[str, ...]
    confounded: tuple[str, ...]
    adjusted_for: tuple[str, ...]
    unmeasured: tuple[str, ...]
    effects: tuple[Contrast, ...]


@dataclass(frozen=True)
class Effect(Document):
    """The total effect of `cause` on `outcome`. `summary` says it in sentences.

    `unmeasured` are the causes that leave a back door open, and `arrows` those whose direction
    would settle an ambiguous effect. `also_adjusted_for` has any of "environment", "cluster" and
    "time". The notes and warnings include those of the table.
    """

    summary: tuple[str, ...]
    cause: str
    outcome: str
    status: Status
    estimand: Literal["all", "treated"]
    adjusted_for: tuple[str, ...]
    also_adjusted_for: tuple[str, ...]
    effects: tuple[Contrast, ...]
    environments: tuple[EnvironmentEffect, ...]
    differs_by_environment: bool
    unmeasured: tuple[str, ...]
    arrows: tuple[str, ...]
    alternatives: tuple[Alternative, ...]
    rows: int
    poor_overlap: bool
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def summarise(effect: Effect, design: Design, has_doubts: bool) -> Iterator[str]:
    """`has_doubts` if an open arrow away from the cause could open a back door."""
    cause, outcome = quoted(effect.cause), quoted(effect.outcome)
    if not effect.rows:
        drawn = "As its arrows are drawn, the graph" if effect.arrows else "The graph"
        yield f"{drawn} has {outcome} before {cause}, so changing {cause} has no effect on it."
    elif effect.status == "confounded":
        yield (
            f"The data cannot give the effect of {cause} on {outcome}: an unmeasured common cause"
            f" confounds it ({listed(effect.unmeasured)}). What follows is only an association."
        )
    elif effect.status == "ambiguous":
        yield f"The graph does not settle the effect of {cause} on {outcome}."
    if effect.rows:
        yield from (_finding(effect, design, each) for each in effect.effects)
        yield _basis(effect)
    if effect.differs_by_environment:
        yield "It differs between the environments, and this is its average over their rows."
    if effect.status == "ambiguous":
        yield from _ambiguity(effect, has_doubts)
    if effect.poor_overlap:
        yield "Few rows are alike but for the cause, so treat this with caution: overlap is poor."
    if effect.rows and effect.status != "confounded":
        yield from _sensitivity(effect)


def _finding(effect: Effect, design: Design, contrast: Contrast) -> str:
    cause, outcome = _name(design.cause, design), _name(design.outcome, design)
    change = f"one more unit of {cause}"
    if contrast.level is not None:
        change = (
            f"setting {cause} to {quoted(contrast.level)} rather than {quoted(contrast.reference)}"
        )
        if effect.status == "confounded":
            change = f"{quoted(contrast.level)} rather than {quoted(contrast.reference)} in {cause}"
    if (value := contrast.estimate) is None or contrast.low is None or contrast.high is None:
        return f"Too few rows show the effect of {change}."
    unit = " steps of its scale" * (design.outcome.kind == "ordinal" and design.outcome.is_worded)
    if contrast.outcome_level is not None:
        outcome = f"the chance that {outcome} is {quoted(contrast.outcome_level)}"
        unit = " percentage points"
    show, is_clear = _Figures(contrast), not contrast.low <= 0 <= contrast.high
    # A size goes with its verb, and so does an interval that lies on one side of 0.
    ends = [show(each) for each in sorted((abs(contrast.low), abs(contrast.high)))]
    interval = f" (95% interval {ends[0]} to {ends[1]})"
    if not is_clear:
        interval = (
            f" (95% interval: from {show(-contrast.low)} lower to {show(contrast.high)} higher)"
        )
    amount = f"{show(abs(value))}{unit}{'' if contrast.range else interval}"
    action = f"{'raises' if value > 0 else 'lowers'} {outcome} by {amount}"
    if effect.status == "confounded":
        action = f"goes with a {'rise' if value > 0 else 'fall'} of {amount} in {outcome}"
    if contrast.e_value is not None and (base := contrast.reference_mean) is not None:
        action += f", from {base:.1%} to {base + value:.1%}"
    starts = ["as the arrows are drawn"] * (effect.status == "ambiguous")
    starts += ["among the treated"] * (effect.estimand == "treated")
    start = ", ".join(starts or ["on average"])
    sentence = f"{start.capitalize()}, {change} {action}."
    if not contrast.range:
        return sentence + " The data are also compatible with no effect." * (not is_clear)
    least, most, low, high = (show(x, "+") for x in (*contrast.range, contrast.low, contrast.high))
    over = f"Over their directions it runs from {least} to {most}"
    return f"{sentence} {over}, and the 95% intervals from {low} to {high}."


def _name(variable: Variable, design: Design) -> str:
    """With what its units are, if a flag changed them."""
    text = quoted(variable.name)
    for each in design.dataset.note_records:
        if each.code in _UNITS and variable.source in each.columns:
            text = _UNITS[each.code].format(text)
    return text


def _basis(effect: Effect) -> str:
    names = [*map(quoted, effect.adjusted_for)]
    further = [_FURTHER[each] for each in effect.also_adjusted_for]
    parts = [*filter(None, [abridged(names)]), *further]
    adjusted = f"adjusted for {', and for '.join(parts)}" if parts else "with no adjustment"
    what = "It comes" if effect.status == "confounded" else "That is the total effect,"
    return f"{what} from {counted(effect.rows, 'row')}, {adjusted}."


def _ambiguity(effect: Effect, has_doubts: bool) -> Iterator[str]:
    for each in effect.alternatives:
        if not each.effects:
            yield f"{_supposing(each)}, no adjustment gives the effect, and it may lie elsewhere."
        elif len(each.effects) == 1 and (only := each.effects[0]).estimate is not None:
            yield f"{_supposing(each)}, it is {_Figures(only)(only.estimate, '+')}."
    if has_doubts:
        yield "Some directions would let a hidden cause confound it, and it may then lie elsewhere."
    yield (
        f"Knowledge should settle {listed(effect.arrows)}: give the order to `dicd discover"
        " --tiers`, or direct the arrows in the graph's file."
    )


def _supposing(alternative: Alternative) -> str:
    turned, hidden = alternative.reversed, alternative.confounded
    parts = [f"{listed(turned)} point{'s' * (len(turned) == 1)} the other way"] * bool(turned)
    parts += [f"a hidden cause is behind {listed(hidden)}"] * bool(hidden)
    return f"If {' and '.join(parts)}"


def _sensitivity(effect: Effect) -> Iterator[str]:
    """Of the contrast that is hardest to explain away."""
    best = max(effect.effects, key=lambda each: each.robustness or 0)
    if not best.robustness_of_interval:  # Chance explains it already.
        return
    firmest = f"away the firmest of these ({printable(best.contrast)})"
    needs = (
        f"To explain {firmest if effect.effects[1:] else 'it away'}, an unmeasured confounder"
        " would have to account for"
        f" {_share(best.robustness)} of the remaining variance of both variables"
    )
    needs += f" ({_share(best.robustness_of_interval)} to bring its interval to 0)"
    if best.e_value:
        needs += f", or have a risk ratio of {best.e_value:.1f} with both (the E-value)"
    yield f"{needs}."


def _share(value: float | None) -> str:
    return "under 1%" if (value or 0) < 0.01 else f"{min(value or 0, 0.99):.0%}"


class _Figures:
    """Numbers with as many digits as a contrast's interval warrants. Chances are in points."""

    def __init__(self, contrast: Contrast) -> None:
        self._factor = 1 if contrast.outcome_level is None else 100
        width = ((contrast.high or 0) - (contrast.low or 0)) * self._factor
        width = max(width, abs(contrast.estimate or 0) * self._factor * 1e-5) or 1
        self._decimals = 1 - math.floor(math.log10(width / 2))

    def __call__(self, value: float | None, sign: str = "") -> str:
        if value is None:
            return ""
        rounded = round(value * self._factor, self._decimals) + 0.0
        if not rounded:
            return "0"
        if abs(self._decimals) > 8:
            return f"{rounded:{sign}.4g}"
        return f"{rounded:{sign},.{max(self._decimals, 0)}f}"


def render(effect: Effect) -> str:
    lines = list(effect.summary)
    if len(effect.environments) > 1 and effect.rows:
        # One number of decimals for all, so that the columns align.
        show = _Figures(max(effect.effects, key=lambda each: each.rows))
        rows = [_row(x.environment, own, show) for x in effect.environments for own in x.effects]
        table = [["environment", "contrast", "effect", "low", "high", "rows"], *rows[:_MOST_LINES]]
        if effect.effects[0].outcome_level is not None:
            table[0][2] = "points"
        if len(effect.effects) == 1:
            table = [[name, *figures] for name, _, *figures in table]
        lines += ["", *aligned(table, table[0][-4:])]
        rest = len(rows) - _MOST_LINES
        lines += [f"--format json has {counted(rest, 'more line')}."] * (rest > 0)
    return "".join(f"{line}\n" for line in lines)


def _row(environment: str, own: Contrast, show: _Figures) -> list[str]:
    names = [printable(environment), printable(own.contrast)]
    if own.estimate is None:
        return [*names, "no comparison", "", "", ""]
    figures = (show(each, "+") for each in (own.estimate, own.low, own.high))
    return [*names, *figures, f"{own.rows:,}"]
