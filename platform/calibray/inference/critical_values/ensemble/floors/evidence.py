"""The held-out rows, and how far a group of them asks the quantiles to rise."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from calibray.inference.critical_values.ensemble.constants import Constants
from calibray.inference.critical_values.ensemble.floors.model import Dilations, Floors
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
        self.dilations = Dilations.none(len(self.sample.space), len(self.fit.probits))
        self.levels = special.ndtr(self.fit.probits)
        # The coverage that a group may have. The rest of the way to the safety bound is for its members.
        self.tolerated = self.lowered(self.constants.floor_allowance)

    def lowered(self, share: float) -> np.ndarray:
        """The levels, less this share of what the safety bound allows."""
        return self.levels - share * (self.levels - safety_bound(self.levels))

    def add(self, floor: Floors) -> None:
        if floor.rises.any():
            self.residuals -= floor.at(self.fit.networks.axes, self.sample.theta, self.fit.held_out)
        self.floors.append(floor)

    def dilate(self, reach: np.ndarray, shares: np.ndarray, highest: float) -> None:
        self.residuals += self.dilations.at(self.fit.networks, self.sample.theta)
        self.dilations = self.dilations.extended(reach, shares, highest)
        self.residuals -= self.dilations.at(self.fit.networks, self.sample.theta)

    def limit(self, residuals: np.ndarray, k: int) -> float:
        """The tolerance limit (Wilks, 1941) of a group's residuals from quantile k.

        That is an upper confidence limit on their quantile at the tolerated level, whatever their law.
        """
        rank = np.clip(self._ranks(len(residuals))[k], 1, len(residuals)) - 1
        return float(np.partition(residuals, rank)[rank])

    def rises(self, residuals: np.ndarray) -> np.ndarray:
        """Each quantile's limit, if positive. With too few rows it rises at least as far as the one below."""
        rows, rises = residuals.shape[1], np.zeros(len(residuals))
        for k, rank in enumerate(self._ranks(rows)):
            rises[k] = max(self.limit(residuals[k], k), rises[k - 1] if k and rank > rows else 0)
        return rises

    def _ranks(self, rows: int) -> np.ndarray:
        beyond = self.constants.floor_multiple * np.sqrt(rows * self.levels * (1 - self.levels))
        return np.ceil(rows * self.tolerated + beyond + self.constants.floor_ranks).astype(int)


def significance_of(misses: np.ndarray, rows: np.ndarray, miss_rate: float) -> np.ndarray:
    """The root of twice the log likelihood ratio for a miss rate above `miss_rate`."""
    expected = rows * miss_rate
    ratio = special.rel_entr(misses, expected) + special.rel_entr(rows - misses, rows - expected)
    return np.sqrt(2 * np.maximum(ratio, 0)) * (misses > expected)
