"""The tables of the docs. Each follows a line such as `<!-- paper -->`, which names its part."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def update_page(part: str, table: str) -> None:
    place = re.compile(rf"(?<=^<!-- {re.escape(part)} -->\n)(\|.*\n)*", re.MULTILINE)
    for page in DOCS.glob("benchmarks*.md"):
        text, count = place.subn(lambda _: table, page.read_text(encoding="utf-8"))
        if count:
            page.write_text(text, encoding="utf-8")
            return
    raise LookupError(f"No page in {DOCS} has the line <!-- {part} -->.")
