"""Problems whose coverage can be computed exactly, because their data is one number with a known law.

Unless a problem has a predictor, the predictions are the mean and variance of the flat-prior posterior.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import special, stats

PAPER_ROWS = 172_417
POINTS = 201
QUANTILES = 8000


@dataclass(frozen=True)
class Problem:
    """`law(theta)` is the distribution of the data; `design` maps uniform numbers to the θ of T′.

    `also_at` has values of θ at which to test, besides POINTS from bound to bound.
    """

    bounds: tuple[float, float]
    law: Callable
    design: Callable | None = None
    logarithmic: bool = False
    predictor: Callable | None = None
    also_at: tuple[float, ...] = ()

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
        if self.predictor:
            return self.predictor(x)
        known, mean, variance = self.posterior
        return np.interp(x, known, mean), np.interp(x, known, variance)

    def simulate(self, rows: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rng = np.random.default_rng(seed)
        theta = self.design(rng.random(rows)) if self.design else rng.uniform(*self.bounds, rows)
        return theta, *self.predict(self.law(theta).rvs(random_state=rng))

    @cached_property
    def points(self) -> np.ndarray:
        return np.append(self.spaced(POINTS), self.also_at)

    @cached_property
    def statistic(self) -> np.ndarray:
        """τ at equally likely values of x, ascending, for each of the points."""
        theta = self.points[:, None]
        mean, variance = self.predict(self.law(theta).ppf((np.arange(QUANTILES) + 0.5) / QUANTILES))
        return np.sort((mean - theta) ** 2 / variance)

    def errors(self, critical_values: Callable, level: float) -> np.ndarray:
        """Coverage minus level, in percentage points, given the critical value as a function of θ."""
        pairs = zip(self.statistic, critical_values(self.points), strict=True)
        return 100 * (
            np.array([row.searchsorted(value, "right") for row, value in pairs]) / QUANTILES - level
        )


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


def truncated(x: np.ndarray, deviation: float) -> tuple[np.ndarray, np.ndarray]:
    """The posterior on (0, 10) of a narrow Gaussian, which feels the nearer bound alone."""
    z = (5 - np.abs(x - 5)) / deviation
    hazard = np.sqrt(2 / np.pi) / special.erfcx(-np.minimum(z, 20) / np.sqrt(2))
    return x + np.sign(5 - x) * deviation * hazard, deviation**2 * (1 - hazard * (hazard + z))


def sharp(deviation: float) -> Problem:
    inside = deviation * np.array([0.03, 0.1, 0.2, 0.5, 1, 2, 3])
    law, predictor = partial(stats.norm, scale=deviation), partial(truncated, deviation=deviation)
    return Problem((0, 10), law, predictor=predictor, also_at=(*inside, *(10 - inside)))


def in_steps(x: np.ndarray, blur: float) -> tuple[np.ndarray, np.ndarray]:
    """Like a tree with 255 uneven leaves. `blur` stands for further features, which break the ties."""
    rng = np.random.default_rng(0)
    edges = (np.arange(256) + rng.uniform(-0.15, 0.15, 256)) * 10 / 255
    leaf = np.searchsorted(edges[1:-1], x)
    means = (edges[1:] + edges[:-1]) / 2 + rng.normal(0, 0.003, 255)
    return means[leaf] + blur * np.sin(1e6 * x), 0.001 * rng.lognormal(0, 0.1, 255)[leaf]


def jump(deviation: float) -> Problem:
    """The noise has this deviation up to θ = 4.12, and 1 from there on."""
    return Problem(
        (0, 10),
        lambda theta: stats.norm(theta, np.where(theta > 4.12, 1, deviation)),
        predictor=lambda x: (x, 0.09 + 0 * x),
        also_at=(4.121, 4.13),
    )


STEPS = Problem((0, 10), partial(stats.norm, scale=0.03), predictor=partial(in_steps, blur=0))
# Too few rows lie within one resolution, or the statistic's law changes faster than any window shows.
HARD_PROBLEMS = {
    "resolution 1/100": sharp(0.1),
    "resolution 1/10,000": sharp(0.001),
    "sharp and biased": replace(STEPS, predictor=lambda x: (0.8 * x - 0.5, 0.001 + 0 * x)),
    "narrow flaw": replace(
        STEPS,
        predictor=lambda x: (x + 0.1 * (np.abs(x - 4.56) < 0.04), 0.001 + 0 * x),
        also_at=tuple(np.linspace(4.46, 4.66, 21)),
    ),
    "jump": jump(0.3),
    "small jump": jump(0.7),
    "steps": STEPS,
    "blurred steps": replace(STEPS, predictor=partial(in_steps, blur=0.002)),
    "no noise": replace(
        STEPS, law=partial(stats.norm, scale=1e-300), predictor=lambda x: (x + np.sin(2 * x) - 0.3, 1 + 0 * x)
    ),
    "counts": COUNTING,
}
# These take ten times the nodes, so they get fewer seeds.
JAGGED = ("steps", "blurred steps", "no noise", "counts")
