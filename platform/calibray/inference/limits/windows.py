"""Which of the kept rows tell of the law at one θ: how far around, and in which of the two `views`."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from calibray.inference.critical_values.local.floors import HEAP_ROWS
from calibray.inference.grids import grid_points
from calibray.inference.limits.kept import KeptRows
from calibray.inference.limits.signed import Signed
from calibray.inference.parameters import Parameter
from calibray.inference.space import Space

# The moved view's radius, in resolutions, and the most that it may be to reach a few values of a grid, or
# to hold so many rows.
RADIUS, WIDEST, AMPLE_ROWS = 1.2, 2.2, 2000
# On the lower bound its rows are all on one side.
BOUND_RADIUS = 1.6
# It needs this many rows; and this share of T′, unless it is within so many resolutions of a bound.
MOVED_ROWS, MOVED_SHARE, NEAR_BOUND = 150, 1 / 16, 8
# The own view takes this share of T′, or this many rows if that is more. It may narrow to the last number.
OWN_SHARE, OWN_ROWS, NARROWEST_ROWS = 1 / 8, 4000, 400
FEWEST_ROWS, RESOLUTION_ROWS = 100, 3000
GRID_POINTS, AXIS_POINTS = 300, 37


@dataclass(frozen=True)
class Neighbourhood:
    """One θ, from 0 to 1 on its scale.

    Attributes:
        resolution: the change of θ that moves the data by one standard deviation.
        radius: of the window, which takes the moved view or else the own one.
    """

    point: float
    resolution: float
    radius: float
    is_moved: bool

    @property
    def is_near_bound(self) -> bool:
        return _is_near_bound(self.point, self.resolution)


class Surroundings:
    """The kept rows, in a `space` of θ and the strict nuisance parameters.

    Attributes:
        ends: the stretch of θ that they serve, from 0 to 1.
        whole: all the kept rows, of which these may be a `part`.
        rounding_unit: the size of the numbers whose rounding can part equal values of the statistic near 0.
    """

    def __init__(self, signed: Signed, kept: KeptRows, space: Space) -> None:
        self.signed, self.space, self.parameter = signed, space, space.parameters[0]
        self.data, self.weights = signed.completed(kept.brief), kept.weights.astype(float)
        unit = space.to_unit(kept.points)
        self.unit, self.nuisance = np.ascontiguousarray(unit[:, 0]), 2 * unit[:, 1:] - 1
        self.own = signed(self.data, kept.points[:, 0])
        # With a constant variance that is far too large for the units of θ, all values are far below one.
        self.rounding_unit = min(float(np.ptp(signed(self.data, self.theta(0)))), 1) or 1.0
        self.ends, self.whole = (0.0, 1.0), self
        self._index()

    def part(self, rows: slice, low: float, high: float) -> Surroundings:
        part = copy(self)
        part.data, part.weights, part.own = self.data[rows], self.weights[rows], self.own[rows]
        part.unit, part.nuisance, part.ends = self.unit[rows], self.nuisance[rows], (low, high)
        part._index()
        return part

    def _index(self) -> None:
        self._distinct, counts = np.unique(self.unit, return_counts=True)
        self._is_heap = counts >= HEAP_ROWS
        self._running = np.append(0, np.cumsum(self.weights))

    @cached_property
    def grid(self) -> np.ndarray:
        """Values of ν, each from −1 to 1: the nominal ones, a lattice with every corner, and some of T′."""
        nuisance = self.space.parameters[1:]
        if not nuisance:
            return np.empty((1, 0))
        count = int(np.clip(GRID_POINTS ** (1 / len(nuisance)), 2, AXIS_POINTS))
        lattice = grid_points([_on_axis(each, count) for each in nuisance])
        nominal = [2 * each.to_unit(np.array(each.nominal)) - 1 for each in nuisance]
        drawn = self.nuisance[:: len(self.nuisance) // GRID_POINTS + 1] if count < 7 else lattice[:0]
        return np.vstack([nominal, lattice, drawn])

    @cached_property
    def axes(self) -> list[np.ndarray]:
        """The values of each ν that the search for the worst may visit."""
        return [_on_axis(each, AXIS_POINTS) for each in self.space.parameters[1:]]

    def theta(self, point: float) -> float:
        return float(self.parameter.nearest(self.parameter.from_unit(np.array(point))))

    def around(self, point: float, guess: float = 0.1) -> Neighbourhood:
        """`guess` is the resolution nearby."""
        if self.parameter.values:
            return Neighbourhood(point, 1, 1e-9, is_moved=True)
        least, resolution = self._least_radius(point), guess
        for _ in range(6):
            guess, resolution = resolution, self._resolution(point, max(RADIUS * resolution, least))
            if 0.8 < guess / resolution < 1.25:
                break
        radius = self.moved_radius(point, resolution)
        needed = max(MOVED_ROWS, 0 if _is_near_bound(point, resolution) else MOVED_SHARE * self._running[-1])
        if radius <= WIDEST * resolution and self.count(self.within(point, radius)) >= needed:
            return Neighbourhood(point, resolution, radius, is_moved=True)
        return Neighbourhood(point, resolution, max(self.wide_radius(point), radius), is_moved=False)

    def narrowed(self, near: Neighbourhood) -> Neighbourhood | None:
        """Half the radius, or the moved view if that is as wide; or None.

        The moved view narrows only on the lower bound, where its rows are all on one side.
        """
        half, moved = near.radius / 2, self.moved_radius(near.point, near.resolution)
        least = max(self.radius_of(near.point, NARROWEST_ROWS), self._least_radius(near.point))
        if half < least or (near.is_moved and (near.point > 0 or half < near.resolution / 16)):
            return None
        if not near.is_moved and half <= moved <= WIDEST * near.resolution:
            return replace(near, radius=moved, is_moved=True)
        return replace(near, radius=half)

    def coarse_step(self, points: np.ndarray | float, resolution: float) -> tuple[np.ndarray, np.ndarray]:
        """The values of a grid on either side of each point, if over a resolution apart; or else itself."""
        above = self._distinct.searchsorted(np.add(points, 1e-12)).clip(1, len(self._distinct) - 1)
        low, high = self._distinct[above - 1], self._distinct[above]
        is_coarse = self._is_heap[above - 1] & self._is_heap[above] & (high - low > resolution)
        is_coarse &= (low < points) & (points < high)
        return np.where(is_coarse, low, points), np.where(is_coarse, high, points)

    def within(self, point: float, radius: float) -> slice:
        return slice(self.unit.searchsorted(point - radius), self.unit.searchsorted(point + radius, "right"))

    def count(self, rows: slice) -> float:
        """How many rows of T′ these stand for."""
        return float(self._running[rows.stop] - self._running[rows.start])

    def radius_of(self, point: float, count: int) -> float:
        """That which holds so many kept rows."""
        return _nearest(self.unit, point, count)

    def wide_radius(self, point: float) -> float:
        """That of the own view."""
        return self.radius_of(point, int(max(OWN_SHARE * len(self.unit), OWN_ROWS)))

    def moved_radius(self, point: float, resolution: float) -> float:
        usual = RADIUS if point else BOUND_RADIUS
        ample = np.clip(self.radius_of(point, AMPLE_ROWS), usual * resolution, WIDEST * resolution)
        return max(float(ample), self._least_radius(point))

    def _least_radius(self, point: float) -> float:
        return max(self.radius_of(point, FEWEST_ROWS), _nearest(self._distinct, point, 3))

    def places(self, rows: slice, point: float, radius: float) -> np.ndarray:
        return np.column_stack([(self.unit[rows] - point) / radius, self.nuisance[rows]])

    def _resolution(self, point: float, radius: float) -> float:
        """The residual deviation over the slope, where the normal scores of t are regressed on θ and ν."""
        span = self.within(point, radius)
        rows = slice(span.start, span.stop, (span.stop - span.start) // RESOLUTION_ROWS + 1)
        weights = self.weights[rows] / self.weights[rows].sum()
        _, ranks = np.unique(self.signed(self.data[rows], self.theta(point)), return_inverse=True)
        masses = np.bincount(ranks, weights)
        scores, roots = special.ndtri(np.cumsum(masses) - masses / 2)[ranks], np.sqrt(weights)
        design = np.column_stack([self.places(rows, point, radius), np.ones(len(roots))]) * roots[:, None]
        slopes = np.linalg.lstsq(design, scores * roots)[0]
        deviation = np.linalg.norm(scores * roots - design @ slopes)
        # Where the data do not change at all, the window more than doubles.
        return float(
            np.clip(radius * (deviation + 2e-6) / (abs(slopes[0]) + 1e-6), radius / 30, min(2 * radius, 1))
        )


def _is_near_bound(point: float, resolution: float) -> bool:
    return min(point, 1 - point) < NEAR_BOUND * resolution


def _nearest(ascending: np.ndarray, point: float, count: int) -> float:
    """The radius that holds this many values, or all that there are."""
    middle = ascending.searchsorted(point)
    distances = np.sort(np.abs(ascending[max(middle - count, 0) : middle + count] - point))
    return float(distances[:count][-1]) * (1 + 1e-9) + 1e-12


def _on_axis(parameter: Parameter, count: int) -> np.ndarray:
    unit = np.linspace(0, 1, count)
    return 2 * np.unique(parameter.to_unit(parameter.nearest(parameter.from_unit(unit)))) - 1
