"""Simulators on which a check of the data is most likely to go wrong. θ lies in the unit cube."""

import numpy as np


def _normal(mean, rng, deviation=1.0):
    return mean + deviation * rng.standard_normal(np.shape(mean))


def _repeated(column, times):
    return np.tile(column, (1, times))


def _narrow_mode(theta, rng):
    """Over a hundredth of the range, half of the rows lie far from all others."""
    is_far = (np.abs(theta - 0.5) < 0.005) & (rng.random(theta.shape) < 0.5)
    return _normal(_repeated(theta + 30 * is_far, 2), rng)


def _ridge(theta, rng):
    """Four times the noise along the diagonal, which no single parameter shows."""
    deviation = np.where(np.abs(theta[:, :1] - theta[:, 1:]) < 0.02, 4, 1)
    return _normal(_repeated(theta[:, :1], 2), rng, deviation)


def _spectrum(theta, rng):
    """Counts in 40 bins, most of them nearly always empty: a falling background and a moving bump."""
    bins = np.linspace(0, 1, 40)
    return rng.poisson(
        50 * np.exp(-12 * bins) + 8 * theta[:, :1] * np.exp(-(((bins - theta[:, 1:]) / 0.03) ** 2))
    )


PROBLEMS = {
    "two Gaussian readings": (1, lambda t, rng: _normal(_repeated(100 * t, 2), rng)),
    "sharp, to 1e-5 of the range": (
        1,
        lambda t, rng: _normal(np.hstack([t, t**2, np.sin(6 * t)]), rng, 1e-5),
    ),
    "20 Cauchy draws": (
        2,
        lambda t, rng: 90 + t[:, :1] + (1 + 2 * t[:, 1:]) * rng.standard_cauchy((len(t), 20)),
    ),
    "10 sorted decay times": (1, lambda t, rng: np.sort(rng.exponential(_repeated(1 + 9 * t, 10)))),
    "four decades, 5% noise": (1, lambda t, rng: 1e4**t * _normal(np.ones((len(t), 3)), rng, 0.05)),
    "1 / θ at a bound": (1, lambda t, rng: _normal(1 / (t + 1e-3), rng)),
    "a count, from 0.01 to 100": (1, lambda t, rng: rng.poisson(0.01 + 100 * t)),
    "a spectrum of sparse counts": (2, _spectrum),
    "a narrow, far mode": (1, _narrow_mode),
    "noise on a diagonal ridge": (2, _ridge),
    "a product of four": (4, lambda t, rng: _normal(np.column_stack([t, t.prod(1)]), rng, 0.01)),
    "a sum of ten": (10, lambda t, rng: _normal(np.column_stack([t, t.sum(1)]), rng, 0.01)),
    "a length in six dimensions": (
        6,
        lambda t, rng: _normal(np.column_stack([t, np.linalg.norm(t, axis=1)]), rng, 0.01),
    ),
    "an image of 16 × 16": (1, lambda t, rng: _normal(t[:, :, None] * np.eye(16), rng, 0.1)),
}
"""Each one's number of parameters, and its simulator."""


def hard_places(parameters, rng):
    """Bounds, corners and the middle."""
    if parameters == 1:
        return np.array([[0], [1e-3], [0.25], [0.5], [1]])
    corners = rng.integers(2, size=(3, parameters))
    return np.vstack([np.outer([0, 0.5, 1], np.ones(parameters)), np.arange(parameters) % 2, corners])
