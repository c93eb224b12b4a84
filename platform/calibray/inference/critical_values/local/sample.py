"""T′, and the two ways in which a row at θᵢ tells of the law of τ(D, θ₀) under θ₀. Each is exact as θᵢ → θ₀.

- OWN: through τ(Dᵢ, θᵢ). This pools far where the statistic is nearly pivotal, however sharp the data.
- MOVED: through τ(Dᵢ, θ₀). This pools as far as the law of the data is smooth, which it stays where
  critical values have cusps and jumps, and where the statistic has ties.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from calibray.inference.critical_values.local.windows import Groups, Rows, Windows
from calibray.inference.space import Space
from calibray.inference.statistics.protocol import Statistic, evaluate

OWN, MOVED = VIEWS = (0, 1)
View = Callable[[Rows], np.ndarray]

DRIFT_ROWS = 200
# A linear trend is removed in part once it explains the first share of the variance, fully at the second.
DRIFT_SHARES = (0.3, 0.5)


@dataclass(frozen=True)
class Sample:
    """T′, ordered by group. `unit` is θ in the unit cube, and `own` is each row's statistic there."""

    statistic: Statistic
    space: Space
    unit: np.ndarray
    data: np.ndarray
    own: np.ndarray
    groups: Groups

    @staticmethod
    def of(statistic: Statistic, theta: np.ndarray, data: np.ndarray, space: Space) -> Sample:
        unit = space.to_unit(theta)
        groups, order = Groups.gather(unit)
        own = evaluate(statistic, data, theta)[order]
        # Statistics work column by column.
        by_column = np.asfortranarray(data.take(order, axis=0))
        return Sample(statistic, space, unit.take(order, axis=0), by_column, own, groups)

    def views(self, point: np.ndarray, windows: Windows) -> tuple[View, View]:
        """OWN and MOVED at a point of the unit cube, as functions from rows to their values."""
        return partial(self._own, point, self._drift(windows)), partial(
            self._moved, self.space.from_unit(point)
        )

    def _own(self, point: np.ndarray, drift: np.ndarray, rows: Rows) -> np.ndarray:
        return self.own[rows] - (self.unit[rows] - point) @ drift if drift.any() else self.own[rows]

    def _moved(self, theta: np.ndarray, rows: Rows) -> np.ndarray:
        return evaluate(self.statistic, self.data[rows], theta)

    def _drift(self, windows: Windows) -> np.ndarray:
        """The local slope of `own` where it dwarfs the spread, as for a sharp but biased prediction."""
        rows = np.r_[self.groups.rows(windows.nearest(max(DRIFT_ROWS, len(self.own) // 20)))]
        rows = rows[:: max(len(rows) // DRIFT_ROWS, 1)]
        offsets, values = (
            self.unit[rows] - self.unit[rows].mean(axis=0),
            self.own[rows] - self.own[rows].mean(),
        )
        slope = np.linalg.lstsq(offsets, values)[0]
        explained = np.sum((offsets @ slope) ** 2) / max(np.sum(values**2), np.finfo(float).tiny)
        return slope * np.interp(explained, DRIFT_SHARES, (0, 1))
