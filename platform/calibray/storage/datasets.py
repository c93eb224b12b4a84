"""A data set: Parquet files, named one by one or by their folders."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import pyarrow as pa
import pyarrow.parquet as pq

from calibray.errors import InputError
from calibray.storage.commits import MANIFEST, UNFINISHED, read_manifest
from calibray.storage.locations import Location, Place

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
# Small rows go in larger tasks, so that starting a task is never most of its cost.
TASK_BYTES = 8 << 20
FEWEST_TASK_ROWS, MOST_TASK_ROWS = 2000, 50_000


@dataclass(frozen=True)
class RowGroup:
    """The smallest part of a file that can be read alone. `first_row` counts within the file."""

    file: Location
    index: int
    first_row: int
    rows: int

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        with open_parquet(self.file) as parquet:
            return parquet.read_row_group(self.index, columns=columns, use_threads=False)


@dataclass(frozen=True)
class Batch:
    """Consecutive rows of one file, with their place in it, for messages."""

    table: pa.Table
    file: Location
    first_row: int

    def place(self, row: int) -> str:
        """A row of the batch as a message names it, counting from 1 in its file."""
        return f"{self.file}: row {self.first_row + row + 1}"


@dataclass(frozen=True)
class Chunk:
    """Consecutive row groups of one file: a share of work for one task."""

    groups: tuple[RowGroup, ...]

    @property
    def rows(self) -> int:
        return sum(group.rows for group in self.groups)

    def batches(self, rows: int = 256, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        file, first_row = self.groups[0].file, self.groups[0].first_row
        indices = [group.index for group in self.groups]
        with open_parquet(file) as parquet:
            for batch in parquet.iter_batches(rows, indices, columns, use_threads=False):
                yield Batch(pa.Table.from_batches([batch]), file, first_row)
                first_row += batch.num_rows


@dataclass(frozen=True)
class Part:
    """One file of a data set, as its footer describes it."""

    file: Location
    schema: pa.Schema
    row_groups: tuple[RowGroup, ...]

    @staticmethod
    def open(file: Location) -> Part:
        with open_parquet(file) as parquet:
            groups, first_row = [], 0
            for index in range(parquet.num_row_groups):
                groups.append(RowGroup(file, index, first_row, parquet.metadata.row_group(index).num_rows))
                first_row += groups[-1].rows
            return Part(file, parquet.schema_arrow, tuple(groups))

    @property
    def rows(self) -> int:
        return sum(group.rows for group in self.row_groups)

    @property
    def simulator(self) -> str | None:
        """What made the rows, if the file's metadata says."""
        name = (self.schema.metadata or {}).get(b"simulator")
        return None if name is None else name.decode(errors="replace")

    def chunks(self, rows: int) -> list[Chunk]:
        """Whole row groups, about `rows` rows at a time."""
        filled = (group for group in self.row_groups if group.rows)
        return [Chunk(tuple(groups)) for _, groups in groupby(filled, lambda group: group.first_row // rows)]

    def batches(self, rows: int, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        for chunk in self.chunks(self.rows):
            yield from chunk.batches(rows, columns)


@dataclass(frozen=True)
class Dataset:
    """Parquet files in a fixed order. Opening one reads only the footers."""

    parts: tuple[Part, ...]
    is_stored = True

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

    @property
    def simulators(self) -> list[str]:
        """What made the files, each name once."""
        return sorted({part.simulator or "an unnamed source" for part in self.parts})

    def batches(self, rows: int = 256, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        for part in self.parts:
            yield from part.batches(rows, columns)

    @property
    def row_groups(self) -> list[RowGroup]:
        return [group for part in self.parts for group in part.row_groups if group.rows]

    def chunks(self, rows: int) -> list[Chunk]:
        return [chunk for part in self.parts for chunk in part.chunks(rows)]

    @property
    def task_chunks(self) -> list[Chunk]:
        """Chunks that are each worth a task."""
        return self.chunks(task_rows(sum(file.size for file in self.files) / max(self.rows, 1)))

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        """These columns, or all, whole, in memory."""
        return pa.concat_tables(batch.table for batch in self.batches(1 << 16, columns))

    @cached_property
    def digests(self) -> list[str]:
        """The SHA-256 digest of each file."""
        return [_digest(file) for file in self.files]

    @property
    def provenance(self) -> list[tuple[str, str]]:
        """The path and the digest of each file that has rows."""
        return [(str(part.file), it) for part, it in zip(self.parts, self.digests, strict=True) if part.rows]

    def fingerprint(self) -> str:
        """A digest of all the files' bytes, in order. It does not depend on where they are."""
        return hashlib.sha256(" ".join(self.digests).encode()).hexdigest()


def task_rows(row_bytes: float) -> int:
    return int(min(max(TASK_BYTES / row_bytes, FEWEST_TASK_ROWS), MOST_TASK_ROWS))


def is_data_set(location: Location) -> bool:
    """Whether a place is for `Dataset.open`, by its name, and not a text that is read whole."""
    return location.is_folder() or location.suffix in PARQUET_SUFFIXES


def _digest(file: Location) -> str:
    with file.open() as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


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
    files = [location / name for name in names if name.lower().endswith(PARQUET_SUFFIXES)]
    if not files:
        raise InputError(f"{location}: holds no Parquet files")
    return files


@contextmanager
def open_parquet(file: Location) -> Iterator[pq.ParquetFile]:
    """Damage that shows while the block reads the file is refused, with the file's name."""
    with file.open() as stream:
        try:
            parquet = pq.ParquetFile(
                stream, page_checksum_verification=True, pre_buffer=False, buffer_size=1 << 20
            )
            for name, count in Counter(parquet.schema_arrow.names).most_common(1):
                if count > 1:
                    raise InputError(f"{file}: two columns are named {name!r}")
            yield parquet
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise InputError(f"{file}: is not a readable Parquet file: {str(error).strip()}") from None
