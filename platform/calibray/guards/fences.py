"""How far a score can go at any θ, from the rows of T′ in which it is highest.

Past a high threshold a tail is close to exponential (Pickands, 1975). The worst case is that the rows past it
all come from one θ, which therefore always exceeds it. A fence that lies log(1 / rate) mean excesses further
out is then crossed at that rate by that θ, and by every other θ more rarely.
"""

from __future__ import annotations

import math

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from calibray.guards.layout import Positions

TAIL_ROWS = 30
# The inner fence is fitted to at least this share of T′, so that events too rare to matter do not move it.
TAIL_SHARE = 1 / 200
# On a ruler's scale. Less than this is rounding.
LEAST_EXCESS = 1e-4
# The rows that show whether a tail depends on θ.
TESTED_SHARE = 0.05
# A tail that shows no such dependence is still taken to be this much heavier at its worst θ than overall.
UNSEEN_CONCENTRATION = 5
# The fewer the rows, the less they have seen of each θ. With this many, the outer fence is twice as far out.
FEW_ROWS = 1000
# On a ruler's scale. Even the sharpest edge may hide a rare kind of row just beyond it.
LEAST_CLEARANCE = 0.5


class Fence(BaseModel, frozen=True):
    """The upper tail of one score.

    Attributes:
        inner: a score past it is outlying.
        threshold, excess: where the tail starts at its worst θ, and its mean excess from there.
    """

    inner: FiniteFloat
    threshold: FiniteFloat
    excess: FiniteFloat = Field(gt=0)

    @staticmethod
    def fit(score: np.ndarray, layout: Positions, inner_rate: float) -> Fence:
        order = np.argsort(-score)
        descending, fewest = score[order], min(TAIL_ROWS, len(score) // 2)
        tested = order[: int(TESTED_SHARE * len(score))]
        is_steady = len(tested) >= TAIL_ROWS and not (
            layout.lean(tested) or layout.cluster(tested, TESTED_SHARE)
        )
        # The highest rows may fill a corner. Its tip lies as many mean excesses further out as there are
        # other parameters if the score is linear in them, and more if it curves.
        corner = (layout.parameters**2 - 1) / 2
        rows = max(fewest, int(TAIL_SHARE * len(score)))
        threshold, excess = _tail(descending, rows)
        if descending[0] == descending[-1]:
            # Any other value is outlying. It may still be a rare count, so it keeps its set if it is near.
            inner = threshold + 0.01
        elif is_steady:
            inner = threshold + excess * math.log(
                max(UNSEEN_CONCENTRATION * rows / len(score) / inner_rate, 2)
            )
        else:
            inner = threshold + excess * (corner - math.log(inner_rate))

        threshold, excess = _tail(descending, fewest)
        # A lone row far out may be one of a kind that some θ gives often.
        excess = max(excess, (descending[0] - threshold) / (math.log(fewest) + np.euler_gamma))
        threshold += corner * excess
        if layout.cluster(order[descending > inner], inner_rate):
            inner = max(inner, threshold - excess * math.log(inner_rate))
        excess *= 1 + math.sqrt(FEW_ROWS / len(score))
        if layout.is_outermost(order[0]):
            # The score may still be climbing where the rows end.
            inner = max(inner, threshold - excess * math.log(inner_rate))
        return Fence(inner=inner, threshold=threshold, excess=excess)

    def outer(self, rate: float) -> float:
        """The score that no θ exceeds more often than this."""
        return max(self.threshold + max(-self.excess * math.log(rate), LEAST_CLEARANCE), self.inner)


def _tail(descending: np.ndarray, rows: int) -> tuple[float, float]:
    """The threshold that so many rows exceed, and their mean excess."""
    threshold = descending[rows : rows + 2].mean()
    # Counts tie, and their next value lies a whole step further.
    under = descending[descending < descending[rows]]
    step = descending[rows] - under[0] if len(under) else 1
    return threshold, max(descending[:rows].mean() - threshold, step / 3, LEAST_EXCESS)
