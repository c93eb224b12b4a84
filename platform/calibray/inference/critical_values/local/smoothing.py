"""How far the rows of T′ around a point can be pooled: the estimated bias of every local fit.

For each view, window and degree, the coefficients that a fit leaves out estimate its bias. They are
measured at a sparse grid of anchors, on whether τ is below each of a few thresholds.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from calibray.inference.critical_values.local.sample import MOVED, Sample, View
from calibray.inference.critical_values.local.windows import RADII, Groups, Windows, highest_degree
from calibray.inference.grids import corners, crowded_at_ends, grid_points
from calibray.inference.sharing import Mapper, at_points

THRESHOLD_LEVELS = (0.25, 0.5, 0.683, 0.83, 0.93)
THRESHOLD_ROWS = 100

# A coefficient's power is its square over its variance: about 1 for pure noise. These constants
# were fitted to the exact coverage error over a range of problems and sizes of T′; see docs/method.md.
WEAK_SHARE = 0.2  # of any power above noise, the part that counts as bias
NOTABLE_POWER = 3.0
CERTAIN_POWER = 8.0
CERTAIN_WEIGHT = 4.0  # bias that is certain stays with every wider window, at this weight
# The law of the data that changes by v across a window has about PRIOR_SIZE (PRIOR_DECAY v)ᵏ in degree k.
PRIOR_SIZE, PRIOR_DECAY = 0.08, 0.9
# As v nears 1 the law is a step that no polynomial follows, and the squared bias is about v to this power.
SATURATION = 14


@dataclass(frozen=True)
class Biases:
    """Each fit's estimated bias, in units of one row's standard deviation.

    Attributes:
        axes: the anchors along each parameter, in the unit cube.
        values: by anchor, view, position in RADII and degree.
    """

    axes: tuple[np.ndarray, ...]
    values: np.ndarray

    @staticmethod
    def estimate(sample: Sample, mapper: Mapper) -> Biases:
        axes = _anchor_axes(sample.groups)
        return Biases(axes, np.array(at_points(partial(_biases_at, sample), grid_points(axes), mapper)))

    def squared_at(self, point: np.ndarray) -> np.ndarray:
        cell = corners(self.axes, point[None])
        return np.sum([weight[0] * self.values[anchor[0]] for anchor, weight in cell], axis=0) ** 2


def _anchor_axes(groups: Groups) -> tuple[np.ndarray, ...]:
    parameters = groups.centres.shape[1]
    if parameters > 1:
        return (crowded_at_ends({2: 8, 3: 4}.get(parameters, 2)),) * parameters
    # Anchors follow the rows, and close in on each bound until few rows are left between them.
    rows = groups.starts[-1]
    inner = np.linspace(0, rows, 33)[1:-1]
    outer = inner[0] / 2.0 ** np.arange(1, np.log2(inner[0] / 30))
    ranks = np.concatenate([outer, inner, rows - outer])
    anchors = np.union1d(groups.centres[np.searchsorted(groups.starts, ranks, side="right") - 1], [0, 1])
    anchors = anchors[np.diff(anchors, append=2) > RADII[0]]
    anchors[0] = 0
    steps = np.ceil(np.diff(anchors) * 24).astype(int)
    filled = map(partial(np.linspace, endpoint=False), anchors[:-1], anchors[1:], steps)
    return (np.concatenate([*filled, [1.0]]),)


def _biases_at(sample: Sample, point: np.ndarray) -> np.ndarray:
    windows = Windows(sample.groups, point, highest_degree(len(point)) + 2)
    scores = [_scores(sample.groups, view, windows) for view in sample.views(point, windows)]
    squared = np.array([_squared_bias(view, windows, each) for view, each in enumerate(scores)])
    # Windows that this anchor lacks may exist between anchors: they take after its nearest.
    nearest = np.clip(np.arange(len(RADII)) - windows.rungs[0], 0, len(windows.rungs) - 1)
    return np.sqrt(squared[:, nearest])


def _scores(groups: Groups, view: View, windows: Windows) -> np.ndarray:
    """Coefficients by window, polynomial and threshold, scaled so that squares sum to the mean power."""
    closest = np.sort(view(groups.rows(windows.nearest(min(THRESHOLD_ROWS, groups.starts[-1] // 8)))))
    thresholds = closest[(np.array(THRESHOLD_LEVELS) * len(closest)).astype(int)]
    members = np.sort(windows.members)
    below = view(groups.rows(members)) <= thresholds[:, None]
    starts = np.cumsum(groups.counts[members]) - groups.counts[members]
    sums = np.add.reduceat(below.view(np.uint8), starts, axis=1, dtype=np.int32).T
    coefficients = windows.coefficients(sums[np.searchsorted(members, windows.members)].astype(float))
    share = coefficients[:, :1] / np.sqrt(windows.rows)[:, None, None]
    variance = share * (1 - share)
    informative = variance > 1e-6
    # Thresholds that split no rows are left out of the mean square.
    scale = informative / np.sqrt(
        np.maximum(variance, 1e-6) * np.maximum(informative.sum(axis=2, keepdims=True), 1)
    )
    return coefficients * scale


def _squared_bias(view: int, windows: Windows, scores: np.ndarray) -> np.ndarray:
    """By window and degree: what the polynomials of the next two degrees would add at the point."""
    rows = windows.rows[:, None]
    size = windows.by_degree(windows.at_point**2)
    degrees = np.arange(size.shape[1])
    powers = np.sum(windows.by_degree(scores * windows.at_point[:, :, None]) ** 2, axis=2) / np.maximum(
        size, 1e-300
    )
    # A degree that a grid of θ cannot determine is given the size that a typical one has.
    reach = np.where(size * rows > 1e4, 1 / rows, size)
    certain = np.maximum(powers - CERTAIN_POWER, 0) * reach
    # The next window measures the same bias more precisely.
    from_wider = np.vstack([certain[1:], 0 * certain[:1]]) / 2.0**degrees
    likely = np.maximum(WEAK_SHARE * np.maximum(powers - 1, 0) * reach, from_wider)
    notable = np.maximum(np.sum(scores[:, 1:] ** 2, axis=2) - NOTABLE_POWER, 0)
    change = np.maximum.accumulate(notable.sum(axis=1, keepdims=True) / rows)
    if view == MOVED:
        likely += PRIOR_SIZE * (PRIOR_DECAY * change) ** degrees * rows * reach
    bias = likely[:, 1:-1] + likely[:, 2:] + change**SATURATION
    return bias + CERTAIN_WEIGHT * np.maximum.accumulate(certain[:, 1:-1] + certain[:, 2:])
