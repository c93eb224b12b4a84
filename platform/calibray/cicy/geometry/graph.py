"""What can be read off a matrix and its graph.

Row ``r`` stands for the projective space of dimension ``n_r``, and the Calabi-Yau condition makes
it sum to ``n_r + 1``. The graph has a vertex per row and per column, and an edge wherever
``q[r, a] > 0``. A disconnected graph is a direct product.
"""

import numpy as np
from numpy.typing import NDArray

from calibray.cicy.kernels import (
    Batch,
    Matrix,
    Vector,
    for_each,
    has,
    int64,
    kernel,
    size_of,
    unpadded,
    zero_matrix,
    zeros,
)


@kernel
def ambient_dimensions(q: Matrix) -> Vector:
    """The dimension ``n_r`` of each projective space: its row's sum minus one."""
    n = zeros(q.shape[0])
    for r in range(q.shape[0]):
        n[r] = -1
        for a in range(q.shape[1]):
            n[r] += q[r, a]
    return n


@kernel
def dimension(q: Matrix) -> int:
    """The complex dimension of the manifold, ``d = Σ n_r - (number of columns)``."""
    d = -q.shape[1]
    for n in ambient_dimensions(q):
        d += n
    return d


@kernel
def column_sum(q: Matrix, a: int) -> int:
    """The total degree of polynomial ``a``."""
    total = 0
    for r in range(q.shape[0]):
        total += int64(q[r, a])
    return total


@kernel
def row_supports(q: Matrix) -> Vector:
    """For each row, the set of columns in which it is positive."""
    supports = zeros(q.shape[0])
    for r in range(q.shape[0]):
        for a in range(q.shape[1]):
            supports[r] |= int64(q[r, a] > 0) << a
    return supports


@kernel
def piece_of(columns: int, supports: Vector, deleted: int) -> int:
    """All columns that can be reached from ``columns`` without crossing a deleted row."""
    piece, before = columns, 0
    while piece != before:
        before = piece
        for r in range(len(supports)):
            if supports[r] & piece and not has(deleted, r):
                piece |= supports[r]
    return piece


@kernel
def pieces(supports: Vector, deleted: int) -> Vector:
    """The connected pieces left by deleting a set of rows, each as its set of columns.

    A column with no remaining entry is a piece on its own.
    """
    left = 0
    for support in supports:
        left |= support
    found = zeros(size_of(left))
    count = 0
    while left:
        found[count] = piece_of(left & -left, supports, deleted)
        left &= ~found[count]
        count += 1
    return found[:count]


@kernel
def piece_dimension(piece: int, n: Vector, supports: Vector, deleted: int) -> int:
    """The sum of ``n`` over a piece's rows minus its number of columns: at least -1."""
    d = -size_of(piece)
    for r in range(len(n)):
        if supports[r] & piece and not has(deleted, r):
            d += n[r]
    return d


@kernel
def smallest_factor(q: Matrix) -> int:
    """The least dimension among the factors of a direct product; else the manifold's own."""
    n, supports, no_rows = ambient_dimensions(q), row_supports(q), int64(0)
    least = dimension(q)
    for factor in pieces(supports, no_rows):
        least = min(least, piece_dimension(factor, n, supports, no_rows))
    return least


@kernel
def smallest_factors(batch: Batch) -> NDArray[np.int64]:
    """`smallest_factor` of each matrix of a batch."""
    least = zeros(len(batch))
    for i in range(len(batch)):
        least[i] = smallest_factor(unpadded(batch[i]))
    return least


@kernel
def without(q: Matrix, rows: int, columns: int) -> Matrix:
    """The matrix less a set of rows and a set of columns."""
    rest = zero_matrix(q.shape[0] - size_of(rows), q.shape[1] - size_of(columns))
    s = 0
    for r in range(q.shape[0]):
        if not has(rows, r):
            b = 0
            for a in range(q.shape[1]):
                if not has(columns, a):
                    rest[s, b] = q[r, a]
                    b += 1
            s += 1
    return rest


@kernel
def without_hyperplanes(q: Matrix) -> Matrix:
    """The same manifold with no linear equation: a hyperplane in Pⁿ is Pⁿ⁻¹, and P⁰ is a point.

    Every column of the result sums to at least 2. In the identity

        Σ_r (n_r - 1) + Σ_a (column sum - 2) = 2 d

    no term is then negative, so no space is larger than P⁹, no column sums to more than 10, and
    the graph is a small one with its edges drawn out into chains. This bounds the time and the
    integers of every later step, however large the matrix.

    >>> without_hyperplanes(np.array([[1, 1, 0], [0, 5, 1]], np.int8)).tolist()
    [[5]]
    """
    while True:
        points = hyperplanes = int64(0)
        n = ambient_dimensions(q)
        for r in range(q.shape[0]):
            points |= int64(n[r] == 0) << r
        for a in range(q.shape[1]):
            hyperplanes |= int64(column_sum(q, a) == 1) << a
        if not points and not hyperplanes:
            return q
        q = without(q, points, hyperplanes)


def dimensions(batch: Batch) -> Vector:
    """The dimension of each manifold of a batch."""
    spaces, polynomials = batch.any(axis=2).sum(axis=1), batch.any(axis=1).sum(axis=1)
    return np.asarray(batch.sum(axis=(1, 2), dtype=np.int64) - spaces - polynomials)


def are_direct_products(batch: Batch) -> NDArray[np.bool_]:
    """Whether each graph of a batch is disconnected."""
    return np.asarray(for_each(smallest_factors, batch) < dimensions(batch))
