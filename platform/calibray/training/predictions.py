"""What a predictor says about θ."""

import math
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray.inference.statistics.built_in import BuiltIn
from calibray.inference.statistics.likelihood import LikelihoodRatio
from calibray.inference.statistics.protocol import Statistic
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.storage.columns import to_array, to_column
from calibray.storage.locations import Location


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

    def data_for(self, statistic: Statistic) -> NDArray[np.float64]:
        """The rows that a statistic reads: the moments for WALDO, a posterior, or all for a user's own."""
        if isinstance(statistic, WaldoRoot):
            assert self.covariance is not None
            return WaldoRoot.pack(self.mean, self.covariance, self.mean.shape[1])
        if not isinstance(statistic, BuiltIn):
            arrays = (each for each in vars(self).values() if each is not None)
            return np.hstack([each.reshape(len(each), math.prod(each.shape[1:])) for each in arrays])
        assert self.posterior is not None
        return statistic.pack(self.posterior) if isinstance(statistic, LikelihoodRatio) else self.posterior

    def take(self, rows: NDArray) -> Self:
        return type(self)(**{name: array[rows] for name, array in vars(self).items() if array is not None})

    def to_table(self) -> pa.Table:
        return pa.table({name: to_column(array) for name, array in vars(self).items() if array is not None})

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        names = set(cls.__annotations__) & set(table.column_names)
        return cls(**{name: to_array(table[name]) for name in names})


class Predictor(Protocol):
    """A trained model. Its learner reads back what it writes."""

    @property
    def posterior(self) -> Statistic | None:
        """As its learner's, but from the stored weights: a knot's last digit depends on the machine."""

    def on(self, device: str | None) -> Self:
        """Itself, with its network, if it has one, on this device; by default on a GPU if there is one."""

    def predict(self, inputs: pa.Array) -> Predictions: ...

    def write(self, folder: Location) -> None: ...
