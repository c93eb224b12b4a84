from dataclasses import dataclass

import numpy as np
import pytest
from scipy import special

from calibray import Waldo


@dataclass(frozen=True)
class Toy:
    """x ~ N(θ, 1), with the mean and variance of N(x, 1) truncated to the bounds as the prediction."""

    bounds: tuple[float, float] = (-5, 5)

    def predict(self, x):
        low, high = self.bounds[0] - x, self.bounds[1] - x
        mass = np.where(
            low > 0, special.ndtr(-low) - special.ndtr(-high), special.ndtr(high) - special.ndtr(low)
        )
        at_low, at_high = (np.exp(-(end**2) / 2) / np.sqrt(2 * np.pi) / mass for end in (low, high))
        return x + at_low - at_high, 1 + low * at_low - high * at_high - (at_low - at_high) ** 2

    def simulate(self, rows, seed, theta=None):
        rng = np.random.default_rng(seed)
        theta = rng.uniform(*self.bounds, rows) if theta is None else theta
        return theta, *self.predict(rng.normal(theta))

    def errors(self, waldo, level=0.683):
        """Exact coverage less the level, in points, at 51 values of θ from bound to bound."""
        theta = np.linspace(*self.bounds, 51)[:, None]
        mean, variance = self.predict(theta + special.ndtri((np.arange(2000) + 0.5) / 2000))
        accepted = (mean - theta) ** 2 / variance <= waldo.critical_values(theta, level)[:, None]
        return 100 * (accepted.mean(axis=1) - level)


@pytest.fixture(scope="session")
def toy():
    return Toy()


@pytest.fixture(scope="session")
def waldo(toy):
    return Waldo.calibrate(*toy.simulate(100_000, seed=0), bounds=toy.bounds)


@pytest.fixture(scope="session")
def two_values():
    """x ~ N(θ², 1) on (−2, 3), so that θ and −θ explain the same data. Maps x to its prediction."""
    x, theta = np.linspace(-6, 15, 2000), np.linspace(-2, 3, 1001)
    weights = special.softmax(-((x[:, None] - theta**2) ** 2) / 2, axis=1)
    mean = weights @ theta
    variance = weights @ theta**2 - mean**2
    return lambda data: (np.interp(data, x, mean), np.interp(data, x, variance))
