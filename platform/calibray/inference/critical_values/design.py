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
from calibray.inference.gaps import stopgaps
from calibray.inference.sets.results import ConfidenceSets
from calibray.inference.space import Space

# In the first round this share of the rows is uniform. In the rest, each parameter follows the arcsine law,
# which crowds towards the bounds, and this share of it lies on each bound.
UNIFORM, ON_BOUND = 0.5, 0.1
# The second widest set of this many rows measures the resolution at a bound. Many there are empty.
NEAREST_ROWS = 7
# Of the rows of a box at a bound, this share lies on it. The rest crowd towards it as this power of a uniform
# number, so that a simulator which is different on the bound alone does not speak for the θ beside it.
HEAP_SHARE, CROWDING = 1 / 3, 3
# This share of a later round takes each parameter from a box of its own. That reaches the edges, the corners
# and the combinations of listed values where the bootstrap has no place.
CROSSED = 0.5
# A box counts as having at least this many rows, since its error rests on some.
FEWEST_ROWS = 3
# Past this multiple of the rows that fix a coverage and its margin by counting, times the square of the
# number of parameters, what remains is not for lack of rows.
MOST_ROWS = 4
# The margin is at most about this many random errors above the safety bound.
MARGIN_ERRORS = 4
# A number of rows goes to the last of these errors that it can reach everywhere.
AIMS = np.geomspace(0.97, 1e-5, 400)


def first_theta(space: Space, rows: int, rng: np.random.Generator) -> np.ndarray:
    """θ for the first round, shaped `(rows, p)`.

    >>> theta = first_theta(Space.between((0, 1)), 100_000, np.random.default_rng(0))
    >>> np.mean(theta == 0).round(2).item()
    0.05
    """
    unit = rng.random((rows, len(space)))
    crowded = np.sin(np.pi / 2 * np.clip((unit - ON_BOUND) / (1 - 2 * ON_BOUND), 0, 1)) ** 2
    return _theta(space, np.where(rng.random((rows, 1)) < UNIFORM, unit, crowded))


def starting_with(fixed: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The points, of which up to half take the values that `stopgaps` fixes in their first columns."""
    fixed, points = fixed[: len(points) // 2], points.copy()
    np.copyto(points[: len(fixed), : fixed.shape[1]], fixed, where=~np.isnan(fixed))
    return points


@dataclass(frozen=True)
class Plan:
    """A box around each place at which the bootstrap gives an error, in which more rows would cut that error.

    Attributes:
        centres: by place and parameter, from 0 to 1, and `reaches`, the half-widths of the boxes.
        counts: the rows of T′ in each box.
        stopgaps: θ that are drawn first, since T′ has no row near them.
    """

    space: Space
    precision: Precision
    centres: np.ndarray
    reaches: np.ndarray
    counts: np.ndarray
    stopgaps: np.ndarray

    @staticmethod
    def of(
        precision: Precision, space: Space, theta: np.ndarray, sets: Callable[[np.ndarray], ConfidenceSets]
    ) -> Plan:
        """`theta` is that of T′, and `sets` gives the confidence sets of the rows with some numbers."""
        from scipy.spatial import KDTree

        unit, centres = space.to_unit(theta), space.to_unit(np.array(precision.theta))
        is_on_bound, reaches = (centres == 0) | (centres == 1), _spacings(centres) / 2
        outer = is_on_bound.any(axis=1)
        found = sets(KDTree(unit).query(centres[outer], NEAREST_ROWS)[1].ravel())
        low, high = (space.to_unit(np.reshape(end, (-1, len(space)))) for end in (found.lower, found.upper))
        widths = np.sort(np.nan_to_num(high - low).reshape(-1, NEAREST_ROWS, len(space)), axis=1)[:, -2]
        # Across a bound, a box is as deep as a set, over the number of parameters: about one resolution. As
        # powers of √2, depths do not pass the rounding in a network's training on to every θ that is drawn.
        depths = 2 ** (np.round(2 * np.log2(widths.clip(1e-12) / len(space))) / 2)
        reaches[is_on_bound] = depths[is_on_bound[outer]].clip(max=0.5)
        for axis, parameter in enumerate(space.parameters):
            if 0 < len(parameter.values or ()) <= len(np.unique(centres[:, axis])):
                reaches[:, axis] = 0
        boxes = zip(centres, reaches, strict=True)
        counts = [np.all(np.abs(unit - centre) <= reach, axis=1).sum() for centre, reach in boxes]
        return Plan(space, precision, centres, reaches, np.array(counts), stopgaps(theta, space))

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
        wanted = next((each for each in map(self._wanted, AIMS) if each.sum() >= max(rows, 1)), self.counts)
        shape, axes = (rows, len(self.space)), np.arange(len(self.space))
        box = rng.choice(len(wanted), shape, p=wanted / wanted.sum())
        box = np.where(rng.random((rows, 1)) < CROSSED, box, box[:, :1])
        centres, reaches, uniform = self.centres[box, axes], self.reaches[box, axes], rng.random(shape)
        inwards = (1 - 2 * centres) * uniform**CROWDING * (rng.random((rows, 1)) >= HEAP_SHARE)
        offsets = np.where((centres == 0) | (centres == 1), inwards, 2 * uniform - 1)
        return starting_with(self.stopgaps, _theta(self.space, (centres + reaches * offsets).clip(0, 1)))

    def explanation(self, error: float) -> str:
        rows, wanted, errors = (
            self.rows_for(error),
            self._wanted(error),
            np.array(self.precision.standard_error),
        )
        # What stays where rows are not lacking, or no longer will be.
        stays = np.where(wanted > 0, np.sqrt(np.maximum(errors**2 - self._curable**2, 0)), errors)
        place = self.space.describe(np.transpose([self.precision.theta[stays.argmax()]] * 2))
        caveat = (
            f" An error of up to {100 * stays.max():.1f} points, at {place}, is not for lack of rows: the "
            "statistic has ties there, or its law changes abruptly."
        ) * bool(stays.max() > error)
        if not rows:
            done = f"The coverage is within ±{100 * error:g} points everywhere: no more rows are needed."
            return caveat.lstrip() or done
        most, share = wanted.argmax(), wanted.max() / wanted.sum()
        box = self.space.from_unit((self.centres[most] + np.outer([-1, 1], self.reaches[most])).clip(0, 1))
        now = self._curable[wanted > 0].max() if caveat else self.worst_error
        return (
            f"About {rows:,} more rows would cut the worst error{' that rows can cure' * bool(caveat)} from "
            f"±{100 * now:.1f} points to ±{100 * error:g}. The largest share, {share:.0%}, would have "
            f"{self.space.describe(self.space.nearest(box).T)}.{caveat}"
        )

    @property
    def _shortfall(self) -> float:
        """That which the safety bound allows."""
        return float(self.precision.level - safety_bound(np.array(self.precision.level)))

    @property
    def _curable(self) -> np.ndarray:
        """The errors, less the excess that ties force, and any beyond the margin's, as beside a jump."""
        errors, excess, level = (
            np.array(self.precision.standard_error),
            self.precision.excess,
            self.precision.level,
        )
        if not excess:
            return errors
        noise = np.sqrt(np.maximum(errors**2 - np.square(excess), 0))
        left = np.minimum(excess, np.maximum(np.subtract(excess, self.precision.lasting or 0), 0))
        if len(self.space) > 1:
            return np.hypot(noise, left)
        # A guard at a bound rests on only the nearest of a box's rows.
        guarded = np.sqrt(MOST_ROWS * level * (1 - level) / np.maximum(self.counts, FEWEST_ROWS))
        margin = np.maximum(MARGIN_ERRORS * np.maximum(noise, guarded) - self._shortfall, noise)
        return np.hypot(noise, np.minimum(left, margin))

    def _wanted(self, error: float) -> np.ndarray:
        """By box. An error falls as the rows in its box to the power −RATE."""
        level, now = self.precision.level, np.maximum(self.counts, FEWEST_ROWS)
        needed = now * (self._curable / error) ** (1 / RATE)
        # The margin counts too, and is many random errors wide while rows are few.
        noise = min(error, (error + self._shortfall) / MARGIN_ERRORS) / len(self.space)
        most = MOST_ROWS * level * (1 - level) / noise**2
        return np.maximum(np.minimum(needed, most) - now, 0)


def _spacings(centres: np.ndarray) -> np.ndarray:
    """By place and parameter, the widths of boxes that fill the space, or the face that they lie on."""
    size = centres.shape[1]
    if size == 1:
        steps = np.pad(np.diff(centres, axis=0), [(1, 1), (0, 0)])
        return np.maximum(steps[1:], steps[:-1])
    bounds = np.sum((centres == 0) | (centres == 1), axis=1)
    alike = np.bincount(bounds)[bounds] / np.where(bounds, 2 * size, 1)
    return np.tile(alike.clip(1) ** (-1 / np.maximum(size - bounds, 1)), (size, 1)).T


def _theta(space: Space, unit: np.ndarray) -> np.ndarray:
    return space.nearest(space.from_unit(unit))
