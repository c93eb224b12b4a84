"""The exact coverage error of the default critical values, by problem, level and size of T′.

    python benchmarks/calibration_accuracy.py [SEEDS]

Errors are |coverage − level| in percentage points over 201 values of θ from bound to bound. Each seed gives a
mean and a worst error, and the table has their averages with standard errors.
"""

import sys
from functools import partial

import numpy as np
from calibration_problems import COUNTING, GAUSSIAN, PAPER_ROWS, PROBLEMS, Problem, averaged

from calibray import Waldo

LEVELS = (0.683, 0.9, 0.95)
# The method's constants were chosen on other seeds.
FIRST_SEED = 1000


def calibrations(problem: Problem, rows: int, seeds: int) -> list[Waldo]:
    draws = (problem.simulate(rows, FIRST_SEED + seed) for seed in range(seeds))
    return [Waldo.calibrate(*draw, bounds=problem.bounds) for draw in draws]


def errors(problem: Problem, waldos: list[Waldo], level: float) -> np.ndarray:
    return np.array([problem.errors(partial(waldo.critical_values, level=level), level) for waldo in waldos])


def mean_and_worst(signed: np.ndarray) -> str:
    return f"{averaged(np.abs(signed).mean(axis=1), 2)} / {averaged(np.abs(signed).max(axis=1), 1)}"


def counting_shortfall(waldo: Waldo, level: float) -> float:
    """The worst undercoverage of the sets themselves, on a grid fine enough to see a saw-tooth."""
    counts, theta = np.arange(60), COUNTING.spaced(15_001)
    pieces = waldo.confidence_sets(*COUNTING.predict(counts), level).pieces
    inside = [
        sum((low <= theta) & (theta <= high) for low, high in row) * np.ones(len(theta)) for row in pieces
    ]
    return 100 * (level - np.sum(COUNTING.law(theta).pmf(counts[:, None]) * inside, axis=0).min())


def main(seeds: int) -> None:
    print(f"{PAPER_ROWS:,} rows, {seeds} seeds: mean / worst error at {LEVELS}")
    for name, problem in PROBLEMS.items():
        waldos = calibrations(problem, PAPER_ROWS, seeds)
        print(
            name, *(mean_and_worst(errors(problem, waldos, level)) for level in LEVELS), sep=" | ", flush=True
        )

    waldos = calibrations(COUNTING, PAPER_ROWS, seeds)
    for level in LEVELS:
        shortfalls = [counting_shortfall(waldo, level) for waldo in waldos]
        print(f"counting at {level}: undercovers by {averaged(shortfalls, 1)}, {max(shortfalls):.1f} at most")

    print("gaussian at 0.683: rows | mean / worst | worst undercoverage | root mean square | bootstrap's")
    for rows in (300, 1200, 10_000, PAPER_ROWS):
        waldos = calibrations(GAUSSIAN, rows, seeds)
        signed = errors(GAUSSIAN, waldos, 0.683)
        bootstrap = 100 * np.array(waldos[0].precision(*GAUSSIAN.simulate(rows, FIRST_SEED)).standard_error)
        spreads = (f"{np.sqrt(np.mean(values**2)):.2f}" for values in (signed, bootstrap))
        print(rows, mean_and_worst(signed), averaged(-signed.min(axis=1), 1), *spreads, sep=" | ")
    for level in (0.99, 0.9973):
        print(f"gaussian at {level}, {PAPER_ROWS:,} rows: {mean_and_worst(errors(GAUSSIAN, waldos, level))}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
