"""The upper tail of a statistic at one θ, for each of a grid of ν, from the rows of T′ around it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from calibray.inference.critical_values.protocol import ROWS_BEYOND, safety_bound
from calibray.inference.limits.ordinal import Classes, OrdinalFit
from calibray.inference.limits.terms import Term, design, select

# Thresholds are the rows' quantiles at these probits, so that every atom of some weight is one.
PROBITS = np.arange(-3.3, 5.5, 0.16)
# Values that are this share of their spread apart are ties, as counts are after a network's rounding. So
# are those that single precision could part.
TIES, ROUNDING = 1e-3, 2e-6
# The margin is this many standard errors, less what the safety bound allows.
MARGIN = 2.5
# The probit that stands for a tail probability of one.
CERTAIN = -6.0
# Without nuisance parameters, rows of a class are merged in this many bins of θ on each side.
BINS = 32
FEW_ATOMS = 12
# The probits of the quantiles that stand for all the background's data, from deficits to excesses.
TYPICAL = np.arange(24, -25, -1) / 8
# The worst ν is sought at these probits, in so many sweeps of its axes.
SEARCHED, SWEEPS = (1.5, 2.5), 2
# Offsets of θ, in radii.
NEARBY = np.array([-2, -1, 1, 2]) / 8


@dataclass(frozen=True)
class Window:
    """Rows near one θ, with the values of a statistic.

    Attributes:
        places: as `Term` takes them. The θ in question has the offset 0.
        terms: those that the law is expected to need, and `likely`, those that it may well need.
        unit: as in `Surroundings.rounding_unit`.
        is_own: whether the values are in the own view, where the law should hardly change with θ.
    """

    values: np.ndarray
    weights: np.ndarray
    places: np.ndarray
    terms: list[Term]
    likely: list[Term]
    unit: float
    is_own: bool = False

    def is_surprised_by(self, terms: list[Term]) -> bool:
        """Whether they change with θ in a way that it did not expect."""
        return any(term.axes == {0} and term not in self.terms + self.likely for term in terms)


@dataclass(frozen=True)
class SafeTail:
    """Probits by ν and value that err low where rows are few, and leave at least `ROWS_BEYOND` rows beyond.

    Attributes:
        resolved: by ν, the last value whose probit is more than a lower limit.
    """

    values: np.ndarray
    probits: np.ndarray
    resolved: np.ndarray

    def p_values(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The largest over ν, and whether it is only an upper limit."""
        p = special.ndtr(-np.interp(values, self.values, self.probits.min(axis=0)))
        worst = self.probits.argmin(axis=0)[self.values[:-1].searchsorted(values)]
        return np.where(values <= self.values[0], 1, p), values > self.resolved[worst]


@dataclass(frozen=True)
class TailLaw:
    """P(t ≥ c) = Φ(−probit), where the probit is linear in c between thresholds.

    Attributes:
        grid: the values of ν, each from −1 to 1. The first is the nominal one.
        probits: by ν and threshold, with their standard `errors`.
        rows: by ν, how many rows at that very θ and ν would tell as much.
        pooled_rows: the same for the shape of the tail, which a local shift or stretch takes from all rows.
        typical: the statistic at `TYPICAL`, for the nominal ν. Each is a value that some row has.
        tie: how far past each threshold a value still ties with it.
        unseen: a value that is clearly past every row's.
    """

    grid: np.ndarray
    thresholds: np.ndarray
    probits: np.ndarray
    errors: np.ndarray
    rows: np.ndarray
    pooled_rows: np.ndarray
    typical: np.ndarray
    tie: np.ndarray
    unseen: float

    @staticmethod
    def fit(window: Window, grid: np.ndarray, axes: list[np.ndarray] | None = None) -> TailLaw:
        """With the `axes` of ν to search along, the grid gains the values where the tail is heaviest."""
        law = TailLaw.unless(lambda terms: False, window, grid, axes)
        assert law is not None
        return law

    @staticmethod
    def unless(
        gives_up: Callable[[list[Term]], bool],
        window: Window,
        grid: np.ndarray,
        axes: list[np.ndarray] | None,
    ) -> TailLaw | None:
        """The `fit`, or None as soon as it calls for terms that it `gives_up` on."""
        order = np.argsort(window.values)
        values, weights, places = window.values[order], window.weights[order], window.places[order]
        below = (np.cumsum(weights) - weights) / weights.sum()
        starts, thresholds, tie = _thresholds(values, below, window.unit)
        unseen = values[-1] + 200 * max(tie[-1], ROUNDING * abs(values[-1]))
        if len(starts) == 1:
            flat, rows = np.zeros((len(grid), 1)), np.full(len(grid), weights.sum())
            typical = thresholds.repeat(len(TYPICAL))
            return TailLaw(grid, thresholds, flat + CERTAIN, flat, rows, rows, typical, tie, unseen)
        numbers = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(values)))
        classes = Classes(numbers, weights, weights**2)
        if places.shape[1] == 1:
            classes, places = _merged(classes, places[:, 0])
        if not (selected := select(classes, places, window.terms, window.likely, gives_up)):
            return None
        terms, fit = selected
        if axes:
            grid = np.vstack([grid, *(_heaviest(terms, fit, grid, axes, probit) for probit in SEARCHED)])

        wanted = _at(terms, grid)
        probits, errors = fit.at(wanted)
        if window.is_surprised_by(terms) and (window.is_own or places[:, 0].min() < 0):
            # The rows cannot place so quick a change, so the worst law nearby counts.
            # In the moved view smooth terms only follow the data, and on the lower bound the window narrows.
            is_quick = [False, *(window.is_own or not term.is_smooth for term in terms)]
            for offset in NEARBY.clip(places[:, 0].min(), places[:, 0].max()):
                nearby = np.where(is_quick, _at(terms, grid, offset), wanted)
                probits = np.minimum(probits, fit.probits(nearby))
        probits, errors = (np.pad(each, [(0, 0), (1, 0)]) for each in (probits, errors))
        probits[:, 0] = CERTAIN
        probits = np.maximum.accumulate(probits, axis=1)
        precisions = np.diag([0, *(term.prior**-2 for term in terms)])
        gram = fit.design.T @ (classes.weights[:, None] * fit.design) + precisions
        is_pooled = np.array(
            [True, *(term.is_smooth or (window.is_own and term.axes == {0}) for term in terms)]
        )
        rows, pooled = _worth(gram, wanted), _worth(gram[is_pooled][:, is_pooled], wanted[:, is_pooled])
        tails = np.append(special.ndtr(probits[0]), 1)
        shares = np.interp(special.ndtr(TYPICAL), tails, np.append(below[starts], 1))
        typical = values[below.searchsorted(shares, "right") - 1]
        return TailLaw(grid, thresholds, probits, errors, rows, pooled, typical, tie, unseen)

    def safe(self) -> SafeTail:
        moderate, reach = self.probits.clip(-1, 6), self.reach(ROWS_BEYOND)[:, None]
        allowed = moderate - special.ndtri(safety_bound(special.ndtr(moderate)))
        lowered = self.probits - np.maximum(MARGIN * self.errors - allowed, 0)
        safe = np.maximum.accumulate(np.minimum(lowered, reach), axis=1).clip(CERTAIN)
        last = np.argmax(safe >= safe[:, -1:], axis=1)
        is_cut = lowered[np.arange(len(last)), last] > safe[:, -1]
        resolved = (self.thresholds + self.tie)[np.maximum(last - is_cut, 0)]
        return SafeTail(np.append(self.thresholds, self.unseen), np.hstack([safe, reach]), resolved)

    def last_with(self, rows_beyond: float) -> np.ndarray:
        """By ν, the last value that has so many rows at or beyond it, or else the first of all."""
        count = np.sum(self.probits <= self.reach(rows_beyond)[:, None], axis=1)
        return (self.thresholds + self.tie)[count - 1]

    def reach(self, rows_beyond: float) -> np.ndarray:
        """By ν, the probit that leaves so many rows beyond it."""
        return np.maximum(-special.ndtri(np.minimum(rows_beyond / self.rows, 1)), CERTAIN)


def along(values: np.ndarray, thresholds: np.ndarray, probits: np.ndarray) -> np.ndarray:
    """Probits by ν and value, from those by ν and threshold. They are level beyond the outer thresholds."""
    position = np.interp(values, thresholds, np.arange(len(thresholds)))
    left = position.astype(int)
    right = np.minimum(left + 1, len(thresholds) - 1)
    return probits[:, left] + (position - left) * (probits[:, right] - probits[:, left])


def _at(terms: list[Term], grid: np.ndarray, offset: float = 0) -> np.ndarray:
    return design(terms, np.column_stack([np.full(len(grid), offset), grid]))


def _worth(gram: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """One over the leverage of each row of a design."""
    return 1 / np.sum(wanted * np.linalg.solve(gram, wanted.T).T, axis=1)


def _heaviest(
    terms: list[Term], fit: OrdinalFit, grid: np.ndarray, axes: list[np.ndarray], probit: float
) -> np.ndarray:
    """The ν with most of its law past about this probit, by coordinate descent from the best of a grid."""
    column = np.argmin(np.abs(fit.classes.probits - probit))

    def best_of(points: np.ndarray) -> np.ndarray:
        return points[fit.probits(_at(terms, points))[:, column].argmin()]

    best = best_of(grid)
    for axis in sorted({axis - 1 for term in terms for axis in term.axes if axis}) * SWEEPS:
        best = best_of(np.where(np.arange(len(axes)) == axis, axes[axis][:, None], best))
    return best


def _thresholds(
    values: np.ndarray, below: np.ndarray, unit: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From ascending values: the first row of each class, its threshold, and the width of a tie there."""
    rows = below.searchsorted(special.ndtr(PROBITS), "right") - 1
    fewest = min(ROWS_BEYOND, len(values) // 2)
    thresholds = values[np.append(0, rows.clip(fewest, len(values) - max(fewest, 1)))]
    spread = np.ptp(values[below.searchsorted([0.02, 0.98], "right") - 1]) / 4
    sizes = unit + np.abs(thresholds)
    tie = np.clip(TIES * spread, ROUNDING * sizes, TIES * sizes)
    starts, first = np.unique(values.searchsorted(thresholds - tie), return_index=True)
    return starts, thresholds[first], tie[first]


def _merged(classes: Classes, offsets: np.ndarray) -> tuple[Classes, np.ndarray]:
    keys = classes.numbers * (2 * BINS + 3) + np.ceil(offsets.clip(-1, 1) * BINS).astype(int) + BINS
    filled = np.flatnonzero(np.bincount(keys))
    weights, squares, moments = (
        np.bincount(keys, each)[filled]
        for each in (classes.weights, classes.squares, classes.weights * offsets)
    )
    if classes.numbers[-1] < FEW_ATOMS:
        # Rows were kept in order, which counts a few atoms far better than a random sample would.
        squares = np.sqrt(squares * weights)
    return Classes(filled // (2 * BINS + 3), weights, squares), (moments / weights)[:, None]
