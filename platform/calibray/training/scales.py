"""The coordinates in which a model learns θ, and the way back to a mean and a covariance of θ itself."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, NonNegativeInt, PositiveFloat

from calibray.inference.parameters import Parameter
from calibray.inference.statistics.posterior import Moments

# As a share of the least step between listed values. Neighbours still lie four deviations apart.
LEAST_DEVIATION = 0.25


class Scales(BaseModel, frozen=True):
    """Squared error in θ would see only its top decade, so a logarithmic parameter is learnt as u = log θ/c.

    Here c is the geometric mean of its bounds. The way back is the delta method: a mean m = c exp(u), which
    is the geometric one, and a covariance J Σ Jᵀ with J = dθ/du = m. Other parameters are learnt as they are.

    Attributes:
        logarithmic: the bounds of each logarithmic parameter, by its number.
        floors: the least deviation in u of each listed parameter. A model can get every row of such a
            parameter right, which would leave it no variance, and a density no finite loss.

    >>> scales = Scales.of([Parameter("mass", (1, 1e4), scale="log"), Parameter("angle", (0, 3))])
    >>> mean, covariance = scales.moments(np.array([0.0, 2.0]), np.full((2, 2), 0.25))
    >>> mean.tolist(), covariance.tolist()
    ([100.0, 2.0], [[2500.0, 25.0], [25.0, 0.25]])
    """

    logarithmic: dict[NonNegativeInt, tuple[PositiveFloat, PositiveFloat]] = {}
    floors: dict[NonNegativeInt, PositiveFloat] = {}

    @staticmethod
    def of(parameters: Sequence[Parameter]) -> Scales:
        """Only a stated scale counts: it is part of what a stored model is known by."""
        logarithmic = {j: each.bounds for j, each in enumerate(parameters) if each.scale == "log"}
        floors = {
            j: LEAST_DEVIATION * np.diff(np.log(each.values) if j in logarithmic else each.values).min()
            for j, each in enumerate(parameters)
            if each.values
        }
        return Scales(logarithmic=logarithmic, floors=floors)

    def centres(self, parameters: int) -> NDArray[np.float64]:
        """Each c, and 0 for a parameter that is learnt as it is."""
        return np.array([np.sqrt(self.logarithmic.get(j, 0)).prod() for j in range(parameters)])

    def least_deviations(self, parameters: int) -> NDArray[np.float64]:
        return np.array([self.floors.get(j, 0.0) for j in range(parameters)])

    def from_theta(self, theta: NDArray) -> NDArray[np.float64]:
        learnt, centres = np.array(theta, np.float64), self.centres(theta.shape[-1])
        for j in self.logarithmic:
            learnt[..., j] = np.log(learnt[..., j] / centres[j])
        return learnt

    def to_theta(self, learnt: NDArray) -> NDArray[np.float64]:
        """A model that extrapolates stops a whole range beyond the bounds, before exp can overflow."""
        theta, centres = np.array(learnt, np.float64), self.centres(learnt.shape[-1])
        for j, (low, high) in self.logarithmic.items():
            reach = 1.5 * np.log(high / low)
            theta[..., j] = centres[j] * np.exp(theta[..., j].clip(-reach, reach))
        return theta

    def moments(self, learnt: NDArray, covariance: NDArray) -> Moments:
        """Those of θ, from the mean of u, `(..., p)`, and its covariance, `(..., p, p)`."""
        mean = self.to_theta(learnt)
        slope = np.where(self.centres(mean.shape[-1]) > 0, mean, 1.0)
        return Moments(mean, slope[..., :, None] * covariance * slope[..., None, :])


LINEAR = Scales()
