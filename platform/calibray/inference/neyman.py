"""The Neyman construction for any statistic: a set holds every θ whose test accepts the data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from calibray.errors import InputError
from calibray.inference import checks
from calibray.inference.calibrating import calibrate
from calibray.inference.checks import DEFAULT_LEVEL, LIMIT_LEVEL
from calibray.inference.critical_values.guided.difference import SimulatorDifference
from calibray.inference.nuisance.inputs import joint_space, nuisance_rows
from calibray.inference.nuisance.space import JointSpace
from calibray.inference.p_values import PValues
from calibray.inference.sample import Sample, as_data
from calibray.inference.sets.construction import invert
from calibray.inference.sets.results import ConfidenceSets
from calibray.inference.sharing import Mapper
from calibray.inference.space import Bounds, Space
from calibray.inference.statistics.protocol import VAST, Statistic, evaluate
from calibray.inference.stored import (
    Calibration,
    CalibrationRecord,
    Method,
    UserStatistic,
    read_calibration,
    write_calibration,
)
from calibray.storage.commits import committing
from calibray.storage.locations import Place

if TYPE_CHECKING:
    from calibray.inference.critical_values.design import Plan
    from calibray.inference.critical_values.precision import Precision
    from calibray.inference.diagnostics.diagnosis import Diagnosis
    from calibray.inference.limits.one_sided import OneSided
    from calibray.inference.limits.results import Limits, Significance
    from calibray.inference.limits.toys import BackgroundToys, ToyPlan
    from calibray.inference.nuisance.design import JointPlan


@dataclass(frozen=True, repr=False)
class Neyman:
    """A statistic with its critical values. `data` is an array with a row for each observation.

    >>> rng = np.random.default_rng(0)
    >>> theta = rng.uniform(0, 10, 100_000)
    >>> neyman = Neyman.calibrate(lambda x, theta: abs(x - theta), theta, rng.normal(theta), bounds=(0, 10))
    >>> sets = neyman.confidence_sets([5.0], level=0.95)
    >>> sets.lower.round(1), sets.upper.round(1)
    (array([3.]), array([7.]))
    """

    statistic: Statistic
    calibration: Calibration

    @staticmethod
    def calibrate(
        statistic: Statistic,
        theta: ArrayLike,
        data: ArrayLike,
        bounds: Bounds | None = None,
        *,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        nuisance: ArrayLike | None = None,
        nuisance_bounds: Bounds | None = None,
        start_from: Neyman | None = None,
        method: Method = "adaptive",
        levels: Sequence[float] | None = None,
        seed: int = 0,
        mapper: Mapper = map,
    ) -> Neyman:
        """Estimate critical values from T′, which must share no rows with what the statistic was trained on.

        Args:
            bounds: a low and a high, or a `Parameter`, for each parameter; by default the range of `theta`.
            weights: of each row, on any scale. Sets then cover for the weighted population at each θ.
            groups: a label for each row, which rows that are not independent share. Copies need none.
            nuisance: the nuisance parameters that each row was simulated with, shaped `(n, k)`. Sets are for
                θ alone, and cover at every value of these, or on average over those with a constraint.
            nuisance_bounds: as `bounds`, for them.
            start_from: a calibration of the same statistic on a cheaper simulator. It gives the shape of the
                critical values, and these rows correct it. If it was given bounds, they are the default.
            method: "adaptive" serves every level. "boosting" (the paper's) and "lightgbm" serve `levels`.
            levels: those that you will ask for, by default 0.683, 0.9 and 0.95 for the boosters.
            seed: of the boosters, and of the networks that serve several parameters.
            mapper: an ordered map that runs the work items. The result does not depend on it.
        """
        points, rows = checks.as_rows(theta, "theta"), as_data(data)
        checks.check_paired(points, rows)
        if not isinstance(start_from, Neyman | None):
            raise InputError(f"start_from must be a calibration, not a {type(start_from).__name__}")
        if start_from and bounds is None and start_from.settings.bounds_given:
            bounds = start_from.space.parameters
        space = joint_space(Space.of(bounds, points), nuisance, nuisance_bounds)
        nu = nuisance_rows(space, nuisance, len(points))
        calibration = calibrate(
            statistic,
            Sample(space, space.interest.check_inside(points), nu, rows),
            bounds_given=bounds is not None,
            nuisance_bounds_given=nuisance_bounds is not None,
            weights=weights,
            groups=groups,
            start_from=start_from.calibration if start_from else None,
            method=method,
            levels=levels,
            seed=seed,
            mapper=mapper,
        )
        return Neyman(statistic, calibration)

    @property
    def settings(self) -> CalibrationRecord:
        return self.calibration.settings

    @property
    def difference(self) -> SimulatorDifference | None:
        """How far the calibration that this one started from is from the rows of T′."""
        return self.settings.difference

    @cached_property
    def space(self) -> Space:
        """Of θ, the parameters of interest."""
        return self.settings.space

    @property
    def joint_space(self) -> JointSpace:
        """Of θ and the nuisance parameters."""
        return self.settings.joint_space

    @property
    def bounds(self) -> np.ndarray:
        """Shaped `(p, 2)`."""
        return self.space.bounds

    def __repr__(self) -> str:
        return f"Neyman({self.settings})"

    def critical_values(self, theta: ArrayLike, level: float = DEFAULT_LEVEL) -> np.ndarray:
        return self.calibration.critical_values.surface(level).at(self._points(theta))

    def worst_nuisance(self, theta: ArrayLike, level: float = DEFAULT_LEVEL) -> np.ndarray:
        """The ν that sets the critical value at each θ, shaped `(n, k)`. Idle ones are nominal."""
        checks.check_level(level)
        points, space = self._points(theta), self.joint_space
        nu = np.tile(space.nominal, (len(points), 1))
        if law := self.calibration.law:
            from calibray.inference.nuisance.search import worst_nu

            nu[:, space.is_strict] = worst_nu(law, points, level)
        return nu

    def confidence_sets(self, data: ArrayLike, level: float = DEFAULT_LEVEL) -> ConfidenceSets:
        rows = self._rows(data)
        return invert(self.statistic, self.calibration.critical_values.surface(level), self.space, rows)

    def p_values(self, theta0: ArrayLike, data: ArrayLike) -> PValues:
        """Of the hypothesis θ = `theta0`. Either argument may be one row, to pair with all of the other's.

        A set at some level holds the θ whose p-value is at least one minus that level.
        """
        points, rows = self._points(theta0), self._rows(data)
        if len(points) == 1:
            points = np.repeat(points, len(rows), axis=0)
        elif len(rows) == 1:
            rows = np.repeat(rows, len(points), axis=0)
        checks.check_paired(points, rows)
        p_values = partial(self.calibration.critical_values.p_values, points)
        found = p_values(evaluate(self.statistic, rows, points))
        # Where the highest levels have infinite critical values, the floor is that of the highest finite one.
        return PValues.of(found, found <= p_values(np.full(len(points), np.sqrt(VAST))) * (1 + 1e-9))

    def limits(self, data: ArrayLike, level: float = LIMIT_LEVEL, *, cls: bool = True) -> Limits:
        """Upper limits on one parameter, by CLs or plain, and those expected with θ at its lower bound."""
        return self.one_sided.limits(self._rows(data), level, cls)

    def significance(self, data: ArrayLike, null: float | None = None) -> Significance:
        """Of an excess over θ = `null`, which is by default the lower bound."""
        return self.one_sided.significance(self._rows(data), null)

    def toy_plan(self, searched: Sequence[str] = ()) -> ToyPlan:
        """For background-only toys. `searched` names what the model looks for a signal over."""
        return self.one_sided.toy_plan(searched)

    def with_toys(self, toys: BackgroundToys) -> Neyman:
        """The same calibration, whose significances reach as far as these toys do."""
        toys = toys.checked(self.joint_space.strict.bounds)
        return Neyman(self.statistic, replace(self.calibration, toys=toys))

    @cached_property
    def one_sided(self) -> OneSided:
        """The tests behind limits and significances."""
        from calibray.inference.limits.one_sided import OneSided

        return OneSided.of(self.statistic, self.calibration)

    def diagnose(
        self,
        theta: ArrayLike,
        data: ArrayLike,
        level: float = DEFAULT_LEVEL,
        *,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        nuisance: ArrayLike | None = None,
        withheld: np.ndarray | None = None,
        added: np.ndarray | None = None,
        mapper: Mapper = map,
    ) -> Diagnosis:
        """Test the sets that users receive on T″, which must share no rows with T′.

        Args:
            withheld: whether each row gets no set, which is a miss.
            added: whether each row was put on the bounds on purpose. Those can fail the sets, but do not
                count towards a pass, the bins or the means.
        """
        from calibray.inference.assessing import diagnose

        points, rows = checks.as_rows(theta, "theta", len(self.bounds)), self._rows(data)
        checks.check_paired(points, rows)
        self.calibration.critical_values.surface(level)
        options = {"weights": weights, "groups": groups, "nuisance": nuisance}
        return diagnose(self, points, rows, level, withheld=withheld, added=added, mapper=mapper, **options)

    def precision(
        self,
        theta: ArrayLike,
        data: ArrayLike,
        level: float = DEFAULT_LEVEL,
        *,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        nuisance: ArrayLike | None = None,
        resamples: int | None = None,
        mapper: Mapper = map,
    ) -> Precision:
        """Bootstrap T′, the rows given to `calibrate`, to see how well they determine the coverage."""
        from calibray.inference.assessing import precision

        sample = self._sample(theta, data, nuisance)
        self.calibration.critical_values.surface(level)
        return precision(
            self, sample, level, weights=weights, groups=groups, resamples=resamples, mapper=mapper
        )

    def plan(
        self, theta: ArrayLike, data: ArrayLike, precision: Precision, *, nuisance: ArrayLike | None = None
    ) -> Plan | JointPlan:
        """Where more rows would help most, and how many it takes, from T′ and its `precision`."""
        from calibray.inference.assessing import plan

        return plan(self, self._sample(theta, data, nuisance), precision)

    def write(self, folder: Place) -> None:
        """Add the calibration's two files to a model folder that the caller is committing."""
        write_calibration(self.calibration, folder)

    def save(self, path: Place) -> None:
        with committing(path, "model") as folder:
            self.write(folder)

    @staticmethod
    def load(path: Place, statistic: Statistic | None = None) -> Neyman:
        """Read a model folder. A statistic of your own is not stored, so pass it again."""
        calibration = read_calibration(path)
        stored = calibration.settings.statistic
        if not isinstance(stored, UserStatistic):
            if statistic not in (None, stored):
                raise InputError(
                    f"{path}: was calibrated for the statistic {stored.name!r}, and fits no other"
                )
            return Neyman(stored, calibration)
        if statistic is None:
            raise InputError(
                f"{path}: was calibrated for {stored.known_as}: use Neyman.load(path, statistic)"
            )
        return Neyman(statistic, calibration)

    def _points(self, theta: ArrayLike) -> np.ndarray:
        return self.space.check_inside(checks.as_rows(theta, "theta", len(self.bounds)))

    def _rows(self, data: ArrayLike) -> np.ndarray:
        rows, shape = as_data(data), self.settings.data_shape
        if rows.shape[1:] != shape:
            raise InputError(f"data has shape {rows.shape}, but the calibration is for rows of shape {shape}")
        return rows

    def _sample(self, theta: ArrayLike, data: ArrayLike, nuisance: ArrayLike | None) -> Sample:
        points, rows = self._points(theta), self._rows(data)
        checks.check_paired(points, rows)
        return Sample(self.joint_space, points, nuisance_rows(self.joint_space, nuisance, len(rows)), rows)
