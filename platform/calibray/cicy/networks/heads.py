"""From a network's outputs to Hodge numbers, and the losses that train them. Labels are not rescaled."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from calibray.training.networks.heads import Head
from calibray.training.predictions import Predictions

LEAST_DEVIATION = 0.05


class HodgeHead(Head):
    """Predicts whole numbers, and is scored by the share of each that is exactly right."""

    weights: Tensor

    def __init__(self, names: Sequence[str], weights: Sequence[float]) -> None:
        super().__init__()
        self.names = names
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float32), persistent=False)

    def numbers(self, output: Tensor) -> Tensor:
        raise NotImplementedError

    def variances(self, output: Tensor) -> Tensor:
        """A network that is sure gives whole numbers, so an output's distance from one shows its doubt.

        These only rank the matrices: the calibration sets their scale.
        """
        own = output[:, : len(self.names)]
        return (LEAST_DEVIATION + (own - own.round()).abs()).square()

    def predict(self, output: Tensor) -> Predictions:
        parts = self.numbers(output), self.variances(output).diag_embed()
        return Predictions(*(each.double().cpu().numpy() for each in parts))

    @property
    def score_names(self) -> Sequence[str]:
        return self.names

    def scores(self, output: Tensor, theta: Tensor) -> Tensor:
        return (self.numbers(output) == theta).float()


class MinerHead(HodgeHead):
    """An output for each Hodge number, then an auxiliary one for each, all under the Huber loss."""

    HUBER_DELTA = 1.5

    def __init__(self, names: Sequence[str], weights: Sequence[float]) -> None:
        super().__init__(names, weights)
        self.width = 2 * len(names)

    def loss(self, output: Tensor, theta: Tensor) -> Tensor:
        losses = F.huber_loss(output, theta.float().repeat(1, 2), reduction="none", delta=self.HUBER_DELTA)
        return (losses * self.weights.repeat(2)).sum(1)

    def numbers(self, output: Tensor) -> Tensor:
        return output[:, : len(self.names)].round()


class EquivariantHead(HodgeHead):
    """A four-fold's h22 is 2 (22 + 2 h11 + 2 h31 − h21), and has no output.

    The loss is the absolute error, rounded off near zero: rare large misses must not outweigh the last half
    unit on all other matrices.
    """

    ROUNDING = 0.3

    def __init__(self, names: Sequence[str], weights: Sequence[float]) -> None:
        super().__init__(names, weights)
        self.width = min(len(names), 3)

    def loss(self, output: Tensor, theta: Tensor) -> Tensor:
        misses = self._completed(output) - theta.float()
        return (((misses.square() + self.ROUNDING**2).sqrt() - self.ROUNDING) * self.weights).sum(1)

    def numbers(self, output: Tensor) -> Tensor:
        return self._completed(output.round().clamp(min=0))

    def variances(self, output: Tensor) -> Tensor:
        own = super().variances(output)
        if len(self.names) == self.width:
            return own
        h11, h21, h31 = own.unbind(1)
        return torch.column_stack([own, 16 * h11 + 4 * h21 + 16 * h31])

    def _completed(self, output: Tensor) -> Tensor:
        if len(self.names) == self.width:
            return output
        h11, h21, h31 = output.unbind(1)
        return torch.column_stack([output, 2 * (22 + 2 * h11 + 2 * h31 - h21)])
