"""The cohomology of a line bundle ``L ≥ 0`` on a connected configuration, read off its graph.

1. Delete the rows where ``L > 0``. The columns and the other rows fall into connected *pieces*.
2. A piece has a *dimension* of at least -1, and a *degree* ``D``: the sum of its columns, on the
   deleted rows.
3. Each set of pieces, the empty one included, for which ``R = L - Σ D ≥ 0`` adds
   ``∏ C(n_r + R_r, n_r)``, over the deleted rows, to ``h^j(L)``. Here ``j`` is the sum of the set's
   non-negative dimensions, and the sign flips for each of its pieces of dimension -1.

These are the terms of the Koszul resolution that have any cohomology. A piece of dimension -1
belongs to the same ``h^j`` as the term that it cancels; filing it by its total degree instead is
right for every listed three-fold, and wrong for 7,358 four-folds.
"""

from calibray.cicy.geometry.graph import (
    ambient_dimensions,
    dimension,
    piece_dimension,
    pieces,
    row_supports,
)
from calibray.cicy.kernels import Matrix, Vector, has, int64, kernel, zeros


@kernel
def euler_sequence_cohomology(q: Matrix) -> Vector:
    """``a_j = Σ_r (n_r + 1) h^j(H_r)`` for ``j = 0 … d``, with ``H_r`` the unit vector of row r."""
    n, supports = ambient_dimensions(q), row_supports(q)
    a, bundle = zeros(dimension(q) + 1), zeros(len(n))
    for r in range(len(n)):
        bundle[r] = 1
        add_line_bundle(a, n[r] + 1, bundle, q, n, supports)
        bundle[r] = 0
    return a


@kernel
def normal_bundle_cohomology(q: Matrix) -> Vector:
    """``b_j = Σ_a h^j(q_a)`` for ``j = 0 … d``, with ``q_a`` column ``a``."""
    n, supports = ambient_dimensions(q), row_supports(q)
    b, bundle = zeros(dimension(q) + 1), zeros(len(n))
    for column in range(q.shape[1]):
        for r in range(len(n)):
            bundle[r] = q[r, column]
        add_line_bundle(b, 1, bundle, q, n, supports)
    return b


@kernel
def add_line_bundle(h: Vector, copies: int, bundle: Vector, q: Matrix, n: Vector, supports: Vector) -> None:
    """Add ``copies · h^j(bundle)`` to each ``h[j]``."""
    deleted = positive_rows(bundle)
    parts = pieces(supports, deleted)
    dimensions = zeros(len(parts))
    for p in range(len(parts)):
        dimensions[p] = piece_dimension(parts[p], n, supports, deleted)
    for chosen in range(1 << len(parts)):
        columns, j, sign = int64(0), 0, 1
        for p in range(len(parts)):
            if has(chosen, p):
                columns |= parts[p]
                if dimensions[p] < 0:
                    sign = -sign
                else:
                    j += dimensions[p]
        count = sections_left(bundle, columns, q, n)
        if count:
            h[j] += sign * copies * count


@kernel
def positive_rows(bundle: Vector) -> int:
    """The set of rows in which a line bundle is positive."""
    rows = 0
    for r in range(len(bundle)):
        if bundle[r] > 0:
            rows |= 1 << r
    return rows


@kernel
def sections_left(bundle: Vector, columns: int, q: Matrix, n: Vector) -> int:
    """``∏ C(n_r + R_r, n_r)`` over the deleted rows, for ``R = L - (a set of columns)``."""
    count = 1
    for r in range(len(bundle)):
        if bundle[r] > 0:
            remainder = bundle[r]
            for a in range(q.shape[1]):
                remainder -= q[r, a] * has(columns, a)
            if remainder < 0:
                return 0
            count *= monomials(n[r], remainder)
    return count


@kernel
def monomials(n: int, degree: int) -> int:
    """``C(n + degree, n)``, the number of monomials of a degree on Pⁿ.

    >>> monomials(4, 5)
    126
    """
    count = 1
    for step in range(1, degree + 1):
        count = count * (n + step) // step
    return count
