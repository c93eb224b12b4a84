"""The limits and the volume of each row's set.

`slicing` holds listed parameters at their values, `guides` finds the pieces (by `descents`, for a user's
statistic), `starts` sends `walking` to their `limits`, and `volume` samples within those.
"""

from dataclasses import dataclass

import numpy as np

from calibray.inference.sets.search.guides import find_guides
from calibray.inference.sets.search.landscape import Landscape, Slices
from calibray.inference.sets.search.slicing import slices_of
from calibray.inference.sets.search.starts.choice import find_limits
from calibray.inference.sets.search.volume.sampling import measure_volumes
from calibray.inference.statistics.protocol import evaluate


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
        for rows, slices in slices_of(landscape, data):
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
