"""The statistic as a vector that points the way in which the data is off, and is as long as it is far off."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from calibray.inference.critical_values.ensemble.stabiliser import Stabiliser
from calibray.inference.curve import along_z_curve
from calibray.inference.sample import Sample
from calibray.inference.statistics.protocol import Statistic, evaluate

# Slopes are taken over this share of a range, to either side.
STEP = 1e-4
# The vector has no length at this quantile of the statistic, which outliers do not move.
BOTTOM = 0.001
# For a square, the bottom is the lowest of so many rows that are neighbours in θ.
NEIGHBOURS = 256
# In choosing the coordinates, no row's slope counts for more than this quantile of them.
STEEPEST = 0.9
# The slope of a square goes as the root of its height. These two bands of the rows show whether it does.
BANDS = ((0.3, 0.6), (0.8, 0.95))
# As for `Stabiliser.fit`.
SLACK = 10.0
# The square of a root is continued to so many times the highest root.
FURTHER = np.linspace(1, 4, 31)[1:]


@dataclass(frozen=True)
class Unfolded:
    """On the scale of the `stabiliser`, which takes the root of a statistic such as χ².

    Attributes:
        components: by parameter of interest and row.
    """

    stabiliser: Stabiliser
    components: np.ndarray

    @staticmethod
    def of(statistic: Statistic, sample: Sample, own: np.ndarray) -> Unfolded:
        """From rows that follow their neighbours, with their `own` statistic."""
        slopes = np.array([_slope(statistic, sample, axis) for axis in range(sample.theta.shape[1])])
        slopes /= np.quantile(np.abs(slopes), STEEPEST, axis=1, keepdims=True) + np.finfo(float).eps
        bottom = np.quantile(own, BOTTOM)
        is_square = _is_square(own - bottom, np.abs(slopes).max(axis=0))
        straight, zero = (
            (np.sign(own - bottom) * np.sqrt(np.abs(own - bottom)), 0) if is_square else (own, bottom)
        )
        stabiliser = Stabiliser.fit(straight, SLACK)
        spread = np.ptp(stabiliser.undo(np.array([0.0, 1])))
        # The stabiliser stretches the bottom, which would part the two signs. Here it only tames a tail.
        tamed = stabiliser.apply(straight) - stabiliser.apply(np.array(zero))
        heights = _roots_above_neighbours(own, sample.theta) if is_square else straight - zero
        components = _directions(slopes) * np.minimum(heights / spread, tamed).clip(0)
        return Unfolded(_of_squares(stabiliser, bottom) if is_square else stabiliser, components)


def _slope(statistic: Statistic, sample: Sample, axis: int) -> np.ndarray:
    parameter, sides = sample.space.interest.parameters[axis], []
    unit = parameter.to_unit(sample.theta[:, axis])
    step = 1 / (len(parameter.values) - 1) if parameter.values else STEP
    for moved in unit - step, unit + step:
        theta = sample.theta.copy()
        theta[:, axis] = parameter.nearest(parameter.from_unit(moved.clip(0, 1)))
        sides.append(evaluate(statistic, sample.data, theta))
    return sides[1] - sides[0]


def _directions(slopes: np.ndarray) -> np.ndarray:
    """Unit vectors, in coordinates in which slopes are alike in all directions."""
    capped = slopes / np.maximum(np.abs(slopes).max(axis=0), 1)
    variances, axes = np.linalg.eigh(capped @ capped.T)
    whitened = axes.T @ capped / np.sqrt(np.maximum(variances, 1e-6))[:, None]
    return whitened / np.maximum(np.linalg.norm(whitened, axis=0), np.finfo(float).tiny)


def _is_square(heights: np.ndarray, slopes: np.ndarray) -> bool:
    order = np.argsort(heights)
    bands = (order[int(low * len(order)) : int(high * len(order))] for low, high in BANDS)
    (low, gentle), (high, steep) = (np.median([heights[each], slopes[each]], axis=1) for each in bands)
    return bool(low > 0 and gentle > 0 and steep > gentle * (high / low) ** (1 / 4))


def _roots_above_neighbours(own: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """The bottom of a logarithmic density changes with θ, and a root would magnify the difference."""
    order, bottoms = along_z_curve(theta, np.random.default_rng(0)), np.empty(len(own))
    bottoms[order] = ndimage.minimum_filter1d(own[order], NEIGHBOURS)
    return np.sqrt(own - bottoms)


def _of_squares(of_roots: Stabiliser, bottom: float) -> Stabiliser:
    roots = np.append(of_roots.statistic, of_roots.statistic[-1] * FURTHER)
    knots, first = np.unique(bottom + roots * np.abs(roots), return_index=True)
    return Stabiliser(knots, of_roots.apply(roots[first]))
