"""The margin, the statistic less its critical value, as the search sees it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from calibray.inference.critical_values.protocol import CriticalSurface
from calibray.inference.sets.search.memo import Memo
from calibray.inference.sets.search.quadratic import kernel
from calibray.inference.sets.search.records import Records
from calibray.inference.sets.search.survey import Survey, spread_points, survey_ceiling
from calibray.inference.space import Space
from calibray.inference.statistics.likelihood import density_of
from calibray.inference.statistics.posterior import MixtureDensity
from calibray.inference.statistics.protocol import Statistic, evaluate
from calibray.inference.statistics.waldo import WaldoRoot

POINTS_AT_ONCE, NUMBERS_AT_ONCE = 2**16, 2**17
# The fine survey has the most points with four parameters: fewer need fewer, and with more none resolves C.
FINE_POINTS, MOST_FINE_POINTS, POINTS_EACH_SAMPLE = 131_071, 524_287, 5500


@dataclass
class Slices(Records):
    """Rows of data, each with a box `(p, 2)` to search. A listed parameter may be held at one value."""

    data: np.ndarray
    boxes: np.ndarray


@dataclass(frozen=True)
class Landscape:
    """A margin that is at most zero on the set, in the coordinates where it is nearest to a quadratic.

    For a built-in statistic those are θ itself, and WALDO's margin is (τ − C²) / 2. For any other they are
    the unit cube's, where each parameter is on its own scale.
    """

    statistic: Statistic
    critical: CriticalSurface
    space: Space

    @cached_property
    def is_built_in(self) -> bool:
        return isinstance(density_of(self.statistic), WaldoRoot | MixtureDensity)

    @cached_property
    def listed(self) -> dict[int, np.ndarray]:
        """The values of each listed parameter, by its position."""
        return {j: np.array(each.values) for j, each in enumerate(self.space.parameters) if each.values}

    @cached_property
    def is_relative(self) -> np.ndarray:
        """Which coordinates are θ on a logarithmic scale, so that a small limit needs a small error."""
        return np.array([self.is_built_in and each.scale == "log" for each in self.space.parameters])

    def to_theta(self, points: np.ndarray) -> np.ndarray:
        return points if self.is_built_in else self.space.from_unit(points)

    def from_theta(self, theta: np.ndarray) -> np.ndarray:
        return theta if self.is_built_in else self.space.to_unit(theta)

    def ceiling(self, theta: np.ndarray) -> np.ndarray:
        """The critical values, on the margin's scale."""
        return self._scaled(self._memo, theta)

    def margin(self, slices: Slices, owners: np.ndarray, points: np.ndarray) -> np.ndarray:
        """At each point, for the slice that owns it."""
        theta = self.to_theta(points)
        return self.height(slices, owners, theta) - self.ceiling(theta)

    def height(self, slices: Slices, owners: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """The statistic, on the margin's scale."""
        if isinstance(self.statistic, WaldoRoot):
            return _half_squares(slices.data, owners, theta)
        heights, step = np.empty(len(theta)), max(NUMBERS_AT_ONCE // max(slices.data[:1].size, 1), 1)
        for start in range(0, len(theta), step):
            part = slice(start, start + step)
            heights[part] = self._between_values(slices.data.take(owners[part], axis=0), theta[part])
        return heights

    @cached_property
    def survey(self) -> Survey:
        return survey_ceiling(partial(self._scaled, self.critical.at), self.critical.axes, self.space)

    @cached_property
    def fine_samples(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Like the survey's, with many more points, for the sets that lie among high ripples of C."""
        count = MOST_FINE_POINTS if len(self.space) == 4 else FINE_POINTS
        theta = np.random.default_rng(0).permutation(spread_points(count, self.critical.axes, self.space))
        return [
            (part, self._scaled(self.critical.at, part))
            for part in np.array_split(theta, count // POINTS_EACH_SAMPLE)
        ]

    @cached_property
    def _memo(self) -> Callable[[np.ndarray], np.ndarray]:
        if not self.is_built_in or not Memo.fits(self.survey.axes):
            return self.critical.at
        # WALDO's C is a set's radius. A log density's changes by about p as the radius grows by its own size.
        radius = np.sqrt(2 * np.abs(np.median(self.survey.samples[0][1])))
        return Memo(
            self.critical.at,
            self.survey.axes,
            radius if isinstance(self.statistic, WaldoRoot) else len(self.space),
        )

    def _scaled(self, at: Callable[[np.ndarray], np.ndarray], theta: np.ndarray) -> np.ndarray:
        values = np.empty(len(theta))
        for start in range(0, len(theta), POINTS_AT_ONCE):
            values[start : start + POINTS_AT_ONCE] = at(theta[start : start + POINTS_AT_ONCE])
        return values * np.abs(values) / 2 if isinstance(self.statistic, WaldoRoot) else values

    def _between_values(self, data: np.ndarray, theta: np.ndarray) -> np.ndarray:
        """A user's statistic is called only at listed values, and is linear on simplices between them."""
        if self.is_built_in or not self.listed:
            return evaluate(self.statistic, data, theta)
        corner, above, shares = theta.copy(), theta.copy(), np.zeros(theta.shape)
        for j, values in self.listed.items():
            position = np.interp(theta[:, j], values, np.arange(len(values))).round(9)
            shares[:, j] = position % 1
            corner[:, j], above[:, j] = values[position.astype(int)], values[np.ceil(position).astype(int)]
        previous = evaluate(self.statistic, data, corner).copy()
        total = previous.copy()
        while len(rows := np.flatnonzero(shares.any(axis=1))):
            axes = shares[rows].argmax(axis=1)
            corner[rows, axes] = above[rows, axes]
            found = evaluate(self.statistic, data[rows], corner[rows])
            total[rows] += shares[rows, axes] * (found - previous[rows])
            previous[rows], shares[rows, axes] = found, 0
        return total


@kernel
def _half_squares(data: np.ndarray, owners: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """Half of `squared_distance(data[owners], theta)`, without the copy that would take most of the time."""
    halves, size = np.zeros(len(owners)), theta.shape[1]
    for k, n in enumerate(owners):
        for i in range(size):
            white = 0.0
            for j in range(i + 1):
                white += data[n, size * (i + 1) + j] * (data[n, j] - theta[k, j])
            halves[k] += white * white / 2
    return halves
