"""Problems with several parameters whose law changes sharply somewhere, or where T′ has few rows.

Each adds points on and beside its feature to the grid. `PROBLEMS` has the smooth problems too.
"""

from functools import cache

import numpy as np
import several_problems
from scipy import special
from several_problems import Problem, cube, packed
from sklearn.ensemble import RandomForestRegressor

from calibray import Parameter
from calibray.inference.grids import grid_points
from calibray.inference.space import Space

ENERGIES = np.arange(1.0, 7)
MIXING = Space((Parameter("amplitude", (0.01, 1), scale="log"), Parameter("Δm²", (0.3, 30), scale="log")))


def ridge(theta, rng):
    """Errors that triple where θ1 and θ2 are within about 0.2 of each other, as when two peaks merge."""
    return packed(rng.normal(theta, 0.1 + 0.2 * np.exp(-(np.diff(theta) ** 2) / 0.08)), 0.1)


def ring(theta, rng):
    """Errors that double on a circle."""
    radius = np.hypot(*(theta - 5).T)[:, None]
    return packed(rng.normal(theta, 0.1 + 0.1 * np.exp(-((radius - 3) ** 2) / 0.08)), 0.1)


def threshold(theta, rng):
    """Errors that jump by half where the sum of the parameters passes 12, as when a channel opens."""
    return packed(rng.normal(theta, 0.2 + 0.1 * (theta.sum(axis=1, keepdims=True) > 12)), 0.2)


def sloped_threshold(theta, rng):
    """Errors that grow with θ1, and jump by 30% above a parabola, which follows no contour of theirs."""
    is_above = theta[:, 1:] > 2 + (theta[:, :1] - 5) ** 2 / 5
    return packed(rng.normal(theta, 0.3 * (1 + 0.06 * theta[:, :1]) * (1 + 0.3 * is_above)), 0.3)


def outliers(theta, rng):
    """One prediction in ten is far off, but only in a disc that holds 5% of the rows."""
    is_off = rng.random(len(theta)) < 0.1 * (np.hypot(*(theta - [3, 6]).T) < 1.3)
    return packed(rng.normal(theta, 1 + 9 * is_off[:, None]), 1.0)


def spot(theta, rng):
    """Errors that triple in a ball that holds one row in 250."""
    is_inside = np.linalg.norm(theta - [3, 6, 4], axis=1, keepdims=True) < 1
    return packed(rng.normal(theta, 1 + 2 * is_inside), 1.0)


def faint(theta, rng):
    """Noise that falls with the total signal, so that it doubles in the one corner, beyond the last rows."""
    return packed(rng.normal(theta, (1 + theta.sum(axis=1, keepdims=True)) ** -0.5), 0.17)


def phase(theta, rng):
    """An amplitude and a phase. On the phase's bounds, half of the predictions wrap round to the other."""
    seen = theta[:, 0] * np.exp(1j * theta[:, 1]) + rng.normal(size=(len(theta), 2)) @ [1, 1j]
    mean = np.column_stack([np.abs(seen), np.angle(seen) % (2 * np.pi)])
    return packed(mean, np.column_stack([np.ones(len(mean)), (mean[:, 0] ** 2 + 0.3) ** -0.5]))


def from_zero(theta, rng):
    """A resolution of 10%, and a prediction that never falls below one, where one row in a thousand is."""
    mean = np.hypot(rng.normal(theta, 0.1 * theta + 0.1), 1)
    return packed(mean, 0.1 * mean + 0.1)


def failures(theta, rng):
    """A fit that fails, one time in five on the face θ1 = 0 and ever less often away from it."""
    return np.column_stack([rng.normal(theta), rng.random(len(theta)) < 0.2 * np.exp(-theta[:, 0])])


def infinite_on_failure(data, theta):
    return np.where(data[:, 2], np.inf, np.hypot(*(data[:, :2] - theta).T))


def spectrum(theta):
    return 30 * theta[:, :1] * np.sin(1.27 * theta[:, 1:] / ENERGIES) ** 2


def oscillation(theta, rng):
    """Neutrinos that appear in six bins of energy, and the least χ² over a grid of θ."""
    fits = spectrum(grid_points([np.geomspace(0.01, 1, 25), np.geomspace(0.3, 30, 80)])).astype(np.float32)
    seen, squares = rng.normal(spectrum(theta)), np.sum(fits**2, axis=1)
    parts = np.array_split(-2 * seen.astype(np.float32), len(seen) // 100 + 1)
    least = np.concatenate([np.min(part @ fits.T + squares, axis=1) for part in parts])
    return np.column_stack([seen, least + np.sum(seen**2, axis=1)])


def above_the_least(data, theta):
    return np.sum((data[:, :6] - spectrum(theta)) ** 2, axis=1) - data[:, 6]


def mixed(theta, rng):
    return rng.normal(theta @ [[1, 0.5], [-0.3, 1]], 0.05)


@cache
def trained_forest():
    rng = np.random.default_rng(0)
    theta = cube(2).draw(20_000, rng)
    return RandomForestRegressor(10, min_samples_leaf=20, random_state=0).fit(mixed(theta, rng), theta)


def forest(theta, rng):
    """A random forest whose leaves are several resolutions wide."""
    return packed(trained_forest().predict(mixed(theta, rng)), 0.08)


def snapping(theta, rng):
    """The posterior under a prior on the whole numbers, which is where T′ has its rows."""
    values = np.arange(11.0)
    weights = special.softmax(-((rng.normal(theta, 0.3)[..., None] - values) ** 2) / 0.18, axis=-1)
    return packed(weights @ values, np.sqrt(weights @ values**2 - (weights @ values) ** 2 + 1e-3))


def circles(centre, radii):
    turns = np.outer(radii, np.exp(1j * np.arange(6))).ravel()
    return centre + np.column_stack([turns.real, turns.imag])


def diagonal(size):
    return np.outer([0.15, 0.3, 0.6, 1, 1.5, 2, 3], np.ones(size))


PROBLEMS = several_problems.PROBLEMS | {
    "ridge 2": Problem(
        cube(2), ridge, 0.01, features=[(x, x + off) for x in (1, 3, 5, 8) for off in (0, 0.1, 0.2, 0.4)]
    ),
    "ring 2": Problem(cube(2), ring, 0.01, features=circles(5, [2.6, 2.85, 3, 3.15, 3.3])),
    "threshold 3": Problem(
        cube(3),
        threshold,
        0.02,
        features=[(x, 8 - x, 4 + off) for x in (1, 4, 6) for off in (0.01, 0.1, 0.3, 1)],
    ),
    "sloped threshold 2": Problem(
        cube(2),
        sloped_threshold,
        0.03,
        features=[(x, 2 + (x - 5) ** 2 / 5 + off) for x in range(1, 10) for off in (0.001, 0.1, 0.3)],
    ),
    "outliers 2": Problem(cube(2), outliers, features=circles([3, 6], [0.3, 0.9, 1.2])),
    "spot 3": Problem(
        cube(3), spot, rows=30_000, features=np.c_[circles([3, 6], [0.2, 0.6, 0.9]), np.full(18, 4)]
    ),
    "faint 4": Problem(cube(4), faint, features=diagonal(4)),
    "faint 8": Problem(cube(8), faint, features=diagonal(8)),
    "phase 2": Problem(
        Space.between([(0, 30), (0, 2 * np.pi)]),
        phase,
        0.005,
        50_000,
        features=grid_points([np.array([0.3, 1, 3, 10, 20, 30]), np.array([0, 0.01, 0.03, 0.1, 0.3, 6.25])]),
    ),
    "from zero 2": Problem(
        Space.between([(0, 1000)] * 2),
        from_zero,
        0.001,
        50_000,
        features=grid_points([np.array([0, 0.3, 1, 3, 30, 500])] * 2),
    ),
    "failures 2": Problem(
        cube(2),
        failures,
        rows=50_000,
        statistic=infinite_on_failure,
        features=[(x, 5) for x in (0.3, 0.6, 1, 1.5, 2, 2.5)],
    ),
    "oscillation 2": Problem(
        MIXING,
        oscillation,
        rows=50_000,
        statistic=above_the_least,
        features=grid_points([np.geomspace(0.14, 1, 4), np.geomspace(0.3, 30, 12)]),
    ),
    "forest 2": Problem(cube(2), forest, 0.01, 20_000),
    "snapping 2": Problem(cube(2), snapping, rows=50_000, design=np.rint, features=[(5, 5), (5.1, 5)]),
}
