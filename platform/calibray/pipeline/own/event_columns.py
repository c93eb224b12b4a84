"""Reading lists of events from a user's table: Parquet's lists, or JSON text in a CSV file."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calibray.errors import InputError, naming
from calibray.storage.arrays import holds_arrays, list_column
from calibray.storage.datasets import Batch
from calibray.storage.event_lists import EventLists
from calibray.storage.tables import numeric_column, required_column


def read_event_lists(batch: Batch, names: Sequence[str]) -> EventLists:
    """From a column of lists, and any columns of context."""
    table, (name, *others) = batch.table, names
    with naming(batch.file):
        if not holds_arrays(table[name := required_column(table, name)]):
            raise InputError(
                f"column {name!r} must hold a list of events in each cell, such as [1.5, 2] or []"
            )
        context = np.transpose([numeric_column(table, each) for each in others]) if others else None
        try:
            lists = list_column(table, name)
            counts, events = pc.list_value_length(lists).fill_null(-1).to_numpy(), pc.list_flatten(lists)
            widths = None
            if len(events) and pa.types.is_nested(events.type):
                widths = pc.list_value_length(events).fill_null(0).to_numpy()
                events = pc.list_flatten(events)
            values = (
                events.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) if len(events) else []
            )
        except pa.ArrowException:
            raise InputError(f"column {name!r} must hold lists of numbers, or lists of such lists") from None
    for row in np.flatnonzero(counts < 0)[:1]:
        raise InputError(f"{batch.place(row)}: column {name!r} is empty; for no events, write []")
    if widths is None:
        return EventLists(values, counts, context)
    for event in np.flatnonzero((widths != widths[0]) | (widths == 0))[:1]:
        row = counts.cumsum().searchsorted(event, "right")
        raise InputError(f"{batch.place(row)}: the events in column {name!r} must all have as many numbers")
    return EventLists(np.reshape(values, (len(widths), -1)), counts, context)


def are_ragged(batches: Sequence[Batch], names: Sequence[str]) -> bool:
    """Whether the first of these columns holds lists that differ in length, or have context beside them."""
    try:
        lengths = np.concatenate([read_event_lists(batch, names).counts for batch in batches])
    except InputError:
        return False
    return len(names) > 1 or bool(np.ptp(lengths)) or not lengths.any()
