"""An effect that grows steeply into a corner of several ν.

Few rows are near that corner, so products of shapes that fit the rest can be far too low there. It gets an
axis of its own, the nearness to the corner. Edges along that are as uncertain as the rows near it are few.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from calibray.inference.nuisance.indices import Index
from calibray.inference.nuisance.regression import Regression
from calibray.inference.nuisance.selection import EMPTY, LEAST_NEW, evidence_of, histograms
from calibray.inference.nuisance.terms import LINE, NODES, SHAPES, UPPER_EDGES, term

# So many of the widest edges are tried, and so many steeper ones are allowed for.
TRIED, STEEPER = 4, 2
# Beyond the rows, the effect is taken to grow steeper still: each of those adds the first share of it, give
# or take the second. A change with θ may be the third. From so many rows on, the shares fall.
EXPECTED, UNKNOWN, WITH_THETA, FEW_ROWS = 0.6, 0.35, 0.25, 10_000


@dataclass(frozen=True)
class Corner:
    """Where the `index` is one. The residuals rise there as the upper edge number `edge` does.

    Attributes:
        heights: of that rise, in the location and the scale.
        score: the evidence less its cost, and `steepness`, the same beside a line along each ν.
    """

    index: Index
    edge: int
    heights: np.ndarray
    score: float
    steepness: float

    @staticmethod
    def best(fit: Regression, nu: range) -> Corner:
        """For the location and the scale, over two or more of the axes `nu`."""
        lines, weights = np.asarray(2 * fit.unit[:, nu].T - 1, np.float32), fit.weights
        weighted, empty = np.vstack([weights, weights * fit.residuals[:2]]), EMPTY * weights.mean()
        tried = list(_diagonals(fit, lines))
        tables = np.array([histograms(_nodes(each @ lines), weighted, NODES) for each in tried])
        # By count or residual, diagonal and edge.
        edges, tables = SHAPES[UPPER_EDGES[:TRIED]], tables.swapaxes(0, 1)
        centred = tables[0] @ edges.T**2 - (tables[0] @ edges.T) ** 2 / weights.sum()
        alone = evidence_of((tables[1:] @ edges.T) ** 2 / (centred + empty))
        best, edge = np.unravel_index(alone.argmax(), alone.shape)
        diagonal, cost = tried[best], 2 * np.log(alone.size)

        values = edges[edge, _nodes(diagonal @ lines)]
        shared, information = fit.values @ (values * weights), values**2 @ weights + empty
        outside = max(information - shared @ fit.covariances[0] @ shared, LEAST_NEW * information)
        additive = np.vstack([np.ones_like(values), lines])
        gram = additive * weights @ additive.T
        bend = values - np.linalg.lstsq(gram, additive @ (values * weights))[0] @ additive
        sums, steep = (
            weighted[1:] @ values,
            (weighted[1:] @ bend) ** 2 / min(outside, bend**2 @ weights + empty),
        )
        summed = np.array([term(), *(term((nu[each], LINE)) for each in np.flatnonzero(diagonal))])
        return Corner(
            Index(summed, np.append(1, diagonal[diagonal != 0]) / 2),
            int(edge),
            sums / outside,
            float(evidence_of(sums**2 / outside) - cost),
            float(evidence_of(steep) - cost),
        )

    def allow_for(self, fit: Regression, axis: int, size: int) -> None:
        """With the `index` as that `axis`, and `size` parameters of interest."""
        own, *steeper = ((axis, int(each)) for each in UPPER_EDGES[self.edge :][: STEEPER + 1])
        height, few = np.abs(self.heights).max(), min(FEW_ROWS / len(fit.unit), 1)
        fit.allow([term(own)], height)
        fit.allow([term(each) for each in steeper], UNKNOWN * few * height, EXPECTED * few * self.heights)
        fit.allow([term(own, (each, LINE)) for each in range(size)], WITH_THETA * few * height)


def _diagonals(fit: Regression, lines: np.ndarray) -> Iterator[np.ndarray]:
    """Weights on the two, three or more `lines` along which the rows slope most, for either corner."""
    residuals = fit.residuals[:2]
    working = residuals + np.asarray(fit.means[: len(residuals)], np.float32) @ fit.values
    working -= np.average(working, axis=1, weights=fit.weights)[:, None]
    for slopes in working * fit.weights @ lines.T:
        ranks = np.argsort(np.argsort(-np.abs(slopes)))
        for count in range(2, len(lines) + 1):
            diagonal = np.where(slopes > 0, 1, -1) * (ranks < count) / count
            yield from (diagonal, -diagonal)


def _nodes(line: np.ndarray) -> np.ndarray:
    return np.rint((line + 1) / 2 * (NODES - 1)).astype(int).clip(0, NODES - 1)
