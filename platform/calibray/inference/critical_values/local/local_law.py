"""The law of the statistic at one θ₀, as a weighted mixture of the rows of T′ around it.

Every local fit is a set of weights on rows. Fits are averaged, with shares that fall steeply with their
estimated squared error: that is steadier than picking the best one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibray.inference.critical_values.local.sample import MOVED, OWN, VIEWS, Sample
from calibray.inference.critical_values.local.smoothing import Biases
from calibray.inference.critical_values.local.windows import RADII, Rows, Windows, highest_degree

# Shares go as the squared error to minus these powers: among the fits of a view, and between views.
FIT_STEEPNESS, VIEW_STEEPNESS = 3.3, 2.3
OWN_HANDICAP = 1.35
NEGLIGIBLE_SHARE = 0.02
# OWN is distrusted where it is 3.5 standard errors from a MOVED fit that rests on enough rows.
DISAGREEMENT, TRUSTED_ROWS = 3.5**2, 150
# Near a bound this many standard errors are enough, to raise the estimated risk by at most this factor.
BOUND_EVIDENCE, BOUND_CAP = 1.5, 2.5

# A CDF is kept at about this many values of the statistic.
RESOLUTION = 1500
# A value that this share of the nearest rows have in common is an atom.
ATOM_SHARE, ATOM_ROWS = 0.004, 4
# Far in the tail, a window holds this many rows beyond the level; an OWN one has at most this bias.
TAIL_ROWS, TAIL_BIAS = 10, 0.2


@dataclass(frozen=True)
class Weighted:
    """One view's rows, with their values and weights.

    Attributes:
        error: the squared error of a weighted mean, in units of one row's variance.
        radius: of a typical window in the mixture.
    """

    rows: Rows
    values: np.ndarray
    weights: np.ndarray
    error: float
    radius: float

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        order = np.argsort(self.values)
        return self.values[order], self.weights[order]

    @property
    def landmarks(self) -> np.ndarray:
        values, _ = self._sorted
        return values[:: -max(len(values) // RESOLUTION, 1)]

    def sums_below(self, thresholds: np.ndarray) -> np.ndarray:
        """Σw and Σw² over the rows at or below each threshold."""
        values, weights = self._sorted
        ends = np.searchsorted(values, thresholds, side="right")
        return np.array([np.cumsum(weights)[ends - 1], np.cumsum(weights**2)[ends - 1]]) * (ends > 0)


class LocalLaw:
    """The estimated distribution of τ(D, θ₀) under θ₀, at a point of the unit cube.

    Attributes:
        atoms: a row of T′ for each value of the statistic that many rows share.
        views: the weighted rows of each view, and `shares`, its part in the mixture.
        thresholds: values of the statistic, ascending, and `cdf`, the probability at or below each.
        variance: Σw², the inverse of the effective number of rows.
    """

    def __init__(self, sample: Sample, biases: Biases, point: np.ndarray) -> None:
        self._sample, self._point = sample, point
        self._windows = Windows(sample.groups, point, highest_degree(len(point)))
        self._values = sample.views(point, self._windows)
        self._squared_bias = biases.squared_at(point)[:, self._windows.rungs]
        self.atoms, heaviest_atom = self._find_atoms()
        self.views = [self._weigh(view) for view in VIEWS]
        self.thresholds = np.union1d(*(view.landmarks for view in self.views))
        sums = np.array([view.sums_below(self.thresholds) for view in self.views])

        own_cdf, moved_cdf = sums[:, 0]
        self._own_share = self._share_of_own(own_cdf, moved_cdf, heaviest_atom)
        share, self.cdf = self._guarded_at_bounds(own_cdf, moved_cdf)
        self.shares = np.array([share, 1 - share])
        squares = sums[:, 1]
        # The views share rows, so their errors are taken to add in full.
        self.variance = float(self.shares @ np.sqrt(squares[:, -1])) ** 2
        self._tail_error = self.shares @ np.sqrt(np.maximum(squares[:, -1:] - squares, 0))

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Critical values. With n equal weights, they are the order statistics ⌈(n + 1) level⌉."""
        positions = _positions(self.cdf, levels * (1 + self.variance))
        values = self.thresholds[positions]
        noisy = (levels > 0.85) & (self._tail_error[positions] > (1 - levels) / 3)
        in_tail = np.logical_or.accumulate(noisy | (1 - levels < 3 * self.variance))
        values[in_tail] = self._tail_quantiles(levels[in_tail])
        return np.maximum.accumulate(values)

    def _share_of_own(self, own_cdf: np.ndarray, moved_cdf: np.ndarray, heaviest_atom: float) -> float:
        own, moved = self.views
        # Atoms move with θ, so OWN blurs them, and a blurred critical value undercovers in a saw-tooth.
        error = OWN_HANDICAP * own.error + 10 * heaviest_atom**2
        if moved.error < 1 / TRUSTED_ROWS:
            distance = np.mean(_lead(moved_cdf, own_cdf, (0.5, 0.683, 0.8, 0.9)) ** 2)
            error += max(distance - DISAGREEMENT * moved.error, 0) / 2
        return 1 / (1 + (error / moved.error) ** VIEW_STEEPNESS)

    def _guarded_at_bounds(self, own_cdf: np.ndarray, moved_cdf: np.ndarray) -> tuple[float, np.ndarray]:
        """OWN's share and the mixture's CDF, erring towards longer sets near a bound.

        Predictions pile up inside a bound, and critical values climb there faster than OWN can notice, so
        weak evidence that its sets are too short hands over to MOVED. That may rest on few rows, so the
        change is capped, at about what it takes when all errors fall to one side.
        """
        moved = self.views[MOVED]
        plain = moved_cdf + self._own_share * (own_cdf - moved_cdf)
        nearness = 1 - 3 * np.minimum(self._point, 1 - self._point).min() / moved.radius
        if nearness <= 0:
            return self._own_share, plain
        evidence = max(np.mean(_lead(own_cdf, moved_cdf, (0.3, 0.5, 0.683))), 0) / np.sqrt(moved.error)
        share = self._own_share * np.exp(-((evidence / BOUND_EVIDENCE) ** 4))
        floor = plain - (BOUND_CAP - 1) * nearness * np.maximum(1 - plain, 0)
        return share, np.maximum(moved_cdf + share * (own_cdf - moved_cdf), floor)

    def _weigh(self, view: int) -> Weighted:
        windows, groups = self._windows, self._sample.groups
        errors = windows.variances + self._squared_bias[view]
        shares = (errors.min() / errors) ** FIT_STEEPNESS
        shares[shares < NEGLIGIBLE_SHARE] = 0
        shares /= shares.sum()
        members = windows.nearest(windows.rows[shares.any(axis=1)].max())
        weights = np.zeros(len(groups.counts))
        weights[windows.members] = windows.weights(shares)
        rows = groups.rows(members)
        by_row = np.repeat(weights[members] / (weights @ groups.counts), groups.counts[members])
        radius = shares.sum(axis=1) @ RADII[windows.rungs]
        return Weighted(rows, self._values[view](rows), by_row, np.sum(shares * errors), radius)

    def _find_atoms(self) -> tuple[np.ndarray, float]:
        groups = self._sample.groups
        rows = np.r_[groups.rows(self._windows.nearest(np.clip(len(self._sample.own) // 10, 200, 2000)))]
        values = self._values[MOVED](rows)
        _, first, counts = np.unique(values, return_index=True, return_counts=True)
        is_atom = counts >= max(ATOM_ROWS, ATOM_SHARE * len(rows))
        return rows[first[is_atom]], counts[is_atom].max(initial=0) / len(rows)

    def _tail_quantiles(self, levels: np.ndarray) -> np.ndarray:
        """Order statistics of plain windows, for levels where negative weights are too noisy.

        A MOVED window that is too wide errs on the safe side: rows from other θ look more extreme.
        """
        windows, groups = self._windows, self._sample.groups
        errors = 1 / windows.rows + self._squared_bias[:, :, 0]
        errors[OWN, self._squared_bias[OWN, :, 0] > TAIL_BIAS**2] = np.inf
        if self._own_share < NEGLIGIBLE_SHARE:
            errors[OWN] = np.inf
        wide_enough = windows.rows >= np.minimum(TAIL_ROWS / (1 - levels), windows.rows[-1])[:, None]
        choices = (
            np.where(wide_enough[:, None], errors, np.inf).reshape(len(levels), errors.size).argmin(axis=1)
        )
        quantiles = np.empty(len(levels))
        for choice in np.unique(choices):
            view, window = divmod(choice, len(windows.rows))
            values = self._values[view](groups.rows(windows.nearest(windows.rows[window])))
            ranks = np.ceil((len(values) + 1) * levels[choices == choice] - 1e-9).astype(int) - 1
            largest = np.sort(np.partition(values, ranks[0])[ranks[0] :])
            quantiles[choices == choice] = largest[ranks - ranks[0]]
        return quantiles


def _positions(cdf: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Where a CDF reaches each level. Negative weights let it fall in places, which sorting mends."""
    return np.minimum(np.searchsorted(np.sort(cdf), levels - 1e-12), len(cdf) - 1)


def _lead(cdf: np.ndarray, other: np.ndarray, levels: tuple[float, ...]) -> np.ndarray:
    """How far a CDF is above another at its own quantiles, in units of one row's standard deviation."""
    chosen = np.array(levels)
    return (cdf - other)[_positions(cdf, chosen)] / np.sqrt(chosen * (1 - chosen))
