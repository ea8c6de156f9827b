"""The score of one family: a variable with a set of parents."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats, Mask
from dicd_cli.learners.linear.refined.compilation import entry, kernel
from dicd_cli.learners.linear.refined.hints import IS_PARENT, Bytes, new_hint_memory, write_hints
from dicd_cli.learners.linear.refined.memory import Regression, new_regression
from dicd_cli.learners.linear.refined.problem import Problem
from dicd_cli.learners.linear.refined.regression import regress
from dicd_cli.learners.linear.refined.rules import hint_by_rules


class Scorer(NamedTuple):
    """The problem, and one thread's working memory for it."""

    problem: Problem
    fit: Regression
    hint_memory: Floats


ScoreFamily = Callable[[Scorer, int, Bytes, Bytes], float]


class FamilyFit(NamedTuple):
    score: float
    coefficients: Floats  # (parents,), in standard units
    products: Floats  # the weighted covariances of the parents and, last, the child
    changed: Mask  # (environments,), where the coefficients do not hold


def new_scorer(problem: Problem) -> Scorer:
    return Scorer(problem, new_regression(problem), new_hint_memory(problem))


def fit_family(scorer: Scorer, child: int, is_parent: Mask) -> FamilyFit:
    """`score_family` for callers in Python, with what the fit leaves in the working memory."""
    fit, k = scorer.fit, int(is_parent.sum())
    if k > scorer.problem.most_parents:
        return FamilyFit(np.inf, np.empty(0), np.empty((0, 0)), np.empty(0, bool))
    family = is_parent.astype(np.uint8)
    score = score_family(scorer, child, family, family)
    products = np.tensordot(fit.weights, fit.blocks[:, : k + 1, : k + 1], axes=1)
    changed = (fit.weights == 0) & (scorer.problem.rows[child] > 0)
    return FamilyFit(score, fit.contrast[:k].copy(), products, changed)


@entry
def score_family(scorer: Scorer, child: int, family: Bytes, hinted: Bytes) -> float:
    """Returns the score. `hinted` gets the same parents, with hints on how to improve them."""
    k = _list_members(child, family, hinted, scorer.fit.members)
    score, squares = regress(scorer.problem, scorer.fit, k)
    write_hints(scorer.problem, scorer.fit, k, squares, scorer.hint_memory, hinted)
    broken = hint_by_rules(scorer.problem.rules[child], hinted, k < scorer.problem.most_parents)
    return score + broken * scorer.problem.prices.broken_rule


@kernel
def _list_members(child: int, family: Bytes, unhinted: Bytes, members: NDArray[np.int64]) -> int:
    """members <- the parents, then the child; unhinted <- the family. Counts the parents."""
    k = 0
    for x in range(len(family)):
        unhinted[x] = family[x] & IS_PARENT
        if unhinted[x]:
            members[k] = x
            k += 1
    members[k] = child
    return k
