"""Arrow columns whose rows are arrays of one shape."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def to_column(array: NDArray) -> pa.Array:
    """A column of nested fixed-size lists, with a row for each `array[i]`.

    >>> to_array(to_column(np.arange(12).reshape(2, 3, 2))[1:]).tolist()
    [[[6, 7], [8, 9], [10, 11]]]
    """
    column = pa.array(np.ravel(array))
    for size in reversed(array.shape[1:]):
        column = pa.FixedSizeListArray.from_arrays(column, size)
    return column


def to_array(column: pa.Array | pa.ChunkedArray) -> NDArray:
    """The inverse of `to_column`."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    shape = [len(column)]
    while pa.types.is_fixed_size_list(column.type):
        shape.append(column.type.list_size)
        column = column.flatten()
    return column.to_numpy(zero_copy_only=False).reshape(shape)
