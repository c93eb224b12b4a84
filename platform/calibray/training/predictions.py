"""What a predictor says about θ."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray.storage.columns import to_array, to_column


@dataclass(frozen=True)
class Predictions:
    """One entry for each of n rows, about p parameters.

    Attributes:
        mean: `(n, p)`.
        covariance: `(n, p, p)`. A network that learns only the mean leaves it to its predictor.
        posterior: `(n, k)` numbers that describe each row's density, from networks that learn one.
    """

    mean: NDArray[np.float64]
    covariance: NDArray[np.float64] | None = None
    posterior: NDArray[np.float64] | None = None

    def to_table(self) -> pa.Table:
        return pa.table({name: to_column(array) for name, array in vars(self).items() if array is not None})

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        names = set(cls.__annotations__) & set(table.column_names)
        return cls(**{name: to_array(table[name]) for name in names})
