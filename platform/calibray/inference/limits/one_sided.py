"""A calibration's one-sided tests. They are fitted to its kept rows on first use, with NumPy and SciPy."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import special

from calibray.errors import InputError
from calibray.inference.checks import as_numbers, check_level
from calibray.inference.critical_values.protocol import ROWS_BEYOND
from calibray.inference.limits.exclusion import Exclusion, Path, bands
from calibray.inference.limits.kept import FEWEST_ROWS, MOST_NUMBERS
from calibray.inference.limits.laws import TailLaw
from calibray.inference.limits.nodes import law_at
from calibray.inference.limits.results import Limits, Significance
from calibray.inference.limits.signed import Sided, signed_statistic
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
    _null_laws: dict[float, TailLaw] = field(default_factory=dict)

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
    def exclusion(self) -> Exclusion:
        return Exclusion(self.rows)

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
        excess, tail = -self.path(data)(slice(None), null), self._null_law(null).safe()
        p = special.ndtr(-np.interp(excess, tail.values, tail.probits.min(axis=0)))
        worst = tail.probits.argmin(axis=0)[tail.values[:-1].searchsorted(excess)]
        p, is_floor = np.where(excess <= tail.values[0], 1, p), excess > tail.resolved[worst]
        if self.toys is None or null != self.rows.parameter.bounds[0]:
            return Significance(p, is_floor, null)
        counted, runs_out = self.toys.p_values(excess)
        is_counted = ~runs_out | (counted <= p)
        p, is_floor = np.where(is_counted, counted, p), np.where(is_counted, runs_out, is_floor)
        return Significance(p, is_floor, null, self.toys.searched, int(self.toys.count.sum()))

    def toy_plan(self, searched: Sequence[str]) -> ToyPlan:
        """At the nominal ν, the corners where T′ shows the largest excesses, and the worst ν of all."""
        space, grid = self.rows.space, self.rows.grid
        law = self._null_law(space.bounds[0, 0])
        # At a p-value of about 2%, and as far out as T′ reaches.
        columns = law.probits.min(axis=0).searchsorted([2, law.reach(ROWS_BEYOND).min()])
        probits = law.probits[:, columns.clip(max=len(law.thresholds) - 1)]
        corners = np.flatnonzero(np.all(np.abs(grid) == 1, axis=1))
        corners = corners[np.argsort(probits[corners, 1], kind="stable")[:MOST_CORNERS]]
        chosen = np.unique(grid[[0, *corners, *probits.argmin(axis=0)]], axis=0)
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

    def _null_law(self, null: float) -> TailLaw:
        if null not in self._null_laws:
            near = self.rows.around(float(self.rows.parameter.to_unit(np.array(null))))
            self._null_laws[null], _ = law_at(self.rows, near, sign=-1)
        return self._null_laws[null]
