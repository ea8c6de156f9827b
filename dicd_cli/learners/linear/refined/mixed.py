"""The score of a family in a table with discrete variables or gaps. Lower is better.

A continuous child has the Gaussian score of its parents' inputs, and a discrete one that of its
generalised linear model. Where all of a family are discrete, a full table of probabilities may
score better, since it has their interactions. Changes are ranked by partial correlations, which
need no rows.

With gaps, the likelihood is the mean over imputed copies. If a share s of the rows has both ends of
an edge, chance gains 1 / s times what it would on complete rows, so the penalty is 1 / s times as
large. That is the same either way round, so gaps direct no arrow.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats, Mask
from dicd_cli.learners.linear.refined import glm, parents
from dicd_cli.learners.linear.refined.algebra import (
    add_multiple,
    clear,
)
from dicd_cli.learners.linear.refined.glm import CONTINUOUS, COUNT, Glm, Shape, Table
from dicd_cli.learners.linear.refined.kernels import Bound, Entry, Record, call, kernel
from dicd_cli.learners.linear.refined.parents import IS_PARENT, Scorer
from dicd_cli.learners.linear.refined.score import Bytes, Integers, Penalties, Problem

# The Dirichlet prior of each cell of a table. It is under Jeffreys' 1/2, since real tables have
# many probabilities near 0 or 1.
CELL_PRIOR = 0.25
MOST_CELLS = 1 << 18

# Tuned, for speed against missed edges. A parent of a discrete variable is fitted if its
# approximate gain reaches this share of the edge penalty, and so much for each further parameter.
SLACK, GAIN_PER_PARAMETER = 0.6, 3.0

OUT_OF_REACH = 1 / 8  # of a violation's penalty, and still more than any fit gains

_NULL_VARIANCE = 1e-9
_LEAST_REMOVAL = IS_PARENT + 2


@dataclass(frozen=True, eq=False)
class MixedProblem(Record):
    """All that the search is given. The first five are as in `Problem`, by variable."""

    rules: Bytes
    hashes: NDArray[np.uint64]
    most_parents: int
    penalties: Penalties
    tolerance: float
    gaussian: Problem  # of the inputs, with a child's rows divided by its own inflation
    table: Table
    correlations: Floats  # (inputs, inputs), within environments; a variable's own are uncorrelated
    edges: Floats  # (variables,); an edge has the lower penalty of its two ends
    inflation: Floats  # (variables, variables), all rows over those in which both were seen
    rarity: Floats  # (variables,), by how much less than the BIC its inputs are penalised
    targeted: Mask  # (variables, environments); a discrete variable is not modelled there
    own_intercepts: bool  # whether every environment must have them
    known: NDArray[np.uint64]  # (slots, 3), the threads' cache of fits on rows


@dataclass(frozen=True, eq=False)
class MixedScorer(Record):
    """The problem, and one thread's working memory for it."""

    problem: MixedProblem
    gaussian: Scorer
    score_gaussian: Bound
    glm: Glm
    family: Bytes  # (inputs,)
    factor: Floats  # (inputs, inputs)
    cells: NDArray[np.int32]  # (rows,), each row's cell of a contingency table
    tally: Floats  # (MOST_CELLS,), all 0 between uses
    deviance: Floats  # (1,), of the last discrete child


def new_scorer(problem: MixedProblem) -> MixedScorer:
    gaussian, table = parents.new_scorer(problem.gaussian), problem.table
    family = np.zeros(len(table.inputs), np.uint8)
    return MixedScorer(
        problem=problem,
        gaussian=gaussian,
        score_gaussian=parents.score_family.bind(gaussian, 0, family, family),
        glm=glm.new_glm(table),
        family=family,
        factor=np.zeros((len(family), len(family))),
        cells=np.zeros(len(table.environments), np.int32),
        tally=np.zeros(MOST_CELLS),
        deviance=np.zeros(1),
    )


@Entry
def score_family(scorer: MixedScorer, child: int, family: Bytes, ranked: Bytes) -> float:
    """Returns the score. `ranked` gets the same parents, with the priority of each change."""
    problem, table = scorer.problem, scorer.problem.table
    charged, parameter = problem.gaussian.penalties.edge, problem.penalties.parameter / 2
    is_gaussian, own = table.kinds[child] == CONTINUOUS, problem.inflation[child, child]
    width, score = table.spans[child + 1] - table.spans[child], 0.0
    inputs, count = 0, 0
    for x in range(len(family)):
        ranked[x] = _LEAST_REMOVAL * (family[x] & IS_PARENT)
        for a in range(table.spans[x], table.spans[x + 1]):
            scorer.family[a], scorer.glm.members[inputs] = ranked[x] & IS_PARENT, a
            inputs += ranked[x] & IS_PARENT
        if ranked[x]:
            # The whole penalty, less what the fit itself will charge.
            size, count = width * (table.spans[x + 1] - table.spans[x]), count + 1
            edge = min(problem.edges[child], problem.edges[x])
            score += problem.inflation[child, x] * (edge + (size - 1) * parameter)
            score -= size * (own * charged if is_gaussian else parameter)
            score -= problem.rarity[x] if is_gaussian else 0.0

    shape = glm.shape_of(table, child, inputs, inputs)
    if inputs > problem.gaussian.most_parents:
        score = _out_of_reach(problem, inputs)
    elif is_gaussian:
        place = table.spans[child]
        score += own * call(scorer.score_gaussian, place, scorer.family, scorer.family)
        for x in range(len(family)):
            for a in range(table.spans[x], table.spans[x + 1]):
                ranked[x] = max(ranked[x], scorer.family[a])
    else:
        score += _cached_score(scorer, shape, ranked)
        _rank_additions(problem, scorer.glm.members, shape, scorer.factor, ranked)
    violations = parents.apply_rules(problem.rules[child], ranked, count < problem.most_parents)
    return score + violations * problem.penalties.violation


@kernel
def _out_of_reach(problem: MixedProblem, inputs: int) -> float:
    """For a family that is too large to fit. It falls as parents go."""
    return OUT_OF_REACH * problem.penalties.violation * (1 + inputs / len(problem.correlations))


@kernel
def _cached_score(scorer: MixedScorer, shape: Shape, family: Bytes) -> float:
    """A slot's key is mixed with its values, so one that two threads wrote at once is a miss."""
    problem, table, hashes = scorer.problem, scorer.problem.table, scorer.problem.gaussian.hashes
    key = hashes[0, shape.child]
    for a in range(shape.inputs):
        key ^= hashes[1, scorer.glm.members[a]]
    slot = problem.known[int(np.int64(key)) & (len(problem.known) - 1)]
    check, score, deviance = slot[0], slot[1], slot[2]
    if check ^ score ^ deviance != key:
        rows, cells = _gather(table, shape.child, family, problem.targeted[shape.child], scorer)
        found = _fit(scorer, glm.shape_of(table, shape.child, shape.inputs, rows), cells)
        score, deviance = np.float64(found[0]).view(np.uint64), np.float64(found[1]).view(np.uint64)
        slot[0], slot[1], slot[2] = key ^ score ^ deviance, score, deviance
    scorer.deviance[0] = np.uint64(deviance).view(np.float64)
    return float(np.uint64(score).view(np.float64))


@kernel
def _gather(
    table: Table, child: int, family: Bytes, targeted: Mask, scorer: MixedScorer
) -> tuple[int, int]:
    """The rows to fit: one for each cell, if the family has a contingency table.

    Returns their number, and that of an environment's cells, which is 0 without a table.
    """
    cells, size = scorer.cells, table.sizes[child]
    for x in range(len(family)):
        if family[x]:
            size = min(size * table.sizes[x], MOST_CELLS + 1)
    size *= size * len(targeted) <= MOST_CELLS
    if size:
        for i in range(len(cells)):
            cells[i] = table.environments[i]
        for x in range(len(family) + 1):
            if x == len(family) or family[x]:
                member = x if x < len(family) else child
                levels, factor = table.levels[member], np.int32(table.sizes[member])
                for i in range(len(cells)):
                    cells[i] = cells[i] * factor + levels[i]
        for i in range(len(cells)):
            scorer.tally[cells[i]] += table.weight
    rows = 0
    for i in range(len(cells)):
        weight = scorer.tally[cells[i]] if size else table.weight
        if weight:
            scorer.tally[cells[i]] = 0.0
            scorer.glm.rows[rows], scorer.glm.weights[rows] = i, weight
            rows += not targeted[table.environments[i]]
    return rows, size


@kernel
def _fit(scorer: MixedScorer, shape: Shape, cells: int) -> tuple[float, float]:
    """The best score with shared intercepts or own ones, and its deviance."""
    problem, table = scorer.problem, scorer.problem.table
    best, deviance = _out_of_reach(problem, shape.inputs), 0.0
    has_several, has_room = len(problem.targeted[0]) > 1, shape.parameters <= glm.MOST_PARAMETERS
    if has_room:
        glm.start(table, scorer.glm, shape)
    for own in range(int(problem.own_intercepts and has_several), 1 + has_several):
        if cells and table.kinds[shape.child] != COUNT:
            levels, among = table.sizes[shape.child], MOST_CELLS if own else cells
            found = _table_score(scorer.cells, scorer.glm, shape, levels, among, scorer.tally)
            if found[0] < best:
                best, deviance = found
        if not has_room:
            continue
        precision = glm.SHIFT_PRECISION if own else glm.NO_SHIFTS
        score, occam, its_deviance = glm.maximise(table, scorer.glm, shape, precision, best)
        score += (problem.inflation[shape.child, shape.child] - 1) * occam
        if score < best:
            best, deviance = score, its_deviance
    return best, deviance


@kernel
def _table_score(
    cells: NDArray[np.int32], fit: Glm, shape: Shape, levels: int, among: int, tally: Floats
) -> tuple[float, float]:
    """The Bayesian Dirichlet score and the deviance. Cells that are `among` apart are one."""
    score, deviance = 0.0, 0.0
    # The cells count for the likelihood, and the totals of the parents' configurations against it.
    for side in range(2):
        merged, sign = levels**side, 4.0 * side - 2
        prior = CELL_PRIOR * merged
        for i in range(shape.rows):
            tally[cells[fit.rows[i]] % among // merged] += fit.weights[i]
        for i in range(shape.rows):
            cell = cells[fit.rows[i]] % among // merged
            count = tally[cell]
            if count:
                score += sign * (math.lgamma(count + prior) - math.lgamma(prior))
                deviance += sign * count * math.log(count)
                tally[cell] = 0.0
    return score, deviance


@kernel
def _rank_additions(
    problem: MixedProblem, members: Integers, shape: Shape, factor: Floats, family: Bytes
) -> None:
    """By the sum of the squared partial correlations between two variables' inputs."""
    spans, correlations, child = problem.table.spans, problem.correlations, shape.child
    width, size = spans[child + 1] - spans[child], len(correlations)
    # Rows of the Cholesky factor, for the parents' inputs and then the child's.
    for a in range(shape.inputs + width):
        member, row = members[a] if a < shape.inputs else spans[child] + a - shape.inputs, factor[a]
        clear(row, size)
        add_multiple(row, 1.0, correlations[member], size)
        for b in range(a):
            add_multiple(row, -factor[b, member], factor[b], size)
        scale = 1 / math.sqrt(row[member]) if row[member] > _NULL_VARIANCE else 0.0
        for i in range(size):
            row[i] *= scale
    rows = len(problem.table.environments) * problem.table.weight
    for x in range(len(family)):
        share, parameters = 0.0, width * (spans[x + 1] - spans[x])
        for i in range(spans[x], spans[x + 1]):
            left, explained = 1.0, 0.0
            for a in range(shape.inputs):
                left -= factor[a, i] ** 2
            for a in range(shape.inputs, shape.inputs + width):
                explained += factor[a, i] ** 2
            share += explained / left if left > _NULL_VARIANCE else 0.0
        edge = min(problem.edges[child], problem.edges[x])
        least = SLACK * edge + GAIN_PER_PARAMETER * (parameters - 1)
        if not family[x] and x != child and share * rows > least * problem.inflation[child, x]:
            family[x] = parents.addition_priority(share / width)
