"""T′, ordered so that neighbours in θ follow each other, with its statistic on a scale of unit spread."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from calibray.inference.critical_values.ensemble.constants import Constants
from calibray.inference.critical_values.ensemble.stabiliser import Stabiliser
from calibray.inference.curve import along_z_curve
from calibray.inference.space import Space
from calibray.inference.statistics.protocol import Statistic, evaluate

PROBED_ROWS = 64
STEPS = 2.0 ** np.arange(-30, -1.5)


@dataclass(frozen=True)
class StabilisedRows:
    """`unit` is θ in the unit cube, and `response` the stabilised statistic of each row at its own θ.

    Attributes:
        resolutions: by parameter and bound, the step from there in `unit` that changes the statistic notably.
    """

    statistic: Statistic
    space: Space
    theta: np.ndarray
    unit: np.ndarray
    data: np.ndarray
    stabiliser: Stabiliser
    response: np.ndarray
    resolutions: np.ndarray

    @staticmethod
    def of(
        statistic: Statistic,
        theta: np.ndarray,
        data: np.ndarray,
        space: Space,
        constants: Constants,
        rng: np.random.Generator,
    ) -> StabilisedRows:
        order = along_z_curve(theta, rng)
        own = evaluate(statistic, data, theta)[order]
        stabiliser, theta = Stabiliser.fit(own, constants.slack), theta[order]
        # A fit that is a hair under an infinite or a capped statistic would reject all the rows that have it.
        is_capped = own == own.max()
        response = stabiliser.apply(own) + is_capped * (is_capped.sum() > 1)
        resolutions = np.empty((len(space), 2))
        sample = StabilisedRows(
            statistic, space, theta, space.to_unit(theta), data[order], stabiliser, response, resolutions
        )
        for axis, bound in np.ndindex(resolutions.shape):
            resolutions[axis, bound] = sample._step_for(
                constants.resolution / np.sqrt(len(space)), axis, bound, rng
            )
        return sample

    def statistic_at(self, rows: np.ndarray, theta: np.ndarray) -> np.ndarray:
        return evaluate(self.statistic, self.data[rows], theta)

    def _step_for(self, change: float, axis: int, bound: int, rng: np.random.Generator) -> float:
        """The move of the tested θ that changes the response of the rows nearest a bound by so much."""
        shuffled = rng.permutation(len(self.unit))
        nearest = np.argpartition(np.abs(self.unit[shuffled, axis] - bound), PROBED_ROWS)[:PROBED_ROWS]
        rows = np.tile(shuffled[nearest], len(STEPS))
        moved = self.unit[rows]
        moved[:, axis] += (1 - 2 * bound) * STEPS.repeat(PROBED_ROWS)
        tested = self.space.nearest(self.space.from_unit(moved.clip(0, 1)))
        changes = np.abs(self.stabiliser.apply(self.statistic_at(rows, tested)) - self.response[rows])
        typical = np.maximum.accumulate(np.median(changes.reshape(len(STEPS), -1), axis=1))
        return float(np.interp(change, typical, STEPS))
