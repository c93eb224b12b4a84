"""From matrices as users have them to a batch of valid configurations, or the first fault."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from calibray.cicy.geometry.graph import dimensions, smallest_factors
from calibray.cicy.kernels import (
    CHUNK_SIZE,
    MAX_COLUMNS,
    MAX_ROWS,
    TOO_LARGE,
    Batch,
    Vector,
    for_few_or_each,
    joined,
)
from calibray.cicy.padding import from_entries, tidied
from calibray.cicy.reading.nesting import MatrixError, nested_lists
from calibray.errors import InputError
from calibray.inference.arrays import unwrapped

# A row sums to n + 1, and the n of all rows sum to the dimension plus the number of columns.
MAX_DEGREE = MAX_COLUMNS + 5

Matrices: TypeAlias = Iterable[Any] | pa.Array | pa.ChunkedArray


def valid_batch(matrices: Matrices) -> Batch:
    """The degrees of some three- or four-folds, as a batch with their rows and columns in the given order.

    A matrix is a list of rows, an array, or text in square or curly brackets. It may be padded with
    zeros, and either all matrices or none may start with the column of ambient dimensions.

    >>> valid_batch([[[4, 5]], "{{1, 1, 1}, {4, 1, 4}}"]).tolist()
    [[[5, 0], [0, 0]], [[1, 1], [1, 4]]]
    >>> valid_batch([[[5]], [[1, 1], [1, -4]]])
    Traceback (most recent call last):
    calibray.cicy.reading.nesting.MatrixError: matrix 2: row 2, column 2 of the matrix is negative: -4
    """
    parts: list[Batch] = []
    with_ambient, done = None, 0
    for chunk in _in_chunks(matrices):
        try:
            batch = tidied(_whole_numbers(chunk))
            if with_ambient is None:
                with_ambient = _starts_with_ambient_column(batch)
            parts.append(_calabi_yau(_without_ambient_column(batch) if with_ambient else batch))
        except MatrixError as error:
            raise MatrixError(done + error.index, error.cause) from None
        done += len(batch)
    if not parts:
        raise InputError("there are no matrices")
    return joined(parts)


def _in_chunks(matrices: Matrices) -> Iterator[Any]:
    if isinstance(matrices, pa.ChunkedArray | pa.Array | np.ndarray):
        for start in range(0, len(matrices), CHUNK_SIZE):
            chunk = matrices[start : start + CHUNK_SIZE]
            yield chunk.combine_chunks() if isinstance(chunk, pa.ChunkedArray) else chunk
    else:
        remaining = iter(matrices)
        while chunk := list(islice(remaining, CHUNK_SIZE)):
            yield chunk


def _refuse(wrong: NDArray[np.bool_] | np.bool_, cause: str, **details: NDArray[Any]) -> None:
    """Refuse the first wrong matrix. Each detail has a value per matrix, to fill a field of `cause`."""
    if wrong.any():
        index = int(wrong.argmax())
        raise MatrixError(index, cause.format(**{name: values[index] for name, values in details.items()}))


# Is it a matrix of whole numbers?


def _whole_numbers(chunk: Any) -> Batch:
    if isinstance(chunk, np.ndarray) and chunk.ndim == 3 and chunk.dtype.kind in "iuf":
        heights, widths = (np.full(len(chunk), size) for size in chunk.shape[1:])
        _check_size(heights, widths)
        entries = unwrapped(chunk).ravel()
    else:
        column = nested_lists(chunk)
        rows = column.flatten()
        heights, lengths = (pc.list_value_length(lists).to_numpy() for lists in (column, rows))
        widths = _common_widths(heights, lengths)
        _check_size(heights, widths)
        entries = rows.flatten().to_numpy(zero_copy_only=False)
    _check_degrees(entries, heights, widths)
    return from_entries(entries, heights, widths)


def _common_widths(heights: Vector, lengths: Vector) -> Vector:
    _refuse(heights == 0, "the matrix is empty")
    first_rows = heights.cumsum() - heights
    widths = lengths[first_rows]
    if len(ragged := np.flatnonzero(lengths != np.repeat(widths, heights))):
        index = int(np.searchsorted(first_rows, ragged[0], "right")) - 1
        row, length = ragged[0] - first_rows[index] + 1, lengths[ragged[0]]
        cause = f"the matrix is ragged: its row {row} has length {length} and its row 1 has {widths[index]}"
        raise MatrixError(index, cause)
    return widths


def _check_size(heights: Vector, widths: Vector) -> None:
    oversized = (heights > MAX_ROWS) | (widths > MAX_COLUMNS)
    _refuse(oversized, "the matrix, {m} × {k}, " + TOO_LARGE, m=heights, k=widths)


def _check_degrees(entries: NDArray[Any], heights: Vector, widths: Vector) -> None:
    faults = {
        "is not an integer": entries != np.round(entries),
        "is negative": entries < 0,
        f"is too large, above {MAX_DEGREE}": entries > MAX_DEGREE,
    }
    if len(wrong := np.flatnonzero(np.logical_or.reduce(list(faults.values())))):
        starts = (heights * widths).cumsum() - heights * widths
        index = int(np.searchsorted(starts, wrong[0], "right")) - 1
        r, a = divmod(wrong[0] - starts[index], widths[index])
        cause = next(cause for cause, where in faults.items() if where[wrong[0]])
        raise MatrixError(index, f"row {r + 1}, column {a + 1} of the matrix {cause}: {entries[wrong[0]]}")


# Is it a Calabi-Yau configuration?


def _starts_with_ambient_column(batch: Batch) -> bool:
    """Read as degrees, a three- or four-fold with that column would have dimension 6 or more.

    The matrices vote, so that a faulty one is named and does not change how the others are read.
    """
    d = dimensions(batch)
    ambient = ~_unbalanced_rows(batch).any(axis=1) & (d >= 6)
    return bool(ambient.any() and ambient.sum() >= np.isin(d, (3, 4)).sum())


def _unbalanced_rows(batch: Batch) -> NDArray[np.bool_]:
    return np.asarray(batch.any(axis=2) & (batch[:, :, 1:].sum(axis=2) != batch[:, :, 0] + 1))


def _without_ambient_column(batch: Batch) -> Batch:
    wrong = _unbalanced_rows(batch)
    cause = "the first column holds ambient dimensions n, but the degrees in row {r} do not sum to n + 1"
    _refuse(wrong.any(axis=1), cause, r=wrong.argmax(axis=1) + 1)
    return batch[:, :, 1:]


def _calabi_yau(batch: Batch) -> Batch:
    _refuse(~batch.any(axis=(1, 2)), "the matrix is empty, or all zeros")
    points = batch.sum(axis=2) == 1
    cause = "row {r} of the matrix sums to 1, but a row for the space Pⁿ sums to n + 1, at least 2"
    _refuse(points.any(axis=1), cause, r=points.argmax(axis=1) + 1)
    d = dimensions(batch)
    _refuse((d < 3) | (d > 4), "the manifold has dimension {d}; only 3 and 4 are supported", d=d)
    least = for_few_or_each(smallest_factors, batch)
    cause = "the matrix falls into blocks, and one of dimension {d} is no manifold"
    _refuse(least < 1, cause, d=least)
    return batch
