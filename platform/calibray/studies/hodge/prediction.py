"""Applying a trained network to a file of matrices."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from calibray.cicy.geometry.graph import are_direct_products
from calibray.cicy.hodge import HODGE_NAMES
from calibray.cicy.kernels import CHUNK_SIZE, Batch
from calibray.cicy.padding import matrix_column, tidied
from calibray.cicy.reading.nesting import MatrixError
from calibray.cicy.sources import read_configurations
from calibray.cicy.task import CicyTask
from calibray.errors import naming
from calibray.runs.progress import progress_bars
from calibray.storage.locations import Location
from calibray.storage.tables import beside
from calibray.studies.predictors import on_device
from calibray.studies.saved_models import PredictorRecord, described, read_predictor
from calibray.training.predictions import Predictor

DIRECT_PRODUCT = "direct product: the network has learnt only connected matrices"


@dataclass(frozen=True)
class HodgeModel:
    problem: CicyTask
    name: str
    predictor: Predictor

    @staticmethod
    def load(folder: Location) -> "HodgeModel":
        record = PredictorRecord.read(folder)
        problem = described(CicyTask, record, folder)
        predictor = read_predictor(problem, record.model, folder)
        device = "cuda" if torch.cuda.is_available() else "cpu"
        return HodgeModel(problem, record.model, on_device(predictor, device))

    def tables(self, source: Location) -> Iterator[pa.Table]:
        """The file's scalar columns, its matrices and their predicted Hodge numbers, in its order."""
        found = read_configurations(source)
        fields, start = pa.table(found.fields), 0
        with naming(source), progress_bars() as bars, bars.step("predict") as advance:
            try:
                self.problem.check_dimension(found.batch, "the model is for dimension")
                for start in range(0, len(found.batch), CHUNK_SIZE):
                    advance(start, len(found.batch))
                    results = self._results(tidied(found.batch[start : start + CHUNK_SIZE]))
                    yield beside(fields.slice(start, CHUNK_SIZE), results)
            except MatrixError as error:
                raise found.fault(start + error.index, error.cause) from None

    def _results(self, matrices: Batch) -> pa.Table:
        is_product = are_direct_products(matrices)
        numbers: NDArray[np.float64] = self.predictor.predict(self.problem.encode(self.name, matrices)).mean
        columns = {
            name: pa.array(values.astype(np.int64), mask=is_product)
            for name, values in zip(HODGE_NAMES[self.problem.dimension], numbers.T, strict=True)
        }
        reason = pa.array([None, DIRECT_PRODUCT]).take(is_product.astype(np.int8))
        return pa.table({"matrix": matrix_column(matrices), **columns, "reason": reason})
