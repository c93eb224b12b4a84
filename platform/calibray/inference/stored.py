"""A calibration on disk: `calibration.json` and `calibration.safetensors`, in a committed model folder."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field, PositiveInt
from safetensors import SafetensorError

from calibray.errors import InputError
from calibray.inference.critical_values.table import CriticalTable
from calibray.inference.parameters import Parameter
from calibray.inference.space import MOST_PARAMETERS, Space
from calibray.inference.statistics.posterior import MixtureDensity, TabulatedDensity
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.storage.commits import read_manifest, read_record, write_record
from calibray.storage.locations import Location, Place

FORMAT = 1
SETTINGS, ARRAYS = "calibration.json", "calibration.safetensors"

Method = Literal["adaptive", "boosting", "lightgbm"]


class UserStatistic(BaseModel):
    """A user's own statistic. Only its name is stored, as a reminder: loading never imports code."""

    name: Literal["user"] = "user"
    known_as: str


BuiltIn = WaldoRoot | MixtureDensity | TabulatedDensity


class Versioned(BaseModel):
    format: int = FORMAT


class Settings(Versioned):
    """How a calibration was made.

    Attributes:
        rows: the size of T′.
        data_shape: the shape of one row of data.
        bounds_given: whether the user named the bounds, or they are the range of θ in T′.
    """

    statistic: Annotated[BuiltIn | UserStatistic, Field(discriminator="name")]
    method: Method
    seed: int
    rows: PositiveInt
    data_shape: tuple[int, ...]
    bounds: list[tuple[float, float]] = Field(min_length=1, max_length=MOST_PARAMETERS)
    bounds_given: bool
    parameters: list[Parameter] = []

    @property
    def space(self) -> Space:
        return Space(tuple(self.parameters)) if self.parameters else Space.between(self.bounds)


@dataclass(frozen=True)
class Calibration:
    """All that is kept of T′. `sketch` recognises its rows."""

    settings: Settings
    critical_values: CriticalTable
    sketch: np.ndarray


def write_calibration(calibration: Calibration, place: Place) -> None:
    folder, table = Location.of(place), calibration.critical_values
    arrays = {"levels": table.levels, "critical_values": table.values, "row_hashes": calibration.sketch}
    arrays |= {f"nodes_{number}": axis for number, axis in enumerate(table.axes)}
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    (folder / ARRAYS).write_bytes(safetensors.numpy.save(contiguous))
    write_record(calibration.settings, folder / SETTINGS)


def read_calibration(place: Place) -> Calibration:
    folder = Location.of(place)
    if SETTINGS not in read_manifest(folder, "model").files:
        raise InputError(f"{folder}: this model has no calibration (it has no {SETTINGS})")
    if (version := read_record(Versioned, folder / SETTINGS).format) > FORMAT:
        raise InputError(f"{folder / SETTINGS}: has format {version}, which needs a newer calibray")
    settings = read_record(Settings, folder / SETTINGS)
    try:
        arrays = safetensors.numpy.load((folder / ARRAYS).read_bytes())
        axes = tuple(arrays[f"nodes_{number}"] for number in range(len(settings.bounds)))
        levels, values, sketch = arrays["levels"], arrays["critical_values"], arrays["row_hashes"]
    except (SafetensorError, KeyError) as error:
        raise InputError(f"{folder / ARRAYS}: is damaged: {error}") from None
    table = CriticalTable(axes, levels, values, settings.rows, is_continuous=settings.method == "adaptive")
    if not (_is_whole(table) and np.array_equal(table.bounds, settings.bounds)):
        raise InputError(f"{folder / ARRAYS}: is damaged, or does not belong with {SETTINGS}")
    if sketch.dtype != np.uint64 or not np.array_equal(sketch, np.unique(sketch)):
        raise InputError(f"{folder / ARRAYS}: is damaged: its row hashes are out of order")
    return Calibration(settings, table, sketch)


def _is_whole(table: CriticalTable) -> bool:
    """Whether the arrays have the shapes and the order that interpolating in them relies on."""
    arrays = (*table.axes, table.levels, table.values)
    return bool(
        all(array.dtype == np.float64 and array.size and np.isfinite(array).all() for array in arrays)
        and all(line.ndim == 1 and np.all(np.diff(line) >= 0) for line in arrays[:-1])
        and all(axis[0] < axis[-1] for axis in table.axes)
        and 0 < table.levels[0] <= table.levels[-1] < 1
        and table.values.shape == (math.prod(map(len, table.axes)), len(table.levels))
        and np.all(np.diff(table.values) >= 0)
    )
