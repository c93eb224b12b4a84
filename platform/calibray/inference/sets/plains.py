"""Where a user's statistic is capped or infinite, no slope leads to its sets, and only a finer scan does."""

import warnings
from collections.abc import Callable

import numpy as np

from calibray.inference.sets.search.lattice import lattice

# Lattices of these sizes are scanned in turn, until so many points lie below the plain.
SCANS, ENOUGH = (8191, 65_521, 524_287), 4


def points_below_plain(heights: np.ndarray) -> np.ndarray:
    """For each row of values of the statistic, how many are below its highest."""
    return np.sum(heights < heights.max(axis=1, keepdims=True), axis=1)


def find_wells(
    height: Callable[[np.ndarray], np.ndarray], size: int, wanted: int, ceiling: float
) -> tuple[np.ndarray, float]:
    """Points of the unit cube, and of its faces, where `height` is lowest; and the spacing of their scan.

    A plain that is below `ceiling`, the lowest critical value, is part of the set and hides nothing.

    >>> find_wells(lambda unit: np.minimum(abs(unit[:, 0] - 0.3), 1e-4), 1, 2, 0)[0].round(4).tolist()
    [[0.3], [0.3]]
    """
    for count in SCANS:
        points = (1.02 * lattice(count, size) - 0.01).clip(0, 1)
        heights = height(points)
        below, is_accepted = np.flatnonzero(heights < heights.max()), heights.max() <= ceiling
        if len(below) >= ENOUGH or is_accepted:
            break
    if not len(below) and not is_accepted:
        warnings.warn(
            f"for some data, the statistic has one value at all {count:,} points tried, so a set that is "
            "reported empty may only be too small to find: let the statistic rise away from the best θ",
            stacklevel=2,
        )
    lowest = below[np.argsort(heights[below], kind="stable")] if len(below) else np.arange(wanted)
    return points[np.resize(lowest, wanted)], count ** (-1 / size)
