"""Whether some of the rows of T′ have a liking for some θ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from calibray.inference.diagnostics.binomial import tail

BINS, NEIGHBOURS, CENTRES, OUTERMOST = 5, 20, 30, 2
# A false alarm costs only some sharpness.
RISK = 0.02


@dataclass(frozen=True)
class Positions:
    """Where the rows of T′ lie, in the unit cube of θ."""

    unit: np.ndarray

    @property
    def parameters(self) -> int:
        return self.unit.shape[1]

    def lean(self, rows: np.ndarray) -> bool:
        """Whether these rows are significantly many in some fifth of T′, along any parameter."""
        share = len(rows) / len(self.unit)
        for bins in self._bins:
            sizes = np.bincount(bins)
            crowding = tail(np.bincount(bins[rows], minlength=len(sizes)), sizes, share)
            if crowding.min() < RISK / BINS / self.parameters:
                return True
        return False

    def cluster(self, rows: np.ndarray, share: float) -> bool:
        """Whether they are significantly over this share of the neighbours of the first few of them."""
        centres = rows[:CENTRES]
        near = self._tree.query(self.unit[centres], min(NEIGHBOURS + 1, len(self.unit)))[1]
        near = near[near != centres[:, None]]
        return bool(tail(np.isin(near, rows).sum(), np.array(len(near)), share) < RISK)

    def is_outermost(self, row: int) -> bool:
        """Whether it is one of the last rows before a bound of some parameter."""
        below, above = (self.unit <= self.unit[row]).sum(axis=0), (self.unit >= self.unit[row]).sum(axis=0)
        return bool(min(*below, *above) <= OUTERMOST)

    @cached_property
    def _bins(self) -> list[np.ndarray]:
        edges = np.quantile(self.unit, np.arange(1, BINS) / BINS, axis=0)
        return [np.searchsorted(*pair) for pair in zip(edges.T, self.unit.T, strict=True)]

    @cached_property
    def _tree(self) -> KDTree:
        # Rows at one θ must be each other's neighbours at random, not all have the same few.
        return KDTree(self.unit + 1e-9 * np.random.default_rng(0).random(self.unit.shape))
