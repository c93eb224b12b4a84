"""Events in Parquet files."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from calibray.errors import InputError
from calibray.muon.columns import OPTIONAL
from calibray.muon.detector import Detector
from calibray.muon.events import Events
from calibray.storage.datasets import Dataset
from calibray.storage.locations import Location

ROWS_PER_GROUP = 250


def detector_of(dataset: Dataset) -> Detector:
    """The one detector that all the files name."""
    first, *others = (Detector.from_schema(part.schema, str(part.file)) for part in dataset.parts)
    for file, other in zip(dataset.files[1:], others, strict=True):
        if other != first:
            raise InputError(f"{file}: is from another detector ({other}) than {dataset.files[0]} ({first})")
    return first


def read_events(
    dataset: Dataset, rows: int = ROWS_PER_GROUP, columns: Sequence[str] | None = None
) -> Iterator[Events]:
    """Stream a data set as checked batches."""
    detector = detector_of(dataset)
    for batch in dataset.batches(rows, columns):
        yield Events.from_table(batch.table, detector, str(batch.file), batch.first_row)


def write_tables(tables: Iterable[pa.Table], file: Location) -> None:
    """Write one or more tables of events, a row group each. The file appears whole or not at all.

    Ascending cells suit delta encoding. Splitting deposits into byte streams puts their exponents
    together, and their low bytes too, which `rounded` has zeroed.
    """
    first = next(tables := iter(tables))
    encodings = {"cell.list.element": "DELTA_BINARY_PACKED", "deposit.list.element": "BYTE_STREAM_SPLIT"}
    with file.scratch() as scratch:
        # What a killed writer leaves behind must not match a search for Parquet files.
        unfinished = scratch / "unfinished"
        with pq.ParquetWriter(
            unfinished,
            first.schema,
            compression="zstd",
            compression_level=1,
            use_dictionary=False,
            column_encoding=encodings,
            write_statistics=[name for name in OPTIONAL if name in first.column_names],
            write_page_checksum=True,
        ) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
        file.receive(unfinished)


def rounded(deposit: NDArray[np.float32]) -> NDArray[np.float32]:
    """Round to 8 significant bits: an error of 0.4% at most, for files of half the size.

    >>> rounded(np.float32([0.1, 257.5])).tolist()
    [0.10009765625, 258.0]
    """
    return ((deposit.view(np.uint32) + np.uint32(0x8000)) & np.uint32(0xFFFF0000)).view(np.float32)
