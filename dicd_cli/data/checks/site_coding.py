"""A column that one site records in other codes, or in another unit."""

from collections.abc import Sequence

import numpy as np

from dicd_cli.arrays import Floats, Places
from dicd_cli.data.checks.sample import draw_rows, quantile
from dicd_cli.data.findings import Finding
from dicd_cli.data.usable import Columns
from dicd_cli.wording import listed, naming, pasteable, quoted

# A site with fewer values may lack a code by chance.
FEWEST_VALUES = 20

# Codes are whole numbers, and a site has at most this many.
MOST_CODES = 8

# A recoded site has this share of its rows in codes of its own, and lacks codes that have the
# second share elsewhere. Each share must stand for this many rows where it is absent.
OWN_SHARE = 0.05
LACKED_SHARE = 0.1
EXPECTED_ROWS = 10

# A scale or a count that has shifted thins out before it ends: its last value has under this share.
FADING_SHARE = 0.06

# Another unit multiplies the level and the spread alike, to within the tolerance, and leaves the
# middle 90% of the values clear of the other sites'. A smaller factor may well be a true effect.
UNIT_FACTOR = 7
UNIT_TOLERANCE = 1.5


def find_site_coding(
    numbers: Columns, labels: Sequence[str], rows_of: Sequence[Places], *, units_matter: bool
) -> list[Finding]:
    """`numbers` has all of the table's rows, and NaN in its gaps."""
    drawn = draw_rows(rows_of, len(numbers))
    if len(drawn) < 2:
        return []
    rows = np.concatenate(list(drawn.values()))
    home_of_row = np.repeat(list(drawn), [len(own) for own in drawn.values()])
    recoded: dict[str, str] = {}
    rescaled: dict[str, str] = {}
    for name, column in numbers.items():
        is_known = ~np.isnan(values := column[rows])
        values, homes = values[is_known], home_of_row[is_known]
        if _has_codes(values):
            if (place := _recoded_site(values, homes)) is not None:
                recoded[name] = labels[place]
        elif units_matter and (place := _rescaled_site(values, homes)) is not None:
            rescaled[name] = labels[place]
    findings = []
    if recoded:
        findings.append(_finding(recoded, "codes", naming("--exclude", list(recoded))))
    if rescaled:
        findings.append(_finding(rescaled, "units", ("--site-scale", "free")))
    return findings


def _has_codes(values: Floats) -> bool:
    return bool((values == values.round()).all() and len(np.unique(values)) <= 2 * MOST_CODES)


def _recoded_site(values: Floats, homes: Places) -> int | None:
    levels, places = np.unique(values), np.unique(homes)
    cells = places.searchsorted(homes) * len(levels) + levels.searchsorted(values)
    counts = np.bincount(cells, minlength=len(places) * len(levels)).astype(float)
    counts = counts.reshape(len(places), len(levels))
    others = counts.sum(axis=0) - counts
    for site in np.flatnonzero(((counts > 0) & (others == 0)).any(axis=1)):
        if _is_recoded(counts[site], others[site], levels):
            return int(places[site])
    return None


def _is_recoded(own: Floats, others: Floats, levels: Floats) -> bool:
    """From the rows at each level, at the site and at the others."""
    sizes = np.count_nonzero(own), np.count_nonzero(others)
    if min(own.sum(), others.sum()) < FEWEST_VALUES or min(sizes) < 2 or max(sizes) > MOST_CODES:
        return False
    novel = own[others == 0].sum() / own.sum()
    lacked = others[own == 0].sum() / others.sum()
    return bool(
        novel >= max(OWN_SHARE, EXPECTED_ROWS / others.sum())
        and lacked >= max(LACKED_SHARE, EXPECTED_ROWS / own.sum())
        and not (_fades(own, others, levels) and _fades(others, own, levels))
    )


def _fades(own: Floats, others: Floats, levels: Floats) -> bool:
    """Whether `own` thins out towards the commonest level that it lacks."""
    lacked = levels[np.where(own == 0, others, 0).argmax()]
    nearest = np.where(own > 0, np.abs(levels - lacked), np.inf).argmin()
    return bool(own[nearest] < max(FADING_SHARE * own.sum(), EXPECTED_ROWS))


def _rescaled_site(values: Floats, homes: Places) -> int | None:
    """Only the sites with the lowest and the highest level can be clear of all the others."""
    if values.min() < 0:
        return None
    counts = np.bincount(homes)
    places = np.flatnonzero(counts >= FEWEST_VALUES)
    if len(places) < 2:
        return None
    means = np.bincount(homes, values)[places] / counts[places]
    if means.max() < UNIT_FACTOR / UNIT_TOLERANCE * means.min():
        return None
    for place in places[[means.argmin(), means.argmax()]]:
        own, others = np.sort(values[homes == place]), np.sort(values[homes != place])
        if _is_multiple(own, others) or _is_multiple(others, own):
            return int(place)
    return None


def _is_multiple(large: Floats, small: Floats) -> bool:
    """Both are sorted."""
    factor = quantile(large, 0.5) / quantile(small, 0.5)
    wide, narrow = (quantile(each, 0.75) - quantile(each, 0.25) for each in (large, small))
    return bool(
        factor >= UNIT_FACTOR
        and quantile(large, 0.05) > quantile(small, 0.95)
        and 1 / UNIT_TOLERANCE < wide / narrow / factor < UNIT_TOLERANCE
    )


def _finding(site_of: dict[str, str], what: str, remedy: tuple[str, ...]) -> Finding:
    places = "; ".join(
        f"{listed(name for name in site_of if site_of[name] == site)} at {quoted(site)}"
        for site in dict.fromkeys(site_of.values())
    )
    return Finding(
        "site-coding",
        tuple(site_of),
        remedy,
        f"The {what} of {places} seem to differ from the other sites'. If they do, convert them,"
        f" or add {pasteable(remedy)}",
    )
