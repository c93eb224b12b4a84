"""A task: a problem under fixed settings. It has parameters, reads rows, and makes its models."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import model_validator

from calibray.guards.quantities import Quantity
from calibray.inference.parameters import Parameter
from calibray.pipeline.statistics import OwnStatistic
from calibray.storage.datasets import Batch
from calibray.training.learners import Learner
from calibray.training.scales import LINEAR, Scales
from calibray.training.settings import Settings


@dataclass(frozen=True)
class Model:
    """A way to predict θ.

    Attributes:
        encode: what the learner sees of a batch of observations, with one entry for each row.
        encoding: the settings that `encode` depends on. Variants that agree on them share their inputs.
        scales: on which a regressor learns θ. A network's are those of its head.
    """

    encode: Callable[[Any], pa.Array]
    learner: Learner
    encoding: object
    scales: Scales = LINEAR


@dataclass(frozen=True)
class Watch:
    """How a model that gives sets notices that its data or its code has changed.

    Attributes:
        measure: from a batch of observations to their `quantities`, shaped `(n, q)`.
        probes: makes a few rows that are nobody's data.
        tabulate: from observations in memory to rows as files hold them.
        reader: the task that the saved model will have, which reads those rows.
        statistics: the problem's own, by name.
    """

    quantities: Sequence[Quantity]
    measure: Callable[[Any], NDArray[np.float64]]
    probes: Callable[[], pa.Table]
    tabulate: Callable[[Any], pa.Table]
    reader: Task
    statistics: Mapping[str, OwnStatistic] = field(default_factory=dict)


class ModelChoice(Settings):
    """The models to run, with a field for each that a problem has. One that is null is left out."""

    @property
    def names(self) -> list[str]:
        return [name for name, settings in self if settings is not None]

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        if not self.names:
            *most, last = type(self).model_fields
            raise ValueError(f"name at least one of {', '.join(most)} and {last}")
        return self


class Task(Protocol):
    @property
    def parameters(self) -> Sequence[Parameter]:
        """Those of interest, which models predict."""

    @property
    def nuisance(self) -> Sequence[Parameter]:
        """The others with which rows are simulated. Stored rows have a column for each of both kinds."""

    def observe(self, batch: Batch) -> Any:
        """The checked observations in a batch of stored rows, which may lack θ."""

    def identify(self, observations: Any) -> NDArray[np.uint64]:
        """A digest of each observation that could not recur by chance, and 0 for one that could."""

    @property
    def watch(self) -> Watch | None:
        """None for a task that gives no sets."""

    def model(self, name: str) -> Model: ...

    @property
    def model_names(self) -> Sequence[str]: ...

    def description(self, name: str) -> dict[str, Any]:
        """All that a trained model of this name depends on, as JSON. It is stored with the model."""
