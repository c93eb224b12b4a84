"""The signed statistic of one-sided tests: large where θ is too high for the data, and small where too low.

Any such statistic gives valid tests, since its law is taken from simulations. A good one makes them powerful.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from calibray.inference.parameters import Parameter
from calibray.inference.statistics.built_in import BuiltIn
from calibray.inference.statistics.protocol import VAST, Statistic, evaluate

SCAN_POINTS, NARROWINGS = 65, 24


@dataclass(frozen=True)
class Studentised:
    """t = (θ − mean) / deviation, for a statistic that has moments. It is WALDO's, with its sign.

    >>> from calibray.inference.statistics.waldo import WaldoRoot
    >>> signed = Studentised(WaldoRoot(), Parameter("θ", (0, 9)))
    >>> signed(signed.rows(WaldoRoot.pack([7.0], [4.0], parameters=1)), np.array([1.0]))
    array([-3.])
    """

    statistic: BuiltIn
    parameter: Parameter

    def brief(self, data: np.ndarray) -> np.ndarray:
        """As much of each row as has to be stored: the mean, and one over the deviation."""
        return self.statistic.location(data)

    def rough(self, brief: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """What orders brief rows about as the signed statistic does, and is quick to find."""
        return self(brief, theta)

    def completed(self, brief: np.ndarray) -> np.ndarray:
        return brief

    def rows(self, data: np.ndarray) -> np.ndarray:
        """What the signed statistic reads."""
        return self.brief(data)

    def __call__(self, rows: np.ndarray, theta: np.ndarray | float) -> np.ndarray:
        return np.clip((theta - rows[:, 0]) * rows[:, 1], -VAST, VAST)


@dataclass(frozen=True)
class Sided:
    """A user's τ, made positive by exp(asinh τ), with the sign of θ − θ̂. Here θ̂ is where τ is least.

    For a likelihood ratio it orders data as q̃ and q₀ do (Cowan, Cranmer, Gross and Vitells, 2011). The
    methods are those of `Studentised`, and rows are θ̂ followed by the flattened data.
    """

    statistic: Statistic
    parameter: Parameter
    shape: tuple[int, ...]

    def brief(self, data: np.ndarray) -> np.ndarray:
        return data.reshape(len(data), math.prod(self.shape))

    def rough(self, brief: np.ndarray, theta: np.ndarray) -> np.ndarray:
        beside = self.parameter.nearest(self.parameter.from_unit(self._beside(self.parameter.to_unit(theta))))
        here = self._tau(brief, theta)
        is_rising = (self._tau(brief, beside) > here) == (beside > theta)
        return np.where(is_rising, 1, -1) * np.exp(np.arcsinh(here))

    def completed(self, brief: np.ndarray) -> np.ndarray:
        return np.column_stack([self._best(brief), brief])

    def rows(self, data: np.ndarray) -> np.ndarray:
        return self.completed(self.brief(data))

    def __call__(self, rows: np.ndarray, theta: np.ndarray | float) -> np.ndarray:
        return np.where(theta > rows[:, 0], 1, -1) * np.exp(np.arcsinh(self._tau(rows[:, 1:], theta)))

    def _tau(self, brief: np.ndarray, theta: np.ndarray | float) -> np.ndarray:
        return evaluate(self.statistic, brief.reshape(-1, *self.shape), np.asarray(theta)[..., None])

    def _beside(self, unit: np.ndarray) -> np.ndarray:
        step = 1 / (len(self.parameter.values) - 1) if self.parameter.values else 1e-4
        return np.where(unit > 0.5, unit - step, unit + step)

    def _best(self, brief: np.ndarray) -> np.ndarray:
        """θ̂, by a scan and a ternary search. On the lower bound it is −∞: such data are no excess."""

        def theta(unit: np.ndarray) -> np.ndarray:
            return self.parameter.nearest(self.parameter.from_unit(unit))

        count = len(self.parameter.values or ()) or SCAN_POINTS
        best, least = np.zeros(len(brief)), np.full(len(brief), np.inf)
        for unit in np.linspace(0, 1, count):
            here = self._tau(brief, theta(unit))
            best, least = np.where(here < least, unit, best), np.minimum(here, least)
        if not self.parameter.values:
            low, high = np.clip([best - 1 / (count - 1), best + 1 / (count - 1)], 0, 1)
            for _ in range(NARROWINGS):
                left, right = 0.55 * low + 0.45 * high, 0.45 * low + 0.55 * high
                falls = self._tau(brief, theta(left)) > self._tau(brief, theta(right))
                low, high = np.where(falls, left, low), np.where(falls, high, right)
            best = np.where(high == 1, 1, low)
        return np.where(best == 0, -np.inf, theta(best))


Signed = Studentised | Sided


def signed_statistic(statistic: Statistic, parameter: Parameter, shape: tuple[int, ...]) -> Signed:
    """For a statistic whose rows of data have this shape."""
    if isinstance(statistic, BuiltIn):
        return Studentised(statistic, parameter)
    return Sided(statistic, parameter, shape)
