"""Columns of a user's table that hold an array in each cell: lists in Parquet, or JSON text in a CSV file."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from calibray.errors import InputError


def holds_arrays(column: pa.ChunkedArray) -> bool:
    if column.type in (pa.string(), pa.large_string()):
        # Most cells decide: one such as "[GeV]" or "n/a" is a fault to name, in either kind of column.
        return bool((pc.mean(pc.starts_with(column, "[")).as_py() or 0) > 0.5)
    return bool(pa.types.is_nested(column.type))


def list_column(table: pa.Table, name: str) -> pa.Array:
    """The cells as Arrow's lists, of any lengths."""
    column = table[name].combine_chunks()
    if pa.types.is_nested(column.type):
        return column
    return pa.array(
        None if cell is None else _parsed(cell, row, name) for row, cell in enumerate(column.to_pylist())
    )


def array_column(table: pa.Table, name: str) -> NDArray[np.float64]:
    """The cells as floats, shaped `(n, ...)`. An empty cell is all NaN.

    >>> array_column(pa.table({"mean": ["[1, 2.5]", None]}), "mean").tolist()
    [[1.0, 2.5], [nan, nan]]
    """
    is_filled = table[name].is_valid().to_numpy()
    rows, column = np.flatnonzero(is_filled), table[name]
    shape = [len(rows)]
    try:
        column = list_column(table, name).drop_null()
        while pa.types.is_nested(column.type) and len(rows):
            lengths = pc.list_value_length(column).fill_null(0).to_numpy().reshape(len(rows), -1)
            for row in rows[((lengths != lengths[0, 0]) | (lengths == 0)).any(axis=1)][:1]:
                raise InputError(
                    f"row {row + 1}: column {name!r} must hold arrays that all have the same shape"
                )
            shape.append(lengths[0, 0])
            column = column.flatten()
        numbers = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) if len(rows) else []
    except pa.ArrowException:
        raise InputError(f"column {name!r} holds {column.type}, not arrays of numbers") from None
    if is_filled.all():
        return np.reshape(numbers, shape)
    values = np.full((len(is_filled), *shape[1:]), np.nan)
    values[rows] = np.reshape(numbers, shape)
    return values


def _parsed(cell: str, row: int, name: str) -> object:
    """JSON, but for Arrow's spelling of what is not finite."""
    try:
        return json.loads(cell.replace("nan", "NaN").replace("inf", "Infinity"), parse_int=float)
    except (ValueError, RecursionError):
        raise InputError(
            f"row {row + 1}, column {name!r}: {cell[:60]!r} is not a list of numbers, such as [1.5, 2]"
        ) from None
