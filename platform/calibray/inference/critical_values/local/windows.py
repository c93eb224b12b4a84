"""Local polynomial regression (Fan and Gijbels, 1996) at one point, for a ladder of windows and degrees."""

from __future__ import annotations

import numpy as np

# Each window is √2 times as wide as the last. The widest spans the range from a bound.
RADII = 2.0 ** (np.arange(-50, 1) / 2)
# Rows share a weight within bins that widen with their distance, so the algebra does not grow with T′.
BINS_PER_RUNG = 4
EDGES = 2.0 ** (np.arange(-50 * BINS_PER_RUNG, 1) / (2 * BINS_PER_RUNG)) * (1 + 1e-9)
FEWEST_ROWS = 16
# With this many rows coverage is known to a tenth of a point, and more would only cost time.
MOST_ROWS = 500_000
# A fuller bin is thinned, so that a heap of rows at one θ does not use up its neighbours' windows.
MOST_IN_BIN = 25_000

Rows = slice | np.ndarray


class Windows:
    """Polynomials φₖ of degree k that are orthonormal over the rows of each window around one point.

    A least-squares fit of degree d to values y estimates their mean at the point as Σ φₖ(0) cₖ over k ≤ d,
    where cₖ = Σᵢ φₖ(θᵢ) yᵢ. Its variance is Var(y) Σ φₖ(0)².

    Attributes:
        rungs: the positions in RADII of the windows that hold neither too few rows nor too many.
        sizes: the number of rows in each window.
        at_point: φₖ(0), by window and degree.
    """

    def __init__(self, unit: np.ndarray, running_sum: np.ndarray, point: float, degree: int) -> None:
        """`unit` is the ascending θ of the rows, from 0 to 1, and `running_sum` its sum before each row."""
        edges = np.append(unit.searchsorted(point - EDGES[::-1]), unit.searchsorted(point + EDGES, "right"))
        filled = np.flatnonzero(edges[1:] > edges[:-1])
        self._starts, self._stops = edges[filled], edges[filled + 1]
        lengths, distances = self._stops - self._starts, np.abs(filled - (len(EDGES) - 1))
        self._strides = np.where(distances > 0, -(-lengths // MOST_IN_BIN), 1)
        self._counts = -(-lengths // self._strides)
        offsets = (running_sum[self._stops] - running_sum[self._starts]) / lengths - point

        self._nearest = np.argsort(distances, kind="stable")
        self._running_count = np.append(0, np.cumsum(self._counts[self._nearest]))
        bins = distances[self._nearest].searchsorted(np.arange(len(RADII)) * BINS_PER_RUNG, "right")
        sizes = self._running_count[bins]
        # On a grid of θ, a window needs several distinct values before it can show that a fit is poor.
        enough = (sizes >= FEWEST_ROWS) & (bins >= min(3, bins[-1]))
        self.rungs = np.flatnonzero(enough & (sizes <= MOST_ROWS + sizes[enough.argmax()]))
        self.sizes, self._bins = sizes[self.rungs], bins[self.rungs]

        members, degrees = self._nearest[: self._bins[-1]], np.arange(degree + 1)
        powers = np.vander(offsets[members], 2 * degree + 1, increasing=True)
        self._monomials = powers[:, : degree + 1]
        moments = np.cumsum(powers * self._counts[members, None], axis=0)[self._bins - 1]
        scale = RADII[self.rungs, None] ** -degrees.astype(float)
        gram = moments[:, degrees[:, None] + degrees] * scale[:, :, None] * scale[:, None, :]
        # Where a window has too few distinct θ for a degree, the ridge turns that into a vast variance.
        gram += 1e-12 * self.sizes[:, None, None] * np.eye(degree + 1)
        self._orthonormal = np.tril(np.linalg.inv(np.linalg.cholesky(gram))) * scale[:, None, :]
        self.at_point = self._orthonormal[:, :, 0]

    def nearest(self, size: int) -> Rows:
        """The rows of the fewest bins that hold this many, in the order of θ."""
        span = self._span(size)
        starts, stops, strides = self._starts[span], self._stops[span], self._strides[span]
        if strides.max() == 1:
            return slice(starts[0], stops[-1])
        return np.concatenate(list(map(np.arange, starts, stops, strides)))

    def coefficients(self, events: np.ndarray) -> np.ndarray:
        """cₖ by window, degree and event, from whether each event holds in each row of the widest window."""
        span = self._span(self.sizes[-1])
        firsts = np.cumsum(self._counts[span]) - self._counts[span]
        sums = np.add.reduceat(events.view(np.uint8), firsts, axis=1, dtype=np.int32).T
        products = self._monomials[:, :, None] * sums[self._nearest[: self._bins[-1]] - span.start, None]
        return self._orthonormal @ np.cumsum(products, axis=0)[self._bins - 1]

    @property
    def variances(self) -> np.ndarray:
        """The variance of each fit, by window and degree, in units of one row's."""
        return np.cumsum(self.at_point**2, axis=1)

    def weights(self, shares: np.ndarray) -> tuple[Rows, np.ndarray]:
        """Rows and their weights in a mixture of fits, given its shares by window and degree."""
        used = np.cumsum(shares[:, ::-1], axis=1)[:, ::-1]
        polynomials = np.einsum("wk,wkm->wm", used * self.at_point, self._orthonormal)
        in_wider = np.repeat(np.cumsum(polynomials[::-1], axis=0)[::-1], np.diff(self._bins, prepend=0), 0)
        weights = np.zeros(len(self._counts))
        weights[self._nearest[: self._bins[-1]]] = np.einsum("bm,bm->b", self._monomials, in_wider)
        size = self.sizes[shares.any(axis=1)][-1]
        span = self._span(size)
        return self.nearest(size), np.repeat(weights[span] / (weights @ self._counts), self._counts[span])

    def _span(self, size: int) -> slice:
        members = self._nearest[: self._running_count.searchsorted(size)]
        return slice(members.min(), members.max() + 1)
