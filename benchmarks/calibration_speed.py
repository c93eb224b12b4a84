"""CPU time and exact coverage error at 68.3% of each way to calibrate, side by side on the Gaussian problem.

    OMP_NUM_THREADS=1 python benchmarks/calibration_speed.py [SEEDS]

The paper's recipe is run as published, with scikit-learn alone. It takes about a minute for each seed.
"""

import resource
import sys
import time
from collections.abc import Callable

import lightgbm  # noqa: F401  Imported here so that no timing includes it.
import numpy as np
from calibration_problems import GAUSSIAN, PAPER_ROWS, averaged
from sklearn.ensemble import GradientBoostingRegressor

from calibray import Waldo

LEVEL = 0.683


def paper(theta: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> Callable:
    stumps = GradientBoostingRegressor(loss="quantile", alpha=LEVEL, n_estimators=1000, max_depth=1)
    stumps.fit(theta[:, None], (mean - theta) ** 2 / variance)
    return lambda points: stumps.predict(points[:, None])


def boosted(*rows: np.ndarray) -> Callable:
    return Waldo.calibrate(*rows, GAUSSIAN.bounds, method="lightgbm", levels=[LEVEL]).critical_values


def adaptive(*rows: np.ndarray) -> Callable:
    return Waldo.calibrate(*rows, GAUSSIAN.bounds).critical_values


def measure(fit: Callable, rows: int, seed: int) -> tuple[float, float, float]:
    """CPU seconds, mean error and worst error."""
    sample = GAUSSIAN.simulate(rows, 1000 + seed)
    start = time.process_time()
    critical_values = fit(*sample)
    seconds = time.process_time() - start
    errors = np.abs(GAUSSIAN.errors(critical_values, LEVEL))
    return seconds, errors.mean(), errors.max()


def main(seeds: int) -> None:
    fits = {"paper, one level": paper, "lightgbm, one level": boosted, "adaptive, all levels": adaptive}
    results = np.array([[measure(fit, PAPER_ROWS, seed) for fit in fits.values()] for seed in range(seeds)])
    print("method | seconds | mean error | worst error | times faster")
    for name, (seconds, mean, worst) in zip(fits, results.transpose(1, 2, 0), strict=True):
        columns = (
            averaged(seconds, 2),
            averaged(mean, 2),
            averaged(worst, 1),
            averaged(results[:, 0, 0] / seconds, 0),
        )
        print(name, *columns, sep=" | ")
    for rows in (1000, 10_000, 100_000, 1_000_000, 10_000_000):
        seconds, mean, worst = measure(adaptive, rows, 0)
        print(f"adaptive, {rows:,} rows: {seconds:.2f} s, errors {mean:.2f} and {worst:.1f}", flush=True)
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 3)
