"""What C looks like over the whole space. It is the same for every row of data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from calibray.inference.grids import grid_points
from calibray.inference.sets.search.lattice import lattice
from calibray.inference.space import Space

POINTS, FIRST_POINTS, PEAKS = 8191, 251, 24
# C is wild if, on the margin's scale, it changes by more than this for each parameter away from the bounds.
WILD, WILD_SAMPLES = 0.5, 4
# Along each parameter: the most ridges, and how far one must rise above both of its sides.
RIDGES, PROMINENCE = 4, 0.01
# A profile is straight if it is this near to a line, on the margin's scale.
STRAIGHT = 1e-3

Ceiling = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Survey:
    """The ceiling, which is C on the margin's scale, at points all over the space and its faces.

    Attributes:
        samples: θ and its ceiling. The first sample holds the corners and the peaks, and there are more
            only if C is wild.
        ridges: for each parameter, its two bounds and the values where C peaks, filled up with NaN.
        axes: the nodes that C needs, judging by lines through the space.
        most: the highest ceiling, with a tenth of its range added for what lies between the points.
    """

    samples: list[tuple[np.ndarray, np.ndarray]]
    ridges: np.ndarray
    axes: list[np.ndarray]
    most: float

    @property
    def is_wild(self) -> bool:
        return len(self.samples) > 1


def survey_ceiling(ceiling: Ceiling, axes: tuple[np.ndarray, ...], space: Space) -> Survey:
    theta = spread_points(POINTS, axes, space)
    ceilings = ceiling(theta)
    peaks = np.vstack([theta[np.argsort(-ceilings, kind="stable")[:PEAKS]], theta[:: POINTS // PEAKS]])
    ridges, needed = np.full((len(space), RIDGES), np.nan), []
    for j, axis in enumerate(axes):
        lines = np.repeat(peaks, len(axis), axis=0)
        lines[:, j] = np.tile(axis, len(peaks))
        profiles = ceiling(lines).reshape(len(peaks), -1)
        peaks[:, j] = axis[profiles.argmax(axis=1)]
        found = axis[_ridges(profiles.mean(axis=0))]
        ridges[j, : len(found)] = found
        needed.append(_thinned(axis, profiles))

    first = np.vstack(
        [grid_points(list(space.bounds)), space.nearest(peaks), spread_points(FIRST_POINTS, axes, space)]
    )
    first = np.unique(first, axis=0)
    samples = [(first, ceiling(first))]
    inner = ceilings[np.abs(space.to_unit(theta) - 0.5).max(axis=1) < 0.4]
    if len(inner) and np.ptp(inner) > WILD * len(space):
        samples += [(theta[part::WILD_SAMPLES], ceilings[part::WILD_SAMPLES]) for part in range(WILD_SAMPLES)]
    seen = np.append(ceilings, samples[0][1])
    return Survey(samples, np.hstack([space.bounds, ridges]), needed, seen.max() + np.ptp(seen) / 10)


def spread_points(count: int, axes: tuple[np.ndarray, ...], space: Space) -> np.ndarray:
    """θ all over the space and its faces. Every other point crowds as the nodes do."""
    unit = (1.2 * lattice(count, len(space)) - 0.1).clip(0, 1)
    theta = space.from_unit(unit)
    for j, axis in enumerate(axes):
        theta[::2, j] = np.interp(unit[::2, j], np.linspace(0, 1, len(axis)), axis)
    return space.nearest(theta)


def _thinned(axis: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """Without the nodes, up to two in a row, across which every profile is straight."""
    kept = [0]
    for end in range(2, len(axis)):
        span = slice(kept[-1], end + 1)
        shares = (axis[span] - axis[kept[-1]]) / (axis[end] - axis[kept[-1]])
        chords = profiles[:, kept[-1], None] * (1 - shares) + profiles[:, end, None] * shares
        if len(shares) > 4 or np.abs(chords - profiles[:, span]).max() > STRAIGHT:
            kept.append(end - 1)
    return axis[[*kept, len(axis) - 1]]


def _ridges(profile: np.ndarray) -> np.ndarray:
    """The positions of the most prominent local maxima, within a tenth of the nodes on either side."""
    reach = len(profile) // 10 + 1
    windows = sliding_window_view(np.pad(profile, reach, mode="edge"), 2 * reach + 1)
    prominences = profile - np.maximum(windows[:, :reach].min(axis=1), windows[:, -reach:].min(axis=1))
    is_peak = (
        (profile > windows[:, reach - 1]) & (profile >= windows[:, reach + 1]) & (prominences > PROMINENCE)
    )
    return np.flatnonzero(is_peak)[np.argsort(-prominences[is_peak], kind="stable")[:RIDGES]]
