"""Confidence sets as users receive them, one for each row of data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from calibray.inference.checks import as_rows, check_paired
from calibray.inference.sets.extents import Extents, measure_extents
from calibray.inference.space import Space

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Intervals:
    """Sets for one parameter. Each is a union of closed intervals, and may be empty.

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
        """The total length of each set's pieces."""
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
        points = np.repeat(_one_per_row(theta, len(self), 1)[:, 0], np.diff(self.offsets))
        return self._sum_by_row((self.ends[:, 0] <= points) & (points <= self.ends[:, 1])) > 0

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
    """Sets for several parameters: every θ within the bounds where `margin(data, θ)` is at most zero.

    `contains` is exact. The projections `lower` and `upper`, shaped `(n, p)`, and the volume `length` are
    measured on first use, on a grid that closes in on each set.
    """

    margin: Callable[[np.ndarray, np.ndarray], np.ndarray]
    data: np.ndarray
    space: Space

    @property
    def bounds(self) -> np.ndarray:
        """Shaped `(p, 2)`."""
        return self.space.bounds

    def __len__(self) -> int:
        return len(self.data)

    @cached_property
    def _extents(self) -> Extents:
        return measure_extents(self.margin, self.data, self.space.bounds)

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
        inside = points.clip(self.space.bounds[:, 0], self.space.bounds[:, 1])
        return np.all(inside == points, axis=1) & (self.margin(self.data, inside) <= 0)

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
