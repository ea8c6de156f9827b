"""Single fits, called from Python once the search is over."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicd_cli.learners.linear.refined.problem import Problem
from dicd_cli.learners.linear.refined.regression import new_regression, regress
from dicd_cli.tables.moments import Floats


class FamilyFit(NamedTuple):
    score: float
    coefficients: Floats  # (parents,), in standard units
    products: Floats  # the weighted covariances of the parents and, last, the child


class FamilyFitter:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._memory = new_regression(problem)

    def __call__(self, child: int, is_parent: NDArray[np.bool_]) -> FamilyFit:
        fit, parents = self._memory, np.flatnonzero(is_parent)
        k = len(parents)
        if k > self.problem.most_parents:
            return FamilyFit(np.inf, np.empty(0), np.empty((0, 0)))
        fit.members[:k], fit.members[k] = parents, child
        score, _ = regress(self.problem, fit, k)
        products = np.tensordot(fit.weights, fit.blocks[:, : k + 1, : k + 1], axes=1)
        return FamilyFit(score, fit.contrast[:k].copy(), products)
