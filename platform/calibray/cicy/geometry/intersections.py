"""Whether a product of divisors vanishes in a product of projective spaces.

A column stands for the divisor ``Σ_r q[r, a] H_r``. Coefficients are never negative, and
``H_r`` to the power ``n_r + 1`` is zero, so a product of divisors is non-zero exactly when each
factor can be assigned to a row in which it is positive, with row ``r`` taking at most ``n_r``
factors. Give row ``r`` that many *seats*, and this is a bipartite matching of factors to seats.
"""

from calibray.cicy.kernels import Matrix, Vector, int64, kernel, zeros


@kernel
def seats_of_rows(n: Vector) -> Vector:
    """For each row, its own set of ``n_r`` seats."""
    seats = zeros(len(n))
    first = 0
    for r in range(len(n)):
        seats[r] = ((1 << n[r]) - 1) << first
        first += n[r]
    return seats


@kernel
def seats_of_columns(q: Matrix, seats: Vector) -> Vector:
    """For each column, the seats of the rows in which it is positive."""
    open_to = zeros(q.shape[1])
    for r in range(q.shape[0]):
        for a in range(q.shape[1]):
            open_to[a] |= seats[r] * int64(q[r, a] > 0)
    return open_to


@kernel
def product_is_nonzero(factors: Vector) -> bool:
    """Whether every factor, given as the set of seats open to it, can have a seat of its own.

    Factors are seated one by one. When a newcomer's seats are all taken, a breadth-first search
    looks for a chain of seated factors that can each move up and make room.

    >>> import numpy as np
    >>> product_is_nonzero(np.array([0b11, 0b01])), product_is_nonzero(np.array([0b01, 0b01]))
    (True, False)
    """
    count = len(factors)
    scratch = zeros(3 * count)
    seat, asked_by, queue = scratch[:count], scratch[count : 2 * count], scratch[2 * count :]
    taken = 0
    for newcomer in range(count):
        mover, asked, head, tail = newcomer, 0, 0, 0
        while not factors[mover] & ~taken:
            wanted = factors[mover] & ~asked
            asked |= wanted
            for holder in range(newcomer):
                if seat[holder] & wanted:
                    asked_by[holder], queue[tail] = mover, holder
                    tail += 1
            if head == tail:
                return False
            mover = queue[head]
            head += 1
        free = factors[mover] & ~taken
        vacant = free & -free
        taken |= vacant
        while mover != newcomer:
            seat[mover], vacant = vacant, seat[mover]
            mover = asked_by[mover]
        seat[newcomer] = vacant
    return True
