"""Whether the rows are enough, in all and in each environment."""

from collections.abc import Sequence
from itertools import compress

from dicd_cli.data.dataset import Environment
from dicd_cli.data.moments import Moments
from dicd_cli.data.options import FEWEST_ROWS
from dicd_cli.data.remarks import Remarks
from dicd_cli.errors import InputError
from dicd_cli.wording import counted, listed, quoted


def remark_on_thinning(complete: int, used: int, step: int, remarks: Remarks) -> None:
    kept = f"{used:,} of {complete:,} complete rows"
    if used < FEWEST_ROWS:
        raise InputError(f"--thin {step} leaves {kept}, and a fit needs {FEWEST_ROWS}. Lower it.")
    if step > 1:
        remarks.notes.append(f"--thin {step} kept {kept}.")


def remark_on_size(
    moments: Moments,
    columns: Sequence[str],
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
    elif small := [each.name for each in environments if 1 < each.rows_used < FEWEST_ROWS]:
        remarks.notes.append(f"With under {FEWEST_ROWS} rows, {listed(small)} count for little.")
    _remark_on_held_constant(moments, columns, environments, remarks)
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


def _remark_on_held_constant(
    moments: Moments, columns: Sequence[str], environments: Sequence[Environment], remarks: Remarks
) -> None:
    """A two-valued column is often so by chance."""
    is_held = (moments.variances == 0) & (moments.counts >= FEWEST_ROWS)[:, None]
    is_held &= ~moments.two_valued
    if is_held.any():
        names = listed(compress(columns, is_held.any(axis=0)))
        places = listed(each.name for each in compress(environments, is_held.any(axis=1)))
        remarks.notes.append(f"{names}: constant in {places}, so only other rows show its edges.")
