"""Walk down the margin into a set, and then along its edge to a limit.

Each step goes to the farthest point of a quadratic model of the set. The model's slope is from finite
differences, and its curvature learns by Powell's damped BFGS update (Nocedal and Wright, *Numerical
Optimization*, chapter 18).
"""

from dataclasses import dataclass

import numpy as np

from calibray.inference.sets.search.landscape import Landscape, Slices
from calibray.inference.sets.search.quadratic import DOWNHILL, kernel, reach
from calibray.inference.sets.search.records import Records

MOST_STEPS = 150
# As shares of the set's radius: the step of a finite difference, and how closely a limit is found.
DIFFERENCE, TOLERANCE = 1e-3, 3e-4
DONE, FAILED, MOVED = range(3)


@dataclass
class Walkers(Records):
    """Searches, each for one limit of one slice.

    Attributes:
        owners: the slice.
        margins: at the points. After a walk, at most zero if the walker has found the set.
        depths: how far the margin falls from the set's edge to its centre, or zero if that is unknown.
    """

    owners: np.ndarray
    aims: np.ndarray
    points: np.ndarray
    margins: np.ndarray
    curvatures: np.ndarray
    depths: np.ndarray


def walk(landscape: Landscape, slices: Slices, walkers: Walkers) -> None:
    """Move each walker to the best point that it finds."""
    boxes = slices.boxes.take(walkers.owners, axis=0)
    walls = np.arange(len(walkers)), walkers.aims >> 1
    is_at_wall = (walkers.aims != DOWNHILL) & (walkers.points[walls] == boxes[*walls, walkers.aims & 1])
    active = moved = np.flatnonzero(~is_at_wall | (walkers.margins > 0))
    points, margins = walkers.points.copy(), walkers.margins.copy()
    slopes, steps = np.zeros((2, *points.shape))
    model = points, slopes, walkers.curvatures
    for _ in range(MOST_STEPS):
        if not len(active):
            break
        probes = _probes(moved, points, margins, walkers.curvatures, boxes, walkers.depths)
        found = landscape.margin(slices, np.repeat(walkers.owners[moved], points.shape[1]), probes)
        _learn(moved, probes, found, steps, margins, *model)
        trials, expected, rates = reach(
            active, *model, margins[active], boxes.take(active, axis=0), walkers.aims[active]
        )
        found = landscape.margin(slices, walkers.owners[active], trials)
        best = walkers.aims, walkers.depths, walkers.points, walkers.margins
        outcomes = _step(
            active,
            trials,
            found,
            expected,
            rates,
            steps,
            points,
            margins,
            walkers.curvatures,
            boxes,
            *best,
            landscape.is_relative,
        )
        active, moved = active[outcomes != DONE], active[outcomes == MOVED]


@kernel
def _probes(
    rows: np.ndarray,
    points: np.ndarray,
    margins: np.ndarray,
    curvatures: np.ndarray,
    boxes: np.ndarray,
    depths: np.ndarray,
) -> np.ndarray:
    """Each point, with one parameter after another moved a little towards its farther bound."""
    size = points.shape[1]
    probes = np.empty((len(rows) * size, size))
    for k, n in enumerate(rows):
        for i in range(size):
            low, high = boxes[n, i, 0], boxes[n, i, 1]
            radius = np.sqrt(max(depths[n], abs(margins[n])) / curvatures[n, i, i])
            length = DIFFERENCE * max(1e-8 * (high - low), min((high - low) / 10, radius))
            for j in range(size):
                probes[k * size + i, j] = points[n, j]
            probes[k * size + i, i] += length if high - points[n, i] > points[n, i] - low else -length
    return probes


@kernel
def _learn(
    rows: np.ndarray,
    probes: np.ndarray,
    found: np.ndarray,
    steps: np.ndarray,
    margins: np.ndarray,
    points: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
) -> None:
    """New slopes, and H += r rᵀ / sᵀr − Hs (Hs)ᵀ / sᵀHs, where r is their change, or nearer to Hs."""
    size = points.shape[1]
    change, bend = np.empty(size), np.empty(size)
    for k, n in enumerate(rows):
        seen, square = 0.0, 0.0
        for i in range(size):
            length, slope = probes[k * size + i, i] - points[n, i], 0.0
            if length != 0:
                slope = (found[k * size + i] - margins[n]) / length - curvatures[n, i, i] * length / 2
            change[i], slopes[n, i], bend[i] = slope - slopes[n, i], slope, 0.0
            for j in range(size):
                bend[i] += curvatures[n, i, j] * steps[n, j]
            seen += steps[n, i] * change[i]
            square += steps[n, i] * bend[i]
        if not (square > 0 and abs(seen) < 1e12 * square):
            continue
        share = 0.8 * square / (square - seen) if seen < 0.2 * square else 1.0
        for i in range(size):
            change[i] = bend[i] + share * (change[i] - bend[i])
            for j in range(i + 1):
                curvatures[n, i, j] += (
                    change[i] * change[j] / max(seen, 0.2 * square) - bend[i] * bend[j] / square
                )
                curvatures[n, j, i] = curvatures[n, i, j]


@kernel
def _step(
    rows: np.ndarray,
    trials: np.ndarray,
    found: np.ndarray,
    expected: np.ndarray,
    rates: np.ndarray,
    steps: np.ndarray,
    points: np.ndarray,
    margins: np.ndarray,
    curvatures: np.ndarray,
    boxes: np.ndarray,
    aims: np.ndarray,
    depths: np.ndarray,
    best_points: np.ndarray,
    best_margins: np.ndarray,
    is_relative: np.ndarray,
) -> np.ndarray:
    """Judge each trial. On the edge a margin m moves the limit by m / rate, so tolerances are margins."""
    size = points.shape[1]
    outcomes, bend = np.empty(len(rows), np.int64), np.empty(size)
    for k, n in enumerate(rows):
        axis, sign, is_downhill = aims[n] >> 1, 2 * (aims[n] & 1) - 1, aims[n] == DOWNHILL
        square = 0.0
        for i in range(size):
            steps[n, i], bend[i] = trials[k, i] - points[n, i], 0.0
            for j in range(size):
                bend[i] += curvatures[n, i, j] * (trials[k, j] - points[n, j])
            square += steps[n, i] * bend[i]
        tolerance = (
            2 * TOLERANCE * (min(depths[n], rates[k] * trials[k, axis]) if is_relative[axis] else depths[n])
        )
        is_on_edge = rates[k] > 0 and abs(found[k]) <= tolerance
        margin = min(found[k], 0.0) if is_on_edge else found[k]
        if is_downhill or best_margins[n] > 0:
            is_best = margin < best_margins[n]
        else:
            is_best = margin <= 0 and sign * (trials[k, axis] - best_points[n, axis]) > 0
        for i in range(size if is_best else 0):
            best_points[n, i], best_margins[n] = trials[k, i], margin

        fall, gain = margins[n] - expected[k], rates[k] * sign * steps[n, axis]
        if expected[k] > 0:
            is_done = fall <= 1e-3 * depths[n] + 1e-9 * margins[n]
        elif is_downhill:
            is_done = fall <= -1e-2 * margins[n]
        elif rates[k] == 0:
            is_done = margin <= 0 and trials[k, axis] == boxes[n, axis, aims[n] & 1]
        else:
            is_done = (is_on_edge and square <= 10 * tolerance) or (
                margins[n] <= 0 and gain <= tolerance / 30
            )
        is_falling = is_downhill or margins[n] > tolerance
        if is_done or not square > 0:
            outcomes[k] = DONE
        elif found[k] <= (margins[n] - fall / 100 if is_falling else max(tolerance, gain / 4)):
            outcomes[k], margins[n] = MOVED, found[k]
            for i in range(size):
                points[n, i] = trials[k, i]
        else:
            # The margin curves more along this step than the model does: by up to ten times, it is assumed.
            outcomes[k], growth = FAILED, min(max(2 * (found[k] - expected[k]) / square, 0.2), 9.0)
            for i in range(size):
                for j in range(size):
                    curvatures[n, i, j] += growth * bend[i] * bend[j] / square
    return outcomes
