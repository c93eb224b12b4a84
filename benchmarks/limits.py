"""Limits, bands, significances and Feldman and Cousins's intervals, beside their exact values.

    OMP_NUM_THREADS=1 python benchmarks/limits.py [exact] [unified] [coverage] [toys] [--rows N] [--seeds N]

`limits_problems.py` defines the searches. Coverage is found by integrating over the data.
"""

import argparse
import time
from dataclasses import replace
from functools import partial

import numpy as np
from limits_problems import HARDER, SEARCHES, Search, gaussian
from numpy.typing import ArrayLike

import calibray
from calibray.inference.limits.kept import KeptRows
from calibray.inference.limits.one_sided import OneSided
from calibray.inference.limits.signed import Studentised
from calibray.inference.limits.windows import Surroundings
from calibray.inference.space import Space
from calibray.inference.statistics.waldo import WaldoRoot

# Feldman and Cousins (1998), Tables X and IV, at 90%. For no events, the construction without their patch.
UNIFIED_GAUSSIAN = {-1: (0, 0.81), 0: (0, 1.64), 2: (0.58, 3.64)}
UNIFIED_COUNTS = {0: (0, 0.95), 1: (0, 1.88), 3: (0, 4.42), 6: (0.15, 8.47), 10: (2.63, 13.5)}


def calibrated(search: Search, rows: int, on_bound: float, seed: int) -> OneSided:
    """The part of `Waldo.calibrate` that limits use. Its critical values would take far longer."""
    theta, nu, x = search.rows(rows, on_bound, np.random.default_rng(seed))
    signal = calibray.Parameter("signal", (0, search.high))
    nuisance = [calibray.Parameter("nu", search.nuisance, nuisance=True)] if search.nuisance else []
    signed, space = Studentised(WaldoRoot(), signal), Space((signal, *nuisance))
    kept = KeptRows.of(signed, np.column_stack([theta, nu])[:, : len(space)], data(search, x))
    return OneSided(Surroundings(signed, kept, space), toys=None)


def data(search: Search, x: ArrayLike) -> np.ndarray:
    return WaldoRoot.pack(*search.moments(np.asarray(x, float)), parameters=1)


def exact(rows: int, seeds: int) -> None:
    print("search | rows on the bound | worst error of the limits, % | of the bands, % | CPU s on first use")
    for name, search in SEARCHES.items():
        for on_bound in (0, 0.1):
            x, errors = np.array(search.observed, float), []
            for seed in range(seeds):
                tests, start = calibrated(search, rows, on_bound, seed), time.process_time()
                limits, seconds = tests.limits(data(search, x), 0.95, cls=True), time.process_time() - start
                ratios = limits.observed / search.exact(x), limits.expected / search.exact_bands()
                errors.append([100 * np.abs(each - 1).max() for each in ratios])
            print(name, on_bound, *np.max(errors, axis=0).round(1), f"{seconds:.1f}", sep=" | ", flush=True)


def unified(rows: int, seeds: int) -> None:
    cases = {
        "Gaussian": (lambda x, theta: -((x - theta) ** 2) / 2, SEARCHES["Gaussian"], UNIFIED_GAUSSIAN),
        "counts": (lambda n, theta: n * np.log(theta + 3) - theta, SEARCHES["counts, b = 3"], UNIFIED_COUNTS),
    }
    for name, (log_prob, search, table) in cases.items():
        ratio, errors = calibray.LogProbRatio(log_prob, calibray.Prior.even((0, search.high))), []
        for seed in range(seeds):
            theta, _, x = search.rows(min(rows, 400_000), 0, np.random.default_rng(seed))
            neyman = calibray.Neyman.calibrate(ratio, theta, ratio.pack(x), (0, search.high))
            sets = neyman.confidence_sets(ratio.pack(list(table)), 0.9)
            errors.append(np.abs(np.column_stack([sets.lower, sets.upper]) - list(table.values())).max())
        print(f"Feldman and Cousins, {name}, {len(theta):,} rows: worst error {max(errors):.3f}", flush=True)


def coverage(rows: int, seeds: int) -> None:
    """Of plain limits, which CLs limits are never below. Every other T′ has a tenth on the bound."""

    def plain(search: Search, tests: OneSided, x: np.ndarray) -> np.ndarray:
        return tests.limits(data(search, x), 0.95, cls=False).observed

    print("search | least coverage at 95% | expected CLs limit over the exact one, for each T′")
    for name, search in (SEARCHES | HARDER).items():
        found, ratios = [], []
        for seed in range(seeds):
            tests = calibrated(search, min(rows, 30_000), 0.1 * (seed % 2), seed)
            found.append(search.coverage(partial(plain, search, tests))[1])
            ratios.append(
                tests.limits(data(search, [0]), 0.95, cls=True).expected[2] / search.exact_bands()[2]
            )
        print(name, f"{100 * np.min(found):.1f}", np.round(ratios, 2), sep=" | ", flush=True)


def toys(rows: int, seeds: int) -> None:
    search, rng = gaussian(), np.random.default_rng(1)
    tests = calibrated(search, 20_000, 0.1, 0)
    plan, start = tests.toy_plan(()), time.process_time()
    parts = (plan.summarise(data(search, rng.normal(size=10**6))) for _ in range(100))
    found = replace(tests, toys=sum(parts, next(parts))).significance(data(search, [3, 4, 5, 8]), None)
    print(f"{found.toys:,} toys in {time.process_time() - start:.0f} CPU s")
    print("3, 4, 5 and 8σ read", found.sigma.round(2), "and are floors:", found.is_floor)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (exact, unified, coverage, toys)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    parser.add_argument("--rows", type=int, default=10**7)
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    for part in options.parts or parts:
        parts[part](options.rows, options.seeds)
