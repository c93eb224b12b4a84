"""The columns that `intervals` and `predict` write."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from calibray.guards.sets import ScreenedSets
from calibray.inference.sets.results import ConfidenceSets, column_names
from calibray.storage.columns import to_column


def set_table(
    mean: np.ndarray, variance: np.ndarray, sets: ConfidenceSets | ScreenedSets, names: Sequence[str]
) -> pa.Table:
    """Each row's prediction and set. Several parameters also get `NAME_mean`, `NAME_lower` and `NAME_upper`.

    The `names` may be a problem's, where its calibration holds none.
    """
    table, columns = sets.to_table(), {}
    shared = dict(zip(table.column_names, table.columns, strict=True))
    if len(names) == 1:
        mean, variance = mean.ravel(), variance.ravel()
    else:
        for name, own, column in zip(names, column_names(sets.space), mean.T, strict=True):
            columns[f"{name}_mean"] = pa.array(column)
            columns |= {f"{name}_{end}": shared.pop(f"{own}_{end}") for end in ("lower", "upper")}
    return pa.table({"mean": to_column(mean), "variance": to_column(variance)} | shared | columns)
