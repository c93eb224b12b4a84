"""The whole of WALDO's Algorithm 1 around any scikit-learn regressor."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.utils import indexable
from sklearn.utils.validation import check_is_fitted

from calibray.errors import InputError
from calibray.inference.checks import DEFAULT_LEVEL, as_rows, refuse_rows
from calibray.inference.diagnostics.diagnosis import Diagnosis
from calibray.inference.overlap import check_independent, sketch_rows
from calibray.inference.parameters import Parameter
from calibray.inference.sets.results import ConfidenceSets
from calibray.inference.space import Bounds, Space
from calibray.inference.statistics.posterior import Moments
from calibray.inference.stored import Method
from calibray.inference.waldo import Waldo
from calibray.training.regressors.moments import fit_moments
from calibray.training.scales import Scales


class WaldoRegressor(RegressorMixin, BaseEstimator):
    """Fits a mean and a variance, calibrates them on rows that it holds back, and gives confidence sets.

    Args:
        estimator: any regressor or pipeline, for the mean. Each parameter gets a clone.
        variance_estimator: for the out-of-sample squared residuals; by default, shallow boosted trees.
        bounds: a low and a high, or a `Parameter`, for each of up to ten parameters. Of one with
            `scale="log"`, the estimator learns the logarithm.
        calibration_share: of the rows given to `fit`, those held back as T′. With 0, call `calibrate`.
        folds: of the cross-fitting that makes the residuals.

    Attributes:
        waldo_: the calibration. `waldo_.save(path)` stores it; the estimators are yours to store.

    >>> from sklearn.linear_model import LinearRegression
    >>> rng = np.random.default_rng(0)
    >>> theta = rng.uniform(0, 10, 8000)
    >>> model = WaldoRegressor(LinearRegression(), bounds=(0, 10)).fit(rng.normal(theta)[:, None], theta)
    >>> sets = model.confidence_sets([[5.0]], level=0.683)
    >>> sets.lower.round(), sets.upper.round()
    (array([4.]), array([6.]))
    """

    def __init__(
        self,
        estimator: Any,
        variance_estimator: Any = None,
        *,
        bounds: Bounds | None = None,
        calibration_share: float = 0.4,
        method: Method = "adaptive",
        folds: int = 3,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.variance_estimator = variance_estimator
        self.bounds = bounds
        self.calibration_share = calibration_share
        self.method = method
        self.folds = folds
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike) -> WaldoRegressor:
        """Train on simulated pairs. `y` is θ, shaped `(n,)` or `(n, p)`."""
        if not 0 <= self.calibration_share < 1 or self.folds < 2:
            raise InputError("calibration_share must be at least 0 and below 1, and folds at least 2")
        theta, X = as_rows(y, "theta"), _as_table(X)
        if X.shape[0] != len(theta):
            raise InputError(f"theta has {len(theta):,} rows, but X has {X.shape[0]:,}")
        scales = self._scales(theta)
        order = np.random.default_rng(self.random_state).permutation(len(theta))
        held_back = order < self.calibration_share * len(theta)
        variance_estimator = self.variance_estimator
        if variance_estimator is None:
            variance_estimator = HistGradientBoostingRegressor(
                loss="gamma",
                max_depth=3,
                min_samples_leaf=50,
                early_stopping=True,
                random_state=self.random_state,
            )
        fits = partial(_fit_clone, self.estimator), partial(_fit_clone, variance_estimator)
        self.moments_ = fit_moments(
            X[~held_back], theta[~held_back], *fits, self.folds, self.random_state, scales=scales
        )
        self._is_flat = np.ndim(y) == 1
        self._trained_on = sketch_rows(theta[~held_back], self.predict(X[~held_back]))
        self.waldo_: Waldo | None = None
        return self.calibrate(X[held_back], theta[held_back]) if held_back.any() else self

    def calibrate(self, X: Any, y: ArrayLike) -> WaldoRegressor:
        """Calibrate on a separate T′, which need not follow the training prior, in place of any other."""
        moments = self._unseen(X, y)
        self.waldo_ = Waldo.calibrate(y, *moments, self.bounds, method=self.method, seed=self.random_state)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_moments(X).mean

    def predict_moments(self, X: Any) -> Moments:
        check_is_fitted(self, "moments_")
        mean, covariance = self.moments_.predict(_as_table(X))
        return Moments(mean[:, 0], covariance[:, 0, 0]) if self._is_flat else Moments(mean, covariance)

    def confidence_sets(self, X: Any, level: float = DEFAULT_LEVEL) -> ConfidenceSets:
        return self._waldo().confidence_sets(*self.predict_moments(X), level)

    def p_values(self, theta0: ArrayLike, X: Any) -> np.ndarray:
        return self._waldo().p_values(theta0, *self.predict_moments(X))

    def diagnose(self, X: Any, y: ArrayLike, level: float = DEFAULT_LEVEL) -> Diagnosis:
        """Test the sets on T″, which must share no rows with those that trained or calibrated."""
        return self._waldo().diagnose(y, *self._unseen(X, y), level)

    def _scales(self, theta: np.ndarray) -> Scales:
        """Those that `bounds` states. What calibration would refuse of it is refused before training."""
        Space.of(self.bounds, theta)
        given = self.bounds if isinstance(self.bounds, list | tuple) else [self.bounds]
        scales = Scales.of([each for each in given if isinstance(each, Parameter)])
        positive = theta[:, list(scales.logarithmic)]
        refuse_rows(positive <= 0, "theta is {}, but must be positive on a logarithmic scale", positive)
        return scales

    def _waldo(self) -> Waldo:
        check_is_fitted(self, "moments_")
        if self.waldo_ is None:
            raise InputError("no rows were held back to calibrate on: call calibrate(X, theta) first")
        return self.waldo_

    def _unseen(self, X: Any, y: ArrayLike) -> Moments:
        moments = self.predict_moments(X)
        check_independent(self._trained_on, as_rows(y, "theta"), moments.mean, "train")
        return moments


def _fit_clone(estimator: Any, X: Any, y: np.ndarray) -> Any:
    return clone(estimator).fit(X, y)


def _as_table(X: Any) -> Any:
    """Something whose rows a Boolean mask can index: an array, a sparse matrix or a data frame."""
    return indexable(X)[0] if hasattr(X, "shape") else np.asarray(X)
