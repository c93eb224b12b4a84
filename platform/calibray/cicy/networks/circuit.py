"""A matrix as an electric circuit, which is how the equivariant network learns of its cycles.

Rows and columns are junctions, and each non-zero entry is a wire between its row and its column, with the
degree as its conductance. Let Y[i, j] be the voltage across wire j when a unit current is driven from one
end of wire i to the other. Then K = 1 − Y says how the cycles run. In a matrix of zeros and ones, K[i, i]
is 0 exactly when wire i lies on no cycle, and the *coupling* K[i, j] / √(K[i, i] K[j, j]) is ±1 exactly when
the two wires are in series: when they lie on the same cycles, so that cutting both splits the circuit.

Passing messages between neighbours cannot find any of this. It is general graph theory, which takes nothing
from the formula for Hodge numbers, and it does not depend on the order of the rows or columns.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray.cicy.kernels import Batch, Vector, kernel, zeros
from calibray.storage.columns import to_column

# An entry's features: first those of its degree and its row's and column's sums, then those of the circuit.
LOCAL_FEATURES, FEATURES = 24, 37
# An entry hears from its row, from its column, and from all entries by voltage, by coupling and in series.
CHANNELS = 5
ROUNDING = 1e-6


class Circuits(NamedTuple):
    """The non-zero entries of a batch, in one sequence.

    Attributes:
        features: `(entries, FEATURES)`.
        row, column: of each entry, counted through the batch.
        row_owner, column_owner: the matrix of each row and of each column.
        starts, senders, weights: a symmetric matrix in compressed rows, in which entry i's channel c has
            the index `CHANNELS · i + c`.
    """

    features: NDArray[np.float32]
    row: Vector
    column: Vector
    row_owner: Vector
    column_owner: Vector
    starts: NDArray[np.int32]
    senders: NDArray[np.int32]
    weights: NDArray[np.float32]


def entry_column(batch: Batch) -> pa.Array:
    """Each matrix as the list of its non-zero entries: row, column and degree."""
    owner, row, column = np.nonzero(batch)
    entries = np.column_stack([row, column, batch[owner, row, column]]).astype(np.int8)
    offsets = np.searchsorted(owner, np.arange(len(batch) + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, to_column(entries))


def circuits(column: pa.Array) -> Circuits:
    """Of a part of an `entry_column`."""
    sizes = column.value_lengths().to_numpy().astype(np.int64)
    row, place, degree = column.flatten().flatten().to_numpy().reshape(-1, 3).T.astype(np.int64, order="C")
    offsets = np.concatenate([[0], sizes.cumsum()])
    owner = np.arange(len(sizes))
    heights, widths = (np.maximum.reduceat(index, offsets[:-1]) + 1 for index in (row, place))
    batch_row = row + np.repeat(heights.cumsum() - heights, sizes)
    batch_column = place + np.repeat(widths.cumsum() - widths, sizes)
    features = np.zeros((len(degree), FEATURES), np.float32)
    _describe_locally(features, degree, *(np.bincount(i, degree)[i] for i in (batch_row, batch_column)))
    starts = np.zeros(CHANNELS * len(degree) + 1, np.int32)
    senders, weights = (np.empty(CHANNELS * (sizes**2).sum(), kind) for kind in (np.int32, np.float32))
    _wire(offsets, row, place + np.repeat(heights, sizes), degree, features, starts, senders, weights)
    owners = np.repeat(owner, heights), np.repeat(owner, widths)
    return Circuits(
        features, batch_row, batch_column, *owners, starts, senders[: starts[-1]], weights[: starts[-1]]
    )


def _describe_locally(features: NDArray, degree: Vector, row_sum: NDArray, column_sum: NDArray) -> None:
    entry, n = np.arange(len(degree)), row_sum.astype(np.int64) - 1
    features[entry, degree.clip(1, 4) - 1] = 1
    features[entry, 3 + n.clip(1, 6)] = 1
    features[entry, 8 + column_sum.astype(np.int64).clip(2, 6)] = 1
    features[entry, 19 + n.clip(1, 4)] = degree > 1
    features[:, 15:20] = np.array(
        [np.log(degree), np.log(n), np.log(column_sum) - 1, degree - 1, n / 2 - 1]
    ).T


@kernel
def _wire(
    offsets: Vector,
    tails: Vector,
    heads: Vector,
    degrees: Vector,
    features: NDArray,
    starts: NDArray,
    senders: NDArray,
    weights: NDArray,
) -> None:
    """Fill in the circuit's features and the channels. A wire runs from its `tail` to its `head`."""
    filled = 0
    for matrix in range(len(offsets) - 1):
        first, last = offsets[matrix], offsets[matrix + 1]
        tail, head = tails[first:last], heads[first:last]
        green = _green(tail, head, degrees[first:last])
        cycles, coupling = _cycles(green, tail, head)
        heard = np.zeros((CHANNELS, last - first))
        for i in range(last - first):
            described = features[first + i, LOCAL_FEATURES:]
            _describe(described, i, tail, head, coupling[i])
            described[9], described[10] = cycles[i, i] < ROUNDING, 6 * cycles[i, i] - 1.2
            described[11], described[12] = green[tail[i], tail[i]] - 1, green[head[i], head[i]] - 1
            for j in range(last - first):
                heard[0, j] = 0.7 * (i != j and tail[i] == tail[j])
                heard[1, j] = 0.7 * (i != j and head[i] == head[j])
                heard[2, j] = 0.5 * (i == j) - 2 * cycles[i, j]
                heard[3, j] = 0.5 * coupling[i, j]
                heard[4, j] = 0.6 * (coupling[i, j] ** 2 > 1 - ROUNDING)
            for channel in range(CHANNELS):
                for j in range(last - first):
                    if abs(heard[channel, j]) > ROUNDING:
                        senders[filled], weights[filled] = CHANNELS * (first + j) + channel, heard[channel, j]
                        filled += 1
                starts[CHANNELS * (first + i) + channel + 1] = filled


@kernel
def _green(tail: Vector, head: Vector, degree: Vector) -> NDArray:
    """The inverse of the Laplacian, to which 1 is added within each connected part so that it has one."""
    size = head.max() + 1
    laplacian, part = np.zeros((size, size)), zeros(size)
    for u in range(size):
        part[u] = u
    for i in range(len(tail)):
        u, v, joined = tail[i], head[i], part[head[i]]
        laplacian[u, u] += degree[i]
        laplacian[v, v] += degree[i]
        laplacian[u, v] = laplacian[v, u] = -degree[i]
        for w in range(size):
            if part[w] == joined:
                part[w] = part[u]
    for u in range(size):
        for v in range(size):
            laplacian[u, v] += part[u] == part[v]
    return np.linalg.inv(laplacian)


@kernel
def _cycles(green: NDArray, tail: Vector, head: Vector) -> tuple[NDArray, NDArray]:
    """K, and the couplings between different wires."""
    wires = len(tail)
    cycles, coupling = np.zeros((wires, wires)), np.zeros((wires, wires))
    for i in range(wires):
        for j in range(wires):
            u, v, x, y = tail[i], head[i], tail[j], head[j]
            cycles[i, j] = (i == j) - (green[u, x] - green[u, y] - green[v, x] + green[v, y])
    for i in range(wires):
        for j in range(wires):
            if i != j and min(cycles[i, i], cycles[j, j]) > ROUNDING:
                coupling[i, j] = cycles[i, j] / np.sqrt(cycles[i, i] * cycles[j, j])
    return cycles, coupling


@kernel
def _describe(features: NDArray, i: int, tail: Vector, head: Vector, coupling: NDArray) -> None:
    """Sums and maxima of a wire's squared couplings, each scaled to about 1."""
    for feature in range(8):
        features[feature] = -1
    features[0] = -2
    for j in range(len(coupling)):
        square = coupling[j] ** 2
        in_series = square > 1 - ROUNDING
        features[0] += square / 2
        features[1] += square**2 / 2
        features[2] += square**4 / 2
        features[3] += in_series / 2
        if tail[j] == tail[i] or head[j] == head[i]:
            at = 4 if tail[j] == tail[i] else 6
            features[at] += 2 * square
            features[at + 1] = max(features[at + 1], 2 * square - 1)
        else:
            features[8] += in_series / 2
