"""What a network's last layer says about θ, and the loss that trains it. Heads compute in float32."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.distributions import Categorical, MixtureSameFamily, MultivariateNormal

from calibray.inference.statistics.posterior import MixtureDensity, TabulatedDensity, moments_of_mixture
from calibray.inference.statistics.protocol import Statistic
from calibray.training.predictions import Predictions
from calibray.training.scales import LINEAR, Scales

Bounds = Sequence[tuple[float, float]]


class Head(nn.Module):
    """Turns `width` numbers a row into a loss for each row, or into predictions."""

    width: int
    scales: Scales = LINEAR

    def loss(self, output: Tensor, theta: Tensor) -> Tensor:
        raise NotImplementedError

    def predict(self, output: Tensor) -> Predictions:
        raise NotImplementedError

    @property
    def score_names(self) -> Sequence[str]:
        return ()

    def scores(self, output: Tensor, theta: Tensor) -> Tensor:
        """A column for each of `score_names`, whose mean over the validation rows goes into the history."""
        return output.new_empty(len(output), 0)

    @property
    def posterior(self) -> Statistic | None:
        """The statistic that reads `Predictions.posterior`, if this head learns one."""
        return None


class BoundedHead(Head):
    """Works in units that put each parameter's bounds at ±1 on its scale, whatever the user's units are."""

    centre: Tensor
    half_range: Tensor
    geometric_centre: Tensor

    def __init__(self, bounds: Bounds, scales: Scales = LINEAR) -> None:
        super().__init__()
        self.scales = scales
        low, high = torch.tensor(scales.from_theta(np.transpose(bounds)))
        self.register_buffer("centre", (low + high) / 2)
        self.register_buffer("half_range", (high - low) / 2)
        self.register_buffer("geometric_centre", torch.tensor(scales.centres(len(bounds))), persistent=False)

    def standardised(self, theta: Tensor) -> Tensor:
        if self.scales.logarithmic:
            theta = torch.where(self.geometric_centre > 0, (theta / self.geometric_centre).log(), theta)
        return ((theta - self.centre) / self.half_range).float()


class MeanHead(BoundedHead):
    """The conditional mean, under squared error. Its variance is fitted afterwards, to held-out residuals."""

    def __init__(self, bounds: Bounds, scales: Scales = LINEAR) -> None:
        super().__init__(bounds, scales)
        self.width = len(bounds)

    def loss(self, output: Tensor, theta: Tensor) -> Tensor:
        return (output - self.standardised(theta)).square().sum(1)

    def predict(self, output: Tensor) -> Predictions:
        return Predictions(self.scales.to_theta(_array(self.centre + self.half_range * output)))


class MixtureHead(BoundedHead):
    """The posterior as a mixture of Gaussians with full covariances (Bishop, 1994), under the log loss.

    The Gaussians are learnt on the parameters' scales, and each is then carried to θ by the delta method.
    """

    floor: Tensor

    def __init__(self, bounds: Bounds, components: int, scales: Scales = LINEAR) -> None:
        super().__init__(bounds, scales)
        floor = torch.tensor(scales.least_deviations(len(bounds))) / self.half_range
        self.register_buffer("floor", floor.float(), persistent=False)
        self.components, self.parameters_count = components, len(bounds)
        self.width = components * (1 + len(bounds) + len(bounds) ** 2)

    def loss(self, output: Tensor, theta: Tensor) -> Tensor:
        logits, means, factors = self._unpack(output)
        components = MultivariateNormal(means, scale_tril=factors, validate_args=False)
        weights = Categorical(logits=logits, validate_args=False)
        return -MixtureSameFamily(weights, components, validate_args=False).log_prob(self.standardised(theta))

    def predict(self, output: Tensor) -> Predictions:
        logits, means, factors = self._unpack(output.double())
        factors = self.half_range[:, None] * factors
        parts = logits.softmax(1), self.centre + self.half_range * means, factors @ factors.mT
        weights, *components = map(_array, parts)
        posterior = MixtureDensity.pack(weights, *self.scales.moments(*components))
        return Predictions(*self.scales.moments(*moments_of_mixture(weights, *components)), posterior)

    @property
    def posterior(self) -> Statistic:
        return MixtureDensity()

    def _unpack(self, output: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        p = self.parameters_count
        logits, means, entries = output.unflatten(1, (self.components, -1)).split([1, p, p * p], 2)
        entries = entries.unflatten(2, (p, p))
        # Each row of the factor scales with its deviation, so a narrow posterior is as easy as a wide one.
        deviations = (entries.diagonal(dim1=2, dim2=3) - 1).clamp(-9, 3).exp() + self.floor
        factors = deviations[..., None] * (entries.tril(-1) + torch.eye(p, device=output.device))
        return logits[..., 0], means, factors


class DensityHead(BoundedHead):
    """The posterior of one parameter, as a log density that is linear between `knots`, under the log loss."""

    knots: Tensor

    def __init__(self, knots: NDArray[np.float64]) -> None:
        super().__init__([(knots[0], knots[-1])])
        self.width = len(knots)
        self.register_buffer("knots", torch.tensor(knots))

    def loss(self, output: Tensor, theta: Tensor) -> Tensor:
        log_density = self._log_density(output)
        right = torch.searchsorted(self.knots, theta.double().contiguous()).clamp(1, len(self.knots) - 1)
        share = ((theta - self.knots[right - 1]) / (self.knots[right] - self.knots[right - 1])).float()
        return -torch.lerp(log_density.gather(1, right - 1), log_density.gather(1, right), share)[:, 0]

    def predict(self, output: Tensor) -> Predictions:
        log_density = self._log_density(output).double()
        mass = log_density.exp() * self._widths()
        mean = mass @ self.knots
        variance = (mass * (self.knots - mean[:, None]) ** 2).sum(1)
        posterior = log_density - math.log(2 * self.half_range.item())
        return Predictions(_array(mean[:, None]), _array(variance[:, None, None]), _array(posterior))

    @property
    def posterior(self) -> Statistic:
        return TabulatedDensity(knots=tuple(self.knots.tolist()))

    def _log_density(self, logits: Tensor) -> Tensor:
        """Normalised by the trapezium rule, relative to the uniform density."""
        return logits - torch.logsumexp(logits + self._widths().log().float(), 1, keepdim=True)

    def _widths(self) -> Tensor:
        steps = self.knots.diff() / (2 * self.half_range)
        return (nn.functional.pad(steps, (0, 1)) + nn.functional.pad(steps, (1, 0))) / 2


def _array(tensor: Tensor) -> NDArray[np.float64]:
    return tensor.double().cpu().numpy()
