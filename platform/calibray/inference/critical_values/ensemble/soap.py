"""SOAP (Vyas et al., 2024): Adam in the eigenvectors of each weight matrix's gradient covariances.

Splines are strongly correlated, and those at a bound are rarely active. Plain Adam takes several times
as many steps to fit them.
"""

import torch
from torch import Tensor

MOMENTUM, MEMORY = 0.9, 0.98
STEPS_PER_BASIS = 40


class Soap:
    """The optimiser of one stack of independent matrices, `(members, inputs, outputs)`."""

    def __init__(self, weights: Tensor) -> None:
        members, inputs, outputs = weights.shape
        self._weights, self._steps = weights, 0
        self._mean, self._square = torch.zeros_like(weights), torch.zeros_like(weights)
        self._covariances = [weights.new_zeros(members, size, size) for size in (inputs, outputs)]
        self._bases = [each + torch.diag(each.new_ones(each.shape[1])) for each in self._covariances]

    @torch.no_grad()
    def step(self, gradient: Tensor, rate: float) -> None:
        self._steps += 1
        self._mean.lerp_(gradient, 1 - MOMENTUM)
        for covariance, factor in zip(self._covariances, (gradient, gradient.mT), strict=True):
            covariance.baddbmm_(factor, factor.mT, beta=MEMORY)
        if self._steps % STEPS_PER_BASIS == 0 or self._steps in (1, 5, 15):
            bases = [torch.linalg.eigh(each.double()).eigenvectors.float() for each in self._covariances]
            turns = [(new.mT @ old) ** 2 for new, old in zip(bases, self._bases, strict=True)]
            self._square, self._bases = turns[0] @ self._square @ turns[1].mT, bases
        left, right = self._bases
        self._square.lerp_((left.mT @ gradient @ right) ** 2, 1 - MEMORY)
        size = (self._square / (1 - MEMORY**self._steps)).sqrt() + 1e-8
        self._weights.baddbmm_(left @ (left.mT @ self._mean @ right / size), right.mT, alpha=-rate)
