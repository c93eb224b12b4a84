"""The array conventions of the compiled code, and how it is spread over cores.

A *matrix* ``q`` has a row per projective space and a column per polynomial: ``q[r, a]`` is the
degree of polynomial ``a`` in the coordinates of space ``r``. A *batch* is a three-dimensional
array of matrices, each padded with zeros below and to the right. No configuration has an empty
row or column, so the padding is unambiguous. A small set of rows or columns is an integer with
one bit per member.
"""

from collections.abc import Callable, Iterable
from functools import cache
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import is_jitted
from numpy.typing import NDArray

from calibray.errors import InputError
from calibray.storage.threads import in_threads

Matrix = NDArray[np.int8]
Batch = NDArray[np.int8]
Vector = NDArray[np.int64]

Function = TypeVar("Function", bound=Callable[..., Any])

# Widens a degree before arithmetic, and stops Numba compiling a copy of a kernel for a constant argument.
int64 = cast(Callable[[Any], int], np.int64)

CHUNK_SIZE = 4096
# Python is done with this many sooner than Numba has compiled, or even loaded, a kernel.
FEW_MATRICES = 256

# Twice the largest listed matrix, and few enough for a set of them to fit in an integer.
MAX_ROWS, MAX_COLUMNS = 32, 40
TOO_LARGE = f"is too large: the limit is {MAX_ROWS} rows and {MAX_COLUMNS} columns, padding included"


def kernel(function: Function) -> Function:
    """Compile a function on first use, keep the result on disk, and let threads share it.

    Numba rebuilds a kernel only when its own file changes: after editing one that other files call,
    delete this package's `__pycache__`.
    """
    options: dict[str, Any] = {"cache": True, "nogil": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


@cache
def interpreted(function: Function) -> Function:
    """A kernel as plain Python, with all the kernels that it calls."""
    plain = cast(Any, function).py_func
    names = {name: plain.__globals__[name] for name in plain.__code__.co_names if name in plain.__globals__}
    called = {
        name: interpreted(each) for name, each in names.items() if is_jitted(each) and each is not function
    }
    return cast(Function, FunctionType(plain.__code__, plain.__globals__ | called))


def chunks(batch: Batch, size: int = CHUNK_SIZE) -> list[Batch]:
    """Cut a batch into parts of the one memory layout that the kernels are compiled for."""
    if batch.shape[1] > MAX_ROWS or batch.shape[2] > MAX_COLUMNS:
        raise InputError(f"a matrix of {batch.shape[1]} × {batch.shape[2]} {TOO_LARGE}")
    starts = range(0, max(len(batch), 1), size)
    return [np.require(batch[start : start + size], np.int8, ["C", "W"]) for start in starts]


def for_each(function: Callable[[Batch], NDArray[Any]], batch: Batch) -> NDArray[Any]:
    """Apply a kernel to a batch on every core, and join its results in order."""
    parts = chunks(batch)
    if len(parts) == 1:
        return function(parts[0])
    return np.concatenate(list(in_threads(function, parts)))


def for_few_or_each(function: Callable[[Batch], NDArray[Any]], batch: Batch) -> NDArray[Any]:
    """The same without compiling, if the batch is small.

    Python leaves degrees in eight bits where Numba widens them, so this is for kernels tested both ways.
    """
    if len(batch) > FEW_MATRICES or cast(Any, function).signatures:
        return for_each(function, batch)
    # The Euler number's arithmetic is meant to wrap round.
    with np.errstate(over="ignore"):
        return interpreted(function)(*chunks(batch))


def joined(batches: Iterable[Batch]) -> Batch:
    """Several batches as one, padded to the largest."""
    batches = list(batches)
    rows = max(batch.shape[1] for batch in batches)
    columns = max(batch.shape[2] for batch in batches)
    result = np.zeros((sum(map(len, batches)), rows, columns), np.int8)
    start = 0
    for batch in batches:
        result[start : start + len(batch), : batch.shape[1], : batch.shape[2]] = batch
        start += len(batch)
    return result


def distinct(batches: Iterable[Batch]) -> Batch:
    """The different matrices in some batches of one shape, in ascending order, read row by row."""
    seen: set[bytes] = set()
    for batch in batches:
        _, rows, columns = batch.shape
        seen.update(np.ascontiguousarray(batch).ravel().view(f"V{rows * columns}").tolist())
    return np.frombuffer(bytearray().join(sorted(seen)), np.int8).reshape(-1, rows, columns)


@kernel
def zeros(length: int) -> Vector:
    """A vector of zeros. Sharing this allocation spares each kernel compiling its own."""
    return np.zeros(length, np.int64)


@kernel
def zero_matrix(rows: int, columns: int) -> Matrix:
    """A matrix of zeros."""
    return np.zeros((rows, columns), np.int8)


@kernel
def has(members: int, member: int) -> bool:
    """Whether a set of rows or columns holds a member."""
    return (members >> member) & 1 == 1


@kernel
def size_of(members: int) -> int:
    """The number of members of a set."""
    size = 0
    while members:
        members &= members - 1
        size += 1
    return size


@kernel
def unpadded(padded: Matrix) -> Matrix:
    """A copy of one matrix of a batch, without its padding."""
    rows = columns = int64(0)
    for r in range(padded.shape[0]):
        for a in range(padded.shape[1]):
            if padded[r, a]:
                rows = r + 1
                columns = max(columns, a + 1)
    q = zero_matrix(rows, columns)
    for r in range(rows):
        for a in range(columns):
            q[r, a] = padded[r, a]
    return q


@kernel
def paste(q: Matrix, padded: Matrix) -> None:
    """Write a matrix into the top left corner of a larger one."""
    for r in range(q.shape[0]):
        for a in range(q.shape[1]):
            padded[r, a] = q[r, a]
