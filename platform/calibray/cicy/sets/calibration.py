"""A Hodge model's calibration, which its folder holds as `sets.json`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from calibray.cicy.kernels import Batch
from calibray.cicy.sets.classes import Classes, NumberCalibration
from calibray.cicy.sets.extent import Extent
from calibray.storage.commits import read_record, write_record
from calibray.storage.locations import Location
from calibray.training.predictions import Predictions

FILE = "sets.json"


class HodgeCalibration(BaseModel):
    """Each Hodge number has its own sets. Without `numbers`, `refusal` says why no matrix gets any."""

    extent: Extent
    numbers: dict[str, NumberCalibration] = {}
    refusal: str | None = None

    @staticmethod
    def of(names: Sequence[str], true: NDArray, predictions: Predictions, extent: Extent) -> HodgeCalibration:
        columns = zip(names, true.T, predictions.mean.T, deviations(predictions), strict=True)
        return HodgeCalibration(
            extent=extent, numbers={each[0]: NumberCalibration.of(*each) for each in columns}
        )

    @property
    def rows(self) -> int:
        return min((each.rows for each in self.numbers.values()), default=0)

    def classes(self, level: float) -> dict[str, Classes]:
        return {name: each.classes(level) for name, each in self.numbers.items()}

    def reasons(self, matrices: Batch) -> list[str | None]:
        """Why each connected matrix gets no sets, or None."""
        if self.numbers:
            return self.extent.reasons(matrices)
        return [f"no set from this network: {self.refusal}"] * len(matrices)

    def write(self, folder: Location) -> None:
        write_record(self, folder / FILE)

    @staticmethod
    def read(folder: Location) -> HodgeCalibration | None:
        """None for a model that was stored without one."""
        return read_record(HodgeCalibration, folder / FILE) if (folder / FILE).is_file() else None


def confidence_sets(classes: Mapping[str, Classes], predictions: Predictions) -> dict[str, pa.ListArray]:
    columns = zip(classes.items(), predictions.mean.T, deviations(predictions), strict=True)
    return {name: each.sets(predicted, deviation) for (name, each), predicted, deviation in columns}


def deviations(predictions: Predictions) -> NDArray[np.float64]:
    """A row for each Hodge number."""
    assert predictions.covariance is not None
    return np.sqrt(predictions.covariance.diagonal(axis1=1, axis2=2)).T
