"""Between the padded batches that we compute with and the lists of lists that tables hold."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from calibray.cicy.kernels import Batch, Vector, chunks


def from_entries(entries: NDArray[np.generic], heights: Vector, widths: Vector) -> Batch:
    """The batch of the matrices of these shapes whose entries, row by row, are given in one vector."""
    rows = np.arange(heights.max(initial=1)) < heights[:, None]
    columns = np.arange(widths.max(initial=1)) < widths[:, None]
    inside = rows[:, :, None] & columns[:, None, :]
    batch = np.zeros(inside.shape, np.int8)
    batch[inside] = entries
    return batch


def to_entries(batch: Batch) -> tuple[NDArray[np.int8], Vector, Vector]:
    """The inverse of `from_entries`, less every row and column of zeros."""
    rows, columns = np.asarray(batch.any(axis=2)), np.asarray(batch.any(axis=1))
    return batch[rows[:, :, None] & columns[:, None, :]], rows.sum(axis=1), columns.sum(axis=1)


def tidied(batch: Batch) -> Batch:
    """The same matrices with the least padding, all of it below and to the right.

    >>> tidied(np.array([[[0, 0, 0], [0, 2, 4], [0, 0, 0]]])).tolist()
    [[[2, 4]]]
    """
    return from_entries(*to_entries(batch))


def matrix_column(batch: Batch) -> pa.ChunkedArray:
    """A table's `matrix` column: each matrix as a list of rows, with no padding."""
    parts = []
    for chunk in chunks(batch):
        entries, heights, widths = to_entries(chunk)
        parts.append(_in_lists(_in_lists(pa.array(entries), np.repeat(widths, heights)), heights))
    return pa.chunked_array(parts)


def _in_lists(values: pa.Array, lengths: Vector) -> pa.ListArray:
    return pa.ListArray.from_arrays(np.concatenate([[0], lengths.cumsum()]).astype(np.int32), values)
