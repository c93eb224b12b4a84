"""Confidence sets as users receive them, one for each row of data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from calibray.inference.checks import as_rows, check_paired
from calibray.inference.critical_values.protocol import CriticalSurface
from calibray.inference.space import Space
from calibray.inference.statistics.protocol import Statistic, evaluate

if TYPE_CHECKING:
    import pyarrow as pa

    from calibray.inference.sets.search.extents import Extents


@dataclass(frozen=True)
class Intervals:
    """Sets for one parameter. Each is a union of closed intervals, and may be empty.

    With listed values, a piece is a run of consecutive values, and holds nothing between them.

    Attributes:
        ends: the low and high end of every piece, row after row.
        offsets: row i has the pieces `ends[offsets[i]:offsets[i + 1]]`, in ascending order.

    >>> sets = Intervals(np.array([[0.0, 1.0], [3.0, 4.0]]), np.array([0, 2, 2]), Space.between((0, 9)))
    >>> sets.pieces, sets.upper, sets.length, sets.contains(2.0)
    ([[[0.0, 1.0], [3.0, 4.0]], []], array([ 4., nan]), array([2., 0.]), array([False, False]))
    """

    ends: np.ndarray
    offsets: np.ndarray
    space: Space

    @staticmethod
    def of(ends: np.ndarray, rows: np.ndarray, count: int, space: Space) -> Intervals:
        """From pieces in ascending order, and the row of each among `count` rows."""
        return Intervals(ends, np.append(0, np.cumsum(np.bincount(rows, minlength=count))), space)

    @staticmethod
    def joined(parts: Sequence[Intervals]) -> Intervals:
        counts = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
        return Intervals(np.concatenate([part.ends for part in parts]), np.cumsum(counts), parts[0].space)

    @property
    def bounds(self) -> np.ndarray:
        """Shaped `(p, 2)`."""
        return self.space.bounds

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def pieces(self) -> list[list[list[float]]]:
        ends = self.ends.tolist()
        return [ends[start:stop] for start, stop in zip(self.offsets[:-1], self.offsets[1:], strict=True)]

    @property
    def is_empty(self) -> np.ndarray:
        return np.diff(self.offsets) == 0

    @cached_property
    def lower(self) -> np.ndarray:
        """The low end of each set's hull, NaN if the set is empty."""
        return np.where(self.is_empty, np.nan, np.append(self.ends[:, 0], np.nan)[self.offsets[:-1]])

    @cached_property
    def upper(self) -> np.ndarray:
        """The high end of each set's hull, NaN if the set is empty."""
        return np.where(self.is_empty, np.nan, np.append(self.ends[:, 1], np.nan)[self.offsets[1:] - 1])

    @cached_property
    def length(self) -> np.ndarray:
        """The total length of each set's pieces, or the number of listed values that it holds."""
        if values := self.space.parameters[0].values:
            return self._sum_by_row(np.diff(np.searchsorted(values, self.ends))[:, 0] + 1)
        return self._sum_by_row(self.ends[:, 1] - self.ends[:, 0])

    @property
    def at_lower_bound(self) -> np.ndarray:
        """Whether the set reaches the lower bound, so that its low end is no measured limit."""
        return self.lower <= self.space.bounds[0, 0]

    @property
    def at_upper_bound(self) -> np.ndarray:
        return self.upper >= self.space.bounds[0, 1]

    def contains(self, theta: ArrayLike) -> np.ndarray:
        """Whether each set holds its own θ, or one θ given for all."""
        nearest, can_be = _possible(_one_per_row(theta, len(self), 1), self.space)
        points = np.repeat(nearest[:, 0], np.diff(self.offsets))
        return can_be & (self._sum_by_row((self.ends[:, 0] <= points) & (points <= self.ends[:, 1])) > 0)

    def to_table(self) -> pa.Table:
        import pyarrow as pa

        pairs = pa.ListArray.from_arrays(
            np.arange(0, self.ends.size + 1, 2, dtype=np.int32), self.ends.ravel()
        )
        pieces = pa.ListArray.from_arrays(self.offsets.astype(np.int32), pairs)
        return _summary(self).add_column(0, "pieces", pieces)

    def _sum_by_row(self, values: np.ndarray) -> np.ndarray:
        rows = np.repeat(np.arange(len(self)), np.diff(self.offsets))
        return np.bincount(rows, values, minlength=len(self)).astype(float)


@dataclass(frozen=True)
class Regions:
    """Sets for several parameters: every possible θ where the statistic is at most its critical value.

    `contains` is exact. The projections `lower` and `upper`, shaped `(n, p)`, and the volume `length` are
    searched for on first use. The limits err outwards, and the volume counts each listed value as one.
    """

    statistic: Statistic
    critical: CriticalSurface
    space: Space
    data: np.ndarray

    @property
    def bounds(self) -> np.ndarray:
        """Shaped `(p, 2)`."""
        return self.space.bounds

    def __len__(self) -> int:
        return len(self.data)

    @cached_property
    def _extents(self) -> Extents:
        # The search needs Numba, which is slow to load.
        from calibray.inference.sets.search.extents import measure_extents
        from calibray.inference.sets.search.landscape import Landscape

        return measure_extents(Landscape(self.statistic, self.critical, self.space), self.data)

    @property
    def lower(self) -> np.ndarray:
        return self._extents.lower

    @property
    def upper(self) -> np.ndarray:
        return self._extents.upper

    @property
    def length(self) -> np.ndarray:
        return self._extents.volume

    @property
    def is_empty(self) -> np.ndarray:
        return np.isnan(self.lower[:, 0])

    @property
    def at_lower_bound(self) -> np.ndarray:
        return self.lower <= self.space.bounds[:, 0]

    @property
    def at_upper_bound(self) -> np.ndarray:
        return self.upper >= self.space.bounds[:, 1]

    def contains(self, theta: ArrayLike) -> np.ndarray:
        """Whether each set holds its own θ, or one θ given for all."""
        points = _one_per_row(theta, len(self), len(self.space.bounds))
        points, can_be = _possible(points, self.space)
        return can_be & (evaluate(self.statistic, self.data, points) <= self.critical.at(points))

    def to_table(self) -> pa.Table:
        """As for one parameter, without `pieces`, and with a list wherever each parameter has a value.

        Each parameter's limits are also in columns of their own, `NAME_lower` and `NAME_upper`.
        """
        import pyarrow as pa

        table = _summary(self)
        for name, lower, upper in zip(column_names(self.space), self.lower.T, self.upper.T, strict=True):
            table = table.append_column(f"{name}_lower", pa.array(lower, from_pandas=True))
            table = table.append_column(f"{name}_upper", pa.array(upper, from_pandas=True))
        return table


ConfidenceSets = Intervals | Regions


def column_names(space: Space) -> list[str]:
    """What each parameter is called in the columns of a table.

    >>> column_names(Space.between([(0, 1), (0, 1)]))
    ['theta1', 'theta2']
    """
    is_unnamed = space.names == Space.between(space.bounds).names
    return [name.replace("θ", "theta") if is_unnamed else name for name in space.names]


def _possible(points: np.ndarray, space: Space) -> tuple[np.ndarray, np.ndarray]:
    """The nearest θ that can be true, and whether it is the one given. Listed values allow for rounding."""
    nearest = space.nearest(points)
    can_be = [
        parameter.can_be(given) if parameter.values else given == found
        for parameter, given, found in zip(space.parameters, points.T, nearest.T, strict=True)
    ]
    return nearest, np.all(can_be, axis=0)


def _one_per_row(theta: ArrayLike, rows: int, parameters: int) -> np.ndarray:
    points = as_rows(theta, "theta", parameters)
    if len(points) == 1:
        return np.broadcast_to(points, (rows, parameters))
    check_paired(points, np.empty(rows))
    return points


def _summary(sets: ConfidenceSets) -> pa.Table:
    import pyarrow as pa

    columns = {}
    for name in ("lower", "upper", "length", "at_lower_bound", "at_upper_bound"):
        values = getattr(sets, name)
        column = pa.array(values.ravel(), from_pandas=True)
        if values.ndim == 2:
            offsets = np.arange(0, values.size + 1, values.shape[1], dtype=np.int32)
            column = pa.ListArray.from_arrays(offsets, column, mask=pa.array(sets.is_empty))
        columns[name] = column
    return pa.table(columns)
