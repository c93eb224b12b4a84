"""A monotone transformation of the statistic after which its spread at a fixed θ is about one.

Quantiles follow a monotone transformation, so they can be fitted on any scale. This one is the variance-
stabilising y = ∫ dτ / s(τ), where s is the spread of pairs of neighbouring rows whose midpoint is τ.
A heavy tail would make it a logarithm, which turns a margin into a large factor. So s keeps its typical value
wherever that is within a factor, the slack, of the truth.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

PAIRS_PER_BIN, MOST_BINS = 400, 10
# The knots are the statistic's quantiles at these probits. From one to the next, y rises by at least this
# share of the probit's step, which unfolds a statistic that saturates, and by at most this much, which brings
# infinite values and other outliers within the networks' reach.
PROBITS, LEAST_RISE, MOST_RISE = np.linspace(-4, 4, 161), 0.5, 3.0
# The upper quartile of |a − b|, for two standard normal numbers. Unlike the median, ties leave it positive.
QUARTILE = np.sqrt(2) * special.ndtri(0.875)
# Single precision holds this, and the pinball loss does not care how far beyond a quantile a row is.
LARGEST = 1e6


@dataclass(frozen=True)
class Stabiliser:
    """Linear between its knots, and beyond them.

    >>> statistic = np.random.default_rng(0).normal(3e-9, 1e-9, 50_000)
    >>> stabiliser = Stabiliser.fit(statistic, slack=2)
    >>> bool(0.8 < stabiliser.apply(statistic).std() < 1.2)
    True
    """

    statistic: np.ndarray
    stabilised: np.ndarray

    @staticmethod
    def fit(statistic: np.ndarray, slack: float) -> Stabiliser:
        """From the statistic of rows that are ordered so that neighbours follow each other."""
        middles, gaps = (statistic[1:] + statistic[:-1]) / 2, np.abs(np.diff(statistic))
        bins = np.array_split(np.argsort(middles), np.clip(len(gaps) // PAIRS_PER_BIN, 1, MOST_BINS))
        centres = np.array([np.median(middles[each]) for each in bins])
        spreads = np.array([np.quantile(gaps[each], 0.75) for each in bins]) / QUARTILE
        usable = (spreads > 0) & (np.diff(centres, prepend=-np.inf) > 0)
        if not usable.any():
            usable, spreads = (
                np.arange(len(bins)) == 0,
                np.full(len(bins), gaps.max() or abs(centres[0]) or 1.0),
            )
        centres, spreads = centres[usable], spreads[usable]
        spreads = np.clip(np.median(spreads), spreads / slack, spreads * slack)

        def spread(at: np.ndarray) -> np.ndarray:
            beyond = np.abs(at - at.clip(centres[0], centres[-1]))
            return np.max([np.interp(at, centres, spreads), beyond / slack, 1e-9 * np.abs(at)], axis=0)

        knots, first = np.unique(np.quantile(statistic, special.ndtr(PROBITS), method="inverted_cdf"), True)
        rises = np.diff(knots) / spread((knots[1:] + knots[:-1]) / 2)
        rises = np.clip(rises, LEAST_RISE * np.diff(PROBITS[first]), MOST_RISE)
        below, above = spread(knots[[0, -1]])
        knots, stabilised = (
            np.r_[knots[0] - below, knots, knots[-1] + above],
            np.cumsum(np.r_[0, 1, rises, 1]),
        )
        return Stabiliser(knots, stabilised - np.interp(np.median(statistic), knots, stabilised))

    def apply(self, statistic: np.ndarray) -> np.ndarray:
        return _extended(statistic, self.statistic, self.stabilised).clip(-LARGEST, LARGEST)

    def undo(self, stabilised: np.ndarray) -> np.ndarray:
        return _extended(stabilised, self.stabilised, self.statistic)


def _extended(x: np.ndarray, knots: np.ndarray, values: np.ndarray) -> np.ndarray:
    slopes = np.diff(values) / np.diff(knots)
    beyond = slopes[0] * np.minimum(x - knots[0], 0) + slopes[-1] * np.maximum(x - knots[-1], 0)
    return np.interp(x, knots, values) + beyond
