"""Rows of data in batches of bounded size, each cut into a slice for every listed value in its reach."""

from collections.abc import Iterator

import numpy as np

from calibray.inference.sets.search.guides import components_of
from calibray.inference.sets.search.landscape import Landscape, Slices

# The most combinations of listed values that a row's set is cut into: when some parameters are continuous,
# and when none is. A listed parameter that would make more is searched as if it were continuous.
MOST_SLICES, MOST_POINTS = 256, 2**17
# Slices in a batch, times the numbers in each one's walkers or its data.
NUMBERS_AT_ONCE = 2**19
# A user's statistic has as many walkers as a mixture with this many components.
LIKE_COMPONENTS = 24


def slices_of(landscape: Landscape, data: np.ndarray) -> Iterator[tuple[np.ndarray, Slices]]:
    """Batches of slices, with the row that each belongs to."""
    size, listed, width = len(landscape.space), landscape.listed, data[:1].size
    components = width // (size**2 + size) if landscape.is_built_in else LIKE_COMPONENTS
    step = NUMBERS_AT_ONCE // max(2 * size**3 * components, width, 1) + 1
    for start in range(0, len(data), step):
        part = data[start : start + step]
        first, counts = _listed_in_reach(landscape, part)
        is_cut = _cut(counts, is_all_listed=size == len(listed))
        counts = np.where(is_cut, counts, 1)
        offsets = np.append(0, np.cumsum(counts.prod(axis=1)))
        # Single points need no walkers.
        stride = NUMBERS_AT_ONCE // max(width, 8) + 1 if size == len(listed) and is_cut.all() else step
        for begin in range(0, offsets[-1], stride):
            numbers = np.arange(begin, min(begin + stride, offsets[-1]))
            rows = np.searchsorted(offsets, numbers, side="right") - 1
            numbers -= offsets[rows]
            boxes = np.tile(landscape.space.bounds, (len(rows), 1, 1))
            for column, (j, values) in enumerate(listed.items()):
                numbers, digits = np.divmod(numbers, counts[rows, column])
                cut = is_cut[rows, column]
                boxes[cut, j] = values[(first[rows, column] + digits)[cut], None]
            yield start + rows, Slices(part[rows], np.ascontiguousarray(landscape.from_theta(boxes.mT).mT))


def _listed_in_reach(landscape: Landscape, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row and listed parameter, the first value that its set may hold, and how many there are."""
    first, counts = np.zeros((2, len(data), len(landscape.listed)), int)
    counts[:] = [len(values) for values in landscape.listed.values()]
    if landscape.is_built_in and landscape.listed:
        (means, whiteners, _), deepest = components_of(landscape, data)
        radii = np.sqrt(2 * deepest[..., None]) * np.linalg.norm(np.linalg.inv(whiteners), axis=-1)
        low, high = np.fmin.reduce(means - radii, axis=1), np.fmax.reduce(means + radii, axis=1)
        for column, (j, values) in enumerate(landscape.listed.items()):
            first[:, column] = np.searchsorted(values, low[:, j])
            counts[:, column] = np.searchsorted(values, high[:, j], side="right") - first[:, column]
    return first, counts


def _cut(counts: np.ndarray, is_all_listed: bool) -> np.ndarray:
    """Which listed parameters are held at each of their values in turn: those with the fewest."""
    order = np.argsort(counts, axis=1, kind="stable")
    products = np.cumprod(np.take_along_axis(counts, order, axis=1), axis=1, dtype=float)
    fits = (products <= MOST_SLICES) | (is_all_listed & (products[:, -1:] <= MOST_POINTS))
    return np.take_along_axis(fits, np.argsort(order, axis=1), axis=1)
