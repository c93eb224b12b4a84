"""How users describe a problem of their own."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from calibray.errors import InputError, first_fault
from calibray.inference.parameters import Parameter
from calibray.inference.space import Space
from calibray.pipeline.own.jobs import OwnJob, OwnSimulation, own_job_class
from calibray.pipeline.own.models import OwnModel, check_model, settings_of, with_settings
from calibray.pipeline.own.simulator import Prior, Simulate, Simulator
from calibray.pipeline.own.task import OwnTask, described_parameter
from calibray.pipeline.problems import ProblemDefinition
from calibray.pipeline.saved.folders import PredictorRecord, described
from calibray.storage.locations import Location
from calibray.training.settings import Settings, TrainingSettings

if TYPE_CHECKING:
    from calibray.pipeline.own.setup import OwnSetup


@dataclass(frozen=True)
class Problem(ProblemDefinition):
    """What a job names as `problem: package.module:name`.

    Attributes:
        models: by name, each an `Estimator`, `BoostedTrees` or a `Module`, or `Settings` whose method `model`
            returns one.
        simulate: from θ `(n, p)` and a NumPy generator to observations `(n, ...)`: a function, or `Settings`
            that can be called. A sample of several draws at one θ is one observation. Jobs that give
            `data.path` need no simulator.
        prior: from a count and a generator to the θ of T. By default, and always in T′ and T″, θ is uniform
            on each parameter's scale, or over its values.
        columns: where tables hold the observation: columns of numbers, or one column of arrays.
    """

    parameters: Sequence[Parameter]
    models: Mapping[str, OwnModel]
    simulate: Simulate | None = None
    prior: Prior | None = None
    columns: Sequence[str] = ("x",)

    def __post_init__(self) -> None:
        names = [parameter.name for parameter in self.parameters]
        spelt = [name.casefold() for name in (*names, *self.columns)]
        if not names or not self.models or len(set(spelt)) < len(spelt):
            raise InputError(
                "a problem needs parameters and models, and names of parameters and columns that all differ"
            )
        Space(tuple(self.parameters))
        for name, model in self.models.items():
            check_model(name, model)
        for name in dict(self._simulator_settings).keys() & OwnSimulation.model_fields.keys():
            raise InputError(
                f"the simulator's setting `{name}` needs another name: every job has simulation.{name}"
            )

    def job_class(self, content: Mapping[str, Any]) -> type[OwnJob]:
        models = {name: settings_of(model) for name, model in self.models.items()}
        return own_job_class(self._simulator_settings, models)

    def setup(self, job: OwnJob) -> OwnSetup:
        from calibray.pipeline.own.setup import OwnSetup

        simulate: Any = self.simulate
        if isinstance(simulate, Settings):
            simulate = simulate.model_copy(
                update={name: getattr(job.simulation, name) for name, _ in simulate}
            )
        simulator = (
            None if simulate is None else Simulator(self.parameters, self.columns, simulate, self.prior)
        )
        return OwnSetup(job, self._task(TrainingSettings(), None), simulator, self.stored_task)

    def stored_task(self, record: PredictorRecord, folder: Location) -> OwnTask:
        stored, name = described(_Description, record, folder), record.model
        if (stored.parameters, stored.columns) != (
            list(map(described_parameter, self.parameters)),
            list(self.columns),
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

    def _task(self, training: TrainingSettings, shape: tuple[int, ...] | None) -> OwnTask:
        return OwnTask(self.parameters, self.columns, self.models, training, shape)


class _Description(Settings):
    shape: tuple[int, ...]
    training: TrainingSettings
    parameters: list[Any]
    columns: list[str]
    settings: dict[str, Any] | None
