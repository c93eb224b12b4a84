"""A calibration on disk: `calibration.json` and `calibration.safetensors`, in a committed model folder."""

from __future__ import annotations

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, Field, PositiveInt, model_validator
from safetensors import SafetensorError

from calibray.errors import InputError, naming
from calibray.inference.critical_values.guided.difference import SimulatorDifference
from calibray.inference.critical_values.guided.model import GuidedEnsemble
from calibray.inference.critical_values.table import CriticalTable
from calibray.inference.limits.kept import KeptRows
from calibray.inference.limits.toys import BackgroundToys
from calibray.inference.nuisance.space import JointSpace
from calibray.inference.parameters import Parameter
from calibray.inference.space import MOST_PARAMETERS, Space
from calibray.inference.statistics.built_in import BuiltIn
from calibray.inference.weighting.counted import Counted
from calibray.storage.commits import read_manifest, read_record, write_record
from calibray.storage.locations import Location, Place

if TYPE_CHECKING:
    from calibray.inference.critical_values.ensemble.model import QuantileEnsemble
    from calibray.inference.nuisance.law import NuisanceLaw

FORMAT = 2
SETTINGS, ARRAYS = "calibration.json", "calibration.safetensors"
# The prefixes of the arrays of a calibration that started from a cheaper one.
START, CORRECTION = "start.", "correction."
# And of what one-sided results need.
KEPT, TOYS = "kept.", "toys."
LAW = "law."

Method = Literal["adaptive", "boosting", "lightgbm"]


class UserStatistic(BaseModel):
    """A user's own statistic. Only its name is stored, as a reminder: loading never imports code."""

    name: Literal["user"] = "user"
    known_as: str


class Versioned(BaseModel):
    format: int = FORMAT


class CalibrationRecord(Versioned, Counted):
    """How a calibration was made.

    Attributes:
        rows: the size of T′. The levels that it serves follow `effective_rows`.
        data_shape: the shape of one row of data.
        bounds_given: whether the user named the bounds, or they are the range of θ in T′.
        parameters: their names, scales and values. Format 1 has only their bounds.
        nuisance: the parameters that the sets are not for.
        difference: if it started from a cheaper simulator's calibration, how far that is from this T′.
    """

    statistic: Annotated[BuiltIn | UserStatistic, Field(discriminator="name")]
    method: Method
    seed: int
    rows: PositiveInt
    data_shape: tuple[int, ...]
    bounds: list[tuple[float, float]] = Field(min_length=1, max_length=MOST_PARAMETERS)
    bounds_given: bool
    parameters: list[Parameter] = []
    nuisance: list[Parameter] = []
    nuisance_bounds_given: bool = True
    difference: SimulatorDifference | None = None

    @property
    def space(self) -> Space:
        return Space(tuple(self.parameters)) if self.parameters else Space.between(self.bounds)

    @property
    def joint_space(self) -> JointSpace:
        return JointSpace(self.space, tuple(self.nuisance))

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if not np.array_equal(self.space.bounds, self.bounds):
            raise ValueError("the parameters have other bounds")
        return self


@dataclass(frozen=True)
class Calibration:
    """All that is kept of T′. `sketch` recognises its rows, and `start` is a cheaper simulator's result.

    Limits and significances come from the `kept` rows, and from any background-only `toys`. The `law`
    says how the statistic depends on the strict nuisance parameters, if it does.
    """

    settings: CalibrationRecord
    critical_values: CriticalTable | QuantileEnsemble | GuidedEnsemble
    sketch: np.ndarray
    start: CriticalTable | QuantileEnsemble | None = None
    kept: KeptRows | None = None
    toys: BackgroundToys | None = None
    law: NuisanceLaw | None = None


def write_calibration(calibration: Calibration, place: Place) -> None:
    folder, critical = Location.of(place), calibration.critical_values
    arrays = {"row_hashes": calibration.sketch}
    if calibration.start:
        arrays |= _to_arrays(calibration.start, START)
    if isinstance(critical, GuidedEnsemble):
        arrays |= _to_arrays(critical.correction, CORRECTION) | _to_arrays(critical.alone)
    else:
        arrays |= _to_arrays(critical)
    for prefix, part in ((KEPT, calibration.kept), (TOYS, calibration.toys), (LAW, calibration.law)):
        arrays |= {prefix + name: array for name, array in (part.to_arrays() if part else {}).items()}
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    (folder / ARRAYS).write_bytes(safetensors.numpy.save(contiguous))
    write_record(calibration.settings, folder / SETTINGS)


def read_calibration(place: Place) -> Calibration:
    folder = Location.of(place)
    if SETTINGS not in read_manifest(folder, "model").files:
        raise InputError(f"{folder}: this model has no calibration (it has no {SETTINGS})")
    if (version := read_record(Versioned, folder / SETTINGS).format) > FORMAT:
        raise InputError(f"{folder / SETTINGS}: has format {version}, which needs a newer calibray")
    settings = read_record(CalibrationRecord, folder / SETTINGS)
    try:
        arrays = safetensors.numpy.load((folder / ARRAYS).read_bytes())
        kept, toys, law = (_taken(arrays, each) for each in (KEPT, TOYS, LAW))
        if calibration := _calibration(arrays, settings):
            with naming(folder / ARRAYS):
                calibration = _with_law(_with_one_sided(calibration, kept, toys), law)
    except (SafetensorError, KeyError) as error:
        raise InputError(f"{folder / ARRAYS}: is damaged: {error}") from None
    if calibration is None:
        raise InputError(f"{folder / ARRAYS}: is damaged, or does not belong with {SETTINGS}")
    sketch = calibration.sketch
    if sketch.dtype != np.uint64 or not np.array_equal(sketch, np.unique(sketch)):
        raise InputError(f"{folder / ARRAYS}: is damaged: its row hashes are out of order")
    if version == 1 and len(settings.bounds) > 1:
        warnings.warn(
            f"{folder}: format 1 can undercover near the bounds of several parameters: calibrate again",
            stacklevel=2,
        )
    return calibration


def _taken(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, np.ndarray]:
    return {name.removeprefix(prefix): arrays.pop(name) for name in list(arrays) if name.startswith(prefix)}


def _with_one_sided(
    calibration: Calibration, kept: Mapping[str, np.ndarray], toys: Mapping[str, np.ndarray]
) -> Calibration:
    settings = calibration.settings
    bounds = settings.joint_space.strict.bounds
    width = math.prod(settings.data_shape) if isinstance(settings.statistic, UserStatistic) else 2
    return replace(
        calibration,
        kept=KeptRows.from_arrays(kept, bounds, width) if kept else None,
        toys=BackgroundToys.from_arrays(toys).checked(bounds) if toys else None,
    )


def _with_law(calibration: Calibration, arrays: Mapping[str, np.ndarray]) -> Calibration:
    if not arrays:
        return calibration
    from calibray.inference.nuisance.law import NuisanceLaw

    return replace(calibration, law=NuisanceLaw.from_arrays(arrays, calibration.settings.joint_space.strict))


def _to_arrays(critical: CriticalTable | QuantileEnsemble, prefix: str = "") -> dict[str, np.ndarray]:
    if isinstance(critical, CriticalTable):
        arrays = {"critical_values": critical.values}
    else:
        from calibray.inference.critical_values.ensemble.arrays import to_arrays

        arrays = to_arrays(critical)
    arrays |= {"levels": critical.levels} | {f"nodes_{j}": axis for j, axis in enumerate(critical.axes)}
    return {prefix + name: array for name, array in arrays.items()}


def _calibration(arrays: Mapping[str, np.ndarray], settings: CalibrationRecord) -> Calibration | None:
    """None unless every part is whole, and made for these settings."""

    def part(prefix: str, rows: int) -> CriticalTable | QuantileEnsemble | None:
        own = {name.removeprefix(prefix): each for name, each in arrays.items() if name.startswith(prefix)}
        found = _critical_values(own, settings, rows)
        # The cheap calibration has bounds of its own.
        fits = found and (prefix == START or [(axis[0], axis[-1]) for axis in found.axes] == settings.bounds)
        return found if fits else None

    critical, sketch = part("", settings.effective_rows), arrays["row_hashes"]
    if not critical or not settings.difference:
        return Calibration(settings, critical, sketch) if critical else None
    start = part(START, settings.difference.cheap_rows)
    if not start or isinstance(critical, CriticalTable):
        return Calibration(settings, critical, sketch, start) if start else None
    correction = part(CORRECTION, settings.effective_rows)
    if not correction or isinstance(correction, CriticalTable):
        return None
    return Calibration(settings, GuidedEnsemble(start, correction, critical), sketch, start)


def _critical_values(
    arrays: Mapping[str, np.ndarray], settings: CalibrationRecord, rows: int
) -> CriticalTable | QuantileEnsemble | None:
    """None unless the arrays have the shapes and the order that interpolating in them relies on."""
    axes, levels = (
        tuple(arrays[f"nodes_{number}"] for number in range(len(settings.bounds))),
        arrays["levels"],
    )
    lines = (*axes, levels)
    if not (
        all(np.isfinite(array).all() for name, array in arrays.items() if name != "row_hashes")
        and all(
            line.dtype == np.float64 and line.ndim == 1 and line.size and np.all(np.diff(line) >= 0)
            for line in lines
        )
        and 0 < levels[0] <= levels[-1] < 1
    ):
        return None
    if "terms" in arrays:
        from calibray.inference.critical_values.ensemble.arrays import from_arrays

        return from_arrays(arrays, axes, levels, rows)
    values, shape = arrays["critical_values"], (math.prod(map(len, axes)), len(levels))
    if values.dtype != np.float64 or values.shape != shape or np.any(np.diff(values) < 0):
        return None
    return CriticalTable(axes, levels, values, rows, is_continuous=settings.method == "adaptive")
