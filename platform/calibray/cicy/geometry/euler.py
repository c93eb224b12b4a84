"""The Euler number, from the Chern class and independently of any Hodge number.

With ``q_a = Σ_r q[r, a] H_r``, the Euler number is the coefficient of ``∏_r H_r^(n_r)`` in

    ∏_r (1 + H_r)^(n_r + 1)  ·  ∏_a q_a / (1 + q_a).

Written out in full, that polynomial has ``∏ (n_r + 1)`` terms. Here the columns are multiplied in
one at a time. A variable ``H_r`` enters with its row's first column, and leaves after its last,
when only the coefficient of ``H_r^(n_r)`` still matters, so few variables are present at once.

The polynomial is a flat array in which the exponent of ``H_r`` has the place value ``stride[r]``,
which is 0 while the variable is absent. Arithmetic is modulo 2⁶⁴ and never divides, so the result,
a small integer, is exact whatever the size of the terms on the way.
"""

import numpy as np
from numpy.typing import NDArray

from calibray.cicy.geometry.graph import ambient_dimensions, row_supports
from calibray.cicy.kernels import Matrix, Vector, has, int64, kernel, zeros

Polynomial = NDArray[np.uint64]


@kernel
def euler_number(q: Matrix) -> int:
    """The Euler number of a configuration, connected or not. `without_hyperplanes` bounds the cost.

    >>> euler_number(np.array([[5]], np.int8))
    -200
    """
    n, supports = ambient_dimensions(q), row_supports(q)
    stride = zeros(len(n))
    polynomial = np.zeros(1, np.uint64)
    polynomial[0] = 1
    left = (1 << q.shape[1]) - 1
    while left:
        a = next_column(left, n, supports, stride)
        left &= ~(1 << a)
        for r in range(len(n)):
            if q[r, a] and not stride[r]:
                stride[r] = len(polynomial)
                polynomial = times_ambient_class(polynomial, n[r])
        polynomial = times_column_class(polynomial, q, a, n, stride)
        for r in range(len(n)):
            if stride[r] and not supports[r] & left:
                polynomial = top_coefficient(polynomial, r, n, stride)
    return int64(polynomial[0])


@kernel
def next_column(left: int, n: Vector, supports: Vector, stride: Vector) -> int:
    """The column that leaves the polynomial smallest, among those that meet a present variable."""
    adjacent = 0
    for r in range(len(n)):
        if stride[r]:
            adjacent |= supports[r] & left
    candidates = adjacent if adjacent else left
    best, least, a = -1, np.inf, int64(0)
    while candidates >> a:
        if has(candidates, a):
            growth = 1.0
            for r in range(len(n)):
                if has(supports[r], a):
                    enters, leaves = not stride[r], supports[r] & left == 1 << a
                    growth *= (n[r] + 1 if enters else 1) / (n[r] + 1 if leaves else 1)
            if growth < least:
                best, least = a, growth
        a += 1
    return best


@kernel
def times_ambient_class(polynomial: Polynomial, n: int) -> Polynomial:
    """Multiply by ``(1 + H)^(n + 1)`` in a new variable, which takes the highest place."""
    size = len(polynomial)
    result = np.zeros(size * (n + 1), np.uint64)
    binomial = 1
    for power in range(n + 1):
        for i in range(size):
            result[power * size + i] = np.uint64(binomial) * polynomial[i]
        binomial = binomial * (n + 1 - power) // (power + 1)
    return result


@kernel
def times_column_class(polynomial: Polynomial, q: Matrix, a: int, n: Vector, stride: Vector) -> Polynomial:
    """Multiply ``P`` by ``q_a / (1 + q_a)``: solve ``Q = q_a (P - Q)`` from the lowest term up."""
    rows, count = zeros(len(n)), 0
    for r in range(len(n)):
        if q[r, a]:
            rows[count] = r
            count += 1
    result = np.zeros(len(polynomial), np.uint64)
    for term in range(len(polynomial)):
        difference = polynomial[term] - result[term]
        if difference:
            for r in rows[:count]:
                if term // stride[r] % (n[r] + 1) < n[r]:
                    result[term + stride[r]] += np.uint64(q[r, a]) * difference
    return result


@kernel
def top_coefficient(polynomial: Polynomial, row: int, n: Vector, stride: Vector) -> Polynomial:
    """Keep the coefficient of the top power of one variable, and close up the places above it."""
    place, powers = stride[row], n[row] + 1
    result = np.zeros(len(polynomial) // powers, np.uint64)
    for high in range(len(result) // place):
        for low in range(place):
            result[high * place + low] = polynomial[(high * powers + n[row]) * place + low]
    stride[row] = 0
    for r in range(len(n)):
        if stride[r] > place:
            stride[r] //= powers
    return result
