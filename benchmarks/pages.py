"""The page of benchmarks. Each table follows a line such as `<!-- paper -->`, naming its part."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def with_table(page: str, part: str, table: str) -> str:
    """The page with this part's table replaced, or unchanged if it does not show the part."""
    place = re.compile(rf"(?<=^<!-- {re.escape(part)} -->\n)(\|.*\n)*", re.MULTILINE)
    return place.sub(lambda _: table, page)


def update_page(part: str, table: str) -> None:
    page = PAGE.read_text(encoding="utf-8")
    if (updated := with_table(page, part, table)) != page:
        PAGE.write_text(updated, encoding="utf-8")
