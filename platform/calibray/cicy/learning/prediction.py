"""Applying a trained network to a file of matrices."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from calibray.cicy.geometry.graph import are_direct_products
from calibray.cicy.hodge import HODGE_NAMES
from calibray.cicy.kernels import CHUNK_SIZE, Batch
from calibray.cicy.padding import matrix_column, tidied
from calibray.cicy.reading.nesting import MatrixError
from calibray.cicy.sets.calibration import HodgeCalibration, confidence_sets
from calibray.cicy.sets.classes import Classes
from calibray.cicy.sources import read_configurations
from calibray.cicy.task import CicyTask
from calibray.errors import naming
from calibray.guards.verdicts import KeptVerdict
from calibray.pipeline.saved.folders import PredictorRecord
from calibray.runs.progress import progress_bars
from calibray.storage.locations import Location, Place
from calibray.storage.tables import beside
from calibray.training.predictions import Predictor

DIRECT_PRODUCT = "direct product: the network has learnt only connected matrices"
PROMISE = "cover in each class of true values, for matrices like those of the model's data."


@dataclass
class HodgeModel:
    """`products` counts the direct products in the last file that it was applied to."""

    folder: Location
    record: PredictorRecord
    task: CicyTask
    predictor: Predictor
    calibration: HodgeCalibration | None
    products: int = 0

    def summary(self, rows: int, left_empty: int, level: float, out: Place) -> list[str]:
        lines = [f"Wrote {out}: predicted Hodge numbers for {rows - self.products:,} of {rows:,} matrices."]
        lines += [f"  {self.products:,} left empty (direct products)"] * bool(self.products)
        if self.calibration is None:
            return [*lines, "This model has no calibration, so they have no confidence level."]
        if without := left_empty - self.products:
            lines.append(f"  {without:,} without sets: the column `reason` says why")
        if rows > left_empty:
            lines.append(f"The {100 * level:g}% sets for {rows - left_empty:,} of them {PROMISE}")
        return lines

    def apply(
        self, source: Location, level: float, insist: bool, write: Callable[[pa.Table], None]
    ) -> list[str]:
        """The file's scalar columns, its matrices and their Hodge numbers and sets, in its order."""
        if verdict := KeptVerdict.read(self.folder):
            verdict.check(self.folder, insist, "add --insist")
        classes = self.calibration.classes(level) if self.calibration else {}
        found = read_configurations(source)
        fields, start, self.products = pa.table(found.fields), 0, 0
        with naming(source), progress_bars() as bars, bars.step("predict") as advance:
            try:
                self.task.check_dimension(found.batch, "the model is for dimension")
                for start in range(0, len(found.batch), CHUNK_SIZE):
                    advance(start, len(found.batch))
                    results = self._results(tidied(found.batch[start : start + CHUNK_SIZE]), classes)
                    write(beside(fields.slice(start, CHUNK_SIZE), results))
            except MatrixError as error:
                raise found.fault(start + error.index, error.cause) from None
        return [*[str(verdict)] * bool(verdict), "`calibray hodge` computes the numbers exactly."]

    def _results(self, matrices: Batch, classes: Mapping[str, Classes]) -> pa.Table:
        is_product, names = are_direct_products(matrices), HODGE_NAMES[self.task.dimension]
        predictions = self.predictor.predict(self.task.encode(self.record.model, matrices))
        columns = {"matrix": matrix_column(matrices)} | {
            name: pa.array(values.astype(np.int64), mask=is_product)
            for name, values in zip(names, predictions.mean.T, strict=True)
        }
        self.products += int(is_product.sum())
        reasons = np.where(is_product, DIRECT_PRODUCT, np.array(None))
        if self.calibration is not None:
            reasons[~is_product] = self.calibration.reasons(matrices[~is_product])
            served = pa.array(np.arange(len(matrices)), mask=reasons.astype(bool))
            sets = confidence_sets(classes, predictions) if classes else {}
            none = pa.nulls(len(matrices), pa.list_(pa.int64()))
            columns |= {f"{name}_set": sets.get(name, none).take(served) for name in names}
        return pa.table(columns | {"reason": pa.array(reasons, pa.string())})
