"""Where to simulate T′: first over the whole space and on its bounds, then where coverage is least certain.

Coverage is conditional on θ, so T′ may have any spread of θ, and later rounds may choose it by earlier ones.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from calibray.errors import InputError
from calibray.inference.critical_values.precision import RATE, Precision
from calibray.inference.critical_values.protocol import safety_bound
from calibray.inference.sets.results import ConfidenceSets
from calibray.inference.space import Space

# In the first round this share of the rows is uniform. In the rest, each parameter follows the arcsine law,
# which crowds towards the bounds, and this share of it lies on each bound.
UNIFORM, ON_BOUND = 0.5, 0.1
# The sets of this many rows measure the resolution at a place.
NEAREST_ROWS = 3
# A box counts as having at least this many rows, since its error rests on some.
FEWEST_ROWS = 3
# Past this multiple of the rows that fix a coverage by counting, what remains is not for lack of rows.
MOST_ROWS = 4
# The margin is at most about this many random errors above the safety bound.
MARGIN_ERRORS = 4


def first_theta(space: Space, rows: int, rng: np.random.Generator) -> np.ndarray:
    """θ for the first round, shaped `(rows, p)`.

    >>> theta = first_theta(Space.between((0, 1)), 100_000, np.random.default_rng(0))
    >>> np.mean(theta == 0).round(2).item()
    0.05
    """
    unit = rng.random((rows, len(space)))
    crowded = np.sin(np.pi / 2 * np.clip((unit - ON_BOUND) / (1 - 2 * ON_BOUND), 0, 1)) ** 2
    return _theta(space, np.where(rng.random((rows, 1)) < UNIFORM, unit, crowded))


@dataclass(frozen=True)
class Plan:
    """A box around each place at which the bootstrap gives an error, in which more rows would cut that error.

    Attributes:
        centres: by place and parameter, from 0 to 1, and `reaches`, the half-widths of the boxes. What is
            drawn beyond a bound is put on it.
        counts: the rows of T′ in each box.
    """

    space: Space
    precision: Precision
    centres: np.ndarray
    reaches: np.ndarray
    counts: np.ndarray

    @staticmethod
    def of(
        precision: Precision, space: Space, theta: np.ndarray, sets: Callable[[np.ndarray], ConfidenceSets]
    ) -> Plan:
        """`theta` is that of T′, and `sets` gives the confidence sets of the rows with some numbers."""
        from scipy.spatial import KDTree

        unit, centres = space.to_unit(theta), space.to_unit(np.array(precision.theta))
        found = sets(KDTree(unit).query(centres, NEAREST_ROWS)[1].ravel())
        low, high = (space.to_unit(np.reshape(end, (-1, len(space)))) for end in (found.lower, found.upper))
        widths = np.nan_to_num(high - low).reshape(len(centres), NEAREST_ROWS, -1)
        # Inside, the boxes fill the space between the places. Across a bound, they are as deep as a set,
        # over the number of parameters: about one resolution.
        is_on_bound = (centres == 0) | (centres == 1)
        bounds = is_on_bound.sum(axis=1)
        alike = np.bincount(bounds)[bounds] / np.where(bounds, 2 * len(space), 1)
        spacing = alike ** (-1 / np.maximum(len(space) - bounds, 1))
        # As powers of √2, they do not pass the rounding in a network's training on to every θ that is drawn.
        depths = 2 ** (np.round(2 * np.log2(np.median(widths, axis=1).clip(1e-12) / len(space))) / 2)
        reaches = np.where(is_on_bound, depths, spacing[:, None] / 2).clip(max=0.5)
        for axis, parameter in enumerate(space.parameters):
            if 0 < len(parameter.values or ()) <= len(np.unique(centres[:, axis])):
                reaches[:, axis] = 0
        boxes = zip(centres, reaches, strict=True)
        counts = [np.all(np.abs(unit - centre) <= reach, axis=1).sum() for centre, reach in boxes]
        return Plan(space, precision, centres, reaches, np.array(counts))

    @property
    def worst_error(self) -> float:
        """The largest root mean square of coverage − level, as a fraction."""
        return max(self.precision.standard_error)

    def rows_for(self, error: float) -> int:
        """About how many more rows, from `draw`, leave no place with a larger error than this fraction."""
        if not 0 < error < 1:
            raise InputError(f"error is {error:g}, but must lie between 0 and 1: 0.02 is two points")
        return int(float(f"{self._wanted(error).sum():.2g}"))

    def draw(self, rows: int, rng: np.random.Generator) -> np.ndarray:
        """θ for so many more rows, shaped `(rows, p)`, which lower the worst errors first."""
        errors = np.geomspace(1, 1e-5, 400)
        wanted = next((each for each in map(self._wanted, errors) if each.sum() >= max(rows, 1)), self.counts)
        box = rng.choice(len(wanted), rows, p=wanted / wanted.sum())
        offsets = self.reaches[box] * rng.uniform(-1, 1, (rows, len(self.space)))
        return _theta(self.space, (self.centres[box] + offsets).clip(0, 1))

    def explanation(self, error: float) -> str:
        rows, wanted = self.rows_for(error), self._wanted(error)
        if not rows:
            if self.worst_error > error:
                return f"The worst error, ±{100 * self.worst_error:.1f} points, is not for lack of rows."
            return f"The coverage is within ±{100 * error:g} points everywhere: no more rows are needed."
        most = wanted.argmax()
        box = self.space.from_unit((self.centres[most] + np.outer([-1, 1], self.reaches[most])).clip(0, 1))
        return (
            f"About {rows:,} more rows would cut the worst error from ±{100 * self.worst_error:.1f} points "
            f"to ±{100 * error:g}. The largest share, {wanted[most] / wanted.sum():.0%}, would have "
            f"{self.space.describe(self.space.nearest(box).T)}."
        )

    @property
    def _curable(self) -> np.ndarray:
        """The errors, less any excess beyond the margin's. That is from ties, and no rows would remove it."""
        errors, excess, level = (
            np.array(self.precision.standard_error),
            self.precision.excess,
            self.precision.level,
        )
        if len(self.space) > 1 or not excess:
            return errors
        noise = np.sqrt(np.maximum(errors**2 - np.square(excess), 0))
        # A guard at a bound rests on only the nearest of a box's rows.
        guarded = np.sqrt(MOST_ROWS * level * (1 - level) / np.maximum(self.counts, FEWEST_ROWS))
        margin = np.maximum(
            MARGIN_ERRORS * np.maximum(noise, guarded) + safety_bound(np.array(level)) - level, noise
        )
        return np.hypot(noise, np.minimum(excess, margin))

    def _wanted(self, error: float) -> np.ndarray:
        """By box. An error falls as the rows in its box to the power −RATE."""
        level, now = self.precision.level, np.maximum(self.counts, FEWEST_ROWS)
        needed = now * (self._curable / error) ** (1 / RATE)
        return np.maximum(np.minimum(needed, MOST_ROWS * level * (1 - level) / error**2) - now, 0)


def _theta(space: Space, unit: np.ndarray) -> np.ndarray:
    return space.nearest(space.from_unit(unit))
