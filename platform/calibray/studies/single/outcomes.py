"""What a calibrating job found, and its summary for `metrics.json` and for the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from calibray.inference.critical_values.design import Plan
from calibray.inference.critical_values.guided.difference import SimulatorDifference
from calibray.inference.critical_values.precision import Precision
from calibray.inference.diagnostics.diagnosis import Verdict
from calibray.inference.diagnostics.summary import size_label
from calibray.inference.nuisance.design import JointPlan
from calibray.inference.parameters import Parameter
from calibray.inference.space import Space
from calibray.pipeline.assessment import Assessment, Errors, model_folder, worst_verdict
from calibray.pipeline.inputs import Origin, simulators_of
from calibray.pipeline.jobs import CalibratingJob
from calibray.pipeline.splits import Role
from calibray.reports.numbers import figure, with_error
from calibray.reports.page import Table
from calibray.storage.locations import Location
from calibray.studies.single.advice import Advice
from calibray.training.history import Epoch

_FIGURES = (
    "verdict",
    "level",
    "coverage",
    "coverage_error",
    "mean_length",
    "mean_length_error",
    "median_length",
)


class Round(BaseModel):
    """A later round of T′, and the worst error of any model's coverage before it. No rows mean a stop."""

    rows: int
    error_before: float


class ToyRecord(BaseModel):
    """`count` toys are shared among `points` of the nuisance parameters, and show up to `most_sigma`."""

    count: int
    points: int
    most_sigma: float
    searched: list[str]


@dataclass(frozen=True)
class SetsOutcome:
    """`plan` says where more rows would help, and `difference` how far a cheap simulator is from T′."""

    precision: Precision
    assessment: Assessment
    plan: Plan | JointPlan
    difference: SimulatorDifference | None

    @property
    def effective_rows(self) -> dict[Role, int]:
        return {
            Role.CALIBRATION: self.precision.effective_rows,
            Role.TEST: self.assessment.diagnosis.effective_rows,
        }

    def metrics(self) -> dict[str, Any]:
        precision = {
            "calibration_error": self.precision.typical_error,
            "worst_calibration_error": self.plan.worst_error,
            "rows_for_one_point": self.precision.rows_needed(),
            "effective_rows": {str(role): rows for role, rows in self.effective_rows.items()},
        }
        cheap = {"cheap_simulator": self.difference.model_dump()} if self.difference else {}
        return _metrics(self.assessment) | precision | cheap


@dataclass(frozen=True)
class ModelOutcome:
    """`sets` has the statistic "waldo", "posterior" if the model learns one, and any that the job names."""

    epochs: Sequence[Epoch]
    errors: Errors
    sets: Mapping[str, SetsOutcome]

    def metrics(self) -> dict[str, Any]:
        others = {kind: each.metrics() for kind, each in self.sets.items() if kind != "waldo"}
        rmse = self.errors.rmse
        return {
            **self.sets["waldo"].metrics(),
            "rmse": rmse[0] if len(rmse) == 1 else rmse,
            **others,
            "prediction_intervals": _metrics(self.errors.intervals),
            "epochs": [epoch.model_dump() for epoch in self.epochs],
        }


@dataclass(frozen=True)
class Outcome:
    job: CalibratingJob
    parameters: Sequence[Parameter]
    origins: Mapping[str, Origin]
    models: Mapping[str, ModelOutcome]
    rounds: Sequence[Round]
    folder: Location
    toys: Mapping[str, ToyRecord] = field(default_factory=dict)

    def procedures(self) -> Iterator[tuple[str, ModelOutcome, SetsOutcome]]:
        """Each model under each of its statistics, by the name of its folder."""
        for name, model in self.models.items():
            for kind, sets in model.sets.items():
                yield model_folder(name, kind), model, sets

    @property
    def verdict(self) -> Verdict:
        return worst_verdict(sets.assessment.diagnosis.verdict for _, _, sets in self.procedures())

    @cached_property
    def advice(self) -> Advice:
        return Advice.of(self.job, {name: sets.plan for name, _, sets in self.procedures()}, self.folder)

    @property
    def space(self) -> Space:
        """The parameters, each on the scale on which it was diagnosed."""
        diagnosed = next(self.procedures())[2].assessment.diagnosis.interest.parameters
        pairs = zip(self.parameters, diagnosed, strict=True)
        return Space(tuple(own.model_copy(update={"scale": other.scale}) for own, other in pairs))

    def rows(self, *roles: Role) -> int:
        return sum(origin.rows.get(str(role), 0) for origin in self.origins.values() for role in roles)

    def effective_rows(self, role: Role) -> int:
        """Of T′ or T″, for the model to which they are worth least."""
        return min(sets.effective_rows[role] for _, _, sets in self.procedures())

    def simulators(self, role: Role) -> str:
        return " and ".join(simulators_of(self.origins, role))

    def metrics(self) -> dict[str, Any]:
        return {
            "level": self.job.level,
            "verdict": self.verdict,
            "models": {name: model.metrics() for name, model in self.models.items()},
            "rounds": [each.model_dump() for each in self.rounds],
            "more_rows": self.advice.model_dump(),
            **({"toys": {name: each.model_dump() for name, each in self.toys.items()}} if self.toys else {}),
            "data": {stage: origin.summary() for stage, origin in self.origins.items()},
        }

    def figures(self) -> list[dict[str, Any]]:
        """The `table`, as numbers."""
        return [
            {"model": name}
            | {key: getattr(sets.assessment.diagnosis, key) for key in _FIGURES}
            | {"rmse": model.metrics()["rmse"]}
            for name, model, sets in self.procedures()
        ]

    def table(self) -> Table:
        rows = []
        for name, model, sets in self.procedures():
            found = sets.assessment.diagnosis
            percent = found.standard.percent
            coverage = f"{percent(found.coverage)} ± {percent(found.coverage_error).removesuffix('%')}"
            sizes = with_error(found.mean_length, found.mean_length_error), figure(found.median_length)
            rows.append([name, found.verdict, coverage, *sizes, ", ".join(map(figure, model.errors.rmse))])
        labels = ", ".join(parameter.label for parameter in self.parameters)
        # With one parameter, its name would only widen the table.
        unit = self.parameters[0].unit
        rmse = f"RMSE of {labels}" if len(self.parameters) > 1 else f"RMSE ({unit})" if unit else "RMSE"
        return Table(
            ["model", "verdict", "coverage", f"mean {size_label(self.parameters)}", "median", rmse], rows
        )


def _metrics(assessment: Assessment) -> dict[str, Any]:
    names = "coverage coverage_error verdict mean_length mean_length_error median_length empty_share"
    metrics = {name: getattr(assessment.diagnosis, name) for name in (*names.split(), "withheld_share")}
    if assessment.binned is not None:
        metrics["binned_median_length"] = assessment.binned.model_dump()
    if systematics := assessment.diagnosis.systematics:
        metrics["systematics"] = systematics.model_dump(mode="json")
    return metrics
