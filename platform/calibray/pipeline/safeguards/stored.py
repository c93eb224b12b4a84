"""What a model stores so that it can refuse: what the observations of T′ look like, and its probes."""

from __future__ import annotations

from functools import partial

import pyarrow as pa
from pydantic import BaseModel

from calibray.errors import InputError
from calibray.guards.envelope import Envelope
from calibray.guards.probes import Probes
from calibray.inference.neyman import Neyman
from calibray.pipeline.statistics import OwnStatistic, StatisticProbes
from calibray.pipeline.tasks import Task
from calibray.storage.commits import read_manifest, read_record
from calibray.storage.datasets import Batch
from calibray.storage.locations import Location
from calibray.training.predictions import Predictions, Predictor

SAFEGUARDS = "safeguards.json"


class Safeguards(BaseModel):
    """Models that are older than a check lack it."""

    envelope: Envelope | None = None
    probes: Probes | None = None
    statistic: StatisticProbes | None = None

    @staticmethod
    def of(
        task: Task, model: str, predictor: Predictor | None, envelope: Envelope | None, neyman: Neyman
    ) -> Safeguards:
        watch = task.watch
        assert watch is not None
        if predictor is None:
            return Safeguards(envelope=envelope)
        answer = partial(_answer, watch.reader, model, predictor)
        found = Safeguards(envelope=envelope, probes=Probes.record(watch.probes(), answer))
        if found.probes and isinstance(neyman.statistic, OwnStatistic):
            predictions = answer(pa.table(found.probes.columns))
            found.statistic = StatisticProbes.record(neyman.statistic, predictions, neyman.space)
        return found

    @staticmethod
    def read(folder: Location, task: Task) -> Safeguards:
        if SAFEGUARDS not in read_manifest(folder, "model").files:
            return Safeguards()
        found = read_record(Safeguards, folder / SAFEGUARDS)
        watch = task.watch
        assert watch is not None
        # Fences around other quantities than this version measures are of no use.
        if found.envelope and not found.envelope.is_of(watch.quantities):
            found.envelope = None
        return found

    def check_code(self, task: Task, model: str, predictor: Predictor, folder: Location) -> None:
        if self.probes and (change := self.probes.disagreement(partial(_answer, task, model, predictor))):
            raise InputError(
                f"{folder}: the model's code has changed since it was calibrated: {change}. Its sets would "
                "not cover. Restore the code, or run its job again in a new --out"
            )

    def check_statistic(self, neyman: Neyman, folder: Location) -> None:
        own = neyman.statistic
        if (
            self.statistic
            and isinstance(own, OwnStatistic)
            and not self.statistic.agree_with(own, neyman.space)
        ):
            raise InputError(
                f"{folder}: the statistic {own.name} has changed since it was calibrated. Its sets would not "
                "cover. Restore the code, or run its job again with --redo"
            )

    def lacking(self) -> list[str]:
        """A sentence on the checks that the model cannot make."""
        if self.envelope is None:
            also = "" if self.probes else ", or that its code is unchanged"
            return [
                f"The model is too old to check that the data is like its calibration's{also}. "
                "To add the checks, `reuse` its run."
            ]
        if self.probes is None:
            return [
                "The model cannot check that its code is unchanged: it gave no steady answer to made-up rows."
            ]
        return []


def _answer(task: Task, model: str, predictor: Predictor, table: pa.Table) -> Predictions:
    observations = task.observe(Batch(table, Location(SAFEGUARDS), 0))
    return predictor.predict(task.model(model).encode(observations))
