"""Problems with nuisance parameters whose coverage is known exactly at every (θ, ν)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats

from calibray import Parameter
from calibray.inference.grids import grid_points
from calibray.inference.nuisance.space import JointSpace
from calibray.inference.statistics.waldo import WaldoRoot

Field = Callable[[np.ndarray, np.ndarray], np.ndarray]
THETA = Parameter("theta", (0, 30))


def strict(count: int) -> list[Parameter]:
    return [Parameter(f"nu{number + 1}", (-1, 1), nuisance=True) for number in range(count)]


@dataclass(frozen=True)
class Biased:
    """A prediction is θ + bias + spread × noise, with a stated variance of 1. The first `active` ν matter."""

    bias: Field
    spread: Field
    active: int
    count: int
    parameter: Parameter = THETA
    statistic = WaldoRoot()

    @property
    def space(self) -> JointSpace:
        return JointSpace.of([self.parameter, *strict(self.count)])

    @cached_property
    def grid(self) -> np.ndarray:
        """The values of ν over which the worst is sought."""
        steps = {1: 201, 2: 41, 3: 11}.get(self.active, 3)
        return grid_points([np.linspace(-1, 1, steps)] * max(self.active, 1))

    def simulate(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        theta, unit, nu = points[:, 0], self.parameter.to_unit(points[:, 0]), points[:, 1:].T
        mean = theta + self.bias(unit, nu) + self.spread(unit, nu) * rng.normal(size=len(theta))
        return np.column_stack([mean, np.ones(len(mean))])

    def coverage(self, theta: np.ndarray, critical: np.ndarray) -> np.ndarray:
        """By θ and point of the grid."""
        unit, nu, critical = self.parameter.to_unit(theta)[:, None], self.grid.T[:, None], critical[:, None]
        bias, spread = self.bias(unit, nu), self.spread(unit, nu) + 0 * nu[0]
        return special.ndtr((critical - bias) / spread) - special.ndtr((-critical - bias) / spread)


@dataclass(frozen=True)
class OnOff:
    """Counts with means `signal` × μ + `background` × ν, and `background` × ν, and the exact posterior of μ.

    The statistic is WALDO's, or minus the logarithm of the posterior density, which orders data as BFF does.
    """

    signal: float
    background: float
    is_bff: bool = False
    space = JointSpace.of([Parameter("mu", (0, 5)), Parameter("nu", (0.5, 1.5), nuisance=True)])
    grid = np.linspace(0.5, 1.5, 21)[:, None]
    nodes = np.linspace(0, 5, 251)

    @property
    def statistic(self) -> Callable:
        return self._bff if self.is_bff else WaldoRoot()

    @cached_property
    def _counts(self) -> list[np.ndarray]:
        means = 1.5 * self.background + np.array([5 * self.signal, 0])
        return [np.arange(int(mean + 7 * mean**0.5 + 5)) for mean in means]

    def _chances(self, mu: float, nu: np.ndarray) -> list[np.ndarray]:
        means = (self.signal * mu + self.background * nu, self.background * nu)
        return [
            stats.poisson.pmf(counts, mean[:, None]) for counts, mean in zip(self._counts, means, strict=True)
        ]

    @cached_property
    def _posterior(self) -> np.ndarray:
        """By pair of counts and node, under a uniform prior."""
        chances = (self._chances(mu, np.linspace(0.505, 1.495, 100)) for mu in self.nodes)
        joint = np.column_stack([(on.T @ off).ravel() for on, off in chances]) + 1e-300
        return joint / np.trapezoid(joint, self.nodes)[:, None]

    @cached_property
    def _surprise(self) -> np.ndarray:
        return -np.log(self._posterior)

    @cached_property
    def _data(self) -> np.ndarray:
        """By pair of counts."""
        if self.is_bff:
            return np.arange(len(self._posterior), dtype=float)
        mean, square = (np.trapezoid(self._posterior * self.nodes**power, self.nodes) for power in (1, 2))
        return WaldoRoot.pack(mean, square - mean**2, 1)

    def _bff(self, pairs: np.ndarray, mu: np.ndarray) -> np.ndarray:
        cell = np.minimum((mu / self.nodes[1]).astype(int), len(self.nodes) - 2)
        left, right = (self._surprise[pairs.astype(int), cell + side] for side in (0, 1))
        return left + (mu / self.nodes[1] - cell) * (right - left)

    def simulate(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        background = self.background * points[:, 1]
        on, off = rng.poisson([self.signal * points[:, 0] + background, background])
        return self._data[on * len(self._counts[1]) + off]

    def coverage(self, theta: np.ndarray, critical: np.ndarray) -> np.ndarray:
        found = []
        for mu, most in zip(theta, critical, strict=True):
            on, off = self._chances(mu, self.grid[:, 0])
            accepted = self.statistic(self._data, np.full(len(self._data), mu)) <= most
            found.append(np.sum(on @ accepted.reshape(on.shape[1], -1) * off, axis=1))
        return np.array(found)

    def exact(self, mu: float, level: float) -> float:
        on, off = self._chances(mu, self.grid[:, 0])
        values = self.statistic(self._data, np.full(len(self._data), mu))
        order = np.argsort(values)
        lowest = (on[:, :, None] * off[:, None]).reshape(len(on), -1)[:, order].cumsum(axis=1).min(axis=0)
        return values[order[lowest.searchsorted(level)]]


def exact_critical_values(problem: Biased | OnOff, theta: np.ndarray, level: float) -> np.ndarray:
    """The least that cover at every ν of the problem's grid."""
    if isinstance(problem, OnOff):
        return np.array([problem.exact(mu, level) for mu in theta])
    low, high = np.zeros(len(theta)), np.full(len(theta), 32.0)
    for _ in range(18):
        covers = problem.coverage(theta, middle := (low + high) / 2).min(axis=1) >= level
        low, high = np.where(covers, low, middle), np.where(covers, middle, high)
    return high


def _bump(x: np.ndarray, centre: np.ndarray | float, width: float) -> np.ndarray:
    return np.exp(-(((x - centre) / width) ** 2) / 2)


def _one(unit: np.ndarray, nu: np.ndarray) -> np.ndarray:
    return 1 + 0 * unit


PROBLEMS = {
    "two of six": Biased(lambda u, nu: (0.3 + 0.7 * u) * nu[0], lambda u, nu: 1 + 0.2 * nu[1] + 0 * u, 2, 6),
    "none of six": Biased(lambda u, nu: 0 * u, _one, 0, 6),
    "six of six": Biased(
        lambda u, nu: (0.2 + 0.2 * u) * nu[:4].sum(axis=0),
        lambda u, nu: 1 + 0.05 * nu[4:].sum(axis=0) + 0 * u,
        6,
        6,
    ),
    "strong": Biased(lambda u, nu: 3 * nu[0] + 2 * u * nu[1], _one, 2, 4),
    "product": Biased(lambda u, nu: 0 * u, lambda u, nu: 1 + 0.3 * nu[0] * nu[1] + 0 * u, 2, 4),
    "narrow peak": Biased(lambda u, nu: 1.2 * _bump(nu[0], 0.3, 0.05) + 0 * u, _one, 1, 3),
    "moving peak": Biased(
        lambda u, nu: 0 * u, lambda u, nu: 1 + 0.5 * _bump(nu[0], 1.4 * u - 0.7, 0.2), 1, 3
    ),
    "step": Biased(lambda u, nu: 0 * u, lambda u, nu: 1 + 0.5 * (nu[0] > 0.9) + 0 * u, 1, 3),
    # As a calorimeter's tilt and scales are: slight, but for the highest of two decades of energy.
    "detector": Biased(
        lambda u, nu: 0.7 * u**3 * nu[0] + 0.1 * nu[1] + 0.1 * u * nu[2] - 0.3 * u**4,
        lambda u, nu: 1 + 0.03 * nu[1] + 0 * u,
        3,
        3,
        Parameter("energy", (1, 100), scale="log"),
    ),
    "on/off": OnOff(15, 70),
    "on/off, few": OnOff(2, 3),
    "on/off, BFF": OnOff(15, 70, is_bff=True),
}
