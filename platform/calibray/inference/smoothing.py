"""How far the rows of T′ around a point can be pooled: the estimated bias of every local fit.

A row at θᵢ says something about the law of τ(D, θ₀) under θ₀ in two ways, each exact as θᵢ → θ₀:

- OWN: through τ(Dᵢ, θᵢ). This pools far where the statistic is nearly pivotal, however sharp the data.
- MOVED: through τ(Dᵢ, θ₀). This pools as far as the law of the data is smooth, which it stays where
  critical values have cusps and jumps, and where the statistic has ties.

For each view, window and degree, the coefficients that a fit leaves out estimate its bias. They are
measured at a sparse grid of anchors, on whether τ is below each of a few thresholds.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from calibray.inference.grids import corners, crowded_at_ends, from_unit, grid_points, to_unit
from calibray.inference.sharing import Mapper, at_points
from calibray.inference.statistics import Statistic, evaluate
from calibray.inference.windows import RADII, Groups, Windows, highest_degree

OWN, MOVED = VIEWS = (0, 1)

THRESHOLD_LEVELS = (0.25, 0.5, 0.683, 0.83, 0.93)
THRESHOLD_ROWS = 100

# A coefficient's power is its square over its variance: about 1 for pure noise. These constants
# minimise the exact coverage error over a range of problems and sizes of T′; see docs/method.md.
WEAK_SHARE = 0.2  # of any power above noise, the part that counts as bias
NOTABLE_POWER = 3.0
CERTAIN_POWER = 8.0
CERTAIN_WEIGHT = 4.0  # bias that is certain stays with every wider window, at this weight
# The law of the data that changes by v across a window has about PRIOR_SIZE (PRIOR_DECAY v)ᵏ in degree k.
PRIOR_SIZE, PRIOR_DECAY = 0.08, 0.9


@dataclass(frozen=True)
class Sample:
    """T′, ordered by group. `own` is each row's statistic at its own θ."""

    statistic: Statistic
    bounds: np.ndarray
    data: np.ndarray
    own: np.ndarray
    groups: Groups

    @staticmethod
    def of(statistic: Statistic, theta: np.ndarray, data: np.ndarray, bounds: np.ndarray) -> Sample:
        groups, order = Groups.gather(to_unit(theta, bounds))
        own = evaluate(statistic, data, theta)[order]
        # Statistics work column by column.
        return Sample(statistic, bounds, np.asfortranarray(data.take(order, axis=0)), own, groups)

    def values(self, view: int, point: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
        """What some rows say about the statistic at a point of the unit cube."""
        if view == OWN:
            return self.own[rows]
        return evaluate(self.statistic, self.data[rows], from_unit(point, self.bounds))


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
    anchors = anchors[np.diff(anchors, append=2) > 1e-7]
    anchors[0] = 0
    steps = np.ceil(np.diff(anchors) * 24).astype(int)
    filled = map(partial(np.linspace, endpoint=False), anchors[:-1], anchors[1:], steps)
    return (np.concatenate([*filled, [1.0]]),)


def _biases_at(sample: Sample, point: np.ndarray) -> np.ndarray:
    windows = Windows(sample.groups, point, highest_degree(len(point)) + 2)
    squared = np.array(
        [_squared_bias(view, windows, _powers(sample, view, point, windows)) for view in VIEWS]
    )
    # Windows that this anchor lacks may exist between anchors: they take after its nearest.
    nearest = np.clip(np.arange(len(RADII)) - windows.rungs[0], 0, len(windows.rungs) - 1)
    return np.sqrt(squared[:, nearest])


def _powers(sample: Sample, view: int, point: np.ndarray, windows: Windows) -> np.ndarray:
    """Each coefficient's power, by window and polynomial, averaged over the thresholds."""
    groups = sample.groups
    closest = np.sort(
        sample.values(view, point, groups.rows(windows.nearest(min(THRESHOLD_ROWS, len(sample.own) // 8))))
    )
    thresholds = closest[(np.array(THRESHOLD_LEVELS) * len(closest)).astype(int)]
    members = np.sort(windows.members)
    below = sample.values(view, point, groups.rows(members)) <= thresholds[:, None]
    starts = np.cumsum(groups.counts[members]) - groups.counts[members]
    sums = np.add.reduceat(below.view(np.uint8), starts, axis=1, dtype=np.int32).T
    coefficients = windows.coefficients(sums[np.searchsorted(members, windows.members)].astype(float))
    share = coefficients[:, :1] / np.sqrt(windows.rows)[:, None, None]
    variance = share * (1 - share)
    informative = variance > 1e-6
    powers = np.where(informative, coefficients**2 / np.maximum(variance, 1e-6), 0)
    return powers.sum(axis=2) / np.maximum(informative.sum(axis=2), 1)


def _squared_bias(view: int, windows: Windows, powers: np.ndarray) -> np.ndarray:
    """By window and degree: what the polynomials of the next two degrees would add at the point."""
    rows, degrees = windows.rows[:, None], windows.degrees
    # A polynomial that a grid of θ cannot determine is given the size that a typical one has.
    size = windows.at_point**2 * rows
    reach = np.where(size > 1e4, 1, np.minimum(size, 100)) / rows
    certain = np.maximum(powers - CERTAIN_POWER, 0) * reach
    # The next window measures the same bias more precisely.
    from_wider = np.vstack([certain[1:], 0 * certain[:1]]) / 2.0**degrees
    likely = np.maximum(WEAK_SHARE * np.maximum(powers - 1, 0) * reach, from_wider)
    if view == MOVED:
        change = np.maximum(powers[:, 1:] - NOTABLE_POWER, 0).sum(axis=1, keepdims=True) / rows
        expected = PRIOR_SIZE * (PRIOR_DECAY * np.maximum.accumulate(change)) ** degrees
        likely += expected * rows * reach / np.bincount(degrees)[degrees]

    def left_out(terms: np.ndarray) -> np.ndarray:
        by_degree = windows.by_degree(terms)
        return by_degree[:, 1:-1] + by_degree[:, 2:]

    return left_out(likely) + CERTAIN_WEIGHT * np.maximum.accumulate(left_out(certain))
