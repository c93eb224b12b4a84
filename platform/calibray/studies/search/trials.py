"""One trial: trained from rung to rung, and measured at each on the validation rows."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

import pyarrow as pa
from pydantic import BaseModel

from calibray.cluster.resources import Placement
from calibray.errors import CalibrayError
from calibray.storage.commits import read_record, write_record
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.studies.inputs import Inputs, chunks_of
from calibray.studies.job_settings import SearchableJob
from calibray.studies.predictors import fit, on_device, predict_chunk
from calibray.studies.search.measures import Measure, Value
from calibray.studies.splits import Role
from calibray.training.history import Epoch
from calibray.training.problems import Model
from calibray.training.regressors.learners import RegressionLearner

if TYPE_CHECKING:
    from calibray.training.networks.loop import Training

CHECKPOINT = "checkpoint.safetensors"


class Mark(Value):
    """The measure after `epoch`, which is 0 for a model that is fitted in one go."""

    epoch: int


class Record(BaseModel):
    """How far a trial has come. `planned_steps` would take it to its end."""

    status: Literal["complete", "stopped", "failed"] = "stopped"
    failure: str | None = None
    marks: list[Mark] = []
    epochs: list[Epoch] = []
    steps: int = 0
    planned_steps: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Trial:
    """All that a worker needs. The `inputs` hold no calibration or test row.

    Attributes:
        rungs: the shares of its epochs after which it is measured; the last is 1.
        seat: the device that it trains on in its own process, or else its Ray Train workers.
    """

    name: str
    job: SearchableJob
    model_name: str
    model: Model
    inputs: Inputs
    seed: int
    measure: Measure
    rungs: list[float]
    seat: str | Placement
    folder: Location

    def record(self) -> Record:
        file = self.folder / "record.json"
        return read_record(Record, file) if file.is_file() else Record()

    def fail(self, failure: str) -> None:
        self._store(self.record().model_copy(update={"status": "failed", "failure": failure}))

    def climb(self, rung: int) -> None:
        """Train up to this rung, and record the measure there, unless that has been done."""
        record, start = self.record(), time.perf_counter()
        if rung < len(record.marks):
            return
        inputs, validation = self.inputs, self.inputs.datasets[Role.VALIDATION]
        if isinstance(self.model.learner, RegressionLearner):
            # Outside a search these fit to the validation rows too.
            inputs |= Inputs({Role.VALIDATION: Dataset(())}, {})
        train = partial(self._train, self.rungs[rung], record)
        predictor, record.epochs = fit(
            self.model_name, self.model, inputs, self.seed, self.folder, map, train
        )
        predictor = on_device(predictor, self.seat if isinstance(self.seat, str) else "cpu")
        tables = (predict_chunk(predictor, self.model_name, chunk) for chunk in chunks_of(validation))
        found = self.measure.of(self.job, pa.concat_tables(tables))
        if not math.isfinite(found.value + found.error):
            raise CalibrayError(f"its {self.measure.label} on the validation rows is {found.value}")
        record.marks.append(Mark(epoch=len(record.epochs), **found.model_dump()))
        record.status = "complete" if len(record.marks) == len(self.rungs) else "stopped"
        record.seconds += time.perf_counter() - start
        self._store(record)

    def _store(self, record: Record) -> None:
        write_record(record, self.folder / "record.json")

    def _train(self, share: float, record: Record, training: Training) -> None:
        epochs = training.settings.epochs
        last_epoch = max(1, round(share * epochs))
        record.planned_steps, record.steps = training.steps, training.steps * last_epoch // epochs
        part = replace(training, last_epoch=last_epoch)
        if isinstance(self.seat, str):
            part.run(self.seat)
        else:
            from calibray.cluster.train import train

            train(part, placement=self.seat)
