"""The limits and volumes of sets in several parameters: their errors, and their cost.

OMP_NUM_THREADS=1 python benchmarks/regions.py
"""

import itertools
import math
import time
from collections.abc import Callable

import numpy as np
from scipy import stats

from calibray import Waldo
from calibray.inference.critical_values.protocol import CriticalSurface
from calibray.inference.sets.construction import invert
from calibray.inference.space import Space
from calibray.inference.statistics.posterior import Moments
from calibray.inference.statistics.waldo import WaldoRoot

ROWS, ROUNDS, ELLIPSOIDS, CHECKED = 100_000, 3, 50, 200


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


def flat_prior(theta: np.ndarray, rng: np.random.Generator) -> Moments:
    """The posterior's moments for x ~ N(θ, I), with every parameter from 0 to 10."""
    x = rng.normal(theta)
    mass = stats.norm.cdf(10 - x) - stats.norm.cdf(-x)
    low, high = stats.norm.pdf(x) / mass, stats.norm.pdf(10 - x) / mass
    variance = 1 - x * low - (10 - x) * high - (low - high) ** 2
    return Moments(x + low - high, variance[..., None] * np.eye(theta.shape[1]))


def normal_prior(theta: np.ndarray, rng: np.random.Generator) -> Moments:
    """Biased by up to two deviations, towards the middle."""
    return Moments(
        5 + (rng.normal(theta) - 5) * 2 / 3, np.tile(np.eye(theta.shape[1]) * 2 / 3, (len(theta), 1, 1))
    )


def bumpy(theta: np.ndarray, rng: np.random.Generator) -> Moments:
    """Biased by up to five deviations, in waves, so that sets have horns and islands."""
    bias = 1.2 * np.sin(1.1 * np.roll(theta, 1, axis=1)) * np.cos(0.8 * np.roll(theta, 2, axis=1))
    return Moments(rng.normal(theta + bias, 0.25), np.tile(np.eye(theta.shape[1]) / 16, (len(theta), 1, 1)))


def by_brute_force(
    waldo: Waldo, mean: np.ndarray, variance: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The accepted points of one set, among 30,000 random ones and those that climb from the farthest."""
    size = len(mean)

    def accepts(theta: np.ndarray) -> np.ndarray:
        return np.sum((theta - mean) ** 2 / np.diag(variance), axis=1) <= waldo.critical_values(theta)

    points = rng.normal(mean, np.diag(variance) ** 0.5 * rng.uniform(0.5, 5, (30_000, 1))).clip(0, 10)
    points = points[accepts(points)]
    if not len(points):
        return np.full((1, size), np.nan)
    aims = np.repeat(np.vstack([-np.eye(size), np.eye(size)]), 40, axis=0)
    ranks = np.resize([0, 1, 3, 10, 30], len(aims)).clip(0, len(points) - 1)
    best = points[np.argsort(-points @ aims[::40].T, axis=0)[ranks, np.arange(len(aims)) // 40]]
    for step in np.geomspace(0.5, 0.01, 100):
        moves = step * points.std(axis=0) * rng.normal(size=best.shape)
        trials = (
            best + moves + aims * np.sum(aims * (np.abs(moves) / 3 * aims - moves), axis=1)[:, None]
        ).clip(0, 10)
        best = np.where(accepts(trials)[:, None], trials, best)
    return best


def against_brute_force(predict: Callable[..., Moments], size: int, rng: np.random.Generator) -> None:
    """With a calibration. A limit's error is a share of the width, and negative if it is short."""
    theta = rng.uniform(0, 10, (ROWS // 2, size))
    waldo = Waldo.calibrate(theta, *predict(theta, rng), [(0, 10)] * size)
    moments = predict(rng.uniform(-0.3, 10.3, (CHECKED, size)).clip(0, 10), rng)
    found = [by_brute_force(waldo, *row, rng) for row in zip(*moments, strict=True)]
    low, high = (np.array([end(points, axis=0) for points in found]) for end in (np.min, np.max))
    sets, is_found = waldo.confidence_sets(*moments), (low < high).all(axis=1)
    errors = (np.hstack([low - sets.lower, sets.upper - high]) / np.tile(high - low, 2))[is_found]
    print(
        f"{predict.__name__}, {size} parameters: of {len(errors)} sets, {np.sum(~(errors >= 0).all(axis=1))} "
        f"are short; limits at worst {errors.min():+.2%}, median {np.median(errors[errors != 0]):+.2%}"
    )


def cost(rng: np.random.Generator) -> None:
    theta = rng.uniform(0, 10, (ROWS, 3))
    waldo = Waldo.calibrate(theta, *flat_prior(theta, rng), [(0, 10)] * 3)
    for _ in range(ROUNDS):
        theta = rng.uniform(0, 10, (ROWS, 3))
        mean, variance = flat_prior(theta, rng)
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
    for seed, predictors in ((14, (flat_prior, normal_prior)), (15, (bumpy,))):
        generator = np.random.default_rng(seed)
        for predictor, parameters in itertools.product(predictors, (3, 4)):
            against_brute_force(predictor, parameters, generator)
