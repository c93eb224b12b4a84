"""Coverage with several parameters, on a grid of corners, faces, edges, points just inside, and the interior.

    python benchmarks/several_accuracy.py [--seeds N] [--rows N]... [PROBLEM]...

Each point has 20,000 toys, which fix its coverage to ±0.33 points at 68.3% and ±0.15 at 95%.

- lowest: the lowest coverage on the grid, as the median over seeds.
- inside: the mean of |coverage − level| over the interior points.
- unsafe: the most seeds that break the safety bound at any one point.
- foretold: the root mean square error over the grid's interior that `precision` gives, over the true one.
"""

import argparse
import time

import numpy as np
import torch  # noqa: F401  Imported here so that no timing includes it.
from calibration_problems import averaged
from several_features import PROBLEMS
from several_problems import Problem

from calibray import Neyman
from calibray.inference.critical_values.protocol import rows_for, safety_bound

LEVELS = (0.683, 0.95, 0.99)
# The constants were chosen on other seeds.
FIRST_SEED = 3000


def measure(problem: Problem, rows: int, seeds: int) -> list[str]:
    (points, kinds), levels = problem.grid, [level for level in LEVELS if rows >= rows_for(level)]
    coverages, seconds, foretold = [], [], []
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        sample = problem.sample(seed, rows)
        start = time.process_time()
        neyman = Neyman.calibrate(problem.statistic, *sample, problem.space.parameters, seed=seed)
        seconds.append(time.process_time() - start)
        coverages.append([problem.coverage(neyman.critical_values(points, level)) for level in levels])
        precision = neyman.precision(*sample)
        is_inside = np.all(np.abs(problem.space.to_unit(np.array(precision.theta)) - 0.5) <= 0.4, axis=1)
        foretold.append(np.mean(np.square(precision.standard_error)[is_inside]))
    cells, by_level = [f"{np.median(seconds):.1f} s"], np.transpose(coverages, (1, 0, 2))
    for level, coverage in zip(levels, by_level, strict=True):
        inside = averaged(np.abs(coverage - 100 * level)[:, kinds == "inside"].mean(axis=1), 2)
        unsafe = np.sum(coverage < 100 * safety_bound(np.array(level)), axis=0).max()
        cells.append(f"lowest {np.median(coverage.min(axis=1)):.1f}, inside {inside}, unsafe {unsafe}")
    true = np.mean((by_level[0][:, kinds == "inside"] / 100 - levels[0]) ** 2)
    in_corners = np.median(by_level[0][:, kinds == "corners"])
    return [*cells, f"corners {in_corners:.0f}", f"foretold {np.sqrt(np.mean(foretold) / true):.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="PROBLEM")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rows", type=int, action="append")
    options = parser.parse_args()
    print(f"{options.seeds} seeds: problem | rows | CPU time | at each of {LEVELS} | at the first")
    for name in options.names or PROBLEMS:
        problem = PROBLEMS[name]
        for rows in options.rows or [problem.rows]:
            print(name, f"{rows:,}", *measure(problem, rows, options.seeds), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
