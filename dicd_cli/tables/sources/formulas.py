"""Names that a spreadsheet would run as formulas."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def guard_formula(name: str) -> str:
    """A name as CSV output holds it: behind an apostrophe, if a spreadsheet would run it."""
    return f"'{name}" if name.lstrip("'").startswith(_FORMULA_STARTS) else name


def unguard_formula(cell: str) -> str:
    """The inverse of `guard_formula`."""
    return cell.removeprefix("'") if cell.lstrip("'").startswith(_FORMULA_STARTS) else cell
