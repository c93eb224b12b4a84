"""Read named arrays with one row an event, a batch at a time: NumPy files and HDF5 data sets."""

import math
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray

from calibray.errors import InputError
from calibray.muon.files import ROWS_PER_GROUP
from calibray.muon.imports.conversion import Conversion

VALUES_PER_BATCH = 1 << 23
# As many as the largest detector has cells. A packed file can claim far more, and fill the memory.
MOST_VALUES = 1 << 26


class NumpyStream:
    """An array in NumPy's format, read from front to back. It may be larger than memory, and compressed."""

    def __init__(self, stream: IO[bytes], source: str) -> None:
        read_header = (
            npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        )
        self.stream, (self.shape, is_fortran, self.dtype) = stream, read_header(stream)
        if self.dtype.hasobject:
            raise InputError(f"{source}: holds pickled objects, which are never loaded; save plain arrays")
        if is_fortran:
            raise InputError(f"{source}: is in Fortran order; save numpy.ascontiguousarray of it")

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        shape = (rows.stop - rows.start, *self.shape[1:])
        return np.frombuffer(self.stream.read(math.prod(shape) * self.dtype.itemsize), self.dtype).reshape(
            shape
        )


def rows_per_batch(conversion: Conversion, values: int = 1) -> int:
    """So many that a batch of dense events stays small."""
    return min(max(VALUES_PER_BATCH // max(conversion.detector.cell_count, values), 1), ROWS_PER_GROUP)


def read_npy(stream: IO[bytes], conversion: Conversion) -> Iterator[pa.Table]:
    yield from _batches({"deposit": NumpyStream(stream, conversion.source)}, conversion)


def read_npz(stream: IO[bytes], conversion: Conversion) -> Iterator[pa.Table]:
    with zipfile.ZipFile(stream) as archive, ExitStack() as stack:
        members = {
            name.removesuffix(".npy"): stack.enter_context(archive.open(name)) for name in archive.namelist()
        }
        arrays = {
            name: NumpyStream(member, f"{conversion.source}: {name}") for name, member in members.items()
        }
        yield from _batches(arrays, conversion)


def read_hdf5(stream: IO[bytes], conversion: Conversion) -> Iterator[pa.Table]:
    import h5py

    with h5py.File(stream) as file:
        names: list[str] = []
        file.visit(names.append)
        yield from _batches(
            {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}, conversion
        )


def _batches(arrays: Mapping[str, Any], conversion: Conversion) -> Iterator[pa.Table]:
    roles = conversion.layout.roles(list(arrays), conversion.source)
    [deposit] = (name for name, role in roles.items() if role == "deposit")
    count = arrays[deposit].shape[:1]
    for name in roles:
        if not count or arrays[name].shape[:1] != count:
            shapes = f"{name} has the shape {arrays[name].shape}, and {deposit} {arrays[deposit].shape}"
            raise InputError(f"{conversion.source}: needs one row an event, but {shapes}")
        if math.prod(arrays[name].shape[1:]) > MOST_VALUES:
            raise InputError(f"{conversion.source}: an event of {name} has over {MOST_VALUES:,} values")
    wanted = {name: array for name, array in arrays.items() if name in roles or array.shape == count}
    widest = max(math.prod(array.shape[1:]) for array in wanted.values())
    for start in range(0, count[0], step := rows_per_batch(conversion, widest)):
        rows = slice(start, min(start + step, count[0]))
        yield pa.table({name: event_column(name, array[rows], conversion) for name, array in wanted.items()})


def event_column(name: str, array: NDArray[Any], conversion: Conversion) -> pa.Array:
    """One value or one flat list for each event."""
    expected, shape = conversion.layout.shape(conversion.detector), [n for n in array.shape[1:] if n != 1]
    if len(shape) > 1 and shape != [size for size in expected if size != 1]:
        raise InputError(
            f"{conversion.source}: an event of {name} has the shape {array.shape[1:]}, but the detector "
            f"has {expected} cells along {', '.join(conversion.layout.axes)}; see --cells and --axes"
        )
    if array.dtype == object and isinstance(array[0], np.ndarray):
        values, offsets = np.concatenate(list(array)), np.cumsum([0, *map(len, array)])
    else:
        values, offsets = array.reshape(-1), np.arange(len(array) + 1) * math.prod(shape)
    column = pa.array(values.astype(values.dtype.newbyteorder("="), copy=False))
    is_scalar = not shape and values.dtype == array.dtype
    return column if is_scalar else pa.LargeListArray.from_arrays(offsets, column)
