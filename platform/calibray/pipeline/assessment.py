"""Calibrating a model's predictions on T′, and judging its sets on T″."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy import stats

from calibray.inference.checks import as_groups, as_weights
from calibray.inference.critical_values.design import Plan
from calibray.inference.critical_values.precision import Precision
from calibray.inference.critical_values.protocol import CriticalSurface
from calibray.inference.diagnostics.diagnosis import Diagnosis, Verdict, diagnose_sets
from calibray.inference.diagnostics.intervals import diagnose_intervals, side_lengths
from calibray.inference.neyman import Neyman
from calibray.inference.nuisance.design import JointPlan
from calibray.inference.parameters import Parameter
from calibray.inference.sets.construction import invert
from calibray.inference.sharing import Mapper
from calibray.inference.space import Space
from calibray.inference.statistics.protocol import Statistic
from calibray.inference.statistics.waldo import WaldoRoot
from calibray.inference.stored import Method
from calibray.pipeline.inputs import NUISANCE
from calibray.pipeline.lengths import BinnedLengths, binned_lengths
from calibray.pipeline.related.population import Population
from calibray.pipeline.splits import TESTED, Role
from calibray.storage.columns import to_array
from calibray.tables.weights import Weighting
from calibray.training.predictions import Predictions
from calibray.training.weighting import FAMILY, GROUP, WEIGHT, optional_column


class Assessment(BaseModel):
    """A model's sets under one statistic. `binned` is for problems with one parameter."""

    diagnosis: Diagnosis
    binned: BinnedLengths | None


class Errors(BaseModel):
    """A model without calibration: the error of its mean, and how its prediction intervals fare."""

    rmse: list[float]
    intervals: Assessment


@dataclass(frozen=True)
class CalibrationPlan:
    """How a job calibrates, and the level at which it judges sets.

    Attributes:
        parameters: with their scales, where the job chooses θ, so that the rows cannot tell them.
        statistics: those that it asks for by name.
    """

    level: float
    method: Method
    seed: int
    parameters: Sequence[Parameter] = ()
    statistics: Sequence[str] = ()


@dataclass(frozen=True)
class Predicted:
    """True values and a model's predictions, on T′ and on T″.

    Attributes:
        statistics: "waldo", "posterior" if the model learns one, and those of the `plan`. Without one, none.
    """

    tables: Mapping[Role, pa.Table]
    parameters: Sequence[Parameter]
    statistics: Mapping[str, Statistic]
    plan: CalibrationPlan | None
    nuisance: Sequence[Parameter] = ()
    _starts: dict[str, Neyman] = field(default_factory=dict)
    _calibrated: dict[str, Neyman] = field(default_factory=dict, init=False)

    @property
    def level(self) -> float:
        assert self.plan is not None
        return self.plan.level

    @cached_property
    def space(self) -> Space:
        return Space.of(self.parameters, self.theta(Role.CALIBRATION))

    def theta(self, role: Role) -> NDArray[np.float64]:
        return to_array(self.tables[role]["theta"])

    def nu(self, role: Role) -> NDArray[np.float64] | None:
        return to_array(self.tables[role][NUISANCE]) if self.nuisance else None

    def data(self, role: Role, statistic: Statistic) -> NDArray[np.float64]:
        return Predictions.from_table(self.tables[role]).data_for(statistic)

    def weighting(self, role: Role) -> Weighting:
        """Only the user's groups are declared. Whether rows at one θ are related, inference measures."""
        table = self.tables[role]
        return Weighting(weights=optional_column(table, WEIGHT), groups=optional_column(table, GROUP))

    def population(self, role: Role) -> Population:
        table = self.tables[role]
        weights, families = optional_column(table, WEIGHT), optional_column(table, FAMILY)
        return Population(as_weights(weights, len(table)), as_groups(families, len(table)))

    def calibrate(self, kind: str, mapper: Mapper = map) -> Neyman:
        """The calibration of one of the statistics on T′, which is made only once."""
        if Role.CHEAP in self.tables and kind not in self._starts:
            self._starts[kind] = self._calibration(kind, Role.CHEAP, mapper)
        if kind not in self._calibrated:
            self._calibrated[kind] = self._calibration(kind, Role.CALIBRATION, mapper)
        return self._calibrated[kind]

    def resampled(self, rng: np.random.Generator) -> "Predicted":
        """A bootstrap resample of the families of T″, and a random half of those of T′.

        A half varies about the whole as a resample does, and has no copies for calibration to merge.
        """
        tables = dict(self.tables)
        for role, draw in (Role.CALIBRATION, Population.half), (Role.TEST, Population.resample):
            if role in tables:
                tables[role] = tables[role].take(draw(self.population(role), rng))
        return replace(self, tables=tables)

    def precision(self, neyman: Neyman, mapper: Mapper) -> Precision:
        role = Role.CALIBRATION
        rows = self.theta(role), self.data(role, neyman.statistic)
        return neyman.precision(
            *rows, self.level, **self.weighting(role), nuisance=self.nu(role), mapper=mapper
        )

    def more_rows(self, neyman: Neyman, precision: Precision) -> Plan | JointPlan:
        role = Role.CALIBRATION
        return neyman.plan(
            self.theta(role), self.data(role, neyman.statistic), precision, nuisance=self.nu(role)
        )

    def residuals(self) -> NDArray[np.float64]:
        return to_array(self.tables[Role.TEST]["mean"]) - self.theta(Role.TEST)

    def rmse(self) -> list[float]:
        squared = np.average(self.residuals() ** 2, axis=0, weights=self.weighting(Role.TEST)["weights"])
        return np.sqrt(squared.clip(0)).tolist()

    def assess(self, neyman: Neyman, mapper: Mapper, withheld: NDArray[np.bool_] | None = None) -> Assessment:
        tested = pa.concat_tables(self.tables[role] for role in TESTED if role in self.tables)
        whole, own = replace(self, tables={Role.TEST: tested}), len(self.tables[Role.TEST])
        data = whole.data(Role.TEST, neyman.statistic)
        diagnosis = neyman.diagnose(
            whole.theta(Role.TEST),
            data,
            self.level,
            **whole.weighting(Role.TEST),
            nuisance=whole.nu(Role.TEST),
            withheld=withheld,
            added=np.arange(len(tested)) >= own,
            mapper=mapper,
        )
        if len(self.space) > 1:
            return Assessment(diagnosis=diagnosis, binned=None)
        length = neyman.confidence_sets(data[:own], self.level).length
        return Assessment(diagnosis=diagnosis, binned=self._binned(length))

    def errors(self, mapper: Mapper) -> Errors:
        """Prediction intervals take the prediction for a Gaussian: at 68.3% they are the mean ± 1σ."""
        theta, data, level = self.theta(Role.TEST), self.data(Role.TEST, WaldoRoot()), self.level
        predictions, rmse = Predictions.from_table(self.tables[Role.TEST]), self.rmse()
        radius, weighting = stats.chi.ppf(level, len(self.space)), self.weighting(Role.TEST)
        if len(self.space) > 1:
            constant = CriticalSurface(tuple(self.space.bounds), lambda points: np.full(len(points), radius))
            ellipses = partial(invert, WaldoRoot(), constant, self.space)
            diagnosis = diagnose_sets(ellipses, theta, data, self.space, level, mapper, **weighting)
            return Errors(rmse=rmse, intervals=Assessment(diagnosis=diagnosis, binned=None))
        assert predictions.covariance is not None
        half = radius * np.sqrt(predictions.covariance[:, 0])
        lower, upper = predictions.mean - half, predictions.mean + half
        length = side_lengths(lower, upper, self.space)
        diagnosis = diagnose_intervals(theta, lower, upper, self.space.parameters, level, **weighting)
        return Errors(rmse=rmse, intervals=Assessment(diagnosis=diagnosis, binned=self._binned(length[:, 0])))

    def _binned(self, length: NDArray[np.float64]) -> BinnedLengths:
        theta, bounds = self.theta(Role.TEST)[:, 0], self.space.bounds[0]
        return binned_lengths(theta, length, bounds, self.population(Role.TEST))

    def _calibration(self, kind: str, role: Role, mapper: Mapper) -> Neyman:
        assert self.plan is not None
        return Neyman.calibrate(
            self.statistics[kind],
            self.theta(role),
            self.data(role, self.statistics[kind]),
            self.parameters,
            **self.weighting(role),
            nuisance=self.nu(role),
            nuisance_bounds=self.nuisance or None,
            start_from=self._starts.get(kind),
            method=self.plan.method,
            levels=[self.plan.level],
            seed=self.plan.seed,
            mapper=mapper,
        )


def worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=["pass", "inconclusive", "fail"].index)


def model_folder(name: str, kind: str) -> str:
    """The name of a model's folder under this statistic."""
    return name if kind == "waldo" else f"{name}-{kind}"
