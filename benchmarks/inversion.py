"""The cost of confidence sets, beside lf2i 0.3.1.

    OMP_NUM_THREADS=1 python benchmarks/inversion.py

The comparison needs lf2i in the same environment, and 7 GB of memory. Both get the same critical values.
"""

import sys
import time
from importlib.util import find_spec

import numpy as np
from calibration_problems import GAUSSIAN, PAPER_ROWS, averaged

from calibray import Waldo

OBSERVATIONS, GRID_POINTS, ROUNDS = 24_631, 10_000, 3


class Column:
    """A "regressor" for lf2i whose prediction is a column of its input."""

    def __init__(self, column: int) -> None:
        self.column = column

    def fit(self, X: np.ndarray, y: np.ndarray) -> None:
        """There is nothing to learn."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X[:, self.column]


def beside_lf2i(waldo: Waldo) -> None:
    from lf2i.confidence_regions.neyman_inversion import compute_confidence_regions
    from lf2i.test_statistics import Waldo as Peer

    theta, mean, variance = GAUSSIAN.simulate(OBSERVATIONS, 1)
    grid, samples = GAUSSIAN.spaced(GRID_POINTS)[:, None], np.column_stack([mean, variance])
    peer = Peer(Column(0), poi_dim=1, estimation_method="prediction", cond_variance_estimator=Column(1))
    peer.estimate(theta[:, None], samples)
    critical = waldo.critical_values(grid)
    times = []
    for _ in range(ROUNDS):
        start = time.process_time()
        regions = compute_confidence_regions(
            peer.evaluate(grid, samples, "confidence_sets"), critical, grid, "left", 1
        )
        middle = time.process_time()
        length = waldo.confidence_sets(mean, variance).length
        times.append((middle - start, time.process_time() - middle))
    theirs, ours = np.transpose(times)
    print(f"{OBSERVATIONS:,} sets: lf2i {averaged(theirs, 1)} s, calibray {averaged(ours, 3)} s")
    gap = np.abs(np.array([len(region) for region in regions]) - length / (grid[1, 0] - grid[0, 0])).max()
    print(
        f"{averaged(theirs / ours, 0)} times faster; lengths differ by at most {gap:.1f} steps of lf2i's grid"
    )


if __name__ == "__main__":
    if not find_spec("lf2i"):
        sys.exit("lf2i is not installed: pip install lf2i==0.3.1")
    beside_lf2i(Waldo.calibrate(*GAUSSIAN.simulate(PAPER_ROWS, 0), GAUSSIAN.bounds))
