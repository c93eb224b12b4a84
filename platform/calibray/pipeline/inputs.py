"""One pass over the data: check every row, give it its role, and store what each model will see of it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import BaseModel

from calibray.cluster.streams import stream
from calibray.errors import InputError, naming
from calibray.guards.batches import check_row_by_row
from calibray.inference.sharing import Mapper
from calibray.pipeline.related.signatures import SIGNATURE, in_single_precision, signatures
from calibray.pipeline.sources import Rows
from calibray.pipeline.splits import Deal, Role
from calibray.pipeline.tasks import Task
from calibray.pipeline.transient import TransientChunk
from calibray.runs.progress import Advance
from calibray.runs.stages import Run
from calibray.storage.columns import to_array, to_column
from calibray.storage.datasets import Batch, Chunk, Dataset
from calibray.storage.event_lists import EventLists, outline
from calibray.storage.locations import Location
from calibray.storage.tables import numeric_column
from calibray.training.weighting import weighting_columns

# Without this file, the rows in an unfinished stage were dealt with no regard to their families.
DEALT = "dealt"
GROUP_ROWS = 250
REPLAY_ROWS = 256
# Every epoch reads the models' inputs again, and never searches them.
QUICK_TO_READ: dict[str, Any] = {"compression": "lz4", "use_dictionary": ["file"], "write_statistics": False}
QUANTITIES, NUISANCE = "quantities", "nuisance"

ChosenRows = tuple[Chunk, NDArray[np.bool_]]
"""A chunk, and a mask over its rows."""


class Origin(BaseModel):
    """Where some of a run's rows came from.

    Attributes:
        left_out: the rows that are copies of others, or weigh 0.
        encodings: a digest of what each model's `encode` does.
    """

    paths: list[str]
    fingerprint: str
    file_digests: list[str]
    simulators: list[str]
    rows: dict[str, int]
    left_out: int = 0
    encodings: dict[str, str] = {}

    def summary(self) -> dict[str, Any]:
        return self.model_dump(exclude={"paths", "file_digests", "encodings"}) | {"files": len(self.paths)}


def simulators_of(origins: Mapping[str, Origin], role: Role) -> list[str]:
    """What made the rows that have this role."""
    return next((origin.simulators for origin in origins.values() if str(role) in origin.rows), [])


@dataclass(frozen=True)
class Inputs:
    """Data sets with a column for each model, `theta`, and each row's `identity`, `file` and `row`.

    Arrays of numbers also have a `signature`, and a user's rows may have the columns of `training.weighting`.
    `nuisance` is there if the task has such parameters.
    """

    datasets: Mapping[Role, Dataset]
    origins: Mapping[str, Origin]

    def __or__(self, other: "Inputs") -> "Inputs":
        """The other's rows follow those that have the same role here."""
        datasets = dict(self.datasets)
        for role, data in other.datasets.items():
            datasets[role] = Dataset(datasets[role].parts + data.parts) if role in datasets else data
        return Inputs(datasets, {**self.origins, **other.origins})

    @property
    def held_out(self) -> list[Role]:
        return sorted(role for role in self.datasets if role > Role.VALIDATION)

    def training_set(self, model: str, folder: Location) -> "Inputs":
        return Inputs({role: self.datasets[role] for role in (Role.TRAIN, Role.VALIDATION)}, {})

    def chunks(self, role: Role) -> list[ChosenRows]:
        return [(chunk, np.full(chunk.rows, True)) for chunk in self.datasets[role].task_chunks]

    def carried(self, role: Role) -> list[str]:
        schema = self.datasets[role].schema
        return ["theta", *[NUISANCE] * (NUISANCE in schema.names), *weighting_columns(schema)]

    def theta(self, role: Role) -> NDArray[np.float64]:
        return to_array(self.datasets[role].read(["theta"])["theta"])


def prepare(
    run: Run, stage: str, task: Task, data: Rows, deal: Callable[[], Deal], mapper: Mapper | None = None
) -> Inputs:
    """Run this stage, unless it is done and the data has not changed since."""
    ranges = [
        (each.name, each.bounds, each.scale, each.values) for each in (*task.parameters, *task.nuisance)
    ]
    encodings = {
        name: run.watch(
            f"{stage}-{name}",
            f"the input of model {name}",
            partial(_replayed, task, name, data),
            [f"stages/{stage}"],
            repr(ranges),
        )
        for name in task.model_names
    }

    def work(folder: Location, advance: Advance) -> Origin:
        if (folder / "fingerprint").is_file() and (
            folder / "fingerprint"
        ).read_bytes() != data.fingerprint().encode():
            raise _changed(run)
        (folder / "fingerprint").write_text(data.fingerprint())
        if not (folder / DEALT).is_file():
            for role in Role:
                (folder / str(role)).delete()
            (folder / DEALT).write_text("")
        chunks: Sequence[Chunk | TransientChunk] = data.task_chunks
        dealt = deal()
        ends = enumerate(zip(chunks, accumulate(chunk.rows for chunk in chunks), strict=True))
        shares = [_Share(index, chunk, dealt[end - chunk.rows : end]) for index, (chunk, end) in ends]
        finished = set(folder.files())
        shares = [share for share in shares if not finished.issuperset(share.files.values())]
        encoders = {name: task.model(name).encode for name in task.model_names}
        done = data.rows - sum(share.chunk.rows for share in shares)
        for table in (mapper or stream)(partial(_encode, task, encoders, folder), shares):
            done += sum(table["rows"].to_pylist())
            advance(done, data.rows)
        return Origin(
            paths=[path for path, _ in data.provenance],
            fingerprint=data.fingerprint(),
            file_digests=[digest for _, digest in data.provenance],
            simulators=data.simulators,
            rows={str(role): size for role, size in dealt.sizes.items()},
            left_out=data.rows - sum(dealt.sizes.values()),
            encodings=encodings,
        )

    origin = run.stage(stage, Origin, work, costly=not data.is_stored)
    if origin.fingerprint != data.fingerprint():
        raise _changed(run)
    datasets = {Role[role.upper()]: Dataset.open(run.stage_folder(stage) / role) for role in origin.rows}
    return Inputs(datasets, {stage: origin})


@dataclass(frozen=True)
class _Share:
    index: int
    chunk: Chunk | TransientChunk
    deal: Deal

    @property
    def files(self) -> dict[Role, str]:
        return {role: f"{role}/part-{self.index:07d}.parquet" for role in self.deal.sizes}


def _encode(
    task: Task, encoders: Mapping[str, Callable[[Any], pa.Array]], folder: Location, share: _Share
) -> pa.Table:
    with ExitStack() as stack:
        writers: dict[Role, pq.ParquetWriter] = {}
        start = 0
        for batch in share.chunk.batches(2 * GROUP_ROWS):
            table = _encoded(task, encoders, batch, set(share.files) <= {Role.TRAIN, Role.VALIDATION})
            dealt, start = share.deal[start : start + len(table)], start + len(table)
            for name, column in dealt.columns.items():
                table = table.append_column(name, pa.array(column))
            for role, name in share.files.items():
                if role not in writers:
                    path = stack.enter_context((folder / name).staged())
                    writers[role] = stack.enter_context(pq.ParquetWriter(path, table.schema, **QUICK_TO_READ))
                writers[role].write_table(table.filter(dealt.roles == role))
    return pa.table({"rows": [share.chunk.rows]})


def _encoded(
    task: Task, encoders: Mapping[str, Callable[[Any], pa.Array]], batch: Batch, only_trains: bool
) -> pa.Table:
    """Rows that only train may have nuisance parameters beyond their bounds."""
    observations = task.observe(batch)
    columns = {
        "theta": to_column(np.column_stack([parameter.read(batch) for parameter in task.parameters])),
        "identity": task.identify(observations),
        "file": pa.repeat(str(batch.file), len(batch.table)),
        "row": batch.first_row + 1 + np.arange(len(batch.table)),
    }
    if task.nuisance:
        with naming(batch.file):
            nu = [
                numeric_column(batch.table, it.name) if only_trains else it.read(batch)
                for it in task.nuisance
            ]
        columns[NUISANCE] = to_column(np.column_stack(nu))
    if isinstance(observations, np.ndarray | EventLists):
        columns[SIGNATURE] = to_column(signatures(in_single_precision(observations)))
    if watch := task.watch:
        columns[QUANTITIES] = to_column(watch.measure(observations))
    return pa.table(columns | {input_column(name): encode(observations) for name, encode in encoders.items()})


def _replayed(task: Task, model: str, data: Rows) -> NDArray[np.float64]:
    observations = task.observe(next(data.batches(REPLAY_ROWS)))

    def encoded(rows: int) -> NDArray[np.float64]:
        inputs = task.model(model).encode(observations[:rows])
        return outline(EventLists.unpacked(inputs) if pa.types.is_struct(inputs.type) else to_array(inputs))

    check_row_by_row(encoded, len(observations), f"the `encode` of model {model}")
    return encoded(len(observations))


def input_column(model: str) -> str:
    return f"inputs:{model}"


def _changed(run: Run) -> InputError:
    return InputError(f"{run.folder}: the data has changed since this run began; choose another --out")
