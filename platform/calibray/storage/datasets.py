"""A data set: Parquet files, named one by one or by their folders."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from calibray.errors import InputError
from calibray.storage.commits import MANIFEST, UNFINISHED, read_manifest
from calibray.storage.locations import Location, Place


@dataclass(frozen=True)
class RowGroup:
    """The smallest part of a file that can be read alone. `first_row` counts within the file."""

    file: Location
    index: int
    first_row: int
    rows: int

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        with _parquet(self.file) as parquet:
            return parquet.read_row_group(self.index, columns=columns, use_threads=False)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one file, with their place in it, for messages."""

    table: pa.Table
    file: Location
    first_row: int


@dataclass(frozen=True)
class Part:
    """One file of a data set, as its footer describes it."""

    file: Location
    schema: pa.Schema
    row_groups: tuple[RowGroup, ...]

    @staticmethod
    def open(file: Location) -> Part:
        with _parquet(file) as parquet:
            groups, first_row = [], 0
            for index in range(parquet.num_row_groups):
                groups.append(RowGroup(file, index, first_row, parquet.metadata.row_group(index).num_rows))
                first_row += groups[-1].rows
            return Part(file, parquet.schema_arrow, tuple(groups))

    @property
    def rows(self) -> int:
        return sum(group.rows for group in self.row_groups)

    def batches(self, rows: int, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        with _parquet(self.file) as parquet:
            first_row = 0
            for batch in parquet.iter_batches(rows, columns=columns, use_threads=False):
                yield Batch(pa.Table.from_batches([batch]), self.file, first_row)
                first_row += batch.num_rows


@dataclass(frozen=True)
class Dataset:
    """Parquet files in a fixed order. Opening one reads only the footers."""

    parts: tuple[Part, ...]

    @staticmethod
    def open(*places: Place) -> Dataset:
        files = [file for place in places for file in _parquet_files(Location.of(place))]
        return Dataset(tuple(Part.open(file) for file in files))

    @property
    def files(self) -> list[Location]:
        return [part.file for part in self.parts]

    @property
    def schema(self) -> pa.Schema:
        """The first file's schema. Each of `parts` has its own."""
        return self.parts[0].schema

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)

    def batches(self, rows: int = 256, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        for part in self.parts:
            yield from part.batches(rows, columns)

    def fingerprint(self) -> str:
        """A SHA-256 digest of the files' bytes, in order. It does not depend on where they are."""
        digest = hashlib.sha256()
        for file in self.files:
            with file.open() as stream:
                while block := stream.read(1 << 22):
                    digest.update(block)
        return digest.hexdigest()


def _parquet_files(location: Location) -> list[Location]:
    if not location.exists():
        raise InputError(f"{location}: no such file or folder")
    if location.is_file():
        return [location]
    names = location.files()
    if MANIFEST in names or UNFINISHED in names:
        read_manifest(location, "data")
    for name in names:
        if name.endswith(f"/{UNFINISHED}"):
            read_manifest((location / name).parent, "data")
    files = [location / name for name in names if name.lower().endswith((".parquet", ".parq", ".pq"))]
    if not files:
        raise InputError(f"{location}: holds no Parquet files")
    return files


@contextmanager
def _parquet(file: Location) -> Iterator[pq.ParquetFile]:
    with file.open() as stream:
        try:
            yield pq.ParquetFile(
                stream, page_checksum_verification=True, pre_buffer=False, buffer_size=1 << 20
            )
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise InputError(f"{file}: is not a readable Parquet file: {str(error).strip()}") from None
