"""What trials are ranked by. No measure is a loss, so none depends on the weights of one."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from calibray.errors import InputError
from calibray.inference.critical_values.protocol import check_rows_serve
from calibray.inference.gaps import check_covered
from calibray.inference.parameters import Parameter
from calibray.inference.space import Space
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.storage.columns import to_array
from calibray.studies.assessment import Predicted
from calibray.studies.job_settings import CalibratingJob, SearchableJob
from calibray.studies.outcomes import with_error
from calibray.studies.search.settings import MeasureName
from calibray.studies.splits import Role


class Value(BaseModel):
    """A measure on the validation rows, with its standard error over those rows."""

    value: float
    error: float

    @staticmethod
    def mean_of(rows: NDArray) -> "Value":
        return Value(value=rows.mean(), error=rows.std() / np.sqrt(len(rows)))


@dataclass(frozen=True)
class Measure:
    name: MeasureName
    parameters: list[Parameter]

    @property
    def is_accuracy(self) -> bool:
        return self.name not in ("length", "rmse")

    @property
    def label(self) -> str:
        if self.is_accuracy:
            return "mean accuracy (%)" if self.name == "accuracy" else f"accuracy of {self.name} (%)"
        if len(self.parameters) > 1:
            return "mean set volume" if self.name == "length" else "RMSE (share of the range)"
        unit = f" ({self.parameters[0].unit})" if self.parameters[0].unit else ""
        return ("mean set length" if self.name == "length" else "RMSE") + unit

    def score(self, value: float) -> float:
        """Higher is better."""
        return value if self.is_accuracy else -value

    def shown(self, value: float) -> float:
        """In the label's unit."""
        return 100 * value if self.is_accuracy else value

    def text(self, found: Value) -> str:
        return with_error(self.shown(found.value), self.shown(found.error))

    def check(self, job: SearchableJob, theta: NDArray[np.float64]) -> None:
        """Refuse validation rows on which this measure cannot be taken."""
        if self.name == "length":
            assert isinstance(job, CalibratingJob)
            try:
                check_rows_serve(job.level, len(theta))
                check_covered(theta, Space.of(self.parameters, theta))
            except InputError as error:
                raise InputError(
                    f"search.measure: sets cannot be calibrated on the {len(theta):,} validation rows "
                    f"({error}); give T more rows, or rank by rmse"
                ) from None

    def of(self, job: SearchableJob, predictions: pa.Table) -> Value:
        """From a table of `theta` and the `Predictions`."""
        if self.name == "length":
            assert isinstance(job, CalibratingJob)
            predicted = Predicted({Role.CALIBRATION: predictions}, self.parameters, job)
            statistic = WaldoRoot()
            data = predicted.data(Role.CALIBRATION, statistic)
            return Value.mean_of(predicted.calibrate(statistic).confidence_sets(data, job.level).length)
        errors = to_array(predictions["mean"]) - to_array(predictions["theta"])
        if self.name == "rmse":
            scale = np.ptp(Space(tuple(self.parameters)).bounds, axis=1) if len(self.parameters) > 1 else 1.0
            squared = Value.mean_of(np.square(errors / scale).mean(axis=1))
            root = np.sqrt(squared.value)
            return Value(value=root, error=squared.error / (2 * root) if root else 0.0)
        counted = [self.name in ("accuracy", parameter.name) for parameter in self.parameters]
        return Value.mean_of((errors[:, counted] == 0).mean(axis=1))
