"""From what a pass over the table gathered to a checked dataset."""

from collections.abc import Mapping, Sequence

import numpy as np

from dicd_cli.arrays import Places
from dicd_cli.data.checks.survey import AsRecorded, AsUsed, survey
from dicd_cli.data.checks.tails import find_unsampled_outliers
from dicd_cli.data.dataset import Dataset, Environment
from dicd_cli.data.findings import Finding
from dicd_cli.data.moments import Moments, whole_moments
from dicd_cli.data.remarks import Remarks
from dicd_cli.data.steps import apply_transforms, choose_transforms
from dicd_cli.data.usable import Columns, keep_varying
from dicd_cli.errors import InputError
from dicd_cli.io.tables.group_dependence import check_dependence
from dicd_cli.io.tables.losses import account_for_gaps
from dicd_cli.io.tables.rows import remark_on_size, remark_on_thinning
from dicd_cli.io.tables.site_scale import standardise_by_site
from dicd_cli.io.tables.stream.gathered import Gathered
from dicd_cli.io.tables.variables import arrange_variables
from dicd_cli.wording import MOST_NAMES_LISTED, counted, listed, naming, pasteable, quoted

_LEFT_OUT = {
    ("one word", "labels", "text"): "not numbers",
    ("empty",): "empty",
    ("row numbers",): "row numbers",
}


def assemble_dataset(
    found: Gathered,
    header: Sequence[str],
    group_of: Mapping[str, str],
    label: str,
    remarks: Remarks,
) -> Dataset:
    settings, is_used = found.plan.settings, found.is_used
    _remark_on_cells(found, remarks)
    _require_two_variables(found.numbers, group_of, label, remarks)
    account_for_gaps(found, remarks)
    remark_on_thinning(int(found.complete.sum()), int(found.used.sum()), settings.thin, remarks)
    dropped = found.site_rows - found.used
    tallies = list(map(Environment, found.labels, found.used.tolist(), dropped.tolist()))
    environments = tuple(each for each in tallies if each.rows_used)
    environment_of_row = np.unique(found.environment_of_row[is_used], return_inverse=True)[1]
    is_sampled = len(environment_of_row) < int(found.used.sum())

    numbers = found.numbers
    if not is_used.all():
        numbers = {name: values[is_used] for name, values in numbers.items()}
    numbers = keep_varying(numbers, environment_of_row, group_of, is_sampled, remarks)
    variables = arrange_variables(numbers, group_of)
    _require_two_variables(numbers, group_of, label, remarks)
    _remark_on_levels(found, numbers, remarks)

    kind_of = choose_transforms(settings.transform, header, numbers, group_of)
    numbers = apply_transforms(numbers, kind_of, remarks)
    # A group's columns, such as pixels, may be sparse and skewed by nature.
    ungrouped = {name: values for name, values in numbers.items() if name not in group_of}
    ranked = [name for name in kind_of if kind_of[name] == "rank"]
    findings = _survey(found, ungrouped, environment_of_row, ranked)
    if settings.site_scale == "free":
        numbers = standardise_by_site(numbers, environment_of_row, environments, remarks)

    values = np.array(list(numbers.values())).T
    moments = of_sample = Moments.from_rows(values, environment_of_row)
    if is_sampled:
        remarks.notes.append(_sample_note(found, len(values), remarks))
        if found.moments:
            moments = _of_all_rows(found, list(numbers), of_sample)
            findings += find_unsampled_outliers(list(numbers), moments, of_sample, findings)
    remark_on_size(
        moments, list(numbers), len(variables.names), environments, found.env_col, remarks
    )
    if computed := check_dependence(numbers, moments, variables.of_column, environment_of_row):
        _remark_on_computed(computed, remarks)
    return Dataset(
        columns=tuple(numbers),
        environments=environments,
        values=values,
        moments=moments,
        environment_of_row=environment_of_row,
        variables=variables.names,
        variable_of_column=variables.of_column,
        groups=variables.groups,
        places=found.places[is_used],
        source_rows=found.source_rows,
        env_col=found.env_col,
        lost_environments=tuple(each for each in tallies if not each.rows_used),
        rows_dropped=found.rows - int(found.used.sum()),
        notes=tuple(remarks.notes),
        warnings=(*remarks.warnings, *(finding.message for finding in findings)),
        findings=findings,
        left_out={
            name: remarks.reasons.get(name, "not among the chosen columns")
            for name in header
            if name and name not in variables.names
        }
        | {
            name: f"part of the group {quoted(group)}"
            for name, group in group_of.items()
            if name not in variables.names
        }
        | dict.fromkeys(found.plan.env_cols, "it tells the environments"),
        latent_wording=remarks.latent_wording,
        settings=settings,
    )


def _survey(
    found: Gathered, numbers: Columns, environment_of_row: Places, ranked: Sequence[str]
) -> tuple[Finding, ...]:
    plan = found.plan
    in_order = numbers, environment_of_row
    if found.is_sampled:
        in_order = {name: found.first_numbers[name] for name in numbers}, found.first_environments
    return survey(
        AsRecorded(
            found.numbers, found.text, plan.env_cols, found.labels, found.environment_of_row
        ),
        AsUsed(
            numbers, environment_of_row, found.is_used, ranked, *in_order, int(found.used.sum())
        ),
        plan.settings,
    )


def _of_all_rows(found: Gathered, names: Sequence[str], of_sample: Moments) -> Moments:
    place_of = {name: place for place, name in enumerate(found.plan.variables)}
    with np.errstate(over="ignore", invalid="ignore"):
        moments = whole_moments(found.moments, [place_of[name] for name in names], of_sample)
    is_sound = np.isfinite(moments.scales) & moments.variances.any(axis=0)
    if unsound := [names[place] for place in np.flatnonzero(~is_sound).tolist()]:
        raise InputError(
            f"The values of {listed(unsound)} are too large or too small to be squared. Rescale"
            " them, or name a code for missing values in --na."
        )
    return moments


def _sample_note(found: Gathered, kept: int, remarks: Remarks) -> str:
    sample = f"a seeded sample of {kept:,} of the {int(found.used.sum()):,} rows"
    more = "--sample N keeps more."
    latent = f"The fit uses {sample}, and only those get scores. {more}"
    if not found.moments:
        cause = "--transform and --site-scale need the rows themselves"
        return remarks.by_model(f"{cause}, so everything uses {sample}. {more}", latent=latent)
    return remarks.by_model(
        f"A linear fit uses every row. The checks, networks and resamples use {sample}. {more}",
        latent=latent,
    )


def _remark_on_cells(found: Gathered, remarks: Remarks) -> None:
    if found.blanked:
        cells = counted(sum(found.blanked.values()), "cell")
        remarks.notes.append(f"--na marked {cells} as missing, in {listed(found.blanked)}.")
    elif found.plan.settings.na:
        remarks.notes.append(f"--na {listed(found.plan.settings.na)} matches no cell.")
    for kinds, reason in _LEFT_OUT.items():
        remarks.leave_out(found.plan.named(*kinds), reason)


def _remark_on_levels(found: Gathered, numbers: Columns, remarks: Remarks) -> None:
    codings = [
        f"{quoted(name)} is 0 for {quoted(levels[0])} and 1 for {quoted(levels[1])}"
        for name in numbers
        if (levels := found.plan.kinds[name].levels)
    ]
    if codings:
        rest = "; and so on, in alphabetical order" * (len(codings) > MOST_NAMES_LISTED)
        remarks.notes.append(f"{'; '.join(codings[:MOST_NAMES_LISTED])}{rest}.")


def _remark_on_computed(names: Sequence[str], remarks: Remarks) -> None:
    cause = f"Other columns determine {listed(names)} to within rounding. A copy or a total"
    mend = f"add {pasteable(naming('--exclude', names))}"
    remarks.warnings.append(
        remarks.by_model(
            f"{cause} takes over the edges of its sources: {mend}",
            latent=f"{cause} shares its sources' noise, which can pass for a latent: {mend}",
        )
    )


def _require_two_variables(
    numbers: Columns, group_of: Mapping[str, str], label: str, remarks: Remarks
) -> None:
    groups = {group_of[name] for name in numbers if name in group_of}
    variables = [*groups, *(name for name in numbers if name not in group_of)]
    if len(variables) < 2:
        needed = (
            "variables, of which a --group is one" if groups else "columns of numbers that vary"
        )
        found = f"only {listed(variables)}" if variables else "none"
        cause = f"A graph needs two {needed}, and {label} gives {found}."
        raise InputError(" ".join([cause, *remarks.notes]))
