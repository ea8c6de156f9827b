"""What the search keeps of a dataset, and the problem and scorer that suit it.

A continuous, complete table needs only its moments. Any other also keeps its rows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag
from scipy.special import logit

from dicd_cli.arrays import Floats, Mask, Places
from dicd_cli.data.contrasts import less_baselines
from dicd_cli.data.dataset import Dataset
from dicd_cli.data.moments import Moments
from dicd_cli.data.sampling import even_sample
from dicd_cli.data.schema import Variable
from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.linear.refined import glm, mixed, parents
from dicd_cli.learners.linear.refined.glm import Table
from dicd_cli.learners.linear.refined.kernels import Entry
from dicd_cli.learners.linear.refined.levels import has_batch_offsets, shifts_are_rare
from dicd_cli.learners.linear.refined.mixed import MixedProblem, MixedScorer
from dicd_cli.learners.linear.refined.score import (
    PROHIBITIVE_PENALTY,
    Problem,
    edge_penalty,
    new_problem,
    rules_of,
)
from dicd_cli.model.curves import mean_and_scale

AnyProblem = Problem | MixedProblem
AnyScorer = parents.Scorer | MixedScorer

# A discrete variable is fitted on at most so many rows. They show an edge of the least usual
# strength with 11 standard errors.
MOST_ROWS = 50_000

_CACHED_FITS_PER_PAIR, _MOST_CACHED_FITS = 512, 1 << 21
_LEAST_EIGENVALUE = 1e-9

_KINDS = {"continuous": glm.CONTINUOUS, "ordinal": glm.ORDINAL, "count": glm.COUNT}


@dataclass(frozen=True, eq=False)
class Rows:
    table: Table
    correlations: Floats  # see `MixedProblem`
    inflation: Floats
    rarity: Floats
    targeted: Mask
    balance: Floats  # (variables,), see `_balance`
    copies: int  # of each row, which lie together in the table
    caches: dict[bool, NDArray[np.uint64]] = field(default_factory=dict)  # by `own_intercepts`


@dataclass(frozen=True, eq=False)
class Statistics:
    moments: Moments  # of the inputs
    owners: Places  # (inputs,), their variables
    rows: Rows | None = None
    is_centred: bool = False
    recorded_rows: int = 0  # see `penalised_rows`

    @property
    def penalised_rows(self) -> float:
        """Dependent rows count for less, but allowing for that never makes an edge cheaper."""
        return max(float(self.moments.counts.sum()), self.recorded_rows)

    @property
    def variables(self) -> int:
        return int(self.owners[-1]) + 1

    def centred(self) -> Statistics:
        return replace(self, moments=self.moments.centred(), is_centred=True)

    def merged(self, members: Mask) -> Statistics:
        """See `Moments.merged`."""
        return replace(self, moments=self.moments.merged(members), is_centred=True)

    def _among_inputs(self, adjacency: Mask) -> Mask:
        """The same graph, in which each input also has the earlier ones of its variable."""
        own = np.triu(self.owners[:, None] == self.owners, 1)
        return np.asarray(adjacency[np.ix_(self.owners, self.owners)] | own)

    def shifts_are_rare(self, adjacency: Mask, constraints: Constraints) -> bool:
        inflation = np.ones(self.variables)
        if self.rows is not None:  # That of the family's least seen pair.
            inflation = (
                self.rows.inflation * (adjacency | np.eye(self.variables, dtype=bool))
            ).max(axis=0)
        return shifts_are_rare(
            self.moments,
            self._among_inputs(adjacency),
            constraints.targeted[self.owners],
            ~constraints.is_given[self.owners],
            inflation[self.owners],
        )

    def has_batch_offsets(self, adjacency: Mask, constraints: Constraints) -> bool:
        is_own = ~constraints.is_given[self.owners]
        return has_batch_offsets(self.moments, self._among_inputs(adjacency), is_own)

    def problem(
        self,
        sparsity: float,
        min_strength: float,
        common_variance: Floats | None,
        constraints: Constraints,
    ) -> AnyProblem:
        total = float(self.moments.counts.sum())
        sparsity *= math.log(self.penalised_rows) / math.log(total)
        penalty = edge_penalty(sparsity, total, min_strength)
        if (rows := self.rows) is None:
            return new_problem(self.moments, penalty, common_variance, constraints)
        edges = np.array(
            [edge_penalty(sparsity, total, min_strength * x**0.5) for x in rows.balance]
        )
        free = np.zeros((len(self.owners),) * 2, bool)
        targets = Constraints((), free, free, constraints.targeted[self.owners])
        gaussian = new_problem(self.moments, edges.min(), common_variance, targets)
        most = PROHIBITIVE_PENALTY * total
        if self.is_centred not in rows.caches:
            slots = min(_CACHED_FITS_PER_PAIR * self.variables**2, _MOST_CACHED_FITS)
            rows.caches[self.is_centred] = np.zeros((1 << slots.bit_length(), 3), np.uint64)
        seen = gaussian.rows / rows.inflation.diagonal()[self.owners, None]
        return MixedProblem(
            rules=rules_of(constraints),
            hashes=gaussian.hashes[:, : self.variables].copy(),
            most_parents=min(self.variables - 1, gaussian.most_parents),
            penalties=replace(gaussian.penalties, edge=min(penalty, most)),
            tolerance=gaussian.tolerance,
            gaussian=replace(gaussian, rows=np.ascontiguousarray(seen)),
            table=rows.table,
            correlations=rows.correlations,
            edges=edges.clip(max=most),
            inflation=rows.inflation,
            rarity=rows.rarity,
            targeted=rows.targeted,
            own_intercepts=self.is_centred,
            known=rows.caches[self.is_centred],
        )


def new_scorer(problem: AnyProblem) -> AnyScorer:
    return (
        parents.new_scorer(problem) if isinstance(problem, Problem) else mixed.new_scorer(problem)
    )


def kernel_of(scorer: AnyScorer) -> Entry:
    return parents.score_family if isinstance(scorer, parents.Scorer) else mixed.score_family


def score_parents(scorer: AnyScorer, child: int, is_parent: Mask) -> float:
    """For callers in Python. The fit is left in the scorer."""
    if is_parent.sum() > scorer.problem.most_parents:
        return math.inf
    family = is_parent.astype(np.uint8)
    return kernel_of(scorer)(scorer, child, family, family)


def gather_statistics(dataset: Dataset, order: Places, targeted: Mask) -> Statistics:
    """Of the variables in this order."""
    if dataset.is_plain:
        moments, owners = dataset.moments.reordered(order), np.arange(len(order))
        return Statistics(moments, owners, recorded_rows=dataset.dependent_rows)
    schema, environments = [dataset.schema[place] for place in order], dataset.environment_of_row
    is_discrete = any(each.is_discrete for each in schema)
    rows = even_sample(environments, MOST_ROWS if is_discrete else len(environments))
    rows = rows[environments[rows].argsort(kind="stable")]
    # (variables, rows, copies), so that a row's copies lie together.
    cells = dataset.completions.T[np.ix_(order, rows)]
    columns = cells.reshape(len(order), -1)
    levels = [_levels(each, column) for each, column in zip(schema, columns, strict=True)]
    blocks = (x.reshape(-1, *cells.shape[1:]).T for x in map(_inputs, schema, columns, levels))
    pairs = zip(blocks, schema, strict=True)
    inputs = np.vstack([less_baselines(x, own.name, dataset, rows).T for x, own in pairs])
    inputs = inputs.reshape(len(inputs), -1)
    moments = Moments.from_copies(
        inputs.reshape(len(inputs), *cells.shape[1:]).T, environments[rows]
    )
    table = _table(schema, inputs, levels, environments[rows], cells.shape[2])
    table = replace(table, weight=table.weight * dataset.row_weight)
    seen = dataset.seen_together[np.ix_(order, order)]
    inflation = np.ascontiguousarray(len(environments) / np.maximum(seen, 1))
    correlations = _whitened(moments.pooled(), table.spans)
    kept = Rows(
        table,
        correlations,
        inflation,
        _rarity(table),
        (targeted & (targeted.shape[1] > 1)).copy(),
        np.array([_balance(places) for _, places in levels]),
        cells.shape[2],
    )
    owners = np.arange(len(order)).repeat(np.diff(table.spans))
    return Statistics(moments, owners, kept, recorded_rows=dataset.dependent_rows)


def _levels(variable: Variable, column: Floats) -> tuple[Floats, Places]:
    """The values that occur, and each row's place among them. Unordered, the commonest is first."""
    if not variable.is_discrete:
        return np.empty(0), np.zeros(len(column), np.intp)
    values, firsts, places, counts = np.unique(column, True, True, True)
    if variable.kind in _KINDS:
        return values, places
    order = np.lexsort((firsts, -counts))
    return values[order], order.argsort()[places]


def _inputs(variable: Variable, column: Floats, levels: tuple[Floats, Places]) -> Floats:
    """(width, rows), centred. Indicators keep their unit, and the others are standardised."""
    if variable.kind not in _KINDS:
        inputs = 1.0 * (levels[1] == np.arange(1, max(len(levels[0]), 2))[:, None])
        return np.asarray(inputs - inputs.mean(axis=1, keepdims=True))
    (mean,), (scale,) = mean_and_scale(inputs := variable.inputs(column))
    return np.asarray((inputs.T - mean) / scale)


def _table(
    schema: Sequence[Variable],
    inputs: Floats,
    levels: Sequence[tuple[Floats, Places]],
    environments: Places,
    copies: int,
) -> Table:
    kinds = np.array([_KINDS.get(each.kind, glm.NOMINAL) for each in schema], np.int64)
    sizes = np.array([len(values) for values, _ in levels], np.int64)
    sizes[kinds == glm.NOMINAL] = sizes[kinds == glm.NOMINAL].clip(2)
    values, starts = np.zeros((2, len(schema), max(sizes.max(), 2)))
    for x, (own, places) in enumerate(levels):
        counts, values[x, : len(own)] = np.bincount(places, minlength=sizes[x]) + 0.5, own
        if kinds[x] == glm.NOMINAL:
            starts[x, : sizes[x] - 1] = np.log(counts[1:] / counts[0])
        elif kinds[x] == glm.ORDINAL:
            starts[x, 1 : sizes[x]] = logit(counts.cumsum()[:-1] / counts.sum())
        elif kinds[x] == glm.COUNT:
            starts[x, 0] = np.log(own[places].mean() + 1 / len(places))
    return Table(
        kinds=kinds,
        spans=np.append(0, np.where(kinds == glm.NOMINAL, sizes - 1, 1).cumsum()),
        inputs=np.ascontiguousarray(inputs),
        sizes=sizes,
        levels=np.array([places for _, places in levels], np.int32),
        values=values,
        starts=starts,
        environments=environments.repeat(copies).astype(np.int32),
        weight=1 / copies,
    )


def _balance(levels: Places) -> float:
    """4p(1 − p) for an event of probability p, and at most 1 for more levels or for none.

    A rare event has that share of a common one's information. Its strengths are measured against
    it, or else no number of rows could show its causes.
    """
    shares = np.bincount(levels) / len(levels)
    return min(1.0, 2 * (1 - float(shares @ shares))) or 1.0


def _rarity(table: Table) -> Floats:
    """An indicator's slope rests on its level's rows, whichever end of the edge it is at.

    So a continuous child pays for it as a discrete one does, by its information under the prior.
    """
    variances = np.square(table.inputs).mean(axis=1) / glm.PRECISION
    rows = len(table.environments) * table.weight
    return np.add.reduceat(-np.log((variances + 1 / rows).clip(max=1)), table.spans[:-1])


def _whitened(correlations: Floats, spans: Places) -> Floats:
    def whitening(start: int, stop: int) -> Floats:
        values, vectors = np.linalg.eigh(correlations[start:stop, start:stop])
        return np.asarray(vectors / np.sqrt(values.clip(_LEAST_EIGENVALUE)))

    basis = block_diag(*map(whitening, spans[:-1], spans[1:]))
    return np.asarray(basis.T @ correlations @ basis)
