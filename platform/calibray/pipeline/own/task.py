"""A user's problem under a run's settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray.errors import InputError, naming
from calibray.guards.event_lists import EventQuantities, made_up_lists
from calibray.guards.probes import made_up
from calibray.guards.quantities import ArrayQuantities
from calibray.inference.checks import as_numbers
from calibray.inference.parameters import Parameter
from calibray.pipeline.own.event_columns import are_ragged, read_event_lists
from calibray.pipeline.own.models import Lists, OwnModel, built, settings_of
from calibray.pipeline.statistics import OwnFunction, OwnStatistic
from calibray.pipeline.tasks import Model, Watch
from calibray.storage.arrays import array_column, holds_arrays
from calibray.storage.columns import to_column
from calibray.storage.datasets import Batch
from calibray.storage.event_lists import EventLists
from calibray.storage.tables import numeric_column
from calibray.training.settings import TrainingSettings

Shape = tuple[int | None, ...]
"""Of an observation. That of a list of events starts with None."""


@dataclass(frozen=True)
class OwnTask:
    """Once the `shape` of an observation is known, from a run's first row, any other is refused.

    Attributes:
        made_up: observations that are like the run's, for its models to store with their answers.
    """

    parameters: Sequence[Parameter]
    nuisance: Sequence[Parameter]
    columns: Sequence[str]
    models: Mapping[str, OwnModel]
    training: TrainingSettings
    shape: Shape | None
    lists: Lists = "never"
    statistics: Mapping[str, OwnFunction] = field(default_factory=dict)
    made_up: NDArray[np.float64] | EventLists | None = field(default=None, compare=False)

    @property
    def model_names(self) -> Sequence[str]:
        return list(self.models)

    @property
    def watch(self) -> Watch:
        assert self.shape is not None
        shape = tuple(each for each in self.shape if each is not None)
        own: Any = (EventQuantities if self._has_lists else ArrayQuantities.of)(self.columns, shape)
        statistics = {name: OwnStatistic(name, each) for name, each in self.statistics.items()}
        probes = partial(self._table, self.made_up)
        return Watch(own.quantities, own.measure, probes, self._table, self, statistics)

    def shaped_by(self, examples: Sequence[Batch]) -> Self:
        """With the shape of these observations, and made-up ones that are like them."""
        is_ragged = self.lists == "if ragged" and are_ragged(examples, self.columns)
        if self.lists != "always" and not is_ragged:
            task = replace(self, shape=self._arrays(examples[0]).shape[1:])
            return replace(task, made_up=made_up(np.concatenate(list(map(task._arrays, examples)))))
        found = [read_event_lists(batch, self.columns).values for batch in examples]
        task = replace(self, shape=(None, *max(found, key=len).shape[1:]))
        return replace(task, made_up=made_up_lists(EventLists.joined(list(map(task._event_lists, examples)))))

    def observe(self, batch: Batch) -> NDArray[np.float64] | EventLists:
        return self._event_lists(batch) if self._has_lists else self._arrays(batch)

    @property
    def _has_lists(self) -> bool:
        return self.shape is not None and None in self.shape

    def _event_lists(self, batch: Batch) -> EventLists:
        lists, event = read_event_lists(batch, self.columns), cast(Any, self.shape)[1:]
        for row in np.flatnonzero(~lists.is_finite())[:1]:
            raise InputError(f"{batch.place(row)}: the observation holds a missing or infinite value")
        if len(lists.values) and lists.matrix.shape[1] != np.prod(event):
            shapes = f"{lists.values.shape[1:]}, but the model's have {event}"
            raise InputError(f"{batch.place(lists.rows[0])}: its events have shape {shapes}")
        return EventLists(lists.values.reshape(-1, *event), lists.counts, lists.context)

    def _arrays(self, batch: Batch) -> NDArray[np.float64]:
        first = batch.table[self.columns[0]] if self.columns[0] in batch.table.column_names else None
        with naming(batch.file):
            if len(self.columns) == 1 and first is not None and holds_arrays(first):
                values = array_column(batch.table, self.columns[0])
            else:
                values = np.column_stack([numeric_column(batch.table, name) for name in self.columns])
        for row in np.flatnonzero(~np.isfinite(values.reshape(len(values), -1)).all(1))[:1]:
            raise InputError(f"{batch.place(row)}: the observation holds a missing or infinite value")
        if self.shape not in (None, values.shape[1:]):
            shapes = f"{values.shape[1:]}, but the model's have {self.shape}"
            raise InputError(f"{batch.place(0)}: the observation has shape {shapes}")
        return values

    def identify(self, observations: NDArray | EventLists) -> NDArray[np.uint64]:
        """Counts and rounded measurements recur by chance, so no observation is known to be unique."""
        return np.zeros(len(observations), np.uint64)

    def model(self, name: str) -> Model:
        return built(name, self.models[name], self.parameters, self.training)

    def description(self, name: str) -> dict[str, Any]:
        return {
            "shape": list(self.shape or ()),
            "training": self.training.model_dump(mode="json"),
            "parameters": list(map(described_parameter, (*self.parameters, *self.nuisance))),
            "columns": list(self.columns),
            "settings": settings_of(self.models[name]).model_dump(mode="json"),
        }

    def _table(self, observations: Any) -> pa.Table:
        if self._has_lists:
            with naming("X"):
                columns = EventLists.of(observations).to_columns()
            if len(columns) != len(self.columns):
                raise InputError(
                    f"X must be a table with the columns {', '.join(self.columns)}, or EventLists with "
                    f"{len(self.columns) - 1} numbers of context"
                )
            return pa.table(columns, list(self.columns))
        values = as_numbers(observations, "X")
        if values.ndim == 1 and self.shape == (1,):
            values = values[:, None]
        if values.shape[1:] != self.shape or not values.ndim:
            raise InputError(
                f"X has shape {values.shape}, but needs a row of shape {self.shape} for each observation"
            )
        if len(self.columns) == 1:
            return pa.table({self.columns[0]: to_column(values)})
        return pa.table(dict(zip(self.columns, values.T, strict=True)))


def described_parameter(parameter: Parameter) -> list[Any]:
    """Its name and bounds, and then whatever sets it apart from a linear, continuous one of interest."""
    scale = ["log"] if parameter.scale == "log" else []
    return [
        parameter.name,
        *parameter.bounds,
        *scale,
        *([list(parameter.values)] if parameter.values else []),
        *[parameter.model_dump(mode="json", include={"nominal", "constraint"})] * parameter.nuisance,
    ]
