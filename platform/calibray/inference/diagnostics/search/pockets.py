"""Fixed windows for faults too small to show in a slab: runs of rows, repeated θ, and boxes."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from calibray.inference.diagnostics.search.windows import Place, ScanWindows
from calibray.inference.diagnostics.trials import Grid, Trials

# By the number of parameters that a box restricts: the cells along each, and the sides of boxes in cells.
# The first is the smallest that holds a tenth of the volume.
CELLS = {2: 36, 3: 16, 4: 8}
SIDES = {2: (12, 1, 2, 4, 6, 9, 18), 3: (8, 1, 2, 4, 6), 4: (5, 1, 2, 3, 4)}
# A window moves on by this share of its width.
STEP = 1 / 4


def run_sizes(rows: int, miss_rate: float) -> np.ndarray:
    """From the longest run of misses that chance makes, up to half of the rows, by factors of √2."""
    shortest = max(math.log(rows) / -math.log(miss_rate), 2)
    return np.unique(np.round(2 ** np.arange(math.log2(shortest), math.log2(rows / 2), 0.5)).astype(int))


def runs(trials: Trials, axis: int, sizes: np.ndarray) -> Iterator[ScanWindows]:
    """For each size, windows of rows that are neighbours in one parameter, however they crowd.

    Last come those of every size at the two ends, which are few enough to need less evidence.
    """
    order = np.argsort(trials.theta[:, axis])
    values, running = trials.theta[order, axis], np.append(0, trials.missed[order].cumsum())
    # A window takes all the rows at a value or none of them, so their order does not matter.
    is_new = np.append(True, values[1:] > values[:-1])
    edges, tie = np.append(np.flatnonzero(is_new), len(values)), is_new.cumsum() - 1

    def place(start: np.ndarray, stop: np.ndarray, each: int) -> Place:
        return trials.box({axis: (values[start[each]], values[stop[each] - 1])}), None

    def between(first: np.ndarray, last: np.ndarray) -> ScanWindows:
        start, stop = edges[tie[first]], edges[tie[last] + 1]
        differs = np.diff(start + stop, prepend=-1) > 0
        start, stop = start[differs], stop[differs]
        return ScanWindows(stop - start, running[stop] - running[start], partial(place, start, stop))

    for size in sizes:
        first = np.append(np.arange(0, len(values) - size, math.ceil(STEP * size)), len(values) - size)
        yield between(first, first + size - 1)
    yield between(
        np.append(0 * sizes, len(values) - sizes[::-1]), np.append(sizes, 0 * sizes + len(values)) - 1
    )


def repeats(trials: Trials) -> list[ScanWindows]:
    """Each θ that has several rows, and each value of a listed parameter."""
    rows, misses = trials.count(trials.point, trials.point[-1] + 1)
    several = np.flatnonzero(rows > 1)
    points = ScanWindows(
        rows[several], misses[several], lambda each: (trials.hull(trials.point == several[each]), None)
    )
    listed = [
        sliding(grid, grid.count(), 0)
        for axis, parameter in enumerate(trials.space.parameters)
        if parameter.values
        for grid in [Grid.of(trials, [axis], len(parameter.values))]
    ]
    return [points, *listed]


def lone_rows(trials: Trials) -> Iterator[ScanWindows]:
    """The rows between repeated θ, together: beside the many rows of a grid, they are lost in any box."""
    lone = np.bincount(trials.point)[trials.point] == 1
    if lone.any() and not lone.all():
        rows, misses = trials.count(lone, 2)[:, 1:]
        yield ScanWindows(
            rows, misses, lambda _: (trials.hull(lone), "the values of θ that have one row each")
        )


def box_sizes(parameters: int) -> list[int]:
    """How many parameters a box restricts: two, three, and four if that is all."""
    return [size for size in CELLS if size <= min(parameters, 3) or size == parameters]


def boxes(trials: Trials, axes: tuple[int, ...]) -> list[ScanWindows]:
    """For each side, boxes that slide over these parameters."""
    grid = Grid.of(trials, axes, CELLS[len(axes)])
    counts = grid.count()
    return [sliding(grid, counts, side / CELLS[len(axes)]) for side in SIDES[len(axes)]]


def sliding(grid: Grid, counts: np.ndarray, width: float) -> ScanWindows:
    """Boxes that take this share of each range, and at least a cell."""
    firsts, sides = [], [max(round(width * cells), 1) for cells in grid.shape]
    for along, (cells, side) in enumerate(zip(grid.shape, sides, strict=True), start=1):
        first = np.append(np.arange(0, cells - side, math.ceil(STEP * side)), cells - side)
        running = np.insert(counts.cumsum(axis=along), 0, 0, axis=along)
        counts = running.take(first + side, axis=along) - running.take(first, axis=along)
        firsts.append(first)

    def place(each: int) -> Place:
        low = [
            first[index]
            for first, index in zip(firsts, np.unravel_index(each, counts.shape[1:]), strict=True)
        ]
        return grid.box(low, [cell + side - 1 for cell, side in zip(low, sides, strict=True)]), None

    return ScanWindows(counts[0].ravel(), counts[1].ravel(), place)
