"""What a cheap simulator's calibration saves, and what a poor one costs, in exact coverage.

    python benchmarks/calibration_simulators.py [SEEDS [one] [several]]

The predictor is the same for both simulators. The cheap T′ has 100,000 rows, spread evenly on θ's own scale.
Errors are |coverage − level| in points. "Unsafe" is the most seeds that break the safety bound at one θ.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from calibration_problems import PROBLEMS, TWO_DECADES, Problem, averaged
from scipy import stats

from calibray import Waldo
from calibray.inference.critical_values.protocol import safety_bound
from calibray.inference.grids import grid_points

LEVELS = np.array([0.683, 0.95, 0.99])
CHEAP_ROWS, ROWS, FIRST_SEED = 100_000, 8000, 1000
HEADER = "T′ | cheap alone: mean / lowest | mean error | rms | the bootstrap's | unsafe"


def narrower(low: float, high: float) -> Callable:
    return lambda theta: stats.lognorm(np.where((low <= theta) & (theta < high), 0.145, 0.2), scale=theta)


CHEAP_LAWS = {
    "two decades, uniform T′": {
        "noise 7.5% too small": lambda theta: stats.lognorm(0.185, scale=theta),
        "10% too low": lambda theta: stats.lognorm(0.2, scale=0.9 * theta),
        "noise 28% too small from 1 to 3": narrower(1, 3),
        "from 5 to 6": narrower(5, 6),
        "from 10 to 30": narrower(10, 30),
    },
    "two values of θ": {"noise 7.5% too small": lambda theta: stats.norm(theta**2, 0.925)},
}


def summary(errors: np.ndarray, foretold: np.ndarray, at_foretold: np.ndarray) -> list[str]:
    """From the signed errors by seed, level and θ, and at the first level at the bootstrap's points."""
    unsafe = np.sum(errors < 100 * (safety_bound(LEVELS) - LEVELS)[:, None], axis=0).max()
    spreads = [f"{np.sqrt(np.mean(np.square(each))):.1f}" for each in (at_foretold, 100 * foretold)]
    return [averaged(np.abs(errors[:, 0]).mean(axis=1), 2), *spreads, f"{unsafe} of {len(errors)}"]


def one_parameter(problem: Problem, rows: int, seeds: int, cheap: Waldo | None) -> list[str]:
    errors, foretold, true = [], [], []
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        sample = problem.simulate(rows, seed)
        waldo = Waldo.calibrate(*sample, problem.bounds, start_from=cheap)
        errors.append([problem.errors(partial(waldo.critical_values, level=each), each) for each in LEVELS])
        precision = waldo.precision(*sample)
        foretold.extend(precision.standard_error)
        true.extend(np.interp(np.ravel(precision.theta), problem.points, errors[-1][0]))
    return summary(np.array(errors), np.array(foretold), np.array(true))


def one(seeds: int) -> None:
    for name, laws in CHEAP_LAWS.items():
        problem = PROBLEMS[name]
        print(f"{name}: {HEADER}")
        for rows in (ROWS, 2 * ROWS, 4 * ROWS):
            print(f"{rows:,} alone", "", *one_parameter(problem, rows, seeds, None), sep=" | ", flush=True)
        for fault, law in laws.items():
            design = (lambda u: 100**u) if problem is TWO_DECADES else None
            simulator = replace(problem, law=law, predictor=problem.predict, design=design)
            cheap = Waldo.calibrate(*simulator.simulate(CHEAP_ROWS, 0), problem.bounds)
            off = problem.errors(cheap.critical_values, LEVELS[0])
            cells = f"{np.abs(off).mean():.1f} / {off.min():.0f}", *one_parameter(problem, ROWS, seeds, cheap)
            print(f"{ROWS:,}, cheap: {fault}", *cells, sep=" | ", flush=True)


def deviation(theta: np.ndarray) -> np.ndarray:
    """Of the noise in each of three parameters from 0 to 10. The prediction is the data, with variance 1."""
    return np.exp(0.2 * np.sin(theta[:, 0]) + 0.2 * np.cos(theta[:, 1] * theta[:, 2] / 15))


def simulate(theta: np.ndarray, rng: np.random.Generator, scale: np.ndarray | float = 1) -> tuple:
    mean = rng.normal(theta, (scale * deviation(theta))[:, None])
    return theta, mean, np.tile(np.eye(3), (len(theta), 1, 1))


def excess(waldo: Waldo, theta: np.ndarray, level: float) -> np.ndarray:
    return 100 * (stats.chi2.cdf(waldo.critical_values(theta, level) / deviation(theta) ** 2, 3) - level)


def several(seeds: int) -> None:
    bounds, rng = [(0, 10)] * 3, np.random.default_rng(0)
    grid, theta = grid_points([np.linspace(0, 10, 13)] * 3), rng.uniform(0, 10, (CHEAP_ROWS, 3))
    scales = {"noise 4% too small": 0.96, "15% too small for θ1 < 3": np.where(theta[:, 0] < 3, 0.85, 1)}
    cases: dict = {f"{rows:,} alone": (rows, None) for rows in (ROWS, 4 * ROWS)}
    for fault, scale in scales.items():
        cases[f"{ROWS:,}, cheap: {fault}"] = ROWS, Waldo.calibrate(*simulate(theta, rng, scale), bounds)
    print(f"three parameters: {HEADER}")
    for name, (rows, cheap) in cases.items():
        errors, foretold, true = [], [], []
        for rng in map(np.random.default_rng, range(FIRST_SEED, FIRST_SEED + -(-seeds // 5))):
            sample = simulate(rng.uniform(0, 10, (rows, 3)), rng)
            waldo = Waldo.calibrate(*sample, bounds, start_from=cheap)
            errors.append([excess(waldo, grid, level) for level in LEVELS])
            precision = waldo.precision(*sample)
            foretold.append(precision.standard_error)
            true.append(excess(waldo, np.array(precision.theta), LEVELS[0]))
        off = excess(cheap, grid, LEVELS[0]) if cheap else None
        alone = "" if off is None else f"{np.abs(off).mean():.1f} / {off.min():.0f}"
        print(name, alone, *summary(*map(np.array, (errors, foretold, true))), sep=" | ", flush=True)


if __name__ == "__main__":
    tables = {"one": one, "several": several}
    for table in sys.argv[2:] or tables:
        tables[table](int(sys.argv[1]) if len(sys.argv) > 1 else 20)
