"""What a job on a user's problem may say: the keys of every such job, and the problem's own settings."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, create_model
from typing_extensions import TypedDict

from calibray.pipeline.jobs import CalibratingJob
from calibray.runs.jobs import listed
from calibray.training.settings import Settings, TrainingSettings


class OwnSimulation(Settings):
    """How many rows the simulator makes, for T, T′ and T″ together, and how many in one call."""

    rows: int = Field(default=60_000, ge=1, le=1_000_000_000)
    shard_rows: int = Field(default=10_000, ge=1, le=1_000_000)


Names = Annotated[list[Annotated[str, Field(pattern=r"^[^\r\n]+$")]], BeforeValidator(listed)]


class Toys(Settings):
    """Background-only toys, for significances beyond the reach of T′.

    Attributes:
        count: for each model, over all values of the nuisance parameters together.
        models: the folders that get them, by default all.
        searched: what the simulator varies and the models are not told, such as the signal's mass.
    """

    count: int = Field(default=0, ge=0, le=10**13)
    models: Names = Field(default_factory=list)
    searched: Names = Field(default_factory=list)


def _counted(toys: Any) -> Any:
    return toys if isinstance(toys, dict | Toys) else {"count": toys or 0}


class OwnJob(CalibratingJob):
    """`models` has each model's settings, or None if it is left out. `training` is that of the modules."""

    later_keys = ("statistics", "toys")

    simulation: OwnSimulation
    models: Mapping[str, Settings | None]
    training: TrainingSettings = TrainingSettings()
    toys: Annotated[Toys, BeforeValidator(_counted)] = Toys()


def own_job_class(simulator: Settings, models: Mapping[str, Settings]) -> type[OwnJob]:
    """With these as the defaults. The simulator's settings stand under `simulation`."""
    simulation = create_model("Simulation", __base__=(OwnSimulation, type(simulator)))
    choice = TypedDict("Models", {name: type(each) | None for name, each in models.items()})  # type: ignore[misc]
    fields: dict[str, Any] = {
        "simulation": Annotated[simulation, BeforeValidator(partial(over, simulator.model_dump()))],
        "models": Annotated[choice, BeforeValidator(partial(_chosen, models))],
    }
    fields = {name: (kind, Field(default={}, validate_default=True)) for name, kind in fields.items()}
    return create_model("OwnJob", __base__=OwnJob, **fields)


def over(defaults: Any, given: Any) -> Any:
    """What is given, with the defaults for all that it leaves out, however deep.

    >>> over({"a": {"b": 1, "c": 2}, "d": 3}, {"a": {"c": 4}, "d": None})
    {'a': {'b': 1, 'c': 4}, 'd': None}
    """
    if not isinstance(defaults, dict) or not isinstance(given, dict):
        return given
    return defaults | {key: over(defaults.get(key), value) for key, value in given.items()}


def _chosen(models: Mapping[str, Settings], given: Any) -> Any:
    """A list names the models to run. A mapping changes their settings; null leaves a model out."""
    given = {} if given is None else given
    if not isinstance(given, list | dict):
        raise ValueError("must be a list of names, or each model's settings under its name")
    for name in (name for name in given if name not in list(models)):
        raise ValueError(f"the problem has no model {name}; it has {', '.join(models)}")
    if isinstance(given, list):
        given = {name: {} if name in given else None for name in models}
    chosen = over({name: each.model_dump() for name, each in models.items()}, given)
    if all(each is None for each in chosen.values()):
        raise ValueError(f"run at least one of {', '.join(models)}")
    return chosen
