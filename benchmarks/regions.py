"""The limits and volumes of sets in several parameters: their error against the closed form, and their cost.

OMP_NUM_THREADS=1 python benchmarks/regions.py
"""

import itertools
import math
import time

import numpy as np
from scipy import stats

from calibray import Waldo
from calibray.inference.critical_values.protocol import CriticalSurface
from calibray.inference.sets.construction import invert
from calibray.inference.space import Space
from calibray.inference.statistics.waldo import WaldoRoot

ROWS, ROUNDS, ELLIPSOIDS = 100_000, 3, 50


def against_ellipsoids(size: int, rng: np.random.Generator) -> None:
    """With the exact critical value, for deviations from 0.0001 to 0.1 of the range."""
    space, radius = Space.between([(0, 10)] * size), stats.chi2.ppf(0.683, size) ** 0.5
    critical = CriticalSurface(tuple(space.bounds), lambda theta: np.full(len(theta), radius))
    ball, limits, volumes = math.pi ** (size / 2) / math.gamma(size / 2 + 1) * radius**size, [], []
    for deviation, correlation in itertools.product((1e-3, 0.03, 1), (0, 0.9, 0.9999)):
        covariance = deviation**2 * ((1 - correlation) * np.eye(size) + correlation)
        means = rng.uniform(4, 6, (ELLIPSOIDS, size))
        data = WaldoRoot.pack(means, np.tile(covariance, (ELLIPSOIDS, 1, 1)), size)
        sets = invert(WaldoRoot(), critical, space, data)
        limits.append(np.array([means - sets.lower, sets.upper - means]) / (deviation * radius) - 1)
        volumes.append(sets.length / (ball * np.linalg.det(covariance) ** 0.5) - 1)
    print(
        f"{size} parameters: limits {np.min(limits):+.2%} to {np.max(limits):+.2%}; "
        f"volumes {np.mean(volumes):+.1%} ± {np.std(volumes):.1%}, at worst {np.abs(volumes).max():.1%}"
    )


def cost(rng: np.random.Generator) -> None:
    """For x ~ N(θ, I) in [0, 10]³, with the moments of the flat prior's posterior."""

    def simulate() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        theta = rng.uniform(0, 10, (ROWS, 3))
        x = rng.normal(theta)
        mass = stats.norm.cdf(10 - x) - stats.norm.cdf(-x)
        low, high = stats.norm.pdf(x) / mass, stats.norm.pdf(10 - x) / mass
        variance = 1 - x * low - (10 - x) * high - (low - high) ** 2
        return theta, x + low - high, variance[..., None] * np.eye(3)

    waldo = Waldo.calibrate(*simulate(), [(0, 10)] * 3)
    for _ in range(ROUNDS):
        theta, mean, variance = simulate()
        start = time.process_time()
        sets = waldo.confidence_sets(mean, variance)
        is_within = ((sets.lower <= theta) & (theta <= sets.upper)).all(axis=1)
        seconds, is_held = time.process_time() - start, sets.contains(theta)
        print(
            f"{ROWS:,} sets in {seconds:.1f} s; of {is_held.sum():,} that hold their θ, "
            f"{np.sum(is_held & ~is_within)} have it outside their limits"
        )


if __name__ == "__main__":
    generator = np.random.default_rng(13)
    for parameters in (2, 3, 5, 10):
        against_ellipsoids(parameters, generator)
    cost(generator)
