"""C from a table of its values at the nodes, which is filled as the search comes to them.

The search asks for C at hundreds of points for each set, and neighbouring sets ask for much the same.
"""

import math
from collections.abc import Callable

import numpy as np

from calibray.inference.critical_values.protocol import CriticalSurface
from calibray.inference.sets.search.quadratic import kernel

MOST_NODES, MOST_AXES = 2**21, 4
# How far the table may be below C, and above it, as shares of the set's scale. The limits' padding makes
# up for the first, and the second errs outwards.
BELOW, ABOVE = 2e-3, 2e-2


def memoised(
    critical: CriticalSurface, theta: np.ndarray, scale: float
) -> Callable[[np.ndarray], np.ndarray]:
    """The table if it is small, and right at the points `theta`; or else `critical.at` itself."""
    shape = [len(axis) for axis in critical.axes]
    if len(shape) > MOST_AXES or math.prod(shape) > MOST_NODES:
        return critical.at
    table, nodes, starts = (
        np.full(math.prod(shape), np.nan),
        np.concatenate(critical.axes),
        np.cumsum([0, *shape]),
    )

    def at(theta: np.ndarray) -> np.ndarray:
        values, wanted = _interpolate(nodes, starts, table, theta)
        if len(wanted):
            positions = np.unravel_index(wanted, shape)
            table[wanted] = critical.at(np.column_stack(list(map(np.take, critical.axes, positions))))
            missing = np.flatnonzero(~np.isfinite(values))
            values[missing] = _interpolate(nodes, starts, table, theta.take(missing, axis=0))[0]
        return values

    errors = (at(theta) - critical.at(theta)) / scale
    return at if -BELOW <= errors.min() <= errors.max() <= ABOVE else critical.at


@kernel
def _interpolate(
    nodes: np.ndarray, starts: np.ndarray, table: np.ndarray, theta: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Multilinear values, and the nodes that they lack. Those are NaN in the table, and ∞ once asked for."""
    count, size = theta.shape
    cells, shares = np.zeros(count, np.int64), np.empty((size, count))
    offsets, found = np.zeros(2**size, np.int64), np.empty(count, np.int64)
    for j in range(size):
        length = span = starts[j + 1] - starts[j]
        found[:], span = starts[j], span - 1
        while span > 1:
            for k in range(count):
                found[k] += span // 2 * (nodes[found[k] + span // 2] <= theta[k, j])
            span -= span // 2
        for k in range(count):
            shares[j, k] = (theta[k, j] - nodes[found[k]]) / (nodes[found[k] + 1] - nodes[found[k]])
            cells[k] = cells[k] * length + found[k] - starts[j]
        for corner in range(2**size):
            offsets[corner] = offsets[corner] * length + (corner >> j & 1)

    values, wanted, lacking = np.empty((2**size, count)), np.empty(count << size, np.int64), 0
    for corner in range(2**size):
        for k in range(count):
            node = cells[k] + offsets[corner]
            values[corner, k] = table[node]
            if np.isnan(table[node]):
                table[node], wanted[lacking], lacking = np.inf, node, lacking + 1
    for j in range(size - 1, -1, -1):
        for corner in range(2**j):
            low, high = values[corner], values[corner + 2**j]
            for k in range(count):
                low[k] += shares[j, k] * (high[k] - low[k])
    return values[0], wanted[:lacking]
