"""Rows that are simulated as they are read, since they cost less to make again than to keep."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
from pydantic import JsonValue

from calibray.storage.datasets import Batch
from calibray.storage.locations import Location


@dataclass(frozen=True)
class TransientChunk:
    """`simulate` gives the same rows each time, in tables of the size that it is told.

    `file` is the one that would have held them, which names them in messages.
    """

    file: Location
    rows: int
    simulate: Callable[[int], Iterable[pa.Table]]

    def batches(self, rows: int) -> Iterator[Batch]:
        for index, table in enumerate(self.simulate(rows)):
            yield Batch(table, self.file, index * rows)


@dataclass(frozen=True)
class TransientRows:
    """What a run needs of a data set, without its files. The rows depend on the `recipe` alone."""

    recipe: JsonValue
    simulators: list[str]
    task_chunks: Sequence[TransientChunk]
    is_stored = False
    provenance = ()

    @property
    def rows(self) -> int:
        return sum(chunk.rows for chunk in self.task_chunks)

    def batches(self, rows: int) -> Iterator[Batch]:
        for chunk in self.task_chunks:
            yield from chunk.batches(rows)

    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.recipe, sort_keys=True).encode()).hexdigest()
