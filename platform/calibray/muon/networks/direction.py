"""What is known of a muon's angle in the plane in which it bends, before the calorimeter is read."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from calibray.muon.conditions import Conditions
from calibray.muon.events import Events
from calibray.training.settings import Settings


class Direction(Settings):
    """A Gaussian prior on the angle in x. A wrong one costs length, and never coverage.

    Attributes:
        mean_mrad, spread_mrad: the beam's mean and standard deviation.
        tracker_mrad: the resolution of the column `direction_mrad`, if that is to be used.

    >>> Direction(spread_mrad=4, tracker_mrad=3).error_mrad
    2.4
    """

    mean_mrad: float = Field(default=0.0, ge=-100, le=100)
    spread_mrad: float = Field(default=0.0, ge=0, le=100)
    tracker_mrad: float | None = Field(default=None, ge=0, le=100)

    @staticmethod
    def under(conditions: Conditions) -> Direction:
        """Over all events, among which a nuisance parameter is uniform."""
        tilts, spreads = conditions.bounds_of("tilt_mrad"), conditions.bounds_of("angle_spread_mrad")
        variance = np.mean(spreads) ** 2 + (np.ptp(spreads) ** 2 + np.ptp(tilts) ** 2) / 12
        return Direction(
            mean_mrad=sum(tilts) / 2, spread_mrad=math.sqrt(variance), tracker_mrad=conditions.tracker_mrad
        )

    @property
    def error_mrad(self) -> float:
        """The standard deviation of the true angle about the expected one."""
        return self.spread_mrad * math.sqrt(1 - self._tracker_weight)

    def expected_mrad(self, events: Events) -> NDArray[np.float64]:
        """The beam's mean and the tracker's measurement, each weighted by the inverse of its variance."""
        if self.tracker_mrad is None:
            return np.full(len(events), self.mean_mrad)
        assert events.direction_mrad is not None
        return self.mean_mrad + self._tracker_weight * (events.direction_mrad - self.mean_mrad)

    @property
    def _tracker_weight(self) -> float:
        if self.tracker_mrad is None or not self.spread_mrad:
            return 0
        return self.spread_mrad**2 / (self.spread_mrad**2 + self.tracker_mrad**2)
