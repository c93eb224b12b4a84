"""Floors in small regions where held-out rows miss significantly too often.

A narrow peak or a thin layer can escape the networks altogether. Kulldorff's (1997) spatial scan finds the
ball, or the slab along one parameter, with the highest binomial likelihood ratio. It gets a floor, and the
scan repeats. Distances count nodes, which crowd at the bounds.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from calibray.inference.critical_values.ensemble.floors.evidence import Evidence, significance_of
from calibray.inference.critical_values.ensemble.floors.model import Floors

MOST_POCKETS, MOST_ROWS = 96, 4096
RUNS = np.array([16, 64, 256, 1024])
# The quantiles that are tested: those of 68.3%, 95% and 99%.
TESTED = np.array([2, 4, 5])
# A run of rows is looked into once it has this share of the significance that a pocket needs.
PROMISING = 0.7
# The floor is whole within the first of these squared distances, in radii, and ends at the second.
FADING = np.array([2, 4])


@dataclass(frozen=True)
class Ball:
    """The `rows` within `radius` of `centre` in the parameters `axes`. Its `score` is in standard errors."""

    score: float
    axes: np.ndarray
    centre: np.ndarray
    radius: float
    rows: np.ndarray

    def terms(self, lines: list[np.ndarray]) -> np.ndarray:
        """Those of the squared distance. The nodes around the centre are inside, however small it is."""
        terms = [0 * line for line in lines]
        for axis, centre in zip(self.axes, self.centre, strict=True):
            line, step = lines[axis], lines[axis][1]
            terms[axis] = (np.maximum(np.abs(line - centre) - step / 2, 0) / max(self.radius, step)) ** 2
        return np.concatenate(terms)


def add_pockets(evidence: Evidence) -> None:
    for ball in islice(pockets(evidence), MOST_POCKETS):
        rises = np.outer([1, 0], evidence.rises(evidence.residuals[:, ball.rows]))
        evidence.add(Floors.one(ball.terms(_lines(evidence)), 0 * evidence.levels, FADING, rises))


def pockets(evidence: Evidence) -> Iterator[Ball]:
    """The worst ball under the residuals as they then are, for as long as that is significant."""
    lines, least = _lines(evidence), evidence.constants.pocket_significance
    places = np.array(list(map(np.interp, evidence.sample.theta.T, evidence.fit.networks.axes, lines)))
    orders = [(np.arange(len(lines)), np.arange(places.shape[1]))]
    orders += [(np.array([axis]), np.argsort(row, kind="stable")) for axis, row in enumerate(places)]
    steps, miss_rates = np.array([line[1] for line in lines]), 1 - evidence.tolerated
    while balls := [
        ball
        for k in TESTED[len(miss_rates) > TESTED]
        for ball in _balls(places, evidence.residuals[k] > 0, miss_rates[k], orders, steps, PROMISING * least)
        if ball.score >= least
    ]:
        yield max(balls, key=lambda ball: ball.score)


def _lines(evidence: Evidence) -> list[np.ndarray]:
    return [np.linspace(0, 1, len(nodes)) for nodes in evidence.fit.networks.axes]


def _balls(
    places: np.ndarray,
    missed: np.ndarray,
    miss_rate: float,
    orders: list[tuple[np.ndarray, np.ndarray]],
    steps: np.ndarray,
    least: float,
) -> Iterator[Ball]:
    """From the worst run of neighbours in each order, by mean shift, the worst ball around it."""
    for axes, order in orders:
        sums, runs = np.append(0, np.cumsum(missed[order])), RUNS[len(order) > RUNS]
        starts = np.array([np.argmax(sums[run:] - sums[:-run]) for run in runs])
        scores = significance_of(sums[starts + runs] - sums[starts], runs, miss_rate)
        if scores.max() < least:
            continue
        rows = order[starts[scores.argmax()] :][: runs[scores.argmax()]]
        for _ in range(2):
            centre = np.median(places[np.ix_(axes, rows[missed[rows]])], axis=1)
            squares = np.sum((places[axes] - centre[:, None]) ** 2, axis=0)
            nearest = np.argpartition(squares, min(MOST_ROWS, len(order) - 1))[:MOST_ROWS]
            nearest = nearest[np.argsort(squares[nearest], kind="stable")]
            scores = significance_of(np.cumsum(missed[nearest]), np.arange(len(nearest)) + 1, miss_rate)
            # The nodes cannot describe a ball that is smaller than a cell.
            scores[:-1] *= squares[nearest[1:]] >= steps[axes].min() ** 2
            if scores.max() > 0:
                rows = nearest[: scores.argmax() + 1]
        yield Ball(scores.max(), axes, centre, np.sqrt(squares[rows[-1]]), rows)
