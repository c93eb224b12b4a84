"""The statistics under which a job calibrates a model, beside WALDO's and its posterior's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

from calibray.errors import InputError, naming
from calibray.guards.batches import check_row_by_row
from calibray.inference.space import Space
from calibray.inference.statistics.likelihood import Kind
from calibray.inference.statistics.protocol import evaluate
from calibray.runs.replays import agree
from calibray.training.predictions import Predictions

RATIOS: dict[str, Kind] = {"likelihood_ratio": "maximised", "bayes_factor": "averaged"}
"""Those that any model with a posterior can have, by their names in a job."""

PROBED_POINTS = 5

OwnFunction = Callable[[Predictions, np.ndarray], ArrayLike]
"""From a model's predictions for n observations, and θ `(n, p)`, to n values of the statistic."""


def kinds_of(asked: Sequence[str], has_posterior: bool) -> list[str]:
    """The names of a model's statistics.

    >>> kinds_of(["bayes_factor", "mine"], False)
    ['waldo', 'mine']
    """
    kinds = dict.fromkeys(["waldo", "posterior", *asked])
    return [kind for kind in kinds if has_posterior or kind not in ("posterior", *RATIOS)]


@dataclass(frozen=True)
class OwnStatistic:
    """A user's function, as a `Statistic`. A row of data is the mean, the covariance and any posterior."""

    name: str
    function: OwnFunction

    def __post_init__(self) -> None:
        # A calibration remembers its statistic by this.
        vars(self)["__qualname__"] = self.name

    def __call__(self, data: np.ndarray, theta: np.ndarray, /) -> np.ndarray:
        points = theta if theta.ndim == 2 else theta[:, None]
        size = points.shape[1]
        mean, covariance, posterior = np.hsplit(data.copy(), [size, size + size**2])
        found = Predictions(
            mean, covariance.reshape(-1, size, size), posterior if posterior.shape[1] else None
        )
        try:
            values = np.asarray(self.function(found, points.copy()))
        except Exception as error:
            raise InputError(f"the statistic {self.name} raised {error!r}") from error
        return values[:, 0] if values.shape[1:] == (1,) else values

    def probed(self, data: np.ndarray, space: Space) -> np.ndarray:
        """Its values for these rows at a few θ, with a column for each."""
        points = space.draw(PROBED_POINTS, np.random.default_rng(0))

        def values(rows: int) -> np.ndarray:
            with naming(f"statistics.{self.name}"):
                return np.column_stack([evaluate(self, data[:rows], point) for point in points])

        check_row_by_row(values, len(data), f"the statistic {self.name}")
        return values(len(data))


class StatisticProbes(BaseModel):
    """What a user's statistic gave for the predictions of a model's made-up rows."""

    data: list[list[float]]
    values: list[list[float]]

    @staticmethod
    def record(statistic: OwnStatistic, found: Predictions, space: Space) -> StatisticProbes:
        data = found.data_for(statistic)
        return StatisticProbes(data=data.tolist(), values=statistic.probed(data, space).tolist())

    def agree_with(self, statistic: OwnStatistic, space: Space) -> bool:
        return agree(np.array(self.values), statistic.probed(np.array(self.data), space))
