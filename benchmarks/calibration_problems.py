"""Problems whose coverage can be computed exactly, because their data is one number with a known law.

The predictions are the mean and variance of the posterior under a flat prior on the bounds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import stats

PAPER_ROWS = 172_417
POINTS = 201
QUANTILES = 8000


@dataclass(frozen=True)
class Problem:
    """`law(theta)` is the distribution of the data; `design` maps uniform numbers to the θ of T′."""

    bounds: tuple[float, float]
    law: Callable
    design: Callable | None = None
    logarithmic: bool = False

    def spaced(self, count: int) -> np.ndarray:
        return (np.geomspace if self.logarithmic else np.linspace)(*self.bounds, count)

    @cached_property
    def posterior(self) -> np.ndarray:
        """Rows of x, and of the mean and variance at that x."""
        x = np.unique(
            self.law(self.spaced(400)[:, None]).ppf(
                [1e-6, 1e-4, 0.003, 0.05, 0.3, 0.7, 0.95, 0.997, 1 - 1e-4, 1 - 1e-6]
            )
        )
        edges = self.spaced(1501)
        theta = (edges[1:] + edges[:-1]) / 2
        law = self.law(theta)
        logs = (law.logpmf if self.is_discrete else law.logpdf)(x[:, None]).clip(-1e4)
        weights = np.exp(logs - logs.max(axis=1, keepdims=True)) * np.diff(edges)
        weights /= weights.sum(axis=1, keepdims=True)
        mean = weights @ theta
        variance = (weights * ((theta - mean[:, None]) ** 2 + np.diff(edges) ** 2 / 12)).sum(axis=1)
        return np.stack([x, mean, variance])

    @property
    def is_discrete(self) -> bool:
        return isinstance(self.law(self.bounds[1]).dist, stats.rv_discrete)

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        known, mean, variance = self.posterior
        return np.interp(x, known, mean), np.interp(x, known, variance)

    def simulate(self, rows: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rng = np.random.default_rng(seed)
        theta = self.design(rng.random(rows)) if self.design else rng.uniform(*self.bounds, rows)
        return theta, *self.predict(self.law(theta).rvs(random_state=rng))

    @cached_property
    def statistic(self) -> np.ndarray:
        """τ at equally likely values of x, for each of POINTS values of θ from bound to bound."""
        theta = self.spaced(POINTS)[:, None]
        mean, variance = self.predict(self.law(theta).ppf((np.arange(QUANTILES) + 0.5) / QUANTILES))
        return (mean - theta) ** 2 / variance

    def errors(self, critical_values: Callable, level: float) -> np.ndarray:
        """Coverage minus level, in percentage points, given the critical value as a function of θ."""
        accepted = self.statistic <= critical_values(self.spaced(POINTS))[:, None]
        return 100 * (accepted.mean(axis=1) - level)


def averaged(values: Sequence[float] | np.ndarray, digits: int) -> str:
    return f"{np.mean(values):.{digits}f} ± {stats.sem(values):.{digits}f}"


GAUSSIAN = Problem((-5, 5), stats.norm)
TWO_DECADES = Problem((1, 100), lambda theta: stats.lognorm(0.2, scale=theta), logarithmic=True)

PROBLEMS = {
    "gaussian": GAUSSIAN,
    "skewed": Problem((-5, 5), lambda theta: stats.gamma(3, theta, 3**-0.5)),
    "heavy tails": Problem((-5, 5), lambda theta: stats.t(3, theta)),
    "two values of θ": Problem((-2, 3), lambda theta: stats.norm(theta**2)),
    "non-uniform T′": replace(GAUSSIAN, design=lambda u: -5 - 10 / 3 * np.log1p(u * np.expm1(-3))),
    "two decades, log-uniform T′": replace(TWO_DECADES, design=lambda u: 100**u),
    "two decades, uniform T′": TWO_DECADES,
    "grid of 51 values": replace(GAUSSIAN, design=lambda u: np.floor(51 * u) / 5 - 5),
}
# Feldman and Cousins (1998): a Poisson signal over a known background of three counts.
COUNTING = Problem((0, 15), lambda theta: stats.poisson(theta + 3))
