"""The limits and the volume of each row's set, in batches of bounded size."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from calibray.inference.sets.search.guides import components_of, find_guides
from calibray.inference.sets.search.landscape import Landscape, Slices
from calibray.inference.sets.search.starts import find_limits
from calibray.inference.sets.search.volume import measure_volumes
from calibray.inference.statistics.protocol import evaluate

# The most combinations of listed values that a row's set is cut into: when some parameters are continuous,
# and when none is. A listed parameter that would make more is searched as if it were continuous.
MOST_SLICES, MOST_POINTS = 256, 2**17
# Slices in a batch, times the numbers that the search keeps for each.
NUMBERS_AT_ONCE = 2**19


@dataclass(frozen=True)
class Extents:
    """Each set's projections, shaped `(n, p)` and NaN if it is empty, and its volume."""

    lower: np.ndarray
    upper: np.ndarray
    volume: np.ndarray


def measure_extents(landscape: Landscape, data: np.ndarray) -> Extents:
    lower, upper = np.full((2, len(data), len(landscape.space)), np.nan)
    volume = np.zeros(len(data))
    # Steps of no length and sets of no width divide by zero, and the search discards what comes of it.
    with np.errstate(all="ignore"):
        for rows, slices in _batches(landscape, data):
            boxes, volumes = _measure(landscape, slices)
            np.fmin.at(lower, rows, boxes[..., 0])
            np.fmax.at(upper, rows, boxes[..., 1])
            np.add.at(volume, rows, volumes)
    return Extents(lower, upper, volume)


def _measure(landscape: Landscape, slices: Slices) -> tuple[np.ndarray, np.ndarray]:
    """The limits in θ of each slice, `(n, p, 2)`, and its volume."""
    found, volumes = np.full(slices.boxes.shape, np.nan), np.zeros(len(slices))
    is_point = (slices.boxes[..., 0] == slices.boxes[..., 1]).all(axis=1)
    points = np.flatnonzero(is_point)
    if len(points):
        # Listed values can tie with C, so they take the very test that `contains` makes.
        theta = landscape.space.nearest(landscape.to_theta(slices.boxes[points, :, 0]))
        points = points[
            evaluate(landscape.statistic, slices.data[points], theta) <= landscape.critical.at(theta)
        ]
        found[points], volumes[points] = slices.boxes[points], 1
    if not is_point.all():
        wide = slices[~is_point]
        limits = find_limits(landscape, wide, find_guides(landscape, wide))
        volumes[~is_point] = measure_volumes(limits)
        found[~is_point] = limits.padded()
    found = landscape.to_theta(found.mT).mT
    for j, values in landscape.listed.items():
        positions = np.interp(found[:, j], values, np.arange(len(values))).round(9)
        first, last = np.ceil(positions[:, 0]), np.floor(positions[:, 1])
        is_held = first <= last
        found[is_held, j] = values[np.column_stack([first, last])[is_held].astype(int)]
        found[~is_held], volumes[~is_held] = np.nan, 0
    return found, volumes


def _batches(landscape: Landscape, data: np.ndarray) -> Iterator[tuple[np.ndarray, Slices]]:
    """Slices, and the row that each belongs to."""
    size, listed = len(landscape.space), landscape.listed
    work = size**3 * data[0].size // size**2 if landscape.is_built_in and len(data) else 256 * size
    step = max(NUMBERS_AT_ONCE // max(work * 4, data[:1].size), 1)
    for start in range(0, len(data), step):
        part = data[start : start + step]
        first, counts = _listed_in_reach(landscape, part)
        is_cut = _cut(counts, size == len(listed))
        counts = np.where(is_cut, counts, 1)
        offsets = np.append(0, np.cumsum(counts.prod(axis=1)))
        stride = (
            step
            if size > len(listed) or not is_cut.all()
            else max(NUMBERS_AT_ONCE // max(data[0].size, 8), 1)
        )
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
        radii = np.sqrt(2 * deepest[..., None] * np.square(np.linalg.inv(whiteners)).sum(axis=-1)) * (
            1 + 1e-9
        )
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
