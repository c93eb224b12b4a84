"""Splitting a column along a new P¹, and contracting it again.

                  P¹ [ 1  1  0 ]
    [ u + v  M ]  ↔  [ u  v  M ]

The two sides are different manifolds only if the contracted side is singular, that is if
``u² v² · (the columns of M)`` is non-zero in its ambient space. The split is then *effective*.
"""

import numpy as np

from calibray.cicy.canonical import canonical_form
from calibray.cicy.geometry.graph import ambient_dimensions, without
from calibray.cicy.geometry.intersections import product_is_nonzero, seats_of_columns, seats_of_rows
from calibray.cicy.kernels import Batch, Matrix, Vector, int64, kernel, paste, unpadded, zero_matrix, zeros


@kernel
def effective_splits(batch: Batch) -> Batch:
    """The canonical form of every effective split of every matrix, repeats included."""
    found = []
    for i in range(len(batch)):
        q = unpadded(batch[i])
        seats = seats_of_rows(ambient_dimensions(q))
        columns = seats_of_columns(q, seats)
        for a in range(q.shape[1]):
            u = zeros(q.shape[0])
            # Counting u upwards counts v downwards, so the first half has each pair {u, v} once.
            for _ in range((parts_of_column(q, a) - 1) // 2):
                advance(u, q, a)
                if is_effective(q, a, u, seats, columns):
                    found.append(canonical_form(split(q, a, u)))
    splits = np.zeros((len(found), batch.shape[1] + 1, batch.shape[2] + 1), np.int8)
    for i in range(len(found)):
        paste(found[i], splits[i])
    return splits


@kernel
def parts_of_column(q: Matrix, a: int) -> int:
    """The number of vectors ``u`` between zero and column ``a``, both included."""
    count = 1
    for r in range(q.shape[0]):
        count *= int64(q[r, a]) + 1
    return count


@kernel
def advance(u: Vector, q: Matrix, a: int) -> None:
    """Step ``u`` to the next part of column ``a``, like an odometer."""
    r = 0
    while u[r] == q[r, a]:
        u[r] = 0
        r += 1
    u[r] += 1


@kernel
def is_effective(q: Matrix, a: int, u: Vector, seats: Vector, columns: Vector) -> bool:
    """Whether ``u² v²`` times all columns but ``a`` is non-zero, where ``v = q_a - u``."""
    seats_of_u = seats_of_v = 0
    for r in range(q.shape[0]):
        if u[r] > 0:
            seats_of_u |= seats[r]
        if u[r] < q[r, a]:
            seats_of_v |= seats[r]
    factors = zeros(len(columns) + 3)
    factors[0] = factors[1] = seats_of_u
    factors[2] = factors[3] = seats_of_v
    for b in range(len(columns) - 1):
        factors[4 + b] = columns[b + (b >= a)]
    return product_is_nonzero(factors)


@kernel
def split(q: Matrix, a: int, u: Vector) -> Matrix:
    """Replace column ``a`` by ``u`` and the rest, and add a P¹ row with a 1 under each."""
    rows, columns = q.shape
    result = zero_matrix(rows + 1, columns + 1)
    paste(q, result)
    for r in range(rows):
        result[r, a] = u[r]
        result[r, columns] = q[r, a] - u[r]
    result[rows, a] = result[rows, columns] = 1
    return result


def split_rows(q: Matrix) -> list[int]:
    """The P¹ rows that hold two 1s, which are those that can be contracted."""
    return [r for r, row in enumerate(q.tolist()) if sum(row) == 2 and 1 in row]


def contracted(q: Matrix, row: int) -> Matrix:
    """Undo a split: delete a P¹ row and add its two columns together.

    >>> contracted(np.array([[1, 1], [1, 4]], np.int8), 0).tolist()
    [[5]]
    """
    u, v = np.flatnonzero(q[row])
    merged = q.copy()
    merged[:, u] += q[:, v]
    return without(merged, 1 << row, 1 << int(v))
