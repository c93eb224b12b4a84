"""A mean and a covariance from ordinary regressors: lines 3 and 4 of the WALDO paper's Algorithm 1.

The variance is a regression of squared residuals. Residuals on the rows that a model was fitted to are too
small, so each row's residual comes from a model that did not see it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from calibray.errors import InputError
from calibray.inference.sharing import Mapper
from calibray.inference.statistics.posterior import Moments
from calibray.training.scales import LINEAR, Scales

# No variance falls below this share of the mean squared residual.
VARIANCE_FLOOR = 1e-3


class Regressor(Protocol):
    def predict(self, x: Any) -> Any: ...


Fit = Callable[[Any, NDArray[np.float64]], Regressor]
"""Fits a new regressor to inputs and one target."""


@dataclass(frozen=True)
class Spread:
    """The covariance of θ about a predicted mean.

    Each parameter has a variance of its own, and their correlation is that of all standardised residuals,
    which keeps every covariance positive definite.

    Attributes:
        regressors: for each parameter, of the squared residual in units of `scale`.
        scale: each parameter's mean squared residual.
        scales: the coordinates in which the residuals were taken.
    """

    regressors: Sequence[Regressor]
    scale: NDArray[np.float64]
    correlation: NDArray[np.float64]
    scales: Scales = LINEAR

    def moments(self, x: Any, learnt: NDArray[np.float64]) -> Moments:
        """Those of θ, from the mean as it was learnt."""
        deviation = np.sqrt(self.scale * _relative_variance(self.regressors, x))
        return self.scales.moments(learnt, deviation[:, :, None] * self.correlation * deviation[:, None, :])


@dataclass(frozen=True)
class MomentRegressors:
    means: Sequence[Regressor]
    spread: Spread

    def predict(self, x: Any) -> Moments:
        """The mean `(n, p)` and the covariance `(n, p, p)`."""
        return self.spread.moments(x, _columns(self.means, x))


def fit_moments(
    x: Any,
    theta: NDArray[np.float64],
    fit_mean: Fit,
    fit_variance: Fit,
    folds: int = 3,
    seed: int = 0,
    mapper: Mapper = map,
    scales: Scales = LINEAR,
) -> MomentRegressors:
    """Fit the mean of `theta`, shaped `(n, p)`, to all rows, and its variance to cross-fitted residuals.

    `x` is anything with a row for each θ that a Boolean mask can index, such as an array or a data frame.
    """
    theta = scales.from_theta(theta)
    rows, parameters = theta.shape
    if rows < 2 * folds:
        raise InputError(f"{rows} training rows are too few: {folds}-fold cross-fitting needs {2 * folds}")
    fold_of = np.random.default_rng(seed).permutation(rows) % folds
    # No row is in the last fold, so leaving that one out fits to all of them.
    items = [(parameter, fold) for fold in range(folds, -1, -1) for parameter in range(parameters)]
    fitted = dict(zip(items, mapper(partial(_fit_without, fit_mean, x, theta, fold_of), items), strict=True))
    residuals = np.empty(theta.shape)
    for fold in range(folds):
        held_out = fold_of == fold
        regressors = [fitted[parameter, fold] for parameter in range(parameters)]
        residuals[held_out] = theta[held_out] - _columns(regressors, x[held_out])
    means = [fitted[parameter, folds] for parameter in range(parameters)]
    return MomentRegressors(means, fit_spread(x, residuals, fit_variance, mapper, scales))


def fit_spread(
    x: Any, residuals: NDArray[np.float64], fit: Fit, mapper: Mapper = map, scales: Scales = LINEAR
) -> Spread:
    """Fit the covariance to `residuals`, shaped `(n, p)`, which must be out of sample and on the `scales`.

    A listed parameter's least deviation counts as independent noise on its residuals.
    """
    noise = scales.least_deviations(residuals.shape[1]) ** 2
    scale = np.mean(residuals**2 + noise, axis=0)
    if not np.all(np.isfinite(scale) & (scale > 0)):
        raise InputError(
            "the mean's residuals are all zero or not finite: is the parameter among the inputs?"
        )
    # A regression with a logarithmic link needs targets above zero.
    squares = np.maximum((residuals**2 + noise) / scale, 1e-9)
    regressors = list(mapper(partial(fit, x), list(squares.T)))
    variance = scale * _relative_variance(regressors, x)
    covariance = np.cov((residuals / np.sqrt(variance)).T) + np.diag(np.mean(noise / variance, axis=0))
    deviation = np.sqrt(covariance.diagonal())
    return Spread(regressors, scale, covariance / np.outer(deviation, deviation), scales)


def _fit_without(fit: Fit, x: Any, theta: NDArray, fold_of: NDArray, item: tuple[int, int]) -> Regressor:
    parameter, fold = item
    return fit(x[fold_of != fold], theta[fold_of != fold, parameter])


def _columns(regressors: Sequence[Regressor], x: Any) -> NDArray[np.float64]:
    return np.column_stack([regressor.predict(x) for regressor in regressors]).astype(np.float64)


def _relative_variance(regressors: Sequence[Regressor], x: Any) -> NDArray[np.float64]:
    return np.maximum(_columns(regressors, x), VARIANCE_FLOOR)
