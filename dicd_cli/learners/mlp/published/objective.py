"""Equation 19 with its L1 and L2 terms, as an augmented Lagrangian.

With A the first layers, θ all weights, and W[j, i] the length of the weights from variable j in
the network of variable i (equation 5), the objective is

    Σ_e L_e  +  λ × penalty  +  l1 ‖A‖₁  +  l2 ‖θ‖² / 2  +  α h(W)  +  ρ h(W)² / 2

where L_e is half the mean squared error in environment e, and h(W) = tr exp(W ∘ W) − d.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dicd_cli.graph.constraints import Constraints
from dicd_cli.learners.mlp.cycles import walks
from dicd_cli.learners.mlp.networks import SIGMOID, Architecture, Workspace
from dicd_cli.learners.mlp.penalty import penalty_gradient
from dicd_cli.learners.mlp.published.batches import Batches
from dicd_cli.learners.mlp.settings import PublishedMlpSettings

# A cycle of k edges is then undercounted by a share of about k² / 2¹³.
SQUARINGS = 12

# Of the first layer's sums at the start.
START_SPREAD = 0.1

# h is exponential in W, so neither a tiny unit nor a wide group may take large steps in it.
LEAST_INPUT_SCALE = 0.5


class Objective:
    def __init__(
        self,
        batches: Batches,
        widths: Sequence[int],
        constraints: Constraints,
        settings: PublishedMlpSettings,
    ) -> None:
        """`widths` are the variables' numbers of columns."""
        self._batches, self._settings = batches, settings
        device = batches.input_scales().device
        self.architecture = Architecture(
            len(widths), 1 + sum(widths), settings.hidden, SIGMOID, max(widths)
        )
        self.parameters = self.architecture.zeros(device)
        self._first = self.architecture.layers(self.parameters).first
        self._workspace = Workspace(self.architecture, self.parameters, batches.rows)
        self._first_slopes = self.architecture.layers(self._workspace.gradient).first
        # (K, d): 1 where an input is a column of the variable
        belongs = np.vstack([np.zeros(len(widths)), np.repeat(np.eye(len(widths)), widths, 0)])
        self._belongs = torch.as_tensor(belongs, device=device)
        self._required = torch.as_tensor(constraints.required.T).to(self._belongs)
        barred = torch.as_tensor(~constraints.allowed.T).to(self._belongs) @ self._belongs.T

        self._is_weight = torch.zeros_like(self.parameters)
        marks = self.architecture.layers(self._is_weight)
        for weights in (marks.first[:, :, 1:], *(each for each, _ in marks.middle), marks.last):
            weights.fill_(1)
        self._is_input_weight = marks.first

        # The natural size of each parameter in raw units, and 0 for one that must stay 0.
        self._scales = torch.ones_like(self.parameters)
        scales = self.architecture.layers(self._scales)
        crowds = (self._belongs @ self._belongs.sum(0)).clamp(min=1).sqrt()
        input_scales = batches.input_scales().clamp(min=LEAST_INPUT_SCALE) * crowds
        scales.first.copy_((1 - barred)[:, None] / input_scales)
        scales.last.copy_(batches.output_scales())
        scales.intercepts.copy_(batches.output_scales())

        draws = np.random.default_rng(settings.seed).standard_normal(len(self.parameters))
        self.parameters.copy_(
            torch.as_tensor(draws, device=device) * self._scales * self._is_weight
        )
        start = self.architecture.layers(self.parameters)
        start.first.mul_(START_SPREAD / sum(widths) ** 0.5)
        start.last.div_(settings.hidden[-1] ** 0.5)

    def squared_sizes(self) -> Tensor:
        """W ∘ W, transposed: by effect and cause."""
        return self._first.square().sum(1).double() @ self._belongs

    def cyclicity(self) -> float:
        return float(self._walks().trace())

    def _walks(self) -> Tensor:
        """A required edge counts in h whatever its weights."""
        return walks(self.squared_sizes() + self._required, SQUARINGS)

    def step_sizes(self, stiffness: Tensor) -> Tensor:
        """Each parameter's natural size, or less for a weight that would close a cycle.

        Adam shakes a weight by the size of its step. Times ρ, the cycles that this opens would
        press every edge to 0, so such steps shrink until ρ h² stays bounded.
        """
        paths = self._walks().T @ self._belongs.T
        sizes = self._scales.clone()
        damping = (1 + stiffness * paths.square()) ** -0.25
        self.architecture.layers(sizes).first.mul_(damping[:, None].float())
        return sizes

    def gradient(
        self, rows: Tensor, invariance: Tensor | None, multiplier: Tensor, stiffness: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The objective's gradient on these rows, and Σ_e L_e. None stands for λ = 0."""
        batches, settings = self._batches, self._settings
        batch = batches.batch(rows)
        residuals = self._workspace.add_outputs(batch.inputs, batch.membership, -batch.targets)
        errors = residuals * batch.weights * batches.loss_factor
        self._workspace.backward(batch.inputs, batch.membership, errors)
        gradient = self._workspace.gradient
        gradient.addcmul_(self.parameters, self._is_weight, value=settings.l2)
        self._first_slopes.addcmul_(self._first.sign(), self._is_input_weight, value=settings.l1)

        paths = self._walks()
        pressure = 2 * (multiplier + stiffness * paths.diagonal().sum()) * paths.T @ self._belongs.T
        self._first_slopes.addcmul_(self._first, pressure[:, None].float())
        if invariance is not None:
            factor = invariance.float() * batches.penalty_factor
            gradient += penalty_gradient(self.architecture, self.parameters, batch, factor)
        return gradient, (errors * residuals).sum() / 2
