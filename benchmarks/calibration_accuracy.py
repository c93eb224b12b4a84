"""The exact coverage error of the default critical values, by problem, level and size of T′.

    python benchmarks/calibration_accuracy.py [SEEDS [plenty] [safety] [bootstrap]]

Errors are |coverage − level| in percentage points over 201 values of θ from bound to bound. Each seed gives a
mean and a worst error, and the table has their averages with standard errors. `safety` counts the seeds
that break the safety bound with few rows, and `bootstrap` compares the foretold error with the true one.
"""

import itertools
import sys
from contextlib import suppress
from functools import partial

import numpy as np
from calibration_problems import (
    COUNTING,
    GAUSSIAN,
    HARD_PROBLEMS,
    JAGGED,
    PAPER_ROWS,
    PROBLEMS,
    Problem,
    averaged,
)

from calibray import InputError, Waldo
from calibray.inference.critical_values.protocol import rows_for, safety_bound

LEVELS = (0.683, 0.9, 0.95)
SAFETY_LEVELS = (*LEVELS, 0.99, 0.9973)
SMALL_SIZES = (50, 300, 1200, 10_000)
# The method's constants were chosen on other seeds.
FIRST_SEED = 1000


def calibrations(problem: Problem, rows: int, seeds: int) -> list[Waldo]:
    """Of the first samples that are not refused for a gap."""
    waldos = []
    for seed in itertools.count(FIRST_SEED):
        with suppress(InputError):
            waldos.append(Waldo.calibrate(*problem.simulate(rows, seed), bounds=problem.bounds))
        if len(waldos) == seeds:
            break
    return waldos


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


def plenty(seeds: int) -> None:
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

    waldos = calibrations(GAUSSIAN, PAPER_ROWS, seeds)
    for level in (0.99, 0.9973):
        print(f"gaussian at {level}, {PAPER_ROWS:,} rows: {mean_and_worst(errors(GAUSSIAN, waldos, level))}")


def safety(seeds: int) -> None:
    print(f"rows | seeds | at {SAFETY_LEVELS}: mean excess / most breaches at one θ / their share, %")
    for name, problem in (PROBLEMS | HARD_PROBLEMS).items():
        for rows in SMALL_SIZES:
            waldos, cells = calibrations(problem, rows, -(-seeds // 4) if name in JAGGED else seeds), []
            for level in (each for each in SAFETY_LEVELS if rows >= rows_for(each)):
                signed = errors(problem, waldos, level)
                breaks = level + signed / 100 < safety_bound(np.array(level))
                cells.append(f"{signed.mean():.1f} / {breaks.sum(axis=0).max()} / {100 * breaks.mean():.2f}")
            print(name, rows, len(waldos), *cells, sep=" | ", flush=True)


def bootstrap(seeds: int) -> None:
    print("gaussian at 0.683: rows | mean / worst | worst undercoverage | rms | bootstrap's | band holds")
    for rows in (*SMALL_SIZES[1:], PAPER_ROWS):
        waldos = calibrations(GAUSSIAN, rows, seeds)
        signed = errors(GAUSSIAN, waldos, 0.683)
        draws = (GAUSSIAN.simulate(rows, FIRST_SEED + seed) for seed in range(seeds))
        precisions = [waldo.precision(*draw) for waldo, draw in zip(waldos, draws, strict=True)]
        foretold, bands = 100 * np.array([[each.standard_error, each.band] for each in precisions]).swapaxes(
            0, 1
        )
        # The bootstrap's points are every fifth.
        spreads = (f"{np.sqrt(np.mean(values**2)):.2f}" for values in (signed[:, ::5], foretold))
        held = f"{np.all(np.abs(signed[:, ::5]) <= bands, axis=1).sum()} of {seeds}"
        print(rows, mean_and_worst(signed), averaged(-signed.min(axis=1), 1), *spreads, held, sep=" | ")


if __name__ == "__main__":
    tables = {"plenty": plenty, "safety": safety, "bootstrap": bootstrap}
    for table in sys.argv[2:] or tables:
        tables[table](int(sys.argv[1]) if len(sys.argv) > 1 else 10)
