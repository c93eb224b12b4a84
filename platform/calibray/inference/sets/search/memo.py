"""C from a table of its values at the nodes, which is filled as the search comes to them.

The search asks for C at hundreds of points for each set, and neighbouring sets ask for much the same.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from calibray.inference.grids import grid_points
from calibray.inference.sets.search.quadratic import kernel

MOST_NODES, MOST_AXES = 2**21, 4
# Once this share of the cells has been asked for, it is quicker to fill the rest at once.
SPARSE, POINTS_AT_ONCE = 0.2, 2**11
# How far the table may be below C, and above it, as shares of the sets' scale. The limits' padding makes
# up for the first, and the second errs outwards.
BELOW, ABOVE = 1e-3, 5e-3
UNSEEN, STRAIGHT, CURVED = range(3)


class Memo:
    """Multilinear between the nodes `axes`, in each cell at whose centre that agrees with `at`; else `at`.

    Attributes:
        table: by node, and NaN until it is needed.
        states: of each cell, by its lowest node.
    """

    def __init__(
        self, at: Callable[[np.ndarray], np.ndarray], axes: Sequence[np.ndarray], scale: float
    ) -> None:
        self.at, self.axes, self.scale, self.asked = at, axes, scale, 0
        self.shape = [len(axis) for axis in axes]
        self.nodes, self.starts = np.concatenate(axes), np.cumsum([0, *self.shape])
        self.corners = np.ravel_multi_index(grid_points([np.arange(2)] * len(axes)).T, self.shape)
        self.table, states = np.full(math.prod(self.shape), np.nan), np.full(self.shape, CURVED, np.int8)
        states[(slice(-1),) * len(axes)] = UNSEEN
        self.states = states.ravel()

    @staticmethod
    def fits(axes: Sequence[np.ndarray]) -> bool:
        return len(axes) <= MOST_AXES and math.prod(map(len, axes)) <= MOST_NODES

    def __call__(self, theta: np.ndarray) -> np.ndarray:
        values, cells = _interpolate(self.nodes, self.starts, self.corners, self.table, theta)
        doubtful = np.flatnonzero(self.states.take(cells) != STRAIGHT)
        if len(unseen := doubtful[self.states[cells[doubtful]] == UNSEEN]):
            self._fill(np.unique(cells[unseen]))
            values[unseen] = _interpolate(self.nodes, self.starts, self.corners, self.table, theta[unseen])[0]
        if len(curved := doubtful[self.states[cells[doubtful]] == CURVED]):
            values[curved] = self.at(theta[curved])
        return values

    def _fill(self, cells: np.ndarray) -> None:
        self.asked += len(cells)
        if self.asked > SPARSE * len(self.table):
            cells = np.flatnonzero(self.states == UNSEEN)
        for part in np.split(cells, range(POINTS_AT_ONCE, len(cells), POINTS_AT_ONCE)):
            corners = part[:, None] + self.corners
            nodes = np.unique(corners[np.isnan(self.table[corners])])
            centres = (self._theta(part) + self._theta(corners[:, -1])) / 2
            self.table[nodes], exact = np.split(
                self.at(np.vstack([self._theta(nodes), centres])), [len(nodes)]
            )
            errors = (self.table[corners].mean(axis=1) - exact) / self.scale
            self.states[part] = np.where((errors >= -BELOW) & (errors <= ABOVE), STRAIGHT, CURVED)

    def _theta(self, nodes: np.ndarray) -> np.ndarray:
        return np.column_stack(list(map(np.take, self.axes, np.unravel_index(nodes, self.shape))))


@kernel
def _interpolate(
    nodes: np.ndarray, starts: np.ndarray, corners: np.ndarray, table: np.ndarray, theta: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values, and the cell of each point. Unsigned indices spare Numba its test for negative ones."""
    size, block = theta.shape[1], 256
    results, cells = np.empty(len(theta)), np.zeros(len(theta), np.int64)
    shares, values, found = np.empty((size, block)), np.empty((2**size, block)), np.empty(block, np.int64)
    for first in range(0, len(theta), block):
        points, own = theta[first : first + block], cells[first : first + block]
        for j in range(size):
            length = starts[j + 1] - starts[j]
            found[:], span = starts[j], length - 1
            while span > 1:
                for k in range(len(points)):
                    found[k] += span // 2 * (nodes[np.uint64(found[k] + span // 2)] <= points[k, j])
                span -= span // 2
            for k in range(len(points)):
                left, right = nodes[np.uint64(found[k])], nodes[np.uint64(found[k] + 1)]
                shares[j, k], own[k] = (
                    (points[k, j] - left) / (right - left),
                    own[k] * length + found[k] - starts[j],
                )
        for corner in range(2**size):
            for k in range(len(points)):
                values[corner, k] = table[np.uint64(own[k] + corners[corner])]
        for j in range(size):
            half = 2 ** (size - 1 - j)
            for corner in range(half):
                low, high = values[corner], values[corner + half]
                for k in range(len(points)):
                    low[k] += shares[j, k] * (high[k] - low[k])
        for k in range(len(points)):
            results[first + k] = values[0, k]
    return results, cells
