"""Problems with several parameters, and the grid of true values at which their coverage is measured."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from calibray import MixtureDensity, Parameter
from calibray.inference.space import Space
from calibray.inference.statistics.protocol import Statistic, evaluate
from calibray.inference.statistics.waldo import WaldoRoot

WALDO = WaldoRoot()
TOYS = 20_000
POINTS = {"corners": 16, "near": 32, "faces": 32, "edges": 16, "inside": 48}
# Distances from a bound, in resolutions, of the points that are just inside.
STEPS_IN = (0.1, 0.3, 0.6, 1.0)


@dataclass(frozen=True)
class Problem:
    """`simulate(theta, rng)` gives the statistic's data. `resolution` is a share of each range.

    Attributes:
        features: more points for the grid, on and beside whatever makes the problem hard.
        design: moves θ that is uniform on each parameter's scale to where T′ has its rows.
    """

    space: Space
    simulate: Callable
    resolution: float = 0.1
    rows: int = 100_000
    statistic: Statistic = WALDO
    features: ArrayLike = ()
    design: Callable = np.asarray

    def sample(self, seed: int, rows: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng(seed)
        theta = self.design(self.space.draw(rows or self.rows, rng))
        return theta, self.simulate(theta, rng)

    @cached_property
    def grid(self) -> tuple[np.ndarray, np.ndarray]:
        """Points and their kinds. "near" is just inside a corner or a face; "edges" have several bounds."""
        rng, size = np.random.default_rng(0), len(self.space)
        corners = np.linspace(0, 2**size - 1, min(2**size, POINTS["corners"])).astype(int)
        corners = (corners[:, None] >> np.arange(size) & 1).astype(float)

        def inside(kind: str) -> np.ndarray:
            return rng.uniform(0.1, 0.9, (POINTS[kind], size))

        def on_bounds(kind: str, count: int) -> np.ndarray:
            points = inside(kind)
            return np.where(rng.random(points.shape).argsort() < count, points.round(), points)

        faces, edges = on_bounds("faces", 1), on_bounds("edges", max(size // 2, min(size - 1, 2)))
        outer = np.vstack([np.resize(corners, (24, size)), faces[: POINTS["near"] - 24]])
        steps = self.resolution * np.resize(np.repeat(STEPS_IN, 6), len(outer))[:, None]
        near = outer + steps * ((outer == 0) * 1.0 - (outer == 1))
        parts = dict(zip(POINTS, (corners, near, faces, edges, inside("inside")), strict=True))
        kinds = np.repeat(list(parts), [len(part) for part in parts.values()])
        points = self.space.nearest(self.space.from_unit(np.vstack(list(parts.values()))))
        features = np.reshape(self.features, (-1, size))
        return np.vstack([points, features]), np.append(kinds, ["features"] * len(features))

    @cached_property
    def toys(self) -> np.ndarray:
        """The statistic of many toys at each point of the grid."""
        rng = np.random.default_rng(1)
        draws = (self.simulate(np.tile(point, (TOYS, 1)), rng) for point in self.grid[0])
        return np.array(list(map(partial(evaluate, self.statistic), draws, self.grid[0])))

    def coverage(self, critical: np.ndarray) -> np.ndarray:
        """In per cent, from the critical value at each point of the grid."""
        return 100 * np.mean(self.toys <= critical[:, None], axis=1)


def packed(mean: np.ndarray, deviation: np.ndarray | float, correlation: float = 0) -> np.ndarray:
    """What `WaldoRoot.pack` gives for one correlation between all parameters, without its checks."""
    size = mean.shape[1]
    whitener = np.linalg.inv(np.linalg.cholesky(equicorrelated(size, correlation)))
    return np.hstack(
        [mean, (whitener / np.broadcast_to(deviation, mean.shape)[:, None]).reshape(len(mean), -1)]
    )


def equicorrelated(size: int, correlation: float) -> np.ndarray:
    return (1 - correlation) * np.eye(size) + correlation


def truncated(x: np.ndarray, deviation: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of a Gaussian around x, cut to [0, 10]."""
    x = np.clip(x, -6 * deviation, 10 + 6 * deviation)
    low, high = -x / deviation, (10 - x) / deviation
    mass = special.ndtr(high) - special.ndtr(low)
    at_low, at_high = (np.exp(-(end**2) / 2) / np.sqrt(2 * np.pi) / mass for end in (low, high))
    shift = at_low - at_high
    return x + deviation * shift, deviation * np.sqrt(1 + low * at_low - high * at_high - shift**2)


def noise(theta: np.ndarray, rng: np.random.Generator, correlation: float) -> np.ndarray:
    return rng.normal(size=theta.shape) @ np.linalg.cholesky(equicorrelated(theta.shape[1], correlation)).T


def separable(theta, rng, deviation=1.0):
    """x ~ N(θ, σ²I), with the moments of the flat prior's posterior."""
    return packed(*truncated(rng.normal(theta, deviation), deviation))


def correlated(theta, rng):
    """A correlation of 0.8. The posterior's moments are matched to one pair of bounds after another."""
    mean = theta + noise(theta, rng, 0.8)
    covariance = np.tile(equicorrelated(theta.shape[1], 0.8), (len(theta), 1, 1))
    for axis in range(theta.shape[1]):
        variance = covariance[:, axis, axis].copy()
        centre, deviation = truncated(mean[:, axis], np.sqrt(variance))
        slope = covariance[:, axis] / variance[:, None]
        mean += slope * (centre - mean[:, axis])[:, None]
        covariance += slope[:, :, None] * slope[:, None] * (deviation**2 - variance)[:, None, None]
    return WaldoRoot.pack(mean, covariance, theta.shape[1])


def entangled(theta, rng):
    """Correlated noise with Student's tails, whose size and bias depend on products of parameters."""
    unit = theta / 10
    size = 0.7 + 0.6 * unit * np.roll(unit, 1, axis=1)
    bias = 0.8 * np.sin(3 * np.roll(unit, 1, axis=1) * np.roll(unit, 2, axis=1)) - 0.3
    tails = np.sqrt(5 / rng.chisquare(5, (len(theta), 1)))
    return packed(*truncated(theta + bias + size * tails * noise(theta, rng, 0.5), 1.0), 0.5)


def noise_floor(theta, rng):
    """A resolution of 10% in θ1, and a floor that the predicted variance leaves out."""
    x = rng.normal(theta, np.column_stack([np.hypot(0.1 * theta[:, 0], 3), np.ones(len(theta))]))
    return packed(x, np.column_stack([np.hypot(0.1 * x[:, 0], 1), np.ones(len(x))]))


def wavy(theta, rng):
    """A bias of up to 1.5 resolutions, which changes sign with the decades of θ1."""
    first = theta[:, 0] * np.exp(rng.normal(0.3 * np.sin(np.log(theta[:, 0])), 0.2))
    return packed(
        np.column_stack([first, rng.normal(theta[:, 1])]), np.column_stack([0.2 * first, 0 * first + 1])
    )


def two_values(theta, rng):
    """θ1 and 8 − θ1 explain the same data, which gives the critical values a cusp."""
    x, points = np.linspace(-6, 15, 2000), np.linspace(0, 10, 501)
    weights = special.softmax(-((x[:, None] - (points / 2 - 2) ** 2) ** 2) / 2, axis=1)
    centre = weights @ points
    mean, deviation = truncated(rng.normal(theta), 1.0)
    seen = rng.normal((theta[:, 0] / 2 - 2) ** 2)
    mean[:, 0], deviation[:, 0] = (
        np.interp(seen, x, each) for each in (centre, np.sqrt(weights @ points**2 - centre**2))
    )
    return packed(mean, deviation)


def counts(theta, rng):
    """Poisson signals over a background of one."""
    seen = rng.poisson(theta + 1.0)
    return packed(np.maximum(seen - 1.0, 0.3), np.sqrt(seen + 1.0))


def steps(theta, rng):
    """A sharp prediction that is rounded to 255 values, as by boosted trees."""
    return packed(np.round(rng.normal(theta, 0.03) * 25.5) / 25.5, 0.03)


def rough(theta, rng):
    """Steps that are wider than the resolution, and a little noise after them, so that nothing ties."""
    return packed(rng.normal(np.round(rng.normal(theta, 0.05) * 8) / 8, 0.01), 0.06)


def unrelated(theta, rng):
    """A listed θ1, with a resolution that has no order from one value to the next."""
    mean, deviation = truncated(rng.normal(theta), 1.0)
    mean[:, 0], deviation[:, 0] = rng.normal(theta[:, 0], 1 + 0.6 * np.sin(40 * theta[:, 0])), 1
    return packed(mean, deviation)


def two_priors(theta, rng):
    """The exact posterior under a prior of two narrow Gaussians."""
    centres = np.array([[3.0, 4.0], [7.0, 7.0]])
    offsets = rng.normal(theta)[:, None] - centres
    weights = special.softmax(np.log([0.8, 0.2]) - np.sum(offsets**2, axis=2) / 4, axis=1)
    return MixtureDensity.pack(
        weights, centres + offsets / 2, np.broadcast_to(np.eye(2) / 2, (len(theta), 2, 2, 2))
    )


def proportional(theta, rng):
    return rng.normal(theta, 0.2 * theta + [0, 1])


def squared_error(x, theta):
    """A user's statistic that knows nothing of the resolution, so that its size spans eight decades."""
    return np.sum((x - theta) ** 2, axis=1)


def cube(size: int) -> Space:
    return Space.between([(0, 10)] * size)


DECADES = Space((Parameter("θ1", (1, 1e4), scale="log"), Parameter("θ2", (0, 10))))
LISTED = Space((Parameter("θ1", values=range(12)), Parameter("θ2", (0, 10))))

PROBLEMS = {
    **{f"separable {size}": Problem(cube(size), separable) for size in (2, 3, 4)},
    **{f"correlated {size}": Problem(cube(size), correlated) for size in (2, 3, 4)},
    **{f"entangled {size}": Problem(cube(size), entangled) for size in (2, 3, 4)},
    "decades, noise floor": Problem(DECADES, noise_floor),
    "decades, wavy": Problem(DECADES, wavy),
    "separable 10": Problem(cube(10), separable, rows=400_000),
    "entangled 10": Problem(cube(10), entangled, rows=400_000),
    "pivot 3": Problem(cube(3), lambda theta, rng: packed(rng.normal(theta), 1.0)),
    "coarse 3": Problem(cube(3), partial(separable, deviation=4.0), 0.3),
    "sharp 3": Problem(cube(3), partial(separable, deviation=0.02), 0.002),
    "very sharp 2": Problem(cube(2), partial(separable, deviation=1e-4), 1e-5),
    "sharp and biased 2": Problem(
        cube(2), lambda theta, rng: packed(rng.normal(0.8 * theta + 1, 0.03), 0.03), 0.003
    ),
    "two values 2": Problem(cube(2), two_values),
    "counts 2": Problem(cube(2), counts),
    "steps 2": Problem(cube(2), steps, 0.003),
    "rough 2": Problem(cube(2), rough, 0.005),
    "own statistic 2": Problem(DECADES, proportional, statistic=squared_error),
    "listed 2": Problem(LISTED, unrelated),
    "posterior density 2": Problem(cube(2), two_priors, statistic=MixtureDensity()),
}
