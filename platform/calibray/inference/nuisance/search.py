"""The worst ν at each θ, by coordinate ascent."""

import numpy as np
from scipy.spatial import KDTree

from calibray.inference.nuisance.law import NuisanceLaw

# The ascent starts from the best of so many corners and other points, and tries so many values of each ν.
STARTS, STEPS, SWEEPS = 64, 65, 2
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
    unit, is_free = rng.random((STARTS, len(space))), law.is_kept & free
    unit[: STARTS // 2] = unit[: STARTS // 2].round()
    starts = np.unique(np.where(is_free, space.nearest(space.from_unit(unit)), law.nominal), axis=0)
    nu = best_of(starts[:, None].repeat(len(theta), axis=1))
    for axis in np.tile(np.flatnonzero(is_free), min(SWEEPS, is_free.sum())):
        parameter = space.parameters[axis]
        values = np.unique(parameter.nearest(parameter.from_unit(np.linspace(0, 1, STEPS))))
        tried = np.tile(nu, (len(values) + 1, 1, 1))
        tried[1:, :, axis] = values[:, None]
        nu = best_of(tried)
    return nu
