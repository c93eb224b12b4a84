"""Import a foreign file, or a folder of them, as a data set of events."""

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from itertools import chain, count, islice
from typing import IO

import h5py
import pyarrow as pa
import pyarrow.parquet as pq
from uproot import DeserializationError

from calibray.errors import InputError
from calibray.muon.detector import Detector
from calibray.muon.files import write_tables
from calibray.muon.imports import arrays, folds
from calibray.muon.imports.conversion import Conversion
from calibray.muon.imports.layout import Layout
from calibray.storage.commits import committing
from calibray.storage.datasets import PARQUET_SUFFIXES, Dataset, Part
from calibray.storage.locations import Location, Place

Reader = Callable[[IO[bytes], Conversion], Iterator[pa.Table]]

BATCHES_PER_FILE = 20
DAMAGE = (
    OSError,
    ValueError,
    KeyError,
    EOFError,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
    DeserializationError,
)


def read_parquet(stream: IO[bytes], conversion: Conversion) -> Iterator[pa.Table]:
    parquet = pq.ParquetFile(stream, page_checksum_verification=True, pre_buffer=False, buffer_size=1 << 20)
    for batch in parquet.iter_batches(arrays.rows_per_batch(conversion), use_threads=False):
        yield pa.Table.from_batches([batch])


READERS: dict[str, Reader] = {
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), arrays.read_hdf5),
    **dict.fromkeys(PARQUET_SUFFIXES, read_parquet),
    ".root": arrays.read_root,
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
}


def import_events(source: Place, out: Place, layout: Layout) -> Dataset:
    """Stream the events into a new folder, in their order. A fault anywhere leaves no folder."""
    source, names = Location.of(source), (f"part-{number:05d}.parquet" for number in count())
    files = _files(source)
    detectors: set[Detector] = set()
    with committing(out, "data") as folder:
        for file in files:
            tables = _tables(file, layout)
            for first in tables:
                detectors.add(Detector.from_schema(first.schema, str(file)))
                if len(detectors) > 1:
                    raise InputError(f"{file}: is from another detector than {files[0]}")
                write_tables(chain([first], islice(tables, BATCHES_PER_FILE - 1)), folder / next(names))
        if not folder.files():
            raise InputError(f"{source}: holds no events")
    return Dataset.open(out)


def _files(source: Location) -> list[Location]:
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    files = [source / name for name in source.files()] if source.is_folder() else [source]
    known = [file for file in files if file.suffix in READERS]
    if not known:
        raise InputError(f"{source}: is neither a list of manifolds nor events in {', '.join(READERS)} files")
    if all(READERS[file.suffix] is read_parquet for file in known):
        # This refuses a folder of ours that is unfinished.
        Dataset.open(source)
    return sorted(known, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(12), file.path))


def _tables(file: Location, layout: Layout) -> Iterator[pa.Table]:
    with file.open() as stream:
        try:
            reader, schema, simulator = READERS[file.suffix], pa.schema([]), None
            if reader is read_parquet:
                part = Part.open(file)
                schema, simulator = part.schema, part.simulator
            elif reader is arrays.read_hdf5:
                with h5py.File(stream) as hdf5:
                    reader = folds.read_folds if folds.fold_numbers(hdf5) else reader
            conversion = Conversion(layout, _detector(reader, schema, layout, file), str(file))
            origin, row = {"simulator": simulator or f"{file.suffix[1:]} files, imported"}, 0
            for table in reader(stream, conversion):
                converted = conversion.convert(table, row)
                yield converted.replace_schema_metadata(conversion.detector.metadata() | origin)
                row += len(table)
        except InputError:
            raise
        except DAMAGE as error:
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{file}: is not a readable {file.suffix} file: {cause}") from None


def _detector(reader: Reader, schema: pa.Schema, layout: Layout, file: Location) -> Detector:
    """Only our own files and the published formats may go without a stated geometry and unit."""
    stated = layout.detector.model_dump(exclude_unset=True)
    if b"detector" in (schema.metadata or {}):
        return Detector.from_schema(schema, str(file)).model_copy(update=stated)
    is_published = reader in (folds.read_folds, arrays.read_root)
    if not is_published and not ({"cells", "size_mm"} <= set(stated) and layout.unit):
        raise InputError(
            f"{file}: does not name its geometry and units; state them, as in "
            "--cells 50 32 32 --size-mm 2032 120 120 --unit GeV"
        )
    return layout.detector
