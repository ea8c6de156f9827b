"""Rao's score test of a variable that a fitted network does not read. It needs no further fit.

A new input c would add to the prediction a line in c, curves of c, and c times the slope of each
hidden unit. Each such term is multiplied with the residuals, once the part of c that the network's
inputs and units explain is taken out. So a mere correlate of the parents does not pass for one,
though it might mend a network that fits poorly. The scores' covariance is the sandwich estimate.

Shapes are those of `networks`, with C for candidate channels and T for terms.
"""

import numpy as np
import torch
from scipy import special
from torch import Tensor

from dicd_cli.arrays import Floats
from dicd_cli.learners.mlp.networks import TANH
from dicd_cli.learners.mlp.refined.sample import REFERENCE_ROWS, Environments

# The units' slopes are alike, so this many principal components stand for them. More gain nothing.
SLOPE_COMPONENTS = 8

# In standard deviations: where the curves bend. Together they can form a U or an S.
KNOTS = (-1.0, 0.0, 1.0)

# No network fits exactly, and with enough rows a correlate of the parents would be significant for
# the little that it mends. So beyond REFERENCE_ROWS the evidence must also exceed this much a row,
# times the share of the candidate that the parents explain, over their number plus one. Tuned.
MISFIT = 0.08

TERMS = 1 + len(KNOTS) + SLOPE_COMPONENTS

# Of the scores' total variance. A term that the others explain to within this share adds no degree
# of freedom, as do the curves of a binary variable.
_RIDGE = 1e-5


def score_statistics(
    errors: Tensor,
    envs: Environments,
    basis: Tensor,
    slopes: Tensor,
    candidates: Tensor,
    seen: Tensor,
) -> Tensor:
    """(N, C, 4): the line's χ², the other terms' χ² and degrees of freedom, and the candidate's R².

    `errors`, (N, B), is the log-likelihood's derivative in the predictions, and the weights of
    `envs` are its information. `basis` holds the inputs and the units, and `slopes` the units'
    derivatives. `candidates` and `seen` are (N, C, B).
    """
    basis = envs.centred(basis)
    weighted = envs.masked(basis)
    gram = (weighted @ basis.mT).double()
    # A ridge of one row's worth, since units may be alike and inputs padded.
    gram.diagonal(dim1=1, dim2=2).add_(envs.rows[:, None] / errors.shape[1])
    inverse = torch.linalg.inv_ex(gram)[0]

    def coefficients(values: Tensor, regressors: Tensor) -> Tensor:
        return ((values @ regressors.mT).double() @ inverse).to(basis.dtype)

    def unexplained(values: Tensor) -> Tensor:
        values = envs.centred(values)
        return values.baddbmm_(coefficients(values, weighted), basis, alpha=-1)

    errors = errors[:, None] - coefficients(errors[:, None], basis) @ weighted
    unique = unexplained(candidates)
    curves = [
        TANH.apply(2 * (candidates - k)) - TANH.apply(2 * (candidates - unique - k)) for k in KNOTS
    ]
    terms = torch.cat([unique, unexplained(torch.cat(curves, 1))], 1)

    # Each row's share of each score, as (N, C, T, B).
    shares = errors.new_empty(*candidates.shape[:2], TERMS, errors.shape[2])
    own = torch.unflatten(terms, 1, (1 + len(KNOTS), -1)).transpose(1, 2)
    torch.mul(own, (errors * seen)[:, :, None], out=shares[:, :, : 1 + len(KNOTS)])
    torch.mul(shares[:, :, :1], _components(slopes)[:, None], out=shares[:, :, 1 + len(KNOTS) :])
    scores, covariance = shares.sum(3).double(), (shares @ shares.mT).double()
    ridge = _RIDGE * covariance.diagonal(dim1=2, dim2=3).sum(2)[..., None, None] + 1e-30
    identity = torch.eye(TERMS, dtype=ridge.dtype, device=ridge.device)
    inverse = torch.linalg.inv_ex(covariance + ridge * identity)[0]
    line = scores[..., 0].square() / (covariance[..., 0, 0] + ridge[..., 0, 0])
    joint = (scores[..., None] * inverse * scores[..., None, :]).sum((2, 3))
    freedom = (inverse * covariance).sum((2, 3)) - 1
    left, whole = (envs.masked(x.square()).sum(2) for x in (unique, envs.centred(candidates)))
    return torch.stack([line, joint - line, freedom, 1 - left / whole.clamp(min=1e-30)], 2)


def _components(slopes: Tensor) -> Tensor:
    """(N, SLOPE_COMPONENTS, B), of variance 1. They are 0 where there are fewer."""
    centred = slopes - slopes.mean(2, True)
    variances, axes = torch.linalg.eigh((centred @ centred.mT).double() / slopes.shape[2])
    whitening = (axes * (variances.clamp(min=0) + 1e-6).rsqrt()[:, None]).mT.to(slopes.dtype)
    lacking = SLOPE_COMPONENTS - slopes.shape[1]  # A negative padding cuts the smallest off.
    return torch.nn.functional.pad(whitening, (0, 0, lacking, 0)) @ centred


def evidence(statistics: Floats, rows: float, parents: int) -> Floats:
    """(C,): −2 log p, from the statistics of each of a child's outputs, (outputs, C, 4).

    The line has a test of its own, since it is often all that a weak parent shows. The tests are
    independent, and are combined by Fisher's method.
    """
    line, others, freedom, explained = np.moveaxis(statistics.clip(min=0), 2, 0)
    has_others = freedom > 0.5
    total = _minus_two_log_p(line, np.ones(1)) + _minus_two_log_p(others, freedom) * has_others
    combined = _minus_two_log_p(total.sum(0), 2.0 * (1 + has_others).sum(0))
    floor = MISFIT * explained.max(0) / (parents + 1)
    return np.asarray(combined * (combined > floor * (rows - REFERENCE_ROWS)))


def _minus_two_log_p(squares: Floats, freedom: Floats) -> Floats:
    """Of a χ². Where p underflows, it goes on growing as the χ² does."""
    within = np.minimum(squares, 1000)
    return np.asarray(squares - within - 2 * np.log(special.chdtrc(freedom.clip(min=0.5), within)))
