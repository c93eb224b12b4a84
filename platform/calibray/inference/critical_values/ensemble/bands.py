"""Rows in groups by their fitted quantile, wherever in θ they lie."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

# Bands widen, so that there are about this many at most.
MOST_BANDS = 40
# A band's value fades over this many rows of a lower neighbour.
FADING_ROWS = 400


@dataclass(frozen=True)
class Bands:
    """Rows in groups by a score. `knots` has the edges of the bands, and two values inside each.

    >>> bands = Bands.of(np.r_[np.zeros(900), np.linspace(1, 2, 100)], width=0.4, fewest=15)
    >>> [len(rows) for rows in bands.rows]
    [900, 40, 40, 20]
    """

    knots: np.ndarray
    rows: list[np.ndarray]

    @staticmethod
    def of(scores: np.ndarray, width: float, fewest: int) -> Bands:
        order = np.argsort(scores)
        ordered, cuts = scores[order], [0]
        width = max(width, np.ptp(ordered.take([fewest, len(order) - fewest], mode="clip")) / MOST_BANDS)
        while True:
            end = max(np.searchsorted(ordered, ordered[cuts[-1]] + width), cuts[-1] + fewest)
            if end > len(order) - fewest:
                break
            cuts.append(end)
        edges = np.array([*cuts, len(order) - 1])
        fading = np.minimum(np.diff(edges) // 2, FADING_ROWS)
        ranks = np.column_stack([edges[:-1], edges[:-1] + fading, edges[1:] - fading])
        knots = ordered[np.append(ranks, edges[-1])]
        return Bands(knots, np.split(order, cuts[1:]))

    def line(self, values: np.ndarray) -> np.ndarray:
        """At the knots, a broken line that is at least each band's value throughout that band."""
        padded = np.concatenate([values[:1], values, values[-1:]])
        line = np.maximum(padded[1:], padded[:-1]).repeat(3, axis=0)[:-2]
        line[1::3] = line[2::3] = values
        return line
