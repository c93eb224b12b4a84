"""T′, and the two ways in which a row at θᵢ tells of the law of τ(D, θ₀) under θ₀. Each is exact as θᵢ → θ₀.

- OWN: through τ(Dᵢ, θᵢ). This pools far where the statistic is nearly pivotal, however sharp the data.
- MOVED: through τ(Dᵢ, θ₀). This pools as far as the law of the data is smooth, which it stays where
  critical values have cusps and jumps, and where the statistic has ties.

With a guide, OWN carries each value from θᵢ to θ₀ along a cheap simulator's quantiles. It then pools as far
as the two simulators differ in the same way.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from calibray.inference.critical_values.guided.guide import Guide
from calibray.inference.critical_values.local.tuning import Tuning
from calibray.inference.critical_values.local.windows import Rows, Windows
from calibray.inference.parameters import Parameter
from calibray.inference.space import Space
from calibray.inference.statistics.protocol import Statistic, evaluate

OWN, MOVED = VIEWS = (0, 1)
View = Callable[[Rows], np.ndarray]

DRIFT_ROWS = 200


@dataclass(frozen=True)
class OrderedRows:
    """T′ in the order of θ, with the constants of its analysis.

    Attributes:
        unit: θ from 0 to 1 on the parameter's scale, and `running_sum`, its sum before each row.
        own: each row's statistic at its own θ, or its score there if there is a `guide`.
    """

    statistic: Statistic
    parameter: Parameter
    unit: np.ndarray
    running_sum: np.ndarray
    data: np.ndarray
    own: np.ndarray
    tuning: Tuning
    guide: Guide | None = None

    @staticmethod
    def of(statistic: Statistic, theta: np.ndarray, data: np.ndarray, space: Space) -> OrderedRows:
        (parameter,) = space.parameters
        order = np.argsort(theta[:, 0], kind="stable")
        unit, own = parameter.to_unit(theta[order, 0]), evaluate(statistic, data, theta)[order]
        # Statistics work column by column.
        by_column = np.asfortranarray(data.take(order, axis=0))
        return OrderedRows(
            statistic, parameter, unit, np.append(0, np.cumsum(unit)), by_column, own, Tuning()
        )

    def guided_by(self, guide: Guide) -> OrderedRows:
        guided = replace(self, guide=guide)
        return replace(guided, own=guided.to_own(self.own, self.unit))

    def to_own(self, statistic: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Values of the statistic at their points, on the scale of `own`. `from_own` is the inverse."""
        return self.guide.scores(statistic, self._theta(points)) if self.guide else statistic

    def from_own(self, values: np.ndarray, point: float) -> np.ndarray:
        return self.guide.statistics(values, self._theta(np.array([point]))) if self.guide else values

    def _theta(self, points: np.ndarray) -> np.ndarray:
        return self.parameter.from_unit(points[:, None])

    def __len__(self) -> int:
        return len(self.own)

    def windows(self, point: float, degree: int) -> Windows:
        return Windows(self.unit, self.running_sum, point, degree)

    def views(self, point: float, drift: float) -> tuple[View, View]:
        """OWN, less a trend of slope `drift`, and MOVED at a point, as functions from rows to values."""
        return partial(self._own, point, drift), partial(self.moved, point)

    def moved(self, point: float | np.ndarray, rows: Rows) -> np.ndarray:
        """The statistic of some rows at one point, or at a point for each."""
        theta = self.parameter.from_unit(np.asarray(point)[..., None])
        return evaluate(self.statistic, self.data[rows], theta)

    def _own(self, point: float, drift: float, rows: Rows) -> np.ndarray:
        steady = self.own[rows] - (self.unit[rows] - point) * drift if drift else self.own[rows]
        return self.from_own(steady, point)

    def without_drift(self, rows: Rows) -> np.ndarray:
        return self.own[rows] - self.drift(rows) * self.unit[rows]

    def drift(self, rows: Rows) -> float:
        """The least-squares slope of `own` where it dwarfs the spread, as for a sharp, biased prediction."""
        unit, own = self.unit[rows], self.own[rows]
        every = slice(None, None, max(len(own) // DRIFT_ROWS, 1))
        x, y = unit[every] - unit[0], own[every] - own[every].mean()
        x -= x.mean()
        return float(x @ y / (x @ x)) if (x @ y) ** 2 > self.tuning.drift_share * (x @ x) * (y @ y) else 0.0
