"""Import a foreign file, or a folder of them, as a data set of events."""

import re
from collections.abc import Callable, Iterator
from itertools import chain, count, islice
from typing import IO

import pyarrow as pa

from calibray.errors import InputError
from calibray.muon.conditions import Conditions
from calibray.muon.detector import Detector
from calibray.muon.files import write_tables
from calibray.muon.imports import arrays, folds, root
from calibray.muon.imports.conversion import Conversion
from calibray.muon.imports.layout import Layout
from calibray.storage.commits import committing
from calibray.storage.datasets import PARQUET_SUFFIXES, Dataset, Part
from calibray.storage.locations import Location, Place

Reader = Callable[[IO[bytes], Conversion], Iterator[pa.Table]]

BATCHES_PER_FILE = 20
READERS: dict[str, Reader] = {
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), arrays.read_hdf5),
    ".root": root.read_root,
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
}
SUFFIXES = (*PARQUET_SUFFIXES, *READERS)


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
    known = [file for file in files if file.suffix in SUFFIXES]
    if not known:
        raise InputError(
            f"{source}: is neither a list of manifolds nor events in {', '.join(SUFFIXES)} files"
        )
    if all(file.suffix in PARQUET_SUFFIXES for file in known):
        # This refuses a folder of ours that is unfinished.
        Dataset.open(source)
    return sorted(known, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(12), file.path))


def _tables(file: Location, layout: Layout) -> Iterator[pa.Table]:
    """A file's events in the stored form."""
    if file.suffix in PARQUET_SUFFIXES:
        part = Part.open(file)
        conversion = Conversion(layout, _detector(part.schema, layout, file), str(file))
        batches = (batch.table for batch in part.batches(arrays.rows_per_batch(conversion)))
        conditions = Conditions.from_schema(part.schema, str(file))
        yield from conversion.convert_all(batches, part.simulator or "parquet files, imported", conditions)
        return
    with file.open() as stream:
        try:
            reader = READERS[file.suffix]
            if reader is arrays.read_hdf5 and folds.has_folds(stream):
                reader = folds.read_folds
            is_published = reader in (folds.read_folds, root.read_root)
            conversion = Conversion(
                layout, layout.detector if is_published else _stated(layout, file), str(file)
            )
            yield from conversion.convert_all(
                reader(stream, conversion), f"{file.suffix[1:]} files, imported"
            )
        except InputError:
            raise
        except Exception as error:
            # h5py, uproot and NumPy raise errors of almost any kind for a damaged file.
            cause = " ".join(str(error).split())[:200]
            raise InputError(f"{file}: is not a readable {file.suffix} file: {cause}") from None


def _detector(schema: pa.Schema, layout: Layout, file: Location) -> Detector:
    """The one that a Parquet file names, with any corrections that are stated."""
    if b"detector" not in (schema.metadata or {}):
        return _stated(layout, file)
    corrections = layout.detector.model_dump(exclude_unset=True)
    return Detector.from_schema(schema, str(file)).model_copy(update=corrections)


def _stated(layout: Layout, file: Location) -> Detector:
    """Only our own files and the published formats may go without a stated geometry and unit."""
    if not ({"cells", "size_mm"} <= layout.detector.model_fields_set and layout.unit):
        raise InputError(
            f"{file}: does not name its geometry and units; state them, as in "
            "--cells 50 32 32 --size-mm 2032 120 120 --unit GeV"
        )
    return layout.detector
