"""How far the rows of T′ around a point can be pooled: the estimated bias of every local fit.

A fit's bias is what the next two degrees would add to it (Fan and Gijbels, 1995). It is measured at a
sparse grid of anchors, on whether τ is below each of a few thresholds, in units of one row's deviation.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from calibray.inference.critical_values.local.ordered_rows import DRIFT_ROWS, MOVED, OrderedRows, View
from calibray.inference.critical_values.local.roughness import Roughness
from calibray.inference.critical_values.local.tuning import Tuning
from calibray.inference.critical_values.local.windows import RADII, Windows
from calibray.inference.sharing import Mapper, at_points
from calibray.inference.statistics.protocol import VAST

DEGREE = 4
THRESHOLD_LEVELS = (0.25, 0.5, 0.683, 0.83, 0.93)
THRESHOLD_ROWS = 100


@dataclass(frozen=True)
class Biases:
    """Each fit's estimated bias, by anchor, view, position in RADII and degree.

    OWN's holds only under the drift that it was measured with, so the two are interpolated together.
    """

    anchors: np.ndarray
    drifts: np.ndarray
    values: np.ndarray
    roughness: Roughness

    @staticmethod
    def estimate(sample: OrderedRows, mapper: Mapper) -> Biases:
        roughness = Roughness.estimate(sample)
        anchors = _anchors(sample.unit, roughness.spots)
        drifts, values = zip(*at_points(partial(_biases_at, sample), anchors, mapper), strict=True)
        return Biases(anchors, np.array(drifts), np.array(values), roughness)

    def drift_at(self, point: float) -> float:
        return float(np.interp(point, self.anchors, self.drifts))

    def squared_at(self, point: float) -> np.ndarray:
        position = float(np.interp(point, self.anchors, np.arange(len(self.anchors))))
        left = min(int(position), len(self.anchors) - 2)
        return (self.values[left] + (position - left) * (self.values[left + 1] - self.values[left])) ** 2


def _anchors(unit: np.ndarray, spots: np.ndarray) -> np.ndarray:
    """`spots`, and points that follow the rows and close in on each bound until few rows are left."""
    distinct = unit[np.diff(unit, prepend=-1) > 0]
    inner = np.linspace(0, len(distinct), 33)[1:-1]
    outer = inner[0] / 2.0 ** np.arange(1, np.log2(inner[0] / 8))
    ranks = np.concatenate([outer, inner, len(distinct) - outer]).astype(int)
    anchors = np.union1d(distinct[ranks], [0, *spots, 1])
    anchors = anchors[np.diff(anchors, append=2) > RADII[0]]
    anchors[0] = 0
    steps = np.ceil(np.diff(anchors) * 24).astype(int)
    filled = map(partial(np.linspace, endpoint=False), anchors[:-1], anchors[1:], steps)
    return np.concatenate([*filled, [1.0]])


def _biases_at(sample: OrderedRows, point: np.ndarray) -> tuple[float, np.ndarray]:
    windows = sample.windows(float(point), DEGREE + 2)
    drift = sample.drift(windows.nearest(max(DRIFT_ROWS, len(sample) // 20)))
    closest = min(THRESHOLD_ROWS, len(sample) // 8)
    powers = [_powers(view, windows, closest) for view in sample.views(float(point), drift)]
    squared = np.array(
        [_squared_bias(view, windows, each, sample.tuning) for view, each in enumerate(powers)]
    )
    # Windows that this anchor lacks may exist between anchors: they take after its nearest.
    nearest = np.clip(np.arange(len(RADII)) - windows.rungs[0], 0, len(windows.rungs) - 1)
    return drift, np.sqrt(squared[:, nearest])


def _powers(view: View, windows: Windows, closest: int) -> np.ndarray:
    """cₖ² / Var(cₖ) by window and degree, averaged over the thresholds. It is about 1 for pure noise."""
    values = np.sort(view(windows.nearest(closest)))
    # An infinite threshold would split no rows.
    thresholds = values[(np.array(THRESHOLD_LEVELS) * len(values)).astype(int)].clip(max=VAST / 2)
    coefficients = windows.coefficients(view(windows.nearest(windows.sizes[-1])) <= thresholds[:, None])
    share = coefficients[:, :1] / np.sqrt(windows.sizes)[:, None, None]
    variance = share * (1 - share)
    # Thresholds that split no rows are left out.
    splits = variance > 1e-6
    total = np.sum(splits * coefficients**2 / np.maximum(variance, 1e-6), axis=2)
    return total / np.maximum(splits.sum(axis=2), 1)


def _squared_bias(view: int, windows: Windows, powers: np.ndarray, tuning: Tuning) -> np.ndarray:
    """By window and degree: Σ φₖ(0)² E[cₖ]² over the next two degrees."""
    sizes, degrees = windows.sizes[:, None], np.arange(powers.shape[1])
    # A degree that a grid of θ cannot determine is given the φₖ(0)² that a typical one has.
    reach = np.where(windows.at_point**2 * sizes > 1e4, 1 / sizes, windows.at_point**2)
    certain = np.maximum(powers - tuning.certain_power, 0) * reach
    from_wider = tuning.from_wider * np.vstack([certain[1:], 0 * certain[:1]]) / 2.0**degrees
    likely = np.maximum(tuning.weak_share * np.maximum(powers - 1, 0) * reach, from_wider)
    if view == MOVED:
        notable = np.maximum(powers[:, 1:] - tuning.notable_power, 0)
        change = np.maximum.accumulate(notable.sum(axis=1, keepdims=True) / sizes)
        likely += tuning.prior_size * (tuning.prior_decay * change) ** degrees * sizes * reach
    bias = likely[:, 1:-1] + likely[:, 2:]
    return bias + tuning.certain_weight * np.maximum.accumulate(certain[:, 1:-1] + certain[:, 2:])
