"""Searches for a signal whose limits are known exactly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

BANDS, SHARES = np.arange(-2, 3), (np.arange(5000) + 0.5) / 5000


@dataclass(frozen=True)
class Search:
    """One number x is observed, and the model's `moments` are a function of it.

    Attributes:
        law: of x, given θ and any nuisance parameter.
        observed: the values of x at which limits are compared.
        nuisance: the bounds of the nuisance parameter, if there is one.
    """

    law: Callable
    moments: Callable
    high: float
    observed: tuple[float, ...]
    nuisance: tuple[float, float] | None = None

    def rows(self, count: int, on_bound: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """θ, ν and x. A share of the rows has θ at its lower bound."""
        theta = rng.uniform(0, self.high, count) * (rng.random(count) >= on_bound)
        nu = rng.uniform(*(self.nuisance or (0, 0)), count)
        return theta, nu, self.law(theta, nu).rvs(random_state=rng)

    @property
    def nominal(self) -> float:
        return float(np.mean(self.nuisance or 0))

    @property
    def nus(self) -> np.ndarray:
        return np.linspace(*self.nuisance, 9) if self.nuisance else np.zeros(1)

    def exact(self, x: ArrayLike, level: float = 0.95, cls: bool = True) -> np.ndarray:
        """The largest limit over ν, where data are ordered by x."""
        x = np.asarray(x, float)[:, None]
        background = self.law(0, self.nus).cdf(x) if cls else 1
        low, high = np.zeros_like(x), np.full_like(x, self.high)
        for _ in range(40):
            middle = (low + high) / 2
            is_excluded = np.all(
                self.law(middle, self.nus).cdf(x) < (1 - level) * background, 1, keepdims=True
            )
            low, high = np.where(is_excluded, low, middle), np.where(is_excluded, middle, high)
        return low[:, 0]

    def exact_bands(self, level: float = 0.95) -> np.ndarray:
        x, counts = np.unique(self.law(0, self.nominal).ppf(SHARES), return_counts=True)
        return np.quantile(self.exact(x, level), stats.norm.cdf(BANDS), weights=counts, method="inverted_cdf")

    def coverage(self, limits: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Values of θ, crowded at the bounds, and how often the limit of x is above each, by θ and ν."""
        near = np.linspace(0.03, min(self.high, 12), 61)
        theta = np.unique(np.concatenate([near, np.linspace(0, self.high, 41)[1:], self.high - near[:-1:3]]))
        x = self.law(theta[:, None, None], self.nus[::2, None]).ppf(SHARES[2::5])
        distinct, places = np.unique(x.round(2), return_inverse=True)
        return theta, np.mean(limits(distinct)[places] >= theta[:, None, None], axis=2)


def unbiased(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return x, np.ones_like(x, float)


def posterior(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The moments of a unit Gaussian's mean, with a flat prior on positive values."""
    mills = np.exp(stats.norm.logpdf(x) - stats.norm.logcdf(x))
    return x + mills, 1 - mills * (x + mills)


def gaussian(moments: Callable = unbiased, high: float = 8) -> Search:
    return Search(lambda theta, nu: stats.norm(theta + nu), moments, high, (-2, -1, 0, 1, 2, 3))


def poisson(background: float, high: float = 20, nuisance: tuple[float, float] | None = None) -> Search:
    return Search(
        lambda theta, nu: stats.poisson(theta + background + nu),
        lambda n: (n - background, n + 1.0),
        high,
        (0, 1, 2, 3, 5, 8),
        nuisance,
    )


SEARCHES = {
    "Gaussian": gaussian(),
    "Gaussian, posterior": gaussian(posterior),
    "counts, b = 0": poisson(0),
    "counts, b = 0.5": poisson(0.5),
    "counts, b = 3": poisson(3),
}
HARDER = {
    "Gaussian, 1,000 σ wide": gaussian(posterior, 1000),
    "counts, 1,000 wide": poisson(3, 1000),
    "Student's t, 3": Search(lambda theta, nu: stats.t(3, theta + nu), unbiased, 12, (-1, 0, 1, 2, 3, 5)),
    "Gaussian, offset ±0.5": Search(gaussian().law, unbiased, 8, (-2, -1, 0, 1, 2, 3), (-0.5, 0.5)),
    "Gaussian, σ = 0.7 to 1.3": Search(stats.norm, posterior, 8, (-2, -1, 0, 1, 2, 3), (0.7, 1.3)),
    "counts, b = 2 to 4": poisson(3, nuisance=(-1, 1)),
}
