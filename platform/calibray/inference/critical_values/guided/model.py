"""Guided critical values, held within the band that the faithful rows allow on their own."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from calibray.inference.critical_values.guided.guide import Guide
from calibray.inference.critical_values.local.tuning import FLOOR
from calibray.inference.critical_values.protocol import (
    CriticalSurface,
    CriticalValues,
    p_value_floor,
    safety_bound,
)

if TYPE_CHECKING:
    from calibray.inference.critical_values.ensemble.model import QuantileEnsemble

# The band reaches these shares of the safety bound's shortfall below and above the level.
BELOW, ABOVE = FLOOR.slack, 1 / 4


def band(levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each of the levels that are served, those whose unguided critical values are its floor and its cap.

    >>> [each[1].round(4).item() for each in band(np.array([0.5, 0.683, 0.9]))]
    [0.658, 0.6955]
    """
    shortfall = levels - safety_bound(levels)
    return np.maximum(levels - BELOW * shortfall, levels[0]), np.minimum(
        levels + ABOVE * shortfall, levels[-1]
    )


@dataclass(frozen=True)
class GuidedEnsemble:
    """C(θ, level) for several parameters.

    Attributes:
        start: the cheap simulator's critical values.
        correction: those of the faithful rows' scores under `start`.
        alone: those of the faithful rows' statistic, which give the band.
    """

    start: CriticalValues
    correction: QuantileEnsemble
    alone: QuantileEnsemble

    @property
    def rows(self) -> int:
        return self.alone.rows

    @property
    def levels(self) -> np.ndarray:
        return self.alone.levels

    @cached_property
    def guide(self) -> Guide:
        return Guide.of(self.start)

    @cached_property
    def axes(self) -> tuple[np.ndarray, ...]:
        parts = zip(self.alone.axes, self.correction.axes, self.start.axes, strict=True)
        return tuple(np.unique(np.concatenate(each).clip(*each[0][[0, -1]])) for each in parts)

    def surface(self, level: float) -> CriticalSurface:
        scores = self.correction.surface(level)
        floor, cap = (self.alone.surface(np.interp(level, self.levels, each)) for each in band(self.levels))
        return CriticalSurface(self.axes, _Clipped(self.guide, scores, floor, cap))

    def scores(self, level: float) -> CriticalSurface:
        """The same critical values on the guide's scale, where `correction` can judge them."""
        surface = self.surface(level)
        return CriticalSurface(self.axes, lambda theta: self.guide.scores(surface.at(theta), theta))

    def p_values(self, theta: np.ndarray, statistic: np.ndarray) -> np.ndarray:
        """A value is accepted once the cap accepts it, and the guided fit or the floor does."""
        guided = self.correction.p_values(theta, self.guide.scores(statistic, theta))
        alone, least = self.alone.p_values(theta, statistic), p_value_floor(self.levels)
        floor, cap = (1 - np.interp(1 - alone, each, self.levels, 0, 1) for each in band(self.levels))
        return np.maximum(np.minimum(np.maximum(guided, floor), cap), least)


@dataclass(frozen=True)
class _Clipped:
    guide: Guide
    scores: CriticalSurface
    floor: CriticalSurface
    cap: CriticalSurface

    def __call__(self, theta: np.ndarray) -> np.ndarray:
        guided = self.guide.statistics(self.scores.at(theta), theta)
        return guided.clip(self.floor.at(theta), self.cap.at(theta))
