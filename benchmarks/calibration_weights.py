"""Weighted, repeated and related rows: the exact coverage of a calibration, and the diagnosis's false alarms.

    python benchmarks/calibration_weights.py [SEEDS [coverage] [verdicts] [ROWS]]

In every case the population has θ in (0, 10) and x ~ N(θ, 1), and the prediction is x with a variance of 1.
The rows are drawn in some other way, and their weights and groups make up for it.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from calibration_problems import averaged
from scipy import stats

from calibray import Waldo, diagnose_intervals
from calibray.inference.critical_values.protocol import rows_for, safety_bound
from calibray.inference.diagnostics.standard import Standard

LEVELS = (0.683, 0.95, 0.9973)
POINTS = np.linspace(0, 10, 101)
FIRST_SEED = 1000


class Table(NamedTuple):
    theta: np.ndarray
    noise: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None


def plain(rng: np.random.Generator, rows: int) -> Table:
    return Table(rng.uniform(0, 10, rows), rng.normal(size=rows))


def mixed(rng: np.random.Generator, rows: int, deviation: float, share: float, weight: float) -> Table:
    """A share of the rows has other noise, and the weights that make the sum of both kinds the population."""
    theta, noise = plain(rng, rows)[:2]
    is_other = rng.random(rows) < share
    noise[is_other] *= deviation
    ratio = stats.norm.pdf(noise, scale=deviation) / stats.norm.pdf(noise)
    return Table(
        theta,
        noise,
        np.where(is_other, weight, 1 - weight * share * ratio) / np.where(is_other, 1, 1 - share),
    )


def reweighted(rng: np.random.Generator, rows: int, deviation: float) -> Table:
    theta, noise = rng.uniform(0, 10, rows), rng.normal(0, deviation, rows)
    return Table(theta, noise, stats.norm.pdf(noise) / stats.norm.pdf(noise, scale=deviation))


def lognormal(rng: np.random.Generator, rows: int) -> Table:
    """The noise is drawn around −1."""
    theta, noise = rng.uniform(0, 10, rows), rng.normal(-1, 1, rows)
    return Table(theta, noise, np.exp(noise))


def rare_and_heavy(rng: np.random.Generator, rows: int) -> Table:
    """Rows beyond 1.5 standard deviations are kept once in thirty times."""
    theta, noise = plain(rng, rows)[:2]
    is_far = np.abs(noise) > 1.5
    kept = ~is_far | (rng.random(rows) < 1 / 30)
    return Table(theta[kept], noise[kept], np.where(is_far, 30.0, 1)[kept])


def with_spectrum(table: Table, spectrum: Callable) -> Table:
    return table._replace(weights=spectrum(table.theta) * (1 if table.weights is None else table.weights))


def repeated(rng: np.random.Generator, rows: int, times: Callable) -> Table:
    theta, noise = plain(rng, rows)[:2]
    counts = times(theta)
    return Table(theta.repeat(counts), noise.repeat(counts))


def related(rng: np.random.Generator, rows: int, correlation: float, blur: float = 0) -> Table:
    """Sets of five. Those whose θ is blurred need their groups."""
    theta, shared = (each.repeat(5) for each in plain(rng, rows // 5)[:2])
    noise = correlation**0.5 * shared + (1 - correlation) ** 0.5 * rng.normal(size=len(theta))
    theta = np.abs(theta - blur * rng.random(len(theta)))
    return Table(theta, noise, None, np.arange(len(theta)) // 5 if blur else None)


CASES = {
    "plain": plain,
    "drawn 1.5 times too wide": lambda rng, rows: reweighted(rng, rows, 1.5),
    "drawn 0.85 times as wide": lambda rng, rows: reweighted(rng, rows, 0.85),
    "log-normal weights": lognormal,
    "rare weights of 30": rare_and_heavy,
    "a fifth negative": lambda rng, rows: mixed(rng, rows, 0.6, 0.2, -1),
    "weights over nine decades of θ": lambda rng, rows: with_spectrum(
        lognormal(rng, rows), lambda t: np.exp(-2 * t)
    ),
    "slices of θ, 30 times apart": lambda rng, rows: with_spectrum(
        reweighted(rng, rows, 1.5), lambda t: 30 ** -(t // 2.5)
    ),
    "bootstrap resample": lambda rng, rows: repeated(rng, rows, lambda t: rng.poisson(1, len(t))),
    "top fifth of θ five times": lambda rng, rows: repeated(rng, rows, lambda t: np.where(t > 8, 5, 1)),
    "sets at one θ, ρ = 0.5": lambda rng, rows: related(rng, rows, 0.5),
    "near copies in groups": lambda rng, rows: related(rng, rows, 0.999, 0.01),
}


def tables(case: Callable, rows: int, seeds: int) -> list[Table]:
    return [case(np.random.default_rng(FIRST_SEED + seed), rows) for seed in range(seeds)]


def coverage(rows: int, seeds: int) -> None:
    print(f"{rows:,} rows: effective | at {LEVELS}: mean excess / worst error / most breaches at one θ")
    for name, case in CASES.items():
        waldos = [
            Waldo.calibrate(
                theta, theta + noise, np.ones(len(theta)), (0, 10), weights=weights, groups=groups
            )
            for theta, noise, weights, groups in tables(case, rows, seeds)
        ]
        effective, cells = [each.settings.effective_rows for each in waldos], []
        for level in (each for each in LEVELS if rows_for(each) <= min(effective)):
            covered = stats.chi2.cdf([each.critical_values(POINTS, level) for each in waldos], 1)
            errors, breaches = (
                100 * (covered - level),
                np.sum(covered < safety_bound(np.array(level)), axis=0),
            )
            worst = np.abs(errors).max(axis=1).mean()
            cells.append(f"{averaged(errors.mean(axis=1), 2)} / {worst:.1f} / {breaches.max()}")
        print(name, f"{np.mean(effective):,.0f}", *cells, sep=" | ", flush=True)


def verdicts(rows: int, seeds: int) -> None:
    print(f"{rows:,} rows: of {seeds}, those that fail at the edge of the tolerance at {LEVELS}")
    for name, case in CASES.items():
        failed = np.zeros(len(LEVELS), int)
        for theta, noise, weights, groups in tables(case, rows, seeds):
            for column, level in enumerate(LEVELS):
                half = stats.chi.ppf(Standard(level).tolerated, 1)
                ends = theta + noise - half, theta + noise + half
                found = diagnose_intervals(theta, *ends, (0, 10), level, weights=weights, groups=groups)
                failed[column] += found.verdict == "fail"
        print(name, *failed, sep=" | ", flush=True)


if __name__ == "__main__":
    seeds, *words = sys.argv[1:] or ["10"]
    size = next((int(word) for word in words if word.isdigit()), 60_000)
    for table in [each for each in (coverage, verdicts) if each.__name__ in words] or (coverage, verdicts):
        table(size, int(seeds))
