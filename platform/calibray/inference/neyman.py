"""The Neyman construction for any statistic: a set holds every θ whose test accepts the data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, get_args

import numpy as np
from numpy.typing import ArrayLike

from calibray.errors import InputError
from calibray.inference import checks, gaps
from calibray.inference.checks import DEFAULT_LEVEL
from calibray.inference.critical_values.boosting import fit_boosted
from calibray.inference.critical_values.guided.difference import SimulatorDifference
from calibray.inference.critical_values.guided.fitting import fit_guided_ensemble, fit_guided_table
from calibray.inference.critical_values.guided.model import GuidedEnsemble
from calibray.inference.critical_values.guided.start import checked_start
from calibray.inference.critical_values.local.adaptive import fit_adaptive
from calibray.inference.critical_values.local.ordered_rows import OrderedRows
from calibray.inference.critical_values.protocol import check_rows_serve
from calibray.inference.critical_values.table import CriticalTable
from calibray.inference.overlap import check_independent, sketch_rows
from calibray.inference.p_values import PValues
from calibray.inference.sets.construction import invert
from calibray.inference.sets.results import ConfidenceSets
from calibray.inference.sharing import Mapper
from calibray.inference.space import Bounds, Space
from calibray.inference.statistics.protocol import VAST, Statistic, evaluate
from calibray.inference.stored import (
    BuiltIn,
    Calibration,
    CalibrationRecord,
    Method,
    UserStatistic,
    read_calibration,
    write_calibration,
)
from calibray.inference.weighting.effective import EffectiveRows
from calibray.storage.commits import committing
from calibray.storage.locations import Place

if TYPE_CHECKING:
    from calibray.inference.critical_values.design import Plan
    from calibray.inference.critical_values.ensemble.model import QuantileEnsemble
    from calibray.inference.critical_values.precision import Precision
    from calibray.inference.diagnostics.diagnosis import Diagnosis

BOOSTED_LEVELS = (DEFAULT_LEVEL, 0.9, 0.95)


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
            start_from: a calibration of the same statistic on a cheaper simulator. It gives the shape of the
                critical values, and these rows correct it. If it was given bounds, they are the default.
            method: "adaptive" serves every level. "boosting" (the paper's) and "lightgbm" serve `levels`.
            levels: those that you will ask for, by default 0.683, 0.9 and 0.95 for the boosters.
            seed: of the boosters, and of the networks that serve several parameters.
            mapper: an ordered map that runs the work items. The result does not depend on it.
        """
        if method not in get_args(Method):
            raise InputError(f"method is {method!r}, but must be one of {', '.join(get_args(Method))}")
        points, rows = checks.as_rows(theta, "theta"), _as_data(data)
        checks.check_paired(points, rows)
        if not isinstance(start_from, Neyman | None):
            raise InputError(f"start_from must be a calibration, not a {type(start_from).__name__}")
        if start_from and bounds is None and start_from.settings.bounds_given:
            bounds = start_from.space.parameters
        space = Space.of(bounds, points)
        points = space.check_inside(points)
        given, sketch = len(points), sketch_rows(points, rows, space)
        points, rows, labels = _effective(statistic, points, rows, space, weights, groups)
        try:
            gaps.check_covered(
                points if groups is None else gaps.without_huddles(points, labels, space), space
            )
        except InputError as error:
            if len(points) == given:
                raise
            worth = f"{given:,} weighted or related rows are worth {len(points):,}"
            raise InputError(f"{worth}, and then {error}") from None
        for level in levels or ():
            checks.check_level(level)
            check_rows_serve(level, len(points))
        known_as = getattr(statistic, "__qualname__", type(statistic).__qualname__)
        settings = CalibrationRecord(
            statistic=statistic if isinstance(statistic, BuiltIn) else UserStatistic(known_as=known_as),
            method=method,
            seed=seed,
            rows=given,
            effective_rows=len(points),
            data_shape=rows.shape[1:],
            bounds=space.bounds.tolist(),
            parameters=list(space.parameters),
            bounds_given=bounds is not None,
        )
        start = None
        if start_from:
            start = checked_start(start_from.calibration, settings)
            check_independent(start_from.calibration.sketch, points, rows, "calibrate")
            settings.difference = SimulatorDifference.of(
                start, points, evaluate(statistic, rows, points), space
            )
        critical = _fit(statistic, points, rows, settings, levels, start, mapper)
        return Neyman(statistic, Calibration(settings, critical, sketch, start))

    @property
    def settings(self) -> CalibrationRecord:
        return self.calibration.settings

    @property
    def difference(self) -> SimulatorDifference | None:
        """How far the calibration that this one started from is from the rows of T′."""
        return self.settings.difference

    @cached_property
    def space(self) -> Space:
        return self.settings.space

    @property
    def bounds(self) -> np.ndarray:
        """Shaped `(p, 2)`."""
        return self.space.bounds

    def __repr__(self) -> str:
        return f"Neyman({self.settings})"

    def critical_values(self, theta: ArrayLike, level: float = DEFAULT_LEVEL) -> np.ndarray:
        return self.calibration.critical_values.surface(level).at(self._points(theta))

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

    def diagnose(
        self,
        theta: ArrayLike,
        data: ArrayLike,
        level: float = DEFAULT_LEVEL,
        *,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        withheld: np.ndarray | None = None,
        mapper: Mapper = map,
    ) -> Diagnosis:
        """Test the sets that users receive on T″, which must share no rows with T′.

        Args:
            withheld: whether each row gets no set, which is a miss.
        """
        from calibray.inference.diagnostics.diagnosis import diagnose_sets

        points, rows = checks.as_rows(theta, "theta", len(self.bounds)), self._rows(data)
        checks.check_paired(points, rows)
        self.calibration.critical_values.surface(level)
        if not self.settings.bounds_given:
            # The range of T′ falls a little short of the range it was drawn from: rows there are left out.
            beyond = np.abs(points - points.clip(*self.bounds.T)) / np.ptp(self.bounds, axis=1)
            slack = max(gaps.NEGLIGIBLE_GAP, gaps.RANDOM_SPACINGS / self.settings.rows)
            kept = ~beyond.any(axis=1) | (beyond.max(axis=1) > slack)
            self.space.check_inside(np.where(kept[:, None], points, self.bounds[:, 0]))
            weights = checks.as_weights(weights, len(points))[kept]
            groups = None if groups is None else checks.as_groups(groups, len(points))[kept]
            points, rows, withheld = points[kept], rows[kept], None if withheld is None else withheld[kept]
        points = self.space.check_inside(points)
        check_independent(self.calibration.sketch, points, rows, "calibrate")
        return diagnose_sets(
            partial(self.confidence_sets, level=level),
            points,
            rows,
            self.space,
            level,
            mapper,
            weights=weights,
            groups=groups,
            statistic=self.statistic,
            withheld=withheld,
        )

    def precision(
        self,
        theta: ArrayLike,
        data: ArrayLike,
        level: float = DEFAULT_LEVEL,
        *,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        resamples: int | None = None,
        mapper: Mapper = map,
    ) -> Precision:
        """Bootstrap T′, the rows given to `calibrate`, to see how well they determine the coverage."""
        points, rows = self._points(theta), self._rows(data)
        checks.check_paired(points, rows)
        self.calibration.critical_values.surface(level)
        if len(rows) != self.settings.rows:
            raise InputError(
                f"the bootstrap needs the {self.settings.rows:,} calibration rows, not {len(rows):,} others"
            )
        points, rows, _ = _effective(self.statistic, points, rows, self.space, weights, groups)
        if len(rows) != self.settings.effective_rows:
            raise InputError(
                f"the calibration rests on {self.settings.effective_rows:,} effective rows, and these are "
                f"worth {len(rows):,}: give the same rows, weights and groups, or calibrate again"
            )
        found = self._bootstrap(points, rows, level, resamples, mapper)
        return found.model_copy(update={"rows": self.settings.rows})

    def plan(self, theta: ArrayLike, data: ArrayLike, precision: Precision) -> Plan:
        """Where more rows would help most, and how many it takes, from T′ and its `precision`."""
        from calibray.inference.critical_values.design import Plan

        points, rows = self._points(theta), self._rows(data)
        checks.check_paired(points, rows)
        if not len(rows) == precision.rows == self.settings.rows:
            raise InputError(f"a plan needs the {self.settings.rows:,} calibration rows, and their precision")
        return Plan.of(
            precision, self.space, points, lambda chosen: self.confidence_sets(rows[chosen], precision.level)
        )

    def _bootstrap(
        self, points: np.ndarray, rows: np.ndarray, level: float, resamples: int | None, mapper: Mapper
    ) -> Precision:
        if len(self.space) == 1:
            from calibray.inference.critical_values.local.bootstrap import bootstrap_precision

            return bootstrap_precision(self, points, rows, level, resamples, mapper)
        from calibray.inference.critical_values.ensemble.errors import ensemble_precision
        from calibray.inference.critical_values.ensemble.fitting import fit_ensemble

        critical = law = self.calibration.critical_values
        if isinstance(law, GuidedEnsemble):
            return ensemble_precision(law.correction, law.scores(level), self.space, level)
        if isinstance(law, CriticalTable):
            # A table does not know its own error, so it is judged by networks that are fitted to its rows.
            law = fit_ensemble(self.statistic, points, rows, self.space, self.settings.seed, mapper)
        return ensemble_precision(law, critical.surface(level), self.space, level)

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
        rows, shape = _as_data(data), self.settings.data_shape
        if rows.shape[1:] != shape:
            raise InputError(f"data has shape {rows.shape}, but the calibration is for rows of shape {shape}")
        return rows


def _fit(
    statistic: Statistic,
    theta: np.ndarray,
    data: np.ndarray,
    settings: CalibrationRecord,
    levels: Sequence[float] | None,
    start: CriticalTable | QuantileEnsemble | None,
    mapper: Mapper,
) -> CriticalTable | QuantileEnsemble | GuidedEnsemble:
    space, seed = settings.space, settings.seed
    if settings.method != "adaptive":
        own = evaluate(statistic, data, theta)
        return fit_boosted(settings.method, theta, own, space, levels or BOOSTED_LEVELS, seed, mapper)
    if len(space) == 1:
        sample = OrderedRows.of(statistic, theta, data, space)
        return fit_guided_table(sample, start, mapper) if start else fit_adaptive(sample, mapper)
    if start:
        return fit_guided_ensemble(statistic, theta, data, space, start, seed, mapper)
    from calibray.inference.critical_values.ensemble.fitting import fit_ensemble

    return fit_ensemble(statistic, theta, data, space, seed, mapper)


def _effective(
    statistic: Statistic,
    theta: np.ndarray,
    data: np.ndarray,
    space: Space,
    weights: ArrayLike | None,
    groups: ArrayLike | None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The effective rows' θ and data, and the labels that related ones share."""
    own = partial(evaluate, statistic, data, theta)
    effective = EffectiveRows.of(theta, data, space, weights, groups, own)
    return theta[effective.chosen], data[effective.chosen], effective.labels[effective.chosen]


def _as_data(data: ArrayLike) -> np.ndarray:
    rows = np.atleast_1d(checks.as_numbers(data, "data"))
    checks.refuse_rows(~np.isfinite(rows), "data is {}, not a finite number", rows)
    return rows
