"""Sets that must cover at every value of the nuisance parameters, against the exact worst case.

    python benchmarks/nuisance.py [--seeds N] [PART]...

- student: the critical value of Student's t at 95%, with its unknown scale and five idle parameters as ν.
- exact: 200,000 uniform rows. The lowest exact coverage over 41 values of θ and a grid of ν, for each seed,
  and the sets' mean length over that with exact critical values.
- small: the same, for 10,000 rows that are chosen in rounds, as a job chooses them.
- trust: the on/off problem of Cabezas et al. (2024), with BFF. The mean over a grid of |coverage − that of
  the exact cut-off| is 0.41 points for their TRUST++, and 0.84 for boosting.
- bump: a job for a bump hunt, beside the profile likelihood. See `nuisance_bump.py`.
"""

import argparse
import time
from functools import cache

import numpy as np
from nuisance_problems import PROBLEMS, Biased, OnOff, exact_critical_values
from scipy import stats

from calibray import Neyman, Waldo
from calibray.inference.critical_values.protocol import CriticalSurface
from calibray.inference.sets.construction import invert

LEVELS = (0.683, 0.95)
# The constants were chosen on other seeds.
FIRST_SEED = 3100


def calibrated(problem: Biased | OnOff, rows: int, seed: int, level: float | None = None) -> Neyman:
    """On uniform rows; or, for a `level`, on half as many with some on the bounds, and two planned rounds."""
    space, rng = problem.space, np.random.default_rng(seed)
    points = space.first_points(rows // 2, rng) if level else space.draw(rows, rng)
    data = problem.simulate(points, rng)
    while True:
        theta, nu = points[:, 0], points[:, 1:]
        neyman = Neyman.calibrate(
            problem.statistic,
            theta,
            data,
            space.interest.parameters,
            nuisance=nu,
            nuisance_bounds=space.nuisance,
        )
        if len(points) >= rows:
            return neyman
        precision = neyman.precision(theta, data, level, nuisance=nu)
        more = neyman.plan(theta, data, precision, nuisance=nu).draw(rows // 4, rng)
        points, data = np.vstack([points, more]), np.concatenate([data, problem.simulate(more, rng)])


@cache
def exact(name: str, level: float) -> tuple[np.ndarray, np.ndarray]:
    theta = PROBLEMS[name].space.interest.from_unit(np.linspace(0, 1, 41)[:, None])[:, 0]
    return theta, exact_critical_values(PROBLEMS[name], theta, level)


def against_exact(name: str, rows: int, seeds: range, level: float | None = None) -> None:
    problem, start = PROBLEMS[name], time.process_time()
    fits = [calibrated(problem, rows, seed, level) for seed in seeds]
    cells, rng = [f"{(time.process_time() - start) / len(seeds):.0f} s"], np.random.default_rng(0)
    data = problem.simulate(problem.space.draw(5000, rng), rng)
    for each in LEVELS:
        theta, best = exact(name, each)
        surface = CriticalSurface((theta,), lambda points, best=best: best)
        shortest = invert(problem.statistic, surface, problem.space.interest, data).length.mean()
        lowest = [
            f"{100 * problem.coverage(theta, fit.critical_values(theta, each)).min():.1f}" for fit in fits
        ]
        lengths = [f"{fit.confidence_sets(data, each).length.mean() / shortest:.3f}" for fit in fits]
        cells.append(f"{each:.1%}: lowest {', '.join(lowest)}; length {', '.join(lengths)}")
    print(name, f"{rows:,} rows", *cells, sep=" | ", flush=True)


def student(seeds: range) -> None:
    for draws, seed in zip((3, 5, 10), seeds.start + np.arange(3), strict=True):
        rng = np.random.default_rng(seed)
        theta, nu = rng.uniform(0, 10, 200_000), rng.uniform(0.5, 2, (200_000, 6))
        x = rng.normal(theta, nu[:, 0], (draws, len(theta)))
        moments = x.mean(axis=0), x.var(axis=0, ddof=1) / draws
        waldo = Waldo.calibrate(theta, *moments, (0, 10), nuisance=nu, nuisance_bounds=[(0.5, 2)] * 6)
        ratios = waldo.critical_values(np.linspace(0, 10, 41), 0.95) ** 0.5 / stats.t.ppf(0.975, draws - 1)
        print(f"student | {draws} draws | over t: {ratios.min():.3f} to {ratios.max():.3f}", flush=True)


def trust(seeds: range) -> None:
    problem, (theta, best) = PROBLEMS["on/off, BFF"], exact("on/off, BFF", 0.95)
    oracle = problem.coverage(theta, best)
    for design, level in ("uniform", None), ("in rounds", 0.95):
        fits = (calibrated(problem, 10_000, seed, level) for seed in range(seeds.start, seeds.start + 10))
        found = np.array([problem.coverage(theta, fit.critical_values(theta, 0.95)) for fit in fits])
        off = 100 * np.abs(found - oracle).mean(axis=(1, 2))
        lowest = 100 * np.median(found.min(axis=(1, 2)))
        print(
            f"trust | {design} | {off.mean():.2f} ± {stats.sem(off):.2f} points | lowest {lowest:.1f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help="a part, or a problem of `exact`")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    seeds = range(FIRST_SEED, FIRST_SEED + options.seeds)
    for part in options.parts or ["student", "exact", "small", "trust", "bump"]:
        if part == "bump":
            from nuisance_bump import bump

            bump()
        elif part in ("student", "trust"):
            (student if part == "student" else trust)(seeds)
        elif part == "small":
            for name in "none of six", "two of six", "detector", "on/off":
                against_exact(name, 10_000, seeds, LEVELS[0])
        else:
            for name in [name for name in PROBLEMS if "BFF" not in name] if part == "exact" else [part]:
                against_exact(name, 200_000, seeds)


if __name__ == "__main__":
    main()
