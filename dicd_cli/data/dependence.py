"""Collinearity between variables: columns that others determine, or too nearly so for a fit.

No model with noise can describe an exact relation, so one of its columns is set aside as computed.
Inside a group any dependence is allowed, and one that reaches out of a group is refused. Wide or
sparse groups also fit exactly by chance: two pixels that are lit in the same one row are copies,
and as many columns as rows determine anything. So a relation that involves a group counts only if
enough rows support it.

Categories have a likelihood that allows for it, so they may determine one another. Where there are
gaps the imputed cells only propose a relation, which must then hold in the recorded ones.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import lapack, solve_triangular

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.dataset import Computed, Dataset
from dicd_cli.data.formulas import computed_warning
from dicd_cli.data.options import FEWEST_ROWS, Scope
from dicd_cli.data.rounding import typical_steps
from dicd_cli.data.sampling import rows_by_environment
from dicd_cli.data.steps import keep_columns, keep_rows, of_rows
from dicd_cli.errors import InputError
from dicd_cli.notes import Note, note
from dicd_cli.wording import MOST_NAMES_LISTED, listed, naming, pasteable, quoted

# 1 - R² below which a column counts as computed from others. Valid dense graphs reach 1e-7.
_EXACT_FIT = 1e-12

# Residuals under this share of a column's spread are the machine's own rounding.
_ARITHMETIC = 1e-11

# Rounding to a step leaves residuals of 0.29 steps, and never as little as one in this many.
_STEPS_APART = 10

# 1 - R² below which a column adds nothing to its group. It is far above _EXACT_FIT, so that what
# is left of a group never looks dependent by itself.
_REDUNDANT = 1e-8

# 1 - R² below which a column may be rounded. A coarse one, as 0 or 1, is always within half a step.
_CLOSE_FIT = 1e-3

# With imputed cells, so many columns with a 1 - R² below this are tested on the recorded ones,
# each with the terms whose standardised coefficients are over the last value.
_MOST_PROPOSALS, _IMPUTED_FIT, _IMPUTED_TERM = 20, 0.02, 0.01

# A standardised coefficient below this is rounding error, and its column is not named.
_NEGLIGIBLE = 1e-5

# Standardised coefficients that agree to this share are equal, as those of a copy are.
_TIE = 1e-6

# Beside values this many times the size of the next, any fit looks exact.
_DWARFING = 1e5

# A relation among k columns counts once it holds in k + _SPARE_ROWS different rows. Codes and flags
# have few different rows, and need _ROWS_PER_COLUMN * k rows of any kind.
_SPARE_ROWS = 5
_ROWS_PER_COLUMN = 10


def find_computed(dataset: Dataset, scope: Scope) -> tuple[list[Computed], list[Note]]:
    """Among the columns that are variables of their own. With gaps, some may hide others."""
    for column in np.flatnonzero(_has_underflow(dataset)).tolist():
        _refuse_dwarfing_value(dataset, column)
    if len(columns := np.flatnonzero(_is_lone(dataset) & _is_number(dataset))) < 2:
        return [], []
    for part, own in _recorded_parts(dataset, columns):
        if relations := _lone_relations(part, own, scope):
            return _as_computed(dataset, part, relations)
    return [], []


def _is_number(dataset: Dataset) -> Mask:
    return np.array([each.kind != "nominal" for each in dataset.schema])[dataset.variable_of_column]


def check_groups(dataset: Dataset) -> Iterator[Note]:
    """Refuse exact dependence on a group, and warn of a column that is a rounded sum over one."""
    is_number = _is_number(dataset)
    if _is_lone(dataset).all():
        return
    if dataset.has_gaps or not is_number.all():
        if (numbers := _recorded(dataset, is_number)) is None:
            return
        dataset = numbers
    if sources := _check_with_groups(dataset, _is_lone(dataset)):
        facts = (f"{quoted(name)} is a formula of {listed(own)}" for name, own in sources.items())
        yield computed_warning(list(sources), list(facts))


def _is_lone(dataset: Dataset) -> Mask:
    """The columns that are variables of their own."""
    return np.asarray(np.bincount(dataset.variable_of_column)[dataset.variable_of_column] == 1)


def _recorded(dataset: Dataset, is_chosen: Mask) -> Dataset | None:
    """These columns, in the rows where all have a value. None if that leaves too little."""
    dataset = keep_columns(dataset, is_chosen)
    is_seen = np.asarray(~np.isnan(dataset.cells).any(axis=1))
    counts = np.bincount(dataset.environment_of_row[is_seen], minlength=len(dataset.environments))
    if counts.sum() - np.count_nonzero(counts) < FEWEST_ROWS:
        return None
    dataset = keep_rows(dataset, is_seen, counts.tolist(), 0)
    dataset = of_rows(dataset, np.arange(counts.sum()))
    return dataset if len(dataset.variables) > 1 else None


def _recorded_parts(dataset: Dataset, columns: Places) -> Iterator[tuple[Dataset, Places]]:
    """Datasets with those of their columns that have no gap, among which to look for relations."""
    if not dataset.has_gaps:
        yield dataset, columns
        return
    is_whole = np.asarray(~np.isnan(dataset.cells[:, columns]).any(axis=0))
    if is_whole.sum() > 1:
        yield dataset, columns[is_whole]
    if is_whole.all():
        return
    correlations = dataset.moments.pooled()[np.ix_(columns, columns)]
    precision = np.linalg.inv(correlations + _REDUNDANT * np.eye(len(columns)))
    sizes = precision.diagonal()  # 1 / (1 - R²)
    best = np.argsort(-sizes)[: min(np.count_nonzero(sizes > 1 / _IMPUTED_FIT), _MOST_PROPOSALS)]
    for is_term in np.unique(np.abs(precision[best]) > _IMPUTED_TERM * sizes[best, None], axis=0):
        part = _recorded(dataset, np.isin(np.arange(len(dataset.columns)), columns[is_term]))
        if part and _is_supported(part, own := np.arange(len(part.columns))):
            yield part, own


def _has_underflow(dataset: Dataset) -> Mask:
    """The columns that vary in an environment, yet have no variance there beside huge values."""
    found, is_flat = np.zeros(len(dataset.columns), bool), dataset.moments.variances == 0
    if not is_flat.any():
        return found
    members = rows_by_environment(dataset.environment_of_row)
    for environment in np.flatnonzero(is_flat.any(axis=1)):
        cells = dataset.values[np.ix_(members[environment], own := is_flat[environment])]
        found[own] |= (cells != cells[0]).any(axis=0)
    return found


def _lone_relations(dataset: Dataset, columns: Places, scope: Scope) -> list[list[int]]:
    """Each is a column, and then those that determine it."""
    is_all = len(columns) == len(dataset.columns)
    moments = dataset.moments if is_all else dataset.moments.reordered(columns)
    correlations = moments.pooled()
    if moments.free_rows <= len(columns):  # Then any column is an exact sum of the others.
        copies = _copies(correlations)
        relations = columns[copies[np.unique(copies[:, 0], return_index=True)[1]]].tolist()
    else:
        relations = [columns[relation].tolist() for relation in _sums(correlations)]
    is_category = [bool(dataset.schema[index].levels) for index in dataset.variable_of_column]
    if not scope.takes_only_numbers:
        relations = [own for own in relations if not all(is_category[column] for column in own)]
    return list(relations)


def _as_computed(
    dataset: Dataset, part: Dataset, relations: Sequence[Sequence[int]]
) -> tuple[list[Computed], list[Note]]:
    """The relations are among the columns of the dataset's `part`."""
    variables = [part.schema[index] for index in part.variable_of_column]
    if any(variables[own[0]].indicators for own in relations):  # It is no column of the table.
        _refuse(part, relations)
    for column in dict.fromkeys(column for relation in relations for column in relation):
        _refuse_dwarfing_value(part, column)
    found, facts, columns = [], list[str](), dataset.by_column()
    for relation in relations:
        name, *sources = (part.columns[column] for column in relation)
        found.append(Computed(variables[relation[0]], (*sources,), columns[name], dataset.places))
        if len(facts) < MOST_NAMES_LISTED:
            share = _noise_share(part, relation)
            how = f"to within {share:.1e} of its standard deviation" if share else "exactly"
            facts.append(f"{quoted(name)} follows from {listed(sources)} {how}")
    names = [each.variable.name for each in found]
    message = (
        f"Left {listed(names)} out of the graph, for want of noise of its own: {'; '.join(facts)}."
        " `dicd root-cause` reports such columns together. To keep one in the graph, --exclude a"
        " column that it follows from."
    )
    return found, [note("linear-function", message, names)]


def _check_with_groups(dataset: Dataset, is_lone: Mask) -> dict[str, list[str]]:
    """Returns each lone column that is a rounded sum over a group, with its sources."""
    moments, owners = dataset.moments, dataset.variable_of_column
    correlations = moments.pooled()
    # Columns that span each variable, for as many of the narrowest as the rows can test.
    members = rows_by_environment(owners)
    spans = sorted((_span(correlations, own, _REDUNDANT)[0] for own in members), key=len)
    widths = np.cumsum([len(span) for span in spans])
    room = widths[widths <= moments.free_rows - _SPARE_ROWS].max(initial=0)
    basis, sums = _span(correlations, np.concatenate(spans)[:room], _EXACT_FIT)
    copies = _copies(correlations)  # They show even in a group too wide for a regression.
    relations: dict[int, list[int]] = {}
    for own in (*copies[owners[copies[:, 0]] != owners[copies[:, 1]]], *sums):
        if np.ptp(owners[own]) > 0 and _is_supported(dataset, own):
            # The message starts from a lone column if there is one: that is the one to leave out.
            found = sorted(own, key=lambda column: (not is_lone[column], column != own[0], column))
            relations.setdefault(found[0], found)
    _refuse(dataset, list(relations.values()))

    # With fewer rows to spare, a regression comes close by chance.
    if not 0 < len(basis) <= moments.free_rows / 2:
        return {}
    precision, sums_of = np.linalg.inv(correlations[np.ix_(basis, basis)]), {}
    for i in np.flatnonzero(is_lone[basis]):
        sizes = np.abs(precision[i] / precision[i, i])
        terms, weights = basis[sizes > _NEGLIGIBLE], sizes[~is_lone[basis]]
        if (
            _is_rounded(dataset, basis[i], precision[i, i])
            and weights.sum() > _CLOSE_FIT**0.5  # Sums of lone columns are for `formulas.py`.
            and _varying_rows(dataset, basis[[i]]) >= _ROWS_PER_COLUMN
            and _is_supported(dataset, terms)
        ):
            sources = np.unique(owners[terms[terms != basis[i]]])
            sums_of[dataset.columns[basis[i]]] = [dataset.variables[each] for each in sources]
    return sums_of


def _is_rounded(dataset: Dataset, column: int, precision: float) -> bool:
    """Whether the others predict it to within half of its last digit. 1 - R² is 1 / precision."""
    if not (unexplained := 1 / abs(precision)) < _CLOSE_FIT:
        return False
    step = np.diff(np.unique(dataset.values[:, column])).min()
    return bool(dataset.moments.scales[column] * unexplained**0.5 < step / 2)


def _is_supported(dataset: Dataset, columns: Places) -> bool:
    """Whether enough rows show a relation among these columns."""
    if (varying := _varying_rows(dataset, columns)) >= _ROWS_PER_COLUMN * len(columns):
        return True
    # An image that recurs in another environment is no new evidence, so compare raw rows.
    different = len({row.tobytes() for row in dataset.values[:, columns]})
    return min(varying, different) >= len(columns) + _SPARE_ROWS


def _varying_rows(dataset: Dataset, columns: Places) -> int:
    """How many rows differ from their environment's medians in these columns."""
    values = dataset.values[:, columns]
    blocks = (values[rows] for rows in rows_by_environment(dataset.environment_of_row))
    return sum(
        int((own != np.quantile(own, 0.5, axis=0, method="lower")).any(axis=1).sum())
        for own in blocks
    )


def _copies(correlations: Floats) -> Places:
    """(pairs, 2), the later column first."""
    return np.argwhere(np.tril(1 - correlations**2 < _EXACT_FIT, -1))


def _span(correlations: Floats, columns: Places, tolerance: float) -> tuple[Places, list[Places]]:
    """Independent columns that span `columns`, and each other column followed by its terms."""
    if len(columns) < 2:
        return columns, []
    block = correlations[np.ix_(columns, columns)]
    factor, pivots, rank, _ = lapack.dpstrf(block, tol=tolerance, lower=True)
    basis, others = np.split(columns[pivots - 1], [rank])
    coefficients = solve_triangular(factor[:rank, :rank], factor[rank:, :rank].T, "T", lower=True)
    is_term = np.abs(coefficients.T) > _NEGLIGIBLE
    return basis, [np.r_[each, basis[terms]] for each, terms in zip(others, is_term, strict=True)]


def _sums(correlations: Floats) -> list[list[int]]:
    """Columns without which the rest are independent, each followed by those that determine it."""
    factor, failed_at = lapack.dpotrf(correlations, lower=True)
    if not failed_at and factor.diagonal().min() ** 2 >= _EXACT_FIT:
        return []
    relations = _null_space(correlations)
    computed = []
    for relation in relations:
        # A total varies more than its items, so its standardised coefficient is the largest.
        computed.append(column := _last_largest(np.abs(relation)))
        unit = relation / relation[column]
        relations -= np.outer(relations[:, column], unit)
        relation[:] = unit
    is_term = np.abs(relations) > _NEGLIGIBLE
    is_term[:, computed] = False
    pairs = zip(computed, is_term, strict=True)
    return sorted([column, *np.flatnonzero(terms).tolist()] for column, terms in pairs)


def _null_space(correlations: Floats) -> Floats:
    """(relations, columns), by a Cholesky factor that skips each column that earlier ones span."""
    factor = np.zeros_like(correlations)
    is_free = np.zeros(len(correlations), bool)
    for column in range(len(correlations)):
        left = correlations[column:, column] - factor[column:, :column] @ factor[column, :column]
        if left[0] >= _EXACT_FIT:
            factor[column:, column], is_free[column] = left / left[0] ** 0.5, True
    relations = np.eye(len(correlations))[~is_free]
    basis, others = factor[is_free][:, is_free], factor[~is_free][:, is_free]
    relations[:, is_free] = -solve_triangular(basis, others.T, "T", lower=True).T
    return relations


def _last_largest(sizes: Floats) -> int:
    return int(np.flatnonzero(sizes >= (1 - _TIE) * sizes.max())[-1])


def _refuse(dataset: Dataset, relations: Sequence[Sequence[int]]) -> None:
    """If there are any. Each is a column, and then those that determine it."""
    if not relations:
        return
    for column in dict.fromkeys(column for relation in relations for column in relation):
        _refuse_dwarfing_value(dataset, column)
    name, *sources = (dataset.columns[column] for column in relations[0])
    computed = [dataset.columns[relation[0]] for relation in relations]
    more = f" Other columns determine {listed(computed[1:])} too." if computed[1:] else ""
    flag = pasteable(naming("--exclude", computed))
    if (share := _noise_share(dataset, relations[0])) == 0:
        raise InputError(
            f"Column {quoted(name)} is an exact linear function of {listed(sources)}, so it has no"
            f" noise of its own, which every model needs.{more} Add {flag}"
        )
    raise InputError(
        f"A linear function of {listed(sources)} predicts {quoted(name)} to within {share:.1e} of"
        f" its standard deviation, and the arithmetic of a fit needs {_EXACT_FIT**0.5:.0e}.{more}"
        f" Replace the column by its difference from that prediction, or add {flag}"
    )


def _noise_share(dataset: Dataset, relation: Sequence[int]) -> float:
    """The residuals' standard deviation over the first column's, or 0 if it is only rounding."""
    values, scales = dataset.values[:, relation].T, dataset.moments.scales[list(relation)]
    members = rows_by_environment(dataset.environment_of_row)
    centred = np.hstack([values[:, own] - values[:, own].mean(axis=1)[:, None] for own in members])
    target, *sources = centred / scales[:, None]
    coefficients = np.linalg.lstsq(np.transpose(sources), target)[0]
    share = float(np.std(target - coefficients @ sources))
    with np.errstate(all="ignore"):
        bounds = np.abs([1, *coefficients]) * typical_steps(values) / scales
    # Only a column whose step is near the residuals can have left them by its rounding.
    is_rounding = share <= bounds[bounds < _STEPS_APART * share].sum()
    return 0 if share < _ARITHMETIC or is_rounding else share


def _refuse_dwarfing_value(dataset: Dataset, column: int) -> None:
    sizes = np.abs(dataset.values[:, column])
    ordered = np.sort(sizes[sizes > 0])
    ordered = ordered[len(ordered) // 4 :]
    if (ordered[1:] / _DWARFING > ordered[:-1]).any():
        value = dataset.values[sizes.argmax(), column]
        raise InputError(
            f"Column {quoted(dataset.columns[column])} has the value {value:.12g}, which dwarfs the"
            f" others. If it is a code for a missing value, add --na {value:.17g}"
        )
