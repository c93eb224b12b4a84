"""A user's own problem: how they describe it, and how it becomes the protocol that jobs run."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray.errors import InputError, naming
from calibray.inference.parameters import Parameter
from calibray.inference.space import Space
from calibray.storage.arrays import array_column, holds_arrays
from calibray.storage.columns import to_column
from calibray.storage.datasets import Batch
from calibray.storage.tables import numeric_column
from calibray.training.problems import Model
from calibray.training.regressors.learners import RegressionLearner
from calibray.training.scales import Scales
from calibray.training.settings import Settings, TrainingSettings

if TYPE_CHECKING:
    from torch import nn

    from calibray.training.networks.network import Network


@dataclass(frozen=True)
class Module:
    """A user's PyTorch module. calibray adds the last linear layer and the loss.

    Attributes:
        build: makes a new module, which maps float32 observations `(n, ...)` to `(n, features)`.
        components: learn the posterior, as a mixture of this many Gaussians. Without it, learn the mean.
    """

    build: Callable[[], nn.Module]
    features: int
    components: int | None = None

    def network(self, parameters: Sequence[Parameter]) -> Network:
        from calibray.training.networks.heads import MeanHead, MixtureHead
        from calibray.training.networks.network import ModuleNetwork

        bounds, scales = [parameter.bounds for parameter in parameters], Scales.of(parameters)
        head = (
            MeanHead(bounds, scales)
            if self.components is None
            else MixtureHead(bounds, self.components, scales)
        )
        return ModuleNetwork(self.build(), self.features, head)


@dataclass(frozen=True)
class Problem:
    """What a job names as `problem: package.module:name`.

    Attributes:
        models: by name, each an `Estimator`, `BoostedTrees` or a `Module`.
        simulate: from θ `(n, p)` and a NumPy generator to observations `(n, ...)`. A sample of several draws
            at one θ is one observation. Jobs that give `data.path` need no simulator.
        prior: from a count and a generator to the θ of T. By default, and always in T′ and T″, θ is uniform
            on each parameter's scale, or over its values.
        columns: where tables hold the observation: columns of numbers, or one column of arrays.
    """

    parameters: Sequence[Parameter]
    models: Mapping[str, RegressionLearner | Module]
    simulate: Callable[[NDArray[np.float64], np.random.Generator], Any] | None = None
    prior: Callable[[int, np.random.Generator], Any] | None = None
    columns: Sequence[str] = field(default=("x",))

    def __post_init__(self) -> None:
        names = [parameter.name for parameter in self.parameters]
        spelt = [name.casefold() for name in (*names, *self.columns)]
        if not names or not self.models or len(set(spelt)) < len(spelt):
            raise InputError(
                "a problem needs parameters and models, and names of parameters and columns that all differ"
            )
        Space(tuple(self.parameters))
        for name, model in self.models.items():
            if not name.isidentifier():
                raise InputError(f"the model name {name!r} may hold only letters, digits and underscores")
            if not isinstance(model, RegressionLearner | Module):
                raise InputError(f"model {name} must be a calibray.Estimator, BoostedTrees or Module")

    def observations(self, batch: Batch) -> NDArray[np.float64]:
        """A batch's observations, `(n, ...)`, all finite."""
        first = batch.table[self.columns[0]] if self.columns[0] in batch.table.column_names else None
        try:
            if len(self.columns) == 1 and first is not None and holds_arrays(first):
                values = array_column(batch.table, self.columns[0])
            else:
                values = np.column_stack([numeric_column(batch.table, name) for name in self.columns])
        except InputError as error:
            raise InputError(f"{batch.file}: {error}") from None
        for row in np.flatnonzero(~np.isfinite(values.reshape(len(values), -1)).all(1))[:1]:
            raise InputError(f"{batch.place(row)}: the observation holds a missing or infinite value")
        return values

    def simulated(self, rows: int, from_prior: bool, rng: np.random.Generator) -> pa.Table:
        """New rows, in the layout of a user's table."""
        assert self.simulate is not None
        theta = self._draw(rows, from_prior, rng)
        x = _one_per_row(self.simulate(theta.copy(), rng), rows, "simulate")
        if len(self.columns) > 1 and x.shape[1:] != (len(self.columns),):
            raise InputError(
                f"simulate returned shape {x.shape}, but the problem names {len(self.columns)} columns"
            )
        observed = [to_column(x)] if len(self.columns) == 1 else list(x.T)
        return pa.table(
            [*theta.T, *observed], [*(parameter.name for parameter in self.parameters), *self.columns]
        )

    def _draw(self, rows: int, from_prior: bool, rng: np.random.Generator) -> NDArray[np.float64]:
        space = Space(tuple(self.parameters))
        if not (from_prior and self.prior):
            return space.draw(rows, rng)
        theta = _one_per_row(self.prior(rows, rng), rows, "prior")
        if theta.shape[1:] != (len(space),):
            raise InputError(f"prior must return an array of shape (n, {len(space)}), not {theta.shape}")
        with naming("prior"):
            return space.check_inside(theta)


class OwnSettings(Settings):
    """What a run fixes about a user's problem. Observations of another `shape` are refused."""

    shape: tuple[int, ...]
    training: TrainingSettings


@dataclass(frozen=True)
class OwnProblem:
    """A user's `Problem`, under a run's settings."""

    problem: Problem
    settings: OwnSettings
    model_names: Sequence[str]

    @property
    def parameters(self) -> Sequence[Parameter]:
        return self.problem.parameters

    def observe(self, batch: Batch) -> NDArray[np.float64]:
        values = self.problem.observations(batch)
        if values.shape[1:] != self.settings.shape:
            shapes = f"{values.shape[1:]}, but the model's have {self.settings.shape}"
            raise InputError(f"{batch.place(0)}: the observation has shape {shapes}")
        return values

    def identify(self, observations: NDArray[np.float64]) -> NDArray[np.uint64]:
        """Counts and rounded measurements recur by chance, so no observation is known to be unique."""
        return np.zeros(len(observations), np.uint64)

    def model(self, name: str) -> Model:
        model = self.problem.models[name]
        if isinstance(model, RegressionLearner):
            return Model(to_column, model, Scales.of(self.parameters))
        from calibray.training.networks.learner import NetworkLearner

        return Model(
            to_column, NetworkLearner(lambda: model.network(self.parameters), self.settings.training)
        )

    def description(self, name: str) -> dict[str, Any]:
        return self.settings.model_dump(mode="json") | {
            "parameters": list(map(_described, self.parameters)),
            "columns": list(self.problem.columns),
        }


def import_problem(reference: str) -> Problem:
    """Import `package.module:name`, looking in the current folder first."""
    module_name, _, name = reference.partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), name)):
        raise InputError(f"problem {reference!r} is not `muons`, `cicy` or of the form package.module:name")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise InputError(f"problem {reference}: cannot be imported: {error}") from None
    problem = getattr(module, name, None)
    if not isinstance(problem, Problem):
        raise InputError(f"problem {reference}: {module_name} has no calibray.Problem named {name}")
    return problem


def _described(parameter: Parameter) -> list[Any]:
    """Its name and bounds, and then whatever sets it apart from a linear, continuous parameter."""
    scale = ["log"] if parameter.scale == "log" else []
    return [
        parameter.name,
        *parameter.bounds,
        *scale,
        *([list(parameter.values)] if parameter.values else []),
    ]


def _one_per_row(values: Any, rows: int, function: str) -> NDArray[np.float64]:
    array = np.asarray(values, np.float64)
    if array.shape[:1] != (rows,) or not np.isfinite(array).all():
        raise InputError(
            f"{function} must return {rows} rows of finite numbers; it returned shape {array.shape}"
        )
    return array[:, None] if array.ndim == 1 else array
