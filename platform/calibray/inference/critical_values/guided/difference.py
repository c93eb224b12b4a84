"""How far a cheap simulator is from the faithful one, in the coverage of its calibration alone."""

from __future__ import annotations

import math

import numpy as np
from pydantic import BaseModel, PositiveInt

from calibray.inference.checks import DEFAULT_LEVEL
from calibray.inference.critical_values.protocol import CriticalValues
from calibray.inference.space import Space

SLABS, FEWEST_IN_SLAB, RISK = 10, 50, 0.05


class Share(BaseModel):
    """The share of the faithful rows in some `place` that the cheap calibration covers, with its error."""

    place: str
    coverage: float
    error: float

    def __str__(self) -> str:
        return f"{100 * self.coverage:.1f}% ± {100 * self.error:.1f}"


class SimulatorDifference(BaseModel):
    """What the cheap calibration alone would do on the faithful rows. Its own margin is part of that.

    Attributes:
        cheap_rows: the effective size of the cheap T′.
        worst: the tenth of the rows, along any one parameter, that is furthest from the level.
        is_significant: whether any tenth, or the whole, is further from the level than chance explains.
    """

    level: float
    cheap_rows: PositiveInt
    overall: Share
    worst: Share
    is_significant: bool

    @staticmethod
    def of(
        start: CriticalValues, theta: np.ndarray, statistic: np.ndarray, space: Space
    ) -> SimulatorDifference:
        """From the faithful rows' θ, and each one's statistic there."""
        level, count = DEFAULT_LEVEL, int(np.clip(len(theta) // FEWEST_IN_SLAB, 1, SLABS))
        within = theta.clip(*np.transpose([axis[[0, -1]] for axis in start.axes]))
        is_covered = statistic <= start.surface(level).at(within)

        def share(rows: np.ndarray, place: str) -> Share:
            error = np.sqrt(level * (1 - level) / len(rows))
            return Share(place=place, coverage=is_covered[rows].mean(), error=error)

        overall, slabs = share(np.arange(len(theta)), space.describe(space.bounds)), []
        for parameter, column in zip(space.parameters, theta.T, strict=True):
            for rows in np.array_split(np.argsort(column, kind="stable"), count):
                slabs.append(share(rows, Space((parameter,)).describe([column[rows[[0, -1]]]])))
        worst = max(slabs, key=lambda each: abs(each.coverage - level))
        pull = max(abs(each.coverage - level) / each.error for each in (overall, worst))
        is_significant = bool(math.erfc(pull / math.sqrt(2)) < RISK / (len(slabs) + 1))
        return SimulatorDifference(
            level=level, cheap_rows=start.rows, overall=overall, worst=worst, is_significant=is_significant
        )

    @property
    def explanation(self) -> str:
        text = (
            f"At {100 * self.level:g}%, the cheap calibration of {self.cheap_rows:,} rows would cover "
            f"{self.overall} of these rows by itself"
        )
        if self.is_significant:
            return f"{text}, and {self.worst} of those with {self.worst.place}. That is corrected."
        return f"{text}. They show no difference between the two simulators."
