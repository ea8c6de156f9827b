"""Names and numbers in the page's sentences, and a run's notes as a stranger can read them.

A note is written for whoever ran the command. Its reader on the page has no prompt and no run
folder, so the advice about flags and files is taken out, and kept for the page's last section.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

from dicd_cli.io.run_folder import SavedRun
from dicd_cli.report.subject import records, texts
from dicd_cli.wording import printable

# Smaller p-values differ only by how far the test's assumptions are trusted.
SMALLEST_P = 1e-4
MOST_NAMES = 8

# A name as `wording.quoted` gives it. An apostrophe within a word is no quotation mark.
_QUOTED = r"(?<![\w'])'(.+?)'(?![\w'])"
_FLAG = r"(?<![\w-])--([a-z][a-z0-9-]*)"
_FOR_THE_PROMPT = re.compile(rf"{_FLAG}|`|\b[a-z_]+\.(?:csv|json|parquet)\b|\(\)|^First mend")

# For a note that opens with its flag. Any other is called "the setting".
_FLAGS_IN_WORDS = {
    "--lags auto": "the search for the number of lags",
    "--na": "the stated codes",
    "--thin": "thinning by",
    "--time-limit": "the time limit",
}

# The notes of release 0.1.0 have no codes. These are those that the page tells in its own way.
_CODES_BY_OPENING = {"Arrows: ": "directions", "Given their parents": "shifts"}


def named(name: object) -> Markup:
    """Isolated, so that a name in a right-to-left script does not reorder its neighbours."""
    return Markup("<bdi>{}</bdi>").format(printable(str(name)))


def sentence(form: str, *parts: object) -> Markup:
    """`form` is ours. The parts are escaped unless they are markup already."""
    return Markup(form).format(*parts)


def joined(parts: Sequence[str], most: int = MOST_NAMES, joint: str = ", ") -> Markup:
    """As in "a, b and c", or "a, b and 3 more"."""
    shown = [*parts[:most], f"{len(parts) - most:,} more"] if len(parts) > most + 1 else parts
    head = Markup(joint).join(shown[:-1])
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
    """A note or a warning. `text` is for any reader, and `message` is what the command said."""

    code: str
    message: str
    text: Markup
    is_warning: bool
    has_advice: bool


def remarks_of(run: SavedRun) -> list[Remark]:
    codes = dict(records(run.report.get("note_records"), message=str, code=str))
    return [
        remark(message, codes.get(message) or _guessed_code(message), key == "warnings")
        for key in ("warnings", "notes")
        for message in dict.fromkeys(texts(run.report.get(key)))
    ]


def with_codes(remarks: Iterable[Remark], codes: Collection[str]) -> list[Markup]:
    """A warning has its own place, whatever its code."""
    return [each.text for each in remarks if each.code in codes and not each.is_warning]


def remark(message: str, code: str = "", is_warning: bool = False) -> Remark:
    # A user's name may hold a full stop or look like a flag, so it is set aside meanwhile.
    quoted: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        quoted.append(match[1])
        return f"\0{len(quoted) - 1}\0"

    bare = re.sub(_QUOTED, set_aside, printable(message))
    first, *rest = re.split(r"(?<=[.?]) (?=[^a-z])|(?<=[.?]) (?=\S+\.csv)", bare)
    kept = " ".join([_without_advice(first), *(x for x in rest if not _FOR_THE_PROMPT.search(x))])
    pieces = kept.split("\0")
    text = Markup().join(
        _name_or_arrow(quoted[int(piece)]) if place % 2 else escape(piece)
        for place, piece in enumerate(pieces)
    )
    return Remark(code, message, text, is_warning, bool(_FOR_THE_PROMPT.search(bare)))


def _guessed_code(message: str) -> str:
    return next((y for x, y in _CODES_BY_OPENING.items() if message.startswith(x)), "")


def _without_advice(opening: str) -> str:
    """A note's first sentence has its fact, so at most its last clauses can go."""
    if not (found := _FOR_THE_PROMPT.search(opening)):
        return opening
    if fact := re.match(r"(.*)(?:[:;]|, (?:and|so|or)) ", opening[: found.start()]):
        return f"{fact[1]}."

    def in_words(flag: re.Match[str]) -> str:
        words = _FLAGS_IN_WORDS.get(flag[0]) or f"the setting “{flag[0][2:].replace('-', ' ')}”"
        return words if flag.start() else words[0].upper() + words[1:]

    return re.sub(f"--lags auto|{_FLAG}", in_words, opening)


def _name_or_arrow(name: str) -> Markup:
    ends = name.split("->")
    return Markup(" → ").join(map(named, ends)) if len(ends) == 2 and all(ends) else named(name)
