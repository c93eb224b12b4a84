"""A problem as one job sets it up: its task, its rows, and the measures that rank its models."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, Self, TypeVar

from calibray.cluster.resources import provide
from calibray.errors import InputError
from calibray.inference.critical_values.protocol import check_rows_serve
from calibray.inference.gaps import check_covered
from calibray.inference.parameters import Parameter
from calibray.inference.space import Space
from calibray.pipeline.assessment import CalibrationPlan, model_folder
from calibray.pipeline.experiment import Experiment
from calibray.pipeline.inputs import Inputs, Origin, prepare
from calibray.pipeline.jobs import CalibratingJob, ProblemJob
from calibray.pipeline.measures import Length, Measure, Rmse
from calibray.pipeline.related.dealing import Sizes, deal_families
from calibray.pipeline.related.overlap import check_disjoint, check_unrelated
from calibray.pipeline.related.survey import survey
from calibray.pipeline.rounds.design import Design
from calibray.pipeline.saved.folders import PredictorRecord
from calibray.pipeline.selections import Split
from calibray.pipeline.sources import Rows, Source
from calibray.pipeline.splits import Deal, Role
from calibray.pipeline.statistics import RATIOS, kinds_of
from calibray.pipeline.tasks import Task
from calibray.runs.stages import Run
from calibray.storage.commits import read_manifest, read_record
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location
from calibray.training.weighting import GROUP

TRAINING_STAGE, CALIBRATION_STAGE = "inputs", "calibration-inputs"

StoredTask = Callable[[PredictorRecord, Location], Task]
AnyJob = TypeVar("AnyJob", bound=ProblemJob)
AnyCalibratingJob = TypeVar("AnyCalibratingJob", bound=CalibratingJob)


class Setup(ABC, Generic[AnyJob]):
    """All that a study needs of a problem."""

    def __init__(self, job: AnyJob) -> None:
        self.job = job

    @property
    @abstractmethod
    def task(self) -> Task: ...

    @property
    @abstractmethod
    def measures(self) -> list[Measure]:
        """The first is the default."""

    @property
    def search_measure(self) -> str:
        """The default on validation rows."""
        return self.measures[0].name

    @abstractmethod
    def prepare(self, run: Run, suffix: str = "") -> Split:
        """Run the stages that make and encode the rows. The latter's names end in the `suffix`."""

    def varied(self, job: AnyJob) -> Self:
        """The setup of a job that has the same rows, without opening them again."""
        other = copy.copy(self)
        other.job = job
        return other

    def provide(self, model: str) -> None:
        """Refuse, before any rows are made, a training for which the cluster will never have room."""
        if not self.job.reused_run:
            provide(self.task.model(model).learner.training_settings)

    def experiment(self, run: Run, model: str, split: Split, name: str | None = None) -> Experiment:
        """The one that the job runs on this model. Its folders are named after the model, or `name`."""
        return Experiment(self.job.problem, self.task, model, split, self.job.seed, name or model, run.folder)

    def measure(self, name: str, model: str) -> Measure:
        """The measure of this name, if it can rank this model."""
        measures = {each.name: each for each in self.measures}
        if name not in measures:
            raise InputError(f"this job can be ranked by {', '.join(measures)}, not {name}")
        if measures[name].statistic == "posterior" and not self.task.model(model).learner.posterior:
            raise InputError(f"{name} needs a posterior, which the model {model} does not learn")
        return measures[name]

    def training_stage(self, model: str) -> str:
        """Where the job, run by itself, keeps the model's checkpoint."""
        return f"train-{model}"


@dataclass(frozen=True)
class _Supply:
    """A source, and how its rows get their roles."""

    source: Source
    deal: Callable[[Rows], Deal]


class CalibratingSetup(Setup[AnyCalibratingJob]):
    """`source` supplies T, and also T′ and T″ unless `calibration` or the `design` does.

    `stored_task` is the problem's. A job has a `design` if it simulates rows at θ of its own choice.
    """

    def __init__(
        self,
        job: AnyCalibratingJob,
        source: Source,
        calibration: Source | None,
        stored_task: StoredTask,
        design: Design | None,
    ) -> None:
        super().__init__(job)
        self.source, self.stored_task, self.design = source, stored_task, design
        self._supplies: dict[str, _Supply] = {}
        if calibration is not None:
            self._supplies[CALIBRATION_STAGE] = self._dealt(calibration, "calibration", trains=False)
        if design is not None and design.first_rows:
            name = "cheap" if calibration else "calibration"
            chosen, deal = design.first_source(name, job.seed)
            self._supplies[f"{name}-inputs"] = _Supply(chosen, lambda data: deal)
        if not job.reuse:
            self._supplies[TRAINING_STAGE] = self._dealt(source, "data", calibrates=not self._supplies)

    @property
    def own_statistics(self) -> Collection[str]:
        """The names of those that the problem brings."""
        return ()

    def folders(self) -> list[str]:
        """Those of the job's models, under each statistic. One that no model can have is refused."""
        asked, task, known = self.job.statistics, self.task, [*RATIOS, *self.own_statistics]
        for name in (name for name in asked if name not in known):
            raise InputError(f"statistics: {name} is not one of {', '.join(known)}")
        posteriors = {name: task.model(name).learner.posterior is not None for name in task.model_names}
        for name in (name for name in asked if name in RATIOS and not any(posteriors.values())):
            raise InputError(f"statistics: {name} needs a model that learns a posterior")
        return [model_folder(name, kind) for name, has in posteriors.items() for kind in kinds_of(asked, has)]

    @property
    def held_out_source(self) -> Source:
        """That of T″."""
        return next(iter(self._supplies.values())).source

    @property
    def observed_columns(self) -> Sequence[str]:
        """Those of a user's table that hold the observation, however much like weights they are named."""
        return ()

    @property
    def measures(self) -> list[Measure]:
        parameters, level = self.task.parameters, self.job.level
        return [
            Length.of(parameters, level, "waldo"),
            Rmse.of(parameters),
            Length.of(parameters, level, "posterior"),
        ]

    def prepare(self, run: Run, suffix: str = "") -> Inputs:
        """T′ comes first, so that its faults show before a long simulation of T."""
        earlier, task = self.job.reused_run, self.task
        inputs = _reused(Location.of(earlier), TRAINING_STAGE + suffix) if earlier else Inputs({}, {})
        for stage, supply in self._supplies.items():
            data = supply.source.open(run)
            prepared = prepare(run, stage + suffix, task, data, partial(supply.deal, data))
            inputs |= prepared
            if Role.CALIBRATION in prepared.datasets and not self.job.chooses_theta:
                try:
                    theta = inputs.theta(Role.CALIBRATION)
                    check_rows_serve(self.job.level, len(theta))
                    # Groups may huddle in θ, so they are judged later, by their effective rows.
                    if GROUP not in inputs.carried(Role.CALIBRATION):
                        check_covered(theta, Space.of(task.parameters, theta))
                except InputError as error:
                    raise InputError(f"{supply.source.label}: in the calibration rows, {error}") from None
        check_disjoint(inputs)
        if self.job.calibration.path:
            check_unrelated(inputs, Space(tuple(task.parameters)))
        return inputs

    def experiment(self, run: Run, model: str, split: Split, name: str | None = None) -> Experiment:
        job, experiment = self.job, super().experiment(run, model, split, name)
        plan = CalibrationPlan(job.level, job.calibration.method, job.seed, self._settled, job.statistics)
        simulation = None if self.design is None else self.design.forward.settings
        experiment = replace(experiment, plan=plan, simulation=simulation)
        if not job.reused_run:
            return experiment
        folder = Location.of(job.reused_run) / "models" / experiment.name
        record = PredictorRecord.read(folder)
        stored = self.stored_task(record, folder) if record.problem == job.problem else None
        if stored is None or stored.description(record.model) != self.task.description(model):
            raise InputError(
                f"{folder}: has other settings, parameters or inputs than this job's model {model}"
            )
        return replace(experiment, reused=folder)

    @property
    def _settled(self) -> Sequence[Parameter]:
        return self.design.space.interest.parameters if self.design and self.job.chooses_theta else ()

    def _dealt(self, source: Source, key: str, trains: bool = True, calibrates: bool = True) -> _Supply:
        """Rows that are shared out at random. `key` is that of the job which may name tables for them."""
        sizes = partial(self.job.split.sizes, source=source.label, trains=trains, calibrates=calibrates)
        if rows := sizes(source.rows).get(Role.CALIBRATION):
            check_rows_serve(self.job.level, rows)
        return _Supply(source, partial(self._deal, source.label, key, sizes))

    def _deal(self, label: str, key: str, sizes: Sizes, data: Rows) -> Deal:
        """Rows that the job simulates itself are independent."""
        if (named := self.job.weighting(key)) is None or not isinstance(data, Dataset):
            return Deal.at_random(sizes(data.rows), self.job.seed)
        found = survey(self.task, data, named, key, self.observed_columns)
        return deal_families(found, sizes, self.job.seed, label)


def _reused(earlier: Location, name: str) -> Inputs:
    """The T of an earlier run, against which new calibration data is checked for overlap."""
    stage = earlier / "stages" / name
    read_manifest(stage, "stage")
    origin = read_record(Origin, stage / "record.json")
    roles = Role.TRAIN, Role.VALIDATION
    origin.rows = {str(role): origin.rows[str(role)] for role in roles}
    return Inputs({role: Dataset.open(stage / str(role)) for role in roles}, {name: origin})
