"""Observations that are any number of events each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from calibray.errors import InputError
from calibray.storage.columns import to_array, to_column


class EventLists:
    """A list of events for each of n observations. Indexing and iterating give those lists, as arrays.

    Attributes:
        values: the m events of all observations, one after another: `(m,)`, or `(m, d)` for d numbers each.
        counts: how many belong to each observation, `(n,)`.
        context: numbers that belong to a whole observation, such as auxiliary measurements, `(n, c)`.

    >>> [each.tolist() for each in EventLists([1.5, 2.5, 4.0], counts=[2, 0, 1])]
    [[1.5, 2.5], [], [4.0]]
    """

    def __init__(self, values: ArrayLike, counts: ArrayLike, context: ArrayLike | None = None) -> None:
        self.values, given = _numbers(values), _numbers(counts)
        if self.values.ndim not in (1, 2) or 0 in self.values.shape[1:]:
            raise InputError(f"an event must be a number or a row of numbers, not {self.values.shape[1:]}")
        if given.ndim != 1 or not np.all((given >= 0) & (given % 1 == 0)) or given.sum() != len(self.values):
            raise InputError(f"counts must be whole numbers that add up to the {len(self.values):,} events")
        self.counts = given.astype(np.int64)
        context = np.empty((len(given), 0)) if context is None else _numbers(context)
        self.context = context[:, None] if context.ndim == 1 else context
        if self.context.ndim != 2 or len(self.context) != len(given):
            raise InputError(f"context has shape {context.shape}, but needs {len(given):,} rows of numbers")

    @staticmethod
    def of(observations: Any, context: ArrayLike | None = None) -> EventLists:
        """From anything that has an array for each observation: a list, say, or an array of arrays."""
        if isinstance(observations, EventLists):
            return observations
        if isinstance(observations, np.ndarray) and observations.ndim > 1:
            rows, events, *event = observations.shape
            return EventLists(observations.reshape(rows * events, *event), np.full(rows, events), context)
        if not np.iterable(observations):
            raise InputError(f"needs an array of events for each observation, not {observations!r}")
        arrays = list(map(_numbers, observations))
        shape = next((each.shape[1:] for each in arrays if each.size), ())
        for row, each in enumerate(arrays):
            if not each.ndim or (len(each) and each.shape[1:] != shape):
                raise InputError(f"row {row + 1}: shape {each.shape} is no list of events of shape {shape}")
        values = np.concatenate([np.empty((0, *shape)), *(each for each in arrays if len(each))])
        return EventLists(values, list(map(len, arrays)), context)

    @staticmethod
    def joined(parts: Sequence[EventLists]) -> EventLists:
        arrays = zip(*((each.values, each.counts, each.context) for each in parts), strict=True)
        return EventLists(*map(np.concatenate, arrays))

    def __len__(self) -> int:
        return len(self.counts)

    def __repr__(self) -> str:
        return f"EventLists({len(self):,} observations, {len(self.values):,} events)"

    def __iter__(self) -> Iterator[NDArray[np.float64]]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, rows: Any) -> Any:
        """One observation's events; or, for a slice, a mask or several positions, `EventLists`."""
        starts, counts = self.starts[rows], self.counts[rows]
        if not np.ndim(starts):
            return self.values[starts : starts + counts]
        events = np.arange(counts.sum()) + np.repeat(starts - counts.cumsum() + counts, counts)
        return EventLists(self.values[events], counts, self.context[rows])

    def copy(self) -> EventLists:
        return EventLists(self.values.copy(), self.counts, self.context.copy())

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        return self.counts.cumsum() - self.counts

    @cached_property
    def rows(self) -> NDArray[np.int64]:
        """The observation that each event belongs to."""
        return np.repeat(np.arange(len(self)), self.counts)

    @property
    def matrix(self) -> NDArray[np.float64]:
        """The values as `(m, d)`, also if each event is one number."""
        return self.values.reshape(len(self.values), math.prod(self.values.shape[1:]))

    def reduced(self, operation: np.ufunc, values: NDArray, empty: float) -> NDArray:
        """Each observation's reduction of `values`, which has a row for each event."""
        found = np.full((len(self), *values.shape[1:]), empty, values.dtype)
        found[self.counts > 0] = operation.reduceat(values, self.starts[self.counts > 0])
        return found

    def is_finite(self) -> NDArray[np.bool_]:
        """Whether all the numbers of each observation are."""
        events = self.reduced(np.logical_and, np.isfinite(self.matrix), True)
        return np.logical_and.reduce(np.hstack([events, np.isfinite(self.context)]), axis=1)

    def outline(self) -> NDArray[np.float64]:
        """A row that tells observations apart: the count, the context, and sums over the first, the last
        and all events. Its width does not depend on theirs, which empty lists do not show."""
        events, is_filled = self.matrix.sum(axis=1), self.counts > 0
        ends = np.zeros((len(self), 2))
        ends[is_filled] = events[np.column_stack([self.starts, self.starts + self.counts - 1])[is_filled]]
        return np.column_stack([self.counts, self.context, ends, self.reduced(np.add, events, 0)])

    def to_columns(self) -> list[pa.Array]:
        """As tables hold them: one column of lists, then one for each number of the context."""
        lists = pa.LargeListArray.from_arrays(np.append(0, self.counts.cumsum()), to_column(self.values))
        return [lists, *map(pa.array, self.context.T)]

    def packed(self) -> pa.Array:
        """As a network's inputs: one column of records, in single precision."""
        events = to_column(self.matrix.astype(np.float32))
        lists = pa.LargeListArray.from_arrays(np.append(0, self.counts.cumsum()), events)
        names = ["events", *(f"context-{index}" for index in range(self.context.shape[1]))]
        return pa.StructArray.from_arrays([lists, *self.context.T], names)

    @staticmethod
    def unpacked(column: pa.StructArray) -> EventLists:
        lists, *context = column.flatten()
        counts = pc.list_value_length(lists).to_numpy()
        return EventLists(to_array(lists.flatten()), counts, np.transpose(context) if context else None)


def outline(observations: NDArray | EventLists) -> NDArray:
    """A flat row for each observation: all of an array, or the outline of a list of events."""
    if isinstance(observations, EventLists):
        return observations.outline()
    return observations.reshape(len(observations), -1)


def _numbers(values: Any) -> NDArray[np.float64]:
    """What is masked becomes NaN, and is refused as that."""
    try:
        if isinstance(values, np.ma.MaskedArray):
            return np.ma.filled(values.astype(np.float64), np.nan)
        return np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"events must be arrays of numbers: {error}") from None
