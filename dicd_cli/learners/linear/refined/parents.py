"""Choosing one variable's parents by stepwise selection: forward, then backward.

A family, which is a child with its parents, is a row of one byte a variable. The lowest bit says
whether that variable is a parent. The others hold the priority of changing that, by an approximate
score change, and are 0 if the change is not worth a fit of its own.

A search meets the same families again and again, so each thread caches them. A fit depends on the
family alone, so what the cache happens to hold changes the speed and not the result.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats, Places
from dicd_cli.learners.linear.refined.algebra import (
    SINGULAR,
    add_multiple,
    centre,
    clear,
    eliminate,
    substitute,
)
from dicd_cli.learners.linear.refined.kernels import (
    LANES,
    Bound,
    Entry,
    Record,
    call,
    kernel,
    load,
    padded,
    repeat,
    store,
)
from dicd_cli.learners.linear.refined.score import (
    FORBIDDEN,
    FREE,
    REQUIRED,
    SMALLEST_VARIANCE,
    Bytes,
    Problem,
    Regression,
    new_regression,
    regress,
)

IS_PARENT = 1

# In a mask of the variables that may be parents. As a bit mask it keeps the whole of a priority.
ALLOWED = 0xFF

# Of the 127 priorities, removals take the lowest: a set grows first, then shrinks.
REMOVAL_RANKS, ADDITION_RANKS = 27, 100
TOP_PRIORITY = 2 * (REMOVAL_RANKS + ADDITION_RANKS)

# Tuned, for speed against missed edges. A change is fitted if its approximate gain is within this
# factor of the penalty: a new fit also changes the weights and states, which the estimate cannot.
SLACK = 0.6

# Only the first parents need a look at each environment. Once they are in, an environment whose
# mechanism differs has its own coefficients, and does not mask the others.
FEW_PARENTS = 4

# The size of each thread's cache. A small graph has few families, and needs less.
CACHE_BYTES = 1 << 25
CACHED_FAMILIES_PER_PAIR = 256


@dataclass(frozen=True, eq=False)
class Scorer(Record):
    """The problem, and one thread's working memory for it."""

    problem: Problem
    fit: Regression
    products: Floats  # (members of the largest family + 2 for sums, variables)
    offsets: Floats  # (environments, variables), like the fit's


@dataclass(frozen=True, eq=False)
class Families(Record):
    rows: Bytes  # (families, variables)
    keys: NDArray[np.uint64]  # the exclusive or of the members' hashes, or 0 if not scored yet
    scores: Floats

    def among(self, places: Places) -> "Families":
        return Families(self.rows[places], self.keys[places], self.scores[places])


@dataclass(frozen=True, eq=False)
class Chooser(Record):
    """What one thread needs to choose parents, by any score."""

    score: Bound  # like `score_family`, with its own scorer
    cache: Families
    hashes: NDArray[np.uint64]  # these two are the problem's
    tolerance: float


def new_scorer(problem: Problem) -> Scorer:
    products = padded(problem.most_parents + 3, len(problem.rows))
    return Scorer(problem, new_regression(problem), products, padded(*problem.means.shape))


def new_families(count: int, variables: int) -> Families:
    rows = np.zeros((count, variables), np.uint8)
    return Families(rows, np.zeros(count, np.uint64), np.zeros(count))


def new_cache(variables: int) -> Families:
    """A family is kept at its key modulo the size, until another one displaces it."""
    wanted = min(CACHE_BYTES // variables, CACHED_FAMILIES_PER_PAIR * variables**2)
    return new_families(2 ** (wanted.bit_length() - 1), variables)


@kernel
def choose(chooser: Chooser, child: int, allowed: Bytes, families: Families, place: int) -> None:
    """Drop the family's parents that are not allowed, then try its changes by their priority."""
    family, hashes, cache = families.rows[place], chooser.hashes, chooser.cache
    key, change, last_slot = families.keys[place], -1, len(cache.keys) - 1
    if key == 0 or _has_forbidden_parent(family, allowed):
        key = hashes[0, child]
        for x in range(len(family)):
            family[x] &= allowed[x] & IS_PARENT
            if family[x]:
                key ^= hashes[1, x]
    else:
        change = _next_change(family, allowed)
        if change < 0:
            return
    while True:
        if change >= 0:
            family[change] = ~family[change] & IS_PARENT
            key = families.keys[place] ^ hashes[1, change]
        slot = int(np.int64(key)) & last_slot
        if cache.keys[slot] != key:
            cache.scores[slot] = call(chooser.score, child, family, cache.rows[slot])
            cache.keys[slot] = key
        if change < 0 or cache.scores[slot] < families.scores[place] - chooser.tolerance:
            copy_family(cache, slot, families, place)
        else:
            # Undo the change, and clear its priority both here and in the cache.
            family[change] ^= IS_PARENT
            slot = int(np.int64(families.keys[place])) & last_slot
            if cache.keys[slot] == families.keys[place]:
                cache.rows[slot, change] &= IS_PARENT
        change = _next_change(family, allowed)
        if change < 0:
            return


@kernel
def is_settled(families: Families, place: int, allowed: Bytes) -> bool:
    """Whether `choose` would have nothing to drop or to try."""
    family, found = families.rows[place], np.uint8(0)
    for x in range(len(family)):
        found = np.uint8(found | (family[x] & (allowed[x] ^ IS_PARENT)))
    return bool(families.keys[place] != 0 and found == 0)


@kernel
def copy_family(source: Families, source_place: int, target: Families, target_place: int) -> None:
    original, copy = source.rows[source_place], target.rows[target_place]
    for x in range(len(copy)):
        copy[x] = original[x]
    target.keys[target_place] = source.keys[source_place]
    target.scores[target_place] = source.scores[source_place]


@kernel
def _has_forbidden_parent(family: Bytes, allowed: Bytes) -> bool:
    found = np.uint8(0)
    for x in range(len(family)):
        found = np.uint8(found | (family[x] & ~allowed[x]))
    return bool(found & IS_PARENT)


@kernel
def _next_change(family: Bytes, allowed: Bytes) -> int:
    """The allowed variable with the highest priority, or -1."""
    highest = np.uint8(0)
    for x in range(len(family)):
        highest = max(highest, np.uint8(family[x] & allowed[x]))
    if highest > IS_PARENT:
        for x in range(len(family)):
            if family[x] & allowed[x] == highest:
                return x
    return -1


@Entry
def score_family(scorer: Scorer, child: int, family: Bytes, ranked: Bytes) -> float:
    """Returns the score. `ranked` gets the same parents, with the priority of each change."""
    problem, fit = scorer.problem, scorer.fit
    k = 0
    for x in range(len(family)):
        ranked[x] = family[x] & IS_PARENT
        if ranked[x]:
            fit.members[k] = x
            k += 1
    fit.members[k] = child
    score, squares = regress(problem, fit, k)
    _rank_changes(scorer, k, squares, ranked)
    violations = apply_rules(problem.rules[child], ranked, k < problem.most_parents)
    return score + violations * problem.penalties.violation


@kernel
def apply_rules(rules: Bytes, family: Bytes, has_room: bool) -> int:
    """Count the violations. A change that ends one goes first, and one that makes one never.

    So a search that starts within the constraints stays there, and any other is led back.
    """
    violations = 0
    for x in range(len(family)):
        if rules[x] != FREE:
            family[x] &= IS_PARENT
            if rules[x] == (FORBIDDEN if family[x] else REQUIRED):
                violations += 1
                if family[x] or has_room:
                    family[x] |= TOP_PRIORITY
    return violations


@kernel
def _rank_changes(scorer: Scorer, k: int, squares: float, family: Bytes) -> None:
    """Give a priority to every single change to `family`, whose k parents were just fitted.

    With the environments' weights held fixed, one forward substitution gives the change in the
    residual sum of squares for all of them.
    """
    problem, fit, products = scorer.problem, scorer.fit, scorer.products
    child, totals, explained = fit.members[k], products[k + 1], products[k + 2]
    _weighted_products(scorer, k)
    # With a unit vector in a parent's column, the same substitution gives its coefficient and
    # its diagonal entry of the inverse.
    for a in range(k + 1):
        for b in range(k):
            products[a, fit.members[b]] = a == b
    substitute(fit.factor, products, k, explained, len(family))
    eliminate(fit.factor, products, k, 0, len(family))  # The residual's cross-products.

    rows, own_mechanisms = 0.0, 0
    for e in range(len(fit.weights)):
        if fit.weights[e]:
            rows += problem.rows[child, e]
        elif problem.rows[child, e]:
            own_mechanisms += 1
    # The penalties, as shares of the residual sum of squares.
    edge, parameter = problem.penalties.edge, problem.penalties.parameter
    least_to_add = -math.expm1(-SLACK * edge / rows)
    most_to_remove = math.expm1((edge + own_mechanisms * parameter) / SLACK / rows)

    has_room = k < problem.most_parents
    for x in range(len(family)):
        gain = products[k, x] ** 2 / squares
        left = totals[x] - explained[x]
        if family[x]:
            if gain <= most_to_remove * explained[x]:
                loss = gain / (most_to_remove * explained[x]) if explained[x] else 0.0
                family[x] += 2 * (REMOVAL_RANKS - int((REMOVAL_RANKS - 1) * math.sqrt(loss)))
        elif gain > least_to_add * left and left > SINGULAR * totals[x] and has_room:
            family[x] = addition_priority(gain / left)
    if has_room and k < FEW_PARENTS and len(fit.weights) > 1:
        _rank_by_environment(problem, fit, k, products, family)
    family[child] = 0


@kernel
def addition_priority(explained_share: float) -> int:
    # The fourth root spreads the ranks over weak and strong effects alike.
    spread = math.sqrt(math.sqrt(min(explained_share, 1.0)))
    return 2 * (REMOVAL_RANKS + 1 + int((ADDITION_RANKS - 1) * spread))


@kernel
def _rank_by_environment(
    problem: Problem, fit: Regression, k: int, spare: Floats, family: Bytes
) -> None:
    """Rank the parents that gain only if some environment takes its own coefficients.

    An intervention that holds the child nearly still outweighs all other environments, and hides
    every parent from the shared estimate. So sum the evidence of each environment by itself.
    """
    size, rows = len(family), problem.rows[fit.members[k]]
    gains, products = spare[0], spare[1]
    clear(gains, size)
    total = 0.0
    for e in range(len(rows)):
        clear(products, size)
        for a in range(k + 1):
            add_multiple(products, fit.contrast[a], problem.covariances[e, fit.members[a]], size)
        weight = rows[e] / fit.residuals.variances[e]
        for x in range(size):
            gains[x] += weight * products[x] ** 2 / (problem.variances[e, x] + SMALLEST_VARIANCE)
        total += rows[e]
    penalty = problem.penalties.edge + (k + 1) * problem.penalties.parameter
    for x in range(size):
        # By chance alone, each environment gains 1.
        if family[x] == 0 and gains[x] > len(rows) + penalty:
            family[x] = addition_priority(gains[x] / total)


@kernel
def _weighted_products(scorer: Scorer, k: int) -> None:
    """Rows 0..k <- each member's cross-products with all variables; row k+1 <- their squares."""
    problem, fit, offsets = scorer.problem, scorer.fit, scorer.offsets
    variables, environments = len(problem.rows), len(fit.weights)
    centre(problem.means, fit.mean_weights, offsets, variables)
    for x in range(0, variables, LANES):
        squares = repeat(0.0)
        for e in range(environments):
            squares += fit.weights[e] * load(problem.variances[e], x)
            squares += fit.mean_weights[e] * load(offsets[e], x) * load(offsets[e], x)
        store(scorer.products[k + 1], x, squares)
    last = max(variables - LANES, 0)  # The covariances are too large to copy, and so not padded.
    for a in range(k + 1):
        member = fit.members[a]
        for start in range(0, variables, LANES):
            x, within, between = min(start, last), repeat(0.0), repeat(0.0)
            for e in range(environments):
                within += fit.weights[e] * load(problem.covariances[e, member], x)
                between += fit.mean_weights[e] * fit.offsets[e, a] * load(offsets[e], x)
            store(scorer.products[a], x, within + between)
