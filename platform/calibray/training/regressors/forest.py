"""A sum of decision trees as plain arrays, and the one code that evaluates it.

The boosters' own readers trust their files, and crash on a child that points astray. A model may come from
anyone, so its trees are checked and evaluated here. That also gives the same prediction, to the bit, in
calibration and in later use, whichever version of the booster is installed then.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from calibray.errors import InputError

ROWS_AT_ONCE = 128


@dataclass(frozen=True)
class Forest:
    """Nodes of all trees together. A row goes to the first child if its feature is at most the threshold.

    Attributes:
        children: `(nodes, 2)`. Children come after their parent, and a leaf is its own child.
        value: of each leaf. A prediction is `baseline` plus a leaf from each of the `roots`.
        is_logarithmic: that sum is the logarithm of the prediction.
        precision: the type to which the booster rounds features.

    >>> nodes = np.zeros(3, int), np.full(3, 0.5), np.array([[1, 2], [1, 1], [2, 2]]), np.arange(3.0)
    >>> Forest(*nodes, roots=np.array([0]), baseline=10.0).predict(np.array([[0.5], [0.6]]))
    array([11., 12.])
    """

    feature: NDArray[np.int64]
    threshold: NDArray[np.float64]
    children: NDArray[np.int64]
    value: NDArray[np.float64]
    roots: NDArray[np.int64]
    baseline: float
    is_logarithmic: bool = False
    precision: type[np.floating] = np.float64

    def __post_init__(self) -> None:
        nodes = len(self.value)
        own = np.arange(nodes)[:, None]
        if not (
            self.feature.shape == self.threshold.shape == self.value.shape == (nodes,)
            and (self.children.shape, self.roots.ndim) == ((nodes, 2), 1)
            and self.feature.dtype == self.children.dtype == self.roots.dtype == np.int64
            and self.threshold.dtype == self.value.dtype == np.float64
            and np.all((own <= self.children) & (self.children < nodes))
            and np.array_equal(*(self.children == own).T)
            and np.all((self.roots >= 0) & (self.roots < nodes))
            and np.all(self.feature >= 0)
        ):
            raise ValueError("its nodes do not form trees")

    def predict(self, x: NDArray) -> NDArray[np.float64]:
        if x.ndim != 2 or self.feature.max(initial=0) >= x.shape[1]:
            raise InputError(f"the model's trees read more features than rows of shape {x.shape[1:]} have")
        rows = np.require(x, self.precision, ["C", "W"])
        total = self.baseline + _sum_leaves(
            rows, self.feature, self.threshold, self.children, self.value, self.roots
        )
        return np.exp(total) if self.is_logarithmic else total


@njit(cache=True)
def _sum_leaves(
    x: NDArray, feature: NDArray, threshold: NDArray, children: NDArray, value: NDArray, roots: NDArray
) -> NDArray[np.float64]:
    """Many rows take each step down a tree together, without a branch, so that their loads overlap."""
    height = np.zeros(len(value), np.int64)
    for node in range(len(value) - 1, -1, -1):
        if children[node, 0] != node:
            height[node] = 1 + max(height[children[node, 0]], height[children[node, 1]])
    total, at = np.zeros(len(x)), np.zeros(ROWS_AT_ONCE, np.uint64)
    for start in range(0, len(x), ROWS_AT_ONCE):
        rows, sums = x[start : start + ROWS_AT_ONCE], total[start : start + ROWS_AT_ONCE]
        for root in roots:
            for row in range(len(rows)):
                at[row] = root
            for _ in range(height[root]):
                for row in range(len(rows)):
                    here = at[row]
                    at[row] = children[here, np.uint64(rows[row, np.uint64(feature[here])] > threshold[here])]
            for row in range(len(rows)):
                sums[row] += value[at[row]]
    return total
