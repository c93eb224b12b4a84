"""A search for regions of any shape: one half of T″ learns where sets miss, and the other half tests it.

Given the first half, the regions are fixed and the second half's misses are independent of them. So the
test is exact however badly the learner overfits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from calibray.inference.diagnostics.trials import Trials
from calibray.inference.diagnostics.windows import Place, Windows, nested
from calibray.inference.space import Space

Score = Callable[[np.ndarray], np.ndarray]
"""From points of the cube [−1, 1]ᵖ to numbers that are high where sets miss."""

# A learner sees at least and at most this many misses, and as many covered rows.
FEWEST_ROWS, MOST_ROWS = 10, 50_000
ROWS_AT_ONCE = 100_000
TREES = {"num_iterations": 40, "num_leaves": 12, "learning_rate": 0.15, "min_data_in_leaf": 20, "max_bin": 63}
# A parameter goes into a region's description if it spreads less than this, against all the rows.
NARROWED = 0.7


def learned(trials: Trials) -> Iterator[Windows]:
    """For each half in turn, the rows that the other half finds most likely to be missed."""
    rng = np.random.default_rng(0)
    # Rows at one θ stay together, so the halves depend on θ alone.
    half = (rng.permutation(trials.point[-1] + 1) % 2)[trials.point]
    for side in (0, 1):
        seen = [np.flatnonzero((half != side) & (trials.missed == missed)) for missed in (False, True)]
        tested = np.flatnonzero(half == side)
        if min(map(len, seen)) < FEWEST_ROWS or not len(tested):
            continue
        rows = np.concatenate([rng.permutation(each)[:MOST_ROWS] for each in seen])
        score = _trees(2 * trials.unit[rows] - 1, trials.missed[rows])
        parts = np.array_split(tested, -(-len(tested) // ROWS_AT_ONCE))
        scores = np.concatenate([score(2 * trials.unit[part] - 1) for part in parts])
        _, rank = np.unique(-scores, return_inverse=True)
        counts = np.stack([np.bincount(rank), np.bincount(rank, trials.missed[tested]).astype(int)])
        yield nested(counts[:, None], partial(_place, trials, tested, rank))


def _trees(points: np.ndarray, missed: np.ndarray) -> Score:
    """Boosted trees. They cut only along their inputs, so they also get those of a quadratic fit."""
    import lightgbm

    inputs = _quadratic_inputs(points, missed)
    settings = {"objective": "binary", "num_threads": 1, "deterministic": True, "force_col_wise": True}
    trees = lightgbm.train(TREES | settings | {"verbose": -1}, lightgbm.Dataset(inputs(points), missed))
    return lambda new: np.asarray(trees.predict(inputs(new), raw_score=True, num_threads=1))


def _quadratic_inputs(points: np.ndarray, missed: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """θ, a quadratic fit of the misses, and θ along the fit's slope and its outer principal axes."""
    count = points.shape[1]
    first, second = np.triu_indices(count)
    design = np.column_stack([np.ones(len(points)), points, points[:, first] * points[:, second]])
    fit = np.linalg.lstsq(design.T @ design, design.T @ missed, rcond=1e-10)[0]
    slope, form = fit[1 : count + 1], np.zeros((count, count))
    form[first, second] = fit[count + 1 :]
    directions = np.column_stack([slope, np.linalg.eigh(form + form.T)[1][:, [0, -1]]])
    return lambda new: np.column_stack([new, new @ directions, np.sum((new @ form + slope) * new, axis=1)])


def _place(trials: Trials, tested: np.ndarray, rank: np.ndarray, _: int, last: int) -> Place:
    rows, space = tested[rank <= last], trials.space
    bulk, whole = (np.quantile(unit, [0.05, 0.95], axis=0) for unit in (trials.unit[rows], trials.unit))
    narrowed = np.flatnonzero(np.ptp(bulk, axis=0) < NARROWED * np.ptp(whole, axis=0))
    if len(narrowed):
        spans = np.quantile(trials.theta[rows][:, narrowed], [0.05, 0.95], axis=0, method="nearest").T
        where = "mostly with " + Space(tuple(space.parameters[axis] for axis in narrowed)).describe(spans)
    else:
        where = "that no one parameter marks out, and which holds " + space.describe(
            trials.hull(tested[rank == 0][:1])
        )
    return trials.hull(rows), f"a region learned from other rows, {where}"
