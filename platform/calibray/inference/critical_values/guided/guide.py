"""The scale on which a cheap simulator's statistic has the same law at every θ."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from calibray.inference.critical_values.protocol import CriticalSurface, CriticalValues
from calibray.inference.statistics.protocol import VAST

# The cheap quantiles that the scale follows, as far as this many of the cheap rows lie beyond.
LEVELS, ROWS_BEYOND = np.array([0.1, 0.4, 0.683, 0.9, 0.98]), 10
# Neighbouring quantiles are kept apart by this share of the distance between the outer ones.
LEAST_STEP = 0.02


@dataclass(frozen=True)
class Guide:
    """The score z = Φ⁻¹(F(τ | θ)) under the cheap law F, linear between a few quantiles and beyond them.

    It rises with τ at each θ, so a critical value of z is one of τ, however wrong F is.
    """

    quantiles: tuple[CriticalSurface, ...]
    probits: np.ndarray

    @staticmethod
    def of(cheap: CriticalValues) -> Guide:
        levels = LEVELS[(1 - LEVELS) * cheap.rows >= ROWS_BEYOND]
        return Guide(
            tuple(map(cheap.surface, levels)), np.array([NormalDist().inv_cdf(level) for level in levels])
        )

    def scores(self, statistic: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """`theta` is shaped `(n, p)`, or `(1, p)` for all values; and so for `statistics`, the inverse."""
        return _along(statistic, self._knots(theta), self.probits[:, None])

    def statistics(self, scores: np.ndarray, theta: np.ndarray) -> np.ndarray:
        return _along(scores, self.probits[:, None], self._knots(theta))

    def _knots(self, theta: np.ndarray) -> np.ndarray:
        """The quantiles by level and point, finite and strictly ascending even where the law has atoms."""
        within = theta.clip(*np.transpose([axis[[0, -1]] for axis in self.quantiles[0].axes]))
        knots = np.array([each.at(within) for each in self.quantiles])
        is_finite = np.abs(knots) < np.sqrt(VAST)
        knots = np.maximum.accumulate(np.where(is_finite, knots, np.where(is_finite[0], knots[0], 0)))
        least = np.maximum(LEAST_STEP * (knots[-1] - knots[0]), 1e-6 * np.abs(knots[0]))
        steps = np.maximum(np.diff(knots, axis=0), np.where(least > 0, least, 1))
        return np.vstack([knots[:1], steps]).cumsum(axis=0)


def _along(values: np.ndarray, knots: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Each value's image under the broken line from its own column of knots. Infinity stays infinite."""
    slopes = np.diff(images, axis=0) / np.diff(knots, axis=0)
    found = images[0] + slopes[0] * (np.minimum(values, knots[1]) - knots[0])
    for low, high, slope in zip(knots[1:-1], [*knots[2:-1], np.inf], slopes[1:], strict=True):
        found += slope * (np.clip(values, low, high) - low)
    return np.where(np.abs(values) < VAST / 2, found.clip(-VAST, VAST), values)
