"""Groups of neighbouring cells in one event."""

import numpy as np
from numba import njit
from numpy.typing import NDArray


@njit(cache=True, inline="always")
def _root(parent: NDArray[np.int64], hit: int) -> int:
    while parent[hit] != hit:
        parent[hit] = parent[parent[hit]]
        hit = parent[hit]
    return hit


@njit(cache=True)
def label_clusters(cell: NDArray[np.int32], nx: int, ny: int) -> NDArray[np.int64]:
    """For each of these ascending cells, the position of the first cell of its 6-connected group.

    >>> label_clusters(np.int32([0, 1, 3, 4, 7]), 2, 4)
    array([0, 0, 2, 0, 2])
    """
    parent = np.arange(len(cell))
    for stride, period in ((1, ny), (ny, nx * ny), (nx * ny, 1 << 40)):
        before = 0
        for hit in range(len(cell)):
            while cell[before] < cell[hit] - stride:
                before += 1
            if cell[before] == cell[hit] - stride and cell[hit] % period >= stride:
                one, other = _root(parent, before), _root(parent, hit)
                parent[max(one, other)] = min(one, other)
    for hit in range(len(cell)):
        parent[hit] = parent[parent[hit]]
    return parent


@njit(cache=True)
def cluster_features(
    cell: NDArray[np.int32], deposit: NDArray[np.float32], nx: int, ny: int, tower: int
) -> NDArray[np.float64]:
    """Eight numbers for the clusters that have a cell in this tower (x · ny + y), and eight for the others.

    They are the count, the most cells, the most energy, the ratio of those two, the mean number of
    cells, and the largest extent in cells along x, y and z.
    """
    label = label_clusters(cell, nx, ny)
    size, energy, on_track = np.zeros(len(cell)), np.zeros(len(cell)), np.zeros(len(cell), np.bool_)
    low, high = np.full((len(cell), 3), 1 << 40), np.zeros((len(cell), 3), np.int64)
    for hit, cluster in enumerate(label):
        z, across = divmod(cell[hit], nx * ny)
        size[cluster] += 1
        energy[cluster] += deposit[hit]
        on_track[cluster] |= across == tower
        for axis, position in enumerate((across // ny, across % ny, z)):
            low[cluster, axis] = min(low[cluster, axis], position)
            high[cluster, axis] = max(high[cluster, axis], position)
    result = np.zeros((2, 8))
    for cluster in np.flatnonzero(size):
        row = result[0 if on_track[cluster] else 1]
        row[0] += 1
        row[1] = max(row[1], size[cluster])
        row[2] = max(row[2], energy[cluster])
        row[3] = row[2] / row[1]
        row[4] += (size[cluster] - row[4]) / row[0]
        for axis in range(3):
            row[5 + axis] = max(row[5 + axis], high[cluster, axis] - low[cluster, axis] + 1)
    return result


@njit(cache=True, fastmath=True)
def largest_window(
    cell: NDArray[np.int32], deposit: NDArray[np.float32], nz: int, nx: int, ny: int, tower: int
) -> float:
    """The largest sum over the 3 × 3 × 3 cells around any cell, among windows that miss this tower.

    Layer by layer, with a border of empty cells, so that each pass runs over one flat array.
    """
    stride = ny + 2
    layers = np.zeros((3, (nx + 2) * stride), np.float32)
    deep, wide, best = np.zeros((3, layers.shape[1]), np.float32)
    hit = 0
    for z in range(nz + 1):
        layer = layers[z % 3]
        layer[:] = 0
        while hit < len(cell) and cell[hit] < (z + 1) * nx * ny:
            across = np.uint32(cell[hit] - z * nx * ny)
            layer[across + 2 * (across // np.uint32(ny)) + stride + 1] = deposit[hit]
            hit += 1
        for i in range(len(deep)):
            deep[i] = layers[0, i] + layers[1, i] + layers[2, i]
        for i in range(len(deep) - 2):
            wide[i] = deep[i] + deep[i + 1] + deep[i + 2]
        middle, last = wide[stride:], wide[2 * stride :]
        for i in range(nx * stride):
            best[i] = max(best[i], wide[i] + middle[i] + last[i])
    largest = 0.0
    for x in range(nx):
        for y in range(ny):
            if max(abs(x - tower // ny), abs(y - tower % ny)) > 1:
                largest = max(largest, best[x * stride + y])
    return largest
