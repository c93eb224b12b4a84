"""Small regions where held-out rows miss significantly too often, and their repair.

A narrow peak or a thin layer can be too fine for the networks. Kulldorff's (1997) spatial scan finds the
ball, or the slab along one parameter, with the highest binomial likelihood ratio. Its quantiles are raised to
an upper confidence limit from its own rows, and the scan repeats.
 Distances count nodes, which crowd at the bounds.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from calibray.inference.critical_values.ensemble.constants import Constants
from calibray.inference.critical_values.ensemble.model import Pockets
from calibray.inference.critical_values.ensemble.sample import Sample
from calibray.inference.critical_values.protocol import safety_bound

MOST_POCKETS, MOST_ROWS = 96, 4096
RUNS = np.array([16, 64, 256, 1024])
# The quantiles that are tested: those of 68.3%, 95% and 99%.
TESTED = np.array([2, 4, 5])
# A run of rows is looked into once it has this share of the significance that a pocket needs.
PROMISING = 0.7


@dataclass(frozen=True)
class Ball:
    """The `rows` within `radius` of `centre` in the parameters `axes`. Its `score` is in standard errors."""

    score: float
    axes: np.ndarray
    centre: np.ndarray
    radius: float
    rows: np.ndarray

    def terms(self, lines: list[np.ndarray]) -> np.ndarray:
        """Its column of `Pockets.terms`. The nodes around the centre are inside, however small it is."""
        terms = [0 * line for line in lines]
        for axis, centre in zip(self.axes, self.centre, strict=True):
            line, step = lines[axis], lines[axis][1]
            terms[axis] = (np.maximum(np.abs(line - centre) - step / 2, 0) / max(self.radius, step)) ** 2
        return np.concatenate(terms, dtype=np.float32)[:, None]


def find_pockets(
    sample: Sample,
    axes: tuple[np.ndarray, ...],
    probits: np.ndarray,
    held_out: np.ndarray,
    constants: Constants,
) -> Pockets:
    """`held_out` has the quantiles of each row under the members that did not see it."""
    lines = [np.linspace(0, 1, len(nodes)) for nodes in axes]
    places = np.array(list(map(np.interp, sample.theta.T, axes, lines)))
    orders = [(np.arange(len(axes)), np.arange(places.shape[1]))]
    orders += [(np.array([axis]), np.argsort(row, kind="stable")) for axis, row in enumerate(places)]
    levels, residuals = special.ndtr(probits), sample.response - held_out
    tolerated = 1 - levels + constants.allowance * (levels - safety_bound(levels))
    least, steps = constants.pocket_significance, np.array([line[1] for line in lines])
    terms, rises = [np.empty((sum(map(len, axes)), 0))], [np.empty((len(probits), 0))]
    for _ in range(MOST_POCKETS):
        balls = [
            (ball, k)
            for k in TESTED[len(probits) > TESTED]
            for ball in _balls(places, residuals[k] > 0, tolerated[k], orders, steps, PROMISING * least)
        ]
        if not any(ball.score >= least for ball, _ in balls):
            break
        best, k = max(balls, key=lambda each: each[0].score)
        terms.append(best.terms(lines))
        (gate,) = Pockets(terms[-1], np.ones((1, 1), np.float32)).at(axes, sample.theta)
        error = np.sqrt(levels[k] * (1 - levels[k]) / len(best.rows))
        rise = np.quantile(residuals[k, best.rows], min(levels[k] + constants.multiple * error, 1))
        rises.append(rise * (np.arange(len(levels)) >= k - 1)[:, None])
        residuals -= rises[-1] * gate
    return Pockets(np.hstack(terms, dtype=np.float32), np.hstack(rises, dtype=np.float32))


def _balls(
    places: np.ndarray,
    missed: np.ndarray,
    tolerated: float,
    orders: list[tuple[np.ndarray, np.ndarray]],
    steps: np.ndarray,
    least: float,
) -> Iterator[Ball]:
    """From the worst run of neighbours in each order, by mean shift, the worst ball around it."""
    for axes, order in orders:
        sums, runs = np.append(0, np.cumsum(missed[order])), RUNS[len(order) > RUNS]
        starts = np.array([np.argmax(sums[run:] - sums[:-run]) for run in runs])
        scores = _score(sums[starts + runs] - sums[starts], runs, tolerated)
        if scores.max() < least:
            continue
        rows = order[starts[scores.argmax()] :][: runs[scores.argmax()]]
        for _ in range(2):
            centre = np.median(places[np.ix_(axes, rows[missed[rows]])], axis=1)
            squares = np.sum((places[axes] - centre[:, None]) ** 2, axis=0)
            nearest = np.argpartition(squares, min(MOST_ROWS, len(order) - 1))[:MOST_ROWS]
            nearest = nearest[np.argsort(squares[nearest], kind="stable")]
            scores = _score(np.cumsum(missed[nearest]), np.arange(len(nearest)) + 1, tolerated)
            # The nodes cannot describe a ball that is smaller than a cell.
            scores[:-1] *= squares[nearest[1:]] >= steps[axes].min() ** 2
            if scores.max() > 0:
                rows = nearest[: scores.argmax() + 1]
        yield Ball(scores.max(), axes, centre, np.sqrt(squares[rows[-1]]), rows)


def _score(misses: np.ndarray, rows: np.ndarray, tolerated: float) -> np.ndarray:
    """The root of twice the log likelihood ratio for a miss rate above the tolerated one."""
    expected = rows * tolerated
    ratio = special.rel_entr(misses, expected) + special.rel_entr(rows - misses, rows - expected)
    return np.sqrt(2 * np.maximum(ratio, 0)) * (misses > expected)
