"""Which rows are complete, which of those are used, and whether they are enough."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from dicd_cli.errors import InputError
from dicd_cli.tables.dataset import Environment
from dicd_cli.tables.environments import NO_ENVIRONMENT, rows_by_environment
from dicd_cli.tables.moments import Floats, Moments
from dicd_cli.tables.remarks import Remarks
from dicd_cli.wording import counted, listed, quoted

FEWEST_ROWS = 10


def find_complete_rows(
    numbers: Mapping[str, Floats],
    environment_of_row: NDArray[np.intp],
    env_col: str | None,
    remarks: Remarks,
) -> NDArray[np.bool_]:
    gaps = {name: np.isnan(values) for name, values in numbers.items()}
    if env_col is not None:
        gaps[env_col] = environment_of_row == NO_ENVIRONMENT
    complete: NDArray[np.bool_] = ~np.logical_or.reduce(list(gaps.values()))
    kept, total = int(complete.sum()), len(complete)
    gappy = sorted((name for name in gaps if gaps[name].any()), key=lambda name: -gaps[name].sum())
    if total < FEWEST_ROWS:
        raise InputError(f"The table has {counted(total, 'row')}, and a fit needs {FEWEST_ROWS}.")
    if kept < FEWEST_ROWS:
        raise InputError(
            f"Only {kept} of {total:,} rows are complete, and a fit needs {FEWEST_ROWS}. Use"
            f" --exclude on the columns with most missing values: {listed(gappy)}."
        )
    if gappy:
        note = f"Dropped {total - kept:,} of {total:,} rows for missing values in {listed(gappy)}."
        if len(gappy) > 1:
            note += f" {quoted(gappy[0])} has the most, {gaps[gappy[0]].sum():,}."
        remarks.notes.append(note)
    return complete


def thin_rows(
    complete: NDArray[np.bool_], environment_of_row: NDArray[np.intp], step: int, remarks: Remarks
) -> NDArray[np.bool_]:
    """Each environment's first complete row, and every `step`th after it."""
    if step == 1:
        return complete
    is_used = np.zeros_like(complete)
    for rows in rows_by_environment(np.where(complete, environment_of_row, NO_ENVIRONMENT)):
        is_used[rows[:: min(step, len(complete))]] = True
    kept = f"{is_used.sum():,} of {complete.sum():,} complete rows"
    if is_used.sum() < FEWEST_ROWS:
        raise InputError(f"--thin {step} leaves {kept}, and a fit needs {FEWEST_ROWS}. Lower it.")
    remarks.notes.append(f"--thin {step} kept {kept}.")
    return is_used


def count_rows(
    names: Sequence[str], environment_of_row: NDArray[np.intp], is_used: NDArray[np.bool_]
) -> list[Environment]:
    labelled = environment_of_row != NO_ENVIRONMENT
    used = np.bincount(environment_of_row[is_used], minlength=len(names))
    dropped = np.bincount(environment_of_row[labelled & ~is_used], minlength=len(names))
    return list(map(Environment, names, used.tolist(), dropped.tolist()))


def remark_on_size(
    moments: Moments,
    variables: int,
    environments: Sequence[Environment],
    env_col: str | None,
    remarks: Remarks,
) -> None:
    rows = int(moments.counts.sum())
    lone = [each.name for each in environments if each.rows_used + each.rows_dropped == 1]
    if lone:
        remarks.warnings.append(
            f"Only one row has {listed(lone)} in {quoted(env_col)}. If that is a row of totals or a"
            " mistyped label, mend it: it can change the graph."
        )
    if 2 * sum(each.rows_used for each in environments if each.rows_used < FEWEST_ROWS) > rows:
        tiny = f"Most rows are in environments of under {FEWEST_ROWS} rows"
        remarks.warnings.append(
            remarks.by_model(
                f"{tiny}, which can hardly show a change. Arrows may be wrong: a coarser --env-col"
                " would direct more of them.",
                latent=f"{tiny}, and ranks among so few are coarse. Latents may be missed or"
                " merged: use a coarser --env-col.",
            )
        )
    if len(environments) == 1:
        cause = "No --env-col was given" if env_col is None else f"{quoted(env_col)} has one value"
        one = f"{cause}, so all rows form one environment."
        remarks.notes.append(
            remarks.by_model(
                f"{one} Arrows that only a change between environments could direct may point"
                " either way, and a difference between sites can pass for a common cause.",
                latent=f"{one} A difference between sites can pass for a latent.",
            )
        )
    if moments.free_rows <= variables:
        noun = "columns" if variables == len(moments.scales) else "variables"
        few = f"{counted(rows, 'row')} are too few for {variables:,} {noun}"
        remarks.warnings.append(
            remarks.by_model(
                f"{few}: expect false edges. --columns narrows the table.",
                latent=f"{few}: latents may be missed or merged. --columns narrows the table.",
            )
        )
