"""Exact statements about a count of misses, which hold however few they are."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special


def tail(count: np.ndarray, rows: np.ndarray, chance: float) -> np.ndarray:
    """P(X ≥ count) for X ~ Binomial(rows, chance).

    >>> tail(np.array([0, 3, 4]), np.array([3, 3, 3]), 0.5)
    array([1.   , 0.125, 0.   ])
    """
    between = special.betainc(np.maximum(count, 1), np.maximum(rows - count + 1, 1), chance)
    return np.select([count <= 0, count > rows], [1.0, 0.0], between)


def critical_count(rows: np.ndarray, chance: float, risk: np.ndarray) -> np.ndarray:
    """The least count whose `tail` is at most `risk`, by bisection. It is rows + 1 if there is none."""
    below, enough = np.full_like(rows, -1), rows + 1
    while np.any(enough - below > 1):
        middle = (below + enough + 1) // 2
        is_enough = tail(middle, rows, chance) <= risk
        below, enough = np.where(is_enough, below, middle), np.where(is_enough, middle, enough)
    return enough


def lower_limit(count: ArrayLike, rows: ArrayLike, risk: float) -> np.ndarray:
    """Clopper and Pearson's one-sided limit on a binomial probability.

    >>> lower_limit([10, 0], [10, 10], 0.05).round(3)  # 0.05 ** (1 / 10)
    array([0.741, 0.   ])
    """
    count, rows = np.asarray(count), np.asarray(rows)
    return np.where(count > 0, special.betaincinv(np.maximum(count, 1), rows - count + 1, risk), 0.0)
