"""What the `X` of T′ looks like, for `WaldoRegressor` to hold new rows against."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from calibray.guards.batches import check_row_by_row
from calibray.guards.envelope import Envelope
from calibray.guards.quantities import MOST_ENTRIES, ArrayQuantities, Quantity
from calibray.inference.space import Space
from calibray.tables.features import SPARSE_COLUMNS, as_features
from calibray.training.regressors.estimators import take_rows

TRIED_ROWS = 200
MISSING = Quantity(name="the number of missing entries", is_magnitude=True, is_summary=True, sides="high")


@dataclass(frozen=True)
class FeatureCheck:
    """Only the `columns` that the regressor reads are checked, so an event number may come along."""

    columns: list[int]
    arrays: ArrayQuantities
    envelope: Envelope

    @staticmethod
    def fit(
        X: Any,
        names: Sequence[str] | None,
        predict: Callable[[Any], np.ndarray],
        theta: np.ndarray,
        space: Space,
    ) -> FeatureCheck:
        features = as_features(X)
        columns = list(range(features.shape[1]))
        few = take_rows(X, np.arange(len(theta)) % -(-len(theta) // TRIED_ROWS) == 0)
        check_row_by_row(
            lambda rows: predict(take_rows(few, np.arange(few.shape[0]) < rows)),
            few.shape[0],
            "the regressor",
        )
        if len(X.shape) == 2 and len(columns) <= MOST_ENTRIES and not sparse.issparse(X):
            plain, entries = predict(few), as_features(few)
            # A column that is the same in these rows may be read all the same.
            columns = [
                each
                for each in columns
                if len(np.unique(entries[:, each])) == 1
                or not np.array_equal(predict(_with_column_reversed(few, each)), plain)
            ] or columns
        labels = [f"column {each if names is None else repr(names[each])}" for each in columns]
        is_folded = sparse.issparse(X) and X.shape[1] > SPARSE_COLUMNS
        arrays = (
            ArrayQuantities((), len(columns)) if is_folded else ArrayQuantities.of(labels, (len(columns),))
        )
        values = _measure(arrays, features[:, columns])
        absences = [
            Quantity(name=f"the absence of {each}", is_summary=True, sides="high") for each in arrays.entries
        ]
        quantities = [*arrays.quantities, MISSING, *absences]
        return FeatureCheck(columns, arrays, Envelope.fit(quantities, values, theta, space))

    def measure(self, X: Any) -> np.ndarray:
        return _measure(self.arrays, as_features(X)[:, self.columns])


def _measure(arrays: ArrayQuantities, features: np.ndarray) -> np.ndarray:
    features = features.astype(np.float64)
    is_missing = np.isnan(features)
    return np.column_stack(
        [arrays.measure(features), is_missing.sum(axis=1), is_missing[:, : len(arrays.entries)]]
    )


def _with_column_reversed(X: Any, column: int) -> Any:
    """A copy in the same kind of container."""
    if isinstance(X, np.ndarray):
        changed = X.copy()
        changed[:, column] = X[::-1, column]
        return changed
    if isinstance(X, pd.DataFrame):
        frame = X.copy()
        frame.isetitem(column, X.iloc[::-1, column].array)
        return frame
    table = pa.table(X)
    table = table.set_column(column, table.field(column), table.column(column)[::-1])
    return table if isinstance(X, pa.Table | pa.RecordBatch) else type(X)(table)
