"""What a test statistic is."""

from typing import NamedTuple, Protocol

import numpy as np

from calibray.errors import InputError
from calibray.inference.checks import as_numbers

# Infinite values keep their order, and stay safe to interpolate.
VAST = 1e150


class Statistic(Protocol):
    """Any function of rows of data and of θ that is larger the worse θ explains the data.

    `data` has a row for each observation. `theta` has as many, and is shaped `(n,)` for one parameter
    and `(n, p)` for several. The result has one number per row, which depends on that row alone.
    """

    def __call__(self, data: np.ndarray, theta: np.ndarray, /) -> np.ndarray: ...


class Components(NamedTuple):
    """The k Gaussians that a built-in statistic is made of, which tell where its sets lie.

    Attributes:
        means: shaped `(n, k, p)`.
        whiteners: W with WᵀW = V⁻¹, shaped `(n, k, p, p)`.
        peaks: the logarithm of each one's highest density, shaped `(n, k)`.
    """

    means: np.ndarray
    whiteners: np.ndarray
    peaks: np.ndarray


def evaluate(statistic: Statistic, data: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """The statistic of each row at one point `(p,)`, or at a point of its own `(n, p)`."""
    theta = np.broadcast_to(theta, (len(data), theta.shape[-1]))
    values = as_numbers(statistic(data, theta[:, 0] if theta.shape[1] == 1 else theta), "the statistic")
    if values.shape != (len(data),):
        raise InputError(
            f"the statistic must give one number for each of {len(data)} rows, not {values.shape}"
        )
    if len(values) and not -VAST <= values.min() <= values.max() <= VAST:
        if np.isnan(values).any():
            raise InputError(f"the statistic is NaN at θ = {theta[np.isnan(values).argmax()].tolist()}")
        return values.clip(-VAST, VAST)
    return values
