"""What gaps cost: the rows dropped, and the columns to leave out to keep them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dicd_cli.data.options import FEWEST_ROWS
from dicd_cli.data.remarks import Remarks
from dicd_cli.data.sampling import NO_ENVIRONMENT
from dicd_cli.errors import InputError
from dicd_cli.io.tables.stream.gathered import Gathered
from dicd_cli.wording import MOST_NAMES_LISTED, counted, listed, naming, pasteable, quoted


class _Exclusion(NamedTuple):
    names: list[str]
    rows_kept: int


def account_for_gaps(found: Gathered, remarks: Remarks) -> None:
    """Refuse to lose an environment or over half of the table, unless `--missing force`."""
    total, kept, missing = found.rows, int(found.complete.sum()), found.plan.settings.missing
    if total < FEWEST_ROWS:
        raise InputError(f"The table has {counted(total, 'row')}, and a fit needs {FEWEST_ROWS}.")
    if kept == total:
        return
    if missing == "error":
        raise InputError(
            f"--env-col {quoted(found.env_col)} is empty in {counted(total - kept, 'row')}, and"
            " --missing error refuses any gap. Fill it, or use --missing drop."
        )
    lost = [found.labels[place] for place in np.flatnonzero(found.complete == 0).tolist()]
    is_halved = (2 * found.complete < found.site_rows) & (found.complete > 0)
    halved = [found.labels[place] for place in np.flatnonzero(is_halved).tolist()]
    if kept < FEWEST_ROWS or (missing == "drop" and (lost or 2 * kept < total)):
        none = f", and none of {listed(lost)}" * bool(lost and kept)
        anyway = " --missing force goes on with just those." * (kept >= FEWEST_ROWS)
        raise InputError(
            f"Only {kept:,} of {total:,} rows are complete{none}. The most gaps are in"
            f" {listed(_gappiest(found.gaps)[:3])}.{anyway} {_remedy(found)}"
        )
    remarks.notes.append(_note(found, total - kept))
    if lost or halved:
        losses = ", and ".join(
            f"{how_many} of {listed(places)}" if len(found.labels) > 1 else how_many
            for places, how_many in ((lost, "every row"), (halved, "over half of the rows"))
            if places
        )
        remarks.warnings.append(f"Missing values removed {losses}. {_remedy(found)}")


def _gappiest(gaps: Mapping[str, int]) -> list[str]:
    return sorted((name for name in gaps if gaps[name]), key=lambda name: -gaps[name])


def _note(found: Gathered, dropped: int) -> str:
    gappy = _gappiest(found.gaps)
    note = f"Dropped {dropped:,} of {found.rows:,} rows for missing values in {listed(gappy)}."
    if len(gappy) > 1:
        note += f" {quoted(gappy[0])} has the most, {found.gaps[gappy[0]]:,}."
    losses = found.site_rows - found.complete
    if len(losses) > 1 and losses.any():
        worst = np.argsort(-losses, kind="stable")[: np.count_nonzero(losses)].tolist()
        counts = [
            f"{losses[n]:,} of {found.site_rows[n]:,} in {quoted(found.labels[n])}" for n in worst
        ]
        more = " and so on" * (len(counts) > MOST_NAMES_LISTED)
        note += f" That is {', '.join(counts[:MOST_NAMES_LISTED])}{more}."
    return note


def _remedy(found: Gathered) -> str:
    exclusion = _worth_excluding(found)
    if exclusion is None or not exclusion.names:
        return "Leaving out a few columns would not help."
    about = "about " * found.is_sampled
    flag = pasteable(naming("--exclude", exclusion.names))
    return f"To keep {about}{exclusion.rows_kept:,} rows, add {flag}"


def _worth_excluding(found: Gathered) -> _Exclusion | None:
    """Columns without which every environment keeps half of its rows. Two at least must stay."""
    labelled = found.environment_of_row != NO_ENVIRONMENT
    homes, weights = found.environment_of_row[labelled], found.weights[labelled]
    gaps = {name: np.isnan(values)[labelled] for name, values in found.numbers.items()}
    gaps = {name: own for name, own in gaps.items() if own.any()}
    sizes = np.bincount(homes, weights)
    gaps_in_row = sum(gaps.values(), np.zeros(len(homes), np.intp))
    names: list[str] = []
    while (is_short := 2 * np.bincount(homes, weights * (gaps_in_row > 0)) > sizes).any():
        if len(names) >= len(found.numbers) - 2:
            return None
        # A column is to blame for its share of each row that a short environment loses.
        blame = weights * is_short[homes] / sizes[homes] / np.maximum(gaps_in_row, 1)
        names.append(max(gaps, key=lambda name: blame @ gaps[name]))
        gaps_in_row -= gaps.pop(names[-1])
    return _Exclusion(names, round(weights @ (gaps_in_row == 0)))
