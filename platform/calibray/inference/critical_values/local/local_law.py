"""The law of the statistic at one θ₀, as a weighted mixture of the rows of T′ around it.

Every local fit is a set of weights w on rows, and gives the distribution function F(c) = Σ wᵢ 1[τᵢ ≤ c].
Fits, and then views, are averaged with shares that fall as a power of their estimated mean squared error:
that is steadier than picking the best one. Errors are in units of one row's variance.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from calibray.inference.critical_values.local.ordered_rows import MOVED, OrderedRows
from calibray.inference.critical_values.local.roughness import TIE_ROWS
from calibray.inference.critical_values.local.smoothing import DEGREE, Biases
from calibray.inference.critical_values.local.windows import RADII, Rows

NEGLIGIBLE_SHARE = 0.02
# A distribution function is kept at about this many values of the statistic.
RESOLUTION = 1500
# Where the law is rough, nodes must be closer than MOVED's radius. A floor under it limits their number.
MOST_WINDOWS = 300


@dataclass(frozen=True)
class Weighted:
    """One view's rows with their values and weights, and `running`: sorted values, Σw and Σw² up to each."""

    rows: Rows
    values: np.ndarray
    weights: np.ndarray
    running: tuple[np.ndarray, np.ndarray, np.ndarray]

    @staticmethod
    def of(rows: Rows, values: np.ndarray, weights: np.ndarray) -> Weighted:
        order = np.argsort(values)
        ordered = np.append(0, weights[order])
        return Weighted(rows, values, weights, (values[order], np.cumsum(ordered), np.cumsum(ordered**2)))

    @property
    def landmarks(self) -> np.ndarray:
        """Evenly spaced order statistics, and more of the highest."""
        descending, step = self.running[0][::-1], max(len(self.values) // RESOLUTION, 1)
        return np.append(descending[::step], descending[: 50 * step : -(-step // 50)])

    def sums_below(self, thresholds: np.ndarray) -> np.ndarray:
        """Σw and Σw² over the rows at or below each threshold."""
        values, sums, squares = self.running
        ends = np.searchsorted(values, thresholds, side="right")
        return np.array([sums[ends], squares[ends]])


class Mixture:
    """The distribution function of views with given shares. They share rows, so their errors add in full.

    Attributes:
        thresholds: values of the statistic, ascending, and `cdf`, the probability at or below each.
        variance: Σw², the inverse of the effective number of rows.
        bias: that of the fits, in units of one row's deviation.
    """

    def __init__(self, shares: np.ndarray, views: list[Weighted], bias: float) -> None:
        self.shares, self.views, self.bias = shares, views, bias
        self.thresholds = np.unique(np.concatenate([view.landmarks for view in views]))
        sums, self._squares = np.stack([view.sums_below(self.thresholds) for view in views], axis=1)
        # Negative weights let it fall in places. Sorting mends that (Chernozhukov et al., 2010).
        self.cdf = np.sort(shares @ sums)
        self.variance = float(shares @ np.sqrt(self._squares[:, -1])) ** 2

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        return self.thresholds[self._positions(levels)]

    def deviations(self, levels: np.ndarray) -> np.ndarray:
        """The sandwich standard error of F at each quantile: √(Σ wᵢ² (1[τᵢ ≤ c] − F)²)."""
        below = self._squares[:, self._positions(levels)]
        above = np.maximum(self._squares[:, -1:] - below, 0)
        return self.shares @ np.sqrt(below * (1 - levels) ** 2 + above * levels**2)

    def _positions(self, levels: np.ndarray) -> np.ndarray:
        return np.minimum(np.searchsorted(self.cdf, levels - 1e-12), len(self.cdf) - 1)


class LocalLaw:
    """The estimated distribution of τ(D, θ₀) under θ₀, at a point from 0 to 1.

    Attributes:
        values: for each view, a function from rows to their values.
        fit_errors: the mean squared error by view, window and degree, apart from `rough`.
        rough: what OWN's squared bias gains from changes that are too fast for any window.
        radius: of a typical window in MOVED, and `moved_error`, that view's mean squared error.
        shares: of each view in `mixture`.
    """

    def __init__(self, sample: OrderedRows, biases: Biases, point: float) -> None:
        self.point, self.rows, self.tuning = point, len(sample), (tuning := sample.tuning)
        self.windows = windows = sample.windows(point, DEGREE)
        self.values = sample.views(point, biases.drift_at(point))
        self.rough = biases.roughness.at(point, self.values[MOVED](windows.nearest(TIE_ROWS)), tuning)
        squared_biases = biases.squared_at(point)[:, windows.rungs]
        self.fit_errors = errors = windows.variances + squared_biases
        if self.rough:
            errors[MOVED, windows.sizes < min(len(sample) / MOST_WINDOWS, windows.sizes[-1])] = np.inf
        self._fit_shares = fits = np.array([_shares(each, tuning.fit_steepness) for each in errors])
        self._biases = np.sqrt(np.sum(fits * squared_biases, axis=(1, 2)))
        self.radius = float(fits[MOVED].sum(axis=1) @ RADII[windows.rungs])
        self._weighted: dict[int, Weighted] = {}

        own, moved = np.sum(fits * np.where(fits > 0, errors, 0), axis=(1, 2))
        self.moved_error = moved
        # On a handful of rows MOVED gives sets that are far longer than a margin for roughness does.
        own += self.rough * (moved < 1 / tuning.rough_rows)
        self.shares = _shares(np.array([own, moved]), tuning.view_steepness)
        self.mixture = self.mixed(self.shares)

    @property
    def nearness(self) -> float:
        """1 on a bound, falling to 0 where MOVED has rows on both sides."""
        reach = self.tuning.bound_reach * self.radius
        return max(1 - min(self.point, 1 - self.point) / reach, 0) if reach else 0

    def mixed(self, shares: np.ndarray) -> Mixture:
        used = np.flatnonzero(shares)
        return Mixture(shares[used], list(map(self._weigh, used.tolist())), float(shares @ self._biases))

    def _weigh(self, view: int) -> Weighted:
        if view not in self._weighted:
            rows, weights = self.windows.weights(self._fit_shares[view])
            self._weighted[view] = Weighted.of(rows, self.values[view](rows), weights)
        return self._weighted[view]


def _shares(errors: np.ndarray, steepness: float) -> np.ndarray:
    shares = (errors.min() / errors) ** steepness
    shares[shares < NEGLIGIBLE_SHARE] = 0
    return shares / shares.sum()
