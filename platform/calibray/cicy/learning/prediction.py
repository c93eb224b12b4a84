"""Applying a trained network to a file of matrices."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray.cicy.geometry.graph import are_direct_products
from calibray.cicy.hodge import HODGE_NAMES
from calibray.cicy.kernels import CHUNK_SIZE, Batch
from calibray.cicy.padding import matrix_column, tidied
from calibray.cicy.reading.nesting import MatrixError
from calibray.cicy.sources import read_configurations
from calibray.cicy.task import CicyTask
from calibray.errors import naming
from calibray.pipeline.saved_models import PredictorRecord
from calibray.runs.progress import progress_bars
from calibray.storage.locations import Location, Place
from calibray.storage.tables import beside
from calibray.training.predictions import Predictor

DIRECT_PRODUCT = "direct product: the network has learnt only connected matrices"


@dataclass(frozen=True)
class HodgeModel:
    record: PredictorRecord
    task: CicyTask
    predictor: Predictor

    def summary(self, rows: int, left_empty: int, level: float, out: Place) -> list[str]:
        return [
            f"Wrote {out}: predicted Hodge numbers for {rows - left_empty:,} of {rows:,} matrices.",
            *[f"  {left_empty:,} left empty (direct products)"] * bool(left_empty),
        ]

    def apply(
        self, source: Location, level: float, insist: bool, write: Callable[[pa.Table], None]
    ) -> list[str]:
        """The file's scalar columns, its matrices and their predicted Hodge numbers, in its order."""
        found = read_configurations(source)
        fields, start = pa.table(found.fields), 0
        with naming(source), progress_bars() as bars, bars.step("predict") as advance:
            try:
                self.task.check_dimension(found.batch, "the model is for dimension")
                for start in range(0, len(found.batch), CHUNK_SIZE):
                    advance(start, len(found.batch))
                    results = self._results(tidied(found.batch[start : start + CHUNK_SIZE]))
                    write(beside(fields.slice(start, CHUNK_SIZE), results))
            except MatrixError as error:
                raise found.fault(start + error.index, error.cause) from None
        return ["They are a network's estimates, with no confidence level; `calibray hodge` computes them."]

    def _results(self, matrices: Batch) -> pa.Table:
        is_product = are_direct_products(matrices)
        numbers: NDArray[np.float64] = self.predictor.predict(
            self.task.encode(self.record.model, matrices)
        ).mean
        columns = {
            name: pa.array(values.astype(np.int64), mask=is_product)
            for name, values in zip(HODGE_NAMES[self.task.dimension], numbers.T, strict=True)
        }
        reason = pa.array([None, DIRECT_PRODUCT]).take(is_product.astype(np.int8))
        return pa.table({"matrix": matrix_column(matrices), **columns, "reason": reason})
