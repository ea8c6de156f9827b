"""Multiple imputation: seeded draws of the gaps, given the cells that were seen.

EM fits a Gaussian to the variables' inputs, with a mean and a covariance for each environment. It
needs the gaps to be missing at random, and knows no graph. A continuous gap is drawn from that
Gaussian, and a discrete one from its linear discriminant. Shapes use D for the inputs.

A drawn cell is no evidence. Whoever fits on draws must count only the cells that were seen.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.sampling import even_sample, rows_by_environment
from dicd_cli.data.schema import Variable
from dicd_cli.deadlines import refinements
from dicd_cli.errors import InputError

# Copies average out the noise of the draws, and cost time. There is one for each such share of gaps
# (the columns' root mean square), up to so many copies and so many rows in all.
_GAPS_PER_COPY, _MOST_COPIES, _STACKED_ROWS = 0.03, 5, 10_000

# Smaller environments share one covariance. Each is drawn toward the pooled one by so many rows, or
# by D if that is more.
_FEWEST_ROWS, _PRIOR_ROWS = 30, 10

# EM ends once no conditional variance changes by this share. Its error is then below that of the
# draws. A long table is fitted on a sample first, which leaves few rounds for all rows.
_TOLERANCE, _MOST_ROUNDS = 2e-3, 60
_FIRST_ROWS, _LAST_ROUNDS = 10_000, 4

# Of a variance. It keeps the inverse finite where columns are collinear.
_LEAST_RIDGE = 1e-10

# Past this skewness a gap takes the residual of one of so many rows on either side. Their
# predictions are jittered by this share of the noise, which breaks ties at random.
_SKEWED, _DONORS, _JITTER = 1.0, 10, 1e-3

_MOST_LEVELS = 100  # A count with more values is drawn among so many of its quantiles.
_MOST_WORK = 1e11  # A row with g gaps costs g³ in each round, and so much takes about ten minutes.
_BATCH_ENTRIES = 1 << 21


def _copies(is_gap: Mask) -> int:
    wanted = np.sqrt(np.square(is_gap.mean(axis=0)).mean()) / _GAPS_PER_COPY
    return int(np.clip(min(np.ceil(wanted), _STACKED_ROWS // len(is_gap)), 1, _MOST_COPIES))


def impute(cells: Floats, environment_of_row: Places, variables: Sequence[Variable]) -> Floats:
    """(copies, rows, columns). `variables` has each column's, and every column has a value."""
    cells, rng = _with_constants(cells, environment_of_row, variables), np.random.default_rng(0)
    blocks = [each.inputs(column) for each, column in zip(variables, cells.T, strict=True)]
    spans = [slice(*ends) for ends in pairwise(np.cumsum([0, *(b.shape[1] for b in blocks)]))]
    inputs = np.hstack(blocks)
    origins = np.nanmedian(inputs, axis=0)
    units = np.nanmax(np.abs(inputs - origins), axis=0) + np.finfo(float).tiny
    inputs = (inputs - origins) / units
    is_gap = np.isnan(inputs)
    if np.power(gaps := is_gap.sum(axis=1), 3.0).sum() > _MOST_WORK:
        raise InputError(
            f"Rows with up to {gaps.max():,} gaps are too many to impute. Choose fewer columns with"
            " --columns, or leave out the emptiest with --exclude."
        )
    gaussian = _fit(inputs, environment_of_row)

    is_continuous = np.repeat([not v.is_discrete for v in variables], [v.width for v in variables])
    centred = inputs - gaussian.means[environment_of_row]
    centred -= np.nanmean(centred, axis=0)  # Gaps that follow the values would pass for skew.
    squares = centred * centred
    is_skewed = np.abs(np.nanmean(squares * centred, 0)) > _SKEWED * np.nanmean(squares, 0) ** 1.5
    every, continuous = (_Gaps(own, environment_of_row) for own in (is_gap, is_gap & is_continuous))
    copies = []
    for _ in refinements(_copies(np.isnan(cells)), least=1):
        copies.append(copy := cells.copy())
        drawn = every.drawn(inputs, gaussian, rng)
        for column, (variable, span) in enumerate(zip(variables, spans, strict=True)):
            if variable.is_discrete and len(rows := np.flatnonzero(is_gap[:, span.start])):
                levels, shares = _levels(cells[:, column], environment_of_row)
                coded = (variable.inputs(levels) - origins[span]) / units[span]
                odds = gaussian.discriminant(drawn[rows], environment_of_row[rows], span, coded)
                odds += np.log(shares[environment_of_row[rows]]) + rng.gumbel(size=odds.shape)
                chosen = odds.argmax(axis=1)
                copy[rows, column], drawn[rows, span] = levels[chosen], coded[chosen]
        if not is_continuous.all():
            drawn = continuous.drawn(drawn, gaussian, rng)
        for place in np.flatnonzero(is_continuous & is_skewed & is_gap.any(axis=0)).tolist():
            _match_residuals(drawn, is_gap[:, place], place, gaussian, environment_of_row, rng)
        firsts = [span.start for span in spans]
        np.copyto(copy, (drawn * units + origins)[:, firsts], where=np.isnan(copy))
    return np.stack(copies)


def _match_residuals(
    drawn: Floats,
    is_gap: Mask,
    place: int,
    gaussian: "_Gaussian",
    environments: Places,
    rng: np.random.Generator,
) -> None:
    """Each gap of a skewed input takes the residual of a row with a like prediction.

    These are local residual draws. Gaussian ones would flatten a logistic link from the input.
    """
    donors, centred = np.flatnonzero(~is_gap), drawn - gaussian.means[environments]
    deviations = gaussian.precisions[gaussian.classes[environments], place, place] ** -0.5
    scores = gaussian.pulls(centred, environments, slice(place, place + 1))[:, 0] * deviations
    predictions = drawn[:, place] - scores * deviations
    keys = predictions + _JITTER * deviations * rng.standard_normal(len(scores))
    donors = donors[keys[donors].argsort()]
    near = keys[donors].searchsorted(keys[is_gap]).clip(_DONORS, len(donors) - _DONORS)
    chosen = donors[(near + rng.integers(-_DONORS, _DONORS, len(near))) % len(donors)]
    drawn[is_gap, place] = predictions[is_gap] + scores[chosen] * deviations[is_gap]


def _with_constants(cells: Floats, environments: Places, variables: Sequence[Variable]) -> Floats:
    """A continuous column that an environment holds constant has that value in its gaps too."""
    cells, is_continuous = cells.copy(), np.array([not each.is_discrete for each in variables])
    for rows in rows_by_environment(environments):
        own = cells[rows]
        least, is_gap = np.fmin.reduce(own), np.isnan(own)
        is_held = is_continuous & (least == np.fmax.reduce(own))
        cells[rows] = np.where(
            is_gap & is_held & ((~is_gap).sum(axis=0) >= _PRIOR_ROWS), least, own
        )
    return cells


def _levels(column: Floats, environment_of_row: Places) -> tuple[Floats, Floats]:
    """Its values, and (environments, values) their shares, drawn toward those of all rows."""
    seen, environments = column[is_seen := ~np.isnan(column)], environment_of_row[is_seen]
    if len(levels := np.unique(seen)) > _MOST_LEVELS:
        levels = np.unique(np.quantile(seen, np.linspace(0, 1, _MOST_LEVELS), method="nearest"))
    counts = np.zeros((environment_of_row.max() + 1, len(levels)))
    np.add.at(counts, (environments, np.searchsorted(levels[1:] / 2 + levels[:-1] / 2, seen)), 1)
    return levels, counts + _PRIOR_ROWS * counts.sum(axis=0) / len(seen)


class _Gaussian(NamedTuple):
    means: Floats  # (environments, D)
    covariances: Floats  # (classes, D, D)
    precisions: Floats  # their inverses
    classes: Places  # (environments,); those of one class share a covariance

    def pulls(self, centred: Floats, environments: Places, span: slice = slice(None)) -> Floats:
        """Each row times these columns of its precision matrix."""
        found = np.empty(centred[:, span].shape)
        for own, rows in enumerate(rows_by_environment(self.classes[environments])):
            found[rows] = centred[rows] @ self.precisions[own][:, span]
        return found

    def discriminant(
        self, rows: Floats, environments: Places, span: slice, levels: Floats
    ) -> Floats:
        """(rows, levels): the log density of the other inputs, given each level of those in `span`.

        With x the centred level, it is −xᵀ Ω rest − xᵀ (Ω_xx − Σ_xx⁻¹) x / 2, and a constant.
        """
        rest = rows - self.means[environments]
        rest[:, span] = 0
        centred = levels - self.means[:, None, span]  # (environments, levels, width)
        curvature = self.precisions[:, span, span] - np.linalg.inv(self.covariances[:, span, span])
        squares = np.vecdot(centred @ curvature[self.classes], centred)
        pulls = self.pulls(rest, environments, span)
        own = np.vecdot(pulls, self.means[environments, span])[:, None]
        return np.asarray(own - pulls @ levels.T - squares[environments] / 2)


class _Gaps:
    """Rows in batches that have equally many gaps, so that one solve serves a batch."""

    def __init__(self, is_gap: Mask, environment_of_row: Places) -> None:
        self._is_gap, self._environments = is_gap, environment_of_row
        self._batches = list(self._batched())

    def _batched(self) -> Iterator[tuple[Places, Places]]:
        for count, rows in enumerate(rows_by_environment(self._is_gap.sum(axis=1))):
            if count and len(rows):
                for own in np.array_split(rows, -(-len(rows) * count**2 // _BATCH_ENTRIES)):
                    yield own, np.nonzero(self._is_gap[own])[1].reshape(-1, count)

    def expected(self, inputs: Floats, gaussian: _Gaussian) -> tuple[Floats, Floats]:
        """With conditional means in the gaps. Also each class's sum of their covariances."""
        filled, uncertainty = self._at_means(inputs, gaussian), np.zeros(gaussian.precisions.size)
        for cells, entries, pull in self._systems(filled, gaussian):
            covariances = np.linalg.inv(gaussian.precisions.take(entries))
            filled[cells] -= (covariances @ pull)[..., 0]
            np.add.at(uncertainty, entries.ravel(), covariances.ravel())
        return filled, uncertainty.reshape(gaussian.precisions.shape)

    def drawn(self, inputs: Floats, gaussian: _Gaussian, rng: np.random.Generator) -> Floats:
        """With Ω = L Lᵀ, the noise Ω⁻¹ L z has the covariance Ω⁻¹."""
        filled = self._at_means(inputs, gaussian)
        for cells, entries, pull in self._systems(filled, gaussian):
            blocks = gaussian.precisions.take(entries)
            noise = np.linalg.cholesky(blocks) @ rng.standard_normal(pull.shape)
            filled[cells] -= np.linalg.solve(blocks, pull + noise)[..., 0]
        return filled

    def _at_means(self, inputs: Floats, gaussian: _Gaussian) -> Floats:
        return np.where(self._is_gap, gaussian.means[self._environments], inputs)

    def _systems(
        self, filled: Floats, gaussian: _Gaussian
    ) -> Iterator[tuple[tuple[Places, Places], Places, Floats]]:
        """By batch: its gaps, the places of their Ω in the precisions, and the pulls on them."""
        pulls = gaussian.pulls(filled - gaussian.means[self._environments], self._environments)
        width = filled.shape[1]
        for rows, gaps in self._batches:
            starts = (gaussian.classes[self._environments[rows], None] * width + gaps) * width
            cells = rows[:, None], gaps
            yield cells, starts[:, :, None] + gaps[:, None], pulls[cells][..., None]


def _fit(inputs: Floats, environment_of_row: Places) -> _Gaussian:
    """One covariance first. An input that an environment lacks keeps that one's regression."""
    counts, variances = np.bincount(environment_of_row), np.nanvar(inputs, axis=0)
    start = np.diag(np.where(variances > 0, variances, 1))[None]
    means = np.tile(np.nanmean(inputs, axis=0), (len(counts), 1))
    gaussian = _Gaussian(means, start, np.linalg.inv(start), np.zeros(len(counts), np.intp))
    rows = even_sample(environment_of_row, _FIRST_ROWS)
    gaussian = _maximise(inputs[rows], environment_of_row[rows], gaussian, _MOST_ROUNDS)
    classes = np.unique(
        np.arange(1, len(counts) + 1) * (counts >= _FEWEST_ROWS), return_inverse=True
    )[1]
    if classes.any():
        covariances, precisions = (x.repeat(classes.max() + 1, axis=0) for x in gaussian[1:3])
        gaussian = _Gaussian(gaussian.means, covariances, precisions, classes)
        gaussian = _maximise(inputs[rows], environment_of_row[rows], gaussian, _MOST_ROUNDS)
    if len(rows) < len(inputs):
        gaussian = _maximise(inputs, environment_of_row, gaussian, _LAST_ROUNDS)
    return gaussian


def _maximise(inputs: Floats, environments: Places, gaussian: _Gaussian, rounds: int) -> _Gaussian:
    is_gap, counts, width = np.isnan(inputs), np.bincount(environments), inputs.shape[1]
    order, starts = environments.argsort(kind="stable"), counts.cumsum() - counts
    gaps, members = _Gaps(is_gap, environments), rows_by_environment(gaussian.classes[environments])
    absent = _Gaps(np.logical_and.reduceat(is_gap[order], starts), np.zeros(len(counts), np.intp))
    free = np.bincount(gaussian.classes, counts - 1)[:, None, None]
    # An input with few cells beside D would be fitted exactly, so its correlations are shrunk.
    seen = np.maximum((~is_gap).sum(axis=0), 1)
    shrinkage = 1 / (1 + _LEAST_RIDGE + seen / len(inputs) * np.minimum(width / seen, 1) ** 3)
    shrinkage = np.outer(shrinkage, shrinkage)
    np.fill_diagonal(shrinkage, 1)
    floor, prior = (
        _LEAST_RIDGE * np.diag(gaussian.covariances[0].diagonal()),
        max(_PRIOR_ROWS, width),
    )
    for _ in refinements(rounds):
        filled, scatter = gaps.expected(inputs, gaussian)
        means = np.add.reduceat(filled[order], starts) / counts[:, None]
        centred = filled - means[environments]
        scatter += [centred[rows].T @ centred[rows] for rows in members]
        pooled = scatter.sum(axis=0) / max(free.sum(), 1)
        covariances = (scatter + prior * pooled) / (free + prior) * shrinkage + floor
        # Where an input is absent, its level follows from the others' as it does elsewhere.
        pooled = (pooled * shrinkage + floor)[None]
        overall = (counts @ means / len(inputs))[None]
        one = _Gaussian(overall, pooled, np.linalg.inv(pooled), np.zeros(1, np.intp))
        means, before = absent.expected(means, one)[0], gaussian.precisions
        gaussian = _Gaussian(means, covariances, np.linalg.inv(covariances), gaussian.classes)
        ratios = gaussian.precisions.diagonal(0, 1, 2) / before.diagonal(0, 1, 2)
        if np.abs(ratios - 1).max() < _TOLERANCE:
            break
    return gaussian
