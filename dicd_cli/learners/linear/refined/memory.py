"""The working memory of one regression, which the kernels cannot allocate themselves."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dicd_cli.arrays import Floats
from dicd_cli.learners.linear.refined.problem import Problem
from dicd_cli.learners.linear.refined.states import (
    Account,
    Residuals,
    new_account,
)


class Regression(NamedTuple):
    """Working memory for one fit. With k parents, places 0..k-1 are theirs and k is the child's."""

    members: NDArray[np.int64]  # (places,), the variables
    blocks: Floats  # (environments, places, places), the members' covariances
    means: Floats  # (environments, places), the members' means
    weights: Floats  # (environments,), as in the last solve
    level_weights: Floats  # (environments,), the same, but 0 where the intercept is its own
    cut_off: NDArray[np.bool_]  # (environments,), where own coefficients would all be 0
    staying: NDArray[np.bool_]  # (environments,), see `mechanisms.choose_leavers`
    factor: Floats  # (places, places), the Cholesky factor of the weighted cross-products
    contrast: Floats  # (places,), the coefficients and then -1
    gradients: Floats  # (environments, places), covariances of the members with the residual
    spare_matrix: Floats  # (places, places)
    spare_vector: Floats  # (places,)
    residuals: Residuals
    account: Account


def new_regression(problem: Problem) -> Regression:
    environments, places = len(problem.means), problem.most_parents + 1
    return Regression(
        members=np.zeros(places, np.int64),
        blocks=np.zeros((environments, places, places)),
        means=np.zeros((environments, places)),
        weights=np.zeros(environments),
        level_weights=np.zeros(environments),
        cut_off=np.zeros(environments, bool),
        staying=np.zeros(environments, bool),
        factor=np.zeros((places, places)),
        contrast=np.zeros(places),
        gradients=np.zeros((environments, places)),
        spare_matrix=np.zeros((places, places)),
        spare_vector=np.zeros(places),
        residuals=Residuals(*np.zeros((5, environments))),
        account=new_account(environments),
    )
