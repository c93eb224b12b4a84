"""A quadratic model of the margin, q(d) = value + slope·d + dᵀ curvature d / 2, within a box.

An *aim* is one of a set's 2p limits: 2j for the lower one of parameter j, and 2j + 1 for the upper.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

DOWNHILL = -1
"""The aim of finding the lowest margin."""


def kernel(function: Function) -> Function:
    """Compile a function on first use, and keep the result on disk."""
    options: dict[str, Any] = {"cache": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Function, njit(**options)(function))


@kernel
def reach(
    rows: np.ndarray,
    origins: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
    values: np.ndarray,
    boxes: np.ndarray,
    aims: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The farthest point of each box along its aim with q ≤ 0; if there is none, the one with the least q.

    `rows` picks each model's origin, slope and curvature; the other arguments have a row for each pick.
    A primal active-set method (Nocedal and Wright, *Numerical Optimization*, chapter 16). With some
    parameters held at bounds, the others go to c + t H⁻¹e, where c minimises q, e is the aim, and t makes q
    zero. Returns the points, q there, and t, which is how fast the least q rises with the limit.
    """
    count, size = len(rows), origins.shape[1]
    points, reached, rates = np.empty((count, size)), np.empty(count), np.empty(count)
    factor, work, free = np.empty((size, size)), np.empty((4, size)), np.empty(size, np.int64)
    is_held = np.empty(size, np.bool_)
    for k, n in enumerate(rows):
        axis, sign = aims[k] >> 1, 2.0 * (aims[k] & 1) - 1
        for i in range(size):
            points[k, i] = min(max(origins[n, i], boxes[k, i, 0]), boxes[k, i, 1])
            is_held[i] = points[k, i] == boxes[k, i, 0] or points[k, i] == boxes[k, i, 1]
        rate, value, has_arrived = 0.0, 0.0, False
        for _ in range(8 * size):
            value = values[k]
            for i in range(size):
                bend = 0.0
                for j in range(size):
                    bend += curvatures[n, i, j] * (points[k, j] - origins[n, j])
                work[0, i] = slopes[n, i] + bend
                value += (slopes[n, i] + bend / 2) * (points[k, i] - origins[n, i])

            if has_arrived:
                # The parameter that pulls hardest away from its bound is set free.
                freed, hardest = -1, 0.0
                for i in range(size):
                    if is_held[i] and boxes[k, i, 0] < boxes[k, i, 1]:
                        inwards = 1.0 if points[k, i] == boxes[k, i, 0] else -1.0
                        pull = -inwards * work[0, i] * abs(work[0, i]) / curvatures[n, i, i]
                        if i == axis and value < 0:
                            pull = inwards * sign * np.inf
                        if pull > hardest:
                            freed, hardest = i, pull
                if freed < 0:
                    break
                is_held[freed] = False

            # H = L D Lᵀ among the free parameters, with L⁻¹ applied to the gradient and to the aim.
            moving, least, spread = 0, value, 0.0
            for i in range(size):
                if is_held[i]:
                    continue
                free[moving] = i
                pivot, to_centre, to_aim = curvatures[n, i, i], -work[0, i], sign if i == axis else 0.0
                for a in range(moving):
                    entry = curvatures[n, i, free[a]]
                    for b in range(a):
                        entry -= factor[b, moving] * factor[a, b]
                    factor[a, moving], factor[moving, a] = entry, entry * work[3, a]
                    pivot -= entry * factor[moving, a]
                    to_centre -= factor[moving, a] * work[1, a]
                    to_aim -= factor[moving, a] * work[2, a]
                inverse = 1 / max(pivot, 1e-15 * curvatures[n, i, i])
                work[1, moving], work[2, moving], work[3, moving] = to_centre, to_aim, inverse
                least -= to_centre * to_centre * inverse / 2
                spread += to_aim * to_aim * inverse
                moving += 1
            rate = np.sqrt(-2 * least / spread) if least < 0 and spread > 0 else 0.0

            share, blocked, wall = 1.0, -1, 0.0
            for a in range(moving - 1, -1, -1):
                step = (work[1, a] + rate * work[2, a]) * work[3, a]
                for b in range(a + 1, moving):
                    step -= factor[b, a] * work[1, b]
                work[1, a] = step
                bound = boxes[k, free[a], 1 if step > 0 else 0]
                if abs(bound - points[k, free[a]]) < share * abs(step):
                    share, blocked, wall = (bound - points[k, free[a]]) / step, free[a], bound
            for a in range(moving if np.isfinite(rate + least) else 0):
                i = free[a]
                points[k, i] = min(max(points[k, i] + share * work[1, a], boxes[k, i, 0]), boxes[k, i, 1])
            has_arrived = blocked < 0
            if not has_arrived:
                points[k, blocked], is_held[blocked] = wall, True
        reached[k], rates[k] = 0.0 if rate > 0 else value, rate
    return points, reached, rates


@kernel
def rise(rows: np.ndarray, centres: np.ndarray, curvatures: np.ndarray, points: np.ndarray) -> np.ndarray:
    """dᵀ H d / 2, where d is from the centre of a row to its point."""
    rises = np.zeros(len(rows))
    for k, n in enumerate(rows):
        for i in range(points.shape[1]):
            for j in range(points.shape[1]):
                rises[k] += (
                    (points[k, i] - centres[n, i]) * curvatures[n, i, j] * (points[k, j] - centres[n, j]) / 2
                )
    return rises
