"""A stored model that gives confidence sets, applied to new rows as they stream by."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from calibray.errors import InputError, naming
from calibray.guards.screening import Tally, reasons
from calibray.guards.sets import ScreenedSets, has_reason
from calibray.guards.verdicts import KeptVerdict
from calibray.inference.neyman import Neyman
from calibray.inference.sets.results import column_names
from calibray.inference.space import Space
from calibray.inference.statistics.likelihood import density_of
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.pipeline.safeguards.stored import Safeguards
from calibray.pipeline.saved.folders import PredictorRecord, read_neyman, read_predictor
from calibray.pipeline.statistics import OwnStatistic
from calibray.pipeline.tasks import Task
from calibray.storage.columns import to_array, to_column
from calibray.storage.datasets import Batch, Chunk, Dataset, is_data_set
from calibray.storage.locations import Location, Place
from calibray.storage.tables import beside, read_table
from calibray.tables.set_columns import set_table
from calibray.training.predictions import Predictions, Predictor
from calibray.training.settings import ONE_CPU, TrainingSettings

BATCH_ROWS = 1000
# Below this much data, Ray would take longer to start than it saves.
RAY_BYTES = 500 << 20
# The column in which workers hand back what they measured, for the sample to be judged as a whole.
MEASURED = "calibray:quantities"
INSIST = "add --insist (in Python, insist=True)"

Results = Callable[[Predictions, np.ndarray], pa.Table]
"""From the predictions for some rows, and what was measured of them, to their columns."""


class StoredModel(Protocol):
    """What `calibray predict` applies. It may leave some rows empty, and then gives their `reason`."""

    @property
    def record(self) -> PredictorRecord: ...

    def apply(
        self, source: Location, level: float, insist: bool, write: Callable[[pa.Table], None]
    ) -> list[str]:
        """Write each row's scalar columns and results, in order. Returns how far they can be trusted."""

    def summary(self, rows: int, left_empty: int, level: float, out: Place) -> list[str]:
        """What was written, for the user to read."""


@dataclass(frozen=True)
class CalibratedModel:
    """One is read only if its code still gives the answers that it was calibrated with."""

    folder: Location
    record: PredictorRecord
    task: Task
    predictor: Predictor
    calibration: Neyman
    safeguards: Safeguards
    verdict: KeptVerdict | None

    @staticmethod
    def read(
        task: Task, record: PredictorRecord, folder: Location, predictor: Predictor | None = None
    ) -> CalibratedModel:
        """`predictor` is for a folder that could not store it."""
        predictor, calibration = (
            predictor or read_predictor(task, record.model, folder),
            read_neyman(task, folder),
        )
        statistic = density_of(calibration.statistic)
        is_readable = isinstance(statistic, OwnStatistic) or statistic in (WaldoRoot(), predictor.posterior)
        if not is_readable or calibration.bounds.tolist() != [list(each.bounds) for each in task.parameters]:
            raise InputError(f"{folder}: is damaged: its calibration is not that of its predictor")
        safeguards = Safeguards.read(folder, task)
        safeguards.check_code(task, record.model, predictor, folder)
        safeguards.check_statistic(calibration, folder)
        return CalibratedModel(
            folder, record, task, predictor, calibration, safeguards, KeptVerdict.read(folder)
        )

    def predict(self, observations: Any, device: str | None = None) -> Predictions:
        return self.predictor.on(device).predict(self.task.model(self.record.model).encode(observations))

    def measure(self, observations: Any) -> np.ndarray:
        assert self.task.watch is not None
        return self.task.watch.measure(observations)

    def reasons(self, measured: np.ndarray, level: float) -> np.ndarray:
        envelope = self.safeguards.envelope
        return reasons(envelope, measured, level) if envelope else np.full(len(measured), None)

    def sets(self, predictions: Predictions, measured: np.ndarray, level: float) -> ScreenedSets:
        reason = self.reasons(measured, level)
        data = predictions.take(~has_reason(reason)).data_for(self.calibration.statistic)
        return ScreenedSets(self.calibration.confidence_sets(data, level), reason)

    def check_verdict(self, insist: bool) -> None:
        if self.verdict:
            self.verdict.check(self.folder, insist, INSIST)

    def apply(
        self, source: Location, level: float, insist: bool, write: Callable[[pa.Table], None]
    ) -> list[str]:
        self.calibration.critical_values(self.calibration.bounds[None, :, 0], level)
        return self.stream(source, partial(self._set_columns, level), insist, write)

    def stream(
        self, source: Location, results: Results, insist: bool, write: Callable[[pa.Table], None]
    ) -> list[str]:
        """As `apply`, for any results."""
        self.check_verdict(insist)
        tally = Tally(self.safeguards.envelope) if self.safeguards.envelope else None
        with closing(self._tables(source, results)) as tables:
            for table in tables:
                if tally:
                    tally.add(to_array(table[MEASURED]))
                write(table.drop_columns(MEASURED))
        with naming(source):
            warning = tally.check(insist, INSIST) if tally else None
        simulators = " and ".join(self.record.calibrated_on)
        return [warning or f"The model is calibrated for data like that of {simulators}.", *self.caveats()]

    def caveats(self) -> list[str]:
        """Its verdict, and the checks that it lacks."""
        verdict = str(self.verdict or "The model keeps no verdict: its run's report may have one.")
        return [verdict, *self.safeguards.lacking()]

    def summary(self, rows: int, left_empty: int, level: float, out: Place) -> list[str]:
        return [
            f"Wrote {rows - left_empty:,} sets at {100 * level:g}% to {out}.",
            *[f"  {left_empty:,} more rows have no set, and the column `reason` says why"] * bool(left_empty),
        ]

    def _tables(self, source: Location, results: Results) -> Generator[pa.Table]:
        if not is_data_set(source):
            table = read_table(source)
            for start in range(0, len(table), BATCH_ROWS):
                batch = Batch(table[start : start + BATCH_ROWS], source, start)
                yield beside(batch.table, self._results(batch, results, None))
            return
        data = Dataset.open(source)
        # Files may differ in the columns that pass through; a row gets nulls where its own file has none.
        work, chunks = partial(self._chunk, results, _passing_columns(data)), data.chunks(4 * BATCH_ROWS)
        if sum(file.size for file in data.files) < RAY_BYTES:
            yield from map(partial(work, None), chunks)
            return
        from calibray.cluster.executor import predict_on_cluster
        from calibray.cluster.session import connect

        # A device that a network once trained on says nothing of this machine.
        is_network = self.task.model(self.record.model).learner.training_settings is not ONE_CPU
        with connect():
            yield from predict_on_cluster(TrainingSettings() if is_network else ONE_CPU, work, chunks)

    def _chunk(self, results: Results, passing: pa.Schema, device: str | None, chunk: Chunk) -> pa.Table:
        tables = []
        for batch in chunk.batches(BATCH_ROWS):
            own = batch.table.select([name for name in passing.names if name in batch.table.column_names])
            filled = (
                pa.concat_tables([passing.empty_table(), own], promote_options="permissive")
                if passing
                else own
            )
            tables.append(beside(filled, self._results(batch, results, device)))
        return pa.concat_tables(tables)

    def _results(self, batch: Batch, results: Results, device: str | None) -> pa.Table:
        observations = self.task.observe(batch)
        found, measured = self.predict(observations, device), self.measure(observations)
        return results(found, measured).append_column(MEASURED, to_column(measured))

    def _set_columns(self, level: float, found: Predictions, measured: np.ndarray) -> pa.Table:
        assert found.covariance is not None
        names = column_names(Space(tuple(self.task.parameters)))
        return set_table(found.mean, found.covariance, self.sets(found, measured, level), names)


def _passing_columns(data: Dataset) -> pa.Schema:
    schemas = [
        pa.schema(field.with_nullable(True) for field in part.schema if not pa.types.is_nested(field.type))
        for part in data.parts
    ]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"{data.files[0].parent}: its files disagree about a column: {error}") from None
