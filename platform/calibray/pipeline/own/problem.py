"""How users describe a problem of their own."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from calibray.errors import InputError, first_fault
from calibray.inference.nuisance.space import JointSpace
from calibray.inference.parameters import Parameter
from calibray.pipeline.own.jobs import OwnJob, OwnSimulation, own_job_class
from calibray.pipeline.own.models import Lists, OwnModel, check_model, lists_for, settings_of, with_settings
from calibray.pipeline.own.simulator import Prior, Simulate, Simulator
from calibray.pipeline.own.task import OwnTask, Shape, described_parameter
from calibray.pipeline.problems import ProblemDefinition
from calibray.pipeline.saved.folders import PredictorRecord, described
from calibray.pipeline.statistics import RATIOS, OwnFunction
from calibray.runs.jobs import JobFile
from calibray.storage.locations import Location
from calibray.training.settings import Settings, TrainingSettings

if TYPE_CHECKING:
    from calibray.pipeline.own.setup import OwnSetup
    from calibray.pipeline.own.shards import OwnForwardModel

RESERVED = "waldo", "posterior", *RATIOS


@dataclass(frozen=True)
class Problem(ProblemDefinition):
    """What a job names as `problem: package.module:name`.

    Attributes:
        parameters: those of interest and any nuisance parameters, in the order in which `simulate` gets them.
        models: by name, each an `Estimator`, `BoostedTrees`, a `Module` or a `SetModule`, or `Settings`
            whose method `model` returns one.
        simulate: from θ `(n, p)` and a NumPy generator to observations `(n, ...)`: a function, or `Settings`
            that can be called. A sample of several draws at one θ is one observation. It may be any number
            of events: a list of arrays, or `EventLists`. Jobs that give `data.path` need no simulator.
        prior: from a count and a generator to the parameters of interest in T. By default, and always in
            T″, they are uniform on their scales, or over their values. It may give all parameters instead,
            and nuisance parameters beyond their bounds.
        columns: where tables hold the observation: columns of numbers, or one column of arrays.
            Lists of events are in the first, and their context in the others.
        auxiliary: by the name of a nuisance parameter, the Gaussian error with which it is measured apart.
            Those measurements follow the simulator's numbers, in its array or in columns `NAME_measured`.
        statistics: by the name that a job asks for it by, a function of a model's predictions and θ.
    """

    parameters: Sequence[Parameter]
    models: Mapping[str, OwnModel]
    simulate: Simulate | None = None
    prior: Prior | None = None
    columns: Sequence[str] = ("x",)
    auxiliary: Mapping[str, float] = field(default_factory=dict)
    statistics: Mapping[str, OwnFunction] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, model in self.models.items():
            check_model(name, model)
        for name, function in self.statistics.items():
            if not name.isidentifier() or name in RESERVED or not callable(function):
                raise InputError(
                    f"statistics: {name!r} must be a function, named with letters, digits and underscores "
                    f"other than {', '.join(RESERVED)}"
                )
        names = [parameter.name for parameter in self.parameters]
        spelt = [name.casefold() for name in (*names, *self._columns)]
        if not names or not self.models or len(set(spelt)) < len(spelt):
            raise InputError(
                "a problem needs parameters and models, and names of parameters and columns that all differ"
            )
        nuisance = [each.name for each in self._space.nuisance]
        for name, error in self.auxiliary.items():
            if name not in nuisance or not 0 < error < math.inf:
                raise InputError(f"auxiliary: {name} must be a nuisance parameter, with a positive error")
        for name in dict(self._simulator_settings).keys() & OwnSimulation.model_fields.keys():
            raise InputError(
                f"the simulator's setting `{name}` needs another name: every job has simulation.{name}"
            )

    def job_class(self, content: Mapping[str, Any]) -> type[OwnJob]:
        models = {name: settings_of(model) for name, model in self.models.items()}
        return own_job_class(self._simulator_settings, models)

    def setup(self, job: OwnJob) -> OwnSetup:
        from calibray.pipeline.own.setup import OwnSetup

        simulator = self._simulator(job.simulation)
        return OwnSetup(job, self._task(TrainingSettings(), None), simulator, self.stored_task)

    def forward_model(self, record: PredictorRecord, folder: Location) -> OwnForwardModel:
        from calibray.pipeline.own.shards import OwnForwardModel

        content = {"problem": record.problem, "simulation": record.simulation or {}}
        job = JobFile("", str(folder), content).as_job(self.job_class(content))
        if (simulator := self._simulator(job.simulation)) is None:
            raise InputError(f"{record.problem} has no simulator")
        return OwnForwardModel.of(job, simulator)

    def stored_task(self, record: PredictorRecord, folder: Location) -> OwnTask:
        stored, name = described(_Description, record, folder), record.model
        if (stored.parameters, stored.columns) != (
            list(map(described_parameter, self._space.parameters)),
            list(self._columns),
        ):
            raise InputError(
                f"{folder}: was trained with other parameters, bounds, scales or columns than the problem has"
            )
        if name not in self.models:
            raise InputError(f"{folder}: the problem has no model named {name}")
        default = settings_of(self.models[name])
        try:
            settings = default.model_validate(default.model_dump() | (stored.settings or {}))
        except ValidationError as error:
            raise InputError(
                f"{folder}: has settings that {name} no longer takes: {first_fault(error)}"
            ) from None
        task = self._task(stored.training, stored.shape)
        return replace(task, models={name: with_settings(self.models[name], settings)})

    @property
    def _simulator_settings(self) -> Settings:
        return self.simulate if isinstance(self.simulate, Settings) else Settings()

    @property
    def _space(self) -> JointSpace:
        return JointSpace.of(self.parameters)

    @property
    def _columns(self) -> Sequence[str]:
        are_apart = self.auxiliary and (len(self.columns) > 1 or self._lists == "always")
        return [*self.columns, *(f"{name}_measured" for name in self.auxiliary if are_apart)]

    @property
    def _lists(self) -> Lists:
        return lists_for(self.models.values(), bool(self.auxiliary))

    def _simulator(self, settings: OwnSimulation) -> Simulator | None:
        simulate: Any = self.simulate
        if simulate is None:
            return None
        if isinstance(simulate, Settings):
            simulate = simulate.model_copy(update={name: getattr(settings, name) for name, _ in simulate})
        return Simulator(self.parameters, self._columns, simulate, self.prior, self.auxiliary, self._lists)

    def _task(self, training: TrainingSettings, shape: Shape | None) -> OwnTask:
        space = self._space
        return OwnTask(
            space.interest.parameters,
            space.nuisance,
            self._columns,
            self.models,
            training,
            shape,
            self._lists,
            self.statistics,
        )


class _Description(Settings):
    shape: Shape
    training: TrainingSettings
    parameters: list[Any]
    columns: list[str]
    settings: dict[str, Any] | None
