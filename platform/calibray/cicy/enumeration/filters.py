"""The four rules by which the lists leave out a matrix that repeats a smaller one's manifold.

A matrix that breaks a rule is dropped and is not split further. The rules are those that
reproduce the published lists; without them there are 24,654 connected three-folds, not 7,868.
"""

import numpy as np
from numpy.typing import NDArray

from calibray.cicy.geometry.graph import ambient_dimensions, column_sum, row_supports
from calibray.cicy.geometry.intersections import product_is_nonzero, seats_of_columns, seats_of_rows
from calibray.cicy.kernels import Batch, Matrix, Vector, has, kernel, size_of, unpadded, zeros


@kernel
def are_redundant(batch: Batch) -> NDArray[np.bool_]:
    """`is_redundant` of each matrix of a batch."""
    redundant = np.zeros(len(batch), np.bool_)
    for i in range(len(batch)):
        redundant[i] = is_redundant(unpadded(batch[i]))
    return redundant


@kernel
def is_redundant(q: Matrix) -> bool:
    """Whether any of the four rules drops the matrix."""
    n = ambient_dimensions(q)
    return (
        has_small_quadric(q, n)
        or has_quadric_in_p1_p2(q, n)
        or has_column_pair_in_p2_p2(q, n)
        or has_ineffective_contraction(q, n)
    )


@kernel
def has_small_quadric(q: Matrix, n: Vector) -> bool:
    """A column whose only entry is a 2 in a P² or P³: a conic is P¹, and a quadric is P¹ × P¹."""
    for r in range(q.shape[0]):
        if n[r] == 2 or n[r] == 3:
            for a in range(q.shape[1]):
                if q[r, a] == 2 and column_sum(q, a) == 2:
                    return True
    return False


@kernel
def has_quadric_in_p1_p2(q: Matrix, n: Vector) -> bool:
    """A column whose only entries are a 2 in a P¹ and a 1 in a P²: that surface is P¹ × P¹."""
    for a in range(q.shape[1]):
        two_in_p1 = one_in_p2 = False
        for r in range(q.shape[0]):
            two_in_p1 |= n[r] == 1 and q[r, a] == 2
            one_in_p2 |= n[r] == 2 and q[r, a] == 1
        if two_in_p1 and one_in_p2 and column_sum(q, a) == 3:
            return True
    return False


@kernel
def has_column_pair_in_p2_p2(q: Matrix, n: Vector) -> bool:
    """Two columns whose only entries are (1, 1) and (2, 1), in the same two P² rows."""
    for r in range(q.shape[0]):
        for s in range(q.shape[0]):
            if r != s and n[r] == 2 and n[s] == 2:
                one_one = two_one = False
                for a in range(q.shape[1]):
                    if q[r, a] and q[s, a] == 1 and column_sum(q, a) == q[r, a] + 1:
                        one_one |= q[r, a] == 1
                        two_one |= q[r, a] == 2
                if one_one and two_one:
                    return True
    return False


@kernel
def has_ineffective_contraction(q: Matrix, n: Vector) -> bool:
    """A row of ``n + 1`` ones that contracts to a determinant with no singular point."""
    supports, seats = row_supports(q), seats_of_rows(n)
    columns = seats_of_columns(q, seats)
    for r in range(q.shape[0]):
        all_ones = size_of(supports[r]) == n[r] + 1
        if all_ones and not contraction_is_singular(columns, supports[r], seats[r]):
            return True
    return False


@kernel
def contraction_is_singular(columns: Vector, support: int, removed_seats: int) -> bool:
    """Whether, without the row, some quartic in its columns times all the others is non-zero.

    The quartics are the monomials of degree 4 with no exponent above 2, whatever the dimension.
    For a P¹ the only one is ``u² v²``, and this is the test for an effective split.
    """
    own = zeros(size_of(support))
    factors = zeros(4 + len(columns) - len(own))
    count = 0
    for a in range(len(columns)):
        if has(support, a):
            own[count] = columns[a] & ~removed_seats
            count += 1
        else:
            factors[4 + a - count] = columns[a]
    for w in range(count):
        for x in range(w, count):
            for y in range(max(x, w + 1), count):
                for z in range(max(y, x + 1), count):
                    factors[0], factors[1], factors[2], factors[3] = own[w], own[x], own[y], own[z]
                    if product_is_nonzero(factors):
                        return True
    return False
