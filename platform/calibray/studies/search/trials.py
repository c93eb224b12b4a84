"""One trial: an experiment that is trained from rung to rung, and measured at each on the validation rows."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from pydantic import AliasChoices, BaseModel, Field

from calibray.cluster.executor import Site
from calibray.errors import CalibrayError
from calibray.pipeline.experiment import Experiment
from calibray.pipeline.measures import Measure, Value
from calibray.pipeline.splits import Role
from calibray.storage.commits import read_record, write_record
from calibray.storage.locations import Location
from calibray.training.history import Epoch
from calibray.training.seeds import derived_seed
from calibray.training.tensorboard import write_result

if TYPE_CHECKING:
    from calibray.training.networks.loop import Training


class Evaluation(Value):
    """The measure after `epoch`, which is 0 for a model that is fitted in one go."""

    epoch: int


class TrialRecord(BaseModel):
    """How far a trial has come. `planned_steps` would take it to its end."""

    status: Literal["complete", "stopped", "failed"] = "stopped"
    failure: str | None = None
    evaluations: list[Evaluation] = Field(default=[], validation_alias=AliasChoices("evaluations", "marks"))
    epochs: list[Epoch] = []
    steps: int = 0
    planned_steps: int = 0
    seconds: float = 0.0

    @property
    def final_value(self) -> float | None:
        return self.evaluations[-1].value if self.status == "complete" else None


@dataclass(frozen=True)
class Trial:
    """An experiment that has no calibration or test row, and the searched `values` that set it apart.

    Attributes:
        rungs: the shares of its epochs after which it is measured; the last is 1.
    """

    experiment: Experiment
    values: Mapping[str, Any]
    measure: Measure
    rungs: list[float]
    site: Site
    folder: Location

    @property
    def name(self) -> str:
        return self.experiment.name

    def repeat(self, number: int) -> Trial:
        """The same on the same rows, from another seed, and without a pause."""
        own, label = self.experiment, f"seed{number}"
        again = replace(own, name=f"{own.name}-{label}", seed=derived_seed(own.seed, number), is_repeat=True)
        return replace(self, experiment=again, rungs=[1.0], folder=self.folder / label)

    def record(self) -> TrialRecord:
        file = self.folder / "record.json"
        return read_record(TrialRecord, file) if file.is_file() else TrialRecord()

    def fail(self, failure: str) -> None:
        self._store(self.record().model_copy(update={"status": "failed", "failure": failure}))

    def climb(self, rung: int) -> None:
        """Train up to this rung, and record the measure there, unless that has been done."""
        record, start, experiment = self.record(), time.perf_counter(), self.experiment
        if rung < len(record.evaluations):
            return
        site = replace(self.site, train=partial(self._train, self.rungs[rung], record))
        predictor, record.epochs = experiment.fit(site, self.folder, spares_validation=True)
        [table] = experiment.predict(predictor, site, Role.VALIDATION).values()
        predicted = experiment.predicted(predictor, {Role.CALIBRATION: table, Role.TEST: table})
        found = self.measure.summary(self.measure.by_row(predicted), predicted.population(Role.TEST))
        if not math.isfinite(found.value + found.error):
            raise CalibrayError(f"its {self.measure.label} on the validation rows is {found.value}")
        write_result(
            experiment.curves, self.values, f"search/{self.measure.name}", found.value, len(record.epochs)
        )
        record.evaluations.append(Evaluation(epoch=len(record.epochs), **found.model_dump()))
        record.status = "complete" if len(record.evaluations) == len(self.rungs) else "stopped"
        record.seconds += time.perf_counter() - start
        self._store(record)

    def _store(self, record: TrialRecord) -> None:
        write_record(record, self.folder / "record.json")

    def _train(self, share: float, record: TrialRecord, training: Training) -> None:
        epochs = training.settings.epochs
        last_epoch = max(1, round(share * epochs))
        record.planned_steps, record.steps = training.steps, training.steps * last_epoch // epochs
        self.site.train(replace(training, last_epoch=last_epoch))
