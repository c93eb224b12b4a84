"""The columns that stored rows have only if they are weighted, or related to each other."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

WEIGHT = "weight"
"""Its positive values have a mean of 1."""
FAMILY = "family"
"""A number that related rows share, whether the user or their θ says that they are."""
GROUP = "group"
"""A hash of the label that the user gave."""


def weighting_columns(schema: pa.Schema) -> list[str]:
    return [name for name in (WEIGHT, FAMILY, GROUP) if name in schema.names]


def optional_column(table: pa.Table, name: str) -> NDArray | None:
    return table[name].to_numpy() if name in table.column_names else None


def training_weights(table: pa.Table) -> NDArray[np.float64]:
    """A negative weight would reward a loss without limit, so it counts as 0. Calibration uses it in full."""
    return table[WEIGHT].to_numpy().clip(0) if WEIGHT in table.column_names else np.ones(len(table))
