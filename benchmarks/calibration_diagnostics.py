"""How often a diagnosis gives each verdict on 25,000 rows, for intervals whose coverage is known.

python benchmarks/calibration_diagnostics.py [TRIALS]
"""

import sys
from collections import Counter

import numpy as np

from calibray import diagnose_intervals

ROWS, LEVEL = 25_000, 0.683
# The shortfall in coverage, and the share of the range that has it, at a random place.
CASES = {"correct": (0, 0), "1 point low everywhere": (0.01, 1), "5 points low over a tenth": (0.05, 0.1)}


def verdict(shortfall: float, width: float, rng: np.random.Generator) -> str:
    theta, start = rng.random(ROWS), rng.uniform(0, 1 - width)
    covered = rng.random(ROWS) < LEVEL - shortfall * ((start <= theta) & (theta <= start + width))
    lower = np.where(covered, theta - 0.1, theta + 0.1)
    return diagnose_intervals(theta, lower, lower + 0.2, (0, 1), LEVEL).verdict


def main(trials: int) -> None:
    rng = np.random.default_rng(0)
    for name, case in CASES.items():
        counts = Counter(verdict(*case, rng) for _ in range(trials))
        shares = {verdict: count / trials for verdict, count in sorted(counts.items())}
        print(
            name,
            *(f"{key} {p:.1%} ± {np.sqrt(p * (1 - p) / trials):.1%}" for key, p in shares.items()),
            sep=" | ",
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
