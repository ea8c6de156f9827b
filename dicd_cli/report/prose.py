"""Names and numbers in the page's sentences, and a run's notes as a stranger can read them.

A note is written for whoever ran the command. Its reader on the page has no prompt and no run
folder, so the advice about flags and files is taken out, and kept for the page's last section.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

from dicd_cli.notes import Note
from dicd_cli.report.subject import Subject, records, texts
from dicd_cli.wording import printable

# Smaller p-values differ only by how far the test's assumptions are trusted.
SMALLEST_P = 1e-4
MOST_NAMES = 8
# Of a list in the findings. The later sections have the rest.
MOST_CLAIMS = 6
MOST_IN_A_SENTENCE = 4

# A name as `wording.quoted` gives it. An apostrophe within a word is no quotation mark.
_QUOTED = r"(?<![\w'])'({}.+?)'(?![\w'])"
_FOR_THE_PROMPT = re.compile(r"(?<![\w-])--[a-z]|`|\b[a-z_]+\.(?:csv|json|parquet)\b|^First mend")

# The phrases of notes that have a flag in their very fact, or that only the terminal explains.
_IN_WORDS = {
    r"No --env-col was given": "No column was named as the environment",
    r"No --latents was given": "No number of latents was stated",
    r"(these )?--latents(?= (puts|gives|does))": "the stated number of latents",
    r"--confounders fixed the number": "the number of hidden causes was fixed",
    r"--lags auto(?= chose)": "the search for the number of lags",
    r"--time-limit(?= (stopped|left))": "the time limit",
    r"--bootstrap(?= (stopped|after|before))": "the resampling",
    r"--min-support(?= \w+ed)": "the least support asked for",
    r"--na(?= marked)": "the stated codes",
    r"--thin(?= \d+ kept)": "thinning by",
    r"--time(?= \0\d+\0 repeats)": "the time",
    r"--transform log(?= left)": "taking logarithms",
    r"the [a-z-]+ warning about": "the fault warned of in",
    r"its score identifies no arrow": "no direction is taken from its fit",
}

# The notes of release 0.1.0 have no codes. These are those that the page tells in its own way.
_CODES_BY_OPENING = {"Arrows: ": "directions", "Given their parents": "shifts"}


def named(name: object) -> Markup:
    """Isolated, so that a name in a right-to-left script does not reorder its neighbours."""
    return Markup("<bdi>{}</bdi>").format(printable(str(name)))


def sentence(form: str, *parts: object) -> Markup:
    """`form` is ours. The parts are escaped unless they are markup already."""
    return Markup(form).format(*parts)


def joined(parts: Sequence[str], most: int = MOST_NAMES) -> Markup:
    """As in "a, b and c", or "a, b and 3 more"."""
    shown = [*parts[:most], f"{len(parts) - most:,} more"] if len(parts) > most + 1 else parts
    head = Markup(", ").join(shown[:-1])
    return sentence("{} and {}", head, shown[-1]) if head else Markup().join(shown)


def names(own: Iterable[object], most: int = MOST_NAMES) -> Markup:
    return joined(list(map(named, own)), most)


def number_text(value: float, digits: int = 3) -> str:
    """So many significant digits, and no exponent for a number of everyday size."""
    is_whole = 10 ** (digits - 1) - 0.5 <= abs(value) < 1e7
    text = f"{value:,.0f}" if is_whole else f"{value:#.{digits}g}".removesuffix(".")
    return text.replace("-", "−") if value else "0"


def p_text(value: float) -> str:
    return f"< {SMALLEST_P:g}" if value < SMALLEST_P else f"{value:#.2g}"


@dataclass(frozen=True)
class Remark:
    """A note or a warning. `text`, which may be empty, is for any reader."""

    code: str
    message: str
    text: Markup
    is_warning: bool
    has_advice: bool


def remarks_of(subject: Subject) -> list[Remark]:
    """The run's, and then those of the picture."""
    run, known = subject.run, _quotable(subject)
    codes = dict(records(run.report.get("note_records"), message=str, code=str))
    own = [
        Note(codes.get(message) or _guessed_code(message), message, is_warning=key == "warnings")
        for key in ("warnings", "notes")
        for message in dict.fromkeys(texts(run.report.get(key)))
    ]
    return [remark(x.message, x.code, x.is_warning, known) for x in (*own, *subject.told)]


def reworded(message: str, subject: Subject) -> Markup:
    return remark(message, known=_quotable(subject)).text


def _quotable(subject: Subject) -> list[str]:
    """The names that have a quotation mark of their own."""
    run, own = subject.run, list(subject.graph.nodes)
    own += (*texts(run.report.get("columns")), *(name for name, _, _ in run.environments))
    own += (text for name, _, levels in run.variables for text in (name, *levels))
    return [printable(name) for name in own if "'" in name]


def with_codes(remarks: Iterable[Remark], codes: Collection[str]) -> list[Markup]:
    """A warning has its own place, whatever its code."""
    return [
        each.text for each in remarks if each.text and each.code in codes and not each.is_warning
    ]


def remark(
    message: str, code: str = "", is_warning: bool = False, known: Iterable[str] = ()
) -> Remark:
    # A user's name may hold a full stop or look like a flag, so it is set aside meanwhile.
    quoted: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        quoted.append(match[1])
        return f"\0{len(quoted) - 1}\0"

    whole = "".join(f"{re.escape(name)}|" for name in sorted(known, key=len, reverse=True))
    bare = re.sub(_QUOTED.format(whole), set_aside, printable(message))
    has_advice = bool(_FOR_THE_PROMPT.search(bare))
    first, *rest = map(_in_words, re.split(r"(?<=[.?]) (?=[^a-z])|(?<=[.?]) (?=\S+\.csv)", bare))
    # A warning is never lost, even if it cannot be put in other words.
    fact = _without_advice(first) or (first if is_warning else "")
    kept = " ".join([fact, *(x for x in rest if not _FOR_THE_PROMPT.search(x))]) if fact else ""
    pieces = kept.split("\0")
    text = Markup().join(
        _name_or_arrow(quoted[int(piece)]) if place % 2 else escape(piece)
        for place, piece in enumerate(pieces)
    )
    return Remark(code, message, text, is_warning, has_advice)


def _in_words(text: str) -> str:
    for phrase, words in _IN_WORDS.items():
        text = re.sub(phrase, words, re.sub(f"^{phrase}", words[0].upper() + words[1:], text))
    return text


def _guessed_code(message: str) -> str:
    return next((y for x, y in _CODES_BY_OPENING.items() if message.startswith(x)), "")


def _without_advice(opening: str) -> str:
    """A note's first sentence has its fact, so at most its last clauses can go."""
    if not (found := _FOR_THE_PROMPT.search(opening)):
        return opening
    fact = re.match(r"(.*)(?:[:;]|, (?:and|so|or)) ", opening[: found.start()])
    return f"{fact[1]}." if fact else ""


def _name_or_arrow(name: str) -> Markup:
    ends = name.split("->")
    return Markup(" → ").join(map(named, ends)) if len(ends) == 2 and all(ends) else named(name)
