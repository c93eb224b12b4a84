"""Statistics from a posterior: its density at θ, or the mean and covariance that WALDO needs.

The statistic is τ = −log p(θ | D). Its sets have the shape of highest-density credible regions,
but the Neyman construction moves their edges until they cover at every θ, whatever the prior.
"""

from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, field_validator

from calibray.errors import InputError
from calibray.inference.checks import as_numbers, refuse_rows
from calibray.inference.statistics.protocol import Components
from calibray.inference.statistics.waldo import squared_distance, whiteners


class Moments(NamedTuple):
    """A mean and a variance as `Waldo` takes them: `waldo.confidence_sets(*moments)`."""

    mean: np.ndarray
    variance: np.ndarray


def moments_of_draws(draws: ArrayLike) -> Moments:
    """The moments of posterior draws, shaped `(n, draws)` for one parameter or `(n, draws, p)` for several.

    Take as many draws for T′ as for real data: their noise is then part of what is calibrated.

    >>> moments_of_draws([[1.0, 2.0, 3.0]])
    Moments(mean=array([2.]), variance=array([1.]))
    """
    draws = as_numbers(draws, "draws")
    if draws.ndim not in (2, 3) or draws.shape[1] <= np.prod(draws.shape[2:]):
        raise InputError(f"draws has shape {draws.shape}: it needs (n, draws, p), with more draws than p")
    refuse_rows(~np.isfinite(draws), "a draw is {}, not a finite number", draws)
    mean = draws.mean(axis=1)
    if draws.ndim == 2:
        return Moments(mean, draws.var(axis=1, ddof=1))
    offsets = draws - mean[:, None]
    return Moments(mean, offsets.mT @ offsets / (draws.shape[1] - 1))


def moments_of_mixture(weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> Moments:
    """The moments of Gaussian mixtures, with arguments as for `MixtureDensity.pack`."""
    mean = np.einsum("nk,nkp->np", weights, means)
    offsets = means - mean[:, None]
    spread = covariances + offsets[..., :, None] * offsets[..., None, :]
    return Moments(mean, np.einsum("nk,nkpq->npq", weights, spread))


class MixtureDensity(BaseModel, frozen=True):
    """−log p(θ | D), where each row of data is a Gaussian mixture from `pack`.

    >>> data = MixtureDensity.pack([[1.0]], [[[0.0]]], [[[[1.0]]]])
    >>> MixtureDensity()(data, np.array([0.0])).round(4)  # log √(2π)
    array([0.9189])
    """

    name: Literal["mixture"] = "mixture"

    @staticmethod
    def pack(weights: ArrayLike, means: ArrayLike, covariances: ArrayLike) -> np.ndarray:
        """Flat rows from weights `(n, k)`, means `(n, k, p)` and covariances `(n, k, p, p)`.

        Each component has its mean, its whitening matrix and the logarithm of its peak density.
        """
        weights, means = as_numbers(weights, "weights"), as_numbers(means, "means")
        covariances = as_numbers(covariances, "covariances")
        if means.ndim != 3 or (weights.shape, covariances.shape) != (
            means.shape[:2],
            means.shape + means.shape[2:],
        ):
            shapes = f"{weights.shape}, {means.shape} and {covariances.shape}"
            raise InputError(f"a mixture needs shapes (n, k), (n, k, p) and (n, k, p, p), not {shapes}")
        refuse_rows(~(weights >= 0), "a weight is {}, but must not be negative", weights)
        rows, components, parameters = means.shape
        matrices = whiteners(covariances)
        peak = np.log(np.maximum(weights, np.finfo(float).tiny)) - parameters / 2 * np.log(2 * np.pi)
        peak += np.log(np.diagonal(matrices, axis1=-2, axis2=-1)).sum(axis=-1)
        parts = [means, matrices.reshape(rows, components, -1), peak[..., None]]
        return np.concatenate(parts, axis=-1).reshape(rows, -1)

    @staticmethod
    def components(data: np.ndarray, parameters: int) -> Components:
        """What `pack` put into each row."""
        width = parameters**2 + parameters + 1
        parts = data.reshape(len(data), data.shape[1] // width, width)
        matrices = parts[..., parameters:-1].reshape(*parts.shape[:2], parameters, parameters)
        return Components(parts[..., :parameters], matrices, parts[..., -1])

    def location(self, data: np.ndarray) -> np.ndarray:
        """With one parameter, each row's mean and one over its deviation."""
        means, matrices, peaks = self.components(data, 1)
        deviations = 1 / matrices[..., 0, 0]
        return _location(peaks + np.log(deviations), means[..., 0], deviations**2)

    def __call__(self, data: np.ndarray, theta: np.ndarray, /) -> np.ndarray:
        theta = theta if theta.ndim == 2 else theta[:, None]
        width = theta.shape[1] ** 2 + theta.shape[1] + 1
        if data.ndim != 2 or data.shape[1] % width:
            raise InputError(f"data of shape {data.shape} is not what MixtureDensity.pack gives for this θ")
        components = np.split(data, data.shape[1] // width, axis=1)
        logs = np.array([part[:, -1] - squared_distance(part, theta) / 2 for part in components])
        highest = logs.max(axis=0)
        return -highest - np.log(np.exp(logs - highest).sum(axis=0))


class TabulatedDensity(BaseModel, frozen=True):
    """−log p(θ | D) for one parameter, where each row of data is the log density at the `knots`.

    It is linear between knots, and constant beyond the first and the last.

    >>> TabulatedDensity(knots=[0, 1, 3])(np.array([[-1.0, -2.0, -6.0]]), np.array([2.0]))
    array([4.])
    """

    name: Literal["tabulated"] = "tabulated"
    knots: tuple[float, ...]

    @field_validator("knots")
    @classmethod
    def _ascending(cls, knots: tuple[float, ...]) -> tuple[float, ...]:
        if len(knots) < 2 or not all(low < high for low, high in pairwise(knots)):
            raise ValueError("needs two or more knots, in ascending order")
        return knots

    def location(self, data: np.ndarray) -> np.ndarray:
        """Each row's mean and one over its deviation, as if each knot held the stretch that is nearest."""
        knots = np.array(self.knots)
        edges = np.concatenate([knots[:1], (knots[1:] + knots[:-1]) / 2, knots[-1:]])
        widths = np.diff(edges)
        return _location(data + np.log(widths), edges[:-1] + widths / 2, widths**2 / 12)

    def __call__(self, data: np.ndarray, theta: np.ndarray, /) -> np.ndarray:
        if theta.ndim != 1 or data.shape[1:] != (len(self.knots),):
            raise InputError(
                f"needs one parameter and {len(self.knots)} log densities a row, not {data.shape}"
            )
        position = np.interp(theta, self.knots, np.arange(len(self.knots)))
        cell = np.minimum(position.astype(int), len(self.knots) - 2)
        rows, along = np.arange(len(data)), position - cell
        return -(1 - along) * data[rows, cell] - along * data[rows, cell + 1]


def _location(log_weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    weights = np.exp(log_weights - log_weights.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    mean = np.sum(weights * means, axis=1)
    variance = np.sum(weights * (variances + (means - mean[:, None]) ** 2), axis=1)
    return np.column_stack([mean, variance**-0.5])
