"""WALDO's statistic."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from calibray.errors import InputError
from calibray.inference.checks import as_numbers, as_rows, refuse_rows
from calibray.inference.statistics.protocol import Components


class WaldoRoot(BaseModel, frozen=True):
    """The square root of τ = (m − θ)ᵀ V⁻¹ (m − θ), equation 3 of Masserano et al. (2022).

    The root orders data as τ does, and is linear in θ on either side of m, so sets have exact ends.

    >>> WaldoRoot()(WaldoRoot.pack([7.0], [4.0], parameters=1), np.array([1.0]))
    array([3.])
    """

    name: Literal["waldo"] = "waldo"

    @staticmethod
    def pack(mean: ArrayLike, variance: ArrayLike, parameters: int) -> np.ndarray:
        """Checked rows of data: the mean, then the matrix that `whiteners` gives."""
        mean = as_rows(mean, "mean", parameters)
        variance = as_numbers(variance, "variance")
        shape = (len(mean), parameters, parameters)
        is_flat = parameters == 1 and variance.size == len(mean)
        if not is_flat and shape not in (variance.shape, (1, *variance.shape)):
            wanted = shape[:1] if parameters == 1 else shape
            raise InputError(f"variance has shape {variance.shape}, where the mean calls for {wanted}")
        return np.hstack([mean, whiteners(variance.reshape(shape)).reshape(len(mean), parameters**2)])

    @staticmethod
    def components(data: np.ndarray, parameters: int) -> Components:
        """The one Gaussian whose logarithm is −τ / 2."""
        matrices = data[:, parameters:].reshape(-1, 1, parameters, parameters)
        return Components(data[:, None, :parameters], matrices, np.zeros((len(data), 1)))

    @staticmethod
    def location(data: np.ndarray) -> np.ndarray:
        """With one parameter, each row's mean and one over its deviation."""
        return data

    def __call__(self, data: np.ndarray, theta: np.ndarray, /) -> np.ndarray:
        if theta.ndim == 1:
            return np.abs(data[:, 0] - theta) * data[:, 1]
        return np.sqrt(squared_distance(data, theta))


def whiteners(covariance: np.ndarray) -> np.ndarray:
    """Lower-triangular W with WᵀW = V⁻¹, for covariances shaped `(n, ..., p, p)`."""
    refuse_rows(~np.isfinite(covariance), "variance is {}, not a finite number", covariance)
    variance = np.diagonal(covariance, axis1=-2, axis2=-1)
    refuse_rows(variance <= 0, "variance is {}, but must be positive", variance)
    deviation = np.sqrt(variance)
    if covariance.shape[-1] == 1:
        return 1 / deviation[..., None]
    # Judged on the correlations, the checks do not depend on the parameters' units.
    correlation = covariance / deviation[..., :, None] / deviation[..., None, :]
    refuse_rows(np.abs(correlation - correlation.mT) > 1e-4, "the covariance is not symmetric")
    refuse_rows(np.linalg.eigvalsh(correlation) < 1e-12, "the covariance is not positive definite")
    return np.linalg.inv(np.linalg.cholesky(correlation)) / deviation[..., None, :]


def squared_distance(data: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """|W (m − θ)|², for rows of data that start with m and the flattened W."""
    parameters = theta.shape[1]
    offsets = [data[:, j] - theta[:, j] for j in range(parameters)]
    total = np.zeros(len(data))
    for i in range(parameters):
        total += sum(data[:, parameters * (i + 1) + j] * offsets[j] for j in range(i + 1)) ** 2
    return total
