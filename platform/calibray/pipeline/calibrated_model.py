"""A stored model that gives confidence sets, applied to new rows as they stream by."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Protocol

import pyarrow as pa

from calibray.errors import InputError
from calibray.inference.checks import DEFAULT_LEVEL
from calibray.inference.neyman import Neyman
from calibray.inference.sets.results import column_names
from calibray.inference.space import Space
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.pipeline.saved_models import PredictorRecord, read_predictor
from calibray.pipeline.tasks import Task
from calibray.storage.datasets import Batch, Chunk, Dataset, is_data_set
from calibray.storage.locations import Location, Place
from calibray.storage.tables import beside, read_table
from calibray.tables.set_columns import set_table
from calibray.training.predictions import Predictor
from calibray.training.settings import ONE_CPU, TrainingSettings

BATCH_ROWS = 1000
# Below this much data, Ray would take longer to start than it saves.
RAY_BYTES = 500 << 20


class StoredModel(Protocol):
    """What `calibray predict` applies. One that `gives_reasons` leaves some rows empty, with a `reason`."""

    gives_reasons: ClassVar[bool]

    @property
    def record(self) -> PredictorRecord: ...

    def tables(self, source: Location, level: float) -> Generator[pa.Table]:
        """Each row's scalar columns and results, in order."""

    def summary(self, rows: int, left_empty: int, level: float, out: Place) -> list[str]:
        """What to tell the user afterwards."""


@dataclass(frozen=True)
class CalibratedModel:
    gives_reasons: ClassVar[bool] = False

    record: PredictorRecord
    task: Task
    predictor: Predictor
    calibration: Neyman

    @staticmethod
    def read(task: Task, record: PredictorRecord, folder: Location) -> CalibratedModel:
        predictor, calibration = read_predictor(task, record.model, folder), Neyman.load(folder)
        is_readable = calibration.statistic in (WaldoRoot(), predictor.posterior)
        if not is_readable or calibration.bounds.tolist() != [list(each.bounds) for each in task.parameters]:
            raise InputError(f"{folder}: is damaged: its calibration is not that of its predictor")
        return CalibratedModel(record, task, predictor, calibration)

    def predict(self, batch: Batch, level: float = DEFAULT_LEVEL, device: str | None = None) -> pa.Table:
        """The mean, the variance and the confidence set of each row."""
        inputs = self.task.model(self.record.model).encode(self.task.observe(batch))
        predictions = self.predictor.on(device).predict(inputs)
        sets = self.calibration.confidence_sets(predictions.data_for(self.calibration.statistic), level)
        assert predictions.covariance is not None
        names = column_names(Space(tuple(self.task.parameters)))
        return set_table(predictions.mean, predictions.covariance, sets, names)

    def tables(self, source: Location, level: float) -> Generator[pa.Table]:
        self.calibration.critical_values(self.calibration.bounds[None, :, 0], level)
        if not is_data_set(source):
            table = read_table(source)
            for start in range(0, len(table), BATCH_ROWS):
                batch = Batch(table[start : start + BATCH_ROWS], source, start)
                yield beside(batch.table, self.predict(batch, level))
            return
        data = Dataset.open(source)
        # Files may differ in the columns that pass through; a row gets nulls where its own file has none.
        work, chunks = (
            partial(self._predict_chunk, level, _passing_columns(data)),
            data.chunks(4 * BATCH_ROWS),
        )
        if sum(file.size for file in data.files) < RAY_BYTES:
            yield from map(partial(work, None), chunks)
            return
        from calibray.cluster.executor import predict_on_cluster
        from calibray.cluster.session import connect

        # A device that a network once trained on says nothing of this machine.
        is_network = self.task.model(self.record.model).learner.training_settings is not ONE_CPU
        with connect():
            yield from predict_on_cluster(TrainingSettings() if is_network else ONE_CPU, work, chunks)

    def summary(self, rows: int, left_empty: int, level: float, out: Place) -> list[str]:
        return [
            f"Wrote {rows:,} sets at {100 * level:g}% to {out}.",
            f"They cover as stated for data like that of {' and '.join(self.record.calibrated_on)}.",
        ]

    def _predict_chunk(self, level: float, passing: pa.Schema, device: str | None, chunk: Chunk) -> pa.Table:
        tables = []
        for batch in chunk.batches(BATCH_ROWS):
            own = batch.table.select([name for name in passing.names if name in batch.table.column_names])
            filled = (
                pa.concat_tables([passing.empty_table(), own], promote_options="permissive")
                if passing
                else own
            )
            tables.append(beside(filled, self.predict(batch, level, device)))
        return pa.concat_tables(tables)


def _passing_columns(data: Dataset) -> pa.Schema:
    schemas = [
        pa.schema(field.with_nullable(True) for field in part.schema if not pa.types.is_nested(field.type))
        for part in data.parts
    ]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"{data.files[0].parent}: its files disagree about a column: {error}") from None
