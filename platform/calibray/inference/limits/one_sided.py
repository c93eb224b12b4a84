"""A calibration's one-sided tests. They are fitted to its kept rows on first use, with NumPy and SciPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from calibray.errors import InputError
from calibray.inference.checks import as_numbers, check_level
from calibray.inference.critical_values.protocol import ROWS_BEYOND
from calibray.inference.limits.exclusion import Exclusion, Path, bands
from calibray.inference.limits.kept import FEWEST_ROWS, MOST_NUMBERS
from calibray.inference.limits.laws import TailLaw
from calibray.inference.limits.nodes import law_at
from calibray.inference.limits.results import Limits, Significance
from calibray.inference.limits.signed import Sided, signed_statistic
from calibray.inference.limits.stretches import between_jumps
from calibray.inference.limits.toys import BackgroundToys, ToyPlan
from calibray.inference.limits.windows import Surroundings
from calibray.inference.statistics.protocol import Statistic
from calibray.inference.stored import Calibration

MOST_CORNERS = 8


@dataclass(frozen=True)
class OneSided:
    """`data` are checked rows, as the calibration's statistic reads them."""

    rows: Surroundings
    toys: BackgroundToys | None
    _null_laws: dict[float, list[TailLaw]] = field(default_factory=dict)

    @staticmethod
    def of(statistic: Statistic, calibration: Calibration) -> OneSided:
        settings = calibration.settings
        if len(settings.space) > 1:
            raise InputError(
                f"limits and significances are for one parameter, and this calibration has "
                f"{len(settings.space)}: calibrate again with the others as nuisance parameters"
            )
        signed = signed_statistic(statistic, settings.space.parameters[0], settings.data_shape)
        if calibration.kept is None:
            widest = MOST_NUMBERS // FEWEST_ROWS - len(settings.joint_space.strict)
            if isinstance(signed, Sided) and np.prod(settings.data_shape) > widest:
                raise InputError(
                    f"with a statistic of your own, limits and significances need at most {widest} numbers "
                    "in a row of data: summarise the rows, and calibrate again"
                )
            raise InputError(
                "this calibration is from before calibray gave limits and significances: calibrate again"
            )
        return OneSided(Surroundings(signed, calibration.kept, settings.joint_space.strict), calibration.toys)

    @cached_property
    def stretches(self) -> list[Surroundings]:
        return between_jumps(self.rows)

    @cached_property
    def exclusion(self) -> Exclusion:
        return Exclusion(self.stretches)

    def path(self, data: np.ndarray) -> Path:
        signed = self.rows.signed
        rows = signed.rows(data)
        return lambda chosen, theta: signed(rows[chosen], theta)

    def limits(self, data: np.ndarray, level: float, cls: bool) -> Limits:
        check_level(level)
        observed, flags = self.exclusion.limits(self.path(data), level, cls)
        typical, typical_flags = self.exclusion.limits(self.exclusion.typical, level, cls)
        chosen, bounds = bands(typical), self.rows.parameter.bounds
        # A band can be no surer than the one above it.
        band_flags = np.logical_or.accumulate(typical_flags[chosen][::-1])[::-1]
        return Limits(observed, typical[chosen], flags, band_flags, level, cls, bounds)

    def significance(self, data: np.ndarray, null: float | None) -> Significance:
        """Toys decide where they resolve the tail. Past them, T′ does if it reaches further."""
        null = self._checked_null(null)
        excess, p, is_floor = (
            -self.path(data)(slice(None), null),
            np.zeros(len(data)),
            np.zeros(len(data), bool),
        )
        for law in self._laws_at(null):
            found, runs_out = law.safe().p_values(excess)
            p, is_floor = np.maximum(found, p), np.where(found > p, runs_out, is_floor)
        if self.toys is None or null != self.rows.parameter.bounds[0]:
            return Significance(p, is_floor, null)
        counted, runs_out = self.toys.p_values(excess)
        is_counted = ~runs_out | (counted <= p)
        p, is_floor = np.where(is_counted, counted, p), np.where(is_counted, runs_out, is_floor)
        return Significance(p, is_floor, null, self.toys.searched, int(self.toys.count.sum()))

    def toy_plan(self, searched: Sequence[str]) -> ToyPlan:
        """At the nominal ν, the corners where T′ shows the largest excesses, and the worst ν of all."""
        space = self.rows.space
        law = self._laws_at(space.bounds[0, 0])[0]
        grid = law.grid
        # At a p-value of about 2%, and as far out as T′ reaches.
        columns = law.probits.min(axis=0).searchsorted([2, law.reach(ROWS_BEYOND).min()])
        probits = law.probits[:, columns.clip(max=len(law.thresholds) - 1)]
        chosen = np.unique(grid[[0, *_corners(grid, probits[:, 1]), *probits.argmin(axis=0)]], axis=0)
        points = space.nearest(space.from_unit(np.column_stack([np.zeros(len(chosen)), (chosen + 1) / 2])))
        return ToyPlan(
            self.rows.signed, points, (searched,) if isinstance(searched, str) else tuple(searched)
        )

    def _checked_null(self, null: float | None) -> float:
        parameter = self.rows.parameter
        if null is None:
            return parameter.bounds[0]
        given = as_numbers(null, "null")
        if given.size != 1 or not parameter.can_be(given).all():
            raise InputError(f"null is {null}, but must be one value that {parameter.name} can take")
        return parameter.nearest(given).item()

    def _laws_at(self, null: float) -> list[TailLaw]:
        """Of the excess, from each stretch that holds the null."""
        if null not in self._null_laws:
            point = float(self.rows.parameter.to_unit(np.array(null)).clip(0, 1))
            sides = [rows for rows in self.stretches if rows.ends[0] <= point <= rows.ends[1]]
            self._null_laws[null] = [law_at(rows, rows.around(point), sign=-1)[0] for rows in sides]
        return self._null_laws[null]


def _corners(grid: np.ndarray, probits: np.ndarray) -> list[int]:
    """First the worst with each end of each ν, since one that seems idle may yet move the far tail."""
    corners = np.flatnonzero(np.all(np.abs(grid) == 1, axis=1))
    corners = corners[np.unique(grid[corners], axis=0, return_index=True)[1]]
    corners = corners[np.argsort(probits[corners], kind="stable")]
    firsts = np.unique(np.argmax(np.hstack([grid[corners] > 0, grid[corners] < 0]), axis=0))
    return list(dict.fromkeys([*corners[firsts], *corners]))[:MOST_CORNERS]
