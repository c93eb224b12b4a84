"""Local polynomial fits in θ, for a whole ladder of windows and degrees at once.

Rows are gathered into small groups of neighbours that share one weight, so the linear algebra
does not grow with T′. Coordinates are scaled so that the bounds are the unit cube.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from calibray.inference.grids import crowded_at_ends

# Each window is √2 times as wide as the last. The widest spans the bounds from a corner.
RADII = 2.0 ** (np.arange(-50, 1) / 2)
FEWEST_ROWS = 16
# With this many rows coverage is known to a tenth of a point, and more would only cost time.
MOST_ROWS = 500_000

Rows = slice | np.ndarray


def highest_degree(parameters: int) -> int:
    return 4 if parameters <= 2 else 2


@dataclass(frozen=True)
class Groups:
    """Runs of rows with nearly the same θ. Group g is rows `starts[g]` up to `starts[g + 1]`."""

    centres: np.ndarray
    starts: np.ndarray

    @staticmethod
    def gather(unit: np.ndarray) -> tuple[Groups, np.ndarray]:
        """The groups, and the order of rows that makes each of them a run."""
        rows, parameters = unit.shape
        steps = {1: int(np.clip(np.sqrt(rows), 100, 3000)), 2: 24, 3: 8}.get(parameters, 4)
        cell = np.zeros(rows, np.int64)
        for axis in unit.T:
            by_rank = np.sort(axis)[(crowded_at_ends(steps)[1:-1] * rows).astype(int)]
            edges = np.union1d(by_rank, np.linspace(0, 1, steps + 1)[1:-1])
            cell = cell * (len(edges) + 1) + np.searchsorted(edges, axis, side="right")
        order = np.argsort(cell.astype(np.min_scalar_type(cell.max())), kind="stable")
        starts = np.flatnonzero(np.diff(cell[order], prepend=-1, append=-1))
        return Groups(np.add.reduceat(unit[order], starts[:-1]) / np.diff(starts)[:, None], starts), order

    @cached_property
    def counts(self) -> np.ndarray:
        return np.diff(self.starts)

    def rows(self, chosen: np.ndarray) -> Rows:
        """The rows of some groups, given in ascending order."""
        if chosen[-1] - chosen[0] + 1 == len(chosen):
            return slice(self.starts[chosen[0]], self.starts[chosen[-1] + 1])
        counts = self.counts[chosen]
        return np.repeat(self.starts[chosen] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())


class Windows:
    """Polynomials that are orthonormal over the rows of each window around one point.

    A least-squares fit of degree d to values y estimates their mean at the point as Σ φₖ(0) cₖ over the
    polynomials of degree at most d, where cₖ = Σᵢ φₖ(θᵢ) yᵢ. Its variance is Var(y) Σ φₖ(0)².

    Attributes:
        members: the groups in the widest window, nearest first.
        rungs: the positions in RADII of the windows that hold neither too few rows nor too many.
        rows: the number of rows in each window.
        degrees: each polynomial's degree, ascending.
        at_point: φₖ(0), by window and polynomial.
    """

    def __init__(self, groups: Groups, point: np.ndarray, degree: int) -> None:
        offsets = groups.centres - point
        distances = np.sqrt(np.mean(offsets**2, axis=1))
        nearest = np.argsort(distances, kind="stable")
        ends = np.searchsorted(distances[nearest], RADII * (1 + 1e-9), side="right")
        rows = np.append(0, np.cumsum(groups.counts[nearest]))[ends]
        # On a grid of θ, a window needs several distinct values before it can show that a fit is poor.
        enough = (rows >= FEWEST_ROWS * len(point)) & (ends >= min(3 ** len(point), ends[-1]))
        # However full they are, the narrowest windows that can bear a fit are kept.
        spare = np.argmax(enough & (ends >= min(8 ** len(point), ends[-1])))
        self.rungs = np.flatnonzero(enough & (rows <= max(MOST_ROWS, rows[spare])))
        self.rows, self._ends = rows[self.rungs], ends[self.rungs]
        self.members = nearest[: self._ends[-1]]
        self._counts = groups.counts[self.members]

        exponents = _exponents(len(point), degree)
        self.degrees = exponents.sum(axis=1)
        self._monomials = np.ones((len(self.members), len(exponents)))
        for axis, powers in zip(offsets[self.members].T, exponents.T, strict=True):
            self._monomials *= np.vander(axis, degree + 1, increasing=True)[:, powers]
        scale = RADII[self.rungs, None] ** -self.degrees.astype(float)
        gram = self._moments(self._monomials * self._counts[:, None])
        gram *= scale[:, :, None] * scale[:, None, :]
        # Where a window has too few distinct θ for a degree, the ridge turns that into a vast variance.
        gram += 1e-12 * self.rows[:, None, None] * np.eye(len(exponents))
        self._orthonormal = np.tril(np.linalg.inv(np.linalg.cholesky(gram))) * scale[:, None, :]
        self.at_point = self._orthonormal[:, :, 0]

    def nearest(self, rows: int) -> np.ndarray:
        """The fewest members that hold this many rows, in ascending order."""
        return np.sort(self.members[: np.searchsorted(np.cumsum(self._counts), rows) + 1])

    def coefficients(self, sums: np.ndarray) -> np.ndarray:
        """cₖ by window, polynomial and column, from each member's sums of y."""
        return self._orthonormal @ self._moments(sums)

    def by_degree(self, values: np.ndarray) -> np.ndarray:
        """Sum an array's second axis over the polynomials of each degree."""
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.degrees, prepend=-1)), axis=1)

    @property
    def variances(self) -> np.ndarray:
        """The variance of each fit, by window and degree, in units of one row's."""
        return np.cumsum(self.by_degree(self.at_point**2), axis=1)

    def weights(self, shares: np.ndarray) -> np.ndarray:
        """The weight of one row of each member, in a mixture of fits with shares by window and degree."""
        used = np.cumsum(shares[:, ::-1], axis=1)[:, ::-1][:, self.degrees]
        polynomials = np.einsum("wk,wkm->wm", used * self.at_point, self._orthonormal)
        in_wider = np.cumsum(polynomials[::-1], axis=0)[::-1]
        return np.einsum(
            "gm,gm->g", self._monomials, np.repeat(in_wider, np.diff(self._ends, prepend=0), axis=0)
        )

    def _moments(self, sums: np.ndarray) -> np.ndarray:
        rings = itertools.pairwise([0, *self._ends.tolist()])
        return np.cumsum([self._monomials[start:end].T @ sums[start:end] for start, end in rings], axis=0)


@cache
def _exponents(parameters: int, degree: int) -> np.ndarray:
    powers = (each for each in itertools.product(range(degree + 1), repeat=parameters) if sum(each) <= degree)
    return np.array(sorted(powers, key=sum))
