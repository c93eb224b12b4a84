"""The whole of WALDO's Algorithm 1 around any scikit-learn regressor."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from calibray.errors import InputError
from calibray.guards.screening import check_sample, flag_sample, reasons
from calibray.guards.sets import ScreenedSets, has_reason
from calibray.inference.checks import (
    DEFAULT_LEVEL,
    as_groups,
    as_numbers,
    as_rows,
    as_weights,
    check_level,
    refuse_rows,
)
from calibray.inference.diagnostics.diagnosis import Diagnosis
from calibray.inference.nuisance.inputs import joint_space, nuisance_rows
from calibray.inference.overlap import check_independent, sketch_rows
from calibray.inference.parameters import Parameter
from calibray.inference.space import Bounds, Space
from calibray.inference.statistics.posterior import Moments
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.inference.stored import Method
from calibray.inference.waldo import Waldo
from calibray.inference.weighting.copies import copy_labels
from calibray.inference.weighting.groups import group_labels
from calibray.inference.weighting.labels import first_rows
from calibray.tables.feature_check import FeatureCheck
from calibray.tables.features import as_features, as_inputs
from calibray.training.regressors.estimators import fit_clone, take_options, take_rows, weight_keyword
from calibray.training.regressors.moments import MomentRegressors, fit_moments, fit_spread
from calibray.training.scales import Scales


class WaldoRegressor(RegressorMixin, BaseEstimator):
    """Fits a mean and a variance, calibrates them on rows that it holds back, and gives confidence sets.

    Args:
        estimator: any regressor or pipeline, for the mean. Each parameter gets a clone. One that is
            already fitted, to other rows, goes in scikit-learn's `FrozenEstimator`, and predicts all of θ.
        variance_estimator: for the out-of-sample squared residuals; by default, shallow boosted trees.
        bounds: a low and a high, or a `Parameter`, for each of up to ten parameters. Of one with
            `scale="log"`, the estimator learns the logarithm.
        nuisance_bounds: the same, for the `nuisance` parameters that `fit` and `calibrate` are given.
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
        nuisance_bounds: Bounds | None = None,
        calibration_share: float = 0.4,
        method: Method = "adaptive",
        folds: int = 3,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.estimator = estimator
        self.variance_estimator = variance_estimator
        self.bounds = bounds
        self.nuisance_bounds = nuisance_bounds
        self.calibration_share = calibration_share
        self.method = method
        self.folds = folds
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        nuisance: ArrayLike | None = None,
        **fit_params: Any,
    ) -> WaldoRegressor:
        """Train on simulated pairs. `y` is θ, shaped `(n,)` or `(n, p)`.

        Args:
            sample_weight: of each row. Sets then cover for the weighted population at each θ.
            groups: a label for each row, which rows that are not independent share. They stay on one side of
                every split. So do exact copies and small sets of rows at one θ, which need no label.
            nuisance: what each row was simulated with, `(n, k)`. Sets then cover at every value of it.
            fit_params: for the `fit` of `estimator`.
        """
        if not 0 <= self.calibration_share < 1 or self.folds < 2:
            raise InputError("calibration_share must be at least 0 and below 1, and folds at least 2")
        X, y = validate_data(self, as_inputs(X), y, skip_check_array=True)
        given = as_numbers(y, "theta")
        theta, self._is_flat = as_rows(given, "theta"), given.ndim == 1
        if X.shape[0] != len(theta):
            raise InputError(f"theta has {len(theta):,} rows, but X has {X.shape[0]:,}")
        if len(theta) < 2 * self.folds:
            raise InputError(f"{len(theta)} sample(s) are too few for {self.folds}-fold cross-fitting")
        space, scales = Space.of(self.bounds, theta), self._scales(theta)
        nu = nuisance_rows(joint_space(space, nuisance, self.nuisance_bounds), nuisance, len(theta))
        weights, features = as_weights(sample_weight, len(theta)), as_features(X)
        if sample_weight is not None and not (self._is_frozen or weight_keyword(self.estimator)):
            warnings.warn("the estimator takes no weights, so they only calibrate its sets", stacklevel=2)
        seed = self.random_state
        self._seed = int(
            seed if isinstance(seed, int | np.integer) else check_random_state(seed).randint(2**31)
        )
        labels = group_labels(theta, features, groups, space)
        order = np.random.default_rng(self._seed).permutation(labels.max() + 1)
        held_back = (order < self.calibration_share * len(order))[labels]
        # Copies train as one row with their summed weight, since a regressor's own splits would part them.
        copies = copy_labels(theta, features, space)
        trains = np.isin(np.arange(len(theta)), first_rows(copies)) & ~held_back
        summed, options = np.bincount(copies, weights)[copies], take_options(fit_params, trains)
        self.moments_ = self._fit_moments(
            take_rows(X, trains), theta[trains], scales, summed[trains], labels[trains], options
        )
        self._trained_on = sketch_rows(theta[~held_back], self.predict(take_rows(X, ~held_back)), space)
        self.waldo_: Waldo | None = None
        if not held_back.any():
            return self
        declared = None if groups is None else as_groups(groups, len(theta))[held_back]
        return self.calibrate(
            take_rows(X, held_back), theta[held_back], weights[held_back], declared, nu[held_back]
        )

    def calibrate(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        nuisance: ArrayLike | None = None,
    ) -> WaldoRegressor:
        """Calibrate on a separate T′, which need not follow the training prior, in place of any other."""
        moments = self._unseen(X, y)
        self.waldo_ = Waldo.calibrate(
            y,
            *moments,
            self.bounds,
            weights=sample_weight,
            groups=groups,
            nuisance=nuisance,
            nuisance_bounds=self.nuisance_bounds,
            method=self.method,
            seed=self._seed,
        )
        space, names = self.waldo_.space, getattr(self, "feature_names_in_", None)
        theta = space.check_inside(as_rows(y, "theta"))
        self._check = FeatureCheck.fit(as_inputs(X), names, self.predict, theta, space)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_moments(X).mean

    def predict_moments(self, X: Any) -> Moments:
        check_is_fitted(self, "moments_")
        if len((X := as_inputs(X)).shape) > 1:
            validate_data(self, X, reset=False, skip_check_array=True)
        mean, covariance = self.moments_.predict(X)
        return Moments(mean[:, 0], covariance[:, 0, 0]) if self._is_flat else Moments(mean, covariance)

    def confidence_sets(self, X: Any, level: float = DEFAULT_LEVEL, *, insist: bool = False) -> ScreenedSets:
        """A row that cannot have come from the simulator of T′ gets no set, but a `reason`.

        Args:
            insist: take a sample that is unlike T′ as a whole, with a warning in place of the refusal.
        """
        check_level(level)
        waldo, (mean, variance) = self._waldo(), self.predict_moments(X)
        envelope, measured = self._check.envelope, self._check.measure(as_inputs(X))
        check_sample(envelope, measured, insist)
        reason = reasons(envelope, measured, level)
        has_set = ~has_reason(reason)
        return ScreenedSets(waldo.confidence_sets(mean[has_set], variance[has_set], level), reason)

    def p_values(self, theta0: ArrayLike, X: Any) -> np.ndarray:
        """Rows that are unlike T′ draw a warning, but keep their p-value: a large signal is such a row."""
        found = self._waldo().p_values(theta0, *self.predict_moments(X))
        flag_sample(self._check.envelope, self._check.measure(as_inputs(X)))
        return found

    def diagnose(
        self,
        X: Any,
        y: ArrayLike,
        level: float = DEFAULT_LEVEL,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        nuisance: ArrayLike | None = None,
    ) -> Diagnosis:
        """Test the sets on T″, which must share no rows with those that trained or calibrated."""
        check_level(level)
        waldo = self._waldo()
        data = WaldoRoot.pack(*self._unseen(X, y), len(waldo.space))
        withheld = has_reason(reasons(self._check.envelope, self._check.measure(as_inputs(X)), level))
        return waldo.neyman.diagnose(
            y, data, level, weights=sample_weight, groups=groups, nuisance=nuisance, withheld=withheld
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    @property
    def _is_frozen(self) -> bool:
        return isinstance(self.estimator, FrozenEstimator)

    def _fit_moments(
        self,
        X: Any,
        theta: np.ndarray,
        scales: Scales,
        weights: np.ndarray,
        groups: np.ndarray,
        options: dict,
    ) -> MomentRegressors:
        variance = _shallow_trees(self._seed) if self.variance_estimator is None else self.variance_estimator
        fits = partial(fit_clone, self.estimator), partial(fit_clone, variance)
        if not self._is_frozen:
            # A few rows that are copied many times over leave too few for every fold.
            folds = min(self.folds, max(len(theta) // 2, 2))
            return fit_moments(
                X,
                theta,
                *fits,
                folds,
                self._seed,
                map,
                scales,
                weights=weights,
                groups=groups,
                options=options,
            )
        # It predicts θ itself, whatever the scale, and has seen none of these rows.
        residuals = theta - as_rows(self.estimator.predict(X), "the prediction", theta.shape[1])
        floors = Scales(
            floors={j: floor for j, floor in scales.floors.items() if j not in scales.logarithmic}
        )
        return MomentRegressors(
            [self.estimator], fit_spread(X, residuals, fits[1], map, floors, weights=weights)
        )

    def _scales(self, theta: np.ndarray) -> Scales:
        """Those that `bounds` states."""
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


def _shallow_trees(seed: int) -> Any:
    trees = HistGradientBoostingRegressor(
        loss="gamma", max_depth=3, min_samples_leaf=50, early_stopping=True, random_state=seed
    )
    return make_pipeline(FunctionTransformer(as_features), trees)
