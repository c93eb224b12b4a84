"""Evenly spread points of the unit cube."""

from functools import cache

import numpy as np

CANDIDATES = 128


@cache
def lattice(count: int, size: int) -> np.ndarray:
    """The rank-1 lattice (k + ½) z / count mod 1, shaped `(count, size)`.

    Each component of z in turn minimises the error P₂ (Sloan and Joe, *Lattice Methods for Multiple
    Integration*), among some candidates.

    >>> lattice(5, 2).round(1).tolist()
    [[0.1, 0.1], [0.3, 0.5], [0.5, 0.9], [0.7, 0.3], [0.9, 0.7]]
    """
    numbers = np.arange(count)
    candidates = np.flatnonzero(np.gcd(numbers[: count // 2 + 1], count) == 1)
    # Evenly spaced candidates would be small multiples of one another, and put the points on a few lines.
    others = np.random.default_rng(0).permutation(candidates[1:])
    candidates = np.append(1, np.sort(others[: min(CANDIDATES, max(2**20 // count, size + 4))]))
    fractions = candidates[:, None] * numbers % count / count
    terms = 1 + 2 * np.pi**2 * (fractions**2 - fractions + 1 / 6) / size
    chosen, product = [0], terms[0]
    for _ in range(size - 1):
        # Rounding settles ties in the same way on every machine.
        chosen.append(int((terms @ product / count).round(10).argmin()))
        product = product * terms[chosen[-1]]
    return fractions[chosen].T + 0.5 / count
