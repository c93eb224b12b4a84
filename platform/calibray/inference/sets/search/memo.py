"""C from a table of its values at the nodes, which is filled as the search comes to them.

The search asks for C at hundreds of points for each set, and neighbouring sets ask for much the same.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from calibray.inference.sets.search.quadratic import kernel

MOST_NODES, MOST_AXES = 2**21, 4
# Once this share of the table has been asked for, it is quicker to fill the rest at once.
SPARSE, NODES_AT_ONCE = 0.25, 2**12
# How far the table may be below C, and above it, as shares of the sets' scale. The limits' padding makes
# up for the first, and the second errs outwards.
BELOW, ABOVE = 2e-3, 2e-2


class Memo:
    """Linear between the nodes `axes`, where it is `at`. A node that is not yet known is NaN."""

    def __init__(self, at: Callable[[np.ndarray], np.ndarray], axes: Sequence[np.ndarray]) -> None:
        self.at, self.axes, self.shape, self.asked = at, axes, [len(axis) for axis in axes], 0
        self.table = np.full(math.prod(self.shape), np.nan)
        self.nodes, self.starts = np.concatenate(axes), np.cumsum([0, *self.shape])

    def __call__(self, theta: np.ndarray) -> np.ndarray:
        values, wanted = _interpolate(self.nodes, self.starts, self.table, theta)
        if not len(wanted):
            return values
        self.asked += len(wanted)
        if self.asked > SPARSE * len(self.table):
            wanted = np.flatnonzero(~np.isfinite(self.table))
        for part in np.split(wanted, range(NODES_AT_ONCE, len(wanted), NODES_AT_ONCE)):
            positions = np.unravel_index(part, self.shape)
            self.table[part] = self.at(np.column_stack(list(map(np.take, self.axes, positions))))
        return _interpolate(self.nodes, self.starts, self.table, theta)[0]


def memoised(
    at: Callable[[np.ndarray], np.ndarray], axes: Sequence[np.ndarray], theta: np.ndarray, scale: float
) -> Callable[[np.ndarray], np.ndarray]:
    """A memo if it is small, and right at the points `theta`; or else `at` itself."""
    if len(axes) > MOST_AXES or math.prod(map(len, axes)) > MOST_NODES:
        return at
    memo = Memo(at, axes)
    errors = (memo(theta) - at(theta)) / scale
    return memo if -BELOW <= errors.min() <= errors.max() <= ABOVE else at


@kernel
def _interpolate(
    nodes: np.ndarray, starts: np.ndarray, table: np.ndarray, theta: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Multilinear values, and the nodes that they lack. Those become ∞, so that none is asked for twice."""
    # Unsigned indices spare Numba its test for negative ones.
    count, size = theta.shape
    cells, shares = np.zeros(count, np.int64), np.empty((size, count))
    offsets, found = np.zeros(2**size, np.int64), np.empty(count, np.int64)
    for j in range(size):
        length = starts[j + 1] - starts[j]
        found[:], span = starts[j], length - 1
        while span > 1:
            for k in range(count):
                found[k] += span // 2 * (nodes[np.uint64(found[k] + span // 2)] <= theta[k, j])
            span -= span // 2
        for k in range(count):
            left, right = nodes[np.uint64(found[k])], nodes[np.uint64(found[k] + 1)]
            shares[j, k] = (theta[k, j] - left) / (right - left)
            cells[k] = cells[k] * length + found[k] - starts[j]
        for corner in range(2**size):
            offsets[corner] = offsets[corner] * length + (corner >> j & 1)

    values, wanted, lacking = np.empty((2**size, count)), np.empty(0, np.int64), 0
    for corner in range(2**size):
        for k in range(count):
            values[corner, k] = table[np.uint64(cells[k] + offsets[corner])]
    for j in range(size - 1, -1, -1):
        for corner in range(2**j):
            low, high = values[corner], values[corner + 2**j]
            for k in range(count):
                low[k] += shares[j, k] * (high[k] - low[k])
    for k in range(count):
        for corner in range(2**size if np.isnan(values[0, k]) else 0):
            node = cells[k] + offsets[corner]
            if np.isnan(table[node]):
                wanted = wanted if lacking else np.empty(count << size, np.int64)
                table[node], wanted[lacking], lacking = np.inf, node, lacking + 1
    return values[0], wanted[:lacking]
