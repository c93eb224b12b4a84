"""Systematic sampling (Madow, 1949) of distinct rows, along θ within each band of the statistic's rank.

Weight that a row cannot carry, because it is above one or negative, passes to the nearest rows of its band.
They tell the same of the law at that θ, and unlike copies they make no ties.
"""

import numpy as np
from scipy.optimize import isotonic_regression

from calibray.inference.curve import along_z_curve

# Sixteenths, of which the highest is halved again and again.
BAND_EDGES = np.append(np.arange(1, 16) / 16, 1 - 2.0 ** -np.arange(5, 11))
# Weight passes over at most this many rows of a band. Beyond that a row is taken twice.
MOST_SHIFT = 16
# From this band on it does not pass at all. The tail is too thin to band finely, and its heavy rows are often
# its furthest, so their neighbours would shorten it.
FIRST_IN_TAIL = 16


def path_through(unit: np.ndarray, statistic: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """An order with neighbours in θ together. At one θ it is random, however the rows were sorted."""
    canonical = np.lexsort((weights, statistic, *unit.T))
    return canonical[along_z_curve(unit[canonical], np.random.default_rng(0))]


def bands_of(ranks: np.ndarray, sides: np.ndarray | int = 1) -> np.ndarray:
    """Each of the `sides`, −1 and 1, has bands of its own. They share the first, where they meet."""
    return sides * BAND_EDGES.searchsorted(ranks)


def resampled(worth: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """Rows whose number, in any stretch of any band, is the sum of `worth` there.

    All shrinks alike if a band would need more rows than it has.

    >>> resampled(np.array([0, 0.1, 2.8, 0.1, 1, -1, 1]), np.zeros(7, int))
    array([1, 2, 3, 6])
    """
    members, rng = [np.flatnonzero(bands == band) for band in np.unique(bands)], np.random.default_rng(0)
    excess = max(1, *(worth[rows].sum() / max(np.sum(worth[rows] > 0), 1) for rows in members))
    shifts = np.where(np.abs(np.unique(bands)) < FIRST_IN_TAIL, MOST_SHIFT, 0)
    pairs = zip(members, shifts, strict=True)
    return np.concatenate(
        [rows[_systematic(worth[rows] / excess, rng.random(), most)] for rows, most in pairs]
    )


def _systematic(worth: np.ndarray, start: float, most_shift: int) -> np.ndarray:
    positive, targets = np.flatnonzero(worth > 0), np.arange(start, worth.sum())
    if not len(targets):
        return positive[:0]
    # The nearest running sum that never falls lets each negative weight cancel those beside it.
    running = isotonic_regression(worth.cumsum()).x[positive]
    wanted, steps = running[:-1].searchsorted(targets, "right"), np.arange(len(targets))
    # The nearest positions that all differ.
    apart = steps + isotonic_regression(wanted - steps).x.round().clip(0, max(len(positive) - len(steps), 0))
    return positive[
        apart.clip(wanted - most_shift, wanted + most_shift).clip(0, len(positive) - 1).astype(int)
    ]
