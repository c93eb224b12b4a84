"""Learners that fit ordinary regressors to flat inputs: boosted trees, or a user's estimator."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, Field, model_validator

from calibray.inference.sharing import Mapper
from calibray.storage.columns import to_array
from calibray.storage.commits import read_record, write_record
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.training.history import Epoch
from calibray.training.learners import Fit, Trainer
from calibray.training.predictions import Predictions
from calibray.training.regressors.estimators import fit_clone, with_seed
from calibray.training.regressors.forest import Forest
from calibray.training.regressors.moments import MomentRegressors, Regressor, Spread, fit_moments
from calibray.training.regressors.trees import BOOSTERS, Library, Loss
from calibray.training.scales import LINEAR, Scales
from calibray.training.settings import ONE_CPU, BoostingSettings, TreeSettings
from calibray.training.weighting import FAMILY, WEIGHT, optional_column, weighting_columns


class SpreadRecord(BaseModel):
    scale: list[float] = Field(min_length=1)
    correlation: list[list[float]]
    scales: Scales = LINEAR

    @model_validator(mode="after")
    def _is_square(self) -> Self:
        if {len(self.correlation), *map(len, self.correlation)} != {len(self.scale)}:
            raise ValueError("correlation: needs a row and a column for each scale")
        if max((*self.scales.logarithmic, *self.scales.floors), default=0) >= len(self.scale):
            raise ValueError("scales: names a parameter that there is not")
        return self


class Units(BaseModel):
    centre: float
    scale: float


@dataclass(frozen=True)
class InUnits:
    """Trees fitted to a standardised target: boosters work in single precision, with absolute tolerances."""

    file: bytes
    forest: Forest
    units: Units

    def predict(self, x: NDArray) -> NDArray:
        return self.units.centre + self.units.scale * self.forest.predict(x)


class RegressionLearner:
    """Subclasses say how to fit, write and read one regressor."""

    training_settings = ONE_CPU
    posterior = None

    @property
    def cross_fitting_folds(self) -> int:
        raise NotImplementedError

    @property
    def can_store(self) -> bool:
        return True

    def fit_mean(self, x: NDArray, y: NDArray, sample_weight: NDArray | None = None) -> Regressor:
        raise NotImplementedError

    def fit_variance(self, x: NDArray, y: NDArray, sample_weight: NDArray | None = None) -> Regressor:
        raise NotImplementedError

    def write_regressor(self, regressor: Any, folder: Location, name: str) -> None:
        raise NotImplementedError

    def read_regressor(self, folder: Location, name: str) -> Regressor:
        raise NotImplementedError

    @property
    def signature(self) -> str:
        return ""

    def replay(self, rows: pa.Table) -> NDArray[np.float64]:
        x, theta = _flat(rows["inputs"]), to_array(rows["theta"])[:, 0]
        mean = np.ravel(self.fit_mean(x[::2], theta[::2]).predict(x))
        squares = (theta - mean)[1::2] ** 2 / theta.var() + 1e-3
        return np.column_stack([mean, self.fit_variance(x[1::2], squares).predict(x)])

    def reseeded(self, seed: int) -> RegressionLearner:
        """The same learner, with other random choices inside each fit."""
        raise NotImplementedError

    def learn(self, fit: Fit, mapper: Mapper, trainer: Trainer) -> tuple[RegressionPredictor, list[Epoch]]:
        rows = fit.train if fit.spares_validation else Dataset(fit.train.parts + fit.validation.parts)
        table = rows.read([fit.column, "theta", *weighting_columns(rows.schema)])
        weights, groups = optional_column(table, WEIGHT), optional_column(table, FAMILY)
        theta = to_array(table["theta"])
        learner = self.reseeded(fit.seed) if fit.is_repeat else self
        return learner.fit(table[fit.column], theta, fit.seed, mapper, fit.scales, weights, groups), []

    def fit(
        self,
        inputs: pa.ChunkedArray,
        theta: NDArray,
        seed: int,
        mapper: Mapper = map,
        scales: Scales = LINEAR,
        weights: NDArray | None = None,
        groups: NDArray | None = None,
    ) -> RegressionPredictor:
        fits, folds = (self.fit_mean, self.fit_variance), self.cross_fitting_folds
        moments = fit_moments(
            _flat(inputs), theta, *fits, folds, seed, mapper, scales, weights=weights, groups=groups
        )
        return RegressionPredictor(self, moments)

    def read(self, folder: Location) -> RegressionPredictor:
        spread = self.read_spread(folder)
        means = [self.read_regressor(folder, f"mean-{index}") for index in range(len(spread.scale))]
        return RegressionPredictor(self, MomentRegressors(means, spread))

    def write_spread(self, spread: Spread, folder: Location) -> None:
        record = SpreadRecord(
            scale=spread.scale.tolist(), correlation=spread.correlation.tolist(), scales=spread.scales
        )
        write_record(record, folder / "spread.json")
        for index, regressor in enumerate(spread.regressors):
            self.write_regressor(regressor, folder, f"variance-{index}")

    def read_spread(self, folder: Location) -> Spread:
        record = read_record(SpreadRecord, folder / "spread.json")
        regressors = [self.read_regressor(folder, f"variance-{index}") for index in range(len(record.scale))]
        return Spread(regressors, np.array(record.scale), np.array(record.correlation), record.scales)


@dataclass(frozen=True)
class RegressionPredictor:
    learner: RegressionLearner
    moments: MomentRegressors
    posterior = None

    def on(self, device: str | None) -> Self:
        return self

    def predict(self, inputs: pa.Array) -> Predictions:
        return Predictions(*self.moments.predict(_flat(inputs)))

    def write(self, folder: Location) -> None:
        if self.learner.can_store:
            self.learner.write_spread(self.moments.spread, folder)
            for index, regressor in enumerate(self.moments.means):
                self.learner.write_regressor(regressor, folder, f"mean-{index}")


@dataclass(frozen=True)
class BoostedTrees(RegressionLearner):
    """Boosted trees for the mean and the variance, stored in the booster's own format."""

    settings: BoostingSettings = BoostingSettings()  # noqa: RUF009 (settings are frozen)
    seed: int | None = field(default=None, kw_only=True)

    def reseeded(self, seed: int) -> BoostedTrees:
        return replace(self, seed=seed)

    @property
    def cross_fitting_folds(self) -> int:
        return self.settings.folds

    def fit_mean(self, x: NDArray, y: NDArray, sample_weight: NDArray | None = None) -> Regressor:
        units = Units(centre=y.mean(), scale=y.std() or 1)
        target = (y - units.centre) / units.scale
        file = self._fit(x, target, self.settings.mean, "squared_error", sample_weight)
        return self._in_units(file, units)

    def fit_variance(self, x: NDArray, y: NDArray, sample_weight: NDArray | None = None) -> Regressor:
        file = self._fit(x, y, self.settings.variance, self.settings.variance_loss, sample_weight)
        return self._in_units(file, Units(centre=0, scale=1))

    def write_regressor(self, regressor: Any, folder: Location, name: str) -> None:
        (folder / f"{name}{self._library.suffix}").write_bytes(regressor.file)
        write_record(regressor.units, folder / f"{name}-units.json")

    def read_regressor(self, folder: Location, name: str) -> Regressor:
        file = (folder / f"{name}{self._library.suffix}").read_bytes()
        return self._in_units(file, read_record(Units, folder / f"{name}-units.json"))

    @property
    def _library(self) -> Library:
        return BOOSTERS[self.settings.booster]

    def _fit(
        self, x: NDArray, y: NDArray, settings: TreeSettings, loss: Loss, weights: NDArray | None
    ) -> bytes:
        """Every booster draws its rows by their position, so another order is another seed."""
        order = slice(None) if self.seed is None else np.random.default_rng(self.seed).permutation(len(y))
        return self._library.fit(
            x[order], y[order], settings, loss, None if weights is None else weights[order]
        )

    def _in_units(self, file: bytes, units: Units) -> InUnits:
        return InUnits(file, self._library.read(file), units)


@dataclass(frozen=True)
class Estimator(RegressionLearner):
    """A user's scikit-learn-style regressor, cloned for the mean and for the variance.

    Attributes:
        variance: another regressor, for the squared residuals.
        save, load: how to store a fitted regressor at a path and read it back, such as `joblib.dump` and
            `joblib.load`. Without them a run stores the calibration alone.
    """

    regressor: Any
    variance: Any = None
    folds: int = 3
    save: Callable[[Any, Path], object] | None = None
    load: Callable[[Path], Any] | None = None

    @property
    def cross_fitting_folds(self) -> int:
        return self.folds

    @property
    def can_store(self) -> bool:
        return self.save is not None and self.load is not None

    def fit_mean(self, x: NDArray, y: NDArray, sample_weight: NDArray | None = None) -> Regressor:
        return fit_clone(self.regressor, x, y, sample_weight)

    def reseeded(self, seed: int) -> Estimator:
        return replace(
            self, regressor=with_seed(self.regressor, seed), variance=with_seed(self.variance, seed)
        )

    @property
    def signature(self) -> str:
        return re.sub(r" at 0x\w+", "", repr((self.regressor, self.variance, self.folds, self.can_store)))

    def fit_variance(self, x: NDArray, y: NDArray, sample_weight: NDArray | None = None) -> Regressor:
        return fit_clone(self.regressor if self.variance is None else self.variance, x, y, sample_weight)

    def write_regressor(self, regressor: Any, folder: Location, name: str) -> None:
        assert self.save is not None
        with (folder / f"{name}.own").staged() as path:
            self.save(regressor, path)

    def read_regressor(self, folder: Location, name: str) -> Regressor:
        assert self.load is not None
        with (folder / f"{name}.own").fetched() as path:
            return self.load(path)


def _flat(inputs: pa.Array | pa.ChunkedArray) -> NDArray:
    return to_array(inputs).reshape(len(inputs), -1)
