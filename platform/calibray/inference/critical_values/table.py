"""Critical values as a table over θ and level."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from calibray.errors import InputError
from calibray.inference.critical_values.protocol import CriticalSurface, check_level_served, p_value_floor
from calibray.inference.grids import corners


@dataclass(frozen=True)
class CriticalTable:
    """C(θ, level), linear between the nodes of a grid. It never falls as the level rises, so sets nest.

    Attributes:
        axes: the nodes along each parameter, from bound to bound.
        values: by node, in the order of `grid_points(axes)`, and by level.
        rows: the size of T′.
        is_continuous: whether the levels are close enough to interpolate, or are the only ones served.
    """

    axes: tuple[np.ndarray, ...]
    levels: np.ndarray
    values: np.ndarray
    rows: int
    is_continuous: bool

    @property
    def bounds(self) -> np.ndarray:
        return np.array([axis[[0, -1]] for axis in self.axes])

    def surface(self, level: float) -> CriticalSurface:
        return CriticalSurface(self.axes, partial(self._between_nodes, self._at_nodes(level)))

    def at_levels(self, levels: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """With one parameter, the critical values by θ and level."""
        return np.column_stack([np.interp(theta, self.axes[0], self._at_nodes(each)) for each in levels])

    def _at_nodes(self, level: float) -> np.ndarray:
        """Each node's critical value, for a level that this table can serve."""
        self._check_served(level)
        position = np.interp(level, self.levels, np.arange(len(self.levels)))
        below = int(position)
        above = min(below + 1, len(self.levels) - 1)
        return self.values[:, below] + (position - below) * (self.values[:, above] - self.values[:, below])

    def _between_nodes(self, at_nodes: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """Interpolate one level's critical values to points shaped `(n, p)`."""
        return np.sum([weight * at_nodes[node] for node, weight in corners(self.axes, theta)], axis=0)

    def p_values(self, theta: np.ndarray, statistic: np.ndarray) -> np.ndarray:
        """One minus the lowest level at which each value is accepted."""
        if not self.is_continuous:
            raise InputError("p-values need every level: calibrate with the method 'adaptive'")
        cell = list(corners(self.axes, theta))

        def critical(level: np.ndarray) -> np.ndarray:
            return np.sum([weight * self.values[node, level] for node, weight in cell], axis=0)

        low, high = np.zeros(len(theta), int), np.full(len(theta), len(self.levels) - 1)
        always, never = statistic <= critical(low), statistic > critical(high)
        for _ in range(len(self.levels).bit_length()):
            middle = (low + high + 1) // 2
            accepted = statistic <= critical(middle)
            low, high = np.where(accepted, low, middle), np.where(accepted, middle, high)
        below, above = critical(low), critical(high)
        along = np.divide(statistic - below, above - below, out=np.ones(len(theta)), where=above > below)
        level = self.levels[low] + along * (self.levels[high] - self.levels[low])
        return np.select([always, never], [1.0, p_value_floor(self.levels)], 1 - level)

    def _check_served(self, level: float) -> None:
        check_level_served(level, self.rows, self.levels[-1] if self.is_continuous else 1)
        if not self.is_continuous and level not in self.levels:
            raise InputError(
                f"this calibration is for levels {', '.join(map(str, self.levels))} alone, not {level:g}: "
                "calibrate for that level, or with the method 'adaptive', which serves every level"
            )
