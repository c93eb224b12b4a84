"""Two ways to learn faults that are too fine for a fit to find its way to: patches, and thin curves."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from calibray.inference.diagnostics.search.learners import Score

NEIGHBOURS, ROWS_AT_ONCE = 12, 50_000
# With more parameters, the nearest rows are not near, and are slow to find.
MOST_FOR_NEIGHBOURS = 4
# Cells along and across a direction, over the diagonal of a pair of parameters.
ALONG, ACROSS = 32, 512
# In cells: the widths of lines, which cross the whole plane, and the lengths and widths that follow a curve.
LINE_WIDTHS, SHORT_STRIPS = (3, 9, 19), ((3, 1), (3, 2), (5, 6))
# The pairs share these directions, but each has at least its axes and diagonals.
DIRECTIONS, MOST_FOR_A_PAIR = 144, 96


def neighbours(points: np.ndarray, missed: np.ndarray, rng: np.random.Generator) -> Score:
    """The miss rate at the nearest values of θ, of which the j-th has the weight 1 / (j + 2)."""
    distinct, which = np.unique(points, axis=0, return_inverse=True)
    rows, misses = np.bincount(which.ravel()), np.bincount(which.ravel(), missed)
    tree, ranks = KDTree(distinct), np.arange(1, min(NEIGHBOURS, len(distinct)) + 1)

    def rate(new: np.ndarray) -> np.ndarray:
        nearest, weights = tree.query(new, ranks)[1], 1 / (ranks + 2)
        return misses[nearest] @ weights / (rows[nearest] @ weights)

    return lambda new: np.concatenate(
        [rate(part) for part in np.array_split(new, 1 + len(new) // ROWS_AT_ONCE)]
    )


def strips(points: np.ndarray, missed: np.ndarray, rng: np.random.Generator) -> Score:
    """The evidence of too many misses, summed over thin strips around θ in the plane of any two parameters.

    A ridge has too few rows near any one of its points to show in their neighbours, but enough along it.
    """
    rate, maps = float(missed.mean()), []
    for cells in _cells(points):
        counts = np.bincount(cells + missed * (ALONG * ACROSS), minlength=2 * ALONG * ACROSS)
        fine = counts.reshape(2, ALONG, ACROSS).astype(np.float32)
        whole = fine.sum(axis=1, keepdims=True)
        sums = [_sliding_sums(whole, 1, width) for width in LINE_WIDTHS]
        sums += [_sliding_sums(fine, length, width) for length, width in SHORT_STRIPS]
        maps.append(np.ravel(sum(_evidence(covered, misses, rate) for covered, misses in sums)))
    return lambda new: np.asarray(sum(each[cells] for each, cells in zip(maps, _cells(new), strict=True)))


def _cells(points: np.ndarray) -> Iterator[np.ndarray]:
    """For each pair of parameters and direction, each point's cell in a grid that is turned that way."""
    pairs = list(itertools.combinations(np.ascontiguousarray(points.T, np.float32), 2))
    directions = min(4 * math.ceil(DIRECTIONS / 4 / len(pairs)), MOST_FOR_A_PAIR)
    for (x, y), turn in itertools.product(pairs, range(directions)):
        # The square's diagonal is a little under 3 long.
        cos, sin = math.cos(math.pi * turn / directions) / 3, math.sin(math.pi * turn / directions) / 3
        along, across = (cos * y - sin * x + 0.5) * ALONG, (cos * x + sin * y + 0.5) * ACROSS
        yield along.astype(np.int32) * ACROSS + across.astype(np.int32)


def _sliding_sums(counts: np.ndarray, length: int, width: int) -> np.ndarray:
    return np.rint(ndimage.uniform_filter(counts, (1, length, width), mode="constant") * (length * width))


def _evidence(covered: np.ndarray, misses: np.ndarray, rate: float) -> np.ndarray:
    """The square root of the binomial likelihood ratio for a higher miss rate than this one.

    The root lets strips that agree outweigh a single lucky one. The cap keeps sums within single precision.
    """
    rows = np.maximum(covered + misses, 1)
    log_ratio = misses * np.log(np.maximum(misses, 1) / (rate * rows))
    log_ratio += covered * np.log(np.maximum(covered, 1) / ((1 - rate) * rows))
    return np.exp(np.minimum(log_ratio / 2, 70) * (misses > rate * rows))
