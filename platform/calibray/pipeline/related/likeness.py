"""Which rows of two samples are more alike than chance explains.

The samples come one after the other, and the first has `trained` rows. A *pair* is a position in each.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from calibray.inference.grids import is_regular
from calibray.inference.overlap import DISCRETE
from calibray.inference.space import Space
from calibray.inference.weighting.copies import SMALL_SET, copy_labels, is_listed
from calibray.inference.weighting.groups import MANY_SETS
from calibray.inference.weighting.labels import hash_rows, point_labels

# However discrete the data, chance does not explain this share of the second sample as copies.
MOST_BY_CHANCE = 0.01
# Rows favour their own θ over its neighbour this often if half of them are copies, and by this many errors.
FAVOURED, PULL = 0.75, 6


def shared_labels(labels: NDArray, trained: int) -> NDArray[np.int64]:
    """A pair for each label that both samples have."""
    _, first, second = np.intersect1d(labels[:trained], labels[trained:], return_indices=True)
    return np.column_stack([first, trained + second])


@dataclass(frozen=True)
class TwoSamples:
    """Its methods find no pairs if the samples could be independent."""

    theta: NDArray
    data: NDArray
    trained: int
    space: Space

    def copies(self) -> NDArray[np.int64]:
        """Equal rows. Where rounded data recur, they must recur far more at one θ than at its neighbour."""
        pairs = shared_labels(copy_labels(self.theta, self.data, self.space, DISCRETE), self.trained)
        if len(pairs) and len(pairs) > min(self._chance(), MOST_BY_CHANCE * (len(self.theta) - self.trained)):
            return pairs
        if len(self._same_theta) < MANY_SETS:
            return pairs[:0]
        points, values = self._points, hash_rows(self.data)
        neighbours = np.full(points.max() + 1, -1)
        neighbours[points[self._same_theta[:, 0]]] = points[self._neighbours]
        tested = self.trained + np.flatnonzero(neighbours[points[self.trained :]] >= 0)
        tested = tested[np.unique(_keys(points[tested], values[tested]), return_index=True)[1]]
        known = _keys(points[: self.trained], values[: self.trained])
        own, other = (
            np.isin(_keys(at, values[tested]), known).sum()
            for at in (points[tested], neighbours[points[tested]])
        )
        return shared_labels(_keys(points, values), self.trained) if _is_favoured(own, other) else pairs[:0]

    def near_copies(self) -> NDArray[np.int64]:
        """Rows that share a θ off any grid, if their data are far more alike than at its neighbour."""
        pairs = self._same_theta
        if len(pairs) < MANY_SETS or all(is_regular(np.unique(each)) for each in self.theta.T):
            return pairs[:0]
        with np.errstate(invalid="ignore", over="ignore"):
            own, other = (
                abs(self.data[pairs[:, 1]] - self.data[at]) for at in (pairs[:, 0], self._neighbours)
            )
        votes = np.sum(own < other, axis=1) - np.sum(own > other, axis=1)
        return pairs if _is_favoured(np.sum(votes > 0), np.sum(votes < 0)) else pairs[:0]

    @cached_property
    def _points(self) -> NDArray[np.int64]:
        return point_labels(self.theta)

    @cached_property
    def _same_theta(self) -> NDArray[np.int64]:
        """A pair for each θ that both have, but for heaps of toys."""
        pairs = shared_labels(self._points, self.trained)
        sizes = np.bincount(self._points[: self.trained])[self._points[pairs[:, 0]]]
        return pairs[(sizes <= SMALL_SET) & (not is_listed(self.space))]

    @cached_property
    def _neighbours(self) -> NDArray[np.int64]:
        """For each of those, a row of the first sample at the nearest other θ."""
        distinct = np.unique(self._points[: self.trained], return_index=True)[1]
        unit = self.space.to_unit(self.theta[: self.trained].astype(float))
        return distinct[KDTree(unit[distinct]).query(unit[self._same_theta[:, 0]], [2])[1][:, 0]]

    def _chance(self) -> float:
        """A generous count of the rows that chance makes equal, from those that share only θ or data."""
        values = hash_rows(self.data)
        rows, points, data = (
            len(np.unique(each)) for each in (_keys(self._points, values), self._points, values)
        )
        return 3 * (rows - points + 1) * (rows - data) / rows


def _keys(points: NDArray, values: NDArray) -> NDArray[np.uint64]:
    return hash_rows(np.column_stack([points.astype(np.uint64), values]))


def _is_favoured(own: float, other: float) -> bool:
    return own > FAVOURED * (own + other) and own - other > PULL * np.sqrt(own + other)
