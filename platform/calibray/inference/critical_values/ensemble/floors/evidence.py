"""The held-out rows, and how far a group of them asks the quantiles to rise."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from calibray.inference.critical_values.ensemble.constants import Constants
from calibray.inference.critical_values.ensemble.floors.model import Floors
from calibray.inference.critical_values.ensemble.networks import QuantileFit
from calibray.inference.critical_values.ensemble.sample import StabilisedRows
from calibray.inference.critical_values.protocol import safety_bound


@dataclass
class Evidence:
    """`residuals` has the response less each held-out quantile, and less the floors added so far."""

    sample: StabilisedRows
    fit: QuantileFit
    constants: Constants

    def __post_init__(self) -> None:
        self.residuals = self.sample.response - self.fit.held_out
        self.floors: list[Floors] = []
        self.levels = special.ndtr(self.fit.probits)
        # The coverage that a group may have. The rest of the way to the safety bound is for its members.
        self.tolerated = self.levels - self.constants.floor_allowance * (
            self.levels - safety_bound(self.levels)
        )

    def add(self, floor: Floors) -> None:
        if floor.rises.any():
            self.residuals -= floor.at(self.fit.networks.axes, self.sample.theta, self.fit.held_out)
        self.floors.append(floor)

    def rises(self, residuals: np.ndarray) -> np.ndarray:
        """For each quantile, the tolerance limit (Wilks, 1941) of a group's residuals, if it is positive.

        That is an upper confidence limit on their quantile at the tolerated level, whatever their law. A
        quantile that the group has too few rows for rises at least as far as the one below it.
        """
        rows, constants = residuals.shape[1], self.constants
        error = np.sqrt(rows * self.levels * (1 - self.levels))
        ranks = np.ceil(rows * self.tolerated + constants.floor_multiple * error + constants.floor_ranks)
        rises = np.zeros(len(ranks))
        for k, rank in enumerate(ranks.astype(int).clip(1, rows) - 1):
            least = rises[k - 1] if k and ranks[k] > rows else 0
            rises[k] = max(np.partition(residuals[k], rank)[rank], least)
        return rises
