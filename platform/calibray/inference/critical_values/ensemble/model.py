"""Critical values for several parameters: the members' mean quantile, its floors, and a margin."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from calibray.inference.critical_values.ensemble.floors.model import Dilations, Floors
from calibray.inference.critical_values.ensemble.networks import Networks, additive, in_parts
from calibray.inference.critical_values.ensemble.stabiliser import Stabiliser
from calibray.inference.critical_values.protocol import CriticalSurface, check_level_served, p_value_floor

# Quantiles rise at least this fast with the probit of the level, in units of the typical spread.
LEAST_SLOPE = 0.05


@dataclass(frozen=True)
class Margin:
    """A quantile's squared standard error is v + growth (S + T + misfit).

    Here v is the variance of the members, and T the variance that ties add. S = sparsity × s^k /
    (N + prior_rows)^⅘, where s is the law's spread, if above one, and N the number of rows that are as near
    to the same bounds as θ. N^(−⅘) is the rate of nonparametric regression. The power k is 3, plus
    `widening` where N is well under `widening_rows`. The spread is at least `tail_share` of the steepest
    slope up to the 95% quantile, since a quantile that is just under a second mode can leap to it.

    The margin is `multiple` standard errors, less `allowances` times the quantile's slope with the probit,
    or nothing if that is negative.

    Attributes:
        terms: by node, each parameter's term in log N and in log T.
        misfit: values of the mean of the quantiles, and the misfit there.
        allowances: by quantile, as is `growth`.
    """

    terms: np.ndarray
    sparsity: np.ndarray
    prior_rows: np.ndarray
    misfit: np.ndarray
    widening: np.ndarray
    widening_rows: np.ndarray
    multiple: np.ndarray
    allowances: np.ndarray
    growth: np.ndarray
    tail_share: np.ndarray


@dataclass(frozen=True)
class Estimate:
    """Stabilised quantiles by probit and point.

    Attributes:
        variance: of the members, and `error`, the standard error that the margin allows for.
        upper: with the floors and the margin, in ascending order.
    """

    mean: np.ndarray
    variance: np.ndarray
    error: np.ndarray
    upper: np.ndarray


@dataclass(frozen=True)
class QuantileEnsemble:
    """C(θ, level), linear in the probit between the quantiles that the networks give, and beyond them.

    Attributes:
        probits: Φ⁻¹ of the levels of those quantiles.
        levels: ascending; `residuals`, the probit that gives each of them on held-out rows; and `positions`,
            that probit with its margin.
        rows: the size of T′.
    """

    networks: Networks
    floors: Floors
    dilations: Dilations
    margin: Margin
    stabiliser: Stabiliser
    probits: np.ndarray
    levels: np.ndarray
    residuals: np.ndarray
    positions: np.ndarray
    rows: int

    @property
    def axes(self) -> tuple[np.ndarray, ...]:
        return self.networks.axes

    def surface(self, level: float) -> CriticalSurface:
        return CriticalSurface(self.axes, partial(self._at, self.weights(level)))

    def p_values(self, theta: np.ndarray, statistic: np.ndarray) -> np.ndarray:
        position = np.empty(len(theta))
        for part in in_parts(len(theta)):
            stabilised = self.stabiliser.apply(statistic[part])
            position[part] = probit_of(stabilised, self.estimate(theta[part]).upper, self.probits)
        # Where levels share a position, the lowest of them accepts it.
        above = np.searchsorted(self.positions, position).clip(1, len(self.levels) - 1)
        low, high = self.positions[above - 1], self.positions[above]
        along = np.divide(position - low, high - low, out=np.ones(len(theta)), where=high > low)
        served = special.ndtri(self.levels)
        found = special.ndtr(-served[above - 1] - along * np.diff(served)[above - 1])
        always, never = position <= self.positions[0], position > self.positions[-1]
        return np.select([always, never], [1.0, p_value_floor(self.levels)], found)

    def weights(self, level: float) -> np.ndarray:
        """The combination of the quantiles that is this level's critical value."""
        check_level_served(level, self.rows, self.levels[-1])
        position = np.interp(special.ndtri(level), special.ndtri(self.levels), self.positions)
        below = np.searchsorted(self.probits[1:-1], position)
        along = (position - self.probits[below]) / np.diff(self.probits)[below]
        return np.array([1 - along, along]) @ np.eye(len(self.probits))[below : below + 2]

    def estimate(self, theta: np.ndarray) -> Estimate:
        margin, members = self.margin, self.networks.quantiles(theta)
        mean = members.sum(axis=0) / len(members)
        members -= mean
        variance = np.einsum("mqn,mqn->qn", members, members) / (len(members) - 1)
        floors, misfit = self.floors.at(self.axes, theta, mean), np.interp(mean.mean(axis=0), *margin.misfit)
        near, ties = np.exp(additive(self.axes, margin.terms, theta).T)
        slopes = np.maximum(np.diff(mean, axis=0), 0) / np.diff(self.probits)[:, None]
        # Where the law widens, critical values grow by factors, and extrapolating them is that much worse.
        power = 3 + margin.widening / (1 + near / margin.widening_rows)
        spread = np.maximum(slopes[1], margin.tail_share * slopes[1:4].max(axis=0)).clip(1) ** power
        shared = margin.sparsity * spread / (near + margin.prior_rows) ** 0.8 + ties + misfit
        error = np.sqrt(variance + margin.growth[:, None] * shared)
        allowed = margin.allowances[:, None] * np.vstack([slopes[:1], slopes])
        rises = (
            floors
            + self.dilations.at(self.networks, theta)
            + np.maximum(margin.multiple * error - allowed, 0)
        )
        # Higher levels continue the line through the last two quantiles, which a rise must not flatten.
        rises[-1] = rises[-2:].max(axis=0)
        upper = ascending(mean + rises, self.probits)
        return Estimate(mean, variance, error, upper)

    def _at(self, weights: np.ndarray, theta: np.ndarray) -> np.ndarray:
        stabilised = np.empty(len(theta))
        for part in in_parts(len(theta)):
            stabilised[part] = weights @ self.estimate(theta[part]).upper
        return self.stabiliser.undo(stabilised)


def ascending(quantiles: np.ndarray, probits: np.ndarray) -> np.ndarray:
    """Quantiles by probit and point, each raised until it is above the one before it."""
    raised = quantiles.astype(float)
    for k, step in enumerate(np.diff(probits)):
        np.maximum(raised[k + 1], raised[k] + LEAST_SLOPE * step, out=raised[k + 1])
    return raised


def probit_of(values: np.ndarray, quantiles: np.ndarray, probits: np.ndarray) -> np.ndarray:
    """Where each value lies among its own ascending quantiles.

    >>> probit_of(np.array([1.0, 8.0]), np.array([[0.0, 0], [2, 2], [4, 5]]), np.array([0.0, 1, 2]))
    array([0.5, 3. ])
    """
    below, points = np.sum(quantiles[1:-1] < values, axis=0), np.arange(len(values))
    low, high = quantiles[below, points], quantiles[below + 1, points]
    return probits[below] + (values - low) / (high - low) * np.diff(probits)[below]
