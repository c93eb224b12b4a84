"""A search for regions of any shape: one half of T″ learns where sets miss, and the other half tests it.

Given the first half, the regions are fixed and the second half's misses are independent of them. So the
test is exact however badly a learner overfits.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from calibray.inference.diagnostics.search.fine_learners import MOST_FOR_NEIGHBOURS, neighbours, strips
from calibray.inference.diagnostics.search.learners import ball, sheet, trees
from calibray.inference.diagnostics.search.windows import Place, ScanWindows, nested
from calibray.inference.diagnostics.trials import Trials
from calibray.inference.space import Space

LEARNERS = trees, ball, sheet, strips, neighbours
SEARCHES = 2 * len(LEARNERS)
# A learner sees at least and at most this many misses, and as many covered rows.
FEWEST_ROWS, MOST_ROWS = 10, 50_000
# A parameter goes into a region's description if it spreads less than this, against all the rows.
NARROWED = 0.7


def learned(trials: Trials) -> Iterator[ScanWindows]:
    """For each half and learner, the rows that the other half finds most likely to be missed."""
    rng = np.random.default_rng(0)
    # Rows at one θ stay together, so the halves depend on θ alone.
    half = (rng.permutation(trials.point[-1] + 1) % 2)[trials.point]
    # Rounding keeps the units of θ from deciding between equally near rows of a grid.
    points = (2 * trials.unit - 1).round(9)
    for side in (0, 1):
        by_outcome = [np.flatnonzero((half != side) & (trials.missed == each)) for each in (False, True)]
        tested = np.flatnonzero(half == side)
        if min(map(len, by_outcome)) < FEWEST_ROWS or not len(tested):
            continue
        seen = np.concatenate([rng.permutation(each)[:MOST_ROWS] for each in by_outcome])
        for learner in LEARNERS:
            if learner is neighbours and len(trials.space) > MOST_FOR_NEIGHBOURS:
                continue
            score = learner(points[seen], trials.missed[seen], rng)
            _, rank = np.unique(-score(points[tested]), return_inverse=True)
            counts = np.stack([np.bincount(rank), np.bincount(rank, trials.missed[tested]).astype(int)])
            yield nested(counts[:, None], partial(_place, trials, tested, rank))


def _place(trials: Trials, tested: np.ndarray, rank: np.ndarray, _: int, last: int) -> Place:
    rows, space = tested[rank <= last], trials.space
    bulk, whole = (np.quantile(unit, [0.05, 0.95], axis=0) for unit in (trials.unit[rows], trials.unit))
    narrowed = np.flatnonzero(np.ptp(bulk, axis=0) < NARROWED * np.ptp(whole, axis=0))
    if len(narrowed):
        spans = np.quantile(trials.theta[rows][:, narrowed], [0.05, 0.95], axis=0, method="nearest").T
        where = f"mostly with {Space(tuple(space.parameters[axis] for axis in narrowed)).describe(spans)}"
    else:
        typical = np.linalg.norm(trials.unit[rows] - trials.unit[rows].mean(axis=0), axis=1).argmin()
        where = f"running through {space.describe(trials.hull(rows[[typical]]))}"
    return trials.hull(rows), f"a region learned from other rows, {where}"
