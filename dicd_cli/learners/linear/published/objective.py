"""Equation 14 with an L1 term, as an augmented Lagrangian.

With C_e an environment's covariance matrix and G_e = C_e (A − I), the objective is

    Σ_e tr((A − I)ᵀ G_e) / 2  +  λ Σ_e ‖A ∘ G_e‖²  +  l1 ‖A‖₁  +  α h(A)  +  ρ h(A)² / 2

where h(A) = tr exp(A ∘ A) − d is 0 exactly when A is acyclic (equation 9). G_e is the gradient
of the environment's loss L_e, so A ∘ G_e is the paper's ∂L_e(A ∘ B)/∂B at B = 1. In A, row is
cause and column is effect.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

# |a| is taken as sqrt(a² + this²), which has a gradient at 0 and differs by no more than this.
L1_SMOOTHING = 1e-4


class Point(NamedTuple):
    """The objective at one A, with the parts that its derivatives use again."""

    weights: Tensor  # (d, d), A
    loss_gradients: Tensor  # (environments, d, d), G_e
    walks: Tensor  # (d, d), exp(A ∘ A)
    cyclicity: float  # h(A)
    value: float
    least_loss: float  # of any one column, summed over the environments


@dataclass(frozen=True)
class Objective:
    covariances: Tensor  # (environments, d, d)
    l1: float
    invariance: float  # λ
    alpha: float  # α
    rho: float  # ρ
    counted: Tensor  # (environments, 1, d): 0 where a variable's loss is left out, and else 1
    required: Tensor  # (d, d): 1 for an edge that counts in h whatever its weight

    def at(self, weights: Tensor) -> Point:
        loss_gradients = (self.covariances @ weights - self.covariances) * self.counted
        walks = torch.linalg.matrix_exp(weights.square() + self.required)
        cyclicity = (walks.trace() - len(weights)).clamp(min=0)
        total = loss_gradients.sum(0)
        losses = ((weights * total).sum(0) - total.diagonal()) / 2
        value = (
            losses.sum()
            + self.invariance * invariance_penalty(weights, loss_gradients)
            + self.l1 * _magnitudes(weights).sum()
            + (self.alpha + self.rho * cyclicity / 2) * cyclicity
        )
        scalars = torch.stack([cyclicity, value, losses.min()]).tolist()  # one wait for the device
        return Point(weights, loss_gradients, walks, *scalars)

    def gradient(self, point: Point) -> Tensor:
        weights, loss_gradients = point.weights, point.loss_gradients
        terms = weights * loss_gradients
        of_penalty = 2 * (terms * loss_gradients + self.covariances @ (terms * weights))
        return (
            (loss_gradients + self.invariance * of_penalty).sum(0)
            + self.l1 * weights / _magnitudes(weights)
            + self._pressure(point) * cyclicity_gradient(point)
        )

    def curvatures(self, point: Point, columns: slice) -> Tensor:
        """(columns, d, d): a positive definite stand-in for each column's block of the Hessian.

        It is exact for the loss, Gauss-Newton for the penalty, a tangent parabola for L1, and
        diagonal for h. The term ρ ∇h ∇hᵀ, which joins the columns, is left to the caller.
        """
        weights = point.weights[:, columns].T
        counted = self.counted[:, 0, columns]
        blocks: Tensor = torch.tensordot(counted.T, self.covariances, dims=1)
        diagonal = self.l1 / _magnitudes(weights) + 2 * self._pressure(point) * point.walks[columns]
        blocks.diagonal(dim1=1, dim2=2).add_(diagonal)
        if self.invariance:
            parts = zip(self.covariances, point.loss_gradients, counted, strict=True)
            for covariance, gradients, own in parts:
                # The derivative of a ∘ g in a column a is diag(a) C + diag(g).
                jacobians = (weights * own[:, None])[:, :, None] * covariance
                jacobians.diagonal(dim1=1, dim2=2).add_(gradients[:, columns].T)
                blocks.baddbmm_(jacobians.mT, jacobians, alpha=2 * self.invariance)
        return blocks

    def _pressure(self, point: Point) -> float:
        """The objective's derivative in h."""
        return self.alpha + self.rho * point.cyclicity


def invariance_penalty(weights: Tensor, loss_gradients: Tensor) -> Tensor:
    return (weights * loss_gradients).square().sum()


def cyclicity_gradient(point: Point) -> Tensor:
    return 2 * point.weights * point.walks.T


def _magnitudes(weights: Tensor) -> Tensor:
    return (weights.square() + L1_SMOOTHING**2).sqrt()
