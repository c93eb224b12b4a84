"""The projections and the volume of sets in several parameters, on a grid that closes in on each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from calibray.inference.grids import grid_points

POINTS_PER_AXIS = {2: 29, 3: 15, 4: 9}
MOST_PASSES = 12
# Rows of data times grid points in one evaluation.
EVALUATIONS = 40_000


@dataclass(frozen=True)
class Extents:
    """Each set's projections, shaped `(n, p)` and NaN if it is empty, and its volume."""

    lower: np.ndarray
    upper: np.ndarray
    volume: np.ndarray


def measure_extents(
    margin: Callable[[np.ndarray, np.ndarray], np.ndarray], data: np.ndarray, bounds: np.ndarray
) -> Extents:
    """Measure the sets where `margin(data, θ)` is at most zero.

    Each row's box starts as the bounds. It shrinks to the accepted points, or to the best point if none is
    accepted, and grows on any side that the set touches, until the set fills at least half of each side.
    """
    rows, parameters = len(data), len(bounds)
    steps = POINTS_PER_AXIS[parameters] - 1
    indices = grid_points([np.arange(steps + 1)] * parameters)
    trapezoid = np.prod(np.where(indices % steps == 0, 0.5, 1), axis=1)
    extents = Extents(
        np.full((rows, parameters), np.nan), np.full((rows, parameters), np.nan), np.zeros(rows)
    )
    floor, ceiling = bounds.T
    batch = max(EVALUATIONS // len(indices), 1)
    for start in range(0, rows, batch):
        active = np.arange(start, min(start + batch, rows))
        low, high = np.tile(floor, (len(active), 1)), np.tile(ceiling, (len(active), 1))
        for attempt in range(MOST_PASSES):
            step = (high - low) / steps
            points = np.minimum(low[:, None] + indices * step[:, None], ceiling).reshape(-1, parameters)
            margins = margin(np.repeat(data[active], len(indices), axis=0), points).reshape(len(active), -1)
            best = margins.min(axis=1, keepdims=True)
            chosen = (margins <= np.maximum(best, 0)).reshape(-1, *[steps + 1] * parameters)
            others = [tuple(set(range(1, parameters + 1)) - {axis + 1}) for axis in range(parameters)]
            shadows = np.stack([chosen.any(axis=axes) for axes in others], axis=1)
            first, spare = shadows.argmax(axis=2), shadows[..., ::-1].argmax(axis=2)

            found = best[:, 0] <= 0
            extents.lower[active[found]] = np.maximum(low + (first - 0.5) * step, floor)[found]
            extents.upper[active[found]] = np.minimum(high - (spare - 0.5) * step, ceiling)[found]
            extents.volume[active[found]] = ((margins <= 0) @ trapezoid * step.prod(axis=1))[found]

            grows_low, grows_high = (first == 0) & (low > floor), (spare == 0) & (high < ceiling)
            again = np.any(grows_low | grows_high | (first + spare > steps / 2), axis=1)
            # Five passes look at a hundred-thousandth of the range: a set not found by then is empty.
            again &= found | (attempt < 4)
            low = np.maximum(low + np.where(grows_low, -steps / 2, first - 1.5) * step, floor)[again]
            high = np.minimum(high - np.where(grows_high, -steps / 2, spare - 1.5) * step, ceiling)[again]
            active = active[again]
            if not len(active):
                break
    return extents
