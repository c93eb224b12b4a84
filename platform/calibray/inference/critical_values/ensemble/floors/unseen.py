"""Floors at the nodes that no row speaks for.

Those are near a bound that hardly a row comes near, where predictions pile up, and between the values of a
coarse grid, to which a predictor that was trained on it snaps. The statistic can be tested there at no cost.
So the group is the nearest rows, each moved to the node: their residuals are those of τ(Dᵢ, θ₀).
"""

import numpy as np

from calibray.inference.critical_values.ensemble.basis import is_grid
from calibray.inference.critical_values.ensemble.floors.evidence import Evidence
from calibray.inference.critical_values.ensemble.floors.model import Floors

# A node is judged by the nearest rows, and by more of them if they tie.
FEWEST_ROWS, MOST_ROWS = 16, 1000
# Where data is very sharp, the nearest rows are thousands of spreads from a bound, and would swamp its sets.
MOST_AT_A_BOUND = 5.0


def add_unseen(evidence: Evidence, rng: np.random.Generator) -> None:
    """One floor for each parameter, whose score is the number of the node."""
    sample, axes = evidence.sample, evidence.fit.networks.axes
    for axis, nodes in enumerate(axes):
        if sample.space.parameters[axis].values:
            continue
        shuffled = rng.permutation(len(sample.theta))
        order = shuffled[np.argsort(sample.theta[shuffled, axis], kind="stable")]
        theta = sample.theta[order, axis]
        if is_grid(theta):
            is_unseen, most = ~np.isin(nodes, theta), np.inf
        else:
            is_unseen, most = (
                (nodes < theta[FEWEST_ROWS]) | (nodes > theta[-1 - FEWEST_ROWS]),
                MOST_AT_A_BOUND,
            )
        rises = np.zeros((len(nodes), len(evidence.levels)))
        for node in np.flatnonzero(is_unseen):
            rows = order[_nearest(theta, nodes[node])]
            rises[node] = _rises(evidence, rows, axis, nodes[node]).clip(max=most)
        terms = np.concatenate([np.arange(len(each)) * (j == axis) for j, each in enumerate(axes)])
        evidence.add(Floors.one(terms, 0 * evidence.levels, np.arange(len(nodes)), rises))


def _nearest(theta: np.ndarray, node: float) -> np.ndarray:
    """Positions in the ascending `theta`."""
    middle = np.searchsorted(theta, node)
    distances = np.abs(theta[max(middle - FEWEST_ROWS, 0) : middle + FEWEST_ROWS] - node)
    # The slack keeps both ends of a cell for its middle, whatever the rounding.
    reach = 1.001 * np.sort(distances)[FEWEST_ROWS - 1]
    first, end = np.searchsorted(theta, node - reach), np.searchsorted(theta, node + reach, "right")
    return np.linspace(first, end - 1, min(end - first, MOST_ROWS)).astype(int)


def _rises(evidence: Evidence, rows: np.ndarray, axis: int, node: float) -> np.ndarray:
    """Zero if the move hardly changes the statistic, for then the networks' fit reaches the node."""
    sample, tested = evidence.sample, evidence.sample.theta[rows]
    tested[:, axis] = node
    moved = sample.stabiliser.apply(sample.statistic_at(rows, tested))
    shift = np.mean((moved - sample.response[rows]).clip(-MOST_AT_A_BOUND, MOST_AT_A_BOUND))
    if shift <= evidence.constants.unseen_shift / np.sqrt(len(sample.space)):
        return 0 * evidence.levels
    # The rows differ in the other parameters, and the rise must serve where the fit is lowest.
    return evidence.rises(moved - evidence.fit.networks.quantiles(tested).mean(axis=0).min(axis=1)[:, None])
