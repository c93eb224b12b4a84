"""Floors for the rows whose fitted laws are alike.

The networks round off a crest, turn a step into a ramp, and stop short in a corner. Wherever in θ that
happens, it happens at unusual values of the fit. So the rows are sorted by that value and cut into bands, as
in Mondrian conformal prediction. The floor is nothing where thousands of rows fit well, and generous in a
rare band.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from calibray.inference.critical_values.ensemble.floors.evidence import Evidence
from calibray.inference.critical_values.ensemble.floors.model import Floors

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


def add_bands(evidence: Evidence) -> None:
    """By the mean of the quantiles for all of them, and then by each one for itself."""
    fit, constants = evidence.fit, evidence.constants
    quantiles = len(fit.probits)
    for weights in np.vstack([np.full(quantiles, 1 / quantiles), np.eye(quantiles)]):
        bands = Bands.of(weights @ fit.held_out, constants.band_width, constants.band_rows)
        rises = np.array([evidence.rises(evidence.residuals[:, rows]) for rows in bands.rows]) * (weights > 0)
        evidence.add(Floors.one(np.zeros(len(fit.networks.terms)), weights, bands.knots, bands.line(rises)))
