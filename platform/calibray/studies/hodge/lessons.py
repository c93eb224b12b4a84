"""One model, trained on one split of one point, and scored on its test rows."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import BaseModel

from calibray.cicy.hodge import HODGE_NAMES
from calibray.cicy.task import CicyTask
from calibray.inference.sharing import Mapper
from calibray.storage.columns import to_array
from calibray.storage.datasets import Chunk, Dataset
from calibray.storage.locations import Location
from calibray.studies.hodge.scores import Score
from calibray.studies.hodge.settings import Point
from calibray.studies.hodge.splits import Division
from calibray.studies.inputs import QUICK_TO_READ, Inputs, input_column
from calibray.studies.predictors import TrainNetwork, fit, on_device
from calibray.studies.splits import Role
from calibray.training.history import Epoch
from calibray.training.predictions import Predictor
from calibray.training.seeds import derived_seed

GROUP_ROWS = 1000
# A row group is read through its file's footer, which must therefore stay short.
FILE_ROWS = 32 * GROUP_ROWS
PREDICTION_ROWS = 32_768


class Learnt(BaseModel):
    """What one training gave. `excluded` is the part of `test` that lies beyond the point's bound."""

    training_rows: int
    validation_rows: int
    epochs: list[Epoch]
    test: Score
    excluded: Score | None


@dataclass(frozen=True)
class Lesson:
    """All that a worker needs for one training. The `division` holds positions in `encoded`."""

    problem: CicyTask
    model: str
    point: Point
    split: int
    job_seed: int
    encoded: Dataset
    division: Division

    @property
    def stage(self) -> str:
        return f"train-{self.model}-{self.point.name}-split{self.split}"

    @property
    def seed(self) -> int:
        return derived_seed(self.job_seed, self.split)

    def run(self, train: TrainNetwork, device: str, mapper: Mapper, folder: Location) -> Learnt:
        """Train in the stage's `folder`, and leave the predictor there."""
        inputs = self.write_rows(folder / "rows")
        model = self.problem.model(self.model)
        predictor, epochs = fit(self.model, model, inputs, self.seed, folder, train_network=train)
        predictor.write(folder / "predictor")
        modes = [int(np.bincount(values).argmax()) for values in inputs.theta(Role.TRAIN).astype(np.int64).T]
        (folder / "rows").delete()
        work = partial(_predict, predictor, input_column(self.model), device)
        pairs = list(mapper(work, self._test_chunks()))
        true, predicted = (np.concatenate(parts) for parts in zip(*pairs, strict=True))
        names, true = HODGE_NAMES[self.problem.dimension], true.astype(np.int64)
        beyond = ~self.point.bound.holds(true) if self.point.bound else None
        return Learnt(
            training_rows=len(self.division.train),
            validation_rows=len(self.division.validation),
            epochs=epochs,
            test=Score.of(names, true, predicted, modes),
            excluded=None if beyond is None else Score.of(names, true[beyond], predicted[beyond], modes),
        )

    def write_rows(self, folder: Location) -> Inputs:
        """Store the training and validation rows as data sets of their own."""
        table = self.encoded.read([input_column(self.model), "theta"]).combine_chunks()
        chosen = {Role.TRAIN: self.division.train, Role.VALIDATION: self.division.validation}
        for role, rows in chosen.items():
            for start in range(0, len(rows), FILE_ROWS):
                with (folder / f"{role}/part-{start:09d}.parquet").staged() as path:
                    part = table.take(rows[start : start + FILE_ROWS])
                    pq.write_table(part, path, GROUP_ROWS, **QUICK_TO_READ)
        return Inputs({role: Dataset.open(folder / str(role)) for role in chosen}, {})

    def _test_chunks(self) -> list[tuple[Chunk, NDArray[np.bool_]]]:
        is_test = np.full(self.encoded.rows, False)
        is_test[self.division.test] = True
        chunks = self.encoded.chunks(PREDICTION_ROWS)
        masks = np.split(is_test, np.cumsum([chunk.rows for chunk in chunks[:-1]], dtype=np.int64))
        return [(chunk, mask) for chunk, mask in zip(chunks, masks, strict=True) if mask.any()]


def _predict(
    predictor: Predictor, column: str, device: str, rows: tuple[Chunk, NDArray[np.bool_]]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The true and the predicted Hodge numbers of the marked rows of a chunk."""
    chunk, mask = rows
    [batch] = chunk.batches(chunk.rows, [column, "theta"])
    table, predictor = batch.table.filter(mask), on_device(predictor, device)
    return to_array(table["theta"]), predictor.predict(table[column].combine_chunks()).mean
