"""Matrices written as text, lists or arrays, brought to one form: Arrow lists of rows of numbers."""

import json
import reprlib
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from calibray.errors import InputError

# Text copied from a web page has no-break spaces.
SQUARE_BRACKETS = str.maketrans("{}()\xa0", "[][] ")


class MatrixError(InputError):
    """A fault in one of many matrices. `index` counts from 0, and messages count from 1."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(index, cause)
        self.index, self.cause = index, cause

    def __str__(self) -> str:
        return f"matrix {self.index + 1}: {self.cause}"


def nested_lists(matrices: Any) -> pa.Array:
    """A sequence of matrices as an Arrow array, refusing any that is not a list of lists of numbers."""
    if isinstance(matrices, pa.Array):
        if _holds_rows_of_numbers(matrices):
            return matrices
        matrices = matrices.to_pylist()
    plain = [_as_lists(matrix, index) for index, matrix in enumerate(matrices)]
    with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
        if _holds_rows_of_numbers(column := pa.array(plain)):
            return column
    # Arrow is quick, but does not say where it fails.
    numbers = [_rows_of_numbers(matrix, index) for index, matrix in enumerate(plain)]
    return pa.array(numbers, pa.list_(pa.list_(pa.float64())))


def _holds_rows_of_numbers(column: pa.Array) -> bool:
    for _ in ("matrices", "rows"):
        if column.null_count or not isinstance(column.type, pa.ListType | pa.LargeListType):
            return False
        column = column.flatten()
    return not column.null_count and (pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def _as_lists(matrix: Any, index: int) -> Any:
    if isinstance(matrix, np.ndarray):
        return matrix.tolist()
    if not isinstance(matrix, str):
        return matrix
    try:
        return json.loads(matrix.translate(SQUARE_BRACKETS))
    except (ValueError, RecursionError):
        cause = f"{reprlib.repr(matrix)} is not a matrix of integers such as [[1, 1], [1, 4]]"
        raise MatrixError(index, cause) from None


def _rows_of_numbers(matrix: Any, index: int) -> list[list[float]]:
    if matrix is None:
        raise MatrixError(index, "the matrix is missing")
    if not isinstance(matrix, list | tuple):
        raise MatrixError(index, f"{reprlib.repr(matrix)} is not a matrix, which is a list of rows")
    for r, row in enumerate(matrix, 1):
        if not isinstance(row, list | tuple) and np.ndim(row) != 1:
            raise MatrixError(index, f"row {r} of the matrix is not a list of degrees: {reprlib.repr(row)}")
        for a, entry in enumerate(row, 1):
            is_number = isinstance(entry, int | float | np.integer | np.floating) and type(entry) is not bool
            if not is_number or abs(entry) > 2**53:
                cause = "is too large" if is_number else "is not an integer"
                raise MatrixError(index, f"row {r}, column {a} of the matrix {cause}: {reprlib.repr(entry)}")
    return [[float(entry) for entry in row] for row in matrix]
