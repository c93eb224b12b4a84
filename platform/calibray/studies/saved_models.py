"""A model folder: a predictor, and beside it the calibration of its sets, if it gives sets."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, TypeVar

import pyarrow as pa
from pydantic import BaseModel, ValidationError

from calibray.errors import InputError, first_fault
from calibray.inference.checks import DEFAULT_LEVEL
from calibray.inference.neyman import Neyman
from calibray.inference.sets.results import column_names
from calibray.inference.space import Space
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.storage.commits import committing, read_manifest, read_record, write_record
from calibray.storage.datasets import Batch
from calibray.storage.locations import Location, Place
from calibray.studies.own_problem import OwnProblem, OwnSettings, import_problem
from calibray.tables.set_columns import set_table
from calibray.training.predictions import Predictor
from calibray.training.problems import Model, Problem
from calibray.training.regressors.learners import RegressionLearner

RECORD = "predictor.json"

Described = TypeVar("Described", bound=BaseModel)


class PredictorRecord(BaseModel):
    """Which model of which problem a folder holds.

    Attributes:
        problem: as the job named it. A user's module is never imported on this word alone.
        calibrated_on: the simulators that made T′, for which alone coverage holds.
    """

    problem: str
    model: str
    description: dict[str, Any]
    calibrated_on: list[str]

    @staticmethod
    def of(reference: str, problem: Problem, name: str, simulators: list[str]) -> PredictorRecord:
        return PredictorRecord(
            problem=reference, model=name, description=problem.description(name), calibrated_on=simulators
        )

    @staticmethod
    def read(folder: Location) -> PredictorRecord:
        if RECORD not in read_manifest(folder, "model").files:
            raise InputError(f"{folder}: holds a calibration but no predictor; use `calibray intervals`")
        return read_record(PredictorRecord, folder / RECORD)


def write_model(
    place: Location, calibration: Neyman | None, record: PredictorRecord, predictor: Predictor | None
) -> None:
    with committing(place, "model") as folder:
        if calibration is not None:
            calibration.write(folder)
        write_record(record, folder / RECORD)
        if predictor is not None:
            predictor.write(folder / "predictor")


def reused_predictor(reference: str, problem: Problem, name: str, folder: Location) -> Predictor:
    """The predictor in a model folder, if it is the one that this problem would have trained."""
    record = PredictorRecord.read(folder)
    if record.problem != reference or _with_defaults(record, folder) != problem.description(name):
        raise InputError(f"{folder}: has other settings, parameters or detector than this job's model {name}")
    return read_predictor(problem, name, folder)


def read_predictor(problem: Problem, name: str, folder: Location) -> Predictor:
    if name not in problem.model_names:
        raise InputError(f"{folder}: the problem has no model named {name}")
    learner = problem.model(name).learner
    if not (folder / "predictor").files() or (
        isinstance(learner, RegressionLearner) and not learner.can_store
    ):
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


@dataclass(frozen=True)
class SavedModel:
    """A run's model, ready for new data."""

    record: PredictorRecord
    problem: Problem
    model: Model
    predictor: Predictor
    calibration: Neyman

    @staticmethod
    def load(place: Place, problem: str | None = None) -> SavedModel:
        """Read `models/NAME`. A model of a user's problem needs that `problem`, as `package.module:name`."""
        folder = Location.of(place)
        record = PredictorRecord.read(folder)
        is_muons = record.problem == "muons"
        found = _muon_problem(record, folder) if is_muons else _own_problem(record, folder, problem)
        predictor = read_predictor(found, record.model, folder)
        calibration = Neyman.load(folder)
        is_readable = calibration.statistic in (WaldoRoot(), predictor.posterior)
        if not is_readable or calibration.bounds.tolist() != [list(each.bounds) for each in found.parameters]:
            raise InputError(f"{folder}: is damaged: its calibration is not that of its predictor")
        return SavedModel(record, found, found.model(record.model), predictor, calibration)

    def predict(self, batch: Batch, level: float = DEFAULT_LEVEL) -> pa.Table:
        """The mean, the variance and the confidence set of each row."""
        predictions = self.predictor.predict(self.model.encode(self.problem.observe(batch)))
        sets = self.calibration.confidence_sets(predictions.data_for(self.calibration.statistic), level)
        assert predictions.covariance is not None
        names = column_names(Space(tuple(self.problem.parameters)))
        return set_table(predictions.mean, predictions.covariance, sets, names)


def described(kind: type[Described], record: PredictorRecord, folder: Location) -> Described:
    """The settings of this kind in the description of the model in a folder."""
    try:
        return kind.model_validate({name: record.description.get(name) for name in kind.model_fields})
    except ValidationError as error:
        raise InputError(f"{folder / RECORD}: is damaged: {first_fault(error)}") from None


def _with_defaults(record: PredictorRecord, folder: Location) -> dict[str, Any]:
    """The description, with the default of every setting that is newer than the model."""
    if record.problem == "muons":
        return _muon_problem(record, folder).description(record.model)
    return record.description | described(OwnSettings, record, folder).model_dump(mode="json")


def _muon_problem(record: PredictorRecord, folder: Location) -> Problem:
    from calibray.muon.task import MuonTask

    return described(MuonTask, record, folder)


def _own_problem(record: PredictorRecord, folder: Location, reference: str | None) -> Problem:
    if reference is None:
        # The folder may be a stranger's, and the user will paste this into a shell.
        if not re.fullmatch(r"[\w.]+:\w+", record.problem):
            raise InputError(
                f"{folder / RECORD}: is damaged: its problem is not of the form package.module:name"
            )
        raise InputError(f"{folder}: needs your own code; if you trust it, add --problem {record.problem}")
    problem = import_problem(reference)
    found = OwnProblem(problem, described(OwnSettings, record, folder), list(problem.models))
    if found.description(record.model) != _with_defaults(record, folder):
        raise InputError(
            f"{folder}: was trained with other parameters, bounds, scales or columns than {reference} has"
        )
    return found
