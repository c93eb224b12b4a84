"""A model folder: a predictor, and beside it the calibration of its sets, if it gives sets."""

from __future__ import annotations

from typing import Any, Protocol, TypeVar

from pydantic import BaseModel, ValidationError

from calibray.errors import InputError, first_fault
from calibray.inference.neyman import Neyman
from calibray.inference.stored import UserStatistic, read_calibration
from calibray.pipeline.safeguards.stored import SAFEGUARDS, Safeguards
from calibray.pipeline.tasks import Task
from calibray.storage.commits import committing, read_manifest, read_record, write_record
from calibray.storage.locations import Location
from calibray.training.predictions import Predictor

RECORD = "predictor.json"

Described = TypeVar("Described", bound=BaseModel)


class Storable(Protocol):
    """A calibration: a `Neyman`, or one of a problem's own."""

    def write(self, folder: Location) -> None: ...


class PredictorRecord(BaseModel):
    """Which model of which problem a folder holds.

    Attributes:
        problem: as the job named it. A user's module is never imported on this word alone.
        calibrated_on: the simulators that made T′, for which alone coverage holds.
        simulation: the settings with which its job simulated rows, if it did.
    """

    problem: str
    model: str
    description: dict[str, Any]
    calibrated_on: list[str]
    simulation: dict[str, Any] | None = None

    @staticmethod
    def read(folder: Location) -> PredictorRecord:
        if RECORD not in read_manifest(folder, "model").files:
            raise InputError(f"{folder}: holds a calibration but no predictor; use `calibray intervals`")
        return read_record(PredictorRecord, folder / RECORD)


def write_model(
    place: Location,
    calibration: Storable | None,
    record: PredictorRecord,
    predictor: Predictor | None,
    safeguards: Safeguards | None = None,
) -> None:
    with committing(place, "model") as folder:
        if calibration is not None:
            calibration.write(folder)
        write_record(record, folder / RECORD)
        if safeguards is not None:
            write_record(safeguards, folder / SAFEGUARDS)
        if predictor is not None:
            predictor.write(folder / "predictor")


def replace_calibration(place: Location, calibration: Storable) -> None:
    """The folder keeps its other files, but not its verdict."""
    files = {name: (place / name).read_bytes() for name in read_manifest(place, "model").files}
    with committing(place, "model") as folder:
        for name, content in files.items():
            (folder / name).write_bytes(content)
        calibration.write(folder)


def read_neyman(task: Task, folder: Location) -> Neyman:
    """A statistic of the user's own is found among the problem's, by its name."""
    calibration = read_calibration(folder)
    if not isinstance(stored := calibration.settings.statistic, UserStatistic):
        return Neyman(stored, calibration)
    if task.watch is None or stored.known_as not in task.watch.statistics:
        raise InputError(f"{folder}: the problem has no statistic named {stored.known_as}")
    return Neyman(task.watch.statistics[stored.known_as], calibration)


def read_predictor(task: Task, name: str, folder: Location) -> Predictor:
    if name not in task.model_names:
        raise InputError(f"{folder}: the problem has no model named {name}")
    learner = task.model(name).learner
    if not (folder / "predictor").files() or not learner.can_store:
        raise InputError(
            f"{folder}: its estimator was not stored: give the problem's Estimator `save` and `load`"
        )
    try:
        return learner.read(folder / "predictor")
    except InputError:
        raise
    except Exception as error:
        # A user's own `load` may raise anything.
        cause = str(error).partition("\n")[0] or type(error).__name__
        raise InputError(f"{folder}: its predictor is damaged: {cause}") from None


def described(kind: type[Described], record: PredictorRecord, folder: Location) -> Described:
    """The settings of this kind in the description of the model in a folder."""
    try:
        return kind.model_validate({name: record.description.get(name) for name in kind.model_fields})
    except ValidationError as error:
        raise InputError(f"{folder / RECORD}: is damaged: {first_fault(error)}") from None
