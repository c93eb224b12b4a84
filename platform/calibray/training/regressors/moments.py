"""A mean and a covariance from ordinary regressors: lines 3 and 4 of the WALDO paper's Algorithm 1.

The variance is a regression of squared residuals. Residuals on the rows that a model was fitted to are too
small, so each row's residual comes from a model that saw neither it nor any row of its group.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from calibray.errors import InputError
from calibray.inference.checks import as_groups, as_numbers, as_weights
from calibray.inference.sharing import Mapper
from calibray.inference.statistics.posterior import Moments
from calibray.training.regressors.estimators import take_options, take_rows
from calibray.training.scales import LINEAR, Scales

# No variance falls below this share of the mean squared residual.
VARIANCE_FLOOR = 1e-3


class Regressor(Protocol):
    def predict(self, x: Any) -> Any: ...


Fit = Callable[..., Regressor]
"""Fits a new regressor to inputs and one target. Unequal weights come as `sample_weight`, of mean 1."""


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
    *,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    options: Mapping[str, Any] | None = None,
) -> MomentRegressors:
    """Fit the mean of `theta`, shaped `(n, p)`, to all rows, and its variance to cross-fitted residuals.

    Args:
        x: anything with a row for each θ that scikit-learn can index, such as an array or a data frame.
        weights: of each row. Regressors cannot learn from negative ones, so those rows are left out here;
            calibration, on which coverage rests, uses them.
        groups: a label for each row. Those that share one are in one fold.
        options: more keywords for `fit_mean`. Any that has a value for each row is split with the rows.
    """
    theta, weight = scales.from_theta(theta), as_weights(weights, len(theta))
    used, parameters = weight > 0, theta.shape[1]
    labels = np.unique(as_groups(groups, len(theta))[used], return_inverse=True)[1]
    if (count := labels.max(initial=-1) + 1) < 2 * folds:
        what = "training rows" if count == len(theta) else "unrelated training rows"
        raise InputError(f"{count} {what} are too few: {folds}-fold cross-fitting needs {2 * folds}")
    fold_of = np.full(len(theta), -1)
    fold_of[used] = (np.random.default_rng(seed).permutation(count) % folds)[labels]
    # No row is in the last fold, so leaving that one out fits to all of them.
    items = [(parameter, fold) for fold in range(folds, -1, -1) for parameter in range(parameters)]
    fit = partial(_fit_without, fit_mean, x, theta, fold_of, {**(options or {}), **_keywords(weight)})
    fitted = dict(zip(items, mapper(fit, items), strict=True))
    residuals = np.zeros(theta.shape)
    for fold in range(folds):
        held_out = fold_of == fold
        regressors = [fitted[parameter, fold] for parameter in range(parameters)]
        residuals[held_out] = theta[held_out] - _columns(regressors, take_rows(x, held_out))
    means = [fitted[parameter, folds] for parameter in range(parameters)]
    return MomentRegressors(means, fit_spread(x, residuals, fit_variance, mapper, scales, weights=weight))


def fit_spread(
    x: Any,
    residuals: NDArray[np.float64],
    fit: Fit,
    mapper: Mapper = map,
    scales: Scales = LINEAR,
    *,
    weights: ArrayLike | None = None,
) -> Spread:
    """Fit the covariance to `residuals`, shaped `(n, p)`, which must be out of sample and on the `scales`.

    A listed parameter's least deviation counts as independent noise on its residuals.
    """
    weight = as_weights(weights, len(residuals))
    if not (used := weight > 0).all():
        x, residuals = take_rows(x, used), residuals[used]
    keywords = _keywords(weight[used])
    shares = keywords.get("sample_weight")
    noise = scales.least_deviations(residuals.shape[1]) ** 2
    scale = np.average(residuals**2 + noise, axis=0, weights=shares)
    if not np.all(np.isfinite(scale) & (scale > 0)):
        raise InputError(
            "the mean's residuals are all zero or not finite: is the parameter among the inputs?"
        )
    # A regression with a logarithmic link needs targets above zero.
    squares = np.maximum((residuals**2 + noise) / scale, 1e-9)
    regressors = list(mapper(partial(fit, x, **keywords), list(squares.T)))
    variance = scale * _relative_variance(regressors, x)
    covariance = np.cov((residuals / np.sqrt(variance)).T, aweights=shares)
    covariance = covariance + np.diag(np.average(noise / variance, axis=0, weights=shares))
    deviation = np.sqrt(covariance.diagonal())
    return Spread(regressors, scale, covariance / np.outer(deviation, deviation), scales)


def _keywords(weight: NDArray) -> dict[str, NDArray]:
    """The weights on a scale that does not depend on the user's, and nothing if they are all equal."""
    positive = weight[weight > 0]
    return {"sample_weight": weight / positive.mean()} if np.ptp(positive) else {}


def _fit_without(
    fit: Fit, x: Any, theta: NDArray, fold_of: NDArray, options: Mapping[str, Any], item: tuple[int, int]
) -> Regressor:
    parameter, fold = item
    kept = (fold_of >= 0) & (fold_of != fold)
    return fit(take_rows(x, kept), theta[kept, parameter], **take_options(options, kept))


def _columns(regressors: Sequence[Regressor], x: Any) -> NDArray[np.float64]:
    return np.column_stack([as_numbers(regressor.predict(x), "a prediction") for regressor in regressors])


def _relative_variance(regressors: Sequence[Regressor], x: Any) -> NDArray[np.float64]:
    return np.maximum(_columns(regressors, x), VARIANCE_FLOOR)
