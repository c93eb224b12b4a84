"""What a floor is: a rise of the quantiles that is a broken line in some score of θ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from calibray.inference.critical_values.ensemble.networks import Networks, additive
from calibray.inference.critical_values.ensemble.steps import headroom, steps

# In spreads. A fit that is only this much higher nearby is on a plain slope, or on a jump too low to matter.
GENTLE = 0.08


@dataclass(frozen=True)
class Floors:
    """Floors along the last axis of `terms` and `weights`, and the first of the others. Their rises add up.

    A floor's score is Σⱼ termⱼ(θⱼ) + Σₖ weightₖ qₖ(θ), where qₖ are the networks' quantiles.

    Attributes:
        terms: by node, with one parameter after another.
        weights: by quantile.
        knots: ascending scores. The rise is linear between them, and level beyond them.
        rises: by knot and quantile.
    """

    terms: np.ndarray
    weights: np.ndarray
    knots: np.ndarray
    rises: np.ndarray

    @staticmethod
    def one(terms: np.ndarray, weights: np.ndarray, knots: np.ndarray, rises: np.ndarray) -> Floors:
        arrays = terms[:, None], weights[:, None], knots[None], rises[None]
        return Floors(*(np.ascontiguousarray(each, np.float32) for each in arrays))

    @staticmethod
    def joined(floors: Sequence[Floors]) -> Floors:
        """Without those that raise nothing."""
        knots = max(each.knots.shape[1] for each in floors)

        def padded(array: np.ndarray) -> np.ndarray:
            return array.take(range(knots), axis=1, mode="clip")

        rises = np.concatenate([padded(each.rises) for each in floors])
        kept = rises.any(axis=(1, 2))
        return Floors(
            np.hstack([each.terms for each in floors]).compress(kept, axis=1),
            np.hstack([each.weights for each in floors]).compress(kept, axis=1),
            np.concatenate([padded(each.knots) for each in floors])[kept],
            rises[kept],
        )

    def at(self, axes: Sequence[np.ndarray], theta: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """The rise by quantile and point, given the networks' quantiles there."""
        scores = additive(axes, self.terms, theta) + fitted.T.astype(np.float32) @ self.weights
        return _summed(scores, self.knots, self.rises).T


@dataclass(frozen=True)
class Dilations:
    """Rises in proportion to how much higher the fit is nearby. The largest of them counts.

    Attributes:
        reaches: by dilation and parameter, in nodes.
        shares: of that height, by dilation and quantile.
        highest: by dilation, the most that the height counts for.
    """

    reaches: np.ndarray
    shares: np.ndarray
    highest: np.ndarray

    @staticmethod
    def none(parameters: int, quantiles: int) -> Dilations:
        shares = np.zeros((0, quantiles), np.float32)
        return Dilations(np.zeros((0, parameters), np.int64), shares, np.zeros(0, np.float32))

    def extended(self, reach: np.ndarray, shares: np.ndarray, highest: float) -> Dilations:
        return Dilations(
            np.vstack([self.reaches, reach]),
            np.vstack([self.shares, shares], dtype=np.float32),
            np.append(self.highest, np.float32(highest)),
        )

    def at(self, networks: Networks, theta: np.ndarray) -> np.ndarray:
        """The rise by quantile and point."""
        rises, heights = np.zeros((self.shares.shape[1], len(theta)), np.float32), {}
        for reach, shares, highest in zip(self.reaches, self.shares, self.highest, strict=True):
            if (key := reach.tobytes()) not in heights:
                heights[key] = headroom(steps(networks, theta, reach))
            np.maximum(rises, np.outer(shares, np.minimum(heights[key], highest) - GENTLE), out=rises)
        return rises


@njit(cache=True, error_model="numpy")
def _summed(scores: np.ndarray, knots: np.ndarray, rises: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(scores), rises.shape[2]), np.float32)
    for row in range(len(scores)):
        for floor in range(len(knots)):
            score, cell, span = scores[row, floor], 0, knots.shape[1] - 1
            while span > 1:
                cell += span // 2 * (knots[floor, cell + span // 2] <= score)
                span -= span // 2
            left, right = knots[floor, cell], knots[floor, cell + 1]
            along = np.float32(
                1 if score >= right else 0 if score <= left else (score - left) / (right - left)
            )
            for k in range(rises.shape[2]):
                low = rises[floor, cell, k]
                sums[row, k] += low + along * (rises[floor, cell + 1, k] - low)
    return sums
