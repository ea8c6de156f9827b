"""The values that flags, API arguments and edges choose among, and the checks of their ranges."""

import math
import re
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Literal, get_args

from dicd_cli.errors import InputError
from dicd_cli.wording import quoted, suggestion

DEFAULT_SEED = 0

Model = Literal["linear", "mlp", "latent"]
CheckedModel = Literal["linear", "mlp"]
Links = Literal["linear", "curved"]  # from a variable's parents to its mean
Kind = Literal["continuous", "binary", "ordinal", "nominal", "count"]
Missing = Literal["keep", "drop", "error", "force"]
Mark = Literal[".", ","]  # the decimal mark
Method = Literal["refined", "published"]
Units = Literal["free", "shared"]
Transform = Literal["rank", "log"]
SiteScale = Literal["shared", "free"]
Confounders = Literal["auto", "none"] | int

Direction = Literal["identified", "ambiguous", "untested"]
Evidence = Literal["score", "knowledge", "two-valued", "intervention", "misfit", "confounding"]

# As a legend explains the directions.
MEANINGS: dict[Direction, str] = {
    "identified": "direction identified",
    "ambiguous": "ambiguous: may point either way",
    "untested": "direction untested",
}
ASSUMES = "no hidden common cause, and like calibration at every site"
ASSUMES_AFTER_SEARCH = ASSUMES.replace("cause", "cause that the search missed")
FOOTNOTE = f"Identified assumes {ASSUMES}."

Preset = Literal["paper-linear", "paper-mlp", "toy", "colored-mnist", "screen"]
Mechanism = Literal["network", "sums"]
Kinds = Literal["continuous", "mixed"]
GapsBy = Literal["chance", "values", "site"]
Topology = Literal["er", "sf"]
Noise = Literal["gaussian", "uniform", "laplace", "exponential", "gumbel"]
Shift = Literal["variance", "mean", "hard"]
Link = Literal["linear", "leaky-relu", "tanh"]
NoiseAt = Literal["before", "after"]

PictureKind = Literal["graph", "matrix"]
PictureFormat = Literal["svg", "png", "pdf", "dot", "html"]


def is_unknown(direction: Direction | None) -> bool:
    return direction in ("ambiguous", "untested")


def footnote(report: Mapping[str, object] | None) -> str:
    """What `identified` assumes, in the words of the run if one is at hand."""
    match report:
        case {"directions": {"assumes": str(assumes)}}:
            return f"Identified assumes {assumes}."
    return FOOTNOTE


def flag(argument: str) -> str:
    """The command-line spelling of an API argument, which messages use."""
    return "--" + argument.replace("_", "-")


def check_choice(argument: str, value: object, choices: object) -> None:
    """`choices` is one of the types above."""
    allowed = get_args(choices)
    if value not in allowed:
        raise InputError(
            f"{flag(argument)} cannot be {quoted(value)}. {suggestion(str(value), allowed)}"
        )


def check_count(argument: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{flag(argument)} must be a whole number from {least} up, not {value}.")


def check_amount(argument: str, value: object, *, zero_allowed: bool = True) -> None:
    """A finite number that is not negative."""
    if not (isinstance(value, Real) and 0 <= float(value) < math.inf and (zero_allowed or value)):
        wanted = "0 or more" if zero_allowed else "above 0"
        raise InputError(f"{flag(argument)} must be a finite number, {wanted}, not {value}.")


def check_share(argument: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{flag(argument)} must be from 0 to 1, not {value}.")


def parse_sizes(argument: str, value: object, meaning: str, example: str) -> tuple[int, ...]:
    """From a number, a sequence of numbers, or the flag's text."""
    parts = value if isinstance(value, Iterable) else [value]
    if isinstance(value, str):
        parts = value.split(",")
    sizes = [str(part).strip() for part in parts]
    if not sizes or not all(re.fullmatch("[1-9][0-9]{0,5}", size) for size in sizes):
        raise InputError(
            f"{flag(argument)} takes {meaning}, from 1 to 999999, such as {example},"
            f" not {quoted(value)}."
        )
    return tuple(map(int, sizes))
