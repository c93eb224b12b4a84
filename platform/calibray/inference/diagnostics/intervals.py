"""The diagnosis of intervals that any method made, from their ends alone."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from calibray.errors import InputError
from calibray.inference import checks
from calibray.inference.diagnostics.diagnosis import Diagnosis, diagnosed, with_nuisance
from calibray.inference.diagnostics.judging import Judged
from calibray.inference.space import Bounds, Space
from calibray.inference.weighting.effective import EffectiveRows


def diagnose_intervals(
    theta: ArrayLike,
    lower: ArrayLike,
    upper: ArrayLike,
    bounds: Bounds | None = None,
    level: float = checks.DEFAULT_LEVEL,
    *,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    nuisance: ArrayLike | None = None,
    nuisance_bounds: Bounds | None = None,
) -> Diagnosis:
    """Diagnose anyone's intervals, or boxes for several parameters. NaN at both ends is an empty set.

    Lengths count only what lies within the bounds, and each listed value as one. `Neyman.calibrate`
    describes the keywords.

    >>> rng = np.random.default_rng(0)
    >>> theta = rng.uniform(0, 10, 25_000)
    >>> x = rng.normal(theta)
    >>> diagnose_intervals(theta, x - 1, x + 1).verdict, diagnose_intervals(theta, x - 0.9, x + 0.9).verdict
    ('pass', 'fail')
    """
    checks.check_level(level)
    points = checks.as_rows(theta, "theta")
    space = Space.of(bounds, points)
    points = space.check_inside(points)
    low, high = checks.as_numbers(lower, "lower"), checks.as_numbers(upper, "upper")
    if not low.shape == high.shape == np.shape(theta):
        raise InputError(
            f"theta, lower and upper have shapes {np.shape(theta)}, {low.shape} and {high.shape}"
        )
    low, high = low.reshape(points.shape), high.reshape(points.shape)
    checks.refuse_rows(np.isnan(low) != np.isnan(high), "only one of lower and upper is missing")
    checks.refuse_rows(low > high, "lower is {}, above upper", low)
    sides = side_lengths(low, high, space)
    is_listed = np.array([bool(parameter.values) for parameter in space.parameters])
    is_empty = np.any(np.isnan(low) | (is_listed & (sides == 0)), axis=1)
    length = np.where(is_empty, 0, sides.prod(axis=1))
    covered = np.all((low <= points) & (points <= high), axis=1)
    outside, ends = partial(_outside, points, low, high, space), np.hstack([low, high])
    space, points = with_nuisance(space, points, nuisance, nuisance_bounds)
    effective = EffectiveRows.of(points, ends, space, weights, groups, outside, ~covered)
    return diagnosed(space, points, Judged(~covered, length, is_empty), effective, level)


def _outside(theta: np.ndarray, lower: np.ndarray, upper: np.ndarray, space: Space) -> np.ndarray:
    """A statistic for boxes: how far θ lies outside each, in shares of the range. It is negative inside."""
    beyond = np.maximum(lower - theta, theta - upper) / np.ptp(space.bounds, axis=1)
    return np.nan_to_num(beyond, nan=1, posinf=1, neginf=-1).max(axis=1).round(12)


def side_lengths(lower: np.ndarray, upper: np.ndarray, space: Space) -> np.ndarray:
    """Of boxes `(n, p)`, within the bounds. Along a listed parameter, it is the number of values held."""
    sides = upper.clip(*space.bounds.T) - lower.clip(*space.bounds.T)
    for axis, parameter in enumerate(space.parameters):
        if values := parameter.values:
            sides[:, axis] = np.searchsorted(values, upper[:, axis], "right") - np.searchsorted(
                values, lower[:, axis]
            )
    return sides
