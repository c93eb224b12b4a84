"""How often a diagnosis gives each verdict, and how long it takes, for boxes whose coverage is known.

python benchmarks/calibration_diagnostics.py [WORDS]

WORDS keeps the cases whose name holds them. All of them take about eight minutes.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from calibray import diagnose_intervals

Place = Callable[[np.ndarray, np.random.Generator], np.ndarray]
"""A number for each θ in the unit cube. A fault lies where it is lowest."""


def stretch(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return abs(theta[:, -1] - rng.uniform(0.05, 0.95))


def corner(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return abs(theta - rng.integers(2, size=theta.shape[1])).max(axis=1)


def cube(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return abs(theta - rng.uniform(0.25, 0.75, theta.shape[1])).max(axis=1)


def ball(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.linalg.norm(theta - rng.uniform(0.25, 0.75, theta.shape[1]), axis=1)


def oblique_cap(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (theta - 0.5) @ rng.normal(size=theta.shape[1])


def oblique_sheet(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return abs(oblique_cap(theta, rng))


def ridge(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return abs(theta[:, 0] - theta[:, -1])


def ring(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return abs(np.linalg.norm(theta - rng.uniform(0.35, 0.65, theta.shape[1]), axis=1) - 0.3)


def checkerboard(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.sin(30 * np.pi * theta + rng.uniform(0, np.pi, theta.shape[1])).prod(axis=1)


@dataclass(frozen=True)
class Case:
    """Coverage is `elsewhere`, or else the level, but for the `share` of the rows at a random `place`."""

    name: str
    trials: int
    parameters: int = 1
    rows: int = 25_000
    level: float = 0.683
    elsewhere: float | None = None
    place: Place = stretch
    share: float = 0
    there: float = 0

    def trial(self, rng: np.random.Generator) -> tuple[str, float]:
        theta = rng.random((self.rows, self.parameters))
        distance = self.place(theta, rng)
        is_faulty = distance < np.quantile(distance, self.share)
        covered = rng.random(self.rows) < np.where(is_faulty, self.there, self.elsewhere or self.level)
        lower = np.where(covered[:, None], theta - 0.1, theta + 0.1)
        start = time.process_time()
        verdict = diagnose_intervals(
            theta, lower, lower + 0.2, [(0, 1)] * self.parameters, self.level
        ).verdict
        return verdict, time.process_time() - start


CASES = [
    Case("correct", 400),
    Case("1 point low everywhere", 400, elsewhere=0.673),
    Case("5 points low over a tenth", 400, share=0.1, there=0.633),
    Case("30 rows in a row never covered", 50, share=30 / 25_000),
    Case("correct", 50, rows=200_000, level=0.9973),
    Case("a fifth more misses everywhere", 700, rows=200_000, level=0.9973, elsewhere=1 - 1.2 * 0.0027),
    Case("twice the misses over a tenth", 50, rows=200_000, level=0.9973, share=0.1, there=1 - 2 * 0.0027),
    Case("a fifth more misses everywhere", 100, rows=200_000, level=0.99994, elsewhere=1 - 1.2 * 6e-5),
    Case("correct", 20, 2),
    Case("1 point low everywhere", 100, 2, elsewhere=0.673),
    Case("5 points low in a square, a tenth of the area", 40, 2, place=cube, share=0.1, there=0.633),
    Case("1 point low everywhere", 30, 4, elsewhere=0.673),
    Case("25 rows in a corner never covered", 10, 4, place=corner, share=0.001),
    Case("correct", 10, 10),
    Case("1 point low everywhere", 80, 10, elsewhere=0.673),
    Case("5 points low over a tenth of one parameter", 10, 10, share=0.1, there=0.633),
    Case("25 rows in a corner never covered", 10, 10, place=corner, share=0.001),
    Case("30% in an oblique cap of 1% of the rows", 10, 10, place=oblique_cap, share=0.01, there=0.3),
    Case("30% in an inner ball of 2% of the rows", 10, 10, place=ball, share=0.02, there=0.3),
    Case("0% in an inner ball of 1% of the rows", 10, 10, place=ball, share=0.01),
    Case("0% in an oblique sheet of 3% of the rows", 10, 10, place=oblique_sheet, share=0.03),
    Case("47% on a diagonal ridge of 2% of the rows", 20, 2, place=ridge, share=0.02, there=0.47),
    Case("0% on a ring of 1.1% of the rows", 20, 2, place=ring, share=0.011),
    Case(
        "45% and 92% in a 30 × 30 checkerboard",
        20,
        2,
        elsewhere=0.92,
        place=checkerboard,
        share=0.5,
        there=0.45,
    ),
    Case("47% on a diagonal ridge of 2% of the rows", 10, 10, place=ridge, share=0.02, there=0.47),
]


def main(words: str) -> None:
    print("| parameters | rows | level | true coverage | trials | pass | inconclusive | fail | CPU s |")
    print("|---" * 9 + "|")
    for seed, case in enumerate(CASES):
        if words not in case.name:
            continue
        rng, count = np.random.default_rng(seed), case.trials
        verdicts, seconds = zip(*(case.trial(rng) for _ in range(count)), strict=True)
        shares = [Counter(verdicts)[verdict] / count for verdict in ("pass", "inconclusive", "fail")]
        cells = [
            f"{100 * p:.1f} ± {100 * np.sqrt(p * (1 - p) / count):.1f}%" if 0 < p < 1 else f"{p:.0%}"
            for p in shares
        ]
        row = case.parameters, f"{case.rows:,}", f"{100 * case.level:g}%", case.name, count, *cells
        print("|", " | ".join(map(str, row)), f"| {np.median(seconds):.2f} |", flush=True)


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]))
