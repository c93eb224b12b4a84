"""The stages that calibrate a model on T′ and judge its sets on T″."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import stats

from calibray.inference.critical_values.precision import Precision
from calibray.inference.critical_values.protocol import CriticalSurface
from calibray.inference.diagnostics.diagnosis import (
    Diagnosis,
    diagnose_intervals,
    diagnose_sets,
    side_lengths,
)
from calibray.inference.neyman import Neyman
from calibray.inference.parameters import Parameter
from calibray.inference.sets.construction import invert
from calibray.inference.sharing import Mapper
from calibray.inference.space import Space
from calibray.inference.statistics.protocol import Statistic
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.storage.columns import to_array
from calibray.studies.job_settings import CalibratingJob
from calibray.studies.lengths import BinnedLengths, binned_lengths
from calibray.studies.splits import Role
from calibray.training.predictions import Predictions


class Assessment(BaseModel):
    """A model's sets under one statistic. `binned` is for problems with one parameter."""

    diagnosis: Diagnosis
    binned: BinnedLengths | None


class Errors(BaseModel):
    """A model without calibration: the error of its mean, and how its prediction intervals fare."""

    rmse: list[float]
    intervals: Assessment


@dataclass(frozen=True)
class Predicted:
    """True values and a model's predictions, on T′ and on T″."""

    tables: Mapping[Role, pa.Table]
    parameters: Sequence[Parameter]
    job: CalibratingJob

    @cached_property
    def space(self) -> Space:
        return Space.of(self.parameters, self.theta(Role.CALIBRATION))

    def theta(self, role: Role) -> NDArray[np.float64]:
        return to_array(self.tables[role]["theta"])

    def data(self, role: Role, statistic: Statistic) -> NDArray[np.float64]:
        return Predictions.from_table(self.tables[role]).data_for(statistic)

    def calibrate(self, statistic: Statistic, mapper: Mapper = map) -> Neyman:
        job, rows = self.job, self._calibration_rows(statistic)
        return Neyman.calibrate(
            statistic,
            *rows,
            self.parameters,
            method=job.calibration.method,
            levels=[job.level],
            seed=job.seed,
            mapper=mapper,
        )

    def precision(self, neyman: Neyman, mapper: Mapper) -> Precision:
        return neyman.precision(*self._calibration_rows(neyman.statistic), self.job.level, mapper=mapper)

    def rmse(self) -> list[float]:
        residuals = to_array(self.tables[Role.TEST]["mean"]) - self.theta(Role.TEST)
        return np.sqrt(np.mean(residuals**2, axis=0)).tolist()

    def assess(self, neyman: Neyman, mapper: Mapper) -> Assessment:
        theta, data = self.theta(Role.TEST), self.data(Role.TEST, neyman.statistic)
        diagnosis = neyman.diagnose(theta, data, self.job.level, mapper=mapper)
        if len(self.space) > 1:
            return Assessment(diagnosis=diagnosis, binned=None)
        length = neyman.confidence_sets(data, self.job.level).length
        return Assessment(
            diagnosis=diagnosis, binned=binned_lengths(theta[:, 0], length, self.space.bounds[0])
        )

    def errors(self, mapper: Mapper) -> Errors:
        """Prediction intervals take the prediction for a Gaussian: at 68.3% they are the mean ± 1σ."""
        theta, data, level = self.theta(Role.TEST), self.data(Role.TEST, WaldoRoot()), self.job.level
        predictions, rmse = Predictions.from_table(self.tables[Role.TEST]), self.rmse()
        radius = stats.chi.ppf(level, len(self.space))
        if len(self.space) > 1:
            constant = CriticalSurface(tuple(self.space.bounds), lambda points: np.full(len(points), radius))
            ellipses = partial(invert, WaldoRoot(), constant, self.space)
            diagnosis = diagnose_sets(ellipses, theta, data, self.space, level, mapper)
            return Errors(rmse=rmse, intervals=Assessment(diagnosis=diagnosis, binned=None))
        assert predictions.covariance is not None
        half = radius * np.sqrt(predictions.covariance[:, 0])
        lower, upper = predictions.mean - half, predictions.mean + half
        length = side_lengths(lower, upper, self.space)
        diagnosis = diagnose_intervals(theta, lower, upper, self.space.parameters, level)
        binned = binned_lengths(theta[:, 0], length[:, 0], self.space.bounds[0])
        return Errors(rmse=rmse, intervals=Assessment(diagnosis=diagnosis, binned=binned))

    def _calibration_rows(self, statistic: Statistic) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        return self.theta(Role.CALIBRATION), self.data(Role.CALIBRATION, statistic)
