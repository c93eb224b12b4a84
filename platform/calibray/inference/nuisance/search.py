"""The worst ν at each θ, by coordinate ascent."""

import numpy as np
from scipy.spatial import KDTree

from calibray.inference.grids import grid_points
from calibray.inference.nuisance.law import NuisanceLaw

# The ascent starts from the best of the corners and so many other points, with so many steps along each ν.
STARTS, STEPS, SWEEPS = 64, 97, 2
# It is made at so many values of θ. Any others take the best of what was found at the few nearest.
ANCHORS, NEAREST = 200, 3


def worst_nu(law: NuisanceLaw, theta: np.ndarray, level: float, free: np.ndarray | bool = True) -> np.ndarray:
    """The strict ν with the highest critical value. Those that are not `free`, or not kept, stay nominal."""
    space, rng, weights = law.nuisance, np.random.default_rng(0), law.weights(level)

    def best_of(tried: np.ndarray) -> np.ndarray:
        """From values of ν by try and θ."""
        points = np.dstack([np.broadcast_to(theta, (len(tried), *theta.shape)), tried])
        heights = weights @ law.upper(points.reshape(-1, len(law.space)))
        return tried[heights.reshape(len(tried), -1).argmax(axis=0), np.arange(len(theta))]

    if len(theta) > ANCHORS:
        anchors, unit = rng.permutation(len(theta))[:ANCHORS], law.interest.to_unit(theta)
        nearest = KDTree(unit[anchors]).query(unit, NEAREST)[1]
        return best_of(worst_nu(law, theta[anchors], level, free)[nearest.T])
    unit = np.vstack([grid_points([np.arange(2.0)] * len(space)), rng.random((STARTS, len(space)))])
    is_free = law.is_kept & free
    starts = np.unique(np.where(is_free, space.nearest(space.from_unit(unit)), law.nominal), axis=0)
    nu = best_of(starts[:, None].repeat(len(theta), axis=1))
    for axis in np.tile(np.flatnonzero(is_free), min(SWEEPS, is_free.sum())):
        values = _values_to_try(law, len(law.interest) + axis)
        tried = np.tile(nu, (len(values) + 1, 1, 1))
        tried[1:, :, axis] = values[:, None]
        nu = best_of(tried)
    return nu


def _values_to_try(law: NuisanceLaw, axis: int) -> np.ndarray:
    """Even steps, and the law's peaks with the places between them, which can be narrower than a step."""
    parameter, shapes = law.space.parameters[axis], law.shapes[law.factors[law.factors[:, 0] == axis, 1]]
    peaks = np.unique(shapes.argmax(axis=1)) / (shapes.shape[1] - 1)
    unit = np.concatenate([np.linspace(0, 1, STEPS), peaks, (peaks[1:] + peaks[:-1]) / 2])
    return np.unique(parameter.nearest(parameter.from_unit(unit)))
