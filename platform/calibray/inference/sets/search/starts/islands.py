"""Walks from points of a survey of C, which find the islands that its peaks raise."""

import numpy as np

from calibray.inference.sets.search.limits import Limits
from calibray.inference.sets.search.quadratic import kernel


def try_samples(limits: Limits, sources: np.ndarray, samples: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """Walk from the point of each sample that promises most for each limit of these guides."""
    guides = limits.guides[sources]
    shapes = (
        guides.centres,
        guides.curvatures,
        guides.peaks,
        guides.deviations,
        limits.slices.boxes[guides.owners],
    )
    for number, (theta, ceilings) in enumerate(samples):
        # Where C is wild, a point well short of the limit may still lie on another horn.
        goals = limits.farthest[guides.owners] - number % 2 * np.repeat(guides.deviations, 2, axis=1)
        chosen = _hopeful_points(*shapes, goals, theta.T.copy(), ceilings)
        rows, aims = np.nonzero(chosen >= 0)
        limits.walk_from(sources[rows], aims, theta[chosen[rows, aims]], is_cautious=len(samples) > 1)


@kernel
def _hopeful_points(
    centres: np.ndarray,
    curvatures: np.ndarray,
    peaks: np.ndarray,
    deviations: np.ndarray,
    boxes: np.ndarray,
    goals: np.ndarray,
    theta: np.ndarray,
    ceilings: np.ndarray,
) -> np.ndarray:
    """For each guide and aim, which of the points `(p, count)` promises to pass the goal by most, or −1.

    A point promises its own position, plus half of the radius that it has to spare, up to half a
    deviation, or less twice the radius that it lacks.
    """
    (size, count), chosen = theta.shape, np.full(goals.shape, -1)
    rises = np.empty(count)
    for n in range(len(centres)):
        rises[:] = 0
        for i in range(size):
            for j in range(i + 1):
                weight, first, second = curvatures[n, i, j] / (1 + (i == j)), centres[n, i], centres[n, j]
                for k in range(count):
                    rises[k] += weight * (theta[i, k] - first) * (theta[j, k] - second)
        for k in range(count):
            if rises[k] >= 2 * (ceilings[k] + peaks[n]):
                continue
            is_inside = True
            for i in range(size):
                is_inside &= boxes[n, i, 0] <= theta[i, k] <= boxes[n, i, 1]
            spare = np.sqrt(2 * (ceilings[k] + peaks[n])) - np.sqrt(2 * max(rises[k], 0.0))
            for aim in range(2 * size if is_inside else 0):
                axis, sign = aim >> 1, 2 * (aim & 1) - 1
                promise = sign * theta[axis, k] + deviations[n, axis] * min(spare / 2, 2 * spare, 0.5)
                if min(promise, sign * boxes[n, axis, aim & 1]) > goals[n, aim]:
                    chosen[n, aim], goals[n, aim] = k, promise
    return chosen
